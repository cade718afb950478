"""How a scanned table's rows divide into cells and groups, and which of them were sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .cells import Cell

MIN_WINDOWS = 3


@dataclass(frozen=True, eq=False)
class TableLayout:
    """What all columns of a table share.

    Attributes:
        row_count: The number of rows.
        cells: Each cell's segment and window, sorted by segment and then by time.
        cell_sizes: Each cell's number of rows, or sum of weights.
        group_sizes: The size of the group that a random row of each cell is in.
        segment_group_sizes: The same for each segment.
        sample_cells: The cell of each sampled row. A baseline of version 1 has no sample.
        sample_weights: The weight of each sampled row, or None if they are equal.
        is_sample_complete: Whether the sample holds every row, and its weights count rows.
    """

    row_count: int
    cells: Sequence[Cell]
    cell_sizes: np.ndarray
    group_sizes: np.ndarray
    segment_group_sizes: np.ndarray
    sample_cells: np.ndarray
    sample_weights: np.ndarray | None = None
    is_sample_complete: bool = False

    @cached_property
    def segment_names(self) -> list[str | None]:
        """The distinct segments, in order."""
        return list(dict.fromkeys(segment for segment, _ in self.cells))

    @cached_property
    def segments(self) -> np.ndarray:
        """The index of each cell's segment."""
        indices = {name: index for index, name in enumerate(self.segment_names)}
        return np.array([indices[segment] for segment, _ in self.cells], np.intp)

    @cached_property
    def windows(self) -> np.ndarray:
        """The start of each cell's window, or NaN."""
        return np.array([window for _, window in self.cells], np.float64)

    @cached_property
    def is_window(self) -> np.ndarray:
        """Whether each cell has a time and any weight."""
        return ~np.isnan(self.windows) & (self.cell_sizes > 0)

    @cached_property
    def window_counts(self) -> np.ndarray:
        """The number of windows of each segment."""
        return np.bincount(self.segments, self.is_window)

    @cached_property
    def has_windows(self) -> np.ndarray:
        """Whether each segment has enough windows for their variation to be estimated."""
        return self.window_counts >= MIN_WINDOWS

    @cached_property
    def sample_size(self) -> float:
        """The effective number of rows in the sample."""
        if (weights := self.sample_weights) is None:
            return len(self.sample_cells)
        total = float(weights.sum())
        return total if self.is_sample_complete else total**2 / max(weights @ weights, 1e-300)

    def reduce_by_segment(self, values: np.ndarray, function: Any = np.add) -> np.ndarray:
        """Reduce the rows of `values`, one for each cell, to one for each segment."""
        if len(self.cells) == len(self.segment_names):
            return values
        return function.reduceat(values, np.flatnonzero(np.diff(self.segments, prepend=-1)))
