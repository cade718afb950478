"""Streaming means and cluster-robust standard errors, in constant memory."""

import math
from collections.abc import Mapping, Sequence

import numpy as np


class Moments:
    """First and second moments of named variables, updated with samples or with clusters of them.

    Updates replace the arrays instead of modifying them, so `copy.copy` takes a snapshot.

    Attributes:
        count: The number of samples.
        cluster_count: The number of independent clusters. `add_samples` adds one per sample.
        minimum: The smallest value of each variable that `add_samples` has seen.
        maximum: The largest value of each variable that `add_samples` has seen.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._name_to_index = {name: index for index, name in enumerate(names)}
        self.count = self.cluster_count = 0
        self.minimum, self.maximum = np.full(len(names), np.inf), np.full(len(names), -np.inf)
        self._sums = np.zeros(len(names))
        self._origin = np.zeros(len(names))  # near the means, so that the products do not cancel
        self._products = np.zeros((len(names) + 1,) * 2)  # of the centered sums and the sizes

    def add_samples(self, values: np.ndarray) -> None:
        """Add independent samples, of shape (variables, samples)."""
        self.minimum = np.minimum(self.minimum, values.min(1, initial=np.inf))
        self.maximum = np.maximum(self.maximum, values.max(1, initial=-np.inf))
        self.add_clusters(values, np.ones(values.shape[1]))

    def add_clusters(self, sums: np.ndarray, sizes: np.ndarray) -> None:
        """Add independent clusters, given `sums` of shape (variables, clusters) and `sizes`."""
        if not sizes.size:
            return
        with np.errstate(all="ignore"):
            totals = sums.sum(1)
            if not self.cluster_count:
                self._origin = np.where(np.isfinite(totals), totals / sizes.sum(), 0.0)
            centered = np.vstack([sums - self._origin[:, None] * sizes, sizes])
            self._products = self._products + np.einsum("ik,jk->ij", centered, centered)
            self._sums = self._sums + totals
        self.count += int(sizes.sum())
        self.cluster_count += sizes.size

    def merge_moments(self, other: Moments) -> None:
        """Add the samples of `other`, which has the same variables."""
        if not self.cluster_count:
            self._origin = other._origin
        offset = np.append(other._origin - self._origin, 0.0)
        with np.errstate(all="ignore"):
            products = other._products + offset[:, None] * other._products[-1]
            self._products = self._products + products + products[:, -1:] * offset
            self._sums = self._sums + other._sums
        self.minimum = np.minimum(self.minimum, other.minimum)
        self.maximum = np.maximum(self.maximum, other.maximum)
        self.count += other.count
        self.cluster_count += other.cluster_count

    def compute_mean(self, name: str) -> float:
        """Return the mean of one variable over all samples."""
        return float(self._sums[self._name_to_index[name]]) / self.count

    def compute_stderr(self, coefficients: Mapping[str, float]) -> float:
        """Return the standard error of a linear combination of means (Liang and Zeger, 1986).

        It is NaN with fewer than two clusters, or if one of the variables is not finite.
        """
        if self.cluster_count < 2:
            return math.nan
        sums, origin, products = self._sums.tolist(), self._origin.tolist(), self._products.tolist()
        weights = {self._name_to_index[name]: float(x) for name, x in coefficients.items()}
        # The last variable, the cluster size, moves the origin to the means.
        weights[-1] = -sum(x * (sums[i] / self.count - origin[i]) for i, x in weights.items())
        sum_of_squares = sum(
            x * products[i][j] * y for i, x in weights.items() for j, y in weights.items()
        )
        if not math.isfinite(sum_of_squares):
            return math.nan
        correction = self.cluster_count / (self.cluster_count - 1)
        return math.sqrt(max(sum_of_squares, 0.0) * correction) / self.count

    def compute_correlation(self, first: str, second: str) -> float:
        """Return the correlation of two variables, or NaN if either is constant."""
        a, b, combined = (
            self.compute_stderr(dict.fromkeys(names, 1.0))
            for names in ([first], [second], [first, second])
        )
        if not a * b > 0:
            return math.nan
        return min(max((combined**2 - a**2 - b**2) / (2 * a * b), -1.0), 1.0)
