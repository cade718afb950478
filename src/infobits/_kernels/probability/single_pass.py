"""Measures in one pass: sum the terms of the raw weights, then correct for the rows' totals.

A correction takes the sum, a bound on the relative rounding error of any sum, and the totals. It
returns the value and a bound on its error, by which inaccurate rows are left to the two-pass path.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._jit.map_reduce import Fields, MapReduceSpec
from ..._jit.memory import Number
from ..._jit.row_loop import Merge, merge_maxima, merge_sums
from ..._jit.values import Value, maximum, minimum, muladd, sqrt, where
from ..._jit.vector_math import (
    LN2,
    TINY,
    LogRatio,
    compute_log_ratio,
    economize_series,
    log1p,
    reduce_log_ratio,
)
from . import terms
from .normalization import NormalizedWeight, WeightTerm, compute_difference

type Corrected = tuple[Value, Value]
"""A value, and a bound on its error."""

type Correction = Callable[..., Corrected]

MIN_TOTAL, MAX_TOTAL = 1e-100, 1e100
"""The range of totals within which no term overflows, and no underflow matters."""

_SCALE = 2.0**200
_SCALED_ZERO = 2.0**-950  # negligible beside a scaled weight, and far from slow subnormals
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_LOG2_SERIES = tuple(2 / (2 * k + 1) / LN2 for k in range(16))  # of 2·atanh(s)/(s·ln 2), in s²


class RawWeight(NormalizedWeight):
    """Weights up to MAX_TOTAL, whose logarithms need no branch once subnormals are scaled away."""

    @property
    def scaled_x(self) -> Value:
        """The weight times 2²⁰⁰, and positive even for 0."""
        return muladd(self.x, _SCALE, _SCALED_ZERO)

    @functools.cached_property
    def log(self) -> Value:
        """The logarithm of x, and a finite number where the weight is 0."""
        return compute_log_ratio(self.scaled_x, self.x.make_constant(_SCALE)).value

    def compute_log_ratio(self, other: NormalizedWeight, d: Value) -> LogRatio:
        """Compute ln(x/y), given d = x − y. It is finite where either weight is 0."""
        assert isinstance(other, RawWeight)
        is_exact = self.low is None and other.low is None
        return compute_log_ratio(self.scaled_x, other.scaled_x, None if is_exact else d * _SCALE)


class SinglePassSpec(NamedTuple):
    """The two kernels of a measure in one pass.

    Attributes:
        sums: Reduces a row to the sum of its terms, each operand's total and its lowest weight.
        correction: Maps those to the value, or to NaN where it may be inaccurate or invalid. Its
            row parameters are the tolerance, the rounding error and each operand's bounds.
        any_total: Whether the correction is accurate for totals that are not close to 1.
    """

    sums: MapReduceSpec
    correction: MapReduceSpec
    any_total: bool


def _make_spec(
    term: WeightTerm,
    operand_count: int,
    correct: Correction,
    *,
    any_total: bool = True,
    merge: Merge = merge_sums,
    is_cheap: bool = False,
) -> SinglePassSpec:
    def compute_terms(numbers: list[Number], _: list[Fields]) -> Sequence[Value]:
        weights = [number.high for number in numbers]
        return [*term(*map(RawWeight, numbers)), *weights, functools.reduce(minimum, weights)]

    def merge_results(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
        return [*merge(a[:1], b[:1]), *merge_sums(a[1:-1], b[1:-1]), minimum(b[-1], a[-1])]

    def compute_value(numbers: list[Number], fields: list[Fields]) -> list[Value]:
        term_sum, *totals, min_weight = (number.high for number in numbers)
        tolerance, rounding, *bounds = fields[0]
        value, error = correct(term_sum, rounding, *totals)
        is_accurate = (error <= tolerance * value) & (min_weight >= 0.0)
        for total, low, high in zip(totals, bounds[::2], bounds[1::2], strict=True):
            is_accurate &= (total >= low) & (total <= high)
        return [where(is_accurate, value, math.nan)]

    return SinglePassSpec(
        MapReduceSpec(compute_terms, operand_count + 2, merge_results, double_width=is_cheap),
        MapReduceSpec(compute_value, row_field_counts=(2 + 2 * operand_count,), broadcasts=True),
        any_total,
    )


def _compute_log_quotient(x: Value, y: Value) -> Value:
    """Compute ln(x/y), or NaN if x is so extreme that it may have overflowed or underflowed."""
    return where((x > 1e-290) & (x < 1e290), compute_log_ratio(x, y).value, math.nan)


def _correct_log_loss(term_sum: Value, rounding: Value, *totals: Value) -> Corrected:
    shift = _compute_log_quotient(totals[-1], rounding.make_constant(1.0))
    return term_sum / totals[0] + shift, rounding * (1.0 + 2.0 * abs(shift))


def _correct_kl(term_sum: Value, rounding: Value, p: Value, q: Value) -> Corrected:
    mean, excess = term_sum / (p * _SCALE), (q - p) / p
    value = mean - (excess - _compute_log_quotient(q, p))
    return value, rounding * (mean + abs(excess) * (1.0 + p / q) + rounding)


def _estimate_variation_error(term_sum: Value, rounding: Value, p: Value, q: Value) -> Corrected:
    return term_sum, abs(p - 1.0) + abs(q - 1.0) + rounding


def _estimate_smooth_error(term_sum: Value, rounding: Value, p: Value, q: Value) -> Corrected:
    deviation = _estimate_variation_error(term_sum, rounding, p, q)[1]
    return term_sum, deviation * (term_sum + deviation)


def _compute_entropy_terms(p: RawWeight) -> list[Value]:
    """Compute x·log₂ x in the fewest operations. A subnormal's term is inexact, and negligible."""
    shifted = p.x.as_bits() + ((1023 << 52) - _SQRT_HALF_BITS)
    mantissa = ((shifted & (1 << 52) - 1) + _SQRT_HALF_BITS).as_float()  # from √½ to √2
    exponent = (shifted >> 52 & 0xFFF | 0x433 << 52).as_float() - (2.0**52 + 1023)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    *coefficients, last = economize_series(_LOG2_SERIES, 0.0, 0.0295, 8)
    square, series = s * s, s.make_constant(last)
    for coefficient in reversed(coefficients):
        series = muladd(series, square, coefficient)
    return [p.x * muladd(s, series, exponent)]


def _correct_entropy(term_sum: Value, *arguments: Value) -> Corrected:
    return _correct_log_loss(term_sum * -LN2, *arguments)


def _compute_kl_terms(p: RawWeight, q: RawWeight) -> list[Value]:
    """Compute 2²⁰⁰·(x·ln(x/y) − x + y) without a case for x near y.

    With c for `scaled_y`, 2x·s − x + y = s·(x − c) + (y − c), whose last term is then 0.
    """
    x, y = p.scaled_x, q.scaled_x
    if p.low is not None or q.low is not None:
        return [terms.compute_kl_terms(p, q)[0] * _SCALE]
    c, exponent, s, tail, _ = reduce_log_ratio(x, y)
    rest = muladd(s * (s * s), tail, exponent * LN2)
    term = muladd(x, rest, muladd(s, x - c, y - c))
    return [where(y < minimum(x, 2 * _SCALED_ZERO), math.inf, term)]


def _compute_js_terms(p: RawWeight, q: RawWeight) -> list[Value]:
    mixture, half = (p.scaled_x + q.scaled_x) * 0.5, compute_difference(p, q) * (_SCALE / 2)
    first, second = (
        terms.compute_generalized_kl_term(x, d, compute_log_ratio(x, mixture, d))
        for x, d in ((p.scaled_x, half), (q.scaled_x, -half))
    )
    return [(first + second) * (0.5 / _SCALE)]


def _compute_hellinger_terms(p: RawWeight, q: RawWeight) -> list[Value]:
    """Compute ½·(√x − √y)² with one square root. It may underflow, by less than the error bound."""
    d = compute_difference(p, q)
    return [d * d * 0.5 / muladd(sqrt(p.x * q.x), 2.0, p.x + q.x + TINY)]


ENTROPY = _make_spec(_compute_entropy_terms, 1, _correct_entropy)
CROSS_ENTROPY = _make_spec(terms.compute_cross_entropy_terms, 2, _correct_log_loss)
KL = _make_spec(_compute_kl_terms, 2, _correct_kl)
GENERALIZED_KL = _make_spec(
    _compute_kl_terms, 2, lambda term_sum, *_: (term_sum / _SCALE, term_sum.make_constant(1e-280))
)
JS = _make_spec(_compute_js_terms, 2, _estimate_smooth_error, any_total=False)
JEFFREYS = _make_spec(terms.compute_jeffreys_terms, 2, _estimate_smooth_error, any_total=False)
SQUARED_HELLINGER = _make_spec(_compute_hellinger_terms, 2, _estimate_smooth_error, any_total=False)
TOTAL_VARIATION = _make_spec(
    terms.compute_total_variation_terms,
    2,
    _estimate_variation_error,
    any_total=False,
    is_cheap=True,
)


def _make_renyi_entropy(order: float, power: Callable[[Value], Value]) -> SinglePassSpec:
    """Make the spec for an `order` whose `power` needs no logarithm."""
    divisor = -1.0 if order == math.inf else 1.0 - order

    def correct_power_sum(term_sum: Value, rounding: Value, total: Value) -> Corrected:
        value = _compute_log_quotient(term_sum, power(total)) / divisor
        return value, rounding * (3.0 if order else 0.0)

    merge = merge_maxima if order == math.inf else merge_sums
    return _make_spec(lambda p: [power(p.x)], 1, correct_power_sum, merge=merge, is_cheap=True)


RENYI_ENTROPIES = {
    0.0: _make_renyi_entropy(0.0, lambda x: where(x > 0.0, x.make_constant(1.0), 0.0)),
    0.5: _make_renyi_entropy(0.5, sqrt),
    2.0: _make_renyi_entropy(2.0, lambda x: x * x),
    3.0: _make_renyi_entropy(3.0, lambda x: x * x * x),
    math.inf: _make_renyi_entropy(math.inf, lambda x: x),
}


def _correct_bhattacharyya(*arguments: Value) -> Corrected:
    hellinger, error = _estimate_smooth_error(*arguments)
    affinity = maximum(1.0 - hellinger, TINY)
    return log1p(hellinger / affinity) * 2.0, error * 2.0 / affinity


def _compute_chi_squared_terms(p: RawWeight, q: RawWeight) -> list[Value]:
    d = compute_difference(p, q)
    return [where(d.equals(0.0), 0.0, d * (d / abs(q.x)))]


def _correct_chi_squared(*arguments: Value) -> Corrected:
    chi_squared, error = _estimate_smooth_error(*arguments)
    value = where(chi_squared < 1e290, log1p(chi_squared), math.nan)
    return value, error * 2.0 / (1.0 + chi_squared)


RENYI_DIVERGENCES = {
    0.5: _make_spec(_compute_hellinger_terms, 2, _correct_bhattacharyya, any_total=False),
    2.0: _make_spec(_compute_chi_squared_terms, 2, _correct_chi_squared, any_total=False),
    math.inf: _make_spec(
        lambda p, q: [where(p.positive, p.x / abs(q.x), 0.0)],
        2,
        lambda ratio, rounding, p, q: (_compute_log_quotient(ratio, p / q), rounding * 2.0),
        merge=merge_maxima,
    ),
}
