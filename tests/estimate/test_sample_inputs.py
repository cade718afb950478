"""The forms that samples come in, and the errors for invalid ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from infobits import estimate as est

BIG = 2**60
THREE_LABELS = [
    [1, "1", 1, (1,)],
    [None, "a", float("nan"), "b"],
    [pd.NA, 1, np.nan, 2],
    [(1, 2), (1,), (1, 2), ()],
    [2**70, 2**70 + 1, 2**70, 0],
    [2**63, 2**63 + 1, 2**63, -1],
    "abac",
    b"abac",
    np.array([BIG, BIG + 1, BIG, BIG + 2]),
    np.array([-(2**63), 2**63 - 1, -(2**63), 0]),
    np.array([2**64 - 1, 2**64 - 2, 2**64 - 1, 2**64 - 3], np.uint64),
    np.array([-128, 127, -128, -1], np.int8),
    np.array([1, 2, 1, 300], ">i4"),
    np.array([[0, 0], [0, 1], [0, 0], [1, 0]]),
    np.array(["NaT", "2020", "NaT", "2021"], "M8[D]"),
    np.ma.array([1, 2, 3, 4], mask=[1, 0, 1, 0]),
    pd.Series([None, BIG, None, BIG + 1], dtype="Int64"),
    pd.Series([None, "a", None, "b"], dtype="category"),
    pd.Series([None, True, None, False], dtype="boolean"),
    pd.Series([None, "a", None, "b"], index=[3, 2, 1, 0]),
    pl.Series([None, BIG, None, BIG + 1]),
    pl.Series([None, "a", None, "b"], dtype=pl.Categorical),
    pl.Series([None, True, None, False]),
    pl.DataFrame({"a": [0, 0, 0, 1], "b": ["x", "y", "x", "x"]}),
]


@pytest.mark.parametrize("labels", THREE_LABELS, ids=range(len(THREE_LABELS)))
def test_labels_stay_distinct_and_missing_ones_are_one_level(labels):
    assert est.entropy(labels, method="plugin").value == 1.5
    assert est.mutual_information(labels, [0, 1, 0, 1], method="plugin").value == 1
    assert est.kl_divergence(labels, labels, method="plugin").value == 0


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.uint64, bool])
def test_long_strided_read_only_labels(dtype):
    table = (np.arange(2_400_000) // 2 % 2).astype(dtype).reshape(-1, 2)
    table.flags.writeable = False
    assert est.mutual_information(*table.T, method="plugin").value == 1


def test_rows_with_a_missing_number_are_dropped():
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    expected = est.mutual_information(x[1:], (x + y)[1:]).value
    with_missing = [None, *x[1:].tolist()]
    for form in (
        with_missing,
        np.array(with_missing, float),
        pd.Series(with_missing, dtype="Float64"),
        pl.Series(with_missing),
    ):
        actual = est.mutual_information(form, x + y)
        assert (actual.value, actual.n) == (expected, 49)
        assert "1 of 50 rows" in actual.notes[0]


def test_discrete_overrides_the_dtype():
    x = np.arange(100)
    assert est.entropy([0.5, np.nan, np.nan, 0.5], discrete=True, method="plugin").value == 1
    assert est.entropy(x, discrete=False) == est.entropy(x * 1.0)
    actual = est.mutual_information(np.c_[x, x % 2], x * 1.0, discrete=[[False, True], None])
    assert actual == est.mutual_information({"a": x * 1.0, "b": x % 2}, x * 1.0)


def test_conditions_may_be_a_list_of_columns_and_are_not_changed():
    columns = np.random.default_rng(0).normal(size=(4, 60))
    before = columns.copy()
    x, y, *given = columns
    actual = est.mutual_information(x, y, given, method="ksg")
    assert actual == est.mutual_information(x, y, columns[2:].T, method="ksg")
    assert (columns == before).all()


X = np.arange(10.0)


@pytest.mark.parametrize(
    ("call", "error", "expected_message"),
    [
        (lambda: est.mutual_information([1, 2], [1, 2, 3]), ValueError, "2 rows but y has 3"),
        (lambda: est.mutual_information(X, X, X[1:]), ValueError, "given has 9"),
        (lambda: est.mutual_information(X[:4], X[:4]), ValueError, "at least 5 rows"),
        (lambda: est.mutual_information(X * np.nan, X), ValueError, "missing value"),
        (lambda: est.entropy([]), ValueError, "at least 2 rows"),
        (lambda: est.kl_divergence([], [1, 2]), ValueError, "at least 2 rows"),
        (lambda: est.kl_divergence(X, np.c_[X, X]), ValueError, "column"),
        (lambda: est.entropy(X, method="nsb"), ValueError, "discrete=True"),
        (lambda: est.mutual_information("ab", "ab", method="ksg"), ValueError, "discrete=False"),
        (lambda: est.mutual_information(X, X, k=0), ValueError, "k must be"),
        (lambda: est.mutual_information(X, X, k=2.5), TypeError, "k must be"),
        (lambda: est.mutual_information(X, X, discrete=[True]), ValueError, "each of x, y"),
        (lambda: est.mutual_information(X, X, weights=X), ValueError, "only to labels"),
        (lambda: est.entropy("ab", weights=[1, -1]), ValueError, r"weights\[1\]"),
        (lambda: est.entropy("abc", method="nsb", alphabet_size=2), ValueError, "3 different"),
        (lambda: est.entropy("abc", alphabet_size=5), ValueError, "does not apply"),
        (lambda: est.entropy("abcdefg", discrete=False), TypeError, "row 0"),
        (lambda: est.entropy(np.r_[X, np.inf]), ValueError, "infinite"),
        (lambda: est.entropy(X * 1j), TypeError, "complex"),
        (lambda: est.entropy({"a": 1, "b": 2}), TypeError, "one sample a row"),
        (lambda: est.entropy([{1}, {2}]), TypeError, "hashable"),
        (lambda: est.total_correlation(X), ValueError, "2 columns"),
        (lambda: est.transfer_entropy(X, X, lag=9), ValueError, "at least 11 rows"),
        (lambda: est.transfer_entropy(X, X, lag=[]), ValueError, "at least one lag"),
        (lambda: est.transfer_entropy(X, X, lag=[1, 0]), ValueError, "lag must be"),
        (lambda: est.mutual_information(X, X, groups=[0, 1]), ValueError, "each of 10 rows"),
        (lambda: est.mutual_information(X, X, groups=X * 0), ValueError, "2 distinct labels"),
        (lambda: est.kl_divergence(X, X, groups=X), TypeError, "must be a pair"),
        (lambda: est.mutual_information(X, -X, method="infonce"), ValueError, "at least 40 rows"),
        (lambda: est.mutual_information(X, X, method="residual-ksg"), ValueError, "needs given"),
        (lambda: est.mutual_information(X, X, X, method="cca"), ValueError, "takes no given"),
    ],
)
def test_invalid_input_raises(call, error, expected_message):
    with pytest.raises(error, match=expected_message):
        call()
