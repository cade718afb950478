"""Rank all remaining columns by score tests on the residuals of the model of the picks."""

from collections.abc import Sequence

import numpy as np

from ..._kernels.counting.boosting import Derivatives
from ..stats.columns import ColumnStats
from ..stats.model.boosting import compute_residual_gains
from ..stats.model.target_model import TargetModel
from ..stats.screening import coarsen_codes

_MAX_JOINT_LEAVES = 32
_MIN_LEAF_ROWS = 48
_MIN_UNEXPLAINED_VARIANCE = 0.03


class ResidualScreen:
    """The sampled columns in coarse bins, and what earlier steps learned of them."""

    def __init__(
        self, model: TargetModel, columns: Sequence[ColumnStats], design_effects: np.ndarray
    ) -> None:
        self._model, self._design_effects = model, design_effects
        self._indices = {column: index for index, column in enumerate(columns)}
        coded = [coarsen_codes(x.value_bins, model.codes[x], 16, 32) for x in columns]
        codes = np.array([codes for codes, _ in coded])
        bin_counts = np.array([count for _, count in coded])
        is_ordered = np.array([column.value_bins.ordered for column in columns])
        self._features = codes, bin_counts, is_ordered
        # The bin index is a linear score for numbers and for two labels.
        self._trends = codes.astype(np.float32)
        self._trends -= self._trends.mean(1, keepdims=True)
        norms = np.sqrt(np.einsum("ij,ij->i", self._trends, self._trends)).clip(1e-6)
        self._trends *= ((is_ordered | (bin_counts <= 3)) / norms)[:, None]
        self._pick_directions: list[np.ndarray] = []
        self.unexplained = np.ones(len(columns))
        """The fraction of the variance of each column's trend that the picks leave."""
        self._interactions = np.zeros(len(columns))
        self._newest_leaves: np.ndarray | None = None
        self._joint_leaves, self._joint_size = np.zeros(codes.shape[1], np.uint16), 1

    def add_pick(self, column: ColumnStats) -> None:
        """Test later for interactions with `column`, and allow for correlation with it."""
        direction = self._trends[self._indices[column]].copy()
        for earlier in self._pick_directions:
            direction -= (direction @ earlier) * earlier
        if (norm := np.linalg.norm(direction)) > 0.05:
            self._pick_directions.append(direction / norm)
            self.unexplained -= np.square(self._trends @ self._pick_directions[-1])
        bins, codes = column.value_bins, self._model.codes[column]
        max_leaves = min(max(len(codes) // _MIN_LEAF_ROWS, 2), _MAX_JOINT_LEAVES)
        self._newest_leaves, _ = coarsen_codes(bins, codes, min(max_leaves, 4), min(max_leaves, 16))
        halves, _ = coarsen_codes(bins, codes, 2, 4)
        if self._joint_size * (size := int(halves.max()) + 1) <= max_leaves:
            self._joint_leaves = self._joint_leaves * size + halves
            self._joint_size *= size

    def forget_interactions(self, column: ColumnStats) -> None:
        """Drop the remembered interactions of a column that was estimated in full."""
        self._interactions[self._indices[column]] = 0.0

    def _compute_linear_gains(self, derivatives: Derivatives) -> np.ndarray:
        gradients = (derivatives[0] - derivatives[0].mean(0)).astype(np.float32)
        variances = np.square(gradients).mean(0).clip(1e-30)
        statistics = (np.square(self._trends @ gradients) / variances).mean(1)
        scale = self.unexplained.clip(_MIN_UNEXPLAINED_VARIANCE) * self._design_effects
        ratios = statistics / scale
        return np.where(
            ratios > 1, len(variances) * (ratios - 1 - np.log(ratios.clip(1))) / 2, ratios - 1
        )

    def compute_gains(self, derivatives: Derivatives) -> dict[ColumnStats, float]:
        """Return a rough log Bayes factor for each column's adding to the picks."""

        def compute_within(leaves: np.ndarray | None) -> np.ndarray:
            return compute_residual_gains(
                self._features, derivatives, leaves, self._design_effects
            )[:, 0]

        gains = np.maximum(compute_within(None), self._compute_linear_gains(derivatives))
        if self._newest_leaves is not None:
            excess = compute_within(self._newest_leaves) - gains.clip(0)
            self._interactions, self._newest_leaves = np.maximum(self._interactions, excess), None
        gains += self._interactions
        if len(self._pick_directions) > 1 or self._joint_size > 4:
            gains = np.maximum(gains, compute_within(self._joint_leaves))
        return dict(zip(self._indices, gains.tolist(), strict=True))
