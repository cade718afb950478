"""Numeric features of a variable with any number of columns, for the learned estimators.

A feature matrix is float32 with one feature a row. No feature depends on another variable, so
computing it from all rows leaks nothing into a held-out fold.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from ..._core.threads import map_parallel
from ..common.columns import Column
from .scaling import compute_normal_scores
from .whitening import whiten_rows

_MAX_INDICATORS = 2048


def standardize_rows(features: np.ndarray) -> np.ndarray:
    """Give each row mean 0 and variance 1, in place. A constant row becomes 0."""
    if not features.size:
        return features
    features -= features.mean(1, keepdims=True)
    deviations = np.sqrt(np.einsum("ij,ij->i", features, features) / features.shape[1])
    features *= ((deviations > 1e-6) / np.maximum(deviations, 1e-6))[:, None]
    return features


def scale_robustly(column: Column) -> np.ndarray:
    """Center on the median and divide by a quantile spread, which is 1 for a standard normal."""
    finite = column.sorted_values
    if np.isinf(finite[0]) or np.isinf(finite[-1]):
        finite = finite[np.isfinite(finite)] if np.isfinite(finite).any() else np.array([-1.0, 1.0])
    count = len(finite)
    low, median, high = finite[[count * 4 // 25, count // 2, count - 1 - count * 4 // 25]] / 2
    spread = (high - low) / 2 or (finite[-1] / 2 - finite[0] / 2) / 4 or 1.0
    with np.errstate(over="ignore"):
        return np.clip((column.data / 2 - median) / spread, -1e15, 1e15)


def compute_cosines(scores: np.ndarray, order: int) -> np.ndarray:
    """Return cos(jπu) for j = 1 to `order`, with u near the uniform rank of normal `scores`.

    The result has shape (order, features, rows).
    """
    cosines = np.empty((order, *scores.shape), np.float32)
    # tanh(0.85 z) is within 0.02 of 2 Φ(z) − 1, and much faster.
    np.sin(np.tanh(scores * np.float32(0.85)) * np.float32(-np.pi / 2), out=cosines[0])
    doubled = 2 * cosines[0]
    for j in range(1, order):
        np.multiply(doubled, cosines[j - 1], out=cosines[j])
        cosines[j] -= cosines[j - 2] if j > 1 else 1
    return cosines


def rank_normalize(values: np.ndarray) -> np.ndarray:
    """Return the normal scores of one derived feature."""
    return compute_normal_scores(Column(values, "", True)).astype(np.float32)


class Features:
    """The features of one variable, with its rows in the order `rows`.

    Attributes:
        scores: The normal scores of the numeric columns, then the indicators of the labels.
        values: The same features, with robustly scaled values in place of normal scores.
        numeric_count: How many of them come from numeric columns.
        column_indices: The column that each of them comes from.
        design_effect: How many rows are worth one independent row, for significance thresholds.
        radius: The normal score of the distance from the median, if two or more columns are
            numeric. It carries the common scale of a heavy-tailed vector.
    """

    def __init__(
        self, columns: Sequence[Column], rows: np.ndarray, design_effect: float = 1.0
    ) -> None:
        self.design_effect = design_effect
        numeric = [i for i, column in enumerate(columns) if column.continuous]
        labels = [i for i, column in enumerate(columns) if not column.continuous]
        max_count = max(_MAX_INDICATORS // max(len(labels), 2), 2)
        indicators = [columns[i].make_indicators(max_count) for i in labels]
        label_indices = np.repeat(labels, [len(part) for part in indicators])
        self.column_indices = np.concatenate([numeric, label_indices]).astype(np.intp)
        self.numeric_count = count = len(numeric)
        shape = (len(self.column_indices), len(rows))
        self.scores, self.values = np.empty(shape, np.float32), np.empty(shape, np.float32)

        def fill_feature(index: int) -> None:
            column = columns[numeric[index]]
            self.scores[index] = compute_normal_scores(column).take(rows)
            self.values[index] = scale_robustly(column).take(rows)

        map_parallel(fill_feature, range(count), 4 * len(rows))
        if indicators:
            self.scores[count:] = self.values[count:] = np.concatenate(indicators).take(rows, 1)
        values = self.values[:count]
        self.radius = self.scores[:0]
        if count > 1:
            self.radius = rank_normalize(np.einsum("ij,ij->j", values, values))[None]
        values *= np.float32(1 / 3)
        np.arcsinh(values, out=values)
        standardize_rows(self.scores)
        standardize_rows(self.values)

    @cached_property
    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """The result of `whiten_rows` for the scores."""
        return whiten_rows(self.scores)

    def expand_features(self, indices: np.ndarray, order: int) -> np.ndarray:
        """Return the scores at `indices`, and the higher cosines of the numeric ones."""
        numeric = self.scores[indices[indices < self.numeric_count]]
        return np.concatenate([self.scores[indices], expand_scores(numeric, order)])


def expand_scores(scores: np.ndarray, order: int) -> np.ndarray:
    """Return the standardized cosines 2 to `order` of normal `scores`, one a row."""
    return standardize_rows(np.concatenate(compute_cosines(scores, order)[1:]))


def compute_critical_value(test_count: float, level: float = 0.02) -> float:
    """Return the two-sided Bonferroni threshold for standard normal statistics."""
    return -float(special.ndtri(level / 2 / max(test_count, 1)))
