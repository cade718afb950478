"""Run a loss on its backend, and connect the backend to autograd and to graph capture."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._compat.torch import has_storage, is_recording_operators, is_transform_active
from ._backends import eager, import_backend, linear, select_backend
from ._backends.config import (
    DIFFERENTIABLE_SLOT_COUNTS,
    ELEMENTWISE_LOSSES,
    LossConfig,
    Tensors,
    get_result_shape,
    read_cpu_temperature,
)

type _Call = tuple[str, LossConfig, list[int]]
"""The backend, the options, and the slots that need gradients."""


def _get_grad_input_indices(tensors: Tensors) -> list[int]:
    if not torch.is_grad_enabled():
        return []
    return [index for index, x in enumerate(tensors) if x is not None and x.requires_grad]


def _compute_gradients(
    call: _Call,
    tensors: Tensors,
    grad_output: Tensor,
    run_kernels: Callable[..., Sequence[Tensor]],
    saved: list[Tensor],
) -> list[Tensor | None]:
    """Return a gradient for each slot: from the kernels, unless it needs a graph or is batched."""
    backend, config, indices = call
    if torch.is_grad_enabled() or not has_storage(grad_output):
        evaluate = (linear if backend == "linear" else eager).evaluate_loss
        results = eager.differentiate_loss(evaluate, config, tensors, indices, grad_output)
    else:
        results = run_kernels(config, tensors, indices, grad_output, saved)
    gradients: list[Tensor | None] = [None] * len(tensors)
    for position, index in enumerate(indices):
        gradients[index] = results[position]
    return gradients


class KernelLoss(torch.autograd.Function):
    """A loss whose forward and backward passes run on a backend's kernels."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> Tensor:
        """Return the loss of the slots in `tensors`."""
        backend, config, indices = ctx.call = call
        ctx.save_for_backward(*tensors)
        loss, ctx.saved = import_backend(backend).compute_loss(config, tensors, indices)
        return loss

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        """Return None for `call`, and the gradient of each slot."""
        call, saved, ctx.saved = ctx.call, ctx.saved, []  # the backend may modify them
        run_kernels = import_backend(call[0]).compute_gradients
        return None, *_compute_gradients(call, ctx.saved_tensors, grad_output, run_kernels, saved)


# Graph capture cannot see the kernels inside an autograd.Function, so it gets these operators,
# which cost more for each call. A list argument cannot hold None: `is_present` marks the slots.
_SCHEMA = (
    "Tensor[] tensors, bool[] is_present, int[] grad_input_indices, str backend, str name, "
    "str reduction, ScalarType dtype, Tensor? temperature, float softcap, float beta, "
    "float label_smoothing, int ignore_index"
)


def _unpack_arguments(
    present: Sequence[Tensor],
    is_present: Sequence[bool],
    indices: list[int],
    backend: str,
    *fields: Any,
) -> tuple[str, LossConfig, list[Any], list[int]]:
    remaining, config = iter(present), LossConfig(*fields)
    if fields[3] is None:
        config = config._replace(temperature=1.0)
    return backend, config, [next(remaining) if flag else None for flag in is_present], indices


@torch.library.custom_op("infobits::loss", mutates_args=(), schema=f"({_SCHEMA}) -> Tensor[]")
def _run_forward(*arguments: Any) -> list[Tensor]:
    backend, config, tensors, indices = _unpack_arguments(*arguments)
    # The CPU backend saves gradients that it rescales in place, which an operator must not do.
    loss, saved = import_backend(backend).compute_loss(
        read_cpu_temperature(config), tensors, () if backend == "cpu" else indices
    )
    return [loss, *saved]


@torch.library.custom_op(
    "infobits::loss_backward",
    mutates_args=(),
    schema=f"(Tensor grad_output, Tensor[] saved, {_SCHEMA}) -> Tensor[]",
)
def _run_backward(grad_output: Tensor, saved: list[Tensor], *arguments: Any) -> list[Tensor]:
    backend, config, tensors, indices = _unpack_arguments(*arguments)
    return import_backend(backend).compute_gradients(
        read_cpu_temperature(config), tensors, indices, grad_output, list(saved)
    )


@_run_forward.register_fake
def _allocate_forward_results(*arguments: Any) -> list[Tensor]:
    backend, config, tensors, indices = _unpack_arguments(*arguments)
    loss = tensors[0].new_empty(get_result_shape(config, tensors), dtype=config.dtype)
    if backend != "cpu":
        return [loss, *import_backend(backend).allocate_saved(config, tensors, indices)]
    if config.reduction == "none" and config.name == "binary_cross_entropy":
        return [torch.empty_like(tensors[0], dtype=config.dtype)]
    return [loss]


@_run_backward.register_fake
def _allocate_gradients(grad_output: Tensor, saved: list[Tensor], *arguments: Any) -> list[Tensor]:
    _, _, tensors, indices = _unpack_arguments(*arguments)
    return [torch.empty_like(tensors[index]) for index in indices]


def _save_operator_context(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    present, ctx.is_present, ctx.requested_indices, ctx.backend, *ctx.fields = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*present, *output[1:])


def _differentiate_operator(ctx: Any, grad_outputs: list[Tensor]) -> tuple[Any, ...]:
    count, stored = sum(ctx.is_present), list(ctx.saved_tensors)
    present, saved = stored[:count], stored[count:]
    slots = [slot for slot, flag in enumerate(ctx.is_present) if flag]
    indices = [slot for slot, flag in zip(slots, ctx.needs_input_grad[0], strict=True) if flag]
    if indices != ctx.requested_indices:  # the graph was traced with other `requires_grad`
        saved = []
    arguments: Any = present, ctx.is_present, indices, ctx.backend, *ctx.fields
    backend, config, tensors, _ = _unpack_arguments(*arguments)

    def run_kernels(*_: Any) -> Sequence[Tensor]:
        if backend == "linear" and saved:  # its backend would scale these gradients in place
            return [gradient * grad_outputs[0] for gradient in saved]
        return _run_backward(grad_outputs[0], saved, *arguments)

    call = backend, config, indices
    gradients = _compute_gradients(call, tensors, grad_outputs[0], run_kernels, saved)
    # Autograd expects an empty list argument to come back as one.
    return (
        [gradients[slot] for slot in slots],
        None,
        None if ctx.requested_indices else [],
        *[None] * (1 + len(ctx.fields)),
    )


_run_forward.register_autograd(_differentiate_operator, setup_context=_save_operator_context)


def _run_backend(backend: str, config: LossConfig, tensors: Tensors) -> Tensor:
    indices = _get_grad_input_indices(tensors)
    if is_recording_operators():
        present = [tensor for tensor in tensors if tensor is not None]
        temperature = config.temperature if isinstance(config.temperature, Tensor) else None
        is_present = [tensor is not None for tensor in tensors]
        fields = *config[:3], temperature, *config[4:]
        return _run_forward(present, is_present, indices, backend, *fields)[0]
    config = read_cpu_temperature(config)
    if indices:
        return KernelLoss.apply((backend, config, indices), *tensors)
    return import_backend(backend).compute_loss(config, tensors, ())[0]


def compute_loss(config: LossConfig, *tensors: Any) -> Tensor:
    """Compute a loss of the five slots that `_backends.config` describes."""
    if is_transform_active():
        return eager.evaluate_loss(config, tensors)
    class_count = 1 if config.name in ELEMENTWISE_LOSSES else tensors[0].shape[-1]
    differentiable_count = DIFFERENTIABLE_SLOT_COUNTS.get(config.name, 1)
    backend = select_backend(config, tensors, differentiable_count, class_count)
    if backend == "eager":
        return eager.evaluate_loss(config, tensors, recompute=not is_recording_operators())
    return _run_backend(backend, config, tensors)


def compute_linear_loss(config: LossConfig, *tensors: Any) -> Tensor:
    """Compute a loss of the eight slots that `_backends.linear` describes."""
    if is_transform_active():
        return linear.evaluate_loss(config, tensors)
    if linear.select_row_backend(config, tensors) == "eager":
        return linear.evaluate_loss(config, tensors, recompute=True)
    return _run_backend("linear", config, tensors)
