"""Cross-entropy and entropy, alone or together, in one read of the logits.

The inputs are the logits, class indices or probabilities, and class weights. The parameters are
1 − label_smoothing and label_smoothing / class_count.
"""

import triton
import triton.language as tl

from .elementary import HUGE, compute_exp, sum_rows
from .softmax import (
    Normalizer,
    add_block,
    compute_probabilities,
    get_finite_maximum,
    get_normalizer,
    start_dominant_class,
    start_sums,
    store_dominant_gradient,
    store_gradient_block,
)
from .tiles import apply_softcap, get_columns, load_block, load_column, load_logits, store_column

STAT_COUNT = 4


@triton.jit
def _load_dense_targets(rows, inputs, parameters, block, plan: tl.constexpr):
    """Return a block of the weighted and smoothed target distribution."""
    columns, is_inside = get_columns(rows, block, plan)
    if plan.has_class_indices:
        targets = tl.where(columns == rows.target, parameters[0] + parameters[1], parameters[1])
    else:
        targets = load_block(rows, inputs[1], block, 0.0, plan) * parameters[0] + parameters[1]
    if inputs[2] is not None:
        targets *= tl.load(inputs[2][0] + columns * inputs[2][3], is_inside, 0).to(tl.float32)
    return tl.where(is_inside, targets, 0.0)


@triton.jit
def _load_target_weight(rows, inputs):
    """Return the weight of each row's target class."""
    if inputs[2] is not None:
        weight = load_column(rows, inputs[2], rows.target)
    else:
        weight = tl.full(rows.target.shape, 1.0, tl.float32)
    return weight


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the losses. Return each row's weight in the mean, and the statistics for backward."""
    sums = start_sums(plan)
    mass, deficit = sums.below, sums.below  # Σ t and Σ t·(maximum − logit) for the targets t
    for block in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        values = load_logits(rows, inputs[0], block, plan).value
        previous_maximum = sums.maximum
        sums = add_block(rows, sums, values, plan.with_entropy)
        if plan.has_dense_targets:
            targets = _load_dense_targets(rows, inputs, parameters, block, plan)
            maximum = get_finite_maximum(sums.maximum)
            deficit += tl.where(mass == 0.0, 0.0, mass * (maximum - previous_maximum))
            deficit += sum_rows(tl.where(targets == 0.0, 0.0, targets * (maximum - values)))
            # Triton takes a tile's layout from the loads that it depends on. Smoothed class indices
            # depend on none, and each thread would then hold and sum the whole tile.
            mass += sum_rows(tl.where(values == values, targets, values))
    normalizer = get_normalizer(sums)
    row_weight = (
        _load_target_weight(rows, inputs) if plan.has_class_indices else tl.zeros_like(mass) + 1.0
    )
    if plan.has_class_indices and not plan.has_dense_targets:
        logit = apply_softcap(rows, load_column(rows, inputs[0], rows.target), plan).value
        mass, deficit = (
            row_weight,
            tl.where(row_weight == 0.0, 0.0, row_weight * (sums.maximum - logit)),
        )
    mean = sums.moment * compute_exp(-normalizer.log_sum)
    if inputs[1] is not None:
        store_column(
            rows, result, 0, mass * normalizer.log_sum + deficit * rows.inverse_temperature
        )
    if plan.with_entropy:
        store_column(rows, result, 0 if inputs[1] is None else 1, normalizer.log_sum - mean)
    return row_weight, (normalizer.maximum, normalizer.log_sum, mean, mass)


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Store p·Σt − t for the cross-entropy, plus p·(mean of u − u) for the entropy."""
    normalizer, mean, mass = Normalizer(stats[0], stats[1]), stats[2], stats[3]
    scale *= rows.inverse_temperature
    loss_scale = tl.zeros_like(mass)
    if inputs[1] is not None:
        loss_scale = load_column(rows, grad_output, 0) * scale
    if plan.with_entropy:
        entropy_scale = load_column(rows, grad_output, 0 if inputs[1] is None else 1) * scale
    dominant = start_dominant_class(plan)
    for step in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        block = rows.block_count - 1 - step  # the blocks read last may still be in the cache
        logits = load_logits(rows, inputs[0], block, plan)
        p = compute_probabilities(rows, logits.value, normalizer)
        if plan.with_entropy:
            u = tl.maximum((logits.value - normalizer.maximum) * rows.inverse_temperature, -HUGE)
            gradient = p * (mean - u) * entropy_scale + p * (mass * loss_scale)
        else:
            gradient = p * (mass * loss_scale)
        if plan.has_dense_targets:
            gradient -= _load_dense_targets(rows, inputs, parameters, block, plan) * loss_scale
        elif plan.has_class_indices:
            columns, _ = get_columns(rows, block, plan)
            gradient = tl.where(columns == rows.target, gradient - mass * loss_scale, gradient)
        dominant = store_gradient_block(
            rows, outputs[0], block, logits, p, gradient, dominant, plan
        )
    store_dominant_gradient(rows, outputs[0], dominant, plan)
