"""Log densities of standard members, replacing SciPy's where those cancel or underflow."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from ..._compat.scipy import evaluate_standard
from ..._core.elementwise import apply_elementwise
from ..._kernels.distributions.closed_form_kl import KL_BY_FAMILY
from .special import LN_2PI, compute_log1mexp, compute_stirling_remainder

type LogDensity = Callable[..., np.ndarray]
"""A function of the points and the shapes, which broadcast. It may set NumPy's error flags."""

SLOW_FAMILIES = {"kstwo", "levy_stable", "studentized_range"}
"""Families for which SciPy takes milliseconds for each value of the density."""

_LARGE_SHAPE = 1000  # from here on, terms of size shape·ln(shape) cancel in SciPy's log densities
_LN2 = math.log(2)


def _compute_saddle_point_logpmf(k: Any, mean: Any) -> np.ndarray:
    """Return the Poisson log pmf at a real k > 0, without cancellation (Loader, 2000)."""
    deviance = apply_elementwise(KL_BY_FAMILY["poisson"], [k, 0, mean, 0])
    return -deviance - compute_stirling_remainder(k) - np.log(k)


def compute_poisson_logpmf(k: np.ndarray, mean: Any) -> np.ndarray:
    """Return the Poisson log pmf, accurately for any mean."""
    return np.where(k > 0, _compute_saddle_point_logpmf(k, mean), np.where(k == 0, -mean, -np.inf))


def _refine_at_large_shapes(family: Any, compute_accurate: LogDensity) -> LogDensity:
    """Use SciPy's log density, except at large shapes where `compute_accurate` is finite."""
    method = "logpmf" if isinstance(family, stats.rv_discrete) else "logpdf"

    def compute_log_density(x: np.ndarray, *shapes: Any) -> np.ndarray:
        logs = evaluate_standard(family, method, x, *shapes)
        if max(map(np.max, shapes)) < _LARGE_SHAPE:
            return logs
        accurate = compute_accurate(x, *shapes)
        return np.where(np.isfinite(accurate), accurate, logs)

    return compute_log_density


def _compute_loggamma_logpdf(y: np.ndarray, a: Any) -> np.ndarray:
    """Return the log density of ln Y at Y = y, for Y ~ gamma(a); NaN where y nearly underflows."""
    return np.where(y > 1e-300, _compute_saddle_point_logpmf(a, y) + np.log(a), np.nan)


def _compute_binom_logpmf(k: Any, failure_count: Any, p: Any) -> np.ndarray:
    """Return the binomial log pmf as a ratio of three Poisson terms, or NaN at the extremes."""
    n = k + failure_count
    logs = _compute_saddle_point_logpmf(k, n * p) + compute_stirling_remainder(n) + np.log(n)
    return logs + _compute_saddle_point_logpmf(failure_count, n * (1 - p))


def _compute_hypergeom_logpmf(k: np.ndarray, total: Any, row: Any, column: Any) -> np.ndarray:
    """Condition the Poisson cells of a two-by-two table on its margins."""
    margins = np.array([row, total - row, column, total - column])
    cells = k, row - k, column - k, total - row - column + k
    means = (a * b / total for a in margins[:2] for b in margins[2:])
    logs = sum(map(compute_poisson_logpmf, cells, means, strict=True))
    return (
        logs + compute_poisson_logpmf(total, total) - compute_poisson_logpmf(margins, margins).sum()
    )


def _compute_logit_beta_logpdf(log_odds: np.ndarray, a: Any, b: Any) -> np.ndarray:
    """Return the log density of logit(Y), for Y ~ beta(a, b), as a ratio of three gamma terms."""
    total, log_y, log_complement = a + b, special.log_expit(log_odds), special.log_expit(-log_odds)
    direct = a * log_y + b * log_complement - special.betaln(a, b)
    if np.max(total) < _LARGE_SHAPE:
        return direct
    accurate = _compute_loggamma_logpdf(total * special.expit(log_odds), a)
    accurate += _compute_loggamma_logpdf(total * special.expit(-log_odds), b)
    accurate += compute_stirling_remainder(total)
    return np.where(np.abs(log_odds) < 600, accurate, direct)


def _compute_betaprime_logpdf(x: np.ndarray, a: Any, b: Any, scale: Any = 1.0) -> np.ndarray:
    return _compute_logit_beta_logpdf(np.log(x / scale), a, b) - np.log(x)


def _compute_beta_logpdf(x: np.ndarray, a: Any, b: Any) -> np.ndarray:
    return _compute_logit_beta_logpdf(special.logit(x), a, b) - np.log(x) - np.log1p(-x)


def _compute_skew_t_logpdf(x: np.ndarray, a: Any, b: Any) -> np.ndarray:
    root = np.sqrt(a + b)
    logs = _compute_logit_beta_logpdf(2 * np.arcsinh(x / root), a, b)
    return logs + _LN2 - np.log(np.hypot(root, x))


def _compute_t_logpdf(x: np.ndarray, df: Any) -> np.ndarray:
    if np.max(df) == np.inf:
        return stats.t.logpdf(x, df)
    constant = np.log(special.poch(df / 2, 0.5)) - np.log(df * np.pi) / 2
    return constant - (df + 1) / 2 * np.log1p(x * x / df)


def _compute_lognorm_logpdf(x: np.ndarray, s: Any) -> np.ndarray:
    log_x = np.log(x)
    return np.where(x <= 0, -np.inf, -np.square(log_x / s) / 2 - log_x - (np.log(s) + LN_2PI / 2))


def _compute_foldnorm_logpdf(x: np.ndarray, c: Any) -> np.ndarray:
    return np.where(x < 0, -np.inf, np.log1p(np.exp(-2 * c * x)) - ((x - c) ** 2 + LN_2PI) / 2)


def _compute_ncx2_logpdf(x: np.ndarray, df: Any, nc: Any) -> np.ndarray:
    logs = stats.ncx2.logpdf(x, df, nc)
    if np.max(df) < 100:  # above this, the Bessel function in SciPy's logpdf can underflow
        return logs
    return np.where(logs > -np.inf, logs, np.log(stats.ncx2.pdf(x, df, nc)))


def _compute_rice_logpdf(x: np.ndarray, b: Any) -> np.ndarray:
    return np.where(x < 0, -np.inf, np.log(x * special.i0e(x * b)) - (x - b) ** 2 / 2)


def _compute_boltzmann_logpmf(k: np.ndarray, rate: Any, count: Any = np.inf) -> np.ndarray:
    logs = compute_log1mexp(rate) - compute_log1mexp(rate * count) - rate * k
    return np.where((k >= 0) & (k < count), logs, -np.inf)


def _compute_dlaplace_logpmf(k: np.ndarray, a: Any) -> np.ndarray:
    return compute_log1mexp(a) - np.log1p(np.exp(-a)) - a * np.abs(k)


_LARGE_SHAPE_LOG_DENSITIES: dict[str, LogDensity] = {
    "beta": _compute_beta_logpdf,
    "betaprime": _compute_betaprime_logpdf,
    "binom": lambda k, n, p: _compute_binom_logpmf(k, n - k, p),
    "chi": lambda x, df: _compute_loggamma_logpdf(x * x / 2, df / 2) + np.log(2 / x),
    "chi2": lambda x, df: _compute_loggamma_logpdf(x / 2, df / 2) - np.log(x),
    "dgamma": lambda x, a: _compute_loggamma_logpdf(np.abs(x), a) - np.log(2 * np.abs(x)),
    "erlang": lambda x, a: _compute_loggamma_logpdf(x, a) - np.log(x),
    "f": lambda x, m, n: _compute_betaprime_logpdf(x, m / 2, n / 2, n / m),
    "gamma": lambda x, a: _compute_loggamma_logpdf(x, a) - np.log(x),
    "gengamma": lambda x, a, c: _compute_loggamma_logpdf(x**c, a) + np.log(np.abs(c)) - np.log(x),
    "hypergeom": _compute_hypergeom_logpmf,
    "invgamma": lambda x, a: _compute_loggamma_logpdf(1 / x, a) - np.log(x),
    "loggamma": lambda x, c: _compute_loggamma_logpdf(np.exp(x), c),
    "nakagami": lambda x, nu: _compute_loggamma_logpdf(nu * x * x, nu) + np.log(2 / x),
    "nbinom": lambda k, n, p: _compute_binom_logpmf(n, k, p) - np.log1p(k / n),
    "rdist": lambda x, c: _compute_beta_logpdf((x + 1) / 2, c / 2, c / 2) - _LN2,
}

_LOG_DENSITIES: dict[str | None, LogDensity] = {
    **{
        name: _refine_at_large_shapes(getattr(stats, name), function)
        for name, function in _LARGE_SHAPE_LOG_DENSITIES.items()
    },
    "foldnorm": _compute_foldnorm_logpdf,
    "invweibull": lambda x, c: np.where(x <= 0, -np.inf, np.log(c) - (c + 1) * np.log(x) - x**-c),
    "jf_skew_t": _compute_skew_t_logpdf,
    "laplace": lambda x: -np.abs(x) - _LN2,
    "lognorm": _compute_lognorm_logpdf,
    "moyal": lambda x: -(x + np.exp(-x) + LN_2PI) / 2,
    "ncx2": _compute_ncx2_logpdf,
    "rice": _compute_rice_logpdf,
    "t": _compute_t_logpdf,
    # Discrete families.
    "boltzmann": _compute_boltzmann_logpmf,
    "dlaplace": _compute_dlaplace_logpmf,
    "planck": _compute_boltzmann_logpmf,
    "poisson": compute_poisson_logpmf,
}


def get_standard_log_density(generator: Any, family: str | None) -> LogDensity:
    """Return the log density of a classic family for loc 0, scale 1 and valid shapes."""
    if family in _LOG_DENSITIES:
        return _LOG_DENSITIES[family]
    method = "logpmf" if isinstance(generator, stats.rv_discrete) else "logpdf"
    return functools.partial(evaluate_standard, generator, method)
