"""The logits of k listed classes, and the logsumexp of all others.

Subtracting the listed classes from the total would cancel, so they are left out of the sum. The
inputs are the logits, the class indices, and a zeroed bitmap in which each row marks its indices.
The parameter is k.
"""

import triton
import triton.language as tl

from .elementary import INF, max_rows
from .softmax import (
    Normalizer,
    add_block,
    compute_probabilities,
    get_finite_maximum,
    get_normalizer,
    start_sums,
)
from .tiles import (
    apply_softcap,
    get_softcap_derivative,
    load_column,
    load_logits,
    locate_columns,
    store_block,
    store_column,
)

STAT_COUNT = 2


@triton.jit
def _load_listed(rows, inputs, start, index_count, plan: tl.constexpr):
    """Return a block of list positions, their class indices (-1 for padding) and `Logits`."""
    positions = start + tl.arange(0, plan.index_block_size)[None, :]
    indices = tl.load(
        locate_columns(rows, inputs[1], positions), rows.is_active & (positions < index_count), -1
    )
    indices = tl.where(indices < rows.class_count, indices, -1)
    raw = tl.load(locate_columns(rows, inputs[0], indices), indices >= 0, -INF).to(tl.float32)
    return positions, indices, apply_softcap(rows, raw, plan)


@triton.jit
def _load_bitmap(rows, bitmap, block, plan: tl.constexpr):
    """Return whether each column of a block is listed."""
    words = block * (plan.block_size // 32) + tl.arange(0, plan.block_size // 32)[None, :]
    is_inside = rows.is_active & (words * 32 < rows.class_count + rows.shift)
    bits = tl.load(locate_columns(rows, bitmap, words), is_inside, 0, cache_modifier=".cg")
    is_listed = (bits[:, :, None] & (1 << tl.arange(0, 32))[None, None, :]) != 0
    return tl.reshape(is_listed, [plan.row_count, plan.block_size])


@triton.jit
def compute_rows(rows, inputs, parameters, result, plan: tl.constexpr):
    """Store the k + 1 logits. Return each row's weight, and the statistics for backward."""
    index_count, sums = parameters[0], start_sums(plan)
    listed_maximum = sums.maximum
    for start in range(0, index_count, plan.index_block_size):
        _, indices, listed = _load_listed(rows, inputs, start, index_count, plan)
        listed_maximum = tl.maximum(listed_maximum, max_rows(listed.value))
        columns = (indices + rows.shift).to(tl.int32)
        bit = 1 << (columns & 31)
        previous = tl.atomic_or(
            locate_columns(rows, inputs[2], columns >> 5), bit, indices >= 0, sem="relaxed"
        )
        tl.device_assert(
            (indices < 0) | (previous & bit == 0), "p_indices must be unique within each row"
        )
    tl.debug_barrier()
    for block in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        values = load_logits(rows, inputs[0], block, plan).value
        sums = add_block(
            rows, sums, tl.where(_load_bitmap(rows, inputs[2], block, plan), -INF, values), False
        )

    maximum = tl.maximum(listed_maximum, sums.maximum)
    is_tail_empty = sums.below + sums.tie_count == 0.0
    log_sum = tl.where(is_tail_empty, 0.0, get_normalizer(sums).log_sum)
    store_column(
        rows, result, index_count, (sums.maximum - maximum) * rows.inverse_temperature + log_sum
    )
    for start in range(0, index_count, plan.index_block_size):
        positions, _, listed = _load_listed(rows, inputs, start, index_count, plan)
        scaled = tl.where(rows.is_active, (listed.value - maximum) * rows.inverse_temperature, 0.0)
        tl.store(
            locate_columns(rows, result, positions), scaled, rows.exists & (positions < index_count)
        )
    return 1.0, (get_finite_maximum(sums.maximum), log_sum)


@triton.jit
def write_gradients(
    rows, inputs, parameters, stats, grad_output, scale, outputs, plan: tl.constexpr
):
    """Spread the tail's gradient over all classes, then store those of the listed classes."""
    index_count, normalizer = parameters[0], Normalizer(stats[0], stats[1])
    factor = load_column(rows, grad_output, index_count) * rows.inverse_temperature
    for block in tl.range(0, rows.block_count, num_stages=plan.stage_count):
        logits = load_logits(rows, inputs[0], block, plan)
        gradient = compute_probabilities(rows, logits.value, normalizer) * factor
        store_block(rows, outputs[0], block, gradient * get_softcap_derivative(logits), plan)
    tl.debug_barrier()
    for start in range(0, index_count, plan.index_block_size):
        positions, indices, listed = _load_listed(rows, inputs, start, index_count, plan)
        own = tl.load(locate_columns(rows, grad_output, positions), indices >= 0, 0)
        own *= get_softcap_derivative(listed) * rows.inverse_temperature
        tl.store(locate_columns(rows, outputs[0], indices), own, indices >= 0)
