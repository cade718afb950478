"""Closed-form KL divergences within one-dimensional families; NaN where a formula does not hold."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.elementwise import apply_elementwise
from .._jit.vector_math import two_sum
from .._kernels.distributions.closed_form_kl import KL_BY_FAMILY
from .common.circular import compute_vonmises_kl
from .common.spec import DistributionSpec
from .dirichlet import compute_precise_dirichlet_kl

_ONE = np.ones(())

_GENERALIZATIONS: dict[str | None, Callable[[DistributionSpec], DistributionSpec]] = {
    "bernoulli": lambda x: replace(x, family="binom", shapes=(_ONE, *x.shapes)),
    "geom": lambda x: replace(x, family="nbinom", shapes=(_ONE, *x.shapes), loc=x.loc + 1),
    "chi2": lambda x: replace(x, family="gamma", shapes=(x.shapes[0] / 2,), scale=x.scale * 2),
    "erlang": lambda x: replace(x, family="gamma"),
    "expon": lambda x: replace(x, family="gamma", shapes=(_ONE,)),
}
"""Families that are special cases of another."""


def _to_general_family(spec: DistributionSpec) -> DistributionSpec:
    return _GENERALIZATIONS[spec.family](spec) if spec.family in _GENERALIZATIONS else spec


def _get_term_parameters(spec: DistributionSpec) -> list[Any]:
    if spec.family != "uniform":
        return [*spec.shapes, spec.loc] + ([] if spec.is_discrete else [spec.scale])
    with np.errstate(all="ignore"):
        if spec.bounds:
            return [*spec.bounds, *two_sum(spec.bounds[1], -spec.loc)]
        return [spec.loc, spec.loc + spec.scale, spec.scale, 0.0]


def compute_kl_divergence(
    p: DistributionSpec, q: DistributionSpec, unit: float
) -> np.ndarray | None:
    """Return KL(p‖q) divided by `unit` nats, or None if the families have no formula."""
    if p.family == q.family == "vonmises":
        return np.asarray(compute_vonmises_kl(p, q) / unit)
    if not p.family == q.family == "expon":
        p, q = _to_general_family(p), _to_general_family(q)
    if p.family != q.family or p.family not in KL_BY_FAMILY:
        return None
    parameters = [*_get_term_parameters(p), *_get_term_parameters(q)]
    return apply_elementwise(KL_BY_FAMILY[p.family], parameters, unit)


def compute_precise_kl(p: DistributionSpec, q: DistributionSpec) -> float | None:
    """Return KL in nats for one valid pair whose formula cancelled, if a slower one exists."""
    if p.family == q.family == "beta" and (p.loc, p.scale) == (q.loc, q.scale):
        return compute_precise_dirichlet_kl(np.array(p.shapes), np.array(q.shapes))
    return None
