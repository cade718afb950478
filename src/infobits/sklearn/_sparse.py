"""The information of mostly zero columns about class labels, from their nonzero entries alone."""

import itertools
from typing import Any

import numpy as np

from .._core.factorize import Codes, factorize_integers, factorize_labels
from .._core.threads import map_parallel
from .._estimation.discrete.cells import count_cells
from .._estimation.discrete.contingency import Contingency, estimate_many_tables

MAX_DENSITY = 1 / 8
"""A continuous column with a greater fraction of nonzero values is scored as a dense one."""

_BLOCK_ENTRIES = 1 << 17
_MAX_BINS = 32


def _estimate_columns(
    z: np.ndarray, x: np.ndarray, y: np.ndarray, counts: np.ndarray, column_count: int
) -> np.ndarray:
    """Estimate the table of each column z from its cells, which may be in any order."""
    values, order = np.zeros(column_count), np.argsort(z, kind="stable")
    columns, starts = np.unique(z[order], return_index=True)
    if len(columns):
        values[columns] = estimate_many_tables(
            x[order], y[order], counts[order], np.append(starts, len(z))
        )
    return values


def _bin_by_quantile(table: Contingency, is_new: np.ndarray, bin_counts: np.ndarray) -> np.ndarray:
    """Return each cell's quantile bin in its column. `is_new` marks each value's first cell."""
    value_indices = is_new.cumsum() - 1
    sizes, totals = np.bincount(value_indices, table.masses), np.bincount(table.z, table.masses)
    ranks = (sizes.cumsum() - sizes / 2)[value_indices] - (totals.cumsum() - totals)[table.z]
    return (ranks * bin_counts[table.z] / totals[table.z]).astype(np.int64)


def _score_block(block: Any, target: Codes, is_discrete: np.ndarray) -> np.ndarray:
    (row_count, column_count), class_count = block.shape, target.size
    entry_counts = np.diff(block.indptr)
    if not block.nnz:
        return np.zeros(column_count)
    columns = Codes(np.repeat(np.arange(column_count), entry_counts), column_count)
    classes = Codes(target.values[block.indices], class_count)
    table = count_cells(factorize_labels(block.data, "X"), classes, columns)
    is_new = np.append(True, (np.diff(table.z) != 0) | (np.diff(table.x) != 0))
    value_counts = np.bincount(table.z, is_new, column_count)
    repeats = (4 * value_counts <= entry_counts) & (
        10 * (value_counts + 1) * class_count <= row_count
    )
    is_label = is_discrete | repeats | (value_counts <= 3)
    # A continuous column informs by being nonzero, and then by its value where it is.
    nonzero = np.zeros((column_count, class_count))
    np.add.at(nonzero.reshape(-1), table.z * class_count + table.y, table.masses)
    zero = target.count_occurrences() - nonzero
    of_label = is_label[table.z]
    parts = [(table.z[of_label], table.x[of_label] + 1, table.y[of_label], table.masses[of_label])]
    for code, counts in enumerate((zero, nonzero * ~is_label[:, None])):
        z, y = np.nonzero(counts)
        parts.append((z, np.full(len(z), code), y, counts[z, y]))
    z, x, y, counts = map(np.concatenate, zip(*parts, strict=True))
    scores = _estimate_columns(z, x, y, counts, column_count)
    bin_counts = (np.sqrt(entry_counts / class_count) // 2).clip(1, _MAX_BINS)
    if (is_binned := (~is_label & (bin_counts > 1))[table.z]).any():
        keys = (
            table.z * _MAX_BINS + _bin_by_quantile(table, is_new, bin_counts)
        ) * class_count + table.y
        indices, keys = factorize_integers(keys[is_binned])
        z, x, y = np.unravel_index(keys, (column_count, _MAX_BINS, class_count))
        within = _estimate_columns(
            z, x, y, np.bincount(indices, table.masses[is_binned]), column_count
        )
        scores += within * entry_counts / row_count
    needs_dense = ~is_label & (entry_counts > MAX_DENSITY * row_count)
    needs_dense[columns.values[np.isnan(block.data)]] = True
    return np.where(needs_dense, np.nan, scores)


def score_sparse_columns(features: Any, target: Codes, is_discrete: np.ndarray) -> np.ndarray:
    """Score each column of a canonical CSC array, in nats; or give NaN if it must be made dense."""
    target = target.drop_unused()
    costs = features.indptr + target.size * np.arange(len(features.indptr))
    starts = np.unique(np.searchsorted(costs, np.arange(0, costs[-1], _BLOCK_ENTRIES), "right") - 1)
    blocks = [slice(*x) for x in itertools.pairwise([*starts.tolist(), features.shape[1]])]
    scores = map_parallel(lambda x: _score_block(features[:, x], target, is_discrete[x]), blocks)
    return np.concatenate(scores)
