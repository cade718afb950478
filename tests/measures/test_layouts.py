"""Axes, dtypes, memory layouts, sparse rows and labels all give the same result."""

import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import infobits as ib
from tests.catalog import MEASURES, WITHOUT_ORDER
from tests.oracle import assert_close

RNG = np.random.default_rng(0)


def compute_reference_kl(p, q, axis=-1):
    p, q = (x / x.sum(axis, keepdims=True) for x in np.broadcast_arrays(1.0 * p, 1.0 * q))
    return special.rel_entr(p, q).sum(axis) / np.log(2)


@pytest.mark.parametrize("measure", MEASURES, ids=str)
def test_batch_matches_its_rows(measure):
    p, q = np.random.default_rng(1).random((2, 19, 5)) ** 8
    p[3], p[4, :2], q[5, 0] = [1, 1e-30, 0, 0, 1e-320], 0, 0
    assert_close(measure(p, q), [measure(*pair) for pair in zip(p, q, strict=True)])


@pytest.mark.parametrize(
    "shape",
    [(7, 3), (100_003, 7), (3, 300_001), (700, 901), (5, 6, 7, 8), (40, 3, 5000), (3000, 2, 3)],
)
@pytest.mark.parametrize("order", "CF")
def test_every_axis(shape, order):
    p, q = (np.asarray(RNG.random(shape), order=order) for _ in range(2))
    for axis in range(len(shape)):
        actual = ib.kl_divergence(p, q, axis=axis, normalize=True)
        np.testing.assert_allclose(actual, compute_reference_kl(p, q, axis), rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize(
    "shapes",
    [
        ((4, 1, 9), (1, 5, 9)),
        ((9,), (2000, 9)),
        ((300, 1, 300), (7, 300)),
        ((2, 1, 3, 1, 4), (5, 1, 6, 4)),
    ],
)
def test_batches_broadcast(shapes):
    p, q = map(RNG.random, shapes)
    assert_close(ib.kl_divergence(p, q, normalize=True), compute_reference_kl(p, q), 1e-10)


def test_one_distribution_against_columns():
    p, q = RNG.random((6, 4)), RNG.random(6)
    assert_close(ib.kl_divergence(p, q, axis=0, normalize=True), compute_reference_kl(p.T, q))


def test_result_types():
    assert type(ib.entropy(np.float32([0.5, 0.5]))) is np.float64
    assert type(ib.entropy({"a": 1})) is np.float64
    assert ib.entropy(np.ones((1, 1), np.float16)).dtype == np.float64
    assert ib.entropy(np.ones((0, 3))).shape == (0,)


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefdg", ">f8", ">i4", ">f2", object])
def test_every_real_dtype(dtype):
    p = RNG.integers(0, 120, (9, 77)).astype(dtype)
    expected = compute_reference_kl(p.astype(float), np.arange(1, 78))
    assert_close(ib.kl_divergence(p, np.arange(1, 78), normalize=True), expected)
    assert_close(ib.kl_divergence(p[0], np.arange(1, 78), normalize=True), expected[0])


def test_unsigned_counts_past_the_signed_range():
    assert ib.entropy(np.array([2**64 - 1, 2**64 - 1], np.uint64), normalize=True) == 1


def test_strided_unaligned_read_only_and_mapped(tmp_path):
    p = RNG.random((50, 1001))
    np.save(tmp_path / "p.npy", p)
    records = np.zeros(p.shape, [("flag", "u1"), ("p", "f8")])
    records["p"] = p
    expected = ib.entropy(p, normalize=True)
    mapped = np.load(tmp_path / "p.npy", mmap_mode="r")
    for view in (mapped, records["p"], p[:, ::-1], np.repeat(p, 2, axis=1)[:, ::2]):
        assert_close(ib.entropy(view, normalize=True), expected)
    even = ib.entropy(np.broadcast_to(1.0, 1024), normalize=True)
    assert even == ib.entropy(np.ones(1024), normalize=True)
    assert_close(even, 10)


@pytest.mark.parametrize("dtype", ["f8", "f2", "i4", ">f8"])
@pytest.mark.parametrize("axis", [0, 1])
def test_extra_memory_is_bounded(dtype, axis):
    p = np.ones((4000, 4000), dtype)
    table = np.moveaxis(p.reshape(2, -1), 0, axis)
    calls = [
        lambda: ib.kl_divergence(p, p.T, axis=axis, normalize=True),
        lambda: ib.normalized_mutual_information(table, normalize=True),
    ]
    for call in calls:
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 12e6 * ib.get_num_threads()


@pytest.mark.parametrize("measure", MEASURES, ids=str)
def test_sparse_rows(measure):
    rng = np.random.default_rng(2)
    p, q = rng.random((2, 30, 40)) * (rng.random((2, 30, 40)) < rng.random((30, 1)))
    p[:, 0] = q[:, 0] = 1
    q[:10] += p[:10]
    q[10], q[11] = p[10], p[11] + 1e-40 * q[11]
    sp, sq = sparse.csr_array(p), sparse.coo_matrix(q)
    for operands in [(sp, sq), (sp, q), (p, sq)]:
        np.testing.assert_allclose(measure(*operands), measure(p, q), rtol=1e-12, atol=1e-30)
    assert_close(measure(sp, q[0] + 0.1), measure(p, q[0] + 0.1))
    assert_close(measure(sp.T, sq.T, axis=0)[12:], measure(p, q)[12:])
    assert_close(measure(sp[3], sparse.coo_array(q[3])), measure(p[3], q[3]))


def test_sparse_rows_stay_sparse_and_unchanged():
    p = sparse.csr_array(([1, 1, 2], [10**11, 5, 10**11], [0, 3]), shape=(1, 10**12))
    q = sparse.csr_array(([1, 1, 2], [5, 7, 10**11], [0, 3]), shape=(1, 10**12))
    assert_close(
        ib.kl_divergence(p, q, normalize=True),
        ib.kl_divergence([1, 0, 3], [1, 1, 2], normalize=True),
    )
    assert p.indices.tolist() == [10**11, 5, 10**11]


def test_labels_align():
    expected = ib.js_divergence([1, 3, 0], [0, 2, 2], normalize=True)
    p, q = {"a": 1, "b": 3}, Counter("cbcb")
    for pair in [(p, q), (pd.Series(p), q), (pd.Series(p), pd.Series(q)), ([p], q), ([p], [q])]:
        assert_close(ib.js_divergence(*pair, normalize=True), expected)
    assert ib.kl_divergence({1: 1, "1": 3}, {"1": 3, 1: 1}) == 0


def test_missing_is_one_label():
    p = pd.Series([1.0, np.nan, np.nan]).value_counts(dropna=False)
    assert ib.kl_divergence(p, {1.0: 1, float("nan"): 2}, normalize=True) == 0


@pytest.mark.parametrize("axis", [0, 1])
def test_data_frames_align_on_both_axes(axis):
    p = pd.DataFrame(RNG.random((3, 4)), list("xyz"), list("abcd"))
    q = pd.DataFrame(RNG.random((3, 4)), list("xyz"), list("abcd"))
    actual = ib.kl_divergence(p, q.iloc[[2, 0, 1], ::-1], axis=axis, normalize=True)
    assert_close(actual, compute_reference_kl(p.to_numpy(), q.to_numpy(), axis))


@pytest.mark.parametrize(
    "measure",
    [m for m in WITHOUT_ORDER if m.name not in ("perplexity", "js_distance", "hellinger_distance")],
    ids=str,
)
def test_contributions_sum_to_the_measure(measure):
    p, q = RNG.random((2, 11, 13))
    p[:, 2:5], q[:, 4] = 0, 0
    operands = (p, q)[: measure.operands]
    parts = ib.contributions(*operands, measure=measure.name, normalize=True)
    assert_close(parts.sum(axis=1), measure(p, q))
    columns = [sparse.csr_array(x.T) for x in operands]
    listed = ib.contributions(*columns, measure=measure.name, axis=0, normalize=True)
    assert_close(listed.toarray(), parts.T)


def test_contributions_keep_labels():
    p, q = {"a": 1, "b": 1}, {"c": 2, "b": 1, "a": 1}
    assert ib.contributions(p, q, "kl_divergence") == {"a": 0.5, "b": 0.5, "c": 0}
    assert ib.contributions([p, q]) == [{"a": 0.5, "b": 0.5}, {"a": 0.5, "b": 0.5, "c": 0.5}]
    assert ib.contributions(pd.Series(p), normalize=True).to_dict() == {"a": 0.5, "b": 0.5}
    frame = pd.DataFrame({"x": p, "y": {"a": 1, "b": 0}})
    parts = ib.contributions(frame, axis=0, normalize=True)
    assert parts.to_dict() == {"x": {"a": 0.5, "b": 0.5}, "y": {"a": 0, "b": 0}}
    assert ib.surprisal({"a": 0.25}) == {"a": 2}
