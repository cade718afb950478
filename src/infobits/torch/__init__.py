"""Losses from logits for PyTorch, with autograd. They are in nats, as PyTorch's are."""

from .._core.extras import import_optional

import_optional("torch", "torch")

from ._drop_ins import binary_cross_entropy_with_logits, cross_entropy  # noqa: E402
from ._kl_terms import gaussian_kl_divergence, sampled_kl_divergence  # noqa: E402
from ._linear_losses import (  # noqa: E402
    linear_cross_entropy,
    linear_js_divergence,
    linear_kl_divergence,
    linear_token_log_probs,
)
from ._softmax_losses import (  # noqa: E402
    entropy,
    js_divergence,
    kl_divergence,
    token_log_probs,
    topk_kl_divergence,
)

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "entropy",
    "gaussian_kl_divergence",
    "js_divergence",
    "kl_divergence",
    "linear_cross_entropy",
    "linear_js_divergence",
    "linear_kl_divergence",
    "linear_token_log_probs",
    "sampled_kl_divergence",
    "token_log_probs",
    "topk_kl_divergence",
]
