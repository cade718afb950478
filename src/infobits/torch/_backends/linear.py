"""The losses of a linear layer's logits, which exist for only one chunk of rows at a time.

The eight slots are the hidden states, weight and bias of the first layer; those of the second
layer, for a divergence; class indices, for a cross-entropy; and the mask. The rows are flattened.

A reduced loss computes its gradients in the forward pass, which takes three matrix products. One
with `reduction="none"` needs a fourth, since it recomputes the logits in the backward pass. So does
float16, whose gradients would underflow before a gradient scaler's factor is known.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from . import eager, import_backend, select_backend
from .config import LossConfig, Tensors, get_row_mask

_HIDDEN, _WEIGHT, _BIAS = range(3)
_ROW_ALIGNMENT = 64  # cuBLAS is slow on rows that are not aligned, as those of 50,257 classes are


def select_row_backend(config: LossConfig, tensors: Sequence[Any]) -> str:
    """Return the backend for a chunk of logits."""
    return select_backend(config, tensors, 6, tensors[_WEIGHT].shape[0])


def _get_layers(tensors: Tensors) -> list[Any]:
    return [tensors[start : start + 3] for start in (0, 3) if tensors[start] is not None]


def _get_chunk_size(hidden: Tensor, weight: Tensor) -> int:
    """Choose even chunks whose logits take about as much memory as `weight`.

    Each chunk reads and writes all of the weight gradient, so smaller ones would waste bandwidth.
    """
    (class_count, hidden_size), row_count = weight.shape, max(hidden.shape[0], 1)
    min_elements = 1 << (22 if hidden.is_cpu else 27)
    chunk_count = -(-row_count // max(hidden_size, min_elements // class_count, 128))
    return -(-row_count // (chunk_count * 16)) * 16


def _slice_rows(tensor: Tensor | None, rows: slice) -> Any:
    return None if tensor is None else tensor[rows]


def _get_hidden_chunk(hidden: Tensor, mask: Tensor | None, rows: slice) -> Tensor:
    """Zero the masked rows, since a NaN there would reach the weight gradient."""
    return hidden[rows] if mask is None else torch.where(mask[rows, None], hidden[rows], 0)


def _get_mean_factor(config: LossConfig, hidden: Tensor, mask: Tensor | None) -> Tensor:
    one = hidden.new_ones((), dtype=torch.promote_types(hidden.dtype, torch.float32))
    if config.reduction != "mean":
        return one
    return one / (max(hidden.shape[0], 1) if mask is None else mask.sum().clamp(min=1))


def _join_chunks(config: LossConfig, losses: list[Tensor], mean_factor: Tensor) -> Tensor:
    if config.reduction == "none":
        return torch.cat(losses)
    return (torch.stack(losses).sum() * mean_factor).to(config.dtype)


def _get_chunk_config(config: LossConfig) -> LossConfig:
    return config._replace(reduction="sum") if config.reduction == "mean" else config


def evaluate_loss(config: LossConfig, tensors: Tensors, *, recompute: bool = False) -> Tensor:
    """Compute the loss in torch operations. With `recompute`, the graph saves only the inputs."""
    layers, mask = _get_layers(tensors), get_row_mask(config, tensors[6], tensors[7])
    hidden, weight, _ = layers[0]

    def evaluate_chunk(rows: slice) -> Tensor:
        logits = [linear(_get_hidden_chunk(h, mask, rows), w, b) for h, w, b in layers]
        second = logits[1] if len(logits) > 1 else _slice_rows(tensors[6], rows)
        inputs = logits[0], second, None, None, _slice_rows(mask, rows)
        return eager.evaluate_loss(_get_chunk_config(config), inputs)

    if recompute:
        size = _get_chunk_size(hidden, weight)
        losses = [
            checkpoint(evaluate_chunk, slice(start, start + size), use_reentrant=False)
            for start in range(0, max(hidden.shape[0], 1), size)
        ]
    else:
        losses = [evaluate_chunk(slice(None))]
    return _join_chunks(config, losses, _get_mean_factor(config, hidden, mask))


def _allocate_accumulators(tensors: Sequence[Any], indices: Sequence[int]) -> list[Tensor]:
    """Allocate the gradients, in float32 or wider where they are summed over chunks."""
    accumulators = []
    for index in indices:
        tensor = tensors[index]
        wide_dtype = torch.promote_types(tensor.dtype, torch.float32)
        dtype = tensor.dtype if index % 3 == _HIDDEN else wide_dtype
        accumulators.append(tensor.new_empty(tensor.shape, dtype=dtype))
    return accumulators


def _accumulate_product(total: Tensor, left: Tensor, right: Tensor, is_first: bool) -> None:
    beta = 0 if is_first else 1
    if total.is_cuda and total.dtype != left.dtype:
        torch.addmm(total, left, right, beta=beta, out_dtype=total.dtype, out=total)
    else:
        total.addmm_(left.to(total.dtype), right.to(total.dtype), beta=beta)


def _run_chunks(
    config: LossConfig, tensors: Sequence[Any], indices: Sequence[int], grad_output: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    """Return the loss, and the gradients for `indices` under `grad_output`, which defaults to 1."""
    layers, mask = _get_layers(tensors), get_row_mask(config, tensors[6], tensors[7])
    row_count, class_count = tensors[_HIDDEN].shape[0], tensors[_WEIGHT].shape[0]
    size = _get_chunk_size(tensors[_HIDDEN], tensors[_WEIGHT])
    backend = import_backend(select_row_backend(config, tensors))
    chunk_config, sides = _get_chunk_config(config), sorted({index // 3 for index in indices})
    mean_factor = _get_mean_factor(config, tensors[_HIDDEN], mask)
    scale = mean_factor if grad_output is None else grad_output * mean_factor
    padded_shape = min(size, row_count), -(-class_count // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
    buffers = [hidden.new_empty(padded_shape)[:, :class_count] for hidden, _, _ in layers]
    accumulators, losses = _allocate_accumulators(tensors, indices), []
    for start in range(0, max(row_count, 1), size):
        rows = slice(start, start + size)
        hiddens = [_get_hidden_chunk(hidden, mask, rows) for hidden, _, _ in layers]
        logits = [buffer[: len(hiddens[0])] for buffer in buffers]
        for hidden, (_, weight, bias), output in zip(hiddens, layers, logits, strict=True):
            if bias is None:
                torch.mm(hidden, weight.T, out=output)
            else:
                torch.addmm(bias, hidden, weight.T, out=output)
        second = logits[1] if len(logits) > 1 else tensors[6][rows]
        inputs = logits[0], second, None, None, _slice_rows(mask, rows)
        loss, gradients = backend.compute_loss_and_gradients(
            chunk_config, inputs, sides, scale[rows] if scale.ndim else scale
        )
        losses.append(loss)
        for index, total in zip(indices, accumulators, strict=True):
            side, role = divmod(index, 3)
            gradient = gradients[sides.index(side)]
            if role == _HIDDEN:
                torch.mm(gradient, layers[side][_WEIGHT], out=total[rows])
            elif role == _WEIGHT:
                _accumulate_product(total, gradient.T, hiddens[side], is_first=start == 0)
            else:
                column_sums = gradient.sum(0, dtype=total.dtype)
                total.add_(column_sums) if start else total.copy_(column_sums)
        gradients = gradient = None  # free them before the next chunk allocates its own
    return _join_chunks(config, losses, mean_factor), accumulators


def _get_early_indices(config: LossConfig, tensors: Tensors, indices: Sequence[int]) -> list[int]:
    """Return the slots whose gradients the forward pass computes."""
    is_float16 = any(x is not None and x.dtype == torch.float16 for x in tensors)
    return [] if config.reduction == "none" or is_float16 else list(indices)


def allocate_saved(config: LossConfig, tensors: Tensors, indices: Sequence[int]) -> list[Tensor]:
    """Allocate what `compute_loss` saves."""
    return _allocate_accumulators(tensors, _get_early_indices(config, tensors, indices))


def compute_loss(
    config: LossConfig, tensors: Tensors, grad_input_indices: Sequence[int]
) -> tuple[Tensor, list[Tensor]]:
    """Return the loss and, where possible, its gradients for a `grad_output` of 1."""
    indices = _get_early_indices(config, tensors, grad_input_indices)
    return _run_chunks(config, tensors, indices, None)


def compute_gradients(
    config: LossConfig,
    tensors: Sequence[Any],
    grad_input_indices: Sequence[int],
    grad_output: Tensor,
    saved: list[Tensor],
) -> list[Tensor]:
    """Scale the saved gradients, or else compute them from the inputs."""
    factor: Tensor | None = grad_output
    if not saved:
        saved, factor = _run_chunks(config, tensors, grad_input_indices, grad_output)[1], None
    gradients = []
    for index in grad_input_indices:
        total, tensor = saved.pop(0), tensors[index]
        is_reusable = (total.dtype, total.stride()) == (tensor.dtype, tensor.stride())
        output = total if is_reusable else torch.empty_like(tensor)
        gradients.append(
            output.copy_(total) if factor is None else torch.mul(total, factor, out=output)
        )
    return gradients
