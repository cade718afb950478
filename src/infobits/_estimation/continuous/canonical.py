"""Canonical correlation analysis, regularized and truncated at the null distribution's edge."""

import math
from typing import NamedTuple

import numpy as np

from .features import Features, expand_scores
from .screening import MAX_ORDER, Screening
from .whitening import whiten_residuals, whiten_rows

_MAX_EXPANDED_FEATURES = 12
_MAX_CORRELATION = 1 - 1e-6


class Variates(NamedTuple):
    """Paired projections of all rows, and their correlations on rows that did not fit them."""

    x: np.ndarray
    y: np.ndarray
    correlations: np.ndarray


class Basis(NamedTuple):
    """Whitened features of both sides, with the sum of their products over all rows."""

    x: np.ndarray
    y: np.ndarray
    products: np.ndarray
    x_weights: np.ndarray
    y_weights: np.ndarray
    design_effect: float

    def fit_variates(self, excluded: list[slice], min_count: int = 0) -> Variates:
        """Fit on all but the `excluded` rows. The first of those slices gives the correlations."""
        row_count = self.x.shape[1] - sum(rows.stop - rows.start for rows in excluded)
        products = self.products - sum(self.x[:, rows] @ self.y[:, rows].T for rows in excluded)
        products *= np.outer(self.x_weights, self.y_weights / row_count)
        if not products.size:
            return Variates(self.x[:0], self.y[:0], np.empty(0))
        left, strengths, right = _decompose_matrix(products)
        # The largest singular value of a Gaussian matrix with scaled rows and columns (Gordon).
        x_norm, y_norm = np.linalg.norm(self.x_weights), np.linalg.norm(self.y_weights)
        edge = (x_norm + y_norm + 1) / math.sqrt(row_count / self.design_effect)
        count = max(np.count_nonzero(strengths > edge), min_count)
        u = (left[:, :count].T * self.x_weights) @ self.x
        v = (right[:count] * self.y_weights) @ self.y
        if count and min(self.x_weights.min(), self.y_weights.min()) < 1:
            u, v = whiten_rows(u)[0], whiten_rows(v)[0]  # shrinkage correlates them
            products = u @ v.T - sum(u[:, rows] @ v[:, rows].T for rows in excluded)
            left, _, right = np.linalg.svd(products, full_matrices=False)
            u, v = left.T @ u, right @ v
        held_out_u, held_out_v = (part[:, excluded[0]].astype(np.float64) for part in (u, v))
        u_norms, v_norms = np.linalg.norm([held_out_u, held_out_v], axis=2) + 1e-9
        correlations = np.einsum("ij,ij->i", held_out_u, held_out_v) / u_norms / v_norms
        u *= (v_norms / u_norms).astype(np.float32)[:, None]
        return Variates(u, v, np.clip(correlations, 0, _MAX_CORRELATION))


def _decompose_matrix(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute a thin SVD through the smaller Gram matrix, at a third of the cost."""
    if len(matrix) > matrix.shape[1]:
        left, strengths, right = _decompose_matrix(matrix.T)
        return right.T, strengths, left.T
    squares, left = np.linalg.eigh(matrix @ matrix.T)
    strengths, left = np.sqrt(np.maximum(squares[::-1], 1e-12)), left[:, ::-1]
    return left, strengths, left.T @ matrix / strengths[:, None]


def _make_basis(x: np.ndarray, y: np.ndarray, design_effect: float) -> Basis:
    weights = np.ones(len(x), np.float32), np.ones(len(y), np.float32)
    return Basis(x, y, x @ y.T, *weights, design_effect)


def add_radii(basis: Basis, x: Features, y: Features) -> Basis:
    """Extend each side of `basis` by the part of its radius that the side does not yet span."""
    x_rows = np.concatenate([basis.x, whiten_residuals(x.radius, basis.x)])
    y_rows = np.concatenate([basis.y, whiten_residuals(y.radius, basis.y)])
    extended = _make_basis(x_rows, y_rows, x.design_effect)
    extended.x_weights[: len(basis.x)] = basis.x_weights
    extended.y_weights[: len(basis.y)] = basis.y_weights
    return extended


def make_dense_bases(x: Features, y: Features) -> list[Basis]:
    """Return the basis of all features, with ridge penalties too if rows are few beside them."""
    (x_components, x_variances), (y_components, y_variances) = x.components, y.components
    bases = [basis := _make_basis(x_components, y_components, x.design_effect)]
    if 100 * (len(x_components) + len(y_components)) > x_components.shape[1]:
        for penalty in (0.1, 1.0, 10.0):
            x_weights, y_weights = (
                np.sqrt((1 + penalty / variances[0]) / (1 + penalty / variances)).astype(np.float32)
                for variances in (x_variances, y_variances)
            )
            if min(x_weights.min(), y_weights.min()) < 0.6:
                bases.append(basis._replace(x_weights=x_weights, y_weights=y_weights))
    return bases


def make_screened_basis(
    x: Features, y: Features, screenings: tuple[Screening, Screening], expand: bool
) -> Basis:
    """Return the basis of the screened features; with `expand`, of smooth functions of each."""

    def collect_features(side: Features, screening: Screening) -> np.ndarray:
        indices, parts = screening.indices, [screening.directions]
        if not len(indices) + len(screening.directions) or len(side.scores) == 1:
            indices = np.arange(min(len(side.scores), _MAX_EXPANDED_FEATURES))
        if expand:
            indices, remainder = np.split(indices, [_MAX_EXPANDED_FEATURES])
            parts += [side.radius, side.expand_features(indices, MAX_ORDER), side.scores[remainder]]
            parts.append(expand_scores(screening.directions, MAX_ORDER))
        else:
            parts.append(side.scores[indices])
        return whiten_rows(np.concatenate(parts))[0]

    x_rows, y_rows = collect_features(x, screenings[0]), collect_features(y, screenings[1])
    return _make_basis(x_rows, y_rows, x.design_effect)
