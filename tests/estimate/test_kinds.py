"""Integers as labels or measurements, and equal values in different containers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from infobits import estimate as est

ROW_COUNT = 3000
DAYS = np.arange(200).astype("M8[D]").repeat(9)


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: (60_000 + 15_000 * v).astype(int),
        lambda v: (60 + 15 * v).astype(np.int16),
        lambda v: (1e6 * v).astype(int) + 2**62,
        lambda v: np.argsort(np.argsort(v)),
        lambda v: (1e6 * v).astype("M8[s]"),
        lambda v: pl.Series([None, *(1e4 * v[1:]).astype(int).tolist()]),
    ],
)
def test_integer_measurements_have_their_information(rng, convert):
    x, noise = rng.normal(size=(2, ROW_COUNT))
    result = est.mutual_information(convert(x), convert(x + noise))
    assert result.value == pytest.approx(0.5, abs=0.08)
    assert result.method == "rank-ksg"


def test_labels_stay_labels(rng):
    x, coin = rng.integers(100, size=ROW_COUNT), rng.integers(2, size=ROW_COUNT)
    noisy_copy = np.where(coin, x, rng.integers(100, size=ROW_COUNT))
    hashes = rng.integers(2**62, size=ROW_COUNT)
    for pair in [(x, noisy_copy), (x, rng.permutation(100)[x]), (hashes, coin)]:
        assert est.mutual_information(*pair) == est.mutual_information(*pair, discrete=True)


def test_discrete_and_categorical_dtype_override_the_inference(rng):
    salaries = (1e6 * rng.normal(size=ROW_COUNT)).astype(int)
    assert est.mutual_information(salaries, salaries > 0).value == pytest.approx(1, abs=0.01)
    assert est.mutual_information(salaries, salaries > 0, discrete=True).value < 0.01
    assert est.mutual_information(pd.Series(salaries, dtype="category"), salaries > 0).value < 0.01
    assert est.entropy(salaries).method == "chao-wang-jost"


def test_nearly_unique_integer_condition_is_a_measurement(rng):
    x, noise = rng.normal(size=(2, ROW_COUNT))
    result = est.mutual_information(x, x + noise, given=rng.integers(10**9, size=ROW_COUNT))
    assert result.value == pytest.approx(0.5, abs=0.08)


def test_divergence_of_integer_measurements(rng):
    p, q = (1e5 * rng.normal(size=(2, ROW_COUNT))).astype(int)
    assert est.kl_divergence(p, q + 10**5, base="e").value == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (pd.Series(DAYS), pl.Series(DAYS)),
        (DAYS.tolist(), DAYS.astype("M8[ns]")),
        (pd.Series(DAYS, dtype="category"), pl.Series(DAYS.astype("M8[ms]"))),
        (pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), DAYS),
        (pl.Series((DAYS - DAYS[0]).astype("m8[us]")), pd.Series(DAYS - DAYS[0]).tolist()),
        (DAYS.astype(np.uint64), pd.Series(DAYS.astype(int), dtype="Int16")),
        (np.array(["a", "b"]), pl.Series(["a", "b"], dtype=pl.Categorical)),
    ],
)
def test_equal_values_are_equal_in_any_container(p, q):
    assert est.js_divergence(p, q, method="plugin").value == 0
    assert est.js_divergence(q, p).value == 0
