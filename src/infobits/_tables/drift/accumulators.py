"""What one scan collects for drift: counts by cell and bin, and bounded samples of rows."""

import functools
import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..._core.threads import map_parallel
from ..._core.validation import as_readonly_view
from ..._kernels.counting.histograms import add_weights, find_bins, update_extremes
from ..._kernels.counting.row_hashes import finalize_hashes
from ..io.batches import Batch, Field
from ..io.dataframes import LABEL
from ..io.table import Table
from ..stats.row_runs import RowRuns
from ..stats.value_counts import ValueCounts
from .cells import MAX_SEGMENTS, Cell, factorize_cells, get_cell_order
from .groups import estimate_bin_effects, estimate_group_sizes
from .label_bins import LabelBins
from .layout import TableLayout
from .numeric_bins import NumericBins
from .roles import Design
from .row_sample import RowSample

MAX_NEW_LABELS = 4
_MAX_COUNTERS = 1 << 26
_NO_EXTREME = np.array([-np.inf, 0.0])


class _Rows(NamedTuple):
    """Per-row values of one batch that all columns share.

    Attributes:
        cells: The index of each row's cell, or None if there is one cell.
        weights: Each row's weight, or None without weights.
        squares: Its square, if weights are relative.
        buckets: The hash bucket of each row's group, or None without groups.
        signed_weights: Each row's weight, with a random sign for each group.
    """

    cells: np.ndarray | None
    weights: np.ndarray | None
    squares: np.ndarray | None
    buckets: np.ndarray | None = None
    signed_weights: np.ndarray | None = None


def _take_cells(array: np.ndarray, indices: np.ndarray, empty: Any = 0) -> np.ndarray:
    """Select rows of `array`, and a row of `empty` for each index that is −1."""
    padded = np.empty((len(array) + 1, *array.shape[1:]), array.dtype)
    padded[:-1], padded[-1] = array, empty
    return padded[indices]


class Histogram:
    """The counts of one column, by cell and bin.

    Attributes:
        counts: Rows, or sums of weights, with shape (cells, bins).
        squares: Sums of squared weights, if weights are relative.
        extremes: Each cell's negated minimum and its maximum, each followed by the number of rows
            that equal it if it is outside the reference's range. The shape is (cells, 2, 2).
        new_labels: The first few labels of each cell, in sorted order, that the reference lacks.
        group_sums: Sums of weights with a random sign for each group, by group bucket and bin.
    """

    def __init__(
        self, column: Field, bins: NumericBins | LabelBins, dtype: Any, design: Design
    ) -> None:
        self.column, self.bins, self.dtype = column, bins, dtype
        self.counts = np.zeros((0, bins.bin_count), float if design.weights else np.int64)
        self.squares = self.counts if design.has_relative_weights else None
        self.extremes = np.empty((0, 2, 2))
        self.new_labels: list[Sequence[str]] = []
        self.group_sums = np.zeros((design.bucket_count, bins.bin_count)) if design.groups else None

    @property
    def ranges(self) -> np.ndarray:
        """Each cell's minimum and maximum."""
        return self.extremes[:, :, 0] * (-1, 1)

    def estimate_bin_effects(self) -> np.ndarray | None:
        """Estimate the variance inflation of each bin from groups, if there are groups."""
        if self.group_sums is None:
            return None
        return estimate_bin_effects(self.group_sums, *self.sum_cells())

    def sum_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each bin's total, and its variance if rows were independent."""
        variances = self.counts if self.squares is None else self.squares
        return self.counts.sum(axis=0), variances.sum(axis=0)

    def select_cells(self, indices: np.ndarray) -> None:
        """Retain the cells at `indices`, in that order. The index −1 stands for a new cell."""
        self.counts = _take_cells(self.counts, indices)
        self.squares = None if self.squares is None else _take_cells(self.squares, indices)
        self.extremes = _take_cells(self.extremes, indices, _NO_EXTREME)
        self.new_labels = [self.new_labels[x] if x >= 0 else () for x in indices.tolist()]

    def _add_new_labels(self, cell_labels: Iterable[tuple[int, Sequence[str]]]) -> None:
        for cell, labels in cell_labels:
            labels = [*{*self.new_labels[cell], *labels}]
            self.new_labels[cell] = heapq.nsmallest(MAX_NEW_LABELS, labels)

    def _encode_numbers(self, batch: Batch, rows: _Rows, bins: NumericBins) -> np.ndarray:
        values = as_readonly_view(batch.get_numbers(self.column))
        thresholds = bins.get_thresholds(self.dtype)
        low, high = thresholds[[0, -1]].tolist() if bins.bounded else (-np.inf, np.inf)
        repeats = rows.weights if rows.squares is None else np.sign(rows.squares)
        update_extremes(values, rows.cells, repeats, (low, high), self.extremes)
        return find_bins(values, thresholds)

    def _encode_labels(self, batch: Batch, rows: _Rows, bins: LabelBins) -> np.ndarray:
        labels = batch.get_labels(self.column)
        codes = bins.encode_labels(labels.text, batch.get_keys(self.column)[0])
        codes = codes.astype(np.uint16 if bins.bin_count <= 1 << 16 else np.uint32)
        codes = codes if labels.codes is None else codes.take(labels.codes)
        if len(indices := np.flatnonzero(codes == bins.bin_count - 2)):
            cells = np.zeros_like(indices) if rows.cells is None else rows.cells[indices]
            new_rows = {"label": labels.take_rows(indices).decode_labels(), "cell": cells}
            firsts = pl.col("label").unique().bottom_k(MAX_NEW_LABELS)
            self._add_new_labels(pl.DataFrame(new_rows).group_by("cell").agg(firsts).iter_rows())
        return codes

    def add_rows(self, batch: Batch, rows: _Rows) -> None:
        """Count one batch."""
        if isinstance(self.bins, NumericBins):
            codes = self._encode_numbers(batch, rows, self.bins)
        else:
            codes = self._encode_labels(batch, rows, self.bins)
        add_weights(codes, rows.cells, rows.weights, self.counts)
        if self.squares is not None:
            add_weights(codes, rows.cells, rows.squares, self.squares)
        if self.group_sums is not None:
            add_weights(codes, rows.buckets, rows.signed_weights, self.group_sums)

    def merge_from(self, later: Histogram, cells: np.ndarray) -> None:
        """Add the counts of `later`, whose cells have the indices `cells` here."""
        self.counts[cells] += later.counts
        if self.squares is not None:
            self.squares[cells] += later.squares
        if self.group_sums is not None and later.group_sums is not None:
            self.group_sums += later.group_sums
        values, repeats = np.moveaxis(np.array([self.extremes[cells], later.extremes]), -1, 0)
        merged = values.max(axis=0)
        self.extremes[cells] = np.stack([merged, (repeats * (values == merged)).sum(axis=0)], -1)
        self._add_new_labels(zip(cells.tolist(), later.new_labels, strict=True))


@dataclass
class TableSummary:
    """The accumulator of one scan.

    Attributes:
        design: The roles of rows.
        histograms: The columns that are counted in fixed bins, by cell.
        value_counts: The columns whose distinct values are counted, over the whole table.
        sample: A uniform sample of rows, if one is requested.
        runs: Contiguous runs of rows, if they are requested.
        cells: The index of each cell that has rows, in order of segment and then of time.
        cell_sums: For each cell: its sum of weights, the variance of that for independent rows,
            and for each group bucket the sum of weights with a random sign for each group.
    """

    design: Design
    histograms: dict[str, Histogram] = field(default_factory=dict)
    value_counts: dict[str, ValueCounts] = field(default_factory=dict)
    sample: RowSample | None = None
    runs: RowRuns | None = None
    cells: dict[Cell, int] = field(default_factory=dict)
    row_count: int = 0

    def __post_init__(self) -> None:
        self.cell_sums = np.zeros((0, 2 + self.design.bucket_count))

    @property
    def fields(self) -> list[Field]:
        """The columns that it counts or samples."""
        counters: list[Any] = [*self.histograms.values(), *self.value_counts.values()]
        samples = [sample for sample in (self.runs, self.sample) if sample]
        return [*(x.column for x in counters), *(column for x in samples for column in x.fields)]

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [*(column.name for column in self.fields), *self.design.names]

    def _validate_cell_count(self, cells: Sequence[Cell]) -> None:
        if len({segment for segment, _ in cells}) > MAX_SEGMENTS:
            raise ValueError(f"by gives more than {MAX_SEGMENTS:,} segments")
        bin_count = sum(x.bins.bin_count for x in self.histograms.values())
        if len(cells) > 1 and len(cells) * max(bin_count, 256) > _MAX_COUNTERS:
            raise ValueError(
                f"{len(cells):,} or more combinations of segment and window need over "
                f"{_MAX_COUNTERS:,} counters; use a longer every, or fewer segments or columns"
            )

    def _register_cells(self, cells: Sequence[Cell]) -> np.ndarray:
        """Return the index of each of `cells`, inserting the new ones."""
        if new_cells := set(cells) - self.cells.keys():
            self._validate_cell_count(merged := [*self.cells, *new_cells])
            merged.sort(key=get_cell_order)
            sources = np.array([self.cells.get(cell, -1) for cell in merged])
            self.cells = {cell: index for index, cell in enumerate(merged)}
            self.cell_sums = _take_cells(self.cell_sums, sources)
            for histogram in self.histograms.values():
                histogram.select_cells(sources)
            if self.sample:
                self.sample = self.sample.renumber_cells(np.flatnonzero(sources >= 0))
        return np.array([self.cells[cell] for cell in cells], np.uint32)

    def _read_rows(self, batch: Batch) -> _Rows:
        design, cells = self.design, None
        if design.has_cells:
            codes, batch_cells = factorize_cells(batch, design.by, design.time, design.every)
            cells = self._register_cells(batch_cells)[codes]
        else:
            self._register_cells([(None, None)])
        weights = np.array(design.weights.read_batch(batch)) if design.weights else None
        squares = weights**2 if weights is not None and design.has_relative_weights else None
        if not design.groups:
            return _Rows(cells, weights, squares)
        keys, group_codes = batch.get_keys(design.groups)
        finalize_hashes(hashes := keys.copy())
        hashes = hashes if group_codes is None else hashes[group_codes]
        buckets = (hashes >> np.uint64(40)).astype(np.uint32) % design.bucket_count
        signs = 1 - 2.0 * (hashes >> np.uint64(63))
        return _Rows(
            cells, weights, squares, buckets, signs if weights is None else signs * weights
        )

    def _add_cell_sums(self, rows: _Rows, row_count: int) -> None:
        if rows.cells is None and rows.weights is None:
            self.cell_sums[:, :2] += row_count
        else:
            cells = np.zeros(row_count, np.intp) if rows.cells is None else rows.cells
            totals = variances = np.bincount(cells, rows.weights, len(self.cells))
            if rows.squares is not None:
                variances = np.bincount(cells, rows.squares, len(self.cells))
            self.cell_sums[:, :2] += np.transpose([totals, variances])
        if rows.buckets is not None:
            codes = rows.buckets.astype(np.uint16) + 2
            add_weights(codes, rows.cells, rows.signed_weights, self.cell_sums)

    def add_batch(self, batch: Batch) -> None:
        """Accumulate the next batch of rows."""
        labels = [column for column in dict.fromkeys(self.fields) if column.kind == LABEL]
        map_parallel(batch.get_keys, labels, batch.height)  # or two tasks would hash each at once
        rows, row_count = self._read_rows(batch), batch.height
        tasks: list[Callable[[], None]] = []
        if self.sample:  # the slowest task starts first
            tasks.append(functools.partial(self.sample.add_batch, batch, rows.cells, rows.weights))
        tasks += [functools.partial(x.add_batch, batch) for x in [self.runs] if x]
        tasks += [functools.partial(x.add_batch, batch) for x in self.value_counts.values()]
        tasks += [functools.partial(x.add_rows, batch, rows) for x in self.histograms.values()]
        tasks.append(functools.partial(self._add_cell_sums, rows, row_count))
        map_parallel(lambda task: task(), tasks, row_count)
        self.row_count += row_count

    def merge_from(self, later: TableSummary) -> None:
        """Merge the state of the rows that follow."""
        cells = self._register_cells(list(later.cells))
        for name, histogram in self.histograms.items():
            histogram.merge_from(later.histograms[name], cells)
        for name, value_counts in self.value_counts.items():
            value_counts.merge_from(later.value_counts[name])
        if self.sample and later.sample:
            self.sample.merge_from(later.sample.renumber_cells(cells))
        if self.runs and later.runs:
            self.runs.merge_from(later.runs)
        self.cell_sums[cells] += later.cell_sums
        self.row_count += later.row_count

    def scan_table(self, table: Table, description: str) -> TableSummary:
        """Return this accumulator after one pass over `table`."""
        (summary,) = table.scan_batches([self], description)
        if not summary.row_count:
            raise ValueError(f"{table.title} has no rows")
        return summary

    def to_layout(self) -> TableLayout:
        """Describe the cells, groups and sampled rows of a finished scan."""
        sample = self.sample
        assert sample
        group_sizes = estimate_group_sizes(self.cell_sums[:, 2:], self.cell_sums[:, 1])
        layout = TableLayout(
            row_count=self.row_count,
            cells=list(self.cells),
            cell_sizes=self.cell_sums[:, 0],
            group_sizes=group_sizes,
            segment_group_sizes=group_sizes,
            sample_cells=sample.cells.copy(),
            sample_weights=None if (sample.weights == 1).all() else sample.weights,
            is_sample_complete=math.isinf(sample.max_priority)
            and not self.design.has_relative_weights,
        )
        sums = layout.reduce_by_segment(self.cell_sums)
        return replace(layout, segment_group_sizes=estimate_group_sizes(sums[:, 2:], sums[:, 1]))
