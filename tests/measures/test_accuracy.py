"""Every measure against mpmath, on the kinds of input that break other libraries."""

import numpy as np
import pytest

import infobits as ib
from tests import oracle
from tests.catalog import EVERY_ORDER, MEASURES, SINGLE_PASS_MEASURES
from tests.oracle import assert_close


def generate_hard_pairs():
    rng = np.random.default_rng(0)
    for size in (2, 9, 21):
        p, q = rng.random((2, size))
        yield "ordinary", p / p.sum(), q / q.sum()
        yield "skewed", np.exp(-60 * p), np.exp(-60 * q)
        yield "whole range", 10 ** (620 * p - 315), 10 ** (620 * q - 315)
        yield "zeros in p", np.where(p < p.max(), p * (q > 0.5), p), q
        yield "zeros in q", p, np.where(q < q.max(), q * (p > 0.5), q)
        for gap in (1e-3, 1e-9, 1e-15):
            yield "close", p, p * (1 + gap * (q - 0.3))
            yield "close, other total", p, 3.7 * p * (1 + gap * (q - 0.3))
        for rest in (1e-9, 1e-17, 1e-120):
            yield "nearly certain", np.r_[0.7, rest * p[1:]], np.r_[0.7, rest * q[1:]]
        yield "total overflows", 1.7e308 * p, 1.7e308 * q
        yield "all subnormal", 1e-318 * p, q
    yield "subnormal", [0.5, 0.5, 5e-324], [0.25, 0.75, 0.0]
    yield "subnormal q", [0.5, 0.5], [1.0, 1e-320]
    yield "subnormal tail", [0.3, 1e-320], [1e-322, 0.9]
    yield "disjoint", [1.0, 0.0], [0.0, 1.0]
    yield "one outcome", [3.0], [5.0]
    yield "negative zero", [0.5, -0.0, 0.5], [0.2, -0.0, 0.8]
    yield "counts", [10**8, 2 * 10**8], [3 * 10**8 + 1, 6 * 10**8]
    yield "counts past 2**53", [2**60 + 1, 2**60, 3], [2**60, 2**60 + 2, 3]
    yield "nearly certain counts", [10**17 + 1, 3], [10**17, 4]


@pytest.mark.parametrize("measure", EVERY_ORDER, ids=str)
def test_hard_inputs(measure):
    for kind, p, q in generate_hard_pairs():
        expected = measure.compute_expected(p, q)
        try:
            assert_close(measure(p, q), expected)
        except AssertionError as error:
            error.add_note(f"{kind}: {list(p)} {list(q)}")
            raise


@pytest.mark.parametrize("measure", MEASURES, ids=str)
def test_hard_inputs_spread_through_a_long_row(measure):
    """Long rows take the single-pass path, which must fall back where it is inaccurate."""
    rng = np.random.default_rng(1)
    for kind, p, q in generate_hard_pairs():
        if len(p) > 9:
            continue
        p, q = np.asarray(p), np.asarray(q)
        if p.dtype == float and kind in ("ordinary", "close", "nearly certain", "zeros in q"):
            p, q = p / p.sum(), q / q.sum()
        indices = rng.choice(600_001, len(p), replace=False)
        long_p, long_q = np.zeros((2, 600_001), p.dtype)
        long_p[indices], long_q[indices] = p, q
        is_distribution = max(p.max(), q.max()) <= 1 and abs(p.sum() * q.sum() - 1) < 1e-6
        assert_close(
            measure(long_p, long_q, normalize=not is_distribution), measure.compute_expected(p, q)
        )


@pytest.mark.parametrize("measure", SINGLE_PASS_MEASURES, ids=str)
@pytest.mark.parametrize("length", [9, 40])
def test_hard_inputs_in_a_large_batch(measure, length):
    """The single-pass path must leave each row on which it is inaccurate to the two-pass one."""
    rng = np.random.default_rng(2)
    cases = [
        (p, q) for _, p, q in generate_hard_pairs() if len(p) <= 9 and np.asarray(p).dtype == float
    ]
    for size in 10.0 ** -np.arange(0.5, 9, 0.5):
        cases += [([1, size], [1, 3 * size]), ([1, 2, 3], [1 + size, 2, 3 - size])]
    batch = rng.random((2, 2000, length)) ** 3
    batch[:, : len(cases)] = 0
    for row, (p, q) in enumerate(cases):
        batch[:, row, : len(p)] = p, q
    scaled = batch / batch.max(axis=-1, keepdims=True)
    for operands in (batch, scaled / scaled.sum(axis=-1, keepdims=True)):
        actual = measure(*operands, normalize=operands is batch)
        # Small batches take the two-pass path, which the other tests compare with mpmath.
        expected = [measure(*part) for part in np.split(operands, 8, axis=1)]
        assert_close(actual, np.concatenate(expected))


@pytest.mark.parametrize("measure", MEASURES, ids=str)
@pytest.mark.parametrize("total", [1.0, 1.007, 1234.5])
def test_long_sums_of_equal_terms(measure, total):
    """Repeating each outcome leaves a divergence as it was, and adds log(copies) to an entropy."""
    p, q, copies = np.array([0.1, 0.2, 0.7]) * total, np.array([0.3, 0.3, 0.4]), 2**19
    actual = measure(
        np.repeat(p / copies, copies), np.repeat(q / copies, copies), normalize=total > 2
    )
    expected = measure.compute_expected(p, q)
    if "entropy" in measure.name:
        expected += 19
    assert_close(actual, expected * copies if measure.name == "perplexity" else expected)


def test_large_batch_of_nearly_certain_rows():
    p = np.tile([1, 1e-9, 1e-20], (300, 400, 1))
    assert_close(
        ib.entropy(p, normalize=True), np.full((300, 400), oracle.compute_entropy(p[0, 0]))
    )


def test_differences_below_the_last_digit_of_the_totals():
    assert_close(ib.total_variation_distance([0.3, 0.7, 1e-40], [0.3, 0.7, 2e-40]), 1e-40)


@pytest.mark.parametrize(
    "measure", [m for m in MEASURES if "divergence" in m.name and m.normalizes], ids=str
)
def test_proportional_counts_are_exactly_zero(measure):
    value = measure([1, 2, 7], [3, 6, 21])
    assert value == 0 and not np.signbit(value)


def test_textbook_values_are_exact():
    assert ib.entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8]) == 1.75
    assert ib.entropy([49, 0], normalize=True) == 0
    assert not np.signbit([ib.entropy([1]), ib.surprisal(1), ib.renyi_entropy([1], 2)]).any()
    assert ib.tsallis_entropy([0.2, 0.3, 0.5, 0], 0) == 2


def test_units():
    p = [0.2, 0.8]
    assert_close(ib.entropy(p, base="e"), oracle.compute_entropy(p) * oracle.log(2))
    assert_close(ib.entropy(p, base=10), oracle.compute_entropy(p) * oracle.log(2, 10))


def test_surprisal_and_binary_entropy():
    points = [5e-324, 1e-310, 1e-20, 1e-9, 0.1, 0.3, 0.5, 0.7, 1 - 1e-9, 1 - 2**-53]
    exact = oracle.to_exact(points)
    assert_close(ib.surprisal(points), [-oracle.log(x, 2) for x in exact])
    expected = [-x * oracle.log(x, 2) - (1 - x) * oracle.log(1 - x, 2) for x in exact]
    assert_close(ib.binary_entropy(points), expected)
    assert ib.binary_entropy([0, 1]).tolist() == [0, 0]
    assert ib.surprisal([0, 1]).tolist() == [np.inf, 0]


def test_every_float16_is_read_exactly():
    halves = np.arange(0x3C01, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(ib.surprisal(halves), ib.surprisal(halves.astype(float)))
