"""From logits to the exponents of a softmax: soft cap, temperature and the shift by the maximum.

With a soft cap C, a logit z becomes C·tanh(z/C) = C·(2σ − 1), where σ = 1/(1 + e^(−2z/C)). The
capped logits themselves are never formed, since their rounding would dominate small differences.
Each difference is computed from the uncapped logits instead, as a product with no cancellation:

    C·tanh(b/C) − C·tanh(a/C) = 2C·σ(a)·(1 − σ(b))·(e^(2(b − a)/C) − 1)
"""

import math
from typing import NamedTuple

from ..._jit.values import F64, Value, maximum, minimum, muladd, where
from ..._jit.vector_math import compute_bounded_exp, exp, two_sum
from .driver import RowContext, is_in_float32_range

# tanh is taken as constant beyond these arguments, which keeps e^(2(b − a)/C) a normal number.
_MAX_TANH_ARGUMENT_FLOAT32, _MAX_TANH_ARGUMENT_FLOAT64 = 20.0, 150.0
_MIN_CAPPED_FLOAT32_RESULT = 1e-6  # a capped exponent is rounded several times


class CappedLogit(NamedTuple):
    """A logit clamped to the range where tanh varies, with its σ and 1 − σ."""

    clamped: Value
    sigmoid: Value
    complement: Value


class ShiftedLogit(NamedTuple):
    """A logit, or a vector of them, relative to the maximum of its row."""

    logit: Value
    exponent: Value
    """(capped logit − capped maximum)/temperature. It is −inf if masked, and NaN if invalid."""

    weight: Value
    """e^exponent."""

    cap_derivative: Value
    capped: CappedLogit | None = None


class LogitTransform:
    """The transform of one row, in the precision of `row_max`.

    NaN, +inf and a fully masked row each produce a NaN exponent. −inf stays masked under a cap.
    """

    def __init__(self, context: RowContext, row_max: Value) -> None:
        parameters, element = context.parameters, row_max.element
        self.row_max, self._has_softcap = row_max, context.plan.has_softcap
        self._inverse_temperature = parameters.inverse_temperature.to_precision(element)
        if not self._has_softcap:
            return
        limit = _MAX_TANH_ARGUMENT_FLOAT64 if element == F64 else _MAX_TANH_ARGUMENT_FLOAT32
        rate = 2.0 / parameters.softcap
        self._limit = (parameters.softcap * limit).to_precision(element)
        self._rate = rate.to_precision(element)
        self._range = (parameters.softcap * 2.0 * parameters.inverse_temperature).to_precision(
            element
        )
        clamped = self._clamp_logit(row_max)
        odds = exp(clamped.to_precision(F64) * rate).value
        complement = 1.0 / (1.0 + odds)
        self._capped_max = CappedLogit(
            clamped, (odds * complement).to_precision(element), complement.to_precision(element)
        )

    def _clamp_logit(self, logit: Value) -> Value:
        return minimum(maximum(logit, -self._limit), self._limit)

    def is_resolved(self, result: Value) -> Value:
        """Return whether float32 exponents are accurate enough for a loss of this size."""
        if not self._has_softcap:
            return is_in_float32_range(result)
        is_unsaturated = abs(self.row_max) < self._limit * 0.5
        return is_in_float32_range(result) & (result > _MIN_CAPPED_FLOAT32_RESULT) & is_unsaturated

    def shift_logit(self, logit: Value) -> ShiftedLogit:
        """Transform a logit, or a vector of them."""
        difference = logit - self.row_max
        if not self._has_softcap:
            exponent = difference * self._inverse_temperature
            return ShiftedLogit(
                logit, exponent, compute_bounded_exp(exponent), logit.make_constant(1.0)
            )
        top, clamped = self._capped_max, self._clamp_logit(logit)
        odds_ratio = exp((clamped - top.clamped) * self._rate)
        scaled_odds = odds_ratio.value * top.sigmoid
        normalizer = 1.0 / (scaled_odds + top.complement)
        sigmoid, complement = scaled_odds * normalizer, normalizer * top.complement
        exponent = odds_ratio.minus_one * complement * (top.sigmoid * self._range)
        exponent = where(abs(logit) < math.inf, exponent, difference)
        return ShiftedLogit(
            logit,
            exponent,
            compute_bounded_exp(exponent),
            sigmoid * complement * 4.0,
            CappedLogit(clamped, sigmoid, complement),
        )

    def subtract_capped(self, first: CappedLogit, second: CappedLogit) -> Value:
        """Return (second − first)/temperature, after capping."""
        growth = exp((second.clamped - first.clamped) * self._rate).minus_one
        return first.sigmoid * growth * second.complement * self._range


class PairTransform:
    """The transforms of two rows, and the difference of their exponents before any rounding."""

    def __init__(self, context: RowContext, p_max: Value, q_max: Value) -> None:
        self.p, self.q = LogitTransform(context, p_max), LogitTransform(context, q_max)
        self._inverse_temperature = context.parameters.inverse_temperature.to_precision(
            p_max.element
        )
        self._exact_offset = two_sum(q_max, -p_max)
        p_top, q_top = self.p.shift_logit(p_max).capped, self.q.shift_logit(q_max).capped
        self.offset = (
            self.p.subtract_capped(p_top, q_top)
            if p_top and q_top
            else self._exact_offset[0] * self._inverse_temperature
        )
        """The difference of the two maxima, after capping and temperature."""

    def subtract_exponents(self, p: ShiftedLogit, q: ShiftedLogit) -> Value:
        """Return q.exponent − p.exponent, or NaN if either is masked."""
        if p.capped and q.capped:
            difference = self.p.subtract_capped(p.capped, q.capped) - self.offset
            return muladd(p.exponent + q.exponent, 0.0, difference)
        (high, low), offset = two_sum(q.logit, -p.logit), self._exact_offset
        return ((high - offset[0]) + (low - offset[1])) * self._inverse_temperature
