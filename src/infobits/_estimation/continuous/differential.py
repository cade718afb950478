"""Differential entropy in few dimensions, as a term for each row."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.threads import get_num_threads, map_parallel
from ..._kernels.sample_statistics import count_small_spacings, sum_log_spacings
from ..common.columns import Column
from .neighbor_index import NeighborIndex, sort_column
from .scaling import dequantize_column, dequantize_columns

NEIGHBOR_COVARIANCE = 0.7
"""k times what overlapping neighborhoods add to the variance of a Kozachenko-Leonenko term."""

_MIN_DISTANCE = 1e-300
_MAX_DISPERSION_ROWS = 1 << 12
_PARALLEL_SORT_ROWS = 1 << 18


class PointwiseTerms(NamedTuple):
    """Each row's term of an estimate, also with a larger k.

    The terms of neighboring rows are correlated: n times the variance of their mean is their own
    variance plus `covariance`. `is_regular` marks a sample more evenly spread than a random one.
    """

    values: np.ndarray
    large_k_values: np.ndarray
    covariance: float
    notes: Sequence[str] = ()
    is_regular: bool = False

    def add_terms(self, other: PointwiseTerms) -> PointwiseTerms:
        return PointwiseTerms(
            self.values + other.values,
            self.large_k_values + other.large_k_values,
            self.covariance + other.covariance,
            [*self.notes, *other.notes],
            self.is_regular or other.is_regular,
        )


def _compute_log_spacings(sorted_values: np.ndarray, k: int) -> np.ndarray:
    """Compute the log of the distance from the k-th value below to the k-th above, or to an end."""
    n, spacings = len(sorted_values), np.empty(len(sorted_values))
    k = min(k, n - 1)
    spacings[: n - k], spacings[n - k :] = sorted_values[k:], sorted_values[-1]
    spacings[:k] -= sorted_values[0]
    spacings[k:] -= sorted_values[: n - k]
    return np.log(np.maximum(spacings, _MIN_DISTANCE, out=spacings), out=spacings)


def _estimate_dispersion(log_spacings: np.ndarray, k: int) -> float:
    """Estimate the variance of the log spacings, relative to that in an independent sample.

    It is 0 for a grid. The result is exactly 1 unless it is four standard errors lower.
    """
    start = max((len(log_spacings) - _MAX_DISPERSION_ROWS) // 2, k)
    interior = log_spacings[start : len(log_spacings) - start]
    if len(interior) < 8 * k:
        return 1.0
    differences = interior[2 * k :] - interior[: -2 * k]
    ratio = float(np.square(differences).mean() / 2 / special.zeta(2, 2 * k))
    return ratio if ratio < min(math.exp(-4 * math.sqrt(4 * k / len(differences))), 0.8) else 1.0


@functools.lru_cache(16)
def _compute_corrections(n: int, k: int, dispersion: float) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the rows near the ends, the offset of all log spacings, and those rows' extras."""
    indices = np.r_[: k + 1, n - k : n] if n > 2 * k else np.arange(n)
    widths = np.minimum(indices + k, n - 1) - np.maximum(indices - k, 0)
    log_masses = dispersion * special.digamma(widths) + (1 - dispersion) * np.log(widths)
    return indices, float(special.digamma(n + 1) - log_masses.max()), log_masses.max() - log_masses


def compute_sorted_terms(
    sorted_values: np.ndarray, ks: Sequence[int], log_unit: float = 0.0
) -> PointwiseTerms:
    """Compute spacing terms, which are unbiased for a uniform density, in sorted order.

    A spacing of w ranks has a log mass of ψ(w) in an independent sample and of log w on a grid.
    The correction lies between them in proportion to the spacings' variance. For a uniform density
    a term has a variance of about 1/2k and n times that of their mean is 1/6k,
    so the covariance is −1/3k.
    """
    n, rows = len(sorted_values), [_compute_log_spacings(sorted_values, k) for k in ks]
    dispersion = _estimate_dispersion(rows[0], ks[0])
    for terms, k in zip(rows, ks, strict=True):
        indices, offset, corrections = _compute_corrections(n, k, dispersion)
        terms += log_unit + offset
        terms[indices] += corrections
    return PointwiseTerms(rows[0], rows[-1], -dispersion / (3 * ks[0]), (), dispersion < 1)


def _sort_in_parallel(values: np.ndarray) -> np.ndarray:
    if len(values) < _PARALLEL_SORT_ROWS or get_num_threads() == 1:
        return np.sort(values)
    ordered = np.partition(values, len(values) // 2)
    map_parallel(np.ndarray.sort, np.split(ordered, [len(values) // 2]))
    return ordered


def sample_spacing_terms(values: np.ndarray, ks: Sequence[int]) -> PointwiseTerms | None:
    """Return terms with the mean and spread of the spacing terms, without sorting row indices.

    For many rows they are a subsample, shifted to the mean of all. Returns None for values with
    ties or of extreme magnitude, which need `compute_spacing_terms`.
    """
    ordered, n = _sort_in_parallel(values), len(values)
    magnitude = float(max(-ordered[0], ordered[-1]))
    if not 1e-100 < magnitude < 1e100:
        return None
    tie_count = count_small_spacings(ordered, 1, 1e-12 * magnitude)
    has_triples = tie_count and count_small_spacings(ordered, 2, 1e-14 * magnitude)
    if has_triples or tie_count > n // 10_000:
        return None
    if n < 2 * _MAX_DISPERSION_ROWS or n < 64 * ks[-1]:
        return compute_sorted_terms(ordered, ks)
    middle = ordered[(n - _MAX_DISPERSION_ROWS) // 2 :][:_MAX_DISPERSION_ROWS]
    dispersion = _estimate_dispersion(_compute_log_spacings(middle, ks[0]), ks[0])
    centers = np.linspace(ks[-1], n - ks[-1], _MAX_DISPERSION_ROWS + 2)[1:-1].astype(np.intp)

    def compute_terms(k: int) -> np.ndarray:
        total = sum_log_spacings(ordered, 2 * k, n / magnitude, np.empty(64))
        total -= (n - 2 * k) * math.log(n / magnitude)
        ends = np.array([ordered[k : 2 * k] - ordered[0], ordered[-1] - ordered[-2 * k : -k]])
        total += np.log(np.maximum(ends, _MIN_DISTANCE)).sum()
        _, offset, corrections = _compute_corrections(n, k, dispersion)
        terms = np.log(ordered[centers + k] - ordered[centers - k])
        return terms + ((total + corrections.sum()) / n + offset - terms.mean())

    first, last = map_parallel(compute_terms, ks, n // 8)
    return PointwiseTerms(first, last, -dispersion / (3 * ks[0]), (), dispersion < 1)


def compute_spacing_terms(
    column: Column, ks: Sequence[int], rng: np.random.Generator
) -> PointwiseTerms:
    """Compute the spacing terms of the dequantized column, in row order."""
    values, log_unit, notes = dequantize_column(column, rng)
    order = column.order if column.distinct_count == len(column) else np.argsort(values)
    terms, by_row = compute_sorted_terms(np.sort(values), ks, log_unit), np.empty((2, len(values)))
    by_row[0, order], by_row[1, order] = terms.values, terms.large_k_values
    return terms._replace(values=by_row[0], large_k_values=by_row[1], notes=notes)


def compute_kozachenko_leonenko_terms(
    columns: Sequence[Column], ks: Sequence[int], rng: np.random.Generator
) -> PointwiseTerms:
    """Compute terms from the volume of the cube that reaches the k-th neighbor."""
    (values, log_unit, notes), n = dequantize_columns(columns, rng), len(columns[0])
    radii = NeighborIndex(list(map(sort_column, values)), None, n).find_neighbor_distances(ks)
    terms = len(columns) * np.log(2 * np.maximum(radii, _MIN_DISTANCE)) + log_unit
    terms += special.digamma(n) - special.digamma(np.minimum(ks, n - 1))[:, None]
    return PointwiseTerms(terms[0], terms[1], NEIGHBOR_COVARIANCE / ks[0], notes)
