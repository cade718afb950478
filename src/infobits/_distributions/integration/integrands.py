"""The integrands of the measures, in nats, from log densities and the log of a Jacobian."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.elementwise import apply_elementwise
from ..._kernels.distributions.bregman import compute_exp_bregman
from .densities import LogDensityValues

_LOG_NEGLIGIBLE = -100.0

type _Logs = Sequence[LogDensityValues]


class Integrand(NamedTuple):
    """`term(logs, log_jacobian)`, and the tolerance of its integral."""

    term: Callable[[_Logs, np.ndarray], np.ndarray]
    uses_both_supports: bool
    """Whether it extends over q's support too. Such a term is of second order in p − q."""
    floor: float = 0.0
    """The size below which the error need only be small in absolute terms."""


def _multiply_by_density(
    p: LogDensityValues, q: LogDensityValues, jacobian: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    """Return p·e^jacobian·factor, for a factor that is −ln q wherever that overflows."""
    is_q_zero = q.value == -np.inf
    exponent = p.value + np.where(is_q_zero, q.log_magnitude, np.log(np.abs(factor)))
    # Two exponential tails that agree to within rounding are taken to cancel.
    is_finite = q.log_magnitude < np.inf
    exponent[is_q_zero & is_finite & (np.abs(exponent) < 1e-9 * q.log_magnitude)] = 0.0
    # Where q has underflowed for an unknown reason, the term is unknown unless p is negligible.
    is_unknown = is_q_zero & np.isnan(q.log_magnitude)
    is_negligible = (p.value == -np.inf) | (is_unknown & (p.value + jacobian < _LOG_NEGLIGIBLE))
    return np.where(is_negligible, 0.0, np.copysign(np.exp(exponent + jacobian), factor))


def _compute_cross_entropy_term(logs: _Logs, jacobian: np.ndarray) -> np.ndarray:
    return _multiply_by_density(logs[0], logs[-1], jacobian, -logs[-1].value)


def _compute_log_ratio_term(logs: _Logs, jacobian: np.ndarray) -> np.ndarray:
    p, q = logs
    return _multiply_by_density(p, q, jacobian, p.value - q.value)


def _compute_generalized_kl_term(logs: _Logs, jacobian: np.ndarray) -> np.ndarray:
    """Return p·ln(p/q) − p + q, which is never negative."""
    p, q = logs
    log = q.value - p.value
    mass_p, mass_q = np.exp(p.value + jacobian), np.exp(q.value + jacobian)
    close = mass_p * apply_elementwise(compute_exp_bregman, [log])
    far = _compute_log_ratio_term(logs, jacobian) - mass_p + mass_q
    return np.where(np.abs(log) < 1, close, far)


def _compute_jensen_shannon_term(logs: _Logs, jacobian: np.ndarray) -> np.ndarray:
    p, q = logs
    larger = np.maximum(p.value, q.value)
    distance = np.minimum(np.abs(p.value - q.value), 800.0)
    r, s = np.exp(-distance), np.tanh(distance / 2)
    close = (1 + r) / 4 * (s * distance + np.log1p(-s * s))
    far = ((1 + r) * (math.log(2) - np.log1p(r)) - r * distance) / 2
    terms = np.exp(larger + jacobian) * np.where(distance < 1, close, far)
    return np.where(larger == -np.inf, 0, terms)


MASS = Integrand(lambda logs, jacobian: np.exp(logs[0].value + jacobian), False, floor=1.0)
CROSS_ENTROPY = Integrand(_compute_cross_entropy_term, uses_both_supports=False, floor=1.0)
"""With one density, it is the entropy."""
LOG_RATIO = Integrand(_compute_log_ratio_term, uses_both_supports=False, floor=1e-3)
GENERALIZED_KL = Integrand(_compute_generalized_kl_term, uses_both_supports=True)
JENSEN_SHANNON = Integrand(_compute_jensen_shannon_term, uses_both_supports=True)
