"""What the softmax losses share: normalisers in one read, log ratios and gradient stores.

With u = (logit − maximum) / temperature, ln p = u − ln Σe^u.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from .elementary import (
    HUGE,
    INF,
    LOG2_E,
    MAX_FLOAT,
    compute_log1p,
    compute_tanh,
    max_rows,
    subtract_exactly,
    sum_rows,
)
from .tiles import get_columns, get_softcap_derivative, load_logits, locate_columns, store_block


class RunningSums(NamedTuple):
    """Sums over the blocks so far, relative to their maximum.

    The 1 of each maximal class is kept out of `below`, so a nearly certain row loses no digits.
    """

    maximum: Any
    below: Any
    tie_count: Any
    moment: Any
    """Σ u·e^u."""


class Normalizer(NamedTuple):
    """What turns a row's logits into probabilities."""

    maximum: Any
    log_sum: Any
    """ln Σe^u. It is NaN for a row that holds NaN or +inf, or only -inf."""


@triton.jit
def start_sums(plan: tl.constexpr):
    """Return the `RunningSums` of no classes."""
    zeros = tl.zeros([plan.row_count, 1], tl.float32)
    return RunningSums(zeros - INF, zeros, zeros, zeros)


@triton.jit
def get_finite_maximum(maximum):
    """Replace a maximum of -inf, so that subtracting it gives no NaN."""
    return tl.where(maximum == -INF, 0.0, maximum)


@triton.jit
def add_block(rows, sums, values, with_moment: tl.constexpr):
    """Return `sums` extended by a block of logits."""
    maximum = tl.maximum(sums.maximum, max_rows(values))
    shifted = values - get_finite_maximum(maximum)
    weights = tl.exp2(shifted * rows.exponent_scale)
    ties = tl.where(shifted == 0.0, 1.0, 0.0)
    has_grown = maximum > sums.maximum
    step = tl.where(has_grown, tl.maximum(sums.maximum - maximum, -HUGE), 0.0)
    decay, total = tl.exp2(step * rows.exponent_scale), sums.below + sums.tie_count
    below = tl.where(has_grown, total * decay, sums.below) + sum_rows(weights - ties)
    tie_count = tl.where(has_grown, 0.0, sums.tie_count) + sum_rows(ties)
    moment = sums.moment
    if with_moment:
        added = total * decay * step + sum_rows(weights * tl.maximum(shifted, -HUGE))
        moment = moment * decay + added * rows.inverse_temperature
    return RunningSums(maximum, below, tie_count, moment)


@triton.jit
def get_normalizer(sums):
    """Return the `Normalizer` of a row from its complete sums."""
    log_sum = compute_log1p(sums.below + (sums.tie_count - 1.0))
    return Normalizer(sums.maximum, tl.where(sums.tie_count > 0.0, log_sum, float("nan")))


@triton.jit
def compute_log2_probabilities(rows, values, normalizer):
    """Return log2 p for a tile of logits."""
    return (values - normalizer.maximum) * rows.exponent_scale - normalizer.log_sum * LOG2_E


@triton.jit
def compute_probabilities(rows, values, normalizer):
    """Return p for a tile of logits."""
    return tl.exp2(compute_log2_probabilities(rows, values, normalizer))


@triton.jit
def subtract_shifted(a, b, a_maximum, b_maximum, plan: tl.constexpr):
    """Return (b − b_maximum) − (a − a_maximum), without rounding either term."""
    if plan.has_wide_logits:
        high, low = subtract_exactly(b, a)
        offset_high, offset_low = subtract_exactly(b_maximum, a_maximum)
        difference = (high - offset_high) + (low - offset_low)
    else:  # the difference of two half-precision numbers fits in float32
        difference = (b - a) - (b_maximum - a_maximum)
    return difference


@triton.jit
def subtract_logits(rows, a, b, a_maximum, b_maximum, plan: tl.constexpr):
    """Apply `subtract_shifted` to two `Logits`, without the rounding of their softcap."""
    if plan.has_softcap:  # tanh y − tanh x = tanh(y − x)·(1 − tanh x·tanh y)
        raw_difference = b.raw - a.raw
        tanh, _ = compute_tanh(raw_difference * rows.inverse_softcap)
        factor = a.complement + b.complement * (1.0 - a.complement)
        factor = tl.where(a.raw * b.raw < 0.0, 2.0 - factor, factor) * rows.softcap
        capped = tl.where(tl.abs(raw_difference) == INF, raw_difference, tanh * factor)
        offset_high, offset_low = subtract_exactly(b_maximum, a_maximum)
        difference = (capped - offset_high) - offset_low
    else:
        difference = subtract_shifted(a.value, b.value, a_maximum, b_maximum, plan)
    return difference


@triton.jit
def load_pair(rows, inputs, block, p_normalizer, q_normalizer, log_sum_ratio, plan: tl.constexpr):
    """Return a block of both `Logits`, p, q and ln(q/p), which is clamped to be finite."""
    a, b = load_logits(rows, inputs[0], block, plan), load_logits(rows, inputs[1], block, plan)
    p = compute_probabilities(rows, a.value, p_normalizer)
    q = compute_probabilities(rows, b.value, q_normalizer)
    d = subtract_logits(rows, a, b, p_normalizer.maximum, q_normalizer.maximum, plan)
    d = d * rows.inverse_temperature - log_sum_ratio
    if plan.has_wide_logits:  # the rounding error of an infinite difference is NaN
        d = tl.where(d == d, d, b.value - a.value)
    return a, b, p, q, tl.maximum(tl.minimum(d, MAX_FLOAT), -MAX_FLOAT)


class DominantClass(NamedTuple):
    """The class with a probability above 0.9, if there is one, and the others' total gradient.

    Every formula for its gradient cancels. But a softmax ignores a common shift of the logits, so
    their gradients sum to 0, and this one is minus the sum of the others.
    """

    column: Any
    softcap_derivative: Any
    other_sum: Any


@triton.jit
def start_dominant_class(plan: tl.constexpr):
    """Return the `DominantClass` of no classes."""
    zeros = tl.zeros([plan.row_count, 1], tl.float32)
    return DominantClass(tl.full([plan.row_count, 1], -1, tl.int32), zeros, zeros)


@triton.jit
def store_gradient_block(rows, output, block, logits, p, gradient, dominant, plan: tl.constexpr):
    """Store a block of the gradient by the capped logits. Return the updated `DominantClass`."""
    columns, _ = get_columns(rows, block, plan)
    is_dominant = p > 0.9
    column = tl.maximum(dominant.column, max_rows(tl.where(is_dominant, columns, -1)))
    other_sum = dominant.other_sum + sum_rows(tl.where(is_dominant, 0.0, gradient))
    dominant_derivative = dominant.softcap_derivative
    if plan.has_softcap:
        derivative = get_softcap_derivative(logits)
        dominant_derivative += sum_rows(tl.where(is_dominant, derivative, 0.0))
        gradient *= derivative
    store_block(rows, output, block, gradient, plan)
    return DominantClass(column, dominant_derivative, other_sum)


@triton.jit
def store_dominant_gradient(rows, output, dominant, plan: tl.constexpr):
    """Overwrite the dominant class's gradient, once all blocks are stored."""
    gradient = 0.0 - dominant.other_sum
    if plan.has_softcap:
        gradient *= dominant.softcap_derivative
    tl.debug_barrier()  # another thread stored the first value
    pointers = locate_columns(rows, output, dominant.column)
    tl.store(pointers, gradient, rows.is_active & (dominant.column >= 0))
