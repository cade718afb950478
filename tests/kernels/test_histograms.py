import numpy as np
import pytest

from infobits._core.validation import as_readonly_view
from infobits._kernels.counting.histograms import find_bins, update_extremes

SPECIAL_VALUES = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1.7e308, -1.7e308]


@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1), (1e9, 1), (-1e9, 1), (0, 1e-300), (0, 1e300)]
)
@pytest.mark.parametrize("threshold_count", [0, 1, 40, 1000])
@pytest.mark.parametrize("extra_thresholds", [[], [0.0], [-np.inf, -0.0, 1, 1, 1, np.inf]])
def test_find_bins_equals_searchsorted(offset, scale, threshold_count, extra_thresholds):
    rng = np.random.default_rng(0)
    thresholds = np.sort([*rng.normal(offset, scale, threshold_count), *extra_thresholds])
    below = np.nextafter(thresholds[np.isfinite(thresholds)], -np.inf)
    values = np.concatenate([SPECIAL_VALUES, thresholds, below, rng.normal(offset, scale, 3000)])
    expected = np.searchsorted(thresholds, values, side="right") + np.isnan(values)
    np.testing.assert_array_equal(find_bins(values, thresholds), expected)
    np.testing.assert_array_equal(find_bins(values[:9], thresholds), expected[:9])


@pytest.mark.parametrize("cell_count", [1, 3])
def test_extremes_count_their_repeats_outside_the_range(cell_count):
    rng = np.random.default_rng(1)
    values = np.where(rng.random(5000) < 0.1, np.nan, rng.normal(size=5000).clip(-2, 3.5))
    cells = rng.integers(cell_count, size=5000, dtype=np.uint32)
    extremes = np.tile([-np.inf, 0], (cell_count, 2, 1))
    cell_argument = cells if cell_count > 1 else None
    update_extremes(as_readonly_view(values), cell_argument, None, (-1.5, 4.0), extremes)
    for cell, actual in enumerate(extremes.tolist()):
        part = values[cells == cell]
        assert actual == [[2, np.count_nonzero(part == -2)], [np.nanmax(part), 0]]
