"""Count, over all rows of the text columns, how many cells each parse format matches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ..._core.threads import map_parallel
from .ambiguities import DistinctCells
from .batches import Batch, TextStack
from .parsers import (
    BOOLEAN,
    COMMA,
    CURRENCY_SYMBOLS,
    DURATION,
    KINDS,
    MISSING_VALUES,
    PLACEHOLDERS,
    POINT,
    TEXT,
    VALUE_PATTERN,
    cast_to_float,
    normalize_labels,
    parse_values,
)
from .temporal_parsers import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, find_matching_indices

# Properties of a cell that type inference counts besides the parse formats.
VALUE, LITERAL_NA, MARKED = "value", "NA", "has a point or a comma"

_GROUPED_PATTERN = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass
class FormatMatchCounts:
    """What type inference knows of one text column.

    Attributes:
        row_count: Number of rows.
        counts: Number of cells that match each parse format or have each property.
        examples: Row and text of the first value that each parse format does not match, and of
            the first that is `MARKED`.
        placeholders: The `PLACEHOLDERS` that occur, in batches that have no value.
        distinct: A sample of the cells that some format matches.
    """

    row_count: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[int, str]] = field(default_factory=dict)
    placeholders: set[str] = field(default_factory=set)
    distinct: DistinctCells = field(default_factory=DistinctCells)

    @property
    def has_na(self) -> bool:
        """Whether any cell is "NA", which may be a country code."""
        return self.counts[LITERAL_NA] > 0

    @property
    def best(self) -> list[str]:
        """The parse formats that match the most cells, in order of preference."""
        counts = {x: self.counts[x] for x in KINDS if x in self.counts}
        max_count = max(counts.values(), default=0)
        return [x for x, count in counts.items() if count == max_count]

    def merge_from(self, later: FormatMatchCounts) -> None:
        """Merge the counts of the rows that follow."""
        for key, (row, cell) in later.examples.items():
            self.examples.setdefault(key, (self.row_count + row, cell))
        self.row_count += later.row_count
        self.counts.update(later.counts)
        self.placeholders |= later.placeholders
        self.distinct.merge_from(later.distinct)


type _Arrays = dict[str, np.ndarray]
"""Arrays with one element for each cell of a `TextStack`, by parse format or property."""


def _to_mask(condition: pl.Series) -> np.ndarray:
    return (condition.fill_null(False) if condition.has_nulls() else condition).to_numpy()


def _parse_unformatted_numbers(text: pl.Series, numbers: np.ndarray) -> tuple[_Arrays, np.ndarray]:
    """Return numbers such as -1.5e3 by format, and a mask of those with a point.

    A decimal comma can read 12 and 1.234 too.
    """
    points = text.str.find(".", literal=True)
    has_point = points.is_not_null().to_numpy()
    with_comma = np.where(has_point, np.nan, numbers)
    indices = (text.str.len_bytes() - points == len(".000")).arg_true().to_numpy()
    indices = indices[find_matching_indices(text.gather(indices), _GROUPED_PATTERN)]
    with_comma[indices] = np.rint(1000 * numbers[indices])
    return {POINT: numbers, COMMA: with_comma}, has_point & ~np.isnan(numbers)


def _parse_formatted_values(text: pl.Series, indices: np.ndarray, values: _Arrays) -> None:
    """Try every parse format on the cells at `indices`, and add the results to `values`."""
    # Only the formats within one group can match the same cell.
    for group in ([BOOLEAN], [POINT, COMMA], [YEAR_FIRST], [MONTH_FIRST, DAY_FIRST], [DURATION]):
        cells, is_unmatched = text.gather(indices), np.ones(len(indices), bool)
        for parse_format in group if indices.size else ():
            parsed = parse_values(cells, parse_format)
            if not (is_missing := np.isnan(parsed)).all():
                values.setdefault(parse_format, np.full(len(text), np.nan))[indices] = parsed
                is_unmatched &= is_missing
        indices = indices[is_unmatched]


def _classify_cells(text: pl.Series) -> tuple[pl.Series, _Arrays, _Arrays]:
    """Return the stripped cells, their values by format, and their masks by format or property."""
    numbers = cast_to_float(text)
    values: _Arrays = {}
    masks = {VALUE: ~np.isnan(numbers)}
    if not masks[VALUE].all():
        size, text = text.str.len_bytes().sum(), text.str.strip_chars()
        numbers = numbers if text.str.len_bytes().sum() == size else cast_to_float(text)
        masks = {VALUE: _to_mask(~text.is_in(MISSING_VALUES)), LITERAL_NA: _to_mask(text == "NA")}
    if not (is_other := np.isnan(numbers)).all():
        values, masks[MARKED] = _parse_unformatted_numbers(text, numbers)
    if (indices := np.flatnonzero(masks[VALUE] & is_other)).size:
        indices = indices[find_matching_indices(text.gather(indices), VALUE_PATTERN)]
        _parse_formatted_values(text, indices, values)
    masks |= {parse_format: ~np.isnan(x) for parse_format, x in values.items()}
    is_formatted = is_other & (masks.get(POINT, False) | masks.get(COMMA, False))
    if (indices := np.flatnonzero(is_formatted)).size:
        for key, pattern in {MARKED: "[.,]", **{x: f"[{x}]" for x in CURRENCY_SYMBOLS}}.items():
            mask = masks.setdefault(key, np.zeros(len(text), bool))
            mask[indices] = _to_mask(text.gather(indices).str.contains(pattern))
    return text, values, masks


def _count_matches(batch: Batch, stack: TextStack) -> list[FormatMatchCounts]:
    """Count the matches in a stack's columns, and cache the parsed values in the batch."""
    text, values, masks = _classify_cells(stack.concatenate_text())
    starts, weights = stack.offsets[:-1], None
    if any(column.codes is not None for column in stack.columns):
        weights = np.concatenate(
            [
                np.ones(len(cells), int) if codes is None else np.bincount(codes, None, len(cells))
                for cells, codes in stack.columns
            ]
        )

    def count_by_column(mask: np.ndarray) -> list[int]:
        if weights is None and len(starts) == 1:
            return [int(np.count_nonzero(mask))]
        weighted = mask if weights is None else mask * weights
        return np.add.reduceat(weighted, starts, dtype=int).tolist()

    counts = {key: count_by_column(mask) for key, mask in masks.items() if mask.any()}

    def summarize_column(index: int, name: str, part: slice) -> FormatMatchCounts:
        column, codes = FormatMatchCounts(batch.height), stack.columns[index].codes
        column.counts.update({key: x[index] for key, x in counts.items() if x[index]})
        value_count, cells = column.counts[VALUE], text[part]
        # A dictionary may hold cells of rows that were dropped.
        is_used = np.ones(len(cells), bool) if weights is None else weights[part] > 0
        if not value_count:
            column.placeholders = set(cells.filter(is_used).unique()).intersection(PLACEHOLDERS)
            return column

        def find_first(mask: np.ndarray) -> tuple[int, str]:
            row = int((mask if codes is None else mask[codes]).argmax())
            return row, cells.item(row if codes is None else int(codes[row]))

        first_value = find_first(masks[VALUE][part])
        column.examples = {x: first_value for x in KINDS if not column.counts[x]}
        for key, count in column.counts.items():
            if key == MARKED:
                column.examples[key] = find_first(masks[key][part])
            elif key in KINDS and count < value_count:
                column.examples[key] = find_first(masks[VALUE][part] & ~masks[key][part])
        if best := column.best:
            column.distinct = DistinctCells(cells, np.where(is_used, values[best[0]][part], np.nan))
        # Later scans will probably read the column in a format that matches most of this batch.
        parsed = batch.get_parsed_formats(name)
        parsed.update({x: values[x][part] for x in values if 2 * column.counts[x] > value_count})
        if MARKED not in column.counts:
            parsed.pop(COMMA, None)  # the same integers as with POINT
        if not parsed and len(starts) == 1:
            parsed[TEXT] = normalize_labels(cells, is_stripped=True)
        return column

    return [summarize_column(k, name, part) for k, (name, part) in enumerate(stack.iter_slices())]


@dataclass
class FormatMatcher:
    """The accumulator of `FormatMatchCounts` for all text columns of a table."""

    columns: dict[str, FormatMatchCounts]

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return list(self.columns)

    def add_batch(self, batch: Batch) -> None:
        """Count the matches in the next batch of rows."""

        def add_stack(stack: TextStack) -> None:
            for name, column in zip(stack.names, _count_matches(batch, stack), strict=True):
                self.columns[name].merge_from(column)

        map_parallel(add_stack, batch.make_text_stacks(self.names))

    def merge_from(self, later: FormatMatcher) -> None:
        """Merge the counts of the rows that follow, leaving `later` unchanged."""
        for name, column in later.columns.items():
            self.columns[name].merge_from(column)
