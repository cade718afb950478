"""Terms of Bayes' rule, for a prior and its likelihoods, which may be given as logarithms.

The direct terms multiply them, and serve moderate input. The others take likelihoods relative to
that of the MAP hypothesis, which avoids cancellation when they nearly agree, and cannot overflow.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._jit.map_reduce import Fields, MapReduceSpec
from ..._jit.memory import Number
from ..._jit.row_loop import merge_maxima
from ..._jit.values import Value, maximum, minimum, muladd, where
from ..._jit.vector_math import compute_bounded_exp, exp
from .normalization import (
    NormalizedWeight,
    WeightTerm,
    compute_float_log_ratio,
    make_normalized_spec,
)
from .power_terms import multiply_by_exp
from .single_pass import MAX_TOTAL, RawWeight
from .terms import compute_generalized_kl_term


class Likelihood:
    """A vector of likelihoods, or of their logarithms."""

    def __init__(self, number: Number, is_log: bool) -> None:
        self.value, self._is_log = number.high, is_log
        self.valid = (self.value < math.inf) & (self.value >= (-math.inf if is_log else 0.0))
        self.possible = self.value > (-math.inf if is_log else 0.0)

    def compute_shifted(self, shift: Value) -> Value:
        """Return the likelihood or, for a logarithm, min(e^(value − shift), 1)."""
        if not self._is_log:
            return self.value
        return compute_bounded_exp(minimum(shift.make_constant(0.0), self.value - shift))

    def compute_log_relative_to(self, reference: Value | None = None) -> Value:
        """Compute its logarithm, less that of `reference`, wherever it is not 0."""
        if self._is_log:
            return self.value if reference is None else self.value - reference
        divisor = self.value.make_constant(1.0) if reference is None else reference
        return compute_float_log_ratio(self.value, divisor)


def _compute_log_likelihood_ratio(p: NormalizedWeight, x: Likelihood, reference: Value) -> Value:
    return where(p.positive & x.possible, x.compute_log_relative_to(reference), -math.inf)


def compute_joint_terms(p: NormalizedWeight, x: Likelihood) -> list[Value]:
    """Compute prior·likelihood, or NaN for an invalid likelihood."""
    return [where(x.valid, p.x * x.value, math.nan)]


def compute_supported_likelihoods(weight: Value, x: Likelihood) -> list[Value]:
    """Return the log-likelihoods of the hypotheses that the prior allows."""
    return [where(weight > 0.0, x.value, -math.inf)]


def compute_direct_sum_terms(weight: Value, x: Likelihood, shift: Value) -> list[Value]:
    """Return the raw prior times the likelihood, NaN unless both are moderate, and the prior."""
    likelihood = x.compute_shifted(shift)
    is_moderate = (minimum(weight, likelihood) >= 0.0) & (x.value <= MAX_TOTAL)
    return [where(is_moderate, weight * likelihood, math.nan), weight]


def compute_direct_posterior(
    weight: Value, x: Likelihood, shift: Value, total: Value
) -> list[Value]:
    """Divide the product of the raw prior and the likelihood by the `total` of such products."""
    return [weight * x.compute_shifted(shift) / total]


def compute_direct_gain_terms(
    weight: Value, x: Likelihood, shift: Value, mean: Value
) -> list[Value]:
    """Weight the likelihood's generalized KL divergence from its `mean` by the raw prior."""
    likelihood, evidence = RawWeight(Number(x.compute_shifted(shift))), RawWeight(Number(mean))
    d = likelihood.x - evidence.x
    ratio = likelihood.compute_log_ratio(evidence, d)
    return [weight * compute_generalized_kl_term(likelihood.x, d, ratio)]


def compute_hypothesis_scores(p: NormalizedWeight, x: Likelihood) -> list[Value]:
    """Return ln(prior·likelihood), or +inf if that is invalid; the likelihood; and ln prior."""
    score = where(p.positive & x.possible, p.log + x.compute_log_relative_to(), -math.inf)
    return [where(x.valid, score, math.inf), x.value, p.log]


def _merge_argmax(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    return [where(b[0] > a[0], new, old) for old, new in zip(a, b, strict=True)]


def _compute_relative_weight(p: NormalizedWeight, ratio: Value, log_map_prior: Value) -> Value:
    return exp(ratio + (p.log - log_map_prior)).value


def compute_relative_evidence_terms(
    p: NormalizedWeight, x: Likelihood, reference: Value, log_map_prior: Value
) -> list[Value]:
    """Return the terms of evidence/reference − 1, and of evidence/(the MAP hypothesis's term)."""
    ratio = _compute_log_likelihood_ratio(p, x, reference)
    power = exp(ratio)
    large, extreme = multiply_by_exp(p, ratio, power)
    change = where(extreme, large, p.x * power.minus_one)
    return [change, _compute_relative_weight(p, ratio, log_map_prior)]


def compute_posterior(
    p: NormalizedWeight, x: Likelihood, reference: Value, log_map_prior: Value, total: Value
) -> list[Value]:
    """Compute the posterior in log space, relative to the MAP hypothesis."""
    ratio = _compute_log_likelihood_ratio(p, x, reference)
    return [_compute_relative_weight(p, ratio, log_map_prior) / total]


def compute_gain_terms(
    p: NormalizedWeight, x: Likelihood, reference: Value, log_mean: Value
) -> list[Value]:
    """Compute posterior·ln(posterior/prior) − posterior + prior, which is never negative."""
    r = maximum(_compute_log_likelihood_ratio(p, x, reference) - log_mean, -1e3)
    power = exp(r)
    far = muladd(multiply_by_exp(p, r, power)[0], r - 1.0, p.x)
    return [where(power.scale.equals(1.0), p.x * (r * power.minus_one - power.curve), far)]


def _make_specs(term: WeightTerm, **options: Any) -> list[MapReduceSpec]:
    """Make the specs of a term of the normalized prior, for likelihoods and their logarithms."""

    def compute_term(is_log: bool, p: NormalizedWeight, x: Number, *parameters: Value) -> Any:
        return term(p, Likelihood(x, is_log), *parameters)

    return [make_normalized_spec(partial(compute_term, x), 1, **options) for x in (False, True)]


def _make_direct_specs(term: WeightTerm, parameters: int, **options: Any) -> list[MapReduceSpec]:
    """Make the specs of a term of the raw prior, with one row array for each parameter."""

    def compute_term(is_log: bool, numbers: list[Number], fields: list[Fields]) -> Any:
        return term(numbers[0].high, Likelihood(numbers[1], is_log), *(x for (x,) in fields))

    options["row_field_counts"] = (1,) * parameters
    return [MapReduceSpec(partial(compute_term, x), **options) for x in (False, True)]


# Each is a list of two specs, indexed by whether the likelihoods are logarithms.
MAX_LIKELIHOOD = _make_direct_specs(
    compute_supported_likelihoods, 0, merge=merge_maxima, start=-math.inf
)
DIRECT_SUMS = _make_direct_specs(compute_direct_sum_terms, 1, width=2)
DIRECT_POSTERIOR = _make_direct_specs(compute_direct_posterior, 2)
DIRECT_GAIN = _make_direct_specs(compute_direct_gain_terms, 2)
JOINT = _make_specs(compute_joint_terms)
MAP_HYPOTHESIS = _make_specs(
    compute_hypothesis_scores, width=3, merge=_merge_argmax, start=-math.inf
)
RELATIVE_EVIDENCE = _make_specs(compute_relative_evidence_terms, width=2, parameters=2)
POSTERIOR = _make_specs(compute_posterior, parameters=3)
GAIN = _make_specs(compute_gain_terms, parameters=2)
