"""Remove what the conditions predict, and reduce them to what still matters.

(x − m(z)) / s(z) holds the same information given z as x does, whatever m and s. What is left may
still depend on z, through its shape or its interaction with y. Only then is z, or a summary of it,
kept as a condition.
"""

import functools
import itertools
from dataclasses import replace

import numpy as np

from ..._core.factorize import Codes
from ..common.clusters import compute_stratum_means, resolve_dependence
from ..common.columns import Column
from ..common.samples import MIN_MODEL_ROWS, Sample, Variable, combine_label_codes, has_large_strata
from .features import compute_cosines, scale_robustly, standardize_rows
from .regression import Dictionary, Regression
from .scaling import compute_normal_scores, dequantize_column

_MAX_FEATURE_LABELS = 64
_MAX_NARROW_COLUMNS = 6
_MAX_SUMMARY_COLUMNS = 2


def is_smooth(column: Column) -> bool:
    """Return whether `column` has a residual. A point mass would become a curve that follows z."""
    if not column.continuous or column.distinct_count == len(column):
        return column.continuous
    return bool(np.diff(column.run_offsets).max() <= len(column) / 10)


def _list_scales(column: Column) -> list[np.ndarray]:
    """List increasing transforms of `column` on which a trend and its noise may add."""
    rows = np.array([scale_robustly(column).clip(-1e4, 1e4), compute_normal_scores(column)])
    values, scores = standardize_rows(rows)
    if np.abs(values - scores).mean() < 0.05:
        return [values]
    if 0 < 5 * column.sorted_values[0] < column.sorted_values[-1] < np.inf:
        return [values, scores, standardize_rows(np.log(column.data)[None])[0]]
    return [values, scores]


def _estimate_spread(values: np.ndarray) -> np.ndarray:
    """Estimate each row's entropy up to a constant, from the spacings of its quantiles."""
    ranks = np.linspace(0.002, 0.998, 48) * (values.shape[-1] - 1)
    quantiles = np.sort(values)[..., np.unique(ranks.round().astype(np.intp))]
    return np.log(np.maximum(np.diff(quantiles), 1e-12)).mean(-1)


def _compute_residuals(columns: list[Column], given: Dictionary) -> np.ndarray:
    """Regress each column on the scale where the regression removes the most entropy."""
    scales = list(map(_list_scales, columns))

    @functools.cache
    def regress_scales(*indices: int) -> tuple[np.ndarray, np.ndarray]:
        targets = np.array([s[min(i, len(s) - 1)] for s, i in zip(scales, indices, strict=True)])
        return targets, Regression(given, targets).residuals

    if len(columns) > _MAX_NARROW_COLUMNS:  # heavy tails would mislead the shared regression
        return regress_scales(*(int(np.abs(options[0]).max() > 8) for options in scales))[1]
    fits = [regress_scales(*[index] * len(columns)) for index in range(max(map(len, scales)))]
    if len(fits) == 1:
        return fits[0][1]
    gains = np.array(
        [_estimate_spread(targets) - _estimate_spread(errors) for targets, errors in fits]
    )
    gains[0] += 0.06  # the original scale is retained unless another is clearly better
    return regress_scales(*gains.argmax(0).tolist())[1]


def _remove_scale(residuals: np.ndarray, given: Dictionary) -> np.ndarray:
    sizes = np.abs(residuals)
    sizes = np.minimum(sizes, 5 * np.quantile(sizes, 0.9, axis=1, keepdims=True))
    regression = Regression(given, sizes, include_linear=False)
    if not regression.used_columns:
        return residuals
    floors = sizes.mean(1, keepdims=True) / 4 + 1e-300
    return residuals / np.maximum(regression.predictions, floors)


def _is_fitting_error(residuals: np.ndarray, given: Variable) -> bool:
    """Return whether a column is an exact function of the condition, up to the fit's own error.

    That error would be the same in x and y, and pass for dependence.
    """
    size = np.median(np.abs(residuals))
    if not 1e-9 < size < 0.01:
        return bool(size <= 1e-9)
    orders = (column.order for column in given[:_MAX_NARROW_COLUMNS] if column.continuous)
    return any(np.median(np.abs(np.diff(residuals[order]))) < size / 2 for order in orders)


def subtract_trends(sample: Sample, seed: int) -> Sample:
    """Subtract from x's smooth columns their predictions, which leaves h(X | Z) unchanged."""
    (x,), rng = sample.variables, np.random.default_rng(seed)
    scaled = {column: dequantize_column(column, rng)[:2] for column in x if is_smooth(column)}
    if not scaled:
        return sample
    targets, replacements = np.array([values for values, _ in scaled.values()]), {}
    residuals = Regression(Dictionary(sample.given), targets).residuals
    for (column, (values, log_unit)), row in zip(scaled.items(), residuals, strict=True):
        if _estimate_spread(row) < _estimate_spread(values) - 0.1:
            replacements[column] = Column(row * np.exp(log_unit), column.name, True)
    return replace(sample, variables=[[replacements.get(column, column) for column in x]])


def center_within_strata(sample: Sample) -> Sample:
    """Subtract the means of a condition with too many labels for a model to take as features.

    Rows alone in their stratum are dropped, and each stratum becomes a cluster. If too few rows
    remain, the result has no variables.
    """
    max_count = min(_MAX_FEATURE_LABELS, sample.n // 8)
    many = [c for c in sample.given if not c.continuous and c.count_levels() > max_count]
    is_other = [column not in many for column in sample.given]
    if not (strata := combine_label_codes(many)):
        return sample
    sizes = strata.count_occurrences()[strata.values]
    note = f"{many[0].name} has too many labels to condition on, beyond their means"
    if np.count_nonzero(sizes > 1) < MIN_MODEL_ROWS:
        return replace(sample, variables=[], notes=(*sample.notes, note))
    sample = sample.take_rows(rows := np.flatnonzero(sizes > 1))
    strata, sizes = Codes(strata.values[rows], strata.size).drop_unused(), sizes[rows]
    others = list(itertools.compress(sample.given, is_other))
    dictionary = Dictionary(others) if others else None

    def center_columns(columns: Variable, dictionary: Dictionary | None) -> Variable:
        parts = [scale_robustly(c)[None] if c.continuous else c.encode_features(8) for c in columns]
        features = np.concatenate(parts)
        if dictionary:  # first, since the mean of a curved trend is no function of a row's own z
            features = Regression(dictionary, features).residuals
        centered = (row - compute_stratum_means(row, strata) for row in features)
        return [Column(row / np.sqrt(1 - 1 / sizes), columns[0].name, True) for row in centered]

    variables = [center_columns(variable, dictionary) for variable in sample.variables]
    given = [*others, *center_columns(others, None)] if others else []
    groups, notes = sample.groups or strata, (*sample.notes, note)
    return replace(sample, variables=variables, given=given, groups=groups, notes=notes)


def residualize_sample(sample: Sample, given: Dictionary) -> Sample:
    """Replace each smooth column by its standardized residual, and resolve the row dependence."""
    smooth = [column for variable in sample.variables for column in variable if is_smooth(column)]
    replacements = {}
    if smooth:
        residuals = _compute_residuals(smooth, given)
        residuals[[_is_fitting_error(row, sample.given) for row in residuals]] = 0
        if len(smooth) <= _MAX_NARROW_COLUMNS:
            residuals = _remove_scale(residuals, given)
        for column, values in zip(smooth, residuals, strict=True):
            replacements[column] = Column(values, column.name, True)
    variables = [[replacements.get(column, column) for column in v] for v in sample.variables]
    sample = replace(sample, variables=variables)
    if sample.is_resolved or sample.groups or resolve_dependence(sample, variables).window:
        innovations = [_compute_innovations(variable, given) for variable in variables]
        return resolve_dependence(sample, innovations)
    return replace(sample, is_resolved=True)


def _compute_innovations(variable: Variable, given: Dictionary) -> Variable:
    """Return the smooth columns, and the residuals of some features of the others."""
    innovations = [column for column in variable if is_smooth(column)]
    if others := [c.encode_features(2) for c in variable if not is_smooth(c)][:_MAX_NARROW_COLUMNS]:
        residuals = Regression(given, np.concatenate(others)).residuals
        innovations += [Column(values, "", True) for values in residuals]
    return innovations


def expand_column(column: Column, order: int, max_labels: int) -> np.ndarray:
    """Return standardized features, smoothest first: cosines of the rank, or label indicators."""
    if not column.continuous:
        return standardize_rows(column.encode_features(max_labels))
    cosines = compute_cosines(compute_normal_scores(column).astype(np.float32), order)
    return standardize_rows(cosines.astype(np.float64))


def summarize_conditions(sample: Sample, given: Dictionary) -> Sample:
    """Reduce the condition of two residualized variables to at most two continuous columns.

    Labels remain as strata if those are large, or if there is only one column of them.
    """
    labels = [column for column in sample.given if not column.continuous]
    strata = labels if len(labels) == 1 or has_large_strata(labels) else []
    reducible = [column for column in sample.given if column not in strata]
    if len(reducible) <= 1 and all(column.continuous for column in reducible):
        return sample
    x, y = (
        np.concatenate([expand_column(column, 3, 3) for column in variable[:_MAX_NARROW_COLUMNS]])
        for variable in sample.variables
    )
    # The first feature of x and of y lead, because the first targets get single-index terms.
    fit = Regression(given, np.concatenate([x[:1], y, x[1:]]), include_linear=False)
    y_rows = fit.residuals[1 : 1 + len(y)]
    x_rows = np.delete(fit.residuals, slice(1, 1 + len(y)), 0)
    products = standardize_rows((x_rows[:, None] * y_rows).reshape(-1, sample.n))
    interaction = Regression(given, products, include_linear=False)
    used = [sample.given[index] for index in sorted({*fit.used_columns, *interaction.used_columns})]
    used = [column for column in used if column not in strata]
    if len(used) > _MAX_SUMMARY_COLUMNS or not all(column.continuous for column in used):
        trends = np.concatenate([f.predictions for f in (fit, interaction) if f.used_columns])
        trends -= trends.mean(1, keepdims=True)
        variances, axes = np.linalg.eigh(trends @ trends.T)
        count = min(int(np.count_nonzero(variances > variances[-1] / 10)), _MAX_SUMMARY_COLUMNS)
        used = [Column(values, "given", True) for values in axes[:, -count:].T @ trends]
    return replace(sample, given=[*used, *strata])
