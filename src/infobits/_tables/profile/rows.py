"""The rows of a profile: each column's description, score and notes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..stats.bin_search import Score
from ..stats.columns import ColumnStats
from ..stats.encoders import Bins
from ..stats.marginals import Marginal, Target
from .report import ColumnProfile

_LEAKAGE_SHARE = 0.9
_MISSINGNESS_LEAKAGE_SHARE = 0.5


def describe_column(
    column: ColumnStats,
    unit: float,
    notes: Sequence[str] = (),
    bins: Bins | None = None,
    **fields: Any,
) -> ColumnProfile:
    """Build the row of `column`, with the entropy of `bins` and any more `fields`."""
    bins, missing_count = bins or column.entropy_bins, column.row_count - column.present_count
    entropy = bins.compute_entropy()
    if column.is_id and not bins.ordered and not bins.exact:  # exact, though labels were merged
        missing_term = missing_count * math.log(max(missing_count, 1))
        entropy = math.log(column.row_count) - missing_term / column.row_count
    return ColumnProfile(
        name=column.name,
        kind=column.kind,
        levels=column.levels,
        missing=float(bins.masses[-1] / bins.masses.sum()) if missing_count else 0.0,
        entropy=entropy / unit,
        bins=bins.count if bins.ordered and not bins.exact else None,
        notes=(*column.collect_notes(), *notes),
        **fields,
    )


def describe_target(target: Target, unit: float) -> ColumnProfile:
    """Build the row of the target."""
    is_reinterpreted = target.is_categorical and target.bins is not target.column.entropy_bins
    notes = ["its integers act as class labels, so they are not binned"] * is_reinterpreted
    return describe_column(target.column, unit, notes, target.bins)


def compute_share(score: Score, target: Target) -> float:
    """Return the fraction of the target's entropy that `score` explains."""
    return min(score.value / target.entropy, 1.0) if score.value else 0.0


def is_likely_leak(marginal: Marginal, target: Target) -> bool:
    """Test whether a column nearly determines the target, or its missingness reveals half."""
    share = compute_share(marginal.score, target)
    if share >= _LEAKAGE_SHARE or share < _MISSINGNESS_LEAKAGE_SHARE or not marginal.bins.sizes[-1]:
        return share >= _LEAKAGE_SHARE
    table, is_missing = marginal.table, np.arange(marginal.bins.size) // marginal.bins.count
    information = table.merge_bins(is_missing, np.arange(table.shape[2])).information
    return information >= _MISSINGNESS_LEAKAGE_SHARE * target.entropy
