"""The k3 estimator, e^d − 1 − d with d = ln q − ln p. Each element is a row of one column."""

import triton
import triton.language as tl

from .elementary import compute_exp_remainder
from .tiles import load_column, store_column

STAT_COUNT = 0


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the losses. Return each element's weight in the mean, and no statistics."""
    d = load_column(rows, inputs[1], 0) - load_column(rows, inputs[0], 0)
    remainder, _ = compute_exp_remainder(d)
    store_column(rows, result, 0, remainder)
    return 1.0, ()


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Store 1 − e^d for ln p, and e^d − 1 for ln q."""
    _, expm1 = compute_exp_remainder(
        load_column(rows, inputs[1], 0) - load_column(rows, inputs[0], 0)
    )
    gradient = expm1 * load_column(rows, grad_output, 0) * scale
    if outputs[0] is not None:
        store_column(rows, outputs[0], 0, -gradient)
    if outputs[1] is not None:
        store_column(rows, outputs[1], 0, gradient)
