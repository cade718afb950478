"""The Dirichlet model of p(y|x, z).

Each p(y|x, z) is modelled as Dirichlet(β·p(y|z)), with the concentration β chosen by marginal
likelihood (after Hernández and Samengo, Entropy 21, 2019). Independent labels give β = ∞ and no
information, however many levels they have; agreement gives a small β.
"""

import math

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .margins import (
    COLUMN,
    IS_FIRST_IN_COLUMN,
    IS_FIRST_IN_ROW,
    ROW,
    STRATUM,
    Cells,
    CellWeights,
    append_term,
    fill_margins,
    find_stratum_stop,
    merge_cells,
)
from .special import compute_digamma

type Workspace = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Scratch: four margins arrays, three of cell values, two of terms, zeroed sums, and a cache."""

MASS_MARGINS, COUNT_MARGINS, CELL_MARGINS, SPARE_MARGINS = range(4)


def make_workspace(cell_count: int, level_count: int) -> Workspace:
    """Allocate scratch for tables of up to `cell_count` cells and `level_count` codes an axis."""
    return (
        np.empty((4, 5, cell_count)),
        np.empty((3, cell_count)),
        np.empty((2, 4, 2 * cell_count)),
        np.zeros((2, level_count)),
        np.empty(1 << min(cell_count.bit_length() + 2, 16), np.int32),
    )


@jit_helper
def compute_threshold(cell_count: int) -> float:
    """Return the log Bayes factor above which a table of `cell_count` cells shows dependence.

    With few repeated labels the likelihood is nearly flat, and one coincidence would decide it.
    The value that a false positive reports grows with the table, and so does the threshold.
    """
    return max(3.0, math.log(cell_count / 4))


@jit_helper
def _evaluate_likelihood(terms: np.ndarray, term_count: int, log_beta: float) -> float:
    """Return Σ multiplicity·ln Π(1 + i/(β·prior)), with i running from 0 to below the count."""
    beta, total = math.exp(log_beta), 0.0
    for k in range(term_count):
        a, n = beta * terms[0, k], terms[1, k]
        if n <= 12 and n == int(n):
            product, step = 1.0, 1 / a
            for i in range(1, int(n)):
                product *= 1 + i * step
            value = math.log(product)
        elif a > 16:  # Stirling's series, in a form that is stable for a large a
            value = (a + n - 0.5) * math.log1p(n / a) - n - n / (12 * a * (a + n))
        else:
            value = math.lgamma(a + n) - math.lgamma(a) - n * math.log(a)
        total += terms[2, k] * value
    return total


@jit_helper
def _maximize_likelihood(
    terms: np.ndarray, count: int, max_beta: float, limit: float
) -> tuple[float, float]:
    """Return the maximum-likelihood β up to `max_beta`, and its log Bayes factor over β = ∞."""
    position = best = math.log(max_beta)
    previous = peak = _evaluate_likelihood(terms, count, position)
    below = above = math.nan
    while position > -14 and previous >= peak - 50 and peak < limit:
        position -= 2
        value = _evaluate_likelihood(terms, count, position)
        if value > peak:
            best, peak, above, below = position, value, previous, math.nan
        elif math.isnan(below):
            below = value
        previous = value
    low, high = best - 2, best + 2
    for _ in range(8 if 0.1 < peak < limit else 0):  # successive parabolic interpolation
        left, right = (best - low) * (peak - above), (high - best) * (peak - below)
        step = ((high - best) * right - (best - low) * left) / (2 * (left + right))
        if not abs(step) > 0.005:  # also NaN, for a maximum at an end of the range
            break
        value = _evaluate_likelihood(terms, count, best + step)
        if value > peak:
            if step > 0:
                low, below = best, peak
            else:
                high, above = best, peak
            best, peak = best + step, value
        elif step > 0:
            high, above = best + step, value
        else:
            low, below = best + step, value
    return math.exp(best), max(peak, 0.0)


@jit_helper
def fit_concentration(
    cells: Cells, weights: CellWeights, limit: float, workspace: Workspace
) -> tuple[float, float]:
    """Return the maximum-likelihood β, and its log Bayes factor against independence.

    The search stops early at a log Bayes factor of `limit`. With unequal weights, each label of x
    counts as its Kish effective number of rows. Those counts stay in the workspace's first cell
    array, with their margins and the margins of the masses.
    """
    margins, cell_values, all_terms, sums, cache = workspace
    (masses, squares), terms = weights, all_terms[0]
    mass_margins = count_margins = margins[MASS_MARGINS]
    counts = masses
    fill_margins(cells, masses, sums, mass_margins)
    if len(squares):
        counts, count_margins = cell_values[0], margins[COUNT_MARGINS]
        fill_margins(cells, squares, sums, count_margins)
        for i in range(len(masses)):
            count = masses[i] * mass_margins[ROW, i] / count_margins[ROW, i]
            counts[i] = max(np.rint(count * 1e9), 1.0) / 1e9
        fill_margins(cells, counts, sums, count_margins)
    term_count, max_count = 0, 1.0
    for i in range(len(masses)):
        if counts[i] != 1:  # a single row says nothing about β
            prior = mass_margins[COLUMN, i] / mass_margins[STRATUM, i]
            term_count = append_term(terms, term_count, cache, (prior, counts[i]), 1.0)
        total = count_margins[ROW, i]
        if count_margins[IS_FIRST_IN_ROW, i] and total != 1:
            term_count = append_term(terms, term_count, cache, (1.0, total), -1.0)
            max_count = max(max_count, total)
    return _maximize_likelihood(terms, term_count, 100 * max_count, limit)


@jit_helper
def compute_entropy_reduction(
    z: np.ndarray,
    masses: np.ndarray,
    counts: np.ndarray,
    margins: tuple[np.ndarray, np.ndarray],
    beta: float,
) -> float:
    """Return Σ mass·(−ln p(y|z) − posterior mean of H(Y|x, z)) over the labels of x that repeat."""
    mass_margins, count_margins = margins
    total, start = 0.0, 0
    while start < len(z):
        stop, prior_sum, row_weight_sum = find_stratum_stop(z, start), 0.0, 0.0
        for i in range(start, stop):
            prior = mass_margins[COLUMN, i] / mass_margins[STRATUM, i]
            prior_term = beta * prior * compute_digamma(beta * prior + 1)
            prior_sum += prior_term * mass_margins[IS_FIRST_IN_COLUMN, i]
            if count_margins[ROW, i] > 1:
                size, posterior = beta + count_margins[ROW, i], beta * prior + counts[i]
                row_weight = mass_margins[ROW, i] / size
                total += row_weight * (posterior * compute_digamma(posterior + 1) - prior_term)
                total -= masses[i] * math.log(prior)
                if mass_margins[IS_FIRST_IN_ROW, i]:
                    total -= mass_margins[ROW, i] * compute_digamma(size + 1)
                    row_weight_sum += row_weight
        total, start = total + prior_sum * row_weight_sum, stop
    return total


@jit_kernel
def fill_log_bayes_factors(
    cells: Cells,
    weights: CellWeights,
    groups: tuple[np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray],
    workspace: Workspace,
    out: np.ndarray,
) -> None:
    """Write to `out[k]` the log Bayes factor of the table with x mapped through `groups[0][k]`.

    y is mapped through `groups[1]`. `scratch` is the `out` of `merge_cells`.
    """
    codes, values = scratch
    for k in range(len(out)):
        count = merge_cells(cells, weights, (groups[0][k], groups[1]), scratch)
        merged_cells = (codes[0, :count], codes[1, :count], codes[2, :count])
        merged_weights = (values[0, :count], values[1, : count if len(weights[1]) else 0])
        out[k] = fit_concentration(merged_cells, merged_weights, math.inf, workspace)[1]
