"""Select the estimator of a divergence between two samples, and run it."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from .._core.estimate import Estimate
from .._core.factorize import Codes, combine_codes
from . import entropies
from .common import columns as column_reading, samples
from .common.clusters import resolve_dependence
from .common.columns import Column, ColumnKinds, make_column
from .common.intervals import clip_estimate, make_degenerate_estimate
from .common.kinds import infer_measurements
from .common.samples import MIN_MODEL_ROWS, Sample, validate_method
from .continuous import divergences as neighbor_divergences
from .discrete import divergences as discrete_divergences
from .discrete.cells import count_labels
from .dispatch import is_sparse_table
lazy from .continuous import classifier, multivariate

type Measure = Literal["kl", "cross", "js"]

_CONTINUOUS_METHODS = ("knn", "classifier")
_MAX_KNN_DIMENSIONS, _MAX_KNN_BOUND_COLUMNS = 2, 4


def _pool_columns(p: Any, q: Any, discrete: ColumnKinds) -> tuple[list[Column], int]:
    """Concatenate the columns of p and q, by name if their names agree. Return p's length too."""
    p_columns = column_reading.read_columns(p, "p", discrete)
    q_parts, width = column_reading.split_columns(q, "q"), len(p_columns)
    if len(q_parts) != width:
        raise ValueError(f"p has {width} column(s) but q has {len(q_parts)}; they must agree")
    by_name = {name[1:]: (name, data) for name, data in q_parts}
    if len(by_name) == width and all(c.name[1:] in by_name for c in p_columns):
        q_parts = [by_name[column.name[1:]] for column in p_columns]
    pairs, kinds = [], column_reading.broadcast_kinds(discrete, width, "column")
    for a, (name, data), kind in zip(p_columns, q_parts, kinds, strict=True):
        b = make_column(data, name, False if a.continuous else kind)
        pairs.append((make_column(a.data, a.name, False) if b.continuous else a, b))
    p_count, q_count = map(samples.get_common_length, zip(*pairs, strict=True))
    if not (p_count and q_count):
        raise ValueError(f"p and q need at least 2 rows each, but have {p_count} and {q_count}")
    return [column_reading.concatenate_columns(a, b) for a, b in pairs], p_count


def _validate_pair(value: Any, name: str) -> Any:
    if value is None or value is False:
        return value, value
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} must be a pair: the {name} of p's rows, and those of q's")
    return value


def read_samples(
    measure: Measure,
    p: Any,
    q: Any,
    method: str | None,
    discrete: ColumnKinds,
    weights: Any,
    groups: Any,
) -> tuple[Sample, Sample]:
    """Read p and q as two samples whose labels have the same codes."""
    columns, p_count = _pool_columns(p, q, discrete)
    may_infer = measure != "cross" and weights is None and method in (None, *_CONTINUOUS_METHODS)
    if may_infer and any(map(Column.may_be_measurement, columns)):
        source = Column(np.arange(len(columns[0])) >= p_count, "the sample", False)
        columns = infer_measurements([columns, [source]])[0]
    weights, groups = _validate_pair(weights, "weights"), _validate_pair(groups, "groups")
    sides = []
    for index, rows in enumerate([slice(p_count), slice(p_count, None)]):
        variable = [column.take_rows(rows) for column in columns]
        side = samples.build_sample([variable], [], weights[index], groups[index])
        sides.append(resolve_dependence(side))
    return sides[0], sides[1]


def _pool_samples(p: Sample, q: Sample) -> Sample:
    columns, groups = [], None
    for a, b in zip(p.columns, q.columns, strict=True):
        name = f"{a.name} or q{a.name[1:]}"
        columns.append(Column(np.concatenate([a.data, b.data]), name, a.continuous, a.is_inferred))
    if p.groups or q.groups:
        first, second = (s.groups or Codes(np.arange(s.row_count), s.row_count) for s in (p, q))
        values = np.concatenate([first.values, second.values.astype(np.intp) + first.size])
        groups = Codes(values, first.size + second.size)
    notes = (*(f"in p, {note}" for note in p.notes), *(f"in q, {note}" for note in q.notes))
    design_effect = max(p.design_effect, q.design_effect)
    return Sample([columns], [], p.n + q.n, notes, None, groups, 0, design_effect, is_resolved=True)


def _estimate_discrete(
    measure: Measure, pooled: Sample, p: Sample, q: Sample, method: str | None
) -> Estimate:
    values, size = combine_codes([column.codes for column in pooled.columns])
    p_counts = count_labels(Codes(values[: p.row_count], size), p.weights, p.groups)
    q_counts = count_labels(Codes(values[p.row_count :], size), q.weights, q.groups)
    if measure == "js":
        name = validate_method(method, discrete_divergences.JS_METHODS, [])
        return discrete_divergences.estimate_js_divergence(pooled, p_counts, q_counts, name)
    name, cross = validate_method(method, discrete_divergences.KL_METHODS, []), measure == "cross"
    return discrete_divergences.estimate_log_ratio(pooled, p_counts, q_counts, name, cross)


def _estimate_by_neighbors(
    measure: Measure, pooled: Sample, p: Sample, q: Sample, k: int, seed: int
) -> Estimate:
    if measure == "js":
        return neighbor_divergences.estimate_jensen_shannon(pooled, p.n, k, seed)
    return neighbor_divergences.estimate_log_ratio(pooled, p, q, k, seed, measure == "cross")


def _estimate_by_classifier(measure: Measure, pooled: Sample, p: Sample, seed: int) -> Estimate:
    ratios = classifier.fit_log_ratios(pooled, p.n, seed)
    if measure == "js":
        return clip_estimate(ratios.estimate_js(), 0.0, math.log(2))
    divergence = ratios.estimate_kl()
    if measure == "kl":
        return divergence
    # An upper bound plus a lower bound is neither, so each part's margin is used on both sides.
    if p.continuous:
        entropy = entropies.estimate_differential_entropy(p, None, None, seed)
    else:
        entropy = entropies.estimate_discrete_entropy(p, p.columns, None, seed)
    value = entropy.value + divergence.value
    margin = entropy.interval[1] - entropy.value + divergence.value - divergence.interval[0]
    note = "the interval assumes that the fitted models capture both distributions"
    stderr = math.hypot(entropy.stderr, divergence.stderr)
    interval = value - margin, value + margin
    return Estimate(value, stderr, interval, "classifier", pooled.n, (*pooled.notes, note))


def estimate_divergence(
    measure: Measure, p: Sample, q: Sample, method: str | None, k: int | None, seed: int
) -> Estimate:
    """Estimate a divergence in nats, between the results of `read_samples`."""
    pooled, k = _pool_samples(p, q), samples.validate_neighbor_count(k)
    samples.validate_integer(seed, "seed", 0)
    has_rows = p.weights is None and q.weights is None and min(p.n, q.n) >= MIN_MODEL_ROWS
    is_sparse = not method and has_rows and samples.has_sparse_labels(pooled.columns, pooled)
    if not pooled.continuous and not (method == "classifier" and has_rows):
        estimate = _estimate_discrete(measure, pooled, p, q, method)
        if is_sparse and (measure != "cross" or is_sparse_table(p)):
            bound = _estimate_by_classifier(measure, pooled, p, seed)  # it sees past empty cells
            return max(estimate, bound, key=lambda result: result.interval[0])
        return estimate
    name = validate_method(method, _CONTINUOUS_METHODS, pooled.continuous)
    min_rows, option = (k + 1, f"{k=}") if name == "knn" else (MIN_MODEL_ROWS, f"{method=}")
    p.require_rows(min_rows, f"p, with {option},")
    q.require_rows(min_rows, f"q, with {option},")
    constants = [column for column in pooled.columns if column.is_constant()]
    if measure == "cross" and (names := [c.name for c in constants if c.continuous]):
        return make_degenerate_estimate(names[0], name, pooled)
    varying = pooled.replace_variables([c for c in pooled.columns if c not in constants])
    is_table = not method and measure != "cross" and varying.has_few_values(min(p.n, q.n) // 10)
    if is_table or not (varying.continuous if name == "knn" else varying.columns):
        return _estimate_discrete(measure, pooled, p, q, None)
    is_wide = is_sparse or (has_rows and len(varying.continuous) > _MAX_KNN_DIMENSIONS)
    if name == "knn" and (method or not is_wide):
        return _estimate_by_neighbors(measure, varying, p, q, k, seed)
    estimate = _estimate_by_classifier(measure, varying, p, seed)
    is_narrow = not method and measure != "cross" and len(varying.columns) <= _MAX_KNN_BOUND_COLUMNS
    if not (is_narrow and all(np.isfinite(column.data).all() for column in varying.continuous)):
        return estimate
    neighbors = _estimate_by_neighbors(measure, varying, p, q, k, seed)
    interval = neighbors.interval[0], estimate.interval[1]
    return multivariate.select_best_bound(
        estimate, [replace(neighbors, interval=interval, bound="lower")]
    )
