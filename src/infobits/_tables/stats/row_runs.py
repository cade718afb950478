"""A bounded sample of contiguous runs of rows, from which autocorrelation is estimated."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._estimation.common.autocorrelation import Series
from ..io.batches import Batch, Field
from ..io.dataframes import DATE, LABEL
from .binning import floor_power_of_two
from .column_names import has_time_index_name

RUN_LENGTH, MAX_RUNS = 1024, 8
_MAX_STRATA = 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class _Run(NamedTuple):
    priority: tuple[int, float]
    start: int
    keys: np.ndarray | None


def _compute_priority(block: int) -> tuple[int, float]:
    """Rank blocks by their largest power-of-two divisor, which spreads the top ranks evenly."""
    return (block & -block or 1 << 62), block * _GOLDEN_RATIO % 1


@dataclass
class RowRuns:
    """An accumulator of up to `MAX_RUNS` evenly spaced runs of `RUN_LENGTH` rows.

    The sample does not depend on batch sizes, and holds a small table completely.
    """

    fields: Sequence[Field]
    row_count: int = 0
    runs: list[_Run] = field(default_factory=list)

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [column.name for column in self.fields]

    def _drop_excess_runs(self) -> None:
        priorities = sorted({run.priority for run in self.runs})[-MAX_RUNS:]
        self.runs = [run for run in self.runs if run.priority >= priorities[0]]

    def add_batch(self, batch: Batch) -> None:
        """Sample the rows that follow those already added."""
        start = self.row_count
        stop = self.row_count = start + batch.count_retained_rows()
        first, last = start // RUN_LENGTH, -(-stop // RUN_LENGTH) if stop > start else 0
        step = floor_power_of_two((last - first) / MAX_RUNS, 1, 1 << 62)  # its multiples rank first
        for block in range(-(-first // step) * step, last, step):
            self.runs.append(_Run(_compute_priority(block), max(block * RUN_LENGTH, start), None))
        self._drop_excess_runs()
        new_runs = [run for run in self.runs if run.keys is None]
        if not new_runs:
            return
        ranges = [
            np.arange(run.start, min((run.start // RUN_LENGTH + 1) * RUN_LENGTH, stop))
            for run in new_runs
        ]
        rows = np.concatenate(ranges) - start
        sample = np.array([batch.gather_keys(column, rows) for column in self.fields])
        parts = np.split(sample, np.cumsum([len(x) for x in ranges[:-1]], dtype=int), axis=1)
        self.runs[-len(parts) :] = [
            run._replace(keys=part.copy()) for run, part in zip(new_runs, parts, strict=True)
        ]

    def merge_from(self, later: RowRuns) -> None:
        """Append the sample of the rows that follow."""
        for run in later.runs:
            rank, tie_break = run.priority
            priority = rank, (tie_break + self.row_count * _GOLDEN_RATIO) % 1
            self.runs.append(_Run(priority, run.start + self.row_count, run.keys))
        self.row_count += later.row_count
        self._drop_excess_runs()

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys, of shape (columns, rows), and each row's index in the table."""
        runs = [(run.start, run.keys) for run in self.runs if run.keys is not None]
        if not runs:
            return np.empty((len(self.fields), 0), np.uint64), np.empty(0, np.intp)
        indices = [start + np.arange(keys.shape[1]) for start, keys in runs]
        return np.hstack([keys for _, keys in runs]) if runs[1:] else runs[0][1], np.concatenate(
            indices
        )

    def to_series(
        self, strata: np.ndarray | None = None, names: Container[str] | None = None
    ) -> dict[str, Series]:
        """Return each column, or each of `names`, in row order.

        `strata` assigns each sampled row a small integer. The rows of each large stratum then
        form runs of their own, in which numbers are replaced by their within-stratum quantiles.
        """
        keys, indices = self.to_arrays()
        run_ids = np.cumsum(np.diff(indices, prepend=-2) != 1)
        boundaries = np.empty(0, np.intp)
        if strata is not None:
            largest = np.argsort(-np.bincount(strata), kind="stable")[:_MAX_STRATA]
            rows = np.flatnonzero(np.isin(strata, largest))
            rows = rows[np.argsort(strata[rows], kind="stable")]
            keys, run_ids = keys[:, rows], run_ids[rows] + strata[rows] * len(indices)
            boundaries = np.flatnonzero(np.diff(strata[rows])) + 1
        run_lengths = np.unique_counts(run_ids).counts
        series = {}
        for column, column_keys in zip(self.fields, keys, strict=True):
            if names is not None and column.name not in names:
                continue
            if column.kind == LABEL:
                values = np.searchsorted(np.unique(column_keys), column_keys)
            else:
                values = np.ascontiguousarray(column_keys).view(np.float64)
                if len(boundaries):
                    parts = np.split(values, boundaries)
                    values = np.concatenate([np.sort(x).searchsorted(x) / len(x) for x in parts])
            series[column.name] = Series(values, column.kind == LABEL, run_lengths)
        return series


def _is_time_index(column: Field, series: Series) -> bool:
    """Test whether a column that orders the rows is a time or a row number."""
    if column.kind == DATE or has_time_index_name(column.name, is_sorted=True):
        return True
    if series.categorical:
        return False
    values = np.unique(series.values[np.isfinite(series.values)])
    if 2 * len(values) < len(series.values):
        return False
    low, median, high = np.quantile(np.diff(values), [0.1, 0.5, 0.9])
    return bool(high - low <= median)


def is_sort_key(series: Series) -> bool:
    """Test whether `series` is sorted, and not merely constant but for a few episodes."""
    if not series.has_serial_structure() or series.key_boundaries is None:
        return False
    ranks = np.sort(series.ranks)
    return bool(10 * np.count_nonzero(ranks != ranks[len(ranks) // 2]) > len(ranks))


def find_sort_keys(fields: Sequence[Field], series: Mapping[str, Series]) -> list[str]:
    """Return the columns by which the rows are sorted, other than times and row numbers."""
    return [
        column.name
        for column in fields
        if is_sort_key(series[column.name]) and not _is_time_index(column, series[column.name])
    ]


def is_explained_by_sorting(column: Series, sort_keys: Sequence[Series]) -> bool:
    """Test whether `column` has no autocorrelation beyond its dependence on `sort_keys`."""
    boundaries = [key.key_boundaries for key in sort_keys if key.key_boundaries is not None]
    return bool(boundaries) and not column.is_autocorrelated(np.logical_or.reduce(boundaries))
