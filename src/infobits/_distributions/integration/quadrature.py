"""Adaptive quadrature over the supports of one or two densities.

The line is split at each endpoint and location of a density. From every such anchor a half-interval
extends each way, in the variable t = ln(distance), which makes singular endpoints and heavy tails
smooth. Panels start at the quantiles, and are split until their Chebyshev series converge.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from .densities import Density, Points
from .integrands import Integrand

ACCURACY = 1e-8
_TARGET_ERROR = ACCURACY / 100
_MAX_PANELS, _MAX_SLOW_PANELS, _MAX_REFINEMENTS = 1 << 12, 1 << 7, 24

_DEGREE = 24
_NODES = -np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, _DEGREE))
_WEIGHTS = (2 / (1 - np.arange(0, _DEGREE + 1, 2) ** 2.0)) @ _TO_SERIES[::2]  # Clenshaw-Curtis
_RULES = np.column_stack([_WEIGHTS, _TO_SERIES[-3:].T])
_INTERIOR_NODES = _NODES * (1 - 2.0**-40)  # so that a jump at an edge counts for neither panel

_OUTWARD = np.concatenate([[1.0, 2.0], 3.5 * 1.6 ** np.arange(28)])
_GRID = np.concatenate([-_OUTWARD[::-1], [0.0], _OUTWARD])
"""Edges of panels, as t minus the logarithm of the spread. The last is over a million."""

ANCHOR, SIGN, LOW, HIGH = range(4)
"""The fields of a panel."""


class IntegrationResult(NamedTuple):
    """The integral, then the mass of each density; and a bound on the integral's error."""

    totals: np.ndarray
    error: float


def evaluate_integrand(
    integrand: Integrand,
    densities: Sequence[Density],
    points: Points,
    log_step: np.ndarray,
    tail_fit_index: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows for the integrand and each integrated density, and the extrapolation mask."""
    logs = [density.evaluate_log(points, tail_fit_index) for density in densities]
    masses = [np.exp(x.value + log_step) for x in logs[: 1 + integrand.uses_both_supports]]
    is_extrapolated = logs[0].is_extrapolated | logs[-1].is_extrapolated
    return np.array([integrand.term(logs, log_step), *masses]), is_extrapolated


def compute_error_scale(integrand: Integrand, value: float) -> float:
    """Return the scale of the tolerance. A second-order term has noise of order √size."""
    size = max(abs(value), integrand.floor)
    return size + 1e-5 * math.sqrt(size) + 1e-19 if integrand.uses_both_supports else size


def _make_panel_edges(densities: Sequence[Density], low: float, high: float) -> list[np.ndarray]:
    """Return rows of anchor, sign and initial panel edges for each half-interval."""
    components = [component for density in densities for component in density.components]
    breakpoints = np.concatenate([component.get_breakpoints() for component in components])
    anchors = {x for component in components for x in (component.loc, *component.support)}
    cuts = sorted({low, high} | {x for x in anchors if low < x < high})
    spread = math.log(components[0].spread) + math.log(abs(components[0].scale))
    half_intervals = []
    for ends, sign in itertools.product(itertools.pairwise(cuts), (1.0, -1.0)):
        anchor, max_t = ends[sign < 0], np.log(ends[1] / 2 - ends[0] / 2)
        if math.isinf(anchor):
            continue
        t = np.concatenate([_GRID + min(spread, max_t), np.log(sign * (breakpoints - anchor))])
        t = np.unique(np.append(t[(t < max_t) & (t > -np.inf)], [max_t] * math.isfinite(max_t)))
        half_intervals.append(np.array([np.full(t.shape, anchor), np.full(t.shape, sign), t]))
    return half_intervals


def _make_points(anchor: np.ndarray, sign: np.ndarray, t: np.ndarray) -> Points:
    return Points(anchor, sign * np.exp(t), t)


def _classify_remainder(magnitudes: np.ndarray) -> float:
    """Return the integral beyond the last two edges: 0, inf, or NaN if it is unknown."""
    before, last = magnitudes
    return 0.0 if not last > 1e-30 else math.inf if last >= before * 0.999 else math.nan


def _make_initial_panels(
    integrand: Integrand, densities: Sequence[Density], low: float, high: float, tail_fit_index: int
) -> np.ndarray | float:
    """Return the panels that are not negligible, or inf or NaN if the integral does not end."""
    half_intervals = _make_panel_edges(densities, low, high)
    points = _make_points(*np.concatenate(half_intervals, axis=1))
    rows = np.abs(evaluate_integrand(integrand, densities, points, points.t, tail_fit_index)[0])
    if np.isinf(rows[0]).any():
        return math.inf
    rows[np.isnan(rows)] = 0.0  # inside the panels that are retained, NaN is still an error
    floors = 1e-18 * np.array([min(rows[0].max(), 1e300), *[1e-4] * (len(rows) - 1)])
    is_significant = (rows > floors[:, None]).any(axis=0)
    panels, start = [np.empty((4, 0))], 0
    for edges in half_intervals:
        columns = slice(start, start := start + edges.shape[1])
        magnitudes, indices = rows[0, columns], np.flatnonzero(is_significant[columns])
        outer = _classify_remainder(magnitudes[-2:]) if edges[2, -1] > 1e5 else 0.0
        if remainder := _classify_remainder(magnitudes[1::-1]) + outer:
            return remainder
        if indices.size:
            edges = edges[:, max(indices[0] - 1, 0) : indices[-1] + 2]
            panels.append(np.vstack([edges[:, :-1], edges[2, 1:]]))
    return np.concatenate(panels, axis=1)


def get_panel_nodes(panels: np.ndarray) -> tuple[Points, np.ndarray]:
    """Return the nodes of each panel in order, and their weights in t."""
    half = (panels[HIGH] - panels[LOW])[:, None] / 2
    t = (panels[LOW][:, None] + half + half * _INTERIOR_NODES).ravel()
    anchor, sign = np.repeat(panels[:LOW], len(_NODES), axis=1)
    return _make_points(anchor, sign, t), (half * _WEIGHTS).ravel()


def _split_panels(panels: np.ndarray) -> np.ndarray:
    edges = np.linspace(panels[LOW], panels[HIGH], 5)
    return np.vstack([np.tile(panels[:LOW], 4), edges[:-1].ravel(), edges[1:].ravel()])


def _integrate_panels(
    integrand: Integrand, densities: Sequence[Density], panels: np.ndarray, tail_fit_index: int
) -> np.ndarray:
    """Return the integral, its error and its extrapolated part, for each row and panel."""
    points, _ = get_panel_nodes(panels)
    rows, mask = evaluate_integrand(integrand, densities, points, points.t, tail_fit_index)
    shape = len(rows), panels.shape[1], len(_NODES)
    sums = np.einsum("rpn,nk->krp", rows.reshape(shape), _RULES)
    extrapolated = np.where(mask, np.abs(rows), 0.0).reshape(shape).max(axis=2, initial=0.0)
    half = (panels[HIGH] - panels[LOW]) / 2
    return np.array([sums[0], np.abs(sums[1:]).sum(axis=0), extrapolated]) * half


def refine_panels(
    integrand: Integrand,
    densities: Sequence[Density],
    low: float,
    high: float,
    tail_fit_index: int = 0,
) -> tuple[np.ndarray, np.ndarray] | float:
    """Return the final panels and `_integrate_panels` of them, or inf or NaN."""
    panels = _make_initial_panels(integrand, densities, low, high, tail_fit_index)
    if isinstance(panels, float):
        return panels
    results = _integrate_panels(integrand, densities, panels, tail_fit_index)
    is_slow = any(x.is_slow for density in densities for x in density.components)
    max_panels = 4 * panels.shape[1] + (_MAX_SLOW_PANELS if is_slow else _MAX_PANELS)
    for _ in range(_MAX_REFINEMENTS):
        if not np.isfinite(results[0]).all():
            return math.inf if (results[0, 0] == np.inf).any() else math.nan
        errors = results[1] / _TARGET_ERROR
        errors[0] /= compute_error_scale(integrand, results[0, 0].sum())
        should_split = (errors[errors.sum(axis=1) > 1] * panels.shape[1] > 1).any(axis=0)
        if not should_split.any() or panels.shape[1] + 3 * should_split.sum() > max_panels:
            break
        new_panels = _split_panels(panels[:, should_split])
        new_results = _integrate_panels(integrand, densities, new_panels, tail_fit_index)
        panels = np.concatenate([panels[:, ~should_split], new_panels], axis=1)
        results = np.concatenate([results[..., ~should_split], new_results], axis=2)
    return panels, results


def compare_tail_fits(
    compute: Callable[[int], tuple[IntegrationResult, bool]],
) -> IntegrationResult:
    """Add to the error of a result its difference under the control fit of the tails.

    `compute(tail_fit_index)` also returns whether the result depends on a tail.
    """
    (totals, error), uses_tail = compute(0)
    if uses_tail and (control := compute(1)[0].totals[0]) != totals[0]:
        error += abs(control - totals[0])
    return IntegrationResult(totals, error)


def integrate_interval(
    integrand: Integrand, densities: Sequence[Density], low: float, high: float
) -> IntegrationResult:
    """Integrate from `low` to `high`."""

    def integrate_with_tail_fit(tail_fit_index: int) -> tuple[IntegrationResult, bool]:
        result = refine_panels(integrand, densities, low, high, tail_fit_index)
        if isinstance(result, float):
            return IntegrationResult(np.full(2 + integrand.uses_both_supports, result), 0.0), True
        totals, errors, extrapolated = result[1].sum(axis=2)
        return IntegrationResult(totals, errors[0]), extrapolated[0] > 1e-13 * abs(totals[0])

    return compare_tail_fits(integrate_with_tail_fit)
