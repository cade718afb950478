"""The weights or logits that a caller supplies to the ANS coder."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.labeled import convert_value_counts, is_mapping_sequence, is_positional
from .._core.recognition import is_pandas
from .._core.validation import (
    as_readonly_view,
    as_real_array,
    find_first_failure,
    format_element_name,
)
from .._kernels.coding.frequencies import exponentiate_rows
from .._measures.engine.inputs import check_totals, check_weights
from .._measures.engine.rows import WEIGHTS
from ._ans_payloads import compute_slot_starts
from ._container.records import LOGITS_MODEL_FLAG
from ._symbol_counts import split_range

_MAX_OUTCOMES = 1 << 30
_WEIGHT_TILE_SIZE = 1 << 19  # per kernel call, which bounds a conversion to float64
_LOGIT_TILE_SIZE = 1 << 16  # so that the weights stay in the L2 cache


def select_model(p: Any, logits: Any) -> tuple[Any, str]:
    """Return whichever of `p` and `logits` is given, and its name."""
    if (p is None) == (logits is None):
        raise TypeError("pass exactly one of p and logits")
    return (convert_value_counts(p, "p"), "p") if logits is None else (logits, "logits")


def is_labeled(model: Any) -> bool:
    """Return whether the outcomes of `model` have labels other than their indices."""
    return isinstance(model, Mapping) or (is_pandas(model) and not is_positional(model.axes[-1]))


class Predictions(NamedTuple):
    """An array with outcomes along its last axis: weights if `name` is "p", or "logits"."""

    array: np.ndarray
    name: str

    @classmethod
    def from_argument(cls, model: Any, name: str) -> Predictions:
        """Convert an array-like or a tensor, and validate its shape."""
        if type(model) is not np.ndarray and (is_labeled(model) or is_mapping_sequence(model)):
            raise TypeError(
                "logits and per-symbol distributions must be arrays, indexed by the symbols"
            )
        array = as_real_array(model, name)
        if not array.ndim or not array.shape[-1]:
            raise ValueError(f"{name} must hold a number for each outcome along its last axis")
        if array.shape[-1] > _MAX_OUTCOMES:
            raise ValueError(f"{name} has {array.shape[-1]:,} outcomes, and the limit is 2^30")
        return cls(array, name)

    @property
    def class_count(self) -> int:
        """The number of outcomes."""
        return self.array.shape[-1]

    @property
    def model_id(self) -> int:
        """The header field that identifies this kind of model."""
        return self.class_count | LOGITS_MODEL_FLAG * (self.name == "logits")

    def validate_shape(self, symbol_shape: tuple[int, ...]) -> None:
        """Raise unless there is one row for each symbol."""
        if self.array.shape[:-1] != symbol_shape:
            raise ValueError(
                f"{self.name} has shape {self.array.shape} and the symbols have shape "
                f"{symbol_shape}; {self.name} must be one distribution, or have the shape of the "
                "symbols and a last axis of outcomes"
            )

    def get_rows(self) -> np.ndarray:
        """Return the array with one distribution per row."""
        return self.array.reshape(-1, self.class_count)

    def split_rows(self, row_count: int) -> list[slice]:
        """Split `row_count` rows into tiles for the kernels."""
        tile_size = _LOGIT_TILE_SIZE if self.name == "logits" else _WEIGHT_TILE_SIZE
        return split_range(row_count, max(tile_size // self.class_count, 1))

    def to_weights(self, rows: np.ndarray) -> np.ndarray:
        """Convert some of the rows to flat float32 or float64 weights."""
        dtype = np.float32 if rows.dtype.kind == "f" and rows.itemsize <= 4 else np.float64
        rows = np.ascontiguousarray(rows, dtype)
        values = as_readonly_view(rows.reshape(-1))
        if self.name != "logits":
            return values
        weights = np.empty(rows.size)
        exponentiate_rows(values, rows.max(axis=1), weights)
        return as_readonly_view(weights)

    def validate_rows(self, display_name: str | None = None) -> None:
        """Raise for the first row that is not a distribution."""
        array, name = self.array, display_name or self.name
        if self.name != "logits":
            check_weights(array, lambda index: format_element_name(name, index))
            axes = (array.ndim - 1,)
            check_totals(array, axes, WEIGHTS, lambda index: format_element_name(name, index[:-1]))
        elif (index := find_first_failure(array, lambda x: x < np.inf)) is not None:
            raise ValueError(
                f"{format_element_name(name, index)} is {array[index]}; logits must be finite, or "
                "-inf for an impossible outcome"
            )
        elif len(empty_rows := np.argwhere(array.max(axis=-1) == -np.inf)):
            raise ValueError(
                f"{format_element_name(name, tuple(empty_rows[0]))} is all -inf; at least one "
                "outcome must be possible"
            )

    def compute_static_slots(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of a single distribution, and `compute_slot_starts` of them."""
        weights = self.to_weights(self.array[None]) if self.name == "logits" else self.array
        starts = compute_slot_starts(weights)
        if starts is None:
            self.validate_rows()
            raise ValueError("p is too small for float64; scale it up")
        return weights, starts
