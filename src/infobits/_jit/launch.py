"""Kernels that take addresses, so that a repeated call creates no array views.

On small input, converting tensors and slicing them into tiles takes longer than the arithmetic. So
the tiles are computed once for each combination of shapes and strides, on placeholders, and stored
as offsets. A call then passes only the address of each array, which the caller must keep alive.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core import cgutils
from numpy.lib.stride_tricks import as_strided

from .memory import Array
from .tracing import compile_traced_function
from .values import I64, Value

type ArraySpec = tuple[tuple[int, ...], tuple[int, ...], np.dtype]
"""The shape, the strides in bytes and the dtype of an array."""

type AddressKernel = Callable[[tuple[int, tuple[int, ...], tuple[float, ...]]], tuple[float, ...]]
"""Maps a tile from `TileTable`, the address of each array, and scalars to scalar results."""

_ORIGIN = np.empty(1, [])
_FIELD_COUNT = 7  # the offset, three sizes and three strides


def get_address(array: np.ndarray) -> int:
    """Return `array.ctypes.data` several times faster, from its position in NumPy's C ABI."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def make_placeholder(shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """Return an array that can be sliced and reshaped, but whose elements have no bytes."""
    return as_strided(_ORIGIN, shape, strides)


class TileTable:
    """The offset, shape and strides of each three-axis view of a placeholder, for each tile.

    Attributes:
        tiles: The first argument of an `AddressKernel`, for each tile.
    """

    def __init__(self, tiles: Sequence[Sequence[np.ndarray]]) -> None:
        assert not any(view.itemsize for tile in tiles for view in tile)
        origin = get_address(_ORIGIN)
        fields = [[(get_address(x) - origin, *x.shape, *x.strides) for x in tile] for tile in tiles]
        self._table = np.array(fields or np.empty((0, 0, _FIELD_COUNT)), np.int64)
        self._table[..., 4:] *= self._table[..., 1:4] != 1  # an axis of length 1 broadcasts
        self.tiles = [get_address(row) for row in self._table]


def _load_array(builder: Any, tile: Any, index: int, address: Any, dtype: np.dtype) -> Array:
    table = builder.inttoptr(tile, I64.as_pointer())
    offset, *fields = (
        Value(builder, builder.load(builder.gep(table, [I64(index * _FIELD_COUNT + field)])))
        for field in range(_FIELD_COUNT)
    )
    data = builder.inttoptr(builder.add(address, offset.ir), cgutils.voidptr_t)
    return Array(data, fields[:3], fields[3:], dtype)


def compile_address_kernel(
    body: Callable[..., Sequence[Value]], dtypes: Sequence[np.dtype], scalar_count: int
) -> AddressKernel:
    """Trace and compile `body(scalars, *arrays)`, whose scalars and results are float64."""

    def emit_body(builder: Any, arguments: list[Any]) -> Sequence[Value]:
        tile, *rest = arguments
        arrays = [_load_array(builder, tile, i, rest[i], dtype) for i, dtype in enumerate(dtypes)]
        return body([Value(builder, x) for x in rest[len(dtypes) :]], *arrays)

    return compile_traced_function(emit_body, f"L({'L' * len(dtypes)})({'d' * scalar_count})")
