"""Tests for a change in the dependence between pairs of columns, on the row samples.

Numbers are replaced by their ranks within their own table, so a change in one column's
distribution alone is no change in dependence.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.threads import map_parallel
from ..._estimation.continuous.blas import limit_blas_threads
from ..._estimation.discrete.contingency import Contingency
from ..._render.text import truncate_text
from .comparison import ColumnComparison
from .layout import TableLayout
from .pairing import TablePair
from .reference import ReferenceSummary
from .report import JointDrift, PairDrift
from .sampled_column import LEVEL_COUNT
from .two_sample_tests import MIN_P_VALUE, convert_to_p_values

MAX_JOINT_COLUMNS = 256
_MAX_LABEL_FEATURES = 6
_MIN_FEATURE_ROWS, _MIN_SAMPLE_SIZE = 10, 30
_MAX_CANDIDATES = 32
_MIN_WINDOW_BLOCKS = 8
_MIN_CHANGE = 0.02  # a smaller change of correlation can come from quantizing the ranks
_SHIFT_EFFECT = 0.7  # the change of correlation that an indicator's standardized shift explains
_RANKS = np.append(np.arange(LEVEL_COUNT) - (LEVEL_COUNT - 1) / 2, 0).astype(np.float32)
_SPREADS = np.append(np.abs(_RANKS[:-1]) - LEVEL_COUNT / 4, 0).astype(np.float32)
_INDICATORS = np.eye(LEVEL_COUNT + 1, dtype=np.float32)


class _Feature(NamedTuple):
    """A function of a column's level, and the change of correlation that its drift can explain."""

    column_index: int
    description: str
    values: np.ndarray
    tolerance: float


def _make_features(
    index: int, comparison: ColumnComparison, layouts: Sequence[TableLayout]
) -> list[_Feature]:
    """Return the ranks and spreads, or frequent labels, and missingness of column `index`."""
    reference = comparison.column.reference
    name, levels = truncate_text(reference.column.name, 40), _get_levels(comparison)
    counts = [np.bincount(x, minlength=LEVEL_COUNT + 1).tolist() for x in levels]
    masses: list[Any] = counts
    if any(layout.sample_weights is not None for layout in layouts):
        sides = zip(levels, layouts, strict=True)
        masses = [np.bincount(x, y.sample_weights, LEVEL_COUNT + 1).tolist() for x, y in sides]
    free_count, features = LEVEL_COUNT - counts[0][:-1].count(0) - 1, []
    if free_count < 0:
        return []
    labels = (reference.level_bins.labels or ())[: min(_MAX_LABEL_FEATURES, free_count)]
    indicators = {k: f"{name} = {truncate_text(label)!r}" for k, label in enumerate(labels)}
    if comparison.column.sample:
        tolerance = 0.0
        if reference.is_discrete:  # correlations of ties depend on their sizes
            sizes = comparison.column.current.counts.sum(axis=1)
            tolerance = math.sqrt(max(comparison.excesses @ sizes / sizes.sum(), 0))
        scores = [(name, _RANKS), (f"the spread of {name}", _SPREADS)][:free_count]
        features = [_Feature(index, *score, tolerance) for score in scores]
    for level, description in (indicators | {LEVEL_COUNT: f"{name} is missing"}).items():
        if min(counts[0][level], counts[1][level]) >= _MIN_FEATURE_ROWS:
            before, after = (x[level] / max(sum(x), 1e-300) for x in masses)
            mean = (before + after) / 2
            shift = abs(after - before) / math.sqrt(mean * (1 - mean) + 1e-12)
            features.append(_Feature(index, description, _INDICATORS[level], _SHIFT_EFFECT * shift))
    return features


def _get_levels(comparison: ColumnComparison) -> list[Any]:
    return [comparison.column.reference.levels, comparison.column.levels]


def _standardize_features(features: np.ndarray, layout: TableLayout) -> None:
    """Center the rows of `features` within cells, and scale each to unit length."""
    cells, weights = layout.sample_cells, layout.sample_weights
    if len(layout.cells) > 1 or weights is not None:
        totals = np.maximum(np.bincount(cells, weights), 1e-300)
        for row in features:
            sums = np.bincount(cells, row if weights is None else row * weights)
            row -= (sums / totals).astype(np.float32).take(cells)
    else:
        features -= features.mean(axis=1, keepdims=True)
    if weights is not None:
        features *= np.sqrt(weights / weights.mean()).astype(np.float32)
    norms = np.sqrt(np.vecdot(features, features))[:, None]
    features *= (norms > 1e-2) / np.maximum(norms, 1e-2)


def _get_sample_size(layout: TableLayout) -> float:
    """Return the effective number of sampled rows, less one for each cell's mean."""
    cell_count = np.count_nonzero(np.bincount(layout.sample_cells)) * (len(layout.cells) > 1)
    return layout.sample_size * (1 - cell_count / len(layout.sample_cells))


def _estimate_variances(
    layout: TableLayout, first: np.ndarray, second: np.ndarray, correlations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Estimate the variances of the `correlations` between the features `first` and `second`.

    Returns:
        The variances per effective row, their inflation by windows, and the number of windows.
    """
    influence = first * second - correlations[:, None] / 2 * (first**2 + second**2)
    variances = np.vecdot(influence, influence).astype(np.float64)
    windows = np.unique(layout.windows, return_inverse=True)[1][layout.sample_cells]
    inflation = np.ones(len(variances))
    if (window_count := int(np.count_nonzero(np.bincount(windows)))) > 2:
        sums = [np.bincount(windows, row) for row in influence]
        # Moving sums allow for neighboring windows that resemble each other (Newey and West, 1987).
        for length in {1, -(-window_count // _MIN_WINDOW_BLOCKS)}:
            clustered = [(np.convolve(row, np.ones(length)) ** 2).sum() for row in sums]
            scale = length * (1 - length / window_count) * np.maximum(variances, 1e-30)
            inflation = np.maximum(inflation, clustered / scale)
    weights = layout.sample_weights
    kish_size = len(windows) if weights is None else weights.sum() ** 2 / (weights @ weights)
    return variances * kish_size, inflation, window_count


def _test_candidates(
    layouts: Sequence[TableLayout],
    features: Sequence[np.ndarray],
    indices: tuple[np.ndarray, np.ndarray],
    correlations: np.ndarray,
    changes: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """Return unadjusted p-values for the pairs of features at `indices`."""
    (before, inflation, window_count), (after, _, current_window_count) = (
        _estimate_variances(layout, rows[indices[0]], rows[indices[1]], side)
        for layout, rows, side in zip(layouts, features, correlations, strict=True)
    )
    # The larger variance protects against products that are rare, and therefore skewed.
    variances = np.maximum(np.maximum(before, after), 0.01)
    sizes = np.array([[_get_sample_size(x)] for x in layouts])
    fractions = np.array([[len(x.sample_cells) / x.row_count] for x in layouts])
    window_sizes = sizes / [[window_count], [current_window_count]]
    window_effects = (inflation - 1) * window_sizes / window_sizes[0]
    errors = ((1 + np.maximum((times - 1) * fractions, window_effects)) / sizes).sum(axis=0)
    degrees = sizes.min() / times + 2
    degrees = np.where(inflation > 1.5, np.minimum(degrees, window_count + 3), degrees)
    return convert_to_p_values(changes**2 / (variances * errors), degrees)


def _select_candidates(
    scores: np.ndarray, owners: np.ndarray, is_target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features with the highest positive `scores`, one pair for each pair of columns.

    The pairs of the target's features, `is_target`, have a quota of their own.
    """
    first, second = np.nonzero(scores > 0)
    order = np.argsort(-scores[first, second], kind="stable")
    column_pairs = owners[first[order]] * len(owners) + owners[second[order]]
    order = order[np.sort(np.unique(column_pairs, return_index=True)[1])]
    parts = [order[is_target[first[order]] == x][:_MAX_CANDIDATES] for x in (True, False)]
    return first[order := np.concatenate(parts)], second[order]


def compare_dependence(
    tables: TablePair, comparisons: Mapping[str, ColumnComparison], target: str | None, level: float
) -> JointDrift:
    """Test all pairs of columns at the family-wise rate `level`, half of it for the `target`."""
    layouts = tables.reference.layout, tables.current
    names = [
        name
        for name in sorted(comparisons, key=lambda name: name != target)
        if not (column := tables.columns[name]).is_sequence and column.reference.levels is not None
    ]
    if len(names) < 2 or min(sizes := [*map(_get_sample_size, layouts)]) < _MIN_SAMPLE_SIZE:
        return JointDrift()
    # Every column is paired with the target, but in a wide table only the first with each other.
    columns = [comparisons[x] for x in (names if names[0] == target else names[:MAX_JOINT_COLUMNS])]
    entries = [x for k, column in enumerate(columns) for x in _make_features(k, column, layouts)]
    owners = np.array([entry.column_index for entry in entries], np.intp)
    is_leading, is_target = owners < MAX_JOINT_COLUMNS, (owners == 0) & (names[0] == target)
    is_tested = (owners[is_leading, None] < owners) & (is_leading | is_target[is_leading, None])
    if not is_tested.any():
        return JointDrift()

    scores = np.array([entry.values for entry in entries])
    bounds = owners.searchsorted(np.arange(len(columns) + 1)).tolist()

    def compute_correlations(side: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.empty((len(entries), len(layouts[side].sample_cells)), np.float32)
        for column, (start, stop) in zip(columns, itertools.pairwise(bounds), strict=True):
            scores[start:stop].take(_get_levels(column)[side], 1, rows[start:stop], "clip")
        _standardize_features(rows, layouts[side])
        return rows, (rows[: len(is_tested)] @ rows.T).clip(-1, 1)

    with limit_blas_threads():
        size = len(entries) * len(layouts[1].sample_cells) / 64
        features, (before, after) = zip(
            *map_parallel(compute_correlations, (0, 1), size), strict=True
        )
    tolerances = np.array([entry.tolerance for entry in entries], np.float32)
    changes = np.abs(after - before) - tolerances[is_leading, None] - tolerances - _MIN_CHANGE
    # Only changes of at least a standard error, by a rough estimate, are tested exactly.
    margins = changes / (1.05 - np.minimum(before**2, after**2)) - math.hypot(
        *np.power(sizes, -0.5)
    )
    first, second = indices = _select_candidates(margins * is_tested, owners, is_target)
    if not len(first):
        return JointDrift(p_value=1.0)
    correlations = np.array([before[indices], after[indices]])
    times = np.array([column.inflation for column in columns])[owners[np.array(indices)]].min(
        axis=0
    )
    p_values = _test_candidates(layouts, features, indices, correlations, changes[indices], times)
    target_count = np.count_nonzero(is_tested[is_target[is_leading]])
    other_count = np.count_nonzero(is_tested) - target_count
    multiplicities = np.where(is_target[first], target_count, other_count)
    p_values *= multiplicities * (2 if target_count and other_count else 1)
    p_values = p_values.clip(MIN_P_VALUE, 1)
    pairs = tuple(
        PairDrift(
            first=names[owners[first[index]]],
            second=names[owners[second[index]]],
            features=(entries[first[index]].description, entries[second[index]].description),
            reference_correlation=round(float(correlations[0, index]), 4),
            current_correlation=round(float(correlations[1, index]), 4),
            p_value=float(p_values[index]),
        )
        for index in np.argsort(p_values, kind="stable")
        if p_values[index] <= level
    )
    return JointDrift(drifted=bool(pairs), p_value=float(p_values.min()), pairs=pairs)


def estimate_importances(reference: ReferenceSummary, target: str) -> dict[str, float]:
    """Estimate each other column's mutual information with `target`, in nats."""
    levels = {k: x.levels for k, x in reference.columns.items() if x.levels is not None}
    weights = reference.layout.sample_weights
    if target not in levels:
        return {}
    size, importances = LEVEL_COUNT + 1, {}
    if weights is not None and (weights != np.rint(weights)).any():
        weights = weights * weights.sum() / (weights @ weights)
    for name in levels.keys() - {target}:
        counts = np.bincount(levels[name] * np.intp(size) + levels[target], weights, size * size)
        table = np.rint(counts).astype(np.int64).reshape(size, size)[:, :-1]
        importances[name] = Contingency.from_dense(table).terms.value if table.any() else 0.0
    return importances
