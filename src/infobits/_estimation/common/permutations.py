"""Permutations of one variable's rows that preserve the null distribution."""

import numpy as np

from ..._core.factorize import Codes

_MIN_EXCHANGE_GROUPS = 8


def select_balanced_rows(groups: Codes, seed: int) -> np.ndarray:
    """Select rows so that every group has the same size as at least seven others, if possible.

    Only groups of equal size can be exchanged. Each is cut to a random contiguous part.
    """
    sizes = groups.count_occurrences()
    order, targets, start = np.argsort(sizes, kind="stable"), sizes.copy(), 0
    while start < len(order):
        last = min(start + _MIN_EXCHANGE_GROUPS, len(order)) - 1
        stop = int(sizes[order].searchsorted(sizes[order[last]], "right"))
        stop = len(order) if len(order) - stop < _MIN_EXCHANGE_GROUPS else stop
        targets[order[start:stop]], start = sizes[order[start]], stop
    rows = np.argsort(groups.values, kind="stable")
    firsts = sizes.cumsum() - sizes + np.random.default_rng(seed).integers(sizes - targets + 1)
    positions = np.arange(len(rows)) - np.repeat(firsts, sizes)
    return np.sort(rows[(positions >= 0) & (positions < np.repeat(targets, sizes))])


def select_matching_ends(values: np.ndarray) -> np.ndarray:
    """Select a stretch of a series that ends near the level at which it starts.

    A circular shift joins the ends, and a jump there would set the unshifted series apart. Up to a
    third is cut from each end; cutting all rows would cost as much as a jump of one deviation.
    """
    row_count, step = len(values), max(len(values) // 128, 1)
    sums, width = np.append(0, values.cumsum()), max(row_count // 50, 1)
    levels = (sums[width:] - sums[:-width]) / (width * values.std() + 1e-12)
    cuts = np.arange(0, row_count // 3, step)
    costs = np.abs(levels[cuts, None] - levels[-1 - cuts]) + (cuts[:, None] + cuts) / row_count
    first, last = divmod(costs.argmin(), len(cuts))
    return np.arange(cuts[first], row_count - cuts[last])


class Permutations:
    """Draws index arrays in which row i takes its value from row `indices[i]`.

    Independent rows are shuffled within `strata`. A time series is shifted circularly, by the
    same fraction of each.
    With `groups`, groups of equal size are exchanged, and each is shifted circularly.
    """

    def __init__(
        self, row_count: int, strata: Codes | None, is_series: bool, groups: Codes | None
    ) -> None:
        self._is_series, self._has_groups = is_series, groups is not None
        blocks = groups or strata or Codes(np.zeros(row_count, np.intp), 1)
        self._rows = np.argsort(blocks.values, kind="stable")
        self._blocks = blocks.values[self._rows].astype(np.int64)
        self._sizes = blocks.count_occurrences()
        self._starts = self._sizes.cumsum() - self._sizes
        self._positions = np.arange(row_count) - self._starts[self._blocks]

    def draw_indices(self, rng: np.random.Generator) -> np.ndarray:
        sizes, blocks, row_count = self._sizes, self._blocks, len(self._rows)
        if self._has_groups or self._is_series:
            starts, shifts = self._starts.copy(), (rng.random() * sizes).astype(np.intp)
            if self._has_groups:
                starts[np.argsort(sizes)] = self._starts[np.argsort(sizes + rng.random(len(sizes)))]
                shifts = rng.integers(sizes)
            sources = starts[blocks] + (self._positions + shifts[blocks]) % sizes[blocks]
        elif len(sizes) == 1:
            return rng.permutation(row_count)
        else:
            sources = np.argsort(blocks << 30 | rng.integers(1 << 30, size=row_count))
        indices = np.empty(row_count, np.intp)
        indices[self._rows] = self._rows[sources]
        return indices
