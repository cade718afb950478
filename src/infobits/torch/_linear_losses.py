"""The losses with the output layer fused in, so that the full logits never exist."""

from typing import Any

import torch
from torch import Tensor

from ._autograd import compute_linear_loss
from ._backends.config import LossConfig
from ._softmax_losses import unpack_token_results
from ._validation import (
    check_class_counts,
    check_targets,
    check_tensor,
    check_values,
    get_result_dtype,
    is_autocast_enabled,
    validate_beta,
    validate_label_smoothing,
    validate_mask,
    validate_reduction,
    validate_scaling,
)

type _Layer = tuple[Tensor, Tensor, Tensor | None]


def _validate_layer(prefix: str, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> _Layer:
    """Return the layer with flattened rows, in the dtype that autocast gives a linear layer."""
    check_tensor(hidden, f"{prefix}hidden")
    check_tensor(weight, f"{prefix}weight")
    if weight.ndim != 2 or not weight.shape[0] or hidden.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"{prefix}hidden has shape {tuple(hidden.shape)} and {prefix}weight has "
            f"{tuple(weight.shape)}, but they must be (..., hidden_size) and (class_count, "
            "hidden_size), as for torch.nn.Linear"
        )
    if bias is not None:
        check_tensor(bias, f"{prefix}bias")
        if bias.shape != weight.shape[:1]:
            raise ValueError(
                f"{prefix}bias must have shape ({weight.shape[0]},), not {tuple(bias.shape)}"
            )
    layer: Any = hidden.flatten(0, -2) if hidden.ndim > 1 else hidden[None], weight, bias
    if is_autocast_enabled(hidden):
        dtype = torch.get_autocast_dtype(hidden.device.type)
        layer = tuple(x if x is None or x.dtype == torch.float64 else x.to(dtype) for x in layer)
    for name, tensor in zip(("weight", "bias"), layer[1:], strict=True):
        if tensor is not None and tensor.dtype != layer[0].dtype:
            raise TypeError(
                f"{prefix}{name} is {tensor.dtype} and {prefix}hidden is {layer[0].dtype}; convert "
                "one of them, or use autocast"
            )
    return layer


def _restore_rows(config: LossConfig, losses: Tensor, row_shape: torch.Size) -> Tensor:
    return losses.view((*row_shape, *losses.shape[1:])) if config.reduction == "none" else losses


def _compute_target_loss(
    config: LossConfig, layer: _Layer, targets: Tensor, mask: Tensor | None, row_shape: torch.Size
) -> Tensor:
    check_targets(targets, row_shape)
    mask, class_count = validate_mask(mask, row_shape), layer[1].shape[0]
    if targets.is_cpu:  # the kernels would report the position within a chunk
        check_values(
            targets.long() if mask is None else torch.where(mask, targets.long(), 0),
            "targets",
            lambda x: (x == config.ignore_index) | ((x >= 0) & (x < class_count)),
            "must be row indices of weight, or the ignore_index",
            IndexError,
        )
    rows = targets.flatten(), None if mask is None else mask.flatten()
    return _restore_rows(
        config, compute_linear_loss(config, *layer, None, None, None, *rows), row_shape
    )


def _compute_divergence(
    name: str,
    p_layer: _Layer,
    q_layer: _Layer,
    temperature: float | Tensor,
    softcap: float | None,
    mask: Tensor | None,
    reduction: str,
    beta: float = 0.5,
) -> Tensor:
    p, q = _validate_layer("p_", *p_layer), _validate_layer("q_", *q_layer)
    check_class_counts("p_weight", p[1].shape[0], "q_weight", q[1].shape[0])
    row_shape = p_layer[0].shape[:-1]
    if q_layer[0].shape[:-1] != row_shape:
        raise ValueError(
            f"p_hidden has rows of shape {tuple(row_shape)} and q_hidden has "
            f"{tuple(q_layer[0].shape[:-1])}, but they must be the same"
        )
    mask, scaling = validate_mask(mask, row_shape), validate_scaling(temperature, softcap, p[0])
    config = LossConfig(
        name, validate_reduction(reduction), get_result_dtype(p[0], q[0]), *scaling, beta
    )
    losses = compute_linear_loss(config, *p, *q, None, None if mask is None else mask.flatten())
    return _restore_rows(config, losses, row_shape)


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    targets: Tensor,
    *,
    bias: Tensor | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compute the cross-entropy of `hidden @ weight.T + bias` without storing those logits.

    Args:
        hidden: Hidden states of shape (..., hidden_size).
        weight: The output layer's weight, of shape (class_count, hidden_size).
        targets: Class indices of shape (...).
        bias: The output layer's bias, of shape (class_count,).
        ignore_index: The target that marks a row which does not count.
        label_smoothing: The fraction of the target that is spread evenly over all classes.
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.
        IndexError: A target is out of range. On a GPU this is a device-side assertion.

    Examples:
        >>> linear_cross_entropy(torch.zeros(5, 16), torch.randn(4, 16), torch.arange(5) % 4)
        tensor(1.3863)
    """
    layer = _validate_layer("", hidden, weight, bias)
    config = LossConfig(
        "cross_entropy",
        validate_reduction(reduction),
        get_result_dtype(layer[0]),
        *validate_scaling(temperature, softcap, layer[0]),
        label_smoothing=validate_label_smoothing(label_smoothing),
        ignore_index=ignore_index,
    )
    return _compute_target_loss(config, layer, targets, mask, hidden.shape[:-1])


def linear_token_log_probs(
    hidden: Tensor,
    weight: Tensor,
    targets: Tensor,
    *,
    bias: Tensor | None = None,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    ignore_index: int = -100,
    return_entropy: bool = False,
) -> Any:
    """Compute `token_log_probs` of `hidden @ weight.T + bias` without storing those logits.

    Args:
        hidden: Hidden states of shape (..., hidden_size).
        weight: The output layer's weight, of shape (class_count, hidden_size).
        targets: Class indices of shape (...).
        bias: The output layer's bias, of shape (class_count,).
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        ignore_index: The target that marks a row which does not count.
        return_entropy: Whether to return the entropy of each row too.

    Returns:
        The log-probabilities in nats, with the shape of `targets`, or a tuple of them and the
        entropies. Both are 0 in rows that do not count, and float32 unless `hidden` is float64.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.
        IndexError: A target is out of range. On a GPU this is a device-side assertion.

    Examples:
        >>> linear_token_log_probs(torch.zeros(2, 16), torch.randn(4, 16), torch.tensor([3, -100]))
        tensor([-1.3863,  0.0000])
    """
    layer = _validate_layer("", hidden, weight, bias)
    name = "cross_entropy_and_entropy" if return_entropy else "cross_entropy"
    scaling = validate_scaling(temperature, softcap, layer[0])
    config = LossConfig(
        name, "none", get_result_dtype(layer[0]), *scaling, ignore_index=ignore_index
    )
    losses = _compute_target_loss(config, layer, targets, mask, hidden.shape[:-1])
    return unpack_token_results(losses, return_entropy)


def linear_kl_divergence(
    p_hidden: Tensor,
    p_weight: Tensor,
    q_hidden: Tensor,
    q_weight: Tensor,
    *,
    p_bias: Tensor | None = None,
    q_bias: Tensor | None = None,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compute `kl_divergence` between two output layers without storing their logits.

    Gradients reach every tensor that requires one, so freeze or detach a teacher's weight.

    Args:
        p_hidden: The hidden states of p, such as a teacher's, of shape (..., p_hidden_size).
        p_weight: The output weight of p, of shape (class_count, p_hidden_size).
        q_hidden: The hidden states of q, of shape (..., q_hidden_size).
        q_weight: The output weight of q, of shape (class_count, q_hidden_size).
        p_bias: The output bias of p, of shape (class_count,).
        q_bias: The output bias of q, of shape (class_count,).
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> teacher = torch.ones(5, 2), torch.tensor([[1.0, 1.0], [0.0, 0.0]])
        >>> linear_kl_divergence(*teacher, torch.zeros(5, 3), torch.randn(2, 3))
        tensor(0.3278)
    """
    p, q = (p_hidden, p_weight, p_bias), (q_hidden, q_weight, q_bias)
    return _compute_divergence("kl_divergence", p, q, temperature, softcap, mask, reduction)


def linear_js_divergence(
    p_hidden: Tensor,
    p_weight: Tensor,
    q_hidden: Tensor,
    q_weight: Tensor,
    *,
    p_bias: Tensor | None = None,
    q_bias: Tensor | None = None,
    beta: float = 0.5,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compute `js_divergence` between two output layers without storing their logits.

    Gradients reach every tensor that requires one, so freeze or detach a teacher's weight.

    Args:
        p_hidden: The hidden states of p, such as a teacher's, of shape (..., p_hidden_size).
        p_weight: The output weight of p, of shape (class_count, p_hidden_size).
        q_hidden: The hidden states of q, of shape (..., q_hidden_size).
        q_weight: The output weight of q, of shape (class_count, q_hidden_size).
        p_bias: The output bias of p, of shape (class_count,).
        q_bias: The output bias of q, of shape (class_count,).
        beta: The weight of p in the mixture, strictly between 0 and 1.
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> teacher = torch.ones(5, 2), torch.tensor([[1.0, 1.0], [0.0, 0.0]])
        >>> linear_js_divergence(*teacher, torch.zeros(5, 3), torch.randn(2, 3))
        tensor(0.0895)
    """
    p, q = (p_hidden, p_weight, p_bias), (q_hidden, q_weight, q_bias)
    options = temperature, softcap, mask, reduction, validate_beta(beta)
    return _compute_divergence("js_divergence", p, q, *options)
