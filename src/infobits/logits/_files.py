"""Arrays in .npy and safetensors files, read one block at a time."""

import functools
import json
import math
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.lib import format as npy_format

from .._jit.memory import BFLOAT16

UNNAMED = ""
"""The name of every array in a .npy file."""

_MAX_HEADER_BYTES = 100_000_000  # as in the safetensors format
_SAFETENSORS_DTYPES = {"BF16": BFLOAT16, "BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}
_NPY_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,  # differs only in the encoding of field names
}
# NumPy evaluates the header as a Python literal, and lets the parser's errors through.
_NPY_HEADER_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    OverflowError,
    RecursionError,
    MemoryError,
    Warning,
    tokenize.TokenError,
)


@dataclass(frozen=True)
class StoredArray:
    """An array in a file. Each block is mapped separately, so that none stays resident."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    order: Literal["C", "F"] = "C"

    @property
    def end_offset(self) -> int:
        """The file offset that follows the last element."""
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, index: Any) -> np.ndarray:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.asarray(mapped)[index]


type ArrayOpener = Callable[[], StoredArray]
"""Validates an array's entry in its file, so that unused entries cannot cause an error."""


def list_arrays(path: Path) -> list[tuple[str, ArrayOpener]]:
    """Return the name and opener of each array in a .npy or safetensors file."""
    with path.open("rb") as stream:
        if not stream.seekable():
            raise ValueError(f"{path} is a pipe; save its contents to a file")
        prefix = stream.read(9)
        stream.seek(0)
        if prefix.startswith(npy_format.MAGIC_PREFIX):
            return [
                (UNNAMED, functools.partial(_validate_file_size, array))
                for array in _iter_npy_arrays(path, stream)
            ]
        if prefix[8:] == b"{":
            return _read_safetensors_header(path, stream)
    kind = "an archive, such as .npz or .pt" if prefix[:2] == b"PK" else "of an unknown format"
    raise ValueError(
        f"{path} is {kind if prefix else 'empty'}; save the array with numpy.save or safetensors"
    )


def _validate_file_size(array: StoredArray) -> StoredArray:
    if (size := array.path.stat().st_size) < array.end_offset:
        raise ValueError(
            f"{array.path} is cut short: it has {size:,} of {array.end_offset:,} bytes; save it "
            "again"
        )
    return array


def _iter_npy_arrays(path: Path, stream: BinaryIO) -> Iterator[StoredArray]:
    """Yield every array of a file, which has several after repeated calls of `numpy.save`."""
    size = path.stat().st_size
    while (offset := stream.tell()) < size:
        if offset and stream.read(len(npy_format.MAGIC_PREFIX)) != npy_format.MAGIC_PREFIX:
            raise ValueError(
                f"{path} has {size - offset:,} bytes after its last array, so its .npy header is "
                "damaged or data was appended without one; save it again"
            )
        stream.seek(offset)
        array = _validate_file_size(_read_npy_header(path, stream))
        stream.seek(array.end_offset)
        yield array


def _read_npy_header(path: Path, stream: BinaryIO) -> StoredArray:
    error = ValueError(f"{path} has a damaged .npy header at byte {stream.tell():,}; save it again")
    try:
        shape, is_fortran_order, dtype = _NPY_HEADER_READERS[npy_format.read_magic(stream)](stream)
    except _NPY_HEADER_ERRORS as cause:
        raise error from cause
    if not _are_sizes(*shape):
        raise error
    if dtype == np.dtype("V2"):  # what NumPy saves for JAX's bfloat16
        dtype = BFLOAT16
    elif dtype.kind not in "fiub":
        raise ValueError(f"{path} holds {dtype}; save one array of real numbers, with equal rows")
    return StoredArray(path, shape, dtype, stream.tell(), "F" if is_fortran_order else "C")


def _are_sizes(*values: Any) -> bool:
    return all(type(value) is int and value >= 0 for value in values)


def _read_safetensors_header(path: Path, stream: BinaryIO) -> list[tuple[str, ArrayOpener]]:
    error = ValueError(f"{path} has a damaged safetensors header; save it again")
    header_size = int.from_bytes(stream.read(8), "little")
    try:
        entries = json.loads(stream.read(min(header_size, _MAX_HEADER_BYTES)))
    except ValueError, RecursionError:
        raise error from None

    def open_entry(entry: Any) -> StoredArray:
        try:
            kind, shape, (start, stop) = str(entry["dtype"]), entry["shape"], entry["data_offsets"]
            is_valid = _are_sizes(*shape, start, stop)
        except KeyError, TypeError, ValueError:
            raise error from None
        if kind not in _SAFETENSORS_DTYPES:
            raise ValueError(f"{path} holds {kind!r:.20}; save it as F64, F32, F16 or BF16")
        if not is_valid or stop - start != math.prod(shape) * _SAFETENSORS_DTYPES[kind].itemsize:
            raise error
        offset = 8 + header_size + start
        return _validate_file_size(
            StoredArray(path, tuple(shape), _SAFETENSORS_DTYPES[kind], offset)
        )

    entries.pop("__metadata__", None)
    return [(name, functools.partial(open_entry, entry)) for name, entry in entries.items()]
