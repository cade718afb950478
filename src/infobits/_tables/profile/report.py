"""The result of `profile`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._render.charts import BarChart, HeatMap
from ..._render.report import Report, format_number, format_p_value, group_notes_by_column
from ..._render.table import TextTable
from ..._render.text import format_percent, truncate_text
from .breakdown import Breakdown, BreakdownSource

ERROR_LEGEND = "± is one standard error, including likely bias; twice that gives a 95% interval"

_MAX_PAGE_BREAKDOWNS = 6


@dataclass(frozen=True, kw_only=True)
class ColumnProfile:
    """One column of a `Profile`. The fields on information are None without a target.

    Attributes:
        name: The column's name.
        kind: "label", "number", "date" or "empty".
        levels: The number of distinct values, or None if they are too many to count.
        missing: The fraction of rows without a value.
        entropy: Of its observed labels or bins, with missing values as one more.
        bins: The number of quantile bins behind `entropy`, or None if values are not binned.
        mutual_information: Its bias-corrected information about the target, given any conditions.
        share: That, as a fraction of the target's entropy.
        stderr: The standard error of `mutual_information`, widened to allow for likely bias.
        interval: A 95% confidence interval for `mutual_information`.
        p_value: For independence from the target, corrected for the choice of bins.
        leakage: Whether it predicts the target so well that it is probably derived from it.
        notes: What to know about the column, in words.

    Examples:
        >>> import infobits as ib
        >>> row = ib.profile({"x": ["a", "b", None, None]})["x"]
        >>> row.kind, row.levels, row.missing, row.entropy
        ('label', 2, 0.5, 1.5)
    """

    name: str
    kind: str
    levels: int | None
    missing: float
    entropy: float
    bins: int | None
    mutual_information: float | None = None
    share: float | None = None
    stderr: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    leakage: bool | None = None
    notes: tuple[str, ...]
    _breakdown: Breakdown | BreakdownSource | None = field(default=None, repr=False, compare=False)

    @property
    def breakdown(self) -> Breakdown | None:
        """The target within each of the column's bins; None without a target, or for an ID."""
        source = self._breakdown
        return source.build_breakdown() if isinstance(source, BreakdownSource) else source


@dataclass(frozen=True)
class ColumnPair:
    """Two columns of a `Profile`, and their dependence.

    Attributes:
        first: The name of one column.
        second: The name of the other.
        mutual_information: Their bias-corrected mutual information.
        share: That, as a fraction of the smaller of their entropies.

    Examples:
        >>> import infobits as ib
        >>> ib.profile({"x": [0, 1] * 20, "y": ["a", "b"] * 20}).pairs[0].share
        1.0
    """

    first: str
    second: str
    mutual_information: float
    share: float


def format_target(target: ColumnProfile, unit: str) -> str:
    """Return the target's name and entropy, for a title."""
    bins = f" in {target.bins} bins" if target.bins else ""
    return f"{target.name} ({target.entropy:.3f} {unit}{bins})"


def collect_target_notes(target: ColumnProfile | None, rows_left_out: int) -> list[str]:
    """Return the notes on the target and on the rows that lack it."""
    if target is None:
        return []
    left_out = [f"left out {rows_left_out:,} row(s) without {target.name}"] * bool(rows_left_out)
    return [*left_out, *(f"{target.name}: {note}" for note in target.notes)]


def format_leakage_notes(rows: Sequence[Any]) -> list[str]:
    """Return a warning that names the `rows` whose `leakage` is set, if any is."""
    names = ", ".join(truncate_text(row.name, 40) for row in rows if row.leakage)
    warning = "likely target leakage; check that it is known before the target is"
    return [f"{names}: {warning}"] if names else []


@dataclass(frozen=True, repr=False)
class Profile(Report[ColumnProfile]):
    """The result of `profile`. `report["name"]` is the `ColumnProfile` of one column.

    Attributes:
        columns: The columns, the most informative first.
        target: The target's own profile, if there is a target.
        given: The names of the conditions.
        pairs: Pairs of columns, the most dependent first.
        rows: The rows used, counting each as often as a whole-number weight says.
        rows_left_out: The rows without a value of the target.
        unit: The unit of entropy and information.
        notes: What to know about the table, in words.

    Examples:
        >>> import infobits as ib
        >>> report = ib.profile({"x": [0, 1] * 20, "y": ["a", "b"] * 20}, "y")
        >>> report.rows, report["x"].share
        (40, 1.0)
    """

    columns: tuple[ColumnProfile, ...]
    target: ColumnProfile | None
    given: tuple[str, ...]
    pairs: tuple[ColumnPair, ...]
    rows: int
    rows_left_out: int
    unit: str
    notes: tuple[str, ...]

    row_type = ColumnProfile

    def _format_row(self, row: ColumnProfile) -> list[str]:
        levels = "many" if row.levels is None else f"{row.levels:,}"
        missing, entropy = format_percent(row.missing), format_number(row.entropy, 2)
        cells = [row.name, row.kind, levels, missing, entropy]
        if row.share is None:
            return [*cells, str(row.bins or "")]
        information = f"{format_number(row.mutual_information)} ±{format_number(row.stderr)}"
        return [*cells, information, f"{row.share:.0%}", format_p_value(row.p_value)]

    def table(self) -> TextTable:
        """Return the formatted cells that the report prints."""
        header = ["column", "kind", "levels", "missing", "entropy"]
        notes = [
            *self.notes,
            *collect_target_notes(self.target, self.rows_left_out),
            *group_notes_by_column(self.columns),
        ]
        if self.target:
            given = f", given {', '.join(self.given)}" if self.given else ""
            title = f"Information about {format_target(self.target, self.unit)}{given}"
            header += [self.unit, "share", "p"]
            notes += [*format_leakage_notes(self.columns), ERROR_LEGEND]
        else:
            title, header = f"Entropy in {self.unit}", [*header, "bins"]
        pair_rows = [
            [x.first, x.second, format_number(x.mutual_information), f"{x.share:.0%}"]
            for x in self.pairs[:10]
            if x.mutual_information
        ]
        pair_header = ["column", "column", self.unit, "share"]
        pairs = TextTable("Most dependent pairs", pair_header, pair_rows, (), (0, 1))
        rows, title = list(map(self._format_row, self.columns)), f"{title}, from {self.rows:,} rows"
        return TextTable(title, header, rows, notes, (0, 1), pairs if pair_rows else None)

    def get_breakdown(self, column: object) -> Breakdown:
        """Return the target within each bin of one column.

        Args:
            column: The column's name.

        Returns:
            The `breakdown` of that column's row.

        Raises:
            ValueError: There is no target, or `column` is absent, constant or an ID.

        Examples:
            >>> import infobits as ib
            >>> report = ib.profile({"x": [0, 1] * 20, "y": ["a", "b"] * 20}, "y")
            >>> [row.count for row in report.get_breakdown("x")]
            [20, 20]
        """
        try:
            row = self[column]
        except KeyError as error:
            raise ValueError(error.args[0]) from None
        if (breakdown := row.breakdown) is None:
            reason = "it is constant or an ID" if self.target else "that needs a target"
            raise ValueError(f"column {row.name!r} has no breakdown: {reason}")
        return breakdown

    def plot(self, ax: Any = None, *, column: object = None) -> Any:
        """Draw the ranking of the columns, or the breakdown of one, with Matplotlib.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            column: The name of the column whose breakdown to draw.

        Returns:
            The Matplotlib axes.

        Raises:
            ImportError: Matplotlib is not installed.
            ValueError: `column` has no breakdown.

        Examples:
            >>> import infobits as ib
            >>> report = ib.profile({"x": [0, 1] * 20, "y": ["a", "b"] * 20}, "y")
            >>> report.plot(column="x").get_title(loc="left")
            'y by x'
        """
        return super().plot(ax) if column is None else self.get_breakdown(column).plot(ax)

    def _get_leading_breakdowns(self) -> list[Breakdown]:
        rows = self.columns[:_MAX_PAGE_BREAKDOWNS]
        return [x for row in rows if row.mutual_information and (x := row.breakdown)]

    def _get_page_tables(self) -> list[TextTable]:
        return [self.table(), *(breakdown.table() for breakdown in self._get_leading_breakdowns())]

    def _build_charts(self) -> list[Any]:
        names = [row.name for row in self.columns]
        if self.target:
            values = [row.mutual_information or 0.0 for row in self.columns]
            intervals = [row.interval or (0.0, 0.0) for row in self.columns]
            title = f"Information about {truncate_text(self.target.name)}, with 95% intervals"
            charts: list[Any] = [BarChart(title, self.unit, names, values, intervals=intervals)]
        else:
            charts = [BarChart("Entropy", self.unit, names, [row.entropy for row in self.columns])]
        charts += [breakdown._build_charts()[0] for breakdown in self._get_leading_breakdowns()]
        paired = list(dict.fromkeys(name for x in self.pairs for name in (x.first, x.second)))[:24]
        shares = np.full((len(paired), len(paired)), np.nan)
        for x in self.pairs:
            if x.first in paired and x.second in paired:
                i, j = paired.index(x.first), paired.index(x.second)
                shares[i, j] = shares[j, i] = x.share
        title = "Information between columns, as a share of the smaller entropy"
        return charts + [HeatMap(title, paired, shares)] * bool(paired)
