"""KL(p‖q) in one read of the logits, as a sum of terms that are never negative.

Take weights x and y proportional to p and q, and d = ln(y/x) minus its mean under p. Then
KL = ln(1 + Σ x·(e^d − 1 − d) / Σx). That formula serves twice, by the chain rule: within each
block, and between the total weights of the blocks.
"""

import triton
import triton.language as tl

from .elementary import (
    HUGE,
    INF,
    compute_exp,
    compute_log1p,
    compute_small_exp_remainder,
    max_rows,
    sum_rows,
)
from .softmax import (
    Normalizer,
    compute_log2_probabilities,
    get_finite_maximum,
    load_pair,
    start_dominant_class,
    store_dominant_gradient,
    store_gradient_block,
    subtract_logits,
    subtract_shifted,
)
from .tiles import load_column, load_logits, store_column

STAT_COUNT = 6

_MAX_LOGIT_DROP = tl.constexpr(1e18)  # beyond it, a weight that underflows can still matter


@triton.jit
def _sum_terms(x, y, difference, scale):
    """Return Σx, Σy, the mean of ln(y/x) = difference·scale, and Σ x·(e^d − 1 − d)."""
    difference = tl.minimum(difference, HUGE)  # also replaces the NaN of two masked logits
    x_sum, y_sum = sum_rows(x), sum_rows(y)
    mean = tl.div_rn(sum_rows(x * difference), x_sum) * scale  # `/` is approximate
    d = difference * scale - mean
    far_terms = y * compute_exp(-mean) - (x * d + x)
    terms = tl.where(tl.abs(d) < 1.0, x * compute_small_exp_remainder(d), far_terms)
    return x_sum, y_sum, mean, sum_rows(terms)


@triton.jit
def _finish_terms(x_sum, y_sum, mean, term_sum):
    """Return KL and ln(Σy/Σx). Small KL cancels in the direct formula; large KL overflows terms."""
    direct_log_ratio = tl.log(y_sum / x_sum)
    is_small = tl.abs(direct_log_ratio - mean) < 2.0
    kl = tl.where(is_small, compute_log1p(term_sum / x_sum), direct_log_ratio - mean)
    return kl, tl.where(is_small, mean + kl, direct_log_ratio)


@triton.jit
def _compute_excess(p, q, d):
    """Return q − p, given d = ln(q/p)."""
    return tl.where(tl.abs(d) < 1.0, p * (d + compute_small_exp_remainder(d)), q - p)


@triton.jit
def _multiply_by_p(rows, logits, normalizer, factor):
    """Return p·factor, also where p alone underflows."""
    root = tl.exp2(0.5 * compute_log2_probabilities(rows, logits.value, normalizer))
    return root * factor * root


@triton.jit
def _recompute_rows(rows, inputs, p_normalizer, q_normalizer, log_sum_ratio, plan: tl.constexpr):
    """Compute KL in a second read, for rows in which q is at the lowest float and p is not."""
    total = tl.zeros_like(log_sum_ratio)
    for block in range(rows.block_count):
        a, b, p, q, d = load_pair(
            rows, inputs, block, p_normalizer, q_normalizer, log_sum_ratio, plan
        )
        drop = a.value - b.value
        steep_terms = _multiply_by_p(rows, a, p_normalizer, drop) * rows.inverse_temperature
        terms = tl.where(tl.abs(d) < 1.0, p * compute_small_exp_remainder(d), q - p - p * d)
        total += sum_rows(tl.where(drop > _MAX_LOGIT_DROP, steep_terms, terms))
    return total


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the losses. Return each row's weight in the mean, and the statistics for backward."""
    blocks = tl.arange(0, plan.max_block_count)[None, :]
    zeros = tl.zeros([plan.row_count, plan.max_block_count], tl.float32)
    a_maxima, b_maxima, x_sums, y_sums, means, term_sums = (
        zeros - INF,
        zeros - INF,
        zeros,
        zeros,
        zeros,
        zeros,
    )
    max_drop = tl.zeros([plan.row_count, 1], tl.float32)
    for block in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        a, b = load_logits(rows, inputs[0], block, plan), load_logits(rows, inputs[1], block, plan)
        a_maximum, b_maximum = max_rows(a.value), max_rows(b.value)
        a_offset, b_offset = get_finite_maximum(a_maximum), get_finite_maximum(b_maximum)
        max_drop = tl.maximum(max_drop, max_rows(-(b.value - a.value)))
        x_sum, y_sum, mean, term_sum = _sum_terms(
            tl.exp2((a.value - a_offset) * rows.exponent_scale),
            tl.exp2((b.value - b_offset) * rows.exponent_scale),
            subtract_logits(rows, a, b, a_offset, b_offset, plan),
            rows.inverse_temperature,
        )
        is_current = blocks == block
        a_maxima = tl.where(is_current, a_maximum, a_maxima)
        b_maxima = tl.where(is_current, b_maximum, b_maxima)
        x_sums, y_sums = tl.where(is_current, x_sum, x_sums), tl.where(is_current, y_sum, y_sums)
        means = tl.where(is_current, mean, means)
        term_sums = tl.where(is_current, term_sum, term_sums)

    inner_kls, log_ratios = _finish_terms(x_sums, y_sums, means, term_sums)
    a_max, b_max = max_rows(a_maxima), max_rows(b_maxima)
    x = x_sums * tl.exp2((a_maxima - a_max) * rows.exponent_scale)
    y = y_sums * tl.exp2((b_maxima - b_max) * rows.exponent_scale)
    log_ratios += (
        subtract_shifted(a_maxima, b_maxima, a_max, b_max, plan) * rows.inverse_temperature
    )
    x_total, y_total, outer_mean, outer_term_sum = _sum_terms(x, y, log_ratios, 1.0)
    kl, log_sum_ratio = _finish_terms(x_total, y_total, outer_mean, outer_term_sum)
    kl += sum_rows(tl.where(x > 0.0, x * inner_kls, 0.0)) / x_total

    is_valid = x_total + y_total > 0.0
    p_normalizer = Normalizer(a_max, tl.where(is_valid, tl.log(x_total), float("nan")))
    q_normalizer = Normalizer(b_max, tl.where(is_valid, tl.log(y_total), float("nan")))
    is_steep = (max_drop > _MAX_LOGIT_DROP) & (max_drop < INF)
    if tl.max(is_steep.to(tl.int32)) > 0:
        steep_kl = _recompute_rows(rows, inputs, p_normalizer, q_normalizer, log_sum_ratio, plan)
        kl = tl.where(is_steep, steep_kl, kl)
    kl = tl.where(is_valid, tl.where(max_drop == INF, INF, kl), float("nan"))
    store_column(rows, result, 0, kl)
    return 1.0, (a_max, p_normalizer.log_sum, b_max, q_normalizer.log_sum, log_sum_ratio, kl)


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Store p·(ln(p/q) − KL) for the logits of p, and q − p for those of q."""
    p_normalizer, q_normalizer = Normalizer(stats[0], stats[1]), Normalizer(stats[2], stats[3])
    log_sum_ratio, kl = stats[4], stats[5]
    factor = load_column(rows, grad_output, 0) * scale * rows.inverse_temperature
    p_dominant, q_dominant = start_dominant_class(plan), start_dominant_class(plan)
    for step in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        block = rows.block_count - 1 - step
        a, b, p, q, d = load_pair(
            rows, inputs, block, p_normalizer, q_normalizer, log_sum_ratio, plan
        )
        if outputs[0] is not None:
            centered = d + tl.where(p == 0.0, 0.0, kl)
            gradient = _multiply_by_p(rows, a, p_normalizer, centered) * -factor
            p_dominant = store_gradient_block(
                rows, outputs[0], block, a, p, gradient, p_dominant, plan
            )
        if outputs[1] is not None:
            gradient = _compute_excess(p, q, d) * factor
            q_dominant = store_gradient_block(
                rows, outputs[1], block, b, q, gradient, q_dominant, plan
            )
    if outputs[0] is not None:
        store_dominant_gradient(rows, outputs[0], p_dominant, plan)
    if outputs[1] is not None:
        store_dominant_gradient(rows, outputs[1], q_dominant, plan)
