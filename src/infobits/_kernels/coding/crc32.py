"""CRC-32 folding by carry-less multiplication (Gopal et al., 2009), for x86-64."""

import zlib

import numpy as np
from llvmlite import ir
from numba import types

from ..._jit.cache import jit_helper, jit_kernel
from ..._jit.control_flow import MutableVariables, emit_range
from ..._jit.values import CPU_FEATURES, I64, Value
from .intrinsics import Pointer, build_vector, call_intrinsic, traced_intrinsic

HAS_CARRYLESS_MULTIPLY = "+pclmul" in CPU_FEATURES
FOLD_BYTES = 128
"""The size of the remainder. Its vectors are independent, which hides the multiplier's latency."""

_LANES = 4 if "+vpclmulqdq" in CPU_FEATURES and "+avx2" in CPU_FEATURES else 2
_REFLECTED_POLYNOMIAL = 0xEDB88320
_ALL_ONES = (1 << 32) - 1
_BYTE_TABLE = np.array([zlib.crc32(bytes([x]), _ALL_ONES) ^ _ALL_ONES for x in range(256)])


def _compute_multiplier(exponent: int) -> int:
    """Return x^exponent modulo the CRC polynomial, bit-reflected in 33 bits."""
    remainder = 1 << 31
    for _ in range(exponent):
        remainder = remainder >> 1 ^ _REFLECTED_POLYNOMIAL * (remainder & 1)
    return remainder << 1


@traced_intrinsic(types.void)
def _fold_vectors(data: Pointer, register: Value, remainder: Pointer) -> None:
    """Reduce whole multiples of `FOLD_BYTES` to that many bytes, with the same CRC register."""
    vector_type, offsets = ir.VectorType(I64, _LANES), range(0, FOLD_BYTES, 8 * _LANES)
    pair = [register.make_constant(_compute_multiplier(8 * FOLD_BYTES + k)) for k in (32, -32)]
    multipliers = build_vector(pair * (_LANES // 2))
    name = "llvm.x86.pclmulqdq" + (".256" if _LANES == 4 else "")
    low, high = (Value(register.builder, ir.IntType(8)(selector)) for selector in (0x00, 0x11))

    initial = [data.load(offset, vector_type) for offset in offsets]
    initial[0] ^= build_vector([register, *[register.make_constant(0)] * (_LANES - 1)])
    accumulators = MutableVariables(initial)
    for start in emit_range(FOLD_BYTES, data.size & -FOLD_BYTES, FOLD_BYTES):
        accumulators.set(
            [
                call_intrinsic(name, vector_type, accumulator, multipliers, low)
                ^ call_intrinsic(name, vector_type, accumulator, multipliers, high)
                ^ data.load(start + offset, vector_type)
                for accumulator, offset in zip(accumulators.get(), offsets, strict=True)
            ]
        )
    for accumulator, offset in zip(accumulators.get(), offsets, strict=True):
        remainder.store(offset, accumulator)


@jit_helper
def _update_register(register: int, data: np.ndarray) -> int:
    for i in range(len(data)):
        register = _BYTE_TABLE[(register ^ data[i]) & 255] ^ register >> 8
    return register


@jit_kernel
def fold_crc32(data: np.ndarray, crc: int, remainder: np.ndarray) -> int:
    """Return `zlib.crc32(data, crc)` for at least `FOLD_BYTES`. `remainder` is a buffer."""
    _fold_vectors(data, crc ^ _ALL_ONES, remainder)
    tail = data[len(data) & -FOLD_BYTES :]
    return _update_register(_update_register(0, remainder), tail) ^ _ALL_ONES
