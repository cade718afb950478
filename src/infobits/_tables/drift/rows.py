"""Turn a column's comparison into the rows of a report."""

import datetime
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._render.text import format_percent
from ..io.dataframes import NUMBER
from ..stats.value_counts import MAX_DISTINCT_LABELS
from . import change_notes
from .comparison import ColumnComparison
from .label_bins import LabelBins
from .numeric_bins import NumericBins
from .report import ChartBins, ColumnDrift
from .stacking import remove_padding

type Window = datetime.datetime | int | None

_MAX_CHART_LABELS, _MIN_UNIQUE_LABELS = 20, 10
_NOTE_P_VALUE, _NOTE_Z_SCORE = 0.001, 4
_EVIDENCE_OFFSET, _MAX_EVIDENCE_STEP, _MAX_EVIDENCE = 4.0, 5.0, 8.0
_NO_SUMMARY = [math.nan] * 3


def _make_chart_bins(
    bins: NumericBins | LabelBins, kind: str, reference: np.ndarray, current: np.ndarray
) -> ChartBins | None:
    counts = remove_padding(np.array([reference, current]), bins.bin_count)
    fractions = counts / counts.sum(axis=1, keepdims=True)
    used = np.flatnonzero(counts.any(axis=0))
    if isinstance(bins, NumericBins):
        names = [change_notes.format_bin(bins, kind, index) for index in used.tolist()]
        return ChartBins(names, fractions[:, used])
    if (labels := bins.format_names()) is None:
        return None
    names, changes = [*labels, "new labels", "missing"], np.abs(fractions[1] - fractions[0])
    used = used[np.argsort(-changes[used], kind="stable")[:_MAX_CHART_LABELS]]
    return ChartBins([names[index] for index in used], fractions[:, used])


def find_onsets(p_values: np.ndarray, is_flagged: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return the cell at which each flagged cell's change began, by a bounded CUSUM of −log p."""
    onsets, total, start = np.arange(len(p_values)), 0.0, 0
    steps = np.minimum(-np.log(p_values) - _EVIDENCE_OFFSET, _MAX_EVIDENCE_STEP)
    is_first = np.diff(segments, prepend=-1) != 0
    for index, step in enumerate(np.where(is_flagged, _MAX_EVIDENCE_STEP, steps).tolist()):
        if total <= 0 or is_first[index]:
            total, start = 0.0, index
        total, onsets[index] = min(total + step, _MAX_EVIDENCE), start
    return onsets


@dataclass(frozen=True, eq=False)
class RowBuilder:
    """One column's results, with an element for each compared cell.

    Attributes:
        comparison: The tests and measures.
        kind: The column's kind.
        is_significant: Whether each cell differs beyond chance.
        is_drifted: Whether it is also flagged.
        notes: The notes that all of the column's rows have.
        importance: Its mutual information with the target.
    """

    comparison: ColumnComparison
    kind: str
    is_significant: np.ndarray
    is_drifted: np.ndarray
    notes: Sequence[str]
    importance: float | None

    @cached_property
    def _summaries(self) -> list[tuple[list[float], list[float]]]:
        """Each cell's minimum, median and maximum, in the reference and in the current table."""
        column, stack, _ = self.comparison
        bins, stored, current = column.reference.bins, column.reference.summaries, column.current
        if not isinstance(bins, NumericBins) or stored is None or column.sample is None:
            return [(_NO_SUMMARY, _NO_SUMMARY)] * len(current.counts)
        summaries = column.sample.compute_summaries(current.counts, bins.thresholds, current.ranges)
        return list(zip(stored[stack.tables.segments].tolist(), summaries.tolist(), strict=True))

    @cached_property
    def _label_names(self) -> Sequence[str]:
        bins = self.comparison.column.reference.bins
        return (bins.format_names() if isinstance(bins, LabelBins) else None) or ()

    def _describe_repeated_values(self, cell: int) -> list[str]:
        (column, stack, rows), notes = self.comparison, []
        for side in np.flatnonzero(stack.sentinel_p_values[:, rows][:, cell] < _NOTE_P_VALUE):
            value = change_notes.format_value(self._summaries[cell][1][2 * side], self.kind, 7)
            notes.append(f"new value {value} in {column.current.extremes[cell, side, 1]:,.0f} rows")
        spike, p_value = (x[rows.start + cell] for x in stack.spikes)
        if p_value < _NOTE_P_VALUE:
            value = change_notes.format_value(spike.value, self.kind, 7)
            notes.append(f"spike at {value}: about {format_percent(spike.fraction)} of values")
        return notes

    def _describe_numbers(self, cell: int, counts: np.ndarray, bins: NumericBins) -> list[str]:
        _, stack, rows = self.comparison
        notes = change_notes.describe_numeric_changes(counts, bins, self.kind)
        if not counts[:, :-1].any(axis=1).all():
            return notes
        (_, before, _), (low, after, high) = self._summaries[cell]
        notes += change_notes.describe_clipping(counts, bins, self.kind, (low, high))
        medians = [change_notes.format_value(x, self.kind) for x in (before, after)]
        is_shifted = abs(stack.pairs.z_scores[1, rows][cell]) > _NOTE_Z_SCORE
        if is_shifted and medians[0] != medians[1] and not math.isnan(before + after):
            notes.append(f"median: {medians[0]} → {medians[1]}")
        return notes + self._describe_repeated_values(cell)

    def _describe_significant_change(self, cell: int) -> list[str]:
        column, stack, rows = self.comparison
        bins = column.reference.bins
        counts = remove_padding(stack.effective_counts[:, rows.start + cell], bins.bin_count)
        if isinstance(bins, LabelBins):
            if column.is_sequence or bins.labels is None:
                return change_notes.describe_missing_change(counts)
            counts[:, -2] *= stack.new_label_p_values[rows][cell] <= _NOTE_P_VALUE
            new_labels = column.current.new_labels[cell]
            return change_notes.describe_label_changes(counts, self._label_names, new_labels)
        if not column.is_sequence:
            return self._describe_numbers(cell, counts, bins)
        notes = change_notes.describe_missing_change(counts)
        notes += change_notes.describe_outside_range(counts, bins, self.kind, 0)
        return notes + self._describe_repeated_values(cell)

    def _describe_column(self) -> list[str]:
        column, bins = self.comparison.column, self.comparison.column.reference.bins
        if column.is_sequence:
            return ["sequence: continues the reference, so its new values are not drift"]
        if isinstance(bins, NumericBins):
            return []
        if bins.labels is None:
            is_merged = bins.bin_count > 3
            outcome = (
                "some were merged at random" if is_merged else "only missing values were compared"
            )
            return [f"over {MAX_DISTINCT_LABELS:,} labels: {outcome}"]
        counts = [x.counts[:, :-1].sum(axis=0).max() for x in (column.reference, column.current)]
        return ["unique ID"] * bool(len(bins.labels) >= _MIN_UNIQUE_LABELS and max(counts) == 1)

    def build_rows(
        self, cells: Sequence[tuple[str | None, Window]], unit: float
    ) -> list[ColumnDrift]:
        """Return a row for each of `cells`, with divergences divided by `unit`."""
        (column, stack, rows), p_values = self.comparison, self.comparison.p_values
        onsets = None
        if cells[0][1] is not None and self.is_drifted.any():
            onsets = find_onsets(p_values, self.is_drifted, stack.tables.segments)
        measures = [stack.divergences, stack.null_divergences, stack.stability_indices]
        divergences, null_divergences, stability_indices = (x[rows].tolist() for x in measures)
        notes = tuple(dict.fromkeys([*self._describe_column(), *self.notes]))
        make_chart_bins = functools.partial(_make_chart_bins, column.reference.bins, self.kind)
        counts = stack.pairs.reference.counts[rows], stack.pairs.current.counts[rows]
        results = []
        for cell, (segment, window) in enumerate(cells):
            summaries = self._summaries[cell] if self.kind == NUMBER else [_NO_SUMMARY] * 2
            medians = [None if math.isnan(median) else median for _, median, _ in summaries]
            ranges = [(low, high) if low <= high else None for low, _, high in summaries]
            changes = self._describe_significant_change(cell) if self.is_significant[cell] else ()
            is_drifted = bool(self.is_drifted[cell])
            row = ColumnDrift(
                name=column.reference.column.name,
                kind=self.kind,
                js_divergence=divergences[cell] / unit,
                by_chance=null_divergences[cell] / unit,
                psi=stability_indices[cell],
                p_value=float(p_values[cell]),
                drifted=is_drifted,
                notes=(*changes, *notes),
                segment=segment,
                window=window,
                since=cells[onsets[cell]][1] if is_drifted and onsets is not None else None,
                sequence=column.is_sequence,
                importance=self.importance,
                reference_median=medians[0],
                current_median=medians[1],
                reference_range=ranges[0],
                current_range=ranges[1],
                shown=functools.partial(make_chart_bins, counts[0][cell], counts[1][cell]),
            )
            results.append(row)
        return results
