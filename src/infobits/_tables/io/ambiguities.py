"""Cells with several readings, above all distinct cells that become one float64."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from ..._render.text import truncate_text
from .batches import Batch
from .dataframes import LABEL, NUMBER, as_numbers

_MAX_DISTINCT_CELLS = 1 << 14  # beyond as many values, counting merges neighbors in any case
_MIN_CODE_FRACTION = 0.01  # of distinct cells with a leading zero, in a column of codes
_MAX_COMPARED_CELLS = 8
_MAX_CHUNKS = 4  # each may keep all the text of its batch in memory
_NO_CELLS = pl.Series()
_SUBSECOND_PATTERN = re.compile(r"(?<=[0-9]{2}:[0-9]{2}\.)[0-9]+")
AS_LABELS = "read as labels"
_LEADING_ZEROS, _ROUNDING = "differ only by leading zeros", "are equal as float64"


class Ambiguity(NamedTuple):
    """Something in a column's text that has more than one reading.

    Attributes:
        cause: What the text contains.
        resolution: How it was read.
        alternative_kind: The `kinds` value that selects the other reading, if there is one.
        affects_numbers: Whether the numbers of the column may be wrong or incomplete.
    """

    cause: str
    resolution: str
    alternative_kind: str | None = None
    affects_numbers: bool = True

    def format_note(self) -> str:
        """Return the note that reports show."""
        hint = f" (override with kinds: {self.alternative_kind})" if self.alternative_kind else ""
        return f"{self.cause}: {self.resolution}{hint}"


@dataclass
class DistinctCells:
    """The distinct cells of a column that are nearest to zero, so that equal values are together.

    Attributes:
        cells: The cells, in which a few may repeat.
        values: Their values.
        bound: The magnitude above which cells were dropped.
    """

    cells: pl.Series = field(default_factory=lambda: _NO_CELLS)
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    bound: float = np.inf

    def merge_from(self, later: DistinctCells) -> None:
        """Add more cells, of which those with the value NaN are ignored."""
        self.bound, step = min(self.bound, later.bound), 4 * _MAX_DISTINCT_CELLS
        for start in range(0, len(later.values), step):
            cells, values = later.cells[start : start + step], later.values[start : start + step]
            if not (is_near := abs(values) <= self.bound).all():
                cells, values = cells.filter(is_near), values[is_near]
            self.cells = pl.concat([self.cells, cells]) if len(self.cells) else cells
            self.values = np.concatenate([self.values, values])
            if len(self.values) > 2 * _MAX_DISTINCT_CELLS or self.cells.n_chunks() > _MAX_CHUNKS:
                self._compact_cells()

    def _compact_cells(self) -> None:
        indices = self.cells.hash().arg_unique().to_numpy()
        if len(indices) > _MAX_DISTINCT_CELLS:
            order = np.argpartition(abs(self.values[indices]), _MAX_DISTINCT_CELLS - 1)
            indices = indices[order[:_MAX_DISTINCT_CELLS]]
            self.bound = abs(self.values[indices[-1]])
        self.cells, self.values = self.cells.rechunk()[indices], self.values[indices]
        if self.cells.dtype == pl.String:
            self.cells += ""  # a copy, since gathered strings are views of their batches

    def find_merges(self, values: np.ndarray, point: str | None) -> list[Ambiguity]:
        """Describe each way in which cells merge.

        Args:
            values: The values of `cells` in the column's parse format.
            point: The decimal separator of numbers, or None for dates and times.
        """
        cell_count = self.cells.n_unique()
        if len(np.unique(values)) == cell_count:
            return []
        pairs: dict[str, list[tuple[str, str]]] = {}
        for first, second in _iter_equal_pairs(self.cells.cast(pl.String), values):
            if cause := _explain_merge((first, second), point):
                pairs.setdefault(cause, []).append((first, second))
        merges = []
        for cause, (example, *others) in pairs.items():
            is_padded = (
                cause == _LEADING_ZEROS and len(others) + 1 >= _MIN_CODE_FRACTION * cell_count
            )
            is_large = cause == _ROUNDING and np.mean(abs(values) >= 2**53) > 0.5
            text = " and ".join(repr(truncate_text(cell, 40)) for cell in example) + f" {cause}"
            if is_padded or (is_large and self.bound == np.inf and self.cells.dtype == pl.String):
                merges.append(Ambiguity(text, AS_LABELS, NUMBER))  # the cells are codes
            else:
                merges.append(Ambiguity(text, "read as one value", LABEL, affects_numbers=False))
        return merges


def _iter_equal_pairs(cells: pl.Series, values: np.ndarray) -> Iterator[tuple[str, str]]:
    """Yield the pairs of distinct cells that have one value, in increasing order."""
    frame = pl.DataFrame({"value": values, "cell": cells}).drop_nans().unique()
    rows = frame.filter(pl.col("value").is_duplicated()).sort("value", "cell").iter_rows()
    for _, group in itertools.groupby(rows, key=lambda row: row[0]):
        equal_cells = [cell for _, cell in itertools.islice(group, _MAX_COMPARED_CELLS)]
        yield from itertools.combinations(equal_cells, 2)


def _explain_merge(cells: tuple[str, str], point: str | None) -> str | None:
    """Return why two cells have one value, or None if they are representations of it."""
    if point is None:
        fractions = {"".join(_SUBSECOND_PATTERN.findall(x)).rstrip("0") for x in cells}
        return _ROUNDING if len(fractions) > 1 else None
    if len({re.sub("[eE].*|[^0-9]", "", x).strip("0") for x in cells}) > 1:
        return _ROUNDING
    # Formatting covers signs, symbols and digit groups, and differs as 3 and 3.0 or .5 and 0.5 do.
    digits = {re.sub(rf"[{point}]0\b|\b0(?=[{point}])|[^0-9{point}]", "", x) or "0" for x in cells}
    if len(digits) == 1:
        return None
    return _LEADING_ZEROS if len({x.lstrip("0") for x in digits}) == 1 else "are equal as numbers"


def is_finer_than_float64(dtype: pl.DataType) -> bool:
    """Return whether a dtype other than an integer has values that float64 cannot tell apart."""
    if isinstance(dtype, pl.Decimal):
        return dtype.precision > 15
    return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"


@dataclass
class RoundingMonitor:
    """The accumulator of `DistinctCells` for a column that `is_finer_than_float64`."""

    name: str
    dtype: pl.DataType
    distinct: DistinctCells = field(default_factory=DistinctCells)

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [self.name]

    def add_batch(self, batch: Batch) -> None:
        """Collect the cells of the next batch of rows."""
        column = batch.columns[self.name]
        if isinstance(column, pl.Series) and column.dtype == self.dtype:  # files may differ in it
            self.distinct.merge_from(DistinctCells(column, as_numbers(column)))

    def merge_from(self, later: RoundingMonitor) -> None:
        """Merge the cells of the rows that follow."""
        self.distinct.merge_from(later.distinct)

    def find_merges(self) -> list[Ambiguity]:
        """Describe the distinct cells that become one float64."""
        point = None if self.dtype.is_temporal() else "."
        return self.distinct.find_merges(self.distinct.values, point)
