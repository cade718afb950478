"""The contents of frames (docs/format.md): one header, and then blocks of items."""

import enum
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .buffers import create_bytes
from .checksums import compute_crc32
from .frames import Body, Buffer, FieldReader, Frame, encode_varints, make_corruption_error

MAX_SIZE = 1 << 31
"""The default limit on the bytes that decoding may produce."""

LABELED_MODEL_FLAG, LOGITS_MODEL_FLAG = 1 << 32, 1 << 33

_DTYPES = ["|b1", "|u1", "|i1", *(f"{o}{k}{size}" for o in "<>" for size in "248" for k in "ui")]
OUTPUT_TYPES = ["bytes", "str", "list", *_DTYPES]
"""The types that decoding can return. The format stores the index into this list."""
_SEQUENCE_DTYPES = {"bytes": "u1", "str": "<u4", "list": "<u8"}


class Method(enum.IntEnum):
    """The coder of a block. The format stores these values."""

    NONE = 0
    HUFFMAN = 1
    ANS = 2
    VECTOR_ANS = 3


_WRITER_DESCRIPTIONS = {
    Method.NONE: "compress; read it with infobits.coding.decompress",
    Method.HUFFMAN: "HuffmanCode.encode; read it with the same code's decode",
    Method.ANS: "ans_encode; read it with ans_decode and the same p",
}


def _read_method(fields: FieldReader, last: Method) -> Method:
    number = fields.read_varint()
    if number > last:
        raise make_corruption_error(f"there is no method {number}")
    return Method(number)


def check_size(size: int, max_size: int | None) -> None:
    """Raise if a result of `size` bytes exceeds `max_size`."""
    if max_size is not None and size > operator.index(max_size):
        raise ValueError(
            f"the data claims to hold at least {size:,} bytes, more than max_size ({max_size:,}); "
            "if you trust it, raise that limit"
        )


class Header(NamedTuple):
    """The type and shape of the result, and the model that the reader must supply."""

    method: Method
    """`Method.NONE` for compressed data, which contains its models."""
    output_type: str
    model_id: int
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        """The type of an item of the result. For a list or a string, it gives only the size."""
        return np.dtype(_SEQUENCE_DTYPES.get(self.output_type, self.output_type))

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    def to_bytes(self) -> bytes:
        """Serialize the header."""
        type_index = OUTPUT_TYPES.index(self.output_type)
        return encode_varints(self.method, type_index, self.model_id, *self.shape)

    @classmethod
    def from_bytes(cls, body: Buffer, method: Method, max_size: int | None) -> Header:
        """Parse and validate a header, which must be for `method`."""
        fields = FieldReader(body)
        if (actual := _read_method(fields, Method.ANS)) != method:
            raise ValueError(f"the data was written by {_WRITER_DESCRIPTIONS[actual]}")
        type_index, model_id = fields.read_varint(), fields.read_varint()
        shape: list[int] = []
        while fields.remaining and len(shape) < 64:
            shape.append(fields.read_varint())
        if fields.remaining or type_index >= len(OUTPUT_TYPES):
            raise make_corruption_error("its header is invalid")
        header = cls(method, OUTPUT_TYPES[type_index], model_id, tuple(shape))
        header.validate_shape(max_size)
        return header

    def validate_shape(self, max_size: int | None) -> None:
        """Raise if the result would exceed `max_size` bytes, or NumPy's limits."""
        itemsize = self.dtype.itemsize
        check_size(self.size * itemsize if self.shape else 0, max_size)
        if math.prod(filter(None, self.shape)) * itemsize >= 1 << 63:
            raise make_corruption_error("no array has its shape")

    def create_output(self, size: int, fill: Callable[[np.ndarray], object]) -> Any:
        """Allocate bytes or an array of `size` items, which `fill` writes as unsigned integers."""
        if self.output_type == "bytes":
            return create_bytes(size, fill)
        dtype = self.dtype
        items = np.empty(size, f"u{dtype.itemsize}")
        fill(items)
        if not dtype.isnative:
            items.byteswap(inplace=True)
        return items.view(dtype).reshape(self.shape)


class Block(NamedTuple):
    """A run of `size` items, whose CRC-32 is `checksum` unless they are stored uncoded."""

    method: Method
    size: int
    checksum: int
    table: Buffer
    payload: Buffer

    @classmethod
    def from_bytes(cls, body: Buffer, itemsize: int) -> Block:
        """Parse the body of a frame."""
        fields = FieldReader(body)
        method = _read_method(fields, Method.VECTOR_ANS)
        if method == Method.NONE:
            size, extra_bytes = divmod(len(fields.remaining), itemsize)
            if extra_bytes or not size:
                raise make_corruption_error("a stored block is empty or ends inside an item")
            return cls(method, size, 0, b"", fields.remaining)
        size, checksum = fields.read_varint(), int.from_bytes(fields.read_bytes(4), "little")
        if not size:
            raise make_corruption_error("a block is empty")
        table = fields.read_bytes(fields.read_varint())
        return cls(method, size, checksum, table, fields.remaining)


def make_block_frame(method: Method, items: np.ndarray, payload: Body, table: bytes = b"") -> Frame:
    """Serialize a coded block of `items`."""
    checksum = compute_crc32(items).to_bytes(4, "little")
    prefix = encode_varints(method, len(items)) + checksum + encode_varints(len(table))
    return Frame.from_parts(prefix + table, *payload)


def get_block_slices(sizes: Iterable[int]) -> list[slice]:
    """Return consecutive slices of these sizes."""
    slices, start = [], 0
    for size in sizes:
        slices.append(slice(start, start := start + size))
    return slices
