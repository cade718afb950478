"""SciPy's families at ordinary and extreme shapes. benchmarks/sweep_families.py has all of them."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats
from scipy.stats._distr_params import distcont, distdiscrete

import infobits as ib
from infobits._compat.scipy import BROADCASTING_FAMILIES, evaluate_standard
from infobits._distributions import entropies
from infobits._distributions.common.spec import parse_distribution
from infobits._distributions.integration import numerical

EXAMPLE_SHAPES = {name: shapes for name, shapes in distcont + distdiscrete if isinstance(name, str)}
NORMAL_ENTROPY = math.log(2 * math.pi * math.e) / 2


def compute_entropy(p):
    return ib.entropy(p, base="e")


def compute_kl(p, q):
    return ib.kl_divergence(p, q, base="e")


def integrate_entropy(p):
    return numerical.compute_cross_entropy(parse_distribution(p, "p"))


@pytest.mark.parametrize("name", entropies._ENTROPIES)
def test_entropy_formula_matches_integration(name):
    p = getattr(stats, name)(*EXAMPLE_SHAPES[name], loc=2)
    assert compute_entropy(p) == pytest.approx(integrate_entropy(p), rel=1e-8, abs=1e-8)


@pytest.mark.parametrize(
    "p",
    [
        stats.chi(1e9),
        stats.nakagami(1e8),
        stats.gengamma(4e8, -3),
        stats.invgamma(1e9),
        stats.loggamma(4e7),
        stats.dgamma(1e8),
        stats.f(3e9, 18),
        stats.f(29, 2e9),
        stats.betaprime(5e8, 6e8),
        stats.jf_skew_t(8000, 4),
        stats.rdist(2e8),
        stats.t(1e12),
        stats.vonmises(1e8),
        stats.invgauss(1e-4),
        stats.gompertz(1e3),
        stats.truncpareto(1e-3, 5),
        stats.truncnorm(5, 6),
        stats.planck(510),
        stats.dlaplace(30),
    ],
    ids=lambda x: f"{x.dist.name}{x.args}",
)
def test_extreme_shapes_agree_between_formula_and_density(p):
    assert compute_entropy(p) == pytest.approx(integrate_entropy(p), rel=1e-8, abs=0)


def test_large_shapes_against_mpmath():
    with mp.workdps(50):
        nu, other = mp.mpf(1e8), mp.mpf(3e8)
        entropy = mp.loggamma(nu) - (nu - 0.5) * mp.psi(0, nu) + nu - mp.log(4 * nu) / 2
        kl = mp.loggamma(other) - mp.loggamma(nu) + (nu - other) * mp.psi(0, nu)
        kl += other * mp.log(nu / other) + other - nu
        a, b = mp.mpf(3e9) / 2, mp.mpf(9)
        f_entropy = mp.log(b / a * mp.beta(a, b)) + (a + b) * mp.psi(0, a + b)
        f_entropy += (1 - a) * mp.psi(0, a) - (1 + b) * mp.psi(0, b)
    assert compute_entropy(stats.nakagami(1e8)) == pytest.approx(float(entropy), 1e-13)
    assert compute_kl(stats.nakagami(1e8), stats.nakagami(3e8)) == pytest.approx(float(kl), 1e-8)
    assert compute_entropy(stats.f(3e9, 18)) == pytest.approx(float(f_entropy), 1e-12)
    assert compute_entropy(stats.t([np.inf, 1e15])) == pytest.approx(NORMAL_ENTROPY, 1e-13)


@pytest.mark.parametrize(
    ("p", "low", "high"),
    [
        (stats.ksone(1000), 0, 0.2),
        (stats.rice(775), 760, 790),
        (stats.foldnorm(2000), 1985, 2015),
        (stats.ncx2(21_000, 1000), 19_500, 24_500),
        (stats.ncf(27_000, 27_000, 400), 0.85, 1.2),
        (stats.kappa4(-0.1, 0.001), -5, 50),
    ],
    ids=lambda x: getattr(getattr(x, "dist", None), "name", ""),
)
def test_density_that_underflows_inside_its_support(p, low, high):
    edges = np.linspace(low, high, 21)
    if p.dist.name == "ksone":  # its density jumps at 1/n
        edges = np.insert(edges, 1, np.arange(1, 10) / 1000)
    nodes, weights = np.polynomial.legendre.leggauss(20)
    halves = np.diff(edges)[:, None] / 2
    expected = (
        special.entr(p.pdf(edges[:-1, None] + halves * (nodes + 1))) * halves * weights
    ).sum()
    assert compute_entropy(p) == pytest.approx(expected, 1e-7)


@pytest.mark.parametrize(
    "p",
    [
        stats.nchypergeom_wallenius(140, 80, 60, 0.5),
        stats.nchypergeom_fisher(140, 80, 60, 0.5),
        stats.hypergeom(30_000, 12_000, 6000),
        stats.boltzmann(1.4, 2 * 10**9),
        stats.zipf(600),
        stats.poisson(300),
        stats.binom(20, 0.3),
    ],
    ids=lambda x: x.dist.name,
)
def test_discrete_entropy_is_the_sum(p):
    masses = p.pmf(np.arange(min(p.support()[1], 6000) + 1))
    assert compute_entropy(p) == pytest.approx(special.entr(masses).sum(), rel=1e-8, abs=1e-100)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.kappa4(0, 1e7), None),
        (stats.tukeylambda(3e8), None),
        (stats.geninvgauss(2300, 1.5), None),
        (stats.powerlognorm(2, 4e7), stats.expon()),
        (stats.uniform(), stats.ksone(300)),
    ],
)
def test_unrepresentable_density_raises_instead_of_returning_inf(p, q):
    with pytest.raises(ValueError, match="cannot be reached"):
        compute_kl(p, q) if q else compute_entropy(p)


@pytest.mark.parametrize("name", BROADCASTING_FAMILIES.values())
def test_private_scipy_methods_match_the_public_ones(name):
    family, x = getattr(stats, name), np.array([-2.0, 0, 0.3, 1, 1.7, 40, np.nan])
    shapes = [np.array([[1.0], [1.5]]) * shape for shape in EXAMPLE_SHAPES[name]]
    for method in ("logpdf", "cdf", "sf"):
        with np.errstate(all="ignore"):
            actual = evaluate_standard(family, method, x, *shapes)
        np.testing.assert_allclose(actual, getattr(family, method)(x, *shapes), 1e-14)


def average_over_circle(function, start=0.0):
    x = start + 2 * math.pi * (np.arange(4000) + 0.5) / 4000  # exact for periodic functions
    return 2 * math.pi * function(x).mean()


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.vonmises(2), stats.vonmises(2, 1)),
        (stats.vonmises(0.5, -3), stats.vonmises(40, 3)),
        (stats.vonmises(500, 3.1), stats.vonmises(900, -3.1)),
        (stats.vonmises(3, 20), stats.vonmises(3.001, 20.001)),
        (stats.vonmises(0), stats.vonmises(1, 2)),
        (stats.vonmises(30, -0.1), stats.wrapcauchy(0.6)),
        (stats.wrapcauchy(0.6), stats.vonmises(4, -1)),
        (stats.vonmises(2), stats.uniform(0, 2 * math.pi)),
    ],
)
def test_von_mises_is_compared_on_the_circle(p, q):
    expected = average_over_circle(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)))
    assert compute_kl(p, q) == pytest.approx(expected, rel=1e-8, abs=0)
    expected_cross_entropy = average_over_circle(lambda x: -p.pdf(x) * q.logpdf(x))
    assert ib.cross_entropy(p, q, base="e") == pytest.approx(expected_cross_entropy, 1e-8)
    x = 2 * math.pi * (np.arange(4000) + 0.5) / 4000
    expected_js = ib.js_divergence(p.pdf(x), q.pdf(x), normalize=True)
    assert ib.js_divergence(p, q) == pytest.approx(expected_js, 1e-7)
    estimate = ib.monte_carlo_kl(p, q, n=4000, base="e")
    assert abs(estimate.value - expected) < 4 * estimate.stderr


def test_von_mises_batches_scales_and_samples():
    locs = np.array([0, 1, 1 + 2 * math.pi])
    expected = 2 * special.i1(2) / special.i0(2) * (1 - np.cos(locs))
    assert compute_kl(stats.vonmises(2), stats.vonmises(2, locs)) == pytest.approx(expected, 1e-13)
    scaled = compute_kl(stats.vonmises(2, 0, 9), stats.vonmises(2, 9 * locs, 9))
    assert scaled == pytest.approx(expected, 1e-13)
    p, q = stats.vonmises(2, 3), stats.vonmises(2, 4)
    estimate = ib.monte_carlo_kl(p, q, samples=p.rvs(4000, random_state=0), base="e")
    assert abs(estimate.value - expected[1]) < 4 * estimate.stderr
    with pytest.raises(ValueError, match="q has invalid"):
        compute_kl(p, stats.vonmises(-1))


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.make_distribution(stats.gamma)(a=[2, 1e9]) * 3 + 1, stats.gamma([2, 1e9], 1, 3)),
        (stats.make_distribution(stats.pearson3)(skew=1.0), stats.pearson3(1.0)),
        (stats.make_distribution(stats.poisson)(mu=1e7), stats.poisson(1e7)),
        (stats.Logistic() * 1e-3 + 1e6, stats.logistic(1e6, 1e-3)),
        (stats.Normal(mu=1, sigma=2) * 1e200, stats.norm(1e200, 2e200)),
        (stats.Normal(mu=1e5, sigma=1) * -1, stats.norm(-1e5)),
    ],
)
def test_new_style_distribution_equals_the_classic_one(p, q):
    assert ib.entropy(p) == pytest.approx(ib.entropy(q), 1e-8)
    assert np.max([ib.kl_divergence(p, q), ib.kl_divergence(q, p)]) < 1e-15


def test_unresolved_second_density_is_not_an_infinite_divergence():
    with pytest.raises(ValueError, match="cannot be reached"):
        ib.kl_divergence(stats.norm(0, 1e200), stats.Normal() * -1e200)


@pytest.mark.parametrize("shapes", [(10**7, 1200, 600), (10**12, 9 * 10**11, 50), (2000, 0, 7)])
@mp.workdps(40)
def test_hypergeometric_entropy_in_a_large_population(shapes):
    total, row, column = shapes
    counts = (mp.binomial(row, k) * mp.binomial(total - row, column - k) for k in range(51))
    masses = [count / mp.binomial(total, column) for count in counts if count]
    expected = float(-sum(mass * mp.log(mass) for mass in masses))
    assert ib.entropy(stats.hypergeom(*shapes), base="e") == pytest.approx(expected, 1e-11, 1e-14)
