"""The summaries that a comparison maintains over its tokens."""

import copy
import heapq
from typing import NamedTuple

import numpy as np

from .._core.moments import Moments
from ._alignment import AlignmentEvidence
from ._batch import MeasuredBlock
from ._percentiles import Percentiles

_VARIABLES = ("kl", "reverse_kl", "same_top")
_TARGET_VARIABLES = ("reference_loss", "candidate_loss", "extra_loss", "change", "squared_change")
_PERCENTILE_MEASURES = ("kl_divergence", "reverse_kl_divergence", "probability_change")


class WorstToken(NamedTuple):
    """A token with one of the largest KL divergences.

    Attributes:
        position: (sequence, token), or (token,) without sequences: the index of its row of logits.
        kl_divergence: KL(reference‖candidate) at that row, in the unit of the report.
        target_id: The row's target token, or None without targets.
        reference_top_id: The token that the reference finds most probable.
        candidate_top_id: The token that the candidate finds most probable.

    Examples:
        >>> from infobits.logits import compare
        >>> token = compare([[0.0, 2.0], [2.0, 0.0]], [[0.0, 3.0], [0.0, 1.0]]).worst[0]
        >>> token.position, token.reference_top_id, token.candidate_top_id
        ((1,), 0, 1)
    """

    position: tuple[int, ...]
    kl_divergence: float
    target_id: int | None
    reference_top_id: int
    candidate_top_id: int


class ComparisonAccumulator:
    """Running summaries, in nats. `copy.copy` takes a snapshot that later updates do not change."""

    def __init__(self, has_targets: bool, has_sequences: bool, max_worst_count: int) -> None:
        self.has_targets, self.has_sequences = has_targets, has_sequences
        names = _VARIABLES + (_TARGET_VARIABLES if has_targets else ())
        self.by_token, self.by_sequence = Moments(names), Moments(names)
        self.percentiles = {name: Percentiles() for name in _PERCENTILE_MEASURES}
        self.worst_tokens: list[WorstToken] = []
        self.alignment = AlignmentEvidence()
        self.notes: dict[str, None] = {}
        self._max_worst_count = max_worst_count
        self._position_offset = 0  # the sequences, or else the tokens, of earlier batches
        self._open_sequence: tuple[int, np.ndarray] | None = None  # its index and partial sums

    def __copy__(self) -> ComparisonAccumulator:
        snapshot = object.__new__(ComparisonAccumulator)
        vars(snapshot).update(vars(self))
        snapshot.by_token, snapshot.by_sequence = map(copy.copy, (self.by_token, self.by_sequence))
        snapshot.percentiles = {name: copy.copy(x) for name, x in self.percentiles.items()}
        snapshot.notes = dict(self.notes)
        return snapshot

    def add_block(self, block: MeasuredBlock, sequence_length: int) -> None:
        """Add the next tokens of the current batch."""
        values = block.values
        if not values.kl.size:
            return
        self.percentiles["kl_divergence"].add_values(values.kl)
        self.percentiles["reverse_kl_divergence"].add_values(values.reverse_kl)
        columns = [values.kl, values.reverse_kl, values.reference_top_id == values.candidate_top_id]
        if self.has_targets:
            losses = values.reference_loss, values.candidate_loss, values.extra_loss
            change = _compute_probability_change(*losses)
            self.percentiles["probability_change"].add_values(change)
            columns += [*losses, change, change * change]
        table = np.array([*columns, np.ones(values.kl.size)])
        self.by_token.add_clusters(table[:-1], table[-1])
        self.alignment = self.alignment.merge_evidence(block.alignment)
        self._add_worst_tokens(self._select_worst_tokens(block, sequence_length))
        if self.has_sequences:
            self._add_sequences(table, block.token_indices // sequence_length)

    def _select_worst_tokens(self, block: MeasuredBlock, sequence_length: int) -> list[WorstToken]:
        values, count = block.values, self._max_worst_count
        threshold = np.partition(values.kl, -count)[-count] if 0 < count < values.kl.size else 0.0
        indices = np.flatnonzero(values.kl >= threshold)
        indices = indices[np.argsort(-values.kl[indices], kind="stable")[:count]]
        fields = [block.token_indices, values.kl, block.target_ids]
        fields += [values.reference_top_id, values.candidate_top_id]
        return [
            WorstToken(
                divmod(token_index, sequence_length)[: 1 + self.has_sequences],
                kl,
                target_id if self.has_targets else None,
                *map(int, top_ids),
            )
            for token_index, kl, target_id, *top_ids in zip(
                *(field[indices].tolist() for field in fields), strict=True
            )
        ]

    def _add_worst_tokens(self, tokens: list[WorstToken]) -> None:
        """Merge in `tokens`, whose positions count from the end of the earlier batches."""
        relocated = [
            token._replace(
                position=(token.position[0] + self._position_offset, *token.position[1:])
            )
            for token in tokens
        ]
        self.worst_tokens = heapq.nlargest(
            self._max_worst_count, self.worst_tokens + relocated, lambda token: token.kl_divergence
        )

    def _add_sequences(self, table: np.ndarray, sequence_indices: np.ndarray) -> None:
        if self._open_sequence is not None:
            sequence_indices = np.append(self._open_sequence[0], sequence_indices)
            table = np.column_stack([self._open_sequence[1], table])
        starts = np.flatnonzero(np.diff(sequence_indices, prepend=-1))
        with np.errstate(all="ignore"):
            sums = np.add.reduceat(table, starts, axis=1)
        self.by_sequence.add_clusters(sums[:-1, :-1], sums[-1, :-1])
        self._open_sequence = sequence_indices[-1], sums[:, -1].copy()

    def close_batch(self, sequence_count: int) -> None:
        """End the current batch. Without sequences, each token counts as one."""
        if self._open_sequence is not None:
            sums = self._open_sequence[1]
            self.by_sequence.add_clusters(sums[:-1, None], sums[-1:])
        self._open_sequence = None
        self._position_offset += sequence_count

    def merge_accumulator(self, other: ComparisonAccumulator) -> None:
        """Add the tokens of `other`, as if its batches followed this one's."""
        self.by_token.merge_moments(other.by_token)
        self.by_sequence.merge_moments(other.by_sequence)
        for name, percentiles in self.percentiles.items():
            percentiles.merge_percentiles(other.percentiles[name])
        self.alignment = self.alignment.merge_evidence(other.alignment)
        self.notes |= other.notes
        self._add_worst_tokens(other.worst_tokens)
        self._position_offset += other._position_offset


def _compute_probability_change(
    reference_loss: np.ndarray, candidate_loss: np.ndarray, extra_loss: np.ndarray
) -> np.ndarray:
    """Return q − p for the target, from −ln p, −ln q and ln(p/q)."""
    larger = np.exp(-np.minimum(reference_loss, candidate_loss))
    change = np.sign(extra_loss) * larger * np.expm1(-np.abs(extra_loss))
    return np.where(larger > 0, change, 0.0) + 0.0
