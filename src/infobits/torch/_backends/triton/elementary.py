"""Elementary functions in float32 that keep their relative accuracy near zero.

Each polynomial is a minimax fit of the stated function, with a relative error below 1e-6.
"""

import math

import triton
import triton.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))
INF = tl.constexpr(math.inf)
MAX_FLOAT = tl.constexpr((2 - 2**-23) * 2**127)
HUGE = tl.constexpr(1e30)
"""Stands in for infinity where a weight of 0 must cancel it."""


@triton.jit
def compute_exp(x):
    """Compute e^x in two instructions, flushing subnormal results to 0."""
    return tl.exp2(x * LOG2_E)


@triton.jit
def compute_small_exp_remainder(d):
    """Compute e^d − 1 − d for |d| ≤ 1."""
    series = 0.00138913386 + d * (0.000203254811 + d * 2.4960593e-05)
    series = 0.166666962 + d * (0.0416665155 + d * (0.00833093052 + d * series))
    return d * d * (0.5 + d * series)


@triton.jit
def compute_exp_remainder(d):
    """Return e^d − 1 − d and its derivative, e^d − 1."""
    is_small = tl.abs(d) < 1.0
    small, large = compute_small_exp_remainder(d), compute_exp(d) - 1.0
    remainder = tl.where(is_small, small, large - tl.minimum(d, HUGE))
    return remainder, tl.where(is_small, small + d, large)


@triton.jit
def split_small_log1p(z):
    """Return t = z/(2 + z) and ln(1 + z) − 2t, for z from −0.5 to 1."""
    t = z / (2.0 + z)
    square = t * t
    series = 0.666666399 + square * (0.400076255 + square * (0.282350494 + square * 0.268609721))
    return t, t * square * series


@triton.jit
def compute_log1p(z):
    """Compute ln(1 + z) for z ≥ −0.5."""
    t, tail = split_small_log1p(z)
    return tl.where(z <= 1.0, 2.0 * t + tail, tl.log(1.0 + z))


@triton.jit
def compute_tanh(z):
    """Return tanh z, and 1 − |tanh z| without cancellation."""
    square = z * z
    series = -0.0538739781 + square * (0.0211110881 - square * 0.00626929788)
    small = z + z * square * (-0.333333303 + square * (0.133329156 + square * series))
    complement = 2.0 / (tl.exp2(tl.abs(z) * (2.0 * LOG2_E)) + 1.0)
    large = tl.where(z < 0.0, complement - 1.0, 1.0 - complement)
    return tl.where(square < 0.36, small, large), complement


@triton.jit
def subtract_exactly(b, a):
    """Return b − a and its rounding error."""
    difference = b - a
    recovered_a = b - difference
    return difference, (b - (difference + recovered_a)) + (recovered_a - a)


@triton.jit
def sum_rows(values):
    """Sum each row of a tile into a column."""
    return tl.sum(values, 1, keep_dims=True)


@triton.jit
def max_rows(values):
    """Return each row's maximum as a column, ignoring NaN."""
    return tl.max(values, 1, keep_dims=True)
