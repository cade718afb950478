"""Lower bounds on the mutual information between variables with many columns."""

import math
from dataclasses import replace

import numpy as np

from ..._core.estimate import Z_95, Estimate
from ..common.clusters import compute_mean_variance, estimate_fitting_loss
from ..common.columns import MAX_LABEL_LEVELS
from ..common.intervals import ONE_SIDED_Z_95, as_lower_bound, make_lower_bound
from ..common.samples import MIN_MODEL_ROWS, Sample, Variable
from . import ksg
from .critic import CriticFit, fit_critic
from .features import Features
from .mixture import estimate_negentropy
from .screening import screen_features, select_columns

MAX_KSG_COLUMNS = 6
"""KSG can beat a learned estimator up to this many columns, where the dependence is fine."""

_MAX_KSG_ROWS = 1 << 15
_SATURATION = 2.5
"""Above this many nats, InfoNCE with a few thousand candidates is measurably too low."""


def add_integer_measurements(variable: Variable) -> Variable:
    """Add integer labels as numbers too, since a critic can use their order or ignore it.

    They also remain labels if the rows are enough for their indicators.
    """
    ordered = {
        column: column.measurement
        for column in variable
        if column.is_inferred
        and column.codes.size > (2 if len(variable) > 1 else MAX_LABEL_LEVELS)
        and column.measurement
        and not np.isnan(column.measurement.data).any()
    }
    indicator_count = sum(measurement.distinct_count for measurement in ordered.values())
    retains_labels = len(variable) == 1 or 20 * indicator_count <= len(variable[0])
    return [*ordered.values(), *(c for c in variable if retains_labels or c not in ordered)]


def _order_variables(sample: Sample) -> list[Variable]:
    """Put the simpler variable last, as the one to predict. Their order as arguments is moot."""

    def compute_complexity(variable: Variable) -> tuple[object, ...]:
        first = variable[0]
        content = first.order[:8] if first.continuous else first.codes.values[:32]
        return sum(column.continuous for column in variable), len(variable), content.tolist()

    return sorted(sample.variables, key=compute_complexity, reverse=True)


def _make_bound(terms: np.ndarray, gap: float, method: str, sample: Sample) -> Estimate:
    """Build an estimate from held-out `terms`, and the `gap` to their mean on training rows."""
    mean, stderr = float(terms.mean()), math.sqrt(compute_mean_variance(terms, sample.groups))
    low = mean - ONE_SIDED_Z_95 * stderr
    return make_lower_bound(mean + estimate_fitting_loss(gap, low), low, stderr, method, sample)


def _bound_by_variates(fit: CriticFit, sample: Sample, seed: int) -> Estimate:
    """Bound I ≥ h(V) − h(V | U) with a Gaussian model of the canonical variates V given U.

    Unlike InfoNCE this has no ceiling. It needs h(V): that of a Gaussian, less the negentropy.
    """
    terms = np.empty(sample.n)
    for rows, (u, v, correlations) in zip(fit.fold_rows, fit.variates, strict=True):
        rho, v = correlations[:, None], v.astype(np.float64)
        scales = np.sqrt((v**2).mean(1, keepdims=True))
        errors = ((v - rho * u) / scales) ** 2 / (1 - rho**2)
        terms[rows] = ((v / scales) ** 2 - errors - np.log1p(-(rho**2)) - 1 / len(rows)).sum(0) / 2
    if (negentropy := estimate_negentropy(fit.variates[0].y.T, seed)) > terms.mean() / 10:
        return make_lower_bound(0.0, 0.0, math.inf, "cca", sample, ["the data is far from normal"])
    return _make_bound(terms - negentropy, 0.0, "cca", sample)


def _estimate_by_neighbors(x: Variable, y: Variable, sample: Sample, k: int, seed: int) -> Estimate:
    subsample = sample.replace_variables(x, y)
    if sample.n > _MAX_KSG_ROWS and len(subsample.continuous) > ksg.MAX_DIMENSIONS:
        rows = np.random.default_rng(seed).choice(sample.n, _MAX_KSG_ROWS, replace=False)
        subsample = subsample.take_rows(np.sort(rows))
    return as_lower_bound(ksg.estimate_information(subsample, "rank-ksg", k, seed))


def estimate_screened_information(sample: Sample, k: int, seed: int) -> Estimate:
    """Run KSG on the columns that depend on a column of the other variable."""
    x, y = sample.variables
    sides = [Features(variable, np.arange(sample.n), sample.design_effect) for variable in (x, y)]
    screenings = screen_features(sides[0], sides[1], [slice(0, 0), slice(0, sample.n)])[0]
    x, y = (
        select_columns(*part)[: MAX_KSG_COLUMNS // 2]
        for part in zip((x, y), sides, screenings, strict=True)
    )
    if not any(column.continuous for column in x + y):
        return make_lower_bound(0.0, 0.0, 0.0, "screened-ksg", sample)
    estimate = _estimate_by_neighbors(x, y, sample, k, seed)
    return replace(estimate, method="screened-ksg")


def estimate_information(sample: Sample, method: str | None, k: int, seed: int) -> Estimate:
    """Bound I(X; Y | Z) by "infonce" or "cca", or with no `method` by the best of several."""
    sample.require_rows(MIN_MODEL_ROWS, method or "infonce")
    x, y = map(add_integer_measurements, _order_variables(sample))
    if sample.given:  # I(X; Y | Z) = I(X, Z; Y) − I(Z; Y)
        given = add_integer_measurements(sample.given)
        joint, marginal = (fit_critic(v, y, sample, seed) for v in ([*x, *given], given))
        gap = max(joint.generalization_gap - marginal.generalization_gap, 0.0)
        estimate = _make_bound(joint.terms - marginal.terms, gap, "infonce", sample)
        # I(Z; Y) is itself a lower bound, short by about half its own gap.
        low = max(estimate.interval[0] - marginal.generalization_gap / 2, 0.0)
        return replace(estimate, interval=(low, math.inf))
    fit = fit_critic(x, y, sample, seed)
    if method == "cca":
        return _bound_by_variates(fit, sample, seed)
    best = _make_bound(fit.terms, fit.generalization_gap, "infonce", sample)
    if method:
        return best
    is_smooth = all(c.continuous and 2 * c.distinct_count > sample.n for c in y)
    is_saturated = best.value > _SATURATION and is_smooth
    alternatives = [_bound_by_variates(fit, sample, seed)] if is_saturated else []
    options, screened = {"rank-ksg": sample.variables}, fit.screened_columns
    if all(screened) and sum(map(len, screened)) < min(len(x) + len(y), 5):
        options["screened-ksg"] = screened
    # More columns pay only where the critic found the dependence to be nonlinear, or found none.
    is_gaussian = fit.is_linear and best.interval[0] > 0.05
    max_count = ksg.MAX_DIMENSIONS if is_gaussian else MAX_KSG_COLUMNS
    for name, (first, second) in options.items():
        if len(first + second) <= max_count and any(c.continuous for c in first + second):
            estimate = _estimate_by_neighbors(first, second, sample, k, seed)
            alternatives.append(replace(estimate, method=name))
    return select_best_bound(best, alternatives)


def select_best_bound(default: Estimate, alternatives: list[Estimate]) -> Estimate:
    """Return `default` unless an alternative is significantly higher, to avoid selection bias."""
    for alternative in alternatives:
        low = min(alternative.interval[0], alternative.value - Z_95 * alternative.stderr)
        if low > max(default.value - default.stderr, 0):
            default = alternative
    return default
