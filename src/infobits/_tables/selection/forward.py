"""Forward feature selection."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ..._core.threads import map_parallel
from ..stats.bin_search import Score
from ..stats.columns import ColumnStats
from ..stats.conditional import ConditionalScorer, find_determining_columns
from ..stats.dataset import Dataset
from ..stats.marginals import Marginal, Target
from ..stats.screening import MAX_SCREENED_COLUMNS, find_top_pairs
from .pairwise import PAIRWISE_CRITERIA, iterate_pairwise_order
from .screening import ResidualScreen

METHODS = ("joint", *PAIRWISE_CRITERIA)

_SIGNIFICANCE_LEVEL = 0.05
_SCREENED_PAIRS = 4
_MAX_SMALL_SCORES, _MAX_SMALL_PICKS = 1 << 14, 10
"""Every contender is fitted in full up to this many rows times outputs, and this many picks."""


class ForwardSearch:
    """The picks so far, with the score of each given the earlier ones."""

    def __init__(
        self, dataset: Dataset, target: Target, marginals: dict[ColumnStats, Marginal]
    ) -> None:
        self.dataset, self.target, self.marginals = dataset, target, marginals
        self.remaining = sorted(
            marginals, key=lambda x: (-marginals[x].score.gain, marginals[x].score.p_value)
        )
        self.picks: list[tuple[ColumnStats, Score]] = []
        self.scorer = ConditionalScorer(dataset, target, list(marginals))
        self._scores = {column: marginal.score for column, marginal in marginals.items()}
        """Given the picks so far."""
        self._last_gains = {column: score.gain for column, score in self._scores.items()}
        self._pair_gains: dict[tuple[ColumnStats, ColumnStats], float] = {}
        self._screened_pick_count = 0
        self._runner_up_gain = 0.0
        """The best rough gain of a contender that was not fitted in full in this step."""

    @cached_property
    def _screen(self) -> ResidualScreen:
        effects = np.array([marginal.design_effect for marginal in self.marginals.values()])
        return ResidualScreen(self.scorer.model, list(self.marginals), effects)

    def _update_conditions(self) -> None:
        for column, _ in self.picks[len(self.scorer.conditions) :]:
            self.scorer.add_condition(column)

    def _score_candidates(self, candidates: Sequence[ColumnStats]) -> None:
        if unscored := [column for column in candidates if column not in self._scores]:
            self._scores |= zip(
                unscored, self.scorer.score_columns(unscored, keep_fits=True), strict=True
            )
            self._last_gains |= {column: self._scores[column].gain for column in unscored}

    def _is_significant(self, score: Score, candidate_count: float) -> bool:
        return score.value > 0 and score.p_value * candidate_count < _SIGNIFICANCE_LEVEL

    def _add_pick(self, column: ColumnStats, must_add: bool = False) -> bool:
        """Pick `column` unless `must_add` is set and it does not add significantly."""
        self._update_conditions()
        self._score_candidates([column])
        score, candidate_count = self._scores[column], len(self.remaining)
        if must_add and not self._is_significant(score, candidate_count):
            return False
        p_value = min(score.p_value * candidate_count, 1.0)  # for the choice among the candidates
        low = score.low if p_value < _SIGNIFICANCE_LEVEL else 0.0
        self.picks.append((column, score._replace(p_value=p_value, low=low)))
        self.remaining.remove(column)
        self._scores, self._runner_up_gain = {}, 0.0
        return True

    def _pick_first(self, candidates: Sequence[ColumnStats]) -> bool:
        """Pick the first candidate that is not a function of a pick, and drop those that are."""
        for column in candidates:
            if not find_determining_columns(self.dataset, [column], [x for x, _ in self.picks]):
                return self._add_pick(column)
            self.remaining.remove(column)
        return False

    def screen_pairs(self) -> None:
        """Find the pairs of columns that say much more together than apart."""
        leading = self.remaining[:MAX_SCREENED_COLUMNS]
        if len(leading) < 2:
            return
        model, classes = self.scorer.model, self.target.column.value_bins
        class_count = 4 if model.row_count >= 2000 or not classes.ordered else 2
        class_codes = classes.compute_groups(class_count)[model.target_codes]
        all_bins, all_codes = [x.value_bins for x in leading], [model.codes[x] for x in leading]
        indices = find_top_pairs(all_bins, all_codes, class_codes, _SCREENED_PAIRS)
        pairs = [(leading[i], leading[j]) for i, j in indices]
        for pair, score in zip(pairs, self.scorer.score_pairs(pairs), strict=True):
            has_synergy = score.gain > 1.5 * sum(self.marginals[x].score.gain for x in pair)
            if has_synergy and self._is_significant(score, math.comb(len(leading), 2)):
                self._pair_gains[pair] = score.gain

    def _find_better_pair(self, min_gain: float) -> tuple[ColumnStats, ColumnStats] | None:
        """Return the pair that adds the most, if that is significant and above `min_gain`."""
        pairs = [
            pair
            for pair, gain in self._pair_gains.items()
            if gain > min_gain and all(column in self.remaining for column in pair)
        ]
        if self.picks and pairs:
            for pair, score in zip(pairs, self.scorer.score_pairs(pairs), strict=True):
                self._pair_gains[pair] = score.gain * self._is_significant(score, len(pairs))
        best = max(pairs, key=self._pair_gains.__getitem__, default=None)
        return best if best and self._pair_gains[best] > min_gain else None

    def _rank_candidates(self) -> tuple[list[ColumnStats], list[ColumnStats]]:
        """Return the columns that are worth estimating in full, and a ranking of all of them."""
        if not self.picks:
            return self.remaining[:2], self.remaining[:]
        if (fit := self.scorer.base_fit) is None:
            return self.remaining[:6], self.remaining[:]
        for column, _ in self.picks[self._screened_pick_count :]:
            self._screen.add_pick(column)
        self._screened_pick_count, row_count = len(self.picks), self.scorer.model.row_count
        gains = self._screen.compute_gains(fit.held_out.derivatives)
        leading = sorted(self.remaining, key=lambda x: -gains[x])
        is_small = fit.held_out.scores.size <= _MAX_SMALL_SCORES
        max_count, min_fraction = (6, 0.2) if is_small else (2, 0.6)
        min_gain = max(min_fraction * gains[leading[0]], math.log(len(leading)) - 1)
        shortlist = [x for x in leading[:max_count] if gains[x] > min_gain]
        # The screen's coarse bins conceal many labels and fine structure.
        detailed = (
            x for x in self.remaining if self.marginals[x].bin_count > 32 and x not in shortlist
        )
        shortlist += sorted(
            (x for x in detailed if self._last_gains[x] * row_count > max(min_gain, 3)),
            key=lambda x: -self._last_gains[x],
        )[:2]
        if len(self.remaining) <= 3:
            shortlist = leading
        for column in shortlist:
            self._screen.forget_interactions(column)
        modeled = list(filter(self.scorer.needs_model, shortlist))
        if len(modeled) > 1 and not (is_small and len(self.picks) < _MAX_SMALL_PICKS):
            estimate_gain = partial(self.scorer.model.estimate_gain, fit)
            self._last_gains |= zip(modeled, map_parallel(estimate_gain, modeled), strict=True)
            best = max(modeled, key=self._last_gains.__getitem__)
            shortlist = [x for x in shortlist if x is best or x not in modeled]
            self._runner_up_gain = max(self._last_gains[x] for x in modeled if x is not best)
        unexplained = dict(zip(self.marginals, self._screen.unexplained.tolist(), strict=True))

        def compute_priority(column: ColumnStats) -> float:
            relevance = self.marginals[column].score.gain * row_count * max(unexplained[column], 0)
            return max(gains[column], 0.0) + 0.05 * relevance + 0.01 * gains[column]

        return shortlist, sorted(self.remaining, key=compute_priority, reverse=True)

    def run_joint_step(self, remaining_count: float, must_add: bool) -> bool:
        """Pick the column, or pair, that adds the most to all earlier picks together.

        Candidates compete on their information less the cost of learning it, so a column of many
        labels must add more. Return False if the search is over.
        """
        self._update_conditions()
        shortlist, ranking = self._rank_candidates()
        self._score_candidates(shortlist)
        scores, candidate_count = self._scores, len(self.remaining)
        # A false pick costs little unless it decides where to stop.
        correction = candidate_count if must_add else candidate_count / 10
        adding = [x for x in shortlist if self._is_significant(scores[x], correction)]
        adding.sort(key=lambda x: -scores[x].gain)
        gains = [*(scores[x].gain for x in adding), self._runner_up_gain, 0.0, 0.0]
        best, second = sorted(gains, reverse=True)[:2]
        if remaining_count > 1 and (
            pair := self._find_better_pair(best + (best if remaining_count > 2 else second))
        ):
            first, last = sorted(pair, key=lambda x: -self.marginals[x].score.gain)
            self._pick_first([first])
            self._pick_first([last])
        elif not self._pick_first(adding) and not (must_add and adding):
            return not must_add and self._pick_first([x for x in ranking if x in self.remaining])
        return True

    def run_pairwise_steps(self, method: str, max_count: float) -> None:
        """Pick by a pairwise criterion, up to `max_count` picks or else while they add."""
        candidates = {x: self.marginals[x] for x in self.remaining}
        order = iterate_pairwise_order(self.dataset, self.target, candidates, method)
        if max_count < math.inf:  # the model then needs a sample of the picks only
            order = iter(picks := list(itertools.islice(order, int(max_count))))
            self.scorer = ConditionalScorer(self.dataset, self.target, picks)
        for column in order:
            if not self._add_pick(column, must_add=max_count == math.inf):
                return
        self.remaining.clear()  # any others are functions of the picks, or are not needed
