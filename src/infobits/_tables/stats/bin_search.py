"""A column's information about a target, in the bins for which the evidence is strongest."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.estimate import Z_95
from ..._estimation.discrete.clustered import AnyContingency
from ..._estimation.discrete.contingency import Contingency, InformationTerms
from .binning import build_nested_groups
from .columns import MAX_UNBINNED_VALUES
from .encoders import Bins

_DECISIVE_EVIDENCE = 200.0  # above this log Bayes factor, coarser bins of the target add nothing

_LOSS_EXPONENT = 1.35
"""B quantile bins lose about B**-1.35 of the variance of a normal variable, and so of weak
information. That gives 0.39, 0.15 and 0.06 for 2, 4 and 8 bins, against 0.36, 0.14 and 0.055."""


type Levels = tuple[int, int]
"""The index of a binning of x, and of y."""


class Score(NamedTuple):
    """An estimate of information, in nats."""

    value: float
    low: float
    high: float
    p_value: float
    gain: float
    """The log loss that a model would save on new rows: `value` less the cost of learning it."""

    @classmethod
    def from_terms(cls, terms: InformationTerms, p_value: float, gain: float) -> Score:
        """Build a score with the 95% interval of `terms`."""
        return cls(terms.value, *terms.interval, p_value, gain)

    @property
    def stderr(self) -> float:
        """The standard error, widened so that 1.96 of it spans most of a skewed interval."""
        longer_side = max(self.high - self.value, self.value - self.low)
        return max((self.high - self.low) / 2, 0.9 * longer_side) / Z_95

    def clip_to(self, max_value: float) -> Score:
        """Limit the value and the interval to `max_value`."""
        value, low, high = (min(x, max_value) for x in self[:3])
        return Score(value, low, high, self.p_value, self.gain)


NO_INFORMATION = Score(0.0, 0.0, 0.0, 1.0, 0.0)


class Binnings(NamedTuple):
    """Ever coarser groupings of the codes on one axis of a table, the finest first."""

    groups: np.ndarray
    exact: bool
    """Whether the first grouping loses nothing."""
    prefers_finest: bool
    """Whether the first grouping is used whenever it shows dependence, as it is for labels."""
    is_finest_speculative: bool = False
    """Whether the first grouping must beat the others clearly: it treats integers as labels."""

    @classmethod
    def from_bins(cls, bins: Bins, factor: int = 2, min_bins: int = 1) -> Binnings:
        """Return groupings of `bins` into powers of two, each `factor` times coarser."""
        if not bins.ordered:
            return cls(np.arange(bins.size)[None], exact=True, prefers_finest=True)
        max_bins = 1 << max(2 * bins.count // factor - 1, 1).bit_length() - 1
        # A single bin asks only whether the value is missing.
        groups = build_nested_groups(
            bins.sizes, max_bins, factor, min_bins if bins.sizes[-1] else 2
        )
        return cls(groups, bins.exact, bins.exact and bins.count <= MAX_UNBINNED_VALUES)

    def get_bin_count(self, level: int) -> int:
        """Return the number of bins in grouping `level`, without that of missing values."""
        return max(int(self.groups[level, -1]), 1)


class SearchResult(NamedTuple):
    """The score of a column, and what the search saw of the target's binnings."""

    score: Score
    target_evidence: list[float]
    """The greatest log Bayes factor at each binning of the target that was tried."""
    target_level: int
    bin_count: int
    design_effect: float


def _get_threshold(cell_count: int) -> float:
    """Return the log Bayes factor that a binning must reach.

    A false positive reports more information the finer its bins are, so those need more evidence.
    """
    return max(1.6 * math.log(cell_count), 3.0)


class _Evidence:
    """The log Bayes factor of each binning of a table, by the levels of its two axes."""

    def __init__(self, table: AnyContingency, x: Binnings, y: Binnings) -> None:
        row_counts = [table.shape[0] * max(count, 1) for count in x.groups[:, -1].tolist()]
        self.factors: dict[Levels, float] = {}
        self.margins: dict[Levels, float] = {}
        """By how much each factor exceeds its threshold."""
        self.by_target_level: list[float] = []
        for j, y_groups in enumerate(y.groups):
            step, y_count = 3 if y.is_finest_speculative and not j else 1, y.get_bin_count(j)
            x_groups = x.groups if step == 1 else x.groups[::step].copy()
            factors = table.compute_log_bayes_factors(x_groups, y_groups)
            for i, factor in zip(range(0, len(row_counts), step), factors, strict=True):
                self.factors[i, j] = factor
                self.margins[i, j] = factor - _get_threshold(row_counts[i] * y_count)
            self.by_target_level.append(max(factors))
            if max(factors) > _DECISIVE_EVIDENCE and (j or not y.exact):
                break
        finest, *coarser = self.by_target_level
        if y.is_finest_speculative and finest < 1.2 * max(coarser) + 10:
            self.margins = {levels: value for levels, value in self.margins.items() if levels[1]}
        # Where nothing shows, the last and coarsest table has the most power.
        self.best = max(reversed(self.margins), key=self.margins.__getitem__)

    def list_estimable_levels(self, prefers_finest: bool) -> list[Levels]:
        """Return the binnings that show dependence, in order of preference."""
        (i, j), best_margin = self.best, self.margins[self.best]
        finest = (
            [(0, 0)]
            if prefers_finest and (self.factors[0, 0] >= 3 or len(self.factors) == 1)
            else []
        )
        if best_margin < 0 and len(self.factors) > 1:
            return finest
        # The likelihood is frugal with bins: the next finer ones hold more than they cost.
        finer = [(i - 1, j - 1), (i - 1, j), (i, j - 1)]
        return [
            *finest,
            *(x for x in finer if self.margins.get(x, -1) > best_margin / 4),
            self.best,
        ]


def _correct_for_binning(
    table: AnyContingency, axes: tuple[Binnings, Binnings], levels: Levels, terms: InformationTerms
) -> InformationTerms:
    """Add what finer bins would add, extrapolated from what the last refinement added."""
    loss = 0.0
    for axis, binnings in enumerate(axes):
        bin_count, coarser_count, increase = binnings.get_bin_count(levels[axis]), 1, terms.center
        if bin_count == 1 or (binnings.exact and not levels[axis]):
            continue
        if terms.value and levels[axis] + 1 < len(binnings.groups):
            x_level, y_level = levels[0] + (axis == 0), levels[1] + (axis == 1)
            coarser = table.merge_bins(axes[0].groups[x_level], axes[1].groups[y_level])
            coarser_count = binnings.get_bin_count(levels[axis] + 1)
            increase = max(terms.center - (coarser.information or coarser.terms.center), 0.0)
        loss += increase / (max(bin_count / coarser_count, 2.0) ** _LOSS_EXPONENT - 1)
    if not loss:
        return terms
    correction = min(loss, terms.value / 4)
    scale = 1 + correction / terms.center
    return terms._replace(
        slope=terms.slope * scale,
        base_variance=terms.base_variance * scale**2 + (correction / 4) ** 2,
        value=terms.value + correction,
        center=terms.center + correction,
        lower_margin=terms.lower_margin + correction / 3,
        upper_margin=terms.upper_margin + loss - 2 * correction / 3,
        max_value=math.inf,
    )


def search_binnings(table: AnyContingency, x: Binnings, y: Binnings) -> SearchResult:
    """Estimate the information in `table` at the best of the binnings of its two axes."""
    evidence = _Evidence(table, x, y)
    levels = best = evidence.best
    strongest = table.merge_bins(x.groups[best[0]], y.groups[best[1]])
    p_value, try_count = strongest.p_value, len(evidence.factors)
    if try_count > 1 and p_value < 1:  # Šidák's correction for the choice of bins
        p_value = -math.expm1(try_count * math.log1p(-p_value))
    for i, j in evidence.list_estimable_levels(x.prefers_finest and y.prefers_finest):
        merged = strongest if (i, j) == best else table.merge_bins(x.groups[i], y.groups[j])
        if merged.terms.value:
            levels, terms = (i, j), merged.terms
            break
    else:
        terms = strongest.terms._replace(value=0.0)
    if terms.center:
        terms = _correct_for_binning(table, (x, y), levels, terms)
    gain = evidence.factors[best] / strongest.effective_rows if terms.value else 0.0
    score, bin_count = Score.from_terms(terms, p_value, gain), x.get_bin_count(levels[0])
    return SearchResult(
        score, evidence.by_target_level, levels[1], bin_count, strongest.design_effect
    )


def is_determined(table: Contingency, x: Bins, by: Bins) -> bool:
    """Test whether x is a function of the column on the table's y axis, as far as bins can show."""
    used_count = np.count_nonzero(by.sizes)
    if len(table.masses) == used_count:
        return bool(by.sizes.sum() >= 2 * used_count)  # any column is a function of an ID
    if by.exact or not (x.ordered and by.ordered) or by.count < 8:
        return False
    # A monotone function of a binned column runs through the table as a staircase.
    return bool(len(table.masses) < used_count + np.count_nonzero(x.sizes[:-1]))
