import numpy as np
import polars as pl
from pytest import approx

from infobits._tables.io.options import ReadOptions
from infobits._tables.io.table import open_table
from infobits._tables.stats.columns import ColumnStats, count_values
from infobits._tables.stats.row_sample import sample_rows


def take_sample(source, max_rows):
    table = open_table(source, ReadOptions())
    bins = [ColumnStats(x, ()).value_bins for x in count_values(table, list(table.fields)).values()]
    return sample_rows(table, bins, bins[0].sizes, max_rows)


def test_the_sample_represents_duplicated_and_unique_rows_in_any_partitioning(tmp_path):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 60_000, p=[0.5, 0.3, 0.2])  # one row; rows seen 20 times; unique rows
    a, b = rng.integers(np.array([1, 30, 1000])[kind], size=(2, 60_000))
    frame = pl.DataFrame({"y": rng.random(60_000) < 0.005, "kind": kind, "a": a, "b": b})
    codes, weights = take_sample(frame, 4000)
    assert 3500 < codes.shape[1] < 4800
    assert np.bincount(codes[1], weights) / weights.sum() == approx([0.5, 0.3, 0.2], abs=0.025)
    assert np.bincount(codes[0]).min() == frame["y"].sum()  # a rare class is kept in full
    for index, part in enumerate(frame.sort("a").iter_slices(25_000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    np.testing.assert_array_equal(take_sample(tmp_path, 4000).codes, codes)


def test_a_small_table_is_taken_in_full():
    codes, weights = take_sample({"y": [0, 0, 0, 1], "x": [5, 5, 5, 7]}, 4)
    assert weights is None and sorted(codes.T.tolist()) == [[0, 0], [0, 0], [0, 0], [1, 1]]
