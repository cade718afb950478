"""Evaluate a measure on every pair of dense rows, outcome by outcome."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.reduction import map_elements
from ..._core.threads import map_parallel
from ..._core.tiling import BLOCK_SIZE
from ..._kernels.probability import products, terms
from ..._kernels.probability.normalization import make_normalized_spec, make_unnormalized_spec
from . import formulas
from .rows import WEIGHTS, WEIGHTS_OR_EMPTY, Bounds, Measure, compute_row_totals, evaluate_rows

_MIXTURE_TERMS = make_normalized_spec(terms.compute_mixture_kl_terms, 3)
_MIXTURE_KL = Measure(lambda rows: rows.reduce_terms(_MIXTURE_TERMS))
_VARIATION_TERMS = make_unnormalized_spec(terms.compute_total_variation_terms)
_ROUNDED_VARIATION = Measure(lambda rows: rows.reduce_terms(_VARIATION_TERMS), normalized=False)


class DenseRows(NamedTuple):
    """Dense rows with their validated totals."""

    rows: np.ndarray
    totals: np.ndarray
    bounds: Bounds = WEIGHTS

    def take_rows(self, index: Any) -> DenseRows:
        """Index the leading axes."""
        return DenseRows(self.rows[index], self.totals[index], self.bounds)


def evaluate_sides(measure: Measure, sides: Sequence[DenseRows], unit: float = 1.0) -> np.ndarray:
    """Evaluate the measure on rows that broadcast."""
    totals = [side.totals for side in sides] if measure.normalized else []
    rows = [side.rows for side in sides]
    return evaluate_rows(measure, rows, [side.bounds for side in sides], totals, unit)


def evaluate_all_pairs(
    measure: Measure, p: DenseRows, q: DenseRows, unit: float = 1.0, *others: DenseRows
) -> np.ndarray:
    """Evaluate the measure of each row of p against each row of q."""
    return evaluate_sides(measure, [p.take_rows(np.s_[:, None]), q.take_rows(None), *others], unit)


def compute_by_bands(
    compute_band: Callable[[slice, slice], np.ndarray], p: DenseRows, q: DenseRows
) -> np.ndarray:
    """Assemble a symmetric measure's matrix from bands of rows. If p is q, compute only half."""
    out = np.empty((len(p.rows), len(q.rows)))
    step = max(min(len(out) // 32, BLOCK_SIZE // len(q.rows)), 4 * BLOCK_SIZE // q.rows.size, 1)

    def fill_band(start: int) -> None:
        rows, columns = slice(start, start + step), slice(start if p is q else 0, None)
        out[rows, columns] = values = compute_band(rows, columns)
        if p is q:
            out[columns, rows] = values.T

    map_parallel(fill_band, range(0, len(out), step))
    return out


def compute_envelope(*sides: DenseRows) -> DenseRows:
    """Return a reference that resembles the rows, and is positive wherever one of them is."""
    rows = np.max([side.rows.max(axis=0, keepdims=True) for side in sides], axis=0)
    return DenseRows(rows, compute_row_totals(rows, WEIGHTS_OR_EMPTY))


def recompute_nan_pairs(
    measure: Measure, p: DenseRows, q: DenseRows, unit: float, out: np.ndarray
) -> None:
    """Evaluate the measure outcome by outcome for each pair that is NaN in `out`."""
    is_nan = np.isnan(out)
    if 2 * np.count_nonzero(is_nan) > out.size:
        np.copyto(out, evaluate_all_pairs(measure, p, q, unit), where=is_nan)
        return
    indices, step = np.flatnonzero(is_nan), max(BLOCK_SIZE // 4 // p.rows.shape[1], 1)

    def recompute_pairs(start: int) -> None:
        i, j = np.divmod(indices[start : start + step], len(q.rows))
        out[i, j] = evaluate_sides(measure, [p.take_rows(i), q.take_rows(j)], unit)

    map_parallel(recompute_pairs, range(0, len(indices), step))


def compute_js_matrix(p: DenseRows, q: DenseRows, unit: float) -> np.ndarray:
    """Compute JS with one logarithm for each pair of outcomes instead of two.

    For any reference r, and the mean m of p and q, JS = (KL(p‖r) + KL(q‖r))/2 − KL(m‖r).
    """
    reference = compute_envelope(p, q)
    p_kl, q_kl = (evaluate_sides(formulas.TWO_PASS_KL, [side, reference]) / 2 for side in (p, q))

    def compute_band(rows: slice, columns: slice) -> np.ndarray:
        a, b, mean_kl = p.take_rows(rows), q.take_rows(columns), p_kl[rows, None] + q_kl[columns]
        values = mean_kl - evaluate_all_pairs(_MIXTURE_KL, a, b, 1.0, reference)
        is_accurate = values > 0.02 * mean_kl + 1e-4
        values = np.where(is_accurate, np.minimum(values, math.log(2)) / unit, np.nan)
        recompute_nan_pairs(formulas.JS, a, b, unit, values)
        return values

    return compute_by_bands(compute_band, p, q)


def compute_total_variation_matrix(p: DenseRows, q: DenseRows) -> np.ndarray:
    """Compute total variation from rounded probabilities, except for pairs too close for that."""

    def compute_band(rows: slice, columns: slice) -> np.ndarray:
        a, b = p.take_rows(rows), q.take_rows(columns)
        x = map_elements(products.PROBABILITY, [a.rows], [a.totals])
        values = evaluate_rows(_ROUNDED_VARIATION, [x[:, None], y[None, columns]], [WEIGHTS] * 2)
        values = np.where(values > 1e-3, np.minimum(values, 1.0), np.nan)
        recompute_nan_pairs(formulas.TOTAL_VARIATION, a, b, 1.0, values)
        return values

    y = map_elements(products.PROBABILITY, [q.rows], [q.totals])
    return compute_by_bands(compute_band, p, q)
