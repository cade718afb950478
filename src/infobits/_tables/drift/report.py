"""The result of `drift`."""

import datetime
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np

from ..._render.charts import BarChart, Chart, PairedHistogram, Timeline, TimelineMap
from ..._render.report import (
    Report,
    format_number,
    format_p_value,
    group_notes_by_column,
)
from ..._render.table import TextTable
from ..._render.text import truncate_text
from .cells import format_time

_MAX_HISTOGRAMS, _MAX_TIMELINES, _MAX_TIMELINE_SEGMENTS = 12, 60, 6
_MAX_PRINTED_CHANGES, _MAX_PRINTED_PAIRS = 40, 10


class ChartBins(NamedTuple):
    """The names of a column's bins, and both tables' fractions, with shape (2, bins)."""

    names: list[str]
    fractions: np.ndarray


@dataclass(frozen=True)
class ColumnDrift:
    """One column, in one segment and window. An added, dropped or retyped one has no measures.

    Attributes:
        name: The column's name.
        kind: "label", "number", "date" or "empty".
        js_divergence: The observed Jensen-Shannon divergence from the reference.
        by_chance: The divergence to expect without a change, including ordinary variation.
        psi: The population stability index, with half a row added to each bin that either uses.
        p_value: For no change, before the multiple-testing correction.
        drifted: Whether it changed significantly, or was dropped or retyped.
        notes: What changed, and what else to know.
        segment: The value of `by`, as text.
        window: The start of the window, in UTC.
        since: The start of the window in which a flagged change began.
        sequence: Whether it is an identifier or timestamp that continues the reference's.
        importance: Its mutual information with `target` in the reference.
        reference_median: The median of a numeric column in the reference.
        current_median: Its median in the current table.
        reference_range: Its minimum and maximum in the reference.
        current_range: Its minimum and maximum in the current table.

    Examples:
        >>> import infobits as ib
        >>> row = ib.drift({"x": [1, 2, 3] * 50}, {"x": [10, 20, 30] * 50})["x"]
        >>> row.drifted, row.reference_median, row.current_median, row.current_range
        (True, 2.0, 20.0, (10.0, 30.0))
    """

    name: str
    kind: str
    js_divergence: float | None = None
    by_chance: float | None = None
    psi: float | None = None
    p_value: float | None = None
    drifted: bool = False
    notes: tuple[str, ...] = ()
    segment: str | None = None
    window: datetime.datetime | int | None = None
    since: datetime.datetime | int | None = None
    sequence: bool = False
    importance: float | None = None
    reference_median: float | None = None
    current_median: float | None = None
    reference_range: tuple[float, float] | None = None
    current_range: tuple[float, float] | None = None
    shown: Callable[[], ChartBins | None] | None = field(default=None, repr=False, compare=False)

    @property
    def excess(self) -> float:
        """The divergence beyond chance, or inf for a column that could not be compared."""
        if self.js_divergence is None or self.by_chance is None:
            return math.inf
        return self.js_divergence - self.by_chance


@dataclass(frozen=True)
class PairDrift:
    """Two columns whose dependence changed.

    Attributes:
        first: One column's name. If either is the target, this is.
        second: The other's.
        features: The aspect of each whose correlation changed most: its rank, its distance from
            its median, whether it has one label, or whether it is missing.
        reference_correlation: That correlation in the reference.
        current_correlation: That correlation in the current table.
        p_value: For no change, corrected for the number of pairs.

    Examples:
        >>> import infobits as ib
        >>> x = [1, 2, 3, 4] * 100
        >>> (pair,) = ib.drift({"x": x, "y": x}, {"x": x, "y": [5 - v for v in x]}).joint.pairs
        >>> pair.reference_correlation, pair.current_correlation
        (1.0, -1.0)
    """

    first: str
    second: str
    features: tuple[str, str]
    reference_correlation: float
    current_correlation: float
    p_value: float


@dataclass(frozen=True)
class JointDrift:
    """The test for a change in the dependence between columns, as after a broken join.

    Attributes:
        drifted: Whether the dependence of any pair changed significantly.
        p_value: For no change in any pair, or None if no pair could be tested.
        pairs: The pairs that changed, the most significant first.

    Examples:
        >>> import infobits as ib
        >>> x = [1, 2, 3, 4] * 100
        >>> report = ib.drift({"x": x, "y": x}, {"x": x, "y": [5 - v for v in x]})
        >>> report.drifted, report.joint.drifted
        ([], True)
    """

    drifted: bool = False
    p_value: float | None = None
    pairs: tuple[PairDrift, ...] = ()


class LazyRows(Sequence[ColumnDrift]):
    """Rows that are built on first use, since a monitor may have thousands and read none."""

    def __init__(self, build_rows: Callable[[], tuple[ColumnDrift, ...]]) -> None:
        self._build_rows = build_rows

    @cached_property
    def _rows(self) -> tuple[ColumnDrift, ...]:
        return self._build_rows()

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[ColumnDrift]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._rows == tuple(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._rows,)

    def __repr__(self) -> str:
        return repr(self._rows)


def _format_location(row: ColumnDrift) -> str:
    parts = (row.name, row.segment or "", format_time(row.window))
    return ", ".join(truncate_text(part, 40) for part in parts if part)


def _group_rows[Key](
    rows: Sequence[ColumnDrift], get_key: Callable[[ColumnDrift], Key]
) -> dict[Key, list[ColumnDrift]]:
    groups: dict[Key, list[ColumnDrift]] = {}
    for row in rows:
        groups.setdefault(get_key(row), []).append(row)
    return groups


def _make_bar_chart(unit: str, rows: Sequence[ColumnDrift]) -> BarChart:
    return BarChart(
        "Jensen-Shannon divergence; a mark shows what chance would give",
        unit,
        [row.name for row in rows],
        [row.js_divergence or 0.0 for row in rows],
        marks=[row.by_chance or 0.0 for row in rows],
        muted=[not row.drifted for row in rows],
    )


def _make_timeline(name: str, unit: str, rows: Sequence[ColumnDrift]) -> Timeline:
    segments = _group_rows(rows, lambda row: row.segment or "observed")
    lines = {
        segment: sorted(
            (x.window, x.js_divergence, x.by_chance, x.drifted) for x in segments[segment]
        )
        for segment in sorted(list(segments)[:_MAX_TIMELINE_SEGMENTS])
    }
    if len(segments) > _MAX_TIMELINE_SEGMENTS:
        name += f" (the {_MAX_TIMELINE_SEGMENTS} most changed of {len(segments)} segments)"
    return Timeline(name + " (a sequence)" * rows[0].sequence, f"JS {unit}", lines)


def _make_heat_map(
    unit: str, columns: Mapping[str, Sequence[ColumnDrift]], axis: str
) -> TimelineMap:
    keys = sorted({getattr(row, axis) for rows in columns.values() for row in rows})
    indices = {key: index for index, key in enumerate(keys)}
    values = np.full((len(columns), len(keys)), np.nan)
    flags = np.zeros(values.shape, bool)
    for index, rows in enumerate(columns.values()):
        for row in rows:
            position = index, indices[getattr(row, axis)]
            if row.drifted or not row.sequence:
                values[position] = np.fmax(values[position], max(row.excess, 0))
            flags[position] |= row.drifted
    title = f"Divergence beyond chance, by column and {axis}; a dot marks drift"
    names = [format_time(key) if axis == "window" else key for key in keys]
    return TimelineMap(title, unit, list(columns), names, values, flags)


@dataclass(frozen=True, repr=False)
class Drift(Report[ColumnDrift]):
    """The result of `drift`. `report["name"]` is a column's most changed row.

    Attributes:
        drifted: The names of the columns that changed, the most changed first.
        columns: A row for each column, segment and window, in the same order.
        reference_rows: The number of rows in the reference.
        current_rows: The number of rows in the current table.
        unit: The unit of divergences, such as "bits".
        notes: What to know about the tables as a whole.
        joint: The test for a change in the dependence between columns.
        settings: The names of the inputs and the options in effect, as the HTML page lists them.

    Examples:
        >>> import infobits as ib
        >>> report = ib.drift({"x": ["a", "b"] * 100}, {"x": ["a"] * 100})
        >>> report.drifted, report.reference_rows, report.current_rows
        (['x'], 200, 100)
    """

    drifted: list[str]
    columns: Sequence[ColumnDrift]
    reference_rows: int
    current_rows: int
    unit: str
    notes: tuple[str, ...]
    joint: JointDrift = field(default_factory=JointDrift)
    settings: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    row_type = ColumnDrift

    def _to_columns(self) -> dict[str, list[Any]]:
        windows = {name: [getattr(row, name) for row in self] for name in ("window", "since")}
        return super()._to_columns() | windows

    def _select_printed_rows(self) -> tuple[list[ColumnDrift], dict[int, str], int]:
        """Select the top row of each changed column and segment, and of each other column.

        Also returns how many windows each of the former flags, by index, and how many are omitted.
        """
        series = _group_rows(self.columns, lambda row: (row.name, row.segment))
        changes = [rows for rows in series.values() if rows[0].drifted]
        limit = _MAX_PRINTED_CHANGES if "by" in self.settings else len(changes)
        printed = [rows[0] for rows in changes[:limit]]
        counts = {
            index: f"{sum(x.drifted for x in rows)}/{len(rows)}"
            for index, rows in enumerate(changes[:limit])
            if rows[0].window is not None
        }
        names = {row.name for row in printed}
        others = _group_rows([x for x in self.columns if x.name not in names], lambda x: x.name)
        return printed + [rows[0] for rows in others.values()], counts, len(changes[limit:])

    def _make_pair_table(self) -> TextTable | None:
        rows = [
            [
                *pair.features,
                f"{pair.reference_correlation:+.2f}",
                f"{pair.current_correlation:+.2f}",
                format_p_value(pair.p_value),
            ]
            for pair in self.joint.pairs[:_MAX_PRINTED_PAIRS]
        ]
        header = ["correlation of", "with", "reference", "current", "p"]
        title = "The dependence between columns changed"
        return TextTable(title, header, rows, text=(0, 1)) if rows else None

    @override
    def table(self) -> TextTable:
        rows, window_counts, omitted_count = self._select_printed_rows()
        has_cells = "by" in self.settings or "time" in self.settings
        columns = {"column": [row.name for row in rows]}
        if not has_cells:
            columns["kind"] = [row.kind for row in rows]
        if "by" in self.settings:
            columns["segment"] = [row.segment or "" for row in rows]
        if "time" in self.settings:
            columns["window"] = [format_time(row.window) for row in rows]
            columns["since"] = [format_time(row.since) for row in rows]
        columns["drifted"] = [
            window_counts.get(index, "yes" * row.drifted) for index, row in enumerate(rows)
        ]
        text_count = len(columns)
        columns[f"JS {self.unit}"] = [format_number(row.js_divergence, 4) for row in rows]
        if "time" not in self.settings:
            columns["by chance"] = [format_number(row.by_chance, 4) for row in rows]
            columns["PSI"] = [format_number(row.psi) for row in rows]
        columns["p"] = [format_p_value(row.p_value) for row in rows]
        if "target" in self.settings:
            columns["importance"] = [format_number(row.importance) for row in rows]
        notes = [*self.notes]
        if omitted_count:
            notes.append(f"{omitted_count:,} more changes are listed by to_pandas() and --json")
        located = [row for row in rows if row.drifted and has_cells]
        notes += [
            f"{_format_location(row)}: {'; '.join(row.notes)}" for row in located if row.notes
        ]
        notes += group_notes_by_column([row for row in rows if not (row.drifted and has_cells)])
        title = (
            f"{len(self.drifted)} of {len({row.name for row in rows})} columns drifted, "
            f"from {self.reference_rows:,} reference rows to {self.current_rows:,} current ones"
        )
        cells = list(zip(*columns.values(), strict=True))
        return TextTable(
            title, list(columns), cells, notes, range(text_count), self._make_pair_table()
        )

    def _get_page_tables(self) -> list[TextTable]:
        def format_summary(median: float | None, bounds: tuple[float, float] | None) -> list[str]:
            limits = "{:.6g} to {:.6g}".format(*bounds) if bounds else ""
            return ["" if median is None else f"{median:.6g}", limits]

        rows = [
            [
                _format_location(x),
                *format_summary(x.reference_median, x.reference_range),
                *format_summary(x.current_median, x.current_range),
            ]
            for x in self._select_printed_rows()[0]
            if x.reference_range or x.current_range
        ]
        header = [f"{x} {y}" for x in ("reference", "current") for y in ("median", "range")]
        summaries = TextTable("Numeric columns", ["column", *header], rows)
        return [self.table(), summaries] if rows else [self.table()]

    def _get_page_settings(self) -> Mapping[str, str]:
        return self.settings

    def _build_charts(self) -> list[Chart]:
        rows = [row for row in self.columns if row.js_divergence is not None]
        columns = _group_rows(rows, lambda row: row.name)
        charts: list[Chart] = []
        if "time" in self.settings and rows:
            charts.append(_make_heat_map(self.unit, columns, "window"))
        elif "by" in self.settings and rows:
            charts.append(_make_heat_map(self.unit, columns, "segment"))
        else:
            charts.append(_make_bar_chart(self.unit, rows))
        histogram_count = min(max(len(self.drifted), 4), _MAX_HISTOGRAMS)
        for index, (name, column_rows) in enumerate(list(columns.items())[:_MAX_TIMELINES]):
            top = column_rows[0]
            if top.window is not None:
                charts.append(_make_timeline(name, self.unit, column_rows))
            is_shown = index < histogram_count and (top.drifted or top.window is None)
            if is_shown and top.shown and (bins := top.shown()):
                charts.append(PairedHistogram(_format_location(top), *bins))
        return charts
