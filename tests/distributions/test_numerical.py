"""Quadrature and summation against analytic values and mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import infobits as ib
from infobits._distributions.common.spec import parse_distribution
from infobits._distributions.integration import numerical

LN2, GAMMA, HALF_LN_2PI = math.log(2), np.euler_gamma, math.log(2 * math.pi) / 2


def compute_kl(p, q):
    return ib.kl_divergence(p, q, base="e")


def make_approximation(value):
    return pytest.approx(float(value), rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.norm(1000, 1), stats.norm(1001, 2)),
        (stats.norm(1e15, 1.3), stats.norm(1e15 + 1, 2)),
        (stats.norm(0, 1e-200), stats.norm(0, 1)),
        (stats.norm(0, 1e150), stats.norm(1e150, 3e149)),
        (stats.norm(0, 1), stats.norm(1e-5, 1)),
        (stats.gamma(0.002), stats.gamma(0.5, scale=3)),
        (stats.gamma(0.1, 7, 0.3), stats.gamma(2, 7)),
        (stats.gamma(1e8, scale=1e-8), stats.gamma(2)),
        (stats.beta(0.05, 0.1), stats.beta(2, 0.5)),
        (stats.beta(0.5, 0.5, -3.3, 0.7), stats.beta(40, 50, -3.3, 0.7)),
        (stats.beta(4.8, 8.1, 0, 3.3), stats.beta(0.4, 0.0175, 0, 3.3)),
        (stats.beta(1e6, 0.006), stats.beta(7, 129)),
        (stats.beta(3e7, 7e7), stats.beta(2, 2)),
        (stats.invgamma(0.05), stats.invgamma(3)),
        (stats.lognorm(30), stats.lognorm(2)),
        (stats.pareto(0.003), stats.pareto(2)),
        (stats.weibull_min(0.1), stats.weibull_min(2)),
        (stats.cauchy(0, 1e-9), stats.cauchy(1e6, 1)),
        (stats.laplace(3, 100), stats.laplace(0, 0.01)),
        (stats.gumbel_r(0, 20), stats.gumbel_r(0, 1)),
        (stats.uniform(1.7e9, 100.3), stats.uniform(1.7e9, 200)),
        (stats.poisson(1e9), stats.poisson(1.0001e9)),
        (stats.poisson(4000), stats.poisson(3)),
        (stats.poisson(1e-20), stats.poisson(1e-22)),
        (stats.geom(1e-9), stats.geom(3e-9)),
        (stats.geom(2e-3), stats.geom(0.9)),
        (stats.nbinom(0.3, 1e-5), stats.nbinom(0.3, 0.01)),
        (stats.binom(10**9, 0.3), stats.binom(10**9, 0.30001)),
    ],
    ids=lambda x: f"{x.dist.name}{x.args}",
)
def test_integration_agrees_with_the_closed_forms(p, q):
    assert numerical.compute_kl_divergence(
        parse_distribution(p, "p"), parse_distribution(q, "q")
    ) == make_approximation(compute_kl(p, q))


def compute_t_normal_kl(df):
    return HALF_LN_2PI + df / (df - 2) / 2 - stats.t(df).entropy()


def compute_t_mean_deviation(df):
    return 2 * math.sqrt(df) / ((df - 1) * special.beta(df / 2, 0.5))


ANALYTIC = {
    "tail that barely converges": (stats.t(2.01), stats.norm(), compute_t_normal_kl(2.01)),
    "heavy tail against Laplace": (
        stats.t(1.05),
        stats.laplace(0, 2),
        math.log(4) + compute_t_mean_deviation(1.05) / 2 - stats.t(1.05).entropy(),
    ),
    "log-normal against normal": (
        stats.lognorm(10),
        stats.norm(),
        math.exp(200) / 2,
    ),
    "all of p where q underflows": (
        stats.norm(5000, 1),
        stats.hypsecant(),
        5000 + math.log(math.pi / 2) - HALF_LN_2PI - 0.5,
    ),
    "doubly exponential tail": (
        stats.expon(scale=0.99),
        stats.gumbel_l(),
        100 - 0.99 - 1 - math.log(0.99),
    ),
    "singularity inside": (
        stats.dgamma(0.01, 3),
        stats.laplace(3),
        compute_kl(stats.gamma(0.01), stats.expon()),
    ),
    "shifted gamma as pearson3": (stats.pearson3(2, loc=1), stats.expon(0, 2), LN2 - 0.5),
    "one period": (
        stats.vonmises(2, 5),
        stats.uniform(5 - math.pi, 2 * math.pi + 1e-14),
        2 * special.i1(2) / special.i0(2) - math.log(special.i0(2)),
    ),
    "a vector of one": (stats.multivariate_normal([1], [[4]]), stats.norm(1), 1.5 - LN2),
    "singular upper end": (stats.genpareto(-3), stats.expon(), 2.25),
    "kink": (stats.triang(0.4999), stats.uniform(), LN2 - 0.5),
    "scaled": (2 * stats.Normal(mu=1) + 1, stats.Normal(mu=1), 3.5 - LN2),
    "exponentiated": (stats.exp(stats.Normal()), stats.lognorm(2), LN2 - 0.375),
    "folded": (stats.abs(stats.Normal()), stats.norm(), LN2),
    "truncated": (
        stats.truncate(stats.Normal(), 1, 2),
        stats.norm(),
        -math.log(0.13590512198327784),
    ),
    "made from a classic": (
        stats.make_distribution(stats.gamma)(a=0.3),
        stats.gamma(2),
        compute_kl(stats.gamma(0.3), stats.gamma(2)),
    ),
    "far, narrow components": (
        stats.Mixture([stats.Normal(mu=0, sigma=1), stats.Normal(mu=1e4, sigma=1e-3)]),
        stats.Mixture([stats.Normal(mu=0, sigma=2), stats.Normal(mu=1e4, sigma=2e-3)]),
        LN2 - 0.375,
    ),
    "narrow component of q": (
        stats.uniform(0, 1),
        stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=0.25, b=0.25 + 2**-20)]),
        LN2 - 2**-20 * math.log(1 + 2**20),
    ),
    "histogram": (
        stats.rv_histogram(([1, 0, 3], [0, 1, 2, 3]), density=False),
        stats.uniform(0, 3),
        0.25 * math.log(0.75) + 0.75 * math.log(2.25),
    ),
    "table": (
        stats.rv_discrete(values=([0, 2], [0.5, 0.5])),
        stats.poisson(1),
        1 - LN2 / 2,
    ),
    "tables off the integers": (
        stats.rv_discrete(values=([0.5, 1e9], [0.5, 0.5])),
        stats.rv_discrete(values=([0.5, 0.7, 1e9], [0.25, 0.5, 0.25])),
        LN2,
    ),
    "against a table": (stats.bernoulli(0.5), stats.poisson_binom([0.5, 0.5]), LN2 / 2),
    "new binomial": (stats.Binomial(n=1, p=0.5), stats.randint(0, 4), LN2),
    "wide and flat": (stats.randint(0, 10**9), stats.randint(-(10**9), 10**9), LN2),
}


@pytest.mark.parametrize("name", ANALYTIC)
def test_analytic_values(name):
    p, q, expected = ANALYTIC[name]
    assert compute_kl(p, q) == make_approximation(expected)


def test_power_law_sums():
    with mp.workdps(30):
        for a, b in [(1.01, 3), (2.5, 1.5)]:
            mean_log = -mp.zeta(a, derivative=1) / mp.zeta(a)
            assert compute_kl(stats.zipf(a), stats.zipf(b)) == make_approximation(
                (b - a) * mean_log + mp.log(mp.zeta(b) / mp.zeta(a))
            )
        entropy = -2.1 * mp.zeta(2.1, derivative=1) / mp.zeta(2.1) + mp.log(mp.zeta(2.1))
        assert ib.entropy(stats.zipf(2.1), base="e") == make_approximation(entropy)
        assert compute_kl(stats.zipf(2.1), stats.geom(0.5)) == make_approximation(
            mp.zeta(1.1) / mp.zeta(2.1) * LN2 - entropy
        )


def test_a_pmf_that_underflows_within_the_sum():
    k = np.arange(1, 40000.0)
    log_p, log_q = stats.geom.logpmf(k, 0.002), -k * LN2 - np.log(k * LN2)
    assert compute_kl(stats.geom(0.002), stats.logser(0.5)) == make_approximation(
        np.exp(log_p) @ (log_p - log_q)
    )


def compute_t_logpdf(df, x):
    return (
        mp.loggamma((df + 1) / 2)
        - mp.loggamma(df / 2)
        - mp.log(df * mp.pi) / 2
        - (df + 1) / 2 * mp.log1p(x * x / df)
    )


def test_nearly_equal_families():
    with mp.workdps(40):
        expected = mp.quad(
            lambda x: 2 * mp.npdf(x) * (mp.log(mp.npdf(x)) - compute_t_logpdf(mp.mpf(1e5), x)),
            [0, 3, 8, 20],
        )
    assert compute_kl(stats.norm(), stats.t(1e5)) == make_approximation(expected)
    assert 0 <= compute_kl(stats.t(1), stats.cauchy()) < 1e-27


def test_a_heavy_tail_against_one_that_underflows():
    with mp.workdps(25):

        def evaluate_term(t):
            x, df = mp.exp(t), mp.mpf(1.2)
            log_q = mp.log(2 / mp.pi) - x - (mp.log1p(mp.exp(-2 * x)) if x < 50 else 0)
            return 2 * mp.exp(t + compute_t_logpdf(df, x)) * (compute_t_logpdf(df, x) - log_q)

        expected = mp.quad(evaluate_term, [-60, -10, 0, 3, 10, 50, 250])
    assert compute_kl(stats.t(1.2), stats.hypsecant()) == make_approximation(expected)


SPLIT_SUPPORT = stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=1.001, b=2)])


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.norm(100), stats.expon()),
        (stats.cauchy(), stats.norm()),
        (stats.cauchy(), stats.laplace()),
        (stats.cauchy(), stats.hypsecant()),
        (stats.cauchy(), stats.logistic(0, 1e6)),
        (stats.t(2), stats.norm()),
        (stats.t(100), stats.gumbel_r()),
        (stats.levy(), stats.expon()),
        (stats.pareto(1), stats.gamma(2)),
        (stats.lognorm(0.1), stats.gompertz(1)),
        (stats.expon(), stats.gumbel_l()),
        (stats.laplace(0, 2), stats.gumbel_r()),
        (stats.uniform(), stats.invgamma(2)),
        (stats.expon(), stats.levy()),
        (stats.uniform(0, 2), SPLIT_SUPPORT),
        (stats.uniform(0, 3), stats.rv_histogram(([1, 0, 3], [0, 1, 2, 3]), density=False)),
        (stats.norm(), stats.vonmises(1)),
        (stats.zipf(2), stats.geom(0.5)),
        (stats.zipf(2), stats.poisson(3)),
        (stats.poisson(3), stats.binom(1000, 0.003)),
        (stats.poisson(3, 0.5), stats.dlaplace(1)),
        (stats.poisson(1e-30), stats.rv_discrete(values=([0, 1], [0.5, 0.5]))),
    ],
)
def test_infinite(p, q):
    assert compute_kl(p, q) == ib.cross_entropy(p, q) == math.inf


def test_jensen_shannon():
    with mp.workdps(25):

        def evaluate_term(x):
            a, b = mp.npdf(x, 1, 2), 1 / (mp.pi * (1 + x * x))
            return (a * mp.log(2 * a / (a + b)) + b * mp.log(2 * b / (a + b))) / 2

        expected = mp.quad(evaluate_term, [-mp.inf, -30, -8, 0, 8, 30, mp.inf]) / mp.log(2)
    assert ib.js_divergence(stats.norm(1, 2), stats.cauchy()) == make_approximation(expected)
    assert ib.js_divergence(stats.cauchy(), stats.norm(1, 2)) == make_approximation(expected)
    assert ib.js_divergence(stats.uniform(0, 2), stats.uniform(1, 2)) == make_approximation(0.5)
    assert ib.js_divergence(stats.norm(), stats.norm(1e6, 1e-3)) == make_approximation(1)
    assert ib.js_divergence(stats.norm(), stats.norm(1e-5), base="e") == make_approximation(
        1e-10 / 8
    )
    assert ib.js_divergence(stats.poisson(1), stats.poisson(1, 0.5)) == 1
    k = np.arange(100)
    for p in (stats.binom(9, 0.4), stats.rv_discrete(values=([1, 7], [0.2, 0.8]))):
        q = stats.poisson(5)
        assert ib.js_divergence(p, q) == make_approximation(ib.js_divergence(p.pmf(k), q.pmf(k)))


def test_entropy_and_cross_entropy():
    assert ib.entropy(stats.t(0.5), base="e") == make_approximation(stats.t(0.5).entropy())
    assert ib.entropy(SPLIT_SUPPORT) == make_approximation(1 + math.log2(0.999) / 2)
    assert ib.entropy(stats.binom(2, 1e-20), base="e") == make_approximation(
        2e-20 * (1 - math.log(2e-20))
    )
    assert ib.entropy(stats.poisson(0)) == 0
    assert ib.cross_entropy(stats.logistic(), stats.norm(), base="e") == make_approximation(
        HALF_LN_2PI + math.pi**2 / 6
    )


def test_batches_without_a_formula():
    expected = [[compute_t_normal_kl(3), compute_t_normal_kl(9)]]
    np.testing.assert_allclose(compute_kl(stats.t([3, 9]), stats.norm([[0]])), expected, 1e-8)
    scaled = stats.Normal(mu=[0, 1], sigma=1) * np.array([[1.0], [2.0]])
    expected = compute_kl(stats.norm([[0, 1], [0, 2]], [[1], [2]]), stats.norm(3))
    np.testing.assert_allclose(compute_kl(scaled, stats.norm(3)), expected, 1e-8)
    assert scaled.mean().tolist() == [[0, 1], [0, 2]]


def test_user_defined_family():
    class Ramp(stats.rv_continuous):
        def _pdf(self, x):
            return np.where((x > 0) & (x < 1), 2 * x, 0.0)

        def _cdf(self, x):
            return np.clip(x, 0, 1) ** 2

    ramp = Ramp(name="norm")()
    assert compute_kl(ramp, stats.norm()) == make_approximation(LN2 - 0.5 + HALF_LN_2PI + 0.25)
    assert compute_kl(stats.norm(), ramp) == math.inf


def test_second_mode_is_not_extrapolated():
    class Bimodal(stats.rv_continuous):
        def _pdf(self, x):
            return 0.9 * stats.norm.pdf(x) + 0.1 * stats.norm.pdf(x, 200)

        def _cdf(self, x):
            return 0.9 * stats.norm.cdf(x) + 0.1 * stats.norm.cdf(x, 200)

    assert compute_kl(stats.uniform(199, 2), Bimodal()) == make_approximation(
        math.log(5) + HALF_LN_2PI + 1 / 6
    )
    with pytest.raises(ValueError, match="cannot be reached"):
        compute_kl(stats.uniform(0, 200), Bimodal())  # its density underflows between the modes


def test_unreachable_accuracy_raises():
    class Unnormalized(stats.rv_continuous):
        def _pdf(self, x):
            return 0.999 + 0 * x

        def _ppf(self, u):
            return u

    with pytest.raises(ValueError, match=r"cannot be reached.*mass.*monte_carlo_kl"):
        compute_kl(Unnormalized(a=0, b=1), stats.norm())
    with pytest.raises(ValueError, match=r"at \[1\], an accuracy of 1e-08 cannot be reached"):
        compute_kl(stats.lognorm([1, 1e-14]), stats.norm())
