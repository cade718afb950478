"""Excel and OpenDocument workbooks."""

import datetime
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy import zipfile
lazy from xml.etree import ElementTree

import polars as pl

from ..._core.column_names import format_name_suggestions
from ..._core.extras import import_optional
from .dataframes import Labels
from .files import Chunks, File
from .layout import count_preamble_rows, count_sample_rows, detect_layout
from .options import format_option_hint
from .row_filter import RowFilter

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type _CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first cell and of the last one."""


def _format_cell(value: Any) -> str:
    """Return text that parses back to the cell's exact value."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return str(value) if value.days else f"0 days {value}"
    return "" if value is None else str(value)


def _format_column(values: Sequence[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types == {float}:
        text = pl.Series(values, dtype=pl.Float64).cast(pl.String).str.strip_suffix(".0")
    elif types in ({str}, {bool}, {datetime.date}):
        text = pl.Series(values).cast(pl.String)
    else:
        text = pl.Series(list(map(_format_cell, values)), dtype=pl.String)
    return text.fill_null("")


def _find_last_value(row: Sequence[Any]) -> int:
    """Return the index of the last cell that is not empty."""
    return max((index for index, cell in enumerate(row) if cell is not None), default=0)


def _read_ods_merged_ranges(path: Path, sheet_name: str) -> list[_CellRange]:
    """Return the merged ranges of an OpenDocument sheet, which calamine does not read."""

    def get_count(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{name}", 1))

    ranges, top, is_selected = [], 0, False
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as stream:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if (event, element.tag) == ("start", f"{_ODS_TABLE}table"):
                top, is_selected = 0, element.get(f"{_ODS_TABLE}name") == sheet_name
            elif (event, element.tag) == ("end", f"{_ODS_TABLE}table-row"):
                left = 0
                for cell in element if is_selected else ():
                    height, width = (get_count(cell, f"{x}-spanned") for x in ("rows", "columns"))
                    if height * width > 1:
                        ranges.append(((top, left), (top + height - 1, left + width - 1)))
                    left += get_count(cell, "columns-repeated")
                top += get_count(element, "rows-repeated")
                element.clear()
    return ranges


def _fill_merged_cells(
    rows: list[list[Any]], ranges: list[_CellRange], first_column: int, data_start: int | None
) -> None:
    """Copy each merged range's value down its rows, and among the data across its columns too."""
    for (top, left), (bottom, right) in ranges:
        if top >= len(rows) or left >= len(rows[top]):
            continue
        value, width = rows[top][left], len(rows[top])
        # A range across the whole table is a title or a footnote, not a value of every column.
        is_data = data_start is not None and top >= data_start and left > first_column
        stop = min(right + 1, width) if is_data else left + 1
        for row in rows[top : bottom + 1]:
            row[left:stop] = [value] * (stop - left)


@dataclass
class SpreadsheetFile(File):
    """One worksheet, read whole into `cells` and typed like delimited text."""

    is_text = True
    cells: dict[str, Labels] | None = None

    def _select_sheet(self, calamine: Any, workbook: Any, is_ods: bool) -> Any:
        sheets = [x for x in workbook.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
        names, requested = [x.name for x in sheets], self.options.sheet
        if requested is None:
            matches = [x.name for x in sheets if x.visible == calamine.SheetVisibleEnum.Visible]
        else:
            by_name = [x for x in names if x.casefold() == str(requested).casefold()]
            by_position = [x for k, x in enumerate(names, 1) if str(k) == str(requested)]
            matches = (
                by_name + by_position if isinstance(requested, str) else by_position + by_name
            )[:1]
            if not matches:
                suggestions = format_name_suggestions(str(requested), names)
                raise ValueError(f"{self.title} has no sheet {requested!r}; {suggestions}")
        loaded = (workbook.get_sheet_by_name(x, load_merged_cells=not is_ods) for x in matches)
        sheet = max(loaded, key=lambda x: x.height * x.width, default=None)
        if sheet is not None and requested is None and len(names) > 1:
            self.notes.append(
                f"read only {sheet.name!r}, the largest visible sheet; for another, set "
                + format_option_hint("sheet", "NAME")
            )
        return sheet

    def _read_schema(self) -> None:
        calamine = import_optional("python_calamine", "excel")
        with self.path.open("rb") as stream:
            is_ods = b"opendocument" in stream.read(128)
        with self.path.open("rb") as stream, calamine.load_workbook(stream) as workbook:
            sheet = self._select_sheet(calamine, workbook, is_ods)
        if sheet is None or not sheet.height:
            return
        rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        header_line, left = self.options.get_header_line(), sheet.start[1]
        ranges = (
            _read_ods_merged_ranges(self.path, sheet.name) if is_ods else sheet.merged_cell_ranges
        )
        _fill_merged_cells(rows, ranges, left, None)
        start = header_line - 1 if header_line else count_preamble_rows(rows, [_find_last_value])
        stop = max(start, sheet.start[0]) + count_sample_rows(sheet.width)
        sample = [[_format_cell(cell).strip() for cell in row[left:]] for row in rows[:stop]]
        layout = detect_layout(
            sample, header_line, max(start, 0 if header_line else sheet.start[0])
        )
        if layout is None:
            return
        _fill_merged_cells(rows, ranges, left, layout.start)
        names = layout.make_column_names()
        values = itertools.islice(zip(*rows[layout.start :], strict=True), left, None)
        columns = [Labels(_format_column(x)) for x in values]
        row_filter = RowFilter(layout)
        if columns:
            self.cells = dict(
                zip(names, row_filter.filter_rows(columns, is_last=True), strict=True)
            )
        self.notes += [*layout.notes, *row_filter.get_notes()]
        self.schema = dict.fromkeys(names, pl.String())

    def _read_chunks(self, names: Sequence[str]) -> Chunks:
        if self.cells is not None:
            yield {name: self.cells[name] for name in names}, 1.0
