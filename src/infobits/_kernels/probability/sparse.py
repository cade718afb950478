"""Pack sparse rows into small dense tiles, so that the dense kernels serve them too."""

from typing import Any

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from ..._jit.vector_math import two_sum

type CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Row starts, columns and weights, as in CSR. A row that stores every column needs no columns."""

jit_helper(two_sum)


@jit_helper
def _add_double_double(a: complex, b: complex) -> complex:
    """Add two numbers that are each held as a float64 and a remainder."""
    high, error = two_sum(a.real, b.real)  # type: ignore[type-var]
    return complex(high, a.imag + (error + b.imag))


@jit_helper
def _normalize_double_double(a: complex) -> complex:
    """Renormalize the pair, so that its first part is the nearest float64."""
    high, low = two_sum(a.real, a.imag)  # type: ignore[type-var]
    return complex(high, low)


@jit_kernel
def add_by_group(groups: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each weight to its group's double-double sum."""
    for i in range(len(groups)):
        sums[groups[i]] = _add_double_double(sums[groups[i]], weights[i] + 0j)
    for group in range(len(sums)):
        sums[group] = _normalize_double_double(sums[group])


@jit_kernel
def pad_rows(starts: np.ndarray, weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy each row's stored weights into a row of `out`, which holds zeros."""
    for k in range(len(rows)):
        source, target = weights[starts[rows[k]] : starts[rows[k] + 1]], out[k]
        for i in range(len(source)):
            target[i] = source[i]


@jit_helper
def _seek_column(columns: np.ndarray, low: Any, stop: Any, column: Any) -> Any:
    """Find the first index from `low` on whose column is at least `column`, by galloping."""
    high, step = low, 1
    while high < stop and columns[high] < column:
        low, high, step = high + 1, high + step, 2 * step
    high = min(high, stop)
    while low < high:
        middle = (low + high) // 2
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


@jit_kernel
def align_rows(
    p: CsrArrays,
    q: CsrArrays,
    length: int,
    pairs: tuple[np.ndarray, np.ndarray],
    q_totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each pair of rows, write q's weights at p's stored columns, and then all the rest as one.

    Where p is 0, every divergence is linear in q, so those outcomes may be merged. The work is
    then set by p's entries alone. Weights are multiplied by the last field of `q_totals`.
    """
    p_starts, p_columns, _ = p
    q_starts, q_columns, q_weights = q
    for k in range(len(out)):
        row, other = pairs[0][k], pairs[1][k]
        start, stop = np.int64(p_starts[row]), np.int64(p_starts[row + 1])
        first, last = np.int64(q_starts[other]), np.int64(q_starts[other + 1])
        full = last - first == length
        high, low, scale = q_totals[other, 0], q_totals[other, 1], q_totals[other, 2]
        rest, position = complex(high, low), first
        for i in range(start, stop):
            column = p_columns[i]
            position = first + column if full else _seek_column(q_columns, position, last, column)
            if full or (position < last and q_columns[position] == column):
                weight = q_weights[position] + 0j
                out[k, i - start] = weight = complex(weight.real * scale, weight.imag * scale)
                rest = _add_double_double(rest, -weight)
        if not rest.real + rest.imag > 1e-16 * high:  # lost in the subtraction: add it up instead
            rest, position = 0j, start
            for j in range(first, last):
                column = j - first if full else q_columns[j]
                position = _seek_column(p_columns, position, stop, column)
                if position == stop or p_columns[position] != column:
                    rest = _add_double_double(rest, (q_weights[j] + 0j) * scale)
        out[k, stop - start] = _normalize_double_double(rest)
