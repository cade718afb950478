"""A uniform sample of rows, drawn in the same pass as the counts.

A row's priority is a hash of its values and of how often it has occurred, and the lowest priorities
are retained. So the sample of distinct rows depends neither on their order nor on partitioning.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._kernels.counting.row_hashes import assign_priorities, hash_column
from ..io.batches import Batch, Field
from ..stats.row_sample import PrioritySample

_MAX_ROWS, _MIN_ROWS, _MAX_VALUES = 8192, 1024, 1 << 21
_CACHE_SLOTS = 1 << 14
_OVERSAMPLING = 1.1


class RowSample(PrioritySample):
    """Sampled rows of the columns `fields`. A wide table has fewer."""

    def __init__(self, fields: Sequence[Field]) -> None:
        capacity = min(max(_MAX_VALUES // len(fields), _MIN_ROWS), _MAX_ROWS)
        super().__init__(capacity, np.empty((len(fields) + 1, 0), np.uint64))
        self.fields = fields
        self._recent: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": None}

    @property
    def keys(self) -> np.ndarray:
        """Float64 bits or label hashes, with shape (columns, rows)."""
        return self.values[:-1]

    @property
    def cells(self) -> np.ndarray:
        """The index of each row's cell."""
        return self.values[-1].view(np.int64)

    def renumber_cells(self, indices: np.ndarray) -> RowSample:
        """Return a copy in which the cell k has the index `indices[k]`."""
        sample = copy.copy(self)
        sample.values = np.vstack([self.keys, indices[self.cells].astype(np.uint64)])
        sample._recent = self._recent
        return sample

    def add_batch(self, batch: Batch, cells: np.ndarray | None, weights: np.ndarray | None) -> None:
        """Offer the rows of `batch`, with their cell indices and weights."""
        hashes = np.zeros(batch.height, np.uint64)
        for column in self.fields:
            hash_column(*batch.get_keys(column), hashes)
        if self._recent is None:
            self._recent = np.zeros((_CACHE_SLOTS, 2), np.uint64)
        assign_priorities(hashes, self._recent, priorities := hashes.view(np.float64))
        # The lowest priorities are gathered first, since they usually fill the sample.
        for limit in (_OVERSAMPLING * self.capacity / batch.height, math.inf):
            rows = np.flatnonzero(priorities < min(limit, self.max_priority))
            values = np.zeros((len(self.values), len(rows)), np.uint64)
            for column, keys in zip(self.fields, values, strict=False):
                keys[:] = batch.gather_keys(column, rows)
            values[-1] = 0 if cells is None else cells[rows]
            row_weights = np.ones(len(rows)) if weights is None else weights[rows]
            self.add_rows(priorities[rows], values, row_weights)
            if min(self.max_priority, 1) <= limit:
                return
            priorities[rows] = math.inf
