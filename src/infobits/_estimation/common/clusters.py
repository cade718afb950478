"""Dependent rows, from repeated measures or a time series: detection, errors and folds."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from ..._core.estimate import Z_95
from ..._core.factorize import Codes
from .autocorrelation import Series, compute_block_length, estimate_autocorrelation_time
from .intervals import compute_moments
from .samples import Sample, Variable, combine_label_codes

MAX_FITTING_LOSS = 0.2
CLUSTER_BIAS = 3.0
_MAX_WINDOW = 512
_MAX_SCREENED_COLUMNS = 64
_MAX_TESTED_COLUMNS = 3


def compute_stratum_means(values: np.ndarray, strata: Codes) -> np.ndarray:
    sizes = np.maximum(strata.count_occurrences(), 1)
    return (strata.count_occurrences(values) / sizes)[strata.values]


def _compute_intraclass_correlation(variable: Variable, groups: Codes) -> float:
    """Return the largest fraction of a column's variance that lies between the groups."""
    row_count, largest = len(groups.values), 0.0
    for column in variable[:_MAX_SCREENED_COLUMNS]:
        features = column.encode_features()
        within = sum(((row - compute_stratum_means(row, groups)) ** 2).sum() for row in features)
        if (total := (features**2).sum()) > 0 and row_count > groups.size:
            ratio = within / (row_count - groups.size) / (total / (row_count - 1))
            largest = max(largest, 1 - float(ratio))
    return largest


def _select_series(variable: Variable, given: Variable) -> list[Series]:
    """Return the columns with the most serial structure within the strata of `given`."""
    selected = []
    for column in variable[:_MAX_SCREENED_COLUMNS]:
        values = column.data if column.continuous else column.codes.values
        if (series := Series(values, not column.continuous)).serial_score <= 1:
            continue
        if not (strata := combine_label_codes(given)):
            selected.append(series)
            continue
        for row in column.encode_features(2):
            selected.append(Series(row - compute_stratum_means(row, strata)))
    return sorted(selected, key=lambda series: -series.serial_score)[:_MAX_TESTED_COLUMNS]


def _estimate_time(variables: Sequence[Variable], given: Variable) -> float:
    """Return the largest autocorrelation time of one variable, or of a pair among several."""
    if len(variables) == 1:
        series = _select_series(variables[0], given)
        return max(map(estimate_autocorrelation_time, series), default=1.0)
    candidates = []
    for index, variable in enumerate(variables[:_MAX_SCREENED_COLUMNS]):
        if series := _select_series(variable, given):
            candidates.append(series)
        elif len(candidates) + len(variables) - index <= 2:
            return 1.0
    candidates.sort(key=lambda series: -series[0].serial_score)
    pairs = itertools.combinations(candidates[:_MAX_TESTED_COLUMNS], 2)
    return max(
        (estimate_autocorrelation_time(a, b) for x, y in pairs for a in x for b in y), default=1.0
    )


def _is_frequency_table(sample: Sample) -> bool:
    """Return whether each row counts a distinct combination, so that their order is no time."""
    if (
        sample.weights is None
        or sample.groups
        or not (codes := combine_label_codes(sample.columns))
    ):
        return False
    return bool(codes.count_occurrences().max() == 1)


def resolve_dependence(sample: Sample, innovations: Sequence[Variable] | None = None) -> Sample:
    """Set the design effect of the caller's groups, or else detect autocorrelation.

    `innovations` stand in for the variables: what a regression on the condition leaves of them.
    """
    if sample.is_resolved or _is_frequency_table(sample):
        return sample
    variables, row_count = innovations or sample.variables, sample.row_count
    if groups := sample.groups:
        correlations = sorted(_compute_intraclass_correlation(v, groups) for v in variables)
        mean_size = float((groups.count_occurrences() ** 2.0).sum()) / row_count
        design_effect = 1 + (mean_size - 1) * math.prod(correlations[-2:])
        return replace(sample, design_effect=design_effect, is_resolved=True)
    time = _estimate_time(variables, [] if innovations else sample.given)
    if time == 1:
        return replace(sample, is_resolved=True) if innovations else sample
    block_count = row_count // compute_block_length(time, row_count)
    note = f"the rows are autocorrelated, and worth about {row_count / time:,.0f} independent ones"
    return replace(
        sample,
        notes=(*sample.notes, note),
        groups=Codes(np.arange(row_count) * block_count // row_count, block_count),
        window=max(min(math.ceil(2 * time), row_count // 10, _MAX_WINDOW), 1),
        design_effect=time,
        is_resolved=True,
    )


def compute_excess_variance(terms: np.ndarray, groups: Codes | None) -> float:
    """Return what dependence within `groups` adds to the variance of the mean of `terms`.

    This is the cluster-robust variance less the usual one. It is scaled so that a normal interval
    has the width of a Student interval with a degree of freedom for each effective cluster.
    """
    if groups is None:
        return 0.0
    centered = terms - terms.mean()
    fractions = groups.count_occurrences() / len(terms)
    sums = groups.count_occurrences(centered)
    clustered = float((sums**2 / np.maximum(1 - fractions, 1e-9)).sum())
    degrees = max(1 / float((fractions**2).sum()) - 1, 1.0)
    clustered *= (float(special.stdtrit(degrees, 0.975)) / Z_95) ** 2
    return max(clustered - float((centered**2).sum()), 0.0) / len(terms) ** 2


def estimate_cluster_bias(sample: Sample) -> float:
    """Return the allowance for the negative bias that clusters give an entropy or a divergence.

    Clusters make a sample lumpy. Neighbors resolve about six lumps, and each costs half a nat
    for each independent row; `benchmarks/calibrate_estimate.py` measures that number.
    """
    return -CLUSTER_BIAS * (sample.design_effect - 1) / sample.n


def compute_mean_variance(terms: np.ndarray, groups: Codes | None) -> float:
    """Return the variance of the mean of `terms`."""
    return compute_moments(terms)[1] / len(terms) + compute_excess_variance(terms, groups)


def estimate_fitting_loss(generalization_gap: float, information: float) -> float:
    """Estimate how much information a held-out model loses to the error of its parameters.

    To first order, a model's training score exceeds the best score in its class by as much as its
    held-out score falls short (Akaike, 1973), so the loss is half of the gap. A model that
    memorizes is far from first order, so the result is at most a fifth of the `information` that
    it shows. `benchmarks/calibrate_estimate.py` measures the effect of that cap.
    """
    return max(min(float(generalization_gap) / 2, MAX_FITTING_LOSS * float(information)), 0.0)


def split_into_folds(sample: Sample, fold_count: int, seed: int) -> list[np.ndarray]:
    """Partition the rows at random, keeping each cluster in one fold.

    Up to 16 stretches of a time series are dealt to the folds in turn, so that each fold spans
    any trend. Fewer clusters than folds are disregarded.
    """
    rng, groups = np.random.default_rng([seed, 2]), sample.groups
    if sample.window and groups:
        stretch_count = min(max(groups.size // fold_count, 1), 16 // fold_count) * fold_count
        folds = np.arange(sample.n) * stretch_count // sample.n % fold_count
        return [np.flatnonzero(folds == fold) for fold in range(fold_count)]
    if groups is None or groups.size < fold_count:
        return np.array_split(rng.permutation(sample.n), fold_count)
    keys = rng.permutation(groups.size)[groups.values]
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order])) + 1
    cuts = [0]
    for fold in range(1, fold_count):  # the nearest boundary that leaves no fold empty
        available = starts[starts > cuts[-1]][: fold + 1 - fold_count or None]
        cuts.append(available[np.abs(available - sample.n * fold / fold_count).argmin()])
    return np.split(order, cuts[1:])
