"""The result of `select`."""

from dataclasses import dataclass
from typing import Any

from ..._render.charts import BarChart
from ..._render.report import Report, format_number, group_notes_by_column
from ..._render.table import TextTable
from ..._render.text import truncate_text
from ..profile.report import (
    ERROR_LEGEND,
    ColumnProfile,
    collect_target_notes,
    format_leakage_notes,
    format_target,
)


@dataclass(frozen=True, kw_only=True)
class Pick:
    """One selected column.

    Attributes:
        name: The column's name.
        kind: "label", "number" or "date".
        adds: Its information about the target, given all earlier picks.
        stderr: The standard error of `adds`, widened to allow for likely bias.
        interval: A 95% confidence interval for `adds`.
        p_value: For adding nothing, corrected for the number of candidates.
        total: The sum of `adds` so far.
        alone: Its information about the target on its own, as `profile` gives it.
        leakage: Whether it predicts the target so well that it is probably derived from it.
        notes: What to know about the column, in words.

    Examples:
        >>> import infobits as ib
        >>> pick = ib.select({"x": [0, 1] * 20, "y": ["a", "b"] * 20}, "y", 1)["x"]
        >>> pick.adds, pick.leakage
        (1.0, True)
    """

    name: str
    kind: str
    adds: float
    stderr: float
    interval: tuple[float, float]
    p_value: float
    total: float
    alone: float
    leakage: bool
    notes: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Selection(Report[Pick]):
    """The result of `select`. `selection["name"]` is the `Pick` of one column.

    Attributes:
        selected: The names of the selected columns, in the order of selection.
        columns: Their rows, in the same order.
        target: The target's profile.
        method: The selection criterion.
        rows: The rows used, counting each as often as a whole-number weight says.
        rows_left_out: The rows without a value of the target.
        unit: The unit of information.
        notes: What to know about the table and the search, in words.

    Examples:
        >>> import infobits as ib
        >>> ib.select({"x": [0, 1] * 20, "y": ["a", "b"] * 20}, "y", "auto").selected
        ['x']
    """

    selected: list[str]
    columns: tuple[Pick, ...]
    target: ColumnProfile
    method: str
    rows: int
    rows_left_out: int
    unit: str
    notes: tuple[str, ...]

    row_type = Pick

    def table(self) -> TextTable:
        """Return the formatted cells that the report prints."""
        rows = [
            [
                pick.name,
                pick.kind,
                f"{format_number(pick.adds)} ±{format_number(pick.stderr)}",
                format_number(pick.total),
                format_number(pick.alone),
            ]
            for pick in self.columns
        ]
        notes = [
            *self.notes,
            *collect_target_notes(self.target, self.rows_left_out),
            *group_notes_by_column(self.columns),
            *format_leakage_notes(self.columns),
            ERROR_LEGEND,
        ]
        title = f"Columns for {format_target(self.target, self.unit)}, from {self.rows:,} rows"
        return TextTable(title, ["column", "kind", "adds", "total", "alone"], rows, notes, (0, 1))

    def _build_charts(self) -> list[Any]:
        title = f"What each pick adds about {truncate_text(self.target.name)}, with 95% intervals"
        values, intervals = [x.adds for x in self.columns], [x.interval for x in self.columns]
        return [BarChart(title, self.unit, self.selected, values, intervals=intervals)]
