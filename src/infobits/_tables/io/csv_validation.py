"""Check that every line of delimited text is one record, or part of a real multi-line cell.

PyArrow accepts malformed quoting and reports no line numbers. A vectorized test shows that most
files have no such quoting, and the strict `csv` module reads the others.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .csv_dialect import NO_SEPARATOR, Dialect, csv_parser
from .files import RecordError
from .options import format_option_hint
from .parsers import is_value_like

QUOTE_HINT = "if quotation marks are ordinary text, set " + format_option_hint("quote", "none")
_NEWLINE = ord("\n")
_MULTILINE_SAMPLE_SIZE = 200


def count_multiline_separators(blocks: Iterable[bytes], dialect: Dialect) -> float:
    """Find the most separators in any quoted cell with a line break, in blocks of whole lines.

    Returns:
        That number, −1 if there is no such cell, or infinity if a quote breaks RFC 4180.
    """
    quote, separator = ord(dialect.quote), ord(dialect.separator)
    is_delimiter = np.isin(np.arange(256), [quote, separator, _NEWLINE])
    open_cell, max_count = b"", -1
    for block in blocks:
        if len(open_cell) > len(block):
            return math.inf
        data = np.frombuffer(b"".join([b"\n", open_cell, block, b"\n"]), np.uint8)
        quotes = np.flatnonzero(data == quote)
        # The byte before each opening quote, and after each closing one.
        neighbors = data.take(quotes + np.tile([-1, 1], len(quotes))[: len(quotes)])
        if not is_delimiter.take(neighbors).all():
            return math.inf
        bounds = quotes[neighbors != quote]  # a doubled quote is inside its cell
        open_cell = data[bounds[-1] : -1].tobytes() if len(bounds) % 2 else b""
        ends = np.searchsorted(bounds, np.flatnonzero(data == _NEWLINE))
        if (ends := ends[(ends % 2 == 1) & (ends < len(bounds))]).size:
            ranks = np.searchsorted(np.flatnonzero(data == separator), bounds[[ends - 1, ends]])
            max_count = max(max_count, int((ranks[1] - ranks[0]).max()))
    return math.inf if open_cell else max_count


class Record(NamedTuple):
    """The one-based first line of a record, its number of lines, and at most one cell a column."""

    line: int
    line_count: int
    cells: list[str]


def _fit_cells(cells: list[str], line: int, dialect: Dialect, width: int) -> list[str]:
    """Remove surplus cells that are empty or part of a comment, and reject any others."""
    if cells and cells[0].startswith("#"):
        return cells if len(cells) < width else cells[:1]
    if any(map(str.strip, cells[width:])):
        advice = f"quote any cell that holds {dialect.separator.replace(NO_SEPARATOR, ',')!r}"
    elif dialect.is_aligned and 1 < len(cells) < width and any(map(is_value_like, cells)):
        advice = "write NA for a missing value"
    else:
        return cells[:width]
    cause = f"has {len(cells)} cells and the header has {width}"
    raise RecordError(line, f"{cause}; {advice}, or set --header or --separator")


def iter_records(
    lines: Iterable[str], skipped_count: int, dialect: Dialect, width: int
) -> Iterator[Record]:
    """Parse `lines` with the `csv` module, except for the first `skipped_count`.

    Raises:
        RecordError: A record has too many cells, or an unpaired quote.
    """
    reader = dialect.make_reader(itertools.islice(lines, skipped_count, None))
    line = skipped_count + 1
    try:
        for cells in reader:
            line_count = skipped_count + reader.line_num + 1 - line
            if not dialect.is_strict and (line_count > 1 or "".join(cells).endswith("\n")):
                raise csv_parser.Error
            fitted = cells if len(cells) == width else _fit_cells(cells, line, dialect, width)
            yield Record(line, line_count, fitted)
            line += line_count
    except csv_parser.Error:
        advice = f"quote the whole cell and double each mark inside it, or {QUOTE_HINT}"
        raise RecordError(line, f"has an unpaired quotation mark; {advice}") from None


def _split_swallowed_rows(cells: Sequence[str], separator: str, width: int) -> list[list[str]]:
    """Return the lines of a multi-line record as rows if most look like rows, or else [].

    A line looks like a row if it is as wide as the table, or starts with a value as `cells` does.
    """
    lines = [line.split(separator) for line in separator.join(cells).split("\n") if line]
    has_value = is_value_like(cells[0])
    rows = [x for x in lines if len(x) == width or (has_value and x[1:] and is_value_like(x[0]))]
    return rows if len(lines) > 1 and 2 * len(rows) > len(lines) else []


def _are_certainly_rows(rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Return whether lines as wide as the table are records, and not, say, a postal address."""
    if len(rows[0]) == 1:
        return len(rows) >= 10
    has_typed_column = any(all(map(is_value_like, x)) for x in zip(*rows[:20], strict=False))
    return separator == "\t" or has_typed_column or len(rows) >= 5


def _check_multiline_cells(records: Iterable[Record], dialect: Dialect, width: int) -> list[str]:
    """Reject a quoted cell that holds rows, or return a note on one that may."""
    first_suspects: dict[bool, Record] = {}  # by whether its lines are certainly rows
    suspect_count = multiline_count = 0
    for record in records:
        multiline_count += 1
        if rows := _split_swallowed_rows(record.cells, dialect.separator, width):
            suspect_count += 1
            first_suspects.setdefault(_are_certainly_rows(rows, dialect.separator), record)
    # Other multi-line cells show that the file's writer does quote line breaks.
    if 2 * suspect_count <= multiline_count:
        return []
    line, line_count, _ = first_suspects[max(first_suspects)]
    cause = f"opens a quoted cell that spans {line_count:,} lines, which look like rows"
    if max(first_suspects):
        raise RecordError(line, f"{cause}; {QUOTE_HINT}, or else --quote '{dialect.quote}'")
    return [f"line {line:,} {cause}; {QUOTE_HINT}"]


def select_quoting(
    read_records: Callable[[Dialect], Iterable[Record]],
    sample: Sequence[str],
    dialect: Dialect,
    width: int,
    is_fixed: bool,
    is_regular: bool,
) -> tuple[Dialect, list[str]]:
    """Find the first quoting convention that is valid for a whole file.

    Args:
        read_records: Parses the file in a dialect.
        sample: Its first lines.
        dialect: Their dialect.
        width: The number of columns.
        is_fixed: Whether the `quote` option is set, so that a cell may hold what looks like rows.
        is_regular: Whether all quotes are known to follow RFC 4180.

    Returns:
        The dialect, and notes on what it assumes.

    Raises:
        RecordError: No convention is valid. It names what standard quoting cannot read.
    """
    strict = replace(dialect, is_strict=True)
    assumptions = {strict: ""}
    if not is_fixed:
        assumptions[replace(strict, quote='\\"')] = "backslashes were read as escapes"
        pattern = re.compile(r'(^|{0})"[^"]*"({0}|$)'.format(re.escape(dialect.separator)))
        if 2 * sum(bool(pattern.search(line)) for line in sample) < len(sample):
            assumptions[replace(dialect, quote="")] = "quotation marks were read as text"
    assumptions[dialect] = "its outer quotation marks were removed"
    errors: list[RecordError] = []
    for candidate, assumption in assumptions.items():
        multiline = (x for x in read_records(candidate) if x.line_count > 1 and not is_fixed)
        # If all quotes are paired, the first such cells show whether the writer quotes line breaks.
        limit = _MULTILINE_SAMPLE_SIZE if is_regular and not errors else None
        try:
            notes = _check_multiline_cells(itertools.islice(multiline, limit), dialect, width)
        except RecordError as error:
            errors.append(error)
            continue
        if errors:
            cause = f"line {errors[0].args[0]:,} does not follow standard quoting"
            hint = QUOTE_HINT if candidate.quote else "to override, set --quote '\"'"
            notes.append(f"{cause}, so {assumption}; {hint}")
        return candidate, notes
    raise errors[0]
