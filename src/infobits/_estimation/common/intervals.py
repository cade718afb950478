"""Intervals, and the notes that several estimators share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..._core.estimate import Z_95, Bound, Estimate
from ..._core.factorize import combine_codes
from .samples import Sample

ONE_SIDED_Z_95 = 1.6448536269514722
"""The 95th percentile of the standard normal distribution."""

_MANY_DIMENSIONS = 5


def make_normal_estimate(
    value: float,
    stderr: float,
    method: str,
    sample: Sample,
    notes: Iterable[str] = (),
    *,
    floor: float = 0.0,
    bias: float = 0.0,
) -> Estimate:
    """Build a normal interval, extended on the side where `bias` would put the true value.

    A value below `floor` lowers the upper limit by at most half a standard error, so that the
    interval never collapses.
    """
    low = value - Z_95 * stderr - max(bias, 0.0)
    high = max(value, floor - stderr / 2) + Z_95 * stderr + max(-bias, 0.0)
    bound: Bound = None if math.isfinite(bias) else "lower" if bias < 0 else "upper"
    interval, notes = (max(low, floor), high), (*sample.notes, *notes)
    return Estimate(max(value, floor), stderr, interval, method, sample.n, notes, bound=bound)


def make_lower_bound(
    value: float, low: float, stderr: float, method: str, sample: Sample, notes: Iterable[str] = ()
) -> Estimate:
    """Build the estimate of a non-negative measure for which the data give no upper limit."""
    interval, notes = (max(min(low, value), 0.0), math.inf), (*sample.notes, *notes)
    return Estimate(max(value, 0.0), stderr, interval, method, sample.n, notes, bound="lower")


def as_lower_bound(estimate: Estimate) -> Estimate:
    return replace(estimate, interval=(estimate.interval[0], math.inf), bound="lower")


def clip_estimate(estimate: Estimate, minimum: float, maximum: float) -> Estimate:
    """Restrict the value and the interval to the possible range of the measure."""
    if minimum <= estimate.interval[0] and estimate.interval[1] <= maximum:
        return estimate
    value, low, high = (min(max(x, minimum), maximum) for x in (estimate.value, *estimate.interval))
    return replace(estimate, value=value, interval=(low, high))


def add_estimates(
    added: Sequence[Estimate], subtracted: Sequence[Estimate], method: str
) -> Estimate:
    """Combine estimates whose errors are taken as independent."""
    value = math.fsum(e.value for e in added) - math.fsum(e.value for e in subtracted)
    signed = [(1, part) for part in added] + [(-1, part) for part in subtracted]
    margins = [(e.value - e.interval[0], e.interval[1] - e.value)[::sign] for sign, e in signed]
    bounds = {sign if e.bound == "lower" else -sign for sign, e in signed if e.bound}
    below, above = (math.hypot(*side) for side in zip(*margins, strict=True))
    parts = [*added, *subtracted]
    stderr = math.hypot(*(part.stderr for part in parts))
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    bound: Bound = "lower" if bounds == {1} else "upper" if bounds == {-1} else None
    interval = value - below, value + above
    return Estimate(value, stderr, interval, method, parts[0].n, notes, bound=bound)


def compute_max_information(sample: Sample) -> float:
    """Bound the information between two variables by the entropy of a categorical one.

    The bound is the entropy's upper confidence limit: the plug-in value, the Miller-Madow bias,
    three standard errors (it must fail far less often than the interval that it clips), and for
    unseen labels the Good-Turing mass times log n. It is at most the log of the number of labels,
    counting one unseen label for each that occurs once.
    """
    maximum = math.inf
    for variable in sample.variables if len(sample.variables) == 2 else []:
        if any(column.continuous for column in variable):
            continue
        counts = combine_codes([column.codes for column in variable]).count_occurrences()
        counts, singleton_count = counts[counts > 0], np.count_nonzero(counts == 1)
        if 10 * singleton_count <= sample.n:
            surprisals, size = np.log(sample.n / counts), sample.effective_size
            variance = compute_weighted_variance(surprisals, counts) + len(counts) / size
            entropy = sum_products(counts, surprisals) / sample.n + len(counts) / 2 / size
            entropy += singleton_count / sample.n * math.log(sample.n)
            limit = entropy + 3 * math.sqrt(variance / size)
            maximum = min(maximum, limit, math.log(len(counts) + singleton_count))
    return maximum


def make_degenerate_estimate(name: str, method: str, sample: Sample) -> Estimate:
    note = f"{name} is constant, so it has no density; for a label, pass discrete=True"
    return Estimate(-math.inf, 0.0, (-math.inf, -math.inf), method, sample.n, (*sample.notes, note))


def compute_score_interval(center: float, slope: float, variance: float) -> tuple[float, float]:
    """Return the values t ≥ 0 consistent with `center`, if its variance is slope·t + variance.

    Near 0, information is a squared distance, and its noise grows with its size.
    """
    center, shift = max(center, 0.0), Z_95**2 * slope / 2
    margin = Z_95 * math.sqrt(slope * center + variance + shift * slope / 2)
    return max(center + shift - margin, 0.0), center + shift + margin


def extend_interval(value: float, interval: tuple[float, float]) -> tuple[float, float]:
    return min(interval[0], value), max(interval[1], value)


def compute_moments(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and variance, at a third of NumPy's cost for a small sample."""
    mean = float(np.add.reduce(values)) / len(values)
    squares = 0.0
    for start in range(0, len(values), 1 << 15):  # blocks that stay in cache
        deviations = values[start : start + (1 << 15)] - mean
        squares += float(np.add.reduce(np.square(deviations, out=deviations)))
    return mean, squares / len(values)


def sum_products(a: np.ndarray, b: np.ndarray) -> float:
    """Compute Σ a·b. BLAS would round it differently with each number of threads."""
    return float((a * b).sum())


def compute_weighted_variance(values: np.ndarray, weights: np.ndarray) -> float:
    total = float(weights.sum())
    return sum_products(weights, (values - sum_products(weights, values) / total) ** 2) / total


def get_singleton_notes(
    singleton_count: float | np.integer, n: float, item_name: str = "labels"
) -> list[str]:
    if singleton_count <= n / 10:
        return []
    fraction = singleton_count / n
    return [f"nearly unique {item_name}: {fraction:.0%} of the rows have one that never repeats"]


def get_dimension_notes(dimensions: int) -> list[str]:
    if dimensions < _MANY_DIMENSIONS:
        return []
    return [f"many dimensions ({dimensions}): distant neighbors bias the estimate"]


def get_duplicate_notes(sample: Sample) -> list[str]:
    """Warn if ties in the finest column are ties in all columns, far beyond the expected rate."""
    finest = max(sample.continuous, key=lambda column: column.distinct_count)
    if not 20 <= finest.distinct_count <= 0.99 * sample.n:
        return []
    counts = combine_codes([column.codes for column in sample.columns]).count_occurrences()
    copies, ties = sample.n - np.count_nonzero(counts), finest.codes.count_occurrences()
    rate, *rates = (
        np.square(part / sample.n).sum()  # the probability that two rows are equal
        for part in [counts, *(column.codes.count_occurrences() for column in sample.columns)]
    )
    ties_extend = sum_products(counts, counts - 1.0) > 0.8 * sum_products(ties, ties - 1.0)
    is_fine = finest.distinct_count > sample.n / 10
    is_unlikely = (is_fine and ties_extend) or rate > 5 * math.prod(rates)
    if copies < 0.8 * (sample.n - finest.distinct_count) or not is_unlikely:
        return []
    return [
        f"{copies:,} of {sample.n:,} rows are duplicated; if they are copies of one observation, "
        "drop them or pass groups=, since they count as dependence"
    ]
