"""The likelihood of a sampled target: a softmax over classes, or an ordered logit over bins."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ...._core.factorize import factorize_integers
from ...._kernels.counting.boosting import (
    MAX_LOG_SCALE,
    MIN_LOG_SCALE,
    Derivatives,
    evaluate_logit,
    evaluate_ordinal,
    evaluate_softmax,
)
from ..binning import group_by_frequency, group_by_quantile
from ..marginals import Target
from .features import standardize_numbers

FOLD_COUNT = 4
_MAX_ORDINAL_BINS = 512
_MAX_KNOTS = 16
_OUTER_EDGE = 1e3

type Bounds = tuple[np.ndarray, np.ndarray]
"""The lower and upper edge of each row's bin of an ordinal target."""


class RowFit(NamedTuple):
    """A model's scores for each row, the row's log loss, and its weighted derivatives."""

    scores: np.ndarray
    losses: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray

    @property
    def derivatives(self) -> Derivatives:
        """The gradients and the Hessians."""
        return self.gradients, self.hessians


class ModelFit(NamedTuple):
    """How well a model predicts held-out rows, in nats."""

    likelihood: Likelihood
    held_out: RowFit
    bounds: Bounds | None
    optimism: float
    """The mean held-out loss less the mean training loss."""
    boosting_gain: float
    """The mean held-out loss that tables and trees saved."""
    shape_gain: float
    """The mean held-out loss that fitting the shape of the noise saved."""


def _standardize_edges(edges: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Subtract each row's location from `edges`, and divide by its scale."""
    return (edges - scores[:, 0]) * np.exp(-scores[:, 1].clip(MIN_LOG_SCALE, MAX_LOG_SCALE))


@dataclass(eq=False)
class Likelihood:
    """The target of each sampled row. The rows are sorted by cross-validation fold."""

    labels: np.ndarray
    weights: np.ndarray
    folds: list[slice]
    clusters: np.ndarray | None
    edge_candidates: list[np.ndarray]
    """For an ordinal target, its bin edges under each of several monotone transformations."""
    omitted_entropy: float = 0.0
    """The entropy within the classes that were merged because they are too many."""

    def __post_init__(self) -> None:
        masses = np.bincount(self.labels, self.weights)
        self.prior = masses / masses.sum()
        self.is_ordinal = bool(self.edge_candidates)
        self.output_count = 2 if self.is_ordinal else 1 if len(masses) == 2 else len(masses)
        # On this scale the variance of the score equals the Hessian, as it does without weights.
        residuals = (
            1.0 if self.is_ordinal else 1 - 2 * self.prior[self.labels] + self.prior @ self.prior
        )
        scale = (self.weights * residuals).sum() / (self.weights**2 * residuals).sum()
        self.weights = self.weights * scale
        self.float32_weights = self.weights.astype(np.float32)
        self.total_weight = float(self.weights.sum())

    def evaluate_rows(self, scores: np.ndarray, bounds: Bounds | None) -> RowFit:
        """Return each row's log loss at these float32 `scores`, and its weighted derivatives."""
        probabilities, weights = np.empty(len(scores), np.float32), self.float32_weights
        out = np.empty_like(scores), np.empty_like(scores)
        flat = out[0].ravel(), out[1].ravel()
        if bounds is not None:
            evaluate_ordinal(scores.ravel(), bounds, weights, flat, probabilities)
        elif self.output_count == 1:
            evaluate_logit(scores.ravel(), self.labels, weights, flat, probabilities)
        else:
            evaluate_softmax(scores, self.labels, weights, out, probabilities)
        return RowFit(scores, -np.log(probabilities), *out)

    def predict_classes(
        self, scores: np.ndarray, bounds: Bounds | None, classes: np.ndarray, class_count: int
    ) -> np.ndarray:
        """Return each row's probability of each class, where `classes` are the observed ones.

        A class is a set of labels, or for an ordinal target a range of them.
        """
        if bounds is not None:
            np.maximum.at(edges := np.full(class_count, -_OUTER_EDGE), classes, bounds[1])
            standardized = _standardize_edges(np.maximum.accumulate(edges)[:, None], scores)
            return np.diff(special.expit(standardized), axis=0, prepend=0).T
        logits = np.c_[np.zeros(len(classes)), scores] if self.output_count == 1 else scores
        class_by_label = np.empty(len(self.prior), np.intp)
        class_by_label[self.labels] = classes
        return special.softmax(logits, axis=1) @ np.eye(class_count)[class_by_label]

    def average_rows(self, values: np.ndarray) -> float:
        """Return the weighted mean of a value for each row."""
        return float((self.weights * values).sum()) / self.total_weight

    def estimate_variance(self, values: np.ndarray) -> tuple[float, float]:
        """Return the variance of `average_rows(values)`, and its inflation by the clusters."""
        deviations = self.weights * (values - self.average_rows(values)) / self.total_weight
        variance = float(np.square(deviations).sum())
        if self.clusters is None or not variance:
            return variance, 1.0
        sums = np.bincount(self.clusters, deviations)
        cluster_count = int(np.count_nonzero(sums))
        by_cluster = float(np.square(sums).sum()) * cluster_count / max(cluster_count - 1, 1)
        return max(by_cluster, variance), max(by_cluster / variance, 1.0)

    def calibrate_losses(
        self, losses: np.ndarray, scores: np.ndarray, bounds: Bounds | None
    ) -> np.ndarray:
        """Return held-out losses with the shape of the noise fitted, and no loss unbounded."""
        losses = losses.astype(np.float64)
        if bounds is not None:
            losses = losses - self._fit_noise_density(scores, bounds)
        floor = 1 / len(losses)
        return -np.log((1 - floor) * np.exp(-losses) + floor * self.prior[self.labels])

    def _fit_noise_density(self, scores: np.ndarray, bounds: Bounds) -> np.ndarray | float:
        """Return each row's log likelihood ratio under a histogram of the probability transform."""
        low, high = special.expit(_standardize_edges(np.array(bounds), scores))
        low = low.clip(0, 1 - 1e-6)
        high = np.maximum(high, low + 1e-6)
        # Each row spreads its weight evenly from `low` to `high`. The cells narrow in the tails.
        knots = (1 - np.cos(np.linspace(0, np.pi, 65))) / 2
        slopes, cumulative = self.weights / self.total_weight / (high - low), np.zeros(65)
        for sign, points in ((1, low), (-1, high)):
            cells = np.searchsorted(knots[:-1], points)
            cumulative += sign * knots * np.bincount(cells, slopes, 65).cumsum()
            cumulative -= sign * np.bincount(cells, slopes * points, 65).cumsum()
        prior_weight = 8 / (8 + self.total_weight)
        cumulative += prior_weight * (knots - cumulative)
        best: np.ndarray | float = 0.0
        best_gain = 0.0
        for step in (8, 4, 2, 1):
            table = knots[::step], cumulative[::step]
            ratios = (np.interp(high, *table) - np.interp(low, *table)) / (high - low)
            cost = (64 // step - 1) / self.total_weight  # Akaike's correction for fitting in sample
            log_ratios = np.log(ratios.clip(prior_weight))
            if (gain := self.average_rows(log_ratios) - cost) > best_gain:
                best, best_gain = log_ratios - cost / 2, gain
        return best


def _build_edges(values: np.ndarray, sizes: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Return the edges of the bins `groups` as normal scores, as values, and as their logs."""
    last_values = np.flatnonzero(np.diff(groups))
    normal_scores = special.ndtri(sizes.cumsum()[last_values] / sizes.sum())
    if len(last_values) > _MAX_KNOTS:
        # Scores at every edge would fit the random spacing of the values, unlike other scales.
        finite = values.clip(*values[np.isfinite(values)][[0, -1]])
        midpoints = finite[last_values] / 2 + finite[last_values + 1] / 2
        midpoints /= np.abs(midpoints).max()
        grid = np.linspace(normal_scores[0], normal_scores[-1], _MAX_KNOTS)
        knots = np.unique(np.searchsorted(normal_scores, grid))
        normal_scores = np.interp(midpoints, midpoints[knots], normal_scores[knots])
    candidates = [normal_scores]
    for scale in [values, np.log(values)] if values[0] > 0 else [values]:
        _, standardized = standardize_numbers(scale, sizes)
        candidates.append((standardized[last_values] + standardized[last_values + 1]) / 2)
    # Winsorizing can make edges equal, and a bin needs a positive width.
    spacing = 1e-6 * np.arange(len(last_values))
    return [np.r_[-_OUTER_EDGE, inner + spacing, _OUTER_EDGE] for inner in candidates]


def build_likelihood(
    target: Target,
    codes: np.ndarray,
    weights: np.ndarray,
    folds: list[slice],
    clusters: np.ndarray | None,
    max_classes: int,
) -> Likelihood | None:
    """Build the likelihood from the `codes` of the target's value bins, unless all are equal."""
    codes, used = factorize_integers(codes)
    if len(sizes := np.bincount(codes)) < 2:
        return None
    if target.is_categorical or len(used) == 2:
        labels = group_by_frequency(sizes, max_classes)[codes]
        entropies = [
            special.entr(np.bincount(x, weights / weights.sum())).sum() for x in (codes, labels)
        ]
        omitted = entropies[0] - entropies[1]
        return Likelihood(labels, weights, folds, clusters, [], max(float(omitted), 0.0))
    values = target.column.value_counts.get_lower_bounds()[used]
    groups = group_by_quantile(sizes, min(max(math.isqrt(32 * len(codes)), 4), _MAX_ORDINAL_BINS))
    edges = _build_edges(values, sizes, groups)
    return Likelihood(groups[codes], weights, folds, clusters, edges)
