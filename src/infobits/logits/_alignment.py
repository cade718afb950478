"""Detect targets that are offset by one position from the logits that predict them."""

import math
from typing import NamedTuple

import numpy as np

_MAX_TOKEN_EVIDENCE = 10.0  # nats; bounds the influence of one token, such as a masked class
_MIN_LOG_LIKELIHOOD_RATIO = 14.0  # exceeded by chance less than once in a million
_DECISIVE_Z_SCORE, _SUPPORTING_Z_SCORE = 5.0, 2.5

# An untrained model with tied embeddings favors its input token, which resembles a double shift.
_MIN_MEAN_GAIN = {False: 0.1, True: 1.0}  # nats per token, without and with `shift`


class AlignmentEvidence(NamedTuple):
    """Sums over tokens of the gain in log-probability from using the adjacent target instead."""

    token_count: int = 0
    gain: float = 0.0
    squared_gain: float = 0.0
    gain_over_uniform: float = 0.0

    def merge_evidence(self, other: AlignmentEvidence) -> AlignmentEvidence:
        """Return the evidence of both sets of tokens."""
        return AlignmentEvidence._make(a + b for a, b in zip(self, other, strict=True))


def measure_alignment(
    target_log_probs: np.ndarray, adjacent_log_probs: np.ndarray, class_count: int
) -> AlignmentEvidence:
    """Summarize each row's log-probabilities of its own target and of the adjacent one."""
    limit = _MAX_TOKEN_EVIDENCE
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num((adjacent_log_probs - target_log_probs).clip(-limit, limit))
    over_uniform = np.maximum(adjacent_log_probs + math.log(class_count), -limit)
    return AlignmentEvidence(
        gains.size, float(gains.sum()), float(np.square(gains).sum()), float(over_uniform.sum())
    )


def check_alignment(evidence: AlignmentEvidence, shift: bool) -> None:
    """Raise if the adjacent targets fit the logits better than chance allows.

    The self-normalized sum of the gains decides alone on many tokens. On a few, the adjacent
    targets must also win two likelihood-ratio tests: against the given ones, and against random
    ones.
    """
    count, gain, squared_gain, gain_over_uniform = evidence
    if gain <= _MIN_MEAN_GAIN[shift] * count:
        return
    is_likelier = min(gain, gain_over_uniform) > _MIN_LOG_LIKELIHOOD_RATIO
    if gain <= (_SUPPORTING_Z_SCORE if is_likelier else _DECISIVE_Z_SCORE) * math.sqrt(
        squared_gain
    ):
        return
    margin = f"by {gain / count:.2g} nats per token over {count:,} tokens"
    if shift:
        raise ValueError(
            f"targets fit the logits better without the shift, {margin}, so they are already "
            "shifted; leave out shift=True (--shift)"
        )
    raise ValueError(
        f"targets fit the logits better when shifted by one position, {margin}, as a causal "
        "language model's input_ids or labels do; pass shift=True (--shift), or shift=False "
        "(--no-shift) to use them as they are"
    )
