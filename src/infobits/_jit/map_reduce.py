"""The two kernels that serve every measure: reduce each row, or map each element."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .control_flow import MutableVariables, emit_if, emit_range
from .memory import DOUBLE_DOUBLE, Array, Number
from .row_loop import Layout, Merge, Rows, merge_sums
from .tracing import TracedKernel, compile_kernel
from .values import Value, minimum

type Fields = list[Value]
"""Parameters of the current rows, such as their totals."""

type Term = Callable[[list[Number], list[Fields]], Sequence[Value]]

# Vectors added in sequence before their sum joins the result. Blocks bound the rounding error and,
# across rows, the number of streams that the CPU has to prefetch.
_STEPS_ALONG, _STEPS_ACROSS = 256, 16


@dataclass(frozen=True, eq=False)
class MapReduceSpec:
    """A term for each element, and how terms combine.

    Attributes:
        term: Takes a vector from each operand and the fields of each per-row array, and returns
            `width` vectors. All-zero operands, which pad the last vector, must give neutral terms.
        width: The number of results for each row.
        merge: Combines two lists of partial results, which are traced values or arrays.
        start: The identity of `merge`.
        row_field_counts: The number of fields in each per-row array.
        broadcasts: Whether operands are often scalars, so that no contiguous loop is generated.
        double_width: Whether the term is so cheap that the latency of `merge` limits the speed.
            Vectors across rows are always double, which halves the overhead of each row.
    """

    term: Term
    width: int = 1
    merge: Merge = merge_sums
    start: float = 0.0
    row_field_counts: tuple[int, ...] = ()
    broadcasts: bool = False
    double_width: bool = False


def _iterate_terms(
    spec: MapReduceSpec, rows: Rows, inputs: Sequence[Array], start: Value | int, stop: Value
) -> Iterator[tuple[Value, Sequence[Value]]]:
    """Emit a loop over columns, and yield each with its terms."""
    operand_count = len(inputs) - len(spec.row_field_counts)
    operands = inputs[:operand_count]
    fields = [
        [rows.broadcast_row_value(rows.read_row_value(array, field)) for field in range(count)]
        for array, count in zip(inputs[operand_count:], spec.row_field_counts, strict=True)
    ]
    is_strided = spec.broadcasts or any(x.dtype == DOUBLE_DOUBLE for x in operands)
    readers = [rows.make_number_reader(x) for x in operands]
    for column in rows.iterate_columns(start, stop, has_fast_loop=not is_strided):
        rows.prefetch_inputs(column, next_row=False)
        yield column, spec.term([read(column) for read in readers], fields)


def _emit_reduce(spec: MapReduceSpec, layout: Layout, *arrays: Array) -> None:
    *inputs, out = arrays
    column_count = inputs[0].shape[2]
    block_size = _STEPS_ACROSS if layout.across_rows else _STEPS_ALONG * layout.lanes
    for outer in emit_range(0, out.shape[0]):
        for start in emit_range(0, column_count, block_size):
            stop = minimum(start + block_size, column_count)
            for row in emit_range(0, out.shape[1], layout.rows_per_vector):
                rows = Rows(layout, inputs[0], outer, row)
                state = MutableVariables([rows.make_constant(spec.start)] * spec.width)
                for _, terms in _iterate_terms(spec, rows, inputs, start, stop):
                    state.set(spec.merge(state.get(), terms))
                results = MutableVariables(rows.reduce_lanes(spec.merge, state.get()))
                with emit_if(start > 0):
                    previous = [rows.read_row_value(out, field) for field in range(spec.width)]
                    results.set(spec.merge(previous, results.get()))
                for field, result in enumerate(results.get()):
                    rows.write_row_value(out, field, result)


def _emit_map(spec: MapReduceSpec, layout: Layout, *arrays: Array) -> None:
    *inputs, out = arrays
    for outer in emit_range(0, out.shape[0]):
        for row in emit_range(0, out.shape[1], layout.rows_per_vector):
            rows = Rows(layout, out, outer, row)
            write = rows.make_writer(out)
            for column, terms in _iterate_terms(spec, rows, inputs, 0, rows.column_count):
                write(column, terms[0] + 0.0)  # never −0


@functools.lru_cache(maxsize=4096)  # bounded, because each unpickled spec is a new key
def compile_map_reduce(
    spec: MapReduceSpec, reduce: bool, across_rows: bool, *dtypes: np.dtype
) -> TracedKernel:
    """Compile the kernel for `(*operands, *per_row_arrays, out)`, with operands of these `dtypes`.

    Arrays have two axes of rows and one of columns. `out` receives the `width` results of each
    row or, unless `reduce`, each element's first term.
    """
    layout = Layout(False, across_rows, spec.double_width or across_rows)
    body = functools.partial(_emit_reduce if reduce else _emit_map, spec, layout)
    float_dtypes = [np.dtype(np.float64)] * (len(spec.row_field_counts) + 1)
    return compile_kernel(body, [*dtypes, *float_dtypes])
