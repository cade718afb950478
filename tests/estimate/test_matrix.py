"""Mutual information between all pairs of columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from infobits import estimate


@pytest.mark.parametrize("method", [None, "plugin", "miller-madow"])
def test_matrix_matches_each_pair(method):
    rng = np.random.default_rng(0)
    base = rng.integers(1000, size=400)
    columns = [(base + rng.integers(2, size=400)) % size for size in (1, 2, 2, 3, 5, 10, 40, 200)]
    columns += [np.arange(400) % 4, np.arange(400) // 100, base // 20]
    columns += [(rng.random(400) < 0.1).cumsum() % 3 for _ in range(2)]
    actual = estimate.mutual_information_matrix(np.transpose(columns), method=method)
    expected = [
        [estimate.mutual_information(x, y.copy(), method=method).value for y in columns[i:]]
        for i, x in enumerate(columns)
    ]
    upper = actual[np.triu_indices(len(columns))]
    np.testing.assert_allclose(upper, np.concatenate(expected), rtol=1e-9, atol=1e-14)
    assert (actual == actual.T).all()


def test_matrix_is_labeled_like_its_input():
    x = np.random.default_rng(0).normal(size=300)
    table = {"x": np.where(x > 1, np.nan, x), "sign": x > 0, "name": np.where(x > 0, "a", "b")}
    expected = estimate.mutual_information(table["x"], table["name"]).value
    assert estimate.mutual_information_matrix(table)["x"]["name"] == expected
    assert estimate.mutual_information_matrix(pd.DataFrame(table)).loc["name", "x"] == expected
    assert estimate.mutual_information_matrix(pl.DataFrame(table))["name"][0] == expected
