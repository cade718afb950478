"""Range ANS (Duda, 2013) with four interleaved 64-bit states that share one stream of bytes.

A state stays at or above 2^56, which is 2^12 times the number of slots. Coding a symbol therefore
costs at most about 1 + 2^-12 times the information that its slots give it, however skewed they are.

A decoder's `cursor` holds the four states, the next to be used first, and then its byte position.
"""

from typing import Any

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .bitstreams import PADDING, U, count_leading_zeros, refill_word, store_word
from .frequencies import PRECISION, SLOT_COUNT

STATE_COUNT = 4
MIN_STATE = 1 << 56


@jit_kernel
def encode_intervals(codes: Any, starts: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> int:
    """Write backwards from the end of `out`, and return where the stream starts.

    Without `codes`, each element of `starts` and `sizes` is one symbol of the message.
    """
    a = b = c = d = U(MIN_STATE)
    position = U(len(out))
    remaining = U(len(starts) if codes is None else len(codes))
    while remaining and position >= U(8 * STATE_COUNT + PADDING):
        remaining -= U(1)
        code = remaining if codes is None else U(codes[remaining])
        size = sizes[code]
        # Emit bytes until the state is below size · 2^20. The size determines all but one.
        dropped_bits = count_leading_zeros(size - U(1)) - U(64 - PRECISION) & U(56)
        dropped_bits += U(d >> dropped_bits >> U(64 - PRECISION) >= size) << U(3)
        store_word(out, position - U(8), d)
        position -= dropped_bits >> U(3)
        d >>= dropped_bits
        a, b, c, d = d + d // size * (U(SLOT_COUNT) - size) + starts[code], a, b, c
    for state in (d, c, b, a):
        position -= U(8)
        store_word(out, position, state)
    return position


@jit_helper
def advance_state(data: np.ndarray, position: Any, state: Any, size: Any, offset: Any) -> Any:
    """Remove a symbol from `state`, and return the refilled state and the next position."""
    state = size * (state >> U(PRECISION)) + offset
    refill_bits = count_leading_zeros(state) & U(56)
    return refill_word(data, position, state, refill_bits), position + (refill_bits >> U(3))
