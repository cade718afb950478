"""Intermediate results that spare a later pass, or a later kernel, their recomputation."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from ..._jit.control_flow import emit_if
from ..._jit.memory import Array
from ..._jit.row_loop import Rows
from ..._jit.values import F64, Value

WORKSPACE_SLOTS = 6
"""The largest number of intermediate rows that a measure caches."""

STATISTIC_COUNT = 10
"""The largest number of per-row reductions that a measure saves."""


class Workspace:
    """One thread's scratch memory: slots that each hold a row, padded to whole vectors."""

    def __init__(self, rows: Rows, array: Array) -> None:
        self.array, self._rows, self._slot_count = array, rows, 0

    def allocate_slot(self) -> int:
        """Reserve a slot for the current row."""
        self._slot_count += 1
        assert self._slot_count <= WORKSPACE_SLOTS
        return self._slot_count - 1

    def _locate_vector(self, slot: int, column: Value) -> tuple[list[Value | int], int, Value]:
        lanes = self._rows.lanes
        position = column * lanes if self._rows.across_rows else column
        return [slot, 0, position], 2, column.make_constant(lanes)

    def load_vector(self, slot: int, column: Value) -> Value:
        """Read the vector at `column`."""
        fill = self._rows.make_constant(0.0)
        return self.array.load_vector(*self._locate_vector(slot, column), fill, True)

    def store_vector(self, slot: int, column: Value, vector: Value) -> None:
        """Write the vector at `column`."""
        self.array.store_rounded(*self._locate_vector(slot, column), vector, True)


class ColumnCache:
    """Carry fields of a named tuple of vectors from one pass over a row to the later ones.

    Without a workspace, they are recomputed.
    """

    def __init__(self, workspace: Workspace | None, fields: Sequence[str]) -> None:
        self._slots = (
            [(workspace, field, workspace.allocate_slot()) for field in fields] if workspace else []
        )

    def store_fields[T](self, column: Value, values: T) -> T:
        """Save the cached fields of `values`, and return `values`."""
        for workspace, field, slot in self._slots:
            workspace.store_vector(slot, column, getattr(values, field))
        return values

    def load_fields[T](self, column: Value, values: T) -> T:
        """Replace the cached fields of `values`, whose computation then becomes dead code."""
        named_tuple: Any = values
        return named_tuple._replace(
            **{field: workspace.load_vector(slot, column) for workspace, field, slot in self._slots}
        )


class RowStatistics:
    """The results of a row's reductions, which a forward kernel saves and a backward one loads."""

    def __init__(self, rows: Rows, array: Array, mode: Literal["save", "load"] | None) -> None:
        self._rows, self._array, self._mode, self._count = rows, array, mode, 0

    def compute_once(self, compute: Callable[[], Sequence[Value]], count: int) -> list[Value]:
        """Return the `count` results of `compute` as float64. When loading, it is not called."""
        rows, fields = self._rows, range(self._count, self._count + count)
        self._count += count
        assert self._count <= STATISTIC_COUNT
        if self._mode == "load":
            return [self._array.load_item([rows.outer, rows.row, field]) for field in fields]
        values = [value.to_precision(F64) for value in compute()]
        if self._mode == "save":
            with emit_if(self._array.shape[2] == STATISTIC_COUNT):  # the caller asked for them
                for field, value in zip(fields, values, strict=True):
                    rows.write_row_value(self._array, field, value)
        return values
