"""A statistic of dependence from the studentized cross-moments of smooth features.

With a condition, the features are residuals of a regression on it, so each moment's bias is the
product of two regression errors (Shah and Peters, 2020). Studentizing keeps a permutation test
valid when their variances still depend on the condition (DiCiccio and Romano, 2017).
"""

import itertools

import numpy as np

from ..common.clusters import split_into_folds
from ..common.columns import Column
from ..common.samples import Sample, Variable
from .canonical import make_dense_bases, make_screened_basis
from .conditioning import expand_column
from .features import Features, standardize_rows
from .multivariate import add_integer_measurements
from .regression import Dictionary, Regression, convert_to_z_score
from .screening import screen_features
from .whitening import whiten_residuals

_ORDER = 6
_MAX_LABELS = 24
_MAX_PRODUCT_COLUMNS = 4
_MAX_MODIFIERS = 24
_PREFIX_SIZES = (1, 3)


def project_sample(sample: Sample, seed: int) -> Sample:
    """Return half of the rows, as a few projections that the other half shows to be dependent."""
    test_rows, fit_rows = split_into_folds(sample, 2, seed)
    order = np.concatenate([test_rows := np.sort(test_rows), fit_rows])
    columns = map(add_integer_measurements, sample.variables)
    x, y = (Features(variable, order, sample.design_effect) for variable in columns)
    folds = [slice(0, len(test_rows)), slice(len(test_rows), sample.n)]
    screenings = screen_features(x, y, folds)[0]
    bases = [make_dense_bases(x, y)[-1], make_screened_basis(x, y, screenings, expand=True)]
    variates = [basis.fit_variates(folds[:1], min_count=1) for basis in bases]
    test = sample.take_rows(test_rows)
    variables = []
    for side, features in enumerate((x, y)):
        rows = np.concatenate([features.radius, *(pair[side][:2] for pair in variates)])
        variables.append([Column(row, "", True) for row in rows[:, folds[0]].astype(np.float64)])
    return test.replace_variables(*variables, given=test.given)


def _expand_variable(variable: Variable) -> list[np.ndarray]:
    """Return a block of features for each column, and one of products if the columns are few."""
    blocks = [expand_column(column, _ORDER, _MAX_LABELS) for column in variable]
    if 1 < len(blocks) <= _MAX_PRODUCT_COLUMNS:
        blocks.append(np.array([a[0] * b[0] for a, b in itertools.combinations(blocks, 2)]))
    return blocks


def _whiten_in_order(block: np.ndarray) -> np.ndarray:
    """Apply Gram-Schmidt to the centered rows, dropping those that add nothing."""
    basis = block[:0]
    for row in block - block.mean(1, keepdims=True):
        basis = np.concatenate([basis, whiten_residuals(row[None], basis, 1e-10)])
    return basis


def _stack_blocks(blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the features, and an indicator row for each set of them that is tested together."""
    blocks = list(map(_whiten_in_order, blocks))
    indices, start, families = np.arange(sum(map(len, blocks))), 0, []
    for block in blocks:
        for size in {min(size, len(block)) for size in (*_PREFIX_SIZES, len(block))} - {0}:
            families.append((indices >= start) & (indices < start + size))
        start += len(block)
    features = np.concatenate(blocks).astype(np.float32)
    return features, np.array(families, np.float32).reshape(len(families), len(features))


class MomentStatistic:
    """The largest z-score of a chi-squared sum, over sets of features of x and of y.

    `fitted_fraction` is the rank of any regression already applied to them, over the row count.
    """

    def __init__(self, sample: Sample, fitted_fraction: float = 0.0) -> None:
        x_blocks, y_blocks = map(_expand_variable, sample.variables)
        self._observed_factor = 1.0
        if sample.given:
            blocks = [*x_blocks, *y_blocks]
            features = np.concatenate(blocks)
            starts = np.cumsum([0, *map(len, blocks)])
            # The first feature of x and of y lead, because the first targets get index terms.
            order = list(dict.fromkeys([0, starts[len(x_blocks)], *range(len(features))]))
            dictionary = Dictionary(sample.given)
            features[order] = Regression(dictionary, features[order]).residuals
            self._observed_factor = 1 - max(dictionary.max_rank / sample.n, fitted_fraction)
            blocks = np.split(features, starts[1:-1])
            x_blocks, y_blocks = blocks[: len(x_blocks)], blocks[len(x_blocks) :]
            # The sign of the dependence may vary with the condition.
            order_count = max(4 // len(sample.given), 1)
            parts = [expand_column(c, order_count, 3) for c in sample.given[:_MAX_MODIFIERS]]
            modifiers = np.concatenate(parts)[:_MAX_MODIFIERS]
            x_blocks += [standardize_rows(block[0] * modifiers) for block in x_blocks[:2]]
        self._x, self._x_families = _stack_blocks(x_blocks)
        y, self._y_families = _stack_blocks(y_blocks)
        self._y, self._x_squares = np.ascontiguousarray(y.T), self._x**2
        self._degrees = np.outer(self._x_families.sum(1), self._y_families.sum(1))

    def compute_statistic(self, indices: np.ndarray) -> float:
        """Compute the statistic with row i of y taken from row `indices[i]`."""
        y = self._y.take(indices, 0)
        moments = self._x @ y
        statistics = moments**2 / (self._x_squares @ np.square(y, out=y) + 1e-6)
        if (indices[1:] > indices[:-1]).all():
            # Residuals share a subspace of n − p dimensions until they are permuted, which makes
            # their observed moments vary n / (n − p) times as much.
            statistics *= self._observed_factor
        sums = self._x_families @ statistics @ self._y_families.T
        return float(convert_to_z_score(sums, self._degrees).max(initial=0))
