"""How much repeated rows of one group inflate the variance of a column's counts.

All estimates use sums with a random sign for each group, in a fixed number of hash buckets. The
sum of their squares estimates that of the groups' own sums (Alon, Matias and Szegedy, 1996).
"""

import numpy as np

_MIN_EFFECTIVE_COUNT = 20
_MAX_LABEL_SCORES = 8


def estimate_group_sizes(group_sums: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Estimate the size of the group that a random row is in, for each row of `group_sums`.

    `variances` are the sums of squared weights, or for unweighted rows their numbers.
    """
    return np.maximum((group_sums**2).sum(axis=-1) / np.maximum(variances, 1e-300), 1.0)


def estimate_bin_effects(
    group_sums: np.ndarray, counts: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Estimate the variance inflation of each bin, which one large group can dominate.

    `group_sums` has shape (buckets, bins). `counts` and `variances` are its bins' totals.
    """
    fractions = counts / counts.sum()
    deviations = group_sums - group_sums.sum(axis=1, keepdims=True) * fractions
    independent = variances * (1 - fractions) ** 2 + (variances.sum() - variances) * fractions**2
    return (deviations**2).sum(axis=0) / np.maximum(independent, 1e-9 * variances.sum())


def estimate_group_correlation(
    group_sums: np.ndarray, counts: np.ndarray, variances: np.ndarray, is_ordered: bool
) -> float:
    """Estimate the largest intraclass correlation among a column's scores."""
    group_size = float(estimate_group_sizes(group_sums.sum(axis=1), variances.sum()))
    if group_size < 1.25:  # the reference cannot show how similar the rows of one group are
        return 1.0
    fractions, indices = counts / counts.sum(), np.arange(len(counts))
    if is_ordered:
        ranks = np.cumsum(fractions) - fractions / 2 - 0.5
        scores = [ranks, np.abs(ranks)]
    else:
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        scores = [ranks % 2 == 0, *(ranks == rank for rank in range(_MAX_LABEL_SCORES))]
    if counts[-1] ** 2 > _MIN_EFFECTIVE_COUNT * variances[-1]:
        scores.append(indices == len(counts) - 1)
    deviations = np.array(scores, float)
    deviations -= (deviations @ fractions)[:, None]
    independent = deviations**2 @ variances
    is_varying = independent > 1e-9 * variances.sum()
    if not is_varying.any():
        return 1.0
    effects = ((group_sums @ deviations[is_varying].T) ** 2).sum(axis=0) / independent[is_varying]
    return float(np.clip((effects.max() - 1) / (group_size - 1), 0, 1))
