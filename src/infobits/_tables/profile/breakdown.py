"""Why a column matters: the target within each of its bins."""

import datetime
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._render.figures import format_plot_label
from ..._render.report import Report, format_number
from ..._render.table import TextTable
from ..._render.text import format_percent, truncate_text
from ..io.dataframes import DATE
from ..stats.bin_search import Score
from ..stats.columns import MAX_UNBINNED_VALUES, ColumnStats
from ..stats.conditional import ConditionalScorer
from ..stats.encoders import Bins
from ..stats.marginals import Marginal, Target
from ..stats.value_counts import ValueCounts

_BIN_COUNTS = (10, 32, 128)
_MAX_LABELS = 20
_MAX_DEFERRED_CELLS = 1 << 12


@dataclass(frozen=True)
class BinProfile:
    """One bin or label of a column.

    Attributes:
        name: The label, the range of values, "(other)" or "(missing)".
        count: Its rows.
        target_rates: The fraction of its rows in each of the breakdown's `classes`.
        expected_rates: Those fractions as the `given` columns predict them, or else in all rows.
        contribution: Its share of the rows times the KL divergence of its target from the expected
            one. Without `given`, these sum to the plug-in mutual information.
        weight_of_evidence: For a binary target, the natural log of its odds of a non-event over
            the expected odds. Half a row is added to a bin that lacks either class.
        information_value: Its excess share of the non-events less that of the events, times
            `weight_of_evidence`.

    Examples:
        >>> import infobits as ib
        >>> table = {"plan": ["free"] * 60 + ["paid"] * 40, "churn": [1, 0] * 35 + [0] * 30}
        >>> ib.profile(table, "churn")["plan"].breakdown["paid"].target_rates
        (0.875, 0.125)
    """

    name: str
    count: int
    target_rates: tuple[float, ...]
    expected_rates: tuple[float, ...]
    contribution: float
    weight_of_evidence: float | None = None
    information_value: float | None = None


@dataclass(frozen=True, repr=False)
class Breakdown(Report[BinProfile]):
    """The target within each bin of one column, beside what any `given` columns predict.

    Attributes:
        name: The column's name.
        target: The target's name.
        given: The names of the conditions behind the expected rates.
        classes: The target's commonest labels, or its quartiles. Of two, the second is the event:
            the greater number, "true", or the rarer label.
        bins: A `BinProfile` for each quantile bin, or for each of the commonest labels.
        information_value: For a binary target, the sum over the bins.
        unit: The unit of the contributions.

    Examples:
        >>> import infobits as ib
        >>> table = {"plan": ["free"] * 60 + ["paid"] * 40, "churn": [1, 0] * 35 + [0] * 30}
        >>> round(ib.profile(table, "churn")["plan"].breakdown.information_value, 2)
        0.77
    """

    name: str
    target: str
    given: tuple[str, ...]
    classes: tuple[str, ...]
    bins: tuple[BinProfile, ...]
    information_value: float | None
    unit: str

    row_type = BinProfile

    def _iter_named_rows(self) -> Any:
        return ((row.name, row) for row in self.bins)

    @property
    def _first_shown_class(self) -> int:
        return 1 if len(self.classes) == 2 else 0

    def table(self) -> TextTable:
        """Return the formatted cells that the report prints."""
        first, is_binary = self._first_shown_class, self.information_value is not None
        rates = [f"{'rate of ' * first}{truncate_text(name)}" for name in self.classes[first:]]
        header = ["bin", "rows", *rates, self.unit, *["WoE", "IV"] * is_binary]

        def format_row(row: BinProfile) -> list[str]:
            rates = [
                format_percent(rate) + (f" ({format_percent(expected)})" if self.given else "")
                for rate, expected in zip(row.target_rates, row.expected_rates, strict=True)
            ]
            values = [
                row.contribution,
                *[row.weight_of_evidence, row.information_value] * is_binary,
            ]
            return [row.name, f"{row.count:,}", *rates[first:], *map(format_number, values)]

        notes = [f"information value: {format_number(self.information_value)}"] * is_binary
        notes += [f"in parentheses: the rate expected from {', '.join(self.given)}"] * bool(
            self.given
        )
        return TextTable(
            f"{self.target} by {self.name}", header, [*map(format_row, self.bins)], notes
        )

    def _build_charts(self) -> list[Any]:
        return [
            _BreakdownChart(self, f"{truncate_text(self.target)} by {truncate_text(self.name)}")
        ]


@dataclass(frozen=True)
class _BreakdownChart:
    """Stacked bars of the target rates, with each bin's rows and contribution beside them."""

    breakdown: Breakdown
    title: str

    @property
    def size(self) -> tuple[float, float]:
        return 8.0, 1.8 + 0.26 * len(self.breakdown.bins)

    def draw(self, ax: Any) -> Any:
        bins, first = self.breakdown.bins, self.breakdown._first_shown_class
        positions = np.arange(len(bins))
        rates = np.array([row.target_rates[first:] for row in bins])
        bars = [
            ax.barh(positions, rate, left=stop - rate)
            for rate, stop in zip(rates.T, rates.cumsum(1).T, strict=True)
        ]
        ax.set_yticks(positions, [format_plot_label(row.name, 40) for row in bins])
        ax.set_ylim(len(bins) - 0.4, -0.6)
        ax.xaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
        details = [
            f"{row.count:,} rows, {row.contribution:.3f} {self.breakdown.unit}"
            + ("" if row.weight_of_evidence is None else f", WoE {row.weight_of_evidence:+.2f}")
            for row in bins
        ]
        side = ax.secondary_yaxis("right")
        side.set_yticks(positions, details, fontsize=8)
        side.tick_params(length=0)
        side.spines["right"].set_visible(False)
        names = [format_plot_label(name, 24) for name in self.breakdown.classes[first:]]
        if self.breakdown.given:
            expected = np.cumsum([row.expected_rates[first:] for row in bins], axis=1)
            bars.append(ax.plot(expected, positions, "k|")[0])
            names.append("expected")
        below = {"loc": "upper left", "bbox_to_anchor": (0, 0), "borderaxespad": 2}
        ax.legend(bars, names, frameon=False, ncols=2, fontsize=8, **below)
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(format_plot_label(self.title, 80), loc="left", fontsize=11)
        return ax


def _format_values(values: np.ndarray, kind: str) -> list[str]:
    """Format distinct numbers or dates, in as few digits as tell them apart."""
    numbers = values.tolist()
    if kind == DATE and all(abs(seconds) < 6e10 for seconds in numbers):
        moments = (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=x) for x in numbers)
        return [str(moment).removesuffix(":00").removesuffix(" 00:00") for moment in moments]
    for digits in range(4, 18):
        names = [
            f"{x:.0f}" if x.is_integer() and abs(x) < 1e16 else f"{x:.{digits}g}" for x in numbers
        ]
        if len(set(names)) == len(set(numbers)):
            break
    return names


def _name_groups(value_counts: ValueCounts, bins: Bins, bin_groups: np.ndarray) -> list[str]:
    """Name each group of `bins`, and that of missing values."""
    groups, group_count = bin_groups[bins.key_bins[:-1]], int(bin_groups[-1])
    first_keys, key_counts = np.unique(groups, return_index=True, return_counts=True)[1:]
    if not bins.ordered:
        if value_counts.has_labels:
            labels = value_counts.labels[first_keys].tolist()
            names = [
                x if count == 1 else "(other)" for x, count in zip(labels, key_counts, strict=True)
            ]
        else:
            names = [f"(label {k + 1})" for k in range(group_count - 1)] + ["(other)"]
        return [*names, "(missing)"]
    lower_bounds = np.fmax(value_counts.get_lower_bounds()[first_keys], value_counts.low)
    *starts, end = _format_values(
        np.append(lower_bounds, value_counts.high), value_counts.column.kind
    )
    names = [f"{start} to <{stop}" for start, stop in itertools.pairwise(starts)]
    names += [f"{start} to {end}" for start in starts[-1:]]
    is_single = (key_counts == 1) & (not value_counts.shift)
    return [
        *(x if single else name for x, name, single in zip(starts, names, is_single, strict=True)),
        "(missing)",
    ]


def _compute_weights_of_evidence(
    masses: np.ndarray, expected: np.ndarray, row_mass: float
) -> tuple[list[float], list[float]]:
    """Return the weight of evidence and the information value of each bin."""
    masses, totals = masses + row_mass / 2 * (masses.min(1, keepdims=True) == 0), masses.sum(0)
    weights = (np.log(masses / expected) @ [1, -1]).round(12) + 0.0  # never −0
    return weights.tolist(), (((masses - expected) / totals) @ [1, -1] * weights).tolist()


class BreakdownSource(NamedTuple):
    """The counts from which a `Breakdown` is built when it is first needed."""

    value_counts: ValueCounts
    marginal: Marginal
    target: Target
    given: tuple[str, ...]
    predicted: np.ndarray | None
    """The masses of the target's classes in each bin, as `given` predicts them, at any scale."""
    information: float
    nats_per_unit: float
    unit: str

    def _compare_groups(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the observed and expected class masses of `groups`, and their contributions."""
        table, class_groups = self.marginal.table, self.target.class_groups
        masses = np.zeros((groups[-1] + 1, len(class_groups)))
        np.add.at(masses, (groups[table.x], table.y), table.masses)
        totals, indicators = (
            masses.sum(1, keepdims=True),
            np.eye(class_groups[-1] + 1)[class_groups],
        )
        compared, observed = masses, masses @ indicators
        rates = masses.sum(0) / totals.sum()
        class_rates = rates @ indicators
        if self.predicted is not None:
            # A trace of the overall rates serves a bin that the model's sample lacks.
            np.add.at(rates := 1e-9 * class_rates + 0 * totals, groups, self.predicted)
            rates /= rates.sum(1, keepdims=True)
            compared, class_rates = observed, rates
        contributions = special.rel_entr(compared, totals * rates).sum(1).clip(0) / totals.sum()
        return observed, totals * class_rates, contributions

    def build_breakdown(self) -> Breakdown:
        """Group the bins, into the fewest that show most of the information, and describe them."""
        bins, target = self.marginal.bins, self.target
        has_few_values = len(self.value_counts.keys) <= MAX_UNBINNED_VALUES + 1
        limits = (MAX_UNBINNED_VALUES,) if has_few_values else _BIN_COUNTS
        for max_bins in limits if bins.ordered else (_MAX_LABELS,):
            groups = bins.compute_groups(max_bins)
            masses, expected, contributions = self._compare_groups(groups)
            if contributions.sum() >= 0.7 * self.information:
                break
        names = _name_groups(self.value_counts, bins, groups)
        classes = _name_groups(target.column.value_counts, target.bins, target.class_groups)
        counts, used = np.bincount(groups, bins.sizes), np.flatnonzero(masses.sum(1))
        used_classes = np.flatnonzero(masses.sum(0)).tolist()
        if [classes[k] for k in used_classes] == ["true", "false"]:
            used_classes.reverse()
        masses, expected = (x[np.ix_(used, used_classes)] for x in (masses, expected))
        evidence: Any = [[None] * len(used)] * 2
        if len(used_classes) == 2 == np.count_nonzero(target.bins.sizes):
            evidence = _compute_weights_of_evidence(masses, expected, masses.sum() / counts.sum())
        rates = (map(tuple, (x / x.sum(1, keepdims=True)).tolist()) for x in (masses, expected))
        contributions = (contributions[used] / self.nats_per_unit).tolist()
        fields = zip(used.tolist(), *rates, contributions, *evidence, strict=True)
        return Breakdown(
            name=self.value_counts.column.name,
            target=target.column.name,
            given=self.given,
            classes=tuple(classes[k] for k in used_classes),
            bins=tuple(BinProfile(names[k], int(counts[k]), *rest) for k, *rest in fields),
            information_value=None if evidence[1][0] is None else math.fsum(evidence[1]),
            unit=self.unit,
        )


def prepare_breakdown(
    column: ColumnStats,
    marginal: Marginal,
    score: Score,
    scorer: ConditionalScorer,
    unit: tuple[float, str],
) -> Breakdown | BreakdownSource:
    """Return the breakdown of a large table, or else the counts, which are cheaper to keep."""
    predicted = scorer.predict_class_masses(column, marginal.bins) if scorer.conditions else None
    given = () if predicted is None else tuple(x.name for x in scorer.conditions)
    # No bins show an interaction with the conditions, so they need not exceed the marginal value.
    value, counts = min(score.value, marginal.score.value), column.value_counts
    source = BreakdownSource(counts, marginal, scorer.target, given, predicted, value, *unit)
    return source.build_breakdown() if len(marginal.table.masses) > _MAX_DEFERRED_CELLS else source
