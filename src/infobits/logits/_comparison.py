"""Compare two models by their logits, one block of tokens at a time."""

import copy
import math
from typing import Any, Self

import numpy as np

from .._core.units import Base, get_nats_per_unit
from .._render.progress import show_progress
from ._accumulator import ComparisonAccumulator
from ._alignment import AlignmentEvidence, check_alignment
from ._batch import TokenBatch
from ._inputs import Logits
from ._report import ComparisonReport, build_report
from ._sources import open_inputs


def _validate_count(value: Any, name: str, minimum: int) -> int:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def _validate_shift(shift: Any) -> bool | None:
    if shift not in (None, False, True):
        raise ValueError(f"shift must be True, False or None, not {shift!r}")
    return None if shift is None else bool(shift)


class Comparison:
    """Compare two models over successive batches, in bounded memory and without storing logits.

    It can be pickled, so that each process compares its own batches and one merges the results.

    Args:
        base: Logarithm base of the divergences: 2 for bits, or "e" for nats, as in llama.cpp.
        worst: How many of the tokens with the largest KL divergence to list.
        shift: The default for `update`; see `compare`.
        vocab_size: Compare only this many leading classes; see `compare`.

    Raises:
        ValueError: An argument is out of range.

    Examples:
        >>> comparison = Comparison()
        >>> comparison.update([[0.0, 1.0]], [[0.0, 1.0]], targets=[1])
        >>> comparison.update([[0.0, 1.0]], [[1.0, 0.0]], targets=[0])
        >>> comparison.report().top1_agreement.value
        0.5
    """

    def __init__(
        self,
        *,
        base: Base = 2,
        worst: int = 10,
        shift: bool | None = None,
        vocab_size: int | None = None,
    ) -> None:
        get_nats_per_unit(base)
        self._base, self._worst_count = base, _validate_count(worst, "worst", 0)
        self._shift = _validate_shift(shift)
        self._vocab_size = (
            None if vocab_size is None else _validate_count(vocab_size, "vocab_size", 1)
        )
        self._accumulator: ComparisonAccumulator | None = None

    def update(
        self,
        reference: Logits,
        candidate: Logits,
        targets: Any = None,
        *,
        mask: Any = None,
        shift: bool | None = None,
    ) -> None:
        """Add a batch. If it raises, the comparison is unchanged.

        Args:
            reference: The reference model's logits or `TopK`, in any form that `compare` takes.
            candidate: The other model's logits for the same tokens.
            targets: The target token of each row of logits, or -100 to exclude the row.
            mask: True or 1 for the tokens to include.
            shift: Overrides the constructor's `shift` for this batch.

        Raises:
            ValueError: As in `compare`, or if only some batches have targets or sequences.
            TypeError: As in `compare`.

        Examples:
            >>> comparison, logits = Comparison(), np.zeros((4, 16, 100))
            >>> comparison.update(logits, logits, np.zeros((4, 16), int), shift=True)
            >>> comparison.report().tokens
            60
        """
        shift = self._shift if shift is None else _validate_shift(shift)
        self._add_batch((reference, candidate, targets, mask), shift, None, False)

    def _add_batch(
        self,
        arguments: tuple[Any, Any, Any, Any],
        shift: bool | None,
        sequence_length: int | None,
        progress: bool,
    ) -> None:
        inputs, batches, first_row = open_inputs(*arguments), [], 0
        for part in inputs.split_by_shape():
            batches.append(TokenBatch(part, first_row, shift, self._vocab_size, sequence_length))
            first_row += batches[-1].shape[0]
        accumulator, evidence = copy.copy(self._accumulator), AlignmentEvidence()
        token_count = sum(math.prod(batch.shape) for batch in batches)
        with show_progress("Comparing", token_count, progress) as advance:
            for batch in batches:
                accumulator = self._prepare_accumulator(
                    accumulator, inputs.targets is not None, batch.has_sequences
                )
                for block in batch.iter_blocks():
                    measured = batch.measure_block(block)
                    accumulator.add_block(measured, batch.sequence_length)
                    evidence = evidence.merge_evidence(measured.alignment)
                    check_alignment(evidence, bool(shift))
                    advance(math.prod(axis.stop - axis.start for axis in block))
                check_alignment(accumulator.alignment, bool(shift))
                accumulator.close_batch(batch.sequence_count)
                accumulator.notes |= dict.fromkeys(batch.notes)
        self._accumulator = accumulator

    def _prepare_accumulator(
        self, accumulator: ComparisonAccumulator | None, has_targets: bool, has_sequences: bool
    ) -> ComparisonAccumulator:
        if accumulator is None:
            return ComparisonAccumulator(has_targets, has_sequences, self._worst_count)
        if (has_targets, has_sequences) != (accumulator.has_targets, accumulator.has_sequences):
            raise ValueError(
                "every batch must be like the first: all with targets or none, and all with an "
                "axis of sequences or none"
            )
        return accumulator

    def merge(self, *others: Comparison) -> Self:
        """Add the tokens of other comparisons, as if their batches followed this one's.

        Args:
            *others: Comparisons of the same two models on other tokens. They are not changed.

        Returns:
            This comparison.

        Raises:
            TypeError: An argument is not a `Comparison`.
            ValueError: An argument is this comparison, is repeated, or lists fewer `worst` tokens;
                or only some of the comparisons have targets or sequences.

        Examples:
            >>> ranks = [Comparison(), Comparison()]
            >>> for comparison in ranks:
            ...     comparison.update([[0.0, 2.0]], [[0.0, 3.0]])
            >>> Comparison().merge(*ranks).report().tokens
            2
        """
        if len(set(map(id, (self, *others)))) <= len(others):
            raise ValueError("a comparison occurs twice, so its tokens would be counted twice")
        accumulator = copy.copy(self._accumulator)
        for other in others:
            if not isinstance(other, Comparison):
                raise TypeError(f"merge takes Comparison objects, not {type(other).__name__}")
            if other._worst_count < self._worst_count:
                raise ValueError(
                    f"cannot merge a comparison with worst={other._worst_count} into one with "
                    f"worst={self._worst_count}; give them the same value"
                )
            if (part := other._accumulator) is not None:
                accumulator = self._prepare_accumulator(
                    accumulator, part.has_targets, part.has_sequences
                )
                accumulator.merge_accumulator(part)
        self._accumulator = accumulator
        return self

    def report(self) -> ComparisonReport:
        """Summarize all tokens so far. More batches may follow.

        Returns:
            The report.

        Raises:
            ValueError: No tokens have been added, or all were masked.

        Examples:
            >>> comparison = Comparison(base="e")
            >>> comparison.update([[0.0, 0.0]], [[0.0, 2.0]])
            >>> round(comparison.report().kl_divergence.value, 4)
            0.4338
        """
        if self._accumulator is None or not self._accumulator.by_token.count:
            raise ValueError("there are no tokens to compare: the input is empty or all masked")
        return build_report(self._accumulator, self._base)


def compare(
    reference: Logits,
    candidate: Logits,
    targets: Any = None,
    *,
    mask: Any = None,
    shift: bool | None = None,
    vocab_size: int | None = None,
    sequence_length: int | None = None,
    base: Base = 2,
    worst: int = 10,
    progress: bool = False,
) -> ComparisonReport:
    """Report how far a candidate model's predictions are from a reference model's.

    Each of the first four arguments is an array, a tensor on any device, a mapping of names to
    them, or the path of a .npy or safetensors file. A directory, a glob pattern, an index file or
    a list of paths names shards, which are concatenated along the first axis.

    Args:
        reference: Logits of shape (tokens, vocabulary) or (sequences, tokens, vocabulary), or a
            `TopK` of log-probabilities.
        candidate: The other model's logits for the same tokens.
        targets: The target token of each row of logits, which adds perplexities to the report.
            A target of -100 excludes its row from the whole report.
        mask: True or 1 for the tokens to include. By default, an `attention_mask` that is stored
            beside the logits or targets.
        shift: True if each row of logits predicts the next position's target, as with a causal
            language model's `input_ids` or `labels`. Then a row is included if both positions are
            unmasked. False uses the targets as they are. So does None, but it raises if they fit
            the logits evidently better when shifted.
        vocab_size: Compare only this many leading classes. By default, the smaller of the two
            vocabularies, provided that the other's extra classes look like padding.
        sequence_length: Treat each run of this many tokens as a sequence.
        base: Logarithm base of the divergences: 2 for bits, or "e" for nats, as in llama.cpp.
        worst: How many of the tokens with the largest KL divergence to list.
        progress: Whether to show a progress bar in a terminal.

    Returns:
        The report, which prints as a table.

    Raises:
        ValueError: The shapes differ; a row has no softmax; the logits are probabilities; a target
            is out of range or misaligned; the mask holds values other than 0 and 1; a file is
            damaged; or no tokens remain.
        TypeError: The logits are not real-valued, or the targets are not integers.
        OSError: A file cannot be read.

    Examples:
        >>> report = compare([[0.0, 1.0], [2.0, 0.0]], [[0.0, 1.5], [2.0, 0.0]], targets=[1, 0])
        >>> report.worst[0].position, report.worst[0].target_id
        ((0,), 1)
    """
    comparison = Comparison(base=base, worst=worst, vocab_size=vocab_size)
    if sequence_length is not None:
        sequence_length = _validate_count(sequence_length, "sequence_length", 1)
    arguments = reference, candidate, targets, mask
    comparison._add_batch(arguments, _validate_shift(shift), sequence_length, progress)
    return comparison.report()
