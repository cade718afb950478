"""Divergences in many dimensions, from a held-out estimate of log p/q at each row.

The ratio comes from a critic that predicts a row's sample, or from a density model of each
sample, whichever classifies the rows better. The pooled sample has p's rows first.
"""

import math

import numpy as np
from scipy import special

from ..._core.estimate import Z_95, Estimate
from ..._core.factorize import Codes
from ..common.clusters import compute_mean_variance
from ..common.columns import Column
from ..common.intervals import ONE_SIDED_Z_95, make_lower_bound
from ..common.samples import Sample
from .blas import limit_blas_threads
from .critic import CriticFit, fit_critic
from .features import scale_robustly
from .mixture import can_fit_mixture, cross_fit_student_mixtures
from .multivariate import add_integer_measurements

CEILING_OFFSETS = (1.0, 2.5, 4.0)
"""How far below log m to cap the log ratios, for a sample of q with m rows.

Where p/q exceeds m, q has no row, so no larger ratio can be verified. A lower cap trades bias for
variance, and the best of three is used; their limits are at 97.5%, to allow for that choice.
`benchmarks/calibrate_estimate.py` measures the coverage and tightness of other offsets.
"""


def _get_critic_ratios(fit: CriticFit, p_count: int) -> np.ndarray:
    ratios = np.zeros(len(fit.terms))
    for rows, (anchors, candidates) in zip(fit.fold_rows, fit.embeddings, strict=True):
        if (in_p := rows < p_count).any() and not in_p.all():
            pair = candidates[[in_p.argmax(), in_p.argmin()]].astype(np.float64)
            scores = anchors[:, :-1] @ pair[:, :-1].T + pair[:, -1] - (pair[:, :-1] ** 2).sum(1) / 2
            ratios[rows] = scores[:, 0] - scores[:, 1]
    return ratios


@limit_blas_threads()
def _compute_mixture_ratios(
    points: np.ndarray, fold_rows: list[np.ndarray], p_count: int, seed: int
) -> np.ndarray:
    ratios = np.zeros(len(points))
    for sign, start, stop in [(1, 0, p_count), (-1, p_count, len(points))]:
        folds = [rows[(rows >= start) & (rows < stop)] - start for rows in fold_rows]
        if not all(2 <= len(rows) <= (stop - start) / 2 for rows in folds):
            return np.zeros(len(points))
        models = cross_fit_student_mixtures(points[start:stop], folds, seed)
        for model, rows in zip(models, fold_rows, strict=True):
            ratios[rows] += sign * model.compute_log_densities(points[rows])
    return ratios


class LogRatios:
    """Held-out log ratios at the rows of p and of q, in nats."""

    def __init__(self, ratios: np.ndarray, pooled: Sample, p_count: int) -> None:
        self.p, self.q = np.split(ratios, [p_count])
        self.pooled, groups = pooled, pooled.groups
        self._groups = [
            groups and Codes(groups.values[rows], groups.size).drop_unused()
            for rows in (slice(p_count), slice(p_count, None))
        ]

    def _add_means(self, p_terms: np.ndarray, q_terms: np.ndarray) -> tuple[float, float]:
        """Return the sum of the two means, and its standard error."""
        variance = sum(map(compute_mean_variance, (p_terms, q_terms), self._groups, strict=True))
        # The second-order term, which remains where p = q: about that of a chi-squared variate.
        variance += (1 / len(p_terms) + 1 / len(q_terms)) ** 2 / 4
        return float(p_terms.mean() + q_terms.mean()), math.sqrt(variance)

    def bound_js(self, scale: float = 1.0) -> tuple[float, float]:
        """Return log 2 less the balanced log loss, which is at most JS, and its standard error."""
        p_terms, q_terms = (
            np.logaddexp(special.log_expit(sign * scale * ratios), -12) / 2 + math.log(2) / 2
            for sign, ratios in [(1, self.p), (-1, self.q)]
        )
        return self._add_means(p_terms, q_terms)

    def calibrate_scale(self) -> None:
        """Shrink overconfident ratios, if that lowers the log loss by more than noise would."""
        scales = np.linspace(1, 0, 21)
        scores = np.array([self.bound_js(scale)[0] for scale in scales])
        if scores.max() > scores[0] + 1 / min(len(self.p), len(self.q)):
            self.p, self.q = self.p * scales[scores.argmax()], self.q * scales[scores.argmax()]

    def estimate_js(self) -> Estimate:
        value, stderr = self.bound_js()
        low = value - ONE_SIDED_Z_95 * stderr
        return make_lower_bound(value, low, stderr, "classifier", self.pooled)

    def _bound_kl(self, ceiling: float) -> float:
        """Return the lower confidence limit of E_p f − log E_q exp f, with f capped at `ceiling`.

        That is at most KL for any f (Donsker and Varadhan). The cap limits the variance of the
        second mean, which also counts one extra row at p's largest ratio, in case q missed it.
        """
        p_terms, weights = np.minimum(self.p, ceiling), np.exp(np.clip(self.q, -50, ceiling))
        normalizer = weights.mean() + math.exp(max(p_terms.max(), -50)) / len(self.q)
        stderr = self._add_means(p_terms, weights / normalizer)[1]
        return float(p_terms.mean()) - math.log(normalizer) - Z_95 * stderr

    def estimate_kl(self) -> Estimate:
        """Estimate KL by the mean ratio under p."""
        value, stderr = self._add_means(self.p, np.zeros(len(self.q)))
        ceiling = math.log(len(self.q) / self.pooled.design_effect)
        low = max(self._bound_kl(max(ceiling - offset, 1.0)) for offset in CEILING_OFFSETS)
        # A true ratio has mean 1 under q. Renormalize if this one's is significantly higher.
        weights = np.exp(np.minimum(self.q, ceiling))
        value -= math.log(max(weights.mean() - 2 * weights.std() / math.sqrt(len(weights)), 1.0))
        # The fitted ratio's own error acts like q's sampling error, which is of the same order.
        stderr *= math.sqrt(1 + len(self.p) / len(self.q))
        return make_lower_bound(max(value, low), low, stderr, "classifier", self.pooled)


def fit_log_ratios(pooled: Sample, p_count: int, seed: int) -> LogRatios:
    """Fit both kinds of model, and return the ratios with the lower held-out log loss."""
    source = Column(np.arange(pooled.n) >= p_count, "the sample", False)
    columns = add_integer_measurements(pooled.columns)
    fit = fit_critic(columns, [source], pooled, seed)
    candidates = [_get_critic_ratios(fit, p_count)]
    continuous = [column for column in columns if column.continuous]
    if continuous and can_fit_mixture(min(p_count, pooled.n - p_count), len(continuous)):
        points = np.array([scale_robustly(column) for column in continuous]).T.clip(-1e4, 1e4)
        candidates.append(_compute_mixture_ratios(points, fit.fold_rows, p_count, seed))
    results = [LogRatios(ratios, pooled, p_count) for ratios in candidates]
    for ratios in results:
        ratios.calibrate_scale()
    return max(results, key=lambda ratios: ratios.bound_js()[0])
