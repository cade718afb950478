"""The frameless form of a short `ans_encode` message, at most 8 bytes over its ideal length.

It is a marker byte, the shape, a 24-bit checksum and a range coder's payload (docs/format.md).
"""

import zlib

import numpy as np

from .._kernels.coding import range_coder
from .._kernels.coding.bitstreams import PADDING
from ._container.checksums import compute_crc32
from ._container.frames import SHORT_MESSAGE_MARKER, FieldReader, encode_varints
from ._container.records import OUTPUT_TYPES, Block, Header, Method

INDEX_OUTPUT_TYPE = "<i8"
UNKNOWN_MODEL_ID = -1
"""A short message does not store its model's ID, which only enters the checksum."""

_MAX_SYMBOLS = (1 << 14) - 1  # so that the count takes two bytes
_CHECKSUM_BYTES = 3
_LAYOUTS = [(output_type, 1) for output_type in OUTPUT_TYPES]
_LAYOUTS += [(INDEX_OUTPUT_TYPE, ndim) for ndim in (0, *range(2, 15))]
"""The output type and number of axes for each marker byte."""


def is_short_message(header: Header) -> bool:
    """Return whether a message with this header is written without frames."""
    return header.size <= _MAX_SYMBOLS and (header.output_type, len(header.shape)) in _LAYOUTS


def make_short_message_error() -> ValueError:
    """Build the error for a failed checksum, which covers both the data and the model."""
    return ValueError(
        "this is the wrong model, or the data is truncated, altered or foreign; decode with "
        "exactly the symbols and the weights or logits that encoded it"
    )


def _pack_prefix(header: Header) -> bytes:
    marker = SHORT_MESSAGE_MARKER + _LAYOUTS.index((header.output_type, len(header.shape)))
    return bytes([marker]) + encode_varints(*header.shape)


def compute_short_checksum(header: Header, codes_crc: int, width: int) -> int:
    """Combine the CRC of the codes with the header, the model and the coder's final `width`."""
    fields = encode_varints(header.model_id if header.size else 0, width)
    return zlib.crc32(_pack_prefix(header) + fields, codes_crc) % (1 << 8 * _CHECKSUM_BYTES)


def write_short_message(
    header: Header, codes: np.ndarray, starts: np.ndarray, sizes: np.ndarray, is_static: bool
) -> bytes:
    """Serialize `codes`, given the slots of each outcome if `is_static`, or of each symbol."""
    out = np.empty(range_coder.MAX_SYMBOL_BYTES * len(codes) + PADDING, np.uint8)
    payload_size, width = range_coder.encode_intervals(
        codes if is_static else None, starts, sizes, out
    )
    checksum = compute_short_checksum(header, compute_crc32(codes), width)
    checksum_bytes = checksum.to_bytes(_CHECKSUM_BYTES, "little")
    return _pack_prefix(header) + checksum_bytes + out[:payload_size].tobytes()


def read_short_message(data: memoryview, max_size: int | None) -> tuple[Header, Block]:
    """Parse a short message. Its checksum can be verified only by decoding it."""
    output_type, ndim = _LAYOUTS[data[0] - SHORT_MESSAGE_MARKER]
    fields = FieldReader(data[1:])
    try:
        shape = tuple(fields.read_varint() for _ in range(ndim))
        checksum = int.from_bytes(fields.read_bytes(_CHECKSUM_BYTES), "little")
    except ValueError:
        raise ValueError("the data is truncated, altered or foreign: it has no header") from None
    header = Header(Method.ANS, output_type, UNKNOWN_MODEL_ID, shape)
    if not is_short_message(header) or not fields.remaining:
        raise ValueError("the data is truncated, altered or foreign: its size is invalid")
    header.validate_shape(max_size)
    return header, Block(Method.ANS, header.size, checksum, b"", fields.remaining)
