"""The information of single columns about a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.threads import map_parallel
from ..._estimation.discrete.contingency import Contingency
from .accumulators import RowDesign, TableSpec, count_tables
from .bin_search import NO_INFORMATION, Binnings, Score, SearchResult, search_binnings
from .binning import build_nested_groups
from .columns import MAX_UNBINNED_VALUES, ColumnStats
from .dataset import Dataset
from .encoders import Bins

_MAX_INTEGER_CLASSES = 4096
_MAX_CLUSTERED_CELLS = 8192
_MAX_SHOWN_CLASSES = 6


@dataclass
class Target:
    """The column to explain, with the bins of its entropy."""

    column: ColumnStats
    bins: Bins
    is_categorical: bool
    """Whether its values are classes: labels, or numbers whose order explains little."""

    @cached_property
    def entropy(self) -> float:
        """The entropy of `bins`, in nats."""
        return self.bins.compute_entropy()

    def get_max_information(self, column: ColumnStats) -> float:
        """Return the target's entropy, as a limit on information unless both columns are labels."""
        if self.bins.exact and self.binnings.prefers_finest and column.has_few_values:
            return math.inf
        return self.entropy + self.bins.exact * self.bins.count / (2 * self.column.row_count)

    @cached_property
    def class_groups(self) -> np.ndarray:
        """The class of each of `bins` in a breakdown: one of the commonest, or a quartile."""
        is_continuous = self.bins.ordered and self.bins.count > _MAX_SHOWN_CLASSES
        return self.bins.compute_groups(4 if is_continuous else _MAX_SHOWN_CLASSES)

    @cached_property
    def binnings(self) -> Binnings:
        """The groupings of `bins` that a search tries."""
        return Binnings.from_bins(self.bins, factor=4)


class Marginal(NamedTuple):
    """A column's information about the target on its own."""

    score: Score
    bins: Bins
    table: Contingency
    """The counts of `bins` against the target's bins."""
    bin_count: int
    """The number of bins behind the score."""
    design_effect: float
    order_share: float = 0.0
    """For an ID, the fraction of the target's entropy that its order explains."""


def _may_hold_classes(column: ColumnStats) -> bool:
    """Test whether a numeric target with too many values to count as such may be class labels."""
    values = column.value_bins
    max_count = min(0.6 * column.present_count, _MAX_INTEGER_CLASSES)
    if column.has_declared_kind or not (column.value_counts.is_integer and values.exact):
        return False
    if values is column.entropy_bins or values.count > max_count:
        return False
    # The counts of a measurement vary smoothly, and peak inside its range.
    logs = np.log1p(values.sizes[:-1])
    is_smooth = np.square(np.diff(logs)).mean() < 0.4 * logs.var()
    return not (is_smooth and 0 < logs.argmax() < values.count - 1)


def get_scoring_bins(column: ColumnStats, target: Bins, design: RowDesign) -> Bins:
    """Return the finest bins in which `column` is counted against `target`."""
    bins = column.finest_bins
    if column.is_id and (column.value_counts.missing_count or not bins.ordered):
        return bins.coarsen_to(1)  # an ID can inform only by being missing
    if design.clusters and bins.ordered:
        return bins.coarsen_to(max(_MAX_CLUSTERED_CELLS // target.size, MAX_UNBINNED_VALUES))
    return bins


def _resolve_target(column: ColumnStats, results: Sequence[SearchResult], y: Binnings) -> Target:
    """Decide from the columns' evidence whether a numeric target holds classes."""
    uses_values = y.is_finest_speculative and any(x.target_level == 0 for x in results)
    bins = column.value_bins if uses_values else column.entropy_bins
    if not bins.ordered or (bins.exact and bins.count <= 5):
        return Target(column, bins, is_categorical=True)
    evidence = [x.target_evidence for x in results if x.score.value and x.target_evidence[1:]]
    best, binned = sum(map(max, evidence)), sum(max(x[1:]) for x in evidence)
    return Target(column, bins, is_categorical=bins.exact and binned < best / 2)


def _discount_id(column: ColumnStats, marginal: Marginal, target: Target) -> Marginal:
    """Decide whether a row counter is an ID, and give a complete ID no information."""
    share = marginal.score.value / target.entropy if marginal.score.value else 0.0
    # A counter that separates the classes shows only that the rows are sorted by class.
    reveals_sorting = target.is_categorical and share > 0.8
    if column.may_be_id and (reveals_sorting or not share):
        column.is_id = True
    if column.is_id and not column.value_counts.missing_count:
        return marginal._replace(score=NO_INFORMATION, order_share=min(share, 1.0))
    return marginal


def score_marginals(
    dataset: Dataset, target_column: ColumnStats, columns: Sequence[ColumnStats]
) -> tuple[Target, dict[ColumnStats, Marginal]]:
    """Score each of `columns` against the target, in one pass over the table."""
    counted = target_column.entropy_bins
    y = Binnings.from_bins(counted, factor=4)
    if counted.ordered and _may_hold_classes(target_column):
        counted = target_column.value_bins
        groups = build_nested_groups(counted.sizes, target_column.max_entropy_bins, 4, 2)
        y = Binnings(groups, exact=True, prefers_finest=False, is_finest_speculative=True)
    designs = {column: dataset.get_design(column) for column in columns}
    all_bins = [get_scoring_bins(x, target_column.entropy_bins, designs[x]) for x in columns]
    specs = [
        TableSpec(bins, counted, designs[x]) for x, bins in zip(columns, all_bins, strict=True)
    ]
    tables = count_tables(dataset.table, specs, "Counting")

    def search_column(index: int) -> SearchResult:
        return search_binnings(tables[index], Binnings.from_bins(all_bins[index]), y)

    cell_count = max((bins.count for bins in all_bins), default=0) * counted.count
    # Clustered tables are searched with NumPy, whose short calls would only contend for the GIL.
    size = dataset.row_count if any(x.clusters for x in designs.values()) else 8 * cell_count
    results = map_parallel(search_column, range(len(columns)), size)
    target = _resolve_target(target_column, results, y)
    marginals = {}
    for column, bins, counts, result in zip(columns, all_bins, tables, results, strict=True):
        table = counts.pool_clusters()
        if target.bins is not counted:
            table = table.merge_bins(np.arange(bins.size), y.groups[1])
        score = result.score.clip_to(target.get_max_information(column))
        marginal = Marginal(score, bins, table, result.bin_count, result.design_effect)
        marginals[column] = _discount_id(column, marginal, target) if column.is_unique else marginal
    return target, marginals
