"""The backend for CPU tensors, which the kernels read in place."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core.validation import format_element_name
from ..._jit.launch import ArraySpec
from ..._jit.memory import BFLOAT16
from ..._kernels.logits import buckets, elementwise, jensen_shannon, softmax, softmax_pairs
from ..._kernels.logits.caching import STATISTIC_COUNT
from ...logits._engine import (
    LONG_ROW_LENGTH,
    MAX_CACHED_LAUNCHES,
    NARROW_DTYPES,
    ElementLaunch,
    LossOptions,
    RowLaunch,
)
from .config import DROP_IN_LOSSES, LossConfig


class _TensorSpec(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype


type _Run = Callable[[Sequence[Any], list[int], float], float | Tensor]
"""Computes a loss from the operands, their addresses and a factor of the gradients.

The operands are the five slots, the upstream gradient, a buffer for the row statistics or for the
loss of each element, and the gradients. An absent one is None, with the address 0.
"""

# Up to this many elements, the gradient is computed with the loss, which saves a pass. Beyond it,
# it is computed in the backward pass, and a graph holds only its inputs and row statistics.
_MAX_EARLY_GRADIENT_SIZE = 1 << 24
_MAX_UNREDUCED_EARLY_GRADIENT_SIZE = 1 << 18  # its rows are scaled later, while still in cache
_MIN_HUGE_PAGE_SIZE = 1 << 20
_CPU = torch.device("cpu")

_ROW_MEASURES = {
    "cross_entropy": softmax.CLASS_CROSS_ENTROPY,
    "cross_entropy_and_entropy": softmax.CROSS_ENTROPY_AND_ENTROPY,
    "entropy": softmax.ENTROPY,
    "kl_divergence": softmax_pairs.KL_DIVERGENCE,
    "js_divergence": jensen_shannon.JS_DIVERGENCE,
}
_ELEMENTWISE_LOSSES = {
    "binary_cross_entropy": elementwise.BINARY_CROSS_ENTROPY,
    "sampled_kl_divergence": elementwise.SAMPLED_KL,
    "gaussian_kl_divergence": elementwise.GAUSSIAN_KL,
}


def _describe_float64(shape: Sequence[int]) -> _TensorSpec:
    """Return the spec of the tensor that `_allocate_float64` returns."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return _TensorSpec(torch.Size(shape), strides, torch.float64)


def _convert_spec(spec: _TensorSpec | None, add_column_axis: bool = False) -> ArraySpec | None:
    if spec is None:
        return None
    shape, strides, dtype = spec
    array_dtype = BFLOAT16 if dtype is torch.bfloat16 else np.dtype(str(dtype).split(".")[1])
    strides = tuple(stride * dtype.itemsize for stride in strides) + (0,) * add_column_axis
    return tuple(shape) + (1,) * add_column_axis, strides, array_dtype


def _allocate_like(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return `torch.empty_like`, in NumPy's memory, whose huge pages fill several times faster."""
    if tensor.numel() < _MIN_HUGE_PAGE_SIZE:
        return torch.empty_like(tensor, dtype=dtype)
    meta = torch.empty_like(tensor, dtype=dtype, device="meta")
    flat = torch.from_numpy(np.empty(meta.nbytes, np.uint8)).view(meta.dtype)
    return flat.as_strided(meta.shape, meta.stride()).detach()


def _allocate_float64(shape: Sequence[int]) -> Tensor:
    return torch.empty(shape, dtype=torch.float64, device=_CPU)


def _invert_divisor(config: LossConfig, divisor: float) -> float:
    """Return the factor of each row in the loss. A drop-in's mean over no rows is 0·inf."""
    return 1.0 / divisor if divisor else math.inf if config.name in DROP_IN_LOSSES else 0.0


def convert_result(result: float | Tensor, dtype: torch.dtype) -> Tensor:
    """Convert what a prepared loss returns to a tensor of `dtype`."""
    if not isinstance(result, float):
        return result.to(dtype)
    # scalar_tensor is the faster, but raises where float16 overflows.
    make_tensor = torch.scalar_tensor if abs(result) < 6e4 else torch.tensor
    return make_tensor(result, dtype=dtype, device=_CPU)


def _make_options(config: LossConfig) -> LossOptions:
    scaling = float(config.temperature), config.softcap or None
    return LossOptions(*scaling, config.beta, config.label_smoothing, 1.0, config.ignore_index)


def _check_targets(config: LossConfig, targets: Tensor, mask: Tensor | None, count: int) -> None:
    classes = targets.long()
    is_invalid = ((classes < 0) | (classes >= count)) & (classes != config.ignore_index)
    if len(indices := (is_invalid if mask is None else is_invalid & mask).nonzero()):
        index = tuple(indices[0].tolist())
        raise IndexError(
            f"Target {int(classes[index])} is out of bounds: {format_element_name('target', index)}"
            f" must be from 0 to {count - 1}, or the ignore_index, {config.ignore_index}"
        )


def _prepare_softmax_loss(
    config: LossConfig, indices: tuple[int, ...], specs: Sequence[Any]
) -> _Run:
    logits, second, class_weights, _, mask, grad_output, statistics, *gradients = specs
    measure, options = _ROW_MEASURES[config.name], _make_options(config)
    has_classes = second is not None and not second.dtype.is_floating_point
    if config.name == "cross_entropy" and (config.label_smoothing or not has_classes):
        measure = softmax.WEIGHTED_CROSS_ENTROPY
    row_shape, is_scalar = logits.shape[:-1], measure.value_count == 1
    out_shape = row_shape if is_scalar else (*row_shape, measure.value_count)
    out, mask = _convert_spec(_describe_float64(out_shape), is_scalar), _convert_spec(mask, True)
    targets = [_convert_spec(second, has_classes), _convert_spec(class_weights)]
    inputs = [_convert_spec(logits), *filter(None, targets)]
    leading = out, mask, grad_output and out, _convert_spec(statistics)
    launch = RowLaunch(
        measure, options, indices, [*leading, *map(_convert_spec, gradients), *inputs]
    )
    is_mean = config.reduction == "mean"

    def run_loss(
        operands: Sequence[Any], addresses: list[int], grad_scale: float
    ) -> float | Tensor:
        mask_address, grad_address, statistics_address, *gradients = addresses[4:]
        if grad_address:
            factors = _allocate_float64(out_shape).copy_(operands[5])
            grad_address = factors.data_ptr()
        values = _allocate_float64(out_shape) if config.reduction == "none" else None
        out_address = 0 if values is None else values.data_ptr()
        leading = out_address, mask_address, grad_address, statistics_address
        total, has_nan, divisor = launch.run(
            (*leading, *gradients, *addresses[: len(inputs)]), grad_scale, is_mean
        )
        if has_nan and has_classes:
            _check_targets(config, operands[1], operands[4], logits.shape[-1])
        return total * _invert_divisor(config, divisor) if values is None else values

    return run_loss


def _prepare_bucket_logits(
    config: LossConfig, indices: tuple[int, ...], specs: Sequence[Any]
) -> _Run:
    logits, classes, _, _, mask, grad_output, _, *gradients = specs
    row_shape = logits.shape[:-1]
    bucket_shape = (*row_shape, classes.shape[-1] + 1)
    per_row = [_convert_spec(spec, True) for spec in (_describe_float64(row_shape), mask)]
    inputs = filter(None, [logits, classes, _describe_float64(bucket_shape), grad_output])
    array_specs = [*per_row, None, None, *map(_convert_spec, [*gradients, *inputs])]
    launch = RowLaunch(buckets.BUCKETS, _make_options(config), indices, array_specs)

    def run_loss(operands: Sequence[Any], addresses: list[int], _: float) -> Tensor:
        row_maxima, values = _allocate_float64(row_shape), _allocate_float64(bucket_shape).zero_()
        inputs = *addresses[:2], values.data_ptr(), *addresses[5 : 5 + bool(grad_output)]
        if launch.run((row_maxima.data_ptr(), addresses[4], 0, 0, *addresses[7:], *inputs))[1]:
            row = tuple(row_maxima.isnan().nonzero()[0].tolist())
            raise ValueError(
                f"p_indices must be unique within each row, and in range, but "
                f"{format_element_name('p_indices', row)} is {operands[1][row].tolist()!s:.200}"
            )
        return values

    return run_loss


def _prepare_elementwise_loss(
    config: LossConfig, indices: tuple[int, ...], specs: Sequence[Any]
) -> _Run:
    loss = _ELEMENTWISE_LOSSES[config.name]
    has_rows = loss is elementwise.GAUSSIAN_KL
    if has_rows and specs[2] is specs[3] is None:
        loss = elementwise.STANDARD_GAUSSIAN_KL
    inputs = [_convert_spec(spec) for spec in specs[: 2 + len(loss.defaults)]]
    decisive_inputs = inputs[:2] if config.name in DROP_IN_LOSSES else inputs
    use_float32 = all(spec is None or spec[2] in NARROW_DTYPES for spec in decisive_inputs)
    factors = [_convert_spec(spec, has_rows) for spec in specs[4:6]]
    array_specs = [*inputs, *factors, *map(_convert_spec, specs[6:])]
    launch = ElementLaunch(loss, LossOptions(), indices, array_specs, use_float32)
    row_shape = specs[0].shape[:-1] if has_rows else specs[0].shape

    def run_loss(
        operands: Sequence[Any], addresses: list[int], grad_scale: float
    ) -> float | Tensor:
        scale, mask = 1.0, operands[4]
        if config.reduction == "mean":
            row_count = math.prod(row_shape) if mask is None else np.count_nonzero(mask.numpy())
            scale = _invert_divisor(config, int(row_count))
        total = launch.run(addresses, grad_scale * scale)
        if (losses := operands[6]) is None:
            return total * scale
        if config.name in DROP_IN_LOSSES:
            return losses
        return (losses.sum(-1) if has_rows else losses).contiguous()

    return run_loss


@functools.lru_cache(MAX_CACHED_LAUNCHES)
def prepare_loss(config: LossConfig, indices: tuple[int, ...], *fields: Any) -> _Run:
    """Prepare a loss for operands with these shapes, strides and dtypes."""
    specs = [x and _TensorSpec(*x) for x in fields]
    if config.name in _ROW_MEASURES:
        return _prepare_softmax_loss(config, indices, specs)
    if config.name in _ELEMENTWISE_LOSSES:
        return _prepare_elementwise_loss(config, indices, specs)
    return _prepare_bucket_logits(config, indices, specs)


def _run_loss(
    config: LossConfig,
    tensors: Sequence[Any],
    grad_input_indices: Sequence[int],
    grad_output: Tensor | None,
    buffer: Tensor | None = None,
) -> tuple[float | Tensor, list[Tensor]]:
    grad_scale = 1.0
    if grad_output is not None and not grad_output.ndim:
        grad_scale, grad_output = grad_output.item(), None
    gradients = [_allocate_like(tensors[index]) for index in grad_input_indices]
    operands: list[Any] = [*tensors, grad_output, buffer, *gradients]
    specs: list[Any] = [None] * len(operands)
    addresses = [0] * len(operands)
    for slot, tensor in enumerate(operands):
        if tensor is not None:
            if tensor.is_neg() or not tensor.data_ptr():  # a lazy negation, or lazy zeros
                operands[slot] = tensor = tensor.clone()
            specs[slot] = tensor.shape, tensor.stride(), tensor.dtype
            addresses[slot] = tensor.data_ptr()
    run_loss = prepare_loss(config, tuple(grad_input_indices), *specs)
    return run_loss(operands, addresses, grad_scale), gradients


def compute_loss_and_gradients(
    config: LossConfig,
    tensors: Sequence[Any],
    grad_input_indices: Sequence[int],
    grad_output: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    """Return a loss and its gradients under `grad_output`, which defaults to 1, from one pass."""
    result, gradients = _run_loss(config, tensors, grad_input_indices, grad_output)
    return convert_result(result, config.dtype), gradients


def _has_early_gradients(config: LossConfig, tensors: Sequence[Any]) -> bool:
    logits = tensors[0]
    if config.reduction != "none":
        return logits.numel() <= _MAX_EARLY_GRADIENT_SIZE
    is_small = logits.numel() <= _MAX_UNREDUCED_EARLY_GRADIENT_SIZE
    return is_small and config.name == "cross_entropy" and logits.itemsize > 2


def compute_loss(
    config: LossConfig, tensors: Sequence[Any], grad_input_indices: Sequence[int]
) -> tuple[Tensor, list[Tensor]]:
    """Return the loss, and save its gradients or, for a large input, its row statistics."""
    if _has_early_gradients(config, tensors):
        return compute_loss_and_gradients(config, tensors, grad_input_indices, None)
    logits, saved = tensors[0], []
    if config.reduction == "none" and config.name in _ELEMENTWISE_LOSSES:
        losses, _ = _run_loss(config, tensors, (), None, _allocate_like(logits, config.dtype))
        return convert_result(losses, config.dtype), []
    if (
        grad_input_indices
        and config.name in _ROW_MEASURES
        and logits.shape[-1] >= LONG_ROW_LENGTH
        and logits.stride(-1) == 1
    ):
        saved = [_allocate_float64((*logits.shape[:-1], STATISTIC_COUNT))]
    return convert_result(_run_loss(config, tensors, (), None, *saved)[0], config.dtype), saved


def compute_gradients(
    config: LossConfig,
    tensors: Sequence[Any],
    grad_input_indices: Sequence[int],
    grad_output: Tensor,
    saved: list[Tensor],
) -> list[Tensor]:
    """Return the gradients: those in `saved`, rescaled, or else computed from the inputs."""
    if saved and _has_early_gradients(config, tensors):
        factor: Any = grad_output.unsqueeze(-1) if grad_output.ndim else grad_output.item()
        if not grad_output.ndim and factor == 1:
            return saved
        total = factor.sum().item() if grad_output.ndim else factor
        # Half-precision gradients would be rounded twice, and may have underflowed.
        if math.isfinite(total) and all(gradient.itemsize > 2 for gradient in saved):
            return [gradient.mul_(factor) for gradient in saved]
        saved.clear()
    return _run_loss(config, tensors, grad_input_indices, grad_output, *saved)[1]
