import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

import infobits as ib
from infobits.coding import AnsDecoder, HuffmanCode, ans_decode, ans_encode
from tests.coding.reference_format import (
    compute_slot_edges,
    decode_ans,
    decode_short_message,
    exponentiate_logits,
    parse_coded_block,
    read_bodies,
)

MIN_FRAMED_SYMBOLS = 2**14
quick_settings = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def compute_ideal_bytes(symbols, p):
    p = p / p.sum(-1, keepdims=True, dtype=float)
    return -np.log2(p[symbols] if p.ndim == 1 else p[np.arange(len(p)), symbols]).sum() / 8


def compute_ideal_bytes_exactly(symbols, p):
    total = sum(map(Fraction, p))
    ratios = [total / Fraction(p[symbol]) for symbol in symbols]
    return sum(math.log2(x.numerator) - math.log2(x.denominator) for x in ratios) / 8


def make_predictions(rows, classes, seed=0, sharpness=3):
    rng = np.random.default_rng(seed)
    logits = sharpness * rng.normal(size=(rows, classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(1), np.exp(logits)


@quick_settings
@given(
    st.lists(st.floats(0, 1.7e308) | st.floats(0, 1e-300), min_size=1, max_size=80).filter(any),
    st.data(),
)
def test_any_weights_round_trip_and_follow_the_specification(p, data):
    symbols = data.draw(st.lists(st.sampled_from(np.flatnonzero(p).tolist()), min_size=1))
    encoded, rows = ans_encode(symbols, p), np.tile(p, (len(symbols), 1))
    assert ans_encode(symbols, rows) == encoded
    assert ans_decode(encoded, p).tolist() == ans_decode(encoded, rows).tolist() == symbols
    edges = [compute_slot_edges(p)] * len(symbols)
    assert decode_short_message(encoded, edges, len(p)) == symbols
    assert len(encoded) <= compute_ideal_bytes_exactly(symbols, p) + 8
    long_message = symbols * (MIN_FRAMED_SYMBOLS // len(symbols) + 1)
    payload = parse_coded_block(read_bodies(ans_encode(long_message, p))[1])[-1]
    assert decode_ans(payload, edges[:1] * len(long_message)) == long_message


@pytest.mark.parametrize("count", [1, 2, 5, 127, 128, 1000, MIN_FRAMED_SYMBOLS - 1])
@pytest.mark.parametrize("sharpness", [0, 3, 30])
def test_short_message_is_within_8_bytes_of_its_ideal_length(count, sharpness):
    symbols, p = make_predictions(count, 20, count, sharpness)
    for model in ({"p": p}, {"logits": np.log(p)}):
        data = ans_encode(symbols, **model)
        assert len(data) <= compute_ideal_bytes(symbols, p) + 8
        assert np.array_equal(ans_decode(data, **model), symbols)


def test_range_coder_propagates_carries():
    """These symbols keep the interval around a byte boundary, so its bytes are runs of 0xFF."""
    for length in range(60, 70):
        for last in (0, 1, 2):
            symbols = [1] * length + [last] * 5
            data = ans_encode(symbols, [1, 1, 1])
            assert (
                decode_short_message(data, [compute_slot_edges([1] * 3)] * len(symbols), 3)
                == symbols
            )
    rng = np.random.default_rng(0)
    for symbols in rng.integers(0, 3, (20, 5000)):
        assert np.array_equal(ans_decode(ans_encode(symbols, [1, 2, 4]), [1, 2, 4]), symbols)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("classes", [1, 3, 70])
def test_logits_follow_the_specification(dtype, classes):
    rng = np.random.default_rng(classes)
    logits = (5 * rng.normal(size=(40, classes)) + 1000).astype(dtype)
    logits[:, 2:3], logits[0, 1:2] = -np.inf, -60_000
    symbols = [min(classes - 1, 1), *logits[1:].argmax(1).tolist()]
    data = ans_encode(symbols, logits=logits)
    assert data == ans_encode(symbols, logits=iter(logits.astype(float)))
    edges = [compute_slot_edges(exponentiate_logits(row)) for row in logits.tolist()]
    assert decode_short_message(data, edges, 2**33 + classes) == symbols
    decoder = AnsDecoder(data)
    assert [decoder.decode(logits=row) for row in logits] == symbols


def test_framed_logits_reach_the_cross_entropy_and_are_told_from_weights():
    symbols, p = make_predictions(30_000, 9)
    logits = np.log(p)
    data = ans_encode(symbols, logits=logits)
    assert len(data) <= compute_ideal_bytes(symbols, p) + 100
    assert np.array_equal(ans_decode(data, logits=logits), symbols)
    with pytest.raises(ValueError, match="encoded with logits, not p"):
        ans_decode(data, p)


@pytest.mark.parametrize("name", ["p", "logits"])
def test_bfloat16_tensors_that_require_gradients(name):
    torch = pytest.importorskip("torch")
    symbols, p = make_predictions(50, 11, sharpness=1)
    tensor = torch.tensor(p, dtype=torch.bfloat16, requires_grad=True)
    data = ans_encode(torch.tensor(symbols), **{name: tensor})
    assert data == ans_encode(symbols, **{name: tensor.detach().float().numpy()})
    assert data == ans_encode(symbols, **{name: iter(tensor)})
    assert np.array_equal(ans_decode(data, **{name: tensor}), symbols)
    decoder = AnsDecoder(data)
    assert [decoder.decode(**{name: row}) for row in tensor] == symbols.tolist()
    weights = tensor[0].detach().float().numpy()
    assert (
        HuffmanCode(tensor[0]).expected_length(tensor[0]) == HuffmanCode(weights).expected_length()
    )
    assert HuffmanCode(dict(enumerate(tensor[0]))).codebook == HuffmanCode(weights).codebook


@pytest.mark.parametrize(
    ("arguments", "error", "expected_message"),
    [
        ({}, TypeError, "exactly one"),
        ({"p": [1, 1], "logits": [0, 0]}, TypeError, "exactly one"),
        ({"logits": {0: 1.0, 1: 2.0}}, TypeError, "arrays"),
        ({"logits": [0, np.nan]}, ValueError, r"logits\[1\] is nan"),
        ({"logits": [[0, 0], [np.inf, 0]]}, ValueError, r"logits\[1, 0\] is inf"),
        ({"logits": [[0, 0], [-np.inf] * 2]}, ValueError, r"logits\[1\] is all -inf"),
        ({"logits": [-np.inf] * 2}, ValueError, "logits is all -inf"),
        ({"logits": [0, -np.inf]}, ValueError, r"symbols\[1\] is 1, which has probability 0"),
    ],
)
def test_invalid_logits(arguments, error, expected_message):
    with pytest.raises(error, match=expected_message):
        ans_encode([0, 1], **arguments)


@pytest.mark.parametrize(
    ("p", "n"),
    [
        (np.ones(1), 10**6),
        (np.ones(256), 3 * 10**6),
        (np.array([1, 1e-3]), 3 * 10**6),
        (np.array([1e-12, 1]), 10**7),
        (1 / np.arange(1.0, 200_001), 10**6),
        (np.r_[np.full(10**6, 1e-15), 1], 10**7),
        (np.r_[np.zeros(10**6), 1, 1e-6], 10**7),
        (np.ones(2**20), 1000),
    ],
)
def test_size_is_the_cross_entropy(p, n):
    rng = np.random.default_rng(0)
    symbols = np.arange(len(p), dtype="i4").repeat(rng.multinomial(n, p / p.sum()))
    data, ideal = ans_encode(symbols, p), compute_ideal_bytes(symbols, p)
    assert ideal <= len(data) <= 1.001 * ideal + 100
    assert np.array_equal(ans_decode(data, p), symbols)


@pytest.mark.parametrize("classes", [1, 2, 7, 8, 9, 50, 64, 65, 1000, 1025, 50_257])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_per_symbol_distributions(classes, dtype):
    symbols, p = make_predictions(min(20_000, 10**6 // classes), classes)
    symbols[:2] = 0, classes - 1
    p = p.astype(dtype)
    data = ans_encode(symbols, p)
    assert len(data) <= 1.001 * compute_ideal_bytes(symbols, p) + 100
    assert np.array_equal(ans_decode(data, p), symbols)
    assert data == ans_encode(symbols, np.asfortranarray(p, ">f8"))
    assert data == ans_encode(symbols, iter([p[0], p[1:5], p[5:]]))


@quick_settings
@given(st.integers(2, 300), st.integers(0, 2**32))
def test_the_excess_under_the_wrong_model_is_the_kl(classes, seed):
    rng = np.random.default_rng(seed)
    symbols, q = rng.zipf(1.5, 20_000) % classes, rng.dirichlet(np.ones(classes))
    p = np.bincount(symbols, minlength=classes) / len(symbols)
    excess = len(ans_encode(symbols, q)) - len(ans_encode(symbols, p))
    assert excess == pytest.approx(ib.kl_divergence(p, q) * len(symbols) / 8, abs=5)


def test_shapes_labels_and_narrow_types():
    symbols, p = make_predictions(24, 5, sharpness=1)
    symbols, p = symbols.reshape(2, 3, 4), p.reshape(2, 3, 4, 5).astype("f2")
    for model in (p, p[0, 0, 0], [1, 2, 3, 4, 5]):
        data = ans_encode(symbols, model)
        np.testing.assert_array_equal(ans_decode(data, model), symbols, strict=True)
        assert data == ans_encode(symbols.astype("u1"), np.array(model, float))
    assert ans_decode(ans_encode([], [1, 1]), [1, 1]).shape == (0,)
    assert AnsDecoder(ans_encode([], iter([]))).remaining == 0
    assert ans_decode(ans_encode(b"\1\0", [1, 1]), [1, 1]).tolist() == [1, 0]
    assert ans_decode(ans_encode("aab", {"a": 2, "b": 1}), pd.Series({"b": 1, "a": 2})) == "aab"


def test_value_counts_frame_is_one_labeled_distribution():
    message = pl.Series([7, 3, 7])
    counts = message.value_counts()
    assert ans_decode(ans_encode(message, counts), {3: 1, 7: 2}).tolist() == [7, 3, 7]
    assert HuffmanCode(counts).codebook == {3: "0", 7: "1"}


def test_decoder_crosses_blocks_and_is_unchanged_by_errors():
    p = np.arange(1.0, 41)
    symbols = np.random.default_rng(0).integers(0, 40, 900_000)
    data = ans_encode(symbols, p)
    assert len(read_bodies(data)) > 2
    decoder, rows = AnsDecoder(data), np.broadcast_to(p, (len(symbols) - 5, 40))
    assert [decoder.decode(p) for _ in range(5)] == symbols[:5].tolist()
    for bad, expected_message in [
        (-p, "negative"),
        (p[1:], "39 outcomes"),
        (rows[:, ::-1], "wrong model"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            decoder.decode(bad)
    assert np.array_equal(decoder.decode(rows), symbols[5:])
    with pytest.raises(ValueError, match="0 symbols remain"):
        decoder.decode(p)


@pytest.mark.parametrize(
    ("model", "wrong"),
    [
        ([0.5, 0.5, 0], [0, 0.5, 0.5]),
        ([0.3, 0.7], [0.7, 0.3]),
        ([0.3, 0.7], [0.3, 0.7 + 1e-9]),
        ([0.3, 0.7], np.float32([0.3, 0.7])),
        ([0.3, 0.7], [0.3, 0.7, 0]),
        ({0: 1, 1: 1}, {0: 1, 2: 1}),
        ({0: 1, 1: 1}, [1, 1]),
    ],
)
@pytest.mark.parametrize("n", [1, 3, 1000, MIN_FRAMED_SYMBOLS])
def test_the_wrong_model_is_detected(model, wrong, n):
    data = ans_encode(np.arange(n) % 2, model)
    with pytest.raises(ValueError, match="wrong model"):
        ans_decode(data, wrong)
    if not isinstance(wrong, dict):
        decoder = AnsDecoder(data)
        with pytest.raises(ValueError, match="wrong model"):
            [decoder.decode(wrong) for _ in range(n)]


@pytest.mark.parametrize("weight", [np.nan, -1e-30, np.inf])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (17, 8), (49_999, 20)])
def test_invalid_weight_is_reported_at_any_index(weight, row, column):
    p, symbols = np.ones((50_000, 21), "f4"), np.full(50_000, 3)
    data = ans_encode(symbols, p)
    p[row, column] = weight
    for call in (lambda: ans_encode(symbols, p), lambda: ans_decode(data, p)):
        with pytest.raises(ValueError, match=rf"p\[{row}, {column}\] is"):
            call()
    with pytest.raises(ValueError, match=rf"p\[{column}\] is"):
        ans_encode(symbols, p[row])


@pytest.mark.parametrize(
    ("symbols", "p", "error", "expected_message"),
    [
        ([0, 2, 1], [0.5, 0.5, 0], ValueError, r"symbols\[1\] is 2, which has probability 0"),
        ([0, 1], [[1, 1], [1, 0]], ValueError, r"symbols\[1\] is 1, which has probability 0"),
        ("ab", {"a": 1, "b": 0}, ValueError, r"symbols\[1\] is 'b'"),
        ([0, 256], [1, 1], ValueError, r"symbols\[1\] is 256"),
        ([-1], [1, 1], ValueError, r"symbols\[0\] is -1"),
        ([0], [0, 0], ValueError, "all zeros"),
        ([0, 0], [[1, 1], [0, 0]], ValueError, r"p\[1\] is all zeros"),
        ([0], [], ValueError, "each outcome"),
        ([0], np.broadcast_to(1.0, 2**31), ValueError, "limit"),
        ([0, 1], [[1, 1]] * 3, ValueError, "shape"),
        ([0, 1], iter([[1, 1]]), ValueError, "1 distributions for 2"),
        ([0], iter([[1, 1]] * 2), ValueError, "more distributions"),
        ([0, 1], iter([[1, 1], [1, 1, 1]]), ValueError, "3 outcomes"),
        ([0, 1], iter([[1, 1], [-1, 1]]), ValueError, r"p\[1\]\[0\] is -1"),
        ([0.5], [1, 1], TypeError, "integers"),
        ([0], [{0: 1}], TypeError, "arrays"),
    ],
)
def test_bad_input(symbols, p, error, expected_message):
    with pytest.raises(error, match=expected_message):
        ans_encode(symbols, p)
