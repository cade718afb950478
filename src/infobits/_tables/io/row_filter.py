"""Drop the rows of a grid that are not data, and count them for a note."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ..._render.text import truncate_text
from .dataframes import Labels, get_length
from .header_detection import METADATA_PATTERN
from .layout import Layout
from .parsers import is_value_like

_TOTAL_PATTERN = (
    r"(?i)^\W*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\W*$"
)
_MAX_FOOTER_ROWS = 24

_BLANK_DROPPED = "left out {rows} with only empty cells; write NA in one cell to count such a row"
_BLANK_COUNTED = "counted {rows} with only empty cells as missing values"
_REPEATED_HEADER = "left out {rows} repeating the header"
_COMMENT = "left out {rows} of # comments"
_SHORT = "read {rows} with fewer cells than the header; the last cells are missing"


def _expand_mask(condition: pl.Series, codes: np.ndarray | None) -> np.ndarray:
    """Convert a condition on a column's text to a mask of its rows."""
    mask = condition.fill_null(False).to_numpy()
    if codes is None:
        return mask
    return mask[codes] if mask.any() else np.zeros(len(codes), bool)


def _find_equal_rows(columns: Sequence[Labels], cells: Sequence[str]) -> np.ndarray:
    """Return the indices of the rows whose stripped cells equal `cells`."""
    indices = None
    # Dictionary-encoded columns are the cheapest to test, and the first usually excludes all rows.
    for k in sorted(range(len(columns)), key=lambda k: len(columns[k].text)):
        text, codes = columns[k] if indices is None else columns[k].take_rows(indices)
        # A repeated header may follow the byte-order mark of a concatenated file.
        stripped = text.str.strip_chars(" \t\ufeff" if cells[k] else None).fill_null("")
        mask = _expand_mask(stripped == cells[k], codes)
        indices = np.flatnonzero(mask) if indices is None else indices[mask]
        if not indices.size:
            break
    assert indices is not None
    return indices


def _get_rows(columns: Sequence[Labels], start: int, stop: int) -> list[list[str]]:
    """Return rows of stripped cells, without the padding of short rows."""
    cells = [
        (text[start:stop] if codes is None else text.gather(codes[start:stop])).to_list()
        for text, codes in columns
    ]
    return [[x.strip() for x in row if x is not None] for row in zip(*cells, strict=True)]


@dataclass
class RowFilter:
    """Removes blank rows, repeated headers, comments, footnotes and totals during one scan."""

    layout: Layout
    counts: Counter[str] = field(default_factory=Counter)
    footer_notes: list[str] = field(default_factory=list)

    def get_notes(self) -> list[str]:
        """Describe every row that was dropped or is incomplete."""
        notes = [
            template.format(rows="1 row" if count == 1 else f"{count:,} rows")
            for template in (_BLANK_DROPPED, _BLANK_COUNTED, _REPEATED_HEADER, _COMMENT, _SHORT)
            if (count := self.counts[template])
        ]
        return notes + self.footer_notes

    def _is_footnote(self, row: Sequence[str], follows_blank: bool) -> bool:
        width, cells = len(self.layout.header), [cell for cell in row if cell]
        is_short = len(row) < width
        if ":" in row[0] and METADATA_PATTERN.match(row[0]):
            return is_short or (width > 1 and 2 * len(cells) <= width)
        if len(cells) > 1 or is_value_like(cells[0]):
            return False
        is_prose = re.search(r"\s|^\W", cells[0]) is not None
        return (is_short and is_prose) or (follows_blank and width > 2)

    def _find_footer(self, columns: Sequence[Labels], is_blank: np.ndarray) -> int:
        """Return the index of the first row of footnotes or totals, or else the row count."""
        nonblank = np.flatnonzero(~is_blank)
        if nonblank.size < 2:
            return len(is_blank)
        stop = int(nonblank[-1]) + 1
        start = max(stop - _MAX_FOOTER_ROWS, int(nonblank[0]) + 1)
        # The first few columns identify a footer, and reading more is slow for a wide table.
        rows = dict(enumerate(_get_rows(columns[:8], start, stop), start))
        if len(columns) > 8 and sum(map(bool, rows[stop - 1])) < 8:
            rows = dict(enumerate(_get_rows(columns, start, stop), start))
        footer_start = len(is_blank)
        for index in reversed(rows):
            if is_blank[index]:
                continue
            if not any(rows[index]) or not self._is_footnote(rows[index], follows_blank=True):
                break
            follows_blank = bool(is_blank[index - 1]) and not self.layout.counts_blank_rows
            if self._is_footnote(rows[index], follows_blank):
                footer_start = index
        if footnotes := [row for k, row in rows.items() if k >= footer_start and any(row)]:
            lines = "1 line" if len(footnotes) == 1 else f"{len(footnotes)} lines"
            example = truncate_text(next(filter(None, footnotes[0])))
            self.footer_notes.append(f"skipped {lines} below the table, from {example!r}")
        last = int(nonblank[nonblank < footer_start][-1])
        row = rows.get(last, ()) if nonblank.size > 2 else ()
        index = next((k for k, cell in enumerate(row) if cell), 0)
        if row and re.match(_TOTAL_PATTERN, row[index]) and any(map(is_value_like, row)):
            text, codes = columns[index]
            if _expand_mask(text.str.contains(_TOTAL_PATTERN), codes).sum() == 1:
                cause = f"which looks like totals ({truncate_text(row[index])!r})"
                self.footer_notes.append(f"left out the last row, {cause}; rename it to count it")
                return last
        return footer_start

    def filter_rows(self, columns: list[Labels], is_last: bool) -> list[Labels]:
        """Return the data among the next rows of a grid, in which null pads a short row."""
        header, height = self.layout.header, get_length(columns[0])
        is_blank = np.zeros(height, bool)
        is_blank[_find_equal_rows(columns, [""] * len(columns))] = True
        is_retained = np.ones(height, bool)
        if is_last:
            is_retained[self._find_footer(columns, is_blank) :] = False

        def drop_rows(template: str, rows: np.ndarray) -> None:
            self.counts[template] += int(is_retained[rows].sum())
            is_retained[rows] = False

        if not self.layout.counts_blank_rows:
            drop_rows(_BLANK_DROPPED, is_blank)
        elif is_blank.any():
            # Blank rows that only trail the table are formatting, as spreadsheets export it.
            is_trailing = np.logical_and.accumulate((is_blank | ~is_retained)[::-1])[::-1] & is_last
            if not self.counts[_BLANK_COUNTED] and not (is_blank & ~is_trailing).any():
                drop_rows(_BLANK_DROPPED, is_trailing)
            self.counts[_BLANK_COUNTED] += int((is_blank & is_retained).sum())
        if len(header) > 1 and any(header):
            drop_rows(_REPEATED_HEADER, _find_equal_rows(columns, header))
        if columns[-1].text.has_nulls():
            is_short = _expand_mask(columns[-1].text.is_null(), columns[-1].codes)
            is_comment = _expand_mask(columns[0].text.str.starts_with("#"), columns[0].codes)
            drop_rows(_COMMENT, is_short & is_comment)
            if header[-1]:
                self.counts[_SHORT] += int((is_short & is_retained).sum())
        if is_retained.all():
            return columns
        indices = np.flatnonzero(is_retained)
        return [column.take_rows(indices) for column in columns]
