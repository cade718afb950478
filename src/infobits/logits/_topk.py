"""Compare logits with a reference that is known only by its top k log-probabilities."""

import numpy as np

from .._kernels.logits.buckets import BUCKETS_AND_TOP_CLASS, PADDING_INDEX
from .._kernels.logits.comparison import COMPARISON, ComparisonValues
from .._kernels.logits.softmax import SOFT_TARGET_TOLERANCE
from ._engine import LossOptions, measure_rows
from ._inputs import widen_bfloat16


def _compute_tail_mass(log_probs: np.ndarray) -> np.ndarray:
    """Return 1 − Σp, without cancellation against a probability near 1."""
    is_large = log_probs > -0.5
    remainders = np.where(is_large, np.expm1(log_probs), np.exp(log_probs))
    return (1 - is_large.sum(-1, keepdims=True)) - remainders.sum(-1, keepdims=True)


def measure_topk_rows(
    indices: np.ndarray,
    log_probs: np.ndarray,
    logits: np.ndarray,
    targets: np.ndarray,
    mask: np.ndarray,
) -> ComparisonValues[np.ndarray]:
    """Compare the two models on k + 1 buckets, of which the last holds all other classes.

    The KL divergence of an invalid row is NaN, and so is the reference's loss on a target that is
    not among `indices`.
    """
    log_probs, mask = widen_bfloat16(log_probs).astype(np.float64), mask[..., None]
    is_padding = log_probs == -np.inf
    # A negative index with a finite log-probability is an error, and must not pass as padding.
    indices = np.where(indices < 0, logits.shape[-1], indices.astype(np.int64))
    indices[is_padding] = PADDING_INDEX
    q_buckets = np.zeros((*indices.shape[:-1], indices.shape[-1] + 1))
    options = LossOptions()
    row_values, _ = measure_rows(
        BUCKETS_AND_TOP_CLASS, [logits, indices, q_buckets], options, {}, mask=mask
    )
    row_max, candidate_top_id = np.moveaxis(row_values, -1, 0)
    with np.errstate(all="ignore"):
        tail_mass = _compute_tail_mass(log_probs)
        # If q has no classes left, what remains of p is the rounding of its log-probabilities.
        is_empty = (tail_mass < 0) | (q_buckets[..., -1:] == -np.inf)
        is_empty &= abs(tail_mass) <= SOFT_TARGET_TOLERANCE
        p_buckets = np.concatenate([log_probs, np.log(np.where(is_empty, 0, tail_mass))], -1)
        first_bucket = np.zeros_like(indices[..., :1])
        table, _ = measure_rows(
            COMPARISON, [p_buckets, q_buckets, first_bucket], options, {}, mask=mask
        )
        values: ComparisonValues[np.ndarray] = ComparisonValues._make(np.moveaxis(table, -1, 0))
        classes = targets.clip(0, logits.shape[-1] - 1)[..., None]
        log_total = row_max + values.candidate_log_total
        candidate_loss = log_total - widen_bfloat16(np.take_along_axis(logits, classes, -1))[..., 0]
        reference_loss = -np.fmax.reduce(np.where(indices == classes, log_probs, np.nan), -1)
        is_top = log_probs == log_probs.max(-1, keepdims=True)
        return values._replace(
            kl=np.where(np.isnan(row_max), np.nan, values.kl),
            reference_loss=reference_loss,
            candidate_loss=candidate_loss,
            extra_loss=candidate_loss - reference_loss,
            reference_top_id=np.where(is_top, indices, logits.shape[-1]).min(-1),
            candidate_top_id=candidate_top_id,
            candidate_log_total=log_total,
        )
