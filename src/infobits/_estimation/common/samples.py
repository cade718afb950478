"""Jointly observed variables, and validation of the options that all estimators take."""

import itertools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.factorize import Codes, combine_codes
from ..._core.threads import map_parallel
from ..._core.validation import as_real_array
from .columns import Column, ColumnKinds, broadcast_kinds, read_columns

type Variable = list[Column]
type ArgumentKinds = bool | Sequence[ColumnKinds] | None

DEFAULT_K, MAX_NEIGHBORS = 4, 1000
MIN_MODEL_ROWS = 40
"""The fewest rows for which a model is fitted: a critic, a density or a regression."""

_MIN_STRATUM_ROWS = 20


@dataclass(frozen=True)
class Sample:
    """The complete rows of some variables, and of a condition, which may have no columns.

    Attributes:
        groups: Clusters of dependent rows: the caller's groups, or blocks of a time series.
        window: For a time series, the number of rows on each side that a row depends on.
        design_effect: How many rows are worth one independent row.
        is_resolved: Whether the three above are final, so that no detection should run.
    """

    variables: list[Variable]
    given: Variable
    n: int
    notes: tuple[str, ...] = ()
    weights: np.ndarray | None = None
    groups: Codes | None = None
    window: int = 0
    design_effect: float = 1.0
    is_resolved: bool = False

    @cached_property
    def columns(self) -> list[Column]:
        return [column for variable in [*self.variables, self.given] for column in variable]

    @cached_property
    def continuous(self) -> list[Column]:
        return [column for column in self.columns if column.continuous]

    @property
    def row_count(self) -> int:
        """The length of the columns. With frequency weights, `n` is their total instead."""
        return len(self.columns[0])

    @property
    def effective_size(self) -> float:
        return self.n / self.design_effect

    def replace_variables(self, *variables: Variable, given: Variable | None = None) -> Sample:
        """Return the same rows with other variables, and no condition unless one is `given`."""
        return replace(self, variables=list(variables), given=given or [])

    def split_variables(self, columns: Sequence[Column]) -> Sample:
        """Return the same rows with each of `columns` as a variable, and no condition."""
        return self.replace_variables(*([column] for column in columns))

    def take_rows(self, rows: np.ndarray) -> Sample:
        """Return the rows at the ascending indices `rows`."""
        return replace(
            self.map_columns(lambda column: column.take_rows(rows)),
            n=len(rows),
            weights=None if self.weights is None else self.weights[rows],
            groups=self.groups and Codes(self.groups.values[rows], self.groups.size).drop_unused(),
        )

    def map_columns(self, function: Callable[[Column], Column]) -> Sample:
        """Apply `function` to each column."""
        *variables, given = (list(map(function, v)) for v in [*self.variables, self.given])
        return replace(self, variables=variables, given=given)

    def map_parallel[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply `function` to each item, on several threads if the sample is large."""
        return map_parallel(function, items, self.n * max(len(items) // 4, 1))

    def has_few_values(self, rows: int) -> bool:
        """Return whether `rows` rows fill a contingency table of the continuous columns."""
        cells = math.prod(column.distinct_count for column in self.continuous)
        if cells == 1 or 10 * cells > rows:
            return cells == 1
        for column in self.continuous:  # a point mass beside values that never repeat
            singleton_count = np.count_nonzero(np.diff(column.run_offsets) == 1)
            if singleton_count > max(column.distinct_count / 2, 4):
                return False
        label_counts = (c.count_levels() for c in self.columns if not c.continuous)
        return cells <= 4 or 10 * cells * math.prod(label_counts) <= rows

    def require_rows(self, rows: int, purpose: str) -> None:
        if self.n < rows:
            message = f"{purpose} needs at least {rows} rows, but has {self.n}"
            raise ValueError("; ".join([message, *self.notes]))


def combine_label_codes(columns: Sequence[Column]) -> Codes | None:
    """Return the joint codes of the categorical columns, or None if there are none."""
    parts = [column.codes for column in columns if not column.continuous]
    return combine_codes(parts) if parts else None


def has_large_strata(columns: Variable) -> bool:
    """Return whether most rows share their labels in `columns` with many other rows."""
    labels = [column for column in columns if not column.continuous]
    if len(labels) > 32 or not (codes := combine_label_codes(labels)):
        return not labels
    counts = codes.count_occurrences()
    return bool(counts[counts >= _MIN_STRATUM_ROWS].sum() >= 0.8 * len(codes.values))


def has_sparse_labels(variable: Variable, sample: Sample) -> bool:
    """Return whether the labels of a variable with several columns split the rows too finely."""
    has_rows = sample.weights is None and sample.n >= MIN_MODEL_ROWS
    return len(variable) > 1 and has_rows and not has_large_strata(variable)


def read_weights(weights: Any, n: int) -> np.ndarray:
    array = as_real_array(weights, "weights").astype(np.float64)
    if array.shape != (n,):
        raise ValueError(f"weights must hold one number for each of {n} rows, not {array.shape}")
    invalid = np.flatnonzero(~((array >= 0) & (array < np.inf)))
    if invalid.size:
        index = invalid[0]
        raise ValueError(f"weights[{index}] is {array[index]}; it must be finite and at least 0")
    if not array.any():
        raise ValueError("weights are all 0; at least one must be positive")
    # Relative weights are scaled so that their squares stay in range and none is an integer.
    return array if are_counts(array) else array / array.max() / 2


def get_common_length(columns: Sequence[Column]) -> int:
    first, *others = columns
    for column in others:
        if len(column) != len(first):
            raise ValueError(
                f"{first.name} has {len(first)} rows but {column.name} has {len(column)}; they "
                "must have the same length, with one sample a row and one variable a column"
            )
    return len(first)


def read_groups(groups: Any, row_count: int) -> Codes | None:
    """Factorize `groups`, where None and False mean no groups."""
    if groups is None or groups is False:
        return None
    columns = read_columns(groups, "groups", True, row_count)
    if (length := get_common_length(columns)) != row_count:
        raise ValueError(f"groups must have a label for each of {row_count} rows, not {length}")
    return combine_codes([column.codes for column in columns]).drop_unused() if row_count else None


def build_sample(
    variables: list[Variable], given: Variable, weights: Any = None, groups: Any = None
) -> Sample:
    """Validate the lengths, and drop the rows that lack a continuous value or have weight 0.

    `groups=False` declares the rows independent.
    """
    row_count = get_common_length(columns := [*itertools.chain(*variables), *given])
    if weights is not None and (continuous := [c.name for c in columns if c.continuous]):
        raise ValueError(
            f"weights apply only to labels, but {continuous[0]} is continuous; "
            "pass discrete=True if it holds labels"
        )
    sample = select_rows(variables, given, row_count, weights, groups)
    return validate_row_count(sample)


def select_rows(
    variables: list[Variable], given: Variable, row_count: int, weights: Any, groups: Any
) -> Sample:
    """Read `weights` and `groups`, and keep the complete rows that have a positive weight."""
    weights = None if weights is None else read_weights(weights, row_count)
    codes, is_resolved = read_groups(groups, row_count), groups is False
    sample = Sample(variables, given, row_count, (), weights, codes, is_resolved=is_resolved)
    sample = drop_missing_rows(sample)
    if sample.weights is not None and not sample.weights.all():
        sample = sample.take_rows(np.flatnonzero(sample.weights))
    if sample.weights is not None and sample.n and are_counts(sample.weights):
        sample = replace(sample, n=int(sample.weights.sum()))
    return sample


def drop_missing_rows(sample: Sample) -> Sample:
    """Drop the rows that lack a continuous value, with a note."""
    if masks := [mask for column in sample.continuous if (mask := np.isnan(column.data)).any()]:
        rows = np.flatnonzero(~np.logical_or.reduce(masks))
        note = (
            f"{sample.n - len(rows):,} of {sample.n:,} rows have a missing value and were left out"
        )
        return replace(sample.take_rows(rows), notes=(*sample.notes, note))
    return sample


def validate_row_count(sample: Sample) -> Sample:
    sample.require_rows(2, "an estimate")
    if sample.groups and sample.groups.size < 2:
        raise ValueError("groups must have at least 2 distinct labels, but has 1")
    return sample


def are_counts(weights: np.ndarray) -> bool:
    """Return whether `weights` are frequencies, as opposed to relative importances."""
    return bool(weights.max() < 2**62 / len(weights) and (weights == np.rint(weights)).all())


def read_variables(arguments: dict[str, Any], discrete: ArgumentKinds) -> dict[str, Variable]:
    """Read the columns of each argument, skipping a `given` of None."""
    names = [name for name, values in arguments.items() if name != "given" or values is not None]
    kinds: list[Any] = [discrete]
    if len(names) > 1:
        kinds = broadcast_kinds(discrete, len(names), "of " + ", ".join(names))
    variables: dict[str, Variable] = {}
    for name, kind in zip(names, kinds, strict=True):
        rows = len(variables[names[0]][0]) if variables else None
        variables[name] = read_columns(arguments[name], name, kind, rows)
    return variables


def read_sample(
    arguments: dict[str, Any], discrete: ArgumentKinds, weights: Any = None, groups: Any = None
) -> Sample:
    variables = read_variables(arguments, discrete)
    given = variables.pop("given", [])
    return build_sample(list(variables.values()), given, weights, groups)


def validate_integer(value: Any, name: str, minimum: int = 1, maximum: float = math.inf) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not minimum <= value <= maximum:
        limits = f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be {limits}, not {value}")
    return operator.index(value)


def validate_neighbor_count(k: int | None, default: int = DEFAULT_K) -> int:
    return default if k is None else validate_integer(k, "k", maximum=MAX_NEIGHBORS)


def validate_method(
    method: str | None, choices: Collection[str], continuous: Sequence[Column]
) -> str:
    """Return `method` if it is among `choices`, of which the first is the default."""
    if method is None:
        return next(iter(choices))
    if not isinstance(method, str) or method not in choices:
        kind, remedy = "labels", "discrete=False to treat numbers as continuous"
        if continuous:
            kind = f"continuous data such as {continuous[0].name}"
            remedy = "discrete=True to treat floats as labels"
        raise ValueError(
            f"method must be one of {', '.join(choices)} for {kind}, not {method!r}; pass {remedy}"
        )
    return method


def validate_unused_options(method: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} does not apply to the method {method!r}; omit it")
