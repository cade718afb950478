"""Scan the current table, and pair each of its columns and cells with those of the reference."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._core.factorize import factorize_integers
from ..io.table import Table
from ..stats.columns import collect_parse_notes
from ..stats.row_runs import MAX_RUNS, RUN_LENGTH, RowRuns
from ..stats.value_counts import ValueCounts
from .accumulators import MAX_NEW_LABELS, Histogram, TableSummary
from .autocorrelation import (
    INDEPENDENT,
    AutocorrelationTimes,
    SampledRowOrder,
    get_run_keys,
    select_times,
)
from .label_bins import LabelBins, canonicalize_labels, to_label_series
from .layout import TableLayout
from .numeric_bins import NumericBins
from .reference import ReferenceColumn, ReferenceSummary
from .roles import Design
from .row_sample import RowSample
from .sampled_column import SampledColumn
from .sequences import is_label_continuation, is_numeric_continuation

_MIN_REPLACED_FRACTION = 0.8  # of rows with new labels, in a sequence of labels


@dataclass(eq=False)
class ColumnPair:
    """One column of both tables, in the same bins.

    Attributes:
        reference: The reference's column.
        current: The current table's counts, in the compared cells.
        bin_effects: The variance inflation of each of its bins from groups.
        sample: Its sampled numbers or dates.
        levels: The rank or label level of each of its sampled rows.
        notes: Notes on reading it.
        is_sequence: Whether it continues the reference's identifiers or timestamps.
        times: The larger of the two tables' autocorrelation times.
    """

    reference: ReferenceColumn
    current: Histogram
    bin_effects: np.ndarray | None
    sample: SampledColumn | None
    levels: np.ndarray
    notes: Sequence[str]
    is_sequence: bool
    times: AutocorrelationTimes = INDEPENDENT


@dataclass(frozen=True, eq=False)
class TablePair:
    """A reference and a scan of the current table.

    Attributes:
        reference: The reference.
        design: The roles of the current table's columns.
        current: The layout of the current table.
        matched_segments: The reference's segment for each current cell, or −1.
        compared_cells: The indices of the cells that have a reference, and a time if one is needed.
        columns: The compared columns, unless no cell is compared.
    """

    reference: ReferenceSummary
    design: Design
    current: TableLayout
    matched_segments: np.ndarray
    compared_cells: np.ndarray
    columns: dict[str, ColumnPair]

    @property
    def segments(self) -> np.ndarray:
        """The reference's segment for each compared cell."""
        return self.matched_segments[self.compared_cells]


def _scan_current(
    table: Table, design: Design, reference: ReferenceSummary, names: Sequence[str]
) -> TableSummary:
    """Count the columns `names` of `table` in one pass."""
    fields = [table.fields[name] for name in names] or design.select_compared_fields(table)[:1]
    summary = TableSummary(design, sample=RowSample(fields))
    for name in names:
        column, bins = table.fields[name], reference.columns[name].bins
        if isinstance(bins, LabelBins) and bins.is_exact and not design.needs_histograms:
            summary.value_counts[name] = ValueCounts(column, weights=design.weights)
        else:
            summary.histograms[name] = Histogram(column, bins, table.dtypes[name], design)
    if not (reference.layout.has_windows.all() or design.is_aggregated):
        summary.runs = RowRuns([*fields, *design.by, *filter(None, [design.time])])
    return summary.scan_table(table, "Counting")


def _match_segments(reference: TableLayout, current: TableLayout) -> np.ndarray:
    """Return the index of the reference's segment for each current cell, or −1 if it has none."""
    indices = np.arange(len(current.segment_names))
    if reference.segment_names != current.segment_names:
        known, names = (to_label_series(x.segment_names) for x in (reference, current))
        exact, canonical = (
            {name: index for index, name in enumerate(forms)}
            for forms in (known, canonicalize_labels(known, is_text=True))
        )
        forms = zip(names, canonicalize_labels(names, is_text=True), strict=True)
        indices = np.array([exact.get(name, canonical.get(form, -1)) for name, form in forms])
    sizes = reference.reduce_by_segment(reference.cell_sizes)
    return np.where(sizes[indices] > 0, indices, -1)[current.segments]


def _extend_label_bins(
    reference: ReferenceColumn, value_counts: ValueCounts
) -> tuple[ReferenceColumn, Histogram]:
    """Return both tables' counts with a bin for each label of either."""
    bins = reference.bins
    assert isinstance(bins, LabelBins) and bins.labels is not None
    new_bin, targets, new_labels = bins.bin_count - 2, np.arange(bins.bin_count), []
    if value_counts.has_labels:
        codes = bins.encode_labels(to_label_series(value_counts.labels.tolist()), value_counts.keys)
        new_labels = value_counts.labels[is_new := codes == new_bin].tolist()
        bins = LabelBins.from_labels([*bins.labels, *new_labels])
        targets[-2:] += len(new_labels)
        codes = targets[codes]
        codes[is_new] = np.arange(new_bin, new_bin + len(new_labels))
    else:  # too many labels: only the leading bits of their hashes are known
        keys = np.append(bins.get_keys() >> np.uint64(value_counts.shift), value_counts.keys)
        codes, pooled = factorize_integers(keys)
        codes[-1] += 1  # missing values follow the bin of new labels, which stays empty
        targets = np.append(codes[:new_bin], [len(pooled) - 1, len(pooled)])
        bins, codes = LabelBins.from_hashes(len(pooled) - 1), codes[new_bin:]
    histogram = Histogram(value_counts.column, bins, None, Design())
    histogram.select_cells(np.array([-1]))
    histogram.counts = np.bincount(codes, value_counts.counts, bins.bin_count)[None]
    histogram.new_labels = [heapq.nsmallest(MAX_NEW_LABELS, new_labels)]
    return reference.regroup_bins(bins, targets), histogram


def _is_sequence(
    reference: ReferenceColumn, current: Histogram, sample: SampledColumn | None, size_ratio: float
) -> bool:
    """Test whether `current` continues `reference`, whose bins may be a prefix of its own."""
    bins, counts = reference.bins, current.counts
    if isinstance(bins, NumericBins):
        if not (sample and reference.is_sequential and bins.bounded):
            return False
        return is_numeric_continuation(reference.column, bins.edges[[0, -1]], size_ratio, sample)
    if counts[:, bins.bin_count - 2 : -1].sum() <= _MIN_REPLACED_FRACTION * counts[:, :-1].sum():
        return False
    new_labels = heapq.nsmallest(MAX_NEW_LABELS, set().union(*current.new_labels))
    return is_label_continuation(reference.column.name, bins.labels or (), new_labels)


def _pair_column(
    name: str, keys: np.ndarray, pair: TablePair, summary: TableSummary, table: Table
) -> ColumnPair:
    """Pair the column `name`, whose sampled rows have `keys`."""
    reference = stored = pair.reference.columns[name]
    if value_counts := summary.value_counts.get(name):
        reference, current = _extend_label_bins(stored, value_counts)
        notes = collect_parse_notes(table, value_counts)
    else:
        current, notes = summary.histograms[name], table.column_notes.get(name, [])
    bin_effects, sample = current.estimate_bin_effects(), None
    if len(pair.compared_cells) < len(summary.cells):
        current.select_cells(pair.compared_cells)
    if isinstance(reference.bins, NumericBins):
        sample = SampledColumn(keys.view(np.float64), pair.current.sample_weights)
    levels = sample.compute_rank_levels() if sample else reference.level_bins.encode_keys(keys)
    size_ratio = summary.row_count / pair.reference.layout.row_count
    is_sequence = _is_sequence(stored, current, sample, size_ratio)
    return ColumnPair(reference, current, bin_effects, sample, levels, notes, is_sequence)


def _assign_times(pair: TablePair, summary: TableSummary) -> None:
    """Give each column that is not a sequence the larger of its times in the two tables."""
    sequences = {name for name, column in pair.columns.items() if column.is_sequence}
    reference_times, is_in_time_order = select_times(pair.reference.row_order, sequences)
    current_times = reference_times
    is_long = pair.reference.layout.row_count >= MAX_RUNS * RUN_LENGTH
    if summary.runs and not (is_in_time_order and is_long):
        bins = {name: column.reference.get_order_bins() for name, column in pair.columns.items()}
        keys = get_run_keys(summary.runs)
        order = SampledRowOrder(summary.runs, keys, bins, pair.design.by, is_reference=False)
        current_times = select_times(order, sequences)[0]
    for name in pair.columns.keys() - sequences & {*reference_times, *current_times}:
        column = pair.columns[name]
        before, after = (x.get(name, INDEPENDENT) for x in (reference_times, current_times))
        # A burst of missing values is ordinary only if the reference has some too.
        missing = max(before.missing, after.missing * column.reference.counts[:, -1].any())
        column.times = max(before, after)._replace(missing=missing)


def pair_tables(
    reference: ReferenceSummary, table: Table, design: Design, names: Sequence[str]
) -> TablePair:
    """Scan the columns `names` of `table`, and pair them with those of `reference`."""
    summary = _scan_current(table, design, reference, names)
    layout = summary.to_layout()
    segments = _match_segments(reference.layout, layout)
    is_usable = layout.is_window if design.time else layout.cell_sizes > 0
    cells = np.flatnonzero((segments >= 0) & is_usable)
    pair = TablePair(reference, design, layout, segments, cells, {})
    if len(cells) and summary.sample:
        for name, keys in zip(names, summary.sample.keys, strict=False):
            pair.columns[name] = _pair_column(name, keys, pair, summary, table)
        _assign_times(pair, summary)
    return pair
