"""The ANS payload of one block. The tables that the kernels index are built here."""

from typing import NamedTuple

import numpy as np

from .._core.validation import as_readonly_view
from .._kernels.coding import ans, decoders, range_coder, vector_ans
from .._kernels.coding.bitstreams import PADDING
from .._kernels.coding.frequencies import PRECISION, SLOT_COUNT, cumulate_frequencies
from ._container.frames import Body, Buffer, FieldReader, make_corruption_error
from ._payloads import COST_PER_BIT, choose_table_bits, pad_buffer
from ._symbol_counts import flatten_native

_STATE_ITEMS = 2 * vector_ans.STATE_COUNT
"""The last bytes of a block, which the SIMD coder stores in the spare bits of its first states."""


def compute_slot_starts(weights: np.ndarray) -> np.ndarray | None:
    """Return each outcome's first slot and then their end, or None for invalid `weights`."""
    starts = np.empty(len(weights) + 1, np.uint64)
    weights = as_readonly_view(flatten_native(weights.astype(np.float64, copy=False)))
    return starts if cumulate_frequencies(weights, starts) else None


def compute_ans_costs(sizes: np.ndarray, slot_count: int = SLOT_COUNT) -> np.ndarray:
    """Return between 1 and 1.39 times log₂(slot_count / size), identically on every machine.

    The bits of a float are a piecewise linear logarithm, which never exceeds the exact one.
    """
    bits = sizes.astype(np.float64).view(np.int64)
    return (((1022 + slot_count.bit_length() << 52) - bits) >> 36) + 1


def encode_ans_payload(
    starts: np.ndarray, sizes: np.ndarray, codes: np.ndarray | None, cost: int
) -> Body:
    """Encode `codes`, or with None one symbol for each element of `starts` and `sizes`."""
    capacity = (cost + cost // 1024) // (8 * COST_PER_BIT) + 8 * ans.STATE_COUNT + 2 * PADDING
    out = np.empty(capacity, np.uint8)
    return [out[ans.encode_intervals(codes, starts, sizes, out) :]]


class Stream(NamedTuple):
    """A padded payload of ANS or of the range coder, and the decoder's state in it."""

    data: np.ndarray
    cursor: np.ndarray

    @classmethod
    def from_ans_payload(cls, payload: Buffer) -> Stream:
        """Start decoding the payload of a block."""
        fields = FieldReader(payload)
        states = np.frombuffer(fields.read_bytes(8 * ans.STATE_COUNT), ">u8").tolist()
        if min(states) < ans.MIN_STATE:
            raise make_corruption_error("a block starts in an impossible state")
        return cls(pad_buffer(fields.remaining), np.array([*states, 0], np.uint64))

    @classmethod
    def from_range_payload(cls, payload: Buffer) -> Stream:
        """Start decoding the payload of a short message."""
        data = pad_buffer(payload)
        cursor = [int.from_bytes(data[:8].tobytes()), range_coder.INITIAL_WIDTH, 0, 0, 8]
        return cls(data, np.array(cursor, np.uint64))

    def is_exhausted(self) -> bool:
        """Return whether the payload ends exactly as the encoder would have ended it."""
        *states, position = self.cursor.tolist()
        unread_count: int = len(self.data) - PADDING - position
        if not states[2]:  # the range coder reads seven bytes ahead
            return unread_count == -7 and states[0] < range_coder.MIN_WIDTH
        return unread_count == 0 and states == [ans.MIN_STATE] * ans.STATE_COUNT


class StaticDecoder:
    """Decodes streams under one distribution, to `values`. A range coder's must be the indices."""

    def __init__(self, starts: np.ndarray, values: np.ndarray) -> None:
        bits = choose_table_bits(len(values), 12)
        self._starts, self._values = starts, values
        self._table = starts, np.empty((1 << bits) + 1, np.uint32), PRECISION - bits
        decoders.build_buckets(*self._table)

    def decode_stream(self, stream: Stream, out: np.ndarray) -> bool:
        """Fill `out`, and return whether every slot belonged to a symbol."""
        if stream.cursor[2]:
            return decoders.decode_static_ans(*stream, self._table, self._values, out)
        reciprocals = (2.0**63 / (self._starts[1:] - self._starts[:-1]).view("i8")).astype("u8")
        return decoders.decode_static_range(*stream, self._table, reciprocals, out)

    def decode_payload(self, payload: Buffer, out: np.ndarray) -> bool:
        """Fill `out`, and return whether the ANS `payload` held exactly those items."""
        stream = Stream.from_ans_payload(payload)
        return self.decode_stream(stream, out) and stream.is_exhausted()


class VectorAnsTable:
    """The frequencies of the SIMD coder for distinct bytes, whose weights are `roots` squared."""

    def __init__(self, values: np.ndarray, roots: np.ndarray) -> None:
        order = roots.argsort(kind="stable")
        self._entries, self._owners = np.zeros(256, "u4"), np.empty(vector_ans.SLOT_COUNT, "u1")
        vector_ans.build_tables(values[order], roots[order], self._entries, self._owners)
        self.frequencies = self._entries >> 16

    def encode_payload(self, items: np.ndarray, cost: int) -> Body:
        """Encode bytes whose costs sum to at most `cost`."""
        grouped_count = (len(items) - _STATE_ITEMS) & -vector_ans.STATE_COUNT
        states = items[-_STATE_ITEMS:].view("<u2").astype(np.uint32) + vector_ans.MIN_STATE
        # With so few spare bits in a state, rounding can add up to one bit to an item.
        capacity = (cost // COST_PER_BIT + len(items)) // 16 + 2 * vector_ans.STATE_COUNT
        words = np.empty(capacity, np.uint16)
        start = vector_ans.encode_groups(items[:grouped_count], self._entries, states, words)
        return states.tobytes(), items[grouped_count:-_STATE_ITEMS], words[start:].view(np.uint8)

    def decode_payload(self, payload: Buffer, out: np.ndarray) -> bool:
        """Fill `out`, and return whether `payload` held exactly those items."""
        fields = FieldReader(payload)
        states = np.frombuffer(fields.read_bytes(4 * vector_ans.STATE_COUNT), "<u4").copy()
        ungrouped = fields.read_bytes(len(out) % vector_ans.STATE_COUNT)
        grouped_count = len(out) - _STATE_ITEMS - len(ungrouped)
        if grouped_count < 0 or len(fields.remaining) % 2 or min(states.tolist()) < 1 << 16:
            return False
        words = pad_buffer(fields.remaining, 2 * vector_ans.STATE_COUNT + 2).view(np.uint16)
        word_count = vector_ans.decode_groups(
            words, self._entries, self._owners, states, out[:grouped_count]
        )
        out[grouped_count:-_STATE_ITEMS] = ungrouped
        out[-_STATE_ITEMS:] = states.astype("<u2").view(np.uint8)
        return 2 * word_count == len(fields.remaining) and set((states >> 16).tolist()) == {1}
