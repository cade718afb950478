"""Parse SciPy's distribution objects into a family and parameters, and validate them."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats

from ..._compat import scipy as compat
from ..._core.validation import as_real_array

_INFINITE_SHAPE_FAMILIES = {None, "t", "truncnorm", "truncweibull_min"}


@dataclass(frozen=True)
class DistributionSpec:
    """A distribution, or a batch of them: the user's `source` and its classic parameters.

    `generator` is the classic family, such as `stats.gamma`, if there is one. `family` is the name
    of a built-in classic or multivariate family, and `name` that of the argument.
    """

    name: str
    source: Any
    family: str | None = None
    generator: Any = None
    shapes: tuple[np.ndarray, ...] = ()
    loc: np.ndarray = field(default_factory=lambda: np.zeros(()))
    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    bounds: tuple[Any, ...] = ()
    """The ends of a `stats.Uniform`, which loc and scale only approximate; or of the interval that
    represents the circle of a von Mises, if it is not centered on `loc`."""

    @property
    def is_multivariate(self) -> bool:
        """Whether the outcomes are vectors or matrices."""
        return self.generator is None and self.family is not None

    @property
    def is_discrete(self) -> bool:
        """Whether the distribution has a probability mass function."""
        if self.generator is not None:
            return isinstance(self.generator, stats.rv_discrete)
        if self.is_multivariate:
            return hasattr(self.source, "logpmf")
        return compat.is_discrete_random_variable(self.source)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The broadcast shape of the parameters."""
        if self.family == "multinomial":
            return np.broadcast_shapes(self.source.n.shape, self.source.p.shape[:-1])
        if self.generator is None:
            return () if self.is_multivariate else np.shape(self.source.support()[0])
        shapes = [x.shape for x in (*self.shapes, self.loc, self.scale)]
        return broadcast_batch_shapes(shapes, f"the parameters of {self.name}")

    def select_element(self, index: tuple[int, ...], shape: tuple[int, ...]) -> DistributionSpec:
        """Return the distribution at `index` of the batch, broadcast to `shape`."""

        def select_parameter(x: Any) -> np.ndarray:
            return np.asarray(np.broadcast_to(x, shape)[index])

        if not self.batch_shape:
            return self
        if self.generator is None:
            return replace(self, source=compat.map_parameters(self.source, select_parameter))
        return replace(
            self,
            shapes=tuple(map(select_parameter, self.shapes)),
            loc=select_parameter(self.loc),
            scale=select_parameter(self.scale),
            bounds=tuple(map(select_parameter, self.bounds)),
        )

    def get_standard_support(self) -> tuple[float, float]:
        """Return the support of a single univariate distribution, before `loc` and `scale`."""
        if self.family == "vonmises":  # SciPy's support is the real line, where the density repeats
            return -np.pi, np.pi
        if self.generator is None:
            low, high = self.source.support()
        else:
            low, high = compat.get_standard_support(self.generator, *map(float, self.shapes))
        return float(low), float(high)


def broadcast_batch_shapes(shapes: list[tuple[int, ...]], subject: str) -> tuple[int, ...]:
    """Broadcast `shapes`, or raise an error that names `subject`."""
    distinct = set(shapes) - {()}
    try:
        return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())
    except ValueError:
        text = " and ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)
        raise ValueError(f"{subject} have the shapes {text}, which do not broadcast") from None


def get_builtin_name(generator: Any) -> str | None:
    """Return the family's name in `scipy.stats`, or None for a user's class of any name."""
    name = generator.name
    return name if type(getattr(stats, name, None)) is type(generator) else None


def _to_parameter(value: Any, name: str) -> np.ndarray:
    if type(value) is float or (type(value) is int and abs(value) < 2**53):
        return np.array(value, np.float64)
    return as_real_array(value, f"a parameter of {name}").astype(np.float64, copy=False)


def _make_classic_spec(
    name: str, source: Any, generator: Any, *args: Any, **keywords: Any
) -> DistributionSpec:
    parameters = compat.parse_parameters(generator, *args, **keywords)
    *shapes, loc, scale = [_to_parameter(value, name) for value in parameters]
    family = get_builtin_name(generator)
    return DistributionSpec(name, source, family, generator, tuple(shapes), loc, scale)


def get_shape_names(generator: Any) -> list[str]:
    """Return the names of a classic family's shape parameters."""
    return (generator.shapes or "").replace(",", " ").split()


def _parse_random_variable(source: Any, name: str) -> DistributionSpec:
    """Parse a new-style distribution, as a classic family if it equals one."""
    # A transformed distribution exposes the parameters of the original, so the type must decide.
    make_spec = functools.partial(_make_classic_spec, name, source)
    if isinstance(source, stats.Normal):
        return make_spec(stats.norm, source.mu, source.sigma)
    if isinstance(source, stats.Logistic):
        return make_spec(stats.logistic)
    if isinstance(source, stats.Binomial):
        return make_spec(stats.binom, source.n, source.p)
    if isinstance(source, stats.Uniform):
        low, high = (np.asarray(x, np.float64) for x in (source.a, source.b))
        return replace(make_spec(stats.uniform, low, high - low), bounds=(low, high))
    if generator := compat.get_classic_family(source):
        return make_spec(generator, *(getattr(source, x) for x in get_shape_names(generator)))
    if (operand := compat.get_affine_operand(source)) and np.all(source.scale > 0):
        spec = _parse_random_variable(operand, name)
        if spec.generator is not None and not spec.bounds:
            loc, scale = source.loc + source.scale * spec.loc, source.scale * spec.scale
            return make_spec(spec.generator, *spec.shapes, loc, scale)
    return DistributionSpec(name, source)


def parse_distribution(source: Any, name: str) -> DistributionSpec:
    """Parse the argument `name`, which must be a SciPy distribution with its parameters."""
    if isinstance(source, stats.distributions.rv_frozen):
        return _make_classic_spec(name, source, source.dist, *source.args, **source.kwds)
    if isinstance(source, stats.rv_continuous | stats.rv_discrete):
        if source.numargs:
            raise TypeError(
                f"{name} is a family; give it its parameters: {source.name}({source.shapes})"
            )
        return _make_classic_spec(name, source, source)
    if compat.is_random_variable(source):
        return _parse_random_variable(source, name)
    if family := compat.get_multivariate_name(source):
        return DistributionSpec(name, source, family)
    raise TypeError(
        f"{name} must be a scipy.stats distribution with its parameters, such as stats.norm(0, 1), "
        f"not {type(source).__name__}; to compare probabilities with a discrete distribution, pass "
        "its pmf at the same outcomes, and for samples use infobits.estimate or infobits.fit"
    )


def to_univariate(spec: DistributionSpec) -> DistributionSpec:
    """Convert a multivariate normal of one dimension to a normal, and return others unchanged."""
    if spec.family != "multivariate_normal" or spec.source.dim != 1:
        return spec
    mean, deviation = spec.source.mean[0], np.sqrt(spec.source.cov.item())
    return _make_classic_spec(spec.name, spec.source, stats.norm, mean, deviation)


def _get_valid_mask(spec: DistributionSpec) -> Any:
    if spec.family == "multinomial":
        has_nan = np.isnan(spec.source.p).any(axis=-1)
        return ~(compat.get_invalid_multinomial_mask(spec.source) | has_nan)
    if spec.generator is None:
        return np.bool_(spec.is_multivariate) or ~np.isnan(spec.source.support()[0])
    with np.errstate(all="ignore"):
        is_valid = np.isfinite(spec.loc) & np.isfinite(spec.scale) & (spec.scale[()] > 0)
        is_valid = is_valid & np.bool_(compat.are_valid_shapes(spec.generator, *spec.shapes))
    allows_infinity = spec.family in _INFINITE_SHAPE_FAMILIES
    for shape in spec.shapes:
        is_valid = is_valid & (~np.isnan(shape) if allows_infinity else np.isfinite(shape))
    return is_valid


def validate_parameters(spec: DistributionSpec) -> None:
    """Raise for the first distribution of the batch whose parameters are invalid."""
    if isinstance(spec.source, stats.Mixture):
        for k, component in enumerate(spec.source.components):
            validate_parameters(parse_distribution(component, f"{spec.name}.components[{k}]"))
    shape, is_valid = spec.batch_shape, _get_valid_mask(spec)
    if is_valid.all() or 0 in shape:
        return
    index = tuple(np.argwhere(~np.broadcast_to(is_valid, shape))[0].tolist())
    detail = f" at {list(index)}" if index else ""
    if isinstance(spec.source, stats.distributions.rv_frozen):
        element = spec.select_element(index, shape)
        values = [*(f"{x:g}" for x in element.shapes), f"loc={element.loc:g}"]
        values += [] if spec.is_discrete else [f"scale={element.scale:g}"]
        detail += f": {spec.generator.name}({', '.join(values)})"
    raise ValueError(
        f"{spec.name} has invalid parameters{detail}; each must be finite and in the range that "
        "SciPy documents, and a scale must be above 0"
    )


def validate_comparable(p: DistributionSpec, q: DistributionSpec) -> None:
    """Raise if one distribution is discrete and the other continuous."""
    if p.is_discrete != q.is_discrete:
        discrete, continuous = (p, q) if p.is_discrete else (q, p)
        raise ValueError(
            f"{discrete.name} is discrete and {continuous.name} is continuous, so a probability "
            "would be compared with a density; round the continuous one with differences of its cdf"
        )
