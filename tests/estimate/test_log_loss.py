from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from infobits.estimate import log_loss


def test_probabilities_follow_classes():
    rng = np.random.default_rng(0)
    model, weights = rng.dirichlet([1, 1, 1], 50), rng.random(50)
    observed = rng.choice(["a", "b", "c"], 50)
    expected = pytest.approx(metrics.log_loss(observed, model, sample_weight=weights))
    options = {"weights": weights, "base": "e"}
    assert log_loss(observed, model[:, ::-1], classes="cba", **options).value == expected
    assert log_loss(observed, pd.DataFrame(model, columns=list("abc")), **options).value == expected


def test_nothing_is_clipped():
    assert log_loss([0], [[1e-300, 1]], base=10).value == pytest.approx(300, rel=1e-14)
    assert log_loss([1], [[1e-30, 1]], base="e").value == pytest.approx(1e-30, rel=1e-12, abs=0)
    assert log_loss([0, 1], [[0, 1], [0, 1]]).value == np.inf
    assert log_loss([0, 1], [[0, 1], [0, 1]], weights=[0, 1]).value == 0
    assert log_loss("abc", Counter("ab")).value == np.inf


def test_labeled_weights():
    assert log_loss(["a", None], {"a": 2, np.nan: 1, "z": 1}).value == 1.5
    assert log_loss([(0, 1), (1, 0)], {(0, 1): 1, (1, 0): 1}).value == 1
    assert log_loss(["a"], pd.Series({"b": 3, "a": 1})).value == pytest.approx(2, rel=1e-15)


@pytest.mark.parametrize(
    ("observed", "model", "densities"),
    [
        ([0.0, np.nan, 40.0], stats.norm(), stats.norm.logpdf([0, 40])),
        ([0.0, 1.0], stats.Normal(), stats.norm.logpdf([0, 1])),
        ([0, 3], stats.poisson(2), stats.poisson.logpmf([0, 3], 2)),
        ([0, 1], stats.Binomial(n=2, p=0.5), np.log([0.25, 0.5])),
        ([[0, 0], [0, 0]], stats.multivariate_normal([0, 0]), -np.log(2 * np.pi)),
        ([[0.2, 0.8], [0.5, 0.5], [0.6, 0.4]], stats.dirichlet([2, 1]), np.log([0.4, 1, 1.2])),
    ],
)
def test_scipy_distributions(observed, model, densities):
    assert log_loss(observed, model, base="e").value == pytest.approx(-np.mean(densities))


@pytest.mark.parametrize(
    ("observed", "model", "expected_message"),
    [
        (["a"], [[0.5, 0.5]], "classes="),
        ([-1], [[0.5, 0.5]], "not a column"),
        ([0, 1], [[0.5, 0.5], [0.5, 0.7]], r"model\[1\] sums to 1.2"),
        ([0], [[-1, 2]], r"model\[0, 0\]"),
        ([0, 1], [[0.5, 0.5]] * 3, "shape"),
        ([0.0], stats.norm(0, -1), "NaN"),
    ],
)
def test_invalid_model_raises(observed, model, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        log_loss(observed, model)


@pytest.mark.parametrize("order", "CF")
def test_many_blocks_match_the_definition(order):
    rng = np.random.default_rng(0)
    model, observed = rng.dirichlet(np.ones(7), 80_001), rng.integers(7, size=80_001)
    expected = -np.log(model[np.arange(len(model)), observed]).mean()
    model = np.asarray(model, order=order)
    assert log_loss(observed, model, base="e").value == pytest.approx(expected, rel=1e-13)
    model[70_000, 3] = np.nan
    with pytest.raises(ValueError, match=r"model\[70000, 3\]"):
        log_loss(observed, model)


def test_extreme_weights_and_probabilities():
    assert log_loss("a", {"a": 1.5e308, "b": 1.5e308}).value == 1
    assert log_loss([0, 0], [[5e-324, 1]] * 2).value == pytest.approx(1074, rel=1e-14)


def test_repeated_rows_in_groups_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=200)
    expected = log_loss(values, stats.norm()).stderr
    actual = log_loss(values.repeat(10), stats.norm(), groups=np.arange(2000) // 10).stderr
    assert actual == pytest.approx(expected, rel=0.02)


def test_dates_match_in_any_container():
    days = np.array(["2020-01-01", "2020-01-02"], "M8[D]")
    assert log_loss(pd.Series(days), dict.fromkeys(days.tolist(), 1)).value == 1
