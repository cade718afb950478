"""Convert any container of samples to columns, each categorical or continuous."""

import datetime
import decimal
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.factorize import Codes, factorize_labels, is_missing, to_python_objects
from ..._core.recognition import is_pandas, is_polars, is_sparse, is_tensor
from ..._core.validation import as_array

type ColumnKinds = bool | Sequence[bool | None] | None
"""Whether the columns of one argument are categorical: one flag for all, or one for each."""

MAX_LABEL_LEVELS = 20
"""A column with at most this many distinct integers is always categorical."""

_MIN_INDICATOR_COUNT = 3


def compute_mid_ranks(counts: np.ndarray) -> np.ndarray:
    """Return the mid-rank, scaled to (−1/2, 1/2), of each sorted level with these `counts`."""
    return (counts.cumsum() - counts / 2) / counts.sum() - 0.5


class Column:
    """One column: float64 with NaN for missing values if `continuous`, or else any labels.

    `is_inferred` marks labels whose kind the caller left open: they may prove to be measurements.
    """

    def __init__(self, data: Any, name: str, continuous: bool, is_inferred: bool = False) -> None:
        self.data, self.name, self.continuous = data, name, continuous
        self.is_inferred = is_inferred

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def codes(self) -> Codes:
        if not self.continuous:
            return factorize_labels(self.data, self.name)
        codes = np.empty(len(self), np.intp)
        codes[self.order] = np.repeat(np.arange(self.distinct_count), np.diff(self.run_offsets))
        return Codes(codes, self.distinct_count)

    @cached_property
    def order(self) -> np.ndarray:
        """The row indices that sort a continuous column."""
        return np.argsort(self.data)

    @cached_property
    def sorted_values(self) -> np.ndarray:
        return self.data[self.order]

    @cached_property
    def distinct_count(self) -> int:
        """The number of distinct values of a continuous column."""
        return int(np.count_nonzero(self.sorted_values[1:] != self.sorted_values[:-1])) + 1

    @cached_property
    def run_offsets(self) -> np.ndarray:
        """The index in `order` at which each run of equal values starts, then the row count."""
        is_change = self.sorted_values[1:] != self.sorted_values[:-1]
        return np.flatnonzero(np.concatenate([[True], is_change, [True]]))

    @cached_property
    def measurement(self) -> Column | None:
        """Integers, dates or durations of inferred kind as a continuous column; otherwise None."""
        values = _as_ordinal_values(self.data) if self.is_inferred else None
        return None if values is None else Column(values, self.name, True)

    def get_ordered_codes(self) -> Codes | None:
        """Return codes in the order of the values, if the column is or may be a measurement."""
        if self.continuous or (self.is_inferred and _is_ordinal_array(self.data)):
            return self.codes
        return self.measurement.codes if self.measurement else None

    def count_levels(self) -> int:
        return int(np.count_nonzero(self.codes.count_occurrences()))

    def may_be_measurement(self) -> bool:
        return self.is_inferred and self.codes.size > MAX_LABEL_LEVELS

    def is_constant(self) -> bool:
        values = self.data if self.continuous else self.codes.values
        return bool(values[0] == values[-1] and (values == values[0]).all())

    def has_same_values(self, other: Column) -> bool:
        """Return whether both columns are continuous and equal."""
        return self.continuous and other.continuous and np.array_equal(self.data, other.data)

    def take_rows(self, rows: np.ndarray | slice) -> Column:
        if self.continuous:
            return Column(self.data[rows], self.name, True)
        codes, is_ordinal = self.codes, self.is_inferred and _is_ordinal_array(self.data)
        values = codes.values[rows]
        column = Column(self.data[rows] if is_ordinal else values, self.name, False, is_ordinal)
        if codes.size <= max(len(values), 256):
            column.codes = Codes(values, codes.size)
        if not is_ordinal and self.measurement:
            column.is_inferred, column.measurement = True, self.measurement.take_rows(rows)
        return column

    def make_indicators(self, max_count: int) -> np.ndarray:
        """Return an indicator row for each of the `max_count` most frequent labels that repeat."""
        counts = self.codes.count_occurrences()
        labels = np.argsort(-counts, kind="stable")[:max_count]
        labels = labels[: max(np.count_nonzero(counts >= _MIN_INDICATOR_COUNT), 1)]
        is_binary = len(labels) == 2 and counts[labels].sum() == len(self)
        return self.codes.values == labels[: 1 if is_binary else None, None]

    def encode_features(self, max_labels: int = 3) -> np.ndarray:
        """Return centered features, one a row: ranks, or indicators of the most frequent labels."""
        if self.continuous:
            return compute_mid_ranks(self.codes.count_occurrences())[None, self.codes.values]
        indicators = self.make_indicators(max_labels)
        return indicators - indicators.mean(1, keepdims=True)

    def get_labels(self, rows: np.ndarray) -> list[Any]:
        """Return the labels at `rows` as Python objects."""
        return to_python_objects(self.data.iloc[rows] if is_pandas(self.data) else self.data[rows])

    def as_labels(self) -> Column:
        return Column(self.codes.values, self.name, False) if self.continuous else self

    def get_sorted_finite_values(self) -> np.ndarray:
        """Return the sorted values, for a method that needs finite distances between them."""
        if math.isinf(self.sorted_values[0]) or math.isinf(self.sorted_values[-1]):
            raise ValueError(
                f"{self.name} contains an infinite value, but this method needs finite distances; "
                "replace it with NaN to drop its row"
            )
        return self.sorted_values


def _has_categorical_dtype(data: Any) -> bool:
    return not isinstance(data, np.ndarray) and str(data.dtype).lower().startswith(("cat", "enum"))


def _is_ordinal_array(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.kind in "iumM"


def to_temporal_scalar(label: Any) -> Any:
    """Convert a date or duration to its NumPy scalar, in UTC. Other labels are unchanged."""
    if not isinstance(label, datetime.date | datetime.timedelta) or is_missing(label):
        return label
    if hasattr(label, "asm8"):  # pandas, which has nanoseconds
        return label.asm8
    if isinstance(label, datetime.timedelta):
        return np.timedelta64(label)
    if isinstance(label, datetime.datetime) and label.tzinfo:
        label = label.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(label)


def _as_temporal_array(data: Any) -> np.ndarray | None:
    """Convert a column of dates or of durations to NumPy's dtype; return None for any other."""
    if is_polars(data, "Series") and data.dtype.is_temporal() and str(data.dtype) != "Time":
        return data.to_numpy()
    if is_pandas(data) and hasattr(data.dtype, "tz"):
        return data.dt.tz_convert(None).to_numpy()
    if isinstance(data, np.ndarray) and data.dtype != object:
        return data if data.dtype.kind in "mM" else None
    first = next((item for item in data if not is_missing(item)), None)
    kind = type(to_temporal_scalar(first))
    if kind not in (np.datetime64, np.timedelta64):
        return None
    items = [kind("NaT", "D") if is_missing(item) else to_temporal_scalar(item) for item in data]
    return np.array(items) if all(type(item) is kind for item in items) else None


def _as_ordinal_values(data: Any) -> np.ndarray | None:
    """Convert integers, dates or durations to floats from their minimum; NaN marks a missing one.

    Return None for any other column, and for a categorical dtype.
    """
    if _has_categorical_dtype(data):
        return None
    if (temporal := _as_temporal_array(data)) is not None:
        integers, present = temporal.astype(np.int64), ~np.isnat(temporal)
    elif isinstance(data, np.ndarray) and data.dtype != object:
        if data.dtype.kind not in "iu":
            return None
        return (data - data.min()).astype(f"u{data.itemsize}").astype(np.float64)
    else:
        first = next((item for item in data if not is_missing(item)), None)
        if not isinstance(first, numbers.Integral) or isinstance(first, bool):
            return None
        integers = np.fromiter(to_python_objects(data), object)
        present = ~np.fromiter(map(is_missing, integers), bool, len(integers))
        if not all(issubclass(kind, numbers.Integral) for kind in {*map(type, integers[present])}):
            return None
    values = np.full(len(integers), np.nan)
    if present.any():
        values[present] = integers[present] - integers[present].min()
    return values


def concatenate_columns(first: Column, second: Column) -> Column:
    """Concatenate two columns of one kind, so that values are equal exactly if they were before."""
    arrays = first.data, second.data
    is_inferred = first.is_inferred and not any(map(_has_categorical_dtype, arrays))
    if not all(isinstance(data, np.ndarray) and data.dtype != object for data in arrays):
        temporal = _as_temporal_array(first.data), _as_temporal_array(second.data)
        arrays = temporal if all(data is not None for data in temporal) else arrays
    is_array = all(isinstance(data, np.ndarray) for data in arrays)
    if is_array and arrays[0].dtype.kind == arrays[1].dtype.kind:
        data = np.concatenate(arrays)
    else:
        data = np.fromiter(to_python_objects(first.data) + to_python_objects(second.data), object)
    return Column(data, first.name, first.continuous, is_inferred)


def _to_narrowest_array(items: Sequence[Any]) -> np.ndarray:
    """Convert Python objects to an array, which is numeric only if that merges no two labels."""
    kinds = {str} if len(items) and type(items[0]) is str else set(map(type, items))
    if kinds and all(issubclass(kind, float | np.floating) for kind in kinds):
        return np.array(items, np.float64)
    if all(kind in (int, bool) or issubclass(kind, np.integer | np.bool_) for kind in kinds):
        array = np.array(items)
        if array.dtype.kind in "biu":
            return array
    return np.fromiter(items, object, len(items))


def _unwrap_series(values: Any) -> Any:
    """Convert a Series to an array, unless its own library factorizes it faster."""
    if is_pandas(values):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values
    is_native = values.dtype.is_float() or (values.dtype.is_integer() and not values.null_count())
    return values.to_numpy() if is_native and "128" not in str(values.dtype) else values


def _is_series(values: Any) -> bool:
    return is_pandas(values, "Series") or is_polars(values, "Series")


def _split_sequence(items: Sequence[Any], name: str, rows: int | None) -> list[tuple[str, Any]]:
    first = items[0] if items else None
    if _is_series(first) or (isinstance(first, np.ndarray) and len(items) != rows == first.size):
        return split_columns(dict(enumerate(items)), name)
    nested = (list, tuple, np.ndarray)
    if isinstance(first, nested) and all(
        isinstance(item, nested) and len(item) == len(first) for item in items
    ):
        columns = map(_to_narrowest_array, zip(*items, strict=True))
        return [(f"{name}[:, {i}]", column) for i, column in enumerate(columns)]
    return [(name, _to_narrowest_array(items))]


def split_columns(values: Any, name: str, rows: int | None = None) -> list[tuple[str, Any]]:
    """Return each column's name and data. A list of arrays of length `rows` is read as columns."""
    if type(values) is not np.ndarray:
        if _is_series(values):
            return [(name, _unwrap_series(values))]
        if is_pandas(values) or is_polars(values, "DataFrame") or isinstance(values, Mapping):
            items = values.items() if hasattr(values, "items") else values.to_dict().items()
            return [part for key, item in items for part in split_columns(item, f"{name}[{key!r}]")]
        if is_sparse(values):
            raise TypeError(f"{name} is a sparse array; pass {name}.toarray()")
        if isinstance(values, np.ma.MaskedArray):
            is_float = values.dtype.kind == "f"
            values = values.filled(np.nan) if is_float else np.array(values.tolist(), object)
        elif isinstance(values, Iterable) and not hasattr(values, "__array__"):
            if isinstance(values, Set):
                raise TypeError(f"{name} is a set, which has no repeats and no order; pass a list")
            return _split_sequence(values if isinstance(values, list) else list(values), name, rows)
        values = as_array(values, name) if is_tensor(values) else np.asarray(values)
    if values.dtype.names:
        return split_columns({field: values[field] for field in values.dtype.names}, name)
    if values.ndim not in (1, 2):
        raise (ValueError if values.ndim else TypeError)(
            f"{name} must hold one sample a row, on 1 or 2 axes, not {values.ndim}; "
            "for probabilities or counts, use the functions of infobits itself"
        )
    if values.ndim == 1:
        return [(name, values)]
    return [(f"{name}[:, {i}]", column) for i, column in enumerate(values.T)]


def has_floats(data: Any) -> bool:
    """Return whether the non-missing values are real numbers, of which some are floats."""
    if is_polars(data, "Series"):
        return bool(data.dtype.is_decimal())
    if data.dtype != object:
        return bool(data.dtype.kind == "f")
    if isinstance(next(iter(data), None), str):
        return False
    kinds = {type(item) for item in data if type(item) is str or not is_missing(item)}
    return all(issubclass(kind, numbers.Real | decimal.Decimal) for kind in kinds) and any(
        not issubclass(kind, numbers.Integral) for kind in kinds
    )


def _as_floats(data: Any, name: str) -> np.ndarray:
    if isinstance(data, np.ndarray) and data.dtype.kind in "fiub":
        return np.ascontiguousarray(data, np.float64)
    if is_pandas(data) and data.dtype.kind in "fiub":
        return data.to_numpy(np.float64, na_value=np.nan)
    if (temporal := _as_temporal_array(data)) is not None:
        return np.where(np.isnat(temporal), np.nan, temporal.astype(np.int64))
    items = to_python_objects(data)
    for row, item in enumerate(items):
        if is_missing(item):
            items[row] = np.nan
        elif not isinstance(item, numbers.Real | decimal.Decimal):
            raise TypeError(
                f"{name} cannot be continuous, since row {row} holds {item!r:.60}; "
                "mark it as labels in discrete="
            )
    return np.array(items, np.float64)


def make_column(data: Any, name: str, discrete: bool | None) -> Column:
    """Wrap one result of `split_columns`. If `discrete` is None, floats are continuous."""
    if not (discrete is None or isinstance(discrete, bool | np.bool_)):
        raise TypeError(f"discrete must be True, False or None for {name}, not {discrete!r}")
    if isinstance(data, np.ndarray) and data.dtype.kind == "c" and not discrete:
        raise TypeError(f"{name} is complex; pass its real and imaginary parts as two columns")
    if has_floats(data) if discrete is None else not discrete:
        return Column(_as_floats(data, name), name, True)
    return Column(data, name, False, is_inferred=discrete is None)


def broadcast_kinds(discrete: Any, count: int, item: str) -> list[Any]:
    """Expand `discrete` to a list of `count` entries."""
    if discrete is None or isinstance(discrete, bool | np.bool_):
        return [discrete] * count
    if isinstance(discrete, str) or not isinstance(discrete, Sequence | np.ndarray):
        raise TypeError(f"discrete must be True, False, None or a list of them, not {discrete!r}")
    if len(discrete) != count:
        raise ValueError(f"discrete needs an entry for each {item}: {count}, not {len(discrete)}")
    return list(discrete)


def read_columns(
    values: Any, name: str, discrete: ColumnKinds, rows: int | None = None
) -> list[Column]:
    parts = split_columns(values, name, rows)
    if not parts:
        raise ValueError(f"{name} has no columns")
    kinds = broadcast_kinds(discrete, len(parts), f"column of {name}")
    return [make_column(data, key, kind) for (key, data), kind in zip(parts, kinds, strict=True)]
