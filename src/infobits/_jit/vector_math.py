"""Branch-free logarithms, exponentials and error-free sums on traced vectors."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .values import F64, LANES, Operand, Value, maximum, minimum, muladd, where

LN2 = math.log(2)

TINY = 2.0**-1020
"""The smallest argument of `compute_log_ratio`."""


class FloatFormat(NamedTuple):
    """The constants of float64 or float32, and the lengths of their series."""

    fraction_bits: int
    bias: int
    tiny: float
    exp_limit: float
    ln2_high: float
    """The leading bits of ln 2, whose product with any exponent is exact."""
    ln2_low: float
    log_terms: int
    exp_terms: int


_FLOAT64 = FloatFormat(52, 1023, TINY, 709.0, 0.6931471803691238, 1.9082149292705877e-10, 7, 11)
_FLOAT32 = FloatFormat(23, 127, 2.0**-124, 88.0, 355 / 512, LN2 - 355 / 512, 3, 5)


def get_float_format(x: Value) -> FloatFormat:
    """Return the constants for the precision of `x`."""
    return _FLOAT64 if x.element == F64 else _FLOAT32


def two_sum[Summable: (Value, np.ndarray)](a: Summable, b: Summable) -> tuple[Summable, Summable]:
    """Return the rounded sum and its exact error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@functools.cache
def economize_series(series: tuple[float, ...], low: float, high: float, terms: int) -> list[float]:
    """Truncate a power series in the Chebyshev basis: near its minimax fit on [low, high]."""
    from numpy.polynomial import Chebyshev, Polynomial

    fit = Polynomial(series).convert(kind=Chebyshev, domain=[low, high]).truncate(terms)
    return [float(c) for c in fit.convert(kind=Polynomial).coef]


def evaluate_polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Evaluate by Estrin's scheme, whose dependency chain is short."""
    pairs: list[Operand] = [
        muladd(x, coefficients[i + 1], coefficients[i]) for i in range(0, len(coefficients) - 1, 2)
    ]
    if len(coefficients) % 2:
        pairs.append(coefficients[-1])
    if len(pairs) > 1:
        return evaluate_polynomial(x * x, pairs)
    assert isinstance(pairs[0], Value)
    return pairs[0]


class LogRatio(NamedTuple):
    """ln(x/y) = 2s + rest. Where `near`, s is (x − y)/(x + y) and rest is of the order of s³."""

    s: Value
    rest: Value
    near: Value

    @property
    def value(self) -> Value:
        """ln(x/y)."""
        return muladd(self.s, 2.0, self.rest)


_ATANH_TAIL = tuple(2 / (2 * k + 3) for k in range(14))


class ReducedLog(NamedTuple):
    """ln(x/y) = exponent·ln 2 + 2s + s³·tail, where s = (x − scaled_y)/(x + scaled_y)."""

    scaled_y: Value
    """y·2^exponent, which is within a factor of 1.5 of x."""
    exponent: Value
    s: Value
    tail: Value
    near: Value
    """Whether the exponent is 0."""


def reduce_log_ratio(x: Value, y: Value, difference: Value | None = None) -> ReducedLog:
    """Decompose ln(x/y), for x and y from TINY to 2¹⁰²². `difference` is a more accurate x − y.

    The quotient is never formed, so it cannot overflow or round. The difference of the two bit
    patterns gives the exponent.
    """
    float_format = get_float_format(x)
    bits = float_format.fraction_bits
    shift = (x.as_bits() - y.as_bits() + (1 << bits - 1)) & -(1 << bits)
    near, scaled_y = shift == 0, (y.as_bits() + shift).as_float()
    numerator = x - scaled_y if difference is None else where(near, difference, x - scaled_y)
    s = numerator / (x + scaled_y)
    series = economize_series(_ATANH_TAIL, 0.0, 0.04, float_format.log_terms)
    if x.element != F64 or LANES == 8:
        exponent = (shift >> bits).cast("sitofp", x.element)
    else:  # only AVX-512 converts 64-bit integers, so the exponent goes into the low bits of 2⁵²
        biased = (shift >> bits & 0xFFF) ^ (0x433 << bits | 0x800)
        exponent = biased.as_float() - (2.0**bits + 0x800)
    return ReducedLog(scaled_y, exponent, s, evaluate_polynomial(s * s, series), near)


def compute_log_ratio(x: Value, y: Value, difference: Value | None = None) -> LogRatio:
    """Compute ln(x/y), for the arguments of `reduce_log_ratio`."""
    _, exponent, s, tail, near = reduce_log_ratio(x, y, difference)
    return LogRatio(s, muladd(s * (s * s), tail, exponent * LN2), near)


def log1p(x: Value) -> Value:
    """Compute ln(1 + x) for finite x ≥ 0."""
    return compute_log_ratio(x + 1.0, x.make_constant(1.0), x).value


class Exponential(NamedTuple):
    """e^z = scale·(1 + r + curve), where scale is a power of two and |r| ≤ ½·ln 2."""

    scale: Value
    r: Value
    curve: Value

    @property
    def value(self) -> Value:
        """e^z."""
        return muladd(self.scale, self.r + self.curve, self.scale)

    @property
    def minus_one(self) -> Value:
        """e^z − 1, without cancellation near 0."""
        return muladd(self.scale, self.r + self.curve, self.scale - 1.0)

    def subtract_tangent(self, z: Value) -> Value:
        """Return e^z − 1 − z, without cancellation near 0."""
        return where(self.scale.equals(1.0), self.curve, self.minus_one - z)


_EXP_TAIL = tuple(1 / math.factorial(k + 2) for k in range(20))


def _reduce_exp_argument(z: Value) -> tuple[Value, Value, list[float]]:
    """Return a power of two and r, with e^z = scale·e^r, and the series of (e^r − 1 − r)/r²."""
    float_format = get_float_format(z)
    # Adding this rounds to an integer, which lands in the low bits with the exponent's bias.
    rounder = 1.5 * 2.0**float_format.fraction_bits + float_format.bias
    shifted = muladd(z, 1 / LN2, rounder)
    exponent = shifted - rounder
    r = muladd(exponent, -float_format.ln2_low, muladd(exponent, -float_format.ln2_high, z))
    scale = (shifted.as_bits() << float_format.fraction_bits).as_float()
    return scale, r, economize_series(_EXP_TAIL, -0.35, 0.35, float_format.exp_terms)


def exp(z: Value) -> Exponential:
    """Compute e^z. It is 0 below −708.8 and saturates above 709; in float32, −87.7 and 88."""
    limit = get_float_format(z).exp_limit
    scale, r, tail = _reduce_exp_argument(minimum(maximum(z, -limit), limit))
    return Exponential(scale, r, r * r * evaluate_polynomial(r, tail))


def compute_bounded_exp(z: Value) -> Value:
    """Compute e^z for z that cannot overflow, down to −inf. Unlike `exp`, it propagates NaN."""
    scale, r, tail = _reduce_exp_argument(
        maximum(z.make_constant(-get_float_format(z).exp_limit), z)
    )
    total = r.make_constant(tail[-1])
    for coefficient in (*tail[-2::-1], 1.0, 1.0):  # Horner's scheme takes the fewest operations
        total = muladd(total, r, coefficient)
    return total * scale


def compute_exp_remainder(z: Value) -> Value:
    """Compute e^z − 1 − z for |z| ≤ 1."""
    term_count = 14 if z.element == F64 else 7
    return z * z * evaluate_polynomial(z, economize_series(_EXP_TAIL, -1.0, 1.0, term_count))
