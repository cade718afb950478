"""Codes are equal exactly where labels are."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from infobits._core.factorize import (
    Codes,
    encode_integers,
    factorize_integers,
    factorize_labels,
    factorize_objects,
)


def assert_same_partition(codes, expected):
    assert 0 <= codes.values.min() <= codes.values.max() < codes.size
    np.testing.assert_array_equal(pd.factorize(codes.values)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize("dtype", [pl.String, pl.Binary, pl.Categorical])
@pytest.mark.parametrize(("length", "level_count"), [(1, 1), (63, 10**9), (140_000, 20_000)])
def test_polars_strings(dtype, length, level_count):
    indices = np.random.default_rng(0).integers(level_count, size=length)
    special = {0: None, 1: "", 2: "\0", 3: "null"}
    labels = pl.Series([special.get(i, "é" * (i % 19) + str(i)) for i in indices.tolist()])
    labels = labels.cast(pl.String).cast(dtype)
    chunked = pl.concat([labels[: length // 2], labels[length // 2 :]], rechunk=False)
    codes = factorize_labels(chunked, "x")
    assert_same_partition(codes, indices)
    np.testing.assert_array_equal(codes.values == 0, indices == 0)


def test_missing_labels_are_one_level():
    labels = np.array([None, "a", float("nan"), 1, pd.NA, "1", 1.0, pd.NaT], object)
    assert_same_partition(factorize_labels(labels, "x"), np.array([0, 1, 0, 2, 0, 3, 2, 0]))


def test_objects_merge_nans_but_not_none():
    codes, levels = factorize_objects(["b", float("nan"), None, np.float32("nan"), "b", (1, 2)])
    assert codes.tolist() == [0, 1, 2, 1, 0, 3]
    assert levels == ["b", np.nan, None, (1, 2)]


@pytest.mark.parametrize(
    "keys", [[], [7], [-3, -3, 0, 9], [5, 1, 5, 0], [10**15, 3, 10**15], [4, -1, 4]]
)
def test_integer_codes_are_sorted_and_dense(keys):
    keys = np.array(keys, np.int64)
    codes, levels = factorize_integers(keys)
    np.testing.assert_array_equal(levels, np.unique(keys))
    np.testing.assert_array_equal(levels[codes], keys)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "i8", "u8"])
def test_integers_round_trip_at_the_limits_of_their_dtype(dtype, narrow):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for values in ([], [high], [low, low + 1, low], [high, high - 1], [high, 0, low, 1]):
        keys = np.array(values, dtype)
        codes, decode_codes = encode_integers(keys, 256, narrow)
        assert codes.values.dtype == (np.uint8 if narrow else np.intp)
        assert decode_codes(codes.values).tolist() == values
        (used,) = codes.count_occurrences().nonzero()
        assert decode_codes(used).tolist() == sorted(set(values))


@pytest.mark.parametrize(("size", "step"), [(3, 1), (300, 10**12), (5000, 1)])
def test_counts_of_several_slices(size, step):
    expected = np.random.default_rng(0).integers(size, size=600_003)
    codes, _ = encode_integers((expected * step - 7)[::-1], 10**4, narrow=size < 10)
    np.testing.assert_array_equal(codes.count_occurrences(), np.bincount(expected))


@pytest.mark.parametrize("code", [-1, 3, 10**9])
def test_code_out_of_range_is_not_counted(code):
    with pytest.raises(IndexError, match=r"range\(3\)"):
        Codes(np.r_[code, np.zeros(9000, int)], 3).count_occurrences()
