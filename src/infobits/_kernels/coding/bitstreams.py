"""Bits in byte buffers, the most significant first: 64 at a time, and as Elias gamma codes."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ..._jit.cache import jit_helper, jit_kernel
from ..._jit.values import I64, Value
from .intrinsics import Pointer, call_intrinsic, traced_intrinsic

U: Any = np.uint64
"""The coders use only unsigned integers, which also avoids Numba's test for a negative index."""

PADDING = 8
"""The extra bytes that let a kernel load or store a full word at the end of its data."""


def load_big_endian(buffer: Pointer, position: Value) -> Value:
    """Load the eight bytes from `position` as a big-endian integer."""
    return call_intrinsic("llvm.bswap.i64", I64, buffer.load(position, I64))


load_word = traced_intrinsic(types.uint64)(load_big_endian)


@traced_intrinsic(types.void)
def store_word(buffer: Pointer, position: Value, word: Value) -> None:
    """Store `word` as eight big-endian bytes from `position`."""
    buffer.store(position, call_intrinsic("llvm.bswap.i64", I64, word))


@traced_intrinsic(types.uint64)
def count_leading_zeros(word: Value) -> Value:
    """Count the zero bits above the highest set bit; 64 for zero."""
    return Value(word.builder, word.builder.ctlz(word.ir, cgutils.false_bit))


@jit_helper
def load_window(data: np.ndarray, position: Any) -> Any:
    """Load at least 57 bits from a bit position, or zeros past the end of `data`."""
    return load_word(data, min(position >> U(3), U(len(data) - PADDING))) << (position & U(7))


@jit_helper
def refill_word(data: np.ndarray, position: Any, word: Any, bit_count: Any) -> Any:
    """Shift up to 56 bits from the byte `position` into `word`; zeros past the end of `data`."""
    upcoming = load_word(data, min(position, U(len(data) - PADDING)))
    return word << bit_count | upcoming >> U(1) >> (U(63) - bit_count)


@jit_kernel
def write_gamma(numbers: np.ndarray, out: np.ndarray) -> int:
    """Write positive `numbers` into `out`, 16 zero bytes for each. Return the bytes used."""
    position = U(0)
    for i in range(len(numbers)):
        number = numbers[i]
        position += U(2) * (U(63) - count_leading_zeros(number)) + U(1)
        last = position - U(1)
        while number:
            out[last >> U(3)] |= (number & U(1)) << (~last & U(7))
            number >>= U(1)
            last -= U(1)
    return (position + U(7)) >> U(3)


@jit_kernel
def read_gamma(data: np.ndarray, numbers: np.ndarray) -> bool:
    """Fill `numbers`, and return whether `data`, without its `PADDING`, held exactly that many."""
    position = U(0)
    for i in range(len(numbers)):
        first = position
        while not load_window(data, position) >> U(63):
            position += U(1)
            if position - first == U(64):
                return False
        numbers[i] = 0
        for _ in range(position - first + U(1)):
            numbers[i] = numbers[i] << U(1) | load_window(data, position) >> U(63)
            position += U(1)
    return (position + U(7)) >> U(3) == U(len(data) - PADDING)
