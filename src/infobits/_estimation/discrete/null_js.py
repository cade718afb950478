"""The Jensen-Shannon divergence expected between two samples of one distribution."""

import numpy as np
from numpy.typing import ArrayLike

from ..._kernels.counting.null_js import sum_null_js_terms


def compute_null_js_mean(totals: ArrayLike, n: ArrayLike, m: ArrayLike) -> np.ndarray:
    """Compute the mean divergence, in nats, over random splits into `n` and `m` rows.

    `totals` holds pooled counts with shape (..., bins), and `n` and `m` broadcast to (...), the
    shape of the result. All three may be non-integer effective counts.
    """
    counts = np.array(totals, np.float64, order="C")
    counts.sort()  # the kernel reuses the term of an equal preceding count
    means = np.empty(counts.shape[:-1])
    first, second = (np.full(means.shape, size, np.float64).reshape(-1) for size in (n, m))
    sum_null_js_terms(
        counts.reshape(means.size, counts.shape[-1]), first, second, means.reshape(-1)
    )
    return means
