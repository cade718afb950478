"""Contingency tables of rows that come in independent clusters, such as patients or time blocks.

Each cluster has a table of standardized residuals, and Pearson's statistic is the squared norm of
their sum. The Gram matrix of those tables gives the design effect of Rao and Scott (1981), by which
the counts are deflated, and the null distribution of the statistic under random sign flips.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
lazy from scipy import sparse

from ..._core.estimate import Z_95
from ..._core.factorize import Codes, combine_codes
from .contingency import Contingency, InformationTerms, compute_gamma_tail

MAX_CLUSTERS = 64
"""Groups are pooled into this many clusters, which keeps a standard error within about 9%."""

_MAX_DENSE_ENTRIES = 1 << 20


def assign_clusters(group_count: int) -> np.ndarray:
    """Return a cluster for each group: a balanced, fixed, pseudorandom assignment."""
    if group_count <= MAX_CLUSTERS:
        return np.arange(group_count)
    return np.random.default_rng(0).permutation(group_count) % MAX_CLUSTERS


def compute_student_inflation(cluster_count: float) -> float:
    """Return the squared ratio of Student's 97.5% quantile to the normal one."""
    return float(special.stdtrit(max(cluster_count - 1, 1), 0.975) / Z_95) ** 2


def _compute_gram(keys: Codes, clusters: Codes, values: np.ndarray) -> np.ndarray:
    """Return MᵀM for the matrix M that sums `values` by key and cluster."""
    if keys.size * clusters.size <= min(_MAX_DENSE_ENTRIES, 64 * len(values) + 4096):
        indices = keys.values * clusters.size + clusters.values
        matrix = np.bincount(indices, values, keys.size * clusters.size).reshape(keys.size, -1)
        return matrix.T @ matrix
    matrix = sparse.csr_array((values, (keys.values, clusters.values)), (keys.size, clusters.size))
    return (matrix.T @ matrix).toarray()


def _sum_for_entries(keys: Codes, values: np.ndarray) -> np.ndarray:
    return keys.count_occurrences(values)[keys.values]


@dataclass(eq=False)
class ClusteredContingency:
    """A contingency table that is split by cluster, with the interface of `Contingency`."""

    entries: Contingency
    """The table whose x code is `cluster_count` times the label of x, plus the cluster."""
    cluster_count: int
    group_count: int
    """The number of independent groups that were pooled into the clusters."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The number of codes of z, x and y."""
        z_size, x_size, y_size = self.entries.shape
        return z_size, x_size // self.cluster_count, y_size

    def merge_bins(self, x_groups: np.ndarray, y_groups: np.ndarray) -> ClusteredContingency:
        """Map the codes of x and y to groups. Those of y must not decrease."""
        groups = x_groups[:, None] * self.cluster_count + np.arange(self.cluster_count)
        return replace(self, entries=self.entries.merge_bins(groups.ravel(), y_groups))

    def pool_clusters(self) -> Contingency:
        """Return the observed table of all clusters together."""
        labels = np.arange(self.entries.shape[1]) // self.cluster_count
        return self.entries.merge_bins(labels, np.arange(self.shape[2]))

    @cached_property
    def _clusters(self) -> Codes:
        return Codes(self.entries.x % self.cluster_count, self.cluster_count)

    @cached_property
    def _labels(self) -> tuple[Codes, Codes, Codes, float]:
        """z, x and y, and the fraction of the mass whose label occurs in one cluster only.

        Such labels identify their group and say nothing about others, so they become one label.
        """
        entries, clusters = self.entries, self._clusters.values
        z, labels = Codes(entries.z, self.shape[0]), []
        is_confined = np.zeros(len(clusters), bool)
        for values, size in zip(
            (entries.x // self.cluster_count, entries.y), self.shape[1:], strict=True
        ):
            keys = combine_codes([z, Codes(values, size)])
            any_cluster = np.empty(keys.size, np.int64)
            any_cluster[keys.values] = clusters
            confined = _sum_for_entries(keys, clusters != any_cluster[keys.values]) == 0
            labels.append(Codes(np.where(confined, size, values), size + 1))
            is_confined |= confined
        fraction = float(entries.masses[is_confined].sum() / entries.masses.sum())
        return z, labels[0], labels[1], fraction

    @cached_property
    def _keys(self) -> tuple[Codes, Codes, Codes]:
        """The row, column and cell of each entry."""
        z, x, y, _ = self._labels
        columns = combine_codes([z, y])
        return combine_codes([z, x]), columns, combine_codes([columns, x])

    @cached_property
    def _margins(self) -> list[np.ndarray]:
        """The total mass of the stratum, the row and the column of each entry."""
        keys = (self._labels[0], *self._keys[:2])
        return [_sum_for_entries(codes, self.entries.masses) for codes in keys]

    @cached_property
    def _gram(self) -> np.ndarray:
        (rows, columns, cells), masses = self._keys, self.entries.masses
        stratum_totals, row_totals, column_totals = self._margins
        parts = [
            (1, cells, row_totals * column_totals / stratum_totals),
            (-1, rows, row_totals),
            (-1, columns, column_totals),
            (1, self._labels[0], stratum_totals),
        ]
        return np.sum(
            [
                sign * _compute_gram(keys, self._clusters, masses / np.sqrt(expected))
                for sign, keys, expected in parts
            ],
            axis=0,
        )

    @cached_property
    def _cluster_fractions(self) -> np.ndarray:
        return self._clusters.count_occurrences(self.entries.masses) / self.entries.masses.sum()

    @cached_property
    def _concentration(self) -> float:
        """The probability that two rows share a cluster."""
        return min(float((self._cluster_fractions**2).sum()), 1 - 1e-9)

    @cached_property
    def _degrees_of_freedom(self) -> float:
        z, level_counts = self._labels[0], []
        for keys in self._keys[:2]:
            strata = np.full(keys.size, z.size)
            strata[keys.values] = z.values
            level_counts.append(np.bincount(strata, minlength=z.size + 1)[:-1])
        return float((np.maximum(level_counts[0] - 1, 0) * (level_counts[1] - 1)).sum())

    @cached_property
    def _mean_weight(self) -> float:
        """The variance of a cell's mass for each unit of its mean, were the rows independent."""
        masses, squares = self.entries.weights
        return float(squares.sum() / masses.sum()) if len(squares) else 1.0

    @cached_property
    def design_effect(self) -> float:
        """The inflation of the variance under independence that the clusters cause."""
        if not self._degrees_of_freedom:
            return 1.0
        spread = np.trace(self._gram) - self._gram.sum() * self._concentration
        variance = spread / (1 - self._concentration) / self._degrees_of_freedom
        return max(float(variance) / self._mean_weight, 1.0)

    @cached_property
    def _deflated(self) -> Contingency:
        """The table of all clusters, with its counts worth `design_effect` times less."""
        (z, x, y, _), cells, (masses, squares) = self._labels, self._keys[2], self.entries.weights
        any_entry = np.full(cells.size, -1)
        any_entry[cells.values] = np.arange(len(masses))
        used = np.flatnonzero(any_entry >= 0)
        codes = [axis.values[any_entry[used]] for axis in (z, x, y)]
        totals = cells.count_occurrences(masses)[used]
        table = Contingency(codes[0], codes[1], codes[2], totals, (z.size, x.size, y.size))
        if len(squares) or self.design_effect > 1:
            base = cells.count_occurrences(squares)[used] if len(squares) else totals
            table.squares = base * self.design_effect
        return table

    def compute_log_bayes_factors(self, x_groups: np.ndarray, y_groups: np.ndarray) -> list[float]:
        """Return the log evidence for dependence, with x merged by each row of `x_groups`."""
        tables = (self.merge_bins(groups, y_groups)._deflated for groups in x_groups)
        return [
            x.compute_log_bayes_factors(np.arange(x.shape[1])[None], np.arange(x.shape[2]))[0]
            for x in tables
        ]

    @property
    def effective_rows(self) -> float:
        """The number of independent rows of equal weight that the table is worth."""
        return self._deflated.effective_rows

    @property
    def information(self) -> float:
        """The default estimate alone, which is cheaper than `terms`."""
        return self._deflated.information

    def _compute_sampling_variance(self) -> tuple[float, float]:
        """Return the variance of the mean pointwise information, by cluster and by row."""
        masses, (stratum_totals, row_totals, column_totals) = self.entries.masses, self._margins
        ratios = _sum_for_entries(self._keys[2], masses) * stratum_totals
        pointwise, fractions = np.log(ratios / (row_totals * column_totals)), masses / masses.sum()
        deviations = pointwise - (fractions * pointwise).sum()
        by_cluster = (self._clusters.count_occurrences(fractions * deviations) ** 2).sum()
        by_row = (fractions * deviations**2).sum() * self._mean_weight / masses.sum()
        return float(by_cluster) / (1 - self._concentration), float(by_row)

    @cached_property
    def terms(self) -> InformationTerms:
        """The default estimate of I(X; Y|Z) and its cluster-robust uncertainty."""
        terms, (by_cluster, by_row) = self._deflated.terms, self._compute_sampling_variance()
        inflation = compute_student_inflation(1 / self._concentration)
        first_order = max(by_cluster / by_row, 1.0) / self.design_effect if by_row else 1.0
        # Unequal design effects among the contrasts raise the variance under independence.
        fractions = self._cluster_fractions
        centered = self._gram - np.outer(self._gram.sum(1), fractions)
        centered -= np.outer(fractions, centered.sum(0))
        np.fill_diagonal(centered, 0.0)
        expected = self._degrees_of_freedom * (self.design_effect * self._mean_weight) ** 2
        second_order = max(float((centered**2).sum()) / expected, 1.0) if expected else 1.0
        max_value = math.log(min(self.shape[1:]))
        # Deflated counts are not whole numbers, which makes their bias correction approximate.
        correction = max(self._deflated.statistics.plugin - terms.value, 0.0) * (terms.value > 0)
        margin = correction * (1 - 1 / self.design_effect) / 4 + self._labels[3] ** 2 * max_value
        return terms._replace(
            slope=terms.slope * first_order * inflation,
            base_variance=terms.base_variance * second_order * inflation,
            upper_margin=terms.upper_margin + margin,
            max_value=max_value if self._labels[3] else terms.max_value,
        )

    @property
    def p_value(self) -> float:
        """For independence given z: Pearson's statistic against its sign-flip distribution."""
        between = self._gram - np.diag(np.diag(self._gram))
        variance = 2 * float((between**2).sum())
        if not self._degrees_of_freedom or variance < 1e-18 * self._mean_weight**2:
            return 1.0
        # Centering on the observed margins correlates the groups slightly.
        excess = float(between.sum() - np.trace(self._gram) / max(self.group_count - 1, 1))
        return compute_gamma_tail(excess, variance, 8 * float((between @ between * between).sum()))


type AnyContingency = Contingency | ClusteredContingency
