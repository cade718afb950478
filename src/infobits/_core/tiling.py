"""Split arrays of any shape and layout into tiles for the kernels, without copying them."""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from .._jit.values import LANES
from .threads import get_num_threads, map_parallel

type Arrays = Sequence[np.ndarray]

BLOCK_SIZE = 1 << 18
"""Elements in one kernel call: enough to amortize the call, and few enough to stay in cache."""

MIN_ACROSS_ROWS = 2 * LANES
"""The number of rows that fill a vector across rows."""

_MAX_TILE_ROWS = 1 << 14  # bounds the per-row results that a tile holds
_COLUMN_MAJOR_ROWS = 2048  # the minimum rows of a column-major tile whose columns can be split
_ROW_MULTIPLE = 16  # the lanes of an AVX-512 vector across rows
_MAX_UNORDERED_SIZE = 1 << 13  # up to this size, finding the best order of axes costs too much
_NEW_AXES = [(None,) * (3 - ndim) for ndim in range(4)]


def is_column_major(tile: np.ndarray) -> bool:
    """Return whether adjacent rows of a three-axis tile are closer in memory than its columns."""
    return 0 < abs(tile.strides[1]) < abs(tile.strides[2])


def as_three_axes(arrays: Arrays) -> list[list[np.ndarray]]:
    """Return views of shape (outer, rows, last) that cover arrays with the same batch shape."""
    shape = arrays[0].shape[:-1]
    reference = max(arrays, key=lambda array: (array.shape[-1], np.count_nonzero(array.strides)))
    order = sorted(range(len(shape)), key=lambda axis: -abs(reference.strides[axis]) or -np.inf)
    sizes: list[int] = []
    outer = 0
    for axis in (axis for axis in order if shape[axis] > 1):
        if sizes and all(a.strides[outer] == a.strides[axis] * shape[axis] for a in arrays):
            sizes[-1] *= shape[axis]
        else:
            sizes.append(shape[axis])
        outer = axis
    sizes = [1] * (2 - len(sizes)) + sizes
    views = [array.transpose(*order, -1).reshape(*sizes, array.shape[-1]) for array in arrays]
    # The two longest axes go to the kernel. The inner one is its rows, unless that is very short.
    kernel_axes = sorted(sorted(range(len(sizes)), key=sizes.__getitem__)[-2:])
    if sizes[kernel_axes[1]] < min(MIN_ACROSS_ROWS, sizes[kernel_axes[0]]):
        kernel_axes.reverse()
    looped_axes = [axis for axis in range(len(sizes)) if axis not in kernel_axes]
    views = [view.transpose(*looped_axes, *kernel_axes, -1) for view in views]
    return [[view[index] for view in views] for index in np.ndindex(views[0].shape[:-3])]


def _compute_even_step(length: int, max_step: int) -> int:
    """Return the step that cuts `length` into equal parts of about `max_step`, in whole vectors."""
    part_count = -(-length // max(max_step, 1))
    step = -(-length // (part_count + part_count % 2 * (part_count > 1)))  # balances two threads
    return step if step < _ROW_MULTIPLE else step + -step % _ROW_MULTIPLE


def split_into_tiles(
    arrays: Arrays,
    tile_size: int | None = None,
    max_rows: int = sys.maxsize,
    column_major_rows: int = _ROW_MULTIPLE,
) -> list[list[np.ndarray]]:
    """Split arrays into matching views of whole rows, each of shape (outer, rows, last).

    Args:
        arrays: Arrays whose leading axes broadcast to those of the first. A view may keep an axis
            of length 1, which the kernels broadcast.
        tile_size: About how many elements of the first array a tile holds. By default there are
            up to 16 tiles, or more where they would exceed 8 blocks.
        max_rows: The approximate maximum of rows in a tile.
        column_major_rows: The minimum of rows in a column-major tile.
    """
    first = arrays[0]
    if not first.size:
        return []
    if first.ndim <= 2 or (first.ndim == 3 and first.size <= _MAX_UNORDERED_SIZE):
        slabs = [[x if x.ndim == 3 else x[_NEW_AXES[x.ndim]] for x in arrays]]
        if first.size <= (tile_size or BLOCK_SIZE) and slabs[0][0].shape[1] <= max_rows:
            return slabs
    else:
        slabs = as_three_axes(_broadcast_batches(arrays, first.shape[:-1]))
    outer_count, row_count, length = slabs[0][0].shape
    tile_size = tile_size or min(max(first.size // 16, BLOCK_SIZE), 8 * BLOCK_SIZE)
    tile_rows = min(tile_size // length, max_rows)
    has_column_major = any(is_column_major(x) for x in slabs[0] if x.shape[2] == length)
    row_step = _compute_even_step(row_count, max(tile_rows, column_major_rows * has_column_major))
    outer_step = max(tile_rows // row_step, 1)
    return [
        [x if x.shape[:2] == (1, 1) else x[i : i + outer_step, j : j + row_step] for x in slab]
        for slab in slabs
        for i in range(0, outer_count, outer_step)
        for j in range(0, row_count, row_step)
    ]


def _broadcast_batches(arrays: Arrays, batch: tuple[int, ...]) -> list[np.ndarray]:
    return [
        x if x.shape[:-1] == batch else np.broadcast_to(x, (*batch, x.shape[-1])) for x in arrays
    ]


def get_batch_shape(arrays: Arrays) -> tuple[int, ...]:
    """Return the shape that all axes but the last broadcast to."""
    shapes = {array.shape[:-1] for array in arrays}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def allocate_result(arrays: Arrays, length: int) -> np.ndarray:
    """Allocate float64 rows of `length` for the batch of `arrays`, in the order of the largest."""
    largest = max(arrays, key=lambda array: array.size)
    return np.empty_like(largest, np.float64, shape=(*get_batch_shape(arrays), length))


def map_tiles(function: Callable[..., None], arrays: Arrays) -> None:
    """Call `function` on matching three-axis tiles of whole rows, in parallel.

    The arrays broadcast, except for their last axes. The first one sets the length of a row.
    """
    arrays = _broadcast_batches(arrays, get_batch_shape(arrays))
    tiles = split_into_tiles(arrays, BLOCK_SIZE, _MAX_TILE_ROWS, _COLUMN_MAJOR_ROWS)
    if len(tiles) < 2 or (tiles[0][0].size > 2 * BLOCK_SIZE and len(tiles) < 4 * get_num_threads()):
        for tile in tiles:  # few, large tiles: the threads share the columns of each
            function(*tile)
    else:
        map_parallel(lambda tile: function(*tile), tiles)


def split_columns(row_count: int, length: int, block_size: int) -> list[slice]:
    """Split the columns of `row_count` rows into blocks of about `block_size` elements."""
    step = _compute_even_step(length, block_size // row_count)
    return [slice(start, start + step) for start in range(0, length, step)]
