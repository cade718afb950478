import numpy as np
import pytest
from scipy import signal

from infobits._kernels.batch_means import estimate_inflation


@pytest.mark.parametrize("coefficient", [0, 0.5, 0.9])
def test_time_of_an_ar1_process(coefficient):
    values = signal.lfilter([1], [1, -coefficient], np.random.default_rng(2).normal(size=8192))
    levels, codes = np.unique(values, return_inverse=True)
    boundaries = np.array([0, 8192])
    results = estimate_inflation(values[None], boundaries)
    assert results[0, 0] == pytest.approx((1 + coefficient) / (1 - coefficient), rel=0.3)
    assert (estimate_inflation(levels[None], boundaries, codes.astype(np.uint16)) == results).all()


@pytest.mark.parametrize("fraction", [0.05, 0.5])
def test_time_of_a_slow_process_under_noise(fraction):
    shocks, noise = np.random.default_rng(3).normal(size=(2, 100, 8192))
    slow = signal.lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], shocks)
    values = np.sqrt(fraction) * slow + np.sqrt(1 - fraction) * noise
    times = estimate_inflation(values, np.array([0, 8192]))[:, 0]
    assert times.mean() == pytest.approx(1 + fraction * 2 * 0.99 / (1 - 0.99), rel=0.15)


def test_differences_between_blocks_are_not_autocorrelation():
    values = np.random.default_rng(0).normal(np.repeat([0, 5], 1000))[None]
    assert estimate_inflation(values, np.array([0, 2000]))[0, 0] > 100
    assert estimate_inflation(values, np.array([0, 1000, 2000]))[0, 0] == 1
