"""The models that compressed data contains (docs/format.md)."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .._kernels.coding import vector_ans
from .._kernels.coding.bitstreams import read_gamma, write_gamma
from ._ans_payloads import (
    StaticDecoder,
    VectorAnsTable,
    compute_ans_costs,
    compute_slot_starts,
    encode_ans_payload,
)
from ._code_lengths import compute_code_lengths
from ._container.frames import Buffer, FieldReader, encode_varints, make_corruption_error
from ._container.records import Method
from ._huffman_payloads import make_huffman_coder, make_huffman_decoder
from ._payloads import BlockCoder, BlockDecoder, pad_buffer
from ._symbol_counts import SymbolCounts, as_unsigned

MAX_TABLE_VALUES = 1 << 24

_MAX_VECTOR_ROOT = 1 << 16
_MIN_VECTOR_ITEMS = 1 << 14
_MAX_VECTOR_OVERHEAD = 0.002  # relative to the entropy; beyond it, the slower 44-bit ANS is used
_VECTOR_STATE_BITS = 400  # the unused part of the SIMD coder's states
_VECTOR_ROUNDING_BITS = 0.0013  # its measured loss per item
_SAVED_TABLE_BITS = 4  # per value, since its table stores differences


class ModelTable(NamedTuple):
    """A model in stored form, and its encoder."""

    method: Method
    serialized: bytes
    coder: BlockCoder


def _compute_root_slot_starts(roots: np.ndarray) -> np.ndarray:
    starts = compute_slot_starts(np.square(roots, dtype=np.float64))
    assert starts is not None  # squares of positive 64-bit integers are valid weights
    return starts


def _to_code_lengths(heights: np.ndarray) -> np.ndarray:
    """Return the depths of leaves at these heights, which must form a full binary tree."""
    counts = np.bincount(np.minimum(heights, 256).view(np.int64)).tolist()
    total = sum(count << height for height, count in enumerate(counts))
    if len(counts) <= 256 and total.bit_count() == 1:
        return total.bit_length() - 1 - heights.astype(np.uint16)
    raise make_corruption_error("a table is not a prefix code")


def _pack_table(values: np.ndarray, parameters: np.ndarray) -> bytes:
    steps = values[1:] - values[:-1]
    numbers = np.concatenate([steps, parameters], dtype=np.uint64, casting="unsafe")
    out = np.zeros(16 * len(numbers), np.uint8)
    return encode_varints(len(values), int(values[0])) + out[: write_gamma(numbers, out)].tobytes()


def _fit_vector_table(
    values: np.ndarray, counts: np.ndarray, total: int, roots: np.ndarray
) -> ModelTable | None:
    """Return the table of the SIMD coder, unless its lower precision costs too much."""
    table, weights = VectorAnsTable(values, roots), counts.astype(np.float64)
    ideal_bits = total * math.log2(total) - weights.dot(np.log2(weights))
    bits = total * vector_ans.PRECISION - weights.dot(np.log2(table.frequencies.take(values)))
    bits += _VECTOR_STATE_BITS + _VECTOR_ROUNDING_BITS * total - _SAVED_TABLE_BITS * len(values)
    if bits > (1 + _MAX_VECTOR_OVERHEAD) * ideal_bits:
        return None
    differences = roots.copy()
    differences[1:] -= roots[:-1]
    zigzag = (differences << 1 ^ differences >> 63) + 1
    costs = compute_ans_costs(table.frequencies, vector_ans.SLOT_COUNT)
    coder = BlockCoder(costs, table.encode_payload)
    return ModelTable(Method.VECTOR_ANS, _pack_table(values, zigzag), coder)


def fit_table(method: Method, symbols: SymbolCounts) -> ModelTable:
    """Build the model of `symbols` for Huffman coding or for ANS."""
    values, counts = as_unsigned(symbols.values), symbols.counts
    if len(values) == 1:
        coder = BlockCoder(np.zeros(symbols.code_count, np.int64), lambda *_: [])
        return ModelTable(method, encode_varints(1, int(values[0])), coder)
    if method == Method.HUFFMAN:
        lengths = compute_code_lengths(counts)
        heights = lengths.max() + 1 - lengths  # most leaves are deep, so these are small
        coder = make_huffman_coder(symbols.scatter_to_codes(lengths))
        return ModelTable(method, _pack_table(values, heights), coder)
    # A count's standard error is about its square root, so rounding the root loses a quarter of a
    # bit for each value, and halves the digits to store.
    roots = np.rint(np.sqrt(counts)).astype(np.int64)
    is_vectorizable = values.itemsize == 1 and len(symbols.codes) >= _MIN_VECTOR_ITEMS
    if is_vectorizable and (table := _fit_vector_table(values, counts, len(symbols.codes), roots)):
        return table
    edges = _compute_root_slot_starts(roots)
    starts, sizes = map(symbols.scatter_to_codes, (edges[:-1], edges[1:] - edges[:-1]))
    coder = BlockCoder(
        compute_ans_costs(sizes), functools.partial(encode_ans_payload, starts, sizes)
    )
    return ModelTable(method, _pack_table(values, roots), coder)


def _read_vector_table(values: np.ndarray, parameters: np.ndarray) -> BlockDecoder:
    halves = (parameters >> 1).view(np.int64)
    roots = np.where(parameters & 1, halves, -halves).cumsum()
    # A difference that overflows cannot lead from one valid root to another.
    is_invalid = (roots - 1).view(np.uint64) >= _MAX_VECTOR_ROOT - 1
    is_invalid[1:] |= values[1:] <= values[:-1]
    if values.itemsize > 1 or np.count_nonzero(is_invalid):
        raise make_corruption_error("a table has an invalid value or weight")
    return VectorAnsTable(values, roots).decode_payload


def read_table(method: Method, serialized: Buffer, itemsize: int, max_count: int) -> BlockDecoder:
    """Validate a stored model of at most `max_count` values, and return its decoder."""
    fields = FieldReader(serialized)
    count, first_value = fields.read_varint(), fields.read_varint()
    max_count = min(max_count, MAX_TABLE_VALUES, 4 * len(fields.remaining) + 1)
    if not 1 <= count <= max_count or first_value >> 8 * itemsize:
        raise make_corruption_error("a table has an impossible size or value")
    numbers = np.empty(2 * count if count > 1 else 1, np.uint64)
    numbers[0] = first_value
    if not read_gamma(pad_buffer(fields.remaining), numbers[1:]):
        raise make_corruption_error("a table does not match its size")
    values, parameters = numbers[:count].cumsum().astype(f"u{itemsize}"), numbers[count:]
    if count == 1:

        def fill_constant(payload: Buffer, out: np.ndarray) -> bool:
            out[:] = first_value
            return not payload

        return fill_constant
    if method == Method.HUFFMAN:
        return make_huffman_decoder(_to_code_lengths(parameters), values)
    if method == Method.ANS:
        return StaticDecoder(_compute_root_slot_starts(parameters), values).decode_payload
    return _read_vector_table(values, parameters)
