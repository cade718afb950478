"""Count the rows of each label, or of each combination of labels."""

from typing import NamedTuple

import numpy as np

from ..._core.factorize import Codes, combine_codes, factorize_integers
from ..._core.threads import map_parallel
from ..._kernels.counting.pairs import add_pairs
from ..common.samples import are_counts
from .clustered import MAX_CLUSTERS, ClusteredContingency, assign_clusters
from .contingency import Contingency

_BLOCK_ROWS = 1 << 19


class WeightedCounts(NamedTuple):
    """The total weight of each cell and, unless weights are counts, the total of their squares."""

    masses: np.ndarray
    squares: np.ndarray | None = None

    @classmethod
    def from_row_weights(cls, weights: np.ndarray) -> WeightedCounts:
        """Make a cell of each row."""
        return cls(weights, None if are_counts(weights) else np.maximum(weights**2, 1e-300))

    def take_cells(self, indices: np.ndarray) -> WeightedCounts:
        """Return the cells at `indices`."""
        squares = None if self.squares is None else self.squares[indices]
        return WeightedCounts(self.masses[indices], squares)

    def sum_by_group(self, groups: Codes) -> WeightedCounts:
        """Add up the cells that have the same code in `groups`."""
        masses = groups.count_occurrences(self.masses)
        if self.squares is None:
            return WeightedCounts(masses.astype(np.int64))
        return WeightedCounts(masses, groups.count_occurrences(self.squares))

    def drop_empty(self) -> WeightedCounts:
        """Return the cells of positive mass."""
        return self.take_cells((self.masses > 0).nonzero()[0])

    def compute_effective_counts(self) -> np.ndarray:
        """Return Kish's effective sample size of each cell, as a whole number."""
        if self.squares is None:
            return self.masses
        counts = np.maximum(np.rint(self.masses**2 / np.maximum(self.squares, 1e-300)), 1)
        return counts * (self.masses > 0)

    def compute_effective_size(self) -> float:
        """Return Kish's effective sample size of all the cells together."""
        total = float(self.masses.sum())
        return total if self.squares is None else total**2 / float(self.squares.sum())


def count_pairs(x: Codes, y: Codes) -> np.ndarray:
    """Return the dense table of counts, with x on the rows."""
    step = min(max(_BLOCK_ROWS, 2 * x.size * y.size), 1 << 31)

    def count_block(start: int) -> np.ndarray:
        table = np.zeros((x.size, y.size), np.uint32)
        add_pairs(x.values[start : start + step], y.values[start : start + step], table)
        return table

    if len(x.values) < 20_000:  # a kernel for these dtypes would take longer to load than it saves
        keys = x.values.astype(np.intp) * y.size + y.values
        return np.bincount(keys, minlength=x.size * y.size).reshape(x.size, y.size)
    first, *rest = map_parallel(count_block, range(0, len(x.values), step))
    return sum(rest, first.astype(np.int64))


def count_labels(
    codes: Codes, weights: np.ndarray | None, groups: Codes | None = None
) -> WeightedCounts:
    """Count each label. With `groups`, `squares` holds each count's cluster-robust variance."""
    if weights is None:
        counts = WeightedCounts(codes.count_occurrences())
    else:
        counts = WeightedCounts.from_row_weights(weights).sum_by_group(codes)
    if groups is None:
        return counts
    pairs = count_cells(codes, groups, None, weights)
    group_masses, total = np.bincount(pairs.y, pairs.masses), float(counts.masses.sum())
    fractions, group_squares = counts.masses / total, float((group_masses**2).sum())
    # Σ (mass in the group − fraction·group's mass)² over all groups, from the nonempty cells.
    terms = pairs.masses * (pairs.masses - 2 * fractions[pairs.x] * group_masses[pairs.y])
    variances = np.bincount(pairs.x, terms, codes.size) + fractions**2 * group_squares
    variances /= np.maximum((1 - fractions) * (1 - group_squares / total**2), 1e-9)
    independent = counts.masses if counts.squares is None else counts.squares
    variances = np.clip(variances, independent, np.maximum(counts.masses**2, independent))
    return WeightedCounts(counts.masses.astype(np.float64), variances)


def count_cells(
    x: Codes, y: Codes, z: Codes | None, weights: np.ndarray | None = None
) -> Contingency:
    """Count the combinations of z, x and y that occur."""
    row_count, rows = len(x.values), combine_codes([z, x]) if z else x
    if weights is None and rows.size * y.size <= max(row_count, 4096):
        dense = count_pairs(rows, y).ravel()
        keys = np.flatnonzero(dense)
        counts = WeightedCounts(dense[keys])
    else:
        keys = rows.values.astype(np.int64) * y.size + y.values
        if weights is None:
            keys, masses = np.unique(keys, return_counts=True)
            counts = WeightedCounts(masses)
        else:
            cell_indices, keys = factorize_integers(keys)
            counts = count_labels(Codes(cell_indices, len(keys)), weights)
    cell_x, cell_y = np.divmod(keys, y.size)
    cell_z = np.zeros(len(keys), np.int64)
    if z:
        any_row = np.empty(rows.size, np.intp)
        any_row[rows.values] = np.arange(row_count)
        cell_z, cell_x = (axis.values[any_row[cell_x]].astype(np.int64) for axis in (z, x))
    shape = (z.size if z else 1, x.size, y.size)
    table = Contingency(cell_z, cell_x, cell_y, counts.masses.astype(np.float64), shape)
    if counts.squares is not None:
        table.squares = counts.squares
    return table


def count_clustered_cells(
    x: Codes, y: Codes, z: Codes | None, weights: np.ndarray | None, groups: Codes
) -> ClusteredContingency:
    """Count the combinations of z, x and y in each cluster of `groups`."""
    groups, x, y = groups.drop_unused(), x.drop_unused(), y.drop_unused()
    cluster_count = min(groups.size, MAX_CLUSTERS)
    codes = x.values.astype(np.int64) * cluster_count + assign_clusters(groups.size)[groups.values]
    entries = count_cells(Codes(codes, x.size * cluster_count), y, z, weights)
    return ClusteredContingency(entries, cluster_count, groups.size)
