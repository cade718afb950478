"""Closed-form entropies of one-dimensional SciPy families, in nats.

Many families are monotone transforms of a gamma or a beta variable, so their entropy is that of
its logarithm or logit plus a mean log Jacobian. Those two are computed without cancellation.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from scipy.special import digamma

from .._measures.pointwise import binary_entropy
from .common.circular import compute_vonmises_entropy
from .common.spec import DistributionSpec
from .common.special import (
    LN_2PI,
    compute_log1mexp,
    compute_loggamma_entropy,
    compute_remainder_derivative,
    compute_stirling_remainder,
    evaluate_polynomial,
)
from .dirichlet import compute_dirichlet_entropy

_LN2 = math.log(2)
_NORMAL = (LN_2PI + 1) / 2


def _compute_gengamma_entropy(a: Any, power: Any = 1.0) -> Any:
    """Return the entropy of X, where X^power is gamma(a)."""
    digamma_terms = (1 / power - a) * compute_remainder_derivative(a) + np.log(a) / power
    return compute_stirling_remainder(a) + digamma_terms - np.log(np.abs(power))


def _compute_chi_entropy(df: Any) -> Any:
    return _compute_gengamma_entropy(df / 2, 2.0) + _LN2 / 2


def _compute_weibull_entropy(c: Any) -> Any:
    return 1 + np.euler_gamma * (1 - 1 / c) - np.log(np.abs(c))


def _compute_logit_beta_entropy(a: Any, b: Any) -> Any:
    first, second, total = compute_loggamma_entropy(np.array(np.broadcast_arrays(a, b, a + b)))
    return first + second - total


def _compute_betaprime_entropy(a: Any, b: Any, power: Any = 1.0) -> Any:
    """Return the entropy of X, where X^power is betaprime(a, b)."""
    return _compute_logit_beta_entropy(a, b) + (digamma(a) - digamma(b)) / power - np.log(power)


def _compute_beta_entropy(a: Any, b: Any) -> Any:
    return compute_dirichlet_entropy(np.stack(np.broadcast_arrays(a, b), axis=-1))


def _compute_t_entropy(df: Any) -> Any:
    finite = _compute_betaprime_entropy(0.5, df / 2, 2.0) + np.log(df) / 2 + _LN2
    return np.where(df < np.inf, finite, _NORMAL)


def _compute_skew_t_entropy(a: Any, b: Any) -> Any:
    log_jacobian = np.log((a + b) / 16) / 2 + digamma(a + b) - (digamma(a) + digamma(b)) / 2
    return _compute_logit_beta_entropy(a, b) + log_jacobian


def _compute_pearson3_entropy(skew: Any) -> Any:
    exact = _compute_gengamma_entropy(4 / skew**2) + np.log(np.abs(skew) / 2)
    return np.where(np.abs(skew) < 1e-8, _NORMAL, exact)


def _compute_scaled_exp1(x: Any) -> Any:
    """Return e^x·E₁(x), from its asymptotic series where the factors leave the float range."""
    series = evaluate_polynomial(-1 / x, [math.factorial(k) for k in range(10)]) / x
    return np.where(x < 500, np.exp(x) * special.exp1(x), series)


def _compute_invgauss_entropy(mu: Any) -> Any:
    return _NORMAL + 1.5 * (np.log(mu) - _compute_scaled_exp1(2 / mu))


def _compute_truncated_exponential_entropy(rate: Any) -> Any:
    """Return the entropy of the density proportional to e^(−rate·x) on [0, 1]."""
    return np.log(special.exprel(-np.abs(rate))) + 1 - 1 / special.exprel(np.abs(rate))


def _compute_truncpareto_entropy(b: Any, c: Any) -> Any:
    width = np.log(c)
    rate = b * width
    series = 0.5 - rate * evaluate_polynomial(rate**2, [1 / 12, -1 / 720, 1 / 30240])
    mean = np.where(np.abs(rate) < 0.03, series, 1 / rate - 1 / np.expm1(rate))
    return _compute_truncated_exponential_entropy(rate) + np.log(width) + width * mean


def _compute_truncnorm_entropy(a: Any, b: Any) -> Any:
    """Return NaN where the interval holds so little mass that the formula cancels."""
    mass = special.ndtr(b) - special.ndtr(a)
    low, high = (np.nan_to_num(x * np.exp(-(x * x + LN_2PI) / 2)) for x in (a, b))
    return np.where(mass > 0.01, _NORMAL + np.log(mass) + (low - high) / (2 * mass), np.nan)


def _compute_loguniform_entropy(a: Any, b: Any) -> Any:
    width = np.where(b < 2 * a, np.log1p((b - a) / a), np.log(b) - np.log(a))
    return np.log(a) + width / 2 + np.log(width)


def _compute_bernoulli_entropy(p: Any, n: Any = 1) -> Any:
    return np.where(n == 1, binary_entropy(p, base="e"), np.nan)


_ENTROPIES: dict[str | None, Callable[..., Any]] = {
    "anglit": lambda: 1 - _LN2,
    "arcsine": lambda: math.log(math.pi / 4),
    "beta": _compute_beta_entropy,
    "betaprime": _compute_betaprime_entropy,
    "bradford": lambda c: np.log1p(c) / 2 + np.log(np.log1p(c) / c),
    "burr": lambda c, d: _compute_betaprime_entropy(d, 1.0, c),
    "burr12": lambda c, d: _compute_betaprime_entropy(1.0, d, c),
    "cauchy": lambda: LN_2PI + _LN2,
    "chi": _compute_chi_entropy,
    "chi2": lambda df: _compute_gengamma_entropy(df / 2) + _LN2,
    "cosine": lambda: LN_2PI + _LN2 - 1,
    "dgamma": lambda a: _compute_gengamma_entropy(a) + _LN2,
    "dweibull": lambda c: _compute_weibull_entropy(c) + _LN2,
    "erlang": _compute_gengamma_entropy,
    "expon": lambda: 1.0,
    "f": lambda m, n: _compute_betaprime_entropy(m / 2, n / 2) + np.log(n / m),
    "fisk": lambda c: 2 - np.log(c),
    "gamma": _compute_gengamma_entropy,
    "genextreme": lambda c: 1 + np.euler_gamma * (1 - c),
    "gengamma": _compute_gengamma_entropy,
    "genhalflogistic": lambda c: 2 - (2 * c + 1) * _LN2,
    "genlogistic": lambda c: _compute_logit_beta_entropy(c, 1.0),
    "gennorm": lambda beta: 1 / beta + special.gammaln(1 + 1 / beta) + _LN2,
    "genpareto": lambda c: 1 + c,
    "gibrat": lambda: _NORMAL,
    "gompertz": lambda c: 1 - np.log(c) - _compute_scaled_exp1(c),
    "gumbel_l": lambda: 1 + np.euler_gamma,
    "gumbel_r": lambda: 1 + np.euler_gamma,
    "halfcauchy": lambda: LN_2PI,
    "halfgennorm": lambda beta: 1 / beta + special.gammaln(1 + 1 / beta),
    "halflogistic": lambda: 2 - _LN2,
    "halfnorm": lambda: _NORMAL - _LN2,
    "hypsecant": lambda: LN_2PI,
    "invgamma": lambda a: _compute_gengamma_entropy(a, -1.0),
    "invgauss": _compute_invgauss_entropy,
    "invweibull": lambda c: _compute_weibull_entropy(-c),
    "jf_skew_t": _compute_skew_t_entropy,
    "kappa3": lambda a: _compute_betaprime_entropy(1 / a, 1.0, a) + np.log(a) / a,
    "laplace": lambda: 1 + _LN2,
    "laplace_asymmetric": lambda kappa: 1 + np.log(kappa + 1 / kappa),
    "loggamma": compute_loggamma_entropy,
    "logistic": lambda: 2.0,
    "loglaplace": lambda c: 1 + _LN2 - np.log(c),
    "lognorm": lambda s: _NORMAL + np.log(s),
    "loguniform": _compute_loguniform_entropy,
    "lomax": lambda c: 1 + 1 / c - np.log(c),
    "maxwell": lambda: _NORMAL + np.euler_gamma - 1,
    "mielke": lambda k, s: _compute_betaprime_entropy(k / s, 1.0, s),
    "nakagami": lambda nu: _compute_gengamma_entropy(nu, 2.0) - np.log(nu) / 2,
    "norm": lambda: _NORMAL,
    "pareto": lambda b: 1 + 1 / b - np.log(b),
    "pearson3": _compute_pearson3_entropy,
    "powerlaw": lambda a: 1 - 1 / a - np.log(a),
    "rayleigh": lambda: 1 + (np.euler_gamma - _LN2) / 2,
    "rdist": lambda c: _compute_beta_entropy(c / 2, c / 2) + _LN2,
    "reciprocal": _compute_loguniform_entropy,
    "semicircular": lambda: math.log(math.pi) - 0.5,
    "t": _compute_t_entropy,
    "trapezoid": lambda c, d: (1 - d + c) / (1 + d - c) / 2 + np.log((1 + d - c) / 2),
    "triang": lambda _: 0.5 - _LN2,
    "truncexpon": lambda b: _compute_truncated_exponential_entropy(b) + np.log(b),
    "truncnorm": _compute_truncnorm_entropy,
    "truncpareto": _compute_truncpareto_entropy,
    "uniform": lambda: 0.0,
    "vonmises": compute_vonmises_entropy,
    "vonmises_line": compute_vonmises_entropy,
    "wald": lambda: _compute_invgauss_entropy(1.0),
    "weibull_max": _compute_weibull_entropy,
    "weibull_min": _compute_weibull_entropy,
    "wrapcauchy": lambda c: LN_2PI + np.log1p(-c) + np.log1p(c),
    # Discrete families.
    "bernoulli": _compute_bernoulli_entropy,
    "binom": lambda n, p: _compute_bernoulli_entropy(p, n),
    "dlaplace": lambda a: a / np.sinh(a) + np.log1p(np.exp(-a)) - compute_log1mexp(a),
    "geom": lambda p: _compute_bernoulli_entropy(p) / p,
    "nbinom": lambda n, p: _compute_bernoulli_entropy(p, n) / p,
    "planck": lambda rate: 1 / special.exprel(rate) - compute_log1mexp(rate),
    "randint": lambda low, high: np.log(high - low),
}
"""The entropy of each family's standard member, from its shapes; NaN where there is no formula."""


def compute_entropy(p: DistributionSpec, unit: float = 1.0) -> np.ndarray | None:
    """Return the entropies of a valid batch divided by `unit` nats, or None without a formula."""
    if p.family not in _ENTROPIES:
        return None
    # Arithmetic on a scalar is ten times as fast as on an array of one element.
    shapes = [x.flat[0] if x.size == 1 else x for x in p.shapes]
    with np.errstate(all="ignore"):
        nats = _ENTROPIES[p.family](*shapes) + np.log(p.scale)
    return np.divide(nats, unit, out=np.empty(p.batch_shape))
