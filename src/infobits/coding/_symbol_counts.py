"""Messages as flat arrays of unsigned integers: counting them, and translating them."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from .._core.factorize import Codes, Decoder, encode_integers
from .._core.threads import map_parallel
from .._core.validation import as_array, as_readonly_view
from .._kernels.coding.symbols import gather_values

_ALL_BYTES = np.arange(256, dtype=np.uint8)

TASK_SIZE = 1_000_000
"""Items in one task. Not a power of two, whose slices would compete for the same cache sets."""


def split_range(length: int, step: int = TASK_SIZE) -> list[slice]:
    """Split `range(length)` into slices of at most `step` indices."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def as_bytes(data: Any) -> np.ndarray | None:
    """Return `data` as uint8 if it is a byte string, and otherwise None."""
    if isinstance(data, memoryview) and data.format in "Bc" and data.ndim == 1:
        return np.frombuffer(data if data.contiguous else data.tobytes(), np.uint8)
    is_bytes = isinstance(data, bytes | bytearray | mmap.mmap)
    return np.frombuffer(data, np.uint8) if is_bytes else None


def as_symbol_array(data: Any, name: str) -> np.ndarray:
    """Convert `data` to an array, which is int64 for an empty sequence."""
    array = as_array(data, name)
    return array if array.size or hasattr(data, "dtype") else array.astype(np.int64)


def flatten_native(array: np.ndarray) -> np.ndarray:
    """Return the elements in C order, contiguous and in native byte order."""
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    return flat if flat.flags.aligned else flat.copy()


def as_unsigned(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of the integers as unsigned."""
    return as_readonly_view(array.view(f"u{array.itemsize}"))


class SymbolCounts(NamedTuple):
    """Integers as `codes` below `code_count`, with `values` and `counts` for the `used_codes`."""

    codes: np.ndarray
    code_count: int
    used_codes: np.ndarray
    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_items(cls, items: np.ndarray) -> SymbolCounts:
        """Count contiguous integers. One-byte items are their own codes."""
        decode: Decoder
        if items.itemsize == 1:
            codes, decode = Codes(items.view(np.uint8), 256), _ALL_BYTES.view(items.dtype).take
        else:
            codes, decode = encode_integers(items, min(4 * len(items) + 256, 1 << 22), narrow=True)
        counts = codes.count_occurrences()
        (used,) = counts.nonzero()
        return cls(as_readonly_view(codes.values), codes.size, used, decode(used), counts[used])

    def scatter_to_codes(self, column: np.ndarray) -> np.ndarray:
        """Expand an array with one element for each used code to a table indexed by code."""
        table = np.zeros(self.code_count, column.dtype)
        table[self.used_codes] = column
        return table

    def translate_codes(self, column: np.ndarray) -> np.ndarray:
        """Return the message with each value replaced by its element of `column`."""
        table, out = self.scatter_to_codes(column), np.empty(len(self.codes), column.dtype)
        parts = split_range(len(out))
        map_parallel(lambda part: gather_values(self.codes[part], table, out[part]), parts)
        return as_readonly_view(out)
