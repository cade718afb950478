"""Tensors, masked arrays, lists and frames of value counts."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse

import infobits as ib
from infobits._measures.engine import inputs
from tests.oracle import assert_close

PROBABILITIES = [[0.25, 0.125, 0.125], [0.125, 0.125, 0.25]]
CALLS = {
    "entropy": lambda x: ib.entropy(x, normalize=True),
    "kl_divergence": lambda x: ib.kl_divergence(x[0], x[1], normalize=True),
    "list of rows": lambda x: ib.entropy(list(x), normalize=True),
    "dict of scalars": lambda x: ib.entropy(dict(enumerate(x[0]))),
    "surprisal": ib.surprisal,
    "contributions": lambda x: ib.contributions(x, normalize=True),
    "pairwise": lambda x: ib.pairwise(x, normalize=True),
    "mutual_information": ib.mutual_information,
    "posterior": lambda x: ib.posterior(x[0], x[1], normalize=True),
    "channel_capacity": lambda x: ib.channel_capacity(x, normalize=True),
    "order": lambda x: ib.renyi_entropy([0.2, 0.8], x[0][0]),
}


@pytest.mark.parametrize("name", CALLS)
def test_tensors_of_any_float_dtype_with_gradients(name):
    expected = CALLS[name](np.array(PROBABILITIES))
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float32, torch.float64):
        for requires_grad in (False, True):
            tensor = torch.tensor(PROBABILITIES, requires_grad=requires_grad).to(dtype)
            assert_close(CALLS[name](tensor), expected)


@pytest.mark.parametrize("function", [ib.entropy, ib.surprisal, ib.joint_entropy, ib.pairwise])
def test_masked_rows_inside_lists_are_rejected(function):
    unmasked, masked = np.ma.array([0.5, 0.5]), np.ma.array([0.5, 0.5], mask=[0, 1])
    with pytest.raises(ValueError, match=r"\[1\] has masked entries"):
        function([[0.5, 0.5], masked])
    with pytest.raises(ValueError, match=r"\[1\]\[0\] has masked entries"):
        function(([unmasked], [masked]))
    assert ib.entropy([unmasked, unmasked]).tolist() == [1, 1]


@pytest.mark.parametrize("last", [2**62 + 1, 2**64, 0.5, True, np.float32(2.5)])
def test_long_list_that_starts_with_integers(last):
    weights = [1] * 99 + [last]
    assert ib.entropy(weights, normalize=True) == ib.entropy(np.array(weights), normalize=True)


COUNTERS = {
    "polars": lambda x: pl.Series("x", x).value_counts(),
    "polars proportion": lambda x: pl.Series("x", x).value_counts(normalize=True, sort=True),
    "polars named": lambda x: pl.Series("x", x).value_counts(name="n"),
    "polars group_by": lambda x: pl.DataFrame({"x": x}).group_by("x").len(),
    "polars expression": lambda x: pl.DataFrame({"x": x}).select(pl.col("x").value_counts()),
    "pandas reset_index": lambda x: pd.Series(x, name="x").value_counts().reset_index(),
    "pandas to_frame": lambda x: pd.Series(x).value_counts().to_frame(),
}


@pytest.mark.parametrize("name", COUNTERS)
@pytest.mark.parametrize("label_type", [int, float, str])
def test_value_counts_are_labeled_weights(name, label_type):
    x, y = ([label_type(label) for label in labels] for labels in ([1, 2, 2, 3], [4, 3, 3, 3, 1]))
    p, q = COUNTERS[name](x), COUNTERS[name](y)
    assert ib.entropy(p) == ib.entropy(p, normalize=True) == 1.5
    expected = ib.js_divergence(Counter(x), Counter(y))
    for other in (q, Counter(y), pd.Series(y).value_counts(), [Counter(y)]):
        assert_close(ib.js_divergence(p, other, normalize=True), expected)
    assert dict(ib.contributions(p)) == ib.contributions(Counter(x))


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
def test_many_polars_counts_align_by_label(dtype):
    x, y = (
        [*labels.tolist(), None]
        for labels in np.random.default_rng(0).integers(3000, size=(2, 4000))
    )
    p, q = (pl.Series(labels).cast(dtype) for labels in (x, y))
    parts = ib.contributions(p.value_counts(), q.value_counts(), "js_divergence")
    assert parts == pytest.approx(ib.contributions(Counter(p), Counter(q), "js_divergence"))


def test_group_counts_are_a_joint_table():
    rows = [(0, "a"), (0, "a"), (1, "b"), (1, None), (2, "a")]
    frame = pl.DataFrame(rows, ["x", "y"], orient="row")
    from_pandas = pd.DataFrame(rows, columns=["x", "y"]).value_counts(dropna=False).reset_index()
    for counts in (frame.group_by("x", "y").len(), from_pandas):
        for function in (ib.entropy, ib.joint_entropy, ib.mutual_information):
            assert_close(function(counts), function(Counter(rows)))


def test_numeric_frames_stay_matrices():
    columns = {"a": [1, 2], "b": [1, 2], "count": [2, 4]}
    assert ib.entropy(pl.DataFrame(columns), normalize=True).tolist() == [1.5, 1.5]
    assert ib.entropy(pl.DataFrame(columns).drop("count"), normalize=True).tolist() == [1, 1]
    with pytest.raises(ValueError, match="may be a matrix, or value counts"):
        ib.entropy(pd.DataFrame(columns), normalize=True)


def test_dicts_align_without_rounding_or_modification():
    p, q = Counter({"a": 2**60 + 1, "b": 2**60}), Counter({"c": 1, "b": 2**60, "a": 2**60})
    assert ib.kl_divergence(p, q) == ib.kl_divergence(
        [2**60 + 1, 2**60, 0], [2**60, 2**60, 1], normalize=True
    )
    assert list(q) == ["c", "b", "a"] and list(p) == ["a", "b"]
    assert ib.kl_divergence({float("nan"): 1, None: 3}, {None: 3, float("nan"): 1}) == 0
    with pytest.raises(ValueError, match=r"q\['c'\] is -1"):
        ib.kl_divergence({"a": 1}, {"c": -1, "a": 2})


@pytest.mark.parametrize("dtype", ["str", "Int64", "float64", "category", "datetime64[s]", object])
@pytest.mark.parametrize("min_native_labels", [1, 1000])
def test_series_align_by_label_of_any_dtype(dtype, min_native_labels, monkeypatch):
    monkeypatch.setattr(inputs, "_MIN_NATIVE_LABELS", min_native_labels)
    p = pd.Series([4, 2, 2], pd.Index([7, None, 3], dtype=object).astype(dtype))
    q = pd.Series([1, 1, 2, 4], pd.Index([3, 5, None, 7], dtype=object).astype(dtype))
    assert_close(ib.kl_divergence(p, q, normalize=True), 0.25)
    parts = ib.contributions(p, q, "kl_divergence", normalize=True)
    assert parts[parts != 0].index.tolist() == [q.index[0]]
    with pytest.raises(ValueError, match=r"q has the label .* more than once"):
        ib.kl_divergence(p, q.iloc[[0, 1, 0]], normalize=True)


@pytest.mark.parametrize("sparse_format", ["csc", "coo", "dok", "lil", "bsr", "dia"])
def test_every_sparse_format_is_a_matrix(sparse_format):
    dense = np.array([[1.0, 0, 3], [2, 2, 0]])
    matrix = sparse.coo_array(dense).asformat(sparse_format)
    for function in (ib.entropy, ib.pairwise, ib.mutual_information, ib.channel_capacity):
        assert_close(function(matrix, normalize=True), function(dense, normalize=True))
    assert not ib.kl_divergence(matrix, matrix, normalize=True).any()
    assert ib.pointwise_mutual_information(matrix, normalize=True).format == sparse_format


def test_values_of_a_dict_are_unlabeled_weights():
    assert ib.entropy(Counter("aabc").values(), normalize=True) == 1.5
