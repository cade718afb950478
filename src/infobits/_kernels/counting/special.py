"""Scalar special functions for the estimators on counts."""

import math

from ..._jit.cache import jit_helper

_EULER_GAMMA = 0.5772156649015329


@jit_helper
def compute_log_bias(count: float) -> float:
    """Return ψ(count) − ln(count), which turns the log of a size-biased count into a log rate."""
    shifted, total = count, 0.0
    while shifted < 10:
        total -= 1 / shifted
        shifted += 1
    if shifted != count:
        total += math.log(shifted / count)
    inverse = 1 / shifted
    square = inverse * inverse
    series = 1 / 252 - square * (1 / 240 - square / 132)
    return total - inverse / 2 - square * (1 / 12 - square * (1 / 120 - square * series))


@jit_helper
def compute_digamma(x: float) -> float:
    """Return ψ(x) for a positive x."""
    total = 0.0
    while x < 10:
        total -= 1 / x
        x += 1
    return total + math.log(x) + compute_log_bias(x)


@jit_helper
def compute_scaled_exp1(x: float) -> float:
    """Return eˣ·E₁(x) for a positive x, where E₁ is the exponential integral."""
    if x < 3:
        term, total = 1.0, 0.0
        for k in range(1, 30):
            term *= -x / k
            total -= term / k
            if abs(term) < 1e-15:
                break
        return math.exp(x) * (total - _EULER_GAMMA - math.log(x))
    tail = 0.0
    for k in range(6 + int(75 / x), 0, -1):  # the continued fraction, from its far end
        tail = k * k / (x + 2 * k + 1 - tail)
    return 1 / (x + 1 - tail)
