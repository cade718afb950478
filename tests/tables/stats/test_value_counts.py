import numpy as np
import pytest

from infobits._tables.io.batches import Batch, Field
from infobits._tables.stats.value_counts import MAX_DISTINCT_NUMBERS, ValueCounts


@pytest.mark.parametrize("kind", ["normal", "narrow", "integers", "scattered"])
def test_counts_and_lookups_match_a_search_of_the_keys(kind):
    rng = np.random.default_rng(0)
    values = {
        "normal": rng.normal(size=70_000),
        "narrow": 1e9 + rng.random(70_000),
        "integers": rng.integers(-1500, 1500, 70_000).astype(float),
        "scattered": rng.normal(size=70_000) * 10.0 ** rng.integers(-200, 200, 70_000),
    }[kind]
    values[::100] = np.nan
    counts = ValueCounts(Field("x", "number"))
    for part in np.split(values, [10, 50_000]):
        counts.add_batch(Batch({"x": part}))
    bounds = counts.get_lower_bounds()
    expected = np.where(np.isnan(values), len(bounds), bounds.searchsorted(values, "right") - 1)
    assert len(bounds) <= MAX_DISTINCT_NUMBERS
    np.testing.assert_array_equal(counts.counts, np.bincount(expected))
    np.testing.assert_array_equal(counts.index.encode_words(values.view(np.uint64)), expected)
    with pytest.raises(ValueError, match="changed between two passes"):
        counts.index.encode_words(np.array([1e300]).view(np.uint64))
