"""Entropy and cross-entropy of a row of logits, and their gradients.

With u the exponents of the softmax, ln p = u − ln Σe^u. The 1 that the maximum contributes is
summed separately, so a nearly certain row loses no digits, and every loss is a sum of non-negative
terms.
"""

import math
from collections.abc import Callable, Sequence

from ..._jit.memory import Array
from ..._jit.values import F64, Value, maximum, muladd, where
from ..._jit.vector_math import log1p
from .driver import (
    GradientStream,
    RowContext,
    RowMeasure,
    RowResult,
    read_class_weight,
)
from .transform import LogitTransform, ShiftedLogit

SOFT_TARGET_TOLERANCE = 0.01 + 1e-7
"""How far from 1 a sum of probabilities may be."""

_MIN_EXPONENT = -1e3  # stands in for −inf in a product with a weight of 0

type _Derivative = Callable[[Value, ShiftedLogit], Value]
"""Maps a column and its logits to a gradient by the exponents."""


def split_at_row_max(is_max: Value, term: Value) -> list[Value]:
    """Return `term` below the row's maximum and at it, so that the two are summed separately."""
    return [where(is_max, 0.0, term), where(is_max, term, 0.0)]


class _Softmax:
    """The softmax of a row, and the sums of any further terms that share its pass.

    Attributes:
        remainder: Σe^u − 1, or NaN if the row is invalid.
        sums: The sums of the `term_count` terms that `compute_terms` returns.
    """

    def __init__(
        self,
        context: RowContext,
        logits: Array,
        compute_terms: Callable[[Value, ShiftedLogit], list[Value]] = lambda *_: [],
        term_count: int = 0,
    ) -> None:
        rows = context.rows
        self._context, self._logits, self._read = context, logits, rows.make_reader(logits)
        lowest = rows.make_constant(-math.inf)
        (row_max,) = context.statistics.compute_once(
            lambda: rows.compute_maxima(lambda column: [self._read(column)], [lowest]), 1
        )
        self._transform = LogitTransform(context, rows.to_working_precision(row_max))
        capped_fields = ["exponent", "cap_derivative"] * context.plan.has_softcap
        self._cache = context.make_forward_cache(["weight", *capped_fields])

        def compute_all_terms(column: Value) -> list[Value]:
            shifted = self._transform.shift_logit(self._read(column))
            self._cache.store_fields(column, shifted)
            # A test of the exponent does not wait for the exponential.
            weights = split_at_row_max(shifted.exponent.equals(0.0), shifted.weight)
            return [*weights, *compute_terms(column, shifted)]

        below_max, tie_count, *self.sums = context.statistics.compute_once(
            lambda: rows.compute_sums(compute_all_terms, 2 + term_count), 2 + term_count
        )
        self.remainder = below_max + (tie_count - 1.0)
        self.log_total, self.inverse_total = log1p(self.remainder), 1.0 / (self.remainder + 1.0)

    def make_result(self, values: Sequence[Value], *derivatives: _Derivative) -> RowResult:
        """Chain the derivative of each of `values` through the soft cap."""

        def compute_gradients(column: Value) -> list[Value]:
            shifted = self._transform.shift_logit(self._read(column))
            shifted = self._cache.load_fields(column, shifted)
            return [derive(column, shifted) * shifted.cap_derivative for derive in derivatives]

        def prepare_gradient(_: int) -> GradientStream:
            return compute_gradients

        is_accurate = self._transform.is_resolved(values[0])
        for value in values[1:]:
            is_accurate &= self._transform.is_resolved(value)
        return RowResult(values, is_accurate, prepare_gradient)

    def compute_entropy(self) -> tuple[Value, _Derivative]:
        """Return the entropy and its derivative, given the sum of `_compute_entropy_term`."""
        rows, mean_exponent = self._context.rows, self.sums[0] * self.inverse_total
        mean, scale = map(rows.to_working_precision, (mean_exponent, self.inverse_total))

        def compute_derivative(_: Value, shifted: ShiftedLogit) -> Value:
            return shifted.weight * scale * (mean - maximum(shifted.exponent, _MIN_EXPONENT))

        return self.log_total - mean_exponent, compute_derivative

    def compute_class_loss(self, targets: Array) -> tuple[Value, _Derivative]:
        """Return −ln p of the target class, or NaN if it is out of range."""
        rows = self._context.rows
        target, is_valid = rows.read_target_classes(targets)
        transform = LogitTransform(self._context, self._transform.row_max.to_precision(F64))
        target_logit = rows.load_at_column(self._logits, target)
        exponent = transform.shift_logit(target_logit).exponent
        scale = rows.to_working_precision(self.inverse_total)
        weight = self._transform.shift_logit(rows.to_working_precision(target_logit)).weight
        at_max = rows.to_working_precision(-self.remainder * self.inverse_total)
        at_target = where(weight.equals(1.0), at_max, muladd(weight, scale, -1.0))

        def compute_derivative(column: Value, shifted: ShiftedLogit) -> Value:
            is_target = rows.get_column_indices(column).equals(rows.to_working_integers(target))
            return where(is_target, at_target, shifted.weight * scale)

        return where(is_valid, self.log_total - exponent, math.nan), compute_derivative


def _compute_entropy_term(_: Value, shifted: ShiftedLogit) -> list[Value]:
    return [shifted.weight * maximum(shifted.exponent, _MIN_EXPONENT)]


def compute_entropy(context: RowContext, logits: Array) -> RowResult:
    """Compute −Σ p·ln p."""
    softmax = _Softmax(context, logits, _compute_entropy_term, 1)
    entropy, derivative = softmax.compute_entropy()
    return softmax.make_result([entropy], derivative)


def compute_class_cross_entropy(
    context: RowContext, logits: Array, targets: Array, weights: Array | None = None
) -> RowResult:
    """Compute −ln p of the target class, times its weight."""
    softmax = _Softmax(context, logits)
    loss, derivative = softmax.compute_class_loss(targets)
    weight = None if weights is None else read_class_weight(context.rows, targets, weights)
    return softmax.make_result([loss], derivative)._replace(weight=weight)


def compute_cross_entropy_and_entropy(
    context: RowContext, logits: Array, targets: Array
) -> RowResult:
    """Compute −ln p of the target class, and the entropy, in one pass."""
    softmax = _Softmax(context, logits, _compute_entropy_term, 1)
    loss, loss_derivative = softmax.compute_class_loss(targets)
    entropy, entropy_derivative = softmax.compute_entropy()
    return softmax.make_result([loss, entropy], loss_derivative, entropy_derivative)


def _compute_dense_cross_entropy(
    context: RowContext, logits: Array, read_targets: Callable[[Value], Value], normalize: bool
) -> RowResult:
    """Compute −Σ t·ln p for any weights t or, with `normalize`, for a distribution."""

    def compute_terms(column: Value, shifted: ShiftedLogit) -> list[Value]:
        target = read_targets(column)
        moment = where(target.equals(0.0), 0.0, target * shifted.exponent)
        return [*split_at_row_max(shifted.weight.equals(1.0), target), moment]

    softmax = _Softmax(context, logits, compute_terms, 3)
    mass_below_max, mass_at_max, moment = softmax.sums
    mass, remainder = mass_below_max + mass_at_max, softmax.remainder
    normalizer = mass.make_constant(1.0)
    if normalize:
        normalizer = where(abs(mass - 1.0) <= SOFT_TARGET_TOLERANCE, 1.0 / mass, math.nan)
    scale = mass * normalizer * softmax.inverse_total
    dominant_weight, at_dominant, weight_scale, target_scale = map(
        context.rows.to_working_precision,
        (
            where(remainder < 1.0, remainder.make_constant(1.0), math.nan),
            mass_below_max * normalizer - remainder * scale,
            scale,
            normalizer,
        ),
    )

    def compute_derivative(column: Value, shifted: ShiftedLogit) -> Value:
        difference = shifted.weight * weight_scale - read_targets(column) * target_scale
        return where(shifted.weight.equals(dominant_weight), at_dominant, difference)

    loss = (mass * softmax.log_total - moment) * normalizer
    return softmax.make_result([loss], compute_derivative)


def compute_soft_cross_entropy(context: RowContext, logits: Array, targets: Array) -> RowResult:
    """Compute the cross-entropy against probabilities, or NaN if they are not a distribution."""
    read_targets = context.rows.make_reader(targets, 0.0)

    def read_validated_targets(column: Value) -> Value:
        target = read_targets(column)
        return where(target < 0.0, math.nan, target)

    return _compute_dense_cross_entropy(context, logits, read_validated_targets, normalize=True)


def compute_weighted_cross_entropy(
    context: RowContext, logits: Array, targets: Array, weights: Array | None = None
) -> RowResult:
    """Compute PyTorch's loss for unnormalized class probabilities, or for smoothed classes."""
    rows, smoothing = context.rows, context.parameters.label_smoothing
    confidence = rows.to_working_precision(1.0 - smoothing)
    uniform = rows.to_working_precision(smoothing / rows.column_count.cast("sitofp", F64))
    read_probabilities = None if targets.dtype.kind in "iu" else rows.make_reader(targets, 0.0)
    if read_probabilities is None:
        index, is_valid = rows.read_target_classes(targets)
        target_class, uniform = rows.to_working_integers(index), where(is_valid, uniform, math.nan)

    def read_weighted_targets(column: Value) -> Value:
        if read_probabilities is None:
            is_target = rows.get_column_indices(column).equals(target_class)
            target = where(is_target, confidence + uniform, uniform)
        else:
            target = muladd(read_probabilities(column), confidence, uniform)
        if weights is None:  # the lanes past the last column must not count
            indices = rows.get_column_indices(column)
            return where(indices < rows.to_working_integers(rows.column_count), target, 0.0)
        return target * rows.make_broadcast_reader(weights)(column)

    return _compute_dense_cross_entropy(context, logits, read_weighted_targets, normalize=False)


ENTROPY = RowMeasure(compute_entropy)
CLASS_CROSS_ENTROPY = RowMeasure(compute_class_cross_entropy, class_input_index=1)
CROSS_ENTROPY_AND_ENTROPY = RowMeasure(
    compute_cross_entropy_and_entropy, value_count=2, grad_output_count=2, class_input_index=1
)
SOFT_CROSS_ENTROPY = RowMeasure(compute_soft_cross_entropy)
WEIGHTED_CROSS_ENTROPY = RowMeasure(compute_weighted_cross_entropy, class_input_index=1)
