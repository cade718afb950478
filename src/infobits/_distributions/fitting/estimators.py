"""Maximum-likelihood estimates, or parts of them, that have a closed form."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from scipy import optimize, special

from ..common.circular import compute_circular_variance
from .samples import WeightedSample

_MAX_LOG_RATIO = 20.0


def _compute_root_mean_square(x: np.ndarray, weights: np.ndarray) -> Any:
    unit = np.abs(x[..., [0, -1]]).max(axis=-1)  # of sorted values, so that no square overflows
    return unit * np.sqrt(np.square(x / unit[..., None]) @ weights)


def _estimate_normal(sample: WeightedSample) -> tuple[float, float]:
    mean = sample.center + (sample.values - sample.center) @ sample.weights
    return mean, _compute_root_mean_square(sample.values - mean, sample.weights)


def _estimate_laplace(sample: WeightedSample) -> tuple[float, float]:
    median = sample.compute_quantiles(0.5 - 1e-12, 0.5 + 1e-12).mean()
    return median, np.abs(sample.values - median) @ sample.weights


LOC_SCALE_ESTIMATORS: dict[str | None, Callable[[WeightedSample], tuple[float, float]]] = {
    "norm": _estimate_normal,
    "laplace": _estimate_laplace,
}
"""For families on the real line, their loc and scale."""


def _estimate_gamma(y: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Solve ln a − ψ(a) = ln(mean) − mean(ln y) by Newton's method in 1/a (Minka, 2002)."""
    mean = y @ weights
    ratios = y / mean[:, None]
    s = (ratios - 1 - np.log(ratios)) @ weights
    a = initial = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
    for _ in range(2):  # the initial value is within 1.5%, and exact to O(s²)
        residual = np.log(a) - special.digamma(a) - s
        a = 1 / (1 / a + residual / (a - a * a * special.zeta(2, a)))
    a = np.where(s < 1e-4, initial, a)
    return [a, mean / a]


def _estimate_lognormal(y: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    mean = y @ weights
    logs = np.log(y / mean[:, None])
    mean_log = logs @ weights
    return [np.sqrt(np.square(logs - mean_log[:, None]) @ weights), mean * np.exp(mean_log)]


def _estimate_inverse_gaussian(y: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    mean = y @ weights
    ratios = y / mean[:, None]
    mu = (np.square(ratios - 1) / ratios) @ weights
    return [mu, mean / mu]


PROFILE_ESTIMATORS: dict[str | None, Callable[[np.ndarray, np.ndarray], list[np.ndarray]]] = {
    "expon": lambda y, weights: [y @ weights],
    "gamma": _estimate_gamma,
    "halfnorm": lambda y, weights: [_compute_root_mean_square(y, weights)],
    "invgauss": _estimate_inverse_gaussian,
    "lognorm": _estimate_lognormal,
    "maxwell": lambda y, weights: [_compute_root_mean_square(y, weights) / math.sqrt(3)],
    "rayleigh": lambda y, weights: [_compute_root_mean_square(y, weights) / math.sqrt(2)],
}
"""For families on a half-line, their shapes and scale from rows of values minus a given loc."""

DECREASING_FAMILIES = {"expon", "halfnorm"}
"""Families whose likelihood is greatest when loc is the smallest value."""


def _to_distance(low: Any, high: Any, coordinate: Any) -> Any:
    return (high - low) * np.exp(np.clip(coordinate, -_MAX_LOG_RATIO, _MAX_LOG_RATIO))


def _to_truncnorm_parameters(low: Any, high: Any, offset: Any, log_scale: Any) -> list[Any]:
    scale = _to_distance(low, high, log_scale)
    loc = (low + high) / 2 + offset * scale * (scale / (high - low))  # a natural parameter
    return [(low - loc) / scale, (high - loc) / scale, loc, scale]


def _to_truncexpon_parameters(low: Any, high: Any, log_scale: Any) -> list[Any]:
    scale = _to_distance(low, high, log_scale)
    return [(high - low) / scale, low, scale]


def _to_loguniform_parameters(low: Any, high: Any, log_shift: Any) -> list[Any]:
    loc = low - _to_distance(low, high, log_shift)
    return [low - loc, high - loc, loc, 1.0]


def _to_truncpareto_parameters(low: Any, high: Any, log_shift: Any, b: Any) -> list[Any]:
    scale, upper, loc, _ = _to_loguniform_parameters(low, high, log_shift)
    return [b, upper / scale, loc, scale]


def _to_truncweibull_parameters(
    low: Any, high: Any, log_shift: Any, log_c: Any, log_scale: Any
) -> list[Any]:
    lower, upper, loc, _ = _to_loguniform_parameters(low, high, log_shift)
    scale = _to_distance(low, high, log_scale)
    return [np.exp(log_c), lower / scale, upper / scale, loc, scale]


TRUNCATED_FAMILIES: dict[str | None, tuple[Callable[..., list[Any]], list[Any]]] = {
    "loguniform": (_to_loguniform_parameters, [[-8.0], [-4.0], [0.0]]),
    "reciprocal": (_to_loguniform_parameters, [[-8.0], [-4.0], [0.0]]),
    "truncexpon": (_to_truncexpon_parameters, [[-3.0], [-1.0], [1.0]]),
    "truncnorm": (_to_truncnorm_parameters, [[0.0, -2.0], [0.0, 0.0]]),
    "truncpareto": (_to_truncpareto_parameters, [*product([-6.0, -2.0], [-1.5, 0.5, 2.0])]),
    "truncweibull_min": (_to_truncweibull_parameters, [*product([-4.0, -1.0], [0, 1], [-2, 0])]),
}
"""Families whose shapes bound the support, which is best when it just covers the values.

Each has a function from the bounds and further coordinates to its parameters, and their starts.
"""


def estimate_vonmises(sample: WeightedSample) -> tuple[float, float]:
    """Return the concentration and the mean direction, on the turn nearest to the values."""
    center, weights = (sample.values[0] + sample.values[-1]) / 2, sample.weights
    angles = sample.values - center
    direction = math.atan2(np.sin(angles) @ weights, np.cos(angles) @ weights)
    variance = max(2 * np.sin((angles - direction) / 2) ** 2 @ weights, 1e-300)
    if variance > 1 - 1e-12:
        return 0.0, center + direction
    log_kappa = optimize.brentq(
        lambda x: compute_circular_variance(math.exp(x)) - variance, -30, -math.log(variance) + 1
    )
    return math.exp(log_kappa), center + direction
