import datetime
import decimal
import enum
import heapq
import itertools
import math
import pickle
from collections import Counter

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

import infobits as ib
from infobits.coding import HuffmanCode

DYADIC_WEIGHTS = {"A": 1 / 2, "B": 1 / 4, "C": 1 / 8, "D": 1 / 8}
quick_settings = settings(max_examples=60, deadline=None, derandomize=True, database=None)
counts = st.lists(st.integers(1, 20) | st.integers(1, 10**9), min_size=2, max_size=60)


def compute_cost(code, weights):
    return sum(weights[symbol] * len(word) for symbol, word in code.codebook.items())


def test_dyadic_code():
    code = HuffmanCode(DYADIC_WEIGHTS)
    assert code.codebook == {"A": "0", "B": "10", "C": "110", "D": "111"}
    assert (code.expected_length(), code.redundancy()) == (1.75, 0)
    assert code.expected_length(dict.fromkeys("ABCD", 1)) == 2.25
    assert code.expected_length(pd.Series({"D": 3, "A": 1, "E": 0})) == 2.5
    assert code.expected_length({"A": 1, "E": 1}) == code.redundancy({"E": 1}) == math.inf
    assert code.expected_length(base="e") == pytest.approx(1.75 * math.log(2), rel=1e-15)


@quick_settings
@given(counts)
def test_optimal_prefix_free_and_within_a_bit_of_the_entropy(weights):
    code, heap, best = HuffmanCode(weights), sorted(weights), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, merged)
        best += merged
    assert compute_cost(code, weights) == best
    words = list(code.codebook.values())
    assert words == sorted(words)
    assert not any(b.startswith(a) for a, b in itertools.pairwise(words))
    entropy = ib.entropy(weights, normalize=True)
    assert entropy * (1 - 1e-14) <= code.expected_length() < entropy + 1
    assert code.redundancy() == pytest.approx(code.expected_length() - entropy, abs=1e-13)


@quick_settings
@given(st.lists(st.integers(0, 12).map(lambda k: 3**k), min_size=2, max_size=9), st.integers(0, 3))
def test_length_limited_code_is_optimal(weights, slack):
    limit = (len(weights) - 1).bit_length() + slack
    best = min(
        np.dot(sorted(weights, reverse=True), lengths)
        for lengths in itertools.combinations_with_replacement(range(1, limit + 1), len(weights))
        if sum(2.0**-length for length in lengths) <= 1
    )
    code, message = HuffmanCode(weights, max_length=limit), list(range(len(weights)))
    assert max(map(len, code.codebook.values())) <= limit
    assert compute_cost(code, weights) == best
    assert code.decode(code.encode(message)) == message


def test_the_excess_under_a_wrong_dyadic_model_is_the_kl():
    message = "".join(np.random.default_rng(0).permutation(list("ABBCCCDD" * 5000)))
    p = Counter(message)
    excess = 8 * len(HuffmanCode(DYADIC_WEIGHTS).encode(message)) / len(message) - ib.entropy(p)
    assert 0 <= excess - ib.kl_divergence(p, DYADIC_WEIGHTS) < 8 * 100 / len(message)
    assert HuffmanCode(DYADIC_WEIGHTS).redundancy(p) == pytest.approx(
        ib.kl_divergence(p, DYADIC_WEIGHTS), rel=1e-12
    )


def test_small_redundancy_is_accurate():
    a, b = 2**30 + 1, 2**30 - 1
    with mpmath.workdps(60):
        exact = sum(w / mpmath.mpf(2**31) * mpmath.log(w / mpmath.mpf(2**30), 2) for w in (a, b))
    assert HuffmanCode([a, b]).redundancy() == pytest.approx(float(exact), rel=1e-8, abs=0)


@pytest.mark.parametrize("depth", [12, 13, 14, 15, 25, 55, 56, 57, 64, 65, 130, 300, 1500])
def test_deep_trees(depth):
    code = HuffmanCode(np.ldexp(1.0, 1000 - np.arange(depth + 1)))
    assert code.codebook[depth] == "1" * depth
    for repeats in (1, 5000 // depth + 1, 12_000 // depth):
        message = np.random.default_rng(depth).permutation(np.arange(depth + 1).repeat(repeats))
        assert np.array_equal(code.decode(code.encode(message)), message)


class Color(enum.Enum):
    RED = 1
    GREEN = 2


MIXED = [None, 2, 2.5, math.inf, "a", b"a", (1, "x"), (1, 2), frozenset("xy"), *Color]
MIXED += [datetime.date(2020, 1, 1), decimal.Decimal(7), 2**70]


def test_ties_do_not_depend_on_insertion_order():
    forward, backward = (HuffmanCode(dict.fromkeys(order, 1)) for order in (MIXED, MIXED[::-1]))
    assert forward.codebook == backward.codebook
    assert backward.decode(forward.encode(MIXED)) == MIXED
    assert backward.decode(forward.encode(np.array([7, 2]))).tolist() == [7, 2]
    assert pickle.loads(pickle.dumps(backward)).encode(MIXED) == forward.encode(MIXED)


@quick_settings
@given(
    st.text(st.characters(), min_size=1)
    | st.binary(min_size=1)
    | st.lists(st.sampled_from(MIXED), min_size=1)
)
def test_decode_restores_the_input_type(message):
    code = HuffmanCode.from_data(message)
    assert code.codebook == HuffmanCode(Counter(message)).codebook
    assert code.decode(code.encode(message)) == message
    assert code.decode(code.encode(message[:0])) == message[:0]
    assert code.decode(code.encode(iter(message))) == list(message)


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u4", "i8"])
def test_arrays_keep_their_dtype_and_shape(dtype):
    message = (np.random.default_rng(0).zipf(1.2, (1201, 1003)) % 3000 - 70).astype(dtype).T
    code = HuffmanCode.from_data(message)
    data = code.encode(message)
    np.testing.assert_array_equal(code.decode(data), message, strict=True)
    assert 0 <= len(data) - code.expected_length() * message.size / 8 < 250


def test_missing_values_surrogates_and_dates():
    message = [float("nan"), 1.5, float("nan")]
    code = HuffmanCode.from_data(np.array(message))
    assert len(code.codebook) == 2
    np.testing.assert_array_equal(code.decode(code.encode(message)), message)
    nullable = pl.Series([2**60 + 1, None, 2**60])
    for message in [nullable, "\ud800\udc00é😀", np.array(["2020-01-01", "2021-01-01"], "M8[ns]")]:
        code = HuffmanCode.from_data(message)
        assert list(code.decode(code.encode(message))) == list(message)


def test_one_symbol_and_extreme_weights():
    code = HuffmanCode({"k": 11, "never": 0})
    assert (code.codebook, code.expected_length(), code.redundancy()) == ({"k": "0"}, 1, 1)
    assert code.decode(code.encode("k" * 9001)) == "k" * 9001
    code = HuffmanCode([1.7e308] * 4 + [5e-324])
    assert (len(code.codebook), code.expected_length()) == (5, 2.25)


@pytest.mark.parametrize(
    "other", [dict(zip("WXYZ", DYADIC_WEIGHTS.values(), strict=True)), {**DYADIC_WEIGHTS, "D": 9}]
)
def test_another_code_is_detected(other):
    with pytest.raises(ValueError, match="wrong model"):
        HuffmanCode(other).decode(HuffmanCode(DYADIC_WEIGHTS).encode("ABCD"))


@pytest.mark.parametrize(
    ("call", "error", "expected_message"),
    [
        (lambda: HuffmanCode({"a": 1, "b": math.nan}), ValueError, r"weights\['b'\] is nan"),
        (lambda: HuffmanCode([1, -1]), ValueError, r"weights\[1\] is -1"),
        (lambda: HuffmanCode([1, math.inf]), ValueError, "finite"),
        (lambda: HuffmanCode({}), ValueError, "empty"),
        (lambda: HuffmanCode([0, 0]), ValueError, "all zeros"),
        (lambda: HuffmanCode([[1, 2]]), ValueError, "one distribution"),
        (lambda: HuffmanCode("text"), TypeError, "from_data"),
        (lambda: HuffmanCode(pd.Series([1, 2], ["a", "a"])), ValueError, "more than once"),
        (lambda: HuffmanCode([1] * 5, max_length=2), ValueError, "at least 3"),
        (lambda: HuffmanCode.from_data(b""), ValueError, "empty"),
        (lambda: HuffmanCode.from_data(DYADIC_WEIGHTS), TypeError, "sequence"),
        (lambda: HuffmanCode(DYADIC_WEIGHTS).encode("ABE"), ValueError, r"symbols\[2\] is 'E'"),
        (lambda: HuffmanCode(DYADIC_WEIGHTS).encode(["A", 1]), ValueError, r"symbols\[1\] is 1"),
        (lambda: HuffmanCode([1, 0]).encode(np.eye(2, dtype=int)), ValueError, r"\[0, 0\] is 1"),
        (lambda: HuffmanCode(DYADIC_WEIGHTS).expected_length([1] * 4), TypeError, "labels"),
    ],
)
def test_bad_input(call, error, expected_message):
    with pytest.raises(error, match=expected_message):
        call()


def test_tables_and_trees_show_symbols_as_text():
    from matplotlib.figure import Figure

    code = HuffmanCode({"<b>": 2, "\x1b[2J": 1, r"$\bad$": 1})
    assert "\x1b" not in repr(code) and "1.5000 = entropy 1.5000" in repr(code)
    assert "&lt;b&gt;" in code._repr_html_()
    many = HuffmanCode(np.arange(1, 1001))
    assert "960 more" in repr(many)
    for drawn, text in [(code, "'<b>'  0.5"), (many, "…"), (HuffmanCode([3]), "0  1")]:
        ax = drawn.plot(Figure().subplots())
        ax.figure.draw_without_rendering()
        assert text in [item.get_text() for item in ax.texts]
