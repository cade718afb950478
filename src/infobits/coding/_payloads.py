"""What the coders of block payloads have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.coding.bitstreams import PADDING
from ._container.frames import Body, Buffer

COST_PER_BIT = 1 << 16
"""A cost is an upper bound on a symbol's part of a payload, in units of 1/`COST_PER_BIT` bits."""

type BlockDecoder = Callable[[Buffer, np.ndarray], bool]
"""Fills an array from a payload, and returns whether the payload held exactly those items."""


class BlockCoder(NamedTuple):
    """The cost of each code, and `encode_payload(codes, cost)` for codes of at most that cost."""

    costs: np.ndarray
    encode_payload: Callable[[np.ndarray, int], Body]


def pad_buffer(data: Buffer, padding: int = PADDING) -> np.ndarray:
    """Copy `data` into a read-only array of bytes that ends with `padding` zeros."""
    return np.frombuffer(b"".join([data, bytes(padding)]), np.uint8)


def choose_table_bits(symbol_count: int, smallest: int) -> int:
    """Return log₂ of a decoding table's size, trading rare slow lookups against cache misses."""
    min_bits = (symbol_count - 1).bit_length()
    return min(max(min_bits + 4, smallest), max(min_bits + 1, 17), 22)
