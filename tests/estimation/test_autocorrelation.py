"""Autocorrelation times against their analytic values, and sorted samples against 1."""

import numpy as np
import pytest
from scipy import signal

from infobits._estimation.common.autocorrelation import Series, estimate_autocorrelation_time

ROW_COUNT = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample_ar1(rng, coefficient, row_count=ROW_COUNT):
    return signal.lfilter([1], [1, -coefficient], rng.normal(size=row_count + 500))[500:]


def estimate_time(*columns, run_lengths=None):
    return estimate_autocorrelation_time(
        *(Series(column, column.dtype.kind == "i", run_lengths) for column in columns)
    )


@pytest.mark.parametrize("coefficient", [0.5, 0.9, -0.9])
def test_pair_matches_bartletts_formula(rng, coefficient):
    expected = (1 + coefficient**2) / (1 - coefficient**2)
    actual = estimate_time(sample_ar1(rng, coefficient), sample_ar1(rng, coefficient))
    assert actual == pytest.approx(expected, rel=0.25)


def test_runs_give_the_time_of_one_series(rng):
    samples = [np.concatenate([sample_ar1(rng, 0.8, 200) for _ in range(100)]) for _ in range(10)]
    times = [estimate_time(values, run_lengths=[200] * 100) for values in samples]
    assert np.mean(times) == pytest.approx(9, rel=0.1)  # each has a standard error of 10%


def test_one_independent_series_gives_one(rng):
    assert estimate_time(sample_ar1(rng, 0.9), rng.normal(size=ROW_COUNT)) == 1


@pytest.mark.parametrize("noise", [0.001, 0.1, 1])
def test_sorted_sample_gives_one(rng, noise):
    key = np.sort(rng.normal(size=ROW_COUNT))
    x, y = np.array([key, np.sin(3 * key)]) + noise * rng.normal(size=(2, ROW_COUNT))
    assert estimate_time(key, x) == estimate_time(y, key) == estimate_time(key) == 1
    assert estimate_time(key, (y > 0).astype(int)) == 1
    if noise >= 0.1:
        assert estimate_time(x, y) == 1


@pytest.mark.parametrize("label_count", [3, 400])
def test_sample_sorted_by_label_gives_one(rng, label_count):
    labels = rng.permutation(label_count)[np.sort(rng.integers(label_count, size=ROW_COUNT))]
    values = rng.normal(size=label_count)[labels] + rng.normal(size=ROW_COUNT)
    assert estimate_time(labels, values) == 1


def test_time_series_is_detected_beside_a_sort_key(rng):
    assert estimate_time(np.arange(ROW_COUNT) // 2000, sample_ar1(rng, 0.9)) > 10


def test_labels_volatility_and_interleaved_series_are_detected(rng):
    def sample_interleaved():
        return np.column_stack([sample_ar1(rng, 0.9, 1000) for _ in range(4)]).ravel()

    def sample_volatile():
        return np.exp(sample_ar1(rng, 0.95) / 3) * rng.normal(size=ROW_COUNT)

    for sample in (sample_interleaved, sample_volatile, lambda: (sample_ar1(rng, 0.9) > 0) * 1):
        assert estimate_time(sample(), sample()) > 2


def test_short_noisy_series_are_told_from_sorted_samples(rng):
    def count_detections(draw_signal):
        pairs = (draw_signal() + rng.normal(0, 3, (2, 400)) for _ in range(20))
        return sum(estimate_time(*pair) > 1 for pair in pairs)

    assert count_detections(lambda: [sample_ar1(rng, 0.95, 400) for _ in range(2)]) >= 19
    assert count_detections(lambda: np.sort(rng.normal(0, 3, 400))) <= 1
    assert count_detections(lambda: np.sort(rng.choice([0, 8, 20], 400))) <= 1


def test_flag_that_is_constant_in_the_first_run_is_no_sort_key():
    flag = np.zeros(3000, np.intp)
    flag[1500:1520] = flag[2500:2530] = 1
    assert Series(flag, True, [1000] * 3).key_boundaries is None
