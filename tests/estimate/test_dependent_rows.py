"""Time series, repeated measures and transfer entropy."""

from functools import partial

import numpy as np
import pytest
from scipy import signal

from infobits import estimate as est


def draw_ar1(rng, shape, coefficient=0.9):
    return signal.lfilter([1], [1, -coefficient], rng.normal(size=shape), axis=0)


def test_sorting_changes_neither_the_estimate_nor_the_power(rng):
    x, noise = rng.normal(size=(2, 500))
    y, order = x + 3 * noise, np.argsort(x)
    expected = est.mutual_information(x, y)
    actual = est.independence_test(x[order], y[order], permutations=99)
    assert (actual.value, *actual.interval) == pytest.approx((expected.value, *expected.interval))
    assert (actual.p_value, actual.notes) == (0.01, ())


def test_expanded_contingency_table_is_not_a_time_series():
    x, y = np.indices((3, 3)).reshape(2, -1)
    counts = [9, 4, 6, 3, 12, 5, 7, 5, 8]
    expected = est.mutual_information(x, y, weights=counts)
    assert est.mutual_information(x.repeat(counts), y.repeat(counts)) == expected


def test_autocorrelation_widens_the_interval_unless_declared_absent(rng):
    x, noise = draw_ar1(rng, (2000, 2)).T
    detected, declared = (est.mutual_information(x, x + noise, groups=g) for g in (None, False))
    assert "autocorrelated" in detected.notes[0]
    assert declared.notes == ()
    assert detected.stderr > 1.5 * declared.stderr
    assert detected.interval[0] < 0.5 < detected.interval[1]


@pytest.mark.parametrize("weights", [np.linspace(1, 2, 2000), np.arange(2000) % 3])
def test_autocorrelation_is_detected_with_weights(rng, weights):
    x, y = draw_ar1(rng, (2000, 2), 0.97).T > 0
    for measure in (
        partial(est.entropy, x),
        partial(est.mutual_information, x, x | y),
        partial(est.log_loss, x * 1, [0.3, 0.7]),
    ):
        detected, declared = (measure(weights=weights, groups=g) for g in (None, False))
        assert "autocorrelated" in detected.notes[0]
        assert detected.stderr > 2 * declared.stderr


@pytest.mark.parametrize("width", [1, 5])
def test_unrelated_slow_series_have_no_information(rng, width):
    results = [
        est.mutual_information(*draw_ar1(rng, (600, 2, width), 0.97).swapaxes(0, 1))
        for _ in range(8)
    ]
    assert sum(result.interval[0] > 0 for result in results) <= 1


@pytest.mark.parametrize("width", [1, 4])
def test_attributes_of_a_subject_have_no_information(rng, width):
    subjects = rng.permutation(np.arange(60).repeat(rng.integers(5, 20, 60)))
    x, y = rng.normal(size=(2, 60, width))[:, subjects]
    assert est.mutual_information(x, y).interval[0] > 1
    result = est.independence_test(x, y, groups=subjects, permutations=99)
    assert result.interval[0] == 0
    assert result.p_value > 0.01  # without groups, it is the minimum of 0.01


def test_dependence_within_a_few_groups_is_detected(rng):
    x, noise = rng.normal(size=(2, 600))
    result = est.independence_test(x, x + noise, groups=np.arange(600) % 4, permutations=99)
    assert result.p_value == 0.01
    assert result.value == pytest.approx(est.mutual_information(x, x + noise).value, abs=0.05)


def test_lag_scan_finds_the_delay_and_the_direction(rng):
    source = draw_ar1(rng, 1500, 0.5)
    target = signal.lfilter([1], [1, -0.5], np.roll(source, 3) + rng.normal(size=1500))
    forward = est.transfer_entropy(source, target, lag=range(1, 6), permutations=99)
    assert (forward.lag, forward.p_value) == (3, 0.01)
    assert forward.value == dict(forward.by_lag)[3] == max(value for _, value in forward.by_lag)
    assert (
        forward.interval[0]
        < est.transfer_entropy(source, target, lag=3, permutations=0).interval[0]
    )
    assert est.transfer_entropy(target, source, lag=range(1, 6), permutations=99).p_value > 0.05


def test_source_history_detects_a_function_of_two_steps(rng):
    source = rng.integers(2, size=1000)
    target = np.roll(source, 1) ^ np.roll(source, 2)
    assert est.transfer_entropy(source, target, permutations=0).value < 0.01
    result = est.transfer_entropy(source, target, source_history=2, permutations=0)
    assert result.value == pytest.approx(1, abs=0.01)
    assert np.isnan(result.p_value)


def test_no_step_crosses_two_interleaved_trials(rng):
    source = rng.integers(2, size=(50, 20))
    trials = np.tile(np.arange(20), 50)
    result = est.transfer_entropy(source.ravel(), np.roll(source, 1, 0).ravel(), groups=trials)
    assert (result.n, result.p_value) == (980, 0.005)
    assert result.value == pytest.approx(1, abs=0.01)
