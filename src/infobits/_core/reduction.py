"""Run map-reduce kernels on tiles, sharing the columns of a large tile between threads."""

import numpy as np

from .._jit.map_reduce import MapReduceSpec, compile_map_reduce
from .threads import map_parallel
from .tiling import (
    BLOCK_SIZE,
    MIN_ACROSS_ROWS,
    Arrays,
    allocate_result,
    is_column_major,
    map_tiles,
    split_columns,
)
from .validation import as_kernel_input

_SHORT_ROW_LENGTH = 24  # shorter rows are vectorized across, with a lane for each row


def _should_vectorize_across_rows(operands: Arrays) -> bool:
    for operand in operands:
        if operand.shape[1] >= MIN_ACROSS_ROWS:
            return operand.shape[2] < _SHORT_ROW_LENGTH or is_column_major(operand)
    return False


def _call_kernel(
    spec: MapReduceSpec, reduce: bool, across_rows: bool, operands: Arrays, *others: np.ndarray
) -> None:
    operands = [as_kernel_input(operand) for operand in operands]
    kernel = compile_map_reduce(spec, reduce, across_rows, *[x.dtype for x in operands])
    kernel((*operands, *others))


def reduce_short_row(
    spec: MapReduceSpec, operands: Arrays, *row_parameters: np.ndarray
) -> np.ndarray:
    """Reduce one or two short 1-D kernel inputs, with minimal overhead."""
    if len(operands) == 1:
        kernel = compile_map_reduce(spec, True, False, operands[0].dtype)
    else:
        kernel = compile_map_reduce(spec, True, False, operands[0].dtype, operands[1].dtype)
    out = np.empty(spec.width)
    kernel((*operands, *row_parameters, out))
    return out


def reduce_rows(spec: MapReduceSpec, operands: Arrays, *row_parameters: np.ndarray) -> np.ndarray:
    """Reduce each row of a tile. The result has shape (outer, rows, spec.width)."""
    outer_count, row_count, length = operands[0].shape
    across_rows = row_count > 1 and _should_vectorize_across_rows(operands)
    block_size = BLOCK_SIZE << spec.double_width  # a cheap term repays a thread only on more work
    if operands[0].size <= 2 * block_size:
        out = np.empty((spec.width, outer_count, row_count)).transpose(1, 2, 0)
        _call_kernel(spec, True, across_rows, operands, *row_parameters, out)
        return out
    blocks = split_columns(outer_count * row_count, length, block_size)
    partials = np.empty((spec.width, len(blocks), outer_count, row_count))

    def reduce_block(index: int) -> None:
        parts = [operand[..., blocks[index]] for operand in operands]
        out = partials[:, index].transpose(1, 2, 0)
        _call_kernel(spec, True, across_rows, parts, *row_parameters, out)

    map_parallel(reduce_block, range(len(blocks)))
    count = len(blocks)
    with np.errstate(all="ignore"):
        while count > 1:
            half = count // 2
            count -= half
            upper = partials[:, count : count + half]
            partials[:, :half] = spec.merge(list(partials[:, :half]), list(upper))
    return partials[:, 0].transpose(1, 2, 0)


def map_rows(
    spec: MapReduceSpec, operands: Arrays, row_parameters: Arrays, out: np.ndarray, unit: float = 1
) -> None:
    """Write each element's term, divided by `unit`, into the tile `out`."""
    row_count = out.shape[0] * out.shape[1]
    across_rows = row_count > 1 and any(map(_should_vectorize_across_rows, ([out], operands)))

    def map_block(columns: slice) -> None:
        parts = [x[..., columns] if x.shape[2] > 1 else x for x in operands]
        _call_kernel(spec, False, across_rows, parts, *row_parameters, block := out[..., columns])
        if unit != 1:
            block /= unit

    block_size = BLOCK_SIZE if row_count > 1 else BLOCK_SIZE // 4
    is_large = out.size > 2 * block_size
    map_parallel(
        map_block, split_columns(row_count, out.shape[2], block_size) if is_large else [slice(None)]
    )


def map_elements(
    spec: MapReduceSpec, arrays: Arrays, row_parameters: Arrays, unit: float = 1
) -> np.ndarray:
    """Return the term, divided by `unit`, of each element of `arrays`, whose batches broadcast."""

    def fill_tile(*views: np.ndarray) -> None:
        map_rows(spec, views[: len(arrays)], views[len(arrays) : -1], views[-1], unit)

    out = allocate_result(arrays, arrays[0].shape[-1])
    map_tiles(fill_tile, [*arrays, *row_parameters, out])
    return out
