"""Validate the arrays of one comparison batch, and measure them block by block."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.validation import find_first_failure, format_element_name
from .._kernels.logits.comparison import COMPARISON, ComparisonValues
from .._kernels.logits.softmax import SOFT_TARGET_TOLERANCE
from . import _inputs
from ._alignment import AlignmentEvidence, measure_alignment
from ._engine import LossOptions, measure_rows
from ._inputs import IGNORE_INDEX, widen_bfloat16
from ._shards import BlockIndex, ShardedArray
from ._sources import ComparisonInputs
from ._topk import measure_topk_rows

_BLOCK_LOGITS, _BLOCK_TOKENS = 1 << 23, 1 << 15
_MAX_PADDING_SIZE = 1024  # extra classes that may be padding without being constant
_MAX_PADDING_PROBABILITY = 1e-3
_ALIGNMENT_SAMPLE_SIZE = 4096  # tokens per batch


class MeasuredBlock(NamedTuple):
    """The results for the unmasked tokens of one block."""

    values: ComparisonValues[np.ndarray]
    token_indices: np.ndarray
    """Each token's flat index in the batch."""

    target_ids: np.ndarray
    alignment: AlignmentEvidence


class TokenBatch:
    """Rows of logits with one shape, with their targets and masks.

    Attributes:
        shape: The shape of the logits without the vocabulary axis.
        has_sequences: Whether the tokens are grouped. If not, each counts as one sequence.
        class_count: The number of leading classes that are compared.
        notes: What the report must mention about how the input was interpreted.
    """

    def __init__(
        self,
        inputs: ComparisonInputs,
        first_row: int,
        shift: bool | None,
        vocab_size: int | None,
        sequence_length: int | None,
    ) -> None:
        self._inputs, self._first_row, self._shift = inputs, first_row, shift
        self._is_vocab_size_given = vocab_size is not None
        self._has_checked_probabilities, self._alignment_count = False, 0
        _validate_shapes(inputs)
        self.shape = inputs.reference.shape[:-1]
        self.has_sequences = sequence_length is not None or len(self.shape) > 1
        self.sequence_length = sequence_length or (self.shape[-1] if self.has_sequences else 1)
        self.sequence_count = math.prod(self.shape[: -1 if self.has_sequences else None])
        if sequence_length:
            self.sequence_count = -(-math.prod(self.shape) // sequence_length)
        self._dense_logits = {"reference": inputs.reference, "candidate": inputs.candidate}
        if inputs.topk_indices is not None:
            del self._dense_logits["reference"]
        class_counts = [logits.shape[-1] for logits in self._dense_logits.values()]
        self.class_count = vocab_size or min(class_counts)
        if self.class_count > min(class_counts):
            raise ValueError(f"{vocab_size=}, but the logits have only {min(class_counts)} classes")
        self.notes: list[str] = []
        if self.class_count < max(class_counts):
            self.notes.append(
                f"Only the first {self.class_count:,} of {max(class_counts):,} classes are "
                "compared; the rest are taken as padding."
            )
        if inputs.topk_indices is not None:
            self.notes.append(
                "The classes outside the reference's top k count as one, so the divergences are "
                "lower bounds."
            )

    def iter_blocks(self) -> Iterator[BlockIndex]:
        """Yield consecutive runs of tokens, of bounded size."""
        if 0 in self.shape:
            return
        shape = self.shape
        max_tokens = min(max(_BLOCK_LOGITS // self._inputs.candidate.shape[-1], 8), _BLOCK_TOKENS)
        axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= max_tokens)
        step = max_tokens // math.prod(shape[axis + 1 :])
        inner = [slice(0, size) for size in shape[axis + 1 :]]
        for outer in np.ndindex(shape[:axis]):
            for start in range(0, shape[axis], step):
                run = slice(start, min(start + step, shape[axis]))
                yield *(slice(i, i + 1) for i in outer), run, *inner

    def measure_block(self, block: BlockIndex) -> MeasuredBlock:
        """Compare the two models on one block of tokens."""
        inputs, offset = self._inputs, int(bool(self._shift))
        mask = self._read_mask(block, 0)
        if offset:
            mask &= self._read_mask(block, 1)
        targets = np.zeros(mask.shape, np.int64)
        if inputs.targets is not None:
            targets = self._read_targets(block, offset)
            mask &= targets != IGNORE_INDEX
            if index := find_first_failure(~mask | self._is_class(targets), np.asarray):
                source_index = self._locate_index(block, (*index[:-1], index[-1] + offset))
                _inputs.raise_class_index_error(
                    "targets", source_index, targets[index], self.class_count
                )
        logits = {name: array[block] for name, array in self._dense_logits.items()}
        if not self._has_checked_probabilities:
            for name, array in logits.items():
                _inputs.reject_probabilities(array[..., : self.class_count], name, mask, 2)
            self._has_checked_probabilities = bool(mask.any())
        values = self._run_kernel(block, logits, targets, mask)
        log_totals = {name: getattr(values, f"{name}_log_total") for name in logits}
        for name, array in logits.items():
            self._check_padding(name, array, log_totals[name], mask)
        name = next(iter(logits))
        alignment = self._measure_alignment(block, logits[name], log_totals[name], targets, mask)
        selection = slice(None) if mask.all() else mask.reshape(-1)
        return MeasuredBlock(
            ComparisonValues._make(field.reshape(-1)[selection] for field in values),
            self._get_first_token_index(block) + np.flatnonzero(mask),
            targets.reshape(-1)[selection],
            alignment,
        )

    def _run_kernel(
        self,
        block: BlockIndex,
        logits: dict[str, np.ndarray],
        targets: np.ndarray,
        mask: np.ndarray,
    ) -> ComparisonValues[np.ndarray]:
        inputs, locate = self._inputs, functools.partial(self._locate_index, block)
        logits = {name: array[..., : self.class_count] for name, array in logits.items()}
        values: ComparisonValues[np.ndarray]
        if inputs.topk_indices is None:
            arrays = [*logits.values(), targets[..., None]]
            table, _ = measure_rows(COMPARISON, arrays, LossOptions(), {}, mask=mask[..., None])
            values = ComparisonValues._make(np.moveaxis(table, -1, 0))
        else:
            indices = _check_integers(inputs.topk_indices[block], "the top-k indices")
            log_probs = inputs.reference[block]
            values = measure_topk_rows(indices, log_probs, logits["candidate"], targets, mask)
        if row := find_first_failure(~np.isnan(values.kl), np.asarray):
            for name, array in logits.items():
                _inputs.validate_logits_row(array, name, row, locate)
            row_name = format_element_name("reference", locate(row))
            _inputs.validate_topk_row(indices[row], log_probs[row], self.class_count, row_name)
        if inputs.topk_indices is None or inputs.targets is None:
            return values
        return self._fill_reference_losses(block, values, mask)

    def _fill_reference_losses(
        self, block: BlockIndex, values: ComparisonValues[np.ndarray], mask: np.ndarray
    ) -> ComparisonValues[np.ndarray]:
        """Take the loss of each target outside the top k from `target_log_probs`."""
        losses = values.reference_loss
        if self._inputs.target_log_probs is not None:
            log_probs = widen_bfloat16(self._inputs.target_log_probs[block])
            losses = np.where(np.isnan(losses), -log_probs, losses)
        if index := find_first_failure(~mask | (losses >= -SOFT_TARGET_TOLERANCE), np.asarray):
            row_name = format_element_name("reference", self._locate_index(block, index))
            raise ValueError(
                f"the target of {row_name} is not among its top k, and has no valid "
                "log-probability; pass target_log_probs with the top k, or leave out targets"
            )
        with np.errstate(invalid="ignore"):
            return values._replace(reference_loss=losses, extra_loss=values.candidate_loss - losses)

    def _check_padding(
        self, name: str, logits: np.ndarray, log_totals: np.ndarray, mask: np.ndarray
    ) -> None:
        """Raise unless the classes that only one model has are constant or improbable."""
        padding_size = logits.shape[-1] - self.class_count
        if self._is_vocab_size_given or not padding_size or not mask.any():
            return
        padding = widen_bfloat16(logits[..., self.class_count :][mask])
        is_constant = (padding == padding.flat[0]).all()
        if is_constant and (padding.size > 1 or not padding.flat[0]):
            return
        with np.errstate(all="ignore"):
            odds = np.exp(padding - log_totals[mask][:, None]).sum(-1)
            probability = (1 - 1 / (1 + odds)).mean()
        if not (padding_size <= _MAX_PADDING_SIZE and probability <= _MAX_PADDING_PROBABILITY):
            raise ValueError(
                f"{name} has a vocabulary of {logits.shape[-1]:,} and the other model one of "
                f"{self.class_count:,}; the extra classes have a mean probability of "
                f"{probability:.2g} and do not look like padding. If the models share a tokenizer, "
                f"pass vocab_size= (--vocab-size) to compare only the leading classes"
            )

    def _measure_alignment(
        self,
        block: BlockIndex,
        logits: np.ndarray,
        log_totals: np.ndarray,
        targets: np.ndarray,
        mask: np.ndarray,
    ) -> AlignmentEvidence:
        """Compare the fit of the targets with that of the other choice of `shift`."""
        sample_size = _ALIGNMENT_SAMPLE_SIZE - self._alignment_count
        if self._inputs.targets is None or self._shift is False or sample_size <= 0:
            return AlignmentEvidence()
        offset = int(not self._shift)
        adjacent = self._read_targets(block, offset)
        is_comparable = mask & self._is_class(adjacent) & self._read_mask(block, offset)
        rows = np.unravel_index(np.flatnonzero(is_comparable)[:sample_size], mask.shape)
        self._alignment_count += rows[0].size
        target_log_probs, adjacent_log_probs = (
            widen_bfloat16(logits[*rows, classes[rows]]) - log_totals[rows]
            for classes in (targets, adjacent)
        )
        return measure_alignment(target_log_probs, adjacent_log_probs, self.class_count)

    def _is_class(self, targets: np.ndarray) -> np.ndarray:
        return (targets >= 0) & (targets < self.class_count)

    def _get_first_token_index(self, block: BlockIndex) -> int:
        return int(np.ravel_multi_index([axis.start for axis in block], self.shape))

    def _locate_index(self, block: BlockIndex, index: tuple[Any, ...]) -> tuple[Any, ...]:
        """Convert an index within `block` to one into the caller's array."""
        starts = [block[0].start + self._first_row, *(axis.start for axis in block[1:])]
        return *(start + i for start, i in zip(starts, index, strict=False)), *index[len(block) :]

    def _read_shifted(
        self, array: ShardedArray | None, block: BlockIndex, offset: int, fill: int
    ) -> np.ndarray:
        """Return each row's entry `offset` positions later, or `fill` past its sequence's end.

        Without an `array`, every entry is 1.
        """
        shape = [axis.stop - axis.start for axis in block]
        start, stop = block[-1].start + offset, min(block[-1].stop + offset, self.shape[-1])
        if array is None or start >= stop:
            entries = np.ones([*shape[:-1], max(stop - start, 0)], bool)
        else:
            entries = widen_bfloat16(array[*block[:-1], slice(start, stop)])
        if not offset:
            return entries
        shifted = np.full(shape, fill, entries.dtype if entries.dtype.kind == "f" else np.int64)
        shifted[..., : entries.shape[-1]] = entries
        if self.has_sequences:
            length = self.sequence_length
            last_in_sequence = (-1 - self._get_first_token_index(block)) % length
            shifted.reshape(-1)[last_in_sequence::length] = fill
        return shifted

    def _read_mask(self, block: BlockIndex, offset: int) -> np.ndarray:
        masks = self._inputs.masks
        first = masks[0] if masks else None
        entries = self._read_shifted(first, block, offset, 0)
        if first is None:
            return entries != 0
        if index := find_first_failure((entries == 0) | (entries == 1), np.asarray):
            source_index = self._locate_index(block, (*index[:-1], index[-1] + offset))
            raise ValueError(
                f"a mask must hold only 0 and 1, but {first.name} is {entries[index]} at "
                f"{list(source_index)}; pass labels or input_ids as targets instead"
            )
        for other in masks[1:]:
            if not np.array_equal(entries, self._read_shifted(other, block, offset, 0)):
                raise ValueError(
                    f"{first.name} differs from {other.name}; run both models on the same tokens "
                    "with the same padding, or pass mask= (--mask)"
                )
        return entries != 0

    def _read_targets(self, block: BlockIndex, offset: int) -> np.ndarray:
        targets = self._read_shifted(self._inputs.targets, block, offset, IGNORE_INDEX)
        return _check_integers(targets, "targets").astype(np.int64, copy=False)


def _check_integers(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind not in "iub":
        raise TypeError(f"{name} must hold integers, not floats; convert them first")
    return array


def _validate_shapes(inputs: ComparisonInputs) -> None:
    shape, candidate_shape = inputs.reference.shape, inputs.candidate.shape
    if shape[:-1] != candidate_shape[:-1]:
        raise ValueError(
            f"reference has shape {shape} and candidate {candidate_shape}; run both models on the "
            "same tokens"
        )
    if len(shape) < 2 or not (shape[-1] and candidate_shape[-1]):
        raise ValueError(
            f"the logits have shapes {shape} and {candidate_shape}, but need (tokens, vocabulary) "
            "or (sequences, tokens, vocabulary)"
        )
    if inputs.topk_indices is not None and inputs.topk_indices.shape != shape:
        raise ValueError(
            f"the top-k indices have shape {inputs.topk_indices.shape}, but their "
            f"log-probabilities have {shape}"
        )
    for array in filter(None, (inputs.targets, inputs.target_log_probs, *inputs.masks)):
        if array.shape != shape[:-1]:
            raise ValueError(
                f"{array.name} has shape {array.shape}, but needs one entry for each row of "
                f"logits, {shape[:-1]}; pass a causal language model's logits and tokens unsliced, "
                "with shift=True (--shift)"
            )
