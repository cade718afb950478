"""Measures of single one-dimensional distributions by quadrature or summation, in nats."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..common.spec import DistributionSpec
from .densities import Density, make_densities
from .integrands import CROSS_ENTROPY, GENERALIZED_KL, JENSEN_SHANNON, LOG_RATIO, MASS, Integrand
from .quadrature import ACCURACY, IntegrationResult, compute_error_scale, integrate_interval
from .summation import get_pmf_table, sum_entropy_directly, sum_over_integers, sum_over_tables

_NEGLIGIBLE = 1e-15  # in nats; a smaller divergence is rounding noise in the log densities
_UNRESOLVED_TAIL = "a tail cannot be extrapolated far enough, or SciPy's density is NaN"


class AccuracyError(ValueError):
    """A measure cannot be computed to the documented accuracy."""


def _make_accuracy_error(problem: str) -> AccuracyError:
    return AccuracyError(
        f"an accuracy of {ACCURACY:g} cannot be reached: {problem}. For an estimate with a "
        "standard error, use infobits.monte_carlo_kl, or infobits.estimate on samples"
    )


@contextlib.contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore SciPy's warnings at the extreme arguments used here, whose results are validated."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def _integrate_support(integrand: Integrand, densities: Sequence[Density]) -> IntegrationResult:
    supports = [x.support for x in (densities if integrand.uses_both_supports else densities[:1])]
    low, high = min(x[0] for x in supports), max(x[1] for x in supports)
    is_discrete = densities[0].components[0].is_discrete
    integrate = sum_over_integers if is_discrete else integrate_interval
    return integrate(integrand, densities, low, high)


def _compute_validated(integrand: Integrand, densities: Sequence[Density]) -> float:
    """Return the integral, or raise unless its error and the densities' masses are in tolerance."""
    (value, *masses), error = _integrate_support(integrand, densities)
    # Only a second density can make a measure infinite, and only if both are resolved.
    is_infinite = value == math.inf and error == 0 and len(densities) > 1
    if is_infinite and all(
        abs(_integrate_support(MASS, [x]).totals[0] - 1) < 1e-3 for x in densities
    ):
        return math.inf
    if not math.isfinite(value + error):
        raise _make_accuracy_error(_UNRESOLVED_TAIL)
    mass_error = max(abs(mass - 1) for mass in masses)
    mass_scale = 1 if integrand.uses_both_supports else min(max(abs(value), 0.1), 1)
    if not mass_error <= ACCURACY * mass_scale:
        raise _make_accuracy_error(f"the mass of a density differs from 1 by {mass_error:.1e}")
    if (
        error > ACCURACY * compute_error_scale(integrand, value)
        and abs(value) + error > _NEGLIGIBLE
    ):
        raise _make_accuracy_error(f"the result, {value:.6g} nats, has an error of {error:.1e}")
    return float(value)


def _align_densities(specs: Sequence[DistributionSpec]) -> list[Density] | None:
    """Return the densities on one axis, or None for lattices that share no point."""
    p, q = specs[0], specs[-1]
    if not p.is_discrete:
        return make_densities(*specs, origin=float(p.loc) if abs(p.loc) > 1024 * p.scale else 0.0)
    shift = np.rint(q.loc - p.loc)
    if abs(q.loc - p.loc - shift) > 4e-16 * max(abs(p.loc), abs(q.loc)):
        return None
    return make_densities(*[replace(p, loc=0 * shift), replace(q, loc=shift)][: len(specs)])


def _compute_measure(
    integrand: Integrand, specs: Sequence[DistributionSpec], disjoint_value: float
) -> float:
    with suppress_warnings():
        if specs[0].is_discrete and any(map(get_pmf_table, specs)):
            if math.isnan(value := sum_over_tables(integrand, specs)):
                raise _make_accuracy_error(_UNRESOLVED_TAIL)
            return value
        is_discrete_entropy = len(specs) == 1 and specs[0].is_discrete and specs[0].family
        if is_discrete_entropy and (entropy := sum_entropy_directly(specs[0])) is not None:
            return entropy
        densities = _align_densities(specs)
        if densities is None:
            return disjoint_value
        if disjoint_value == math.inf and not densities[-1].covers_support(densities[0]):
            return math.inf
        if integrand is GENERALIZED_KL:
            # The log ratio needs only p's mass to be resolved, but cancels when p is close to q.
            with contextlib.suppress(AccuracyError):
                if (value := _compute_validated(LOG_RATIO, densities)) > LOG_RATIO.floor:
                    return value
        return _compute_validated(integrand, densities)


def compute_cross_entropy(*specs: DistributionSpec) -> float:
    """Return the cross-entropy of two distributions, or the entropy of one."""
    return _compute_measure(CROSS_ENTROPY, specs, math.inf) + 0.0


def compute_kl_divergence(p: DistributionSpec, q: DistributionSpec) -> float:
    """Return KL(p‖q)."""
    return max(_compute_measure(GENERALIZED_KL, (p, q), math.inf), 0.0)


def compute_js_divergence(p: DistributionSpec, q: DistributionSpec) -> float:
    """Return the Jensen-Shannon divergence."""
    return min(max(_compute_measure(JENSEN_SHANNON, (p, q), math.log(2)), 0.0), math.log(2))
