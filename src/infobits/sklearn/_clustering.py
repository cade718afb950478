"""Scores of agreement between two clusterings. scikit-learn itself is not needed to run them."""

import warnings
from typing import Any

import numpy as np

from .._estimation.common.columns import Column, has_floats
from .._estimation.common.samples import get_common_length
from .._estimation.discrete.cells import WeightedCounts, count_cells
from .._estimation.discrete.contingency import Contingency
from .._estimation.discrete.entropy import compute_entropy_value
from .._measures.joint import AVERAGES, mutual_information
from ._scores import read_single_column


def _is_continuous(column: Column) -> bool:
    if not has_floats(column.data):
        return False
    values = np.asarray(column.data)
    if values.dtype == object:
        values = np.array([value for value in values if isinstance(value, float | np.floating)])
    return bool((np.floor(values) < values).any())


def _count_label_pairs(labels_true: Any, labels_pred: Any, stacklevel: int) -> Contingency | None:
    """Return the contingency table of two labelings, unless they are empty."""
    x = read_single_column(labels_true, "labels_true", True)
    y = read_single_column(labels_pred, "labels_pred", True)
    if names := [column.name for column in (x, y) if _is_continuous(column)]:
        warnings.warn(
            f"Clustering metrics expects discrete values but received continuous values for "
            f"{' and '.join(names)}; each distinct value counts as a cluster. For continuous "
            "data, use infobits.estimate.mutual_information",
            UserWarning,
            stacklevel,
        )
    return count_cells(x.codes, y.codes, None) if get_common_length([x, y]) else None


def mutual_info_score(labels_true: Any, labels_pred: Any, *, contingency: Any = None) -> float:
    """Compute the observed mutual information between two labelings, in nats.

    Args:
        labels_true: The cluster of each row. Continuous values give a `UserWarning`.
        labels_pred: The cluster of each row in the other labeling.
        contingency: A dense or sparse table of counts. If it is given, the labels are not read.

    Returns:
        The plug-in mutual information.

    Raises:
        ValueError: The labelings are not 1-D or differ in length, or a count is negative.

    Examples:
        >>> mutual_info_score([0, 0, 1, 1], ["a", "a", "b", "b"])
        0.693147180560
    """
    if contingency is not None:
        return float(mutual_information(contingency, normalize=True, base="e"))
    table = _count_label_pairs(labels_true, labels_pred, stacklevel=3)
    return table.plugin if table else 0.0


def _normalize_information(
    labels_true: Any, labels_pred: Any, average_method: str, adjust: bool
) -> float:
    if average_method not in AVERAGES:
        raise ValueError(
            f"average_method must be one of {', '.join(AVERAGES)}; not {average_method!r}"
        )
    table = _count_label_pairs(labels_true, labels_pred, stacklevel=4)
    if not table:
        return 1.0
    margins = [WeightedCounts(np.bincount(x, table.masses)).drop_empty() for x in table.cells[1:]]
    min_count, max_count = sorted(len(margin.masses) for margin in margins)
    if min_count == len(table.masses):  # the same clusters under other names
        return 1.0
    if min_count == 1 or (adjust and max_count == table.masses.sum()):
        return 0.0  # no shuffle would change the information
    entropies = (np.array(compute_entropy_value(margin, "plugin")) for margin in margins)
    null_mean = table.compute_exact_null_mean() if adjust else 0.0
    average = float(AVERAGES[average_method](*entropies))
    return min((table.plugin - null_mean) / (average - null_mean), 1.0)


def normalized_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic"
) -> float:
    """Compute `mutual_info_score` divided by an average of the two entropies.

    Args:
        labels_true: The cluster of each row. Continuous values give a `UserWarning`.
        labels_pred: The cluster of each row in the other labeling.
        average_method: "arithmetic", "geometric", "min" or "max".

    Returns:
        A score from 0 to 1.

    Raises:
        ValueError: The labelings are not 1-D or differ in length, or `average_method` is unknown.

    Examples:
        >>> normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 2, 3], average_method="max")
        0.5
    """
    return _normalize_information(labels_true, labels_pred, average_method, adjust=False)


def adjusted_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic"
) -> float:
    """Compute `normalized_mutual_info_score`, rescaled so that shuffled labels average 0.

    Args:
        labels_true: The cluster of each row. Continuous values give a `UserWarning`.
        labels_pred: The cluster of each row in the other labeling.
        average_method: "arithmetic", "geometric", "min" or "max".

    Returns:
        A score of at most 1, which is negative for less agreement than chance gives.

    Raises:
        ValueError: The labelings are not 1-D or differ in length, or `average_method` is unknown.

    Examples:
        >>> adjusted_mutual_info_score([0, 0, 1, 1], [0, 1, 2, 3])
        0.0
    """
    return _normalize_information(labels_true, labels_pred, average_method, adjust=True)
