"""Vector loads and stores on arrays of any real dtype and any strides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .control_flow import MutableVariables, emit_branches, emit_if_else, emit_range
from .values import (
    F32,
    F64,
    HAS_FLOAT16_CONVERSION,
    I16,
    I32,
    LANES,
    Value,
    call_function,
    minimum,
    where,
)

DOUBLE_DOUBLE = np.dtype(np.complex128)
"""Pairs of float64 whose sum is the value. Complex input never reaches a kernel."""

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""The upper half of a float32, which NumPy has no dtype for."""

type Index = Sequence[Value | int]


class Number(NamedTuple):
    """A number as its nearest float64 and, if its dtype has more precision, the remainder."""

    high: Value
    low: Value | None = None


def _widen_half(raw: Value) -> Value:
    if HAS_FLOAT16_CONVERSION:
        return raw.cast("bitcast", ir.HalfType()).cast("fpext", F32)
    word = raw.cast("zext", I32)
    magnitude = (word & 0x7FFF) << 13
    normal = (
        magnitude + where(magnitude >= 0x1F << 23, magnitude.make_constant(224 << 23), 112 << 23)
    ).as_float()
    subnormal = (magnitude + (113 << 23)).as_float() - 2.0**-14
    return (
        where(magnitude < 1 << 23, subnormal, normal).as_bits() | (word & 0x8000) << 16
    ).as_float()


def _round_to_nearest_even(word: Value, bits: int) -> Value:
    """Drop the lowest `bits`, rounding to the nearest and ties to even."""
    return (word + ((1 << bits - 1) - 1) + (word >> bits & 1)) >> bits


def _narrow_to_half(x: Value) -> Value:
    if HAS_FLOAT16_CONVERSION:
        return x.cast("fptrunc", ir.HalfType()).cast("bitcast", I16)
    magnitude = abs(x)
    normal = _round_to_nearest_even(minimum(magnitude, 65536.0).as_bits() - (112 << 23), 13)
    subnormal = (magnitude + 0.5).as_bits() - (126 << 23)
    word = where(magnitude < 2.0**-14, subnormal, where(x.equals(x), normal, 0x7E00))
    return (word | x.as_bits() >> 16 & 0x8000).cast("trunc", I16)


def _encode_floats(x: Value, dtype: np.dtype) -> Value:
    if dtype.itemsize > 2:
        return x.to_precision(F64 if dtype.itemsize == 8 else F32).as_bits()
    x = x.to_precision(F32)
    if dtype == BFLOAT16:
        word = where(x.equals(x), _round_to_nearest_even(x.as_bits(), 16), 0x7FC0)
        return word.cast("trunc", I16)
    return _narrow_to_half(x)


def _decode_words(raw: Value, dtype: np.dtype) -> Number:
    if dtype == BFLOAT16:
        return Number((raw.cast("zext", I32) << 16).as_float().to_precision(F64))
    if dtype.kind == "f":
        if dtype.itemsize == 8:
            return Number(raw.as_float())
        return Number(
            (raw.as_float() if dtype.itemsize == 4 else _widen_half(raw)).cast("fpext", F64)
        )
    if dtype.itemsize < 8:
        return Number(raw.cast("sitofp" if dtype.kind == "i" else "uitofp", F64))
    # Each half goes into the low bits of a power of two: only AVX-512 converts 64-bit integers.
    sign = 1 << 31 if dtype.kind == "i" else 0
    upper = ((raw >> 32 & 0xFFFFFFFF) ^ (0x453 << 52 | sign)).as_float() - (2.0**84 + (sign << 32))
    lower = (raw & 0xFFFFFFFF | 0x433 << 52).as_float() - 2.0**52
    high = upper + lower
    return Number(high, lower - (high - upper))


def _make_lane_mask(count: Value, lanes: int, is_wide: bool = False) -> Value:
    """Return whether each lane is among the first `count`, for 64-bit lanes if `is_wide`."""
    lane_count = count if is_wide else minimum(count, lanes).cast("trunc", I32)
    return lane_count > lane_count.make_lane_indices(lanes)


class Array:
    """An array argument of a traced kernel. An axis of length 1 broadcasts."""

    def __init__(
        self, data: Any, shape: list[Value], strides: list[Value], dtype: np.dtype
    ) -> None:
        self._data, self.shape, self.strides, self.dtype = data, shape, strides, dtype
        self._builder = shape[0].builder
        self._word = ir.IntType(8 * min(dtype.itemsize, 8))

    def _compute_offset(self, index: Index) -> Value:
        first, *rest = (stride * i for stride, i in zip(self.strides, index, strict=True))
        return sum(rest, first)

    def _get_pointer(self, offset: Value, value_type: Any) -> Any:
        return self._builder.bitcast(
            self._builder.gep(self._data, [offset.ir]), value_type.as_pointer()
        )

    def _read_bytes(self, offset: Value, value_type: Any) -> Value:
        return offset.wrap_instruction(
            self._builder.load(self._get_pointer(offset, value_type), align=1)
        )

    def _write_bytes(self, offset: Value, value: Value) -> None:
        self._builder.store(value.ir, self._get_pointer(offset, value.ir.type), align=1)

    def is_contiguous(self, axis: int) -> Value:
        """Return whether adjacent elements along `axis` are adjacent in memory."""
        return self.strides[axis].equals(self._word.width // 8)

    def prefetch_line(self, index: Index, distance: Value | int) -> None:
        """Prefetch the address `distance` bytes past `index`, which need not be valid."""
        address = self._get_pointer(self._compute_offset(index) + distance, ir.IntType(8))
        options = [I32(0), I32(3), I32(1)]  # for reading, into every level of the data cache
        call_function(self._builder, "llvm.prefetch.p0", ir.VoidType(), [address, *options])

    def load_contiguous(self, index: Index) -> Number:
        """Load a full vector of adjacent elements."""
        words = self._read_bytes(self._compute_offset(index), ir.VectorType(self._word, LANES))
        return _decode_words(words, self.dtype)

    def _gather_words(self, offsets: Sequence[Value]) -> Value:
        words = offsets[0].wrap_instruction(self._word(0)).splat(len(offsets))
        for lane, offset in enumerate(offsets):
            words = words.replace_lane(lane, self._read_bytes(offset, self._word))
        return words

    def _call_masked_intrinsic(self, offset: Value, mask: Value, words: Value, store: bool) -> Any:
        """Store `words`, or load over them, in the lanes of `mask`."""
        address = [self._get_pointer(offset, words.ir.type), I32(1), mask.ir]
        arguments = [words.ir, *address] if store else [*address, words.ir]
        return_type = ir.VoidType() if store else words.ir.type
        name = f"llvm.masked.{'store' if store else 'load'}.v{words.lanes}{self._word}.p0"
        return call_function(self._builder, name, return_type, arguments)

    def _load_words(
        self, offset: Value, axis: int, count: Value, lanes: int, is_full: bool
    ) -> Value:
        stride, zeros = self.strides[axis], offset.wrap_instruction(self._word(0)).splat(lanes)

        def load_contiguous() -> Value:
            return self._read_bytes(offset, zeros.ir.type)

        def load_strided() -> Value:
            return emit_if_else(
                stride != 0,
                lambda: self._gather_words([offset + stride * lane for lane in range(lanes)]),
                lambda: self._read_bytes(offset, self._word).splat(lanes),
            )

        def load_masked() -> Value:
            mask = _make_lane_mask(count, lanes, self._word.width == 64)
            return Value(mask.builder, self._call_masked_intrinsic(offset, mask, zeros, False))

        def load_lane_by_lane() -> Value:
            words = MutableVariables([zeros])
            for lane in emit_range(0, count):
                word = self._read_bytes(offset + stride * lane, self._word)
                words.set([words.get()[0].replace_lane(lane, word)])
            return words.get()[0]

        if is_full:
            return load_contiguous()
        return emit_if_else(
            count >= lanes,
            lambda: emit_if_else(self.is_contiguous(axis), load_contiguous, load_strided),
            lambda: emit_if_else(self.is_contiguous(axis), load_masked, load_lane_by_lane),
        )

    def load_number(
        self, index: Index, axis: int, count: Value, lanes: int = LANES, is_full: bool = False
    ) -> Number:
        """Load the vector that starts at `index` and runs along `axis`, with zeros after `count`.

        `is_full` asserts that it is contiguous and that `count` is at least `lanes`.
        """
        offset = self._compute_offset(index)
        words = self._load_words(offset, axis, count, lanes, is_full)
        if self.dtype == DOUBLE_DOUBLE:
            low_words = self._load_words(offset + 8, axis, count, lanes, is_full)
            return Number(words.as_float(), low_words.as_float())
        return _decode_words(words, self.dtype)

    def load_vector(
        self, index: Index, axis: int, count: Value, fill: Value, is_full: bool = False
    ) -> Value:
        """Load as `load_number` does, but with the lanes, precision and padding of `fill`."""
        number = self.load_number(index, axis, count, fill.lanes, is_full)
        vector = number.high.to_precision(fill.element)
        return vector if is_full else where(_make_lane_mask(count, fill.lanes), vector, fill)

    def load_items(self, indices: Sequence[Index]) -> Value:
        """Gather a float64 vector of arbitrary elements."""
        words = self._gather_words([self._compute_offset(index) for index in indices])
        return _decode_words(words, self.dtype).high

    def load_item(self, index: Index) -> Value:
        """Load one element as a float64."""
        word = self._read_bytes(self._compute_offset(index), self._word)
        return _decode_words(word, self.dtype).high

    def store_item(self, index: Index, value: Value) -> None:
        """Store one element."""
        self._write_bytes(self._compute_offset(index), value)

    def store_vector(
        self, index: Index, axis: int, count: Value, vector: Value, is_full: bool = False
    ) -> None:
        """Store the first `count` lanes from `index` on, along `axis`, without conversion."""
        offset, words = self._compute_offset(index), vector.cast("bitcast", self._word)
        if is_full:
            self._write_bytes(offset, words)
            return
        with emit_branches(self.is_contiguous(axis)) as (if_contiguous, if_strided):
            with if_contiguous, emit_branches(count >= words.lanes) as (if_full, if_partial):
                with if_full:
                    self._write_bytes(offset, words)
                with if_partial:
                    mask = _make_lane_mask(count, words.lanes)
                    self._call_masked_intrinsic(offset, mask, words, True)
            with if_strided:
                for lane in emit_range(0, minimum(count, words.lanes)):
                    self._write_bytes(offset + self.strides[axis] * lane, words.get_lane(lane))

    def store_rounded(
        self, index: Index, axis: int, count: Value, vector: Value, is_full: bool = False
    ) -> None:
        """Store floats as `store_vector` does, after rounding them to the array's dtype."""
        self.store_vector(index, axis, count, _encode_floats(vector, self.dtype), is_full)
