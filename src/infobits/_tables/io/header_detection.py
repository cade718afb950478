"""Locate the header, if there is one, among the first rows of a grid of text cells."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from .parsers import MISSING_VALUES, is_value_like

type Row = Sequence[str]
"""Stripped cells."""

METADATA_PATTERN = re.compile(
    r"(?i)(source|notes?|author|title|report|(prepared|made|created|generated|exported|"
    r"downloaded|updated|printed|run)( (by|on|at|date|from|for))?)\s*(:.*)?$|.*\w:$"
)
"""Matches the first cell of a row that describes the table."""

_MISSING_TOKENS = frozenset(MISSING_VALUES)
_MAX_EXAMINED_COLUMNS, _MAX_EXAMINED_ROWS = 64, 40
_INTEGER_PATTERN = re.compile(r"-?[0-9]+")
_NUMBER_PATTERN = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
_YEAR_PATTERN = re.compile(r"(19|20)[0-9]{2}")


def _count_filled(row: Row) -> int:
    return len(row) - row.count("")


def _get_filled_width(row: Row) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)


def find_dominant_width(widths: Sequence[int]) -> int:
    """Return the row width that accounts for the most cells, preferring one that repeats."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width] > 1, counts[width] * width), default=0)


def _is_word(cell: str) -> bool:
    return cell not in _MISSING_TOKENS and not is_value_like(cell)


def _is_typed(cells: Sequence[str]) -> bool:
    """Return whether at least two thirds of the cells that are not missing are values."""
    present = [cell for cell in cells if cell not in _MISSING_TOKENS]
    return 3 * sum(map(is_value_like, present)) >= 2 * len(present) > 0


def _is_sequence(cells: Sequence[str]) -> bool:
    """Return whether the cells are years, or increasing numbers such as positions."""
    if all(map(_YEAR_PATTERN.fullmatch, cells)):
        return True
    try:
        numbers = list(map(float, cells))
    except ValueError:
        return len(cells) > 2 and all(a < b for a, b in itertools.pairwise(cells))
    steps = [b - a for a, b in itertools.pairwise(numbers)]
    is_positions = cells[0] in ("0", "1") and set(steps) <= {1} and (cells[0] == "0" or steps != [])
    is_regular = len(steps) >= 7 or len(set(steps)) == 1 < len(steps)
    return is_positions or (is_regular and min(steps) > 0)


class Grid:
    """The first rows of a table, and the types of its columns in the later half of them."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        nonblank = [index for index, row in enumerate(rows) if any(row)]
        self.width = find_dominant_width([_get_filled_width(rows[k]) for k in nonblank])
        max_filled = max(_count_filled(rows[k][: self.width]) for k in nonblank)
        self.full_indices = [k for k in nonblank if self._is_full(rows[k], max_filled)] or nonblank
        # A sparse table may have only one full row, its header.
        body = [k for k in nonblank if k > self.full_indices[0] and len(rows[k]) >= self.width]
        self.body = [rows[k] for k in body[len(body) // 2 :][-_MAX_EXAMINED_ROWS:]]
        columns = itertools.islice(zip(*self.body, strict=False), _MAX_EXAMINED_COLUMNS)
        self.typed_columns = [index for index, cells in enumerate(columns) if _is_typed(cells)]

    def _is_full(self, row: Row, max_filled: int) -> bool:
        count = _count_filled(row)
        has_last = len(row) >= self.width and bool(row[self.width - 1])
        is_wide = len(row) >= max(self.width - 1, min(self.width, 2))
        return is_wide and (2 * count > max_filled or (has_last and count >= max_filled - 1))

    def get_typed_cells(self, index: int) -> dict[int, str]:
        """Return a row's non-missing cells in the typed columns."""
        row = self.rows[index]
        shift = max(self.width - len(row), 0) if self.has_row_names(index) else 0
        cells = {k: row[k - shift] for k in self.typed_columns if 0 <= k - shift < len(row)}
        return {k: cell for k, cell in cells.items() if cell not in _MISSING_TOKENS}

    def count_words(self, index: int) -> tuple[int, int]:
        """Count a row's words and its values in the typed columns."""
        cells = self.get_typed_cells(index)
        word_count = sum(map(_is_word, cells.values()))
        return word_count, len(cells) - word_count

    def has_row_names(self, index: int) -> bool:
        """Return whether the rows below are one cell longer and start with unique names."""
        below = [row for row in self.rows[index + 1 :] if any(row)]
        if not below or len(below[0]) != len(self.rows[index]) + 1:
            return False
        is_longer = 10 * sum(len(row) == len(below[0]) for row in below) >= 9 * len(below)
        has_last_column = any(row[-1] for row in below)
        return is_longer and has_last_column and len({row[0] for row in below}) == len(below)

    def has_unnamed_index(self, index: int) -> bool:
        """Return whether only the first cell of a row is empty, as pandas writes a header."""
        row = self.rows[index]
        return list(row[:1]) == [""] and all(x[0] for x in self.body) and all(row[1 : self.width])

    def is_metadata(self, index: int) -> bool:
        """Return whether a row describes the table that a later full row heads."""
        row, following = self.rows[index], self.rows[index + 1 : index + 2]
        is_separated = bool(following) and not any(following[0])
        is_incomplete = (
            0 < _get_filled_width(row) < max(map(_get_filled_width, self.body), default=0)
        )
        has_keyword = METADATA_PATTERN.match(row[0]) is not None
        return (has_keyword and (is_separated or ":" in row[0])) or (is_incomplete and is_separated)

    def count_recurring_labels(self, index: int) -> tuple[int, int]:
        """Count a row's labels that recur below it, and those absent from a categorical column."""
        row = self.rows[index]
        others = [x for x in self.rows[index + 1 :] if len(x) >= len(row) and any(x)]
        if len(row) > 1:
            others = [x for x in others if x != row]  # a repeated header is no evidence
        recurring_count = absent_count = 0
        for column, cell in enumerate(row[:_MAX_EXAMINED_COLUMNS]):
            if column not in self.typed_columns and cell:
                counts = Counter(x[column] for x in others)
                recurring_count += counts[cell] > (len(row) == 1)
                absent_count += cell not in counts and min(counts.values(), default=0) > 1
        return recurring_count, absent_count

    def has_value_names(self, index: int) -> bool:
        """Return whether a row with values in the typed columns is a header, as of years."""
        cells = self.get_typed_cells(index)
        values = {k: cell for k, cell in cells.items() if not _is_word(cell)}
        recurring_count, absent_count = self.count_recurring_labels(index)
        if recurring_count or len(set(values.values())) < len(values):
            return False
        if absent_count or 2 * len(values) <= len(cells) or self.has_unnamed_index(index):
            return True
        names = list(values.values())
        peers = [[x[k] for k in values] for x in self.body]
        if all(map(_INTEGER_PATTERN.fullmatch, names)):
            if any(all(map(_INTEGER_PATTERN.fullmatch, x)) for x in peers) and len(names) < 2:
                is_year = _YEAR_PATTERN.fullmatch(names[0])
                return bool(is_year) and not any(_YEAR_PATTERN.fullmatch(x[0]) for x in peers)
        elif len(names) < 8 and all(map(_NUMBER_PATTERN.fullmatch, names)):
            return False
        return _is_sequence(names) and not any(map(_is_sequence, peers))

    def find_header(self) -> tuple[int, bool]:
        """Return the index of the table's first row, and whether that row is a header."""
        indices = self.full_indices
        while len(indices) > 2 and self.is_metadata(indices[0]):
            indices = indices[1:]
        first = indices[0]
        if not any(map(any, self.rows[first + 1 :])):
            return first, not all(map(is_value_like, self.rows[first]))
        if not self.typed_columns:
            return self._find_header_among_labels(indices)
        candidates = list(itertools.takewhile(self._has_only_words, indices))
        if not candidates:
            # Key-value rows such as "Year,2021" may precede a blank row and the header.
            for index in indices[1 : len(indices) // 2 + 1]:
                is_complete = self.count_words(index)[0] == len(self.typed_columns)
                if is_complete and not any(self.rows[index - 1]):
                    return index, True
            if self.count_words(first)[1]:
                return first, self.has_value_names(first)
            return first, not self.count_recurring_labels(first)[0]
        best = first
        for index in candidates[1:]:
            if self._is_better_header(index, best):
                best = index
        return best, True

    def _find_header_among_labels(self, indices: Sequence[int]) -> tuple[int, bool]:
        """Tell a header from data by whether its cells recur in their columns."""
        first = indices[0]
        second = indices[1] if len(indices) > 2 else None
        if second and not any(self.rows[second - 1]) and any(self.rows[second + 1]):
            recurring_count, absent_count = self.count_recurring_labels(second)
            if len(self.rows[first]) > 1 and absent_count and not recurring_count:
                return second, True  # the first row is a note, with a blank row below it
        recurring_count, absent_count = self.count_recurring_labels(first)
        cells = self.rows[first][:_MAX_EXAMINED_COLUMNS]
        identifier_count = sum(bool(re.search("[0-9]", cell)) for cell in cells)
        is_data = recurring_count + max(recurring_count - 1, identifier_count) >= len(cells)
        return first, bool(absent_count) or not (recurring_count and is_data)

    def _has_only_words(self, index: int) -> bool:
        word_count, value_count = self.count_words(index)
        return word_count > value_count

    def _is_better_header(self, index: int, earlier: int) -> bool:
        row, earlier_row = self.rows[index], self.rows[earlier]
        recurring_count, absent_count = self.count_recurring_labels(index)
        if recurring_count:
            return False
        # The first cell is empty above a pandas index.
        surplus = _count_filled(row[1 : self.width]) - _count_filled(earlier_row[1 : self.width])
        is_separated = not any(self.rows[index - 1])
        has_keyword = " " in earlier_row[0] and METADATA_PATTERN.match(earlier_row[0]) is not None
        has_value = any(map(is_value_like, earlier_row)) and not any(map(is_value_like, row))
        # A row of units has no words above labels, and a row of data few above numbers.
        has_names = bool(absent_count) and self.count_words(index)[0] > 1
        is_likelier = is_separated or has_keyword or has_value or has_names
        return surplus > 0 or (surplus == 0 and is_likelier)

    def is_certain_header(self, index: int) -> bool:
        """Return whether a row differs from the data below it by more than its unique labels."""
        word_count, value_count = self.count_words(index)
        if value_count >= max(word_count, 1):
            return all(map(_YEAR_PATTERN.fullmatch, filter(is_value_like, self.rows[index])))
        recurring_count, absent_count = self.count_recurring_labels(index)
        has_names = absent_count > 0 or self.has_unnamed_index(index)
        return word_count > 0 or (has_names and not recurring_count)

    def is_sparse_record(self, index: int) -> bool:
        """Return whether a row is as wide as the table, and has a value in a typed column."""
        row = self.rows[index]
        return len(row) >= self.width > 1 and self.count_words(index)[1] > 0

    def is_units_row(self, index: int) -> bool:
        """Return whether a row has words in all typed columns, as units below a header do."""
        if index >= len(self.rows) or len(self.typed_columns) < 2:
            return False
        word_count, value_count = self.count_words(index)
        return word_count > 1 and not value_count and not self.count_recurring_labels(index)[0]


def _uncomment_header(row: Row) -> Row:
    """Remove the "# " that NumPy writes before a header."""
    if row[0] == "#":
        return row
    return [re.sub(r"^#+\s+(?!of )", "", row[0]), *row[1:]]


def count_comment_rows(rows: Sequence[Row]) -> int:
    """Count the rows before the table that start with "#", unless rows within it do too."""
    is_comment = [bool(row) and row[0].startswith("#") for row in rows]
    count = next((k for k, row in enumerate(rows) if any(row) and not is_comment[k]), 0)
    later = zip(rows[count:], is_comment[count:], strict=True)
    has_hash_labels = any(x and len(row) == len(rows[count]) > 1 for row, x in later)
    if has_hash_labels:  # only "# text" is a comment then
        count = next((k for k, x in enumerate(rows) if any(x) and not x[0].startswith("# ")), 0)
    return count if any(is_comment[:count]) else 0


def detect_header(rows: Sequence[Row]) -> tuple[Grid, int, Row | None]:
    """Return the grid, the index of its first row, and the cells of that row if it is a header."""
    comment_count = count_comment_rows(rows)
    grid = Grid([*[()] * comment_count, *rows[comment_count:]])
    index, has_header = grid.find_header()
    if comment_count and index == comment_count:
        comment, width = rows[index - 1], len(rows[index])
        if comment and comment[0] == "#" and len(comment) == width + 1:
            comment = comment[1:]  # "# x y" in a file separated by spaces
        if len(comment) == width:
            is_attached = re.match(r"#\S|#$", comment[0]) and width > 1
            has_words = bool(grid.typed_columns) and grid.count_words(index)[0] > 0
            if not has_header or (is_attached and not has_words):
                return grid, index - 1, _uncomment_header(comment)
    return grid, index, rows[index] if has_header else None
