"""Leave-one-out regression on mixed conditions, with terms chosen by forward selection.

A term is a small set of features: a spline of one column, a product of two, a spline of a fitted
index, or radial functions of several columns. All targets share the selected terms, so a trend that
one of them reveals is removed from the others too (double selection; Belloni, Chernozhukov and
Hansen, 2014).
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.factorize import Codes, combine_codes
from ..._kernels.splines import fill_spline_basis
from ..common.columns import Column
from .blas import limit_blas_threads
from .features import scale_robustly, standardize_rows
from .whitening import whiten_residuals

_MAX_SELECTION_ROWS = 1 << 14
_MAX_SELECTION_TARGETS = 32
_MAX_NONLINEAR_COLUMNS = 24
_MAX_FEATURES = 500
_INTERVAL_COUNTS = (4, 8, 16, 48)  # each divides the next, so the splines are nested
_MAX_RADIAL_COLUMNS = 8
_FALSE_POSITIVE_RATE = 0.02
_MIN_NEW_VARIANCE = 1e-5  # above the rounding error of float32 features

type _Rows = np.ndarray | slice


class _Term(NamedTuple):
    columns: frozenset[int]
    """The indices of the conditions that it depends on."""
    compute_features: Callable[[_Rows], np.ndarray]
    """Returns one feature a row."""
    refinement: _Term | None = None
    """A finer term, which joins the model last if there is room, so that little trend remains."""
    key: Hashable = None
    """Identifies a term that does not depend on the targets, so that its features are cached."""
    fitted_degrees: int = 0
    """The degrees of freedom spent on fitting the term itself to a target."""


def _select_knots(values: np.ndarray, interval_count: int) -> np.ndarray:
    """Return distinct knots that are equally spaced in the normal scores of `values`."""
    limit = -special.ndtri(min(2 / len(values), 0.1))
    probabilities = special.ndtr(np.linspace(-limit, limit, interval_count + 1)[1:-1])
    knots = np.sort(values)[[0, *(probabilities * len(values)).astype(int), -1]]
    return np.unique(knots) if knots[0] < knots[-1] else knots[0] + np.arange(2.0)


def _make_spline(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Evaluate a cubic B-spline basis, one function a row. It is constant beyond the knots."""
    values, features = values.clip(knots[0], knots[-1]), np.zeros((len(knots) + 2, len(values)))
    padded = np.concatenate([knots[[0, 0, 0]], knots, knots[[-1, -1, -1]]])
    fill_spline_basis(values, knots[1:-1].searchsorted(values, "right"), padded, features)
    return features


def _extend_basis(features: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Whiten what `features` of any scale add to the whitened rows of `basis`."""
    scales = np.sqrt(np.einsum("ij,ij->i", features, features) / features.shape[1])
    return whiten_residuals(features / np.maximum(scales, 1e-150)[:, None], basis, 1e-9)


def convert_to_z_score(statistics: np.ndarray | float, degrees: np.ndarray | float) -> np.ndarray:
    """Convert chi-squared statistics to normal scores (Wilson and Hilferty, 1931)."""
    variance = 2 / (9 * degrees)
    return (np.cbrt(statistics / degrees) - 1 + variance) / np.sqrt(variance)


class Dictionary:
    """The candidate terms for some conditions. Regressions on the same conditions share one."""

    def __init__(self, conditions: Sequence[Column]) -> None:
        self.conditions, self._cache = conditions, dict[Hashable, np.ndarray]()
        self.max_rank = 0  # of the models fitted so far
        self.rows: _Rows = slice(None)
        if len(conditions[0]) > _MAX_SELECTION_ROWS:
            rng = np.random.default_rng(0)
            self.rows = rng.choice(len(conditions[0]), _MAX_SELECTION_ROWS, replace=False)
        self.values = {i: scale_robustly(c) for i, c in enumerate(conditions) if c.continuous}
        self.row_count = min(len(conditions[0]), _MAX_SELECTION_ROWS)

    def get_candidate_features(self, term: _Term) -> np.ndarray:
        """Return the term's whitened features on the selection rows."""
        if (features := self._cache.get(term.key)) is None:
            constant = np.ones((1, self.row_count))
            features = _extend_basis(term.compute_features(self.rows), constant).astype(np.float32)
            if term.key is not None:
                self._cache[term.key] = features
        return features

    def _get_linear(self, index: int, rows: _Rows, max_count: int = 8) -> np.ndarray:
        if index in self.values:
            return self.values[index][None, rows].clip(-1e4, 1e4)
        return 1.0 * self.conditions[index].make_indicators(max_count)[:, rows]

    def make_linear_term(self, index: int) -> _Term:
        max_count = min(self.row_count // 4, _MAX_FEATURES // 2)
        compute_features = functools.partial(self._get_linear, index, max_count=max_count)
        return _Term(frozenset([index]), compute_features, key=index)

    def make_splines(self, columns: frozenset[int], values: np.ndarray) -> Iterator[_Term]:
        term, reference = None, values[self.rows]
        for count in reversed([count for count in _INTERVAL_COUNTS if 8 * count <= self.row_count]):

            def compute_features(rows: _Rows, count: int = count) -> np.ndarray:
                return _make_spline(values[rows], _select_knots(reference, count))

            if len(columns) == 1:
                yield (term := _Term(columns, compute_features, term, (columns, count)))
            else:  # searching the directions overfits about three times as much as a linear fit
                yield (term := _Term(columns, compute_features, term, None, 3 * len(columns)))

    def make_product(self, indices: Sequence[int], interval_count: int = 0) -> _Term:
        """Multiply some conditions or, with an `interval_count`, the splines of numeric ones."""

        def compute_features(rows: _Rows) -> np.ndarray:
            features = np.ones((1, 1))
            for index in indices:
                if interval_count and index in self.values:
                    knots = _select_knots(self.values[index][self.rows], interval_count)
                    factor = _make_spline(self.values[index][rows], knots)
                else:
                    factor = self._get_linear(index, rows)
                features = (features[:, None] * factor).reshape(-1, factor.shape[1])
            return features

        return _Term(frozenset(indices), compute_features, key=(frozenset(indices), interval_count))

    def make_joint_labels(self) -> Iterator[_Term]:
        indices = [i for i, column in enumerate(self.conditions) if not column.continuous][:8]
        if len(indices) > 1:
            joint = Column(
                combine_codes([self.conditions[i].codes for i in indices]).values, "", False
            )
            indicators = joint.make_indicators(min(self.row_count // 8, _MAX_FEATURES // 2))
            yield _Term(frozenset(indices), lambda rows: 1.0 * indicators[:, rows])

    def make_interactions(self, indices: Sequence[int]) -> Iterator[_Term]:
        """Yield smooth interactions among a few columns."""
        for pair in itertools.combinations(indices[:5], 2):
            for count in (1, 3, 7):
                if 5 * (count + 3) ** 2 <= self.row_count:
                    yield self.make_product(pair, count)
        for triple in itertools.combinations(indices[:4], 3) if self.row_count >= 320 else []:
            yield self.make_product(triple, 1)

    def make_radial_terms(self, indices: Iterable[int]) -> Iterator[_Term]:
        """Yield multiquadrics around some of the rows, for a trend in several columns at once."""
        numeric, term = [index for index in indices if index in self.values], None
        if not 2 <= len(numeric) <= _MAX_RADIAL_COLUMNS:
            return
        points = np.concatenate([self._get_linear(index, slice(None)) for index in numeric]).T
        centers = np.random.default_rng(0).permutation(points[self.rows])
        for count in [count for count in (240, 80, 24) if 6 * count <= self.row_count]:

            def compute_features(rows: _Rows, centers: np.ndarray = centers[:count]) -> np.ndarray:
                squares = (centers**2).sum(1, keepdims=True) + (points[rows] ** 2).sum(1)
                return np.sqrt(squares - 2 * centers @ points[rows].T + 1)

            yield (term := _Term(frozenset(numeric), compute_features, term, (*numeric, -count)))

    def make_index_terms(self, indices: Sequence[int], target: np.ndarray) -> Iterator[_Term]:
        """Yield functions of the linear index that predicts `target`, and their index gradients."""
        indices = [index for index in indices if index in self.values]
        if len(indices) < 2:
            return
        inputs = np.concatenate([self._get_linear(index, slice(None)) for index in indices])
        centered = inputs[:, self.rows] - inputs[:, self.rows].mean(1, keepdims=True)
        direction = np.linalg.lstsq(centered @ centered.T, centered @ target)[0]
        contributions = direction * (centered @ target)
        statistic = contributions.sum() - contributions.max()  # beyond the best single column
        if convert_to_z_score(max(float(statistic), 0.0), len(indices) - 1) < 2.5:
            return
        for _ in range(4):  # Gauss-Newton steps on the single-index model g(direction · z)
            direction /= np.linalg.norm(direction) or 1.0
            values = direction @ inputs
            knots, step = _select_knots(values[self.rows], 6), 1e-3 * values.std() + 1e-12
            spline = _make_spline(values[self.rows], knots)
            coefficients = np.linalg.lstsq(spline @ spline.T, spline @ target)[0]
            shifted = coefficients @ _make_spline(values + step, knots)
            slopes = (shifted - coefficients @ _make_spline(values, knots)) / step
            design = np.concatenate([centered * slopes[self.rows], spline])
            steps = np.linalg.lstsq(design @ design.T, design @ target, 1e-9)[0]
            direction += steps[: len(indices)]
        columns, degrees = frozenset(indices), 3 * len(indices)
        yield from self.make_splines(columns, values)
        yield _Term(columns, lambda rows: inputs[:, rows] * slopes[rows], fitted_degrees=degrees)


class _Selection:
    """Forward selection of terms by their significance for any one target."""

    def __init__(self, targets: np.ndarray, dictionary: Dictionary) -> None:
        self.dictionary, self.rows, self.residuals = dictionary, dictionary.rows, targets.copy()
        self.basis = np.ones((1, targets.shape[1]))
        self.max_size = min(_MAX_FEATURES, targets.shape[1] // 2)
        self.terms: list[_Term] = []
        self._candidates: list[tuple[_Term, np.ndarray]] = []

    def add_term(self, term: _Term) -> bool:
        added = _extend_basis(term.compute_features(self.rows), self.basis)
        if len(self.basis) + len(added) > self.max_size:
            return False
        self.basis = np.concatenate([self.basis, added])
        self.residuals -= (self.residuals @ added.T / added.shape[1]) @ added
        self.terms.append(term)
        return True

    def _find_best_candidate(self) -> tuple[float, int]:
        """Return the largest z-score of a candidate for any target, and that candidate's index."""
        row_count, degrees = self.basis.shape[1], max(self.basis.shape[1] - len(self.basis), 1)
        variances = (np.einsum("ij,ij->i", self.residuals, self.residuals) + 1e-9) / degrees
        targets = (self.residuals.T / np.sqrt(variances * row_count)).astype(np.float32)
        loadings = [features @ targets for _, features in self._candidates]

        def compute_z_score(index: int, loading: np.ndarray) -> float:
            count = len(loading) + self._candidates[index][0].fitted_degrees
            return float(convert_to_z_score((loading**2).sum(0).max(), max(count, 1)))

        # A candidate's overlap with the model hides its gain, so the best few are rescored.
        scores, results = list(itertools.starmap(compute_z_score, enumerate(loadings))), []
        basis = self.basis.T.astype(np.float32)
        for index in np.argsort(scores)[-4:].tolist():
            overlaps = self._candidates[index][1] @ basis / row_count
            fractions, axes = np.linalg.eigh(np.eye(len(overlaps)) - overlaps @ overlaps.T)
            is_new = fractions > _MIN_NEW_VARIANCE
            loading = (axes[:, is_new] / np.sqrt(fractions[is_new])).T @ loadings[index]
            results.append((compute_z_score(index, loading), index))
        return max(results)

    def select_terms(self, terms: Iterator[_Term]) -> None:
        """Add `terms` to the candidates, and move the significant candidates into the model."""
        self._candidates += [(term, self.dictionary.get_candidate_features(term)) for term in terms]
        while self._candidates:
            score, index = self._find_best_candidate()
            test_count = len(self._candidates) * len(self.residuals)
            if score < -special.ndtri(_FALSE_POSITIVE_RATE / test_count):
                return
            self.add_term(self._candidates.pop(index)[0])


class Regression:
    """The least-squares fit of `targets`, one a row, to terms from `dictionary`.

    With `include_linear`, each condition enters linearly whether or not it is significant.

    Attributes:
        predictions: For each target, each row's prediction from all the other rows.
        residuals: The leave-one-out errors, each divided by its own relative standard deviation.
        used_columns: The indices of the conditions that were selected for their significance.
    """

    @limit_blas_threads()
    def __init__(
        self, dictionary: Dictionary, targets: np.ndarray, include_linear: bool = True
    ) -> None:
        row_count, rows, conditions = targets.shape[1], dictionary.rows, dictionary.conditions
        standardized = standardize_rows(targets[:, rows] * 1.0)
        if len(targets) > _MAX_SELECTION_TARGETS:
            axes = np.linalg.eigh(standardized @ standardized.T)[1][:, -_MAX_SELECTION_TARGETS:]
            standardized = standardize_rows(axes.T @ standardized)
        selection = _Selection(standardized, dictionary)
        linear_terms = list(map(dictionary.make_linear_term, range(len(conditions))))
        if include_linear and 4 * len(conditions) <= selection.max_size:
            linear_terms = [term for term in linear_terms if not selection.add_term(term)]
        forced_count = len(selection.terms)
        indices = _rank_conditions(dictionary, standardized)[:_MAX_NONLINEAR_COLUMNS]
        terms = [
            dictionary.make_splines(frozenset([index]), dictionary.values[index])
            for index in indices
            if index in dictionary.values
        ]
        terms.append(map(dictionary.make_product, itertools.combinations(indices, 2)))
        terms += [dictionary.make_index_terms(indices, target) for target in standardized[:2]]
        selection.select_terms(
            itertools.chain(linear_terms, dictionary.make_joint_labels(), *terms)
        )
        narrow_terms = [term for term in selection.terms[forced_count:] if len(term.columns) <= 2]
        active = dict.fromkeys(index for term in narrow_terms for index in sorted(term.columns))
        interactions = dictionary.make_interactions(list(active | dict.fromkeys(indices[:3])))
        selection.select_terms(itertools.chain(interactions, dictionary.make_radial_terms(active)))
        for term in selection.terms[forced_count:]:
            if term.refinement:
                selection.add_term(term.refinement)
        self.used_columns = sorted({i for t in selection.terms[forced_count:] for i in t.columns})
        basis = selection.basis
        if isinstance(rows, np.ndarray):
            features = [term.compute_features(slice(None)) for term in selection.terms]
            all_rows = np.concatenate([np.ones((1, row_count)), *features])
            basis = _extend_basis(all_rows, all_rows[:0])
        dictionary.max_rank = max(dictionary.max_rank, len(basis))
        errors = targets - (targets @ basis.T / row_count) @ basis
        complements = np.maximum(1 - np.einsum("ij,ij->j", basis, basis) / row_count, 0.05)
        self.predictions = targets - errors / complements
        self.residuals = errors / np.sqrt(complements)


def _rank_conditions(dictionary: Dictionary, targets: np.ndarray) -> list[int]:
    """Sort the conditions by how much the targets differ among their octiles or labels."""
    scores = []
    for index, column in enumerate(dictionary.conditions):
        if column.continuous:
            values = dictionary.values[index][dictionary.rows]
            octiles = np.sort(values)[np.arange(1, 8) * len(values) // 8]
            bins = Codes(octiles.searchsorted(values), 8)
        else:
            bins = Codes(column.codes.values[dictionary.rows], column.codes.size)
        counts = bins.count_occurrences()
        sums = np.array([bins.count_occurrences(target) for target in targets[:8]])
        statistic = (sums**2 / np.maximum(counts, 1)).sum(1).max()
        scores.append(convert_to_z_score(statistic, max(int(np.count_nonzero(counts)) - 1, 1)))
    return np.argsort(-np.array(scores), kind="stable").tolist()
