"""The KL penalties of policy optimisation and of variational autoencoders."""

import torch
from torch import Tensor

from ._autograd import compute_loss
from ._backends.config import LossConfig
from ._backends.eager import reduce_losses
from ._validation import (
    check_tensor,
    get_result_dtype,
    validate_mask,
    validate_reduction,
    validate_rows,
)


def sampled_kl_divergence(
    p_log_probs: Tensor,
    q_log_probs: Tensor,
    *,
    estimator: str = "k3",
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Estimate KL(p‖q) from tokens that were sampled from p, in nats.

    With d = ln q − ln p, Schulman's estimators are k1 = −d, k2 = d²/2 and k3 = e^d − 1 − d. Both
    k1 and k3 are unbiased, k2 and k3 are never negative, and k3 is computed without cancellation.
    Gradients are those of the formula, with the sampled tokens held fixed.

    Args:
        p_log_probs: The log-probability of each token under p, the policy that sampled it.
        q_log_probs: The log-probability of the same token under q, such as a reference model.
        estimator: "k1", "k2" or "k3".
        mask: True or 1 for the tokens that count. The others give 0, whatever they hold.
        reduction: "mean" over the tokens that count (0 if none does), "sum", or "none".

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> sampled_kl_divergence(torch.tensor([-1.0]), torch.tensor([-1.0 + 2**-14]))
        tensor(1.8627e-09)
    """
    check_tensor(p_log_probs, "p_log_probs")
    check_tensor(q_log_probs, "q_log_probs")
    if p_log_probs.shape != q_log_probs.shape:
        raise ValueError(
            f"p_log_probs has shape {tuple(p_log_probs.shape)} and q_log_probs has "
            f"{tuple(q_log_probs.shape)}, but both must have one value for each token"
        )
    if estimator not in ("k1", "k2", "k3"):
        raise ValueError(f'estimator must be "k1", "k2" or "k3", not {estimator!r}')
    mask, dtype = validate_mask(mask, p_log_probs.shape), get_result_dtype(p_log_probs, q_log_probs)
    config = LossConfig("sampled_kl_divergence", validate_reduction(reduction), dtype)
    if estimator == "k3":
        return compute_loss(config, p_log_probs, q_log_probs, None, None, mask)
    log_ratio = p_log_probs.to(dtype) - q_log_probs.to(dtype)
    log_ratio = log_ratio if mask is None else torch.where(mask, log_ratio, 0)
    return reduce_losses(config, log_ratio if estimator == "k1" else log_ratio**2 / 2, mask)


def gaussian_kl_divergence(
    mean: Tensor,
    log_variance: Tensor,
    prior_mean: Tensor | None = None,
    prior_log_variance: Tensor | None = None,
    *,
    mask: Tensor | None = None,
    reduction: str = "mean",
    dim: int = -1,
) -> Tensor:
    """Compute the KL divergence from a diagonal normal to a prior, the term of a VAE, in nats.

    With d = log_variance − prior_log_variance, each row gives the sum along `dim` of
    ((mean − prior_mean)² / prior_variance + e^d − 1 − d) / 2, computed without cancellation.

    Args:
        mean: The means.
        log_variance: The natural logarithms of the variances. All four tensors broadcast.
        prior_mean: The prior's means; 0 by default.
        prior_log_variance: The logarithms of the prior's variances; 0 by default.
        mask: True or 1 for the rows that count. The others give 0, whatever they hold.
        reduction: "mean" over the rows that count (0 if none does), "sum", or "none".
        dim: The latent dimension, which is summed.

    Returns:
        A float64 tensor for float64 input, and otherwise a float32 one.

    Raises:
        TypeError: An argument is not a tensor of a supported dtype.
        ValueError: The shapes do not match, or an option is out of range.

    Examples:
        >>> gaussian_kl_divergence(torch.ones(8, 2), torch.zeros(8, 2))
        tensor(1.)
    """
    inputs = {"mean": mean, "log_variance": log_variance}
    if prior_mean is not None or prior_log_variance is not None:
        zero = validate_rows(mean, "mean", dim).new_zeros(())
        inputs["prior_mean"] = zero if prior_mean is None else prior_mean
        inputs["prior_log_variance"] = zero if prior_log_variance is None else prior_log_variance
    for name, tensor in inputs.items():
        check_tensor(tensor, name)
    tensors = list(inputs.values())
    if any(tensor.shape != mean.shape for tensor in tensors):
        try:
            tensors = torch.broadcast_tensors(*tensors)
        except RuntimeError:
            shapes = ", ".join(f"{name} {tuple(x.shape)}" for name, x in inputs.items())
            raise ValueError(f"the shapes do not broadcast: {shapes}") from None
    rows = [validate_rows(tensor, "mean", dim) for tensor in tensors]
    config = LossConfig(
        "gaussian_kl_divergence", validate_reduction(reduction), get_result_dtype(*rows)
    )
    return compute_loss(
        config, *rows, *[None] * (4 - len(rows)), validate_mask(mask, rows[0].shape[:-1])
    )
