"""Every use of SciPy's private API.

A *family* is a classic `rv_continuous` or `rv_discrete` instance, such as `stats.gamma`.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats


def _inherits_from(value: Any, base_name: str) -> bool:
    return any(base.__name__ == base_name for base in type(value).__mro__)


def is_random_variable(value: Any) -> bool:
    """Return whether `value` is a new-style distribution, such as `stats.Normal()`."""
    return _inherits_from(value, "_ProbabilityDistribution")


def is_discrete_random_variable(value: Any) -> bool:
    """Return whether `value` is a discrete new-style distribution."""
    return _inherits_from(value, "DiscreteDistribution")


def map_parameters(random_variable: Any, function: Callable[[Any], Any]) -> Any:
    """Copy a new-style distribution, applying `function` to each of its parameters."""
    result = copy.copy(random_variable)
    parameters = result._original_parameters
    result._update_parameters(**{name: function(value) for name, value in parameters.items()})
    return result


def get_affine_operand(random_variable: Any) -> Any:
    """Return X if the argument is `X * scale + loc`, and otherwise None."""
    is_affine = type(random_variable).__name__ == "ShiftedScaledDistribution"
    return random_variable._dist if is_affine else None


def get_classic_family(random_variable: Any) -> Any:
    """Return the family from which `make_distribution` made the argument's class, or None."""
    attributes = vars(type(random_variable))
    for name in ("pdf", "logpdf", "pmf", "logpmf"):
        family = getattr(attributes.get(f"_{name}_formula"), "__self__", None)
        if isinstance(family, stats.rv_continuous | stats.rv_discrete):
            return family
    return None


def get_multivariate_name(value: Any) -> str | None:
    """Return the family name of a frozen multivariate distribution, and otherwise None."""
    name = type(value).__name__
    is_frozen = _inherits_from(value, "multi_rv_frozen") or name == "matrix_t_frozen"
    return name.removesuffix("_frozen") if is_frozen else None


def get_family_type(value: Any) -> type:
    """Return the type that a family of any kind and its frozen distributions have in common."""
    if isinstance(value, type):
        return value
    if isinstance(value, stats.distributions.rv_frozen):
        return type(value.dist)
    is_frozen = type(value).__name__.endswith("_frozen")
    return type(getattr(value, "_dist", value) if is_frozen else value)


def get_invalid_multinomial_mask(frozen: Any) -> np.ndarray:
    """Return where SciPy considers the parameters of a frozen multinomial invalid."""
    return frozen.npcond


def parse_parameters(family: Any, *args: Any, **keywords: Any) -> tuple[Any, ...]:
    """Return the shapes, then loc and scale, from the arguments of `family(...)`."""
    shapes, loc, scale = family._parse_args(*args, **keywords)
    return *shapes, loc, scale


def are_valid_shapes(family: Any, *shapes: Any) -> Any:
    """Return where the shapes are in the family's domain."""
    return family._argcheck(*shapes)


def get_standard_support(family: Any, *shapes: Any) -> tuple[Any, Any]:
    """Return the support for loc 0 and scale 1, without validating the shapes."""
    return family._get_support(*shapes)


def get_shape_domains(family: Any) -> list[tuple[float, float, bool]]:
    """Return the lower bound, upper bound and integrality of each shape of a built-in family."""
    return [(*shape.endpoints, shape.integrality) for shape in family._shape_info()]


def has_integrated_cdf(family: Any) -> bool:
    """Return whether SciPy computes the cdf of `family` by one quadrature for each point."""
    is_generic = type(family)._cdf is stats.rv_continuous._cdf
    return is_generic or family.name in ("genhyperbolic", "geninvgauss", "norminvgauss")


def get_histogram_edges(family: Any) -> Any:
    """Return the bin edges of an `rv_histogram`, and no edges for any other family."""
    return family._histogram[1] if isinstance(family, stats.rv_histogram) else []


def get_outcome_table(family: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the outcomes and probabilities of `rv_discrete(values=...)`, and otherwise None."""
    return (family.xk, family.pk) if hasattr(family, "xk") else None


_BROADCASTING_NAMES = [
    *("beta", "cauchy", "chi", "expon", "gamma", "gumbel_l", "gumbel_r", "halfnorm", "invgamma"),
    *("invgauss", "johnsonsu", "laplace", "logistic", "lognorm", "lomax", "nakagami", "norm"),
    *("pareto", "rayleigh", "uniform", "weibull_min"),
]
BROADCASTING_FAMILIES = {type(getattr(stats, name)): name for name in _BROADCASTING_NAMES}
"""Families whose private methods broadcast their arguments, and whose support has fixed ends."""


def evaluate_standard(family: Any, method: str, x: np.ndarray, *shapes: Any) -> np.ndarray:
    """Return `family.logpdf(x, *shapes)`, or likewise "logpmf", "cdf" or "sf", for valid shapes.

    The public methods cost about 100 µs per call, and evaluate every function of the shapes once
    per point. For `BROADCASTING_FAMILIES` both are avoided. Call it with NumPy's errors ignored.
    """
    if type(family) not in BROADCASTING_FAMILIES:
        return getattr(family, method)(x, *shapes)
    if method == "sf" and family.name == "beta":  # SciPy's own is a hundred times as slow
        return evaluate_standard(family, "cdf", 1 - x, *shapes[::-1])
    values = getattr(family, f"_{method}")(x, *map(np.asarray, shapes))
    if family.a == -np.inf and family.b == np.inf:
        return values
    if method == "logpdf":
        outside = np.minimum(x, -np.inf)  # keeps NaN
        return np.where(family._support_mask(x, *shapes), values, outside)
    below = float(method == "sf")
    return np.where(x <= family.a, below, np.where(x >= family.b, 1 - below, values))
