"""The loop that applies a measure to each row of logits, and writes its results and gradients.

Narrow floats are processed as float32. A row whose result float32 cannot resolve is left as NaN,
and a second kernel recomputes only those rows in float64.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..._jit.control_flow import MutableVariables, emit_if, emit_range
from ..._jit.launch import AddressKernel, compile_address_kernel
from ..._jit.memory import Array
from ..._jit.row_loop import Layout, Rows
from ..._jit.values import Value, muladd, where
from ..._jit.vector_math import two_sum
from .caching import ColumnCache, RowStatistics, Workspace

MIN_FLOAT32_RESULT = 1e-13
"""The smallest result accepted from float32: below it, the rounding of exponents is visible."""


class Parameters[T](NamedTuple):
    """The scalars of a kernel call."""

    grad_scale: T
    divisor: T
    """Divides the gradients. NaN stands for the total weight of the tile's unmasked rows."""

    skip_rows: T
    """1 to return only the divisor."""

    inverse_temperature: T
    nats_per_unit: T
    label_smoothing: T
    softcap: T
    beta: T
    ignore_index: T
    """The class index of rows that get zeros, or NaN for none."""


class KernelPlan(NamedTuple):
    """Which variant of a measure's kernel to compile."""

    layout: Layout
    grad_input_indices: tuple[int, ...]
    has_temperature: bool
    has_softcap: bool
    has_workspace: bool
    statistics_mode: Literal["save", "load"] | None
    recompute_nan_rows: bool = False
    """Whether to visit only the rows that an earlier kernel left as NaN."""


class RowContext(NamedTuple):
    """What a measure receives besides its input arrays."""

    rows: Rows
    plan: KernelPlan
    parameters: Parameters[Value]
    workspace: Workspace | None
    statistics: RowStatistics

    def make_forward_cache(self, fields: Sequence[str]) -> ColumnCache:
        """Return a cache for a pass that is skipped when the statistics are loaded."""
        return ColumnCache(None if self.plan.statistics_mode == "load" else self.workspace, fields)


type GradientStream = Callable[[Value], Sequence[Value]]
"""Maps a column to the gradient of each differentiable value by logits/temperature."""


class RowResult(NamedTuple):
    """What a measure computes for a row."""

    values: Sequence[Value]
    """In nats. The first is NaN for invalid input."""

    is_accurate: Value
    """Whether float32 was sufficient."""

    prepare_gradient: Callable[[int], GradientStream] | None = None
    """Emits any further passes that the gradient by the input with this index needs."""

    weight: Value | None = None
    """A float64 factor of the values and of the gradients."""


class RowMeasure(NamedTuple):
    """A function of a `RowContext` and input arrays, and what its kernel needs."""

    compute: Callable[..., RowResult]
    value_count: int = 1
    grad_output_count: int = 1
    """How many of the leading values are differentiable."""

    class_input_index: int | None = None
    """The input that holds class indices if it has an integer dtype. Class weights may follow."""

    revisits_weights: bool = False
    """Whether a workspace saves exponentials even when no gradient is requested."""

    requires_workspace: bool = False
    """Whether it indexes a workspace by class, and so also needs vectors along its rows."""

    def find_class_input(self, input_dtypes: Sequence[np.dtype]) -> int | None:
        """Return the index of the input that holds class indices, if any does."""
        index = self.class_input_index
        return index if index is not None and input_dtypes[index].kind in "iu" else None


class RowTotal:
    """A sum of per-row values, compensated unless they have only the accuracy of float32."""

    def __init__(self, zero: Value, is_compensated: bool = True) -> None:
        self._state, self._is_compensated = MutableVariables([zero, zero]), is_compensated

    def add_value(self, value: Value) -> None:
        """Add a float64 with as many lanes as `zero`."""
        total, error = self._state.get()
        total, rounding_error = two_sum(total, value)
        self._state.set([total, error + rounding_error if self._is_compensated else error])

    def compute_total(self) -> Value:
        """Return the sum over all lanes."""
        total, error = self._state.get()
        total += where(error.equals(error), error, 0.0)
        first, *others = map(total.get_lane, range(total.lanes)) if total.lanes else [total]
        return sum(others, first)


def is_in_float32_range(value: Value) -> Value:
    """Return whether float32 arithmetic resolves a result of this magnitude."""
    return (abs(value) > MIN_FLOAT32_RESULT) & (abs(value) < math.inf)


def read_class_weight(rows: Rows, targets: Array, weights: Array) -> Value:
    """Read the weight of each row's target class, or that of class 0 if it is out of range."""
    return rows.load_at_column(weights, rows.read_target_classes(targets)[0])


def _emit_gradient(
    rows: Rows, array: Array, stream: GradientStream, factors: Sequence[Value], is_unmasked: Value
) -> None:
    def compute_gradient(column: Value) -> Value:
        gradient = rows.make_constant(0.0)  # adding to it turns −0 into 0
        for term, factor in zip(stream(column), factors, strict=True):
            gradient = muladd(term, factor, gradient)
        return where(is_unmasked, gradient, 0.0) if rows.across_rows else gradient

    rows.fill_rows(array, compute_gradient)


def _emit_rows(
    measure: RowMeasure, plan: KernelPlan, scalars: Sequence[Value], *arrays: Array
) -> list[Value]:
    workspace, out, mask, grad_output, statistics, *rest = arrays
    gradients, inputs = rest[: len(plan.grad_input_indices)], rest[len(plan.grad_input_indices) :]
    class_index = measure.find_class_input([array.dtype for array in inputs])
    parameters: Parameters[Value] = Parameters._make(scalars)
    layout, unit = plan.layout, parameters.nats_per_unit
    if not plan.has_temperature:
        parameters = parameters._replace(inverse_temperature=unit.make_constant(1.0))
    zero = unit.make_constant(0.0)
    row_zero = zero.splat(layout.lanes) if layout.across_rows else zero

    def iterate_rows(outer_count: Value) -> Iterator[tuple[Rows, Value]]:
        """Yield each vector of rows, and which of them count."""
        for outer in emit_range(0, outer_count):
            for row in emit_range(0, out.shape[1], layout.rows_per_vector):
                rows = Rows(layout, inputs[0], outer, row)
                is_unmasked = rows.read_row_value(mask) > 0.0
                if class_index is not None:
                    target = rows.read_row_value(inputs[class_index])
                    is_unmasked &= target != parameters.ignore_index
                yield rows, is_unmasked

    tile_weight, has_divisor = RowTotal(row_zero), parameters.divisor == parameters.divisor
    for rows, is_unmasked in iterate_rows(where(has_divisor, 0, out.shape[0])):
        class_inputs = [] if class_index is None else inputs[class_index:]
        weight = read_class_weight(rows, *class_inputs) if class_inputs[1:] else row_zero + 1.0
        tile_weight.add_value(where(is_unmasked, weight, 0.0))
    divisor = where(has_divisor, parameters.divisor, tile_weight.compute_total())
    grad_scale = parameters.grad_scale * parameters.inverse_temperature / (unit * divisor)

    total, has_nan = RowTotal(row_zero, not layout.use_float32), MutableVariables([zero])

    def emit_results(rows: Rows, is_unmasked: Value) -> None:
        scratch = Workspace(rows, workspace) if plan.has_workspace else None
        row_statistics = RowStatistics(rows, statistics, plan.statistics_mode)
        result = measure.compute(
            RowContext(rows, plan, parameters, scratch, row_statistics), *inputs
        )
        weight = unit.make_constant(1.0) if result.weight is None else result.weight
        first, *others = result.values
        first = where(result.is_accurate, first, math.nan) if layout.use_float32 else first
        values = [where(is_unmasked, x * weight / unit + 0.0, 0.0) for x in (first, *others)]
        for field, value in enumerate(values):
            rows.write_row_value(out, field, value)
        total.add_value(values[0])
        with emit_if((values[0] != values[0]).any()):
            has_nan.set([zero + 1.0])
        for index, array in zip(plan.grad_input_indices, gradients, strict=True):
            assert result.prepare_gradient is not None
            factors = [
                rows.to_working_precision(
                    rows.read_row_value(grad_output, field) * weight * grad_scale
                )
                for field in range(measure.grad_output_count)
            ]
            _emit_gradient(rows, array, result.prepare_gradient(index), factors, is_unmasked)

    def emit_zeros(rows: Rows) -> None:
        for field in range(measure.value_count):
            rows.write_row_value(out, field, row_zero)
        for array in gradients:
            rows.fill_rows(array, lambda _: rows.make_constant(0.0))

    for rows, is_unmasked in iterate_rows(where(parameters.skip_rows > 0.0, 0, out.shape[0])):
        if plan.recompute_nan_rows:
            previous = rows.read_row_value(out)
            total.add_value(where(previous == previous, previous, 0.0))
            with emit_if(previous != previous):
                emit_results(rows, is_unmasked)
        else:
            with emit_if(is_unmasked.any()):
                emit_results(rows, is_unmasked)
            with emit_if(~is_unmasked.any()):
                emit_zeros(Rows(layout, inputs[0], rows.outer, rows.row))
    return [total.compute_total(), *has_nan.get(), divisor]


@functools.cache
def compile_row_kernel(measure: RowMeasure, plan: KernelPlan, *dtypes: np.dtype) -> AddressKernel:
    """Compile a kernel that returns the sum of the first values, a NaN flag and the divisor.

    Its scalars are `Parameters`, and its arrays are `(workspace, out, mask, grad_output,
    statistics, *gradients, *inputs)`, with these `dtypes`. Rows where `mask` is false get zeros.
    """
    body = functools.partial(_emit_rows, measure, plan)
    return compile_address_kernel(body, dtypes, len(Parameters._fields))
