"""Find the few columns and directions that carry the dependence between two wide variables.

Each fold gets its own result, from the other folds' rows. A false discovery costs only precision,
because every critic is scored on rows that took no part in choosing its features.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.threads import map_parallel
from ..common.columns import Column
from .features import Features, compute_critical_value, expand_scores, rank_normalize

MAX_ORDER = 6
_MAX_BASIS_PRODUCTS = 1 << 22
_MAX_FOLD_ROWS = 1 << 15
_MAX_QUADRATIC_FEATURES = 48
_MAX_DIRECTIONS = 4


class Screening(NamedTuple):
    """What depends on the other variable, on one side."""

    indices: np.ndarray
    """Indices into `Features.scores`, strongest first."""
    directions: np.ndarray
    """The normal scores of projections whose squares or products depend on the other side."""


def _sum_other_folds(
    sums: list[np.ndarray], folds: Sequence[slice], design_effect: float
) -> Iterator[np.ndarray]:
    """Yield for each fold the total of the others' `sums`, in units of its standard error."""
    total, sizes = sum(sums[1:], sums[0]), [fold.stop - fold.start for fold in folds]
    for part, size in zip(sums, sizes, strict=True):
        yield (total - part) / math.sqrt(max(sum(sizes) - size, 1) * design_effect)


def _screen_columns(
    x: Features, y: Features, folds: Sequence[slice]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Select features with a significant correlation between their cosine bases."""
    order = int(math.sqrt(_MAX_BASIS_PRODUCTS / (len(x.scores) * len(y.scores))))
    order = min(max(order, 2), MAX_ORDER)

    def compute_products(fold: slice) -> np.ndarray:
        first, second = (
            np.concatenate([scores, expand_scores(scores[: side.numeric_count], order)])
            for side in (x, y)
            for scores in [side.scores[:, fold]]
        )
        return first @ second.T

    def select_features(side: Features, statistics: np.ndarray, threshold: float) -> np.ndarray:
        count, numeric_count = len(side.scores), side.numeric_count
        strengths = statistics[:count].copy()
        if numeric_count:
            higher = statistics[count:].reshape(-1, numeric_count).max(0)
            np.maximum(strengths[:numeric_count], higher, out=strengths[:numeric_count])
        return np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths > threshold)]

    selections = []
    for sums in _sum_other_folds(map_parallel(compute_products, folds), folds, x.design_effect):
        statistics, threshold = np.abs(sums), compute_critical_value(sums.size)
        x_indices = select_features(x, statistics.max(1), threshold)
        selections.append((x_indices, select_features(y, statistics.max(0), threshold)))
    return selections


def _find_directions(side: Features, other: Features, folds: Sequence[slice]) -> list[np.ndarray]:
    """Find principal Hessian directions (Li, 1992): the eigenvectors of E[g·x·xᵀ].

    g is a feature of the other side. They reveal interactions, and even functions of a projection.
    """
    if len(side.scores) < 3:
        return [side.scores[:0]] * len(folds)
    inputs = side.components[0][:_MAX_QUADRATIC_FEATURES]
    is_narrow = len(other.scores) <= _MAX_QUADRATIC_FEATURES
    targets = other.scores if is_narrow else other.components[0][:_MAX_QUADRATIC_FEATURES]
    size, upper = len(inputs), np.triu_indices(len(inputs))

    def compute_moments(fold: slice) -> np.ndarray:
        block, moments = inputs[:, fold], []
        weights = targets[:, fold] - targets[:, fold].sum(1, keepdims=True) / max(block.shape[1], 1)
        products = np.empty_like(block)  # one buffer, which stays in cache
        for i in range(size):
            moments.append(np.multiply(block[i], block[i:], out=products[i:]) @ weights.T)
        return np.concatenate(moments).T

    # Under independence each matrix is a Wigner matrix, whose spectrum ends at 2·√size.
    edge, degrees, results = 2 * math.sqrt(size) + 3, len(upper[0]), []
    for statistics in _sum_other_folds(
        list(map(compute_moments, folds)), folds, side.design_effect
    ):
        energies = np.einsum("ij,ij->i", statistics, statistics) - size
        axes = []
        for target in np.argsort(-energies)[:_MAX_DIRECTIONS]:
            if energies[target] > degrees + 4 * math.sqrt(2 * degrees):
                matrix = np.zeros((size, size))
                matrix[upper] = statistics[target]
                eigenvalues, vectors = np.linalg.eigh(matrix, "U")
                axes.append((vectors * eigenvalues)[:, np.abs(eigenvalues) > edge].T)
        directions = side.scores[:0]
        if axes and len(stacked := np.concatenate(axes)):
            _, strengths, basis = np.linalg.svd(stacked, full_matrices=False)
            basis = basis[strengths > edge][:_MAX_DIRECTIONS].astype(np.float32)
            directions = np.array([rank_normalize(row) for row in basis @ inputs])
        results.append(directions)
    return results


def _resolve_directions(side: Features, indices: np.ndarray, directions: np.ndarray) -> Screening:
    """Replace directions that a few features span by those features, which are noise-free."""
    if len(directions):
        loadings = (directions @ side.scores.T / directions.shape[1]) ** 2
        major = np.flatnonzero(loadings.max(0) > 0.1)
        if len(major) <= _MAX_DIRECTIONS and loadings[:, major].sum(1).min() > 0.8:
            indices, directions = np.r_[indices, np.setdiff1d(major, indices)], directions[:0]
    return Screening(indices, directions)


def screen_features(
    x: Features, y: Features, folds: Sequence[slice]
) -> list[tuple[Screening, Screening]]:
    """Screen both sides, once for each held-out fold."""
    folds = [slice(fold.start, min(fold.stop, fold.start + _MAX_FOLD_ROWS)) for fold in folds]
    directions = map_parallel(lambda pair: _find_directions(*pair, folds), [(x, y), (y, x)])
    results = zip(_screen_columns(x, y, folds), *directions, strict=True)
    return [
        (_resolve_directions(x, indices[0], x_result), _resolve_directions(y, indices[1], y_result))
        for indices, x_result, y_result in results
    ]


def select_columns(columns: Sequence[Column], side: Features, screening: Screening) -> list[Column]:
    """Return the columns that the screened features come from, strongest first."""
    return [columns[index] for index in dict.fromkeys(side.column_indices[screening.indices])]
