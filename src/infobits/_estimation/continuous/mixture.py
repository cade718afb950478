"""Upper bounds on differential entropy from density models: a Gaussian and Student-t mixtures.

Points are float64, one a row, on a scale near 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, special

from ..._core.threads import map_parallel

MAX_DIMENSIONS = 256
_MAX_FIT_ROWS = 1 << 14
_MAX_ITERATIONS = 40
_MAX_WORK = 3e8
"""The most multiplications in one EM iteration, which limits the number of components."""

_DEGREES_OF_FREEDOM = np.array([1, 1.5, 2, 3, 4, 6, 9, 15, 30, 80, 1000])
_VARIANCE_FLOOR = 1e-10


class EntropyBound(NamedTuple):
    """Terms whose expected mean is at least the entropy, in nats."""

    terms: np.ndarray
    generalization_gap: float = 0.0
    """How much lower the mean term is on rows that the model was fitted to."""

    @property
    def score(self) -> float:
        """The mean term, with half the usual credit for the gap, for comparing bounds."""
        return float(self.terms.mean()) - self.generalization_gap / 4


def _compute_log_student(squares: np.ndarray, degrees: float | np.ndarray, size: int) -> np.ndarray:
    """Compute the log density of a standard Student-t vector from its squared norm."""
    half = (degrees + size) / 2
    constant = special.gammaln(half) - special.gammaln(degrees / 2)
    return constant - size / 2 * np.log(np.pi * degrees) - half * np.log1p(squares / degrees)


def normalize_log_weights(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax of each column, and its log-sum-exp."""
    maxima = logs.max(0)
    weights = np.exp(np.maximum(logs - maxima, -80))
    totals = weights.sum(0)
    return weights / totals, maxima + np.log(totals)


class Density(Protocol):
    def compute_log_densities(self, points: np.ndarray) -> np.ndarray: ...


class StudentMixture:
    """A mixture of multivariate Student-t densities with common degrees of freedom, fitted by EM.

    Each scatter matrix is shrunk toward the pooled one by as many pseudo-rows as it has columns.
    """

    def __init__(self, points: np.ndarray, component_count: int, rng: np.random.Generator) -> None:
        size, self.degrees = points.shape[1], 4.0
        columns = np.ascontiguousarray(points.T)
        responsibilities = cluster_points(points, component_count, rng)
        weights = responsibilities / np.maximum((columns**2).mean(0) / 4, 1)
        previous = -math.inf
        for _ in range(_MAX_ITERATIONS):
            self._update_components(columns, responsibilities, weights)
            squares = self._compute_squared_distances(columns)
            nearest = squares[responsibilities[:, :2048].argmax(0), np.arange(len(points))[:2048]]
            scores = _compute_log_student(nearest, _DEGREES_OF_FREEDOM[:, None], size).sum(1)
            self.degrees = float(_DEGREES_OF_FREEDOM[scores.argmax()])
            responsibilities, log_densities = self._compute_responsibilities(squares)
            weights = responsibilities * (self.degrees + size) / (self.degrees + squares)
            if abs(log_densities.mean() - previous) < 1e-3:
                break
            previous = log_densities.mean()

    def _update_components(
        self, columns: np.ndarray, responsibilities: np.ndarray, weights: np.ndarray
    ) -> None:
        size, totals = len(columns), weights.sum(1) + 1e-9
        self.means, scatters = weights @ columns.T / totals[:, None], []
        for mean, row_weights in zip(self.means, weights, strict=True):
            centered = (columns - mean[:, None]) * np.sqrt(row_weights)
            scatters.append(centered @ centered.T)
        # Pooling by the geometric mean of the scales leaves a narrow component narrow.
        traces = np.array([np.trace(scatter) for scatter in scatters]) / totals + _VARIANCE_FLOOR
        pooled = sum(s / t for s, t in zip(scatters, traces, strict=True)) / totals.sum()
        self.whiteners, floor = [], _VARIANCE_FLOOR * np.eye(size)
        self.log_weights = np.log((responsibilities.sum(1) + 1) / (columns.shape[1] + len(totals)))
        for index, (scatter, total) in enumerate(zip(scatters, totals, strict=True)):
            shrunk = (scatter + size * traces[index] * pooled) / (total + size)
            factor = np.linalg.cholesky(shrunk + floor * max(np.trace(shrunk), 1))
            self.whiteners.append(linalg.lapack.dtrtri(factor, lower=True)[0])
            self.log_weights[index] -= np.log(factor.diagonal()).sum()

    def _compute_squared_distances(self, columns: np.ndarray) -> np.ndarray:
        parts = (self.whiteners[i] @ (columns - m[:, None]) for i, m in enumerate(self.means))
        return np.array([np.einsum("ij,ij->j", part, part) for part in parts])

    def _compute_responsibilities(self, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = _compute_log_student(squares, self.degrees, self.means.shape[1])
        return normalize_log_weights(logs + self.log_weights[:, None])

    def compute_log_densities(self, points: np.ndarray) -> np.ndarray:
        return self._compute_responsibilities(self._compute_squared_distances(points.T))[1]


def cluster_points(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the indicator rows of k-means clusters, from greedy k-means++ centers."""
    points = points.clip(-6, 6)
    norms = (points**2).sum(1)

    def compute_squares(centers: np.ndarray) -> np.ndarray:
        return np.maximum(norms - 2 * centers @ points.T + (centers**2).sum(1)[:, None], 1e-12)

    centers = points[rng.integers(len(points), size=1)]
    nearest = compute_squares(centers)[0]
    for _ in range(count - 1):
        proposals = points[rng.choice(len(points), 4, p=nearest / nearest.sum())]
        trials = np.minimum(compute_squares(proposals), nearest)
        best = trials.sum(1).argmin()
        centers, nearest = np.vstack([centers, proposals[best]]), trials[best]
    for _ in range(6 if count > 1 else 1):
        indicators = np.eye(count, dtype=points.dtype)[:, compute_squares(centers).argmin(0)]
        centers = indicators @ points / np.maximum(indicators.sum(1, keepdims=True), 1)
    return indicators


def can_fit_mixture(row_count: int, size: int) -> bool:
    return size <= MAX_DIMENSIONS and row_count >= 4 * size + 20


def cross_fit_mixtures[Model: Density](
    fit_model: Callable[[np.ndarray, int, np.random.Generator], Model],
    points: np.ndarray,
    fold_rows: list[np.ndarray],
    max_count: float,
    seed: int,
) -> list[Model]:
    """Fit a mixture without each fold. The first fold selects the number of components."""

    def fit_fold(index: int, component_count: int) -> Model:
        rng = np.random.default_rng([seed, index, component_count])
        rows = np.delete(np.arange(len(points)), fold_rows[index])
        if len(rows) > _MAX_FIT_ROWS:
            rows = rng.choice(rows, _MAX_FIT_ROWS, replace=False)
        return fit_model(points[rows], component_count, rng)

    best, best_count, held_out = fit_fold(0, 1), 1, points[fold_rows[0]]
    best_terms = best.compute_log_densities(held_out)
    for count in [count for count in (2, 4, 8, 16, 32) if count <= max_count]:
        model = fit_fold(0, count)
        gains = model.compute_log_densities(held_out) - best_terms
        if gains.mean() > 0.005 + gains.std() / math.sqrt(len(gains)):
            best, best_count, best_terms = model, count, best_terms + gains
        elif count > 2:
            break
    return [best, *map_parallel(lambda i: fit_fold(i, best_count), range(1, len(fold_rows)))]


def cross_fit_student_mixtures(
    points: np.ndarray, fold_rows: list[np.ndarray], seed: int
) -> list[StudentMixture]:
    row_count, size = min(len(points), _MAX_FIT_ROWS), points.shape[1]
    max_count = min(row_count / (8 * size), _MAX_WORK / (row_count * size**2))
    return cross_fit_mixtures(StudentMixture, points, fold_rows, max_count, seed)


def _whiten_points(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the whitened coordinates, one a row, and the log determinant of the covariance."""
    centered = points - points.mean(0)
    scales = np.sqrt((centered**2).mean(0)) + 1e-150
    centered /= scales
    variances, axes = np.linalg.eigh(centered.T @ centered / len(points))
    variances = np.maximum(variances, 1e-14)
    log_determinant = float(np.log(variances).sum() + 2 * np.log(scales).sum())
    return (axes / np.sqrt(variances)).T @ centered.T, log_determinant


def bound_gaussian_entropy(points: np.ndarray, effective_size: float) -> EntropyBound:
    """Estimate the entropy of the Gaussian with the same covariance, which is the largest possible.

    The log determinant is corrected by its Wishart expectation. With few rows for the columns,
    the columns are split into blocks whose entropies are added.
    """
    terms = np.zeros(len(points))
    block_count = math.ceil(2 * points.shape[1] / max(effective_size - 2, 2))
    for block in np.array_split(points, block_count, 1):
        size, (whitened, log_determinant) = block.shape[1], _whiten_points(block)
        degrees = max(effective_size, size + 2) - 1 - np.arange(size)
        log_determinant -= (special.digamma(degrees / 2) - math.log((degrees[0] + 1) / 2)).sum()
        squares = np.einsum("ij,ij->j", whitened, whitened)
        terms += squares - squares.mean() + log_determinant + size * math.log(2 * math.pi * math.e)
    return EntropyBound(terms / 2)


def separate_sources(points: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Run FastICA (Hyvärinen, 1999). Return the sources, one a row, and the log Jacobian.

    The entropy of `points` is that of the sources plus the log Jacobian.
    """
    (whitened, log_determinant), size = _whiten_points(points), points.shape[1]
    subsample = whitened[:, :: len(points) // _MAX_FIT_ROWS + 1].astype(np.float32)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]
    for _ in range(_MAX_ITERATIONS):
        slopes = np.tanh(rotation.astype(np.float32) @ subsample)
        gradients = slopes @ subsample.T / slopes.shape[1]
        left, _, right = np.linalg.svd(gradients - (1 - slopes**2).mean(1)[:, None] * rotation)
        previous, rotation = rotation, left @ right
        if np.abs((previous * rotation).sum(1)).min() > 1 - 1e-6:
            break
    return rotation @ whitened, log_determinant / 2


def bound_entropy(
    points: np.ndarray, fold_rows: list[np.ndarray], effective_size: float, seed: int
) -> EntropyBound:
    """Return the lower of the Gaussian bound and the held-out log loss of a mixture."""
    gaussian = bound_gaussian_entropy(points, effective_size)
    if not can_fit_mixture(*points.shape):
        return gaussian
    models = cross_fit_student_mixtures(points, fold_rows, seed)
    held_out, fitted = np.empty((2, len(points)))
    for index, rows in enumerate(fold_rows):
        held_out[rows] = -models[index].compute_log_densities(points[rows])
        fitted[rows] = -models[index - 1].compute_log_densities(points[rows])
    mixture = EntropyBound(held_out, max(float((held_out - fitted).mean()), 0.0))
    return mixture if mixture.score < gaussian.score else gaussian


def estimate_negentropy(points: np.ndarray, seed: int) -> float:
    """Estimate how far the entropy lies below that of a Gaussian with the same covariance.

    It is the sum over blocks of columns, which are small enough for a mixture to find structure.
    """
    points = points[:_MAX_FIT_ROWS].astype(np.float64)
    fold_rows, total = np.array_split(np.arange(len(points)), 2), 0.0
    blocks = np.array_split(points, math.ceil(points.shape[1] / 16), 1) if points.size else []
    for block in blocks[:4]:
        gaussian = bound_gaussian_entropy(block, len(block))
        total += gaussian.score - bound_entropy(block, fold_rows, len(block), seed).score
    return total * max(len(blocks) / 4, 1)
