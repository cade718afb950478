"""Each outcome's term of each measure, in nats.

The terms of a measure never differ in sign, so their sum cannot cancel. Throughout, x and y are an
outcome's probabilities under p and q, and d is x − y.
"""

import math

from ..._jit.memory import Number
from ..._jit.values import Value, maximum, muladd, sqrt, where
from ..._jit.vector_math import LogRatio
from .normalization import (
    NormalizedWeight,
    compute_difference,
    compute_normal_log_ratio,
    scale_into_range,
)


def compute_generalized_kl_term(x: Value, d: Value, ratio: LogRatio) -> Value:
    """Compute x·ln(x/y) − x + y, which is never negative. Near x = y it is d·s + x·(2s³/3 + …)."""
    lead = where(ratio.near, d * ratio.s, muladd(x + x, ratio.s, -d))
    return maximum(muladd(x, ratio.rest, lead), 0.0)  # below 0 only by a subnormal's rounding


def _mask_support(p: NormalizedWeight, q: NormalizedWeight, term: Value) -> list[Value]:
    """Replace `term` by inf where p is positive and q is 0."""
    return [where(p.positive & ~q.positive, math.inf, term)]


def compute_entropy_terms(p: NormalizedWeight) -> list[Value]:
    return [-(p.x * p.log)]


def compute_cross_entropy_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    return _mask_support(p, q, -(p.x * q.log))


def compute_kl_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    d = compute_difference(p, q)
    return _mask_support(p, q, compute_generalized_kl_term(p.x, d, p.compute_log_ratio(q, d)))


def compute_signed_kl_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    """Compute the textbook term x·ln(x/y), for listing only: its sum would cancel."""
    return _mask_support(p, q, p.x * p.compute_log_ratio(q, compute_difference(p, q)).value)


def compute_unnormalized_kl_terms(f: NormalizedWeight, g: NormalizedWeight) -> list[Value]:
    scale, d = scale_into_range(f, g)
    term = compute_generalized_kl_term(f.x, d, f.compute_log_ratio(g, d)) / scale
    valid = (f.weight >= 0.0) & (f.weight < math.inf) & (g.weight >= 0.0) & (g.weight < math.inf)
    return [where(valid, _mask_support(f, g, term)[0], math.nan)]


def compute_js_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    mixture, half = (p.x + q.x) * 0.5, compute_difference(p, q) * 0.5
    first, second = (
        compute_generalized_kl_term(x, d, compute_normal_log_ratio(x, mixture, d)[0])
        for x, d in ((p.x, half), (q.x, -half))
    )
    return [(first + second) * 0.5]


def compute_mixture_kl_terms(
    p: NormalizedWeight, q: NormalizedWeight, reference: NormalizedWeight
) -> list[Value]:
    """Compute the KL terms of (p + q)/2 from a reference, or NaN if that has underflowed."""
    mixture = (p.x + q.x) * 0.5
    ratio, is_normal = compute_normal_log_ratio(mixture, reference.x, d := mixture - reference.x)
    term = compute_generalized_kl_term(mixture, d, ratio)
    return [where(is_normal | (mixture < 1e-280), term, math.nan)]


def compute_jeffreys_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    d = compute_difference(p, q)
    (term,) = _mask_support(p, q, abs(d * p.compute_log_ratio(q, d).value))
    return _mask_support(q, p, term)


def compute_squared_hellinger_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    root_sum = maximum(sqrt(p.x) + sqrt(q.x), 2.0**-540)  # the floor prevents only 0/0
    root_difference = compute_difference(p, q) / root_sum
    return [root_difference * root_difference * 0.5]


def compute_signed_variation_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    """Split x − y by sign. Either part sums to the total variation, but one may round to 0."""
    d = compute_difference(p, q)
    return [maximum(d, 0.0), maximum(-d, 0.0)]


def compute_total_variation_terms(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    return [abs(compute_difference(p, q)) * 0.5]


def compute_log_probability(p: NormalizedWeight) -> list[Value]:
    return [where(p.positive, p.log, -math.inf)]


def compute_log_quotient(p: NormalizedWeight, q: NormalizedWeight) -> list[Value]:
    """Compute ln(x/y), and −inf wherever x is 0."""
    (value,) = _mask_support(p, q, p.compute_log_ratio(q, compute_difference(p, q)).value)
    return [where(p.positive, value, -math.inf)]


def _require_probability(p: NormalizedWeight, term: Value) -> list[Value]:
    return [where((p.x >= 0.0) & (p.x <= 1.0), term, math.nan)]


def compute_surprisal(p: NormalizedWeight) -> list[Value]:
    return _require_probability(p, -compute_log_probability(p)[0])


def compute_binary_entropy(p: NormalizedWeight) -> list[Value]:
    other = 1.0 - p.x
    log_other = compute_normal_log_ratio(other, other.make_constant(1.0), -p.x)[0].value
    return _require_probability(p, compute_entropy_terms(p)[0] - other * log_other)


def compute_cell_information_terms(numbers: list[Number], _: object) -> list[Value]:
    """Compute w·ln(xyz·z/(xz·yz)) and its magnitude, for cells w and their marginal totals."""
    weight, xz_total, yz_total, xyz_total, z_total = (number.high for number in numbers)
    x, y = xyz_total * z_total, xz_total * yz_total  # a cell for which one underflows is negligible
    term = weight * compute_normal_log_ratio(x, y, x - y)[0].value
    return [term, abs(term)]


def _normalize_by_marginal(weight: Number, total: Number) -> NormalizedWeight:
    assert total.low is not None
    return NormalizedWeight(weight, [total.high, total.low, total.high.make_constant(1.0)])


def compute_cell_entropy_terms(cell: NormalizedWeight, y_total: Number) -> list[Value]:
    """Compute −p(x, y)·ln p(x|y)."""
    conditional = _normalize_by_marginal(Number(cell.weight, cell.low), y_total)
    return [where(cell.positive, -(cell.x * conditional.log), 0.0)]


def compute_cell_log_quotient(y: NormalizedWeight, x_total: Number, cell: Number) -> list[Value]:
    """Compute ln(p(y|x)/p(y))."""
    return compute_log_quotient(_normalize_by_marginal(cell, x_total), y)
