"""`infobits.select` as a scikit-learn feature selector."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from .._core.extras import import_optional
from .._core.recognition import is_sparse
from .._tables.io.options import ReadOptions
from .._tables.io.table import open_table
from .._tables.selection.report import Selection
from .._tables.selection.search import select_columns, validate_selection_options
from .._tables.stats.dataset import prepare_dataset, resolve_roles
from ._scores import mutual_info_classif

_sklearn = import_optional("sklearn", "sklearn")
_base = import_optional("sklearn.base", "sklearn")
_selection = import_optional("sklearn.feature_selection", "sklearn")
_multiclass = import_optional("sklearn.utils.multiclass", "sklearn")
_validation = import_optional("sklearn.utils.validation", "sklearn")

_MAX_DENSE_CELLS = 1 << 23
_MIN_SPARSE_CANDIDATES = 100


def _convert_arrow_table(features: Any) -> Any:
    is_arrow = hasattr(features, "column_names") and hasattr(features, "__arrow_c_stream__")
    return pl.DataFrame(features) if is_arrow else features


def _read_row_values(values: Any, name: str, row_count: int) -> Any:
    """Return `values` as one column of `row_count` rows."""
    if not hasattr(values, "__len__"):
        values = np.asarray(values)
    if getattr(values, "ndim", 1) != 1 or len(values) != row_count:
        raise ValueError(
            f"{name} must have shape ({row_count},), a value a row; got {np.shape(values)}"
        )
    return values


class InformationSelector(_selection.SelectorMixin, _base.BaseEstimator):  # type: ignore[name-defined,misc]
    """Keep the `k` columns that together say the most about the target.

    A data frame may hold text, dates and missing values. IDs, constants and redundant copies are
    not selected, so there may be fewer than `k`.

    Args:
        k: The number of columns; "auto" to stop when no column adds significantly; or "all" to
            bypass selection, as in a parameter search.
        method: "joint", "mrmr", "jmi" or "cmim", as in `infobits.select`.

    Attributes:
        scores_: The information of each column about the target on its own, in nats.
        selected_: The indices of the selected columns, in the order of selection.
        selection_: The report of `infobits.select`, in nats; None if `k` is "all".

    Raises:
        ValueError: From `fit`, if `k` or `method` is invalid.

    Examples:
        >>> X = np.random.default_rng(0).integers(0, 2, (500, 4))
        >>> InformationSelector(k="auto").fit(X, X[:, 1] ^ X[:, 3]).get_support()
        array([False,  True, False,  True])
    """

    def __init__(self, k: int | Literal["auto", "all"] = 10, method: str = "joint") -> None:
        self.k = k
        self.method = method

    def _select_columns(
        self, names: Sequence[str], columns: Sequence[Any], roles: dict[str, Any], max_count: float
    ) -> tuple[Selection, np.ndarray]:
        table, role_names = dict(zip(names, columns, strict=True)), {}
        for role, values in roles.items():
            name = {"target": "y", "weights": "sample_weight"}.get(role, role)
            while name in table:
                name += "_"
            role_names[role] = [] if values is None else [name]
            table |= {} if values is None else {name: values}
        source = open_table(table, ReadOptions(progress=False))
        dataset = prepare_dataset(source, resolve_roles(source, **role_names))
        selection, scores = select_columns(
            dataset, role_names["target"][0], max_count, self.method, "e"
        )
        return selection, np.array([scores.get(name, 0.0) for name in names])

    def _score_sparse_columns(
        self, features: Any, roles: dict[str, Any], block_size: int
    ) -> np.ndarray:
        has_classes = _multiclass.type_of_target(roles["target"]) in ("binary", "multiclass")
        if has_classes and roles["weights"] is None and roles["groups"] is None:
            return mutual_info_classif(features, roles["target"])
        blocks = (
            features[:, start : start + block_size].T.toarray()
            for start in range(0, features.shape[1], block_size)
        )
        return np.concatenate(
            [
                self._select_columns([f"x{i}" for i in range(len(block))], list(block), roles, 0)[1]
                for block in blocks
            ]
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select the columns of `X`.

        Args:
            X: An array, a SciPy sparse array, or a pandas, Polars or Arrow table. Of a large sparse
                array, only the columns with the highest `scores_` are candidates.
            y: The target of each row: labels or numbers.
            sample_weight: The weight of each row. Whole numbers count rows; others are relative.
            groups: The group of each row, such as a patient. Held-out splits keep groups whole.

        Returns:
            The selector itself.

        Raises:
            ValueError: `k` or `method` is invalid, the lengths differ, or a weight is negative.

        Examples:
            >>> X = np.random.default_rng(0).integers(0, 2, (500, 3))
            >>> InformationSelector(k=1).fit(X, X[:, 2]).scores_.round(2)
            array([0.  , 0.  , 0.69])
        """
        keeps_all = isinstance(self.k, str) and self.k == "all"
        max_count = validate_selection_options(1 if keeps_all else self.k, self.method)
        X = _convert_arrow_table(X)
        is_frame = hasattr(X, "columns")
        options = {"dtype": None, "ensure_all_finite": False, "accept_sparse": "csc"}
        X, y = _validation.validate_data(self, X, y, skip_check_array=is_frame, **options)
        row_count, column_count = X.shape
        y = y if getattr(y, "ndim", 1) == 1 else _validation.column_or_1d(y, warn=True)
        roles = {"target": y, "weights": None, "groups": None}
        if sample_weight is not None:
            weights = _read_row_values(sample_weight, "sample_weight", row_count)
            roles["weights"] = np.asarray(weights, np.float64)
        if groups is not None:
            roles["groups"] = _read_row_values(groups, "groups", row_count)
        names = list(map(str, X.columns if is_frame else (f"x{i}" for i in range(column_count))))
        candidates, scores = np.arange(column_count), np.zeros(column_count)
        if is_sparse(X):
            block_size = max(_MAX_DENSE_CELLS // row_count, _MIN_SPARSE_CANDIDATES)
            if column_count > block_size:
                scores = self._score_sparse_columns(X, roles, block_size)
                candidate_count = max(
                    block_size, 2 * int(min(max_count, column_count)) * (self.k != "auto")
                )
                candidates = np.sort(np.argsort(-scores, kind="stable")[:candidate_count])
            columns = list(X[:, candidates].T.toarray())
        else:
            columns = [X[name] for name in X.columns] if is_frame else list(X.T)
        candidate_names = [names[index] for index in candidates]
        selection, scores[candidates] = self._select_columns(
            candidate_names, columns, roles, 0 if keeps_all else max_count
        )
        self.scores_, self.selection_ = scores, None if keeps_all else selection
        selected = np.array([names.index(name) for name in selection.selected], np.intp)
        self.selected_ = np.argsort(-scores, kind="stable") if keeps_all else selected
        return self

    def transform(self, X: Any) -> Any:
        """Reduce `X` to the selected columns.

        Args:
            X: Data with the columns that `fit` saw.

        Returns:
            An array or a sparse array; after `set_output`, a frame that keeps the input's dtypes.

        Raises:
            ValueError: The columns differ from those that `fit` saw.

        Examples:
            >>> frame = pl.DataFrame({"size": [1, 2] * 20, "name": ["a", "a", "b", "b"] * 10})
            >>> selector = InformationSelector(k=1).set_output(transform="polars")
            >>> selector.fit(frame, [0, 0, 1, 1] * 10).transform(frame).dtypes
            [String]
        """
        X = _convert_arrow_table(X)
        configured = getattr(self, "_sklearn_output_config", {}).get("transform")
        container = configured or _sklearn.get_config()["transform_output"]
        if not isinstance(X, pl.DataFrame) or container == "default":
            return super().transform(X)
        _validation.validate_data(self, X, reset=False, skip_check_array=True)
        selected = X[:, self.get_support(indices=True).tolist()]
        return selected.to_pandas() if container == "pandas" else selected

    def _get_support_mask(self) -> np.ndarray:
        _validation.check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
