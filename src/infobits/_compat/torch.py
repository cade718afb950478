"""The private PyTorch APIs that infobits uses. This module must also run on Python 3.12."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn._reduction import legacy_get_string
from torch.utils._python_dispatch import is_in_torch_dispatch_mode


def get_legacy_reduction(size_average: bool | None, reduce: bool | None) -> str:
    """Translate the deprecated reduction arguments, with PyTorch's own warning."""
    return legacy_get_string(size_average, reduce)


def has_storage(tensor: Tensor) -> bool:
    """Return False for a tensor without memory of its own, such as a batch under `vmap`."""
    return torch._C._has_storage(tensor)


def _is_exporting() -> bool:
    # In torch 2.11, `torch.compile` traces `is_exporting()` as True, but reads its flag correctly.
    flag = getattr(torch.compiler, "_is_exporting_flag", None)
    return torch.compiler.is_exporting() if flag is None else bool(flag)


def is_transform_active() -> bool:
    """Return whether `torch.func`, forward-mode AD, `jit.trace` or `export` is running."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or _is_exporting()
    )


def is_recording_operators() -> bool:
    """Return whether `torch.compile` or a dispatch mode, such as `make_fx`, sees each operator."""
    return torch.compiler.is_compiling() or is_in_torch_dispatch_mode()


def assert_on_device(condition: Tensor, message: str) -> None:
    """Fail with `message` unless `condition` holds, without waiting for the device."""
    torch._assert_async(condition, message)
