"""The Huffman payload of one block. The tables that the kernels index are built here."""

import numpy as np

from .._kernels.coding import huffman
from .._kernels.coding.bitstreams import PADDING
from ._container.frames import Body, Buffer, FieldReader, encode_varints, make_corruption_error
from ._payloads import COST_PER_BIT, BlockCoder, BlockDecoder, choose_table_bits, pad_buffer

_MAX_SINGLE_STREAM_SYMBOLS = 1 << 12  # below this, the offsets of several streams cost too much


def make_huffman_coder(lengths: np.ndarray) -> BlockCoder:
    """Build the encoder of the canonical code with these `lengths`; 0 marks an unused code."""
    words, pairs = np.empty(len(lengths), np.uint64), None
    huffman.assign_codewords(lengths, np.bincount(lengths), words)
    if len(lengths) <= 256:
        pairs = np.empty(256 * len(lengths), np.uint32)
        huffman.build_pair_table(words, lengths, pairs)

    def encode_payload(codes: np.ndarray, cost: int) -> Body:
        stream_count = huffman.STREAM_COUNT if len(codes) > _MAX_SINGLE_STREAM_SYMBOLS else 1
        ends = np.empty(stream_count, np.int64)
        out = np.empty(cost // (8 * COST_PER_BIT) + stream_count + PADDING, np.uint8)
        huffman.encode_slices(codes, words, lengths, pairs, out, ends)
        *offsets, size = ends.tolist()
        return encode_varints(stream_count, *offsets), out[:size]

    return BlockCoder(lengths.astype(np.int64) * COST_PER_BIT, encode_payload)


def make_huffman_decoder(lengths: np.ndarray, values: np.ndarray) -> BlockDecoder:
    """Build the decoder of a full binary tree, or of one symbol of length 1."""
    order = lengths.argsort(kind="stable")
    values, length_counts = values[order], np.bincount(lengths).view(np.uint64)
    size = 1 << min(len(length_counts) - 1, choose_table_bits(len(lengths), 14))
    table_lengths, table_values = np.empty(size, np.uint8), np.empty(size, values.dtype)
    huffman.build_prefix_tables(lengths[order], values, table_lengths, table_values)

    def decode_payload(payload: Buffer, out: np.ndarray) -> bool:
        fields = FieldReader(payload)
        stream_count = fields.read_varint()
        if not 1 <= stream_count <= 64:
            raise make_corruption_error(f"a block cannot have {stream_count} streams")
        starts = [0, *(fields.read_varint() for _ in range(stream_count - 1))]
        ends = [*starts[1:], len(fields.remaining)]
        if ends != sorted(ends) or len(out) > 8 * ends[-1]:
            raise make_corruption_error("a block's streams do not fit it")
        positions = np.array([8 * start for start in starts], np.uint64)
        data = pad_buffer(fields.remaining)
        tile = np.empty(stream_count * huffman.TILE_SIZE, out.dtype)
        is_valid = huffman.decode_slices(
            data, positions, table_lengths, table_values, length_counts, values, tile, out
        )
        return is_valid and [(bit + 7) // 8 for bit in positions.tolist()] == ends

    return decode_payload
