"""Large `bytes` objects that several threads write in place."""

import ctypes
import io
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..._core.threads import map_parallel

_MIN_PARALLEL_BYTES = 1 << 21

# Unlike bytes(size), this does not spend a single-threaded pass on zeroing the memory.
_allocate_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)


def create_bytes(size: int, fill: Callable[[np.ndarray], object]) -> bytes:
    """Return `size` bytes, every one of which `fill` must write through a uint8 array."""
    # BytesIO exposes its bytes object for writing, and then returns it without a copy.
    buffer = io.BytesIO(_allocate_bytes(None, size))
    fill(np.frombuffer(buffer.getbuffer(), np.uint8))
    return buffer.getvalue()


def join_chunks(chunks: Iterable[Any]) -> bytes:
    """Return `b"".join(chunks)`, copying in parallel where that is faster."""
    chunks = list(chunks)
    offsets = list(itertools.accumulate(map(len, chunks), initial=0))
    if offsets[-1] < _MIN_PARALLEL_BYTES:
        return b"".join(chunks)

    def fill_output(out: np.ndarray) -> None:
        def copy_chunk(index: int) -> None:
            out[offsets[index] : offsets[index + 1]] = np.frombuffer(chunks[index], np.uint8)

        map_parallel(copy_chunk, range(len(chunks)))

    return create_bytes(offsets[-1], fill_output)
