"""`monte_carlo_kl` against exact values."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import infobits as ib

P, Q = stats.norm(0, 1), stats.norm(1.5, 2)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (P, Q),
        (stats.poisson(3), stats.geom(0.2, -1)),
        (stats.Normal(mu=1, sigma=2), stats.Mixture([stats.Normal(), stats.Normal(mu=3)])),
        (stats.norm(3000), stats.hypsecant()),
        (stats.vonmises(2, 3), stats.norm(3)),
        (stats.rv_discrete(values=([0, 2], [0.5, 0.5])), stats.poisson(1)),
        (stats.multivariate_normal([0, 1, 2]), stats.multivariate_normal([0, 0, 0], 3)),
        (stats.dirichlet([2, 3, 4]), stats.dirichlet([1, 1, 1])),
        (stats.multinomial(9, [0.5, 0.25, 0.25]), stats.multinomial(9, [0.25, 0.25, 0.5])),
    ],
)
def test_agrees_with_exact_values(p, q):
    estimate = ib.monte_carlo_kl(p, q, n=20_001)
    assert abs(estimate.value - ib.kl_divergence(p, q)) < 4 * estimate.stderr < 0.1
    assert (estimate.n, estimate.notes) == (20_001, ())


def test_matrices():
    estimate = ib.monte_carlo_kl(
        stats.wishart(4, np.eye(2)), stats.wishart(4, 2 * np.eye(2)), n=900
    )
    assert abs(estimate.value - (4 - 2 / math.log(2))) < 4 * estimate.stderr


def test_intervals_cover():
    expected, rng = ib.kl_divergence(P, Q), np.random.default_rng(0)
    results = [
        ib.monte_carlo_kl(P.logpdf, Q.logpdf, samples=x) for x in rng.normal(size=(600, 500))
    ]
    assert 0.92 < np.mean([x.interval[0] <= expected <= x.interval[1] for x in results]) < 0.98


def test_array_and_iterator_give_the_sample_mean():
    x = P.rvs(150_000, random_state=0)
    ratios = P.logpdf(x) - Q.logpdf(x)
    for samples in (x, iter(np.array_split(x, 7))):
        estimate = ib.monte_carlo_kl(P.logpdf, Q, samples=samples, base="e")
        assert (estimate.value, estimate.stderr) == pytest.approx(
            (ratios.mean(), stats.sem(ratios)), 1e-12
        )


def test_a_requested_error_is_reached_in_bounded_memory():
    ib.monte_carlo_kl(P, Q, n=10)
    tracemalloc.start()
    estimate = ib.monte_carlo_kl(P, Q, stderr=5e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 4.9e-4 < estimate.stderr <= 5e-4
    assert peak < 12e6 < 8 * estimate.n
    assert "ran out" in ib.monte_carlo_kl(P, Q, stderr=1e-6, n=1000).notes[0]


def test_seeds():
    assert ib.monte_carlo_kl(P, Q) == ib.monte_carlo_kl(P, Q) != ib.monte_carlo_kl(P, Q, seed=1)


def test_infinite_and_unreliable_estimates():
    assert ib.monte_carlo_kl(stats.norm(100), stats.expon()).value == math.inf
    assert ib.monte_carlo_kl(P, stats.expon().logpdf).value == math.inf
    assert "dominate" in ib.monte_carlo_kl(stats.cauchy(), P).notes[0]
    assert all(ib.monte_carlo_kl(P, stats.norm(1e-6), n=99, seed=k).value >= 0 for k in range(6))


@pytest.mark.parametrize(
    ("p", "q", "options", "error", "expected_message"),
    [
        (P.logpdf, Q, {}, TypeError, "samples="),
        (P, Q, {"n": 1}, ValueError, "n must"),
        (P, Q, {"stderr": 0}, ValueError, "stderr must"),
        (P, Q, {"samples": [1.0]}, ValueError, "at least 2"),
        (P, Q, {"samples": [0, np.nan]}, ValueError, "nan at sample 1"),
        (P, lambda x: 0.0, {}, ValueError, "one number for each sample"),
        (P, lambda x: -(x**2) / 2, {}, ValueError, "normalized"),
        (P, stats.poisson(1), {}, ValueError, "discrete"),
        (stats.norm([0, 1]), Q, {}, ValueError, "batch"),
        (stats.norm(0, -1), Q, {}, ValueError, "invalid"),
    ],
)
def test_bad_input(p, q, options, error, expected_message):
    with pytest.raises(error, match=expected_message):
        ib.monte_carlo_kl(p, q, **options)
