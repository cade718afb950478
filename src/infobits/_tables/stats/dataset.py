"""A table prepared for `profile` or `select`: its columns, weights and dependent rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.column_names import resolve_column_name
from ..._estimation.common.autocorrelation import (
    compute_block_length,
    estimate_autocorrelation_time,
)
from ..._estimation.discrete.clustered import MAX_CLUSTERS, assign_clusters
from ..io.table import Table
from .accumulators import RowDesign
from .columns import ColumnStats, collect_parse_notes, count_values
from .encoders import BlockEncoder
from .row_runs import RowRuns, find_sort_keys, is_explained_by_sorting
from .weights import RowWeights, read_weights

type ColumnPair = tuple[ColumnStats, ColumnStats]


@dataclass
class Dataset:
    """The columns of a table over the rows that have the target, without groups and weights."""

    table: Table
    columns: dict[str, ColumnStats]
    row_count: int
    rows_left_out: int
    design: RowDesign
    """The design that the weights and groups give."""
    runs: RowRuns
    block_designs: dict[ColumnStats, RowDesign] = field(default_factory=dict)
    """The design of each column that is autocorrelated along with the target."""

    def get_design(self, *columns: ColumnStats) -> RowDesign:
        """Return the design under which `columns` are compared with the target."""
        return next(filter(None, map(self.block_designs.get, columns)), self.design)

    @cached_property
    def _run_keys(self) -> dict[str, np.ndarray]:
        """The sampled keys of each column, unless it crosses its median as shuffled rows do."""
        keys, names = self.runs.to_arrays()[0], self.runs.names
        values = keys.view(np.float64)
        subset = np.sort(values[:, :: values.shape[1] // 64 | 1])
        is_above = values > subset[:, subset.shape[1] // 2, None]
        crossings = np.count_nonzero(is_above[:, 1:] != is_above[:, :-1], axis=1)
        max_crossings = 0.42 * values.shape[1]  # shuffled rows cross at half of the steps
        return {x: keys[k] for k, x in enumerate(names) if crossings[k] < max_crossings}

    def tracks_row_order(self, column: ColumnStats) -> bool:
        """Test whether adjacent rows differ in label or quartile far less than shuffled rows do."""
        if column.name not in self._run_keys:
            return False
        bins = column.value_bins
        groups = bins.compute_groups(4) if bins.ordered else bins.key_bins
        codes = groups[bins.index.encode_words(self._run_keys[column.name])]
        change_count = np.count_nonzero(codes[1:] != codes[:-1])
        if 4 * change_count >= len(codes):
            return False
        fractions = np.bincount(groups, bins.sizes) / self.row_count
        expected_count = (1 - fractions @ fractions) * (len(codes) - 1)
        return bool(expected_count >= 12 and 4 * change_count < expected_count)

    def find_block_designs(self, pairs: Sequence[ColumnPair]) -> dict[ColumnPair, RowDesign]:
        """Return a design in blocks of consecutive rows for each pair that is autocorrelated."""
        weights, row_count = self.design.weights, self.runs.row_count
        if self.design.clusters or (weights and weights.are_counts and weights.maximum > 1):
            return {}
        # A pair is autocorrelated only if both columns are, so most tables need no other series.
        leading = self.runs.to_series(names={first.name for first, _ in pairs})
        if not any(series.has_serial_structure() for series in leading.values()):
            return {}
        series = self.runs.to_series()
        sort_keys = [series[name] for name in find_sort_keys(self.runs.fields, series)]
        serial_names = {x for x in leading if not is_explained_by_sorting(series[x], sort_keys)}
        times = {
            (first, second): time
            for first, second in pairs
            if first.name in serial_names
            and (time := estimate_autocorrelation_time(series[first.name], series[second.name])) > 1
        }
        if not times:
            return {}
        # Pointwise information stays correlated for longer than the ranks that give these times.
        min_length = compute_block_length(2 * max(times.values()), row_count)
        block_count = min(row_count // min_length, MAX_CLUSTERS)
        anchor = next(iter(times))[0].entropy_bins
        blocks = BlockEncoder(anchor, row_count / block_count, block_count)
        return dict.fromkeys(times, RowDesign(weights, blocks, block_count))

    def detect_autocorrelation(self, target: ColumnStats) -> None:
        """Find the columns whose rows are not independent samples of their relation to `target`."""
        pairs = [(target, x) for x in self.columns.values() if not (x is target or x.is_constant)]
        self.block_designs = {x: y for (_, x), y in self.find_block_designs(pairs).items()}
        if designs := list(self.block_designs.values()):
            self.table.notes.append(
                f"{target.name} and {len(designs):,} other column(s) are autocorrelated: their "
                f"errors and p-values come from {designs[0].group_count} blocks of consecutive rows"
            )


def _build_group_design(table: Table, groups: ColumnStats, weights: RowWeights | None) -> RowDesign:
    counts = groups.value_counts
    is_used = counts.counts > 0
    group_count = int(is_used.sum())
    if group_count < 2:
        raise ValueError(f"groups {groups.name!r} must have at least 2 distinct values; it has 1")
    clusters = assign_clusters(group_count)[is_used.cumsum() - 1]
    described = "groups" if counts.shift else f"{group_count:,} groups"
    table.notes.append(f"errors and p-values allow for the {described} in {groups.name}")
    if counts.missing_count:
        table.notes.append(f"{counts.missing_count:,} row(s) without {groups.name} form one group")
    return RowDesign(weights, groups.value_bins.merge_bins(clusters), group_count)


def resolve_roles(table: Table, **roles: Sequence[object]) -> dict[str, list[str]]:
    """Resolve the column names given for each role, and check that none has two roles."""
    resolved: dict[str, list[str]] = {}
    role_by_name: dict[str, str] = {}
    for role, names in roles.items():
        columns = (table.find_column(name, role) for name in names if name is not None)
        resolved[role] = list(dict.fromkeys(columns))
        for name in resolved[role]:
            if (other := role_by_name.setdefault(name, role)) != role:
                raise ValueError(
                    f"{other} and {role} must be different columns; both name {name!r}"
                )
    return resolved


def prepare_dataset(table: Table, roles: dict[str, list[str]]) -> Dataset:
    """Count every column's values. `roles` may name a "target", "groups" and "weights"."""
    target, groups, weights_name = (
        next(iter(roles[role]), None) for role in ("target", "groups", "weights")
    )
    weights = None if weights_name is None else read_weights(table, weights_name)
    rows_left_out = 0
    if target is not None:
        counts = count_values(table, [target], weights)[target]
        if counts.row_count and counts.missing_count == counts.row_count:
            raise ValueError(f"target {target!r} has no values")
        rows_left_out = counts.missing_count
        table.required_field = table.fields[target] if rows_left_out else None
    names = [name for name in table.fields if name != weights_name]
    if not set(names) - {groups}:
        raise ValueError(f"{table.title} has no columns besides its groups and weights")
    runs: list[Any] = [RowRuns([table.fields[name] for name in names])]
    declared = {
        resolve_column_name(x, list(table.dtypes), "kinds") for x in table.options.kinds or ()
    }
    columns = {
        name: ColumnStats(counts, collect_parse_notes(table, counts), name in declared)
        for name, counts in count_values(table, names, weights, runs).items()
    }
    if (fields := [table.fields[name] for name in names]) != runs[0].fields:  # now read as labels
        runs = list(table.scan_batches([RowRuns(fields)], "Counting values"))
    row_count = columns[names[0]].row_count
    if not row_count:
        raise ValueError(f"{table.title} has no rows")
    if weights:
        meaning = "counts of rows" if weights.are_counts else "relative weights"
        table.notes.append(f"{weights_name} holds {meaning}")
    design = RowDesign(weights)
    if groups is not None:
        design = _build_group_design(table, columns.pop(groups), weights)
    dataset = Dataset(table, columns, row_count, rows_left_out, design, runs[0])
    if target is not None:
        dataset.detect_autocorrelation(columns[target])
    return dataset
