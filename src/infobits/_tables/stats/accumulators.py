"""Accumulators of contingency tables, and the sampling design that they follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._core.factorize import factorize_integers
from ..._estimation.discrete.clustered import AnyContingency, ClusteredContingency
from ..._estimation.discrete.contingency import Contingency
from ..._kernels.counting.pairs import add_pairs
from ..io.batches import Batch
from ..io.table import Table
from .encoders import RowEncoder, combine_row_codes, encode_shared_rows
from .weights import RowWeights

_MAX_DENSE_CELLS = 1 << 21
_NO_CELLS, _NO_TOTALS = np.empty(0, np.int64), np.empty((0, 1))


@dataclass(frozen=True)
class RowDesign:
    """How rows differ from an independent sample of equal weights."""

    weights: RowWeights | None = None
    clusters: RowEncoder | None = None
    """The cluster of each row. Rows of different clusters are independent."""
    group_count: int = 0
    """The number of groups or blocks that were pooled into the clusters."""

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [name for part in (self.weights, self.clusters) if part for name in part.names]


class TableSpec(NamedTuple):
    """A table of `x` against `zy`: an encoder y, or the `JointEncoder` of strata z and y."""

    x: RowEncoder
    zy: RowEncoder
    design: RowDesign
    stratum_count: int = 1


class _ContingencyAccumulator:
    def __init__(self, spec: TableSpec) -> None:
        x, zy, design, stratum_count = spec
        self.names = [*x.names, *zy.names, *design.names]
        self._spec: TableSpec | None = spec
        self._cluster_count = design.clusters.size if design.clusters else 0
        self._group_count = design.group_count
        self._shape = (stratum_count, x.size * (self._cluster_count or 1), zy.size // stratum_count)
        self._dense: np.ndarray | None = None
        self._cells, self._totals = _NO_CELLS, _NO_TOTALS
        """Sorted flat indices with axes (z, y, x); the mass and any squared weight of each."""

    def __getstate__(self) -> dict[str, Any]:
        # After counting only the counts need to travel, and most of them are zero.
        self._flush_dense()
        return self.__dict__ | ({"_spec": None} if len(self._cells) else {})

    def add_batch(self, batch: Batch) -> None:
        """Count the rows of `batch`."""
        assert self._spec is not None
        x, zy, design, _ = self._spec
        rows, columns = encode_shared_rows(zy, batch), x.encode_rows(batch)
        if design.clusters:
            clusters = encode_shared_rows(design.clusters, batch)
            columns = combine_row_codes(columns, clusters, (x.size, design.clusters.size))
        shape = zy.size, self._shape[1]
        is_dense = shape[0] * shape[1] <= min(_MAX_DENSE_CELLS, 16 * len(rows) + 4096)
        if not design.weights and (is_dense or self._dense is not None):
            if self._dense is None:
                self._dense = np.zeros(shape, np.int64)
            add_pairs(rows, columns, self._dense)
            return
        cells = combine_row_codes(rows, columns, shape)
        if not design.weights:
            cells, counts = np.unique(cells, return_counts=True)
            self._add_cells(cells.astype(np.int64), counts[:, None].astype(np.float64))
            return
        weights = design.weights.read_batch(batch)
        indices, cells = factorize_integers(cells)
        powers = [weights] if design.weights.are_counts else [weights, weights**2]
        totals = np.stack([np.bincount(indices, power) for power in powers], axis=1)
        used = np.flatnonzero(totals[:, 0])
        self._add_cells(cells[used].astype(np.int64), totals[used])

    def _add_cells(self, cells: np.ndarray, totals: np.ndarray) -> None:
        if not len(cells):
            return
        if len(self._cells):
            cells = np.concatenate([self._cells, cells])
            order = np.argsort(cells, kind="stable")
            starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
            totals = np.add.reduceat(np.concatenate([self._totals, totals])[order], starts)
            cells = cells[order[starts]]
        self._cells, self._totals = cells, totals

    def _flush_dense(self) -> None:
        if self._dense is not None:
            cells = np.flatnonzero(self._dense)
            self._add_cells(cells, self._dense.ravel()[cells, None].astype(np.float64))
            self._dense = None

    def merge_from(self, later: _ContingencyAccumulator) -> None:
        """Add the counts of other rows."""
        later._flush_dense()
        self._add_cells(later._cells, later._totals)

    def to_contingency(self) -> AnyContingency:
        """Return the counts, split by cluster if the design has clusters."""
        z_size, x_size, y_size = self._shape
        if self._dense is not None and not len(self._cells):
            table = Contingency.from_dense(self._dense.reshape(z_size, y_size, -1).swapaxes(1, 2))
        else:
            self._flush_dense()
            z, y, x = np.array(np.unravel_index(self._cells, (z_size, y_size, x_size)))
            masses, *squares = self._totals.T.copy()
            table = Contingency(z, x, y, masses, self._shape, *squares)
        if not self._cluster_count:
            return table
        return ClusteredContingency(table, self._cluster_count, self._group_count)


def count_tables(
    table: Table, specs: Sequence[TableSpec], description: str
) -> list[AnyContingency]:
    """Count each of `specs` in one pass over `table`, whose progress bar shows `description`."""
    accumulators = table.scan_batches([*map(_ContingencyAccumulator, specs)], description)
    return [accumulator.to_contingency() for accumulator in accumulators]
