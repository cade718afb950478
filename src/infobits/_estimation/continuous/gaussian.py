"""Information from the correlations of normal scores, which is exact for a Gaussian copula."""

import math

import numpy as np
from scipy import special

from ..._core.estimate import Estimate
from ..common.clusters import compute_mean_variance
from ..common.intervals import compute_score_interval, extend_interval
from ..common.samples import Sample
from .blas import limit_blas_threads
from .scaling import compute_normal_scores
from .whitening import whiten_residuals, whiten_rows

_MIN_VARIANCE = 1e-13


def _compute_variable_bases(sample: Sample) -> tuple[list[np.ndarray], np.ndarray]:
    """Return a basis of each variable's residual normal scores, and one of the condition."""
    blocks = []
    for variable in [sample.given, *sample.variables]:
        scores = np.reshape([compute_normal_scores(column) for column in variable], (-1, sample.n))
        blocks.append(scores - scores.mean(1, keepdims=True))
    given = whiten_rows(blocks[0], _MIN_VARIANCE)[0]
    return [whiten_residuals(scores, given, _MIN_VARIANCE) for scores in blocks[1:]], given


@limit_blas_threads()
def compute_plugin_information(sample: Sample) -> float:
    """Compute the information in the sample correlations, without bias correction."""
    stacked = np.concatenate(_compute_variable_bases(sample)[0])
    variances = np.linalg.eigvalsh(stacked @ stacked.T / sample.n)
    return -float(np.log(np.maximum(variances, _MIN_VARIANCE)).sum()) / 2


@limit_blas_threads()
def estimate_information(sample: Sample) -> Estimate:
    n = sample.n
    effective_size = max(sample.effective_size, len(sample.columns) + 3)
    sample.require_rows(len(sample.columns) + 3, "gaussian-copula")
    if labels := [column for column in sample.columns if not column.continuous]:
        raise ValueError(
            f"gaussian-copula needs continuous columns, but {labels[0].name} holds labels; "
            "use the default method, or pass discrete=False"
        )
    bases, given = _compute_variable_bases(sample)
    stacked, sizes = np.concatenate(bases), np.array([len(basis) for basis in bases])
    variances, directions = np.linalg.eigh(stacked @ stacked.T / n)
    if variances.size and variances[0] < _MIN_VARIANCE:
        notes = (*sample.notes, "the estimate is at its ceiling: the ranks agree exactly")
        return Estimate(math.inf, math.inf, (0.0, math.inf), "gaussian-copula", n, notes)
    # The bias is that of the log determinants of Wishart matrices: all columns', less each block's.
    logs = special.digamma((effective_size - len(given) - 1 - np.arange(len(stacked))) / 2)
    bias = float(sum(logs[:size].sum() for size in sizes) - logs.sum()) / 2
    plugin = -float(np.log(variances).sum()) / 2
    value = max(plugin - bias, 0.0)
    terms = (1 - 1 / variances) @ (directions.T @ stacked) ** 2 / 2
    slope = compute_mean_variance(terms, sample.groups) / plugin if plugin > 1e-12 else 0.0
    noise = float(sizes.sum() ** 2 - (sizes**2).sum()) / (4 * effective_size**2)
    interval = extend_interval(value, compute_score_interval(value, slope, noise))
    stderr = math.sqrt(slope * value + noise)
    return Estimate(value, stderr, interval, "gaussian-copula", n, sample.notes)
