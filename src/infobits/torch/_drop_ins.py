"""Replacements for the cross-entropies of `torch.nn.functional`."""

import torch
from torch import Tensor

from .._compat.torch import is_recording_operators, is_transform_active
from ._autograd import compute_loss
from ._backends import HAS_CPU_KERNELS, import_backend
from ._backends.config import LossConfig
from ._validation import (
    FLOAT_DTYPES,
    HALF_DTYPES,
    INTEGER_DTYPES,
    check_broadcast,
    check_tensor,
    is_autocast_enabled,
    validate_label_smoothing,
    validate_reduction,
    validate_scaling,
)


def _get_autocast_dtype(dtype: torch.dtype, logits: Tensor) -> torch.dtype:
    """Return the dtype of one of PyTorch's own losses, which autocast runs in float32."""
    return torch.float32 if dtype in HALF_DTYPES and is_autocast_enabled(logits) else dtype


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
) -> Tensor:
    """Compute `torch.nn.functional.cross_entropy`, with its arguments, shapes and dtypes.

    It is numerically stable when the prediction is nearly certain, accepts -inf where a soft target
    is 0, and sums half-precision losses without overflow. NaN in the input gives NaN.

    Args:
        input: Logits of shape (classes,), (batch, classes) or (batch, classes, ...).
        target: Class indices, or class probabilities with the shape of `input`.
        weight: A weight for each class.
        size_average: Deprecated by PyTorch; use `reduction`.
        reduce: Deprecated by PyTorch; use `reduction`.
        ignore_index: The target that marks a row which does not count.
        reduction: "mean", "sum" or "none". The mean over no rows is NaN, as in PyTorch.
        label_smoothing: The fraction of the target that is spread evenly over all classes.
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.

    Returns:
        The loss in nats, with the dtype that PyTorch's function gives.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.
        IndexError: A target is out of range. On a GPU this is a device-side assertion.

    Examples:
        >>> cross_entropy(torch.tensor([[18.0, 0.0, 0.0]]), torch.tensor([0]))
        tensor(3.0460e-08)
    """
    if (  # the default options, for which small CPU batches have a shortcut
        type(input) is type(target) is Tensor
        and weight is None
        and softcap is None
        and size_average is reduce is None
        and type(temperature) is type(label_smoothing) is float
        and (reduction, label_smoothing, temperature) == ("mean", 0, 1)
        and HAS_CPU_KERNELS
        and not (is_recording_operators() or is_transform_active())
        and input.is_cpu
    ):
        loss = import_backend("cpu_small").try_cross_entropy(input, target, ignore_index)
        if loss is not None:
            return loss
    check_tensor(input, "input")
    check_tensor(target, "target", INTEGER_DTYPES + FLOAT_DTYPES)
    logits, dtype = input.movedim(1, -1) if input.ndim > 2 else input, input.dtype
    shape = logits.shape
    if not (shape and shape[-1]):
        raise ValueError(f"input must have at least one class, but has shape {tuple(input.shape)}")
    is_soft = target.is_floating_point()
    if len(shape) == 1 and not is_soft and target.shape == (1,):
        target = target[0]
    if target.shape != (input.shape if is_soft else shape[:-1]):
        raise ValueError(
            f"target is {target.dtype} of shape {tuple(target.shape)}, but must be class indices "
            f"(integers) of shape {tuple(shape[:-1])}, or probabilities (floats) of shape "
            f"{tuple(input.shape)}; the classes lie along input's dimension 1"
        )
    if weight is not None:
        check_tensor(weight, "weight")
        if weight.shape != shape[-1:]:
            raise ValueError(
                f"weight must have one number for each of the {shape[-1]} classes, but has "
                f"shape {tuple(weight.shape)}"
            )
    if is_soft:
        if ignore_index >= 0:
            raise ValueError("ignore_index applies to class indices, not to probabilities")
        target = target.movedim(1, -1) if target.ndim > 2 else target
        dtype = torch.promote_types(dtype, target.dtype)
        dtype = dtype if weight is None else torch.promote_types(dtype, weight.dtype)
    config = LossConfig(
        "cross_entropy",
        validate_reduction(reduction, size_average, reduce),
        _get_autocast_dtype(dtype, input),
        *validate_scaling(temperature, softcap, input),
        label_smoothing=validate_label_smoothing(label_smoothing),
        ignore_index=ignore_index,
    )
    return compute_loss(config, logits, target, weight, None, None)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Compute `torch.nn.functional.binary_cross_entropy_with_logits`, with its arguments.

    The value and the gradient are numerically stable when a unit is saturated, and logits may be
    infinite.

    Args:
        input: Logits of any shape.
        target: Probabilities of the positive class, with the shape of `input`.
        weight: A weight for each element, which broadcasts to `input`.
        size_average: Deprecated by PyTorch; use `reduction`.
        reduce: Deprecated by PyTorch; use `reduction`.
        reduction: "mean", "sum" or "none".
        pos_weight: A weight for the positive class, which broadcasts to `input`.

    Returns:
        The loss in nats, with the dtype that PyTorch's function gives.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> binary_cross_entropy_with_logits(torch.tensor([-18.0]), torch.tensor([0.0]))
        tensor(1.5230e-08)
    """
    check_tensor(input, "input")
    check_tensor(target, "target")
    if target.shape != input.shape:
        raise ValueError(
            f"Target size ({target.shape}) must be the same as input size ({input.shape})"
        )
    for factor, name in ((weight, "weight"), (pos_weight, "pos_weight")):
        if factor is not None:
            check_tensor(factor, name, (*FLOAT_DTYPES, *INTEGER_DTYPES, torch.bool))
            check_broadcast(factor, name, input.shape, "input")
    reduction = validate_reduction(reduction, size_average, reduce)
    config = LossConfig("binary_cross_entropy", reduction, _get_autocast_dtype(target.dtype, input))
    return compute_loss(config, input, target, weight, pos_weight, None)
