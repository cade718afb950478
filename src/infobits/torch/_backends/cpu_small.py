"""A shortcut for the default cross-entropy of a small float32 batch on the CPU.

At this size, validation and dispatch take longer than PyTorch's whole forward pass. The shortcut
accepts only arguments that are valid, and calls what the CPU backend prepared for their shape.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from ..._compat.torch import has_storage
from ...logits._engine import MAX_CACHED_LAUNCHES
from .._autograd import KernelLoss
from . import cpu
from .config import LossConfig

_MAX_SIZE = 1 << 19


@functools.lru_cache(MAX_CACHED_LAUNCHES)
def _prepare_call(row_count: int, class_count: int, ignore_index: int) -> tuple[Any, ...]:
    config = LossConfig("cross_entropy", "mean", torch.float32, ignore_index=ignore_index)
    logits = (row_count, class_count), (class_count, 1), torch.float32
    target = (row_count,), (1,), torch.int64
    return ("cpu", config, [0]), cpu.prepare_loss(config, (0,), logits, target, *[None] * 5, logits)


class _MeanCrossEntropy(KernelLoss):
    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> Any:
        ctx.call, run_loss = call
        ctx.save_for_backward(*tensors)
        logits, target = tensors[:2]
        (gradient,) = ctx.saved = [torch.empty_like(logits)]
        addresses = [logits.data_ptr(), target.data_ptr(), 0, 0, 0, 0, 0, gradient.data_ptr()]
        loss = run_loss(tensors, addresses, 1.0)
        return cpu.convert_result(loss, torch.float32)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        is_first_order = not torch.is_grad_enabled() and has_storage(grad_output)
        if is_first_order and ctx.saved and grad_output.item() == 1:
            return None, ctx.saved.pop(), None, None, None, None
        return KernelLoss.backward(ctx, grad_output)


def try_cross_entropy(logits: Tensor, target: Tensor, ignore_index: int) -> Tensor | None:
    """Return the mean cross-entropy, or None unless this is a training step on a small batch."""
    if (
        logits.dtype is torch.float32
        and target.dtype is torch.int64
        and logits.requires_grad
        and torch.is_grad_enabled()
        and target.is_cpu
        and len(shape := logits.shape) == 2
        and 0 < shape[0] * shape[1] <= _MAX_SIZE
        and target.shape == (shape[0],)
        and logits.is_contiguous()
        and target.is_contiguous()
        and not (logits.is_neg() or target.is_neg())
        and logits.data_ptr()
    ):
        call = _prepare_call(*shape, ignore_index)
        return _MeanCrossEntropy.apply(call, logits, target, None, None, None)
    return None
