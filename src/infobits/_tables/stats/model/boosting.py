"""The second stage of the model: tables and trees on what the additive model leaves."""

from collections.abc import Callable, Sequence

import numpy as np

from ...._core.threads import map_parallel
from ...._kernels.counting.boosting import (
    Derivatives,
    add_leaf_values,
    fill_residual_gains,
    grow_tree,
)
from .additive import fit_additive_model
from .features import Feature
from .likelihood import Likelihood, ModelFit, RowFit

_MIN_LARGE_ROWS = 12_000
_MAX_TABLE_STEPS = 8
_MAX_OFFSET_ROUNDS = 3
_MIN_TABLE_EVIDENCE = 5.0

type CodedFeatures = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Bin codes with a row for each feature, each feature's bin count, and whether it is ordered."""


def compute_residual_gains(
    features: CodedFeatures,
    derivatives: Derivatives,
    leaves: np.ndarray | None = None,
    design_effects: np.ndarray | None = None,
) -> np.ndarray:
    """Return each feature's evidence, and its χ² ratio, for explaining the residuals by leaf."""
    (codes, bin_counts, is_ordered), (gradients, hessians) = features, derivatives
    leaves = np.zeros(codes.shape[1], np.uint16) if leaves is None else leaves
    effects = np.ones(len(codes)) if design_effects is None else design_effects
    leaf_count, out = int(leaves.max()) + 1, np.empty((len(codes), 2))
    scaled = gradients * np.sqrt(hessians.sum(0) / np.square(gradients).sum(0).clip(1e-30))
    ridge = 2 * hessians.mean(0, np.float64) + 1e-12

    def score_block(start: int) -> None:
        block, scratch = slice(start, start + step), np.empty(histogram_size)
        part, rows = (codes[block], bin_counts[block], is_ordered[block]), (scaled, hessians)
        fill_residual_gains(
            part, leaves, leaf_count, rows, ridge, effects[block], scratch, out[block]
        )

    step = max((1 << 18) // gradients.size, 1)
    histogram_size = 2 * leaf_count * int(bin_counts.max()) * len(ridge)
    map_parallel(score_block, range(0, len(codes), step))
    return out


def _join_coarse_codes(features: Sequence[Feature], row_count: int) -> np.ndarray | None:
    """Return the joint coarse bin of as many of the last features as the rows allow."""
    joint, size, count = np.zeros(row_count, np.uint16), 1, 0
    for feature in reversed(features):
        bin_count = int(feature.coarse_codes.max()) + 1
        if size * bin_count <= row_count // 8:
            joint = joint * bin_count + feature.coarse_codes
            size, count = size * bin_count, count + 1
    return joint if count > 1 else None


class _Booster:
    """The state of each fold's model, which keeps a step only if held-out rows gain."""

    def __init__(
        self, likelihood: Likelihood, features: Sequence[Feature], base: ModelFit | None
    ) -> None:
        self.likelihood, self.features = likelihood, features
        scores, self.bounds = fit_additive_model(likelihood, features, base)
        self.states = self._map_folds(lambda k: likelihood.evaluate_rows(scores[k], self.bounds))
        self.loss = self.additive_loss = self._sum_held_out_losses(self.states)

    def _map_folds(self, function: Callable[[int], RowFit]) -> list[RowFit]:
        size = 4 * len(self.likelihood.labels) * self.likelihood.output_count
        return map_parallel(function, range(len(self.likelihood.folds)), size)

    def _gather_rows(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        folds = self.likelihood.folds
        return np.concatenate([array[rows] for array, rows in zip(arrays, folds, strict=True)])

    def gather_held_out(self) -> RowFit:
        """Return each row's fit under the model of the fold that holds it out."""
        return RowFit(*map(self._gather_rows, zip(*self.states, strict=True)))

    def _sum_held_out_losses(self, states: Sequence[RowFit]) -> float:
        losses = self._gather_rows([state.losses for state in states])
        return self.likelihood.average_rows(losses) * self.likelihood.total_weight

    def _take_step(
        self, fold: int, state: RowFit, leaves: np.ndarray, ridge: np.ndarray, rate: float
    ) -> RowFit:
        rows, scores = self.likelihood.folds[fold], state.scores.copy()
        sums, held_out = np.zeros((int(leaves.max()) + 1) * len(ridge) * 2), (rows.start, rows.stop)
        add_leaf_values(leaves, state.derivatives, held_out, ridge, rate, sums, scores)
        return self.likelihood.evaluate_rows(scores, self.bounds)

    def _accept_states(self, states: list[RowFit], min_gain: float) -> bool:
        loss = self._sum_held_out_losses(states)
        if not loss < self.loss - min_gain:
            return False
        self.states, self.loss = states, loss
        return True

    def add_tables(self) -> None:
        """Add random effects for fine bins and the joint coarse bins, if the residuals show any."""
        candidates = [feature.fine_codes for feature in self.features]
        candidates.append(_join_coarse_codes(self.features, len(self.likelihood.labels)))
        tables = [codes for codes in candidates if codes is not None]
        if not tables:
            return
        codes, derivatives = np.array(tables), self.gather_held_out().derivatives
        bin_counts = codes.max(1).astype(np.int64) + 1
        gains = compute_residual_gains((codes, bin_counts, np.zeros(len(codes), bool)), derivatives)
        for index in np.argsort(-gains[:, 0], kind="stable"):
            evidence, ratio = gains[index]
            if evidence < _MIN_TABLE_EVIDENCE:
                break
            ridge = derivatives[1].sum(0, np.float64) / bin_counts[index] / (ratio - 1) + 1e-9
            self._add_table(codes[index], ridge)

    def _add_table(self, codes: np.ndarray, ridge: np.ndarray) -> None:
        rate = 0.7 if self.likelihood.output_count > 2 else 1.0
        for _ in range(_MAX_TABLE_STEPS):
            states = self._map_folds(
                lambda k: self._take_step(k, self.states[k], codes, ridge, rate)
            )
            if not self._accept_states(states, 1.0):
                break

    def add_trees(self, has_offset: bool) -> None:
        """Add oblivious trees until the held-out loss stops falling."""
        codes = np.array([feature.tree_codes for feature in self.features])
        row_count, bin_counts = codes.shape[1], codes.max(1).astype(np.int64) + 1
        coded = (codes, bin_counts, np.array([feature.ordered for feature in self.features]))
        is_large, folds = row_count >= _MIN_LARGE_ROWS, self.likelihood.folds
        depth = 5 if is_large else 4 if row_count >= 1000 else 3
        learning_rate, max_rounds = (0.6, 30) if is_large else (0.4, 60)
        ridge = 10 * self.gather_held_out().hessians.mean(0, np.float64)
        ridge += not self.likelihood.is_ordinal
        max_bins, states, failure_count = int(bin_counts.max()), self.states, 0

        def update_fold(fold: int) -> RowFit:
            ranges = (0, folds[fold].start), (folds[fold].stop, row_count)
            if is_large and len(folds) > 2:  # one training fold is enough to choose the splits
                rows = folds[(fold + 1 + round_index % (len(folds) - 1)) % len(folds)]
                ranges = (0, 0), (rows.start, rows.stop)
            scratch = np.empty((max_bins * len(ridge)) << depth), np.empty(max_bins)
            leaves = np.empty(row_count, np.uint16)
            grow_tree(coded, states[fold].derivatives, ranges, ridge, depth, scratch, leaves)
            return self._take_step(fold, states[fold], leaves, ridge, learning_rate)

        for round_index in range(_MAX_OFFSET_ROUNDS if has_offset else max_rounds):
            states = self._map_folds(update_fold)
            is_better = self._accept_states(states, 1.0 + row_count / 4000)
            failure_count = 0 if is_better else failure_count + 1
            if failure_count >= min(2 + round_index // 4, 4):
                break


def fit_model(
    likelihood: Likelihood, features: Sequence[Feature], base: ModelFit | None = None
) -> ModelFit:
    """Fit splines, tables and trees on `features`, with cross-validation.

    With `base`, only add to the held-out scores of that fit, which is much cheaper.
    """
    booster = _Booster(likelihood, features, base)
    booster.add_tables()
    booster.add_trees(has_offset=base is not None)
    states, total_weight = booster.states, likelihood.total_weight
    all_losses = sum(likelihood.average_rows(state.losses) for state in states)
    held_out, held_out_loss = booster.gather_held_out(), booster.loss / total_weight
    training_loss = (all_losses - held_out_loss) / (len(states) - 1)
    losses = likelihood.calibrate_losses(held_out.losses, held_out.scores, booster.bounds)
    return ModelFit(
        likelihood,
        held_out._replace(losses=losses),
        booster.bounds,
        optimism=max(held_out_loss - training_loss, 0.0),
        boosting_gain=(booster.additive_loss - booster.loss) / total_weight,
        shape_gain=max(held_out_loss - likelihood.average_rows(losses), 0.0),
    )
