"""Detect the separator of delimited text, and the line at which its table can start."""

import csv
import importlib.util
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .header_detection import find_dominant_width
from .layout import count_preamble_rows
from .options import format_option_hint
from .parsers import is_value_like

NO_SEPARATOR = "\x1f"  # for one column whose cells contain commas
_SEPARATORS = "\t;,|"  # in order of preference: a later one is likelier to occur inside a cell
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_COMMA_NUMBER_PATTERN = re.compile(r"\W{0,2}[0-9.]+(,[0-9]+|(,[0-9]{3})+(\.[0-9]+)?)?\W{0,2}")
_ALIGNED_NUMBERS_PATTERN = re.compile(rf"{_NUMBER}(?:\s\s+{_NUMBER}){{2}}")
_SEPARATOR_HINT = "if that is wrong, set " + format_option_hint("separator", "CHARACTER")

# A second instance of the parser behind `csv`, whose limit on a cell's length is not process-wide.
_spec: Any = importlib.util.find_spec("_csv")
csv_parser: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(csv_parser)
csv_parser.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
    """How records are split into cells.

    Attributes:
        separator: The character between cells.
        quote: The quote character, prefixed with a backslash if that escapes it, or "".
        is_aligned: Whether any run of spaces and tabs is one separator.
        is_strict: Whether text after a closing quote is an error.
    """

    separator: str
    quote: str = '"'
    is_aligned: bool = False
    is_strict: bool = False

    @property
    def is_escaped(self) -> bool:
        """Whether backslashes escape quotes, separators, line breaks and themselves."""
        return len(self.quote) == 2

    def make_reader(self, lines: Iterable[str]) -> Any:
        """Return a `csv.reader`, which unlike PyArrow's knows line numbers and can be strict."""
        if self.is_aligned:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        if self.is_escaped:  # any other backslash is text, as in \N or C:\data
            pattern = re.compile(rf"(\\[{re.escape(self.quote + self.separator)}\n])|\\")
            lines = (pattern.sub(lambda match: match[1] or r"\\", line) for line in lines)
        return csv_parser.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote[-1:] or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.is_escaped else None,
            skipinitialspace=self.is_aligned or self.separator != " ",
            strict=self.is_strict,
        )


def _split_lines(lines: Sequence[str], dialect: Dialect) -> list[list[str]]:
    return [row for row in dialect.make_reader(lines) if row]


def _count_consistent_rows(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows of the dominant width, or none if most of the table is one column."""
    widths = [len(row) for row in rows]
    width = find_dominant_width([x for x in widths if x > 1])
    if not width:
        return 0
    table_widths = widths[widths.index(width) :]
    is_table = 2 * sum(x > 1 for x in table_widths) >= len(table_widths)
    count = widths.count(width)
    return count if is_table and 2 * sum(x > 1 for x in widths) >= min(len(widths), 20) else 0


def _make_space_dialect(lines: Sequence[str], quote: str) -> Dialect:
    """Decide whether each space is a separator, or runs of them align the columns."""
    single, aligned = Dialect(" ", quote), Dialect(" ", quote, is_aligned=True)
    rows = _split_lines(lines, single)
    has_empty_column = not all(map(any, zip(*rows[-20:], strict=False)))
    is_ragged = _count_consistent_rows(rows) < _count_consistent_rows(_split_lines(lines, aligned))
    return aligned if has_empty_column or is_ragged else single


def _locate_spaced_table(lines: Sequence[str], dialect: Dialect, suffix: str) -> int | None:
    """Return the number of lines above a table, or None if spaces separate one column's words."""
    reader = dialect.make_reader(lines)
    rows_and_ends = [(row, reader.line_num) for row in reader if row]
    rows = [row for row, _ in rows_and_ends]
    widths = list(map(len, rows))
    width = find_dominant_width(widths[-20:])
    # A line of prose may be as wide as the table by chance, but hardly three in succession.
    first = next((k for k in range(len(rows)) if set(widths[k : k + 3]) == {width}), len(rows))
    body = [row for row in rows[first:] if len(row) == width]
    if width < 2 or len(body) < max(0.9 * (len(rows) - first), 2):
        return None
    is_numeric = [
        2 * sum(bool(re.fullmatch(_NUMBER, x)) for x in cells) > len(cells)
        for cells in zip(*body[-20:], strict=True)
    ]
    is_quoted = all(line.startswith('"') for line in [x for x in lines if x != "\n"][:2])
    has_row_names = is_quoted or (width > 2 and any(is_numeric[1:]))
    if first and has_row_names and widths[first - 1] == width - 1:
        first -= 1  # R omits the header's cell above the row names
    elif first and widths[first - 1] < width:
        # The line above is a title, or else the header of one column, of cells such as "1 234".
        has_names = not any(map(is_value_like, body[0]))
        is_grouped = all(re.fullmatch(r"[0-9]{3}(\.[0-9]+)?", row[1]) for row in body)
        if suffix == ".csv" or not (has_names or (all(is_numeric) and not is_grouped)):
            return None
    is_table = any(is_numeric) or is_quoted or (width > 2 and not first and suffix != ".csv")
    return (rows_and_ends[first - 1][1] if first else 0) if is_table else None


def _score_separator(rows: Sequence[Sequence[str]], others: str) -> tuple[bool, int, int]:
    """Rank a separator by whether it leaves none of `others` in a word, then by consistency."""
    cells = [cell.strip() for row in (*rows[:10], *rows[-10:]) for cell in row[:32]]
    # A comma that precedes a space is punctuation, and one between digits may be decimal.
    pattern = "|".join(r",(?! )" if x == "," else re.escape(x) for x in others)
    is_clean = not any(re.search(pattern, x) and not is_value_like(x) for x in cells)
    return is_clean, _count_consistent_rows(rows), sum(map(is_value_like, cells)) * 2 // len(cells)


def _select_separator(lines: Sequence[str], quote: str) -> tuple[str | None, list[str]]:
    """Find the separator that gives rows of equal width, and a note if that was ambiguous."""
    text, candidates = "".join(lines), {}
    for separator in filter(text.__contains__, _SEPARATORS):
        # An unpaired quote must not hide the rows that follow it.
        quotes = [quote, ""] if separator in "\t|" and quote and quote[-1] in text else [quote]
        splits = [_split_lines(lines, Dialect(separator, x)) for x in quotes]
        candidates[separator] = max(splits, key=_count_consistent_rows)
    counts = {x: _count_consistent_rows(rows) for x, rows in candidates.items()}
    viable = [x for x in counts if counts[x] and counts[x] >= 0.8 * max(counts.values()) - 1]
    if viable == ["\t"] and all(_ALIGNED_NUMBERS_PATTERN.search(x[:200]) for x in lines[-10:]):
        return None, []
    has_one_name = viable == [","] and "," not in lines[0]
    if has_one_name and all(_COMMA_NUMBER_PATTERN.fullmatch(x.strip()) for x in lines[1:]):
        return NO_SEPARATOR, [f"read as one column of numbers; {_SEPARATOR_HINT}"]
    if len(viable) < 2:
        return next(iter(viable), None), []
    scores = {x: _score_separator(candidates[x], "".join(viable).replace(x, "")) for x in viable}
    best, second, *_ = sorted(viable, key=scores.__getitem__, reverse=True)
    note = f"split the rows at {best!r}, though {second!r} fits too; {_SEPARATOR_HINT}"
    return best, [note] * (scores[best][:2] == scores[second][:2])


def detect_dialect(
    lines: Sequence[str], separator: str | None, quote: str, suffix: str
) -> tuple[Dialect, int, list[str]]:
    """Find how the first lines of a file are split.

    Args:
        lines: The first lines.
        separator: The separator, or None to detect it.
        quote: As in `Dialect`.
        suffix: The file name's extension, which suggests a default.

    Returns:
        The dialect, the number of `lines` that are prose, and a note if the choice was ambiguous.
    """
    uncommented = ["\n" if is_comment(x) else x for x in lines]
    table_lines = [x for x in uncommented if x != "\n"]
    notes: list[str] = []
    if separator is None:
        separator, notes = _select_separator(table_lines or lines, quote)
    if separator not in (None, " "):
        return Dialect(separator, quote), 0, notes
    dialect = _make_space_dialect(table_lines, quote)
    prose_count = _locate_spaced_table(uncommented, dialect, suffix)
    if separator is None and prose_count is None:
        return Dialect("\t" if suffix in (".tsv", ".tab") else ",", quote), 0, []
    if separator is None and suffix in (".csv", ".tsv"):
        notes = [f"split the rows at spaces; {_SEPARATOR_HINT}"]
    return dialect, prose_count or 0, notes


def is_comment(line: str) -> bool:
    """Return whether a line starts with "#" or is blank."""
    return line.startswith("#") or line.isspace()


def count_preamble_lines(lines: Sequence[str]) -> int:
    """Count the lines of a long preamble, which have fewer cells than the last of `lines`."""
    separators = [f'"[^"]*"|({re.escape(x)})' for x in _SEPARATORS]  # outside of quotes
    patterns = [*separators, rf"^\s*({_NUMBER})(?:\s+{_NUMBER})+\s*$"]
    measures = [lambda line, x=x: sum(map(bool, re.findall(x, line))) for x in patterns]
    return count_preamble_rows(lines, measures)
