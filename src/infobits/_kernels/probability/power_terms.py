"""Terms of the power sum W = Σ x·(x/y)^β, on which the Rényi and Tsallis measures rest.

β is the order less 1, and y is 1 for an entropy. Near order 1, for a nearly certain outcome and for
close distributions, W is close to 1, so W − 1 is summed beside it from terms of one sign.
"""

import math
from typing import Any

from ..._jit.control_flow import emit_if_else
from ..._jit.values import Value, muladd, where
from ..._jit.vector_math import TINY, Exponential, exp
from .normalization import NormalizedWeight, compute_difference
from .terms import compute_generalized_kl_term


def multiply_by_exp(p: NormalizedWeight, z: Value, power: Exponential) -> tuple[Value, Value]:
    """Return x·e^z, and the lanes in which it had to be computed in log space."""
    is_extreme = p.positive & ((z > 600.0) | ((p.x < TINY) & (z > 40.0)))
    direct = p.x * power.value

    def compute_in_log_space() -> Value:
        exponent = p.compute_libm_log() + z
        return where(is_extreme, where(exponent > 600.0, math.inf, exp(exponent).value), direct)

    return emit_if_else(~is_extreme.any(), lambda: direct, compute_in_log_space), is_extreme


def compute_entropy_power_terms(p: NormalizedWeight, beta: Value) -> list[Value]:
    """Return the terms of W − 1 and of W."""
    z = where(p.positive, beta * p.log, 0.0)
    power = exp(z)
    term, is_extreme = multiply_by_exp(p, z, power)
    return [where(is_extreme, term, p.x * power.minus_one), term]


def compute_collision_terms(p: NormalizedWeight) -> list[Value]:
    """Return the terms of W − 1 and of W at order 2, which needs no logarithm."""
    return [p.x * p.minus_one, p.x * p.x]


def compute_divergence_power_terms(
    p: NormalizedWeight, q: NormalizedWeight, beta: Value
) -> list[Value]:
    """Return the terms of W − 1 and of W, for β ≥ −½."""
    d = compute_difference(p, q)
    ratio = p.compute_log_ratio(q, d)
    z = where(p.positive & q.positive, beta * ratio.value, 0.0)
    power = exp(z)
    term, is_extreme = multiply_by_exp(p, z, power)
    curved = where(is_extreme, term, p.x * power.subtract_tangent(z))
    gain = muladd(beta, compute_generalized_kl_term(p.x, d, ratio), curved)
    unmatched = p.positive & ~q.positive
    unmatched_term = where(beta > 0.0, math.inf, -(1.0 + beta) * p.x)
    term = where(unmatched, where(beta > 0.0, unmatched_term, 0.0), term)
    return [where(unmatched, unmatched_term, gain), term]


def compute_power_exponents(p: NormalizedWeight, *arguments: Any) -> list[Value]:
    """Compute a·ln x + b·ln(x/y), or −inf where W gains nothing, from `([q,] a, b)`.

    This is the first pass of ln W as a log-sum-exp, for sums out of float64's range.
    """
    *others, probability_exponent, ratio_exponent = arguments
    if not others:
        value = probability_exponent * p.log + ratio_exponent * p.log
    else:
        log_ratio = p.compute_log_ratio(q := others[0], compute_difference(p, q)).value
        unmatched = where(ratio_exponent > 0.0, log_ratio.make_constant(math.inf), -math.inf)
        value = where(
            q.positive, probability_exponent * p.log + ratio_exponent * log_ratio, unmatched
        )
    return [where(p.positive, value, -math.inf)]


def compute_shifted_powers(*arguments: Any) -> list[Value]:
    """Compute the second pass, given also the largest exponent and a factor on all of them."""
    *rest, max_exponent, factor = arguments
    return [exp((compute_power_exponents(*rest)[0] - max_exponent) * factor).value]
