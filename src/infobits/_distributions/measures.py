"""The measures of SciPy distributions: a closed form where one holds, and otherwise an integral."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from .._compat.scipy import get_family_type
from .._measures.engine.evaluation import Result
from . import closed_forms, entropies, multivariate
from .common.log_densities import compute_poisson_logpmf
from .common.spec import (
    DistributionSpec,
    broadcast_batch_shapes,
    parse_distribution,
    to_univariate,
    validate_comparable,
    validate_parameters,
)
from .integration import numerical

_registered_formulas: dict[tuple[type, type], Callable[[Any, Any], Any]] = {}


def register_kl[Formula: Callable[[Any, Any], Any]](
    p_family: Any, q_family: Any
) -> Callable[[Formula], Formula]:
    """Register a formula that `kl_divergence` and `cross_entropy` use for two families.

    The formula takes the two distributions and returns KL(p‖q) in nats, or `NotImplemented` where
    it does not hold. It takes precedence over a built-in one.

    Args:
        p_family: A family such as `stats.rayleigh` or `stats.wishart`, or a class such as
            `stats.Logistic`.
        q_family: The same for the second distribution.

    Returns:
        A decorator that registers the formula and returns it unchanged.

    Raises:
        TypeError: `p_family` or `q_family` is not a SciPy family.

    Examples:
        >>> from infobits import kl_divergence
        >>> @register_kl(stats.maxwell, stats.maxwell)
        ... def maxwell_kl(p, q):
        ...     if np.any(p.support()[0] != q.support()[0]):
        ...         return NotImplemented
        ...     ratio = p.var() / q.var()
        ...     return 1.5 * (ratio - 1 - np.log(ratio))
        >>> print(kl_divergence(stats.maxwell(), stats.maxwell(scale=2), base="e"))
        0.954441541680
    """
    for name, family in (("p_family", p_family), ("q_family", q_family)):
        if not hasattr(family, "logpdf") and not hasattr(family, "logpmf"):
            raise TypeError(f"{name} must be a family, such as stats.gamma, not {family!r:.60}")

    def register_formula(formula: Formula) -> Formula:
        _registered_formulas[get_family_type(p_family), get_family_type(q_family)] = formula
        return formula

    return register_formula


def _parse_pair(p: Any, q: Any) -> tuple[DistributionSpec, DistributionSpec]:
    p_spec, q_spec = parse_distribution(p, "p"), parse_distribution(q, "q")
    if p_spec.family != q_spec.family:
        p_spec, q_spec = to_univariate(p_spec), to_univariate(q_spec)
    validate_comparable(p_spec, q_spec)
    broadcast_batch_shapes([p_spec.batch_shape, q_spec.batch_shape], "the batches of p and q")
    return p_spec, q_spec


def _fill_missing_values(
    values: Any, compute_scalar: Callable[..., float], specs: list[DistributionSpec], unit: float
) -> Result:
    """Apply `compute_scalar` to each distribution or pair for which `values` is NaN or None."""
    if values is not None and not (values.size and math.isnan(values.min())):
        return values[()]
    for spec in specs:
        validate_parameters(spec)
    shape = np.broadcast_shapes(*(spec.batch_shape for spec in specs))
    values = np.full(shape, np.nan) if values is None else values
    for index in map(tuple, np.argwhere(np.isnan(values)).tolist()):
        try:
            values[index] = compute_scalar(*(x.select_element(index, shape) for x in specs)) / unit
        except numerical.AccuracyError as error:
            raise ValueError(f"at {list(index)}, {error}" if index else str(error)) from None
    return values[()]


def _evaluate_kl_formula(
    p: DistributionSpec, q: DistributionSpec, unit: float
) -> np.ndarray | None:
    """Return KL from a registered or built-in formula, with NaN where that does not hold."""
    formula = _registered_formulas.get((get_family_type(p.source), get_family_type(q.source)))
    is_multivariate = p.is_multivariate or q.is_multivariate
    if formula or is_multivariate:
        validate_parameters(p)
        validate_parameters(q)
    nats = formula(p.source, q.source) if formula else NotImplemented
    if nats is NotImplemented:
        if not is_multivariate:
            return closed_forms.compute_kl_divergence(p, q, unit)
        nats = multivariate.compute_kl_divergence(p, q)
    elif not np.all(np.asarray(nats) >= 0):
        raise ValueError(f"the registered formula gave {np.min(nats)}, which is not a divergence")
    return np.divide(nats, unit, out=np.empty(np.broadcast_shapes(p.batch_shape, q.batch_shape)))


def _compute_scalar_kl(p: DistributionSpec, q: DistributionSpec) -> float:
    value = closed_forms.compute_precise_kl(p, q)
    return numerical.compute_kl_divergence(p, q) if value is None else value


def kl_divergence(p: Any, q: Any, unit: float) -> Result:
    """Return KL(p‖q) divided by `unit` nats."""
    p_spec, q_spec = _parse_pair(p, q)
    values = _evaluate_kl_formula(p_spec, q_spec, unit)
    return _fill_missing_values(values, _compute_scalar_kl, [p_spec, q_spec], unit)


def _compute_multinomial_entropy(n: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Use that the counts are binomial, and are independent Poisson counts given their total."""
    counts = stats.binom(n[..., None], p), stats.poisson(n[..., None] * p)
    with np.errstate(all="ignore"):
        nats = cross_entropy(*counts, 1.0).sum(axis=-1) + compute_poisson_logpmf(n, n)
    return np.where(np.count_nonzero(p, axis=-1) > 1, nats, 0.0)


def entropy(p: Any, unit: float) -> Result:
    """Return the entropy divided by `unit` nats."""
    spec = parse_distribution(p, "p")
    validate_parameters(spec)
    if spec.family == "multinomial":
        return (_compute_multinomial_entropy(p.n, p.p) / unit)[()]
    if spec.is_multivariate:
        return np.float64(multivariate.compute_entropy(spec) / unit)
    values = entropies.compute_entropy(spec, unit)
    return _fill_missing_values(values, numerical.compute_cross_entropy, [spec], unit)


def cross_entropy(p: Any, q: Any, unit: float) -> Result:
    """Return the cross-entropy divided by `unit` nats."""
    p_spec, q_spec = _parse_pair(p, q)
    values = _evaluate_kl_formula(p_spec, q_spec, unit)
    if values is not None:
        values += entropy(p, unit)
    return _fill_missing_values(values, numerical.compute_cross_entropy, [p_spec, q_spec], unit)


def js_divergence(p: Any, q: Any, unit: float) -> Result:
    """Return the Jensen-Shannon divergence divided by `unit` nats."""
    p_spec, q_spec = _parse_pair(p, q)
    if p_spec.is_multivariate or q_spec.is_multivariate:
        raise ValueError(
            "js_divergence has no closed form, and only one dimension is integrated; "
            "draw samples and use infobits.estimate.js_divergence"
        )
    return _fill_missing_values(None, numerical.compute_js_divergence, [p_spec, q_spec], unit)
