import numpy as np
import pytest
from scipy import stats

from infobits._core.validation import as_readonly_view
from infobits._kernels.counting.row_hashes import assign_priorities, hash_column


@pytest.mark.parametrize("period", [2, 100, 100_000])
def test_lowest_priorities_are_a_uniform_sample_of_regular_rows(period):
    values, hashes = np.arange(100_000.0) % period, np.zeros(100_000, np.uint64)
    hash_column(as_readonly_view(values.view(np.uint64)), None, hashes)
    assign_priorities(hashes, np.zeros((1 << 14, 2), np.uint64), priorities := np.empty(100_000))
    rows = np.argsort(priorities)[:8000]
    assert len(np.unique(priorities[rows])) > 7800
    for groups in (rows // 2000, rows % 50, rows % 2):
        assert stats.chisquare(np.bincount(groups)).pvalue > 0.001


@pytest.mark.parametrize(("level_count", "column_count"), [(2, 18), (8, 6), (64, 3), (512, 2)])
@pytest.mark.parametrize("is_float", [False, True])
def test_every_combination_of_small_values_has_its_own_hash(level_count, column_count, is_float):
    codes = np.indices([level_count] * column_count, np.int32).reshape(column_count, -1)
    hashes = np.ones(codes.shape[1], np.uint64)
    for column in codes.astype(np.float64).view(np.uint64) if is_float else codes:
        hash_column(column, None, hashes)
    assert len(np.unique(hashes)) == len(hashes)
