"""Select the estimator of entropy or conditional entropy for a sample, and run it."""

import functools
import math
from dataclasses import replace

import numpy as np

from .._core.estimate import Z_95, Bound, Estimate
from .._core.factorize import combine_codes
from .common import intervals, samples
from .common.clusters import compute_excess_variance, estimate_cluster_bias, resolve_dependence
from .common.intervals import compute_moments
from .common.samples import MIN_MODEL_ROWS, Sample, Variable, has_sparse_labels
from .continuous import differential, gaussian, ksg
from .continuous.differential import PointwiseTerms
from .discrete import entropy as discrete_entropy
from .discrete.cells import count_labels
from .dispatch import estimate_total_correlation, is_sparse_table, needs_regression
lazy from . import autoregressive
lazy from .continuous import conditioning, joint

TAIL_VARIANCE = 8.0
"""The terms smooth the tails, which hides a fraction of this times k/n of their variance."""

MAX_INFORMATION_VARIANCE = 1.5
"""k times the part of a KSG term's variance that is noise, which overlapping neighbors inflate."""

_CONTINUOUS_METHODS = ("spacing", "kozachenko-leonenko", "mixture")
_MIN_COMPLETE_COUNT = 5
"""If every label occurs this often, the observed labels are taken to be all of them."""


def estimate_discrete_entropy(
    sample: Sample, columns: Variable, method: str | None, seed: int, alphabet: int | None = None
) -> Estimate:
    """Estimate the joint entropy of categorical `columns`, in nats."""
    name = samples.validate_method(method, [*discrete_entropy.METHODS, "autoregressive"], [])
    if columns is not sample.columns:
        sample = sample.replace_variables(columns)
    sample = resolve_dependence(sample)
    if name == "autoregressive" or (not method and is_sparse_table(sample)):
        samples.validate_unused_options("autoregressive", alphabet_size=alphabet)
        return autoregressive.estimate_table(sample, samples.validate_integer(seed, "seed", 0))[0]
    codes = combine_codes([column.codes for column in columns])
    counts = count_labels(codes, sample.weights, sample.groups)
    estimate = discrete_entropy.estimate_entropy(sample, counts, method, alphabet)
    occupied = counts.masses[counts.masses > 0]
    if len(occupied) > 1 and occupied.min() >= _MIN_COMPLETE_COUNT:
        maximum = max(math.log(alphabet or len(occupied)), estimate.value)
        return intervals.clip_estimate(estimate, 0.0, maximum)
    return estimate


def _summarize_terms(
    total: PointwiseTerms, sample: Sample, method: str, k: int, is_unbounded: bool = False
) -> Estimate:
    value, variance = compute_moments(total.values)
    variance *= 1 + TAIL_VARIANCE * k / sample.n
    # A uniform density's terms are pure noise, of which the covariance cancels two thirds.
    variance = max(variance + total.covariance, variance / 3) / sample.n
    variance += compute_excess_variance(total.values, sample.groups)
    stderr = ksg.compute_standard_error(variance, k, sample.effective_size)
    bias = ksg.estimate_knn_bias(total.values, total.large_k_values, sample.n)
    bias = math.inf if is_unbounded else bias + estimate_cluster_bias(sample)
    return intervals.make_normal_estimate(
        value, stderr, method, sample, total.notes, floor=-math.inf, bias=bias
    )


def _estimate_by_neighbors(sample: Sample, method: str, k: int, seed: int) -> Estimate:
    """Add the entropies of x's parts, less their total correlation with the condition."""
    (x,), given = sample.variables, sample.given
    continuous = [column for column in x if column.continuous]
    labels = [column for column in x if not column.continuous]
    ks, rng = (k, ksg.LARGE_K_FACTOR * k), np.random.default_rng(seed)
    if method == "spacing":
        variables = [[column] for column in continuous]
        parts = [differential.compute_spacing_terms(column, ks, rng) for column in continuous]
    else:
        variables = [continuous]
        parts = [differential.compute_kozachenko_leonenko_terms(continuous, ks, rng)]
    if labels:
        codes = combine_codes([column.codes for column in labels])
        surprisals = -np.log(codes.count_occurrences()[codes.values])
        surprisals += (
            estimate_discrete_entropy(sample, labels, None, seed).value - surprisals.mean()
        )
        parts.append(PointwiseTerms(surprisals, surprisals, 0.0))
    bias, notes = 0.0, intervals.get_dimension_notes(len(continuous))
    if len(variables := [variable for variable in [*variables, labels, given] if variable]) > 1:
        pooled = sample.replace_variables(*variables)
        scaled = ksg.ScaledSample.from_sample(pooled, "rank-ksg", seed)
        (terms, large_k_terms), available = scaled.compute_terms(ks)
        mean, variance = compute_moments(terms)
        is_negative = mean < -3 * math.sqrt(ksg.VARIANCE_INFLATION * variance / sample.n)
        if is_negative or any(part.is_regular for part in parts):
            # KSG is too low on a lattice, less so with a larger k. The copula gives a lower bound.
            numbers = pooled.split_variables(continuous)
            floor = gaussian.compute_plugin_information(numbers) if method == "spacing" else 0.0
            terms = large_k_terms = large_k_terms + max(floor - large_k_terms.mean(), 0.0)
        covariance = (ksg.VARIANCE_INFLATION - 1) * min(variance, MAX_INFORMATION_VARIANCE / k)
        parts.append(PointwiseTerms(-terms, -large_k_terms, covariance))
        bias, notes = ksg.estimate_information_bias(terms, large_k_terms, math.inf)
        notes += ksg.get_neighbor_notes(pooled, available)
    total = functools.reduce(PointwiseTerms.add_terms, parts)
    is_unbounded = math.isinf(bias) or len(sample.continuous) > ksg.MAX_DIMENSIONS
    total = total._replace(notes=[*total.notes, *notes])
    return _summarize_terms(total, sample, method, k, is_unbounded)


def estimate_differential_entropy(
    sample: Sample, method: str | None, k: int | None, seed: int
) -> Estimate:
    """Estimate H(X | Z) in nats, for an x with a continuous column."""
    (x,), given = sample.variables, [column for column in sample.given if not column.is_constant()]
    continuous = [column for column in x if column.continuous]
    labels = [column for column in x if not column.continuous]
    name = samples.validate_method(method, _CONTINUOUS_METHODS, continuous)
    k, seed = samples.validate_neighbor_count(k), samples.validate_integer(seed, "seed", 0)
    sample.require_rows(k + 1, f"{name} with k={k}")
    if constants := [column.name for column in continuous if column.is_constant()]:
        return intervals.make_degenerate_estimate(constants[0], name, sample)
    if method is None and needs_regression(sample):
        sample = conditioning.subtract_trends(sample, seed)
        (x,) = sample.variables
        continuous = [column for column in x if column.continuous]
    unconditional = resolve_dependence(sample.replace_variables(x) if sample.given else sample)
    is_simple = len(x) == 1 and name == "spacing" and not given and not unconditional.groups
    ks = k, ksg.LARGE_K_FACTOR * k
    if is_simple and (terms := differential.sample_spacing_terms(x[0].data, ks)):
        return _summarize_terms(terms, sample, name, k)
    is_wide = len(sample.continuous) > ksg.MAX_DIMENSIONS and sample.n >= MIN_MODEL_ROWS
    if method != "mixture" and (method or not (is_wide or has_sparse_labels(x + given, sample))):
        return _estimate_by_neighbors(replace(unconditional, given=given), name, k, seed)
    # H(X | Z) = h(continuous) + H(labels) − I(continuous; labels) − I(X; Z)
    numbers = unconditional.replace_variables(continuous)
    if method or len(continuous) > ksg.MAX_DIMENSIONS:
        added = [joint.estimate_entropy(numbers, method, k, seed)]
    else:
        added = [_estimate_by_neighbors(numbers, name, k, seed)]
    if labels:
        added.append(estimate_discrete_entropy(sample, labels, None, seed))
    pairs = [sample.replace_variables(a, b) for a, b in [(continuous, labels), (x, given)] if b]
    subtracted = [estimate_total_correlation(pair, seed=seed) for pair in pairs]
    return intervals.add_estimates(added, subtracted, added[0].method)


def estimate_discrete_conditional_entropy(
    sample: Sample, method: str | None, k: int | None, seed: int
) -> Estimate:
    """Estimate H(X) − I(X; Z) in nats, for a categorical x."""
    (x,), given = sample.variables, sample.given
    mutual = estimate_total_correlation(sample.replace_variables(x, given), method, k, seed)
    is_entropy_method = method in discrete_entropy.METHODS and method != "dirichlet"
    marginal = estimate_discrete_entropy(sample, x, method if is_entropy_method else None, seed)
    value = max(marginal.value - mutual.value, 0.0)
    # The more of x that z explains, the more of their errors is shared, and cancels.
    fraction = min(mutual.value / marginal.value, 1.0) if marginal.value else 0.0
    covariance, variance_sum = fraction * marginal.stderr**2, marginal.stderr**2 + mutual.stderr**2
    stderr = math.sqrt(max(variance_sum - 2 * covariance, variance_sum / sample.n))
    errors = np.subtract(marginal.interval, marginal.value) ** 2 - 2 * Z_95**2 * covariance
    errors += np.subtract(mutual.interval[::-1], mutual.value) ** 2
    below, above = np.sqrt(np.maximum(errors, (Z_95 * stderr) ** 2)).tolist()
    bound: Bound = "upper" if mutual.bound or marginal.bound else None
    low = 0.0 if bound else max(value - below, 0.0)
    high = min(value + above, max(marginal.interval[1], value))
    notes = tuple(dict.fromkeys([*marginal.notes, *mutual.notes]))
    return Estimate(value, stderr, (low, high), mutual.method, sample.n, notes, bound=bound)
