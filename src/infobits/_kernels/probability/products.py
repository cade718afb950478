"""Divergences between all pairs of rows, as a matrix product of two factors.

Each measure has a term for each factor, and a last step that turns a product into the value, or
into NaN where cancellation may have cost too many digits. A factor's term takes the weights of a
reference row, if it needs one, and then its parameters.
"""

import math

from ..._jit.map_reduce import Fields, MapReduceSpec
from ..._jit.memory import Number
from ..._jit.values import Value, maximum, minimum, sqrt, where
from ..._jit.vector_math import compute_log_ratio, exp
from .normalization import HIGH, LOW, NormalizedWeight, make_normalized_spec
from .terms import compute_generalized_kl_term, compute_log_probability, compute_log_quotient

# A substitute for ln 0 whose product is 0 with p = 0, and unmistakable with the floor.
_LOG_ZERO, _FLOOR, _INFINITE = -1e300, 1e-280, 1e10


def _compute_floored_probability(p: NormalizedWeight) -> list[Value]:
    return [where(p.positive, maximum(p.x, _FLOOR), 0.0)]


def _compute_floored_log(q: NormalizedWeight) -> list[Value]:
    return [maximum(compute_log_probability(q)[0], _LOG_ZERO)]


def _compute_floored_log_ratio(q: NormalizedWeight, reference: NormalizedWeight) -> list[Value]:
    log_ratio = maximum(compute_log_quotient(q, reference)[0], _LOG_ZERO)
    return [where(reference.positive, log_ratio, 0.0)]


def _compute_power(p: NormalizedWeight, exponent: Value) -> list[Value]:
    """Compute x^exponent, or NaN above 1e50, where the rounding of its logarithm would show."""
    power = exp(compute_log_probability(p)[0] * exponent).value
    return [where(power < 1e50, power, math.nan)]


def _finish_cross_entropy(numbers: list[Number], _: list[Fields]) -> list[Value]:
    """No term of −Σ p·ln q is negative, so only the floor can spoil it."""
    value = -numbers[0].high
    return [where(value > _INFINITE, math.inf, where(value > 1e-250, value, math.nan))]


def _finish_kl(numbers: list[Number], fields: list[Fields]) -> list[Value]:
    """With any reference r, KL(p‖q) = KL(p‖r) − Σ p·ln(q/r)."""
    reference_kl = fields[0][0]
    value = reference_kl - numbers[0].high
    magnitude = 2.0 * reference_kl + sqrt(2.0 * reference_kl)  # by Pinsker's inequality
    is_accurate = value > 0.01 * magnitude + 3e-5
    return [where(value > _INFINITE, math.inf, where(is_accurate, value, math.nan))]


def _finish_generalized_kl(numbers: list[Number], fields: list[Fields]) -> list[Value]:
    """For totals F and G, it is F·KL(f/F‖g/G) plus the divergence of F from G, both rounded."""
    f, g = fields[0][HIGH] + fields[0][LOW], numbers[1].high
    value = f * numbers[0].high + compute_generalized_kl_term(f, f - g, compute_log_ratio(f, g))
    is_moderate = (minimum(f, g) > 1e-100) & (f + g < 1e100)
    return [where(is_moderate & (value > 1e-5 * f), value, math.nan)]


def _finish_hellinger(numbers: list[Number], fields: list[Fields]) -> list[Value]:
    """With a = √p − r and b = √q − r for any r, the squared distance is (|a|² + |b|²)/2 − a·b."""
    magnitude = (fields[0][0] + numbers[1].high) * 0.5
    value = magnitude - numbers[0].high
    return [where(value > 0.02 * magnitude + 1e-6, minimum(value, 1.0), math.nan)]


def _finish_renyi(numbers: list[Number], fields: list[Fields]) -> list[Value]:
    """The divergence is ln(Σ p^α·q^(1 − α))/(α − 1)."""
    power_sum = numbers[0].high
    log = compute_log_ratio(power_sum, power_sum.make_constant(1.0)).value
    return [where((power_sum > 1e-200) & (abs(log) > 0.05), log / fields[0][0], math.nan)]


PROBABILITY = make_normalized_spec(_compute_floored_probability, 1)
LOG = make_normalized_spec(_compute_floored_log, 1)
LOG_RATIO = make_normalized_spec(_compute_floored_log_ratio, 2)
CENTERED_ROOT = make_normalized_spec(lambda p, center: [sqrt(p.x) - center.high], 1)
POWER = make_normalized_spec(_compute_power, 1, parameters=1)

FINISH_CROSS_ENTROPY = MapReduceSpec(_finish_cross_entropy)
FINISH_KL = MapReduceSpec(_finish_kl, row_field_counts=(1,))
FINISH_GENERALIZED_KL = MapReduceSpec(_finish_generalized_kl, row_field_counts=(2,))
FINISH_HELLINGER = MapReduceSpec(_finish_hellinger, row_field_counts=(1,))
FINISH_RENYI = MapReduceSpec(_finish_renyi, row_field_counts=(1,))
