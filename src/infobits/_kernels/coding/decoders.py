"""Decode a stream of ANS or of the range coder, under one distribution or one for each symbol.

A `cursor` is the state of either decoder. That of the range coder has unused zeros as its third
and fourth elements, which no state of ANS can be.
"""

from typing import Any

import numpy as np

from ..._jit.cache import jit_inlined_helper, jit_kernel
from .ans import advance_state
from .bitstreams import U
from .frequencies import PRECISION, SLOT_COUNT, compute_frequency, compute_row_scale, find_slot
from .range_coder import narrow_interval

type SlotTable = tuple[np.ndarray, np.ndarray, int]
"""The arguments of `build_buckets`."""


@jit_kernel
def build_buckets(starts: np.ndarray, buckets: np.ndarray, shift: int) -> None:
    """Set `buckets[k]` to the symbol of slot k << `shift`, or the last one for an unused slot."""
    first = U(0)
    for code in range(len(starts) - 1):
        stop = (starts[code + 1] - U(1) >> U(shift)) + U(1)
        buckets[first:stop] = code
        first = stop
    buckets[first:] = len(starts) - 2


@jit_inlined_helper
def _find_symbol(starts: np.ndarray, buckets: np.ndarray, shift: Any, slot: Any) -> Any:
    """Return the last symbol that starts at or before `slot`, and the bounds of its slots."""
    code = U(buckets[slot >> shift])
    start, stop = starts[code], starts[code + U(1)]
    if slot >= stop:
        last = U(buckets[(slot >> shift) + U(1)])
        while code < last:
            middle = (code + last + U(1)) >> U(1)
            if starts[middle] <= slot:
                code = middle
            else:
                last = middle - U(1)
        start, stop = starts[code], starts[code + U(1)]
    return code, start, stop


@jit_kernel
def decode_static_ans(
    data: np.ndarray, cursor: np.ndarray, table: SlotTable, values: np.ndarray, out: np.ndarray
) -> bool:
    """Fill `out` with `values` under one distribution. False if a slot belongs to no symbol."""
    a, b, c, d, position = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    # This is SLOT_COUNT - 1. As a constant, LLVM loads it into part of a register, which makes
    # each state wait for the one before.
    mask = (U(len(table[1]) - 1) << table[2]) - U(1)
    for i in range(len(out)):
        slot = a & mask
        code, start, stop = _find_symbol(table[0], table[1], table[2], slot)
        if slot >= stop:
            return False
        out[i] = values[code]
        a, position = advance_state(data, position, a, stop - start, slot - start)
        a, b, c, d = b, c, d, a
    cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = a, b, c, d, position
    return True


@jit_kernel
def decode_static_range(
    data: np.ndarray, cursor: np.ndarray, table: SlotTable, reciprocals: np.ndarray, out: np.ndarray
) -> bool:
    """Fill `out` under one distribution. False if a slot belongs to no symbol.

    `reciprocals` is 2^63 over each symbol's slot count. A slot's relative position within its
    symbol predicts the next slot, so the next lookup need not wait for the next division.
    """
    starts, buckets, shift = table
    state, predicted_bucket = (cursor[0], cursor[1], cursor[4]), U(0)
    for i in range(len(out)):
        slot, code = state[0] // (state[1] >> U(PRECISION)), U(buckets[predicted_bucket])
        start, stop = starts[code], starts[code + U(1)]
        if slot - start >= stop - start:
            if slot >= starts[len(starts) - 1]:
                return False
            code, start, stop = _find_symbol(starts, buckets, shift, slot)
        out[i] = code
        predicted_bucket = (slot - start) * reciprocals[code] >> U(63 - PRECISION + shift)
        state = narrow_interval(data, state, start, stop - start)
    cursor[0], cursor[1], cursor[4] = state
    return True


@jit_kernel
def decode_rows(
    data: np.ndarray, cursor: np.ndarray, weights: np.ndarray, classes: int, out: np.ndarray
) -> bool:
    """Fill `out`, with a row of flat `weights` for each. False if a row cannot be the model."""
    a, b, c, d, position = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    next_scale, is_ans = (0.0, 0.0), c != 0
    for row in range(-1, len(out)):
        # The next row is summed first, so that its sum and this row's search overlap.
        scale, stop = next_scale, U((row + 1) * classes)
        if row + 1 < len(out):
            next_scale = compute_row_scale(weights, stop, stop + U(classes))
            if not next_scale[1]:
                return False
        if row < 0:
            continue
        slot = a & U(SLOT_COUNT - 1) if is_ans else min(a // (b >> U(PRECISION)), U(SLOT_COUNT))
        index, offset = find_slot(weights, stop - U(classes), stop, scale, slot)
        if index == stop or not weights[index]:
            return False
        out[row], size = index + U(classes) - stop, compute_frequency(weights[index], scale)
        if is_ans:
            a, position = advance_state(data, position, a, size, offset)
            a, b, c, d = b, c, d, a
        else:
            a, b, position = narrow_interval(data, (a, b, position), slot - offset, size)
    cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = a, b, c, d, position
    return True
