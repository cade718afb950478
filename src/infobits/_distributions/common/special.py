"""Special functions on arrays, in forms that do not cancel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ..._kernels.distributions.bregman import BERNOULLI, SHIFT, STIRLING

LN_2PI = math.log(2 * math.pi)

_DIGAMMA_SERIES = [b / (2 * k + 2) for k, b in enumerate(BERNOULLI)]


def evaluate_polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Return Σ coefficients[k]·x^k. For a scalar, NumPy's `polyval` takes ten times as long."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def compute_stirling_remainder(x: Any) -> np.ndarray:
    """Return R(x) = ln Γ(x) − x·ln x + x, which grows only logarithmically."""
    log, inverse = np.log(x), 1 / np.maximum(x, SHIFT)
    series = (LN_2PI - log) / 2 + inverse * evaluate_polynomial(inverse**2, STIRLING)
    small = np.minimum(x, SHIFT)
    return np.where(x < SHIFT, special.gammaln(small) - small * log + small, series)[()]


def compute_remainder_derivative(x: Any) -> np.ndarray:
    """Return R′(x) = ψ(x) − ln x."""
    inverse = 1 / np.maximum(x, SHIFT)
    series = -inverse * (0.5 + inverse * evaluate_polynomial(inverse**2, _DIGAMMA_SERIES))
    return np.where(x < SHIFT, special.digamma(x) - np.log(x), series)[()]


def compute_loggamma_entropy(a: Any) -> Any:
    """Return the entropy of the logarithm of a gamma variable, ln Γ(a) − a·ψ(a) + a."""
    return compute_stirling_remainder(a) - a * compute_remainder_derivative(a)


def compute_log1mexp(x: Any) -> np.ndarray:
    """Return ln(1 − e^−x) for x > 0."""
    return np.where(x < math.log(2), np.log(-np.expm1(-x)), np.log1p(-np.exp(-x)))
