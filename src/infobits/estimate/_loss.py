"""The cross-entropy of observations under a known model."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from .._core.elementwise import apply_elementwise
from .._core.estimate import Estimate, convert_unit
from .._core.factorize import is_missing, to_python_objects
from .._core.labeled import get_mapping_values, get_pandas_values
from .._core.recognition import is_pandas, is_polars
from .._core.threads import map_parallel
from .._core.units import Base, get_nats_per_unit
from .._core.validation import as_real_array, format_element_name
from .._estimation.common.clusters import compute_excess_variance, resolve_dependence
from .._estimation.common.columns import Column, read_columns, to_temporal_scalar
from .._estimation.common.intervals import compute_moments, compute_weighted_variance, sum_products
from .._estimation.common.samples import Sample, are_counts, get_common_length, select_rows
from .._kernels.sample_statistics import compute_log_loss, split_rows
from .._measures.engine.inputs import check_weights
from .._measures.engine.rows import PROBABILITIES

_BLOCK_VALUES = 1 << 18

_format_model_element = functools.partial(format_element_name, "model")


def _get_label_key(label: Any) -> Any:
    return None if is_missing(label) else to_temporal_scalar(label)


def _find_label_indices(observed: Column, labels: list[Any], name: str) -> np.ndarray:
    """Return the index of each row's label in `labels`, or −1."""
    label_to_index: dict[Any, int] = {}
    for index, label in enumerate(labels):
        if label_to_index.setdefault(_get_label_key(label), index) != index:
            raise ValueError(f"{name} holds {label!r} twice; each label must appear once")
    codes = observed.codes
    example_rows = np.zeros(codes.size, np.intp)
    example_rows[codes.values] = np.arange(len(observed))
    keys = map(_get_label_key, observed.get_labels(example_rows))
    return np.array([label_to_index.get(key, -1) for key in keys]).take(codes.values)


def _compute_label_losses(weights: np.ndarray) -> np.ndarray:
    """Compute −log of each normalized weight, followed by infinity for any other label."""
    weights, largest = np.append(weights, 0.0), weights.argmax()
    with np.errstate(divide="ignore", over="ignore"):
        ratios = weights[largest] / weights
        logs = np.where(ratios < np.inf, np.log(ratios), np.log(weights[largest]) - np.log(weights))
    return logs + np.log1p((np.delete(weights, largest) / weights[largest]).sum())


def _compute_losses_from_weights(observed: Column, model: Any) -> np.ndarray:
    is_mapping = isinstance(model, Mapping)
    values = get_mapping_values(model, "model") if is_mapping else get_pandas_values(model, "model")
    labels = list(model.keys())
    check_weights(values, lambda index: f"model[{labels[index[0]]!r}]")
    if not values.any():
        raise ValueError("model has no weight; give some label a positive one")
    return _compute_label_losses(values).take(_find_label_indices(observed, labels, "model"))


def _compute_row_losses(model: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Validate `model` and compute the losses, in blocks of rows that stay in cache."""
    losses, step = np.empty(len(indices)), max(_BLOCK_VALUES // model.shape[-1], 1)

    def process_block(start: int) -> bool:
        rows = slice(start, start + step)
        block = np.ascontiguousarray(model[rows], np.float64)
        entries, others = parts = np.empty((2, len(block)))
        if not split_rows(block, indices[rows], *PROBABILITIES, parts):
            return False
        losses[rows] = apply_elementwise(compute_log_loss, [entries, others])
        if losses[rows].max() == np.inf:
            with np.errstate(divide="ignore"):
                exact = np.log(entries + others) - np.log(entries)
            losses[rows] = np.where(losses[rows] == np.inf, exact, losses[rows])
        return True

    if model.ndim == 2 and all(map_parallel(process_block, range(0, len(indices), step))):
        return losses
    check_weights(model, _format_model_element)
    with np.errstate(over="ignore"):
        totals = np.atleast_2d(model).sum(1, np.float64)
    if model.ndim == 1 and PROBABILITIES.contains_totals(totals):
        return _compute_label_losses(model).take(indices)
    invalid = np.argmin(PROBABILITIES.contains_totals(totals))
    raise ValueError(
        f"{_format_model_element((invalid,)[: model.ndim - 1])} sums to {totals[invalid]:.6g}, "
        "not 1. Give each class a column, as in np.column_stack([1 - p, p]); for logits, use "
        "infobits.logits"
    )


def _compute_losses_from_probabilities(observed: Column, model: Any, classes: Any) -> np.ndarray:
    if classes is None and (is_pandas(model) or is_polars(model, "DataFrame")):
        classes = model.columns
    matrix = as_real_array(model, "model")
    if matrix.ndim not in (1, 2) or (matrix.ndim == 2 and len(matrix) != len(observed)):
        raise ValueError(
            f"model must hold a row of probabilities for each of the {len(observed)} observations, "
            f"or one row for all, but has shape {matrix.shape}"
        )
    width = matrix.shape[-1]
    if not width:
        raise ValueError("model has no columns; give it one for each class")
    labels = list(range(width)) if classes is None else list(classes)
    if len(labels) != width:
        raise ValueError(f"classes names {len(labels)} columns, but model has {width}")
    data = observed.data
    is_index = classes is None and isinstance(data, np.ndarray) and data.dtype.kind in "iu"
    if is_index and (indices := np.ascontiguousarray(data, np.intp)).view(np.uintp).max() < width:
        return _compute_row_losses(matrix, indices)  # a negative index would have looked huge
    indices = _find_label_indices(observed, labels, "classes")
    if indices.min() < 0:
        row = np.flatnonzero(indices < 0)[:1]
        raise ValueError(
            f"observed[{row[0]}] is {observed.get_labels(row)[0]!r}, which is not a column of "
            "model; name its columns in order with classes=, such as classes=estimator.classes_"
        )
    return _compute_row_losses(matrix, indices)


def _compute_losses_from_distribution(observed: Any, model: Any) -> np.ndarray:
    """Compute −log of a SciPy distribution's density or mass, with NaN for a missing value."""
    columns = read_columns(observed, "observed", False)
    n = get_common_length(columns)
    values = np.column_stack([c.data for c in columns]) if columns[1:] else columns[0].data
    with np.errstate(all="ignore"):
        logs = np.asarray(_compute_log_likelihood(model, values))
    if logs.size != n:
        raise ValueError(f"model gives {logs.size} densities for {n} rows; it must give one a row")
    logs, missing = logs.ravel(), np.isnan(values).reshape(n, -1).any(1)
    if (invalid := np.flatnonzero(np.isnan(logs) & ~missing)).size:
        raise ValueError(f"model gives NaN for observed[{invalid[0]}]; check its parameters")
    return np.where(missing, np.nan, -logs)


def _compute_log_likelihood(model: Any, values: np.ndarray) -> Any:
    kinds = {kind.__name__ for kind in type(model).__mro__}
    # SciPy's newer distributions have both methods, and its Dirichlet takes one sample a column.
    if "DiscreteDistribution" in kinds or not hasattr(model, "logpdf"):
        return model.logpmf(values)
    return model.logpdf(values.T if "dirichlet_frozen" in kinds else values)


def log_loss(
    observed: Any,
    model: Any,
    *,
    classes: Any = None,
    weights: Any = None,
    groups: Any = None,
    base: Base = 2,
) -> Estimate:
    """Estimate the mean of −log model(observed): the cross-entropy of the data under the model.

    Nothing is clipped, so an observation of probability 0 gives `inf`.

    Args:
        observed: One observation a row.
        model: A SciPy distribution; weights by label, in a dict, Counter or pandas Series; or
            probabilities, in a row for each observation, as from `predict_proba`, or one for all.
        classes: The label of each column of probabilities. The default is a frame's column names,
            or else 0, 1, 2, ….
        weights: A weight for each row. Integers are frequencies; others are relative.
        groups: A label for each row, for rows that are dependent within a group. By default
            autocorrelation of the losses is detected; False declares the rows independent.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

    Returns:
        The mean loss, with a Student interval.

    Raises:
        ValueError: `model` has the wrong shape or invalid probabilities, or lacks a class.
        TypeError: `observed` or `model` is not of a supported form.

    Examples:
        >>> print(log_loss(["b", "a"], [[0.5, 0.5], [0.75, 0.25]], classes=["b", "a"]).value)
        1.5
    """
    unit = get_nats_per_unit(base)
    is_distribution = hasattr(model, "logpdf") or hasattr(model, "logpmf")
    is_labeled = isinstance(model, Mapping) or is_pandas(model, "Series")
    if classes is not None and (is_distribution or is_labeled):
        raise ValueError("classes names the columns of an array of probabilities; omit it")
    if is_distribution:
        losses = _compute_losses_from_distribution(observed, model)
    else:
        column, *others = read_columns(observed, "observed", True)
        if others:  # tuples are labels here
            rows = zip(*(to_python_objects(part.data) for part in [column, *others]), strict=True)
            column = Column(np.fromiter(rows, object), "observed", False)
        if not len(column):
            raise ValueError("observed has no rows")
        if is_labeled:
            losses = _compute_losses_from_weights(column, model)
        else:
            losses = _compute_losses_from_probabilities(column, model, classes)
    sample = select_rows([[Column(losses, "loss", True)]], [], len(losses), weights, groups)
    if not sample.n:
        raise ValueError("observed has no rows with a value")
    return convert_unit(_estimate_mean_loss(sample, -math.inf if is_distribution else 0.0), unit)


def _estimate_mean_loss(sample: Sample, floor: float) -> Estimate:
    losses, weights, size = sample.columns[0].data, sample.weights, float(sample.n)
    with np.errstate(invalid="ignore"):
        value, variance = compute_moments(losses)
    if not math.isfinite(value):
        value = float(losses[np.isinf(losses)].max())
        reason = "rules out" if value > 0 else "has an infinite density at"
        note = f"the model {reason} {np.count_nonzero(losses == value):,} of the rows"
        return Estimate(value, math.inf, (value, value), "mean", sample.n, (*sample.notes, note))
    if weights is not None:
        value = sum_products(weights, losses) / float(weights.sum())
        variance = compute_weighted_variance(losses, weights)
        losses = (losses - value) * (weights / weights.mean())
        size = size if are_counts(weights) else float(weights.sum() ** 2 / (weights**2).sum())
    sample = sample if sample.groups else resolve_dependence(sample)
    stderr = margin = math.inf
    if size > 1 and not (sample.groups and sample.groups.size < 2):
        stderr = math.sqrt(variance / (size - 1) + compute_excess_variance(losses, sample.groups))
        margin = float(special.stdtrit(size - 1, 0.975)) * stderr
    interval = max(value - margin, floor), value + margin
    return Estimate(value + 0.0, stderr, interval, "mean", sample.n, sample.notes)
