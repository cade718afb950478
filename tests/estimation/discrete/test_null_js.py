import itertools

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from infobits._estimation.discrete.null_js import compute_null_js_mean


@pytest.mark.parametrize("size", [1, 3, 5, 8])
def test_null_mean_equals_average_over_all_splits(size):
    totals = np.array([5, 0, 2, 1, 1, 1])
    rows = np.repeat(np.arange(6), totals)
    splits = (np.bincount(x, minlength=6) for x in itertools.combinations(rows, size))
    expected = np.mean([jensenshannon(counts, totals - counts) ** 2 for counts in splits])
    assert compute_null_js_mean(totals, size, 10 - size) == pytest.approx(expected, rel=1e-12)


def test_null_mean_broadcasts_and_accepts_effective_sizes():
    totals = np.array([[900, 60, 30, 10], [250, 250, 250, 250]])
    means = compute_null_js_mean(totals, [300, 100.5], [700, 899.5])
    rng = np.random.default_rng(0)
    for mean, counts, size in zip(means, totals, [300, 100], strict=True):
        splits = rng.multivariate_hypergeometric(counts, size, 20_000)
        simulated = np.mean(jensenshannon(splits, counts - splits, axis=1) ** 2)
        assert mean == pytest.approx(simulated, rel=0.04)
