"""What a column's value counts show: its bins, its entropy and its anomalies."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._render.text import truncate_text
from ..io.dataframes import LABEL, NUMBER
from ..io.table import Table
from .binning import floor_power_of_two
from .column_names import has_id_name, has_time_name
from .encoders import Bins
from .value_counts import MAX_DISTINCT_LABELS, ValueCounts
from .weights import RowWeights

CONSTANT, UNIQUE_ID = "constant", "unique ID"

MAX_UNBINNED_VALUES = 32
"""A numeric column with no more distinct values than this is scored as labels are."""

_TWO_LETTER_CODE = re.compile("[A-Z]{2}")
_NUMBER_WITH_UNIT = re.compile(r"-?[0-9][0-9.,]* ?(?:[^\W\d_]|[°/]){1,5}")


@dataclass(eq=False)
class ColumnStats:
    """A column, as far as its value counts describe it."""

    value_counts: ValueCounts
    parse_notes: Sequence[str]
    has_declared_kind: bool = False

    def __post_init__(self) -> None:
        counts = self.value_counts
        self.name, self.kind = counts.column.name, counts.column.kind
        self.row_count = counts.row_count
        self.present_count = self.row_count - counts.missing_count
        size = len(counts.keys)
        masses = counts.counts if counts.masses is None else counts.masses
        self.value_bins = Bins(
            counts.index,
            np.arange(size),
            counts.counts,
            masses,
            self.kind != LABEL,
            not counts.shift,
        )
        """A bin for each key of the value counts."""
        self.distinct_count = size - 1
        self.is_constant = self.distinct_count + bool(counts.missing_count) == 1
        self.is_unique = self._are_values_unique()
        """Whether no value repeats, in labels, or in integers that count rows or are named so."""
        self.is_id = (
            self.is_unique if self.kind == LABEL else self.may_be_id and has_id_name(self.name)
        )

    @cached_property
    def finest_bins(self) -> Bins:
        """The bins in which the column is counted against a target."""
        values, max_values = self.value_bins, max(self.present_count // 4, MAX_UNBINNED_VALUES)
        if not values.ordered or (values.exact and values.count <= max_values):
            return values
        return values.coarsen_to(floor_power_of_two(self.present_count / 4, 2, 1024))

    @cached_property
    def entropy_bins(self) -> Bins:
        """The bins of its entropy, also as a target: for numbers about √rows, and at most 64."""
        values = self.value_bins
        return values if self.has_few_values else values.coarsen_to(self.max_entropy_bins)

    @property
    def max_entropy_bins(self) -> int:
        """The limit on `entropy_bins`, for numbers."""
        return floor_power_of_two(math.sqrt(self.present_count), 2, 64)

    @property
    def has_few_values(self) -> bool:
        """Whether it holds labels, or numbers that are scored as labels are."""
        return not self.value_bins.ordered or self.distinct_count <= MAX_UNBINNED_VALUES

    @property
    def may_be_id(self) -> bool:
        """Whether no value repeats, and the name does not suggest a time such as "year"."""
        return self.is_unique and not has_time_name(self.name)

    def _are_values_unique(self) -> bool:
        value_counts, rows = self.value_counts, self.present_count
        counts = value_counts.counts[:-1]
        if rows < 10:
            return False
        if self.kind == LABEL and value_counts.shift:
            # Distinct labels collide in a key a Poisson number of times.
            expected = rows * (rows - 1) / 2 / 2.0 ** (63 - value_counts.shift)
            return bool((counts * (counts - 1.0)).sum() / 2 < expected + 5 * math.sqrt(expected))
        if self.kind == LABEL:
            return self.distinct_count == rows
        if self.kind != NUMBER or not value_counts.is_integer or self.has_declared_kind:
            return False
        counts_rows = value_counts.high - value_counts.low < 1.25 * rows
        if value_counts.shift:
            widths = value_counts.get_lower_bounds(1) - value_counts.get_lower_bounds()
            return counts_rows and bool((counts <= np.ceil(widths)).all())
        is_named = has_id_name(self.name) and not has_time_name(self.name)
        return self.distinct_count == rows and (counts_rows or is_named)

    @property
    def levels(self) -> int | None:
        """The number of distinct values, if the value counts could tell them all apart."""
        if self.is_unique:
            return self.present_count
        return None if self.value_counts.shift else self.distinct_count

    def collect_notes(self) -> list[str]:
        """Return what a reader should know about the column's values."""
        notes = list(self.parse_notes)
        if self.is_constant:
            notes.append(CONSTANT if self.present_count else "no values")
        elif self.is_id:
            notes.append(UNIQUE_ID)
        elif self.kind == LABEL and self.value_counts.shift:
            notes.append(
                f"over {MAX_DISTINCT_LABELS:,} labels: some were merged, so these are lower bounds"
            )
        elif self.kind == LABEL and self.distinct_count > max(self.present_count / 2, 10):
            notes.append("most labels occur once, so their information is uncertain")
        return notes


def collect_label_notes(value_counts: ValueCounts, has_na: bool) -> list[str]:
    """Return the signs that labels were typed or parsed wrongly."""
    if len(value_counts.labels) < 2:
        return []
    labels, notes = value_counts.labels[:-1].tolist(), []
    if has_na and 2 * sum(bool(_TWO_LETTER_CODE.fullmatch(x)) for x in labels) > len(labels):
        notes.append(
            "'NA' was read as missing, though it resembles the other labels; to keep it, rename "
            "it or pass a data frame"
        )
    if len(labels) > 20 and all(map(_NUMBER_WITH_UNIT.fullmatch, labels)):
        notes.append(f"read as labels: numbers with a unit, such as {truncate_text(min(labels))!r}")
    folded = [unicodedata.normalize("NFKC", x).lower().strip().rstrip(".") for x in labels]
    if len(set(folded)) < len(labels):
        first = min(form for form, count in Counter(folded).items() if count > 1)
        variants = sorted(x for x, form in zip(labels, folded, strict=True) if form == first)
        examples = " and ".join(repr(truncate_text(variant)) for variant in variants[:2])
        notes.append(f"labels differ only by case, spacing or form: {examples}")
    return notes


def _has_inexact_integers(table: Table, value_counts: ValueCounts) -> bool:
    """Test whether a column has an integer dtype, and values that float64 may not tell apart."""
    column = value_counts.column
    return (
        2**53 <= max(value_counts.high, -value_counts.low) < 1e40
        and column.kind == NUMBER
        and column.parse_format is None
        and value_counts.is_integer
        and not (value_counts.shift or table.dtypes[column.name].is_float())
    )


def count_values(
    table: Table,
    names: Sequence[str],
    weights: RowWeights | None = None,
    extras: list[Any] | None = None,
) -> dict[str, ValueCounts]:
    """Count the values of each column. Integers that float64 would merge become labels.

    The accumulators in `extras` share the pass, and are replaced by their filled versions.
    """
    blanks = [ValueCounts(table.fields[name], weights) for name in names]
    filled = table.scan_batches([*blanks, *(extras or ())], "Counting values")
    counts: dict[str, ValueCounts] = dict(zip(names, filled, strict=False))
    if extras:
        extras[:] = filled[len(names) :]
    inexact = {
        name: (table.fields[name], table.column_notes.get(name, []))
        for name in names
        if _has_inexact_integers(table, counts[name])
    }
    blanks = [ValueCounts(table.read_as_labels(name), weights) for name in inexact]
    for name, as_labels in zip(inexact, table.scan_batches(blanks, "Counting values"), strict=True):
        if as_labels.shift or len(as_labels.keys) > len(counts[name].keys):
            counts[name] = as_labels
        else:
            table.fields[name], table.column_notes[name] = inexact[name]
    return counts


def collect_parse_notes(table: Table, value_counts: ValueCounts) -> list[str]:
    """Return the notes on how a column was read."""
    name = value_counts.column.name
    has_na = name in table.format_matches and table.format_matches[name].has_na
    return [*table.column_notes.get(name, ()), *collect_label_notes(value_counts, has_na)]
