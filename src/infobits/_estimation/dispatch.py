"""Select the estimator of mutual information or total correlation for a sample, and run it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.estimate import Estimate
from .._core.factorize import combine_codes
from .._render.progress import show_progress
from .common import intervals, samples
from .common.clusters import resolve_dependence
from .common.columns import Column
from .common.kinds import infer_measurements
from .common.samples import MIN_MODEL_ROWS, Sample, has_sparse_labels
from .continuous import gaussian, ksg
from .discrete import information
from .discrete.cells import count_labels
lazy from . import autoregressive
lazy from .continuous import conditioning, joint, multivariate, regression

_CRITIC_METHODS = ("infonce", "cca")
_NEIGHBOR_METHODS = (*ksg.DEFAULT_K, "residual-ksg", "screened-ksg")
_CONTINUOUS_METHODS = (*_NEIGHBOR_METHODS, *_CRITIC_METHODS, "mixture", "gaussian-copula")
_DISCRETE_METHODS = (*information.METHODS, "autoregressive")
_MAX_SINGLETON_FRACTION = 0.05
_LEVELS_PER_DIMENSION = 6
_PROGRESS_VALUES = 1 << 18


def resolve_column_kinds(sample: Sample, method: str | None) -> Sample:
    """Make continuous the integer columns that are measurements, unless `method` is for labels."""
    is_discrete = sample.weights is not None or method in _DISCRETE_METHODS
    if is_discrete or not any(map(Column.may_be_measurement, sample.columns)):
        return sample
    *variables, given = infer_measurements([*sample.variables, sample.given], has_condition=True)
    sample = samples.drop_missing_rows(sample.replace_variables(*variables, given=given))
    return samples.validate_row_count(sample)


def resolve_method(
    sample: Sample, method: str | None, k: int | None, seed: int
) -> tuple[Sample, str, int]:
    """Validate the options. Return the sample as it is best treated, the method and k.

    The default for continuous data is named "rank-ksg" here, whatever the number of columns.
    """
    samples.validate_integer(seed, "seed", 0)
    is_discrete = not sample.continuous and method != "infonce"
    choices = _DISCRETE_METHODS if is_discrete else _CONTINUOUS_METHODS
    name = samples.validate_method(method, choices, sample.continuous)
    if not (is_discrete or name in (*_NEIGHBOR_METHODS, "mixture")):
        samples.validate_unused_options(name, k=k)
    k = samples.validate_neighbor_count(k, ksg.DEFAULT_K.get(name, samples.DEFAULT_K))
    if name in (*_NEIGHBOR_METHODS, "mixture"):
        sample.require_rows(k + 1, f"{name} with k={k}")
        sample.map_parallel(lambda column: column.distinct_count, sample.continuous)
        if method is None and sample.has_few_values(sample.n):
            return sample.map_columns(Column.as_labels), "dirichlet", k
    return sample, name, k


def drop_constant_columns(sample: Sample) -> Sample:
    """Drop the columns that are constant or among the conditions, and variables left empty."""
    if not (sample.given or any(column.is_constant() for column in sample.columns)):
        return sample
    given = [column for column in sample.given if not column.is_constant()]
    variables = [
        [c for c in variable if not (c.is_constant() or any(map(c.has_same_values, given)))]
        for variable in sample.variables
    ]
    return sample.replace_variables(*filter(None, variables), given=given)


def is_sparse_table(sample: Sample) -> bool:
    """Return whether many rows of three or more categorical columns occur only once."""
    if len(sample.columns) < 3 or sample.n < 8:
        return False
    codes = combine_codes([column.codes for column in sample.columns])
    counts = count_labels(codes, sample.weights).compute_effective_counts()
    return bool(np.count_nonzero(counts == 1) > _MAX_SINGLETON_FRACTION * sample.n)


def _is_wide(sample: Sample) -> bool:
    """Return whether the variables have too many columns for neighbors or a contingency table."""
    columns = [column for variable in sample.variables for column in variable]
    width = float(sum(column.continuous for column in columns))
    if width > 1:  # labels beside other columns divide the rows as further dimensions would
        labels = [c for v in sample.variables if len(v) > 1 for c in v if not c.continuous]
        width += sum(math.log(column.count_levels(), _LEVELS_PER_DIMENSION) for column in labels)
    if width >= ksg.MAX_DIMENSIONS + 1:
        return sample.n >= MIN_MODEL_ROWS or len(columns) == len(sample.variables)
    variables = [columns] if len(sample.variables) > 2 else sample.variables
    return any(has_sparse_labels(variable, sample) for variable in variables)


def needs_regression(sample: Sample) -> bool:
    """Return whether the condition is more than strata, with enough rows to model it."""
    if not sample.given or sample.n < MIN_MODEL_ROWS:
        return False
    return any(c.continuous for c in sample.given) or has_sparse_labels(sample.given, sample)


def _estimate_conditional(sample: Sample, method: str | None, k: int, seed: int) -> Estimate:
    """Estimate on the residuals of a regression on the condition."""
    use_critic = method == "infonce" or (method is None and _is_wide(sample))
    if use_critic and not (sample := conditioning.center_within_strata(sample)).variables:
        return intervals.make_lower_bound(0.0, 0.0, math.inf, "infonce", sample)
    if sample.given:
        given = regression.Dictionary(sample.given)
        sample = drop_constant_columns(conditioning.residualize_sample(sample, given))
    if len(sample.variables) < 2:
        return _make_zero_estimate(sample, method or "residual-ksg")
    if use_critic:
        return multivariate.estimate_information(resolve_dependence(sample), "infonce", k, seed)
    if not (sample := conditioning.summarize_conditions(sample, given)).continuous:
        return estimate_total_correlation(sample, "dirichlet")
    return replace(ksg.estimate_information(sample, "rank-ksg", k, seed), method="residual-ksg")


def _estimate_wide_correlation(sample: Sample, method: str | None, k: int, seed: int) -> Estimate:
    """Add the total correlations of the continuous and the categorical columns, and their I."""
    numbers, labels = sample.continuous, [c for c in sample.columns if not c.continuous]
    parts, remainders = [], [sample.replace_variables(numbers, labels)] if labels else []
    if method == "screened-ksg":
        parts.append(joint.estimate_screened_correlation(sample.split_variables(numbers), k, seed))
    elif method or len(numbers) > ksg.MAX_DIMENSIONS:
        parts.append(
            joint.estimate_total_correlation(sample.split_variables(numbers), method, k, seed)
        )
    elif len(numbers) > 1:
        remainders.append(sample.split_variables(numbers))
    if len(labels) > 1:
        remainders.append(sample.split_variables(labels))
    parts += [estimate_total_correlation(remainder, seed=seed) for remainder in remainders]
    return intervals.add_estimates(parts, [], parts[0].method)


def _make_zero_estimate(sample: Sample, method: str) -> Estimate:
    return Estimate(0.0, 0.0, (0.0, 0.0), method, sample.n, sample.notes)


def _validate_shape(sample: Sample, method: str) -> None:
    """Raise if a method is asked for a measure that it does not estimate."""
    if method in ("mixture", "autoregressive") and len(sample.columns) > len(sample.variables):
        requirement = "applies to total_correlation and entropy"
    elif method in _CRITIC_METHODS and len(sample.variables) > 2:
        requirement = "applies to two variables"
    elif method in (("cca", "screened-ksg") if sample.given else ("residual-ksg",)):
        requirement = "takes no given" if sample.given else "needs given"
    else:
        return
    raise ValueError(f"method={method!r} {requirement}; omit method for the default")


def _estimate_continuous(sample: Sample, method: str | None, k: int, seed: int) -> Estimate:
    """Run `method`, or the default for a sample with a continuous column or sparse labels."""
    is_wide = method is None and _is_wide(sample)
    is_residual = method in ("residual-ksg", "infonce") or (not method and needs_regression(sample))
    if sample.given and (is_residual or is_wide):
        is_long = not is_wide and sample.n * len(sample.given) > _PROGRESS_VALUES
        with show_progress("Conditioning", show=is_long):  # a critic has its own progress bar
            return _estimate_conditional(sample, method, k, seed)
    sample = resolve_dependence(sample)
    if method in (None, *ksg.DEFAULT_K, "residual-ksg") and not is_wide:
        return ksg.estimate_information(sample, method or "rank-ksg", k, seed)
    if method == "mixture" or len(sample.variables) > 2:
        return _estimate_wide_correlation(sample, method, k, seed)
    if method == "screened-ksg":
        return multivariate.estimate_screened_information(sample, k, seed)
    return multivariate.estimate_information(sample, method, k, seed)


def estimate_total_correlation(
    original: Sample,
    method: str | None = None,
    k: int | None = None,
    seed: int = 0,
    alphabet_size: int | Sequence[int] | None = None,
) -> Estimate:
    """Estimate Σ H(Xᵢ|Z) − H(X|Z) in nats: for two variables, their mutual information."""
    sample, name, k = resolve_method(original, method, k, seed)
    _validate_shape(sample, name)
    is_table = name == "dirichlet" and not method and len(sample.variables) > 2
    if name not in information.METHODS or is_table:
        samples.validate_unused_options(name, alphabet_size=alphabet_size)
    if name == "autoregressive" or (is_table and is_sparse_table(sample)):
        return autoregressive.estimate_table(resolve_dependence(sample), seed)[1]
    if name == "gaussian-copula":
        return gaussian.estimate_information(resolve_dependence(sample))
    if name in information.METHODS:
        sample = resolve_dependence(sample)
        estimate = information.estimate_information(sample, name, alphabet_size, sample.groups)
        variables = [*sample.variables, sample.given]
        if method or not any(has_sparse_labels(variable, sample) for variable in variables):
            return estimate
        # A model can find dependence that a table of mostly empty cells cannot.
        if len((varying := drop_constant_columns(original)).variables) > 1:
            bound = _estimate_continuous(varying, None, k, seed)
            estimate = bound if bound.interval[0] > estimate.value else estimate
    elif len((sample := drop_constant_columns(sample)).variables) < 2:
        return _make_zero_estimate(sample, name)
    elif not sample.continuous and name != "infonce":
        return estimate_total_correlation(sample, seed=seed)
    else:
        estimate = _estimate_continuous(sample, method, k, seed)
    return intervals.clip_estimate(estimate, 0.0, intervals.compute_max_information(sample))
