"""The log-likelihood of each distinct value under members of a family."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from ..._compat.scipy import evaluate_standard, has_integrated_cdf
from ..common.log_densities import get_standard_log_density
from ..common.spec import get_builtin_name
from .samples import WeightedSample

_NARROW_FRACTION = 1e-5  # of a tail's mass; for a smaller interval, the cdf cancels
_MAX_RULE_DIFFERENCE = 1e-3  # between two trapezoidal rules whose extrapolation is within 1e-7


def _integrate_density(
    family: Any, low: np.ndarray, width: np.ndarray, shapes: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log probability of intervals from the density, and whether that is accurate.

    The log density is interpolated linearly over two halves and over the whole, and the two results
    are extrapolated. That is exact in an exponential tail, however steep.
    """
    x = low + np.multiply.outer([0.0, 0.5, 1.0], width)
    logs = get_standard_log_density(family, get_builtin_name(family))(x, *shapes)
    a, b = logs[[0, 1, 0]], logs[[1, 2, 2]]
    left, right, coarse = np.maximum(a, b) + np.log(special.exprel(-np.abs(a - b)) * width)
    fine = np.logaddexp(left, right) - math.log(2)
    return fine + (fine - coarse) / 3, np.abs(fine - coarse) < _MAX_RULE_DIFFERENCE


def _compute_interval_log_probabilities(
    family: Any,
    sample: WeightedSample,
    loc: np.ndarray,
    scale: np.ndarray,
    shapes: list[np.ndarray],
) -> np.ndarray:
    """Return the log probability of each rounding interval."""
    assert sample.rounding_intervals is not None
    is_continuous = isinstance(family, stats.rv_continuous)
    ends = (sample.rounding_intervals[:, None] - loc) / scale
    low, high, *shapes = np.broadcast_arrays(*(ends if is_continuous else np.floor(ends)), *shapes)
    widths = np.diff(sample.rounding_intervals, axis=0) / scale
    logs, is_done = np.empty(low.shape), np.zeros(low.shape, bool)
    if has_integrated_cdf(family):
        logs, is_done = _integrate_density(family, low, widths, shapes)
    mask = ~is_done
    for method, ends in (("cdf", (high, low)), ("sf", (low, high))):
        x = np.array([end[mask] for end in ends])
        outer, inner = evaluate_standard(family, method, x, *(y[mask] for y in shapes))
        logs[mask] = np.log(outer - inner)
        is_done[mask] = outer - inner > _NARROW_FRACTION * np.abs(outer) + 1e-290
        mask[mask] = ~is_done[mask] & ~(inner < 0.99)  # SciPy's sf can be far slower than its cdf
        if not mask.any():
            break
    if is_continuous and (mask := ~is_done).any():
        integral, _ = _integrate_density(family, low[mask], widths[mask], [y[mask] for y in shapes])
        logs[mask] = np.where(np.isfinite(integral), integral, logs[mask])
    return logs


def compute_log_likelihoods(
    family: Any, parameters: np.ndarray, sample: WeightedSample
) -> np.ndarray:
    """Return a row for each row of `parameters` (shapes, loc, scale); −inf where one is invalid."""
    *shapes, loc, scale = parameters.T[..., None]
    is_discrete = isinstance(family, stats.rv_discrete)
    if sample.rounding_intervals is None or (is_discrete and sample.resolution == 1):
        log_density = get_standard_log_density(family, get_builtin_name(family))
        z = (sample.values - loc) / scale
        # The values of a summary lie between the integers.
        logs = log_density(np.rint(z) if is_discrete else z, *shapes) - np.log(scale)
    else:
        logs = _compute_interval_log_probabilities(family, sample, loc, scale, shapes)
    return logs if logs.max() < np.inf else np.where(logs < np.inf, logs, -np.inf)
