"""Bregman divergences of scalars, without cancellation.

Every closed form of a KL divergence is a sum of these. Each function takes two positive numbers
and their difference, which the caller may know more accurately than a subtraction would.
"""

import math
from collections.abc import Sequence
from typing import Any

from numpy.polynomial.polynomial import polyfromroots

from ..._jit.memory import Number
from ..._jit.values import Value, fma, maximum, minimum, muladd, where
from ..._jit.vector_math import TINY, LogRatio, exp
from ..probability.normalization import NormalizedWeight
from ..probability.terms import compute_generalized_kl_term

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
STIRLING = tuple(b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(BERNOULLI))
"""ln Γ(x) = (x − ½)·ln x − x + ½·ln 2π + Σ STIRLING[k]/x^(2k + 1), from x = SHIFT on."""

SHIFT = 8
_RISING = tuple(polyfromroots(range(0, -SHIFT, -1)))  # x·(x + 1)·…·(x + 7)
_SERIES = tuple(c for coefficient in STIRLING for c in (0.0, coefficient))
_HUGE = 1e25  # its rising factorial is finite, and beside it a number below SHIFT rounds away


def compute_safe_log_ratio(x: Value, y: Value, d: Value) -> LogRatio:
    """Compute ln(x/y) for any positive floats, and a finite number if either is 0."""
    is_normal = minimum(x, y) >= 8 * TINY
    scale = where((maximum(x, y) > 2.0**1020) & is_normal, x.make_constant(0.125), 1.0)
    d = where(minimum(x, y) >= TINY, d, 0.0)  # a subnormal's logarithm is taken on its own
    first, second = NormalizedWeight(Number(x * scale)), NormalizedWeight(Number(y * scale))
    return first.compute_log_ratio(second, d * scale)


def log1p(x: Value) -> Value:
    return compute_safe_log_ratio(x + 1.0, x.make_constant(1.0), x).value


def subtract_log(relative: Value, log: LogRatio) -> Value:
    """Compute x/y − 1 − ln(x/y) from its two parts, `relative` and `log`."""
    return where(log.near, relative * log.s - log.rest, relative - log.value)


def compute_log_bregman(x: Value, y: Value, d: Value) -> Value:
    """Compute x/y − 1 − ln(x/y)."""
    return subtract_log(d / y, compute_safe_log_ratio(x, y, d))


def compute_x_minus_log1p(x: Value) -> Value:
    """Compute x − ln(1 + x)."""
    return compute_log_bregman(x + 1.0, x.make_constant(1.0), x)


def compute_entropy_bregman(x: Value, y: Value, d: Value) -> Value:
    """Compute x·ln(x/y) − x + y. Either number may be 0."""
    term = compute_generalized_kl_term(x, d, compute_safe_log_ratio(x, y, d))
    return where((x > 0.0) & (y == 0.0), math.inf, term)


def compute_exp_bregman(z: Value) -> Value:
    """Compute e^z − 1 − z."""
    root = exp(z * 0.5).value
    return where(z > 700.0, root * root, exp(z).subtract_tangent(z))


def compute_product_difference(a: Value, b: Value, c: Value, d: Value) -> Value:
    """Compute a·b − c·d, to full precision (Kahan)."""
    product = c * d
    return fma(a, b, -product) - fma(c, d, -product)


def compute_unit_scale(x: Value) -> Value:
    """Return the power of two that brings x near 1."""
    exponent = minimum(maximum(x, 2.0**-1000), 2.0**1000).as_bits() & (0x7FF << 52)
    return ((2046 << 52) - exponent).as_float()


def _expand_polynomial(
    coefficients: Sequence[Any], a: Value, b: Value
) -> tuple[Value, Value, Value]:
    """Return a polynomial's value v and slope s at a, and c such that it is v + s·d + c·d² at b."""
    value, slope, curve = map(a.make_constant, (coefficients[-1], 0.0, 0.0))
    for coefficient in coefficients[-2::-1]:
        curve, slope = muladd(curve, b, slope), muladd(slope, a, value)
        value = muladd(value, a, coefficient)
    return value, slope, curve


def _compute_stirling_bregman(b: Value, a: Value, d: Value, log: LogRatio) -> Value:
    inverse_a, inverse_b = 1.0 / a, 1.0 / b
    _, slope, curve = _expand_polynomial(_SERIES, inverse_a, inverse_b)
    relative = d * inverse_a
    series = relative * (d * inverse_b) * inverse_a * muladd(curve, inverse_b, slope)
    return muladd(subtract_log(relative, log), 0.5, series)


def _compute_rising_bregman(b: Value, a: Value, d: Value) -> Value:
    """Sum `compute_log_bregman(b + k, a + k)` for k below SHIFT, with one logarithm."""
    value, slope, curve = _expand_polynomial(_RISING, a, b)
    step = d / value
    linear, higher = step * slope, step * d * curve
    value_at_b = _expand_polynomial(_RISING, b, b)[0]
    log = compute_safe_log_ratio(value_at_b, value, d * muladd(d, curve, slope))
    return where(log.near, subtract_log(linear + higher, log) - higher, linear - log.value)


def compute_remainder_bregman(b: Value, a: Value, d: Value) -> Value:
    """Compute R(b) − R(a) − (b − a)·R′(a), for R(x) = ln Γ(x) − x·ln x + x."""
    small = minimum(a, b) < float(SHIFT)
    # Beyond _HUGE the divergence is proportional to b, and grows as ½·ln a.
    capped_b, capped_a = (where(small, minimum(x, _HUGE), x) for x in (b, a))
    beyond_b, beyond_a = capped_b < b, capped_a < a
    uncapped = compute_safe_log_ratio(b, a, d)
    d = where(beyond_a | beyond_b, capped_b - capped_a, d)
    shift = where(small, a.make_constant(SHIFT), 0.0)
    high_b, high_a = capped_b + shift, capped_a + shift
    low = compute_safe_log_ratio(capped_b, capped_a, d)
    high = compute_safe_log_ratio(high_b, high_a, d)
    near = compute_generalized_kl_term(high_b, d, high) - compute_generalized_kl_term(
        capped_b, d, low
    )
    correction = where(high.near, near, high_b * high.value - capped_b * low.value)
    correction += _compute_rising_bregman(capped_b, capped_a, d)
    divergence = _compute_stirling_bregman(high_b, high_a, d, high) + where(small, correction, 0.0)
    divergence = where(beyond_a, muladd(low.value - uncapped.value, 0.5, divergence), divergence)
    return where(beyond_b, divergence * (b * (1 / _HUGE)), divergence)
