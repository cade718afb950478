"""A range coder over the slots of ANS, whose output exceeds the information by at most one byte.

The final states of ANS cost 32 bytes, which would dominate a short message. Here the interval's
width stays at or above 2^56. A decoder's `cursor` holds the offset of the coded value from the
interval's lower bound, the width, two zeros, and the position of the next byte.
"""

from typing import Any

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .bitstreams import U, count_leading_zeros, refill_word, store_word
from .frequencies import PRECISION

INITIAL_WIDTH = (1 << 64) - 1
MIN_WIDTH = 1 << 56
MAX_SYMBOL_BYTES = 6


@jit_kernel
def encode_intervals(codes: Any, starts: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> Any:
    """Encode as `ans.encode_intervals` does. Return the bytes written and the final width.

    `out` holds `MAX_SYMBOL_BYTES` for each symbol, and `PADDING`.
    """
    low, width, position = U(0), U(INITIAL_WIDTH), U(0)
    for i in range(len(starts) if codes is None else len(codes)):
        code, slot_width = U(i) if codes is None else U(codes[i]), width >> U(PRECISION)
        low = _add_with_carry(out, position, low, slot_width * starts[code])
        width = slot_width * sizes[code]
        shift = count_leading_zeros(width) & U(56)
        low, width, position = low << shift, width << shift, position + (shift >> U(3))
    # Round up to a value in the interval that needs only one more byte.
    _add_with_carry(out, position, low, U(MIN_WIDTH - 1))
    return position + U(1), width


@jit_helper
def _add_with_carry(out: np.ndarray, position: Any, low: Any, increment: Any) -> Any:
    """Store `low + increment` at `position`, carry into the bytes before it, and return it."""
    low += increment
    store_word(out, position, low)
    while low < increment and position:
        position -= U(1)
        out[position] += 1
        if out[position]:
            break
    return low


@jit_helper
def narrow_interval(data: np.ndarray, cursor: Any, start: Any, size: Any) -> Any:
    """Advance a tuple of the offset, width and position past the symbol with these slots."""
    offset, width, position = cursor
    slot_width = width >> U(PRECISION)
    shift = count_leading_zeros(slot_width * size) & U(56)
    offset = refill_word(data, position, offset - slot_width * start, shift)
    return offset, slot_width * size << shift, position + (shift >> U(3))
