"""Permutation p-values for independence and conditional independence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._core.factorize import Codes, combine_codes
from .._core.threads import map_parallel
from .._render.progress import show_progress
from .common.autocorrelation import Series
from .common.clusters import resolve_dependence
from .common.permutations import Permutations, select_balanced_rows, select_matching_ends
from .common.samples import Sample, combine_label_codes, has_sparse_labels
from .continuous import gaussian
from .continuous.ksg import LARGE_K_FACTOR, ScaledSample
from .continuous.neighbor_index import SortedColumn
from .discrete.cells import count_cells
from .dispatch import drop_constant_columns, resolve_method
lazy from .continuous import conditioning, moments, regression

type _Statistic = Callable[[np.ndarray], float]
"""The dependence that remains when row i takes its y from row `indices[i]`."""

_MAX_KSG_COLUMNS = 6
_MAX_MOMENT_PAIRS = 16
_MIN_PROJECTION_ROWS = 100
_PROGRESS_ROWS = 1 << 21


def _permute_last_variable(scaled: ScaledSample, indices: np.ndarray) -> ScaledSample:
    (x, y), axes = scaled.sample.variables, dict(scaled.axes)
    permuted = [column.take_rows(indices) for column in y]
    inverse = np.empty(len(indices), np.uint32)
    inverse[indices] = np.arange(len(indices))
    for old, new in zip(y, permuted, strict=True):
        if axis := axes.pop(old, None):
            axes[new] = SortedColumn(axis.values[indices], inverse[axis.order], axis.sorted_values)
    return ScaledSample(replace(scaled.sample, variables=[x, permuted]), axes)


def _make_information_statistic(sample: Sample, method: str, k: int, seed: int) -> _Statistic:
    """Return the information itself as the statistic. The condition must be categorical."""
    if not sample.continuous:
        x, y = (combine_codes([column.codes for column in v]) for v in sample.variables)
        z = combine_label_codes(sample.given)
        return lambda indices: count_cells(x, Codes(y.values[indices], y.size), z).plugin
    scaled = ScaledSample.from_sample(replace(sample, groups=None), method, seed)

    def compute_statistic(indices: np.ndarray) -> float:
        permuted = _permute_last_variable(scaled, indices)
        if method == "gaussian-copula":
            return gaussian.compute_plugin_information(permuted.sample)
        terms = permuted.compute_terms((k, LARGE_K_FACTOR * k), method == "ksg2")[0]
        return float(terms[0].mean() + 2 * terms[1].mean())

    return compute_statistic


def _select_exchangeable_rows(sample: Sample, seed: int) -> Sample:
    if not sample.groups:
        return sample
    if not sample.window:
        return sample.take_rows(select_balanced_rows(sample.groups, seed))
    x, y = (variable[0].encode_features(1)[0] for variable in sample.variables)
    has_key = any(Series(values).key_boundaries is not None for values in (x, y))
    return sample if has_key else sample.take_rows(select_matching_ends(y))


def _needs_moments(sample: Sample) -> bool:
    """Return whether permuting within strata, with the information as the statistic, would fail."""
    if any(column.continuous for column in sample.given) or (sample.given and sample.groups):
        return True
    if sum(column.continuous for column in sample.columns) > _MAX_KSG_COLUMNS:
        return True
    variables = [*sample.variables, sample.given]
    return any(has_sparse_labels(variable, sample) for variable in variables if len(variable) > 2)


def _run_permutations(
    statistics: list[_Statistic], sample: Sample, strata: Codes | None, count: int, seed: int
) -> float:
    """Return the p-value of the largest statistic, once each is standardized over the draws."""
    groups = None if sample.window else sample.groups
    permutations = Permutations(sample.n, strata, bool(sample.window), groups)
    with show_progress("Permuting", count + 1, sample.n * count > _PROGRESS_ROWS) as advance:

        def compute_statistics(draw: int) -> list[float]:
            rng = np.random.default_rng([seed, 1, draw])
            indices = permutations.draw_indices(rng) if draw else np.arange(sample.n)
            advance(1)
            return [statistic(indices) for statistic in statistics]

        values = np.array(map_parallel(compute_statistics, range(count + 1), 8 * sample.n))
    scores = ((values - values.mean(0)) / (values.std(0) + 1e-9)).max(1)
    return float(np.mean(scores >= scores[0] - 1e-5))


def compute_p_value(
    sample: Sample,
    method: str | None,
    k: int | None,
    permutations: int,
    seed: int,
    scanned: Sequence[slice] = (slice(None),),
) -> float:
    """Test whether the two variables are independent, given the condition.

    Each of `scanned` selects columns of x. The statistic is the largest over them, so the p-value
    allows for the scan.
    """
    sample, name, k = resolve_method(sample, method, k, seed)
    if len((varying := drop_constant_columns(sample)).variables) < 2:
        return 1.0
    x, y = sample.variables
    first = sample.replace_variables(x[scanned[0]], y, given=varying.given)
    if _needs_moments(first) or (len(scanned) > 1 and sample.continuous):
        sample = conditioning.center_within_strata(varying)
        if not sample.variables:
            return 1.0
        fitted_fraction = 0.0
        if sample.given:
            dictionary = regression.Dictionary(sample.given)
            sample = conditioning.residualize_sample(sample, dictionary)
            fitted_fraction = dictionary.max_rank / sample.n
        sample = resolve_dependence(sample)
        pair_count = math.prod(map(len, sample.variables))
        if pair_count > _MAX_MOMENT_PAIRS * len(scanned) and sample.n >= _MIN_PROJECTION_ROWS:
            sample = moments.project_sample(sample, seed)
        sample, strata = _select_exchangeable_rows(sample, seed), None
        statistic = moments.MomentStatistic(sample, fitted_fraction)
        statistics: list[_Statistic] = [statistic.compute_statistic]
    else:
        sample = resolve_dependence(replace(sample, given=varying.given))
        sample = _select_exchangeable_rows(sample, seed)
        (x, y), strata = sample.variables, combine_label_codes(sample.given)
        parts = [sample.replace_variables(x[columns], y, given=sample.given) for columns in scanned]
        statistics = [_make_information_statistic(part, name, k, seed) for part in parts]
        if sample.continuous and name != "gaussian-copula":
            # Neighbors detect fine structure, and moments detect weak but smooth dependence.
            statistics.append(moments.MomentStatistic(sample).compute_statistic)
    return _run_permutations(statistics, sample, strata, permutations, seed)
