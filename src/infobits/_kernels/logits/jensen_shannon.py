"""The generalized Jensen-Shannon divergence between two rows of logits, and its gradients.

With the mixture m = β·p + (1 − β)·q it is β·KL(p‖m) + (1 − β)·KL(q‖m), summed from non-negative
terms. An error in the ratio of the two normalizers enters only at second order, and is subtracted.
"""

import math

from ..._jit.memory import Array
from ..._jit.values import Value, maximum, muladd, where
from ..._jit.vector_math import LogRatio, compute_log_ratio, get_float_format
from ..probability.terms import compute_generalized_kl_term
from .caching import ColumnCache
from .driver import (
    GradientStream,
    RowContext,
    RowMeasure,
    RowResult,
    is_in_float32_range,
)
from .softmax import split_at_row_max
from .softmax_pairs import JacobianTerms, LogitPair, apply_softmax_jacobian


def _compute_clamped_log_ratio(x: Value, y: Value, difference: Value) -> LogRatio:
    tiny = get_float_format(x).tiny
    return compute_log_ratio(maximum(x, tiny), maximum(y, tiny), difference)


def _compute_max_divergence(beta: Value) -> Value:
    """Return the binary entropy of `beta`, which is reached when the supports are disjoint."""
    one = beta.make_constant(1.0)
    log_beta = _compute_clamped_log_ratio(beta, one, beta - 1.0).value
    return -(beta * log_beta + (1.0 - beta) * compute_log_ratio(1.0 - beta, one, -beta).value)


def compute_js_divergence(context: RowContext, p_logits: Array, q_logits: Array) -> RowResult:
    """Compute β·KL(p‖m) + (1 − β)·KL(q‖m), for β strictly between 0 and 1."""
    rows, beta = context.rows, context.parameters.beta
    pair = LogitPair(context, p_logits, q_logits)
    weights = rows.to_working_precision(beta), rows.to_working_precision(1.0 - beta)

    def compute_weights(column: Value) -> list[Value]:
        x, y, *_ = pair.cache.store_fields(column, pair.compute_outcomes(column))
        return [*split_at_row_max(x.equals(1.0), x), *split_at_row_max(y.equals(1.0), y)]

    p_below_max, p_ties, q_below_max, q_ties = context.statistics.compute_once(
        lambda: rows.compute_sums(compute_weights, 4), 4
    )
    p_total, q_total = p_below_max + p_ties, q_below_max + q_ties
    total_difference = (q_below_max - p_below_max) + (q_ties - p_ties)
    log_total_ratio = compute_log_ratio(q_total, p_total, total_difference).value
    read_probabilities = pair.make_probability_reader(p_total, q_total, log_total_ratio)

    def compute_terms(column: Value) -> list[Value]:
        outcomes = read_probabilities(column)
        p, q, difference = outcomes.x, outcomes.y, outcomes.compute_term_and_difference()[1]
        mixture = muladd(p, weights[0], q * weights[1])
        p_term, q_term = (
            compute_generalized_kl_term(x, excess, _compute_clamped_log_ratio(x, mixture, excess))
            for x, excess in ((p, difference * -weights[1]), (q, difference * weights[0]))
        )
        return [muladd(p_term, weights[0], q_term * weights[1]), difference]

    term_sum, mass_error = context.statistics.compute_once(
        lambda: rows.compute_sums(compute_terms, 2), 2
    )
    correction = mass_error * mass_error * beta * (1.0 - beta) * 0.5
    value, max_value = term_sum - correction, _compute_max_divergence(beta)
    value = where(value > max_value, max_value, maximum(value, 0.0))
    value = where(total_difference.equals(total_difference), value, math.nan)

    is_loading = context.plan.statistics_mode == "load"
    gradient_cache = ColumnCache(context.workspace, JacobianTerms._fields if is_loading else ["f"])

    def prepare_gradient(side: int) -> GradientStream:
        # For nearly disjoint rows, ln(p/m) is −ln β plus a small part, which alone matters.
        is_disjoint = value > max_value * 0.5
        own_weight, other_weight = weights[side], weights[1 - side]

        def read_terms(column: Value) -> JacobianTerms:
            outcomes = read_probabilities(column)
            own, other = outcomes[side], outcomes[1 - side] * other_weight
            excess = outcomes.compute_term_and_difference()[1] * (other_weight * (2 * side - 1))
            ratio = _compute_clamped_log_ratio(
                where(is_disjoint, own * own_weight, own),
                muladd(own, own_weight, other),
                where(is_disjoint, -other, excess),
            )
            return JacobianTerms(own, ratio.value, outcomes[3 + side] * own_weight)

        return apply_softmax_jacobian(rows, gradient_cache, read_terms)

    is_resolved = pair.is_resolved(value / (beta * (1.0 - beta)), p_total) & (correction < value)
    is_accurate = pair.is_identical | (is_in_float32_range(value) & is_resolved)
    return RowResult([value], is_accurate, prepare_gradient)


JS_DIVERGENCE = RowMeasure(compute_js_divergence, revisits_weights=True)
