"""The KL divergence between diagonal normals, from their means and log variances."""

import triton
import triton.language as tl

from .elementary import compute_exp, compute_exp_remainder, sum_rows
from .tiles import load_block, load_column, store_block, store_column

STAT_COUNT = 0


@triton.jit
def _load_differences(rows, inputs, block, plan: tl.constexpr):
    """Return the differences from the prior's mean and log variance, and the prior's precision."""
    mean = load_block(rows, inputs[0], block, 0.0, plan)
    log_variance = load_block(rows, inputs[1], block, 0.0, plan)
    precision = tl.full(mean.shape, 1.0, tl.float32)
    if inputs[2] is not None:
        prior_log_variance = load_block(rows, inputs[3], block, 0.0, plan)
        mean -= load_block(rows, inputs[2], block, 0.0, plan)
        log_variance -= prior_log_variance
        precision = compute_exp(-prior_log_variance)
    return mean, log_variance, precision


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the losses. Return each row's weight in the mean, and no statistics."""
    total = tl.zeros([plan.row_count, 1], tl.float32)
    for block in range(rows.block_count):
        mean, log_variance, precision = _load_differences(rows, inputs, block, plan)
        remainder, _ = compute_exp_remainder(log_variance)
        total += sum_rows(mean * mean * precision + remainder)
    store_column(rows, result, 0, 0.5 * total)
    return 1.0, ()


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Store the gradients by both means and both log variances."""
    factor = load_column(rows, grad_output, 0) * scale
    for block in range(rows.block_count):
        mean, log_variance, precision = _load_differences(rows, inputs, block, plan)
        _, expm1 = compute_exp_remainder(log_variance)
        by_mean, by_log_variance = mean * precision * factor, 0.5 * expm1 * factor
        gradients = by_mean, by_log_variance, -by_mean, -0.5 * mean * by_mean - by_log_variance
        for slot in tl.static_range(4):
            if outputs[slot] is not None:
                store_block(rows, outputs[slot], block, gradients[slot], plan)
