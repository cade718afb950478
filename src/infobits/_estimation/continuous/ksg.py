"""Information from nearest neighbors, for any mix of continuous columns and labels.

One formula gives the estimators of Kraskov, Stögbauer and Grassberger (2004), Frenzel and Pompe
(2007) for a condition, and Ross (2014) for labels. Each row's distance to its k-th neighbor in
all the columns sets a radius, and the rows within it are counted in each variable's own columns.
`benchmarks/calibrate_estimate.py` measures the constants of the interval.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._core.estimate import Estimate
from ..common import intervals
from ..common.clusters import compute_excess_variance
from ..common.columns import Column
from ..common.intervals import compute_moments, get_duplicate_notes, make_normal_estimate
from ..common.samples import Sample, Variable, combine_label_codes
from .neighbor_index import NeighborIndex, SortedColumn
from .scaling import scale_columns

MAX_DIMENSIONS = 3
"""With more continuous columns the negative bias exceeds what the interval allows for."""

DEFAULT_K = {"rank-ksg": 4, "ksg": 3, "ksg2": 3}

VARIANCE_INFLATION = 1.5
"""Neighborhoods overlap, so the mean of the rows' terms varies this much more than if they were
independent. Simulations give 1.3 to 1.7, whatever k and the dimension."""

SMALL_SAMPLE_ERROR = 0.8
"""Where k neighbors span much of n rows, the terms' spread misses an error of this times k/n."""

EDGE_BIAS_RATIO = 2.0
"""The edges of a support lower the information by up to this many times its shift with 3k."""

LARGE_K_FACTOR = 3
"""Bias grows with k. A second estimate, with this many times the neighbors, measures it."""


@functools.lru_cache(8)
def _make_digamma_table(size: int) -> np.ndarray:
    return np.concatenate([[-np.inf, 0], np.cumsum(1 / np.arange(1, size))]) - np.euler_gamma


def digamma(counts: np.ndarray, max_count: int | None = None) -> np.ndarray:
    """Compute ψ of integers that are at most `max_count`."""
    max_count = max_count if max_count and max_count <= 1 << 16 else int(counts.max())
    if max_count > 1 << 16:
        return special.digamma(counts)
    return _make_digamma_table(1 << max_count.bit_length()).take(counts)


@dataclass(frozen=True)
class ScaledSample:
    """A sample with an axis for each continuous column."""

    sample: Sample
    axes: dict[Column, SortedColumn]

    @classmethod
    def from_sample(cls, sample: Sample, method: str, seed: int) -> ScaledSample:
        axes = scale_columns(sample, method not in ("ksg", "ksg2"), seed)
        return cls(sample, dict(zip(sample.continuous, axes, strict=True)))

    def build_index(self, columns: Sequence[Column]) -> NeighborIndex:
        labels, sample = combine_label_codes(columns), self.sample
        axes = [self.axes[column] for column in columns if column.continuous]
        return NeighborIndex(axes, labels, sample.n, sample.groups, sample.window)

    def compute_terms(
        self, ks: Sequence[int], boxes: bool = False
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Compute each row's term of Σ H(Xᵢ|Z) − H(X|Z), for each k.

        A row's own cluster or Theiler window supplies none of its neighbors. With `boxes`, each
        variable gets the smallest radius that holds the k neighbors, as in Kraskov's second
        algorithm.

        Returns the terms, and the number of possible neighbors of each row or of all rows.
        """
        sample, joint = self.sample, self.build_index(self.sample.columns)
        radii, available = joint.find_neighbor_distances(ks), joint.count_candidates()
        parts = [[variable, sample.given] for variable in sample.variables] + [[sample.given]]
        indexes = [self.build_index(list(itertools.chain(*part))) for part in parts]
        sample.map_parallel(lambda index: index.tree, [i for i in indexes if len(i.axes) > 1])

        def compute_log_counts(radius: np.ndarray, index: NeighborIndex) -> np.ndarray:
            return digamma(index.count_neighbors(radius), sample.n)

        results, has_neighbors = [], available.all()
        for k, radius in zip(ks, radii, strict=True):
            counts = np.maximum(np.minimum(available, k), 1)
            own = digamma(counts, k)
            if boxes:
                extents = joint.find_extents(np.nextafter(radius, np.inf))
                by_column = dict(zip(sample.continuous, extents, strict=True))
                own -= (_count_sides([*sample.variables, sample.given]) - 1) / counts
                pairs = zip(indexes, parts, strict=True)
                *logs, given = (_compute_box_log_masses(*pair, by_column) for pair in pairs)
            else:
                compute_logs = functools.partial(compute_log_counts, radius)
                *logs, given = sample.map_parallel(compute_logs, indexes)
            terms = own + (len(logs) - 1) * given - sum(logs[1:], logs[0])
            # A row whose labels never repeat has no neighbor, and contributes 0.
            results.append(terms if has_neighbors else np.where(available, terms, 0.0))
        return results, available


def _count_sides(variables: Sequence[Variable]) -> int:
    return sum(any(column.continuous for column in variable) for variable in variables)


def _compute_box_log_masses(
    index: NeighborIndex, variables: Sequence[Variable], extents: dict[Column, np.ndarray]
) -> np.ndarray:
    """Compute the log mass of each row's box, which has one radius for each of `variables`."""
    if not index.axes:
        return digamma(index.count_candidates() + 1)
    sides = [[extents[c] for c in variable if c.continuous] for variable in variables]
    radii = np.nextafter([np.max(side, axis=0) for side in sides for _ in side], np.inf)
    counts = np.maximum(index.count_neighbors(radii) - 1, 1)
    return digamma(counts) - (_count_sides(variables) - 1) / counts


def compute_standard_error(variance: float, k: int, rows: float) -> float:
    """Convert the `variance` of a mean of terms, from this many independent `rows`."""
    return math.sqrt(variance + (SMALL_SAMPLE_ERROR * k / rows) ** 2)


def estimate_knn_bias(
    terms: np.ndarray, large_k_terms: np.ndarray, n: float | None = None
) -> float:
    """Extrapolate the bias of the mean of `terms` from its significant shift with a larger k.

    At the edge of a support bias grows as √k, which is the slowest growth in two dimensions.
    """
    shift, variance = compute_moments(large_k_terms - terms)
    noise = math.sqrt(VARIANCE_INFLATION * variance / (n or len(terms)))
    return math.copysign(max(abs(shift) - noise, 0.0), shift) / (math.sqrt(LARGE_K_FACTOR) - 1)


def get_neighbor_notes(sample: Sample, available: np.ndarray) -> list[str]:
    return [
        *([] if sample.groups else get_duplicate_notes(sample)),
        *intervals.get_singleton_notes(np.count_nonzero(available == 0), sample.n),
        *intervals.get_dimension_notes(len(sample.continuous)),
    ]


def estimate_information_bias(
    terms: np.ndarray, large_k_terms: np.ndarray, stderr: float
) -> tuple[float, list[str]]:
    """Estimate the bias of a mean of information terms. Return it with notes."""
    bias = estimate_knn_bias(terms, large_k_terms)
    # Where neighbors in one variable are the neighbors in all, only their number sets the value.
    if -bias * (math.sqrt(LARGE_K_FACTOR) - 1) > math.log(LARGE_K_FACTOR) / 2:
        reason = "the dependence is finer than this many rows can resolve, so it may be far greater"
        return -math.inf, [f"the information is near its ceiling: {reason}"]
    notes = ["the information falls as k grows, so it is probably too low"]
    edge_bias = EDGE_BIAS_RATIO * float(large_k_terms.sum() - terms.sum()) / len(terms)
    return edge_bias if edge_bias < 0 else bias, notes if -bias > 4 * stderr else []


def _stratify_clusters(sample: Sample) -> Sample:
    """Spread each tight cluster over strata, by adding a condition that carries no information.

    The k neighbors of a row would otherwise be near copies of one observation.
    """
    if not (groups := sample.groups):
        return sample
    rows = np.arange(sample.n)
    if sample.window:
        stratum_count = int(sample.design_effect / 8)
    else:
        mean_size = float((groups.count_occurrences() ** 2.0).sum()) / sample.n
        stratum_count = round(1 + (sample.design_effect - 1) ** 2 / max(mean_size - 1, 1))
        rows[np.argsort(groups.values, kind="stable")] = rows.copy()
    if stratum_count < 2:
        return sample
    return replace(sample, given=[*sample.given, Column(rows % stratum_count, "stratum", False)])


def estimate_information(sample: Sample, method: str, k: int, seed: int) -> Estimate:
    """Estimate Σ H(Xᵢ|Z) − H(X|Z), in nats."""
    scaled = ScaledSample.from_sample(_stratify_clusters(sample), method, seed)
    ks = k, LARGE_K_FACTOR * k
    (terms, large_k_terms), available = scaled.compute_terms(ks, boxes=method == "ksg2")
    value, variance = compute_moments(terms)
    variance = variance / sample.n + compute_excess_variance(terms, sample.groups)
    stderr = compute_standard_error(VARIANCE_INFLATION * variance, k, sample.effective_size)
    bias, notes = estimate_information_bias(terms, large_k_terms, stderr)
    isolated_count = np.count_nonzero(available == 0)  # they may hold as much as other rows
    dimension_count = sum(c.continuous for variable in sample.variables for c in variable)
    if 2 * isolated_count > sample.n or dimension_count > MAX_DIMENSIONS:
        bias = -math.inf
    elif isolated_count:
        bias -= max(value, 0) * isolated_count / (sample.n - isolated_count)
    notes = [*get_neighbor_notes(sample, available), *notes]
    return make_normal_estimate(value, stderr, method, sample, notes, bias=bias)
