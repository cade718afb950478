"""Stack the histograms of many columns, so that each test runs once for all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .numeric_bins import NumericBins
from .pairing import ColumnPair, TablePair
from .two_sample_tests import UNLIMITED_DEGREES, Pairs, Sample
from .window_variation import WindowVariation, estimate_window_variation

_DESIGN_EFFECT_MARGIN = 1.1  # an estimated variance inflation has an error of its own
_MAX_FREE_PADDING = 512  # counters in a column, which cost less than the calls for another stack


def group_stackable(tables: TablePair) -> list[list[ColumnPair]]:
    """Group the columns that have the same tests, and about equally many bins."""
    stacks: dict[tuple[bool | None, int], list[ColumnPair]] = {}
    cell_count = max(len(tables.compared_cells), len(tables.reference.layout.cells))
    for column in tables.columns.values():
        bins = column.reference.bins
        is_bounded = bins.bounded if isinstance(bins, NumericBins) else None
        size_class = (bins.bin_count * cell_count // _MAX_FREE_PADDING).bit_length()
        stacks.setdefault((is_bounded, size_class), []).append(column)
    return list(stacks.values())


def _stack_counts(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate the rows of `arrays`, padding each with zeros before its last two bins."""
    stacked = np.zeros((len(arrays), len(arrays[0]), max(x.shape[1] for x in arrays)))
    for rows, counts in zip(stacked, arrays, strict=True):
        rows[:, : counts.shape[1] - 2], rows[:, -2:] = counts[:, :-2], counts[:, -2:]
    return stacked.reshape(-1, stacked.shape[2])


def remove_padding(counts: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the `bin_count` bins of one column, from its stacked `counts`."""
    return np.concatenate([counts[:, : bin_count - 2], counts[:, -2:]], axis=1)


def _compute_group_effects(columns: Sequence[ColumnPair], group_sizes: np.ndarray) -> np.ndarray:
    correlations = [x.reference.group_correlation for x in columns]
    return 1 + _DESIGN_EFFECT_MARGIN * np.outer(correlations, group_sizes - 1).ravel()


def _stack_sample(
    columns: Sequence[ColumnPair], group_sizes: np.ndarray, is_reference: bool
) -> Sample:
    """Stack one table's cells, whose groups have `group_sizes`."""
    sides = [x.reference if is_reference else x.current for x in columns]
    squares = [x.squares for x in sides if x.squares is not None]
    bin_effects = [x.reference.bin_effects if is_reference else x.bin_effects for x in columns]
    effects = [np.tile(x, (len(group_sizes), 1)) for x in bin_effects if x is not None]
    return Sample(
        _stack_counts([x.counts for x in sides]),
        _stack_counts(squares) if squares else None,
        _compute_group_effects(columns, group_sizes),
        _stack_counts(effects) if effects else None,
    )


def stack_columns(
    tables: TablePair, columns: Sequence[ColumnPair]
) -> tuple[Pairs, WindowVariation]:
    """Pair each compared cell of each of `columns` with its segment of the reference.

    Also returns the variation among the windows of each column's segments.
    """
    layout, column_indices = tables.reference.layout, np.arange(len(columns))[:, None]
    segment_count = len(layout.segment_names)
    cells = by_segment = _stack_sample(columns, layout.group_sizes, is_reference=True)
    cell_segments = (column_indices * segment_count + layout.segments).ravel()
    if len(layout.cells) > segment_count:
        starts = np.flatnonzero(np.diff(cell_segments, prepend=-1))
        by_segment = Sample(
            np.add.reduceat(cells.counts, starts),
            None if cells.squares is None else np.add.reduceat(cells.squares, starts),
            _compute_group_effects(columns, layout.segment_group_sizes),
            None if cells.bin_effects is None else cells.bin_effects[starts],
        )
    segments = (column_indices * segment_count + tables.segments).ravel()
    group_sizes = tables.current.group_sizes[tables.compared_cells]
    current = _stack_sample(columns, group_sizes, is_reference=False)

    bins, maximum_bins, spread = columns[0].reference.bins, None, None
    if not isinstance(bins, NumericBins):
        # Unless the reference holds all labels, new ones stand for its rare ones.
        is_used = by_segment.counts.reshape(len(columns), segment_count, -1).any(axis=1)[:, :-2]
        is_used &= np.array([[not x.reference.has_closed_labels] for x in columns])
        spread = (is_used / is_used.sum(axis=1, keepdims=True).clip(1)).repeat(segment_count, 0)
    elif bins.bounded:
        maximum_bins = np.repeat([x.reference.bins.bin_count - 3 for x in columns], segment_count)
    pairs = Pairs(
        by_segment.take_rows(segments), current, segments, by_segment.counts, maximum_bins, spread
    )

    # The variation among a segment's windows includes the effect of autocorrelation.
    has_windows = layout.has_windows[tables.segments]
    values, missing, degrees = np.array([x.times for x in columns]).T[:, :, None]
    timed_pairs = replace(
        pairs,
        value_times=(1 + (values - 1) * _DESIGN_EFFECT_MARGIN * ~has_windows).ravel(),
        missing_times=(1 + (missing - 1) * _DESIGN_EFFECT_MARGIN * ~has_windows).ravel(),
        time_degrees=np.where(has_windows, UNLIMITED_DEGREES, degrees).ravel(),
    )
    is_window = layout.is_window & layout.has_windows[layout.segments]
    if not len(rows := np.flatnonzero(np.tile(is_window, len(columns)))):
        return timed_pairs, WindowVariation.make_zero(timed_pairs)
    windows, window_segments = cells.take_rows(rows), cell_segments[rows]
    others = by_segment.take_rows(window_segments).subtract_rows(windows)
    left_out = replace(pairs, reference=others, current=windows, segments=window_segments)
    is_sequence = np.array([x.is_sequence for x in columns])
    return timed_pairs, estimate_window_variation(left_out, is_sequence)
