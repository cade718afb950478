"""Whitening of features, one a row."""

import numpy as np


def whiten_rows(rows: np.ndarray, min_variance: float = 1e-5) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit-variance principal components of centered `rows`, and their variances.

    The largest comes first. Those whose variance is below `min_variance` are dropped.
    """
    variances, axes = np.linalg.eigh((rows @ rows.T).astype(np.float64) / rows.shape[1])
    retained = np.flatnonzero(variances > min_variance * max(variances.max(initial=0), 1))[::-1]
    transform = axes[:, retained] / np.sqrt(variances[retained])
    return transform.T.astype(rows.dtype) @ rows, variances[retained]


def whiten_residuals(rows: np.ndarray, basis: np.ndarray, min_variance: float = 1e-5) -> np.ndarray:
    """Whiten what `rows`, which are on a scale near 1, add to the whitened rows of `basis`."""
    return whiten_rows(rows - (rows @ basis.T / rows.shape[1]) @ basis, min_variance)[0]
