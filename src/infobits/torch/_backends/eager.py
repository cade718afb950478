"""The losses in torch operations: for other devices, function transforms and second derivatives.

They are as stable as the kernels, and so are the gradients that autograd derives from them. A value
that must not count is replaced before it is used, since autograd would multiply it by 0 into NaN.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, where
from torch.nn.functional import logsigmoid
from torch.utils.checkpoint import checkpoint

from .config import DROP_IN_LOSSES, ELEMENTWISE_LOSSES, LossConfig, Tensors, get_row_mask

_CHUNK_SIZE = 1 << 24  # elements of which the intermediate results exist at one time


def _apply_softcap(config: LossConfig, logits: Tensor) -> Tensor:
    if not config.softcap:
        return logits
    is_infinite = logits.isinf()
    capped = (where(is_infinite, 0, logits) / config.softcap).tanh() * config.softcap
    return where(is_infinite, logits, capped)


def _scale_logits(config: LossConfig, logits: Tensor) -> Tensor:
    """Divide by the temperature, whose gradient an infinite logit must not turn into NaN."""
    if not isinstance(config.temperature, Tensor):
        return logits / config.temperature
    temperature = config.temperature.to(logits.dtype)
    is_masked = logits.detach() / temperature.detach().clamp(max=1) ** 2 == -math.inf
    return where(
        is_masked, logits / temperature.detach(), where(is_masked, 0, logits) / temperature
    )


def _compute_log_softmax(config: LossConfig, logits: Tensor) -> Tensor:
    """Compute ln softmax, with the 1 of a dominant class kept out of the sum."""
    maximum, index = logits.max(-1, keepdim=True)
    has_dominant = _scale_logits(config, logits - maximum).detach().exp().sum(-1, keepdim=True) < 2
    is_dominant = has_dominant & (index == torch.arange(logits.shape[-1], device=logits.device))
    shifted = logits - where(has_dominant, maximum, maximum.detach())
    u = where(is_dominant, 0, _scale_logits(config, shifted))
    other_sum = where(is_dominant, 0, u.exp()).sum(-1, keepdim=True)
    return u - where(has_dominant, other_sum, other_sum - 1).log1p()


def _multiply_log(weight: Tensor, log: Tensor) -> Tensor:
    """Compute weight·log, with 0·∞ = 0."""
    return weight * where((weight == 0) & log.isinf(), 0, log)


def _subtract_exactly(b: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    """Return b − a and its rounding error."""
    difference = b - a
    recovered_a = b - difference
    return difference, (b - (difference + recovered_a)) + (recovered_a - a)


def _compute_exp_remainder(d: Tensor) -> Tensor:
    """Compute e^d − 1 − d without cancellation."""
    is_small = d.abs() < (0.02 if d.dtype == torch.float64 else 0.25)
    small = where(is_small, d, 0)
    series = small / 5040
    for factorial in (720, 120, 24, 6, 2):
        series = (series + 1 / factorial) * small
    return where(is_small, series * small, d.expm1() - d)


def _compute_log_probabilities(
    config: LossConfig, p_logits: Tensor, q_logits: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return ln p, ln q, where |ln(q/p)| < 1, and there ln(q/p) without the rounding of either."""
    a, b = _apply_softcap(config, p_logits), _apply_softcap(config, q_logits)
    log_p, log_q = _compute_log_softmax(config, a), _compute_log_softmax(config, b)
    rounded = log_q - log_p
    high, low = _subtract_exactly(b, a)
    if cap := config.softcap:  # tanh x − tanh y = tanh(x − y)·(1 − tanh x·tanh y)
        overlap = a * b / cap**2
        product = ((q_logits - p_logits) / cap).tanh() * (1 - overlap) * cap
        high, low = where(overlap < 0.99, product, high), where(overlap < 0.99, 0, low)
    offset_high, offset_low = _subtract_exactly(b.amax(-1, True), a.amax(-1, True))
    d = _scale_logits(config, (high - offset_high) + (low - offset_low))
    d = (d - (log_p.amax(-1, True) - log_q.amax(-1, True))).detach()
    is_near = (d.abs() < 1) & rounded.isfinite()
    excess = where(is_near, log_p.exp() * d.expm1(), log_q.exp() - log_p.exp()).detach()
    d = d - excess.sum(-1, keepdim=True) + (rounded - rounded.detach())
    return log_p, log_q, is_near, where(is_near, d, 0)


def _compute_entropy(config: LossConfig, logits: Tensor, *_: Any) -> Tensor:
    """With p₀ as p at this point, H(p) = H(p₀) − Σ (p − p₀)·ln p₀ − KL(p‖p₀).

    The last two terms are 0 but carry the derivatives, which so stay accurate where p is flat.
    """
    logits = _apply_softcap(config, logits)
    log_p = _compute_log_softmax(config, logits)
    p, log_p0 = log_p.exp(), log_p.detach()
    u = where(log_p0.isinf(), 0, _scale_logits(config, logits - logits.amax(-1, True)).detach())
    centered = u - (p.detach() * u).sum(-1, keepdim=True)
    d = where(log_p0.isinf(), 0, log_p0 - log_p)
    terms = _multiply_log(p.detach(), log_p0) + (p - p.detach()) * centered + p * (d.expm1() - d)
    return -terms.sum(-1)


def _compute_kl_divergence(config: LossConfig, a: Tensor, b: Tensor, *_: Any) -> Tensor:
    log_p, log_q, is_near, d = _compute_log_probabilities(config, a, b)
    p, q = log_p.exp(), log_q.exp()
    far_terms = q - p - _multiply_log(p, where(log_p.isinf(), 0, log_q - log_p))
    far_terms = far_terms + where(b.isinf() & ~a.isinf(), math.inf, 0)
    return where(is_near, p * _compute_exp_remainder(d), far_terms).sum(-1)


def _compute_js_divergence(config: LossConfig, a: Tensor, b: Tensor, *_: Any) -> Tensor:
    log_p, log_q, is_near, d = _compute_log_probabilities(config, a, b)
    p_weight, q_weight = config.beta, 1 - config.beta
    log_p_weight, log_q_weight = math.log(p_weight), math.log1p(-p_weight)
    p, q = log_p.exp() * p_weight, log_q.exp() * q_weight
    near_terms = p * _compute_exp_remainder((q_weight * d.expm1()).log1p())
    near_terms = near_terms + q * _compute_exp_remainder((p_weight * (-d).expm1()).log1p())
    in_both = ~(log_p.isinf() | log_q.isinf())
    log_odds = where(in_both, log_q - log_p, 0) + (log_q_weight - log_p_weight)
    overlap = where(in_both, p * logsigmoid(-log_odds) + q * logsigmoid(log_odds), 0)
    terms = where(is_near, near_terms, overlap - p * log_p_weight - q * log_q_weight)
    upper_bound = -(p_weight * log_p_weight + q_weight * log_q_weight)
    from_overlap = upper_bound + overlap.sum(-1)
    return where(from_overlap > upper_bound / 2, from_overlap, terms.sum(-1))


def _compute_cross_entropy(
    config: LossConfig, logits: Tensor, target: Tensor, weight: Tensor | None, *_: Any
) -> Tensor:
    class_count, smoothing = logits.shape[-1], config.label_smoothing
    weight = logits.new_ones(class_count) if weight is None else weight
    log_p = _compute_log_softmax(config, _apply_softcap(config, logits))
    if target.is_floating_point():
        smoothed = target * (1 - smoothing) + smoothing / class_count
        return -_multiply_log(smoothed * weight, log_p).sum(-1)
    index = target.unsqueeze(-1)
    target_weight = weight.expand_as(log_p).gather(-1, index) * (1 - smoothing)
    losses = -_multiply_log(target_weight, log_p.gather(-1, index)).squeeze(-1)
    if smoothing:
        losses = losses - smoothing / class_count * _multiply_log(weight, log_p).sum(-1)
    return losses


def _compute_cross_entropy_and_entropy(config: LossConfig, logits: Tensor, *others: Any) -> Tensor:
    losses = _compute_cross_entropy(config, logits, *others), _compute_entropy(config, logits)
    return torch.stack(losses, -1)


def _compute_binary_cross_entropy(
    _: LossConfig, logits: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None
) -> Tensor:
    positive = target if pos_weight is None else target * pos_weight
    losses = _multiply_log(positive, logsigmoid(logits))
    losses = -(losses + _multiply_log(1 - target, logsigmoid(-logits)))
    return losses if weight is None else losses * weight


def _compute_bucket_logits(config: LossConfig, logits: Tensor, indices: Tensor, *_: Any) -> Tensor:
    logits = _apply_softcap(config, logits)
    u = _scale_logits(config, logits - logits.detach().amax(-1, True))
    is_padding = indices == -1
    indices = where(is_padding, 0, indices)
    counts = torch.zeros_like(u).scatter_add(-1, indices, (~is_padding).to(u.dtype))
    tail = where(counts > 0, -math.inf, u)
    is_empty = tail.amax(-1, True) == -math.inf
    tail = where(is_empty, -math.inf, where(is_empty, 0, tail).logsumexp(-1, True))
    tail = where(counts.amax(-1, True) > 1, math.nan, tail)
    return torch.cat([where(is_padding, -math.inf, u.gather(-1, indices)), tail], -1)


def _compute_sampled_kl_divergence(_: LossConfig, log_p: Tensor, log_q: Tensor, *__: Any) -> Tensor:
    return _compute_exp_remainder(log_q - log_p)


def _compute_gaussian_kl_divergence(
    _: LossConfig, mean: Tensor, log_variance: Tensor, *prior: Any
) -> Tensor:
    prior_mean, prior_log_variance = prior
    if prior_mean is not None:
        mean = (mean - prior_mean) * (-0.5 * prior_log_variance).exp()
        log_variance = log_variance - prior_log_variance
    return (mean * mean + _compute_exp_remainder(log_variance)).sum(-1) / 2


_ROW_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "binary_cross_entropy": _compute_binary_cross_entropy,
    "bucket_logits": _compute_bucket_logits,
    "cross_entropy": _compute_cross_entropy,
    "cross_entropy_and_entropy": _compute_cross_entropy_and_entropy,
    "entropy": _compute_entropy,
    "gaussian_kl_divergence": _compute_gaussian_kl_divergence,
    "js_divergence": _compute_js_divergence,
    "kl_divergence": _compute_kl_divergence,
    "sampled_kl_divergence": _compute_sampled_kl_divergence,
}


def _fill_masked_rows(tensor: Tensor, mask: Tensor | None, value: int = 0) -> Tensor:
    if mask is None:
        return tensor
    return where(mask if mask.ndim == tensor.ndim else mask.unsqueeze(-1), tensor, value)


def _evaluate_rows(config: LossConfig, dtype: torch.dtype, *tensors: Any) -> Tensor:
    """Compute each row's result in `dtype`. Masked rows are replaced before and after."""
    inputs = [x if x is None or not x.is_floating_point() else x.to(dtype) for x in tensors]
    mask = inputs.pop()
    for slot, tensor in enumerate(inputs):
        if tensor is not None and (slot < 2 or config.name != "cross_entropy"):
            is_index_list = slot == 1 and config.name == "bucket_logits"
            inputs[slot] = _fill_masked_rows(tensor, mask, -1 if is_index_list else 0)
    return _fill_masked_rows(_ROW_FUNCTIONS[config.name](config, *inputs), mask)


def _evaluate_chunks(config: LossConfig, dtype: torch.dtype, *tensors: Any) -> Tensor:
    """Evaluate chunks of rows, and again in the backward pass, so that only inputs are saved."""
    first = tensors[0]
    row_shape = first.shape if config.name in ELEMENTWISE_LOSSES else first.shape[:-1]
    if first.numel() <= _CHUNK_SIZE or max(row_shape, default=1) == 1:
        return checkpoint(
            _evaluate_rows, config, dtype, *tensors, use_reentrant=False, preserve_rng_state=False
        )
    axis = max(range(len(row_shape)), key=row_shape.__getitem__)
    step = max(row_shape[axis] * _CHUNK_SIZE // first.numel(), 1)
    if config.name == "binary_cross_entropy":
        tensors = tuple(x if x is None else x.expand(first.shape) for x in tensors)
    chunks = [
        [x] * -(-row_shape[axis] // step)
        if x is None or (slot == 2 and config.name == "cross_entropy")
        else x.split(step, axis)
        for slot, x in enumerate(tensors)
    ]
    return torch.cat([_evaluate_chunks(config, dtype, *c) for c in zip(*chunks, strict=True)], axis)


def reduce_losses(config: LossConfig, losses: Tensor, row_weights: Tensor | None) -> Tensor:
    """Reduce the rows' losses. The mean divides by the sum of `row_weights`, which default to 1."""
    if config.reduction == "mean":
        count = losses.new_full((), losses.numel()) if row_weights is None else row_weights.sum()
        losses = losses.sum() / (count if config.name in DROP_IN_LOSSES else count.clamp(min=1))
    return ((losses.sum() if config.reduction == "sum" else losses) + 0.0).to(config.dtype)


def evaluate_loss(config: LossConfig, tensors: Tensors, *, recompute: bool = False) -> Tensor:
    """Compute the loss in float32 or wider, as a graph that autograd can differentiate.

    With `recompute`, the graph saves only the inputs. Function transforms do not support that.
    """
    first, second, third, fourth, mask = tensors
    is_double = any(x is not None and x.dtype == torch.float64 for x in tensors)
    dtype = torch.float64 if is_double else torch.float32
    row_weights = mask
    if "cross_entropy" in config.name and second is not None and not second.is_floating_point():
        row_weights = mask = get_row_mask(config, second, mask)
        assert mask is not None
        second = where(mask, second.long(), 0)
        if third is not None:
            row_weights = third.to(dtype).gather(0, second.flatten()).view_as(second) * mask
    evaluate = _evaluate_chunks if recompute else _evaluate_rows
    losses = evaluate(config, dtype, first, second, third, fourth, mask)
    return reduce_losses(config, losses, row_weights)


def differentiate_loss(
    evaluate: Callable[[LossConfig, Tensors], Tensor],
    config: LossConfig,
    tensors: Tensors,
    grad_input_indices: Sequence[int],
    grad_output: Tensor,
) -> Sequence[Tensor]:
    """Differentiate `evaluate` by autograd. The gradients get a graph if grad mode is enabled."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases separate the inputs where one was computed from another.
        aliases: list[Any] = [x if x is None else x.view_as(x) for x in tensors]
        loss = evaluate(config, aliases)
    inputs = [aliases[index] for index in grad_input_indices]
    return torch.autograd.grad(loss, inputs, grad_output, create_graph=create_graph)
