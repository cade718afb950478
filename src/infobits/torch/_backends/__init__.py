"""The implementations of the losses: Triton kernels, CPU kernels and torch operations.

`config` describes their interface. Kernel backends are imported on first use, since the CPU one
needs Numba and Python 3.15, and the Triton one needs Triton.
"""

import functools
import importlib
import importlib.util
import sys
from typing import Any

import torch
from torch import Tensor

from .config import LossConfig, Tensors

_DENSE_TENSOR_TYPES = (Tensor, torch.nn.Parameter)
HAS_CPU_KERNELS = sys.version_info >= (3, 15)
_HAS_TRITON = importlib.util.find_spec("triton") is not None
_MAX_TRITON_CLASS_COUNT = 1 << 21  # one thread block reduces each row


@functools.cache
def import_backend(name: str) -> Any:
    """Import the backend module `name`."""
    return importlib.import_module(f"{__name__}.{name}")


def _supports_triton(tensor: Tensor) -> bool:
    return (
        tensor.is_cuda
        and _HAS_TRITON
        and torch.cuda.get_device_properties(tensor.device).major >= 8
    )


def select_backend(
    config: LossConfig, tensors: Tensors, differentiable_count: int, class_count: int
) -> str:
    """Return "cpu" or "triton" if those kernels can compute this loss, and otherwise "eager".

    The kernels compute gradients only for the first `differentiable_count` of `tensors`.
    """
    first, temperature = tensors[0], config.temperature
    assert first is not None
    device = first.device
    for slot, tensor in enumerate(
        tensors if isinstance(temperature, float) else (*tensors, temperature)
    ):
        if tensor is not None and (
            type(tensor) not in _DENSE_TENSOR_TYPES  # a subclass may have no memory to read
            or tensor.device != device
            or (slot >= differentiable_count and tensor.requires_grad and torch.is_grad_enabled())
        ):
            return "eager"
    if (
        _supports_triton(first)
        and all(tensor is None or tensor.dtype != torch.float64 for tensor in tensors)
        and (isinstance(temperature, Tensor) or 1e-6 <= temperature <= 1e6)
        and first.numel() > 0
        and class_count <= _MAX_TRITON_CLASS_COUNT
    ):
        return "triton"
    return "cpu" if first.is_cpu and HAS_CPU_KERNELS else "eager"
