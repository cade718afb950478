"""Put continuous columns on a common scale, and break their ties."""

import functools
import math
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import special

from ..common.columns import Column
from ..common.intervals import compute_moments, sum_products
from ..common.samples import Sample
from .neighbor_index import SortedColumn, sort_column

_JITTER = 1e-9
"""Independent noise this small breaks ties and keeps tied values adjacent. It adds no information
and takes none away, so estimators for continuous data hold on ties and point masses too."""


def _make_rank_grid(n: int, seed: int) -> np.ndarray:
    """Draw a sorted uniform sample, symmetric about 0. Equal steps would bias KSG by ties."""
    upper = np.random.default_rng([seed, 0]).standard_exponential(n // 2 + 1).cumsum()
    upper = upper[:-1] / upper[-1]
    return np.concatenate([-upper[::-1], np.zeros(n % 2), upper])


_get_cached_rank_grid = functools.lru_cache(8)(_make_rank_grid)


def restore_row_order(column: Column, sorted_values: np.ndarray) -> np.ndarray:
    values = np.empty(len(column))
    values[column.order] = sorted_values
    return values


def _average_tied_ranks(column: Column, sorted_values: np.ndarray) -> np.ndarray:
    """Give tied ranks the midpoint of their entries in `sorted_values`."""
    if column.distinct_count == len(column):
        return sorted_values
    runs = column.run_offsets
    return np.repeat((sorted_values[runs[:-1]] + sorted_values[runs[1:] - 1]) / 2, np.diff(runs))


def _make_normal_quantiles(n: int) -> np.ndarray:
    return special.ndtri(np.arange(1, n + 1) / (n + 1))


_get_cached_normal_quantiles = functools.lru_cache(4)(_make_normal_quantiles)


def compute_normal_scores(column: Column) -> np.ndarray:
    """Return the normal quantile at each row's rank."""
    n = len(column)
    quantiles = (_get_cached_normal_quantiles if n <= 1 << 17 else _make_normal_quantiles)(n)
    return restore_row_order(column, _average_tied_ranks(column, quantiles))


def _jitter_ties(sample: Sample, axes: list[SortedColumn], seed: int) -> None:
    """Jitter tied values, seeding from the column's content so that argument order is moot."""
    digest_counts: Counter[int] = Counter()
    tasks = []
    for i, column in enumerate(sample.continuous):
        if column.distinct_count < sample.n:
            # Make the first nonzero value positive, so that negation changes nothing.
            values = axes[i].values
            values = values * (np.sign(values[np.argmax(values != 0)]) or 1.0) + 0.0
            digest = zlib.crc32(values.data)
            digest_counts[digest] += 1
            tasks.append((i, values, [seed, digest, digest_counts[digest]]))

    def jitter_column(task: tuple[int, np.ndarray, list[int]]) -> None:
        i, values, seeds = task
        noise = np.random.default_rng(seeds).uniform(-_JITTER, _JITTER, sample.n)
        axes[i] = sort_column(values + noise * np.maximum(np.abs(values), 1))

    sample.map_parallel(jitter_column, tasks)


def scale_columns(sample: Sample, by_rank: bool, seed: int) -> list[SortedColumn]:
    """Scale the continuous columns to unit variance or, with `by_rank`, to uniform ranks."""
    grid = (_get_cached_rank_grid if sample.n <= 1 << 17 else _make_rank_grid)(sample.n, seed)

    def scale_column(column: Column) -> SortedColumn:
        sorted_values = _average_tied_ranks(column, grid)
        if not by_rank:  # a trace of the grid keeps evenly spaced values from tying distances
            standardized = standardize_sorted(column.get_sorted_finite_values())[0]
            sorted_values = standardized + _JITTER * sorted_values
        values = restore_row_order(column, sorted_values)
        return SortedColumn(values, column.order.astype(np.uint32), sorted_values)

    axes = sample.map_parallel(scale_column, sample.continuous)
    _jitter_ties(sample, axes, seed)
    if not by_rank:
        for values, _, sorted_values in axes:
            deviation = math.sqrt(compute_moments(sorted_values)[1])
            values /= deviation
            sorted_values /= deviation
    return axes


def standardize_sorted(sorted_values: np.ndarray) -> tuple[np.ndarray, float]:
    """Center on the median and divide by a robust scale. Return the log of that scale too."""
    n, halves = len(sorted_values), sorted_values / 2  # halves cannot overflow
    halves -= halves[n // 2]
    # The middle of the values below the median, and of those above it: ties may fill the rest.
    below, above = halves.searchsorted(0), halves.searchsorted(0, "right")
    spread = max(-halves[below // 2], halves[(above + n - 1) // 2])
    spread = max(spread, -halves[0] * 1e-100, halves[-1] * 1e-100) or 1.0
    return halves / spread, math.log(spread) + math.log(2)


def dequantize_column(
    column: Column, rng: np.random.Generator, widen: bool = False
) -> tuple[np.ndarray, float, list[str]]:
    """Standardize a column, and spread each tie uniformly over its rounding interval.

    With `widen`, an interval also grows with its fraction of rows, so that a point mass has some
    volume. That changes an entropy, but no divergence.

    Returns the values, the logarithm of their unit, and notes.
    """
    sorted_values = column.get_sorted_finite_values()
    scaled, log_unit = standardize_sorted(sorted_values)
    spacings = np.diff(scaled)
    # 0.1 + 0.2 and 0.3 are the same rounded value.
    is_distinct = np.diff(sorted_values / 2) > 5e-13 * np.abs(sorted_values[1:])
    is_distinct |= spacings > 1e-9
    spacings, notes = spacings[is_distinct], []
    if 0 < len(spacings) < len(column) - 1:
        counts = np.diff(np.flatnonzero(np.concatenate([[True], is_distinct, [True]])))
        padded = np.pad(spacings, 1, "edge")
        below = np.minimum(padded[:-1], 2 * padded[1:]) * (counts > 1)
        above = np.minimum(padded[1:], 2 * padded[:-1]) * (counts > 1)
        positions, widths = rng.random(len(column)), (below + above) / 2
        scaled += positions * np.repeat(widths, counts) - np.repeat(below / 2, counts)
        if widen:
            added = 3 * counts * (counts > 1) / len(column)
            scaled += np.repeat(added.cumsum(), counts) + (positions - 1) * np.repeat(added, counts)
        elif len(counts) >= 5:
            # Rounding acts as added noise. Subtract the minimum that it adds to the entropy of
            # a smooth density, which a normal density attains.
            rounding_variance = sum_products(counts, widths**2) / len(column) / 12
            variance = compute_moments(scaled)[1] - rounding_variance
            log_unit += math.log(max(1 - rounding_variance / variance, 0.5)) / 2
        notes = _get_tie_notes(column.name, counts, spacings)
    return restore_row_order(column, scaled), log_unit, notes


def dequantize_columns(
    columns: Sequence[Column], rng: np.random.Generator, widen: bool = False
) -> tuple[np.ndarray, float, list[str]]:
    """Dequantize each column into a row. Return the log of the unit of volume, and notes too."""
    values, units, notes = zip(*(dequantize_column(c, rng, widen) for c in columns), strict=True)
    return np.array(values), math.fsum(units), [note for part in notes for note in part]


def _get_tie_notes(name: str, counts: np.ndarray, spacings: np.ndarray) -> list[str]:
    n, top = counts.sum(), int(counts.argmax())
    adjacent_count = np.delete(counts[max(top - 1, 0) : top + 2], min(top, 1)).max()
    if counts[top] > max(20 * adjacent_count, n / 100):
        return [f"{name} has a point mass: {counts[top] / n:.0%} of its rows share one value"]
    if len(counts) < 10:
        return [f"{name} has only {len(counts)} distinct values; if they are labels, use discrete="]
    steps = np.sort(spacings)[:5] / spacings.min()
    if len(counts) < 0.99 * n and np.abs(steps - np.rint(steps)).max() > 0.05:
        return [f"{name} repeats values that are not evenly rounded, as duplicated rows would"]
    return []
