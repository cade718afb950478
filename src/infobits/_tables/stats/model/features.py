"""The representation of a sampled column in the model of a target."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...._kernels.counting.boosting import Derivatives
from ..binning import group_values
from ..columns import ColumnStats

MAX_INTERACTING_FEATURES = 8
_MAX_TREE_BINS = 64
_MAX_PARTNERS = 8
_MAX_MISSED_TERMS = 24
_MAX_SCREENED_ROWS = 1 << 13
_WAVE_ORDERS = np.arange(3, 64, dtype=np.float32)[:, None]
_WAVE_BINS = 1024
_BINNED_WAVES = np.cos(
    _WAVE_ORDERS * (np.arange(_WAVE_BINS, dtype=np.float32) + 0.5) * (np.pi / _WAVE_BINS)
)


@dataclass(eq=False)
class Feature:
    """A column's basis functions for the additive model, and its bins for trees and tables."""

    terms: list[np.ndarray]
    """Blocks of basis functions, with a column for each row. Each block has its own penalty."""
    trend: np.ndarray | None
    """A standardized monotone score of the column, for products with other columns."""
    ordered: bool
    tree_codes: np.ndarray
    """The uint16 bin of each row, where missing values are last."""
    fine_codes: np.ndarray | None
    """Bins that are too many for the basis or for trees, if the column has such detail."""
    coarse_codes: np.ndarray
    """Two bins for numbers or up to four for labels, for interactions of a high order."""


def _standardize_values(values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    centered = values - fractions @ values
    scale = np.abs(centered).max()  # first, so that the squares cannot overflow
    centered = centered / scale if scale else centered
    deviation = np.sqrt(fractions @ centered**2)
    return centered / deviation if deviation else centered


def standardize_numbers(values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mid-ranks in (0, 1) of sorted `values`, and the values winsorized and scaled."""
    fractions = sizes / sizes.sum()
    ranks = fractions.cumsum() - fractions / 2
    finite = values[np.isfinite(values)]
    values = values.clip(finite[0], finite[-1]) / 4 if len(finite) else np.sign(values)
    low, high = values[np.searchsorted(ranks, [0.01, 0.99]).clip(0, len(values) - 1)]
    if high > low:
        values = values.clip(low - (high - low) / 2, high + (high - low) / 2)
    return ranks, _standardize_values(values, fractions)


def _build_numeric_terms(values: np.ndarray, sizes: np.ndarray, size: int) -> list[np.ndarray]:
    """Return a linear term and a smooth nonlinear one, with a column for each distinct value."""
    ranks, standardized = standardize_numbers(values, sizes)
    if len(values) == 2:
        return [standardized[None]]
    fractions = sizes / sizes.sum()
    normal_scores = _standardize_values(special.ndtri(ranks), fractions)
    linear = [normal_scores]
    if fractions @ (standardized - normal_scores) ** 2 > 1e-6:
        linear.append(standardized)
    positions = (np.arange(len(values)) + 0.5) / len(values)
    if len(values) > 2 * size:  # ranks alone would compress the tails
        positions = 0.25 * ranks + 0.75 * (normal_scores - normal_scores[0]) / np.ptp(normal_scores)
    # The amplitudes fall as the prior standard deviations of a smoothing spline do.
    orders = np.arange(1, min(size, len(values) - 1) + 1, dtype=np.float32)[:, None]
    curves = (
        np.cos(orders * (np.pi * positions).astype(np.float32)) * (2 / orders).clip(0, 1) ** 1.5
    )
    if len(values) > 2 * size:
        curves[0] = (normal_scores**2 - 1) / 2
    return [np.array(linear), curves - (curves @ fractions)[:, None]]


def build_feature(
    sample: Mapping[ColumnStats, np.ndarray], column: ColumnStats, basis_size: int, max_labels: int
) -> Feature:
    """Build the feature of a column from the codes of its value bins in `sample`.

    A number gets `basis_size` nonlinear functions, and the `max_labels` commonest labels each get
    an indicator.
    """
    codes = sample[column]
    ordered, row_count = column.value_bins.ordered, len(codes)
    all_sizes = np.bincount(codes, minlength=len(column.value_bins.sizes))
    is_used = all_sizes > 0
    is_used[-1] = True  # missing values stay last, even if there are none
    codes, sizes = (is_used.cumsum() - 1)[codes], all_sizes[is_used]
    value_count, missing_count = len(sizes) - 1, int(sizes[-1])

    def assign_bins(max_bins: int) -> np.ndarray:
        return group_values(sizes, max_bins, ordered).astype(np.uint16)[codes]

    terms, trend = [], None
    if ordered and value_count > 1:
        values = column.value_counts.get_lower_bounds()[is_used[:-1]]
        for block in _build_numeric_terms(values, sizes[:-1], basis_size):
            padded = np.zeros((len(block), len(sizes)), np.float32)
            padded[:, :-1] = block
            terms.append(padded.take(codes, axis=1))
        trend = terms[0][0]
    elif value_count > 1:
        labels = np.argsort(-sizes[:-1], kind="stable")[: 1 if value_count == 2 else max_labels]
        fractions = (sizes[labels, None] / row_count).astype(np.float32)
        terms.append((codes == labels[:, None]) - fractions)
        trend = 2 * terms[0][0] if value_count <= 3 else None
    if 0 < missing_count < row_count:
        terms.append((codes == value_count)[None] - np.float32(missing_count / row_count))
    fine_codes = None
    if value_count > (basis_size if ordered else max_labels):
        fine_codes = assign_bins(
            max(row_count // 16, 8) if ordered and value_count > row_count // 4 else 2**16 - 2
        )
    tree_codes = assign_bins(min(max(row_count // 16, 8), _MAX_TREE_BINS))
    coarse_codes = assign_bins(2 if ordered and value_count > 4 else 4)
    return Feature(terms, trend, ordered, tree_codes, fine_codes, coarse_codes)


def build_offset_features(
    conditions: Sequence[Feature], added: Sequence[Feature], scores: np.ndarray
) -> tuple[list[Feature], list[Feature]]:
    """Return the features with which `added` extends a fit of `conditions`: theirs, then its own.

    Only the conditions that are most correlated with it are refitted, and only linearly. Their
    number is bounded, and so is the cost of a fit.
    """
    trend = added[0].trend

    def compute_correlation(feature: Feature) -> float:
        return 0.0 if trend is None or feature.trend is None else abs(feature.trend @ trend)

    partners = sorted(conditions, key=compute_correlation)[-_MAX_PARTNERS:]
    trends = np.array([x.trend for x in partners if x.trend is not None])
    partners = [
        replace(x, terms=[] if x.trend is None else x.terms[:1], trend=None, fine_codes=None)
        for x in partners
    ]
    if scores.shape[1] <= 2:  # a new cause of a binary target scales up the effects of the others
        partners[0].terms.append((scores[:, 0] - scores[:, 0].mean())[None])
    return partners, [
        replace(x, terms=[*x.terms, trends * x.trend]) if len(trends) and x.trend is not None else x
        for x in added
    ]


def _build_monomials(lines: Sequence[np.ndarray], rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the monomials up to degree 2, and a mask of their products that has each once."""
    factors = np.array([np.ones_like(lines[0][rows]), *(line[rows] for line in lines)])
    first, second = np.triu_indices(len(factors))
    monomials = factors[first] * factors[second]
    monomials[1:] -= monomials[1:].mean(1, keepdims=True)
    return monomials, second[:, None] <= first


def _sum_waves(codes: Sequence[np.ndarray], values: np.ndarray, power: int) -> np.ndarray:
    """Sum `values` times each wave to this `power`, along each array of bin `codes`."""
    sums = np.array([np.bincount(x, values, _WAVE_BINS) for x in codes], np.float32)
    return sums.reshape(-1, _WAVE_BINS) @ _BINNED_WAVES.T**power


def find_missed_terms(
    features: Sequence[Feature], derivatives: Derivatives, min_gain: float
) -> np.ndarray | None:
    """Return the waves and products that explain the most of a fit's residuals, if any do.

    The best must be significant among the candidates, and save `min_gain` nats a row beyond that.
    """
    features = [x for x in features if x.trend is not None][:MAX_INTERACTING_FEATURES]
    if not features:
        return None
    lines, rows = [x.terms[0][-1].clip(-4, 4) for x in features], slice(_MAX_SCREENED_ROWS)
    detailed = (line for line, x in zip(lines, features, strict=True) if x.fine_codes is not None)
    positions = [(line - line.min()) / np.ptp(line) for line in detailed]
    codes = [(x[rows] * (_WAVE_BINS - 0.01)).astype(np.intp) for x in positions]
    monomials, is_used = _build_monomials(lines, rows)
    wave_count = len(codes) * len(_WAVE_ORDERS)
    statistics = np.zeros(wave_count + np.count_nonzero(is_used))
    gradients, hessians = (x[rows, :4].T for x in derivatives)
    for residuals, curvatures in zip(gradients, hessians, strict=True):
        # Score tests, with the mean of the robust and the model's variance.
        noise = (residuals**2 + curvatures) / 2
        sums = np.append(
            _sum_waves(codes, residuals, 1), (monomials * residuals @ monomials.T)[is_used]
        )
        variances = np.append(
            _sum_waves(codes, noise, 2), (monomials**2 * noise @ monomials.T**2)[is_used]
        )
        statistics = np.maximum(statistics, sums**2 / variances.clip(1e-30))
    if statistics.max() / 2 < math.log(len(statistics)) + 1 + min_gain * monomials.shape[1]:
        return None
    best = np.argsort(-statistics, kind="stable")[:_MAX_MISSED_TERMS]
    best = best[statistics[best] > 4]
    axes, orders = np.divmod(best[best < wave_count], len(_WAVE_ORDERS))
    waves = [
        np.cos(np.pi * _WAVE_ORDERS[k] * positions[i]) for i, k in zip(axes, orders, strict=True)
    ]
    monomials, _ = _build_monomials(lines, slice(None))
    first, second = np.argwhere(is_used)[best[best >= wave_count] - wave_count].T
    return np.vstack([*waves, monomials[first] * monomials[second]])
