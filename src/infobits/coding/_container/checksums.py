"""The CRC-32 of zlib, about ten times as fast on CPUs with carry-less multiplication."""

import zlib
from typing import Any

import numpy as np

from ..._kernels.coding.crc32 import FOLD_BYTES, HAS_CARRYLESS_MULTIPLY, fold_crc32

_MIN_FOLDED_BYTES = 1 << 12


def compute_crc32(data: Any, initial: int = 0) -> int:
    """Return `zlib.crc32(data, initial)` for a contiguous buffer."""
    view = memoryview(data)
    if view.nbytes < _MIN_FOLDED_BYTES or not HAS_CARRYLESS_MULTIPLY:
        return zlib.crc32(view, initial)
    return fold_crc32(np.frombuffer(view.toreadonly(), "u1"), initial, np.empty(FOLD_BYTES, "u1"))
