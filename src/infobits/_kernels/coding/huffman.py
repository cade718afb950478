"""Canonical Huffman codes of any depth.

A message is split into equal slices, each with its own bit stream, so that the decoder has several
independent table lookups in flight. Both directions process a group of symbols per machine word,
and fall back to single symbols where a group does not fit.
"""

import functools
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ..._jit.cache import jit_helper, jit_kernel
from ..._jit.control_flow import emit_if_else
from ..._jit.values import I16, I64, Value, minimum, where
from .bitstreams import PADDING, U, count_leading_zeros, load_big_endian, load_window, store_word
from .intrinsics import Pointer, shift_right, traced_intrinsic

STREAM_COUNT = 8

WORD_BITS = 56
"""The bits that one load or store can hold, at any offset. A longer codeword starts with ones."""

LONG_CODE_MARKER = 63
"""In a lookup table, the length that marks codewords too long for that table."""

TILE_SIZE = 1200
"""Symbols per stream in the decoder's buffer, whose constant stride frees registers for windows."""

_BYTE_GROUP_SIZE, _WIDE_GROUP_SIZE = 6, 4
_MAX_PAIR_BITS = 24


@jit_kernel
def compute_leaf_depths(weights: np.ndarray, nodes: np.ndarray, parents: np.ndarray) -> None:
    """Run Huffman's algorithm on n ≥ 2 ascending weights. Leaves win ties, for a shallow tree.

    `nodes` has space for n − 1 weights. `parents`, of length 2n − 1, receives the depths,
    those of the leaves first.
    """
    n = len(weights)
    leaf = node = 0
    for created in range(n - 1):
        total = 0.0
        for _ in range(2):
            if leaf < n and (node == created or weights[leaf] <= nodes[node]):
                total += weights[leaf]
                parents[leaf] = n + created
                leaf += 1
            else:
                total += nodes[node]
                parents[n + node] = n + created
                node += 1
        nodes[created] = total
    parents[2 * n - 2] = 0
    for i in range(2 * n - 3, -1, -1):
        parents[i] = parents[parents[i]] + 1


@jit_kernel
def assign_codewords(lengths: np.ndarray, length_counts: np.ndarray, words: np.ndarray) -> None:
    """Write the last `WORD_BITS` bits of each canonical codeword. Overwrites `length_counts`."""
    word = 0
    for length in range(1, len(length_counts)):
        length_counts[length], word = word, (word + length_counts[length]) << 1
    for i in range(len(lengths)):
        words[i] = length_counts[lengths[i]] & (1 << WORD_BITS) - 1
        length_counts[lengths[i]] += 1


@jit_kernel
def build_pair_table(words: np.ndarray, lengths: np.ndarray, pairs: np.ndarray) -> None:
    """Set `pairs[a + 256·b]` to `codewords << 8 | length` for the byte a followed by b."""
    for second in range(len(lengths)):
        row, word, shift = pairs[256 * second :], words[second], lengths[second]
        factor = U(256 << min(int(shift), _MAX_PAIR_BITS))  # a product is vectorized in 32 bits
        for first in range(len(lengths) if shift else 0):
            length = np.uint32(lengths[first] + shift)
            field = length if length <= np.uint32(_MAX_PAIR_BITS) else np.uint32(LONG_CODE_MARKER)
            row[first] = np.uint32(words[first] * factor) | word << U(8) | field


@jit_kernel
def build_prefix_tables(
    lengths: np.ndarray, values: np.ndarray, table_lengths: np.ndarray, table_values: np.ndarray
) -> None:
    """Write the tables of `decode_slices`, from `lengths` and `values` sorted by codeword."""
    start, size = 0, len(table_lengths)
    for i in range(len(lengths)):
        stop = start + (size >> min(lengths[i], LONG_CODE_MARKER))
        table_lengths[start:stop] = lengths[i]
        table_values[start:stop] = values[i]
        start = stop
    table_lengths[start:] = LONG_CODE_MARKER


@traced_intrinsic(types.uint64)
def _load_pair(codes: Pointer, index: Value) -> Value:
    return codes.load(index, I16).cast("zext", I64)


@jit_helper
def _append_bits(out: np.ndarray, position: Any, recent: Any, word: Any, length: Any) -> Any:
    """Write 1 to `WORD_BITS` bits at a bit position. `recent` ends with the bits before them."""
    recent = recent << length | word
    pending = (position & U(7)) + length
    aligned = recent << (U(0) - pending & U(63))
    store_word(out, min(position >> U(3), U(len(out) - PADDING)), aligned)
    return position + length, recent


@jit_kernel
def encode_slices(
    codes: np.ndarray,
    words: np.ndarray,
    lengths: np.ndarray,
    pairs: np.ndarray | None,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Write a stream for each element of `ends`, which receives the byte offset of its end.

    `pairs` is the table of `build_pair_table` for one-byte `codes`, and otherwise None.
    """
    step = U((len(codes) + len(ends) - 1) // len(ends))
    group_size = U(_WIDE_GROUP_SIZE if pairs is None else _BYTE_GROUP_SIZE)
    i = position = recent = U(0)
    for stream in range(len(ends)):
        stop = min(i + step, U(len(codes)))
        while i < stop:
            while i + group_size <= stop:
                word = length = U(0)
                if pairs is None:
                    for k in range(_WIDE_GROUP_SIZE):
                        code = codes[i + U(k)]
                        word = word << (U(lengths[code]) & U(63)) | words[code]
                        length += U(lengths[code])
                else:
                    for k in range(0, _BYTE_GROUP_SIZE, 2):
                        entry = U(pairs[_load_pair(codes, i + U(k))])
                        word = word << (entry & U(63)) | entry >> U(8)
                        length += entry
                    length &= U(255)
                if length > U(WORD_BITS):
                    break
                position, recent = _append_bits(out, position, recent, word, length)
                i += group_size
            for _ in range(min(stop - i, group_size)):
                length = U(lengths[codes[i]])
                while length > U(WORD_BITS):
                    position, recent = _append_bits(out, position, recent, U(1), U(1))
                    length -= U(1)
                position, recent = _append_bits(out, position, recent, words[codes[i]], length)
                i += U(1)
        position = (position + U(7)) & ~U(7)
        ends[stream] = position >> U(3)


@traced_intrinsic(types.uint64)
def _decode_group(
    data: Pointer,
    positions: Pointer,
    table_lengths: Pointer,
    table_values: Pointer,
    shift: Value,
    tile: Pointer,
    index: Value,
) -> Value:
    """Decode one group from every stream, and return the bit mask of streams where that failed.

    The lowest bit of a window is a sentinel. Its final position gives the bits consumed, and it is
    shifted out if the group exceeds the window or contains a long codeword.
    """
    streams, windows = range(STREAM_COUNT), []
    for position in map(positions.load, streams):
        word = load_big_endian(data, minimum(shift_right(position, 3), data.size - PADDING))
        windows.append((word | 1) << (position & 7))
    for k in range(_BYTE_GROUP_SIZE if tile.itemsize == 1 else _WIDE_GROUP_SIZE):
        for stream in streams:
            prefix = shift_right(windows[stream], shift)
            tile.store(index + (TILE_SIZE * stream + k), table_values.load(prefix))
            windows[stream] <<= table_lengths.load_unsigned(prefix) & 63
    offsets = [Value(x.builder, x.builder.cttz(x.ir, cgutils.false_bit)) for x in windows]

    def advance_all_streams() -> Value:
        for stream, offset in enumerate(offsets):
            positions.store(stream, (positions.load(stream) & -8) + offset)
        return index.make_constant(0)

    def advance_valid_streams() -> Value:
        for stream, offset in enumerate(offsets):
            position = positions.load(stream)
            positions.store(stream, where(offset < 64, (position & -8) + offset, position))
        return functools.reduce(operator.or_, (x >> 6 << k for k, x in enumerate(offsets)))

    all_valid = functools.reduce(operator.or_, offsets) < 64
    return emit_if_else(all_valid, advance_all_streams, advance_valid_streams)


@jit_kernel
def decode_slices(
    data: np.ndarray,
    positions: np.ndarray,
    table_lengths: np.ndarray,
    table_values: np.ndarray,
    length_counts: np.ndarray,
    values: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Fill `out` from the streams at the bit `positions`, which advance. False for a bad codeword.

    The two tables give the length, or `LONG_CODE_MARKER`, and the value for each prefix of one
    fixed width. `values` is sorted by codeword, and `length_counts` counts codewords by length.
    `tile` is a buffer like `out`, with `TILE_SIZE` elements for each stream.
    """
    count, stream_count = U(len(out)), U(len(positions))
    step = (count + stream_count - U(1)) // stream_count
    shift = count_leading_zeros(U(len(table_lengths))) + U(1)
    table_bits, short_count, first_long_prefix = U(64) - shift, U(0), U(0)
    for length in range(table_bits + U(1)):
        short_count += length_counts[length]
        first_long_prefix = (first_long_prefix << U(1)) + length_counts[length]
    group_size = U(_BYTE_GROUP_SIZE if out.itemsize == 1 else _WIDE_GROUP_SIZE)
    for first in range(U(0), step, U(TILE_SIZE)):
        index, tile_length = U(0), min(step - first, U(TILE_SIZE))
        while index < tile_length:
            stop, pending = tile_length, ~U(0) >> (U(64) - stream_count)
            if len(positions) == STREAM_COUNT:
                last_length = count - min(count, first + U(STREAM_COUNT - 1) * step)
                while index + group_size <= min(tile_length, last_length):
                    failed = _decode_group(
                        data, positions, table_lengths, table_values, shift, tile, index
                    )
                    if failed:
                        stop, pending = index + group_size, failed
                        break
                    index += group_size
            while pending and index < stop:
                stream = U(63) - count_leading_zeros(pending)
                pending ^= U(1) << stream
                position, length = positions[stream], count - min(count, first + stream * step)
                for i in range(index, min(stop, length)):
                    prefix = load_window(data, position) >> shift
                    value, depth = table_values[prefix], U(table_lengths[prefix])
                    if depth == U(LONG_CODE_MARKER):
                        node, rank, depth = prefix - first_long_prefix, short_count, table_bits
                        while True:
                            node = node << U(1) | load_window(data, position + depth) >> U(63)
                            depth += U(1)
                            if depth == U(len(length_counts)):
                                return False
                            if node < length_counts[depth]:
                                break
                            node -= length_counts[depth]
                            rank += length_counts[depth]
                        value = values[rank + node]
                    tile[stream * U(TILE_SIZE) + i] = value
                    position += depth
                positions[stream] = position
            index = stop
        for stream in range(stream_count):
            start, row = first + stream * step, stream * U(TILE_SIZE)
            for i in range(min(tile_length, count - min(count, start))):
                out[start + i] = tile[row + i]
    return True
