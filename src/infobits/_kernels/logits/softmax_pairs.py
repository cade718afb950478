"""Two rows of logits: their KL divergence, its gradients, and what other divergences share.

With u and v the exponents of the two softmaxes, d = v − u is computed from the logits before
anything is rounded. The weights x = e^u and y = e^v have totals X and Y. With the non-negative
terms t(x, y) = x·(e^d − 1 − d), KL = (Σt − t(X, Y))/X.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._jit.control_flow import MutableVariables, emit_if, emit_range
from ..._jit.memory import Array
from ..._jit.row_loop import Rows
from ..._jit.values import F64, Value, maximum, minimum, muladd, where
from ..._jit.vector_math import (
    compute_bounded_exp,
    compute_exp_remainder,
    compute_log_ratio,
)
from ..probability.terms import compute_generalized_kl_term
from .caching import ColumnCache
from .driver import (
    GradientStream,
    RowContext,
    RowMeasure,
    RowResult,
)
from .transform import PairTransform

_MAX_CANCELLATION = 16.0  # how much larger than their difference Σt and t(X, Y) may be
_DOMINANT_PROBABILITY = 0.75  # high enough that only one class of a row can round to above it


class Outcomes(NamedTuple):
    """A vector of classes. `log_ratio` is ln(y/x), or NaN where either side is masked."""

    x: Value
    y: Value
    log_ratio: Value
    p_cap_derivative: Value
    q_cap_derivative: Value

    def compute_term_and_difference(self) -> tuple[Value, Value]:
        """Return t(x, y) and y − x."""
        x, y, d = self[:3]
        is_near, remainder = abs(d) <= 1.0, compute_exp_remainder(d)
        difference = where(is_near, x * (d + remainder), y - x)
        far_term = where(x > 0.0, muladd(x, -d, difference), difference)
        return where(is_near, x * remainder, far_term), difference

    def compute_reverse_term(self, term: Value, difference: Value) -> Value:
        """Return t(y, x), given t(x, y) and y − x."""
        y, d = self.y, self.log_ratio
        far_term = where(y > 0.0, muladd(y, d, -difference), -difference)
        return where(abs(d) <= 1.0, muladd(difference, d, -term), far_term)


class LogitPair:
    """Two rows of logits, after a pass that finds their maxima.

    Attributes:
        max_decrease: The largest p − q over the logits. It is inf where only q is masked.
        max_increase: The largest q − p.
    """

    def __init__(self, context: RowContext, p_logits: Array, q_logits: Array) -> None:
        rows, plan = context.rows, context.plan
        self.context, self.readers = context, [rows.make_reader(x) for x in (p_logits, q_logits)]

        def compute_extremes(column: Value) -> list[Value]:
            p, q = (read(column) for read in self.readers)
            return [p, q, p - q, q - p]

        lowest = rows.make_constant(-math.inf)
        extremes = context.statistics.compute_once(
            lambda: rows.compute_maxima(compute_extremes, [lowest] * 4), 4
        )
        *self.maxima, self.max_decrease, self.max_increase = map(
            rows.to_working_precision, extremes
        )
        self.is_identical = self.max_decrease.equals(0.0) & self.max_increase.equals(0.0)
        self.transform = PairTransform(context, *self.maxima)
        derivatives = [Outcomes._fields[3 + side] for side in plan.grad_input_indices]
        self.cache = context.make_forward_cache(
            ["x", "y", "log_ratio", *derivatives * plan.has_softcap]
        )

    def compute_outcomes(self, column: Value, shift: Value | None = None) -> Outcomes:
        """Return the weights at `column`, with those of q divided by e^shift."""
        p = self.transform.p.shift_logit(self.readers[0](column))
        q = self.transform.q.shift_logit(self.readers[1](column))
        y, log_ratio = q.weight, self.transform.subtract_exponents(p, q)
        if shift is not None:
            y, log_ratio = compute_bounded_exp(q.exponent - shift), log_ratio - shift
        return Outcomes(p.weight, y, log_ratio, p.cap_derivative, q.cap_derivative)

    def make_probability_reader(
        self, p_total: Value, q_total: Value, log_total_ratio: Value, shift: Value | None = None
    ) -> Callable[[Value], Outcomes]:
        """Return a reader of the cached outcomes, normalized to probabilities."""
        p_scale, q_scale, offset = map(
            self.context.rows.to_working_precision, (1.0 / p_total, 1.0 / q_total, log_total_ratio)
        )

        def read_probabilities(column: Value) -> Outcomes:
            x, y, log_ratio, *derivatives = self.cache.load_fields(
                column, self.compute_outcomes(column, shift)
            )
            return Outcomes(x * p_scale, y * q_scale, log_ratio - offset, *derivatives)

        return read_probabilities

    def is_resolved(self, divergence: Value, p_total: Value) -> Value:
        """Return whether float32 exponents are accurate enough for a divergence of this size."""
        transform = self.transform
        is_resolved = transform.p.is_resolved(divergence) & transform.q.is_resolved(divergence)
        if not self.context.plan.has_softcap:
            return is_resolved
        # Each log ratio inherits the rounding of the offset between the capped maxima.
        offset = transform.offset.to_precision(F64)
        return is_resolved & (offset * offset * (p_total - 1.0) <= divergence * p_total * 256.0)


class KLDivergence:
    """The KL divergence of a `LogitPair`, and optionally the reverse one from the same pass.

    Attributes:
        values: KL(p‖q) and, if requested, KL(q‖p).
        p_total: X, or NaN if either row is invalid.
        log_total_ratio: ln(Y/X), for the unshifted Y.
    """

    def __init__(self, pair: LogitPair, with_reverse: bool = False) -> None:
        rows = pair.context.rows
        shift, self.p_total, q_total, log_ratio, *values = pair.context.statistics.compute_once(
            lambda: _sum_kl_terms_without_cancellation(pair, with_reverse), 5 + with_reverse
        )
        self.log_total_ratio = shift + log_ratio
        self.read_probabilities = pair.make_probability_reader(
            self.p_total, q_total, log_ratio, rows.to_working_precision(shift)
        )
        self.values: list[Value] = []
        is_accurate = self.p_total.equals(self.p_total)
        gaps = (pair.max_decrease, 1.0), (pair.max_increase, -1.0)
        for value, (max_gap, sign) in zip(values, gaps, strict=False):
            is_infinite = self.p_total.equals(self.p_total) & max_gap.equals(math.inf)
            self.values.append(where(is_infinite, math.inf, value))
            # A weight that underflows in float32 still counts if its log ratio is large enough.
            max_log_ratio = _bound_log_ratio(pair, max_gap, sign)
            is_accurate &= pair.is_resolved(self.values[-1], self.p_total)
            is_accurate &= value > 1e-28 * max_log_ratio
        self.is_accurate = pair.is_identical | is_accurate


def _bound_log_ratio(pair: LogitPair, max_gap: Value, sign: float) -> Value:
    parameters = pair.context.parameters
    max_gap = max_gap.to_precision(F64)
    if pair.context.plan.has_softcap:
        max_gap = minimum(max_gap, parameters.softcap * 2.0)
    offset = pair.transform.offset.to_precision(F64)
    return max_gap * parameters.inverse_temperature + offset * sign


def _sum_kl_terms_without_cancellation(pair: LogitPair, with_reverse: bool) -> Sequence[Value]:
    """Return the shift of v, then X, Y, ln(Y/X) and the divergences under that shift.

    Where Σt − t(X, Y) cancels, the pass is repeated with the shift that makes Y equal to X.
    """
    rows = pair.context.rows
    zero = pair.max_decrease.make_constant(0.0).to_precision(F64)
    results = MutableVariables([zero] * (5 + with_reverse))
    control = MutableVariables([zero.equals(zero), zero])  # whether to run a pass, and its shift
    for _ in emit_range(0, rows.row.make_constant(2)):
        with emit_if(control.get()[0].any()):
            shift = rows.to_working_precision(control.get()[1])
            p_total, q_total, log_ratio, values, cancels = _sum_kl_terms(pair, shift, with_reverse)
            results.set([shift.to_precision(F64), p_total, q_total, log_ratio, *values])
            control.set([cancels, where(cancels, log_ratio, 0.0)])
    return results.get()


def _sum_kl_terms(
    pair: LogitPair, shift: Value, with_reverse: bool
) -> tuple[Value, Value, Value, list[Value], Value]:
    """Return X, Y, ln(Y/X), the divergences, and whether their subtraction cancels."""

    def compute_terms(column: Value) -> list[Value]:
        outcomes = pair.cache.store_fields(column, pair.compute_outcomes(column, shift))
        term, difference = outcomes.compute_term_and_difference()
        reverse_terms = [outcomes.compute_reverse_term(term, difference)] if with_reverse else []
        return [outcomes.x, outcomes.y, difference, term, *reverse_terms]

    x, y, difference, *terms = pair.context.rows.compute_sums(compute_terms, 4 + with_reverse)
    y = where(y > 0.25 * x, x + difference, y)  # the subtraction needs the three to be consistent
    x = where(y.equals(y), x, math.nan)
    values, log_ratios, cancels = [], [], x < 0.0
    for term, (first, second, excess) in zip(
        terms, [(x, y, -difference), (y, x, difference)], strict=False
    ):
        ratio = compute_log_ratio(first, second, excess)
        log_ratios.append(ratio.value)
        scaled = term - compute_generalized_kl_term(first, excess, ratio)
        values.append(maximum(x.make_constant(0.0), scaled / first))
        cancels |= term > _MAX_CANCELLATION * scaled
    return x, y, -log_ratios[0], values, cancels


class JacobianTerms(NamedTuple):
    """Probabilities p, the gradient f of a loss by them, and a factor c for the result."""

    p: Value
    f: Value
    c: Value


def apply_softmax_jacobian(
    rows: Rows, cache: ColumnCache, read_terms: Callable[[Value], JacobianTerms]
) -> GradientStream:
    """Return c·p·(f − Σp·f), with f measured from a dominant class, where that would cancel."""

    def compute_terms(column: Value) -> list[Value]:
        p, f, _ = cache.store_fields(column, read_terms(column))
        is_dominant = p > _DOMINANT_PROBABILITY
        p = where(is_dominant, 0.0, p)
        return [p, where(p > 0.0, p * f, 0.0), where(is_dominant, f, 0.0)]

    mass, moment, at_dominant = rows.compute_sums(compute_terms, 3)
    center, offset = map(rows.to_working_precision, (at_dominant, moment - at_dominant * mass))

    def compute_gradient(column: Value) -> list[Value]:
        p, f, c = cache.load_fields(column, read_terms(column))
        return [where(p.equals(0.0), 0.0, p * ((f - center) - offset) * c)]

    return compute_gradient


def compute_kl_divergence(context: RowContext, p_logits: Array, q_logits: Array) -> RowResult:
    """Compute KL(p‖q)."""
    divergence = KLDivergence(LogitPair(context, p_logits, q_logits))
    is_loading = context.plan.statistics_mode == "load"
    gradient_cache = ColumnCache(context.workspace if is_loading else None, JacobianTerms._fields)

    def read_p_terms(column: Value) -> JacobianTerms:
        outcomes = divergence.read_probabilities(column)
        return JacobianTerms(outcomes.x, -outcomes.log_ratio, outcomes.p_cap_derivative)

    def compute_q_gradient(column: Value) -> list[Value]:
        outcomes = divergence.read_probabilities(column)
        return [outcomes.compute_term_and_difference()[1] * outcomes.q_cap_derivative]

    def prepare_gradient(side: int) -> GradientStream:
        if side:
            return compute_q_gradient
        return apply_softmax_jacobian(context.rows, gradient_cache, read_p_terms)

    return RowResult(divergence.values, divergence.is_accurate, prepare_gradient)


KL_DIVERGENCE = RowMeasure(compute_kl_divergence)
