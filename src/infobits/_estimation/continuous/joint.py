"""The entropy and the total correlation of many continuous columns.

Each model bounds the entropy from above, and so the total correlation from below. The columns
are modeled as they are, which preserves linear structure, and as normal scores, which frees the
model from their marginal distributions.
"""

import math

import numpy as np
from scipy.sparse import csgraph

from ..._core.estimate import Estimate
from ..._render.progress import show_progress
from ..common.clusters import compute_mean_variance, split_into_folds
from ..common.columns import Column
from ..common.intervals import ONE_SIDED_Z_95, add_estimates, as_lower_bound, make_lower_bound
from ..common.samples import Sample
from . import ksg
from .blas import limit_blas_threads
from .differential import compute_spacing_terms
from .features import Features, compute_critical_value, expand_scores
from .mixture import EntropyBound, bound_entropy, bound_gaussian_entropy, separate_sources
from .multivariate import MAX_KSG_COLUMNS, select_best_bound
from .scaling import compute_normal_scores, dequantize_columns

_FOLD_COUNT = 4
_MAX_MAGNITUDE = 1e6  # in robust units; beyond it a covariance loses its small directions
_SOURCE_K = 4
_MAX_SOURCE_COLUMNS = 64
_MAX_COMPONENT_COLUMNS = 4
_MAX_SCREENING_ROWS = 1 << 15
_PROGRESS_VALUES = 1 << 18


def _break_ties(column: Column, rng: np.random.Generator) -> Column:
    if column.distinct_count == len(column):
        return column
    return Column(column.codes.values + rng.random(len(column)), column.name, True)


def _fit_bound(points: np.ndarray, sample: Sample, seed: int) -> EntropyBound:
    folds = split_into_folds(sample, _FOLD_COUNT, seed)
    with show_progress("Fitting a density", show=points.size > _PROGRESS_VALUES):
        return bound_entropy(points, folds, sample.effective_size, seed)


def _bound_copula(sample: Sample, seed: int, use_mixture: bool = True) -> EntropyBound:
    """Bound the entropy of the copula, which is minus the total correlation."""
    rng, size = np.random.default_rng(seed), sample.effective_size
    scores = np.array([compute_normal_scores(_break_ties(c, rng)) for c in sample.columns]).T
    scores /= scores[:, 0].std()
    joint = (
        _fit_bound(scores, sample, seed) if use_mixture else bound_gaussian_entropy(scores, size)
    )
    # Every column has the same scores, so their Gaussian entropies differ only row by row.
    marginal = bound_gaussian_entropy(scores[:, :1], size).score - 0.5
    return joint._replace(terms=joint.terms - (marginal + scores**2 / 2).sum(1))


def _bound_values(sample: Sample, seed: int) -> tuple[EntropyBound, list[str]]:
    """Bound the entropy of the dequantized columns, by a mixture or by independent sources."""
    rng = np.random.default_rng(seed)
    values, log_unit, notes = dequantize_columns(sample.columns, rng)
    if np.abs(values).max() > _MAX_MAGNITUDE:
        return EntropyBound(np.full(sample.n, np.inf)), []
    bound = _fit_bound(values.T, sample, seed)
    if len(values) <= _MAX_SOURCE_COLUMNS and 20 * len(values) <= sample.n:
        sources, log_jacobian = separate_sources(values.T, seed)
        separated = sample.replace_variables([Column(source, "", True) for source in sources])
        # Fitting d² coefficients lowers the in-sample entropy by about d²/2n.
        gap = len(values) ** 2 / sample.n * sample.design_effect
        offset = log_jacobian + gap + _compute_marginal_margin(sample)
        candidate = EntropyBound(_sum_marginal_terms(separated, _SOURCE_K, seed) + offset, gap)
        bound = min(bound, candidate, key=lambda bound: bound.score)
    return bound._replace(terms=bound.terms + log_unit), notes[:3]


def _sum_marginal_terms(sample: Sample, k: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    terms = (compute_spacing_terms(column, (k,), rng).values for column in sample.columns)
    return sum(terms, np.zeros(sample.n))


def _compute_marginal_margin(sample: Sample) -> float:
    """Bound the summed bias of the columns' spacing entropies, which is O(log n / n) for each."""
    return len(sample.columns) * math.log(sample.n) / sample.n * sample.design_effect


def _summarize_bound(bound: EntropyBound, sample: Sample) -> tuple[float, float, float]:
    """Return the value, the upper limit and the standard error of an entropy.

    The second variance term is that of the sum of the squared sample correlations.
    """
    mean, size = float(bound.terms.mean()), sample.effective_size
    variance = compute_mean_variance(bound.terms, sample.groups)
    stderr = math.sqrt(variance + (len(sample.columns) / size) ** 2 / 2)
    return mean - bound.generalization_gap / 2, mean + ONE_SIDED_Z_95 * stderr, stderr


def _convert_to_information(bound: EntropyBound, sample: Sample) -> Estimate:
    value, high, stderr = _summarize_bound(bound, sample)
    return make_lower_bound(-value, -high, stderr, "mixture", sample)


@limit_blas_threads()
def estimate_screened_correlation(sample: Sample, k: int, seed: int) -> Estimate:
    """Add the total correlations within connected sets of pairwise dependent columns.

    KSG measures each small set, and a Gaussian copula the union of the large ones.
    """
    columns, rows = sample.columns, np.arange(min(sample.n, _MAX_SCREENING_ROWS))
    scores = Features(columns, rows * sample.n // len(rows)).scores
    order = min(max(2048 // len(columns), 2), 6)
    basis = np.concatenate([scores, expand_scores(scores, order)])
    statistics = np.abs(basis @ basis.T).reshape(order, len(columns), order, -1).max((0, 2))
    statistics /= math.sqrt(len(rows) * sample.design_effect)
    threshold = compute_critical_value(len(basis) ** 2 / 2)
    labels = csgraph.connected_components(statistics > threshold, directed=False)[1]
    sizes, parts = np.bincount(labels), [make_lower_bound(0.0, 0.0, 0.0, "", sample)]

    def select_columns(mask: np.ndarray) -> Sample:
        return sample.split_variables([columns[index] for index in np.flatnonzero(mask)])

    for label in np.flatnonzero((sizes > 1) & (sizes <= _MAX_COMPONENT_COLUMNS)):
        parts.append(ksg.estimate_information(select_columns(labels == label), "rank-ksg", k, seed))
    if len(parts) > 1 and (is_large := sizes[labels] > _MAX_COMPONENT_COLUMNS).any():
        remainder = select_columns(is_large)
        parts.append(_convert_to_information(_bound_copula(remainder, seed, False), remainder))
    return add_estimates(parts, [], "screened-ksg")


def _list_neighbor_bounds(sample: Sample, k: int, seed: int) -> list[Estimate]:
    bounds = [estimate_screened_correlation(sample, k, seed)]
    if len(sample.columns) <= MAX_KSG_COLUMNS:
        bounds.append(as_lower_bound(ksg.estimate_information(sample, "rank-ksg", k, seed)))
    return bounds


@limit_blas_threads()
def estimate_total_correlation(sample: Sample, method: str | None, k: int, seed: int) -> Estimate:
    """Bound the total correlation of continuous columns, each of which is a variable."""
    best = _convert_to_information(_bound_copula(sample, seed), sample)
    alternatives = [] if method else _list_neighbor_bounds(sample, k, seed)
    if all(c.distinct_count == sample.n and np.isfinite(c.data).all() for c in sample.columns):
        bound = _bound_values(sample, seed)[0]
        if np.isfinite(bound.score):
            terms = bound.terms - _sum_marginal_terms(sample, k, seed)
            terms += _compute_marginal_margin(sample)
            alternatives.append(_convert_to_information(bound._replace(terms=terms), sample))
    return select_best_bound(best, alternatives)


@limit_blas_threads()
def estimate_entropy(sample: Sample, method: str | None, k: int, seed: int) -> Estimate:
    """Bound the joint entropy of the continuous columns of `sample` from above."""
    sample = sample.split_variables(sample.columns)
    (best, notes), name = _bound_values(sample, seed), "mixture"
    marginal, copula = _sum_marginal_terms(sample, k, seed), _bound_copula(sample, seed)
    candidates = [("mixture", copula._replace(terms=marginal + copula.terms))]
    if method != "mixture":
        information = _convert_to_information(copula, sample)
        information = select_best_bound(information, _list_neighbor_bounds(sample, k, seed))
        if information.method != "mixture":  # its margin of error takes the place of a gap
            margin = (information.value - information.interval[0]) / 2
            terms = marginal - information.value + margin
            candidates.append(("spacing", EntropyBound(terms, 2 * margin)))
    for candidate_name, bound in candidates:
        if bound.score + _compute_marginal_margin(sample) < best.score:
            name, best = candidate_name, bound
    value, high, stderr = _summarize_bound(best, sample)
    interval = -math.inf, high
    return Estimate(value, stderr, interval, name, sample.n, (*sample.notes, *notes), bound="upper")
