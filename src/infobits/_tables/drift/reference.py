"""Summarize a reference table: everything that a comparison needs of it, and nothing else."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..io.batches import Field
from ..io.dataframes import DATE, LABEL, NUMBER
from ..io.table import Table
from ..stats.columns import collect_parse_notes, count_values
from ..stats.row_runs import RowRuns
from ..stats.value_counts import ValueCounts
from .accumulators import Histogram, TableSummary
from .autocorrelation import RowOrder, SampledRowOrder, get_run_keys
from .cells import choose_duration
from .groups import estimate_group_correlation
from .label_bins import LabelBins, build_label_bins, build_level_bins, make_level_bins
from .layout import TableLayout
from .numeric_bins import NumericBins, build_numeric_bins
from .roles import Design, Roles, resolve_design
from .row_sample import RowSample
from .sampled_column import SampledColumn
from .sequences import is_sequential

MAX_BINS = 1000
_MAX_SEGMENTED_BINS = 100
_MAX_RARE_FRACTION = 0.001  # with more labels seen only once, new ones are ordinary
_NO_LEVELS = make_level_bins([])

type BinSpec = int | Mapping[str, int | Sequence[float]] | None


@dataclass(eq=False)
class ReferenceColumn:
    """One column of the reference.

    Attributes:
        column: Its name, kind and parse format.
        bins: The bins in which both tables are counted.
        counts: Rows, or sums of weights, with shape (cells, bins).
        squares: Sums of squared weights, if weights are relative.
        summaries: The minimum, median and maximum of each segment, for numbers and dates.
        peaks: For each bin, the fraction of values that equal its most frequent value.
        is_discrete: Whether numbers repeat as a matter of course.
        is_sequential: Whether numbers or dates count rows or time.
        rare_fraction: The fraction of labels that were seen only once, which estimates how often
            an unseen one occurs (Good, Biometrika 40, 1953).
        group_correlation: How similar the rows of one group are, from 0 to 1.
        bin_effects: The variance inflation of each bin from groups.
        levels: The rank or label level of each sampled row.
        level_bins: The label of each level.
        notes: Notes on reading it.
    """

    column: Field
    bins: NumericBins | LabelBins
    counts: np.ndarray
    squares: np.ndarray | None = None
    summaries: np.ndarray | None = None
    peaks: np.ndarray | None = None
    is_discrete: bool = False
    is_sequential: bool = False
    rare_fraction: float = 0.0
    group_correlation: float = 0.0
    bin_effects: np.ndarray | None = None
    levels: np.ndarray | None = None
    level_bins: LabelBins = _NO_LEVELS
    notes: Sequence[str] = ()

    @property
    def has_closed_labels(self) -> bool:
        """Whether the reference holds nearly all labels that occur, each in a bin of its own."""
        is_exact = isinstance(self.bins, LabelBins) and self.bins.is_exact
        return is_exact and self.rare_fraction <= _MAX_RARE_FRACTION

    def get_order_bins(self) -> NumericBins | LabelBins:
        """Return the bins in which autocorrelation is measured."""
        return self.bins if isinstance(self.bins, NumericBins) else self.level_bins

    def regroup_bins(self, bins: LabelBins, targets: np.ndarray) -> ReferenceColumn:
        """Return the column in new `bins`, given the new index of each old bin."""

        def sum_bins(counts: np.ndarray) -> np.ndarray:
            return np.array([np.bincount(targets, row, bins.bin_count) for row in counts])

        squares = None if self.squares is None else sum_bins(self.squares)
        effects = None
        if self.bin_effects is not None:
            np.maximum.at(effects := np.zeros(bins.bin_count), targets, self.bin_effects)
        counts = sum_bins(self.counts)
        return replace(self, bins=bins, counts=counts, squares=squares, bin_effects=effects)


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceSummary:
    """The contents of a baseline.

    Attributes:
        columns: The compared columns, by name.
        layout: Its cells, groups and sampled rows.
        roles: The columns that were named by `time`, `by`, `groups` and `weights`.
        notes: Notes on reading the table.
        row_order: The autocorrelation of its rows.
        kinds: The `kinds` option, by column name.
        text_formats: The parse format of each text column that only one format can read.
        alternatives: If its text is ambiguous, the summary under each reading that the current
            table could decide on, after the parse formats of the columns which that decides.
        title: The table's name in reports. It is not stored.
    """

    columns: dict[str, ReferenceColumn]
    layout: TableLayout
    roles: Roles = field(default_factory=Roles)
    notes: Sequence[str] = ()
    row_order: RowOrder | SampledRowOrder = field(default_factory=RowOrder)
    kinds: Mapping[str, str] = field(default_factory=dict)
    text_formats: Mapping[str, str] = field(default_factory=dict)
    alternatives: Sequence[tuple[Mapping[str, str], ReferenceSummary]] = ()
    title: str = "a baseline"

    @property
    def has_sample(self) -> bool:
        """Whether it has sampled rows, as all but a baseline of format version 1 do."""
        return bool(len(self.layout.sample_cells))


def _validate_bin_count(bins: Any) -> int:
    if not hasattr(bins, "__index__") or not 2 <= operator.index(bins) <= MAX_BINS:
        raise ValueError(
            f"bins must be a count from 2 to {MAX_BINS}, or edges by column; got {bins!r}"
        )
    return operator.index(bins)


def _validate_edges(edges: Any, column: Field) -> np.ndarray:
    try:
        if column.kind == DATE:
            values = np.asarray(edges, "datetime64[us]").astype(np.int64) / 1e6
        else:
            values = np.asarray(edges, np.float64)
    except TypeError, ValueError:
        values = np.array(np.nan)
    is_valid = values.ndim == 1 and 0 < len(values) <= MAX_BINS and not np.isnan(values).any()
    if not is_valid or not (values[1:] > values[:-1]).all():
        raise ValueError(
            f"the edges for {column.name!r} must be increasing {column.kind}s; got {edges!r}"
        )
    return values[np.isfinite(values)]


def _resolve_bins(table: Table, bins: BinSpec) -> dict[str, int | np.ndarray]:
    """Return the bin count or the edges of each column for which `bins` sets them."""
    if not isinstance(bins, Mapping):
        return {} if bins is None else dict.fromkeys(table.fields, _validate_bin_count(bins))
    resolved: dict[str, int | np.ndarray] = {}
    for key, value in bins.items():
        column = table.fields[table.find_column(key, "bins for")]
        if column.kind not in (NUMBER, DATE):
            raise ValueError(f"bins for {column.name!r}: it holds neither numbers nor dates")
        is_edges = hasattr(value, "__len__")
        resolved[column.name] = (
            _validate_edges(value, column) if is_edges else _validate_bin_count(value)
        )
    return resolved


def _count_distinct_values(table: Table, design: Design) -> TableSummary:
    """Make the first scan, which also samples rows if the table is not divided into cells."""
    weights = None if design.has_relative_weights else design.weights
    fields = [x for x in table.fields.values() if not weights or x.name not in weights.names]
    summary = TableSummary(
        Design(weights=weights),
        value_counts={column.name: ValueCounts(column, weights=weights) for column in fields},
        sample=None if design.needs_histograms else RowSample(design.select_compared_fields(table)),
        runs=RowRuns(fields),
    ).scan_table(table, "Counting values")
    large = [
        name
        for name, counts in summary.value_counts.items()
        if counts.column.kind == NUMBER
        and max(counts.high, -counts.low) >= 2**53
        and not table.dtypes[name].is_float()
        and name not in design.names
    ]
    # Integers that collide as float64 become labels.
    if large and any(x.column.kind == LABEL for x in count_values(table, large).values()):
        return _count_distinct_values(table, design)
    return summary


def _choose_every(design: Design, value_counts: Mapping[str, ValueCounts]) -> Design:
    if design.time is None:
        return design
    times = value_counts[design.time.name]
    if times.missing_count == times.row_count:
        raise ValueError(f"time {design.time.name!r} has no values in the reference")
    every = design.every or choose_duration(design.time, times.high - times.low)
    return replace(design, every=every)


def _bin_column(
    table: Table, design: Design, name: str, first: TableSummary, spec: int | np.ndarray | None
) -> ReferenceColumn:
    """Choose a column's bins from the `first` scan, and count the whole table in them."""
    value_counts, peaks = first.value_counts[name], None
    bins: NumericBins | LabelBins
    if value_counts.column.kind == LABEL:
        max_bins = 64 if design.time else 256 if design.groups else 1024
        bins, key_bins = build_label_bins(value_counts, max_bins * design.needs_histograms)
        counts = np.bincount(key_bins, value_counts.counts, bins.bin_count)
    else:  # each segment may cover only part of the range
        segment_count = math.prod(len(first.value_counts[x.name].keys) - 1 for x in design.by)
        max_bins = min(10 + 10 * max(segment_count, 1), _MAX_SEGMENTED_BINS)
        bins, counts, modes = build_numeric_bins(value_counts, table.dtypes[name], spec, max_bins)
        peaks = modes / max(value_counts.row_count - value_counts.missing_count, 1)
    notes = collect_parse_notes(table, value_counts)
    return ReferenceColumn(value_counts.column, bins, counts[None], peaks=peaks, notes=notes)


def _add_cell_counts(column: ReferenceColumn, histogram: Histogram) -> None:
    column.counts, column.squares = histogram.counts, histogram.squares
    column.bin_effects = histogram.estimate_bin_effects()
    if histogram.group_sums is not None:
        column.group_correlation = estimate_group_correlation(
            histogram.group_sums, *histogram.sum_cells(), isinstance(column.bins, NumericBins)
        )


def _add_numeric_sample(
    column: ReferenceColumn, layout: TableLayout, sample: SampledColumn, ranges: np.ndarray
) -> None:
    assert isinstance(column.bins, NumericBins)
    low = layout.reduce_by_segment(ranges[:, 0], np.minimum)
    high = layout.reduce_by_segment(ranges[:, 1], np.maximum)
    column.summaries = sample.compute_summaries(
        layout.reduce_by_segment(column.counts),
        column.bins.thresholds,
        np.column_stack([low, high]),
    )
    column.is_discrete = 10 * len(sample.repeated_values) > sample.distinct_count
    column.levels = sample.compute_rank_levels()


def _add_label_sample(
    column: ReferenceColumn, layout: TableLayout, keys: np.ndarray, value_counts: ValueCounts
) -> None:
    counts = value_counts.counts[:-1]
    rare_count = 1 + (layout.segment_group_sizes.max() - 1) * column.group_correlation
    column.rare_fraction = float(counts[counts <= rare_count].sum() / max(counts.sum(), 1))
    column.level_bins = build_level_bins(value_counts)
    column.levels = column.level_bins.encode_keys(keys)


def summarize_reference(table: Table, roles: Roles, bin_spec: BinSpec) -> ReferenceSummary:
    """Scan `table` once, and again if it has cells, groups, relative weights or fixed edges."""
    design, specs = resolve_design(table, roles), _resolve_bins(table, bin_spec)
    first = last = _count_distinct_values(table, design)
    design, fields = _choose_every(design, first.value_counts), design.select_compared_fields(table)
    columns = {x.name: _bin_column(table, design, x.name, first, specs.get(x.name)) for x in fields}
    if histograms := {
        name: Histogram(x.column, x.bins, table.dtypes[name], design)
        for name, x in columns.items()
        if design.needs_histograms or isinstance(specs.get(name), np.ndarray)
    }:
        last = TableSummary(design, histograms, sample=RowSample(fields))
        last = last.scan_table(table, "Counting")
    assert last.sample and first.runs
    layout = last.to_layout()
    run_keys = get_run_keys(first.runs)
    for (name, column), keys in zip(columns.items(), last.sample.keys, strict=True):
        value_counts = first.value_counts[name]
        if histogram := last.histograms.get(name):
            _add_cell_counts(column, histogram)
        if isinstance(column.bins, LabelBins):
            _add_label_sample(column, layout, keys, value_counts)
            continue
        sample = SampledColumn(keys.view(np.float64), layout.sample_weights)
        ranges = (
            histogram.ranges if histogram else np.array([[value_counts.low, value_counts.high]])
        )
        _add_numeric_sample(column, layout, sample, ranges)
        column.is_sequential = is_sequential(column.column, sample, run_keys[name].view(np.float64))
    row_order: RowOrder | SampledRowOrder = RowOrder()
    if not (layout.has_windows.all() or design.is_aggregated):
        bins = {name: column.get_order_bins() for name, column in columns.items()}
        row_order = SampledRowOrder(first.runs, run_keys, bins, design.by, is_reference=True)
    return ReferenceSummary(
        columns=columns,
        layout=layout,
        roles=design.to_roles(),
        notes=table.notes,
        row_order=row_order,
        kinds=dict(table.requested_kinds),
        text_formats=table.get_unambiguous_formats(),
        title=table.title,
    )
