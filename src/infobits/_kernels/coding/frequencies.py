"""From weights or logits to the integer frequencies of ANS, identically on every machine.

A row is summed in eight accumulators, whatever the CPU's vector width, with no fused or reordered
operation. Frequencies are integers below 2^53, so their sums are exact in any order.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..._jit.cache import jit_inlined_helper, jit_kernel
from ..._jit.control_flow import MutableVariables, emit_if, emit_range
from ..._jit.values import F64, I32, I64, Value, maximum, minimum, where
from .bitstreams import U
from .intrinsics import Pointer, call_intrinsic, traced_intrinsic

PRECISION = 44
SLOT_COUNT = 1 << PRECISION
"""The upper bound on the sum of a row's frequencies."""

_WIDTH = 8
_PREFETCH_DISTANCE = 512  # in weights; keeps memory busy while a row is searched
_ROUNDING_OFFSET = 2.0**52  # adding and subtracting this rounds to the nearest integer
_LN2, _LOG2_E = 0.6931471805599453, 1.4426950408889634


def _fold_weights(
    weights: Pointer,
    start: Value,
    stop: Value,
    accumulate: Callable[..., Sequence[Value]],
    accumulator_count: int,
    prefetch: bool = False,
) -> Sequence[Value]:
    """Fold float64 vectors of weights[start:stop], padded with zeros."""
    builder, vector = start.builder, ir.VectorType(weights.element, _WIDTH)
    accumulators = MutableVariables([Value(builder, F64(0)).splat(_WIDTH)] * accumulator_count)
    with emit_if(start < stop):
        weights.check_index(start)
        weights.check_index(stop - 1)

    def accumulate_vector(loaded: Value) -> None:
        accumulators.set(accumulate(loaded.cast("fpext", F64), *accumulators.get()))

    tail = stop - ((stop - start) & _WIDTH - 1)
    for index in emit_range(start, tail, _WIDTH):
        if prefetch:
            address = weights.get_address(index + _PREFETCH_DISTANCE, ir.IntType(8))
            options = (Value(builder, I32(x)) for x in (0, 3, 1))
            call_intrinsic("llvm.prefetch.p0", ir.VoidType(), address, *options)
        accumulate_vector(weights.load(index, vector))
    name = f"llvm.masked.load.v{_WIDTH}{weights.element.intrinsic_name}.p0"
    mask = start.make_lane_indices(_WIDTH) < stop - tail
    operands = Value(builder, I32(1)), mask, Value(builder, vector(None))
    accumulate_vector(call_intrinsic(name, vector, weights.get_address(tail, vector), *operands))
    return accumulators.get()


def _reduce_lanes(sums: Value, merge: Callable[[Value, Value], Value] = operator.add) -> Value:
    while sums.lanes > 1:
        lanes, half = list(range(sums.lanes)), sums.lanes // 2
        sums = merge(sums.shuffle_lanes(lanes[:half]), sums.shuffle_lanes(lanes[half:]))
    return sums.get_lane(0)


@traced_intrinsic(types.float64)
def _sum_weights(weights: Pointer, start: Value, stop: Value, factor: Value) -> Value:
    """Sum weights[start:stop] · factor, or return NaN if a weight is negative."""

    def accumulate_vector(x: Value, total: Value, lowest: Value) -> Sequence[Value]:
        return total + x * factor, minimum(x, lowest)

    total, lowest = _fold_weights(weights, start, stop, accumulate_vector, 2, prefetch=True)
    return where((lowest < 0).any(), np.nan, _reduce_lanes(total))


def _round_scaled(x: Value, scale: Sequence[Value]) -> Value:
    return x * scale[0] * scale[1] + _ROUNDING_OFFSET - _ROUNDING_OFFSET


@traced_intrinsic(types.uint64)
def _sum_frequencies(weights: Pointer, start: Value, stop: Value, scale: Sequence[Value]) -> Value:
    """Sum the frequencies of weights[start:stop]."""
    (total,) = _fold_weights(weights, start, stop, lambda x, y: [y + _round_scaled(x, scale)], 1)
    return _reduce_lanes(total).cast("fptosi", I64) + (stop - start)


@traced_intrinsic(types.UniTuple(types.uint64, 2))
def _count_preceding(
    weights: Pointer, start: Value, stop: Value, scale: Sequence[Value], slot: Value
) -> tuple[Value, Value]:
    """Count the weights from `start` whose slots end at or before `slot`, and return that end."""
    target = slot.cast("sitofp", F64)

    def accumulate_vector(x: Value, base: Value, count: Value, end: Value) -> Sequence[Value]:
        ends = _round_scaled(x, scale) + 1
        for lag in (1, 2, 4):
            order = ir.VectorType(I32, _WIDTH)([*range(_WIDTH - lag, 2 * _WIDTH - lag)])
            shifted = x.builder.shuffle_vector(x.make_constant(0).ir, ends.ir, order)
            ends += Value(x.builder, shifted)
        precedes = base + ends <= target
        return (
            base + ends.shuffle_lanes([_WIDTH - 1] * _WIDTH),
            where(precedes, count + 1, count),
            where(precedes, base + ends, end),
        )

    _, count, end = _fold_weights(weights, start, stop, accumulate_vector, 3)
    return _reduce_lanes(count).cast("fptosi", I64), _reduce_lanes(end, maximum).cast("fptosi", I64)


@traced_intrinsic(types.float64)
def _compute_exp(x: Value) -> Value:
    """Compute max(e^x, 2^−1000) for x ≤ 0 to 1e-8, with the operations that the format fixes."""
    exponent = x * _LOG2_E
    exponent = where(exponent < -1000.0, -1000.0, exponent)
    offset = 1.5 * _ROUNDING_OFFSET + 1023  # also leaves the biased exponent in the low bits
    shifted = exponent + offset
    reduced = (exponent - (shifted - offset)) * _LN2
    total = x.make_constant(1 / math.factorial(7))
    for degree in range(6, -1, -1):
        total = total * reduced + 1 / math.factorial(degree)
    return total * (shifted.as_bits() << 52).as_float()


@jit_kernel
def exponentiate_rows(logits: np.ndarray, maxima: np.ndarray, weights: np.ndarray) -> None:
    """Convert flat `logits` to `weights`, given each row's maximum. Only −inf gives weight 0."""
    classes = U(len(logits) // len(maxima))
    for row in range(len(maxima)):
        row_max = np.float64(maxima[row])
        for i in range(U(row) * classes, U(row + 1) * classes):
            weight = _compute_exp(np.float64(logits[i]) - row_max)
            weights[i] = 0.0 if logits[i] == -np.inf else weight


@traced_intrinsic(types.uint64)
def compute_frequency(weight: Value, scale: Sequence[Value]) -> Value:
    """Return the number of slots of `weight`, which is at least 1."""
    return _round_scaled(weight.to_precision(F64), scale).cast("fptosi", I64) + 1


@jit_inlined_helper
def compute_row_scale(weights: np.ndarray, start: Any, stop: Any) -> tuple[float, float]:
    """Return two factors that scale weights[start:stop] to slots; the second is 0 if invalid."""
    factor, total = 1.0, _sum_weights(weights, start, stop, 1.0)
    if not 2.0**-512 <= total <= 2.0**512:
        factor = 2.0**600 if total < 1 else 2.0**-600
        total = _sum_weights(weights, start, stop, factor)
        if not 0 < total < np.inf:
            return factor, 0.0
    return factor, (SLOT_COUNT - 2 * np.int64(stop - start)) / total


@jit_inlined_helper
def find_slot(
    weights: np.ndarray, start: Any, stop: Any, scale: tuple[float, float], slot: Any
) -> Any:
    """Return the index of the weight that owns `slot`, or `stop`, and the offset in its slots."""
    if stop - start <= U(_WIDTH):
        index, end, running = start, U(0), U(0)
        for i in range(start, stop):
            running += compute_frequency(weights[i], scale)
            index += U(running <= slot)
            end = max(end, running * U(running <= slot))
        return index, slot - end
    for width in (U(1024), U(64)):
        while start + width < stop:
            slots = _sum_frequencies(weights, start, start + width, scale)
            if slot < slots:
                stop = start + width
                break
            slot -= slots
            start += width
    count, end = _count_preceding(weights, start, stop, scale, slot)
    return min(start + count, stop), slot - end


@jit_kernel
def cumulate_frequencies(weights: np.ndarray, starts: np.ndarray) -> bool:
    """Write each outcome's first slot, and then their end. False if the weights are invalid."""
    scale = compute_row_scale(weights, U(0), U(len(weights)))
    if not scale[1]:
        return False
    starts[0] = 0
    for i in range(len(weights)):
        starts[i + 1] = starts[i] + compute_frequency(weights[i], scale)
    return True


@jit_kernel
def compute_row_intervals(
    weights: np.ndarray, classes: int, codes: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> int:
    """Write the slots of each code in its row of flat `weights`. Return the valid row count."""
    for row in range(len(codes)):
        first = U(row * classes)
        scale = compute_row_scale(weights, first, first + U(classes))
        index = first + U(codes[row])
        if not scale[1] or not weights[index]:
            return row
        starts[row] = _sum_frequencies(weights, first, index, scale)
        sizes[row] = compute_frequency(weights[index], scale)
    return len(codes)
