"""Self-contained compression of bytes and integer arrays, in memory or as a stream."""

import functools
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from .._core.threads import map_parallel
from .._kernels.coding.symbols import sum_gathered_values
from ._container import frames
from ._container.buffers import join_chunks
from ._container.checksums import compute_crc32
from ._container.frames import MAX_BODY_SIZE, Buffer, Frame, Read, make_corruption_error
from ._container.records import (
    MAX_SIZE,
    Block,
    Header,
    Method,
    check_size,
    get_block_slices,
    make_block_frame,
)
from ._payloads import COST_PER_BIT, BlockDecoder
from ._symbol_counts import (
    TASK_SIZE,
    SymbolCounts,
    as_bytes,
    as_symbol_array,
    as_unsigned,
    flatten_native,
    split_range,
)
from ._tables import MAX_TABLE_VALUES, ModelTable, fit_table, read_table

_METHODS = {"ans": Method.ANS, "huffman": Method.HUFFMAN}
_FORMAT_VERSIONS = {Method.HUFFMAN: 1, Method.ANS: 2}
_BYTES_HEADER = Header(Method.NONE, "bytes", 0, ())
_MAX_CODED_ITEMS = 1 << 20  # in one block
_BATCH_BLOCKS = 16  # are coded together, which bounds the memory of a stream
_MIN_SAVED_BYTES = 25  # a coded block's frame, and that of the stored run which it splits
_MIN_SPLIT_COST = (8 << 19) * COST_PER_BIT  # below this, a second thread saves less than it costs

type _EncodedBlock = Frame | np.ndarray
"""A coded block, or bytes to be stored uncoded."""


def _validate_method(method: str) -> Method:
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(f'method must be "ans" or "huffman", not {method!r}')
    return _METHODS[method]


def _encode_blocks(
    table: ModelTable, items: np.ndarray, codes: np.ndarray, block_size: int, cost: int | None
) -> list[Frame] | None:
    """Encode blocks that share `table`, or return None if that does not save space.

    `cost` bounds the cost of every block. Without it, each block's cost is computed.
    """

    def encode_block(part: slice) -> Frame:
        block_cost = sum_gathered_values(codes[part], table.coder.costs) if cost is None else cost
        payload = table.coder.encode_payload(codes[part], block_cost)
        serialized = b"" if part.start else table.serialized
        return make_block_frame(table.method, items[part], payload, serialized)

    blocks = map_parallel(encode_block, split_range(len(items), block_size))
    sizes = [block.size + _MIN_SAVED_BYTES for block in blocks]
    return blocks if sum(sizes) <= items.nbytes and max(sizes) <= MAX_BODY_SIZE else None


def _encode_bytes(
    method: Method, data: np.ndarray, byte_counts: np.ndarray, is_whole_input: bool
) -> list[_EncodedBlock]:
    """Encode each `TASK_SIZE` bytes under their own table, and add them to `byte_counts`."""
    # An input of one table would occupy one thread, so it is coded as two blocks.
    should_split = is_whole_input and len(data) < 1.5 * TASK_SIZE

    def encode_span(span: slice) -> tuple[Sequence[_EncodedBlock], np.ndarray]:
        items = data[span]
        symbols = SymbolCounts.from_items(items)
        counts = symbols.scatter_to_codes(symbols.counts)
        # Pearson's statistic against uniform bytes bounds the saving in nats. Below 512, the table
        # would cost more, so random bytes are recognized without encoding them.
        if 256 * int(counts @ counts) // len(items) - len(items) < 512:
            return [items], counts
        table = fit_table(method, symbols)
        cost = int(counts @ table.coder.costs)
        block_size = (len(items) + 1) // 2 if should_split and cost > _MIN_SPLIT_COST else TASK_SIZE
        return _encode_blocks(table, items, symbols.codes, block_size, cost) or [items], counts

    spans = split_range(len(data))
    results = list(map(encode_span, spans)) if should_split else map_parallel(encode_span, spans)
    for _, counts in results:
        byte_counts += counts
    return [block for blocks, _ in results for block in blocks]


def _encode_wide_items(method: Method, items: np.ndarray) -> Sequence[_EncodedBlock]:
    """Encode blocks that share one table, since the table of a large vocabulary is large."""
    symbols, items = SymbolCounts.from_items(items), as_unsigned(items)
    if 0 < len(symbols.values) <= MAX_TABLE_VALUES and (
        blocks := _encode_blocks(fit_table(method, symbols), items, symbols.codes, TASK_SIZE, None)
    ):
        return blocks
    raw = items.view(np.uint8)
    return [raw[part] for part in split_range(len(raw))]


def _merge_stored_blocks(blocks: Iterable[_EncodedBlock]) -> Iterator[Frame]:
    """Join adjacent uncoded blocks into stored blocks, up to the format's maximum size."""
    for block_type, group in itertools.groupby(blocks, type):
        if block_type is Frame:
            yield from cast(Iterable[Frame], group)
            continue
        for run in itertools.batched(group, MAX_BODY_SIZE // TASK_SIZE, strict=False):
            yield Frame.from_parts(bytes([Method.NONE]), *run)


def compress(data: Any, method: str = "ans") -> bytes:
    """Compress bytes or an integer array to about the entropy of its individual symbols.

    The model is the count of each byte or integer, and is stored with the result. It ignores
    repeats and context, so zstd does better on text.

    Args:
        data: Bytes, or an array-like or tensor of integers or booleans, of any shape.
        method: "ans", which comes closest to the entropy, or "huffman", which encodes faster.

    Returns:
        Checksummed bytes that `decompress` restores.

    Raises:
        TypeError: `data` is text, or does not hold integers.
        ValueError: `method` is unknown, or `data` has masked entries.

    Examples:
        >>> ids = np.arange(30_000).reshape(3, -1) % 4
        >>> packed = compress(ids)
        >>> len(packed)  # two bits each, and a header
        7585
        >>> np.array_equal(decompress(packed), ids)
        True
    """
    coder = _validate_method(method)
    header, items = _BYTES_HEADER, as_bytes(data)
    if items is None:
        if isinstance(data, str):
            raise TypeError("data must be bytes or integers, not str; pass data.encode()")
        array = as_symbol_array(data, "data")
        if array.dtype.kind not in "iub":
            raise TypeError(
                f"data must be bytes or an array of integers, not {type(data).__name__} of "
                f"{getattr(data, 'dtype', array.dtype)}; quantize floats, or view their bits as "
                "integers"
            )
        header, items = Header(Method.NONE, array.dtype.str, 0, array.shape), flatten_native(array)
    blocks: Sequence[_EncodedBlock]
    if items.itemsize == 1:
        blocks = _encode_bytes(coder, as_unsigned(items), np.zeros(256, np.int64), True)
    else:
        blocks = _encode_wide_items(coder, items)
    merged = _merge_stored_blocks(blocks)
    return join_chunks(frames.write_frames(_FORMAT_VERSIONS[coder], header.to_bytes(), merged))


def compress_stream(read: Read, method: str, byte_counts: np.ndarray) -> Iterator[Buffer]:
    """Yield the chunks of `compress` of all that `read` returns, and update `byte_counts`."""
    coder = _validate_method(method)
    batches = (
        _encode_bytes(coder, np.frombuffer(chunk, np.uint8), byte_counts, index == 0)
        for index, chunk in enumerate(iter(lambda: read(_BATCH_BLOCKS * TASK_SIZE), b""))
    )
    blocks = _merge_stored_blocks(itertools.chain.from_iterable(batches))
    return frames.write_frames(_FORMAT_VERSIONS[coder], _BYTES_HEADER.to_bytes(), blocks)


class _Decompressor:
    """Validates and decodes the blocks of one compressed input, in order."""

    def __init__(self, read: Read, max_size: int | None) -> None:
        self._frames = frames.read_frames(read)
        self.header = header = Header.from_bytes(next(self._frames)[0], Method.NONE, max_size)
        self.is_array = header.output_type != "bytes"
        if header.output_type in ("str", "list") or not (self.is_array or header == _BYTES_HEADER):
            raise make_corruption_error("its header is invalid")
        self.itemsize = header.dtype.itemsize
        self._max_size = max_size
        self._table: tuple[Method, Callable[[], BlockDecoder]] | None = None

    def iter_batches(self) -> Iterator[list[Block]]:
        """Yield the blocks, with their sizes validated."""
        item_count = 0
        for bodies in self._frames:
            blocks = [Block.from_bytes(body, self.itemsize) for body in bodies]
            item_count += sum(block.size for block in blocks)
            check_size(item_count * self.itemsize, self._max_size)
            if any(block.method and block.size > _MAX_CODED_ITEMS for block in blocks):
                raise make_corruption_error("a block is too long")
            if self.is_array and item_count > self.header.size:
                raise make_corruption_error("its blocks do not match its shape")
            yield from (blocks[part] for part in split_range(len(blocks), _BATCH_BLOCKS))
        if self.is_array and item_count != self.header.size:
            raise make_corruption_error("its blocks do not match its shape")

    def _get_decoder_factory(self, block: Block) -> Callable[[], BlockDecoder] | None:
        if block.table:
            max_count = min(256, block.size) if self.itemsize == 1 else self.header.size
            get_decoder = functools.partial(
                read_table, block.method, block.table, self.itemsize, max_count
            )
            # A table of bytes is read by the thread that uses it; a wider one may be large.
            decoder = get_decoder() if self.itemsize > 1 else None
            self._table = block.method, lambda: decoder or get_decoder()
        if not block.method:
            return None
        if self._table is None or self._table[0] != block.method:
            raise make_corruption_error("a block has no table")
        return self._table[1]

    def decode_blocks(self, blocks: Sequence[Block], out: np.ndarray) -> None:
        """Decode the next `blocks` into the start of `out`."""
        parts = get_block_slices(block.size for block in blocks)

        def decode_block(task: tuple[Block, Callable[[], BlockDecoder] | None, slice]) -> None:
            block, get_decoder, part = task
            items = out[part]
            if get_decoder is None:
                items.view(np.uint8)[:] = np.frombuffer(block.payload, np.uint8)
            elif not get_decoder()(block.payload, items) or compute_crc32(items) != block.checksum:
                raise make_corruption_error("a block's items do not match their checksum")

        for batch in split_range(len(blocks), 4 * _BATCH_BLOCKS):  # bounds the tables in memory
            factories = map(self._get_decoder_factory, blocks[batch])
            map_parallel(decode_block, [*zip(blocks[batch], factories, parts[batch], strict=True)])


def decompress(data: Buffer, *, max_size: int | None = MAX_SIZE) -> Any:
    """Restore the input of `compress`.

    Args:
        data: The result of `compress`, or the contents of a file from `infobits compress`.
        max_size: The maximum size of the result in bytes, 2 GiB by default, or None for no limit.
            Larger data is rejected before the result is allocated.

    Returns:
        The bytes, or a NumPy array with the original dtype and shape.

    Raises:
        ValueError: `data` is truncated, altered, foreign, of a newer version or too large. The
            message says which.
        TypeError: `data` is not bytes-like.

    Examples:
        >>> decompress(compress(b"abracadabra", method="huffman"))
        b'abracadabra'
    """
    source = _Decompressor(frames.make_reader(data), max_size)
    blocks = [block for batch in source.iter_batches() for block in batch]
    size = sum(block.size for block in blocks)
    return source.header.create_output(size, functools.partial(source.decode_blocks, blocks))


def decompress_stream(read: Read, max_size: int | None) -> Iterator[Buffer]:
    """Yield verified chunks of the original bytes. An array is written as a NumPy `.npy` file."""
    source = _Decompressor(read, max_size)
    dtype = source.header.dtype
    if source.is_array:
        prefix = io.BytesIO()
        metadata = {"descr": dtype.str, "fortran_order": False, "shape": source.header.shape}
        np.lib.format.write_array_header_1_0(prefix, metadata)
        yield prefix.getvalue()
    for blocks in source.iter_batches():
        out = np.empty(sum(block.size for block in blocks), f"u{source.itemsize}")
        source.decode_blocks(blocks, out)
        yield (out if dtype.isnative else out.byteswap()).view(np.uint8)
