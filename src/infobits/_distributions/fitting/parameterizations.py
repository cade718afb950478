"""The members of a family as a function of unconstrained, well-scaled coordinates."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ..._compat.scipy import get_shape_domains
from ..common.log_densities import SLOW_FAMILIES
from ..common.spec import get_builtin_name
from . import estimators
from .samples import WeightedSample

_MAX_LOG_SHAPE = 13.0  # beyond this, a family is indistinguishable from its limiting form
_DOUBLE_FAMILIES = {"dgamma", "dweibull"}  # whose density can be 0 at loc
_SCANNED_LOC_COUNT = 200
_NO_COORDINATES = np.empty((1, 0))
_NARROW_SUPPORT = "its support is too narrow"


class FitFailure(Exception):
    """The reason why no member of a family can be fitted."""


class Parameterization(NamedTuple):
    """A set of members to search, and rows of coordinates to start from."""

    to_columns: Callable[[np.ndarray, WeightedSample], Any]
    """Maps rows of coordinates to the shapes, loc and scale, each a scalar or a column."""
    starts: np.ndarray = _NO_COORDINATES
    derived_count: int = 0
    """The number of parameters that are computed from the sample instead of being searched."""
    make_restarts: Callable[[np.ndarray], np.ndarray] | None = None
    """For a cost with many local minima, maps one of them to further rows to start from."""

    def to_parameters(self, coordinates: np.ndarray, sample: WeightedSample) -> np.ndarray:
        """Return a row of shapes, loc and scale for each row of `coordinates`."""
        columns = self.to_columns(coordinates, sample)
        parameters = np.empty((len(coordinates), len(columns)))
        for k, column in enumerate(columns):
            parameters[:, k] = column
        return parameters


class ShapeDomain(NamedTuple):
    """The interval of a shape parameter."""

    low: float
    high: float

    def to_shape(self, coordinate: np.ndarray) -> np.ndarray:
        """Map the real line to the interval."""
        if math.isinf(self.low) and math.isinf(self.high):
            return coordinate
        if math.isinf(self.high - self.low):
            # The limit is approached smoothly, since a kink would stall Newton's method.
            linear = coordinate.clip(1 - _MAX_LOG_SHAPE, _MAX_LOG_SHAPE - 1)
            distance = np.exp(linear + np.tanh(coordinate - linear))
            return self.low + distance if math.isinf(self.high) else self.high - distance
        return self.low + (self.high - self.low) * special.expit(coordinate)

    @property
    def starts(self) -> list[float]:
        """Coordinates to start from."""
        is_unbounded = math.isinf(self.low) and math.isinf(self.high)
        return [0.15, -0.15, 0.7, -0.7, 4.0, -4.0] if is_unbounded else [0.4, -0.7, 1.6, 3.4]


def _get_shape_domains(family: Any) -> list[ShapeDomain]:
    if get_builtin_name(family) is None:
        return [ShapeDomain(0.0, math.inf)] * family.numargs
    domains = get_shape_domains(family)
    if any(is_integer for *_, is_integer in domains):
        raise FitFailure("it has an integer shape parameter")
    return [ShapeDomain(low, high) for low, high, _ in domains]


def _to_shapes(domains: list[ShapeDomain], coordinates: np.ndarray) -> list[np.ndarray]:
    return [domain.to_shape(x) for domain, x in zip(domains, coordinates.T, strict=False)]


def _make_shape_starts(domains: list[ShapeDomain]) -> np.ndarray:
    count = None if len(domains) < 3 else 2
    return np.array(list(itertools.product(*(domain.starts[:count] for domain in domains))))


class _ContinuousFamily(NamedTuple):
    """The properties of a family's standard members that do not depend on the sample."""

    domains: list[ShapeDomain]
    shape_starts: np.ndarray
    quartiles: np.ndarray
    endpoints: list[float | None]
    """The bounds of the support, where they are finite and the same for all shapes."""
    is_singular: list[bool]
    """Whether the density can be 0 or infinite at each endpoint."""


@functools.lru_cache(256)
def _describe_family(family: Any) -> _ContinuousFamily:
    domains = _get_shape_domains(family)
    starts = _make_shape_starts(domains)
    shapes = _to_shapes(domains, starts)
    bounds = [np.unique(x[x == x]) for x in map(np.atleast_1d, family.support(*shapes))]
    endpoints = [float(x[0]) if len(x) == 1 and np.isfinite(x[0]) else None for x in bounds]
    is_singular = [
        family is stats.pearson3 if x is None else not np.isfinite(family.logpdf(x, *shapes)).all()
        for x in endpoints
    ]
    quartiles = family.ppf(np.array([[0.25], [0.5], [0.75]]), *shapes)
    return _ContinuousFamily(domains, starts, quartiles, endpoints, is_singular)


class _ContinuousParameterizer:
    """Builds the parameterizations of one continuous family for one sample."""

    def __init__(self, family: Any, sample: WeightedSample) -> None:
        self.family, self.sample = _describe_family(family), sample
        self.name = get_builtin_name(family)
        self.center, self.spread = sample.center, sample.spread
        # The closed forms maximize the density, which rounded values are not scored by.
        self.estimator_name = self.name if sample.rounding_intervals is None else None

    def _make_searched(self, to_loc_scale: Callable[..., Any], *starts: Any) -> Parameterization:
        """Search the shapes, and the coordinates that are the arguments of `to_loc_scale`."""
        domains, shape_starts = self.family.domains, self.family.shape_starts
        rows = [np.column_stack(np.broadcast_arrays(*shape_starts.T, *x)) for x in starts]
        return Parameterization(
            lambda x, _: [*_to_shapes(domains, x), *to_loc_scale(*x.T[len(domains) :])],
            np.concatenate(rows),
        )

    def _to_endpoint(self, side: int, coordinate: Any) -> Any:
        """Put an endpoint beyond the values, at a distance that has a smooth minimum at 0."""
        margin = self.sample.margins[side] * self.family.is_singular[side]
        excess = np.sinh(np.minimum(np.abs(coordinate), _MAX_LOG_SHAPE / 2)) ** 2
        # The slack covers rounding. Under a very heavy tail, the spread would overstate it.
        slack = 1e-12 * min(self.spread, abs(self.center - self.sample.span[side]) or self.spread)
        distance = margin + slack + self.spread * excess
        return self.sample.span[side] + (distance if side else -distance)

    def _iter_unbounded(self) -> Iterator[Parameterization]:
        if estimate := estimators.LOC_SCALE_ESTIMATORS.get(self.estimator_name):
            yield Parameterization(lambda _, sample: estimate(sample), derived_count=2)
            return

        def to_loc_scale(offset: Any, log_scale: Any) -> tuple[Any, Any]:
            scale = self.spread * np.exp(log_scale)
            return self.center + offset * np.hypot(self.spread, scale), scale

        first, median, third = self.family.quartiles
        extent = (self.sample.values[-1] - self.sample.values[0]) / self.spread
        scales = [factor / (third - first) for factor in (1, 4, math.sqrt(extent), extent)]
        starts = [[-median * x / np.hypot(1, x), np.log(x)] for x in scales]
        searched = self._make_searched(to_loc_scale, *starts)
        if self.name == "tukeylambda":  # shapes below 1 and above 2 give similar densities
            yield searched._replace(starts=searched.starts[searched.starts[:, 0] > 2])
            searched = searched._replace(starts=searched.starts[searched.starts[:, 0] < 1])
        if self.name not in _DOUBLE_FAMILIES:
            yield searched
            return
        # The cost has a local minimum between each two values, so loc is scanned over those.
        values = self.sample.fine_summary.values
        offsets = (values[:-1] + np.diff(values) / 2 - self.center) / self.spread
        offsets = offsets[np.abs(offsets).argsort()[:_SCANNED_LOC_COUNT]]

        def make_restarts(x: np.ndarray) -> np.ndarray:
            restarts = np.tile(x, (len(offsets) + 1, 1))
            restarts[1:, 1] = offsets / np.hypot(1, np.exp(x[2]))
            return restarts

        starts = [[offsets[0] / np.hypot(1, x), np.log(x)] for x in scales]
        yield self._make_searched(to_loc_scale, *starts)._replace(make_restarts=make_restarts)

    def _iter_bounded(self, low: float, high: float) -> Iterator[Parameterization]:
        def to_loc_scale(a: Any, b: Any) -> tuple[Any, Any]:
            return a - low * (b - a) / (high - low), (b - a) / (high - low)

        def to_support(left: Any, right: Any) -> tuple[Any, Any]:
            return to_loc_scale(self._to_endpoint(0, left), self._to_endpoint(1, right))

        if self.estimator_name == "uniform":
            yield Parameterization(lambda *_: to_support(0.0, 0.0), derived_count=2)
            return
        if self.family.domains and self.sample.values[0] >= 0 and self.sample.values[-1] <= 1:
            yield self._make_searched(lambda: to_loc_scale(0.0, 1.0), [])
        yield self._make_searched(to_support, [0.2, 0.2], [0.9, 0.9], [0.2, 2.0], [2.0, 0.2])

    def _iter_profiled(self) -> Iterator[Parameterization]:
        """Search at most loc, since the shapes and scale have a closed form given loc."""
        estimate = estimators.PROFILE_ESTIMATORS[self.estimator_name]
        count = len(self.family.domains) + 1

        def to_columns(loc: np.ndarray, sample: WeightedSample) -> list[np.ndarray]:
            *shapes, scale = estimate(sample.values - loc[:, None], sample.weights)
            return [*shapes, loc, scale]

        if self.sample.values[0] >= 0:
            yield Parameterization(lambda _, x: to_columns(np.zeros(1), x), derived_count=count)
        if self.estimator_name in estimators.DECREASING_FAMILIES:
            loc = self._to_endpoint(0, np.zeros(1))
            yield Parameterization(lambda _, x: to_columns(loc, x), derived_count=count + 1)
        else:
            yield Parameterization(
                lambda x, sample: to_columns(self._to_endpoint(0, x[:, 0]), sample),
                np.array([[0.01], [0.1], [0.35], [0.8], [1.5], [2.5], [_MAX_LOG_SHAPE / 2 + 1]]),
                count,
            )

    def _iter_half_line(self, side: int, endpoint: float) -> Iterator[Parameterization]:
        def to_loc_scale(position: Any, log_ratio: Any) -> tuple[Any, Any]:
            # A scale relative to the distance keeps the path towards a limiting form straight.
            scale = np.hypot(self.center - position, self.spread / 10) * np.exp(log_ratio)
            return position - endpoint * scale, scale

        start = -np.log(np.abs(self.family.quartiles[1] - endpoint))
        if side == 0 and self.sample.values[0] >= 0:  # most positive quantities start at 0
            if endpoint == 0:
                yield self._make_searched(lambda x: to_loc_scale(0.0, x), [start], [start + 2])
            elif endpoint > 0:
                yield self._make_searched(lambda x: (0, self._to_endpoint(0, x) / endpoint), [0.05])
        yield self._make_searched(
            lambda x, log_ratio: to_loc_scale(self._to_endpoint(side, x), log_ratio),
            *([x, start] for x in (0.1, 0.7, 1.5)),
        )

    def _make_pearson3(self, side: int) -> Parameterization:
        """Search the endpoint of this shifted gamma, where its density can be infinite."""

        def to_columns(x: np.ndarray, _: WeightedSample) -> list[np.ndarray]:
            skew, scale = (1 - 2 * side) * np.exp(x[:, 0]), self.spread * np.exp(x[:, 1])
            return [skew, self._to_endpoint(side, x[:, 2]) + 2 * scale / skew, scale]

        return Parameterization(to_columns, np.array([[1.0, 0.0, 0.02], [1.5, 2.0, 0.02]]))

    def _iter_truncated(self) -> Iterator[Parameterization]:
        """Derive the shapes that bound the support from the extreme values."""
        to_columns, starts = estimators.TRUNCATED_FAMILIES[self.name]
        if not all(map(math.isfinite, self.sample.span)):
            raise FitFailure(_NARROW_SUPPORT)
        if self.sample.rounding_intervals is None:
            low, high = self._to_endpoint(0, 0.0), self._to_endpoint(1, 0.0)
            yield Parameterization(lambda x, _: to_columns(low, high, *x.T), np.array(starts), 2)
            return
        width = np.ptp(self.sample.rounding_intervals[:, 0])
        coordinate = math.asinh(math.sqrt(width / self.spread))
        yield Parameterization(
            lambda x, _: to_columns(
                self._to_endpoint(0, x[:, 0]), self._to_endpoint(1, x[:, 1]), *x.T[2:]
            ),
            np.array([[coordinate, coordinate, *start] for start in starts]),
        )

    def iter_parameterizations(self) -> Iterator[Parameterization]:
        """Yield the family with its support in the conventional position, and shifted."""
        low, high = endpoints = self.family.endpoints
        for endpoint, bound in zip(endpoints, self.sample.span, strict=True):
            if endpoint is not None and math.isinf(bound):
                raise FitFailure(_NARROW_SUPPORT)
        if self.name in estimators.TRUNCATED_FAMILIES:
            return self._iter_truncated()
        if self.estimator_name in estimators.PROFILE_ESTIMATORS:
            return self._iter_profiled()
        if self.name == "pearson3":
            return itertools.chain(self._iter_unbounded(), map(self._make_pearson3, (0, 1)))
        if low is None:
            return self._iter_unbounded() if high is None else self._iter_half_line(1, high)
        return self._iter_half_line(0, low) if high is None else self._iter_bounded(low, high)


def _parameterize_vonmises(sample: WeightedSample) -> Parameterization:
    """Fix the scale at 1: with a shorter period, the density would not be normalized."""
    if not sample.span[1] - sample.span[0] <= 2 * math.pi * (1 + 1e-6):
        raise FitFailure("it needs angles in radians, within one period of 2π")
    kappa, loc = estimators.estimate_vonmises(sample)
    if sample.rounding_intervals is None:
        return Parameterization(lambda *_: [kappa, loc, 1.0], derived_count=2)
    width = 1 / math.sqrt(1 + kappa)
    return Parameterization(
        lambda x, _: [kappa * np.exp(x[:, 0].clip(max=_MAX_LOG_SHAPE)), loc + width * x[:, 1], 1.0],
        np.zeros((1, 2)),
    )


def _match_nbinom_mean(mean: float, _: float, coordinate: np.ndarray) -> list[Any]:
    n = max(mean, 1) * np.exp(np.minimum(coordinate, _MAX_LOG_SHAPE))
    return [n, n / (n + mean)]


def _match_binom_mean(mean: float, maximum: float, coordinate: np.ndarray) -> list[Any]:
    n = maximum + np.floor(math.sqrt(maximum) * np.exp(np.minimum(coordinate, _MAX_LOG_SHAPE)))
    return [n, mean / n]


_SIZE_STARTS = np.arange(-4.0, _MAX_LOG_SHAPE)[:, None]
_MEAN_MATCHED_FAMILIES: dict[str | None, tuple[float, np.ndarray, Callable[..., list[Any]]]] = {
    "bernoulli": (0.0, _NO_COORDINATES, lambda mean, _: [mean]),
    "poisson": (0.0, _NO_COORDINATES, lambda mean, _: [mean]),
    "geom": (1.0, _NO_COORDINATES, lambda mean, _: [1 / mean]),
    "nbinom": (0.0, _SIZE_STARTS, _match_nbinom_mean),
    "binom": (0.0, _SIZE_STARTS, _match_binom_mean),
}
"""Families whose fit has the sample's mean: their first outcome, starts and shapes."""


def _estimate_count_loc(sample: WeightedSample, name: str) -> float:
    """Match the loc of a Poisson, binomial or negative binomial to the first three cumulants."""
    offset = (sample.values - sample.center) @ sample.weights
    deviations = sample.values - sample.center - offset
    variance, third = (deviations**k @ sample.weights for k in (2, 3))
    distance = variance if name == "poisson" else 2 * variance / (1 + third / variance)
    return np.rint(sample.center + offset - distance) if abs(distance) < 2**53 else math.inf


def _iter_discrete(family: Any, sample: WeightedSample) -> Iterator[Parameterization]:
    if not sample.is_integer:
        raise FitFailure("it needs integer data")
    name = get_builtin_name(family)
    if name == "poisson_binom":
        raise FitFailure("its shape is a vector of unknown length")
    if is_mean_matched := name in _MEAN_MATCHED_FAMILIES:
        low, starts, match_mean = _MEAN_MATCHED_FAMILIES[name]
    else:
        domains = _get_shape_domains(family)
        starts = _make_shape_starts(domains)
        low = np.min(family.support(*_to_shapes(domains, starts))[0])
    if math.isinf(sample.span[0]) and math.isfinite(low):
        raise FitFailure(_NARROW_SUPPORT)

    def make_parameterization(loc: float) -> Parameterization:
        mean, maximum = sample.weights @ (sample.values - loc), sample.values[-1] - loc

        def to_columns(x: np.ndarray, _: WeightedSample) -> list[Any]:
            shapes = match_mean(mean, maximum, *x.T) if is_mean_matched else _to_shapes(domains, x)
            return [*shapes, loc, 1.0]

        return Parameterization(to_columns, starts, is_mean_matched + bool(loc))

    shifted = sample.values[0] - low if math.isfinite(low) else sample.center
    locs = [0.0, shifted] if sample.values[0] >= low else [shifted]
    if name in ("poisson", "binom", "nbinom"):
        locs.append(min(_estimate_count_loc(sample, name), shifted))
    return map(make_parameterization, dict.fromkeys(locs))


def iter_parameterizations(family: Any, sample: WeightedSample) -> Iterator[Parameterization]:
    """Yield each set of members to fit: with the support in its conventional position, and shifted.

    Raises:
        FitFailure: No member of `family` can describe `sample`.
    """
    if get_builtin_name(family) in SLOW_FAMILIES:
        raise FitFailure("SciPy takes milliseconds for each value of its density")
    if isinstance(family, stats.rv_discrete):
        return _iter_discrete(family, sample)
    if get_builtin_name(family) == "vonmises":
        return iter([_parameterize_vonmises(sample)])
    return _ContinuousParameterizer(family, sample).iter_parameterizations()
