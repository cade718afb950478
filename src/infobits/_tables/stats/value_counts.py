"""How often each value of a column occurs, in bounded memory and whatever the order of the rows.

Each value has a 64-bit key. Past a limit on distinct keys, as few low bits are dropped as keep
within it. For numbers that merges close neighbors, and for labels it merges at random. The result
depends only on the multiset of rows, so the counts of two partitions merge exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.factorize import Codes
from ..._core.validation import as_readonly_view
from ..._kernels.counting.hash_table import (
    MISSING,
    SIGN,
    HashTable,
    KeyFormat,
    build_hash_table,
    convert_to_keys,
    count_keys,
    extend_range,
    find_min_shift,
    lookup_keys,
    merge_runs,
)
from ..._kernels.counting.pairs import map_codes
from ..io.batches import Batch, Field
from ..io.dataframes import LABEL

if TYPE_CHECKING:
    from .weights import RowWeights

MAX_DISTINCT_LABELS, MAX_DISTINCT_NUMBERS = 1 << 18, 1 << 14

_NO_LABELS = np.array([None])
_MIN_PART_ROWS = 1 << 13


@dataclass(eq=False)
class KeyIndex:
    """The index of each of a column's sorted `keys`, which lack their low `shift` bits."""

    column: Field
    shift: int
    keys: np.ndarray
    allows_unknown: bool
    """Whether other keys may occur, as in rows of zero weight. They get the index 0."""
    lookup_count: int
    """About how many rows will be looked up."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_hash_table"}

    @cached_property
    def _hash_table(self) -> HashTable:
        return build_hash_table(self.keys, np.arange(len(self.keys)), self.lookup_count)

    def release_table(self) -> None:
        """Free the memory that only lookups need."""
        self.__dict__.pop("_hash_table", None)

    @property
    def key_format(self) -> KeyFormat:
        """How a word of the column becomes a key."""
        return self.column.kind != LABEL, self.shift

    def find_words(self, words: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the index of each word's key, or −1; and whether all were found."""
        return lookup_keys(as_readonly_view(words), self._hash_table, self.key_format)

    def count_words(self, words: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Add 1 to `counts` for each word's key, and return the rows whose keys are unknown."""
        return count_keys(as_readonly_view(words), self._hash_table, self.key_format, counts)

    def encode_words(self, words: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the index of each of `words`, or of `words[rows]`, which were counted before."""
        indices, is_complete = self.find_words(words)
        indices = indices if rows is None else map_codes(rows, indices)
        if is_complete:
            return indices
        if not self.allows_unknown and indices.min(initial=0) < 0:
            raise ValueError(
                f"column {self.column.name!r} changed between two passes over the table; "
                "save or collect the table first"
            )
        return np.maximum(indices, 0)


@dataclass
class ValueCounts:
    """Sorted `keys`, less `shift` bits, with their `counts`. The last is that of missing values."""

    column: Field
    weights: RowWeights | None = None
    shift: int = 0
    keys: np.ndarray = field(default_factory=lambda: np.array([MISSING]))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    """The rows of each key: their total weight if weights are counts. Zero weights are skipped."""
    labels: np.ndarray = field(default_factory=lambda: _NO_LABELS)
    """The text of each key, for labels and while no bits have been dropped."""
    low: float = np.inf
    high: float = -np.inf
    is_integer: bool = True
    """Whether every number is an integer."""
    masses: np.ndarray | None = None
    """The total weight of each key, if weights are relative."""
    _word_count: int = 0

    def __post_init__(self) -> None:
        if self.weights and not self.weights.are_counts and self.masses is None:
            self.masses = np.zeros(len(self.keys))

    @cached_property
    def index(self) -> KeyIndex:
        """The index of the current keys."""
        return KeyIndex(self.column, self.shift, self.keys, bool(self.weights), self._word_count)

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [self.column.name, *(self.weights.names if self.weights else ())]

    @property
    def row_count(self) -> int:
        """The total of `counts`."""
        return int(np.add.reduce(self.counts))

    @property
    def missing_count(self) -> int:
        """The count of missing values."""
        return int(self.counts[-1])

    @property
    def has_labels(self) -> bool:
        """Whether `labels` holds the text of every key."""
        return self.column.kind == LABEL and not self.shift

    def get_lower_bounds(self, offset: int = 0) -> np.ndarray:
        """Return the lowest number of each key but the missing one, plus `offset` keys."""
        keys = (self.keys[:-1] + np.uint64(offset)) << np.uint64(self.shift)
        return np.where(keys >= SIGN, keys - SIGN, (SIGN - keys) | SIGN).view(np.float64)

    def _add_keys(self, keys: np.ndarray, shift: int, increment: int = 0) -> None:
        """Add `increment` to the count of each of `keys`, which lack their low `shift` bits."""
        old_keys = self.keys >> np.uint64(shift - self.shift)
        keys = np.concatenate([old_keys, keys])
        keys.sort()
        limit = MAX_DISTINCT_LABELS if self.column.kind == LABEL else MAX_DISTINCT_NUMBERS
        extra_shift = find_min_shift(keys, limit)
        stops, indices = (
            np.zeros(min(len(keys), limit + 1) + 1, np.intp),
            np.empty(len(old_keys), np.intp),
        )
        count = merge_runs(keys, extra_shift, stops[1:], old_keys, indices)
        self.keys, self.shift = keys[:count].copy(), shift + extra_shift
        self.__dict__.pop("index", None)
        # The old keys are among the sorted ones, so each has lengthened its run by 1.
        self.counts = np.bincount(indices, self.counts - increment).astype(np.int64)
        self.counts += (stops[1 : count + 1] - stops[:count]) * increment
        self.masses = None if self.masses is None else np.bincount(indices, self.masses)
        old_labels, self.labels = self.labels, _NO_LABELS
        if self.has_labels:
            self.labels = np.empty(len(self.keys), object)
            self.labels[indices] = old_labels

    def _insert_words(
        self, words: np.ndarray, batch: Batch, rows: np.ndarray, increment: int
    ) -> None:
        """Add the keys of `words`, whose labels are at `rows` in `batch`."""
        keys = np.empty(len(words), np.uint64)
        convert_to_keys(as_readonly_view(words), self.index.key_format, keys)
        self._add_keys(keys, self.shift, increment)
        if self.has_labels:
            examples = np.full(len(self.keys), -1)
            examples[self.index.find_words(words)[0]] = rows
            used = np.flatnonzero(examples >= 0)
            text, rows = batch.get_labels(self.column).text, examples[used]
            is_short = len(text) <= 1000  # then converting all is faster than Polars' gather
            labels = np.array((text if is_short else text.gather(rows)).to_list(), object)
            self.labels[used] = labels[rows] if is_short else labels

    def _count_words(self, words: np.ndarray, batch: Batch, first_row: int) -> None:
        if 2 * len(self.keys) > self.row_count:  # most keys are new, so a lookup would be wasted
            self._insert_words(words, batch, np.arange(first_row, first_row + len(words)), 1)
        elif len(rows := self.index.count_words(words, self.counts)):
            self._insert_words(words.take(rows), batch, rows + first_row, 1)

    def _count_weighted_words(
        self, words: np.ndarray, batch: Batch, counts: np.ndarray, masses: np.ndarray | None
    ) -> None:
        rows = np.flatnonzero(counts)
        self._update_range(words := words[rows])
        self._insert_words(words, batch, rows, 0)
        indices, _ = self.index.find_words(words)
        self.counts += np.bincount(indices, counts[rows], len(self.keys)).astype(np.int64)
        if self.masses is not None and masses is not None:
            self.masses += np.bincount(indices, masses[rows], len(self.keys))

    def add_batch(self, batch: Batch) -> None:
        """Count the rows of `batch`."""
        words, codes = batch.get_keys(self.column)
        self._word_count += len(words)
        if self.weights:
            masses = self.weights.read_batch(batch)
            counts = np.ceil(masses)  # a relative weight is at most 1
            if codes is not None:
                counts, masses = (np.bincount(codes, x, len(words)) for x in (counts, masses))
            self._count_weighted_words(words, batch, counts, masses)
        elif codes is not None:
            counts = Codes(codes, len(words)).count_occurrences()
            self._count_weighted_words(words, batch, counts, None)
        else:
            self._update_range(words)
            start = 0
            while start < len(words):  # new keys are slow to insert, and most of them occur early
                size = max(4 * self.row_count, _MIN_PART_ROWS)
                stop = start + size if len(words) > 4 * _MIN_PART_ROWS else len(words)
                self._count_words(words[start:stop], batch, start)
                start = stop

    def _update_range(self, words: np.ndarray) -> None:
        if self.column.kind != LABEL:
            values = as_readonly_view(words.view(np.float64))
            state = extend_range(values, self.low, self.high, self.is_integer)
            self.low, self.high, self.is_integer = state

    def merge_from(self, later: ValueCounts) -> None:
        """Add the counts of other rows."""
        self._word_count += later._word_count
        shift = max(self.shift, later.shift)
        self._add_keys(later.keys >> np.uint64(shift - later.shift), shift)
        indices = self.keys.searchsorted(later.keys >> np.uint64(self.shift - later.shift))
        np.add.at(self.counts, indices, later.counts)
        if self.masses is not None and later.masses is not None:
            np.add.at(self.masses, indices, later.masses)
        if self.has_labels:
            self.labels[indices] = later.labels
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.is_integer &= later.is_integer
