"""A single one-dimensional distribution as a log density that is valid over its entire support.

A point is an anchor plus or minus e^t. That extends far beyond the range of floats, and far closer
to an endpoint than their spacing, where some distributions have much of their mass.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ..._compat.scipy import get_histogram_edges
from ..common.circular import align_periods
from ..common.log_densities import SLOW_FAMILIES, get_standard_log_density
from ..common.spec import DistributionSpec, parse_distribution
from .tails import Tail, fit_tail

type ArrayFunction = Callable[[np.ndarray], np.ndarray]

_QUANTILE_LEVELS = np.array([0.001, 0.16, 0.5, 0.84, 0.999])
_MAX_LOG2_ARGUMENT = 320.0  # log₂ of the largest argument passed to SciPy, and of 1/smallest
_DEGENERATE_FAMILIES = {"bernoulli", "binom", "geom", "nbinom", "poisson"}
_NUMERIC_ERRORS = ArithmeticError, RuntimeError
_LN2 = math.log(2)


class Points(NamedTuple):
    """anchor + offset, where t is ln |offset|. The offset may have overflowed or underflowed."""

    anchor: np.ndarray
    offset: np.ndarray
    t: np.ndarray

    @classmethod
    def from_values(cls, x: np.ndarray) -> Points:
        """Represent `x` with zero offsets."""
        return cls(x, np.zeros(x.shape), np.full(x.shape, -np.inf))


class LogDensityValues(NamedTuple):
    """A log density ℓ at some points."""

    value: np.ndarray
    log_magnitude: np.ndarray
    """Where `value` is −inf, ln(−ℓ): inf for an exact 0, and NaN for an unexplained underflow."""
    is_extrapolated: np.ndarray


class Endpoint(NamedTuple):
    """A point where a density may vanish or diverge: `z` in standard units, and `x` otherwise."""

    z: float
    x: float
    side: int
    """1 if the density lies at larger z, and −1 if at smaller."""


@dataclass
class MixtureComponent:
    """A standard density, shifted by `loc` and multiplied by `scale`, which may be negative."""

    standard_log_density: ArrayFunction
    quantiles: np.ndarray
    endpoints: list[Endpoint]
    """The lower and upper endpoint in standard units, then both sides of a singularity at `loc`."""
    loc: float
    scale: float
    has_full_support: bool
    """Whether the density is known to be positive throughout its support."""
    is_discrete: bool
    is_slow: bool
    discontinuities: np.ndarray
    reflected_log_density: ArrayFunction | None
    """The standard log density by the distance below its upper endpoint, if available."""
    log_weight: float = 0.0

    @property
    def support(self) -> list[float]:
        """The lower and upper bound."""
        return sorted(endpoint.x for endpoint in self.endpoints[:2])

    @property
    def spread(self) -> float:
        """A robust standard deviation, in standard units."""
        spread = (self.quantiles[3] - self.quantiles[1]) / 2
        return max(spread, 1.0) if self.is_discrete else spread if 0 < spread < math.inf else 1.0

    def get_breakpoints(self) -> np.ndarray:
        """Return points that are dense where the mass is."""
        lowest, _, median, _, highest = self.quantiles
        outer = median + np.outer([lowest - median, highest - median], [2, 4, 16]).ravel()
        return self.loc + self.scale * np.concatenate([self.quantiles, outer, self.discontinuities])

    def _evaluate_near_endpoint(self, endpoint: Endpoint, u: np.ndarray) -> np.ndarray:
        """Evaluate the standard log density as a function of the coordinate u of `tails`."""
        if math.isinf(endpoint.z):
            return self.standard_log_density(-endpoint.side * np.exp2(u))
        if self.reflected_log_density and endpoint.z:
            return self.reflected_log_density(np.exp2(-u))
        return self.standard_log_density(endpoint.z + endpoint.side * np.exp2(-u))

    def _fit_endpoint_tail(self, endpoint: Endpoint) -> Tail | None:
        outer_quantile = self.quantiles[0 if endpoint.side > 0 else -1]
        max_u, rounding = _MAX_LOG2_ARGUMENT, 0.0
        if math.isinf(endpoint.z):
            min_u = np.log2(max(abs(outer_quantile), self.spread, 4.0 * self.is_discrete))
        elif self.is_discrete:
            if np.isfinite(self._evaluate_near_endpoint(endpoint, np.ones(1))[0]):
                return None  # the last outcome has not underflowed
            min_u, max_u = -np.log2(abs(outer_quantile - endpoint.z)), -2.0
        else:
            min_u = -np.log2(0.99 * np.abs(self.quantiles - endpoint.z).min())
            if endpoint.z and not self.reflected_log_density:
                fraction, exponent = math.frexp(endpoint.z)
                max_u, rounding = 30.0 - exponent, 2.0**-50 if abs(fraction) == 0.5 else 2.0**-21
        log_density = functools.partial(self._evaluate_near_endpoint, endpoint)
        min_u = min_u if min_u < max_u - 1 else max_u - 1
        return fit_tail(log_density, min_u, max_u, rounding, self.has_full_support)

    @functools.cached_property
    def tails(self) -> list[Tail | None]:
        """The extrapolation towards each endpoint."""
        return [self._fit_endpoint_tail(endpoint) for endpoint in self.endpoints]

    @property
    def _underflows(self) -> bool:
        """Whether the density decays to 0 in an infinite tail, so that any 0 may be underflow."""
        return not self.is_discrete and any(
            tail and tail.last < _MAX_LOG2_ARGUMENT and math.isinf(endpoint.z)
            for tail, endpoint in zip(self.tails, self.endpoints, strict=True)
        )

    def evaluate_log(self, points: Points, tail_fit_index: int = 0) -> LogDensityValues:
        """Evaluate the weighted log density, using one of the two fits of each tail."""
        anchor, offset, t = points
        log_scale, direction = math.log(abs(self.scale)), math.copysign(1, self.scale)
        is_inside = np.ones(t.shape, bool)
        is_extrapolated, is_reflected = np.zeros((2, *t.shape), bool)
        value, log_magnitude = np.full(t.shape, -np.inf), np.full(t.shape, np.inf)
        for k, (endpoint, tail) in enumerate(zip(self.endpoints, self.tails, strict=True)):
            is_infinite = math.isinf(endpoint.z)
            base = anchor - (self.loc if is_infinite else endpoint.x)
            displacement = base + offset
            is_negative = np.signbit(np.where(base == 0, offset, displacement))
            is_on_side = is_negative == (endpoint.side * direction < 0)
            log_distance = np.where((base == 0) | (t > 700), t, np.log(np.abs(displacement)))
            u = (log_distance - log_scale) / (_LN2 if is_infinite else -_LN2)
            if k < 2 and not is_infinite:
                is_inside &= is_on_side
            if self.reflected_log_density and k == 1:
                is_reflected = is_on_side & (u > 1)
                value[is_reflected] = self._evaluate_near_endpoint(endpoint, u[is_reflected])
            if tail and (mask := (is_on_side != is_infinite) & (u > tail.start)).any():
                value[mask], log_magnitude[mask] = tail.evaluate_log(u[mask], tail_fit_index)
                is_extrapolated |= mask
        is_direct = is_inside & ~(is_extrapolated | is_reflected)
        z = ((anchor[is_direct] - self.loc) + offset[is_direct]) / self.scale
        value[is_direct] = self.standard_log_density(z)
        value[value == np.inf] = np.nan
        if self.has_full_support or self._underflows:
            log_magnitude[is_direct] = np.nan
        value[~is_inside], log_magnitude[~is_inside] = -np.inf, np.inf
        value += self.log_weight - log_scale
        return LogDensityValues(value, log_magnitude, is_extrapolated & is_inside)


@dataclass
class Density:
    """A mixture of one or more components."""

    components: list[MixtureComponent]

    @property
    def support(self) -> tuple[float, float]:
        """The smallest interval that contains every component's support."""
        lows, highs = zip(*(component.support for component in self.components), strict=True)
        return min(lows), max(highs)

    def evaluate_log(self, points: Points, tail_fit_index: int = 0) -> LogDensityValues:
        """Evaluate the log density, using one of the two fits of each tail."""
        total = self.components[0].evaluate_log(points, tail_fit_index)
        for component in self.components[1:]:
            term = component.evaluate_log(points, tail_fit_index)
            np.logaddexp(total.value, term.value, out=total.value)
            np.minimum(total.log_magnitude, term.log_magnitude, out=total.log_magnitude)
            total.is_extrapolated[term.is_extrapolated] = True
        return total

    def covers_support(self, other: Density) -> bool:
        """Return whether each component of `other` lies within the supports of these components."""
        intervals = sorted(component.support for component in self.components)
        for low, high in (component.support for component in other.components):
            for start, stop in intervals:
                low = max(low, stop) if start <= low else low
            if low < high:
                return False
        return True


def _suppress_numeric_errors(
    function: Callable[[np.ndarray], Any], errors: tuple[type[Exception], ...] = _NUMERIC_ERRORS
) -> ArrayFunction:
    """Wrap `function` to return NaN at the extreme arguments for which SciPy raises."""

    def evaluate_or_nan(z: np.ndarray) -> np.ndarray:
        try:
            return np.asarray(function(z), np.float64) if z.size else z
        except errors:
            if z.size == 1:
                return np.full(1, np.nan)
            return np.concatenate([evaluate_or_nan(half) for half in np.array_split(z, 2)])

    return evaluate_or_nan


def _interpolate_log_pmf(log_pmf: ArrayFunction) -> ArrayFunction:
    """Interpolate the four nearest outcomes by a cubic, so that a long sum can be integrated."""

    def evaluate_interpolant(z: np.ndarray) -> np.ndarray:
        k = np.floor(z)
        logs, is_fractional = log_pmf(k), z != k
        if is_fractional.any():
            k, s, y0 = k[is_fractional], (z - k)[is_fractional], logs[is_fractional]
            before, y1, y2 = log_pmf(np.concatenate([k - 1, k + 1, k + 2])).reshape(3, -1) - y0
            cubic = (s + 1) * (2 - s) * y1 / 2 + (s - 1) * ((s + 1) * y2 + (2 - s) * before) / 6
            logs[is_fractional] = np.where(np.isfinite(y0), y0 + s * cubic, y0)
        return logs

    return evaluate_interpolant


def _convert_pearson3(spec: DistributionSpec) -> DistributionSpec:
    """Convert Pearson's type III to the shifted gamma that it is; SciPy's support is infinite."""
    (skew,) = spec.shapes
    if abs(skew) < 1.6e-5:
        return replace(spec, family="norm", generator=stats.norm, shapes=())
    loc, scale, shapes = spec.loc - 2 * spec.scale / skew, spec.scale * skew / 2, (4 / skew**2,)
    return replace(spec, family="gamma", generator=stats.gamma, shapes=shapes, loc=loc, scale=scale)


def _estimate_quantiles(spec: DistributionSpec, low: float, high: float) -> np.ndarray:
    """Return standard quantiles. They only locate the mass, so they may be approximate."""
    if spec.generator is None:
        quantiles = _suppress_numeric_errors(spec.source.icdf)(_QUANTILE_LEVELS)
    elif spec.is_discrete and spec.family:  # SciPy's search for these may sum without end
        mean, variance = spec.generator.stats(*spec.shapes, moments="mv")
        quantiles = np.rint(mean + np.sqrt(variance) * special.ndtri(_QUANTILE_LEVELS))
    else:  # SciPy's root finder raises ValueError where the cdf is NaN
        errors = *_NUMERIC_ERRORS, ValueError
        ppf = _suppress_numeric_errors(lambda x: spec.generator.ppf(x, *spec.shapes), errors)
        quantiles = ppf(_QUANTILE_LEVELS)
    return np.clip(quantiles if np.isfinite(quantiles[2]) else np.zeros(len(quantiles)), low, high)


def _make_component(
    spec: DistributionSpec, origin: float, shifted_endpoints: dict[float, float]
) -> MixtureComponent:
    """Build a component. `shifted_endpoints` keeps equal endpoints equal after the shift."""
    spec = _convert_pearson3(spec) if spec.family == "pearson3" else spec
    shapes, loc, scale = list(map(float, spec.shapes)), float(spec.loc), float(spec.scale)
    if spec.generator is None:
        function = spec.source.logpmf if spec.is_discrete else spec.source.logpdf
    else:
        function = get_standard_log_density(spec.generator, spec.family)
    log_density = _suppress_numeric_errors(lambda z: function(z, *shapes))
    bounds = list(map(float, spec.bounds))
    low, high = [(x - loc) / scale for x in bounds] or spec.get_standard_support()
    quantiles = _estimate_quantiles(spec, low, high)
    if spec.is_discrete:
        if spec.family in _DEGENERATE_FAMILIES and spec.generator.stats(*shapes, moments="v") == 0:
            low = high = quantiles[2]
        low, high, log_density = low - 0.5, high + 0.5, _interpolate_log_pmf(log_density)

    def make_endpoint(z: float, side: int, exact_x: float | None = None) -> Endpoint:
        x = loc + scale * z if exact_x is None else exact_x
        shifted = (loc - origin) + scale * z if exact_x is None else exact_x - origin
        return Endpoint(z, shifted_endpoints.setdefault(x, shifted), side)

    endpoints = [make_endpoint(low, 1, *bounds[:1]), make_endpoint(high, -1, *bounds[1:])]
    is_centered = low < 0 < high and quantiles[1] <= 0 <= quantiles[3] and not spec.is_discrete
    if spec.family and is_centered and not np.isfinite(log_density(np.zeros(1))[0]):
        endpoints += [make_endpoint(0.0, 1), make_endpoint(0.0, -1)]
    reflected = _suppress_numeric_errors(lambda z: function(z, *shapes[::-1]))
    return MixtureComponent(
        log_density,
        quantiles,
        endpoints,
        loc - origin,
        scale,
        has_full_support=bool(spec.family) or (spec.generator is None and not spec.is_discrete),
        is_discrete=spec.is_discrete,
        is_slow=spec.family in SLOW_FAMILIES,
        discontinuities=np.asarray(get_histogram_edges(spec.generator), np.float64),
        reflected_log_density=reflected if spec.family == "beta" else None,
    )


def make_densities(*specs: DistributionSpec, origin: float = 0.0) -> list[Density]:
    """Build the densities of single distributions, on an axis that starts at `origin`."""
    shifted_endpoints: dict[float, float] = {}

    def iter_components(spec: DistributionSpec) -> Iterator[MixtureComponent]:
        if not isinstance(spec.source, stats.Mixture):
            yield _make_component(spec, origin, shifted_endpoints)
            return
        weights = np.asarray(spec.source.weights, np.float64)
        for source, weight in zip(spec.source.components, weights / weights.sum(), strict=True):
            for component in (
                iter_components(parse_distribution(source, spec.name)) if weight else ()
            ):
                yield replace(component, log_weight=math.log(weight))

    return [Density(list(iter_components(spec))) for spec in align_periods(specs)]
