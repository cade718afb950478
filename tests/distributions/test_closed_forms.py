"""Closed forms against integration of the densities, and against textbook formulas in mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import infobits as ib
from infobits._distributions import measures
from infobits._distributions.integration import numerical


def compute_kl(p, q):
    return ib.kl_divergence(p, q, base="e")


@pytest.fixture
def _disable_quadrature(monkeypatch):
    monkeypatch.delattr(numerical, "compute_kl_divergence")


PAIRS = [
    (stats.norm(1, 2), stats.norm(-1, 0.7)),
    (stats.lognorm(0.5, 1, 2), stats.lognorm(0.8, 1, 3)),
    (stats.expon(2, 3), stats.expon(1, 0.5)),
    (stats.expon(1, 3), stats.gamma(2.5, 1, 0.5)),
    (stats.gamma(2.5, 1, 2), stats.gamma(11, 1, 0.3)),
    (stats.chi2(3), stats.chi2(7.5, scale=0.4)),
    (stats.erlang(3), stats.chi2(4)),
    (stats.invgamma(3, 0, 2), stats.invgamma(1.5, 0, 5)),
    (stats.beta(2, 5, 1, 3), stats.beta(9, 1.5, 1, 3)),
    (stats.laplace(1, 2), stats.laplace(-2, 3)),
    (stats.laplace(1, 2), stats.laplace(0.5, 3)),
    (stats.cauchy(1, 2), stats.cauchy(-3, 0.5)),
    (stats.uniform(1, 2), stats.uniform(0, 7)),
    (stats.pareto(3, 1, 2), stats.pareto(1.5, 1, 1.2)),
    (stats.gumbel_r(1, 2), stats.gumbel_r(-1, 3)),
    (stats.gumbel_l(1, 2), stats.gumbel_l(-1, 3)),
    (stats.halfnorm(1, 2), stats.halfnorm(0.5, 3)),
    (stats.weibull_min(2, 1, 3), stats.weibull_min(1.3, 1, 2)),
    (stats.bernoulli(0.3), stats.bernoulli(0.9)),
    (stats.bernoulli(0.3), stats.binom(1, 0.9)),
    (stats.binom(12, 0.3, 2), stats.binom(12, 0.6, 2)),
    (stats.geom(0.3), stats.geom(0.6)),
    (stats.geom(0.3), stats.nbinom(1, 0.6, 1)),
    (stats.nbinom(2.5, 0.3), stats.nbinom(2.5, 0.6)),
    (stats.poisson(4), stats.poisson(9)),
]


def compute_expectation(p, function):
    if hasattr(p, "pmf"):
        k = np.arange(p.support()[0], min(p.support()[1], 150) + 1)
        return p.pmf(k) @ function(k)
    # Over the quantiles of p, each half from its own end.
    return sum(
        integrate.tanhsinh(
            lambda u, x=x: function(x(u)), 1e-30, 0.5, rtol=1e-12, minlevel=8
        ).integral
        for x in (
            lambda u: np.maximum(p.ppf(u), p.support()[0] + 1e-15),
            lambda u: np.minimum(p.isf(u), p.support()[1] - 1e-15),
        )
    )


@pytest.mark.parametrize(("p", "q"), PAIRS, ids=[p.dist.name for p, _ in PAIRS])
def test_against_integration(p, q, _disable_quadrature):
    log_p, log_q = (getattr(x, "logpmf", None) or x.logpdf for x in (p, q))
    rel = 1e-6 if p.dist.name == "laplace" else 1e-10  # the reference meets a kink
    assert compute_kl(p, q) == pytest.approx(
        compute_expectation(p, lambda x: log_p(x) - log_q(x)), rel
    )
    assert ib.entropy(p, base="e") == pytest.approx(-compute_expectation(p, log_p), rel)
    assert ib.cross_entropy(p, q, base="e") == pytest.approx(-compute_expectation(p, log_q), rel)
    assert compute_kl(p, p) == 0


def test_standard_normal_against_any_normal():
    mu, sigma = np.linspace(-3, 3, 7)[:, None], np.array([0.1, 0.9, 2, 30])
    expected = np.log(sigma) + (1 + mu**2) / (2 * sigma**2) - 0.5
    np.testing.assert_allclose(compute_kl(stats.norm(), stats.norm(mu, sigma)), expected, 1e-13)
    np.testing.assert_allclose(
        compute_kl(stats.Normal(), stats.Normal(mu=mu, sigma=sigma)), expected, 1e-13
    )
    np.testing.assert_allclose(
        ib.kl_divergence(stats.norm, stats.Normal(mu=mu, sigma=sigma)),
        expected / math.log(2),
        1e-13,
    )


def compute_log_gamma_bregman(a, b):
    return mp.loggamma(b) - mp.loggamma(a) - (b - a) * mp.digamma(a)


def compute_dirichlet_kl(a, b):
    return sum(map(compute_log_gamma_bregman, a, b, strict=False)) - compute_log_gamma_bregman(
        sum(a), sum(b)
    )


def compute_bernoulli_kl(p, q):
    return p * mp.log(p / q) + (1 - p) * mp.log((1 - p) / (1 - q))


def compute_gumbel_kl(shift, r):
    return -mp.log(r) + mp.euler * (r - 1) + shift + mp.exp(mp.loggamma(1 + r) - shift) - 1


def compute_normal_kl(m, s, n, t):
    return mp.log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5


def compute_gamma_kl(a, s, b, t):
    return compute_log_gamma_bregman(a, b) + b * mp.log(t / s) + a * (s / t - 1)


def make_scaled_family(family):
    return lambda shape, scale: family(shape, scale=scale)


REFERENCE_FORMULAS = {
    "norm": (stats.norm, compute_normal_kl),
    "lognorm": (
        make_scaled_family(stats.lognorm),
        lambda a, s, b, t: compute_normal_kl(mp.log(s), a, mp.log(t), b),
    ),
    "gamma": (make_scaled_family(stats.gamma), compute_gamma_kl),
    "invgamma": (
        make_scaled_family(stats.invgamma),
        lambda a, s, b, t: compute_gamma_kl(a, t, b, s),
    ),
    "beta": (stats.beta, lambda a, b, c, d: compute_dirichlet_kl([a, b], [c, d])),
    "laplace": (
        stats.laplace,
        lambda m, s, n, t: mp.log(t / s) + (abs(m - n) + s * mp.exp(-abs(m - n) / s)) / t - 1,
    ),
    "cauchy": (
        stats.cauchy,
        lambda m, s, n, t: mp.log(((s + t) ** 2 + (m - n) ** 2) / (4 * s * t)),
    ),
    "gumbel": (stats.gumbel_r, lambda m, s, n, t: compute_gumbel_kl((m - n) / t, s / t)),
    "weibull": (
        make_scaled_family(stats.weibull_min),
        lambda a, s, b, t: compute_gumbel_kl(b * mp.log(t / s), b / a),
    ),
    "pareto": (
        make_scaled_family(stats.pareto),
        lambda a, s, b, t: mp.inf if s < t else b * mp.log(s / t) + mp.log(a / b) + b / a - 1,
    ),
    "expon": (lambda _, s: stats.expon(scale=s), lambda _, s, __, t: s / t - 1 - mp.log(s / t)),
    "poisson": (lambda _, s: stats.poisson(s), lambda _, s, __, t: s * mp.log(s / t) - s + t),
}


@pytest.mark.parametrize("name", REFERENCE_FORMULAS)
@pytest.mark.parametrize(
    ("span", "distance"),
    [(1.5, 1), (1.5, 0.1), (3, 1e-9), (15, 1), (15, 1e-6), (15, 15), (100, 100)],
)
def test_relative_accuracy_at_any_magnitude_and_distance(name, span, distance, _disable_quadrature):
    family, formula = REFERENCE_FORMULAS[name]
    rng = np.random.default_rng(len(name))
    p = 10 ** rng.uniform(-span, span, (2, 20))
    q = p * 10 ** (rng.uniform(-distance, distance, p.shape) * (rng.random(p.shape) < 0.8))
    with mp.workdps(80 + 4 * span):
        expected = [float(formula(*map(mp.mpf, column))) for column in np.vstack([p, q]).T]
    np.testing.assert_allclose(
        compute_kl(family(*p), family(*q)), expected, 1e-12, 10.0 ** (-70 - 2 * span)
    )


@pytest.mark.parametrize(
    ("p", "q"), [(0.3, 0.3 + 1e-10), (1e-19, 1e-22), (1 - 1e-15, 1 - 3e-15), (1e-310, 0.5)]
)
def test_binomial_and_geometric_accuracy(p, q):
    with mp.workdps(400):
        expected = compute_bernoulli_kl(mp.mpf(p), mp.mpf(q))
        assert compute_kl(stats.binom(10**12, p), stats.binom(10**12, q)) == pytest.approx(
            float(expected * 10**12), 1e-12, 0
        )
        assert compute_kl(stats.geom(p), stats.geom(q)) == pytest.approx(
            float(expected / p), 1e-12, 0
        )


def test_extreme_floats():
    with mp.workdps(900):
        for values in [(2, 1e-300, 3, 1e300), (1e-5, 1e-320, 2, 1), (1e300, 1e-300, 1, 1)]:
            a, s, b, t = values
            expected = float(compute_gamma_kl(*map(mp.mpf, values)))
            assert compute_kl(stats.gamma(a, 0, s), stats.gamma(b, 0, t)) == pytest.approx(
                expected, 1e-12
            )
    assert compute_kl(stats.norm(0, 1e-320), stats.norm(0, 1e308)) == pytest.approx(
        math.log(1e308) - math.log(1e-320) - 0.5, 1e-12
    )
    assert compute_kl(stats.norm(0, 1e200), stats.norm(0, 1e-200)) == math.inf


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.expon(0), stats.expon(1e-9)),
        (stats.halfnorm(0), stats.halfnorm(1)),
        (stats.uniform(0, 2), stats.uniform(0, 1)),
        (stats.gamma(2, -1), stats.gamma(2)),
        (stats.beta(2, 2, 0, 2), stats.beta(2, 2)),
        (stats.lognorm(1), stats.lognorm(1, 0.1)),
        (stats.binom(5, 0.5), stats.binom(4, 0.5)),
        (stats.bernoulli(0.5), stats.bernoulli(1)),
        (stats.poisson(1), stats.poisson(0)),
        (stats.poisson(1), stats.poisson(1, 1)),
        (stats.geom(0.5), stats.geom(1)),
    ],
)
def test_supports_that_do_not_nest(p, q):
    assert compute_kl(p, q) == ib.cross_entropy(p, q) == math.inf


def test_formula_falls_back_to_quadrature():
    actual = compute_kl(stats.gamma(2, loc=[0, 1, -1]), stats.gamma(3))
    p, q = stats.gamma(2, loc=1), stats.gamma(3)
    assert actual[0] == compute_kl(stats.gamma(2), q)
    assert actual[1] == pytest.approx(
        compute_expectation(p, lambda x: p.logpdf(x) - q.logpdf(x)), 1e-9
    )
    assert actual[2] == math.inf
    p, q = stats.binom(5, 0.3), stats.binom(9, 0.4)
    assert compute_kl(p, q) == pytest.approx(
        compute_expectation(p, lambda k: p.logpmf(k) - q.logpmf(k)), 1e-12
    )
    assert compute_kl(stats.binom(9, 0), stats.binom(5, 0.5)) == pytest.approx(5 * math.log(2))
    assert compute_kl(stats.binom(0, 0.5), stats.binom(0, 0)) == 0


def test_uniform_uses_exact_bounds():
    p, q = stats.Uniform(a=0.1, b=0.3), stats.Uniform(a=0.1 - 1e-12, b=0.3)
    with mp.workdps(60):
        expected = mp.log((mp.mpf(0.3) - (0.1 - 1e-12)) / (mp.mpf(0.3) - 0.1))
    assert compute_kl(p, q) == pytest.approx(float(expected), 1e-12, 0)


def test_large_batches_do_not_depend_on_threads_or_layout():
    a = np.random.default_rng(0).uniform(0.1, 20, (2, 400, 401))
    batch = compute_kl(stats.gamma(a[0]), stats.gamma(a[1, :1], scale=2))
    ib.set_num_threads(1)
    try:
        transposed = compute_kl(stats.gamma(a[0].T), stats.gamma(a[1, :1].T, scale=2))
    finally:
        ib.set_num_threads(None)
    np.testing.assert_array_equal(batch, transposed.T)
    assert batch[-1, -1] == compute_kl(stats.gamma(a[0, -1, -1]), stats.gamma(a[1, 0, -1], scale=2))
    assert compute_kl(stats.norm([], 1), stats.norm()).shape == (0,)


def test_entropies_at_large_parameters():
    with mp.workdps(60):
        a = mp.mpf(1e12)
        expected = a + mp.loggamma(a) + (1 - a) * mp.digamma(a)
        assert ib.entropy(stats.gamma(1e12), base="e") == pytest.approx(float(expected), 1e-13)
        expected = (
            mp.log(mp.beta(a, 3))
            - (a - 1) * mp.psi(0, a)
            - 2 * mp.psi(0, 3)
            + (a + 1) * mp.psi(0, a + 3)
        )
        assert ib.entropy(stats.beta(1e12, 3), base="e") == pytest.approx(float(expected), 1e-13)
    expected = math.log(2 * math.pi * math.e * 1e9) / 2 - 1 / 12e9
    assert ib.entropy(stats.poisson(1e9), base="e") == pytest.approx(expected, 1e-10)


@pytest.mark.parametrize("change", [3, 0.1, 1e-10])
def test_multivariate_normal(change):
    rng = np.random.default_rng(1)
    root = rng.normal(size=(5, 9))
    other = root + change * rng.normal(size=root.shape)
    a, b, shift = root @ root.T, other @ other.T, change * rng.normal(size=5)
    p, q = stats.multivariate_normal(shift, a), stats.multivariate_normal(cov=b)
    with mp.workdps(80):
        x, m = mp.matrix(b) ** -1 * mp.matrix(a), mp.matrix(shift)
        trace = sum(x[k, k] for k in range(5))
        expected = (trace - 5 - mp.log(mp.det(x)) + (m.T * mp.matrix(b) ** -1 * m)[0]) / 2
    assert compute_kl(p, q) == pytest.approx(float(expected), 1e-12, 0)
    assert ib.cross_entropy(p, q, base="e") == pytest.approx(p.entropy() + float(expected), 1e-12)


def test_vector_families_against_integration():
    p = stats.multivariate_normal([0, 1], [[2, 1], [1, 2]])
    q = stats.multivariate_normal([1, 0], [[1, -0.5], [-0.5, 3]])
    grid = np.stack(np.meshgrid(*[np.arange(-15, 15, 0.25)] * 2), -1)
    assert compute_kl(p, q) == pytest.approx(
        (p.pdf(grid) * (p.logpdf(grid) - q.logpdf(grid))).sum() / 16
    )

    p, q = stats.dirichlet([4, 5, 6]), stats.dirichlet([2, 7, 0.5])
    nodes, weights = np.polynomial.legendre.leggauss(60)
    u, v = (x.ravel() for x in np.meshgrid(nodes / 2 + 0.5, nodes / 2 + 0.5))
    x = np.array([u, (1 - u) * v, (1 - u) * (1 - v)])
    mass = np.outer(weights, weights).ravel() / 4 * (1 - u) * p.pdf(x)
    assert compute_kl(p, q) == pytest.approx(mass @ (p.logpdf(x) - q.logpdf(x)), 1e-9)
    assert ib.entropy(p, base="e") == pytest.approx(-mass @ p.logpdf(x), 1e-9)

    p, q = stats.multinomial(6, [0.2, 0.3, 0.5]), stats.multinomial(6, [0.5, 0.25, 0.25])
    x = [(i, j, 6 - i - j) for i in range(7) for j in range(7 - i)]
    assert compute_kl(p, q) == pytest.approx(p.pmf(x) @ (p.logpmf(x) - q.logpmf(x)), 1e-12)
    assert ib.entropy(p, base="e") == pytest.approx(-p.pmf(x) @ p.logpmf(x), 1e-12)
    batch = compute_kl(stats.multinomial([6, 5], [0.2, 0.3, 0.5]), q)
    assert batch.tolist() == [compute_kl(p, q), math.inf]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1, 2, 3], [1, 2 + 1e-9, 3]),
        ([1, 1e-9, 1e-12], [2, 1e-9, 1e-12]),
        ([1e9, 2, 3], [3e9, 2, 3]),
    ],
)
def test_dirichlet_accuracy(a, b):
    with mp.workdps(80):
        expected = float(compute_dirichlet_kl([*map(mp.mpf, a)], [*map(mp.mpf, b)]))
    assert compute_kl(stats.dirichlet(a), stats.dirichlet(b)) == pytest.approx(expected, 1e-12, 0)


def test_singular_normals():
    def make_singular_normal(mean, variance, direction=(1, 1)):
        cov = variance * np.outer(direction, direction)
        return stats.multivariate_normal(mean, cov, allow_singular=True)

    expected = compute_kl(stats.norm(0, 1), stats.norm(1, 2))
    assert compute_kl(
        make_singular_normal([0, 0], 1), make_singular_normal([1, 1], 4)
    ) == pytest.approx(expected, 1e-12)
    assert compute_kl(make_singular_normal([0, 0], 1), make_singular_normal([1, 0], 1)) == math.inf
    assert (
        compute_kl(make_singular_normal([0, 0], 1), make_singular_normal([0, 0], 1, (1, 2)))
        == math.inf
    )
    assert (
        compute_kl(make_singular_normal([0, 0], 1), stats.multivariate_normal([0, 0])) == math.inf
    )


def test_registered_pairs(monkeypatch):
    monkeypatch.setattr(measures, "_registered_formulas", {})
    ib.register_kl(stats.norm, stats.logistic)(lambda p, q: 7.0 if p.mean() else NotImplemented)
    ib.register_kl(stats.wishart, stats.wishart)(lambda p, q: abs(p.df - q.df))
    ib.register_kl(stats.Normal, stats.Uniform)(lambda p, q: -1)
    assert ib.kl_divergence(stats.norm(1), stats.logistic()) == pytest.approx(7 / math.log(2))
    assert 0 < compute_kl(stats.norm(0), stats.logistic()) < 1
    assert compute_kl(stats.wishart(3, np.eye(2)), stats.wishart(5, np.eye(2))) == 2
    with pytest.raises(ValueError, match="registered formula gave -1"):
        compute_kl(stats.Normal(mu=1, sigma=1), stats.Uniform(a=0, b=1))
    with pytest.raises(TypeError, match="p_family must be a family"):
        ib.register_kl("norm", stats.norm)


@pytest.mark.parametrize(
    ("p", "q", "error", "expected_message"),
    [
        (stats.norm(0, [1, -1]), stats.norm(), ValueError, r"p has invalid parameters at \[1\]"),
        (stats.norm(), stats.norm(np.nan), ValueError, "q has invalid.*loc=nan"),
        (stats.gamma(np.inf), stats.gamma(1), ValueError, "p has invalid"),
        (stats.binom(2.5, 0.5), stats.binom(2.5, 0.4), ValueError, "p has invalid"),
        (stats.geom(0), stats.geom(0.5), ValueError, "p has invalid"),
        (stats.t(-1), stats.norm(), ValueError, "p has invalid"),
        (stats.Normal(mu=0, sigma=-1), stats.norm(), ValueError, "p has invalid"),
        (stats.norm(), stats.Uniform(a=1, b=0), ValueError, "q has invalid"),
        (stats.poisson(1), stats.norm(), ValueError, "p is discrete and q is continuous"),
        (stats.norm([1, 2]), stats.norm([1, 2, 3]), ValueError, "do not broadcast"),
        (stats.gamma, stats.norm(), TypeError, "p is a family"),
        (stats.Normal, stats.norm(), TypeError, "with its parameters"),
        ([0.5, 0.5], stats.bernoulli(0.5), TypeError, "p must be a scipy.stats distribution"),
        (stats.dirichlet([1, 2]), stats.dirichlet([1, 2, 3]), ValueError, "dimensions"),
        (
            stats.multivariate_t([0, 0]),
            stats.multivariate_normal([0, 0]),
            ValueError,
            "monte_carlo",
        ),
    ],
)
def test_bad_input(p, q, error, expected_message):
    for measure in (ib.kl_divergence, ib.cross_entropy):
        with pytest.raises(error, match=expected_message):
            measure(p, q)


def test_scipy_distribution_rejects_axis():
    with pytest.raises(TypeError, match="axis and normalize"):
        ib.entropy(stats.norm(), axis=0)
