"""Evaluate a measure on sparse rows, in time and memory set by their stored entries."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.reduction import map_elements
from ..._core.threads import map_parallel
from ..._core.tiling import Arrays
from ..._core.validation import as_kernel_input
from ..._jit.map_reduce import MapReduceSpec
from ..._jit.memory import DOUBLE_DOUBLE
from ..._kernels.probability.normalization import HIGH, SCALE
from ..._kernels.probability.sparse import align_rows, pad_rows
from .rows import WEIGHTS_OR_EMPTY, Bounds, Measure, compute_row_totals, evaluate_rows

_TILE_SIZE = 1 << 16


class SparseRows(NamedTuple):
    """Rows in CSR form, with sorted columns and no duplicates."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    length: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.starts) - 1

    @classmethod
    def from_matrix(cls, matrix: Any) -> SparseRows:
        """Read the rows of a 2-D SciPy matrix, without modifying it."""
        rows = matrix.tocsr()
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return cls(rows.indptr, rows.indices, as_kernel_input(rows.data), rows.shape[1])

    @classmethod
    def from_dense(cls, array: np.ndarray) -> SparseRows:
        """Wrap dense rows, to pair them with sparse ones."""
        weights = as_kernel_input(array.ravel())
        weights = weights.astype(np.float32) if weights.dtype == np.float16 else weights
        length = array.shape[-1]
        return cls(np.arange(0, array.size + 1, length), np.empty(0, np.int32), weights, length)


def _map_padded_tiles(
    function: Callable[..., np.ndarray], p: SparseRows, rows: np.ndarray, *shape: int
) -> np.ndarray:
    """Compute an array of `shape` for each of `rows`, by `function(indices, tile)`.

    A tile holds the rows at some indices of `rows`, of similar length, each padded with zeros.
    """
    out = np.empty((len(rows), *shape))
    widths = p.starts[rows + 1] - p.starts[rows] + 1
    classes = np.ceil(3 * np.log2(widths)).astype(np.uint8)
    order, class_sizes = np.argsort(classes, kind="stable"), np.bincount(classes).tolist()
    tasks, stop = [], len(rows)
    while stop:  # from the widest class down
        start = stop - class_sizes.pop()
        if start == stop:
            continue
        width = int(widths[order[start:stop]].max())
        while class_sizes and (stop - start + class_sizes[-1]) * width <= _TILE_SIZE:
            start -= class_sizes.pop()  # padding a small class costs less than another task
        parts = np.array_split(order[start:stop], -(-(stop - start) * width // _TILE_SIZE))
        tasks += [(indices, width) for indices in parts if len(indices)]
        stop = start

    def run_task(task: tuple[np.ndarray, int]) -> None:
        indices, width = task
        tile = np.zeros((len(indices), width), p.weights.dtype)
        pad_rows(p.starts, p.weights, rows[indices], tile)
        out[indices] = function(indices, tile)

    map_parallel(run_task, tasks)
    return out


def compute_sparse_totals(p: SparseRows, bounds: Bounds) -> np.ndarray:
    """Compute and validate the totals of each row."""
    return _map_padded_tiles(lambda _, x: compute_row_totals(x, bounds), p, np.arange(p.count), 3)


def evaluate_sparse_rows(measure: Measure, p: SparseRows, bounds: Bounds) -> np.ndarray:
    """Evaluate a measure of one distribution for each row."""
    rows = np.arange(p.count)
    return _map_padded_tiles(lambda _, tile: evaluate_rows(measure, [tile], [bounds]), p, rows)


def map_sparse_entries(
    spec: MapReduceSpec, operands: Sequence[SparseRows], bounds: Sequence[Bounds], unit: float = 1.0
) -> np.ndarray:
    """Return the term of each stored entry, for operands that store the same entries."""
    totals = [
        np.repeat(compute_sparse_totals(x, x_bounds).T, np.diff(x.starts), axis=1).T
        for x, x_bounds in zip(operands, bounds, strict=True)
        if spec.row_field_counts
    ]
    return map_elements(spec, [x.weights[:, None] for x in operands], totals, unit)[:, 0]


def evaluate_sparse_pairs(
    measure: Measure, operands: Sequence[SparseRows], bounds: Sequence[Bounds], rows: Arrays
) -> np.ndarray:
    """Evaluate a divergence for each listed pair of rows. One side may be `from_dense`."""
    step = -1 if len(operands[0].columns) < len(operands[0].weights) else 1
    (p, q), (p_rows, q_rows) = operands[::step], rows[::step]
    q_bounds = bounds[::step][1] if measure.normalized else WEIGHTS_OR_EMPTY
    q_totals = compute_sparse_totals(q, q_bounds)
    if not measure.normalized:  # its weights must keep their scale, even if their total overflows
        q_totals[q_totals[:, SCALE] != 1, HIGH] = np.nan
        q_totals[:, SCALE] = 1

    def evaluate_tile(indices: np.ndarray, tile: np.ndarray) -> np.ndarray:
        aligned = np.zeros(tile.shape, DOUBLE_DOUBLE)
        align_rows(p[:3], q[:3], p.length, (p_rows[indices], q_rows[indices]), q_totals, aligned)
        return evaluate_rows(measure, [tile, aligned][::step], bounds)

    return _map_padded_tiles(evaluate_tile, p, p_rows)
