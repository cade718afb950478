"""Loads and stores of tiles: `plan.row_count` rows by `plan.block_size` columns.

An operand is a tuple of a pointer and three strides: two for the rows, and one for the columns.
Whatever is known about each row is a column of shape (`plan.row_count`, 1).

Rows whose length is not a multiple of 16 bytes start at unaligned addresses, which rules out vector
instructions. With `plan.realign`, the blocks of a row therefore start `shift` columns early.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from .elementary import INF, compute_tanh

ALIGNMENT = tl.constexpr(8)


class Rows(NamedTuple):
    """The rows of one program, and the settings of the loss."""

    outer: Any
    inner: Any
    exists: Any
    is_active: Any
    """False for rows that are absent, masked or ignored, which are never read."""

    target: Any
    class_count: Any
    shift: Any
    block_count: Any
    inverse_temperature: Any
    exponent_scale: Any
    """log2(e) / temperature."""

    softcap: Any
    inverse_softcap: Any


class Logits(NamedTuple):
    """A tile of logits, padded with -inf."""

    value: Any
    """After soft-capping."""

    raw: Any
    complement: Any
    """1 − |tanh(raw / softcap)|, or 1 without a softcap."""


@triton.jit
def get_row_offset(operand, outer, inner):
    """Return the offset of each row's first element."""
    return outer * operand[1] + inner * operand[2]


@triton.jit
def locate_columns(rows, operand, columns):
    """Return pointers to `columns` of each row."""
    offset = get_row_offset(operand, rows.outer, rows.inner)
    return operand[0] + offset + columns.to(tl.int64) * operand[3]


@triton.jit
def load_column(rows, operand, column):
    """Load one element of each active row, as float32."""
    pointers = locate_columns(rows, operand, tl.zeros_like(rows.inner) + column)
    return tl.load(pointers, rows.is_active, 0).to(tl.float32)


@triton.jit
def store_column(rows, operand, column, values):
    """Store one element of each row: `values`, or 0 if the row is not active."""
    pointers = locate_columns(rows, operand, tl.zeros_like(rows.inner) + column)
    tl.store(pointers, tl.where(rows.is_active, values, 0.0), rows.exists)


@triton.jit
def get_columns(rows, block, plan: tl.constexpr):
    """Return the class index of each column of a block, and whether it lies within the row."""
    columns = block * plan.block_size + tl.arange(0, plan.block_size)[None, :]
    if plan.realign:
        columns -= rows.shift
        is_inside = columns.to(tl.uint32) < rows.class_count.to(tl.uint32)
    else:
        is_inside = columns < rows.class_count
    return columns, is_inside


@triton.jit
def _locate_block(rows, operand, block, plan: tl.constexpr):
    positions = block * plan.block_size + tl.arange(0, plan.block_size)[None, :]
    if plan.realign:
        offset = get_row_offset(operand, rows.outer, rows.inner) // ALIGNMENT * ALIGNMENT
        pointers = operand[0] + offset + positions
    else:
        pointers = locate_columns(rows, operand, positions)
    return pointers, positions


@triton.jit
def load_block(rows, operand, block, padding: tl.constexpr, plan: tl.constexpr):
    """Load a block of the active rows, as float32."""
    pointers, positions = _locate_block(rows, operand, block, plan)
    _, is_inside = get_columns(rows, block, plan)
    if plan.realign:
        # Whole aligned vectors are read, which cannot cross a page boundary.
        stop = (rows.class_count + rows.shift + (ALIGNMENT - 1)) // ALIGNMENT * ALIGNMENT
        values = tl.load(pointers, (positions < stop) & rows.is_active, padding).to(tl.float32)
        if (block == 0) | (block == rows.block_count - 1):
            values = tl.where(is_inside, values, padding)
    else:
        values = tl.load(pointers, is_inside & rows.is_active, padding).to(tl.float32)
    return values


@triton.jit
def store_block(rows, operand, block, values, plan: tl.constexpr):
    """Store a block of each row: `values`, or zeros if the row is not active."""
    pointers, _ = _locate_block(rows, operand, block, plan)
    _, is_inside = get_columns(rows, block, plan)
    rounded = tl.where(rows.is_active, values, 0.0).to(operand[0].dtype.element_ty)
    if plan.realign:
        if (block == 0) | (block == rows.block_count - 1):
            tl.store(pointers, rounded, is_inside)
        else:
            tl.store(pointers, rounded)
    else:
        tl.store(pointers, rounded, is_inside & rows.exists)


@triton.jit
def apply_softcap(rows, raw, plan: tl.constexpr):
    """Return `raw` as `Logits`. Infinite logits stay infinite."""
    if plan.has_softcap:
        tanh, complement = compute_tanh(raw * rows.inverse_softcap)
        logits = Logits(tl.where(tl.abs(raw) == INF, raw, tanh * rows.softcap), raw, complement)
    else:
        logits = Logits(raw, raw, tl.full(raw.shape, 1.0, tl.float32))
    return logits


@triton.jit
def get_softcap_derivative(logits):
    """Return the derivative of the capped logits by the raw ones, 1 − tanh²."""
    return logits.complement * (2.0 - logits.complement)


@triton.jit
def load_logits(rows, operand, block, plan: tl.constexpr):
    """Load a block of the active rows, as `Logits`."""
    return apply_softcap(rows, load_block(rows, operand, block, -INF, plan), plan)
