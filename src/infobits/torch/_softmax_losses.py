"""Entropy, divergences and token log-probabilities of softmax distributions."""

import math
from typing import Any

import torch
from torch import Tensor

from ._autograd import compute_loss
from ._backends.config import LossConfig
from ._validation import (
    INTEGER_DTYPES,
    check_class_counts,
    check_targets,
    check_tensor,
    check_values,
    get_result_dtype,
    validate_beta,
    validate_mask,
    validate_reduction,
    validate_rows,
    validate_scaling,
)


def _compute_divergence(
    name: str,
    p_logits: Tensor,
    q_logits: Tensor,
    temperature: float | Tensor,
    softcap: float | None,
    mask: Tensor | None,
    reduction: str,
    dim: int,
    beta: float = 0.5,
) -> Tensor:
    p, q = validate_rows(p_logits, "p_logits", dim), validate_rows(q_logits, "q_logits", dim)
    if p.shape != q.shape:
        check_class_counts("p_logits", p.shape[-1], "q_logits", q.shape[-1])
        p, q = torch.broadcast_tensors(p, q)
    scaling = validate_scaling(temperature, softcap, p)
    config = LossConfig(name, validate_reduction(reduction), get_result_dtype(p, q), *scaling, beta)
    return compute_loss(config, p, q, None, None, validate_mask(mask, p.shape[:-1]))


def kl_divergence(
    p_logits: Tensor,
    q_logits: Tensor,
    *,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
    dim: int = -1,
) -> Tensor:
    """Compute KL(p‖q) between two softmax distributions, in nats, with gradients to both.

    Args:
        p_logits: The logits of p, such as a teacher's. -inf masks an outcome.
        q_logits: The logits of q. The two broadcast, except along `dim`.
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".
        dim: The dimension of the outcomes.

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> teacher = torch.tensor([[1.0, 2.0, -torch.inf]])
        >>> kl_divergence(teacher, torch.tensor([[2.0, 0.5, -torch.inf]]))
        tensor(0.7158)
    """
    options = temperature, softcap, mask, reduction, dim
    return _compute_divergence("kl_divergence", p_logits, q_logits, *options)


def js_divergence(
    p_logits: Tensor,
    q_logits: Tensor,
    *,
    beta: float = 0.5,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
    dim: int = -1,
) -> Tensor:
    """Compute the Jensen-Shannon divergence β·KL(p‖m) + (1 − β)·KL(q‖m), in nats.

    The mixture is m = β·p + (1 − β)·q. For the default β of ½ the result is from 0 to ln 2.

    Args:
        p_logits: The logits of p, such as a teacher's. -inf masks an outcome.
        q_logits: The logits of q. The two broadcast, except along `dim`.
        beta: The weight of p in the mixture, strictly between 0 and 1.
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".
        dim: The dimension of the outcomes.

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> js_divergence(torch.tensor([0.0, -torch.inf]), torch.tensor([-torch.inf, 0.0]))
        tensor(0.6931)
    """
    options = temperature, softcap, mask, reduction, dim, validate_beta(beta)
    return _compute_divergence("js_divergence", p_logits, q_logits, *options)


def entropy(
    logits: Tensor,
    *,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
    dim: int = -1,
) -> Tensor:
    """Compute the entropy of a softmax distribution, in nats.

    Args:
        logits: The logits. -inf masks an outcome.
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".
        dim: The dimension of the outcomes.

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> entropy(torch.tensor([[3.0, 3.0, -torch.inf]]))
        tensor(0.6931)
    """
    rows = validate_rows(logits, "logits", dim)
    scaling = validate_scaling(temperature, softcap, rows)
    config = LossConfig("entropy", validate_reduction(reduction), get_result_dtype(rows), *scaling)
    return compute_loss(config, rows, None, None, None, validate_mask(mask, rows.shape[:-1]))


def unpack_token_results(losses: Tensor, return_entropy: bool) -> Any:
    """Turn cross-entropies, with or without entropies, into the result of `token_log_probs`."""
    return (0.0 - losses[..., 0], losses[..., 1].clone()) if return_entropy else 0.0 - losses


def token_log_probs(
    logits: Tensor,
    targets: Tensor,
    *,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    ignore_index: int = -100,
    return_entropy: bool = False,
) -> Any:
    """Compute ln softmax(logits)[targets] for each token, as DPO, PPO and GRPO need.

    Row i is scored against target i, so pass `logits[:, :-1]` and `input_ids[:, 1:]` for a causal
    language model. Neither is copied.

    Args:
        logits: Logits of shape (..., class_count).
        targets: Class indices of shape (...).
        temperature: The divisor of the logits: a positive number or a one-element tensor. The
            result is not multiplied by its square.
        softcap: If given, logits become `softcap * tanh(logits / softcap)` before the
            temperature applies. A logit of -inf still masks its outcome.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        ignore_index: The target that marks a row which does not count.
        return_entropy: Whether to return the entropy of each row too.

    Returns:
        The log-probabilities in nats, with the shape of `targets`, or a tuple of them and the
        entropies. Both are 0 in rows that do not count, and float32 unless `logits` is float64.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.
        IndexError: A target is out of range. On a GPU this is a device-side assertion.

    Examples:
        >>> token_log_probs(torch.zeros(3, 4, dtype=torch.bfloat16), torch.tensor([2, 0, -100]))
        tensor([-1.3863, -1.3863,  0.0000])
    """
    row_shape = validate_rows(logits, "logits").shape[:-1]
    check_targets(targets, row_shape)
    name = "cross_entropy_and_entropy" if return_entropy else "cross_entropy"
    scaling = validate_scaling(temperature, softcap, logits)
    config = LossConfig(name, "none", get_result_dtype(logits), *scaling, ignore_index=ignore_index)
    losses = compute_loss(config, logits, targets, None, None, validate_mask(mask, row_shape))
    return unpack_token_results(losses, return_entropy)


def _append_tail_log_prob(p_log_probs: Tensor, q_tail: Tensor, mask: Tensor | None) -> Tensor:
    """Append ln(1 − Σ p), or -inf where that mass is only the rounding of `p_log_probs`."""
    dtype = torch.float32 if p_log_probs.is_mps else torch.float64
    log_probs = p_log_probs.to(dtype)
    if mask is not None:
        log_probs = torch.where(mask.unsqueeze(-1), log_probs, -math.inf)
    tail = 1 - log_probs.exp().sum(-1, keepdim=True)
    # Served log-probabilities are often rounded in half precision, whatever dtype they arrive in.
    tolerance = 0.05
    check_values(
        1 - tail.detach().squeeze(-1),
        "exp(p_log_probs).sum(-1)",
        lambda total: ~(total > 1 + tolerance),
        "must be at most 1 (pass log-probabilities, not logits or probabilities)",
    )
    rounding = 8 * max(torch.finfo(p_log_probs.dtype).eps, torch.finfo(torch.float32).eps)
    is_empty = (tail <= 0) | ((tail <= rounding) & (q_tail == -math.inf))
    log_tail = torch.where(is_empty, -math.inf, torch.where(is_empty, 1, tail).log())
    return torch.cat([log_probs, log_tail], -1)


def topk_kl_divergence(
    p_indices: Tensor,
    p_log_probs: Tensor,
    q_logits: Tensor,
    *,
    temperature: float | Tensor = 1.0,
    softcap: float | None = None,
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compute KL(p‖q) from the top k log-probabilities of p, in nats.

    All other classes form one tail bucket, in both distributions. So the result is a lower bound on
    the full divergence, and equals it when k is the number of classes.

    Args:
        p_indices: The classes that p lists, of shape (..., k), unique within each row.
        p_log_probs: Their log-probabilities under the whole of p, not renormalised over the top k.
            An entry of -inf is padding, and its index is ignored.
        q_logits: Logits of shape (..., class_count).
        temperature: The divisor of `q_logits`. The tail of p is unknown and cannot be rescaled, so
            `p_log_probs` must be at the intended temperature already.
        softcap: If given, `q_logits` become `softcap * tanh(q_logits / softcap)` first.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, an index is repeated, or a row of p sums to over 1.
        IndexError: An index is out of range. On a GPU, bad values are device-side assertions.

    Examples:
        >>> log_probs, indices = torch.tensor([[0.6, 0.3, 0.05, 0.05]]).log().topk(2)
        >>> topk_kl_divergence(indices, log_probs, torch.zeros(1, 4))
        tensor(0.4190)
    """
    check_tensor(p_indices, "p_indices", (*INTEGER_DTYPES, torch.uint16, torch.uint32))
    validate_rows(p_log_probs, "p_log_probs")
    row_shape = validate_rows(q_logits, "q_logits").shape[:-1]
    if p_indices.shape != p_log_probs.shape or p_indices.shape[:-1] != row_shape:
        raise ValueError(
            f"p_indices and p_log_probs must both have shape (..., k) with the rows of q_logits, "
            f"{tuple(row_shape)}, not {tuple(p_indices.shape)} and {tuple(p_log_probs.shape)}"
        )
    mask, dtype = validate_mask(mask, row_shape), get_result_dtype(p_log_probs, q_logits)
    is_padding = p_log_probs == -math.inf
    is_padding = is_padding if mask is None else is_padding | ~mask.unsqueeze(-1)
    indices, class_count = p_indices.long(), q_logits.shape[-1]
    check_values(
        indices,
        "p_indices",
        lambda x: is_padding | ((x >= 0) & (x < class_count)),
        "must be class indices of q_logits",
        IndexError,
    )
    config = LossConfig(
        "bucket_logits", "none", dtype, *validate_scaling(temperature, softcap, q_logits)
    )
    q_buckets = compute_loss(
        config, q_logits, indices.masked_fill(is_padding, -1), None, None, mask
    )
    p_buckets = _append_tail_log_prob(p_log_probs, q_buckets[..., -1:], mask).to(dtype)
    return kl_divergence(p_buckets, q_buckets, mask=mask, reduction=reduction)
