"""The cross-entropy of a sigmoid. Each element is a row of one column."""

import triton
import triton.language as tl

from .elementary import compute_exp, split_small_log1p
from .tiles import load_column, store_column

STAT_COUNT = 0


@triton.jit
def _load_elements(rows, inputs):
    """Return the logits, e^−|logit|, and the weights of the positive and the negative class."""
    logits, positive = load_column(rows, inputs[0], 0), load_column(rows, inputs[1], 0)
    negative = 1.0 - positive
    if inputs[3] is not None:
        positive *= load_column(rows, inputs[3], 0)
    if inputs[2] is not None:
        weight = load_column(rows, inputs[2], 0)
        positive, negative = positive * weight, negative * weight
    return logits, compute_exp(-tl.abs(logits)), positive, negative


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the losses. Return each element's weight in the mean, and no statistics."""
    logits, odds, positive, negative = _load_elements(rows, inputs)
    t, tail = split_small_log1p(odds)
    wrong_weight = tl.where(logits > 0.0, negative, positive)
    margin_loss = tl.where(wrong_weight == 0.0, 0.0, wrong_weight * tl.abs(logits))
    store_column(rows, result, 0, (positive + negative) * (2.0 * t + tail) + margin_loss)
    return 1.0, ()


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Store negative·σ(logit) − positive·σ(−logit)."""
    logits, odds, positive, negative = _load_elements(rows, inputs)
    gradient = tl.where(logits > 0.0, negative - positive * odds, negative * odds - positive)
    store_column(
        rows, outputs[0], 0, gradient / (1.0 + odds) * load_column(rows, grad_output, 0) * scale
    )
