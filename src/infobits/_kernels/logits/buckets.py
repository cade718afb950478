"""Reduce a row of logits to k selected classes and one bucket for all the others.

The tail is summed directly, never as 1 minus the selected classes, so it stays accurate however
small it is.
"""

import math
from collections.abc import Iterator

from ..._jit.control_flow import MutableVariables, emit_if, emit_range
from ..._jit.memory import Array
from ..._jit.row_loop import Rows
from ..._jit.values import F64, I64, Value, where
from ..._jit.vector_math import compute_log_ratio
from .comparison import find_first_matches
from .driver import GradientStream, RowContext, RowMeasure, RowResult
from .transform import LogitTransform

PADDING_INDEX = -1
"""An entry of `indices` that selects no class."""


def _iter_selected_classes(rows: Rows, indices: Array) -> Iterator[tuple[list[Value], Value]]:
    """Yield the array index and the class of each entry of `indices` that is in range."""
    for position in emit_range(0, indices.shape[2]):
        entry = [rows.outer, rows.row, position]
        index = indices.load_item(entry)
        with emit_if((index >= 0.0) & (index < rows.column_count.cast("sitofp", F64))):
            yield entry, index.cast("fptosi", I64)


def _sum_tail(
    context: RowContext, row_max: Value, tail_slot: int, weight_slot: int | None
) -> tuple[Value, Value]:
    """Return the total weight of the logits in `tail_slot`, and the logit whose weight is 1.

    That is `row_max`, unless the tail is too far below it. Each weight, times the derivative of
    the cap, goes to `weight_slot`.
    """
    rows, workspace = context.rows, context.workspace
    assert workspace is not None
    lowest, total = rows.make_constant(-math.inf), row_max.to_precision(F64).make_constant(0.0)
    state = MutableVariables([total, row_max, total > 0.0])
    for attempt in emit_range(0, rows.row.make_constant(2)):
        with emit_if(~state.get()[2]):
            with emit_if(attempt > 0):
                (tail_max,) = rows.compute_maxima(
                    lambda column: [workspace.load_vector(tail_slot, column)], [lowest]
                )
                state.set([total, where(tail_max > -math.inf, tail_max, row_max), total > 0.0])
            transform = LogitTransform(context, state.get()[1])

            def compute_weights(
                column: Value, transform: LogitTransform = transform
            ) -> list[Value]:
                shifted = transform.shift_logit(workspace.load_vector(tail_slot, column))
                if weight_slot is not None:
                    derivative = shifted.weight * shifted.cap_derivative
                    workspace.store_vector(weight_slot, column, derivative)
                return [shifted.weight]

            (tail_total,) = rows.compute_sums(compute_weights, 1)
            state.set([tail_total, transform.row_max, transform.is_resolved(tail_total)])
    return state.get()[0], state.get()[1]


def _compute_log(total: Value) -> Value:
    value = compute_log_ratio(total, total.make_constant(1.0), total - 1.0).value
    return where(total > 0.0, value, where(total.equals(0.0), -math.inf, total))


def _compute_buckets(
    context: RowContext,
    logits: Array,
    indices: Array,
    buckets: Array,
    grad_buckets: Array | None = None,
) -> RowResult:
    """Write the k + 1 exponents to `buckets`, and return the row's maximum.

    The result is NaN if an index is repeated or out of range.
    """
    rows, workspace = context.rows, context.workspace
    assert workspace is not None
    tail_slot, weight_slot = workspace.allocate_slot(), workspace.allocate_slot()
    read_logits, lowest = rows.make_reader(logits), rows.make_constant(-math.inf)

    def copy_logits(column: Value) -> list[Value]:
        workspace.store_vector(tail_slot, column, vector := read_logits(column))
        return [vector]

    (row_max,) = rows.compute_maxima(copy_logits, [lowest])
    transform = LogitTransform(context, row_max.to_precision(F64))
    masked, marker = row_max.make_constant(-math.inf), row_max.make_constant(0.0)
    invalid_count = MutableVariables([indices.shape[2]])

    def count_valid_entry(is_valid: Value) -> None:
        invalid_count.set([invalid_count.get()[0] - is_valid.cast("zext", I64)])

    for position in emit_range(0, indices.shape[2]):
        count_valid_entry(indices.load_item([rows.outer, rows.row, position]).equals(PADDING_INDEX))
        buckets.store_item([rows.outer, rows.row, position], masked.to_precision(F64))
    for _, index in _iter_selected_classes(rows, indices):
        workspace.array.store_item([tail_slot, 0, index], marker)
    for entry, index in _iter_selected_classes(rows, indices):
        count_valid_entry(workspace.array.load_item([tail_slot, 0, index]).equals(0.0))
        workspace.array.store_item([tail_slot, 0, index], masked)
        exponent = transform.shift_logit(rows.load_at_column(logits, index)).exponent
        buckets.store_item(entry, exponent)

    tail_total, tail_offset = _sum_tail(
        context, row_max, tail_slot, weight_slot if grad_buckets else None
    )
    tail_entry = [rows.outer, rows.row, indices.shape[2]]
    tail_exponent = transform.shift_logit(tail_offset.to_precision(F64)).exponent
    buckets.store_item(tail_entry, tail_exponent + _compute_log(tail_total))

    def prepare_gradient(_: int) -> GradientStream:
        assert grad_buckets is not None
        scale = grad_buckets.load_item(tail_entry) / tail_total
        scale = rows.to_working_precision(where(tail_total.equals(0.0), 0.0, scale))
        for entry, index in _iter_selected_classes(rows, indices):
            derivative = transform.shift_logit(rows.load_at_column(logits, index)).cap_derivative
            gradient = rows.to_working_precision(grad_buckets.load_item(entry) * derivative)
            workspace.array.store_item([tail_slot, 0, index], -masked)
            workspace.array.store_item([weight_slot, 0, index], gradient)

        def compute_gradient(column: Value) -> list[Value]:
            weight = workspace.load_vector(weight_slot, column)
            is_selected = workspace.load_vector(tail_slot, column).equals(math.inf)
            return [where(is_selected, weight, weight * scale)]

        return compute_gradient

    is_valid = invalid_count.get()[0].equals(0)
    return RowResult([where(is_valid, transform.row_max, math.nan)], is_valid, prepare_gradient)


def _compute_buckets_and_top_class(context: RowContext, logits: Array, *arrays: Array) -> RowResult:
    result = _compute_buckets(context, logits, *arrays)
    row_max = context.rows.to_working_precision(result.values[0])
    return result._replace(
        values=[*result.values, *find_first_matches(context.rows, [logits], [row_max])]
    )


BUCKETS = RowMeasure(_compute_buckets, requires_workspace=True)
"""Of (logits, indices, buckets) and, for a gradient, the float64 gradient by the buckets."""

BUCKETS_AND_TOP_CLASS = RowMeasure(_compute_buckets_and_top_class, 2, requires_workspace=True)
"""As `BUCKETS`, with the first class of the largest logit as a second value."""
