"""Factorize labels into small integer codes."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.codes import assign_hash_codes, count_codes
from .recognition import is_pandas, is_polars
from .threads import map_parallel
from .validation import as_readonly_view

_MIN_KERNEL_LENGTH = 1 << 13  # `np.bincount` has less overhead
_MAX_INTERLEAVED_SIZE = 1 << 12  # four tables of counts still fit in the cache
_MIN_HASH_CAPACITY = 1 << 14

type Decoder = Callable[[np.ndarray], np.ndarray]
"""Maps codes back to the keys that they stand for."""


def _map_slices[T](function: Callable[[slice], T], length: int, step: int = 250_000) -> list[T]:
    """Call `function` on slices of `range(length)`, in parallel.

    The default `step` is not a power of two, whose slices would compete for the same cache sets.
    """
    if length <= step:
        return [function(slice(None))]
    return map_parallel(function, [slice(i, i + step) for i in range(0, length, step)])


class Codes(NamedTuple):
    """An integer in `range(size)` for each row. Some codes may be unused."""

    values: np.ndarray
    size: int

    def count_occurrences(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the count, or the total of `weights`, of each code."""
        values, size = self
        if weights is not None or len(values) < _MIN_KERNEL_LENGTH:
            return np.bincount(values, weights, size)
        values = as_readonly_view(np.ascontiguousarray(values).view(f"u{values.itemsize}"))
        table_count, width = 4 if size <= _MAX_INTERLEAVED_SIZE else 1, max(size, 256) + 8

        def count_slice(rows: slice) -> np.ndarray:
            tables = np.zeros(table_count * width, np.int64)
            count_codes(values[rows], tables, size, width if table_count > 1 else 0)
            return tables.reshape(table_count, width).sum(0) if table_count > 1 else tables

        first, *others = _map_slices(count_slice, len(values), max(500_000, 32 * size))
        counts = sum(others, first)
        if np.count_nonzero(counts[size:]):
            raise IndexError(f"a code is not in range({size})")
        return counts[:size]

    def drop_unused(self) -> Codes:
        """Renumber the codes, in the same order, so that none is unused."""
        used = self.count_occurrences() > 0
        return self if used.all() else Codes((used.cumsum() - 1)[self.values], int(used.sum()))


def is_missing(label: Any) -> bool:
    """Return whether `label` is None, NaN, NaT or pandas' NA."""
    if isinstance(label, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(label != label)
    pandas = sys.modules.get("pandas")
    return label is None or (pandas is not None and (label is pandas.NA or label is pandas.NaT))


def canonicalize_label(label: Hashable) -> Hashable:
    """Return `label`, or one shared object for every NaN, since no NaN equals another."""
    return np.nan if isinstance(label, float | np.floating) and label != label else label


def has_nan_label(labels: Collection[Hashable]) -> bool:
    """Return whether any label is a floating-point NaN."""
    has_floats = any(issubclass(kind, float | np.floating) for kind in set(map(type, labels)))
    return has_floats and any(canonicalize_label(label) is np.nan for label in labels)


def to_python_objects(labels: Any) -> list[Any]:
    """Convert the labels of an array or Series to Python objects."""
    if isinstance(labels, np.ndarray):
        return list(labels) if labels.dtype.kind in "mM" else labels.tolist()
    return labels.to_list()


def factorize_objects(labels: Iterable[Hashable]) -> tuple[np.ndarray, list[Any]]:
    """Return each label's code, and the distinct labels in order of first appearance.

    Labels are equal as keys of a dict are, except that all NaNs are one label, distinct from None.
    """
    label_to_code: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(label_to_code.__getitem__, labels), np.intp)
    levels = list(label_to_code)
    if not has_nan_label(levels):
        return codes, levels
    label_to_code = defaultdict(itertools.count().__next__)
    merged_codes = np.array([label_to_code[canonicalize_label(level)] for level in levels])
    return merged_codes[codes], list(label_to_code)


def get_index_dtype(count: int) -> np.dtype:
    """Return the narrowest unsigned dtype that can index `count` elements."""
    return np.min_scalar_type(max(count - 1, 0))


def compute_bounds(keys: np.ndarray) -> tuple[int, int]:
    """Return the minimum and the maximum of a non-empty 1-D array of integers."""
    bounds = _map_slices(lambda rows: (keys[rows].min(), keys[rows].max()), len(keys))
    return int(min(low for low, _ in bounds)), int(max(high for _, high in bounds))


def subtract_offset(keys: np.ndarray, offset: int, dtype: np.dtype) -> np.ndarray:
    """Return `keys - offset` as `dtype`, which must hold it. The result may be a view."""
    if not offset and keys.itemsize == dtype.itemsize:
        return keys.view(dtype)
    codes, unsigned = np.empty(len(keys), dtype), np.dtype(f"u{dtype.itemsize}")

    def subtract_slice(rows: slice) -> None:
        part = codes[rows].view(unsigned)
        part[:] = keys[rows]  # the cast and the subtraction both wrap around
        if offset:
            part -= offset % (1 << 8 * dtype.itemsize)

    _map_slices(subtract_slice, len(keys))
    return codes


def _factorize_by_sorting(keys: np.ndarray, narrow: bool = False) -> tuple[Codes, Decoder]:
    levels = np.unique(keys, return_counts=True)[0]  # without counts, NumPy hashes: slower
    codes = np.empty(len(keys), get_index_dtype(len(levels)) if narrow else np.intp)

    def search_slice(rows: slice) -> None:
        codes[rows] = levels.searchsorted(keys[rows])

    _map_slices(search_slice, len(keys))
    return Codes(codes, len(levels)), levels.__getitem__


def encode_integers(keys: np.ndarray, max_size: int, narrow: bool = False) -> tuple[Codes, Decoder]:
    """Give a 1-D array of native integers or booleans codes in the order of their values.

    Args:
        keys: The integers, with which the codes may share memory.
        max_size: The widest range of keys that is encoded by an offset, with unused codes.
        narrow: Whether the codes have the narrowest unsigned dtype, rather than `np.intp`.
    """
    low, high = compute_bounds(keys) if len(keys) else (0, -1)
    if high - low >= max_size:
        return _factorize_by_sorting(keys, narrow)
    offset = 0 if low > 0 and high < max_size and not narrow else low  # 0 may avoid a copy
    size = high - offset + 1

    def decode_codes(codes: np.ndarray) -> np.ndarray:
        return (codes.astype(np.uint64) + offset % (1 << 64)).astype(keys.dtype)

    dtype = get_index_dtype(size) if narrow else np.dtype(np.intp)
    return Codes(subtract_offset(keys, offset, dtype), size), decode_codes


def factorize_integers(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each key's code, and the distinct keys in ascending order, for a 1-D array."""
    codes, decode_codes = encode_integers(keys, 4 * len(keys))
    is_used = codes.count_occurrences() > 0
    return (is_used.cumsum() - 1)[codes.values], decode_codes(np.flatnonzero(is_used))


def _factorize_integer_labels(labels: np.ndarray) -> Codes:
    max_size = max(len(labels), 256)
    max_label = int(labels.view(f"u{labels.itemsize}").max())  # a negative label looks huge
    if max_label < min(max_size, 1 << 8 * labels.itemsize - (labels.dtype.kind == "i")):
        return Codes(labels.view(np.int64) if labels.itemsize == 8 else labels, max_label + 1)
    return encode_integers(labels, max_size)[0]


def _factorize_by_hashing(labels: list[Any], name: str) -> Codes:
    try:
        codes, levels = factorize_objects(labels)
    except TypeError as error:
        raise TypeError(f"{name} must hold hashable labels, such as tuples: {error}") from None
    is_present = np.array([type(level) is str or not is_missing(level) for level in levels])
    level_codes = is_present.cumsum() * is_present  # 0 is the code of every missing label
    return Codes(level_codes[codes], int(is_present.sum()) + 1)


def factorize_hashes(
    low: np.ndarray, high: np.ndarray, max_count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each hash's code and each code's first row, or None if there are over `max_count`.

    `low` and `high` are the uint64 halves of the hashes, of which there is at least one. The
    code 0 is unused, and its first row is given as 0.
    """
    low, high = as_readonly_view(low), as_readonly_view(high)
    codes, capacity = np.empty(len(low), np.uint32 if max_count < 1 << 32 else np.int64), 0
    while capacity < max_count:  # start with a table that fits in the cache
        capacity = min(max(32 * capacity, _MIN_HASH_CAPACITY), max_count)
        slots = np.zeros(4 << (capacity - 1).bit_length(), codes.dtype)
        entries = np.empty((capacity + 1, 3), np.uint64)
        if count := assign_hash_codes(low, high, slots, entries, codes):
            entries[0] = 0
            return codes, entries[: count + 1, 2].view(np.int64)
    return None


def _factorize_polars_strings(labels: Any) -> Codes:
    """Factorize by two seeded 64-bit hashes, whose chance of colliding together is negligible."""
    low, high = map_parallel(lambda seed: labels.hash(seed).to_numpy(), (1, 2), len(labels) // 8)
    result = factorize_hashes(low, high, len(labels))
    assert result
    codes, first_rows = result
    if labels.has_nulls():
        codes[labels.is_null().to_numpy()] = 0
    return Codes(codes, len(first_rows))


def factorize_labels(labels: Any, name: str) -> Codes:
    """Factorize a non-empty 1-D array, or a pandas or Polars Series.

    Labels are equal as keys of a dict are, except that all missing ones are one level. The codes
    may share memory with `labels`.
    """
    if is_pandas(labels) and labels.dtype != object:
        codes, levels = labels.factorize()
        return Codes(codes + 1, len(levels) + 1)
    if is_polars(labels, "Series") and not (labels.dtype.is_nested() or labels.dtype.is_object()):
        polars = sys.modules["polars"]
        if labels.dtype in (polars.String, polars.Binary, polars.Categorical, polars.Enum):
            return _factorize_polars_strings(labels)
        return _factorize_integer_labels(labels.rank("dense").fill_null(0).to_numpy())
    if not isinstance(labels, np.ndarray) or labels.dtype.kind not in "biufmM":
        return _factorize_by_hashing(to_python_objects(labels), name)
    labels = labels.astype(labels.dtype.newbyteorder("="), copy=False)
    if labels.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            integers = labels.astype(np.int64)
        is_integer = (integers == labels).all()
        return (
            _factorize_integer_labels(integers) if is_integer else _factorize_by_sorting(labels)[0]
        )
    storage_dtype = {"b": np.uint8, "m": np.int64, "M": np.int64}.get(labels.dtype.kind)
    return _factorize_integer_labels(labels.view(storage_dtype) if storage_dtype else labels)


def combine_codes(parts: Sequence[Codes]) -> Codes:
    """Return one code for each combination of one or more columns' codes."""
    joint, *rest = parts
    for part in rest:
        keys = joint.values.astype(np.int64) * part.size + part.values
        size = joint.size * part.size
        joint = Codes(keys, size) if size <= max(len(keys), 256) else _factorize_by_sorting(keys)[0]
    return joint
