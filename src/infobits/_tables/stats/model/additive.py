"""The first stage of the model: penalized splines, fitted by Newton's method.

Each term's penalty is chosen by marginal likelihood (MacKay, 1992), so a term that is not needed
costs almost nothing. One Newton step from the fit on all rows gives the fit without each fold.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...._core.threads import map_parallel
from ...._kernels.ridge import solve_ridge_systems
from .features import MAX_INTERACTING_FEATURES, Feature
from .likelihood import Bounds, Likelihood, ModelFit, RowFit

_MAX_ITERATIONS = 12
_MIN_PENALTY, _MAX_PENALTY = 1e-3, 1e9


def _build_design(features: Sequence[Feature], row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the basis functions, with the intercept first, and the size of each term."""
    terms = [np.ones((1, row_count), np.float32)]
    trends: list[np.ndarray] = []
    for feature in features:
        terms += feature.terms
        if feature.trend is not None and len(trends) < MAX_INTERACTING_FEATURES:
            if trends:
                terms.append(np.array(trends) * feature.trend)
            trends.append(feature.trend)
    return np.concatenate(terms, dtype=np.float32), np.array([len(term) for term in terms])


def _compute_scores(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return design.T @ coefficients.T.astype(np.float32)


def _compute_hessians(design: np.ndarray, hessians: np.ndarray, folds: list[slice]) -> np.ndarray:
    """Return the Hessian of the coefficients of each output, with axes (fold, output, p, p)."""
    roots = np.sqrt(np.ascontiguousarray(hessians.T) + np.float32(1e-12))

    def compute_fold(rows: slice) -> list[np.ndarray]:
        return [(scaled := design[:, rows] * root[rows]) @ scaled.T for root in roots]

    out = np.array(map_parallel(compute_fold, folds, design.size // 32), np.float64)
    diagonal = np.einsum("fkii->fki", out)
    diagonal *= 1 + 2e-5  # more than the rounding error of float32, so that none is singular
    return out


def _initialize_fit(likelihood: Likelihood, design: np.ndarray) -> tuple[np.ndarray, Bounds | None]:
    """Return starting coefficients and, for an ordinal target, the bin edges that fit best."""
    coefficients = np.zeros((likelihood.output_count, len(design)))
    if not likelihood.is_ordinal:
        logits = np.log(likelihood.prior)
        coefficients[:, 0] = logits[1] - logits[0] if len(coefficients) == 1 else logits
        return coefficients, None
    weighted = design * likelihood.float32_weights
    gram = (weighted @ design.T).astype(np.float64)
    gram[np.diag_indices(len(gram))] *= 1 + 1e-4
    inverse = np.linalg.inv(gram + np.eye(len(gram)))
    fits = []
    for edges in likelihood.edge_candidates:
        inner = edges[1:-1]
        centers = np.r_[inner[0] - 0.3, (inner[1:] + inner[:-1]) / 2, inner[-1] + 0.3]
        values = centers[likelihood.labels]
        coefficients[0] = inverse @ (weighted @ values.astype(np.float32))
        scores = _compute_scores(design, coefficients)
        # The mean absolute deviation of a logistic variable is ln 4 times its scale.
        deviation = likelihood.average_rows(np.abs(values - scores[:, 0]))
        scores[:, 1] = coefficients[1, 0] = math.log(deviation / math.log(4) + 1e-3)
        bounds = edges[likelihood.labels], edges[likelihood.labels + 1]
        loss = likelihood.average_rows(likelihood.evaluate_rows(scores, bounds).losses)
        fits.append((loss, coefficients.copy(), bounds))
    return min(fits, key=lambda fit: fit[0])[1:]


def _estimate_design_effects(
    likelihood: Likelihood, design: np.ndarray, gradients: np.ndarray, term_sizes: np.ndarray
) -> np.ndarray | float:
    """Return the inflation, by the clusters, of the variance of each term's score."""
    if likelihood.clusters is None:
        return 1.0
    order = np.argsort(likelihood.clusters, kind="stable")
    starts = np.flatnonzero(np.diff(likelihood.clusters[order], prepend=-1))
    fractions = np.diff(starts, append=len(order)) / len(order)
    design, gradients = design.take(order, axis=1), gradients[order, :8]
    by_cluster = np.zeros(len(design))
    for column in gradients.T:
        sums = np.add.reduceat(design * column, starts, axis=1)
        by_cluster += np.square(sums - np.outer(sums.sum(1), fractions)).sum(1)
    by_row = np.square(design) @ np.square(gradients).sum(1) * (1 - fractions @ fractions)
    term_starts = term_sizes.cumsum() - term_sizes
    totals = np.add.reduceat(by_row, term_starts).clip(1e-30)
    return (np.add.reduceat(by_cluster, term_starts) / totals).clip(1.0)


def _solve_penalized_step(
    hessians: np.ndarray,
    right_side: np.ndarray,
    penalties: np.ndarray,
    term_sizes: np.ndarray,
    design_effects: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the optimum of the penalized quadratic model, and the penalties that it suggests."""
    optimum, variances = solve_ridge_systems(hessians, penalties, right_side)
    starts = term_sizes.cumsum() - term_sizes
    freedom = np.add.reduceat(1 - penalties * variances, starts, axis=1)
    norms = np.add.reduceat(optimum**2, starts, axis=1)
    if len(hessians) > 2:  # the classes share their penalties
        freedom[:], norms[:] = 1.2 * freedom.mean(0), norms.mean(0)
    updated = design_effects * np.maximum(freedom, 1e-12) / np.maximum(norms, 1e-30)
    updated[:, 0] = _MIN_PENALTY
    return optimum, updated.clip(_MIN_PENALTY, _MAX_PENALTY).repeat(term_sizes, axis=1)


def fit_additive_model(
    likelihood: Likelihood, features: Sequence[Feature], base: ModelFit | None
) -> tuple[list[np.ndarray], Bounds | None]:
    """Fit an additive model with pairwise products, on top of the held-out scores of any `base`.

    Return the scores of every row under the fit without each fold, and any ordinal bounds.
    """
    design, term_sizes = _build_design(features, len(likelihood.labels))
    folds, output_count = likelihood.folds, likelihood.output_count
    is_softmax = output_count > 2
    if base is None:
        coefficients, bounds = _initialize_fit(likelihood, design)
    else:
        coefficients, bounds = np.zeros((output_count, len(design))), base.bounds

    def predict_scores(trial: np.ndarray) -> np.ndarray:
        scores = _compute_scores(design, trial)
        return scores if base is None else scores + base.held_out.scores

    def evaluate_coefficients(trial: np.ndarray) -> tuple[RowFit, float]:
        fit = likelihood.evaluate_rows(predict_scores(trial), bounds)
        return fit, likelihood.average_rows(fit.losses) * likelihood.total_weight

    (fit, loss), loss_at_hessian = evaluate_coefficients(coefficients), math.inf
    max_drift = 0.003 * likelihood.total_weight  # of the loss, within which a Hessian is reused
    effects = _estimate_design_effects(likelihood, design, fit.gradients, term_sizes)
    next_penalties = np.full(coefficients.shape, 10.0)
    next_penalties[:, 0] = _MIN_PENALTY
    is_tall = likelihood.clusters is None and design.shape[1] > max(100 * len(design), 4000)
    for iteration in range(_MAX_ITERATIONS):
        if is_tall and iteration < 2:  # one fold is enough for the first, crude steps
            fold_hessians = _compute_hessians(design, fit.hessians, folds[:1]) * len(folds)
        elif abs(loss_at_hessian - loss) > max_drift:
            fold_hessians, loss_at_hessian = _compute_hessians(design, fit.hessians, folds), loss
        # Steps that ignore the coupling between classes overshoot by up to a factor of 2.
        hessians = fold_hessians.sum(0) * (1.4 if is_softmax else 1.0)
        gradient = (design @ fit.gradients).T
        right_side = np.matvec(hessians, coefficients) - gradient
        for _ in range(2):
            penalties = next_penalties
            optimum, next_penalties = _solve_penalized_step(
                hessians, right_side, penalties, term_sizes, effects
            )
        objective = loss + (penalties * coefficients**2).sum() / 2
        for step in (1.0, 0.4, 0.1, 0.02, 0.0):
            trial = coefficients + step * (optimum - coefficients)
            fit, loss = evaluate_coefficients(trial)
            improvement = objective - loss - (penalties * trial**2).sum() / 2
            if improvement >= 0:
                break
        coefficients = trial
        if improvement < 0.2 and iteration >= 2:
            break
    if abs(loss_at_hessian - loss) > max_drift:
        fold_hessians = _compute_hessians(design, fit.hessians, folds)
    fold_hessians *= output_count / (output_count - 1) if is_softmax else 1.0
    fold_gradients = np.array([(design[:, rows] @ fit.gradients[rows]).T for rows in folds])
    right_sides = fold_gradients.sum(0) - fold_gradients + penalties * coefficients
    steps, _ = solve_ridge_systems(fold_hessians.sum(0) - fold_hessians, penalties, right_sides)
    return [predict_scores(coefficients - step) for step in steps], bounds
