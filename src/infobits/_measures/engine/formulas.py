"""Each measure as reductions over rows, in nats."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._jit.map_reduce import MapReduceSpec
from ..._jit.row_loop import merge_maxima
from ..._kernels.probability import power_terms, single_pass, terms
from ..._kernels.probability.normalization import (
    WeightTerm,
    make_normalized_spec,
    make_unnormalized_spec,
)
from .rows import InvalidRowError, Measure, RowTile


def _make_sum(
    term: WeightTerm,
    operand_count: int,
    fast_spec: single_pass.SinglePassSpec,
    upper_bound: Callable[[int], float] | None = None,
) -> Measure:
    spec = make_normalized_spec(term, operand_count)
    return Measure(lambda rows: rows.reduce_terms(spec), fast_spec, True, upper_bound, spec)


ENTROPY = _make_sum(terms.compute_entropy_terms, 1, single_pass.ENTROPY, math.log)
CROSS_ENTROPY = _make_sum(terms.compute_cross_entropy_terms, 2, single_pass.CROSS_ENTROPY)
KL = _make_sum(terms.compute_kl_terms, 2, single_pass.KL)
TWO_PASS_KL = KL._replace(single_pass=None)
"""For operands whose totals differ so much that the correction of a single pass would cancel."""
JS = _make_sum(terms.compute_js_terms, 2, single_pass.JS, lambda _: math.log(2))
JEFFREYS = _make_sum(terms.compute_jeffreys_terms, 2, single_pass.JEFFREYS)
SQUARED_HELLINGER = _make_sum(
    terms.compute_squared_hellinger_terms, 2, single_pass.SQUARED_HELLINGER, lambda _: 1.0
)

_SURPLUS_AND_DEFICIT = make_normalized_spec(terms.compute_signed_variation_terms, 2, width=2)
TOTAL_VARIATION = Measure(
    lambda rows: np.maximum(*np.split(rows.reduce_terms(_SURPLUS_AND_DEFICIT), 2, axis=-1)),
    single_pass.TOTAL_VARIATION,
    upper_bound=lambda _: 1.0,
    additive=make_normalized_spec(terms.compute_total_variation_terms, 2),
)

GENERALIZED_TERMS = make_unnormalized_spec(terms.compute_unnormalized_kl_terms)


def _compute_generalized_kl(rows: RowTile) -> np.ndarray:
    values = rows.reduce_terms(GENERALIZED_TERMS)
    if np.isnan(values).any():
        raise InvalidRowError
    return values


GENERALIZED_KL = Measure(
    _compute_generalized_kl, single_pass.GENERALIZED_KL, False, additive=GENERALIZED_TERMS
)


class _PowerSumSpecs(NamedTuple):
    """The sum, and the two passes of its log-sum-exp."""

    direct: MapReduceSpec
    max_exponent: MapReduceSpec
    shifted: MapReduceSpec


def _make_power_sum_specs(term: WeightTerm, operand_count: int) -> _PowerSumSpecs:
    make_spec = functools.partial(make_normalized_spec, operands=operand_count)
    return _PowerSumSpecs(
        make_spec(term, width=2, parameters=1),
        make_spec(
            power_terms.compute_power_exponents, parameters=2, merge=merge_maxima, start=-math.inf
        ),
        make_spec(power_terms.compute_shifted_powers, parameters=4),
    )


_ENTROPY_POWERS = _make_power_sum_specs(power_terms.compute_entropy_power_terms, 1)
_DIVERGENCE_POWERS = _make_power_sum_specs(power_terms.compute_divergence_power_terms, 2)
_COLLISIONS = make_normalized_spec(power_terms.compute_collision_terms, 1, width=2)


def _compute_log_power_sum(rows: RowTile, beta: float, divisor: float) -> np.ndarray:
    """Compute ln Σ x·(x/y)^β, divided by `divisor`."""
    is_entropy = len(rows.operands) == 1
    specs = _ENTROPY_POWERS if is_entropy else _DIVERGENCE_POWERS
    if beta == math.inf:
        values = rows.reduce_terms(specs.max_exponent, 0.0, 1.0) * math.copysign(1, divisor) + 0.0
        # An excess too small for the totals to show is that of q where p has little or nothing.
        return values if is_entropy or values.min() >= 1e-20 else np.maximum(values, KL.exact(rows))
    is_collision = is_entropy and beta == 1
    sums = rows.reduce_terms(_COLLISIONS) if is_collision else rows.reduce_terms(specs.direct, beta)
    sum_minus_one, power_sum = sums[..., :1], sums[..., 1:]
    if beta == -1:
        sum_minus_one = np.rint(sum_minus_one)  # an entropy of order 0 counts outcomes
    with np.errstate(all="ignore"):
        values = (
            np.where(sum_minus_one > -0.5, np.log1p(sum_minus_one), np.log(power_sum)) / divisor
        )
        is_extreme = ~((power_sum > 1e-100) & (sum_minus_one < 1e250))
        if is_extreme.any():
            factor = max(abs(beta), 1.0)
            exponents = 1 / factor, beta / factor
            max_exponent = rows.reduce_terms(specs.max_exponent, *exponents)
            shifted = rows.reduce_terms(specs.shifted, *exponents, max_exponent[..., 0], factor)
            rest = np.where(np.isfinite(max_exponent), np.log(shifted) / divisor, 0.0)
            values = np.where(is_extreme, max_exponent * (factor / divisor) + rest, values)
    return values + 0.0


def make_renyi_entropy(order: float) -> Measure:
    """Make the Rényi entropy of a validated `order`."""
    if order == 1:
        return ENTROPY
    fast_spec = single_pass.RENYI_ENTROPIES.get(order)
    return Measure(lambda rows: _compute_log_power_sum(rows, order - 1, 1 - order), fast_spec)


def make_renyi_divergence(order: float) -> Measure:
    """Make the Rényi divergence of a validated `order`."""
    if order == 1:
        return KL
    if order < 0.5:  # Σ x^α·y^(1 − α) is the same sum for q against p at order 1 − α
        return Measure(lambda rows: _compute_log_power_sum(rows.swap_operands(), -order, order - 1))
    fast_spec = single_pass.RENYI_DIVERGENCES.get(order)
    return Measure(lambda rows: _compute_log_power_sum(rows, order - 1, order - 1), fast_spec)
