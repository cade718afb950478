"""The base class of all reports: rows by name, conversions, a plot and an HTML page."""

import dataclasses
import datetime
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

lazy import pandas as pd
lazy import polars as pl

from .._core.column_names import resolve_column_name
from .._core.extras import import_optional
from .._core.files import write_text
from .charts import Chart
from .figures import get_or_create_axes
from .table import Tabular, TextTable
from .text import truncate_text
lazy from .page import render_page


def _get_exported_fields(dataclass: Any) -> list[str]:
    return [x.name for x in dataclasses.fields(dataclass) if x.repr and not x.name.startswith("_")]


def to_builtin_types(value: Any) -> Any:
    """Convert to JSON-compatible types, omitting private and `repr=False` dataclass fields."""
    if value is None or isinstance(value, str | float | int):
        return value
    if isinstance(value, Sequence):
        return [to_builtin_types(item) for item in value]
    if isinstance(value, Mapping):
        return {key: to_builtin_types(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {x: to_builtin_types(getattr(value, x)) for x in _get_exported_fields(value)}
    return value.isoformat() if isinstance(value, datetime.date) else value


def format_number(value: float | None, digits: int = 3) -> str:
    """Format `value` with `digits` decimals, and None as an empty cell."""
    return "" if value is None else f"{value:.{digits}f}"


def format_p_value(value: float | None) -> str:
    """Format a p-value with three decimals, and None as an empty cell."""
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def group_notes_by_column(rows: Sequence[Any]) -> list[str]:
    """List each distinct note once, prefixed with the names of the rows that have it."""
    names: dict[str, dict[str, None]] = {}
    for row in rows:
        for note in row.notes:
            names.setdefault(note, {})[truncate_text(row.name, 40)] = None
    return [f"{', '.join(columns)}: {note}" for note, columns in names.items()]


class Report[Row](Tabular):
    """A collection of named rows: `report["name"]` is one row, and iteration yields all.

    The defaults suit a dataclass whose `columns` field holds dataclasses of type `row_type`.
    Other reports override `_iter_named_rows` and `_to_columns`.
    """

    row_type: ClassVar[Any]

    def _iter_named_rows(self) -> Iterator[tuple[str, Row]]:
        return ((row.name, row) for row in self.columns)  # type: ignore[attr-defined]

    def _to_columns(self) -> dict[str, list[Any]]:
        """Return the contents of the data frame, by column name."""
        rows, names = list(self), _get_exported_fields(self.row_type)
        return {name: [to_builtin_types(getattr(row, name)) for row in rows] for name in names}

    def _build_charts(self) -> Sequence[Chart]:
        """Return the charts of the HTML page. `plot` draws the first."""
        return ()

    def _get_page_tables(self) -> Sequence[TextTable]:
        """Return the tables of the HTML page. The first gives the page its title."""
        return [self.table()]

    def _get_page_settings(self) -> Mapping[str, str]:
        """Return the inputs and options that the HTML page lists under its title."""
        return {}

    def __getitem__(self, name: object) -> Row:
        rows: dict[str, Row] = {}
        for row_name, row in self._iter_named_rows():
            rows.setdefault(row_name, row)
        try:
            return rows[resolve_column_name(name, list(rows), "the name")]
        except ValueError as error:
            raise KeyError(str(error).replace("a column", "in the report")) from None

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self._iter_named_rows())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(row_name == str(name) for row_name, _ in self._iter_named_rows())

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to built-in types, as `--json` prints it.

        Returns:
            A dict with a key for each field of the report.

        Examples:
            >>> import infobits as ib
            >>> ib.profile({"x": ["a", "b"]}).to_dict()["columns"][0]["entropy"]
            1.0
        """
        return to_builtin_types(self)

    def to_pandas(self) -> Any:
        """Convert the rows to a pandas DataFrame.

        Returns:
            A frame with a row for each row of the report.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import infobits as ib
            >>> ib.profile({"x": ["a", "b"]}).to_pandas()["name"].tolist()
            ['x']
        """
        return pd.DataFrame(self._to_columns())

    def to_polars(self) -> Any:
        """Convert the rows to a Polars DataFrame.

        Returns:
            A frame with a row for each row of the report.

        Examples:
            >>> import infobits as ib
            >>> ib.profile({"x": ["a", "b"]}).to_polars()["name"].to_list()
            ['x']
        """
        columns = self._to_columns()
        overrides = {"notes": pl.List(pl.String)} if "notes" in columns else None
        return pl.DataFrame(columns, schema_overrides=overrides, strict=False)

    def plot(self, ax: Any = None) -> Any:
        """Draw the report's main chart with Matplotlib.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The Matplotlib axes.

        Raises:
            ImportError: Matplotlib is not installed.

        Examples:
            >>> import infobits as ib
            >>> ib.profile({"x": ["a", "b"]}).plot().get_xlabel()
            'bits'
        """
        chart = self._build_charts()[0]
        return chart.draw(get_or_create_axes(ax, *chart.size))

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Render a self-contained HTML page with the report's tables and charts.

        Args:
            path: A file to write the page to, atomically.

        Returns:
            The page's source.

        Raises:
            ImportError: Matplotlib is not installed.
            OSError: `path` cannot be written.

        Examples:
            >>> import infobits as ib
            >>> ib.profile({"x": ["a", "b"]}).to_html()[:15]
            '<!doctype html>'
        """
        import_optional("matplotlib", "plot")
        html = render_page(self._get_page_tables(), self._build_charts(), self._get_page_settings())
        if path is not None:
            write_text(path, html)
        return html
