"""Validation of the losses' arguments."""

import numbers
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._compat.torch import (
    assert_on_device,
    get_legacy_reduction,
    has_storage,
    is_recording_operators,
    is_transform_active,
)

HALF_DTYPES = (torch.float16, torch.bfloat16)
FLOAT_DTYPES = (torch.float32, torch.float64, *HALF_DTYPES)
INTEGER_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def check_tensor(tensor: Any, name: str, dtypes: tuple[torch.dtype, ...] = FLOAT_DTYPES) -> None:
    """Raise TypeError unless `tensor` is a tensor of one of `dtypes`."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} cannot be {tensor.dtype}; convert it with .to({dtypes[0]})")


def check_values(
    tensor: Tensor,
    name: str,
    predicate: Callable[[Tensor], Tensor],
    requirement: str,
    error_type: type[Exception] = ValueError,
) -> None:
    """Check each element: by raising on the CPU, and elsewhere by an assertion on the device."""
    if torch.compiler.is_compiling() or not tensor.is_cpu or is_recording_operators():
        if not is_transform_active():
            assert_on_device(predicate(tensor).all(), f"{name} {requirement}")
    elif (
        has_storage(tensor) and not is_transform_active() and not (valid := predicate(tensor)).all()
    ):
        index = (~valid).nonzero()[0].tolist()
        element = f"{name}{index}" if index else name
        raise error_type(f"{name} {requirement}, but {element} is {tensor[tuple(index)].item()}")


def check_broadcast(tensor: Tensor, name: str, shape: torch.Size, shape_name: str) -> None:
    """Raise ValueError unless `tensor` broadcasts to `shape`."""
    sizes = zip(reversed(tensor.shape), reversed(shape), strict=False)
    if tensor.ndim > len(shape) or any(own != 1 and own != full for own, full in sizes):
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}, which does not broadcast to that of "
            f"{shape_name}, {tuple(shape)}"
        )


def check_targets(targets: Tensor, row_shape: torch.Size) -> None:
    """Check that `targets` has one class index for each row."""
    check_tensor(targets, "targets", INTEGER_DTYPES)
    if targets.shape != row_shape:
        raise ValueError(
            f"targets has shape {tuple(targets.shape)}, but must have one class index for each "
            f"row, {tuple(row_shape)}"
        )


def check_class_counts(p_name: str, p_count: int, q_name: str, q_count: int) -> None:
    """Raise ValueError unless two models have the same number of outcomes."""
    if p_count != q_count:
        raise ValueError(
            f"{p_name} has {p_count} outcomes and {q_name} has {q_count}, but they must have the "
            "same number; slice off the padding of the larger vocabulary"
        )


def validate_rows(tensor: Tensor, name: str, dim: int = -1) -> Tensor:
    """Return `tensor` with `dim`, which must not be empty, as its last dimension."""
    check_tensor(tensor, name)
    if not (tensor.ndim and tensor.shape[dim]):
        raise ValueError(f"{name} has no outcomes: its shape is {tuple(tensor.shape)}")
    return tensor if dim == -1 else tensor.movedim(dim, -1)


def validate_mask(mask: Tensor | None, row_shape: torch.Size) -> Tensor | None:
    """Return `mask` as booleans of `row_shape`."""
    if mask is None:
        return None
    check_tensor(mask, "mask", (torch.bool, *INTEGER_DTYPES))
    check_broadcast(mask, "mask", row_shape, "the rows")
    if mask.dtype != torch.bool:
        requirement = "must hold only 0 and 1 (for labels, pass mask=labels != -100)"
        check_values(mask, "mask", lambda x: x >> 1 == 0, requirement)
    return mask.bool().expand(row_shape)


def validate_reduction(
    reduction: str, size_average: bool | None = None, reduce: bool | None = None
) -> str:
    """Return the reduction, which PyTorch's deprecated arguments override."""
    if size_average is not None or reduce is not None:
        return get_legacy_reduction(size_average, reduce)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return reduction


def _validate_positive(value: Any, name: str, limit: float) -> float:
    if not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 1 / limit <= float(value) <= limit:
        raise ValueError(f"{name} must be positive, from {1 / limit:g} to {limit:g}, not {value}")
    return float(value)


def _get_temperature_dtype(logits: Tensor) -> torch.dtype:
    return torch.float32 if logits.is_mps else torch.float64  # Apple's GPUs have no float64


def validate_scaling(
    temperature: float | Tensor, softcap: float | None, logits: Tensor
) -> tuple[float | Tensor, float]:
    """Return the temperature and the softcap as `LossConfig` holds them."""
    if softcap is None and type(temperature) is float and temperature == 1:
        return 1.0, 0.0
    softcap = 0.0 if softcap is None else _validate_positive(softcap, "softcap", 1e12)
    if not isinstance(temperature, Tensor):
        value = _validate_positive(temperature, "temperature", 1e300)
        if value == 1 or not is_recording_operators():
            return value, softcap
        # As a factor of a tensor, a float is a graph input, so a new value does not recompile.
        return logits.new_ones((), dtype=_get_temperature_dtype(logits)) * value, softcap
    check_tensor(temperature, "temperature", FLOAT_DTYPES + INTEGER_DTYPES)
    if temperature.numel() != 1:
        raise ValueError(f"temperature must have one element, not shape {tuple(temperature.shape)}")
    check_values(
        temperature, "temperature", lambda x: (x > 0) & x.isfinite(), "must be positive and finite"
    )
    # A copy, so that a schedule that updates it in place does not change a pending backward pass.
    dtype = _get_temperature_dtype(logits)
    copy = temperature.to(logits.device, dtype, non_blocking=logits.is_cuda, copy=True)
    return copy.reshape(()), softcap


def validate_beta(beta: float) -> float:
    """Return the weight of p in a Jensen-Shannon mixture."""
    if not 0 < beta < 1:
        raise ValueError(
            f"beta must be strictly between 0 and 1, not {beta}; for the limits, use "
            "kl_divergence(p, q) near 0 and kl_divergence(q, p) near 1"
        )
    return float(beta)


def validate_label_smoothing(label_smoothing: float) -> float:
    """Return the fraction of the target that is spread over all classes."""
    if not 0.0 <= label_smoothing <= 1.0:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    return float(label_smoothing)


def get_result_dtype(*tensors: Tensor | None) -> torch.dtype:
    """Return float64 if any of `tensors` has it, and otherwise float32."""
    is_double = any(x is not None and x.dtype == torch.float64 for x in tensors)
    return torch.float64 if is_double else torch.float32


def is_autocast_enabled(tensor: Tensor) -> bool:
    """Return whether autocast is on for the device of `tensor`."""
    return not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type)
