"""Closed forms for distributions of vectors, in nats."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, special

from .._core.elementwise import apply_elementwise
from .._kernels.distributions.bregman import compute_x_minus_log1p
from .._kernels.distributions.closed_form_kl import KL_BY_FAMILY
from .._measures import divergences
from .common.spec import DistributionSpec
from .common.special import LN_2PI, compute_loggamma_entropy
from .dirichlet import compute_dirichlet_entropy, compute_dirichlet_kl

_SUBSPACE_TOLERANCE = 1e-10  # of a vector that should lie in a singular normal's subspace
_VECTOR_PARAMETERS = {"multivariate_normal": "mean", "dirichlet": "alpha", "multinomial": "p"}


def _validate_finite(x: DistributionSpec, *parameters: Any) -> list[np.ndarray]:
    arrays = [np.asarray(parameter, np.float64) for parameter in parameters]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError(f"{x.name} has invalid parameters; each must be finite")
    return arrays


def _get_normal_parameters(x: DistributionSpec) -> tuple[np.ndarray, np.ndarray]:
    mean, cov = _validate_finite(x, x.source.mean, x.source.cov)
    if cov.ndim != 2:
        raise ValueError(f"{x.name} must have one covariance matrix, not a batch")
    return mean, np.tril(cov) + np.tril(cov, -1).T  # SciPy reads the lower triangle


def _compute_cholesky(cov: np.ndarray, name: str) -> np.ndarray:
    try:
        return linalg.cholesky(cov, lower=True, check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            f"the covariance of {name} is singular to within rounding; drop a redundant coordinate"
        ) from None


def _compute_full_rank_kl(shift: np.ndarray, cov_p: np.ndarray, cov_q: np.ndarray) -> float:
    """Return ½·|Lq⁻¹·shift|² + ½·Σ (M² off the diagonal) + Σ ½(m² − 1) − ln m, for M = Lq⁻¹·Lp."""
    factor = _compute_cholesky(cov_q, "q")

    def whiten_columns(x: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(factor, x, lower=True, check_finite=False)

    # M·Mᵀ − I comes from the difference of the covariances, so it is accurate however small.
    excess = whiten_columns(whiten_columns(cov_p - cov_q).T)
    if np.abs(excess).max() < 0.5 and np.linalg.norm(excess) < 0.9:
        lower = np.tril(_compute_cholesky(excess + np.eye(len(shift)), "p"), -1)
        squares = np.square(lower).sum(axis=1)
        diagonal_excess = np.diag(excess) - squares  # m² − 1
        diagonal = apply_elementwise(compute_x_minus_log1p, [diagonal_excess]).sum() / 2
    else:
        p_factor = _compute_cholesky(cov_p, "p")
        squares = np.square(np.tril(whiten_columns(p_factor), -1))
        normals = [0, np.diag(p_factor), 0, np.diag(factor)]
        diagonal = apply_elementwise(KL_BY_FAMILY["norm"], normals).sum()
    return float((np.square(whiten_columns(shift)).sum() + squares.sum()) / 2 + diagonal)


def _compute_normal_kl(p: DistributionSpec, q: DistributionSpec) -> float:
    (mean_p, cov_p), (mean_q, cov_q) = _get_normal_parameters(p), _get_normal_parameters(q)
    shift, rank = mean_p - mean_q, q.source.cov_object.rank
    if p.source.cov_object.rank != rank:
        return math.inf
    if rank == len(shift):
        return _compute_full_rank_kl(shift, cov_p, cov_q)
    outside, inside = np.split(linalg.eigh(cov_q)[1], [len(shift) - rank], axis=1)
    if np.abs(outside.T @ cov_p).max() > _SUBSPACE_TOLERANCE * np.abs(cov_p).max():
        return math.inf
    shift_tolerance = _SUBSPACE_TOLERANCE * np.abs(shift).max() + 1e-15 * np.abs(mean_p).max()
    if np.abs(outside.T @ shift).max() > shift_tolerance:
        return math.inf
    covariances = (inside.T @ cov @ inside for cov in (cov_p, cov_q))
    return _compute_full_rank_kl(inside.T @ shift, *covariances) if rank else 0.0


def _compute_multinomial_kl(p: DistributionSpec, q: DistributionSpec) -> np.ndarray:
    single_trial = divergences.kl_divergence(p.source.p, q.source.p, base="e")
    n = p.source.n
    return np.where(n == q.source.n, n * np.where(n, single_trial, 0), np.inf)


_KL_FORMULAS = {
    "multivariate_normal": _compute_normal_kl,
    "dirichlet": lambda p, q: compute_dirichlet_kl(
        *_validate_finite(p, p.source.alpha), *_validate_finite(q, q.source.alpha)
    ),
    "multinomial": _compute_multinomial_kl,
}


def compute_kl_divergence(p: DistributionSpec, q: DistributionSpec) -> Any:
    """Return KL(p‖q), or raise if the families have no formula."""
    if p.family != q.family or p.family not in _KL_FORMULAS:
        raise ValueError(
            f"there is no closed form for {p.family or 'p'} against {q.family or 'q'}, and only "
            "one dimension is integrated; use infobits.monte_carlo_kl or infobits.register_kl"
        )
    p_size, q_size = (getattr(x.source, _VECTOR_PARAMETERS[p.family]).shape[-1] for x in (p, q))
    if p_size != q_size:
        raise ValueError(f"p has {p_size} dimensions and q has {q_size}; they must agree")
    with np.errstate(over="ignore"):
        return _KL_FORMULAS[p.family](p, q)


def _compute_log_determinant(matrix: np.ndarray) -> Any:
    return 2 * np.log(np.diag(_compute_cholesky(matrix, "p"))).sum()


def _compute_normal_entropy(p: DistributionSpec) -> Any:
    mean, cov = _get_normal_parameters(p)
    if p.source.cov_object.rank < len(mean):
        return p.source.entropy()  # within its subspace, as SciPy's density is
    return (len(mean) * (LN_2PI + 1) + _compute_log_determinant(cov)) / 2


def _compute_wishart_entropy(p: DistributionSpec) -> Any:
    """Sum over the gamma variables of the Bartlett decomposition, for a Wishart or its inverse."""
    df, scale = _validate_finite(p, p.source.df, p.source.scale)
    size, k = len(scale), np.arange(len(scale))
    shapes, power = (df - k) / 2, (size + 1) * (1 if p.family == "wishart" else -1)
    terms = (power - k) * special.digamma(shapes) + power * math.log(2) + k * math.log(math.pi) + k
    log_jacobian = (terms.sum() + (size + 1) * _compute_log_determinant(scale)) / 2
    return compute_loggamma_entropy(shapes).sum() + log_jacobian


def _compute_vonmises_fisher_entropy(p: DistributionSpec) -> Any:
    """Integrate over the angle θ from the mean, since the Bessel functions of the formula overflow.

    In u = logit(sin²(θ/2)) the integrand is analytic, so the trapezoidal rule is exact to rounding.
    """
    (kappa,), a = _validate_finite(p, p.source.kappa), (p.source.dim - 1) / 2
    half_width = 50 / a + 15 / math.sqrt(a)
    u, step = np.linspace(-half_width, half_width, 2001, retstep=True)
    u -= np.arcsinh(kappa / a)  # the mode
    energies = kappa * (2 * np.exp(special.log_expit(u)))
    logs = a * (special.log_expit(u) + special.log_expit(-u) + math.log(4 * math.pi)) - energies
    log_normalizer = special.logsumexp(logs) + math.log(step) - math.lgamma(a)
    return log_normalizer + special.softmax(logs) @ energies


_ENTROPY_FORMULAS: dict[str | None, Callable[[DistributionSpec], Any]] = {
    "multivariate_normal": _compute_normal_entropy,
    "dirichlet": lambda p: compute_dirichlet_entropy(*_validate_finite(p, p.source.alpha)),
    "wishart": _compute_wishart_entropy,
    "invwishart": _compute_wishart_entropy,
    "vonmises_fisher": _compute_vonmises_fisher_entropy,
    "multivariate_t": lambda p: p.source.entropy(),
    "matrix_normal": lambda p: p.source.entropy(),
}


def compute_entropy(p: DistributionSpec) -> Any:
    """Return the entropy, or raise if the family has no formula."""
    if p.family not in _ENTROPY_FORMULAS:
        raise ValueError(f"there is no closed form for the entropy of {p.family}")
    return _ENTROPY_FORMULAS[p.family](p)
