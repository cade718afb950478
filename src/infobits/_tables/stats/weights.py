"""A column of row weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..io.batches import Batch, Field
from ..io.dataframes import NUMBER
from ..io.table import Table
from .value_counts import ValueCounts

WEIGHT_STEPS = 2**30
"""Relative weights are multiples of its inverse, so that their sums are exact in any order."""

_MAX_TOTAL_COUNT = 2**46  # so that counts times bin numbers fit 64 bits


@dataclass(frozen=True)
class RowWeights:
    """Validated weights. Whole numbers count rows; others are relative, and get a maximum of 1."""

    column: Field
    are_counts: bool
    maximum: float

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [self.column.name]

    def read_batch(self, batch: Batch) -> np.ndarray:
        """Return the weight of each row of `batch`."""

        def compute_weights() -> np.ndarray:
            values = batch.get_numbers(self.column)
            if self.are_counts:
                return values
            return np.ceil(values / self.maximum * WEIGHT_STEPS) / WEIGHT_STEPS

        return batch.compute_once((self, batch.required_field), compute_weights)


def read_weights(table: Table, name: object) -> RowWeights:
    """Validate the column `name` as weights, in one pass over `table`."""
    column = table.fields[table.find_column(name, "weights")]
    if column.kind != NUMBER:
        raise ValueError(f"weights {column.name!r} must hold numbers; its kind is {column.kind!r}")
    (counts,) = table.scan_batches([ValueCounts(column)], "Reading weights")
    values, sizes = counts.get_lower_bounds(), counts.counts[:-1]
    if invalid_count := counts.missing_count + sizes[(values < 0) | (values == math.inf)].sum():
        example = "missing" if counts.missing_count else counts.low if counts.low < 0 else math.inf
        raise ValueError(
            f"weights {column.name!r} must be finite and at least 0, but {invalid_count:,} "
            f"row(s) are not; one is {example}"
        )
    if counts.high <= 0:
        raise ValueError(
            f"weights {column.name!r} are all zero; at least one weight must be positive"
        )
    are_counts = counts.is_integer and values.clip(0, _MAX_TOTAL_COUNT) @ sizes < _MAX_TOTAL_COUNT
    return RowWeights(column, bool(are_counts), counts.high)
