"""What a family is fitted to: distinct values with weights and, if rounded, their intervals."""

import functools
import itertools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ..._core.labeled import get_pandas_values
from ..._core.recognition import is_pandas
from ..._core.validation import as_real_array
from ..common.spec import DistributionSpec
from ..integration.densities import Points, make_densities
from ..integration.integrands import CROSS_ENTROPY
from ..integration.quadrature import get_panel_nodes, refine_panels
from ..integration.summation import get_pmf_table, split_support

_MIN_RELATIVE_RESOLUTION = 1e-6  # rounding below this fraction of the spread changes no score
_SCREENED_VALUES = 32  # most candidate resolutions are ruled out by this many values


@dataclass(frozen=True)
class WeightedSample:
    """Sorted values, and weights that sum to 1.

    A fitted support must extend below `span[0]` and above `span[1]`.
    """

    values: np.ndarray
    weights: np.ndarray
    span: tuple[float, float]
    center: float
    """The median."""
    spread: float
    """The interquartile range, or else the mean absolute deviation."""
    rounding_intervals: np.ndarray | None = None
    """Two rows that bound what each value may have been before rounding."""
    resolution: float | None = None
    is_integer: bool = False
    """Whether a discrete family can score the values."""
    margins: tuple[float, float] = (0.0, 0.0)
    """The minimum distance from the values to an endpoint where a density can be infinite."""
    is_distribution: bool = False
    """Whether the values are quadrature nodes, whose extreme tails a summary would distort."""

    def get_slice(self, start: int, stop: int) -> WeightedSample:
        """Return the values from `start` to `stop`, with unchanged weights."""
        intervals = self.rounding_intervals
        intervals = None if intervals is None else intervals[:, start:stop]
        values, weights = self.values[start:stop], self.weights[start:stop]
        return replace(self, values=values, weights=weights, rounding_intervals=intervals)

    def compute_quantiles(self, *levels: float) -> np.ndarray:
        """Return the first value at which the cumulative weight reaches each level."""
        return self.values.take(self.weights.cumsum().searchsorted(levels), mode="clip")

    @functools.cached_property
    def unrounded(self) -> WeightedSample:
        """The same values, taken as exact."""
        span, margins = (self.values[0], self.values[-1]), ((self.resolution or 0.0) / 2,) * 2
        return replace(self, span=span, rounding_intervals=None, resolution=None, margins=margins)

    @functools.cached_property
    def coarse_summary(self) -> WeightedSample:
        """At most 400 values with nearly the same likelihood under any smooth density."""
        return self._build_summary(96)

    @functools.cached_property
    def fine_summary(self) -> WeightedSample:
        """At most 1,600 values, which also locate a kink in the density."""
        return self._build_summary(384)

    def _build_summary(self, level_count: int) -> WeightedSample:
        """Replace each group of neighbors by the two nodes of its Gaussian quadrature rule.

        Groups end at `level_count` quantiles, which are closer in the tails, and at half as many
        other points. Wide spacings and frequent values are never inside a group.
        """
        x, w = self.values, self.weights
        if len(x) <= 4 * level_count or self.is_distribution:
            return self
        steps, spacing_count = np.arange(level_count) / (level_count - 1), level_count // 6
        (frequent,) = (w > 4 / level_count).nonzero()
        boundaries = [
            [0, 1, len(x) - 1, len(x)],
            w.cumsum().searchsorted(special.expit((2 * steps - 1) * math.log(len(x)))),
            x.searchsorted(x[0] + (x[-1] - x[0]) * steps[::3]),
            (x[:-1] - x[1:]).argpartition(spacing_count)[:spacing_count] + 1,
            frequent,
            frequent + 1,
        ]
        is_edge = np.zeros(len(x) + 1, bool)
        is_edge[np.concatenate(boundaries)] = True
        (edges,) = is_edge.nonzero()
        starts, sizes = edges[:-1], edges[1:] - edges[:-1]
        totals, first = np.add.reduceat(w, starts), x[starts]
        width = (x[edges[1:] - 1] - first) + (sizes == 1)
        fraction = (x - first.repeat(sizes)) / width.repeat(sizes)
        mean, square, cube = (
            np.add.reduceat(terms, starts) / totals
            for terms in itertools.accumulate([w * fraction, fraction, fraction], np.multiply)
        )
        variance = np.maximum(square - mean * mean, 1e-300)
        skew = (cube - mean * (mean * mean + 3 * variance)) / (2 * variance)
        radius = np.sqrt(variance + skew * skew)
        nodes = (mean + np.array([skew - radius, skew + radius])).clip(0, sizes > 1)
        values = (first + width * nodes).T.ravel()
        weights = (totals * [radius + skew, radius - skew] / (2 * radius)).T.ravel()
        if (intervals := self.rounding_intervals) is not None:
            offsets = np.add.reduceat(w * (intervals - x), starts, axis=1) / totals
            intervals = values + offsets.repeat(2, axis=1)
        return replace(self, values=values, weights=weights, rounding_intervals=intervals)


def _make_sample(x: np.ndarray, weights: np.ndarray, **fields: Any) -> WeightedSample:
    sample = WeightedSample(x, weights, (x[0], x[-1]), 0.0, 0.0)
    low, center, high = sample.compute_quantiles(0.25, 0.5, 0.75)
    spread = (high - low) or weights @ np.abs(x - center) or 1.0
    return replace(sample, center=center, spread=spread, **fields)


def _is_unchanged_by(x: np.ndarray, round_values: Callable[[np.ndarray], np.ndarray]) -> bool:
    return all((part == round_values(part)).all() for part in (x[:_SCREENED_VALUES], x))


def _infer_resolution(x: np.ndarray, is_integer: bool) -> float | None:
    """Return the step of a grid that holds all values, to within the precision of their floats."""
    magnitude = max(-x[0], x[-1])
    if magnitude < 2.0**53 and is_integer:
        # A few values can share a factor by chance.
        return float(np.gcd.reduce(x.astype(np.int64))) if len(x) >= 8 else 1.0
    spacings, offsets = x[1:] - x[:-1], x - x[0]
    is_float32 = _is_unchanged_by(x, lambda x: x.astype(np.float32))
    min_spacing, tolerance = spacings.min(), magnitude * (2.0**-23 if is_float32 else 2.0**-50)
    decimal_step = 10.0 ** math.floor(math.log10(min_spacing) + 0.01)
    counted_step = offsets[-1] / np.rint(spacings / min_spacing).sum()
    steps = np.array([counted_step] * (len(x) >= 8) + [decimal_step / 10**k for k in range(7)])

    def is_on_grid(values: np.ndarray, step: Any) -> Any:
        multiples = values / step
        return (np.abs(multiples - np.rint(multiples)) * step).max(axis=-1) <= tolerance

    for step in steps[is_on_grid(offsets[:_SCREENED_VALUES], steps[:, None])].tolist():
        if min(2 * tolerance / step, 1) ** (len(x) - 1) < 1e-3 and is_on_grid(offsets, step):
            rounded = float(f"{step:.4g}")
            return rounded if abs(rounded / step - 1) * magnitude <= tolerance else step
    return None


def _to_numeric_column(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    elif isinstance(data, list | tuple) and any(x is None for x in data):
        data = [np.nan if x is None else x for x in data]
    array = get_pandas_values(data, "data") if is_pandas(data) else as_real_array(data, "data")
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"data must be one column of numbers, but has shape {array.shape}")
    return array.reshape(-1)


def make_data_sample(data: Any, resolution: float | None) -> tuple[WeightedSample, int, int]:
    """Return the sample of `data`, its number of values, and its number of missing values."""
    if resolution is not None and not (
        isinstance(resolution, numbers.Real) and 0 <= float(resolution) < math.inf
    ):
        raise ValueError(
            f"resolution must be a step above 0, or 0 for exact values, not {resolution!r}"
        )
    array = _to_numeric_column(data)
    x, counts = np.unique(array.astype(np.float64, copy=False), return_counts=True)
    if len(x) and np.isnan(x[-1]):
        x, counts = x[:-1], counts[:-1]
    if len(x) and not max(-x[0], x[-1]) < 1e300:
        index = (np.abs(array) >= np.float64(1e300)).argmax()
        raise ValueError(f"data[{index}] is {array[index]}; drop it, or mark it missing with NaN")
    if len(x) < 2:
        raise ValueError(f"data has {len(x)} distinct value(s) that are not missing; a fit needs 2")
    x += 0.0  # turns −0 into 0
    n, is_integer = int(counts.sum()), _is_unchanged_by(x, np.rint)
    sample = _make_sample(x, counts / n)
    spread = sample.spread
    step = _infer_resolution(x, is_integer) if resolution is None else resolution
    if resolution is None and step and not is_integer and step < _MIN_RELATIVE_RESOLUTION * spread:
        step = None
    if step:
        intervals = x + np.array([[-step / 2], [step / 2]])
    elif resolution is None and n - len(x) > n / 200 and counts.max() > 1 + n / 1000:
        middles = x[:-1] + np.diff(x) / 2
        edges = np.concatenate([[2 * x[0] - middles[0]], middles, [2 * x[-1] - middles[-1]]])
        intervals = np.array([edges[:-1], edges[1:]])
    else:
        margins = min((x[1] - x[0]) / 2, spread / n), min((x[-1] - x[-2]) / 2, spread / n)
        return replace(sample, margins=margins), n, len(array) - n
    span = (intervals[1, 0], intervals[0, -1])
    is_integer = is_integer and bool(step) and step == round(step or 0)
    sample = replace(sample, span=span, rounding_intervals=intervals, is_integer=is_integer)
    return replace(sample, resolution=step or None), n, len(array) - n


def make_quadrature_sample(p: DistributionSpec) -> WeightedSample:
    """Return the nodes and weights with which the entropy of `p` is integrated or summed."""
    if p.is_discrete and (table := get_pmf_table(p)):
        x, is_integer = table[0], _is_unchanged_by(table[0], np.rint)
        return _make_sample(x, np.exp(table[1]), is_integer=is_integer, is_distribution=True)
    origin = float(p.loc) if p.is_discrete else 0.0
    (density,) = make_densities(p, origin=origin)
    low, high = density.support
    windows, gaps = split_support([density], low, high) if p.is_discrete else ([], [(low, high)])
    parts = []
    for start, stop in windows:
        k = np.arange(start + 0.5, stop)
        parts.append([k, np.exp(density.evaluate_log(Points.from_values(k)).value)])
    for start, stop in gaps:
        result = refine_panels(CROSS_ENTROPY, [density], start, stop)
        if isinstance(result, float):
            raise ValueError("the density of data cannot be integrated; fit samples of it instead")
        points, steps = get_panel_nodes(result[0])
        masses = steps * np.exp(density.evaluate_log(points).value + points.t)
        parts.append([points.anchor + points.offset, masses])
    x, weights = np.concatenate(parts, axis=1)
    if p.is_discrete:
        x, low, high = np.rint(x) + origin, low + origin + 0.5, high + origin - 0.5
    mask = (weights > 1e-30) & (np.abs(x) < 1e100) & (p.is_discrete | ((x > low) & (x < high)))
    order = np.argsort(x[mask])
    x, weights = x[mask][order], weights[mask][order] / weights[mask].sum()
    is_integer = p.is_discrete and origin == round(origin)
    return _make_sample(x, weights, span=(low, high), is_integer=is_integer, is_distribution=True)
