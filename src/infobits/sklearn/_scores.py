"""Feature scores. scikit-learn itself is not needed to run them."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from .._core.recognition import is_sparse
from .._core.threads import map_parallel
from .._estimation.common.columns import (
    Column,
    has_floats,
    make_column,
    read_columns,
    split_columns,
)
from .._estimation.common.samples import build_sample, validate_integer, validate_neighbor_count
from .._estimation.dispatch import estimate_total_correlation
from ._sparse import MAX_DENSITY, score_sparse_columns


def read_single_column(values: Any, name: str, discrete: bool) -> Column:
    """Read `values`, which must be 1-D, as one column."""
    column, *others = read_columns(values, name, discrete)
    if others:
        raise ValueError(f"{name} must be 1-D, but has {len(others) + 1} columns")
    return column


def _resolve_discrete_mask(discrete_features: Any, column_count: int) -> list[bool | None]:
    if isinstance(discrete_features, bool | np.bool_):
        return [bool(discrete_features)] * column_count
    if isinstance(discrete_features, str) and discrete_features == "auto":
        return [None] * column_count
    array = np.asarray(discrete_features)
    if array.dtype.kind == "b" and array.shape == (column_count,):
        return array.tolist()
    are_indices = array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
    if not are_indices or ((array < -column_count) | (array >= column_count)).any():
        raise ValueError(
            f'discrete_features must be "auto", True, False, a mask of {column_count} columns or '
            f"their indices, not {discrete_features!r:.60}"
        )
    return np.isin(np.arange(column_count), array % column_count).tolist()


def _is_numeric(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.kind in "iufmM" or has_floats(data)
    dtype = data.dtype
    return bool(dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in "iuf")


def _resolve_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return 0 if random_state is None else validate_integer(random_state, "random_state", 0)


def _score_column(column: Column, target: Column, k: int, seed: int) -> float:
    """Estimate I(missing; y) + P(present)·I(x; y | present), which is the information of x."""

    def estimate_pair(x: Column, y: Column) -> float:
        return estimate_total_correlation(build_sample([[x], [y]], []), None, k, seed).value

    if not column.continuous or not (is_missing := np.isnan(column.data)).any():
        return estimate_pair(column, target)
    value = estimate_pair(Column(is_missing, column.name, False), target)
    is_known = ~np.isnan(target.data) if target.continuous else np.ones(len(target), bool)
    rows = np.flatnonzero(is_known & ~is_missing)
    if len(rows) > k:
        fraction = len(rows) / np.count_nonzero(is_known)
        value += fraction * estimate_pair(column.take_rows(rows), target.take_rows(rows))
    return value


def _to_canonical_csc(features: Any) -> Any:
    matrix = sparse.csc_array(features, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _score_features(
    features: Any, target: Column, discrete_features: Any, n_neighbors: int, random_state: Any
) -> np.ndarray:
    k, seed = validate_neighbor_count(n_neighbors, 3), _resolve_seed(random_state)
    if getattr(features, "ndim", 2) == 1:
        raise ValueError("X must have a column for each feature; for one, pass X.reshape(-1, 1)")
    matrix = _to_canonical_csc(features) if is_sparse(features) else None
    parts = split_columns(features, "X") if matrix is None else []
    kinds = _resolve_discrete_mask(
        discrete_features, len(parts) if matrix is None else matrix.shape[1]
    )
    scores = np.full(len(kinds), np.nan)
    has_classes = not target.continuous and len(target) > 1
    if matrix is not None and has_classes and kinds and matrix.shape[0] == len(target):
        scores = score_sparse_columns(matrix, target.codes, np.array(kinds, bool))

    def score_feature(index: int) -> float:
        if matrix is None:
            name, data = parts[index]
        else:
            name, data = f"X[:, {index}]", matrix[:, index : index + 1].toarray()[:, 0]
        try:
            is_discrete = not _is_numeric(data) if kinds[index] is None else kinds[index]
            column = make_column(data, name, is_discrete)
            may_be_sparse = has_classes and column.continuous and len(column) == len(target)
            if may_be_sparse and np.count_nonzero(column.data) <= MAX_DENSITY * len(column):
                copy = _to_canonical_csc(column.data[:, None])  # for a sparse array's value
                (score,) = score_sparse_columns(copy, target.codes, np.zeros(1, bool))
                if not np.isnan(score):
                    return float(score)
            return _score_column(column, target, k, seed)
        except ValueError as error:
            raise ValueError(f"for {name}: {error}") from None

    indices = np.flatnonzero(np.isnan(scores)).tolist()
    scores[indices] = map_parallel(score_feature, indices)
    return scores


def mutual_info_classif(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Estimate the mutual information between each column of `X` and the class labels `y`.

    The estimators are those of `infobits.estimate.mutual_information`. A constant or an ID scores
    0, identical columns score alike, and being missing counts as a value.

    Args:
        X: The features: an array, a data frame or a SciPy sparse array.
        y: The class of each row.
        discrete_features: Which columns are categorical: a mask, indices, True or False. With
            "auto", those that are not numeric or have few distinct values, in sparse input too.
        n_neighbors: The number of neighbors, for a continuous column.
        copy: Unused, since `X` is never changed.
        random_state: The seed of the noise that breaks ties. None gives a fixed one.
        n_jobs: Unused; `infobits.set_num_threads` sets the number of threads.

    Returns:
        A score in nats for each column.

    Raises:
        ValueError: `X` is 1-D, `X` and `y` differ in length, or an option is invalid.
        TypeError: A column that is declared continuous does not hold numbers.

    Examples:
        >>> X = [[row, row % 2] for row in range(1000)]
        >>> mutual_info_classif(X, [0, 1] * 500, discrete_features=True).round(2)
        array([0.  , 0.69])
    """
    target = read_single_column(y, "y", True)
    return _score_features(X, target, discrete_features, n_neighbors, random_state)


def mutual_info_regression(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Estimate the mutual information between each column of `X` and the continuous target `y`.

    Args:
        X: The features: an array, a data frame or a SciPy sparse array.
        y: The target of each row. Rows where it is NaN are left out.
        discrete_features: Which columns are categorical: a mask, indices, True or False. With
            "auto", those that are not numeric.
        n_neighbors: The number of neighbors.
        copy: Unused, since `X` is never changed.
        random_state: The seed of the noise that breaks ties. None gives a fixed one.
        n_jobs: Unused; `infobits.set_num_threads` sets the number of threads.

    Returns:
        A score in nats for each column.

    Raises:
        ValueError: `X` is 1-D, `X` and `y` differ in length, or an option is invalid.
        TypeError: `y`, or a column that is declared continuous, does not hold numbers.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> int(mutual_info_regression(X, X[:, 1] ** 2).argmax())
        1
    """
    target = read_single_column(y, "y", False)
    return _score_features(X, target, discrete_features, n_neighbors, random_state)
