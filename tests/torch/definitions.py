"""Each loss from its definition, in float64 torch operations that share no code with infobits."""

import functools
import math

import torch
from torch import where
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

INF = torch.inf


def compute_with_gradients(function, *inputs, **options):
    """Return the value and the gradients by each float input, under an uneven output gradient."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    value = function(*inputs, **options)
    value = torch.stack(value) if isinstance(value, tuple) else value
    grad_output = torch.linspace(1, 2, value.numel(), dtype=torch.float32).reshape(value.shape)
    leaves = [x for x in inputs if x.requires_grad]
    return value.detach(), *torch.autograd.grad(value, leaves, grad_output.to(value))


def assert_matches(function, definition, *inputs, **options):
    """Check the value to the promised relative error, and gradients relative to their largest."""
    actual = compute_with_gradients(function, *inputs, **options)
    doubles = [x.double() if x.is_floating_point() else x for x in inputs]
    expected = compute_with_gradients(definition, *doubles, **options)
    for index, (result, truth) in enumerate(zip(actual, expected, strict=True)):
        tolerance = 1e-12 if result.dtype == torch.float64 else 1e-5
        largest = truth.abs().max().item() if truth.numel() else 0
        info = torch.finfo(result.dtype)
        # The definitions cancel, so they have an absolute error of their own.
        floor = tolerance * largest + info.tiny * info.eps if index else 1e-14
        assert_close(result.double(), truth, rtol=max(tolerance, info.eps), atol=floor)


def _compute_log_softmax(logits, temperature=1.0, softcap=None):
    if softcap:
        logits = where(logits.isinf(), logits, softcap * (logits / softcap).tanh())
    return (logits / temperature).log_softmax(-1)


def _sum_log_ratios(log_p, log_q):
    return (log_p.exp() * where(log_p == -INF, 0, log_p - log_q)).sum(-1)


def _reduce_losses(losses, mask, reduction):
    mask = torch.ones_like(losses, dtype=bool) if mask is None else mask.expand(losses.shape)
    losses = where(mask, losses, 0)
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / mask.sum()}[reduction]


def _add_reduction(compute_rows):
    @functools.wraps(compute_rows)
    def compute_loss(*inputs, mask=None, reduction="mean", **options):
        return _reduce_losses(compute_rows(*inputs, **options), mask, reduction)

    return compute_loss


@_add_reduction
def entropy(logits, **scaling):
    return -_sum_log_ratios(_compute_log_softmax(logits, **scaling), 0)


@_add_reduction
def kl_divergence(a, b, **scaling):
    return _sum_log_ratios(_compute_log_softmax(a, **scaling), _compute_log_softmax(b, **scaling))


@_add_reduction
def js_divergence(a, b, beta=0.5, **scaling):
    log_p, log_q = _compute_log_softmax(a, **scaling), _compute_log_softmax(b, **scaling)
    # It is the mutual information between an outcome and the distribution that it came from.
    in_both = (log_p > -INF) & (log_q > -INF)
    log_odds = where(in_both, log_p - log_q, 0) + math.log(beta / (1 - beta))
    terms = beta * log_p.exp() * logsigmoid(log_odds) + (1 - beta) * log_q.exp() * logsigmoid(
        -log_odds
    )
    return where(in_both, terms, 0).sum(-1) - beta * math.log(beta) - (1 - beta) * math.log1p(-beta)


def token_log_probs(logits, targets, mask=None, return_entropy=False, **scaling):
    mask = (targets != -100) & (True if mask is None else mask)
    log_probs = _compute_log_softmax(logits, **scaling).gather(-1, targets.clamp(min=0)[..., None])
    log_probs = where(mask, log_probs[..., 0], 0)
    if return_entropy:
        return log_probs, entropy(logits, mask=mask, reduction="none", **scaling)
    return log_probs


def cross_entropy(logits, targets, label_smoothing=0.0, mask=None, reduction="mean", **scaling):
    losses = -token_log_probs(logits, targets, **scaling) * (1 - label_smoothing)
    if label_smoothing:
        losses = losses - label_smoothing * _compute_log_softmax(logits, **scaling).mean(-1)
    return _reduce_losses(losses, (targets != -100) & (True if mask is None else mask), reduction)


@_add_reduction
def topk_kl_divergence(indices, log_p, logits, **scaling):
    log_q = _compute_log_softmax(logits, **scaling)
    p_tail = (1 - log_p.exp().sum(-1, keepdim=True)).log()
    q_tail = log_q.scatter(-1, indices, -INF).logsumexp(-1, keepdim=True)
    return _sum_log_ratios(
        torch.cat([log_p, p_tail], -1), torch.cat([log_q.gather(-1, indices), q_tail], -1)
    )


@_add_reduction
def sampled_kl_divergence(log_p, log_q, estimator="k3"):
    d = log_q - log_p
    return {"k1": -d, "k2": d * d / 2, "k3": d.expm1() - d}[estimator]


@_add_reduction
def gaussian_kl_divergence(mean, log_variance, prior_mean=0.0, prior_log_variance=None):
    prior_scale = 1.0 if prior_log_variance is None else (prior_log_variance / 2).exp()
    normal = torch.distributions.Normal
    prior = normal(prior_mean + 0 * mean, prior_scale)
    return torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), prior).sum(-1)
