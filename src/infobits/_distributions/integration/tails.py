"""Extrapolate a log density beyond the range in which floats can represent it.

Towards an endpoint of the support, let u be log₂ of the distance from 0 (an infinite endpoint) or
of the reciprocal distance from the endpoint (a finite one). A log density then approaches one of a
few asymptotic models. Each is fitted twice, to different points, which gives an error estimate.
"""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps steps past the last point to the log density ℓ, and to ln(−ℓ) wherever ℓ overflows."""

_FIT_POINT_COUNT = 8
_LOG_UNDERFLOW = -760.0  # the logarithm of any positive float exceeds this
LOG_MIN_NORMAL = -650.0  # above this, a density computed as a float has full precision
_MIN_ASYMPTOTIC_OCTAVES = 2.5  # between the bulk and an underflow, for a tail to be asymptotic
_PROBE_STEPS = 4.0 ** np.arange(12)


def _estimate_noise(logs: np.ndarray, rounding: float) -> float:
    return 4e-15 * (np.abs(logs[-4:]).max() + 1) + rounding * abs(logs[-1] - logs[-2])


def _fit_geometric(logs: np.ndarray, step: float, rounding: float) -> Curve:
    """Fit a + b·u + c·2^(k·u), a parabola as k → 0, whose second differences are geometric."""
    first, second, third, last = logs[-4:].tolist()
    slope = last - third
    curvature, previous_curvature = slope - (third - second), (third - second) - (second - first)
    is_curved = abs(curvature) > _estimate_noise(logs, rounding)
    growth = max(curvature / previous_curvature, 0.0) if is_curved and previous_curvature else 0.0
    if growth > 1 and curvature > -1e-5 * abs(slope) * bool(rounding):
        growth = 0.0  # no density grows ever faster, and so small a curvature is rounding error
    rate = math.log(growth) if growth else -math.inf

    def evaluate_curve(n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        line = last + n * slope
        if not growth:
            return line, line
        if abs(rate) < 1e-8:
            return line + curvature * n * (n + 1) / 2, line
        factor = growth / (growth - 1)
        log_magnitude = np.log(-curvature * factor * factor) + n * rate
        logs = line + curvature * factor * (factor * np.expm1(n * rate) - n)
        return np.where(log_magnitude > 600, -np.exp(log_magnitude), logs), log_magnitude

    return evaluate_curve


def _fit_double_exponential(logs: np.ndarray, step: float, rounding: float) -> Curve:
    """Fit −exp of the geometric model, as in the short tail of a Gumbel distribution."""
    inner = _fit_geometric(-np.log(-logs), step, rounding)

    def evaluate_curve(n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_magnitude = -inner(n)[0]
        return -np.exp(log_magnitude), log_magnitude

    return evaluate_curve


def _make_series_model(*powers: float) -> Callable[[np.ndarray, float, float], Curve]:
    """Return a model that combines ln z and these descending `powers` of z."""

    def fit_series(logs: np.ndarray, step: float, rounding: float) -> Curve:
        def evaluate_basis(n: np.ndarray) -> np.ndarray:
            return np.column_stack([*(np.exp2(n * step * power) for power in powers), n])

        count = len(powers) + 1
        weights = np.linalg.solve(evaluate_basis(np.arange(1.0 - count, 1)), logs[-count:])

        def evaluate_curve(n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_magnitude = np.log(-weights[0]) + n * step * powers[0] * math.log(2)
            logs = evaluate_basis(n) @ weights
            return np.where(log_magnitude > 600, -np.exp(log_magnitude), logs), log_magnitude

        return evaluate_curve

    return fit_series


_TAIL_MODELS = (
    _fit_geometric,
    _fit_double_exponential,
    _make_series_model(1, 0, -1, -2, -3),
    _make_series_model(2, 1, 0, -1, -2),
    _make_series_model(1, 0.5, 0, -0.5, -1),
)


class Tail(NamedTuple):
    """The log density from u = `start` on. `curves` are the best fit and a control fit."""

    start: float
    last: float
    step: float
    curves: tuple[Curve, Curve]
    residual: float
    """The control fit's error at the last point, relative to the slope there."""

    def evaluate_log(self, u: np.ndarray, tail_fit_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return ℓ and ln(−ℓ) from one fit. The control fit ends two steps earlier."""
        return self.curves[tail_fit_index]((u - self.last) / self.step + 2 * tail_fit_index)


def _find_reliable_limit(
    log_density: Callable[[np.ndarray], np.ndarray], min_u: float, max_u: float
) -> tuple[float, float]:
    """Return the largest u at which `log_density` is accurate, and its last finite value."""
    low, high, floor, final_log = min_u, max_u, -math.inf, math.nan
    for _ in range(12):
        grid = np.linspace(low, high, 33)
        logs = log_density(grid)
        is_reliable = np.isfinite(logs) & (logs > floor)
        if is_reliable.all():
            return high, logs[-1]
        k = max(int(is_reliable.argmin()), 1)
        low, high = grid[k - 1], grid[k]
        if high - low < (low - min_u) / 100:
            if floor == LOG_MIN_NORMAL or not _LOG_UNDERFLOW < logs[k - 1] <= LOG_MIN_NORMAL:
                return low, logs[k - 1] if math.isnan(final_log) else final_log
            low, floor, final_log = min_u, LOG_MIN_NORMAL, logs[k - 1]
    return low, final_log


def _fit_best_model(
    log_density: Callable[[np.ndarray], np.ndarray],
    last: float,
    step: float,
    rounding: float,
    is_truncated: bool,
) -> Tail | None:
    """Fit points up to `last`, where the density stops being representable if `is_truncated`."""
    logs = log_density(last - step * np.arange(_FIT_POINT_COUNT - 1, -1, -1))
    if not (step > 0 and np.isfinite(logs[-6:]).all()):
        return None
    slope = logs[-1] - logs[-2]
    # Where the distance is rounded, the fit is more accurate than SciPy between the last points.
    start = last - 2 * step if rounding and abs(slope) < 1000 else last
    best, min_residual = None, math.inf
    for model in _TAIL_MODELS if is_truncated else _TAIL_MODELS[:1]:
        with contextlib.suppress(np.linalg.LinAlgError):
            curves = model(logs, step, rounding), model(logs[:-2], step, rounding)
            residual = abs(curves[1](np.array([2.0]))[0][0] - logs[-1])
            # A density that decays until it underflows must not be extrapolated to rise again.
            if residual < min_residual and not (
                is_truncated and slope < 0 and (curves[0](_PROBE_STEPS)[0] > logs[-1]).any()
            ):
                best = Tail(start, last, step, curves, residual / (1 + abs(slope)))
                min_residual = residual
        if min_residual < 100 * _estimate_noise(logs, rounding):
            break
    return best


def _make_linear_control(tail: Tail) -> Tail:
    """Replace the control fit by a tangent, so that no divergence rests on the extrapolation."""
    previous, last = tail.curves[0](np.array([-1.0, 0.0]))[0]
    tangent = _fit_geometric(last + (last - previous) * np.arange(-5.0, -1.0), tail.step, 1e-9)
    return tail._replace(curves=(tail.curves[0], tangent))


def fit_tail(
    log_density: Callable[[np.ndarray], np.ndarray],
    min_u: float,
    max_u: float,
    rounding: float,
    has_full_support: bool,
) -> Tail | None:
    """Fit the tail of `log_density(u)`, evaluating it between `min_u` and `max_u`.

    `rounding` is the relative error of the distance at `max_u`. Without `has_full_support`, a
    sudden drop to 0 is taken to be exact, and there is no tail.
    """
    last, final_log = _find_reliable_limit(log_density, min_u, max_u)
    if last == max_u:
        return _fit_best_model(log_density, last, 3.0 if rounding else 8.0, rounding, False)
    if not (has_full_support or final_log < -300):
        return None
    best = None
    for fraction in (1.0, 0.7, 0.45):  # some densities lose precision well before they underflow
        extent = (last - min_u) * fraction
        tail = _fit_best_model(log_density, min_u + extent, extent / 24, rounding, True)
        if tail and (best is None or tail.residual < best.residual / 100):
            best = tail
        if best and best.residual < 1e-6:
            break
    if best and best.last - min_u < _MIN_ASYMPTOTIC_OCTAVES:
        return _make_linear_control(best)
    return best
