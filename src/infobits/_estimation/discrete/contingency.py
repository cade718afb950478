"""Sparse contingency tables, and the mutual information that they give."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._kernels.counting.dirichlet import Workspace, fill_log_bayes_factors, make_workspace
from ..._kernels.counting.information import (
    STATISTIC_COUNT,
    TableStatistics,
    compute_plugin,
    estimate_tables,
)
from ..._kernels.counting.margins import Cells, CellWeights, merge_cells_kernel
from ..._kernels.counting.null_moments import compute_exact_null_mean
from ..._kernels.counting.pairs import extract_cells
from ..common.intervals import compute_score_interval

NO_SQUARES = np.empty(0)
"""The squared weights of a table whose masses count rows."""


class InformationTerms(NamedTuple):
    """An estimate of mutual information and the parts of its uncertainty, in nats.

    The variance at a true value t is `slope`·t + `base_variance`. The margins allow for bias.
    """

    value: float
    center: float
    """The center of the interval: `value`, or the bias-corrected plug-in if `value` is 0."""
    slope: float
    base_variance: float
    lower_margin: float = 0.0
    upper_margin: float = 0.0
    max_value: float = math.inf

    @property
    def stderr(self) -> float:
        """The standard error, without the margins."""
        return math.sqrt(self.slope * self.center + self.base_variance)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval, which contains `value`."""
        low, high = compute_score_interval(self.center, self.slope, self.base_variance)
        low, high = max(low - self.lower_margin, 0.0), min(high + self.upper_margin, self.max_value)
        return min(low, self.value), max(high, self.value)


def compute_gamma_tail(excess: float, variance: float, third_cumulant: float) -> float:
    """Return the probability that a shifted gamma variable exceeds its mean by `excess`."""
    deviation = math.sqrt(variance)
    shape = 4 / max(third_cumulant / deviation**3, 1e-3) ** 2
    tail = special.gammaincc(shape, max(shape + excess / deviation * math.sqrt(shape), 0.0))
    return max(float(tail), 1e-300)


def estimate_many_tables(
    x: np.ndarray, y: np.ndarray, counts: np.ndarray, starts: np.ndarray, method: str | None = None
) -> np.ndarray:
    """Return the information in each run of cells from `starts[k]` to `starts[k + 1]`, in nats.

    `method` is "plugin", or else the default estimator is used.
    """
    level_count = int(max(x.max(), y.max())) + 1
    workspace = make_workspace(int(np.diff(starts).max()), level_count)
    out = np.empty((len(starts) - 1, STATISTIC_COUNT))
    cells = (np.zeros(len(x), np.int64), x, y)
    estimate_tables(cells, (counts, NO_SQUARES), starts, True, workspace, out)
    return out[:, TableStatistics._fields.index("plugin" if method == "plugin" else "value")]


@dataclass(eq=False)
class Contingency:
    """The nonempty cells of a table of x against y within strata z.

    The int64 codes of the cells are distinct and below `shape`, and the cells of one z are
    adjacent. To merge bins, the cells of one z must also be sorted by y.
    """

    z: np.ndarray
    x: np.ndarray
    y: np.ndarray
    masses: np.ndarray
    """The number of rows in each cell or, with `squares`, their total weight; as float64."""
    shape: tuple[int, int, int]
    squares: np.ndarray = field(default_factory=lambda: NO_SQUARES)
    """The total squared weight in each cell, unless `masses` count rows."""

    @classmethod
    def from_dense(cls, table: np.ndarray) -> Contingency:
        """Build a table from an array of counts with axes (x, y) or (z, x, y)."""
        table = table if table.ndim == 3 else table[None]
        counts = np.ascontiguousarray(table.transpose(0, 2, 1), np.int64)
        size = int(np.count_nonzero(counts))
        cells, masses = np.empty((3, size + 1), np.int64), np.empty(size + 1)
        extract_cells(counts, (cells[0], cells[1], cells[2]), masses)
        z, x, y = cells[0, :size], cells[1, :size], cells[2, :size]
        return cls(z, x, y, masses[:size], (table.shape[0], table.shape[1], table.shape[2]))

    @property
    def cells(self) -> Cells:
        """The codes of the cells."""
        return self.z, self.x, self.y

    @property
    def weights(self) -> CellWeights:
        """The masses and squared weights of the cells."""
        return self.masses, self.squares

    @property
    def design_effect(self) -> float:
        """The inflation of the variance under independence that dependent rows cause: none."""
        return 1.0

    def pool_clusters(self) -> Contingency:
        """Return this table, which has no clusters."""
        return self

    def _make_workspace(self) -> Workspace:
        return make_workspace(len(self.masses), max(self.shape[1:]))

    def merge_bins(self, x_groups: np.ndarray, y_groups: np.ndarray) -> Contingency:
        """Map the codes of x and y to groups. Those of y must not decrease."""
        shape = (self.shape[0], int(x_groups.max()) + 1, int(y_groups[-1]) + 1)
        size = max(min(len(self.masses), math.prod(shape)), shape[1])
        codes, values = out = np.empty((4, size), np.int64), np.empty((2, size))
        count = merge_cells_kernel(self.cells, self.weights, (x_groups, y_groups), out)
        z, x, y = codes[0, :count], codes[1, :count], codes[2, :count]
        squares = values[1, :count] if len(self.squares) else NO_SQUARES
        return Contingency(z, x, y, values[0, :count], shape, squares)

    def compute_log_bayes_factors(self, x_groups: np.ndarray, y_groups: np.ndarray) -> list[float]:
        """Return the log evidence for dependence, with x merged by each row of `x_groups`."""
        size, out = max(len(self.masses), self.shape[1]), np.empty(len(x_groups))
        scratch = (np.empty((4, size), np.int64), np.empty((2, size)))
        groups, workspace = (x_groups, y_groups), self._make_workspace()
        fill_log_bayes_factors(self.cells, self.weights, groups, scratch, workspace, out)
        return out.tolist()

    @cached_property
    def plugin(self) -> float:
        """The information of the observed masses, in nats, which is positively biased."""
        return compute_plugin(self.cells, self.masses, self._make_workspace())

    def compute_exact_null_mean(self) -> float:
        """Return the mean of `plugin` over all shuffles of x within z, for a table of counts."""
        total = compute_exact_null_mean(self.cells, self.masses, self._make_workspace())
        return total / float(self.masses.sum())

    def _estimate_statistics(self, value_only: bool) -> TableStatistics:
        out, starts = np.empty((1, STATISTIC_COUNT)), np.array([0, len(self.masses)])
        estimate_tables(self.cells, self.weights, starts, value_only, self._make_workspace(), out)
        return TableStatistics(*out[0].tolist())

    @cached_property
    def statistics(self) -> TableStatistics:
        """The default estimate, with all that its interval and p-value need."""
        return self._estimate_statistics(value_only=False)

    @property
    def information(self) -> float:
        """The default estimate alone, which is cheaper than `terms`."""
        return self._estimate_statistics(value_only=True).value

    @property
    def effective_rows(self) -> float:
        """The number of independent rows of equal weight that the table is worth."""
        if not len(self.squares):
            return self.statistics.effective_rows
        return float(self.masses.sum() ** 2 / self.squares.sum())

    @cached_property
    def terms(self) -> InformationTerms:
        """The default estimate of I(X; Y|Z) and its uncertainty."""
        stats, n = self.statistics, self.effective_rows
        explained, null_mean = stats.explained_fraction, stats.null_mean / stats.effective_rows
        # Subtracting the null mean is right near independence, and too much far from it.
        center = stats.value or max(stats.plugin - null_mean, 0.0)
        variance = (1 - explained) * stats.null_variance + explained * stats.free_levels / 2
        variance = (variance + stats.unit_cell_variance) / n**2
        # Near independence the variance is twice the information, and their ratio is unstable.
        if stats.plugin > max(null_mean, 1e-14):
            slope = stats.pointwise_variance / stats.plugin
        else:
            slope = 2.0 * (variance > 0)
        margins = stats.lower_margin, stats.upper_margin
        return InformationTerms(stats.value, center, slope / n, variance, *margins, stats.max_value)

    @property
    def p_value(self) -> float:
        """For independence given z: the G statistic against a gamma law with its null cumulants."""
        stats = self.statistics
        if stats.null_variance < 1e-9:
            return 1.0
        continuity = math.log(2) * stats.null_sparse_fraction  # half of one more coincidence
        excess = stats.effective_rows * stats.plugin - stats.null_mean - continuity
        return compute_gamma_tail(excess, stats.null_variance, stats.null_third_cumulant)
