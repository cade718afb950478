"""The report that compares two models."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from .._core.estimate import Estimate, convert_unit
from .._core.moments import Moments
from .._core.units import Base, get_nats_per_unit, get_unit_name
from .._render.charts import BarChart
from .._render.report import Report
from .._render.table import TextTable
from ._accumulator import ComparisonAccumulator, WorstToken
from ._percentiles import MAX_EXACT_COUNT

_PERCENTS = (0, 0.1, 1, 5, 10, 25, 50, 75, 90, 95, 99, 99.9, 100)
_MIN_RELIABLE_CLUSTERS = 30

_LABELS = {
    "reference_perplexity": "Perplexity, reference",
    "candidate_perplexity": "Perplexity, candidate",
    "perplexity_ratio": "  ratio",
    "log_perplexity_ratio": "  log of the ratio, {unit}",
    "perplexity_difference": "  difference",
    "kl_divergence": "KL per token, {unit}",
    "reverse_kl_divergence": "Reverse KL per token, {unit}",
    "probability_change": "Δp of the target",
    "rms_probability_change": "  root mean square",
    "top1_agreement": "Same top token",
}
_FRACTION_FIELDS = ("probability_change", "rms_probability_change", "top1_agreement")
_HIGH_PRECISION_FIELDS = ("reference_perplexity", "candidate_perplexity", "perplexity_ratio")
_DISPLAYED_PERCENTILES = {
    "kl_divergence": (50, 90, 99, 99.9, 100),
    "probability_change": (0, 1, 50, 99, 100),
}
_PERCENT_NAMES: dict[float, str] = {0: "minimum", 50: "median", 100: "maximum"}


@dataclass(frozen=True, repr=False)
class ComparisonReport(Report[Estimate]):
    """How far a candidate model is from a reference. It prints as a table.

    Each measure is an `Estimate` of a mean over tokens, also available as `report["name"]`. With
    several sequences, its standard error is cluster-robust. Measures that need targets are None
    without them.

    Attributes:
        tokens: The number of tokens compared.
        sequences: The number of sequences with at least one such token, or None.
        unit: The unit of the divergences and of `log_perplexity_ratio`.
        token_stderr: Each measure's standard error if tokens were independent.
        percentiles: Percentiles of both divergences and of `probability_change`, from 0 to 100.
        worst: The tokens with the largest KL divergence, in descending order.
        notes: How the input was interpreted, and what limits the estimates.
        kl_divergence: KL(reference‖candidate) per token.
        reverse_kl_divergence: KL(candidate‖reference) per token.
        top1_agreement: The fraction of tokens at which both models have the same top class.
        reference_perplexity: The reference's perplexity on the targets.
        candidate_perplexity: The candidate's perplexity on the targets.
        perplexity_ratio: The candidate's perplexity divided by the reference's.
        log_perplexity_ratio: The logarithm of that ratio.
        perplexity_difference: The candidate's perplexity minus the reference's.
        probability_change: The candidate's probability of the target minus the reference's.
        rms_probability_change: The root mean square of that change.
        loss_correlation: The correlation of the two models' per-token losses.

    Examples:
        >>> from infobits.logits import compare
        >>> report = compare([[0.0, 2.0], [2.0, 0.0]], [[0.0, 3.0], [0.0, 1.0]])
        >>> report["top1_agreement"].value, report.worst[0].position
        (0.5, (1,))
    """

    tokens: int
    sequences: int | None
    unit: str
    token_stderr: Mapping[str, float]
    percentiles: Mapping[str, Mapping[float, float]]
    worst: tuple[WorstToken, ...]
    notes: tuple[str, ...]
    kl_divergence: Estimate
    reverse_kl_divergence: Estimate
    top1_agreement: Estimate
    reference_perplexity: Estimate | None = None
    candidate_perplexity: Estimate | None = None
    perplexity_ratio: Estimate | None = None
    log_perplexity_ratio: Estimate | None = None
    perplexity_difference: Estimate | None = None
    probability_change: Estimate | None = None
    rms_probability_change: Estimate | None = None
    loss_correlation: float | None = None

    def _iter_named_rows(self) -> Iterator[tuple[str, Estimate]]:
        return ((name, getattr(self, name)) for name in _LABELS if name in self.token_stderr)

    def _to_columns(self) -> dict[str, list[Any]]:
        rows = [
            (name, row.value, row.stderr, *row.interval, self.token_stderr[name])
            for name, row in self._iter_named_rows()
        ]
        names = "name", "value", "stderr", "low", "high", "token_stderr"
        return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))

    def _build_charts(self) -> list[BarChart]:
        percentiles = self.percentiles["kl_divergence"]
        percents = [x for x in _PERCENTS if x >= 50 and math.isfinite(percentiles[x])]
        names, values = (
            [*map(_format_percentile_name, percents)],
            [percentiles[x] for x in percents],
        )
        return [BarChart("KL divergence per token", self.unit, names, values)]

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to built-in types, as `infobits compare --json` prints it.

        Returns:
            A dict with a key for each measure, whose value is None if it needs targets.

        Examples:
            >>> from infobits.logits import compare
            >>> compare([[0.0, 2.0]], [[0.0, 3.0]]).to_dict()["top1_agreement"]["value"]
            1.0
        """
        document: dict[str, Any] = {"tokens": self.tokens, "sequences": self.sequences}
        document |= {"unit": self.unit, **dict.fromkeys(_LABELS)}
        for name, estimate in self._iter_named_rows():
            document[name] = {
                "value": estimate.value,
                "stderr": estimate.stderr,
                "interval": list(estimate.interval),
                "token_stderr": self.token_stderr[name],
            }
        for name, values in self.percentiles.items():
            document[name]["percentiles"] = {f"{key:g}": value for key, value in values.items()}
        return document | {
            "loss_correlation": self.loss_correlation,
            "worst": [token._asdict() | {"position": list(token.position)} for token in self.worst],
            "notes": list(self.notes),
        }

    def table(self) -> TextTable:
        """Format the measures, followed by the worst tokens.

        Returns:
            The table that the report prints.

        Examples:
            >>> from infobits.logits import compare
            >>> compare([[0.0, 2.0]], [[0.0, 3.0]]).table().title
            'Candidate against reference on 1 token'
        """
        is_clustered = (self.sequences or 0) > 1
        rows = []
        for name, estimate in self._iter_named_rows():
            is_fraction, digits = (
                name in _FRACTION_FIELDS,
                7 if name in _HIGH_PRECISION_FIELDS else 4,
            )
            errors = [estimate.stderr] * is_clustered + [self.token_stderr[name]]
            cells = [_format_number(estimate.value, is_fraction, digits)]
            cells += [_format_number(error, is_fraction, 2) for error in errors]
            rows.append([_LABELS[name].format(unit=self.unit), *cells])
            for percent in _DISPLAYED_PERCENTILES.get(name, ()):
                cell = _format_number(self.percentiles[name][percent], is_fraction, 4)
                rows.append([f"  {_format_percentile_name(percent)}", cell])
        if self.loss_correlation is not None:
            cell = _format_number(self.loss_correlation, False, 7)
            rows.append(["Correlation of the losses", cell])
        header = ["Measure", "Value", *["± by sequence"] * is_clustered, "± by token"]
        title = f"Candidate against reference on {_format_count(self.tokens, 'token')}"
        title += f" in {_format_count(self.sequences, 'sequence')}" if self.sequences else ""
        padded_rows = [row + [""] * (len(header) - len(row)) for row in rows]
        return TextTable(title, header, padded_rows, self.notes, below=self._format_worst_tokens())

    def _format_worst_tokens(self) -> TextTable | None:
        if not self.worst:
            return None
        has_targets = self.worst[0].target_id is not None
        header = ["Sequence"] * bool(self.sequences) + ["Token", f"KL, {self.unit}"]
        header += ["Target ID"] * has_targets + ["Top ID, reference", "Top ID, candidate"]
        rows = [
            [*map(str, position), f"{kl:.3g}", *map(str, token_ids[not has_targets :])]
            for position, kl, *token_ids in self.worst
        ]
        return TextTable("Largest KL", header, rows, text=())


def _format_percentile_name(percent: float) -> str:
    return _PERCENT_NAMES.get(percent, f"percentile {percent:g}")


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _format_number(value: float, is_fraction: bool, digits: int) -> str:
    if math.isnan(value):
        return "n/a"
    if is_fraction:
        return ">99.99%" if 0.9999 < value < 1 else f"{100 * value:.{digits}g}%"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _compute_saturating_exp(x: float) -> float:
    return math.inf if x > 709.78 else math.exp(x)


def _compute_symmetric_interval(value: float, margin: float) -> tuple[float, float]:
    return value - margin, value + margin


def _compute_log_interval(value: float, margin: float) -> tuple[float, float]:
    """Return an interval that is symmetric in the logarithm, for a right-skewed positive value."""
    factor = _compute_saturating_exp(margin / value) if value else 1.0 + margin
    return value / factor, value * factor


def _compute_wilson_interval(
    fraction: float, margin: float, min_shrinkage: float
) -> tuple[float, float]:
    """Return Wilson's interval, at the effective sample size that gives this `margin`."""
    variance = fraction * (1 - fraction)
    shrinkage = max(margin**2 / variance if variance else 0.0, min_shrinkage)
    half_width = math.sqrt(shrinkage * variance + shrinkage**2 / 4)
    center, scale = fraction + shrinkage / 2, 1 + shrinkage
    return max((center - half_width) / scale, 0.0), min((center + half_width) / scale, 1.0)


type _Linearization = tuple[float, dict[str, float], Callable[[float, float], tuple[float, float]]]
"""A measure's value, its derivative by each mean, and the map from (value, margin) to interval."""


def _linearize_target_measures(moments: Moments) -> dict[str, _Linearization]:
    extra_loss, change = moments.compute_mean("extra_loss"), moments.compute_mean("change")
    reference, candidate, ratio = (
        _compute_saturating_exp(moments.compute_mean(f"{name}_loss"))
        for name in ("reference", "candidate", "extra")
    )
    with np.errstate(all="ignore"):
        difference = float(reference * np.expm1(extra_loss))
    difference = difference if reference < math.inf else candidate - reference
    rms = math.sqrt(moments.compute_mean("squared_change"))
    logarithmic, symmetric = _compute_log_interval, _compute_symmetric_interval
    difference_derivatives = {"reference_loss": difference, "extra_loss": candidate}
    return {
        "reference_perplexity": (reference, {"reference_loss": reference}, logarithmic),
        "candidate_perplexity": (candidate, {"candidate_loss": candidate}, logarithmic),
        "perplexity_ratio": (ratio, {"extra_loss": ratio}, logarithmic),
        "log_perplexity_ratio": (extra_loss, {"extra_loss": 1}, symmetric),
        "perplexity_difference": (difference, difference_derivatives, symmetric),
        "probability_change": (change, {"change": 1}, symmetric),
        "rms_probability_change": (rms, {"squared_change": 0.5 / rms if rms else 0}, logarithmic),
    }


def _build_notes(accumulator: ComparisonAccumulator, cluster_count: int) -> tuple[str, ...]:
    notes, by_token = list(accumulator.notes), accumulator.by_token
    if accumulator.has_sequences and cluster_count < 2:
        notes.append("With one sequence, the standard errors assume independent tokens.")
    elif 1 < cluster_count < _MIN_RELIABLE_CLUSTERS:
        clusters = "sequences" if accumulator.has_sequences else "tokens"
        notes.append(f"With only {cluster_count} {clusters}, the standard errors are approximate.")
    if math.inf in (by_token.compute_mean("kl"), by_token.compute_mean("reverse_kl")):
        notes.append("A divergence is inf where one model masks an outcome and the other does not.")
    if by_token.count > MAX_EXACT_COUNT:
        notes.append("With this many tokens, percentiles are within 0.1% of their exact values.")
    return tuple(notes)


def build_report(accumulator: ComparisonAccumulator, base: Base) -> ComparisonReport:
    """Compute the estimates, with standard errors by the delta method."""
    by_token, by_sequence = accumulator.by_token, accumulator.by_sequence
    clusters = by_sequence if by_sequence.cluster_count > 1 else by_token
    method = "independent tokens" if clusters is by_token else "clustered by sequence"
    quantile = float(stdtrit(clusters.cluster_count - 1, 0.975))
    sequence_count = by_sequence.cluster_count if accumulator.has_sequences else None
    notes = _build_notes(accumulator, sequence_count or by_token.count)
    wilson = functools.partial(_compute_wilson_interval, min_shrinkage=quantile**2 / by_token.count)
    measures: dict[str, _Linearization] = {
        name: (by_token.compute_mean(variable), {variable: 1}, compute_interval)
        for name, variable, compute_interval in (
            ("kl_divergence", "kl", _compute_log_interval),
            ("reverse_kl_divergence", "reverse_kl", _compute_log_interval),
            ("top1_agreement", "same_top", wilson),
        )
    }
    fields: dict[str, Any] = {}
    if accumulator.has_targets:
        measures |= _linearize_target_measures(by_token)
        fields["loss_correlation"] = by_token.compute_correlation(
            "reference_loss", "candidate_loss"
        )
    token_stderr, percentiles, nats_per_unit = {}, {}, get_nats_per_unit(base)
    for name, (value, derivatives, compute_interval) in measures.items():
        unit = nats_per_unit if "{unit}" in _LABELS[name] else 1.0
        stderr = clusters.compute_stderr(derivatives)
        interval = compute_interval(value, quantile * stderr)
        estimate = Estimate(value, stderr, interval, method, by_token.count, notes)
        fields[name] = convert_unit(estimate, unit)
        token_stderr[name] = by_token.compute_stderr(derivatives) / unit
        if summary := accumulator.percentiles.get(name):
            values = summary.compute_percentiles(_PERCENTS)
            percentiles[name] = {percent: x / unit for percent, x in values.items()}
    worst = tuple(
        token._replace(kl_divergence=token.kl_divergence / nats_per_unit)
        for token in accumulator.worst_tokens
    )
    unit_name = get_unit_name(base)
    return ComparisonReport(
        by_token.count, sequence_count, unit_name, token_stderr, percentiles, worst, notes, **fields
    )
