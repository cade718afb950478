"""The losses of CUDA tensors, as Triton kernels that compute in float32 whatever the input.

Each loss has a module with `compute_rows`, `write_gradients` and `STAT_COUNT`. `kernel` runs them
on the tiles that `planning` chooses. Nothing here waits for the device.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..config import DROP_IN_LOSSES, LossConfig, get_result_shape
from .launch import LOSSES, get_row_shape, launch_kernel


def allocate_saved(
    config: LossConfig, tensors: Sequence[Any], grad_input_indices: Sequence[int]
) -> list[Tensor]:
    """Allocate each row's statistics, and the sum of the losses with the divisor of their mean."""
    if not grad_input_indices:
        return []
    first, stat_count = tensors[0], LOSSES[config.name].module.STAT_COUNT
    shapes = (*get_row_shape(config.name, first.shape), stat_count), (2,)
    return [first.new_empty(shape, dtype=torch.float32) for shape in shapes]


def compute_loss(
    config: LossConfig, tensors: Sequence[Any], grad_input_indices: Sequence[int]
) -> tuple[Tensor, list[Tensor]]:
    """Return the loss, and what `allocate_saved` describes."""
    first, saved = tensors[0], allocate_saved(config, tensors, grad_input_indices)
    stats, totals = saved or (None, None)
    if config.reduction == "none":
        result = first.new_empty(get_result_shape(config, tensors), dtype=config.dtype)
        launch_kernel(config, tensors, result=result, stats=stats)
        return result, saved
    columns = first.new_empty((2, *get_row_shape(config.name, first.shape)), dtype=torch.float32)
    result, row_weights = columns.unbind()
    launch_kernel(config, tensors, result=result, row_weights=row_weights, stats=stats)
    total, divisor = torch.sum(columns.view(2, -1), 1, out=totals).unbind()
    if config.reduction == "sum":
        return total.to(config.dtype, copy=True), saved
    if config.name not in DROP_IN_LOSSES and tensors[4] is not None:
        divisor.clamp_(min=1)
    return torch.div(total, divisor, out=first.new_empty((), dtype=config.dtype)), saved


def compute_gradients(
    config: LossConfig,
    tensors: Sequence[Any],
    grad_input_indices: Sequence[int],
    grad_output: Tensor,
    saved: list[Tensor],
) -> list[Tensor]:
    """Return the gradients, from the inputs and each row's statistics."""
    stats, totals = saved or compute_loss(config, tensors, grad_input_indices)[1]
    gradients = {index: torch.empty_like(tensors[index]) for index in grad_input_indices}
    divisor = totals[1] if config.reduction == "mean" else None
    launch_kernel(
        config, tensors, stats=stats, grad_output=grad_output, gradients=gradients, divisor=divisor
    )
    return list(gradients.values())


def compute_loss_and_gradients(
    config: LossConfig,
    tensors: Sequence[Any],
    grad_input_indices: Sequence[int],
    grad_output: Tensor,
) -> tuple[Tensor, list[Tensor]]:
    """In one launch, compute the unreduced or summed loss, and write gradients over the inputs."""
    shape = get_result_shape(config._replace(reduction="none"), tensors)
    result = tensors[0].new_empty(shape, dtype=config.dtype)
    gradients = {index: tensors[index] for index in grad_input_indices}
    launch_kernel(
        config,
        tensors,
        result=result,
        grad_output=grad_output if gradients else None,
        gradients=gradients,
    )
    return result if config.reduction == "none" else result.sum(), list(gradients.values())
