"""Describe tensors of any layout to the kernel, and choose its tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import triton.language as tl

from .tiles import ALIGNMENT

type Strides = tuple[int, ...]


class Tuning(NamedTuple):
    """The elements and warps of a program, and the depth of its load pipeline."""

    tile_size: int
    warp_count: int
    stage_count: int


@dataclass(frozen=True, eq=False)
class Plan:
    """The compile-time constants of the kernel. Triton 3.6 needs each to be a `constexpr`."""

    row_count: tl.constexpr
    block_size: tl.constexpr
    max_block_count: tl.constexpr
    index_block_size: tl.constexpr
    warp_count: tl.constexpr
    stage_count: tl.constexpr
    spans_outer_rows: tl.constexpr
    """Whether a tile holds rows of several outer indices, because the inner dimension is short."""

    realign: tl.constexpr
    stat_count: tl.constexpr
    needs_stats: tl.constexpr
    has_wide_logits: tl.constexpr
    has_softcap: tl.constexpr
    has_temperature_tensor: tl.constexpr
    has_class_indices: tl.constexpr
    has_dense_targets: tl.constexpr
    with_entropy: tl.constexpr

    def count_programs(self, outer_count: int, inner_count: int) -> int:
        """Return the size of the launch grid."""
        if self.spans_outer_rows.value:
            outer_count, inner_count = 1, outer_count * inner_count
        return outer_count * -(-inner_count // self.row_count.value)


def _round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def merge_row_dimensions(
    row_shape: tuple[int, ...], strides: Sequence[Strides]
) -> tuple[tuple[int, int], tuple[Strides, ...]] | None:
    """Merge `row_shape` into two dimensions, or return None if the strides do not allow that.

    Each operand's strides end with that of its columns. The result has the two sizes, and three
    strides for each operand.
    """
    sizes: list[int] = []
    axes: list[int] = []
    for axis, size in enumerate(row_shape):
        if size == 1:
            continue
        if axes and all(own[axes[-1]] == own[axis] * size for own in strides):
            sizes[-1], axes[-1] = sizes[-1] * size, axis
        else:
            sizes.append(size)
            axes.append(axis)
    if len(axes) > 2:
        return None
    missing_count = 2 - len(axes)
    outer, inner = [1] * missing_count + sizes
    padding = (0,) * missing_count
    return (outer, inner), tuple((*padding, *(own[a] for a in axes), own[-1]) for own in strides)


def can_realign(class_count: int, strides: Sequence[Strides]) -> bool:
    """Return whether rows are unaligned, but by the same amount in every operand."""
    residues = {(outer % ALIGNMENT.value, inner % ALIGNMENT.value) for outer, inner, _ in strides}
    is_aligned = not any(value % 16 for own in strides for value in (class_count, *own[:2]))
    return len(residues) == 1 and all(own[2] == 1 for own in strides) and not is_aligned


def make_plan(
    tuning: Tuning,
    shape: tuple[int, int, int],
    *,
    min_block_size: int,
    is_column_major: bool,
    is_realignable: bool,
    **options: int,
) -> Plan:
    """Choose the tile for a `shape` of outer rows, inner rows and classes."""
    outer_count, inner_count, class_count = shape
    block_size = max(_round_up_to_power_of_two(class_count), min_block_size)
    if is_column_major:  # many rows coalesce the loads, but KL keeps statistics of each block
        block_size = min(
            block_size, max(32, _round_up_to_power_of_two(math.isqrt(8 * class_count)))
        )
    if block_size < tuning.tile_size:  # each of several rows takes registers for its scalars
        tuning = Tuning(max(block_size, 1024), 4, 1)
    block_size = min(block_size, tuning.tile_size)
    row_count = tuning.tile_size // block_size
    realign = is_realignable and row_count == 1 and class_count > block_size
    block_count = -(-(class_count + realign * (ALIGNMENT.value - 1)) // block_size)
    fields = {
        "row_count": row_count,
        "block_size": block_size,
        "max_block_count": _round_up_to_power_of_two(block_count),
        "index_block_size": max(32 * tuning.warp_count // row_count, 1),
        "warp_count": tuning.warp_count,
        "stage_count": tuning.stage_count if block_count > 2 else 1,
        "spans_outer_rows": outer_count > 1 and inner_count < row_count,
        "realign": realign,
        **options,
    }
    return Plan(**{name: tl.constexpr(value) for name, value in fields.items()})
