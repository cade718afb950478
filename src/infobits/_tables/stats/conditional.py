"""The information of columns about a target, given other columns.

Conditions with few values split the rows into strata, which are counted in full. Where the strata
are too small, or a condition is continuous, a model of the target on a sample of rows takes over.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..._core.threads import map_parallel
from ..._estimation.discrete.clustered import AnyContingency
from .accumulators import RowDesign, TableSpec, count_tables
from .bin_search import Binnings, Score, is_determined, search_binnings
from .columns import ColumnStats
from .dataset import ColumnPair, Dataset
from .encoders import Bins, JointEncoder, RowEncoder
from .marginals import Target, get_scoring_bins
from .model.likelihood import ModelFit
from .model.target_model import UNKNOWN, TargetModel

_MIN_CELL_ROWS = 5  # with fewer on average, a table is checked against the model
_MIN_STRATUM_ROWS = 4
_MAX_STRATA = 1 << 16
_PAIR_BINS = (4, 16, 64)


def _choose_score(from_table: Score | None, from_model: Score) -> Score:
    """Return the more precise score. Each can miss dependence, so the larger wins a conflict."""
    if from_table is None:
        return from_model
    precise, vague = sorted((from_table, from_model), key=lambda score: score.high - score.low)
    return vague if vague.low > precise.high else precise


def _build_pair_binnings(pair: ColumnPair, row_count: int) -> tuple[RowEncoder, Binnings]:
    """Return the finest joint bins of two columns that the rows allow, and coarser groupings."""
    limits = [[count if x.finest_bins.ordered else 4 * count for x in pair] for count in _PAIR_BINS]
    levels = [
        [x.finest_bins.coarsen_to(n) for x, n in zip(pair, row, strict=True)] for row in limits
    ]
    finer_count = sum(a.size * b.size < row_count for a, b in levels[1:])
    first, second = levels[finer_count]
    groups = {}  # by their number, which omits a level that merges nothing
    for first_limit, second_limit in limits[finer_count::-1]:
        a, b = first.compute_groups(first_limit), second.compute_groups(second_limit)
        groups[a[-1], b[-1]] = np.add.outer(a * (b[-1] + 1), b).ravel()
    binnings = Binnings(np.array([*groups.values()]), exact=True, prefers_finest=False)
    return JointEncoder(first, second), binnings


def find_determining_columns(
    dataset: Dataset, columns: Sequence[ColumnStats], sources: Sequence[ColumnStats]
) -> dict[ColumnStats, ColumnStats]:
    """Map each of `columns` that is a function of one of `sources` to the first such source."""
    design = RowDesign(dataset.design.weights)
    pairs = [(x, z) for x in columns for z in reversed(sources) if not x.is_id]
    specs = [TableSpec(x.finest_bins, z.finest_bins, design) for x, z in pairs]
    tables = count_tables(dataset.table, specs, "Finding redundant columns")
    return {
        x: z
        for (x, z), table in zip(pairs, tables, strict=True)
        if is_determined(table.pool_clusters(), x.finest_bins, z.finest_bins)
    }


class ConditionalScorer:
    """Scores of `columns` given a growing list of conditions, which must be among them."""

    def __init__(self, dataset: Dataset, target: Target, columns: Sequence[ColumnStats]) -> None:
        self.dataset, self.target, self.columns = dataset, target, columns
        self.conditions: list[ColumnStats] = []
        self.has_used_model = False
        self._has_strata = True
        self._strata: RowEncoder | None = None
        self._strata_with_target: RowEncoder = target.bins
        self._stratum_count = 1
        """The number of strata that hold rows, or a bound on it."""
        self._fits: dict[tuple[ColumnStats, ...], ModelFit] = {}
        """By the columns that they add to the conditions."""
        self._tables: dict[ColumnStats, tuple[Bins, AnyContingency]] = {}
        """The counts within the strata of the columns that were scored last."""

    @cached_property
    def model(self) -> TargetModel:
        """The sample of rows and its models."""
        return TargetModel(self.dataset, self.target, self.columns)

    @cached_property
    def base_fit(self) -> ModelFit | None:
        """The model of the target on the conditions, unless the rows are too few for one."""
        return self.model.fit_conditions(self.conditions, self._fits.pop((), None))

    def add_condition(self, column: ColumnStats) -> None:
        """Condition all later scores on `column` too."""
        self.conditions.append(column)
        self._fits = {(): self._fits[column,]} if (column,) in self._fits else {}
        self.__dict__.pop("base_fit", None)
        bins = column.finest_bins
        self._has_strata &= bins.exact
        if not self._has_strata:
            return
        strata: RowEncoder = bins
        self._stratum_count = int(np.count_nonzero(bins.sizes))
        if self._strata:
            spec = TableSpec(bins, self._strata, RowDesign(self.dataset.design.weights))
            table = count_tables(self.dataset.table, [spec], "Conditioning")[0].pool_clusters()
            strata = JointEncoder(self._strata, bins, table.y * strata.size + table.x)
            self._stratum_count = strata.size
        max_count = min(self.dataset.row_count / _MIN_STRATUM_ROWS, _MAX_STRATA)
        self._has_strata = self._stratum_count <= max_count
        self._strata = strata
        self._strata_with_target = JointEncoder(strata, self.target.bins)

    def _score_tables(
        self, axes: Sequence[tuple[RowEncoder, Binnings, RowDesign]]
    ) -> list[tuple[Score, AnyContingency]]:
        stratum_count = self._strata.size if self._strata else 1
        specs = [
            TableSpec(x, self._strata_with_target, design, stratum_count) for x, _, design in axes
        ]
        tables = count_tables(self.dataset.table, specs, "Counting")

        def search_table(index: int) -> tuple[Score, AnyContingency]:
            result = search_binnings(tables[index], axes[index][1], self.target.binnings)
            return result.score, tables[index]

        return map_parallel(search_table, range(len(axes)), self.dataset.row_count)

    def _score_with_model(
        self, additions: Sequence[tuple[ColumnStats, ...]], keep_fits: bool
    ) -> list[Score]:
        if not additions or (base := self.base_fit) is None:
            return [UNKNOWN] * len(additions)
        self.has_used_model = True
        # A label that occurs once fixes its row, so nothing can be learned of that row's target.
        labels = [x.value_bins for x in self.conditions if not x.value_bins.ordered]
        singleton_rows = max((np.count_nonzero(bins.sizes == 1) for bins in labels), default=0)
        is_id = any(x.is_id and not x.value_bins.ordered for x in self.conditions)
        unknown = 1.0 if is_id else (singleton_rows / self.dataset.row_count) ** 2

        def score_addition(columns: tuple[ColumnStats, ...]) -> Score:
            score, fit = self.model.score_addition(base, columns)
            if keep_fits:
                self._fits[columns] = fit
            high = score.high + unknown * self.target.entropy
            return score._replace(low=score.low * (1 - unknown), high=high)

        return map_parallel(score_addition, additions, 4 * self.model.row_count)

    def _get_max_information(self, column: ColumnStats) -> float:
        """Return the smaller of the entropies of the target and of `column`, allowing for noise."""
        bins = column.finest_bins
        max_value = math.log(np.count_nonzero(bins.sizes)) if bins.exact else math.inf
        return min(max_value, self.target.entropy + self.target.bins.count / self.dataset.row_count)

    def needs_model(self, column: ColumnStats) -> bool:
        """Test whether the strata, if there are any, have too few rows to score `column`."""
        x_count, y_count = (
            min(bins.count, 16) if bins.ordered else bins.count
            for bins in (column.finest_bins, self.target.bins)
        )
        min_rows = _MIN_CELL_ROWS * self._stratum_count * x_count * y_count
        return not self._has_strata or self.dataset.row_count < min_rows

    def _choose_bins(self, column: ColumnStats) -> Bins:
        bins = get_scoring_bins(column, self.target.bins, self.dataset.get_design(column))
        return bins.coarsen_numbers(max(self.dataset.row_count // self._stratum_count // 4, 32))

    def score_columns(self, columns: Sequence[ColumnStats], keep_fits: bool = False) -> list[Score]:
        """Score each of `columns`. With `keep_fits`, one of them can cheaply become a condition."""
        all_bins = {x: self._choose_bins(x) for x in columns if self._has_strata}
        axes = [
            (bins, Binnings.from_bins(bins), self.dataset.get_design(column))
            for column, bins in all_bins.items()
        ]
        scores, self._tables = {}, {}
        for column, (score, table) in zip(all_bins, self._score_tables(axes), strict=True):
            scores[column], self._tables[column] = score, (all_bins[column], table)
        modeled = list(filter(self.needs_model, columns))
        model_scores = self._score_with_model([(x,) for x in modeled], keep_fits)
        for column, score in zip(modeled, model_scores, strict=True):
            score = score.clip_to(self._get_max_information(column))
            scores[column] = _choose_score(scores.get(column), score)
        return [scores[x].clip_to(self.target.get_max_information(x)) for x in columns]

    def predict_class_masses(self, column: ColumnStats, bins: Bins) -> np.ndarray | None:
        """Return what the conditions predict in each of `bins` of a column that was just scored.

        The result has a column for each of the target's `class_groups`, and an arbitrary scale.
        """
        class_groups, key_bins = self.target.class_groups, bins.key_bins
        if column in self._tables:
            counted, table = self._tables[column][0], self._tables[column][1].pool_clusters()
            strata = np.zeros((table.shape[0], class_groups[-1] + 1))
            np.add.at(strata, (table.z, class_groups[table.y]), table.masses)
            rates = np.zeros((counted.size, strata.shape[1]))
            scales = table.masses / strata.sum(1)[table.z] / counted.masses[table.x]
            np.add.at(rates, table.x, strata[table.z] * scales[:, None])
            masses = rates[counted.key_bins] * column.value_bins.masses[:, None]
        elif self.base_fit:
            value_groups = class_groups[self.target.bins.key_bins]
            masses = self.model.predict_class_masses(self.base_fit, value_groups)
            key_bins = key_bins[self.model.codes[column]]
        else:
            return None
        return np.stack([np.bincount(key_bins, x, bins.size) for x in masses.T], axis=1)

    def score_pairs(self, pairs: Sequence[ColumnPair]) -> list[Score]:
        """Score each pair of columns as one variable."""
        if not self._has_strata:
            return self._score_with_model(pairs, keep_fits=False)
        stratum_rows = self.dataset.row_count // self._stratum_count
        axes = [
            (*_build_pair_binnings(x, stratum_rows), self.dataset.get_design(*x)) for x in pairs
        ]
        return [score for score, _ in self._score_tables(axes)]

    def collect_notes(self) -> list[str]:
        """Return what a reader should know about the estimates so far."""
        if not self.has_used_model:
            return []
        rows = f" on a sample of {self.model.row_count:,} rows" if self.model.is_subsample else ""
        return [f"conditional information comes from a cross-validated model{rows}"]
