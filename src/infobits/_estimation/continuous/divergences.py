"""Divergences between two samples with continuous columns, pooled with p's rows first."""

import math

import numpy as np
from scipy import special

from ..._core.estimate import Estimate
from ..._core.factorize import Codes
from ..common.clusters import compute_excess_variance, compute_mean_variance, estimate_cluster_bias
from ..common.columns import Column
from ..common.intervals import clip_estimate, get_dimension_notes, make_normal_estimate
from ..common.samples import Sample, combine_label_codes
from . import ksg
from .ksg import LARGE_K_FACTOR, ScaledSample, digamma
from .neighbor_index import NeighborIndex, sort_column
from .scaling import dequantize_columns

SMOOTHING_BIAS = 1.0
"""Neighborhoods smooth q's tails, which lowers KL by a fraction of this times √(k/m)."""

_MAX_ROUNDS = 8


def estimate_log_ratio(
    pooled: Sample, p: Sample, q: Sample, k: int, seed: int, cross: bool
) -> Estimate:
    """Estimate KL(p‖q), or with `cross` the cross-entropy (Wang, Kulkarni and Verdú, 2009).

    Each density comes from the distance to the k-th neighbor in its sample.
    """
    n, m, rng = p.n, q.n, np.random.default_rng(seed)
    labels = combine_label_codes(pooled.columns)
    columns, log_unit, notes = dequantize_columns(pooled.continuous, rng, widen=not cross)
    p_index, q_index = (
        NeighborIndex(
            list(map(sort_column, columns[:, rows])),
            labels and Codes(labels.values[rows], labels.size),
            side.n,
            side.groups,
            side.window,
        )
        for rows, side in [(slice(n), p), (slice(n, None), q)]
    )
    notes += get_dimension_notes(len(columns))
    q_sizes = q_index.sizes if p_index.strata is None else q_index.sizes[p_index.strata]
    if not q_sizes.all():
        notes = [*pooled.notes, *notes, "p has labels that q lacks"]
        return Estimate(math.inf, math.inf, (0.0, math.inf), "knn", pooled.n, tuple(notes))
    ks, available = (k, LARGE_K_FACTOR * k), p_index.count_candidates()

    def compute_log_density(reference: NeighborIndex | None, counts: np.ndarray) -> np.ndarray:
        radii = np.maximum(p_index.find_neighbor_distances(ks, reference), 1e-300)
        counts = np.minimum(np.maximum(counts, 1), [[k], [ks[1]]])
        return digamma(counts, ks[1]) - len(columns) * np.log(2 * radii)

    log_q = compute_log_density(q_index, q_sizes) - special.digamma(m + 1)
    totals = NeighborIndex([], None, n, p.groups, p.window).count_candidates() + 1
    log_p = compute_log_density(None, available) - digamma(totals, n)
    ratios = np.where(available > 0, log_p - log_q, np.log(m / n / q_sizes))
    terms, large_k_terms = log_unit - log_q if cross else ratios
    # q's own sampling adds the variance of p/q under q, which is the mean of p/q under p, less 1.
    ratio_variance = max(np.exp(np.minimum(ratios[1], math.log(m))).sum() / n - 1, 0.0)
    variance = compute_mean_variance(terms, p.groups) + ratio_variance / q.effective_size
    stderr = ksg.compute_standard_error(variance, k, min(p.effective_size, q.effective_size))
    bias = ksg.estimate_knn_bias(terms, large_k_terms) + estimate_cluster_bias(pooled)
    bias -= SMOOTHING_BIAS * max(ratios[0].sum() / n, 0.0) * math.sqrt(k / m)
    ranges = np.array([axis.sorted_values[[0, -1]] for axis in q_index.axes])
    outside = ((columns[:, :n] < ranges[:, :1]) | (columns[:, :n] > ranges[:, 1:])).sum(1).max() / n
    uncovered = np.count_nonzero(ratios[1] > math.log(m / k)) / n
    if (uncovered := max(uncovered, outside * (outside > 2.5 / math.sqrt(m)))) > 0.01:
        reason = "lies where q has hardly a row, so the value may be far higher"
        bias, notes = -math.inf, [*notes, f"{uncovered:.0%} of p {reason}"]
    value, floor = float(terms.sum()) / n, -math.inf if cross else 0.0
    return make_normal_estimate(value, stderr, "knn", pooled, notes, floor=floor, bias=bias)


def estimate_jensen_shannon(pooled: Sample, n: int, k: int, seed: int) -> Estimate:
    """Estimate the information that a row holds about its sample, among equally many of each.

    The larger sample is cut into parts of the smaller one's size, and the results are averaged.
    """
    smaller, larger = sorted([np.arange(n), np.arange(n, pooled.n)], key=len)
    larger, size = np.random.default_rng(seed).permutation(larger), len(smaller)
    round_count = min(-(-len(larger) // size), _MAX_ROUNDS)
    used_count = min(len(larger), round_count * size)
    source, results, excess = Column(np.arange(2 * size) >= size, "the sample", False), [], 0.0
    for start in np.linspace(0, used_count - size, round_count).astype(int):
        part = pooled.take_rows(np.concatenate([smaller, np.sort(larger[start : start + size])]))
        part = part.replace_variables(part.columns, [source])
        scaled = ScaledSample.from_sample(part, "rank-ksg", seed)
        results.append(scaled.compute_terms((k, LARGE_K_FACTOR * k))[0])
        excess += compute_excess_variance(results[-1][0], part.groups) / round_count
    terms, large_k_terms = np.concatenate(results, axis=1)
    effective_size = 2 * math.sqrt(size * used_count)  # the rounds share some rows
    variance = ksg.VARIANCE_INFLATION * (terms.var() / effective_size + excess)
    stderr = ksg.compute_standard_error(variance, k, 4 * size / pooled.design_effect)
    bias = ksg.estimate_knn_bias(terms, large_k_terms, effective_size) + estimate_cluster_bias(
        pooled
    )
    value, notes = float(terms.mean()), get_dimension_notes(len(pooled.continuous))
    estimate = make_normal_estimate(
        min(value, math.log(2)), stderr, "knn", pooled, notes, bias=bias
    )
    return clip_estimate(estimate, 0.0, math.log(2))
