"""The framed form of a message whose model the reader must supply."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.factorize import get_index_dtype
from .._core.threads import map_parallel
from .._core.validation import as_readonly_view
from .._kernels.coding.symbols import gather_values, sum_gathered_values
from ._container import frames
from ._container.buffers import join_chunks
from ._container.frames import Body, Buffer, make_corruption_error
from ._container.records import (
    LOGITS_MODEL_FLAG,
    Block,
    Header,
    Method,
    get_block_slices,
    make_block_frame,
)
from ._payloads import COST_PER_BIT
from ._symbol_counts import split_range

CHUNK_SIZE = 1 << 17
"""The number of symbols whose costs are summed together. A block is a run of chunks."""

# Blocks are the unit of parallelism, but each adds up to 60 bytes. So a block ends only once it
# holds about 512 kB, which keeps the overhead below 0.02% however low the entropy is.
_BLOCK_COST = (8 << 19) * COST_PER_BIT


def make_wrong_model_error() -> ValueError:
    """Build the error for frames with valid checksums that do not decode."""
    return ValueError(
        "the data is intact, but this is the wrong model for it; decode with exactly the symbols "
        "and the weights that encoded it"
    )


def compute_chunk_costs(codes: np.ndarray, costs: np.ndarray) -> list[int]:
    """Sum `costs[codes]` over each chunk."""

    def sum_costs(task: slice) -> list[int]:
        part = codes[task]
        return [sum_gathered_values(part[x], costs) for x in split_range(len(part), CHUNK_SIZE)]

    tasks = split_range(len(codes), 8 * CHUNK_SIZE)
    return [cost for part in map_parallel(sum_costs, tasks) for cost in part]


def write_message(
    header: Header,
    codes: np.ndarray,
    chunk_costs: Sequence[int],
    encode_payload: Callable[[slice, int], Body],
) -> bytes:
    """Serialize `codes`. `encode_payload(part, cost)` encodes `codes[part]`."""
    tasks, start, total_cost = [], 0, 0
    for chunk, cost in zip(split_range(len(codes), CHUNK_SIZE), chunk_costs, strict=True):
        total_cost += cost
        if total_cost >= _BLOCK_COST or chunk.stop == len(codes):
            tasks.append((slice(start, chunk.stop), total_cost))
            start, total_cost = chunk.stop, 0
    blocks = map_parallel(
        lambda task: make_block_frame(header.method, codes[task[0]], encode_payload(*task)), tasks
    )
    version = 2 if header.model_id & LOGITS_MODEL_FLAG else 1
    return join_chunks(frames.write_frames(version, header.to_bytes(), blocks))


def read_message(data: Buffer, method: Method, max_size: int | None) -> tuple[Header, list[Block]]:
    """Verify the frames of a message written with `method`, and parse them."""
    batches = frames.read_frames(frames.make_reader(data))
    header = Header.from_bytes(next(batches)[0], method, max_size)
    blocks = [Block.from_bytes(body, 1) for bodies in batches for body in bodies]
    if any(block.method != method or block.table for block in blocks):
        raise make_corruption_error("a block does not belong to this kind of message")
    if sum(block.size for block in blocks) != header.size:
        raise make_corruption_error("its blocks do not match its shape")
    return header, blocks


def decode_message(
    header: Header,
    blocks: Sequence[Block],
    class_count: int,
    decode_block: Callable[[Block, slice, np.ndarray], None],
    values: np.ndarray | None = None,
) -> Any:
    """Return the message in its original type.

    `decode_block(block, part, codes)` fills and verifies the `codes` of that part of the message.
    They are indices into `values`, if given.
    """
    is_list = header.output_type == "list"
    encoding = "utf-32-le" if header.output_type == "str" else ""
    if encoding and values is not None and values.max() < 256:
        header, values = header._replace(output_type="bytes"), values.astype("u1")
        encoding = "latin-1"

    def fill_output(out: np.ndarray) -> None:
        def fill_block(task: tuple[Block, slice]) -> None:
            block, part = task
            codes = np.empty(block.size, get_index_dtype(class_count))
            decode_block(block, part, codes)
            if values is None or is_list:
                out[part] = codes
            else:
                gather_values(as_readonly_view(codes), values, out[part])

        parts = get_block_slices(block.size for block in blocks)
        map_parallel(fill_block, list(zip(blocks, parts, strict=True)))

    result = header.create_output(header.size, fill_output)
    if is_list and values is not None:
        return values[result.view(np.int64)].tolist()
    return str(result, encoding, "surrogatepass") if encoding else result
