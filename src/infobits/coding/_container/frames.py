"""The outer layer of the stored format (docs/format.md): a signature, then checksummed frames."""

import io
import itertools
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..._core.threads import map_parallel
from .checksums import compute_crc32

MAGIC = b"\x89IBZ"
LATEST_VERSION = 2
MAX_BODY_SIZE = (1 << 26) + 1
SHORT_MESSAGE_MARKER = 0xE0
"""A first byte of at least this value starts a short message, which has no frames."""

_LAST_FRAME_FLAG = 1 << 31
_FIELDS = struct.Struct("<II")
_BATCH_BYTES = 1 << 23
_BATCH_FRAMES = 64

type Buffer = Any
"""Bytes, a memoryview of bytes or a flat array of uint8."""

type Body = Sequence[Buffer]
"""The parts of a frame's body. They are joined only in the output, which saves a copy."""

type Read = Callable[[int], Buffer]
"""Returns the requested number of bytes, or fewer at the end of the data."""


def make_corruption_error(detail: str) -> ValueError:
    """Build the error for data that violates the format."""
    return ValueError(f"the data has been altered or is corrupt: {detail}")


def as_byte_view(data: Buffer) -> memoryview:
    """Return the bytes of `data`, without a copy if they are contiguous."""
    try:
        view = memoryview(data)
    except TypeError:
        remedy = "; read the file in binary mode" if isinstance(data, str | io.IOBase) else ""
        raise TypeError(f"data must be bytes, not {type(data).__name__}{remedy}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def make_reader(data: Buffer) -> Read:
    """Return a function that reads consecutive views of `data`."""
    remaining = as_byte_view(data)

    def read_bytes(size: int) -> memoryview:
        nonlocal remaining
        chunk, remaining = remaining[:size], remaining[size:]
        return chunk

    return read_bytes


def encode_varints(*numbers: int) -> bytes:
    """Encode non-negative integers as unsigned LEB128."""
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


class FieldReader:
    """Consumes the fields of a body from its start."""

    def __init__(self, body: Buffer) -> None:
        self.remaining = memoryview(body)

    def read_bytes(self, size: int) -> memoryview:
        """Consume exactly `size` bytes."""
        if size > len(self.remaining):
            raise make_corruption_error("a field extends past the end of its frame")
        field, self.remaining = self.remaining[:size], self.remaining[size:]
        return field

    def read_varint(self) -> int:
        """Consume the shortest LEB128 encoding of an integer below 2^64."""
        number = 0
        for k, byte in enumerate(self.remaining[:10]):
            number |= (byte & 127) << 7 * k
            if byte < 128:
                if number >> 64 or (k and not byte):
                    break
                self.remaining = self.remaining[k + 1 :]
                return number
        raise make_corruption_error("a varint is malformed")


class Frame(NamedTuple):
    """A body to be written, with its size and its CRC-32."""

    body: Body
    size: int
    checksum: int

    @classmethod
    def from_parts(cls, *body: Buffer) -> Frame:
        """Compute the checksum, which is fastest in the thread that has just written `body`."""
        checksum = 0
        for part in body:
            checksum = compute_crc32(part, checksum)
        return cls(body, sum(map(len, body)), checksum)


def write_frames(version: int, header: bytes, blocks: Iterable[Frame]) -> Iterator[Buffer]:
    """Yield the chunks of the stored form of `header` and the `blocks` that follow it."""
    signature = MAGIC + bytes([version])
    chained_crc = zlib.crc32(signature)
    yield signature
    frames: Iterable[Any] = itertools.chain([Frame.from_parts(header)], blocks, [None])
    for frame, following in itertools.pairwise(frames):
        fields = _FIELDS.pack(frame.size | _LAST_FRAME_FLAG * (following is None), frame.checksum)
        chained_crc = zlib.crc32(fields, chained_crc)
        yield fields + chained_crc.to_bytes(4, "little")
        yield from frame.body


def _read_exactly(read: Read, size: int) -> Buffer:
    chunk = read(size)
    if len(chunk) < size:
        raise ValueError("the data is truncated: it ends before its last frame does")
    return chunk


def _read_signature(read: Read) -> bytes:
    magic = bytes(read(len(MAGIC)))
    if not magic:
        raise ValueError("the data is empty: it is truncated, or not in the infobits format")
    if not MAGIC.startswith(magic):
        hint = "; if ans_encode wrote it, read it with ans_decode"
        raise ValueError(
            "the data is not in the infobits format: its magic number is foreign"
            + hint * (magic[0] >= SHORT_MESSAGE_MARKER)
        )
    version = _read_exactly(read, 1)[0]
    if version > LATEST_VERSION:
        raise ValueError(
            f"the data is in a newer version of the format ({version}) than this release reads "
            f"({LATEST_VERSION}); upgrade infobits"
        )
    if not version:
        raise make_corruption_error("there is no version 0")
    return magic + bytes([version])


def read_frames(read: Read) -> Iterator[list[Buffer]]:
    """Yield verified bodies in batches of bounded size. The first batch is the header alone."""
    chained_crc = zlib.crc32(_read_signature(read))
    frame_index, is_last = 0, False
    while not is_last:
        bodies: list[Buffer] = []
        checksums, batch_bytes, max_frames = [], 0, _BATCH_FRAMES if frame_index else 1
        while not is_last and batch_bytes < _BATCH_BYTES and len(bodies) < max_frames:
            prefix = _read_exactly(read, _FIELDS.size + 4)
            chained_crc = zlib.crc32(prefix[: _FIELDS.size], chained_crc)
            size, checksum = _FIELDS.unpack_from(prefix)
            size, is_last = size & ~_LAST_FRAME_FLAG, size >= _LAST_FRAME_FLAG
            stored_crc = int.from_bytes(prefix[_FIELDS.size :], "little")
            if chained_crc != stored_crc or size > MAX_BODY_SIZE:
                index = frame_index + len(bodies)
                raise make_corruption_error(f"frame {index} is damaged or out of order")
            bodies.append(_read_exactly(read, size))
            checksums.append(checksum)
            batch_bytes += size
        actual_checksums = map_parallel(compute_crc32, bodies, batch_bytes // 256)  # from 4 MB
        for actual, expected in zip(actual_checksums, checksums, strict=True):
            if actual != expected:
                raise make_corruption_error(f"frame {frame_index} fails its checksum")
            frame_index += 1
        if is_last and len(read(1)):
            raise make_corruption_error("other bytes follow its last frame")
        yield bodies
