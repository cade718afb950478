"""Range ANS for bytes, with 32 interleaved 32-bit states that advance in SIMD vectors.

A state stays at or above 2^16, and is renormalized by one 16-bit word at a time. Item j uses state
j mod 32. A table entry is `frequency << 16 | first slot`, indexed by the byte's value.
"""

import numpy as np
from llvmlite import ir
from numba import types

from ..._jit.cache import jit_kernel
from ..._jit.control_flow import MutableVariables, emit_range
from ..._jit.values import CPU_FEATURES, F32, I16, I32, I64, Value, maximum, minimum, where
from .intrinsics import Pointer, build_vector, call_intrinsic, shift_right, traced_intrinsic

PRECISION = 15
SLOT_COUNT = 1 << PRECISION
STATE_COUNT = 32
MIN_STATE = 1 << 16

LANES = 8
_STATE_VECTOR, _WORD_VECTOR = ir.VectorType(I32, LANES), ir.VectorType(I16, LANES)
_OFFSETS = range(0, STATE_COUNT, LANES)

_MASK_BITS = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1
_PACK_ORDERS, _UNPACK_ORDERS = (
    (2 * lanes[..., None] + [0, 1]).astype(np.uint8).ravel()
    for lanes in (_MASK_BITS.argsort(kind="stable"), _MASK_BITS.cumsum(1) - _MASK_BITS)
)
"""For each lane mask, byte shuffles: of its words to the end, and of the first words to it."""


def _permute_by_mask(words: Value, mask: Value, orders: Pointer) -> tuple[Value, Value]:
    """Shuffle the bytes of `words` by the row of `orders` for `mask`, and count its lanes."""
    builder, byte_vector = words.builder, ir.VectorType(orders.element, 2 * LANES)
    bits = Value(builder, builder.bitcast(mask.ir, ir.IntType(LANES))).cast("zext", I64)
    order = orders.load(bits * (2 * LANES), byte_vector)
    x = Value(builder, builder.bitcast(words.ir, byte_vector))
    if "+ssse3" in CPU_FEATURES:
        x = call_intrinsic("llvm.x86.ssse3.pshuf.b.128", byte_vector, x, order)
    else:
        x = build_vector([x.get_lane(order.get_lane(k)) for k in range(2 * LANES)])
    count = call_intrinsic("llvm.ctpop.i64", I64, bits)
    return Value(builder, builder.bitcast(x.ir, _WORD_VECTOR)), count


def _store_states(variables: MutableVariables, states: Pointer) -> Value:
    """Store the final states, and return the final position."""
    position, *vectors = variables.get()
    for offset, state in zip(_OFFSETS, vectors, strict=True):
        states.store(offset, state)
    return position


@traced_intrinsic(types.uint64)
def _encode_groups(
    items: Pointer, entries: Pointer, orders: Pointer, states: Pointer, out: Pointer
) -> Value:
    variables = MutableVariables([out.size, *(states.load(k, _STATE_VECTOR) for k in _OFFSETS)])
    for done in emit_range(0, items.size, STATE_COUNT):
        first = items.size - STATE_COUNT - done
        position, *vectors = variables.get()
        position = maximum(position, STATE_COUNT)
        for k, offset in reversed(list(enumerate(_OFFSETS))):
            indices = [items.load_unsigned(first + (offset + lane)) for lane in range(LANES)]
            entry, state = build_vector([entries.load(index) for index in indices]), vectors[k]
            frequency = shift_right(entry, 16)
            overflows = shift_right(state, 32 - PRECISION) >= frequency
            words, count = _permute_by_mask(state.cast("trunc", I16), overflows, orders)
            out.store(position - LANES, words)
            position -= count
            state = where(overflows, shift_right(state, 16), state)
            # The quotient is below 2^17, so this estimate is exact or one too small.
            ratio = state.cast("uitofp", F32) / frequency.cast("sitofp", F32)
            quotient = (ratio - 0.25).cast("fptosi", I32)
            remainder = state - quotient * frequency
            state = (quotient << PRECISION) + remainder + (entry & 0xFFFF)
            vectors[k] = state + where(remainder < frequency, 0, SLOT_COUNT - frequency)
        variables.set([position, *vectors])
    return _store_states(variables, states)


@traced_intrinsic(types.uint64)
def _decode_groups(
    words: Pointer,
    entries: Pointer,
    owners: Pointer,
    orders: Pointer,
    states: Pointer,
    out: Pointer,
) -> Value:
    start = out.size.make_constant(0)
    variables = MutableVariables([start, *(states.load(k, _STATE_VECTOR) for k in _OFFSETS)])
    for first in emit_range(0, out.size, STATE_COUNT):
        position, *vectors = variables.get()
        position = minimum(position, words.size - STATE_COUNT)
        for k, offset in enumerate(_OFFSETS):
            slots, row = vectors[k] & SLOT_COUNT - 1, []
            for lane in range(LANES):
                item = owners.load(slots.get_lane(lane).cast("zext", I64))
                out.store(first + (offset + lane), item)
                row.append(entries.load(item.cast("zext", I64)))
            entry = build_vector(row)
            state = shift_right(vectors[k], PRECISION) * shift_right(entry, 16)
            state += slots - (entry & 0xFFFF)
            underflows = shift_right(state, 16).equals(0)
            refill, count = _permute_by_mask(words.load(position, _WORD_VECTOR), underflows, orders)
            vectors[k] = where(underflows, state << 16 | refill.cast("zext", I32), state)
            position += count
        variables.set([position, *vectors])
    return _store_states(variables, states)


@jit_kernel
def encode_groups(
    items: np.ndarray, entries: np.ndarray, states: np.ndarray, out: np.ndarray
) -> int:
    """Write 16-bit words backwards from the end of `out`, and return the index of the first.

    `len(items)` is a multiple of `STATE_COUNT`, and `out` has that many spare words.
    """
    return _encode_groups(items, entries, _PACK_ORDERS, states, out)


@jit_kernel
def decode_groups(
    words: np.ndarray, entries: np.ndarray, owners: np.ndarray, states: np.ndarray, out: np.ndarray
) -> int:
    """Fill `out`, and return the number of words consumed. `owners` maps slots to bytes.

    `len(out)` is a multiple of `STATE_COUNT`, and `words` is padded with more than that many.
    """
    return _decode_groups(words, entries, owners, _UNPACK_ORDERS, states, out)


@jit_kernel
def build_tables(
    values: np.ndarray, roots: np.ndarray, entries: np.ndarray, owners: np.ndarray
) -> None:
    """Divide the slots among at most 256 `values` in proportion to `roots` squared.

    `roots` is in ascending order, so the largest weights absorb the rounding errors.
    """
    remaining_weight, start = 0, 0
    for i in range(len(roots)):
        remaining_weight += roots[i] * roots[i]
    for i in range(len(roots)):
        weight = roots[i] * roots[i]
        doubled = 2 * weight * (SLOT_COUNT - start) // remaining_weight
        frequency = max((doubled + 1) // 2, 1)
        entries[values[i]] = frequency << 16 | start
        owners[start : start + frequency] = values[i]
        remaining_weight -= weight
        start += frequency
