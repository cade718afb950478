"""Divergences between two samples of labels, from their counts over the same codes."""

import math

import numpy as np
from scipy import special

from ..._core.estimate import Z_95, Estimate
from ..._measures import divergences as exact
from ..common.intervals import (
    compute_score_interval,
    compute_weighted_variance,
    extend_interval,
    get_singleton_notes,
    sum_products,
)
from ..common.samples import Sample
from .cells import WeightedCounts
from .null_js import compute_null_js_mean

KL_METHODS = ("digamma", "plugin")
JS_METHODS = ("adjusted", "plugin")


def _estimate_log_probabilities(
    observed: WeightedCounts, mask: np.ndarray, offset: int
) -> np.ndarray:
    """Return ψ(count + offset) − ψ(total + offset), a nearly unbiased log of each probability.

    For a label drawn from this very sample the count already includes that row, so `offset` is 0.
    """
    counts = observed.compute_effective_counts()
    counts, total = counts[mask], counts.sum()
    logs = special.digamma(counts + offset) - special.digamma(total + offset)
    if observed.squares is not None:  # a label that the sample lacks has no weight of its own
        weights = observed.masses[mask] / counts.clip(1) * (total / observed.masses.sum())
        logs += np.log(np.where(counts > 0, weights, 1))
    return logs


def estimate_log_ratio(
    sample: Sample, p: WeightedCounts, q: WeightedCounts, method: str, cross: bool
) -> Estimate:
    """Estimate KL(p‖q), or with `cross` the cross-entropy, in nats."""
    in_p, n, m = p.masses > 0, p.compute_effective_size(), q.compute_effective_size()
    p_fractions, q_fractions = p.masses[in_p] / p.masses.sum(), q.masses[in_p] / q.masses.sum()
    terms = -_estimate_log_probabilities(q, in_p, 1)
    terms += 0 if cross else _estimate_log_probabilities(p, in_p, 0)
    value = center = max(sum_products(p_fractions, terms), 0.0)
    if method == "plugin":
        measure = exact.cross_entropy if cross else exact.kl_divergence
        value = float(measure(p.masses, q.masses, normalize=True, base="e"))
    ratios = p_fractions / (q_fractions + 1 / m)
    q_variance = sum_products(q_fractions, ratios**2) - sum_products(q_fractions, ratios) ** 2
    first_order = max(compute_weighted_variance(terms, p_fractions) / n + q_variance / m, 0.0)
    if cross:
        stderr = math.sqrt(first_order + (len(terms) - 1) / (2 * m * m))
        low, high = max(center - Z_95 * stderr, 0.0), center + Z_95 * stderr
    else:
        null_mean = (len(terms) - 1) * (1 / n + 1 / m) / 2
        null_variance = null_mean * (1 / n + 1 / m)
        slope = first_order / (center + null_mean or 1.0)
        stderr = math.sqrt(slope * center + null_variance)
        low, high = compute_score_interval(center, slope, null_variance)
    notes = get_singleton_notes(np.count_nonzero(p.compute_effective_counts() == 1), n)
    if unmatched := float(p_fractions[q_fractions == 0].sum()):
        high = math.inf
        notes.append(
            f"{unmatched:.2%} of p has labels that q lacks, so the true value may be infinite"
        )
    interval = extend_interval(value, (low, high))
    return Estimate(value, stderr, interval, method, sample.n, (*sample.notes, *notes))


def estimate_js_divergence(
    sample: Sample, p: WeightedCounts, q: WeightedCounts, method: str
) -> Estimate:
    """Estimate the Jensen-Shannon divergence: by default the observed one, less its bias."""
    used = np.flatnonzero(p.masses + q.masses)
    p, q = p.take_cells(used), q.take_cells(used)
    n, m = p.compute_effective_size(), q.compute_effective_size()
    fractions = [side.masses / side.masses.sum() for side in (p, q)]
    observed = float(exact.js_divergence(p.masses, q.masses, normalize=True, base="e"))
    totals = np.maximum(np.rint(fractions[0] * n + fractions[1] * m), 1)
    totals[p.compute_effective_counts() + q.compute_effective_counts() == 1] = 1
    singleton_count = np.count_nonzero(totals == 1)
    null_mean = float(compute_null_js_mean(totals, n, m))
    headroom = max(1 - null_mean / math.log(2), 1 / (n + m))
    # The bias is the whole null mean where the sources overlap, and 0 where they are disjoint.
    separation = min(max(observed - null_mean, 0.0) / headroom / math.log(2), 1.0)
    separation *= singleton_count < len(totals)
    center = max(observed - null_mean * (1 - separation**3), 0.0) * (separation > 0)
    mixture = (fractions[0] + fractions[1]) / 2
    first_order = sum(
        compute_weighted_variance(np.log(np.maximum(side, 1e-300) / mixture), side) / (4 * size)
        for side, size in zip(fractions, (n, m), strict=True)
    )
    slope = first_order / (observed or 1.0)
    null_variance = (len(totals) - singleton_count) * (1 / n + 1 / m) ** 2 / 32 / headroom**2
    low, high = compute_score_interval(center, slope, null_variance)
    low -= null_mean * center / 2
    high += singleton_count / (n + m) * (math.log(2) - center)
    value = observed if method == "plugin" else center
    interval = extend_interval(value, (max(low, 0.0), min(high, math.log(2))))
    notes = (*sample.notes, *get_singleton_notes(singleton_count, n + m))
    stderr = math.sqrt(slope * center + null_variance)
    return Estimate(value, stderr, interval, method, sample.n, notes)
