"""Measures of logits: unnormalized scores, with one result for each row."""

from ._accumulator import WorstToken
from ._comparison import Comparison, compare
from ._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_grad,
    cross_entropy,
    cross_entropy_with_grad,
    entropy,
    entropy_with_grad,
    js_divergence,
    js_divergence_with_grad,
    kl_divergence,
    kl_divergence_with_grad,
)
from ._report import ComparisonReport
from ._sources import TopK

__all__ = [
    "Comparison",
    "ComparisonReport",
    "TopK",
    "WorstToken",
    "binary_cross_entropy",
    "binary_cross_entropy_with_grad",
    "compare",
    "cross_entropy",
    "cross_entropy_with_grad",
    "entropy",
    "entropy_with_grad",
    "js_divergence",
    "js_divergence_with_grad",
    "kl_divergence",
    "kl_divergence_with_grad",
]
