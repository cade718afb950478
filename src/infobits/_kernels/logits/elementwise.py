"""Losses with one term per element, each computed with its gradients in a single pass."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._jit.control_flow import emit_range
from ..._jit.launch import AddressKernel, compile_address_kernel
from ..._jit.memory import Array
from ..._jit.row_loop import Layout, Rows
from ..._jit.values import F64, Value, muladd, where
from ..._jit.vector_math import (
    economize_series,
    evaluate_polynomial,
    exp,
    get_float_format,
)
from .driver import RowTotal

_ATANH_SERIES = tuple(2 / (2 * k + 3) for k in range(20))

type Terms = tuple[Value, Sequence[Value]]
"""A loss, and its derivative by each differentiable input."""


class ElementwiseLoss(NamedTuple):
    """A loss of two required inputs and any number of optional ones.

    A term that float32 cannot represent must be inf or NaN, so that it is recomputed in float64.
    """

    compute_terms: Callable[..., Terms]
    padding: float = 0.0
    """A first input for which the loss is 0 when the second is 0."""

    defaults: tuple[float, ...] = ()
    """The value of each optional input that is absent."""


def _compute_log1p_of_fraction(x: Value) -> Value:
    """Return ln(1 + x) for x from 0 to 1, as 2·atanh(x/(2 + x)), which needs no range reduction."""
    s = x / (x + 2.0)
    square = s * s
    series = economize_series(_ATANH_SERIES, 0.0, 1 / 9, 10 if x.element == F64 else 4)
    return s * muladd(square, evaluate_polynomial(square, series), 2.0)


def _compute_binary_terms(z: Value, target: Value, weight: Value, positive_weight: Value) -> Terms:
    """Compute a·softplus(−z) + b·softplus(z), whose parts share one exponential and logarithm."""
    a, b = target * positive_weight, 1.0 - target
    exponential, is_positive = exp(-abs(z)), z > 0.0
    e = where(z.equals(z), exponential.value, z)
    opposed, agreeing = where(is_positive, b, a), where(is_positive, a, b)
    loss = muladd(
        a + b, _compute_log1p_of_fraction(e), where(opposed.equals(0.0), 0.0, opposed * abs(z))
    )
    # Near z = 0, the difference of the weights is exact, and 1 − e would cancel.
    near_zero = muladd(agreeing, -exponential.minus_one, opposed - agreeing)
    derivative = where(e > 0.5, near_zero, opposed - agreeing * e) / (1.0 + e) * weight
    return loss * weight, [where(is_positive, derivative, -derivative)]


def _compute_validated_binary_terms(z: Value, target: Value) -> Terms:
    is_valid = (target >= 0.0) & (target <= 1.0)
    one = z.make_constant(1.0)
    return _compute_binary_terms(z, where(is_valid, target, math.nan), one, one)


def _compute_exp_terms(z: Value) -> tuple[Value, Value]:
    """Return e^z − 1 − z and e^z − 1, which are inf on overflow and NaN for NaN."""
    exponential, is_in_range = exp(z), z <= get_float_format(z).exp_limit
    remainder, minus_one = exponential.subtract_tangent(z), exponential.minus_one
    if z.element != F64:  # any term that is not finite has its tile recomputed in float64
        return where(is_in_range, remainder, math.nan), minus_one
    return where(is_in_range, remainder, z * math.inf), where(is_in_range, minus_one, z * math.inf)


def _compute_k3_terms(p_log_prob: Value, q_log_prob: Value) -> Terms:
    loss, derivative = _compute_exp_terms(q_log_prob - p_log_prob)
    return loss, [-derivative, derivative]


def _compute_standard_gaussian_terms(mean: Value, log_variance: Value) -> Terms:
    variance_term, derivative = _compute_exp_terms(log_variance)
    return muladd(mean, mean, variance_term) * 0.5, [mean, derivative * 0.5]


def _compute_gaussian_terms(
    mean: Value, log_variance: Value, prior_mean: Value, prior_log_variance: Value
) -> Terms:
    variance_term, derivative = _compute_exp_terms(log_variance - prior_log_variance)
    half_exponent = prior_log_variance * -0.5
    is_in_range = half_exponent <= get_float_format(mean).exp_limit
    inverse_scale = where(is_in_range, exp(half_exponent).value, half_exponent * math.inf)
    z = (mean - prior_mean) * inverse_scale
    by_mean = z * inverse_scale
    derivatives = [by_mean, derivative * 0.5, -by_mean, muladd(z, z, derivative) * -0.5]
    return muladd(z, z, variance_term) * 0.5, derivatives


BINARY_CROSS_ENTROPY = ElementwiseLoss(_compute_binary_terms, -math.inf, (1.0, 1.0))
"""Of (logits, targets, weights, positive_weights)."""

VALIDATED_BINARY_CROSS_ENTROPY = ElementwiseLoss(_compute_validated_binary_terms, -math.inf)
"""Of (logits, targets). It is NaN for a target outside [0, 1]."""

SAMPLED_KL = ElementwiseLoss(_compute_k3_terms)
"""Schulman's k3 estimator of KL(p‖q), of (p_log_probs, q_log_probs) at samples of p."""

STANDARD_GAUSSIAN_KL = ElementwiseLoss(_compute_standard_gaussian_terms)
"""Of (mean, log_variance)."""

GAUSSIAN_KL = ElementwiseLoss(_compute_gaussian_terms, defaults=(0.0, 0.0))
"""Of (mean, log_variance, prior_mean, prior_log_variance)."""


class ElementwisePlan(NamedTuple):
    """Which variant of a loss's kernel to compile."""

    layout: Layout
    is_present: tuple[bool, ...]
    """For each optional input, then for the mask, the upstream gradient and the losses."""

    grad_input_indices: tuple[int, ...]


def _emit_row(
    loss: ElementwiseLoss,
    plan: ElementwisePlan,
    rows: Rows,
    scalars: Sequence[Value],
    *arrays: Array,
) -> Value:
    remaining = iter(arrays)
    readers = [rows.make_reader(next(remaining), fill) for fill in (loss.padding, 0.0)]
    *optional_inputs, mask, grad_output, losses = (
        next(remaining) if is_present else None for is_present in plan.is_present
    )
    write_losses = losses and rows.make_writer(losses)
    gradient_writers = [rows.make_writer(array) for array in remaining]
    grad_scale, input_scale, loss_scale = map(rows.to_working_precision, scalars)

    def compute_terms(column: Value) -> list[Value]:
        def read_optional(array: Array | None, default: float) -> Value:
            return (
                rows.make_broadcast_reader(array)(column) if array else rows.make_constant(default)
            )

        optional_values = map(read_optional, optional_inputs, loss.defaults, strict=True)
        first, second = (read(column) for read in readers)
        term, derivatives = loss.compute_terms(first * input_scale, second, *optional_values)
        is_unmasked, factor = read_optional(mask, 1.0) > 0.0, read_optional(grad_output, 1.0)
        term = where(is_unmasked, term, 0.0)
        if write_losses:
            write_losses(column, term * loss_scale)
        for index, write in zip(plan.grad_input_indices, gradient_writers, strict=True):
            gradient = muladd(derivatives[index], factor * grad_scale, 0.0)  # never −0
            write(column, where(is_unmasked, gradient, 0.0))
        return [term]

    return rows.compute_sums(compute_terms, 1)[0]


def _emit_rows(
    loss: ElementwiseLoss, plan: ElementwisePlan, scalars: Sequence[Value], *arrays: Array
) -> list[Value]:
    total = RowTotal(scalars[0].make_constant(0.0))
    for row in emit_range(0, arrays[0].shape[1]):
        rows = Rows(plan.layout, arrays[0], row.make_constant(0), row)
        total.add_value(_emit_row(loss, plan, rows, scalars, *arrays))
    return [total.compute_total()]


@functools.cache
def compile_elementwise_kernel(
    loss: ElementwiseLoss, plan: ElementwisePlan, *dtypes: np.dtype
) -> AddressKernel:
    """Return a kernel that gives the sum of the losses.

    Its scalars are the factors of the gradients, of the first input and of `losses`. Its arrays are
    `(*inputs, mask, grad_output, losses, *gradients)`, without the absent ones, and have shape
    (1, rows, columns).
    """
    return compile_address_kernel(functools.partial(_emit_rows, loss, plan), dtypes, 3)
