"""`fit` against known maxima, SciPy's own fits, and simulation."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats

import infobits as ib


def make_rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(("loc", "scale", "n"), [(3, 2, 500), (1e6, 1, 50_000), (0, 1e-9, 500)])
def test_normal_is_the_mean_and_deviation(loc, scale, n):
    x = make_rng().normal(loc, scale, n)
    report = ib.fit(x, "norm", resolution=0)
    assert (report.best.mean() - x.mean()) / scale == pytest.approx(0, abs=1e-5)
    assert report.best.std() == pytest.approx(x.std(), 1e-5)
    assert report["norm"].cross_entropy == pytest.approx(
        -report.best.logpdf(x).mean() / math.log(2)
    )


@pytest.mark.parametrize(
    "true_distribution",
    [
        stats.t(3, 10, 2),
        stats.laplace(1, 3),
        stats.gamma(3, -40, 2),
        stats.lognorm(1.5, 0, 1e4),
        stats.weibull_min(2.5, 0, 7),
        stats.beta(2, 5),
        stats.johnsonsu(-1, 1),
        stats.genextreme(0.6),
        stats.genextreme(-0.4),
        stats.genpareto(0.3),
        stats.pareto(2, 0, 5),
        stats.uniform(3, 4),
        stats.triang(0.3),
        stats.skewnorm(4),
        stats.weibull_max(3, 1),
        stats.dgamma(1.1),
        stats.dweibull(2),
        stats.loguniform(0.01, 1.25),
        stats.truncnorm(-1, 2.7),
        stats.truncexpon(4, 3),
    ],
    ids=lambda x: x.dist.name,
)
def test_likelihood_is_at_least_the_true_and_scipy_likelihood(true_distribution):
    x = true_distribution.rvs(1000, random_state=1)
    result = ib.fit(x, [true_distribution.dist], base="e").fits[0]
    assert result.cross_entropy == pytest.approx(-result.distribution.logpdf(x).mean())
    assert result.cross_entropy <= -true_distribution.logpdf(x).mean()
    with np.errstate(all="ignore"):
        scipy_parameters = true_distribution.dist.fit(x)
    saved = (len(scipy_parameters) - result.n_parameters) * math.log(1000) / 2000
    assert (
        result.cross_entropy
        <= -true_distribution.dist.logpdf(x, *scipy_parameters).mean() + saved + 1e-6
    )


@pytest.mark.parametrize(
    "true_distribution",
    [
        stats.poisson(3),
        stats.geom(0.2),
        stats.nbinom(1.5, 0.3),
        stats.binom(12, 0.7),
        stats.bernoulli(0.3),
        stats.expon(),
        stats.t(2),
    ],
    ids=lambda x: x.dist.name,
)
def test_true_family_ranks_first(true_distribution):
    report = ib.fit(true_distribution.rvs(4000, random_state=2))
    assert ib.kl_divergence(report.best, true_distribution) < 0.003
    assert report[true_distribution.dist.name].lost < 1e-6
    assert [fit.lost for fit in report] == sorted(fit.lost for fit in report)


def test_rounded_values_are_scored_by_their_intervals():
    x = make_rng().normal(0.3, 0.6, 20_000).round()
    report = ib.fit(x, ["norm", "t", "gamma", "cauchy", "poisson"])
    assert report.best.std() == pytest.approx(0.6, 0.02)  # the values' own deviation is 0.67
    mass = report.best.cdf(x + 0.5) - report.best.cdf(x - 0.5)
    assert report.fits[0].cross_entropy == pytest.approx(-np.log2(mass).mean(), 1e-9)
    min_entropy = ib.entropy(np.unique(x, return_counts=True)[1], normalize=True)
    assert all(fit.cross_entropy >= min_entropy for fit in report)


def test_ties_do_not_give_an_unbounded_likelihood():
    x = make_rng().gamma(2, size=300) * (make_rng(1).random(300) < 0.6)
    report = ib.fit(x, ["gamma", "cauchy", "lognorm"])
    min_entropy = ib.entropy(np.unique(x, return_counts=True)[1], normalize=True)
    assert all(min_entropy <= fit.cross_entropy < min_entropy + 3 for fit in report)


X = make_rng().normal(50, 10, 400)


@pytest.mark.parametrize(
    ("x", "step"),
    [
        (X, None),
        (X.astype(np.float32), None),
        (X.round(), 1),
        (X.round(-1) + X.round() * 10, 10),
        (X.round(2), 0.01),
        (X.round(2).astype(np.float32), 0.01),
        (X.round(1).astype(np.float32).astype(float), 0.1),
        (X.round() / 4, 0.25),
        (X.round() / 3, 1 / 3),
        (X.round() + 0.5, 1),
        ([1.5, 2.25, 9.1, 4.0], 0.01),
    ],
)
def test_resolution(x, step):
    assert ib.fit(x, "norm").resolution == (step and pytest.approx(step, 1e-12))


def test_outlier_has_finite_loss():
    x = np.append(make_rng().normal(0, 3, 20_000).round(), 1e7)
    report = ib.fit(x, ["norm", "laplace", "logistic", "t"])
    assert (report.best.dist.name, report.failed) == ("t", {})
    assert report["norm"].distribution.std() == pytest.approx(x.std(), 1e-4)


def test_the_standard_error_matches_repeated_samples():
    result = [
        ib.fit(make_rng(seed).logistic(size=400), ["logistic", "cauchy"])["cauchy"]
        for seed in range(60)
    ]
    spread = np.std([fit.lost for fit in result])
    assert np.mean([fit.stderr for fit in result]) == pytest.approx(spread, 0.25)


def test_minimum_kl_fit_to_a_distribution():
    report = ib.fit(stats.gamma(3, scale=2), ["norm", "expon", "gamma", "uniform"], base="e")
    assert report.fits[0].parameters == pytest.approx({"a": 3, "loc": 0, "scale": 2}, 1e-4)
    assert report["norm"].parameters == pytest.approx({"loc": 6, "scale": 12**0.5}, 1e-5)
    expected = ib.kl_divergence(stats.gamma(3, scale=2), stats.expon(scale=6), base="e")
    assert report["expon"].kl_divergence == pytest.approx(expected, 1e-8)
    assert "too narrow" in report.failed["uniform"]
    mixture = stats.Mixture([stats.Normal(mu=-3, sigma=1), stats.Normal(mu=3, sigma=1)])
    assert ib.fit(mixture, "norm").best.var() == pytest.approx(10, 1e-5)
    assert ib.fit(stats.binom(20, 0.3), "poisson").best.mean() == pytest.approx(6)
    assert ib.fit(stats.geom(1e-4), "poisson").best.mean() == pytest.approx(1e4, 1e-4)
    assert "infinite" in ib.fit(stats.cauchy(), ["norm", "t"]).failed["norm"]


def test_failures_are_listed_with_their_reason():
    report = ib.fit(X, ["norm", "poisson", "erlang"])
    assert "integer data" in report.failed["poisson"]
    assert "poisson failed" in str(report)
    assert "poisson" not in report
    with pytest.raises(KeyError, match="integer shape"):
        report["erlang"]


def test_missing_values_and_containers():
    expected = ib.fit([1, 2, 2, 5, 9], "poisson").to_dict() | {"missing": 1}
    values = [1, 2, None, 2, 5, 9]
    masked = np.ma.array([1, 2, 77, 2, 5, 9], mask=[0, 0, 1, 0, 0, 0])
    frame = pd.DataFrame({"x": values})
    for data in (values, masked, pd.Series(values, dtype="Int64"), frame, pl.Series(values)):
        assert ib.fit(data, "poisson").to_dict() == expected


@pytest.mark.parametrize(
    ("arguments", "error", "expected_message"),
    [
        ({"data": []}, ValueError, "0 distinct"),
        ({"data": [3, 3, np.nan]}, ValueError, "1 distinct"),
        ({"data": [1, 2, np.inf]}, ValueError, r"data\[2\] is inf"),
        ({"data": np.ones((3, 2))}, ValueError, "one column"),
        ({"data": ["a", "b"]}, TypeError, "real numbers"),
        ({"data": X, "families": ["normal"]}, ValueError, "did you mean norm"),
        ({"data": X, "families": [stats.norm(0, 1)]}, TypeError, "names or families"),
        ({"data": X, "families": []}, ValueError, "empty"),
        ({"data": X, "families": "poisson"}, ValueError, "no family fits"),
        ({"data": X, "resolution": -1}, ValueError, "resolution"),
        ({"data": stats.norm([0, 1])}, ValueError, "one distribution"),
    ],
)
def test_bad_input(arguments, error, expected_message):
    with pytest.raises(error, match=expected_message):
        ib.fit(**arguments)


@pytest.mark.parametrize("data", [X, X.round(), [0, 0, 0, 1] * 9, stats.t(5), stats.poisson(4)])
def test_conversions_and_plot(data):
    report = ib.fit(data, ["norm", "logistic", "poisson"])
    names = [fit.name for fit in report]
    assert report.to_pandas()["name"].tolist() == report.to_polars()["name"].to_list() == names
    assert "<table>" in report._repr_html_()
    ax = report.plot(ax=Figure().subplots())
    heights, edges, _ = ax.patches[0].get_data()
    assert 0.98 < heights @ np.diff(edges) < 1 + 1e-9
    assert ax.lines[0].get_ydata() @ np.diff(edges) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("name", ["expon", "gamma", "halfnorm", "invgauss", "lognorm", "rayleigh"])
def test_closed_form_matches_scipy_with_loc_zero(name):
    family = getattr(stats, name)
    x = family.rvs(*[0.7] * family.numargs, scale=1e5, size=5000, random_state=3)
    expected = family.fit(x, floc=0)
    assert list(ib.fit(x, name).fits[0].parameters.values()) == pytest.approx(expected, 1e-7)


@pytest.mark.parametrize("name", ["norm", "laplace", "expon", "uniform"])
@pytest.mark.parametrize("unit", [1, 1e-170, 1e170])
def test_closed_form_loc_and_scale_at_any_magnitude(name, unit):
    expected = np.array(getattr(stats, name).fit(X)) * unit
    parameters = ib.fit(X * unit, name, resolution=0).fits[0].parameters
    assert list(parameters.values()) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("name", ["norm", "t", "expon", "gamma", "lognorm", "uniform"])
def test_finely_rounded_values_maximize_the_interval_likelihood(name):
    x = make_rng().lognormal(3, 0.6, 3000).round(1)
    result = ib.fit(x, name, base="e").fits[0]

    def compute_loss(parameters):
        family = getattr(stats, name)
        lower = family.cdf(x + 0.05, *parameters) - family.cdf(x - 0.05, *parameters)
        upper = family.sf(x - 0.05, *parameters) - family.sf(x + 0.05, *parameters)
        with np.errstate(all="ignore"):
            return -np.log(np.where(x < 20, lower, upper)).mean()

    best = np.array(list(result.parameters.values()))
    assert result.cross_entropy == pytest.approx(compute_loss(best), 1e-9)
    for step in np.vstack([np.eye(len(best)), -np.eye(len(best))]):
        assert compute_loss(best * (1 + 0.003 * step)) > result.cross_entropy - 1e-6


@pytest.mark.parametrize("loc", [0, 3, -2])
@pytest.mark.parametrize("decimals", [15, 1])
def test_von_mises_has_a_fixed_period(loc, decimals):
    x = make_rng().vonmises(loc, 2, 2000).round(decimals)
    kappa, direction, _ = stats.vonmises.fit(x, fscale=1)
    report = ib.fit(x, ["vonmises", "norm"])
    parameters = report["vonmises"].parameters
    assert parameters == pytest.approx({"kappa": kappa, "loc": direction, "scale": 1}, abs=5e-3)
    assert (report.fits[0].name, report.fits[0].n_parameters) == ("vonmises", 2)
    assert "radians" in ib.fit(np.degrees(x), ["vonmises", "norm"]).failed["vonmises"]


def test_von_mises_fit_to_a_distribution():
    result = ib.fit(stats.vonmises(3, 1), "vonmises").fits[0]
    assert result.parameters == pytest.approx({"kappa": 3, "loc": 1, "scale": 1}, 1e-8)
    assert result.kl_divergence < 1e-12


def test_report_page_and_pickle():
    report = ib.fit(X, ["norm", "t"])
    assert "The best fits" in report.to_html()
    restored = pickle.loads(pickle.dumps(report))
    assert restored.fits == report.fits and restored.best.mean() == report.best.mean()
    assert set(report.to_polars()["parameters"].struct.fields) == {"df", "loc", "scale"}


@pytest.mark.parametrize(
    "p", [stats.poisson(90, 10**9), stats.nbinom(25, 0.1, 5000), stats.binom(300, 0.2, -1000)]
)
def test_discrete_loc_far_below_the_smallest_value(p):
    x = p.rvs(1000, random_state=1)
    assert ib.fit(x, [p.dist], base="e").fits[0].cross_entropy < 1e-3 - p.logpmf(x).mean()


def test_fit_to_a_distribution_covers_its_support():
    assert ib.fit(stats.genextreme(-0.1), "genextreme").fits[0].kl_divergence < 1e-5


def test_rounded_values_need_only_a_density():
    class Secant(stats.rv_continuous):
        def _pdf(self, x):
            return 1 / (np.pi * np.cosh(x))

        def _ppf(self, q):
            return np.log(np.tan(np.pi * q / 2))

    x = stats.hypsecant.rvs(0, 9, size=300, random_state=0).round()
    actual, expected = (ib.fit(x, [family]).fits[0] for family in (Secant(), stats.hypsecant))
    assert actual.cross_entropy == pytest.approx(expected.cross_entropy, abs=1e-6)
    assert actual.parameters == pytest.approx(expected.parameters, abs=1e-3)


def test_family_with_a_slow_density_fails_at_once():
    assert "milliseconds" in ib.fit(X, ["norm", "levy_stable"]).failed["levy_stable"]


@pytest.mark.parametrize("skew", [-2.9, 4])
def test_pearson3_with_an_infinite_density(skew):
    x = stats.pearson3.rvs(skew, size=300, random_state=1)
    result = ib.fit(x, "pearson3", base="e").fits[0]
    assert result.cross_entropy == pytest.approx(-stats.pearson3.logpdf(x, skew).mean(), abs=0.03)
