"""The four measures that take either weights or SciPy distributions."""

import inspect
from collections.abc import Callable
from typing import Any

from ._core.recognition import is_distribution
from ._core.units import Base, get_nats_per_unit
from ._measures import divergences, entropies
from ._measures.engine.evaluation import Result
lazy from ._distributions import measures


def _evaluate_distributions(
    name: str, distributions: list[Any], base: Base, axis: int, normalize: bool
) -> Result:
    if axis != -1 or normalize:
        raise TypeError(
            f"axis and normalize do not apply to scipy.stats input; got {axis=}, {normalize=}"
        )
    return getattr(measures, name)(*distributions, get_nats_per_unit(base))


def _extend_docstring[Measure: Callable[..., Result]](
    original: Callable[..., Result],
) -> Callable[[Measure], Measure]:
    """Insert the function's docstring after the summary of that of `original`."""

    def set_docstring(function: Measure) -> Measure:
        opening, _, rest = (inspect.getdoc(original) or "").partition("\n\n")
        function.__doc__ = "\n\n".join([opening, inspect.getdoc(function) or "", rest])
        return function

    return set_docstring


@_extend_docstring(entropies.entropy)
def entropy(p: Any, *, base: Base = 2, axis: int = -1, normalize: bool = False) -> Result:
    """`p` may also be a `scipy.stats` distribution.

    A continuous one gives the differential entropy, which can be negative. Array parameters give
    an array.
    """
    if is_distribution(p):
        return _evaluate_distributions("entropy", [p], base, axis, normalize)
    return entropies.entropy(p, base=base, axis=axis, normalize=normalize)


@_extend_docstring(divergences.kl_divergence)
def kl_divergence(
    p: Any, q: Any, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """`p` and `q` may also be two `scipy.stats` distributions, whose array parameters broadcast.

    Pairs from one family have a closed form. Other univariate pairs are integrated or summed to
    1e-8, and raise if that tolerance cannot be reached. For the rest, see `monte_carlo_kl`.
    """
    if is_distribution(p) or is_distribution(q):
        return _evaluate_distributions("kl_divergence", [p, q], base, axis, normalize)
    return divergences.kl_divergence(p, q, base=base, axis=axis, normalize=normalize)


@_extend_docstring(divergences.cross_entropy)
def cross_entropy(
    p: Any, q: Any, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """`p` and `q` may also be two `scipy.stats` distributions."""
    if is_distribution(p) or is_distribution(q):
        return _evaluate_distributions("cross_entropy", [p, q], base, axis, normalize)
    return divergences.cross_entropy(p, q, base=base, axis=axis, normalize=normalize)


@_extend_docstring(divergences.js_divergence)
def js_divergence(
    p: Any, q: Any, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """`p` and `q` may also be two one-dimensional `scipy.stats` distributions."""
    if is_distribution(p) or is_distribution(q):
        return _evaluate_distributions("js_divergence", [p, q], base, axis, normalize)
    return divergences.js_divergence(p, q, base=base, axis=axis, normalize=normalize)
