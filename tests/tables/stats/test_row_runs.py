import numpy as np
import polars as pl
import pytest
from scipy import signal

from infobits._tables.io.batches import Batch, Field
from infobits._tables.stats.row_runs import (
    MAX_RUNS,
    RUN_LENGTH,
    RowRuns,
    find_sort_keys,
    is_explained_by_sorting,
)


def sample_runs(frame, batch_rows=10**9):
    kinds = ["label" if dtype == pl.String else "number" for dtype in frame.dtypes]
    runs = RowRuns(list(map(Field, frame.columns, kinds, strict=True)))
    for part in frame.iter_slices(batch_rows):
        runs.add_batch(Batch(part.to_dict()))
    return runs


@pytest.mark.parametrize("row_count", [1, 5000, 100_000])
def test_sample_is_bounded_and_independent_of_batch_size(row_count):
    frame = pl.DataFrame({"x": np.arange(row_count, dtype=float)})
    keys, indices = sample_runs(frame).to_arrays()
    assert len(indices) == min(row_count, MAX_RUNS * RUN_LENGTH)
    np.testing.assert_array_equal(keys[0].view(float), indices)
    np.testing.assert_array_equal(sample_runs(frame, 777).to_arrays()[0], keys)


def test_merged_sample_has_global_row_indices():
    frame = pl.DataFrame({"x": np.arange(50_000, dtype=float)})
    runs = sample_runs(frame[:20_001])
    runs.merge_from(sample_runs(frame[20_001:]))
    keys, indices = runs.to_arrays()
    np.testing.assert_array_equal(keys[0].view(float), indices)
    assert indices.max() > 30_000 and len(indices) <= MAX_RUNS * RUN_LENGTH


def test_sort_keys_explain_steps_but_not_autocorrelation():
    rng = np.random.default_rng(0)
    noise, store = rng.normal(size=(2, 50_000)), rng.integers(40, size=50_000)
    frame = pl.DataFrame(
        {
            "row": np.arange(50_000),
            "ar1": signal.lfilter([1], [1, -0.8], noise[0]),
            "store": store.astype(str),
            "price": rng.normal(size=40)[store] + noise[1],
        }
    )
    runs = sample_runs(frame.with_columns(flag=pl.col("row") // 49_900))
    assert find_sort_keys(runs.fields, runs.to_series()) == []
    runs = sample_runs(frame.drop("row").sort("store", maintain_order=True))
    series = runs.to_series()
    assert find_sort_keys(runs.fields, series) == ["store"]
    assert is_explained_by_sorting(series["price"], [series["store"]])
    series = sample_runs(frame.with_columns(store=pl.col("store").sort())).to_series()
    assert not is_explained_by_sorting(series["ar1"], [series["store"]])
