"""Find the members of one family with the minimum cross-entropy against a sample."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from ..._compat.scipy import get_standard_support
from ..common.spec import get_builtin_name
from .likelihood import compute_log_likelihoods
from .parameterizations import Parameterization, iter_parameterizations
from .samples import WeightedSample

type CostFunction = Callable[[np.ndarray], np.ndarray]
"""Maps rows of coordinates to costs. One call for many rows amortizes SciPy's overhead."""

_MAX_COST = 1e30
_HESSIAN_STEP = 3e-4
_MAX_NEWTON_STEPS, _MAX_NEWTON_STEP_LENGTH = 50, 1.5
_LIMIT_COORDINATE = 8  # beyond this, a family is near a limiting form, where the cost is flat
_LIMIT_TOLERANCE = 1e-6  # in nats; the bound on the shapes costs about as much
_RESTART_COUNT = 8
_MAX_EVOLUTIONS, _MAX_GENERATIONS = 3, 30  # the generations are for each coordinate
_MIN_EVOLUTION_GAIN = 1e-3  # in nats
_BACKTRACKING_FRACTIONS = np.array([[0.5], [0.2], [0.05], [0.01]])
_MAX_NEGLIGIBLE_RESOLUTION = 0.01  # relative to the spread
_MAX_TIED_FRACTION = 0.1  # a density would collapse onto a more frequent value
_MAX_ROUNDING_EFFECT = 1e-5  # in nats per value


@functools.cache
def _make_stencil(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offsets for a gradient and a Hessian, and the indices of the upper triangle."""
    axes, (rows, columns) = np.eye(size), np.triu_indices(size, 1)
    directions = np.vstack([axes, axes[rows] + axes[columns]])
    offsets = np.vstack([np.zeros(size), directions, -directions])
    return _HESSIAN_STEP * offsets, rows, columns


def _run_newton(compute_costs: CostFunction, x: np.ndarray) -> tuple[np.ndarray, bool]:
    """Minimize by damped Newton steps. Return the last point, and whether it has converged."""
    size = len(x)
    stencil, rows, columns = _make_stencil(size)
    costs = compute_costs(x + stencil)
    history = [math.inf]
    for _ in range(_MAX_NEWTON_STEPS):
        if costs.max() == _MAX_COST:
            break
        # Central differences throughout: a one-sided error would exceed a flat valley's curvature.
        forward, backward = (costs[1:] - costs[0]).reshape(2, -1)
        gradient, second = (forward - backward)[:size] / (2 * _HESSIAN_STEP), forward + backward
        hessian = np.diag(second[:size])
        hessian[rows, columns] = (second[size:] - second[rows] - second[columns]) / 2
        curvatures, axes = np.linalg.eigh(hessian / _HESSIAN_STEP**2, "U")
        step = -axes @ (gradient @ axes / np.maximum(np.abs(curvatures), 1e-7))
        decrement, length = -gradient @ step, math.hypot(*step)
        if curvatures[0] > -1e-5 and np.abs(gradient).max() < 1e-3:
            if decrement < 1e-6 and length < 1e-3:  # convergence is quadratic from here
                return x + step, True
            if decrement < 1e-8:  # the minimum is too flat to locate more closely
                return x, True
        step *= _MAX_NEWTON_STEP_LENGTH / max(length, _MAX_NEWTON_STEP_LENGTH)
        trial_costs = compute_costs(x + step + stencil)
        if trial_costs[0] >= costs[0]:
            line_costs = compute_costs(x + _BACKTRACKING_FRACTIONS * step)
            if line_costs.min() >= costs[0]:
                break
            step *= _BACKTRACKING_FRACTIONS[line_costs.argmin()]
            trial_costs = compute_costs(x + step + stencil)
        x, costs = x + step, trial_costs
        history.append(costs[0])
        if np.abs(x).max() > _LIMIT_COORDINATE and history[-4:][0] - costs[0] < _LIMIT_TOLERANCE:
            return x, True
    return x, False


def _run_evolution(compute_costs: CostFunction, x: np.ndarray) -> np.ndarray:
    """Minimize by covariance matrix adaptation (Hansen, 2001), which tolerates kinks and bounds."""
    rng, size = np.random.default_rng(0), len(x)
    weights = np.log((size + 4.5) / np.arange(1, size + 5))
    weights /= weights.sum()
    best, factor, path = x, 0.5 * np.eye(size), np.zeros(size)
    for _ in range(_MAX_GENERATIONS * size):
        steps = rng.standard_normal((2 * len(weights), size)) @ factor
        points = np.vstack([best, x + steps, x - steps])
        costs = compute_costs(points)
        order = costs.argsort(kind="stable")[: len(weights)]
        best, selected = points[order[0]], points[order] - x
        if costs[order[-1]] - costs[order[0]] < 1e-7:
            break
        x, path = x + weights @ selected, 0.7 * path + weights @ selected
        # The covariance averages the old one, the selected steps, and the recent path of the mean.
        rows = np.vstack([factor, np.sqrt(weights)[:, None] * selected, path])
        factor = np.linalg.qr(rows * math.sqrt(0.4), mode="r")
    return best


def _minimize_nonsmooth(compute_costs: CostFunction, x: np.ndarray) -> np.ndarray:
    """Restart the evolution, whose covariance can collapse in a valley, until it gains little."""
    for _ in range(_MAX_EVOLUTIONS):
        previous, x = x, _run_newton(compute_costs, _run_evolution(compute_costs, x))[0]
        if np.subtract(*compute_costs(np.array([previous, x]))) < _MIN_EVOLUTION_GAIN:
            break
    return x


def _covers_span(family: Any, parameters: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """Return whether the support of each member contains `span`."""
    *shapes, loc, scale = parameters.T
    low, high = (loc + scale * z for z in get_standard_support(family, *shapes))
    return (low <= span[0]) & (high >= span[1])


def _fit_parameterization(
    family: Any, parameterization: Parameterization, sample: WeightedSample
) -> tuple[np.ndarray, int]:
    def compute_costs(coordinates: np.ndarray, is_fine: bool = False) -> np.ndarray:
        summary = sample.fine_summary if is_fine else sample.coarse_summary
        parameters = parameterization.to_parameters(coordinates, summary)
        nats = compute_log_likelihoods(family, parameters, summary) @ -summary.weights
        if sample.is_distribution:  # its nodes stop short of the ends of its support
            nats[~_covers_span(family, parameters, sample.span)] = _MAX_COST
        return np.where(np.abs(nats) < _MAX_COST, nats, _MAX_COST)

    compute_fine_costs = functools.partial(compute_costs, is_fine=True)
    x = parameterization.starts[0]
    if len(x):
        start = parameterization.starts[compute_costs(parameterization.starts).argmin()]
        x, has_converged = _run_newton(compute_costs, start)
        if not has_converged or get_builtin_name(family) == "binom":  # whose n is an integer
            x = _minimize_nonsmooth(compute_fine_costs, x)
    if parameterization.make_restarts:
        restarts = parameterization.make_restarts(x)
        restarts = restarts[compute_fine_costs(restarts).argsort()[:_RESTART_COUNT]]
        minima = np.array([_run_newton(compute_fine_costs, start)[0] for start in restarts])
        x = minima[compute_fine_costs(minima).argmin()]
    parameter_count = len(x) + parameterization.derived_count
    return parameterization.to_parameters(x[None], sample)[0], parameter_count


def _is_rounding_negligible(family: Any, parameters: np.ndarray, sample: WeightedSample) -> bool:
    """Return whether every row of `parameters` scores intervals as it does their centers."""
    intervals, centers = (
        compute_log_likelihoods(family, parameters, x) @ x.weights
        for x in (sample.coarse_summary, sample.coarse_summary.unrounded)
    )
    effect = np.abs(intervals - centers - math.log(sample.resolution or 1.0))
    return bool(((effect < _MAX_ROUNDING_EFFECT) | (intervals == -np.inf)).all())


def find_candidates(family: Any, sample: WeightedSample) -> list[tuple[np.ndarray, int]]:
    """Return the best shapes, loc and scale of each parameterization, and how many are fitted."""
    resolution = sample.resolution or math.inf
    is_finely_rounded = resolution < _MAX_NEGLIGIBLE_RESOLUTION * sample.spread
    has_atom = is_finely_rounded and np.ptp(sample.weights) > _MAX_TIED_FRACTION
    if is_finely_rounded and not has_atom and isinstance(family, stats.rv_continuous):
        # Densities are far cheaper than differences of the cdf, and have closed-form maxima.
        candidates = find_candidates(family, sample.unrounded)
        if _is_rounding_negligible(family, np.array([x for x, _ in candidates]), sample):
            return candidates
    return [
        _fit_parameterization(family, x, sample) for x in iter_parameterizations(family, sample)
    ]
