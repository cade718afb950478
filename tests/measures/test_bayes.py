"""Bayes' rule against mpmath."""

import math

import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import infobits as ib


@pytest.mark.parametrize(
    ("prior", "likelihood", "log"),
    [
        ([0.01, 0.99], [0.9, 0.05], False),
        ([0.33, 0.33, 0.33], [40, 0, 7], False),
        ([0.3, 0.7], [0.2, 0.2 + 1e-12], False),
        ([1, 1e-20], [0.5, 0.9], False),
        ([1e-200, 1], [1e-200, 0], False),
        ([0.5, 0.5], [1e-320, 3e-320], False),
        ([0.5, 0.5], [1e308, 1.7e308], False),
        ([0.2, 0.8], [-1e6, -1e6 - 3], True),
        ([0.2, 0.8], [-5000, -5000 + 1e-9], True),
        ([0, 0.5, 0.5], [0, -9000, -math.inf], True),
        ([0.3, 0.7], [-1e-9, -3e-9], True),
        ([0.1, 0.9, 0], [2.0, -1.2, 900], True),
        ([0.5, 0.5], [-7, -7.004], True),
        ([1e-300, 1], [700, 0], True),
        ([1e-320, 1], [735, 0], True),
        ([1e-310, 1], [1e300, 1e-9], False),
    ],
)
def test_against_mpmath(prior, likelihood, log):
    with mp.workdps(400):
        before = [mp.mpf(x) / mp.fsum(prior) for x in prior]
        joint = [p * (mp.exp(x) if log else x) for p, x in zip(before, likelihood, strict=True)]
        after = [x / sum(joint) for x in joint]
        gain = sum(a * mp.log(a / b, 2) for a, b in zip(after, before, strict=True) if a)
        total = mp.log(sum(joint)) if log else sum(joint)
    np.testing.assert_allclose(ib.posterior(prior, likelihood, log=log), np.float64(after), 1e-12)
    assert ib.evidence(prior, likelihood, log=log) == pytest.approx(float(total), 1e-12, 1e-322)
    assert ib.information_gain(prior, likelihood, log=log) == pytest.approx(float(gain), 1e-12, 0)


def test_batches_and_axes():
    prior, channel = np.array([0.2, 0.8]), np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    evidence = ib.evidence(prior, channel, axis=0)
    np.testing.assert_allclose(evidence, prior @ channel)
    for likelihood, log in ((channel, False), (np.log(channel), True)):
        after = ib.posterior([1, 4], likelihood, axis=0, log=log, normalize=True)
        np.testing.assert_allclose(after, prior[:, None] * channel / evidence)
        gains = ib.information_gain(prior, likelihood.T, log=log)
        assert evidence @ gains == pytest.approx(ib.mutual_information(prior[:, None] * channel))


@pytest.mark.parametrize("shape", [(700_001,), (3001, 5), (41, 303)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("log", [False, True])
def test_large_input(shape, order, log):
    rng = np.random.default_rng(0)
    prior = rng.integers(0, 9, shape).copy(order)
    prior[..., -1] = 1
    likelihood = rng.lognormal(0, 3, shape).copy(order)
    given = np.log(likelihood) if log else likelihood
    before = prior / prior.sum(-1, keepdims=True).astype(np.longdouble)
    total = (before * likelihood).sum(-1, keepdims=True)
    after = before * likelihood / total
    options = {"log": log, "normalize": True}
    np.testing.assert_allclose(ib.posterior(prior, given, **options), after, 1e-12)
    evidence = ib.evidence(prior, given, **options)
    np.testing.assert_allclose(np.exp(evidence) if log else evidence, total[..., 0], 1e-12)
    gain = (after * np.log2(likelihood / total)).sum(-1)
    np.testing.assert_allclose(ib.information_gain(prior, given, **options), gain, 1e-12, 1e-15)
    assert not ib.information_gain(prior, np.full(shape, 0.3), **options).any()


def test_labels():
    prior = {"a": 1, "b": 1, "c": 2}
    expected = pytest.approx({"a": 1 / 3, "b": 0, "c": 2 / 3, "d": 0})
    assert ib.posterior(prior, {"c": 0.1, "a": 0.1, "d": 1}) == expected
    assert ib.posterior(prior, {"c": -900, "a": -900, "d": 0}, log=True) == expected
    rows = ib.posterior(prior, [{"c": -900, "a": -900, "d": 0}, {"b": 0}], log=True)
    assert rows == [expected, {"a": 0, "b": 1, "c": 0, "d": 0}]
    frame = pd.DataFrame({"c": [-1.0, -1], "a": [-1, -math.inf]}, index=["x", "y"])
    after = ib.posterior(pd.Series(prior), frame, log=True, normalize=True)
    assert after.loc["x"].to_dict() == pytest.approx({"a": 1 / 3, "b": 0, "c": 2 / 3})
    assert after.loc["y", "c"] == 1


def test_impossible_evidence():
    assert ib.evidence([1, 0], [0, 1]) == 0
    assert ib.evidence([1, 0], [-math.inf, 0], log=True) == -math.inf
    for function in (ib.posterior, ib.information_gain):
        with pytest.raises(ValueError, match=r"evidence at \[1\] is impossible"):
            function([1, 0], [[1, 1], [0, 1]])
        with pytest.raises(ValueError, match="impossible"):
            function([0.5, 0.5], [-math.inf, -math.inf], log=True)


@pytest.mark.parametrize(
    ("prior", "likelihood", "expected_message"),
    [
        ([3, 4], [0.5, 0.5], "prior sums to 7"),
        ([0.5, 0.5], [-3, -4], r"likelihood\[0\] is -3.*log=True"),
        ([0.5, 0.5], [[1, 1], [1, np.nan]], r"likelihood\[1, 1\] is nan"),
        ({"a": 1}, {"a": np.inf}, r"likelihood\['a'\] is inf"),
        ([0.5, 0.5], [1, 1, 1], "same outcomes"),
    ],
)
def test_bad_input(prior, likelihood, expected_message):
    for function in (ib.evidence, ib.posterior, ib.information_gain):
        with pytest.raises(ValueError, match=expected_message):
            function(prior, likelihood)
