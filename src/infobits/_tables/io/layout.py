"""Where a table starts in a grid of text cells, and notes on what precedes it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..._render.text import truncate_text
from .files import RecordError
from .header_detection import Grid, Row, count_comment_rows, detect_header, find_dominant_width
from .options import format_option_hint

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _SAMPLE_CELLS = 30, 400, 1 << 15
_HEADER_HINT = "set " + format_option_hint("header", "LINE")


@dataclass
class Layout:
    """Where a table starts in a grid.

    Attributes:
        header: One cell for each column, all empty if the table has no header.
        start: Index of the first row of data.
        notes: What was skipped or assumed.
        counts_blank_rows: Whether a row of empty cells is a record rather than a spacer.
    """

    header: Row
    start: int
    notes: list[str] = field(default_factory=list)
    counts_blank_rows: bool = False

    def make_column_names(self) -> list[str]:
        """Return distinct names. A column without one is named by its position."""
        names: dict[str, None] = {}
        copy_counts: Counter[str] = Counter()
        for index, cell in enumerate(self.header):
            name = base_name = cell or format_unnamed_column(index)
            while name in names:
                copy_counts[base_name] += 1
                name = f"{base_name} ({copy_counts[base_name] + 1})"
            names[name] = None
        return list(names)


def format_unnamed_column(index: int) -> str:
    """Return the name of a column whose header cell is empty."""
    return f"(column {index + 1})"


def count_sample_rows(width: int) -> int:
    """Return the number of rows in which to search for the header of a table of this width."""
    return min(max(_SAMPLE_CELLS // max(width, 1), _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)


def count_preamble_rows[Item](
    rows: Sequence[Item], measures: Sequence[Callable[[Item], int]]
) -> int:
    """Count the rows to skip so that a sample reaches a table below a long preamble.

    Args:
        rows: The first rows, many more than a sample.
        measures: Functions that each count the cells of a row beyond the first in one way.

    Returns:
        Nearly the number of rows at most half as wide as the last ones, or 0 if they are few.
    """
    starts = []
    for measure in measures if len(rows) > _MAX_SAMPLE_ROWS // 2 else ():
        ((width, count),) = Counter(map(measure, rows[-_MIN_SAMPLE_ROWS:])).most_common(1)
        if width and count > 0.8 * _MIN_SAMPLE_ROWS:
            starts.append(next(k for k, row in enumerate(rows) if 2 * measure(row) > width))
    start = min(starts, default=0)
    return start - _MIN_SAMPLE_ROWS // 2 if start > _MAX_SAMPLE_ROWS // 2 else 0


def _describe_skipped_rows(rows: Sequence[Row], position: str) -> list[str]:
    skipped = [row for row in rows if any(row)]
    if not skipped:
        return []
    lines = f"{len(skipped):,} lines" if len(skipped) > 1 else "1 line"
    example = truncate_text(next(filter(None, skipped[0])))
    return [f"skipped {lines} {position}, from {example!r}; if that is wrong, {_HEADER_HINT}"]


def _has_missing_cells_everywhere(rows: Sequence[Row], header: Row) -> bool:
    """Return whether each named column has empty cells in rows that are not blank."""
    rows = [row for row in rows if any(row) and len(row) >= len(header)]
    indices = [k for k, name in enumerate(header) if name] or range(len(header))
    return all(any(not row[k] for row in rows) for k in indices)


def detect_layout(
    rows: Sequence[Row],
    header_line: int | None,
    preamble_count: int,
    allows_row_names: bool = False,
) -> Layout | None:
    """Find the header and the first row of data.

    Args:
        rows: The first rows of the grid.
        header_line: One-based position of the header, 0 if there is none, or None to detect it.
        preamble_count: The number of rows that are known to precede the table.
        allows_row_names: Whether a header may omit the first column, as R writes it.

    Returns:
        The layout, or None if all rows are blank.

    Raises:
        RecordError: The row at `header_line` is blank.
    """
    if header_line and not any(map(any, rows[header_line - 1 : header_line])):
        raise RecordError(header_line, "is empty, so it is no header")
    table_rows = [*[()] * preamble_count, *rows[preamble_count:]]
    if not any(map(any, table_rows)):
        return None
    if header_line is None:
        grid, index, header = detect_header(table_rows)
        # Rows of a sparse table look like titles, but only words above typed columns are one.
        while header is None and index and grid.is_sparse_record(index - 1):
            index -= 1
    else:
        index = header_line - 1 if header_line else count_comment_rows(table_rows)
        index = max(index, preamble_count)
        grid = Grid([*[()] * index, *rows[index:]])
        header = rows[index] if header_line else None
    notes = [] if header_line else _describe_skipped_rows(rows[:index], "above the table")
    start = index + (header is not None)
    width = find_dominant_width([len(row) for row in rows[start:] if row])
    if header is None:
        header = [""] * width
        if header_line is None:
            notes.append(f"found no header, so columns are named by position; or {_HEADER_HINT}")
    else:
        if header_line is None and any(grid.rows[index]) and not grid.is_certain_header(index):
            hint = format_option_hint("header", "none")
            notes.append(f"read {truncate_text(', '.join(header))!r} as the header; or set {hint}")
        if allows_row_names and grid.has_row_names(index):
            header = ["", *header]
            notes.append("the header is one cell short, so the first column holds row names")
        elif not any(any(row[len(header) :]) for row in rows[start:]):
            header = [*header, *[""] * (width - len(header))]  # the rows may end with a separator
        if header_line is None and grid.is_units_row(start):
            notes += _describe_skipped_rows([rows[start]], "below the header")
            start += 1
    counts_blank_rows = len(header) == 1 or _has_missing_cells_everywhere(rows[start:], header)
    return Layout(header, start, notes, counts_blank_rows)
