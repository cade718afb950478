"""The one kernel, which locates a program's rows and runs a loss's passes over them."""

import triton
import triton.language as tl

from .elementary import LOG2_E
from .tiles import ALIGNMENT, Rows, get_row_offset, load_column, store_column


@triton.jit
def _locate_rows(inputs, mask, shape, scaling, ignore_index, plan: tl.constexpr):
    """Return this program's `Rows`."""
    program, lanes = tl.program_id(0), tl.arange(0, plan.row_count)[:, None]
    if plan.spans_outer_rows:
        index = program.to(tl.int64) * plan.row_count + lanes
        outer, inner = index // shape[1], index % shape[1]
        exists = outer < shape[0]
    else:
        tile_count = (shape[1] + (plan.row_count - 1)) // plan.row_count
        outer = (program // tile_count).to(tl.int64)
        inner = (program % tile_count).to(tl.int64) * plan.row_count + lanes
        exists = inner < shape[1]
    is_active, target, class_count = exists, lanes * 0, shape[2]
    if mask is not None:
        is_active &= tl.load(mask[0] + get_row_offset(mask, outer, inner), exists, 0) != 0
    if plan.has_class_indices:
        pointers = inputs[1][0] + get_row_offset(inputs[1], outer, inner)
        class_index = tl.load(pointers, is_active, 0).to(tl.int64)
        is_active &= class_index != ignore_index
        is_in_range = (class_index >= 0) & (class_index < class_count)
        tl.device_assert(
            is_in_range | ~is_active, "a target is neither a class index nor ignore_index"
        )
        target = tl.where(is_in_range, class_index, 0).to(tl.int32)
    shift = 0
    if plan.realign:  # the program has one row
        shift = (get_row_offset(inputs[0], outer, program % shape[1]) % ALIGNMENT).to(tl.int32)
    block_count = (class_count + shift + (plan.block_size - 1)) // plan.block_size
    if plan.has_temperature_tensor:
        inverse = 1.0 / tl.load(scaling[0]).to(tl.float64)
        inverse_temperature = inverse.to(tl.float32)
        exponent_scale = (inverse * tl.full([], LOG2_E, tl.float64)).to(tl.float32)
    else:
        inverse_temperature, exponent_scale = scaling[0], scaling[1]
    softcap, inverse_softcap = scaling[2], scaling[3]
    return Rows(
        outer,
        inner,
        exists,
        is_active,
        target,
        class_count,
        shift,
        block_count,
        inverse_temperature,
        exponent_scale,
        softcap,
        inverse_softcap,
    )


@triton.jit
def run_rows(
    inputs,
    mask,
    result,
    row_weights,
    stats,
    grad_output,
    outputs,
    divisor,
    shape,
    scaling,
    parameters,
    ignore_index,
    compute_rows: tl.constexpr,
    write_gradients: tl.constexpr,
    plan: tl.constexpr,
):
    """Run the forward pass, given a `result`, then the backward pass, given a `grad_output`.

    `stats` carries a few numbers for each row from a forward launch to a backward one.
    """
    rows = _locate_rows(inputs, mask, shape, scaling, ignore_index, plan)
    if result is not None:
        row_weight, row_stats = compute_rows(rows, inputs, parameters, result, plan)
        if row_weights is not None:
            store_column(rows, row_weights, 0, row_weight)
        if stats is not None:
            for field in tl.static_range(plan.stat_count):
                store_column(rows, stats, field, row_stats[field])
    else:
        row_stats = ()
        for field in tl.static_range(plan.stat_count):
            row_stats += (load_column(rows, stats, field),)
    if grad_output is not None:
        scale = 1.0
        if divisor is not None:
            scale /= tl.load(divisor)
        if result is not None:
            tl.debug_barrier()  # the gradient may overwrite logits that other threads still read
        write_gradients(rows, inputs, parameters, row_stats, grad_output, scale, outputs, plan)
