"""Exact normalization: the total of each row, and its weights as probabilities.

A measure is only as accurate as the differences it is built from: 1 − x for a nearly certain
outcome, and x − y for two distributions that nearly agree. Totals are therefore accumulated in
double-double precision, and the differences are taken before anything is rounded.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._jit.control_flow import emit_if_else
from ..._jit.map_reduce import Fields, MapReduceSpec
from ..._jit.memory import Number
from ..._jit.row_loop import Merge, merge_sums
from ..._jit.values import Value, call_libm_log, fma, maximum, minimum, muladd, where
from ..._jit.vector_math import TINY, LogRatio, compute_log_ratio, two_sum

HIGH, LOW, SCALE = range(3)
"""The fields of a row's totals: it sums to (HIGH + LOW)/SCALE."""


def _merge_totals(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    high, error = two_sum(a[HIGH], b[HIGH])
    return [high, a[LOW] + (error + b[LOW]), b[SCALE]]


def _make_row_sum_spec(scale: float) -> MapReduceSpec:
    def compute_term(numbers: list[Number], _: list[Fields]) -> list[Value]:
        weight, low = numbers[0]
        remainder = weight.make_constant(-0.0) if low is None else low * scale
        validated = where(weight < 0.0, math.nan, weight)  # a finite total implies valid weights
        return [validated * scale, remainder, weight.make_constant(scale)]

    return MapReduceSpec(compute_term, width=3, merge=_merge_totals)


TOTALS = _make_row_sum_spec(1.0)
SCALED_TOTALS = _make_row_sum_spec(2.0**-64)
"""For rows whose unscaled total overflows."""


def compute_normal_log_ratio(x: Value, y: Value, difference: Value) -> tuple[LogRatio, Value]:
    """Return ln(x/y) and the lanes in which it holds. It is finite for zeros and subnormals."""
    is_normal = minimum(x, y) >= TINY
    ratio = compute_log_ratio(where(is_normal, x, 1.0), where(is_normal, y, 1.0), difference)
    return ratio._replace(near=ratio.near & is_normal), is_normal


def _compute_any_log_ratio(
    x: Value, y: Value, difference: Value, positive: Value, from_weights: Callable[[], Value]
) -> LogRatio:
    """Compute ln(x/y) wherever `positive`, even if a probability has underflowed."""
    ratio, is_normal = compute_normal_log_ratio(x, y, difference)
    has_underflowed = positive & ~is_normal
    rest = emit_if_else(
        ~has_underflowed.any(),
        lambda: ratio.rest,
        lambda: where(has_underflowed, muladd(ratio.s, -2.0, from_weights()), ratio.rest),
    )
    return ratio._replace(rest=rest)


class NormalizedWeight:
    """A vector of weights and their probabilities `x`. Without `totals`, `x` is the weight."""

    def __init__(self, number: Number, totals: Fields | None = None) -> None:
        self.weight, self.low = number
        self.totals = totals
        self.positive = self.weight > 0.0
        self.x = self.weight
        if totals is not None:
            # A power of two brings the total near 2¹⁰⁰, where products of totals are safe.
            exponent = maximum(totals[HIGH], 2.0**-900).as_bits() & (0x7FF << 52)
            power = ((1023 << 52) - exponent + ((1023 + 100) << 52)).as_float()
            self.total, self.total_low = two_sum(totals[HIGH] * power, totals[LOW] * power)
            self.scale = power * totals[SCALE]
            self.scaled = self.weight * self.scale
            self.inverse = 1.0 / self.total
            self.x = self.scaled * self.inverse

    def compute_libm_log(self) -> Value:
        """Compute ln x from the weight, which is slow but cannot underflow."""
        if self.totals is None:
            return call_libm_log(self.weight)
        log_total = call_libm_log(self.totals[HIGH]) - call_libm_log(self.totals[SCALE])
        return call_libm_log(self.weight) - log_total

    @property
    def minus_one(self) -> Value:
        """The value x − 1, without cancellation."""
        if self.totals is None:
            return self.x - 1.0
        rest = -self.total_low if self.low is None else self.low * self.scale - self.total_low
        return ((self.scaled - self.total) + rest) * self.inverse

    @functools.cached_property
    def log(self) -> Value:
        """The logarithm of x, and a finite number where the weight is 0."""
        one = self.x.make_constant(1.0)
        return _compute_any_log_ratio(
            self.x, one, self.minus_one, self.positive, self.compute_libm_log
        ).value

    def compute_log_ratio(self, other: NormalizedWeight, d: Value) -> LogRatio:
        """Compute ln(x/y), given d = x − y. It is finite where either weight is 0."""
        both = self.positive & other.positive
        return _compute_any_log_ratio(
            self.x, other.x, d, both, lambda: self.compute_libm_log() - other.compute_libm_log()
        )

    def multiply_by_total(self, other: NormalizedWeight) -> tuple[Value, Value]:
        """Multiply the weight by the total of `other`, and return the product and its error."""
        product = self.scaled * other.total
        error = muladd(self.scaled, other.total_low, fma(self.scaled, other.total, -product))
        if self.low is not None:
            error = muladd(self.low * self.scale, other.total, error)
        return product, error


def compute_difference(p: NormalizedWeight, q: NormalizedWeight) -> Value:
    """Compute x − y. Cross products keep it accurate, and exactly 0 for proportional counts."""
    if p.totals is None:
        d = p.x - q.x
        d = d if p.low is None else d + p.low
        return d if q.low is None else d - q.low
    (a, a_error), (b, b_error) = p.multiply_by_total(q), q.multiply_by_total(p)
    return ((a - b) + (a_error - b_error)) * (p.inverse * q.inverse)


def scale_into_range(f: NormalizedWeight, g: NormalizedWeight) -> tuple[Value, Value]:
    """Scale each pair of unnormalized weights in place. Return the scale, and then x − y."""
    size = maximum(f.x, g.x)
    scale = where(size < 2.0**-900, size.make_constant(2.0**128), 1.0)
    scale = where(size > 2.0**1000, 2.0**-32, scale)
    f.x, g.x, d = f.x * scale, g.x * scale, compute_difference(f, g) * scale
    return scale, d


def compute_float_log_ratio(a: Value, b: Value) -> Value:
    """Compute ln(a/b) for any positive floats."""
    f, g = NormalizedWeight(Number(a)), NormalizedWeight(Number(b))
    return f.compute_log_ratio(g, scale_into_range(f, g)[1]).value


type WeightTerm = Callable[..., Sequence[Value]]


def make_normalized_spec(
    term: WeightTerm,
    operands: int,
    *,
    width: int = 1,
    parameters: int = 0,
    merge: Merge = merge_sums,
    start: float = 0.0,
) -> MapReduceSpec:
    """Make the spec of `term(*weights, *parameters)`, which reads the totals, then the parameters.

    Any operands after the first `operands` have no totals, and follow the weights as `Number`s.
    """

    def compute_term(numbers: list[Number], fields: list[Fields]) -> Sequence[Value]:
        weights = map(NormalizedWeight, numbers, fields[:operands], strict=False)
        return term(*weights, *numbers[operands:], *(fields[-1] if parameters else ()))

    field_counts = (3,) * operands + ((parameters,) if parameters else ())
    return MapReduceSpec(compute_term, width, merge, start, field_counts)


def make_unnormalized_spec(term: WeightTerm) -> MapReduceSpec:
    """Make the spec of a `term` that needs no totals, and gives NaN for invalid input."""
    return MapReduceSpec(lambda numbers, _: term(*map(NormalizedWeight, numbers)))
