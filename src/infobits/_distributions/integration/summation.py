"""Sums over the outcomes of one or two discrete distributions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..._compat.scipy import get_outcome_table
from ..common.log_densities import get_standard_log_density
from ..common.spec import DistributionSpec
from .densities import Density, LogDensityValues, Points, make_densities
from .integrands import Integrand
from .quadrature import IntegrationResult, compare_tail_fits, evaluate_integrand, integrate_interval

_WINDOW = 1024  # outcomes on either side of an end or a median that are summed directly


type _Intervals = list[tuple[float, float]]


def split_support(
    densities: Sequence[Density], low: float, high: float
) -> tuple[_Intervals, _Intervals]:
    """Return the windows in which a pmf may not be smooth, and the intervals between them.

    Their ends lie between outcomes.
    """
    components = [density.components[0] for density in densities]
    medians = [component.loc + np.floor(component.quantiles[2]) + 0.5 for component in components]
    merged: _Intervals = []
    for x in sorted(filter(math.isfinite, [*medians, *(x for p in components for x in p.support)])):
        start, stop = max(x - _WINDOW, low), min(x + _WINDOW, high)
        if merged and start < merged[-1][1] + _WINDOW:
            start = merged.pop()[0]
        if start < stop:
            merged.append((start, stop))
    windows = [(start, stop) for start, stop in merged if max(-start, stop) < 2.0**52]
    gaps = itertools.batched([low, *itertools.chain(*windows), high], 2, strict=True)
    return windows, [(start, stop) for start, stop in gaps if start < stop]


def sum_over_integers(
    integrand: Integrand, densities: Sequence[Density], low: float, high: float
) -> IntegrationResult:
    """Sum over the integers. Between the windows, integrate instead (Euler and Maclaurin)."""
    windows, gaps = split_support(densities, low, high)
    outcomes, weights = [np.empty(0)], [np.empty(0)]
    for start, stop in windows:
        outcomes.append(np.arange(start + 0.5, stop))
        weights.append(np.ones(len(outcomes[-1])))
        for edge, inward in ((start, 0.5), (stop, -0.5)):
            if low < edge < high:
                outcomes.append(edge + inward * np.array([-3.0, -1.0, 1.0, 3.0]))
                weights.append(np.array([-17, 291, -291, 17]) / 5760)
    points, weight = Points.from_values(np.concatenate(outcomes)), np.concatenate(weights)

    def sum_windows(tail_fit_index: int) -> tuple[IntegrationResult, bool]:
        rows, mask = evaluate_integrand(integrand, densities, points, 0 * weight, tail_fit_index)
        totals = np.where(np.inf in rows[0], np.inf, (rows * weight).sum(axis=1))
        return IntegrationResult(totals, 0.0), bool(rows[0, mask].any())

    totals, error = compare_tail_fits(sum_windows)
    for start, stop in gaps:
        if totals[0] < math.inf:
            remainder = integrate_interval(integrand, densities, start, stop)
            totals, error = totals + remainder.totals, error + remainder.error
    return IntegrationResult(totals, error)


def sum_entropy_directly(spec: DistributionSpec) -> float | None:
    """Return the entropy of a built-in discrete family with few likely outcomes, or else None."""
    low, high = spec.get_standard_support()
    shapes = list(map(float, spec.shapes))
    if spec.family == "poisson":
        high = shapes[0] + 12 * math.sqrt(shapes[0]) + 30  # the mass beyond is below 1e-30
    if not high - low < _WINDOW:
        return None
    logs = get_standard_log_density(spec.generator, spec.family)(np.arange(low, high + 1), *shapes)
    logs = logs[logs != -np.inf]
    masses = np.exp(logs)
    return float(-masses @ logs) if abs(masses.sum() - 1) < 1e-11 else None


def get_pmf_table(x: DistributionSpec) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the possible outcomes and their log probabilities, if the pmf is a table."""
    if x.family == "poisson_binom":
        logs = np.zeros(1)
        for p in x.shapes:
            logs = np.logaddexp(
                np.r_[logs + np.log1p(-p), -np.inf], np.r_[-np.inf, logs + np.log(p)]
            )
        outcomes = np.arange(len(logs))
    elif table := get_outcome_table(x.generator):
        outcomes, logs = table[0], np.log(table[1] / table[1].sum())
    else:
        return None
    return (outcomes + x.loc)[logs > -np.inf], logs[logs > -np.inf]


def sum_over_tables(integrand: Integrand, specs: Sequence[DistributionSpec]) -> float:
    """Sum where at least one pmf is a table. All outcomes outside the tables count as one."""
    tables = [get_pmf_table(x) for x in specs]
    outcomes = np.unique(np.concatenate([table[0] for table in tables if table]))
    columns = []
    for x, table in zip(specs, tables, strict=True):
        logs, log_magnitudes = np.full((2, len(outcomes) + 1), [[-np.inf], [np.inf]])
        if table:
            logs[np.searchsorted(outcomes, table[0])] = table[1]
        else:
            (density,) = make_densities(x, origin=float(x.loc))
            k = outcomes - x.loc
            indices = np.flatnonzero(k == np.floor(k))
            values = density.evaluate_log(Points.from_values(k[indices]))
            logs[indices], log_magnitudes[indices] = values.value, values.log_magnitude
            if np.count_nonzero(logs > -np.inf) < density.support[1] - density.support[0]:
                logs[-1] = np.log(max(1 - math.fsum(np.exp(logs)), 1e-300))
        columns.append(LogDensityValues(logs, log_magnitudes, np.zeros(logs.shape, bool)))
    return float(integrand.term(columns, np.zeros(len(outcomes) + 1)).sum())
