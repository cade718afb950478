"""Labeled weights: dicts, Counters, pandas objects and frames of value counts."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .recognition import is_mapping, is_pandas, is_polars
from .validation import as_real_array

_COUNT_COLUMN_NAMES = ("count", "proportion", "len")


def is_mapping_sequence(value: Any) -> bool:
    """Return whether `value` is a list of dicts: a batch of labeled weights."""
    return isinstance(value, (list, tuple)) and bool(value) and is_mapping(value[0])


def get_mapping_values(weights: Mapping[Any, Any], name: str) -> np.ndarray:
    """Return the values of a dict as a 1-D array of real numbers."""
    return as_weight_vector(list(weights.values()), name)


def as_weight_vector(weights: list[Any], name: str) -> np.ndarray:
    """Convert a list of the values of the dict `name` to a 1-D array of real numbers."""
    values = as_real_array(weights, f"{name}'s values")
    if values.ndim != 1:
        raise TypeError(f"{name} must map each label to one number")
    return values


def get_pandas_values(weights: Any, name: str) -> np.ndarray:
    """Return the numbers of a Series or DataFrame, with NaN for a missing one."""
    values = weights.to_numpy()
    if values.dtype == object and weights.isna().to_numpy().any():
        values = np.where(weights.isna().to_numpy(), np.nan, values)
    return as_real_array(values, name)


def is_positional(labels: Sequence[Hashable]) -> bool:
    """Return whether pandas labels are the default 0, 1, 2, …."""
    return np.array_equal(np.asarray(labels), np.arange(len(labels)))


def _read_polars_counts(frame: Any, name: str) -> tuple[Any, np.ndarray] | None:
    polars = sys.modules["polars"]
    if frame.width == 1 and frame.dtypes[0] == polars.Struct:  # from the expression value_counts
        frame = frame.to_series().struct.unnest()
    if frame.width < 2 or not frame.dtypes[-1].is_numeric():
        return None
    *keys, counts = frame.get_columns()
    has_count_dtype = counts.dtype == polars.get_index_type()
    has_count_name = counts.name in _COUNT_COLUMN_NAMES
    is_numeric = [key.dtype.is_numeric() or key.dtype == polars.Boolean for key in keys]
    if len(keys) == 1:
        is_counts = has_count_name or not is_numeric[0]
        is_counts |= has_count_dtype and keys[0].dtype != counts.dtype
    else:
        is_counts = has_count_name and (has_count_dtype or not all(is_numeric))
    if not is_counts:
        return None
    labels = keys[0] if len(keys) == 1 else frame.drop(counts.name).rows()
    return labels, as_real_array(counts, name)


def _read_pandas_counts(frame: Any, name: str) -> tuple[Any, np.ndarray] | None:
    last_name = frame.columns[-1] if len(frame.columns) else None
    if not isinstance(last_name, str) or last_name not in _COUNT_COLUMN_NAMES:
        return None
    keys = frame.iloc[:, :-1]
    if keys.shape[1] > 1 and all(dtype.kind in "fiu" for dtype in keys.dtypes):
        if last_name == "len" or keys.duplicated().any():
            return None
        raise ValueError(
            f"{name} may be a matrix, or value counts whose last column is {last_name!r}; pass "
            f"{name}.to_numpy() for a matrix, or the Series of counts without reset_index()"
        )
    labels = frame.set_index(list(keys.columns)).index if keys.shape[1] else frame.index
    return labels, get_pandas_values(frame[last_name], name)


def read_value_counts(value: Any, name: str) -> tuple[Any, np.ndarray] | None:
    """Return the labels and weights of a frame from `value_counts`, or None for other input.

    The counts are the last column, recognized by its name or dtype. With several other columns,
    each label is a tuple.
    """
    if is_polars(value, "Series") and value.dtype == sys.modules["polars"].Struct:
        value = value.to_frame()
    if is_polars(value, "DataFrame"):
        return _read_polars_counts(value, name)
    return _read_pandas_counts(value, name) if is_pandas(value, "DataFrame") else None


def convert_value_counts(value: Any, name: str) -> Any:
    """Convert a frame from `value_counts` to a dict, and return other input unchanged."""
    if type(value) is np.ndarray or (counts := read_value_counts(value, name)) is None:
        return value
    labels, weights = counts
    mapping = dict(zip(labels, weights.tolist(), strict=True))
    if len(mapping) < len(weights):
        raise ValueError(f"{name} has a label more than once; sum its weights first")
    return mapping
