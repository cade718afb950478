import array
import tracemalloc
from compression import zstd

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import infobits as ib
from infobits.coding import HuffmanCode, compress, decompress
from tests.coding.reference_format import decompress_items, read_bodies

quick_settings = settings(max_examples=60, deadline=None, derandomize=True, database=None)
methods = pytest.mark.parametrize("method", ["ans", "huffman"])


@methods
@quick_settings
@given(st.binary(max_size=40), st.integers(1, 300))
def test_bytes_round_trip(method, chunk, repeats):
    data = compress(chunk * repeats, method)
    assert type(decompress(data)) is bytes
    assert decompress(data) == decompress_items(data) == chunk * repeats


@methods
@quick_settings
@given(
    arrays.arrays(
        arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.boolean_dtypes(),
        arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=14),
    )
)
def test_arrays_keep_their_dtype_and_shape(method, values):
    data = compress(values.T, method)
    np.testing.assert_array_equal(decompress(data), values.T, strict=True)
    assert decompress(data).flags.writeable
    assert decompress_items(data) == values.T.astype(values.dtype.newbyteorder("<")).tobytes()


@methods
@pytest.mark.parametrize("dtype", ["i1", "i2", ">u2", "i4", "u4", "i8", "u8"])
def test_extreme_values_of_each_dtype(method, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for values in ([low, high], [low, low + 1], [high - 1, high], [high]):
        repeated = np.array(values * 500, dtype)
        data = compress(repeated, method)
        assert len(data) < 300
        np.testing.assert_array_equal(decompress(data), repeated, strict=True)


@methods
@pytest.mark.parametrize("kind", ["weights", "tokens", "hashes"])
def test_large_arrays_reach_their_entropy_on_any_number_of_threads(method, kind):
    rng = np.random.default_rng(0)
    values = {
        "weights": lambda: np.rint(12 * rng.normal(size=2_100_003)).astype("i1"),
        "tokens": lambda: rng.zipf(1.1, 2_100_003) % 100_000 - 100,
        "hashes": lambda: rng.choice(rng.integers(-(2**63), 2**63, 300), 1_100_003),
    }[kind]()
    data = compress(values, method)
    counts = np.unique(values, return_counts=True)[1]
    bits = ib.entropy(counts, normalize=True)
    if method == "huffman":
        bits = HuffmanCode(counts).expected_length()
    table_bytes = {"weights": 3 * 2, "tokens": 1, "hashes": 16}[kind] * len(counts)
    assert len(data) < bits * len(values) / 8 + table_bytes + 3 * 100
    np.testing.assert_array_equal(decompress(data), values, strict=True)
    ib.set_num_threads(1)
    try:
        assert compress(values, method) == data
    finally:
        ib.set_num_threads(None)


@methods
@pytest.mark.parametrize("size", [1, 300, 70_000, 1_000_030, 20_000_000])
def test_random_bytes_grow_only_by_the_header(method, size):
    noise = np.random.default_rng(size).bytes(size)
    assert len(compress(noise, method)) == size + 33
    assert decompress(compress(noise, method)) == noise
    wide = np.frombuffer(noise[:70_000], "u4", min(size, 70_000) // 4)
    assert len(compress(wide, method)) <= wide.nbytes + 36


@methods
def test_random_and_compressible_spans_in_one_input(method):
    noise = np.random.default_rng(0).bytes(2_000_000)
    mixed = noise + bytes(1_000_000) + noise[:1_000_000] + b"ab" * 400_000
    data = compress(mixed, method)
    assert len(data) < 3_100_300 and decompress(data) == mixed


@pytest.mark.parametrize("deviation", [5, 25, 60])
@pytest.mark.parametrize("size", [100_000, 100_031])
def test_vector_ans_follows_the_specification(deviation, size):
    weights = np.random.default_rng(size).normal(0, deviation, size).round().clip(-128, 127)
    data = compress(weights.astype("i1"))
    assert read_bodies(data)[1][0] == 3
    assert decompress_items(data) == weights.astype("i1").tobytes()
    np.testing.assert_array_equal(decompress(data), weights)


@methods
@pytest.mark.parametrize("tail", [2, 5, 1000])
@pytest.mark.parametrize("deviation", [1, 16])
def test_quantized_weights_are_no_larger_than_with_zstd(method, tail, deviation):
    weights = deviation * np.random.default_rng(0).standard_t(tail, 600_001)
    weights = weights.round().clip(-127, 127).astype("i1")
    data = compress(weights, method)
    np.testing.assert_array_equal(decompress(data), weights, strict=True)
    assert len(data) <= len(zstd.compress(weights.tobytes(), 1))
    entropy = ib.entropy(np.unique_counts(weights).counts, normalize=True)
    assert method == "huffman" or len(data) < 1.002 * entropy * weights.size / 8 + 400


def test_skewed_bytes_use_the_precise_coder():
    flags = np.random.default_rng(0).random(1_000_000) < 1e-3
    assert len(compress(flags)) < ib.binary_entropy(flags.mean()) * flags.size / 8 + 100


def test_other_containers():
    text = b"abracadabra" * 50
    for same in (
        bytearray(text),
        memoryview(text),
        memoryview(bytes(np.repeat(bytearray(text), 2)))[::2],
    ):
        assert compress(same) == compress(text)
    assert decompress(bytearray(compress(text))) == text
    assert decompress(compress([[1, 2], [3, 4]])).tolist() == [[1, 2], [3, 4]]
    assert decompress(compress([])).shape == (0,)
    assert decompress(compress(array.array("h", [-1, 300]))).dtype == np.int16


@pytest.mark.parametrize(
    "values", [bytes(8_000_000), np.zeros(1_000_000, "i8")], ids=["bytes", "array"]
)
def test_max_size_is_checked_before_allocating(values):
    data = compress(values)
    assert len(decompress(data, max_size=8_000_000)) == len(values)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="max_size"):
            decompress(data, max_size=7_999_999)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "error", "expected_message"),
    [
        (lambda: compress("text"), TypeError, "encode"),
        (lambda: compress(np.ones(3)), TypeError, "quantize"),
        (lambda: compress(None), TypeError, "NoneType"),
        (lambda: compress(np.ma.masked_equal([1, 2], 2)), ValueError, "masked"),
        (lambda: compress(b"", method="zip"), ValueError, "method"),
        (lambda: decompress("text"), TypeError, "binary mode"),
    ],
)
def test_bad_input(call, error, expected_message):
    with pytest.raises(error, match=expected_message):
        call()
