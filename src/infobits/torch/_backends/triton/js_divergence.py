"""The Jensen-Shannon divergence with the mixture m = (1 − w)·p + w·q, for a weight w ≤ ½.

The mixture needs both normalisers, so the logits are read twice. The parameters are w, ln w and
ln(1 − w).
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from .elementary import compute_exp, compute_small_exp_remainder, split_small_log1p, sum_rows
from .softmax import (
    Normalizer,
    add_block,
    get_normalizer,
    load_pair,
    start_dominant_class,
    start_sums,
    store_dominant_gradient,
    store_gradient_block,
)
from .tiles import load_column, load_logits, store_column

STAT_COUNT = 8

_MAX_PASS_COUNT = tl.constexpr(3)


class _Mixture(NamedTuple):
    """A tile of classes, each of whose values keeps its relative accuracy."""

    term: Any
    excess: Any
    """q − p."""

    p_log_ratio: Any
    """ln(m/p), which is small where p and q are close."""

    q_log_ratio: Any
    p_overlap: Any
    """ln(m / ((1 − w)·p)), which is small where p and q are nearly disjoint."""

    q_overlap: Any


@triton.jit
def _compute_mixture(p, q, d, parameters):
    """Return the `_Mixture` from d = ln(q/p). One logarithm serves both small and large d."""
    w, log_w, log_complement = parameters[0], parameters[1], parameters[2]
    is_near = tl.abs(d) < 1.0
    remainder = compute_small_exp_remainder(d)
    expm1, log_odds = d + remainder, d + (log_w - log_complement)
    z = tl.where(is_near, w * expm1, compute_exp(-tl.abs(log_odds)))
    t, tail = split_small_log1p(z)
    log1p = 2.0 * t + tail
    p_overlap = log1p + tl.where(is_near, -log_complement, tl.maximum(log_odds, 0.0))
    q_overlap = log1p + tl.where(is_near, -log_w - d, tl.maximum(-log_odds, 0.0))
    p_log_ratio = tl.where(is_near, log1p, p_overlap + log_complement)
    q_log_ratio = tl.where(is_near, log1p - d, q_overlap + log_w)
    # With f(x) = x·ln x − x + 1, the term is p·(w·f(q/p) − f(m/p)), which cancels by at most half.
    near_term = p * (w * (expm1 * d - remainder) - (z * (t + tail) + tail))
    far_term = (w - 1.0) * p * p_log_ratio - w * q * q_log_ratio
    term, excess = tl.where(is_near, near_term, far_term), tl.where(is_near, p * expm1, q - p)
    return _Mixture(term, excess, p_log_ratio, q_log_ratio, p_overlap, q_overlap)


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the losses. Return each row's weight in the mean, and the statistics for backward."""
    w = parameters[0]
    p_sums, q_sums = start_sums(plan), start_sums(plan)
    for block in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        a, b = load_logits(rows, inputs[0], block, plan), load_logits(rows, inputs[1], block, plan)
        p_sums, q_sums = (
            add_block(rows, p_sums, a.value, False),
            add_block(rows, q_sums, b.value, False),
        )
    p_normalizer, q_normalizer = get_normalizer(p_sums), get_normalizer(q_sums)
    log_sum_ratio = q_normalizer.log_sum - p_normalizer.log_sum

    # The rounding of `log_sum_ratio` shows as Σ(q − p) ≠ 0, and adds w·(1 − w)/2 times its square
    # to the result. Where that matters, the pass is repeated with the corrected ratio.
    zeros = tl.zeros_like(log_sum_ratio)
    js, p_mean, p_overlap, q_overlap = zeros, zeros, zeros, zeros
    remaining_pass_count = tl.full([], _MAX_PASS_COUNT, tl.int32)
    while remaining_pass_count > 0:
        js, excess, p_mean, p_overlap, q_overlap = zeros, zeros, zeros, zeros, zeros
        for step in tl.range(0, rows.block_count, num_stages=plan.stage_count):
            _, _, p, q, d = load_pair(
                rows,
                inputs,
                rows.block_count - 1 - step,
                p_normalizer,
                q_normalizer,
                log_sum_ratio,
                plan,
            )
            mixture = _compute_mixture(p, q, d, parameters)
            js += sum_rows(mixture.term)
            excess += sum_rows(mixture.excess)
            if plan.needs_stats:
                p_mean += sum_rows(p * mixture.p_log_ratio)
                p_overlap += sum_rows(p * mixture.p_overlap)
                q_overlap += sum_rows(q * mixture.q_overlap)
        log_sum_ratio += excess
        p_mean -= w * excess
        is_inaccurate = tl.max((w * excess * excess > 2e-6 * js).to(tl.int32))
        remaining_pass_count = (remaining_pass_count - 1) * is_inaccurate

    upper_bound = (w - 1.0) * parameters[2] - w * parameters[1]
    js = tl.where(js > upper_bound, upper_bound, js)
    store_column(rows, result, 0, js)
    is_disjoint = js > 0.5 * upper_bound
    q_mean = tl.where(is_disjoint, q_overlap, ((w - 1.0) * p_mean - js) / w)
    p_mean = tl.where(is_disjoint, p_overlap, p_mean)
    return 1.0, (
        p_normalizer.maximum,
        p_normalizer.log_sum,
        q_normalizer.maximum,
        q_normalizer.log_sum,
        log_sum_ratio,
        p_mean,
        q_mean,
        is_disjoint.to(tl.float32),
    )


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Store (1 − w)·p·(mean of f − f) with f = ln(m/p), and likewise for q.

    A constant added to f cancels, so nearly disjoint rows use the overlap, which is smaller.
    """
    p_normalizer, q_normalizer = Normalizer(stats[0], stats[1]), Normalizer(stats[2], stats[3])
    log_sum_ratio, p_mean, q_mean, is_disjoint = stats[4], stats[5], stats[6], stats[7] > 0.0
    factor = load_column(rows, grad_output, 0) * scale * rows.inverse_temperature
    p_dominant, q_dominant = start_dominant_class(plan), start_dominant_class(plan)
    for step in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        block = rows.block_count - 1 - step
        a, b, p, q, d = load_pair(
            rows, inputs, block, p_normalizer, q_normalizer, log_sum_ratio, plan
        )
        mixture = _compute_mixture(p, q, d, parameters)
        if outputs[0] is not None:
            f = tl.where(is_disjoint, mixture.p_overlap, mixture.p_log_ratio)
            gradient = p * (p_mean - f) * (factor * (1.0 - parameters[0]))
            p_dominant = store_gradient_block(
                rows, outputs[0], block, a, p, gradient, p_dominant, plan
            )
        if outputs[1] is not None:
            f = tl.where(is_disjoint, mixture.q_overlap, mixture.q_log_ratio)
            gradient = q * (q_mean - f) * (factor * parameters[0])
            q_dominant = store_gradient_block(
                rows, outputs[1], block, b, q, gradient, q_dominant, plan
            )
    if outputs[0] is not None:
        store_dominant_gradient(rows, outputs[0], p_dominant, plan)
    if outputs[1] is not None:
        store_dominant_gradient(rows, outputs[1], q_dominant, plan)
