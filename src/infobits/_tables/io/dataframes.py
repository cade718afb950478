"""In-memory columns of any library, as Polars series, NumPy arrays or encoded labels."""

import contextlib
import datetime
import decimal
import json
import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
lazy import pyarrow as pa

from ..._core.factorize import factorize_objects, is_missing
from ..._core.recognition import is_pandas

LABEL, NUMBER, DATE, EMPTY = "label", "number", "date", "empty"

_KINDS_BY_DTYPE: dict[Any, str] = {
    pl.Null: EMPTY,
    **dict.fromkeys((pl.Date, pl.Datetime), DATE),
    **dict.fromkeys((pl.Time, pl.Duration), NUMBER),
    **dict.fromkeys((pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Binary), LABEL),
}
# Arrays of these dtypes are used as they are, which saves a conversion for each column.
_NUMPY_DTYPES: dict[np.dtype, Any] = {
    np.dtype(np.float64): pl.Float64(),
    np.dtype(np.float32): pl.Float32(),
    np.dtype(np.int64): pl.Int64(),
    np.dtype(np.int32): pl.Int32(),
}
_ZERO_COPY_DTYPES = frozenset(map(type, _NUMPY_DTYPES.values()))
_BOOLEAN_LABELS = pl.Series(["false", "true", None])
_STRING_VIEW_BYTES = 16  # which Polars leaves out of its estimate
_MAX_BLOCK_ROWS = 1 << 13  # up to here, copying a pandas block is cheaper than boxing its columns


class Labels(NamedTuple):
    """The labels `text[codes]`, or `text` itself without codes. A null is a missing label.

    With codes, `text` may hold duplicates and entries that no row uses.
    """

    text: pl.Series
    codes: np.ndarray | None = None

    def take_rows(self, indices: np.ndarray) -> Labels:
        """Return the labels of the given rows."""
        if self.codes is None:
            return Labels(self.text.gather(indices))
        return Labels(self.text, self.codes[indices])

    def decode_labels(self) -> pl.Series:
        """Return one label for each row."""
        return self.text if self.codes is None else self.text.gather(self.codes)


type RawColumn = pl.Series | Labels | np.ndarray


def make_boolean_labels(codes: np.ndarray) -> Labels:
    """Return the labels of codes that are 0 for false, 1 for true and 2 for missing."""
    return Labels(_BOOLEAN_LABELS, codes)


def make_constant_column(label: str | None, row_count: int) -> Labels:
    """Return a column that repeats one label."""
    return Labels(pl.Series([label], dtype=pl.String), np.zeros(row_count, np.uint8))


def get_kind(dtype: Any) -> str | None:
    """Return the kind of a column with this Polars dtype, or None if it is unsupported."""
    return _KINDS_BY_DTYPE.get(dtype.base_type()) or (NUMBER if dtype.is_numeric() else None)


def get_dtype(column: RawColumn) -> Any:
    """Return a column's Polars dtype."""
    if isinstance(column, np.ndarray):
        return _NUMPY_DTYPES[column.dtype]
    return pl.String() if isinstance(column, Labels) else column.dtype


def get_length(column: RawColumn) -> int:
    """Return a column's number of rows."""
    if isinstance(column, Labels):
        return len(column.text if column.codes is None else column.codes)
    return len(column)


def estimate_size(column: RawColumn) -> int:
    """Return the bytes that a column takes."""
    if isinstance(column, Labels):
        return estimate_size(column.text) + (0 if column.codes is None else column.codes.nbytes)
    if isinstance(column, np.ndarray):
        return column.nbytes
    return int(column.estimated_size()) + _STRING_VIEW_BYTES * len(column) * (
        column.dtype == pl.String
    )


def as_numbers(column: RawColumn) -> np.ndarray:
    """Convert to float64 with NaN for missing values, and dates to seconds since 1970 UTC."""
    if isinstance(column, np.ndarray):
        return np.ascontiguousarray(column, np.float64)
    if isinstance(column, Labels):  # a column that is absent from one file
        return np.full(get_length(column), np.nan)
    series = column
    dtype = series.dtype.base_type()
    if dtype in _ZERO_COPY_DTYPES:
        series = series.cast(pl.Float64) if series.has_nulls() else series
    elif dtype in (pl.Date, pl.Datetime):
        return series.dt.epoch("us").to_numpy() / 1e6
    elif dtype in (pl.Time, pl.Duration):
        unit = getattr(series.dtype, "time_unit", "ns")
        return series.to_physical().to_numpy() / {"ms": 1e3, "us": 1e6, "ns": 1e9}[unit]
    else:
        series = series.cast(pl.Float64)
    return np.ascontiguousarray(series.to_numpy(), np.float64)


def as_labels(column: RawColumn) -> Labels:
    """Convert a column of any supported dtype to text."""
    if isinstance(column, Labels):
        return column
    series = pl.Series(column) if isinstance(column, np.ndarray) else column
    dtype = series.dtype.base_type()
    if dtype is pl.String:
        return Labels(series)
    if dtype is pl.Boolean:
        codes = series.cast(pl.UInt8).fill_null(2) if series.has_nulls() else series
        return make_boolean_labels(codes.to_numpy().view(np.uint8))
    if dtype is pl.Binary:
        return Labels(series.bin.encode("hex"))
    if dtype is pl.Duration:
        return Labels(series.dt.to_string())
    if dtype.is_float():
        series = series.fill_nan(None) + 0.0  # the sum turns -0.0 into 0.0
    return Labels(series.cast(pl.String))


def _make_unsupported_column(row_count: int) -> pl.Series:
    return pl.repeat(None, row_count, dtype=pl.List(pl.Null), eager=True)


def convert_arrow_array(array: Any) -> pl.Series:
    """Convert a PyArrow array or chunked array, including the types that Polars rejects."""
    dtype = array.type
    is_extension = isinstance(dtype, pa.BaseExtensionType)
    if is_extension or (pa.types.is_dictionary(dtype) and "string" not in str(dtype.value_type)):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if is_extension:
            return convert_arrow_array(array.storage)
        return convert_arrow_array(array.dictionary).gather(pl.Series(array.indices))
    if pa.types.is_nested(dtype) or pa.types.is_interval(dtype):
        return _make_unsupported_column(len(array))
    if pa.types.is_timestamp(dtype) and dtype.tz:
        array = array.cast(pa.timestamp(dtype.unit))  # the stored values are UTC
    elif pa.types.is_decimal256(dtype):
        array = array.cast(pa.float64())
    return pl.Series(array)


def get_stored_index_names(pandas_metadata: str | bytes | None) -> list[str]:
    """Return the columns that hold the index, from the metadata that pandas stores in a file."""
    entries = json.loads(pandas_metadata or "{}").get("index_columns", ())
    return [entry for entry in entries if isinstance(entry, str)]


def _format_labels(values: Sequence[Any]) -> list[str | None]:
    """Format distinct values as distinct text, so that 1 and "1" remain two labels."""
    strings = {value for value in values if isinstance(value, str)}

    def format_label(value: Any) -> str:
        text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
        return f"{text} ({type(value).__name__})" if text in strings else text

    return [x if x is None or isinstance(x, str) else format_label(x) for x in values]


def _convert_factorized(
    levels: Sequence[Any], codes: np.ndarray, is_categorical: bool
) -> RawColumn:
    """Build a column from its distinct Python objects. The code −1 is a missing value."""
    values = [None if is_missing(value) else value for value in levels] + [None]
    codes = np.where(codes < 0, len(levels), codes)
    types = {type(value) for value in values if value is not None}

    def has_only(*base_types: Any) -> bool:
        return not is_categorical and all(issubclass(x, base_types) for x in types)

    if has_only(numbers.Real, decimal.Decimal) and bool not in types:
        if types == {decimal.Decimal}:
            with contextlib.suppress(pa.ArrowInvalid, TypeError):  # too many digits, or infinite
                return convert_arrow_array(pa.array(values))[codes]
        if not has_only(numbers.Integral):
            floats = [x if x is None else float(x) for x in values]
            return pl.Series(floats, dtype=pl.Float64)[codes]
        integers = [x if x is None else int(x) for x in values]
        bit_count = max(abs(x or 0) for x in integers).bit_length()
        if bit_count < 128:
            dtype = pl.Int128 if bit_count > 63 else pl.Int64 if types else pl.Null
            return pl.Series(integers, dtype=dtype)[codes]
    elif has_only(datetime.date) or has_only(datetime.time) or has_only(datetime.timedelta):
        # Polars rejects a time zone that is an offset such as +05:30.
        values = [
            x.astimezone(datetime.UTC) if isinstance(x, datetime.datetime) and x.tzinfo else x
            for x in values
        ]
        return pl.Series(values, strict=False)[codes]
    return Labels(pl.Series(_format_labels(values), dtype=pl.String), codes)


def _convert_pandas_series(series: Any, objects_are_labels: bool) -> RawColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _convert_sequence(series.to_numpy())
    if dtype.name == "category":
        codes = series.cat.codes.to_numpy()
        return _convert_factorized(dtype.categories.tolist(), codes, is_categorical=True)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "") == "pyarrow":
        return convert_arrow_array(series.array.__arrow_array__())
    if getattr(dtype, "tz", None):
        return _convert_sequence(series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "iuf" and hasattr(dtype, "numpy_dtype"):
        values = pl.Series(series.to_numpy(dtype.numpy_dtype, na_value=0))
        return values.scatter(np.flatnonzero(series.isna()), None)
    try:
        codes, levels = series.factorize()  # pandas hashes objects faster than a dict does
    except TypeError:
        return _make_unsupported_column(len(series))
    if dtype.name.startswith("period"):
        levels = levels.to_timestamp()
    is_categorical = objects_are_labels or dtype.name in ("str", "string")
    return _convert_factorized(levels.tolist(), codes, is_categorical)


def _convert_sequence(values: Any) -> RawColumn:
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind in "cV":
            return _make_unsupported_column(len(values))
        if values.dtype in _NUMPY_DTYPES:
            return np.ascontiguousarray(values)
        if values.dtype.kind in "mM":
            unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
            return pl.Series(values.astype(f"{values.dtype.kind}8[{unit}]", copy=False))
        if values.dtype.kind in "biuf":
            is_widened = values.dtype.kind == "f" and values.itemsize != 4
            dtype = float if is_widened else values.dtype.newbyteorder("=")
            return pl.Series(values.astype(dtype, copy=False))
        values = values.tolist()
    try:
        codes, levels = factorize_objects(values)
    except TypeError:
        return _make_unsupported_column(len(values))
    return _convert_factorized(levels, codes, is_categorical=False)


def _is_pyarrow(value: Any, *class_names: str) -> bool:
    module = sys.modules.get("pyarrow")
    return module is not None and isinstance(value, tuple(getattr(module, x) for x in class_names))


def _convert_column(name: str, values: Any, objects_are_labels: bool) -> RawColumn:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, np.ndarray):
        return _convert_sequence(values)
    if is_pandas(values, "Series"):
        return _convert_pandas_series(values, objects_are_labels)
    if _is_pyarrow(values, "Array", "ChunkedArray"):
        return convert_arrow_array(values)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(values)
    if hasattr(values, "__array__"):
        return _convert_sequence(np.asarray(values))
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise TypeError(f"column {name!r} must be a list or an array, not {type(values).__name__}")
    return _convert_sequence(values)


def _list_pandas_columns(frame: Any) -> list[tuple[Any, Any]]:
    """Return a frame's items, taking the numeric columns of a short, wide frame as blocks."""
    if len(frame) > _MAX_BLOCK_ROWS or frame.shape[1] < 32:
        return list(frame.items())
    indices_by_dtype: dict[Any, list[int]] = {}
    for index, dtype in enumerate(frame.dtypes.tolist()):
        is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        indices_by_dtype.setdefault(dtype if is_numeric else "other", []).append(index)
    columns: dict[int, Any] = {}
    for dtype, indices in indices_by_dtype.items():
        part = frame.iloc[:, indices]
        if isinstance(dtype, str):
            columns.update(zip(indices, (series for _, series in part.items()), strict=True))
        else:
            columns.update(zip(indices, np.ascontiguousarray(part.to_numpy().T), strict=True))
    return [(key, columns[index]) for index, key in enumerate(frame.columns.tolist())]


def extract_columns(table: Any, objects_are_labels: bool = False) -> dict[str, RawColumn]:
    """Convert the columns of a pandas, Polars or Arrow table, or of a dict.

    Args:
        table: The table.
        objects_are_labels: Whether pandas object columns are categorical whatever they hold, so
            that all partitions of a Dask frame agree.
    """
    if is_pandas(table, "DataFrame"):
        items = _list_pandas_columns(table)
    elif isinstance(table, Mapping):
        items = list(table.items())
    elif _is_pyarrow(table, "Table", "RecordBatch"):
        items = list(zip(table.column_names, table.columns, strict=True))
    elif hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
        frame = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
        items = list(frame.to_dict().items())
    else:
        raise TypeError(
            "table must be a pandas, Polars, Arrow or Dask frame, a dict of columns or a path, "
            f"not {type(table).__name__}"
        )
    columns: dict[str, RawColumn] = {}
    for key, values in items:
        if (name := str(key)) in columns:
            raise ValueError(f"the table has two columns named {name!r}; rename one")
        columns[name] = _convert_column(name, values, objects_are_labels)
        if len(values) != len(items[0][1]):
            raise ValueError(
                f"column {key!r} has {len(values)} rows and column {items[0][0]!r} has "
                f"{len(items[0][1])}; all columns must be equally long"
            )
    return columns
