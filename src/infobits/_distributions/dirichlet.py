"""Closed forms for the Dirichlet distribution, of which the beta has two components."""

import decimal
import math
from decimal import Decimal

import numpy as np

from .._core.elementwise import apply_elementwise
from .._kernels.distributions.bregman import STIRLING, compute_remainder_bregman
from .._kernels.distributions.closed_form_kl import CANCELLATION_THRESHOLD
from .._measures.divergences import kl_divergence
from .common.special import compute_remainder_derivative, compute_stirling_remainder


def compute_dirichlet_entropy(a: np.ndarray) -> np.ndarray:
    """Return nats for concentrations along the last axis. The x·ln x terms cancel analytically."""

    def compute_terms(x: np.ndarray, count: int) -> np.ndarray:
        return compute_stirling_remainder(x) + (count - x) * compute_remainder_derivative(x)

    total = a.sum(axis=-1)
    terms = compute_terms(a, 1) + np.log(a) - np.log(total)[..., None]
    return terms.sum(axis=-1) - compute_terms(total, a.shape[-1])


def compute_dirichlet_kl(a: np.ndarray, b: np.ndarray) -> float:
    """Return KL in nats from the concentrations `a` to `b`."""
    totals = [b.sum(), a.sum(), math.fsum(np.concatenate([b, -a]))]
    total_term = float(apply_elementwise(compute_remainder_bregman, totals))
    parts = apply_elementwise(compute_remainder_bregman, [b, a, b - a]).sum()
    value = totals[0] * kl_divergence(b, a, base="e", normalize=True) + (parts - total_term)
    is_accurate = value >= total_term * CANCELLATION_THRESHOLD
    return value if is_accurate else compute_precise_dirichlet_kl(a, b)


def _compute_log_gamma(x: Decimal) -> tuple[Decimal, Decimal]:
    """Return ln Γ(x) up to a constant, and its derivative. Their error is smooth and cancels."""
    factors = [x + k for k in range(16)]
    y = x + len(factors)
    log = y.ln()
    value = (y - Decimal("0.5")) * log - y - math.prod(factors, start=Decimal(1)).ln()
    derivative = log - 1 / (2 * y) - sum(1 / z for z in factors)
    for k, coefficient in enumerate(STIRLING):
        term = Decimal(coefficient) / y ** (2 * k + 1)
        value, derivative = value + term, derivative - (2 * k + 1) * term / y
    return value, derivative


def compute_precise_dirichlet_kl(a: np.ndarray, b: np.ndarray) -> float:
    """Evaluate the standard formula with enough digits for very different concentrations."""

    def compute_bregman_divergence(x: Decimal, y: Decimal) -> Decimal:
        value, derivative = _compute_log_gamma(x)
        return _compute_log_gamma(y)[0] - value - (y - x) * derivative

    digits = 60 + 2 * int(np.abs(np.log10([a, b])).max())
    with decimal.localcontext(decimal.Context(prec=digits)):
        xs, ys = ([Decimal(x) for x in array.tolist()] for array in (a, b))
        parts = sum(compute_bregman_divergence(x, y) for x, y in zip(xs, ys, strict=True) if x != y)
        return float(parts - compute_bregman_divergence(sum(xs, Decimal(0)), sum(ys, Decimal(0))))
