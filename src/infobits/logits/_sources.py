"""Resolve the arguments of `compare` to arrays: in memory, in mappings or in files."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.recognition import is_tensor
from ._shards import ShardedArray, StoredTensors, is_file_source

_TENSOR_NAMES = {
    "logits": ("logits",),
    "targets": ("targets", "labels", "input_ids"),
    "mask": ("mask", "attention_mask"),
    "indices": ("indices", "topk_indices"),
    "log_probs": ("log_probs", "topk_log_probs", "logprobs", "topk_logprobs"),
    "target_log_probs": ("target_log_probs",),
}
"""The names that identify each role among several tensors, in order of precedence."""


class TopK(NamedTuple):
    """A reference model given by its k most probable tokens at each position.

    The remaining probability mass counts as one outcome, so the divergences that `compare`
    reports are lower bounds on those over the full vocabulary.

    Attributes:
        indices: Token IDs, of shape (..., k), distinct within each row.
        log_probs: Their natural log-probabilities over the full vocabulary, of the same shape.
            -inf marks padding, whose index is ignored.
        target_log_probs: The log-probability of each row's target, of shape (...). It is needed
            only with `targets` that are not all among `indices`.

    Examples:
        >>> from infobits.logits import compare
        >>> reference = TopK(indices=[[2, 0]], log_probs=np.log([[0.5, 0.25]]))
        >>> round(compare(reference, [[0.0, 0.0, 0.0, 0.0]]).kl_divergence.value, 6)
        0.25
    """

    indices: Any
    log_probs: Any
    target_log_probs: Any = None


class ComparisonInputs(NamedTuple):
    """The arrays of one update. With `topk_indices`, `reference` holds their log-probabilities."""

    reference: ShardedArray
    candidate: ShardedArray
    targets: ShardedArray | None
    topk_indices: ShardedArray | None
    target_log_probs: ShardedArray | None
    masks: Sequence[ShardedArray]
    """The mask that was passed, or all those stored beside the other arrays."""

    def split_by_shape(self) -> list[ComparisonInputs]:
        """Return one set of inputs for each run of shards with the same sequence length."""
        arrays = [*self[:-1], *self.masks]
        runs = [None if array is None else array.split_by_shape() for array in arrays]
        run_count = len(self.reference.split_by_shape())
        for array, array_runs in zip(arrays, runs, strict=True):
            if array and array_runs and len(array_runs) != run_count:
                raise ValueError(
                    f"the shards of {array.name} have shapes {_format_shapes(array)}, but those of "
                    f"{self.reference.name} have {_format_shapes(self.reference)}"
                )
        absent: list[Any] = [None] * run_count
        columns = zip(*(array_runs or absent for array_runs in runs), strict=True)
        mask_start = len(self) - 1
        return [ComparisonInputs._make([*run[:mask_start], run[mask_start:]]) for run in columns]


def _format_shapes(array: ShardedArray) -> str:
    return f"{[run.shape for run in array.split_by_shape()]!s:.200}"


def _open_source(source: Any) -> Any:
    return StoredTensors(source) if is_file_source(source) else source


def _find_tensor(source: Any, role: str, name: str) -> ShardedArray | None:
    """Return the tensor of a mapping that is named for `role`, if there is one."""
    keys = _TENSOR_NAMES[role] if isinstance(source, Mapping) else ()
    key = next((key for key in keys if key in source), None)
    if key is None or (tensor := source[key]) is None:
        return None
    return (
        tensor if isinstance(tensor, ShardedArray) else ShardedArray([tensor], f"{name}[{key!r}]")
    )


def _select_tensor(source: Any, role: str, name: str) -> ShardedArray:
    """Return `source`, its tensor that is named for `role`, or its only tensor."""
    if not isinstance(source, Mapping):
        return ShardedArray([source], name)
    if tensor := _find_tensor(source, role, name):
        return tensor
    keys = list(source)
    if len(keys) == 1 and not any(keys[0] in names for names in _TENSOR_NAMES.values()):
        tensor = source[keys[0]]
        return tensor if isinstance(tensor, ShardedArray) else ShardedArray([tensor], name)
    raise ValueError(
        f"{source if isinstance(source, StoredTensors) else name} holds {len(keys)} "
        f"tensor{'s' * (len(keys) != 1)} {keys!s:.200}, but the {role} must be named "
        f"{' or '.join(map(repr, _TENSOR_NAMES[role]))}"
    )


def _is_integer_array(value: Any) -> bool:
    if is_tensor(value):
        return not value.is_floating_point()
    return isinstance(value, np.ndarray) and value.dtype.kind in "iu"


def _read_topk(source: Any) -> TopK | None:
    """Return the arrays of a top-k reference, or None if `source` holds logits."""
    if isinstance(source, tuple) and not isinstance(source, TopK) and len(source) == 2:
        is_integer = [_is_integer_array(item) for item in source]
        if is_integer[0] != is_integer[1]:  # (indices, log_probs), or the result of torch.topk
            source = TopK(*(source if is_integer[0] else reversed(source)))
    if isinstance(source, TopK):
        return TopK._make(
            None if item is None else _select_tensor(_open_source(item), role, f"reference.{role}")
            for role, item in zip(TopK._fields, source, strict=True)
        )
    if not isinstance(source, Mapping) or "logits" in source:
        return None
    topk = TopK._make(_find_tensor(source, role, "reference") for role in TopK._fields)
    return topk if topk.indices and topk.log_probs else None


def open_inputs(reference: Any, candidate: Any, targets: Any, mask: Any) -> ComparisonInputs:
    """Resolve the arguments of `compare`, without reading any logits."""
    if not isinstance(reference, TopK):
        reference = _open_source(reference)
    candidate, targets, mask = map(_open_source, (candidate, targets, mask))
    if isinstance(candidate, TopK):
        raise TypeError("candidate must hold logits over the full vocabulary, not a TopK")
    if mask is None:
        sources = {"reference": reference, "candidate": candidate, "targets": targets}
        stored_masks = (_find_tensor(source, "mask", name) for name, source in sources.items())
        masks = list(filter(None, stored_masks))
    else:
        masks = [_select_tensor(mask, "mask", "mask")]
    topk = _read_topk(reference)
    return ComparisonInputs(
        topk.log_probs if topk else _select_tensor(reference, "logits", "reference"),
        _select_tensor(candidate, "logits", "candidate"),
        None if targets is None else _select_tensor(targets, "targets", "targets"),
        topk.indices if topk else None,
        topk.target_log_probs if topk else None,
        masks,
    )
