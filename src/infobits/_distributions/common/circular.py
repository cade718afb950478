"""The von Mises distribution, whose outcomes are angles: x and x + 2π·scale are the same point."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .spec import DistributionSpec
from .special import LN_2PI, evaluate_polynomial

_VARIANCE_SERIES = [0, 1 / 2, 1 / 8, 1 / 8, 25 / 128, 13 / 32, 1073 / 1024]
_MIN_ACCURATE_KL = 1e-3  # between different concentrations, a smaller value has cancelled
_PERIOD_TOLERANCE = 1e-14


def compute_circular_variance(kappa: Any) -> Any:
    """Return 1 − I₁(κ)/I₀(κ), from its asymptotic series where the difference cancels."""
    series = evaluate_polynomial(1 / np.maximum(kappa, 300), _VARIANCE_SERIES)
    return np.where(kappa < 300, 1 - special.i1e(kappa) / special.i0e(kappa), series)


def compute_vonmises_entropy(kappa: Any) -> Any:
    """Return the entropy in nats for scale 1."""
    return LN_2PI + np.log(special.i0e(kappa)) + kappa * compute_circular_variance(kappa)


def compute_vonmises_kl(p: DistributionSpec, q: DistributionSpec) -> np.ndarray:
    """Return KL(p‖q) in nats; NaN for invalid parameters, unequal scales or cancellation."""
    (kappa_p,), (kappa_q,) = p.shapes, q.shapes
    with np.errstate(all="ignore"):
        mean_cosine = special.i1e(kappa_p) / special.i0e(kappa_p)
        rotation = 2 * kappa_q * mean_cosine * np.sin((q.loc - p.loc) / p.scale / 2) ** 2
        log_ratio = np.log(special.i0e(kappa_q) / special.i0e(kappa_p))
        nats = log_ratio + (kappa_q - kappa_p) * compute_circular_variance(kappa_p) + rotation
    is_valid = (kappa_p >= 0) & (kappa_q >= 0) & (p.scale == q.scale) & (p.scale > 0)
    is_accurate = (kappa_p == kappa_q) | (nats >= _MIN_ACCURATE_KL)
    return np.where(is_valid & is_accurate & np.isfinite(nats + p.scale), nats, np.nan)


def _move_period(spec: DistributionSpec, other: DistributionSpec) -> DistributionSpec:
    """Cut the circle of `spec` so that it covers `other`, if that fits in one period."""
    low, high = other.bounds or (other.loc + other.scale * z for z in other.get_standard_support())
    length = 2 * math.pi * float(spec.scale)
    excess = high - low - length
    tolerance = _PERIOD_TOLERANCE * (length + abs(low))
    if not (math.isfinite(excess) and excess <= tolerance):
        return spec
    if excess < -tolerance:
        low, high = low + excess / 2, high - excess / 2
    turns = np.rint((spec.loc - (low + high) / 2) / length)
    return replace(spec, loc=spec.loc - turns * length, bounds=(low, high))


def align_periods(specs: Sequence[DistributionSpec]) -> Sequence[DistributionSpec]:
    """Represent a von Mises in a pair of single distributions on the interval of the other."""
    if len(specs) < 2:
        return specs
    p, q = specs
    if q.family == "vonmises":
        return p, _move_period(q, p)
    return (_move_period(p, q), q) if p.family == "vonmises" else specs
