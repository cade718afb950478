"""Conditional information as the held-out log loss that columns save in a model of the target."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from ...._core.factorize import factorize_integers
from ...._estimation.discrete.clustered import compute_student_inflation
from ...._estimation.discrete.contingency import InformationTerms
from ..bin_search import Score
from ..columns import ColumnStats
from ..dataset import Dataset
from ..encoders import RowEncoder
from ..marginals import Target
from ..row_sample import sample_rows
from .boosting import fit_model
from .features import Feature, build_feature, build_offset_features, find_missed_terms
from .likelihood import FOLD_COUNT, ModelFit, build_likelihood

MAX_SAMPLE_ROWS, _MIN_SAMPLE_ROWS = 1 << 15, 1 << 12
_MAX_SAMPLE_CELLS = 1 << 23
_MAX_SCORES = 1 << 17  # rows times classes
_MIN_FOLD_ROWS = 2
_MAX_REFITTED_CONDITIONS = 32
_MAX_REFINEMENTS = 2
_TREE_ERROR = 0.1
"""The uncertainty of what trees and tables learn, as a fraction of the loss that they save."""

UNKNOWN = Score(0.0, 0.0, math.inf, 1.0, 0.0)


def _compare_fits(base: ModelFit, full: ModelFit, cluster_count: int) -> Score:
    """Estimate the information of the columns that `full` has and `base` lacks.

    The constants are calibrated by benchmarks/coverage_tables.py.
    """
    likelihood, differences = base.likelihood, base.held_out.losses - full.held_out.losses
    gain = likelihood.average_rows(differences)
    variance, design_effect = likelihood.estimate_variance(differences)
    rows = likelihood.total_weight / design_effect
    # A model's training loss is as far below the true loss as its held-out loss is above it.
    learning_cost = (full.optimism - base.optimism) / 2
    center = max(gain + min(learning_cost, max(gain, 0.0)), 0.0)
    # Trees learn imperfectly, and a column that replaces them may supply only what they missed.
    replaced_gain = max(base.boosting_gain - full.boosting_gain, 0.0)
    model_error = _TREE_ERROR * (max(base.boosting_gain, full.boosting_gain) + 2 * replaced_gain)
    # The shape of the noise is fitted in sample, so its gain is no evidence of dependence.
    shape_gain = full.shape_gain - base.shape_gain
    # A proxy for the conditions gains about the square of the base model's estimation error.
    proxy_gain = base.optimism**2 / 2 / max(likelihood.output_count - 1, 1)
    evidence, p_value = min(gain - max(shape_gain, 0.0) - proxy_gain, center) * rows - 1.5, 1.0
    if evidence > 0:
        # A likelihood ratio has a variance of twice its mean; any more is noise in the fits.
        noise = max(variance * rows**2 - 2 * gain * rows, 0.0) + (model_error * rows) ** 2
        statistic = evidence / math.sqrt(evidence / 2 + noise + 1.5)
        p_value = 2 * float(special.stdtr(cluster_count - 1 if cluster_count else 1e9, -statistic))
    # The folds share training rows, so their losses are slightly correlated.
    inflation = 1.15 * (compute_student_inflation(cluster_count) if cluster_count else 1.0)
    slope = min(2 / rows, variance / center) if center else 2 / rows
    base_variance = max(variance - slope * center, 0.0) + (1.5 / rows) ** 2
    base_variance += (learning_cost / 3) ** 2 + model_error**2
    # The further the noise is from logistic, the less efficient the fit.
    shape_error = 0.2 * shape_gain
    terms = InformationTerms(
        value=center if p_value < 0.03 else 0.0,
        center=center,
        slope=slope * inflation,
        base_variance=base_variance * inflation,
        lower_margin=max(-shape_error, 0.0),
        upper_margin=max(shape_error, 0.0) + likelihood.omitted_entropy,
    )
    return Score.from_terms(terms, max(p_value, 1e-300), gain)


class TargetModel:
    """A sample of the target and some columns, and the models that were fitted to it."""

    def __init__(self, dataset: Dataset, target: Target, columns: Sequence[ColumnStats]) -> None:
        design = dataset.get_design(*columns)
        class_count = target.bins.count if target.is_categorical else 1
        max_rows = min(_MAX_SCORES // class_count, _MAX_SAMPLE_CELLS // len(columns))
        max_rows = min(max(max_rows, _MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
        classes = target.bins.coarsen_to(16 if target.is_categorical else 4)
        encoders: list[RowEncoder] = [classes, *(x.value_bins for x in (target.column, *columns))]
        encoders += [design.clusters] if design.clusters else []
        codes, weights = sample_rows(
            dataset.table, encoders, classes.sizes, max_rows, design.weights
        )
        self.row_count = row_count = codes.shape[1]
        self.is_subsample = dataset.row_count > max_rows
        weights = np.ones(row_count) if weights is None else weights
        clusters, fold_sizes = None, np.bincount(np.arange(row_count) % FOLD_COUNT)
        if design.clusters:
            clusters = factorize_integers(codes[-1])[0]
            order = np.argsort(clusters % FOLD_COUNT, kind="stable")
            codes, weights, clusters = codes.take(order, axis=1), weights[order], clusters[order]
            fold_sizes = np.bincount(clusters % FOLD_COUNT)
        self._cluster_count = 0 if clusters is None else int(clusters.max()) + 1
        self.target_codes = codes[1]
        self.codes = dict(zip(columns, codes[2:], strict=False))
        """The sampled codes of each column's value bins."""
        self._likelihood = None
        if len(fold_sizes) > 1 and row_count >= FOLD_COUNT * _MIN_FOLD_ROWS:
            max_classes = min(max(2 * _MAX_SCORES // row_count, 16), max(row_count // 8, 16), 128)
            folds = [slice(*x) for x in itertools.pairwise([0, *fold_sizes.cumsum().tolist()])]
            self._likelihood = build_likelihood(
                target, codes[1], weights, folds, clusters, max_classes
            )
        self.output_count = self._likelihood.output_count if self._likelihood else 1
        self._features: dict[ColumnStats, Feature] = {}
        """Those of the conditions, which only grow."""
        # A candidate is screened, scored and then made a condition, with the same feature.
        self._build_feature = functools.lru_cache(8)(functools.partial(build_feature, self.codes))

    def _get_feature(self, column: ColumnStats) -> Feature:
        """Return a condition's feature, or build one whose basis is smaller if fits are costly."""
        if column in self._features:
            return self._features[column]
        is_cheap = self.output_count <= 4 and self.row_count <= 8000 and len(self._features) < 8
        basis_size = min(max(math.isqrt(self.row_count) // 2, 6), 20 if is_cheap else 8)
        max_labels = 24 if self.row_count * self.output_count > 1 << 13 else 48
        return self._build_feature(column, basis_size, max_labels)

    def fit_conditions(
        self, conditions: Sequence[ColumnStats], fit: ModelFit | None
    ) -> ModelFit | None:
        """Fit the target on `conditions`, or improve their `fit`; unless the sample is too small.

        A column could stand in for any function of the conditions that the model lacks. Terms that
        the residuals show are therefore added, to this fit and to all later ones.
        """
        if self._likelihood is None:
            return None
        features = [self._features.setdefault(x, self._get_feature(x)) for x in conditions]
        fit = fit or fit_model(self._likelihood, features)
        for _ in range(_MAX_REFINEMENTS if len(conditions) <= _MAX_REFITTED_CONDITIONS else 0):
            min_gain = _TREE_ERROR * fit.boosting_gain
            if (terms := find_missed_terms(features, fit.held_out.derivatives, min_gain)) is None:
                break
            features[-1].terms.append(terms)
            refit = fit_model(self._likelihood, features)
            if self._likelihood.average_rows(refit.held_out.losses - fit.held_out.losses) > 0:
                features[-1].terms.pop()
                break
            fit = refit
        return fit

    def estimate_gain(self, base: ModelFit, column: ColumnStats) -> float:
        """Return roughly the loss that `column` saves, at a fraction of the cost of a full fit."""
        features, added = [*self._features.values()], [self._get_feature(column)]
        partners, added = build_offset_features(features, added, base.held_out.scores)
        fit = fit_model(base.likelihood, partners + added, base)
        return base.likelihood.average_rows(base.held_out.losses - fit.held_out.losses)

    def score_addition(
        self, base: ModelFit, columns: Sequence[ColumnStats]
    ) -> tuple[Score, ModelFit]:
        """Estimate what `columns` add to the fit of the conditions, and return the new fit."""
        features, added, offset = (
            [*self._features.values()],
            [*map(self._get_feature, columns)],
            None,
        )
        if len(features) >= _MAX_REFITTED_CONDITIONS:
            features, added = build_offset_features(features, added, base.held_out.scores)
            offset, base = base, fit_model(base.likelihood, features, base)
        fit = fit_model(base.likelihood, features + added, offset)
        score = _compare_fits(base, fit, self._cluster_count)
        if offset:  # after so many picks, scores are about a standard error too low
            score = score._replace(high=score.high + score.stderr)
        return score, fit

    def predict_class_masses(self, fit: ModelFit, class_groups: np.ndarray) -> np.ndarray:
        """Return each row's weight times its probability of each group of the target's values."""
        classes, count = class_groups[self.target_codes], int(class_groups[-1]) + 1
        rates = fit.likelihood.predict_classes(fit.held_out.scores, fit.bounds, classes, count)
        return rates * fit.likelihood.weights[:, None]
