"""KL(p‖q) in nats for two distributions of one family, from p's parameters and then q's.

Parameters are SciPy's: shapes, loc and scale. A term is NaN where they are invalid, or where its
formula does not hold. A formula takes only the parameters that may differ between p and q.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._jit.control_flow import emit_if_else
from ..._jit.values import Value, call_libm_log, maximum, minimum, muladd, sqrt, where
from ..._jit.vector_math import TINY, compute_log_ratio, exp, two_sum
from .bregman import (
    compute_entropy_bregman,
    compute_exp_bregman,
    compute_log_bregman,
    compute_product_difference,
    compute_remainder_bregman,
    compute_safe_log_ratio,
    compute_unit_scale,
    log1p,
    subtract_log,
)

type Term = Callable[..., Value]

CANCELLATION_THRESHOLD = 2e-3
"""A difference below this fraction of its terms has lost too many digits."""


def _require(value: Value, *conditions: Value) -> Value:
    """Return `value` where every condition holds, and NaN elsewhere."""
    return where(functools.reduce(operator.and_, conditions), value, math.nan)


def _compute_log_ratio(x: Value, y: Value) -> Value:
    return compute_safe_log_ratio(x, y, x - y).value


def _compute_scale_term(x: Value, y: Value) -> Value:
    return compute_log_bregman(x, y, x - y)


def _compute_standardized_normal_kl(z: Value, scale_p: Value, scale_q: Value) -> Value:
    stretch = (scale_p - scale_q) / scale_q
    return muladd(z * 0.5, z, muladd(stretch * 0.5, stretch, _compute_scale_term(scale_p, scale_q)))


def _compute_norm_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    """Compute the normal KL, by a short formula where the parameters are valid and moderate."""
    inverse, log = 1.0 / scale_q, compute_log_ratio(scale_p, scale_q)
    z, stretch = (loc_p - loc_q) * inverse, (scale_p - scale_q) * inverse
    value = muladd(muladd(z, z, stretch * stretch), 0.5, subtract_log(stretch, log))
    is_moderate = (minimum(scale_p, scale_q) > 1e-300) & (scale_p + scale_q + value < 1e300)

    def compute_full_range() -> Value:
        general = _compute_standardized_normal_kl((loc_p - loc_q) / scale_q, scale_p, scale_q)
        validate = _make_term(lambda *_: general, _REAL, _POSITIVE)
        return where(is_moderate, value, validate(loc_p, scale_p, loc_q, scale_q))

    return emit_if_else(~(~is_moderate).any(), lambda: value, compute_full_range)


def _compute_lognorm_kl(a: Value, scale_p: Value, b: Value, scale_q: Value) -> Value:
    return _compute_standardized_normal_kl(_compute_log_ratio(scale_p, scale_q) / b, a, b)


def _compute_halfnorm_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    z = (loc_p - loc_q) / scale_q
    shift = where(z > 0.0, z * (scale_p / scale_q) * math.sqrt(2 / math.pi), 0.0)
    value = _compute_standardized_normal_kl(z, scale_p, scale_q) + shift
    return where(loc_p < loc_q, math.inf, value)


def _compute_expon_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    value = _compute_scale_term(scale_p, scale_q) + (loc_p - loc_q) / scale_q
    return where(loc_p < loc_q, math.inf, value)


def _compute_laplace_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    distance = abs(loc_p - loc_q)
    u = distance / scale_p
    near, far = compute_exp_bregman(-u) * scale_p, muladd(exp(-u).minus_one, scale_p, distance)
    return _compute_scale_term(scale_p, scale_q) + where(u < 1.0, near, far) / scale_q


def _compute_cauchy_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    """Compute ln(1 + (Δscale² + Δloc²)/(4·scale_p·scale_q)) (Chyzak and Nielsen, 2019)."""
    mean = sqrt(scale_p) * sqrt(scale_q)
    u, v = abs(scale_p - scale_q) * 0.5, abs(loc_p * 0.5 - loc_q * 0.5)
    larger, smaller = maximum(u, v), minimum(u, v)
    far = larger > mean * 1e20
    x, y = where(far, 0.0, larger / mean), smaller / where(far, larger, mean)
    return log1p(x * x + y * y) + where(far, _compute_log_ratio(larger, mean) * 2.0, 0.0)


def _compute_uniform_kl(*ends: Value) -> Value:
    """Take each distribution as its two ends, its width, and that width's rounding error."""
    low_p, high_p, width_p, error_p, low_q, high_q, width_q, error_q = ends
    log = compute_safe_log_ratio(width_q, width_p, (width_q - width_p) + (error_q - error_p))
    return where((low_p < low_q) | (high_p > high_q), math.inf, maximum(log.value, 0.0))


def _compute_pareto_kl(a: Value, scale_p: Value, b: Value, scale_q: Value) -> Value:
    value = muladd(b, _compute_log_ratio(scale_p, scale_q), _compute_scale_term(b, a))
    return where(scale_p < scale_q, math.inf, value)


def _compute_gumbel_kl(shift: Value, x: Value, y: Value) -> Value:
    """Compute KL for scales in the ratio r = x/y, and modes `shift` times q's scale away."""
    r, r_minus_one, log = x / y, (x - y) / y, _compute_log_ratio(x, y)
    floored = maximum(r, 1e-30)  # below it, ln Γ(r) is −ln r
    arguments = floored, x.make_constant(1.0), r_minus_one
    divergence = compute_entropy_bregman(*arguments) + compute_remainder_bregman(*arguments)
    divergence = where(r < floored, -log - np.euler_gamma, divergence)
    log_factorial = where(r < floored, 0.0, divergence + muladd(r_minus_one, -np.euler_gamma, log))
    return where(r > 1e300, math.inf, compute_exp_bregman(log_factorial - shift) + divergence)


def _compute_gumbel_r_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    return _compute_gumbel_kl((loc_p - loc_q) / scale_q, scale_p, scale_q)


def _compute_gumbel_l_kl(loc_p: Value, scale_p: Value, loc_q: Value, scale_q: Value) -> Value:
    return _compute_gumbel_kl((loc_q - loc_p) / scale_q, scale_p, scale_q)


def _compute_weibull_min_kl(a: Value, scale_p: Value, b: Value, scale_q: Value) -> Value:
    return _compute_gumbel_kl(b * _compute_log_ratio(scale_q, scale_p), b, a)


def _compute_gamma_kl(a: Value, scale_p: Value, b: Value, scale_q: Value) -> Value:
    scale = compute_unit_scale(maximum(scale_p, scale_q))
    x, y = scale_p * scale, scale_q * scale
    means = compute_log_bregman(a * x, b * y, compute_product_difference(a, x, b, y)) * b
    is_moderate = (minimum(minimum(x, y), minimum(a * x, b * y)) >= TINY) & (abs(means) < math.inf)

    def compute_from_logs() -> Value:
        log_a, log_b, log_p, log_q = map(call_libm_log, (a, b, scale_p, scale_q))
        log = (log_a - log_b) + (log_p - log_q)
        return where(is_moderate, means, a * (scale_p / scale_q) - b - b * log)

    all_means = emit_if_else(~(~is_moderate).any(), lambda: means, compute_from_logs)
    return all_means + compute_remainder_bregman(b, a, b - a)


def _compute_invgamma_kl(a: Value, scale_p: Value, b: Value, scale_q: Value) -> Value:
    return _compute_gamma_kl(a, scale_q, b, scale_p)


def _compute_beta_kl(a1: Value, a2: Value, b1: Value, b2: Value) -> Value:
    """Give NaN where one shape is so small that the terms of the other cancel."""
    a, b = a1 + a2, b1 + b2
    (d1, error1), (d2, error2) = two_sum(b1, -a1), two_sum(b2, -a2)
    fractions = [x * compute_unit_scale(total) for x, total in ((a1, a), (a2, a), (b1, b), (b2, b))]
    x1, x2, y1, y2 = fractions
    inverse_x, inverse_y = 1.0 / (x1 + x2), 1.0 / (y1 + y2)
    d = compute_product_difference(y1, x2, y2, x1) * inverse_x * inverse_y
    means = compute_entropy_bregman(y1 * inverse_y, x1 * inverse_x, d)
    means += compute_entropy_bregman(y2 * inverse_y, x2 * inverse_x, -d)
    parts = compute_remainder_bregman(b1, a1, d1) + compute_remainder_bregman(b2, a2, d2)
    total = compute_remainder_bregman(b, a, (d1 + d2) + (error1 + error2))
    value = muladd(means, b, parts - total)
    return _require(value, value >= total * CANCELLATION_THRESHOLD, *(x > TINY for x in fractions))


def _compute_bernoulli_kl(p: Value, q: Value) -> Value:
    return compute_entropy_bregman(p, q, p - q) + compute_entropy_bregman(1.0 - p, 1.0 - q, q - p)


def _compute_binom_kl(n: Value, p: Value, m: Value, q: Value) -> Value:
    is_integer = ((n + 2.0**52) - 2.0**52 == n) | (n >= 2.0**52)
    return _require(n * _compute_bernoulli_kl(p, q), n == m, is_integer)


def _compute_nbinom_kl(n: Value, p: Value, m: Value, q: Value) -> Value:
    return _require(n * (_compute_bernoulli_kl(p, q) / p), n == m, p > 0.0, q > 0.0)


class _Domain(NamedTuple):
    """The open interval of a parameter, and whether p and q must have the same value of it."""

    low: float
    high: float = math.inf
    is_shared: bool = False


_REAL, _POSITIVE, _NON_NEGATIVE = _Domain(-math.inf), _Domain(0.0), _Domain(-math.ulp(0.0))
_PROBABILITY = _Domain(-math.ulp(0.0), math.nextafter(1.0, 2.0))
_SHARED_LOC, _SHARED_SCALE = _Domain(-math.inf, is_shared=True), _Domain(0.0, is_shared=True)


def _make_term(formula: Term, *domains: _Domain | None) -> Term:
    """Validate the parameters that have a domain, and pass those not shared to `formula`."""

    def compute_term(*parameters: Value) -> Value:
        pairs = [*zip(domains * 2, parameters, strict=True)]
        conditions = [(x > domain.low) & (x < domain.high) for domain, x in pairs if domain]
        for domain, x, y in zip(domains, parameters, parameters[len(domains) :], strict=False):
            conditions += [x == y] if domain and domain.is_shared else []
        arguments = [x for domain, x in pairs if not (domain and domain.is_shared)]
        return _require(formula(*arguments), *conditions)

    return compute_term


_LOC_SCALE, _SHAPE_SCALE = (_REAL, _POSITIVE), (_POSITIVE, _SHARED_LOC, _POSITIVE)
KL_BY_FAMILY: dict[str | None, Term] = {
    "beta": _make_term(_compute_beta_kl, _POSITIVE, _POSITIVE, _SHARED_LOC, _SHARED_SCALE),
    "binom": _make_term(_compute_binom_kl, _POSITIVE, _PROBABILITY, _SHARED_LOC),
    "cauchy": _make_term(_compute_cauchy_kl, *_LOC_SCALE),
    "expon": _make_term(_compute_expon_kl, *_LOC_SCALE),
    "gamma": _make_term(_compute_gamma_kl, *_SHAPE_SCALE),
    "gumbel_l": _make_term(_compute_gumbel_l_kl, *_LOC_SCALE),
    "gumbel_r": _make_term(_compute_gumbel_r_kl, *_LOC_SCALE),
    "halfnorm": _make_term(_compute_halfnorm_kl, *_LOC_SCALE),
    "invgamma": _make_term(_compute_invgamma_kl, *_SHAPE_SCALE),
    "laplace": _make_term(_compute_laplace_kl, *_LOC_SCALE),
    "lognorm": _make_term(_compute_lognorm_kl, *_SHAPE_SCALE),
    "nbinom": _make_term(_compute_nbinom_kl, _POSITIVE, _PROBABILITY, _SHARED_LOC),
    "norm": _compute_norm_kl,  # validates only off its fast path
    "pareto": _make_term(_compute_pareto_kl, *_SHAPE_SCALE),
    "poisson": _make_term(
        lambda a, b: compute_entropy_bregman(a, b, a - b), _NON_NEGATIVE, _SHARED_LOC
    ),
    "uniform": _make_term(_compute_uniform_kl, _REAL, None, _POSITIVE, None),
    "weibull_min": _make_term(_compute_weibull_min_kl, *_SHAPE_SCALE),
}
"""The term of each family, by its name in `scipy.stats`."""
