"""The cumulants of the G statistic of a table whose x is shuffled within each stratum."""

import math

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .dirichlet import SPARE_MARGINS, Workspace
from .margins import (
    COLUMN,
    IS_FIRST_IN_COLUMN,
    IS_FIRST_IN_ROW,
    ROW,
    STRATUM,
    Cells,
    append_term,
    fill_margins,
    find_stratum_stop,
)

_SIZE, _MULTIPLICITY, _MEAN_SLOPE = 1, 2, 3
_LOGS = np.log(np.arange(128).clip(1))


@jit_helper
def _compute_cell_moments(
    row: float, column: float, total: float, exact: bool
) -> tuple[float, float, float, float]:
    """Return the mean of f = n·ln(n/e), its slope on n, and two central moments of the residual.

    n is hypergeometric with mean e. Unless `exact`, a large e gets a series, accurate to 1e-4.
    """
    e = row * column / total
    variance = e * (1 - row / total) * (1 - column / total) * total / (total - 1)
    if e > 40 and not exact:
        asymmetry = (1 - 2 * row / total) * (1 - 2 * column / total)
        ratio = variance / e
        mean = ratio / 2 + (3 * ratio - 2 * asymmetry) * ratio / (12 * e)
        return mean, 1 + (asymmetry - ratio) / (2 * e), ratio**2 / 2, ratio**3
    radius = 9 * math.sqrt(variance) + 12 if exact else 7 * math.sqrt(variance) + 7
    low, high = int(max(0.0, row + column - total, e - radius)), int(min(row, column, e + radius))
    # Raw moments of g = f − (n − e), which is small, and of d = n − e.
    weight, mass, log_e = 1.0, 0.0, math.log(e)
    g1 = g2 = g3 = gd = g2d = gd2 = d3 = 0.0
    for n in range(low, high + 1):
        d = n - e
        g = n * (_LOGS[n] - log_e if n < len(_LOGS) else math.log(n / e)) - d
        weighted = weight * g
        mass, d3 = mass + weight, d3 + weight * d * d * d
        g1, g2, g3 = g1 + weighted, g2 + weighted * g, g3 + weighted * g * g
        gd, g2d, gd2 = gd + weighted * d, g2d + weighted * g * d, gd2 + weighted * d * d
        weight *= (row - n) * (column - n) / ((n + 1) * (total - row - column + n + 1))
    mean, slope = g1 / mass, gd / (mass * variance)
    second = (g2 - slope * gd) / mass - mean**2
    cube = (g3 - 3 * slope * g2d + 3 * slope**2 * gd2 - slope**3 * d3) / mass
    return mean, 1 + slope, max(second, 0.0), cube - 3 * mean * second - mean**3


@jit_helper
def _collect_sizes(
    sizes: np.ndarray, is_first: np.ndarray, total: float, cache: np.ndarray, out: np.ndarray
) -> int:
    """List the distinct margin sizes that leave a cell free to vary; return their number."""
    count = 0
    for i in range(len(sizes)):
        size = np.rint(sizes[i])
        if is_first[i] and 0 < size < total:
            count = append_term(out, count, cache, (0.0, size), 1.0)
    for i in range(count):
        out[_MEAN_SLOPE, i] = 0.0
    return count


@jit_helper
def compute_null_moments(
    cells: Cells, counts: np.ndarray, exact_mean_only: bool, workspace: Workspace
) -> tuple[float, float, float, float]:
    """Return three cumulants of n times the plug-in information, and a fraction of the variance.

    That fraction comes from cells that expect less than one row. The variance and the third
    cumulant add up each cell's part, and are exact for large counts.
    """
    all_margins, _, terms, sums, cache = workspace
    margins, rows, columns = all_margins[SPARE_MARGINS], terms[0], terms[1]
    fill_margins(cells, counts, sums, margins)
    mean = variance = third = sparse_variance = 0.0
    start = 0
    while start < len(counts):
        stop, total = find_stratum_stop(cells[0], start), np.rint(margins[STRATUM, start])
        is_first = margins[IS_FIRST_IN_ROW, start:stop]
        row_count = _collect_sizes(margins[ROW, start:stop], is_first, total, cache, rows)
        is_first = margins[IS_FIRST_IN_COLUMN, start:stop]
        column_count = _collect_sizes(margins[COLUMN, start:stop], is_first, total, cache, columns)
        row_total = column_total = mean_slope = 0.0
        for i in range(row_count):
            row_total += rows[_SIZE, i] * rows[_MULTIPLICITY, i]
        for j in range(column_count):
            column_total += columns[_SIZE, j] * columns[_MULTIPLICITY, j]
        for sweep in range(1 if exact_mean_only else 2):
            for i in range(row_count):
                for j in range(column_count):
                    a, b = rows[_SIZE, i], columns[_SIZE, j]
                    moments = _compute_cell_moments(a, b, total, exact_mean_only)
                    cell_count = rows[_MULTIPLICITY, i] * columns[_MULTIPLICITY, j]
                    if sweep == 0:
                        row_fraction = a * rows[_MULTIPLICITY, i] / row_total
                        column_fraction = b * columns[_MULTIPLICITY, j] / column_total
                        mean += cell_count * moments[0]
                        rows[_MEAN_SLOPE, i] += column_fraction * moments[1]
                        columns[_MEAN_SLOPE, j] += row_fraction * moments[1]
                        mean_slope += row_fraction * column_fraction * moments[1]
                        continue
                    # Fixed margins remove whatever is additive in the row and the column.
                    slope = moments[1] - rows[_MEAN_SLOPE, i] - columns[_MEAN_SLOPE, j] + mean_slope
                    expected, freedom = a * b / total, (1 - a / total) * (1 - b / total)
                    asymmetry = (1 - 2 * a / total) * (1 - 2 * b / total)
                    cell_variance = cell_count * (moments[2] / freedom + expected * slope**2)
                    variance += cell_variance
                    sparse_variance += cell_variance * (expected < 1)
                    third += cell_count * (
                        moments[3] / freedom**2 + expected * asymmetry * slope**3
                    )
        start = stop
    return mean, variance, third, sparse_variance / variance if variance else 0.0


@jit_kernel
def compute_exact_null_mean(cells: Cells, counts: np.ndarray, workspace: Workspace) -> float:
    """Return the first of those cumulants, without any approximation."""
    return compute_null_moments(cells, counts, True, workspace)[0]
