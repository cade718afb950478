"""The loop over rows, on which the kernels of probabilities, logits and distributions are built.

Arrays have three axes: two of rows, which broadcast, and one of columns. A vector lies either along
one row or, for short rows and column-major data, across adjacent rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .control_flow import MutableVariables, emit_range
from .memory import Array, Number
from .values import F32, F64, I32, I64, LANES, Value, maximum, minimum, where
from .vector_math import two_sum

_STEPS = 16  # vectors added in sequence before their sum joins a wider total
_MIN_PREFETCH_BYTES, _MAX_PREFETCH_BYTES = 4096, 1 << 20

type Stream = Callable[[Value], Value]
"""Returns the vector at a column."""

type Terms = Callable[[Value], Sequence[Value]]
type Merge = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]


def merge_sums(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Add two lists of partial results."""
    return [x + y for x, y in zip(a, b, strict=True)]


def merge_maxima(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Take the elementwise maxima of two lists of partial results."""
    return [maximum(x, y) for x, y in zip(a, b, strict=True)]


class Layout(NamedTuple):
    """The vectors of a kernel.

    Attributes:
        use_float32: Whether they hold float32 rather than float64.
        across_rows: Whether a vector has a lane for each of several rows, or lies along one.
        double_width: Whether a vector is two registers, which hides the latency of each.
    """

    use_float32: bool
    across_rows: bool = False
    double_width: bool = False

    @property
    def lanes(self) -> int:
        """The number of elements in a vector."""
        return LANES << self.use_float32 << self.double_width

    @property
    def rows_per_vector(self) -> int:
        """The step of the loop over rows."""
        return self.lanes if self.across_rows else 1


class Rows:
    """One row with vectors along it or, if `across_rows`, as many rows as a vector has lanes.

    A per-row value is a scalar in the first case and a vector in the second. Readers and writers
    must be made before the loops that use them.
    """

    def __init__(self, layout: Layout, first: Array, outer: Value, row: Value) -> None:
        self.element = F32 if layout.use_float32 else F64
        self.lanes, self.across_rows = layout.lanes, layout.across_rows
        self.outer, self.row = outer, row
        self.remaining_rows, self.column_count = first.shape[1] - row, first.shape[2]
        self._axis = 1 if self.across_rows else 2
        self._inputs: list[Array] = []
        self._is_contiguous = self.remaining_rows >= (self.lanes if self.across_rows else 0)
        self._in_fast_loop = False  # whether the loop being traced has full, contiguous vectors

    def make_constant(self, number: float) -> Value:
        """Return a vector of the working precision with `number` in every lane."""
        return self.row.wrap_instruction(self.element(number)).splat(self.lanes)

    def to_working_precision(self, value: Value) -> Value:
        """Convert a float to the precision of the vectors."""
        return value.to_precision(self.element)

    def broadcast_row_value(self, value: Value) -> Value:
        """Convert a per-row value to a vector."""
        return value if self.across_rows else value.splat(self.lanes)

    def _locate_vector(self, column: Value | int) -> tuple[list[Value | int], int, Value]:
        """Return the index, axis and remaining length of the vector at `column`."""
        count = self.remaining_rows if self.across_rows else self.column_count - column
        return [self.outer, self.row, column], self._axis, count

    def iterate_columns(
        self, start: Value | int, stop: Value, has_fast_loop: bool = True
    ) -> Iterator[Value]:
        """Emit a fast loop over the full, contiguous vectors, and a general one over the rest."""
        step = 1 if self.across_rows else self.lanes
        if has_fast_loop:
            split = start + where(self._is_contiguous, (stop - start) & -step, 0)
            self._in_fast_loop = True
            yield from emit_range(start, split, step)
            self._in_fast_loop, start = False, split
        yield from emit_range(start, stop, step)

    def _add_input(self, array: Array) -> None:
        self._is_contiguous &= array.is_contiguous(self._axis)
        if array not in self._inputs:
            self._inputs.append(array)

    def make_reader(self, array: Array, fill: float = -math.inf) -> Stream:
        """Make a reader of `array` in the working precision, padded with `fill`."""
        self._add_input(array)
        padding = self.make_constant(fill)
        return lambda column: array.load_vector(
            *self._locate_vector(column), padding, self._in_fast_loop
        )

    def make_number_reader(self, array: Array) -> Callable[[Value], Number]:
        """Make a reader of `array` that loses no digit of any dtype, padded with zeros."""
        self._add_input(array)
        return lambda column: array.load_number(
            *self._locate_vector(column), self.lanes, self._in_fast_loop
        )

    def make_broadcast_reader(self, array: Array) -> Stream:
        """Make a reader of an array that is often broadcast, and so need not be contiguous."""
        return lambda column: self.to_working_precision(
            array.load_number(*self._locate_vector(column), self.lanes).high
        )

    def make_writer(self, array: Array) -> Callable[[Value, Value], None]:
        """Make a writer of a vector at a column of `array`."""
        self._is_contiguous &= array.is_contiguous(self._axis)
        return lambda column, vector: array.store_rounded(
            *self._locate_vector(column), vector, self._in_fast_loop
        )

    def to_working_integers(self, numbers: Value) -> Value:
        """Convert integers to the width of the working floats, with which they share masks."""
        return numbers if self.element == F64 else numbers.cast("trunc", I32)

    def get_column_indices(self, column: Value) -> Value:
        """Return the column of each lane."""
        start = self.to_working_integers(column).splat(self.lanes)
        return start if self.across_rows else start + start.make_lane_indices(self.lanes)

    def read_row_value(self, array: Array, field: int = 0) -> Value:
        """Read a field of a per-row array as float64. Lanes past the last row are 0."""
        if not self.across_rows:
            return array.load_item([self.outer, self.row, field])
        return array.load_number(*self._locate_vector(field), self.lanes).high

    def write_row_value(self, array: Array, field: int, value: Value) -> None:
        """Write a field of a per-row array."""
        if self.across_rows:
            array.store_rounded(*self._locate_vector(field), value)
        else:
            array.store_item([self.outer, self.row, field], value)

    def read_target_classes(self, targets: Array) -> tuple[Value, Value]:
        """Return the row's target as a safe column index, and whether it was in range."""
        target = self.read_row_value(targets)
        valid = (target >= 0.0) & (target < self.column_count.cast("sitofp", F64))
        return where(valid, target, 0.0).cast("fptosi", I64), valid

    def load_at_column(self, array: Array, column: Value) -> Value:
        """Load each row's element at its own `column`, as a float64."""
        if not self.across_rows:
            return array.load_item([self.outer, self.row, column])
        rows = (self.row + minimum(self.remaining_rows - 1, lane) for lane in range(self.lanes))
        return array.load_items(
            [[self.outer, row, column.get_lane(k)] for k, row in enumerate(rows)]
        )

    def reduce_lanes(self, merge: Merge, state: Sequence[Value]) -> Sequence[Value]:
        """Merge the lanes that belong to one row into per-row values."""
        if self.across_rows:
            return state
        while (lanes := state[0].lanes) > 1:
            halves = list(range(lanes // 2)), list(range(lanes // 2, lanes))
            state = merge(*([x.shuffle_lanes(half) for x in state] for half in halves))
        return [x.get_lane(0) for x in state]

    def compute_maxima(self, terms: Terms, start: Sequence[Value]) -> Sequence[Value]:
        """Return the maximum of each term over the row, ignoring NaN."""
        state = MutableVariables(start)
        for column in self.iterate_columns(0, self.column_count):
            state.set(merge_maxima(terms(column), state.get()))
        return self.reduce_lanes(merge_maxima, state.get())

    def compute_sums(self, terms: Terms, width: int) -> Sequence[Value]:
        """Sum each of `width` terms over the row in float64, while prefetching the next rows."""
        zeros = [self.make_constant(0.0)] * width
        totals, errors = (
            MutableVariables([zero.to_precision(F64) for zero in zeros]) for _ in range(2)
        )
        block_size = _STEPS if self.across_rows else _STEPS * self.lanes
        for start in emit_range(0, self.column_count, block_size):
            stop = minimum(start + block_size, self.column_count)
            state = MutableVariables(zeros)
            for column in self.iterate_columns(start, stop):
                self.prefetch_inputs(column)
                state.set(merge_sums(state.get(), terms(column)))
            if self.element == F32:
                totals.set(merge_sums(totals.get(), [x.to_precision(F64) for x in state.get()]))
            else:
                exact = list(map(two_sum, totals.get(), state.get(), strict=False))
                totals.set([total for total, _ in exact])
                errors.set(merge_sums(errors.get(), [error for _, error in exact]))
        pairs = zip(totals.get(), errors.get(), strict=True)
        return self.reduce_lanes(
            merge_sums, [x + where(error.equals(error), error, 0.0) for x, error in pairs]
        )

    def prefetch_inputs(self, column: Value, next_row: bool = True) -> None:
        """Prefetch what the readers reach later in this row or, if `next_row`, in the next one."""
        for array in self._inputs:
            stride = array.strides[1]
            distance: Value | int = _MIN_PREFETCH_BYTES // 2
            if self.across_rows:  # short rows are consecutive: fetch one line of them at each step
                distance = 256 if self._in_fast_loop else _MIN_PREFETCH_BYTES + column * 64
            elif next_row:
                is_near = (stride > _MIN_PREFETCH_BYTES) & (stride <= _MAX_PREFETCH_BYTES)
                distance = where(is_near, stride, _MIN_PREFETCH_BYTES)
            for line in range(0, self.lanes * array.dtype.itemsize, 64):
                array.prefetch_line([self.outer, self.row, column], distance + line)

    def fill_rows(self, array: Array, stream: Stream) -> None:
        """Write `stream` to every column of `array`."""
        write = self.make_writer(array)
        for column in self.iterate_columns(0, self.column_count):
            write(column, stream(column))
