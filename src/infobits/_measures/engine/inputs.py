"""Convert distributions in any form to aligned rows, and explain invalid ones."""

import contextlib
import copy
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import sparse as scipy_sparse

from ..._core.factorize import factorize_labels, factorize_objects, has_nan_label
from ..._core.labeled import (
    as_weight_vector,
    get_mapping_values,
    get_pandas_values,
    is_mapping_sequence,
    is_positional,
    read_value_counts,
)
from ..._core.recognition import is_mapping, is_pandas, is_polars, is_sparse
from ..._core.validation import (
    as_real_array,
    find_first_failure,
    format_element_name,
    validate_axis,
)
from .rows import PROBABILITIES, WEIGHTS, Bounds, InvalidRowError

type Weights = Any
"""An array-like, a dict or list of dicts, a pandas object, value counts or a sparse array."""

_MIN_NATIVE_LABELS = 1000  # a dict aligns fewer labels faster than pandas or Polars does


@dataclass
class Operand:
    """An array or a 2-D sparse matrix, with its distributions along `axis`."""

    name: str
    values: Any
    axis: int
    bounds: Bounds
    labels: Any = None
    row_labels: Any = None
    from_mapping: bool = False
    single: bool = False
    """Whether a sparse matrix of one row stands for one distribution, and not a batch."""

    @property
    def sparse(self) -> bool:
        """Whether the values are a sparse matrix."""
        return not isinstance(self.values, np.ndarray)

    @property
    def rows(self) -> Any:
        """The values with outcomes on the last axis."""
        if self.axis == self.values.ndim - 1:
            return self.values
        return self.values.T if self.values.ndim == 2 else np.moveaxis(self.values, self.axis, -1)

    @property
    def batch(self) -> tuple[int, ...]:
        """The shape of the batch of distributions."""
        shape = self.values.shape
        return () if self.single else shape[: self.axis] + shape[self.axis + 1 :]

    def format_element(self, index: tuple[Any, ...]) -> str:
        """Format an element or a row, by its labels where it has them."""
        parts = []
        for axis, i in enumerate(index):
            labels = self.labels if axis == self.axis else self.row_labels
            label = i if labels is None or i == ":" else labels[i]
            label = label.item() if isinstance(label, np.generic) else label
            parts.append(i if i == ":" else repr(label))
        parts = parts[self.single :]
        return self.name if parts == [":"] else format_element_name(self.name, tuple(parts))


def _convert_mappings(rows: Sequence[Any], name: str) -> tuple[Any, list[Hashable]]:
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{name} mixes dicts with other rows; give every row labels, or none")
    columns, labels = factorize_objects(itertools.chain.from_iterable(rows))
    weights = as_weight_vector([weight for row in rows for weight in row.values()], name)
    starts = np.cumsum([0, *map(len, rows)])
    return scipy_sparse.csr_array((weights, columns, starts), (len(rows), len(labels))), labels


def _align_mappings(arguments: Mapping[str, Any]) -> list[Operand] | None:
    """Align two dicts with one lookup for each label. Return None if that is not enough."""
    p, q = arguments.values()
    unmatched = dict(q)
    q_weights = [*map(unmatched.pop, p, itertools.repeat(0)), *unmatched.values()]
    if has_nan_label(unmatched):  # it may match another NaN object in p
        return None
    labels = [*p, *unmatched]
    p_values, q_values = map(as_weight_vector, ([*p.values()], q_weights), arguments, strict=True)
    p_values = np.concatenate([p_values, np.zeros(len(unmatched), p_values.dtype)])
    return [
        Operand(name, values, 0, WEIGHTS, labels, from_mapping=True)
        for name, values in zip(arguments, (p_values, q_values), strict=True)
    ]


def _make_operand(given: Weights, name: str, bounds: Bounds) -> Operand:
    if type(given) is np.ndarray and given.ndim:
        return Operand(name, as_real_array(given, name), 0, bounds)
    if counts := read_value_counts(given, name):
        return Operand(name, counts[1], 0, WEIGHTS, counts[0], from_mapping=True)
    if is_mapping(given):
        values = get_mapping_values(given, name)
        return Operand(name, values, 0, WEIGHTS, list(given), from_mapping=True)
    if is_mapping_sequence(given):
        matrix, labels = _convert_mappings(given, name)
        return Operand(name, matrix, 1, WEIGHTS, labels, from_mapping=True)
    if is_pandas(given):
        return Operand(name, get_pandas_values(given, name), 0, bounds, given.axes)
    if is_sparse(given):
        if given.ndim > 2:
            raise ValueError(f"sparse {name} must have 1 or 2 dimensions; reshape it into rows")
        as_real_array(np.empty(0, given.dtype), name)  # raises for complex weights
        single = given.ndim == 1
        return Operand(name, given.reshape(1, -1) if single else given, 1, bounds, single=single)
    values = as_real_array(given, name)
    if values.ndim == 0:
        raise ValueError(
            f"{name} is a single number, not a distribution; for the probability of one event, "
            "see binary_entropy and surprisal"
        )
    return Operand(name, values, 0, bounds)


def _resolve_axis(operands: Sequence[Operand], axis: int) -> None:
    """Set each operand's axis. `axis` indexes the broadcast shape, and a 1-D operand has one."""
    widest = max(operands, key=lambda x: x.values.ndim - x.single)
    ndim = widest.values.ndim - widest.single
    from_end = validate_axis(axis, ndim, widest.name) - ndim
    for x in operands:
        if x.values.ndim > 1 and not (x.single or x.from_mapping):
            if x.values.ndim < -from_end:
                x.values = x.values.reshape((1,) * (ndim - x.values.ndim) + x.values.shape)
            x.axis = x.values.ndim + from_end
        if x.labels is not None and not x.from_mapping:
            axes = list(x.labels)
            x.labels, x.row_labels = axes.pop(x.axis), next(iter(axes), None)


def _are_comparable(a: Any, b: Any) -> bool:
    """Return whether both are pandas or Polars labels of one type and dtype."""
    return type(a) is type(b) and hasattr(a, "dtype") and a.dtype == b.dtype


def _are_same_labels(a: Any, b: Any) -> bool:
    return a is b or (_are_comparable(a, b) and bool(a.equals(b)))


def _factorize_labels(p: Operand, q: Operand, a: Any, b: Any) -> tuple[list[np.ndarray], Any]:
    """Return the indices of the labels `a` of p and `b` of q in their union, and the union."""
    if len(a) >= _MIN_NATIVE_LABELS and _are_comparable(a, b) and str(a.dtype).lower() != "object":
        labels = copy.copy(a).append(b)  # Polars appends in place
        series = labels if is_polars(labels, "Series") else labels.to_series()
        codes, size = factorize_labels(series, p.name).drop_unused()
        occurrences = np.empty(size, np.intp)
        occurrences[codes] = np.arange(len(codes))
        union = labels[occurrences]
    else:
        label_lists = [x.to_list() if hasattr(x, "to_list") else x for x in (a, b)]
        codes, union = factorize_objects(itertools.chain(*label_lists))
    all_indices = np.split(codes, [len(a)])
    for x, labels, indices in zip((p, q), (a, b), all_indices, strict=True):
        if (duplicates := np.flatnonzero(np.bincount(indices)[indices] > 1)).size:
            label = list(labels)[duplicates[0]]
            raise ValueError(
                f"{x.name} has the label {label!r} more than once; sum its weights first"
            )
    return all_indices, union


def _align_outcomes(p: Operand, q: Operand) -> None:
    if p.labels is None or q.labels is None:
        for x, other in ((p, q), (q, p)):
            if x.labels is not None and (x.from_mapping or not is_positional(x.labels)):
                raise TypeError(
                    f"{x.name} has labels and {other.name} has none, so their outcomes cannot be "
                    "matched; label both, or pass both as arrays to match them by position"
                )
        return
    if _are_same_labels(p.labels, q.labels):
        return
    all_indices, union = _factorize_labels(p, q, p.labels, q.labels)
    for x, indices in zip((p, q), all_indices, strict=True):
        rows = x.rows
        shape = (*rows.shape[:-1], len(union))
        if x.sparse:
            x.values = type(rows)((rows.data, indices[rows.indices], rows.indptr), shape)
        else:
            x.values = np.zeros(shape, rows.dtype)
            x.values[..., indices] = rows
        x.axis, x.labels = len(shape) - 1, union


def _align_rows(p: Operand, q: Operand) -> None:
    if p.row_labels is None or q.row_labels is None or _are_same_labels(p.row_labels, q.row_labels):
        return
    (_, indices), union = _factorize_labels(p, q, p.row_labels, q.row_labels)
    if not len(p.row_labels) == len(q.row_labels) == len(union):
        raise ValueError(
            f"{p.name} and {q.name} name different distributions; reindex one to match the other, "
            "or compare every pair with infobits.pairwise"
        )
    q.values, q.row_labels = np.take(q.values, np.argsort(indices), 1 - q.axis), p.row_labels


def prepare_operands(
    given: Mapping[str, Weights], axis: int, normalize: bool, *, paired: bool = True
) -> list[Operand]:
    """Return operands with aligned outcomes and, if `paired`, batches that broadcast."""
    bounds = WEIGHTS if normalize else PROBABILITIES
    are_mappings = [is_mapping(value) and len(value) > 0 for value in given.values()]
    operands = _align_mappings(given) if are_mappings == [True, True] else None
    operands = operands or [_make_operand(value, name, bounds) for name, value in given.items()]
    _resolve_axis(operands, axis)
    for x in operands:
        if x.values.shape[x.axis] == 0:
            raise ValueError(f"{x.name} is empty; a distribution needs at least one outcome")
    if len(operands) == 2:
        p, q = operands
        _align_outcomes(p, q)
        if p.values.shape[p.axis] != q.values.shape[q.axis]:
            raise ValueError(
                f"{p.name} has {p.values.shape[p.axis]} outcomes along axis {axis} and {q.name} "
                f"has {q.values.shape[q.axis]}; they must list the same outcomes"
            )
        if paired:
            _align_rows(p, q)
            _check_batches(p, q)
    return operands


def _check_batches(p: Operand, q: Operand) -> None:
    if any(1 != m != n != 1 for m, n in zip(p.batch[::-1], q.batch[::-1], strict=False)):
        raise ValueError(
            f"the batches of {p.name}, {p.batch}, and of {q.name}, {q.batch}, do not broadcast; "
            "to compare every row with every other, use infobits.pairwise"
        )


def check_weights(values: Any, format_name: Any) -> None:
    """Raise for the first negative or non-finite weight; `format_name` names its index."""
    entries = None if isinstance(values, np.ndarray) else values.tocoo()
    stored = values if entries is None else entries.data
    index = find_first_failure(stored, lambda x: (x >= 0) & np.isfinite(x.astype(np.float64)))
    if index is None:
        return
    weight = stored[index]
    if entries is not None:
        index = tuple(int(axis[index]) for axis in entries.coords)
    advice = "for logits or log-probabilities, use infobits.logits"
    raise ValueError(
        f"{format_name(index)} is {weight}, but weights must be finite and not negative; "
        + (advice if weight < 0 else "replace or drop it")
    )


def check_totals(values: Any, axes: tuple[int, ...], bounds: Bounds, format_name: Any) -> None:
    """Raise for the first distribution, lying along `axes`, whose total is out of `bounds`."""
    shape = [1 if axis in axes else n for axis, n in enumerate(values.shape)]
    with np.errstate(over="ignore"):
        if isinstance(values, np.ndarray):
            totals = values.sum(axis=axes, dtype=np.float64, keepdims=True)
        else:
            along = None if len(axes) == values.ndim else axes[0]
            totals = np.asarray(values.astype(np.float64).sum(axis=along)).reshape(shape)
    index = find_first_failure(np.minimum(totals, WEIGHTS.max_total), bounds.contains_totals)
    if index is None:
        return
    element_name = format_name(tuple(":" if axis in axes else i for axis, i in enumerate(index)))
    if totals[index] == 0:
        raise ValueError(f"{element_name} is all zeros; a distribution needs some weight")
    raise ValueError(
        f"{element_name} sums to {totals[index]:.6g}, not 1. For counts or weights, pass "
        "normalize=True; for samples or class labels, use infobits.estimate; for logits, use "
        "infobits.logits" + ("; or check the axis" if totals.size > 1 else "")
    )


@contextlib.contextmanager
def translate_errors(operands: Sequence[Operand], totals: bool = True) -> Iterator[None]:
    """Turn an `InvalidRowError` into a message with the argument, the position and the remedy."""
    with contextlib.suppress(InvalidRowError):
        yield
        return
    for x in operands:
        check_weights(x.values, x.format_element)
    for x in operands if totals else ():
        check_totals(x.values, (x.axis,), x.bounds, x.format_element)
    names = " or ".join(x.name for x in operands)
    raise ValueError(f"the total of {names} is out of range; scale it, or pass normalize=True")
