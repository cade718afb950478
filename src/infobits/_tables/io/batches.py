"""A batch of rows, and the accumulators that a scan over all batches updates."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
import polars as pl

from ..._core.factorize import factorize_hashes
from ..._core.threads import map_parallel
from ..._core.validation import as_readonly_view
from ..._kernels.counting.hash_table import MISSING
from .dataframes import (
    EMPTY,
    LABEL,
    NUMBER,
    Labels,
    RawColumn,
    as_labels,
    as_numbers,
    estimate_size,
    get_length,
    make_boolean_labels,
)
from .parsers import BOOLEAN, TEXT, normalize_labels, parse_values

_MAX_JOINED_ROWS = 1 << 20  # up to here, a batch retains the concatenation of a chunked column
_MIN_ENCODED_ROWS, _MAX_DICTIONARY_SIZE = 1 << 14, 1 << 14
_STACK_CELLS = 1 << 16  # columns are concatenated up to this size, to amortize Polars calls


@dataclass(frozen=True)
class Field:
    """A column and how to read it. Only a column that is parsed from text has a `parse_format`."""

    name: str
    kind: str
    parse_format: str | None = None


def _convert_to_keys(text: pl.Series, hashes: np.ndarray) -> np.ndarray:
    keys = hashes >> np.uint64(1)  # so that no shift maps a label to MISSING
    return np.where(text.is_null().to_numpy(), MISSING, keys) if text.has_nulls() else keys


def hash_labels(text: pl.Series) -> np.ndarray:
    """Hash each label to 64 bits. The hash depends on the Polars version, so never store it."""
    return _convert_to_keys(text, text.hash().to_numpy())


def _encode_labels(text: pl.Series) -> tuple[Labels, np.ndarray]:
    """Return the labels, as a dictionary and codes unless they are too many, and their keys."""
    hashes, codes = text.hash().to_numpy(), None
    if result := factorize_hashes(hashes, hashes, _MAX_DICTIONARY_SIZE):
        codes, first_rows = result
        text, hashes = text.gather(first_rows), hashes[first_rows]
    return Labels(text, codes), _convert_to_keys(text, hashes)


@dataclass(frozen=True)
class TextStack:
    """The text of several columns, concatenated. Column k is `offsets[k]:offsets[k + 1]`."""

    names: Sequence[str]
    columns: Sequence[Labels]
    offsets: Sequence[int]

    def concatenate_text(self) -> pl.Series:
        """Return the cells, or for a dictionary-encoded column its dictionary, of all columns."""
        return pl.concat([column.text for column in self.columns], rechunk=True)

    def iter_slices(self) -> Iterable[tuple[str, slice]]:
        """Yield each column's name and its range in the concatenated text."""
        slices = itertools.starmap(slice, itertools.pairwise(self.offsets))
        return zip(self.names, slices, strict=True)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, excluding those in which `required_field` is missing."""

    columns: dict[str, RawColumn]
    required_field: Field | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def height(self) -> int:
        """The number of rows before any is excluded."""
        return get_length(next(iter(self.columns.values())))

    def compute_once[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached under `key` for the lifetime of the batch."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    def make_text_stacks(self, names: Iterable[str]) -> list[TextStack]:
        """Group text columns so that short ones are processed together."""
        stacks: list[tuple[list[str], list[Labels], list[int]]] = []
        for name in names:
            raw = self.columns[name]
            column = raw if isinstance(raw, Labels) else Labels(as_labels(raw).decode_labels())
            size = len(column.text)
            if not stacks or stacks[-1][2][-1] + size > _STACK_CELLS:
                stacks.append(([], [], [0]))
            stack_names, columns, offsets = stacks[-1]
            stack_names.append(name)
            columns.append(column)
            offsets.append(offsets[-1] + size)
        return [TextStack(*stack) for stack in stacks]

    def get_parsed_formats(self, name: str) -> dict[str, Any]:
        """Return the cache of a column's parsed text, or parsed dictionary, by parse format."""
        return self.cache.setdefault(("parsed", name), {})

    def copy_parsed(self) -> Batch:
        """Return the same rows, with a cache that holds only the parsed text."""
        parsed: dict[Hashable, Any] = {
            ("parsed", name): self.get_parsed_formats(name) for name in self.columns
        }
        return Batch(self.columns, None, parsed)

    def discard_parsed_text(self) -> list[str]:
        """Drop the text of parsed columns that have no dictionary, and return their names."""
        names = [
            name
            for name, column in self.columns.items()
            if self.get_parsed_formats(name) and getattr(column, "codes", None) is None
        ]
        self.columns.update(dict.fromkeys(names, np.empty((self.height, 0))))  # only a length
        return names

    def estimate_size(self) -> int:
        """Return the bytes that the columns and their parsed values take."""
        parsed = (x for name in self.columns for x in self.get_parsed_formats(name).values())
        return sum(map(estimate_size, [*self.columns.values(), *parsed]))

    def parse_columns(self, fields: Iterable[Field]) -> None:
        """Parse the text columns among `fields` in parallel, and cache the results."""
        pending: dict[str, list[str]] = {}
        for column in fields:
            if column.parse_format not in (None, *self.get_parsed_formats(column.name)):
                pending.setdefault(str(column.parse_format), []).append(column.name)

        def parse_stack(task: tuple[str, TextStack]) -> None:
            parse_format, stack = task
            text = stack.concatenate_text()
            if parse_format == TEXT:
                parsed: Any = normalize_labels(text)
            else:
                parsed = parse_values(text, parse_format)
            for name, part in stack.iter_slices():
                self.get_parsed_formats(name)[parse_format] = parsed[part]

        tasks = [(x, stack) for x in pending for stack in self.make_text_stacks(pending[x])]
        map_parallel(parse_stack, tasks)

    def _get_parsed(self, column: Field) -> tuple[Any, np.ndarray | None]:
        """Return the parsed text of a column, and its dictionary codes if it has any."""
        parsed = self.get_parsed_formats(column.name)
        if column.parse_format not in parsed:
            self.parse_columns([column])
        return parsed[str(column.parse_format)], getattr(self.columns[column.name], "codes", None)

    def get_retained_indices(self) -> np.ndarray | None:
        """Return the increasing indices of the rows that have `required_field`, or None for all."""
        required_field = self.required_field
        if required_field is None:
            return None

        def find_indices() -> np.ndarray | None:
            is_valid = Batch(self.columns, None, self.cache).get_valid_mask(required_field)
            return None if is_valid.all() else np.flatnonzero(is_valid)

        return self.compute_once(("retained", required_field), find_indices)

    def count_retained_rows(self) -> int:
        """Return the number of rows that have `required_field`."""
        indices = self.get_retained_indices()
        return self.height if indices is None else len(indices)

    def get_numbers(self, column: Field) -> np.ndarray:
        """Return a numeric or date column as float64, with NaN for missing values."""
        raw = self.columns[column.name]
        if column.kind == EMPTY:
            values = np.full(self.height, np.nan)
        elif column.parse_format:
            values, codes = self._get_parsed(column)
            if codes is not None:
                values = self.compute_once(("numbers", column), lambda: values.take(codes))
        elif isinstance(raw, pl.Series) and raw.n_chunks() > 1 and len(raw) <= _MAX_JOINED_ROWS:
            values = self.compute_once(("numbers", column), lambda: as_numbers(raw))
        else:  # a transient copy, if any, is cheaper than the page faults of a retained one
            values = as_numbers(raw)
        indices = self.get_retained_indices()
        return values if indices is None else values[indices]

    def get_labels(self, column: Field) -> Labels:
        """Return a categorical column."""

        def read_labels() -> Labels:
            if column.parse_format == BOOLEAN:
                values, codes = self._get_parsed(column)
                value_codes = np.nan_to_num(values, nan=2).astype(np.uint8)
                labels = make_boolean_labels(value_codes if codes is None else value_codes[codes])
            elif column.parse_format:
                labels = Labels(*self._get_parsed(Field(column.name, LABEL, TEXT)))
            else:
                labels = as_labels(self.columns[column.name])
            indices = self.get_retained_indices()
            labels = labels if indices is None else labels.take_rows(indices)
            if labels.codes is not None or len(labels.text) < _MIN_ENCODED_ROWS:
                return labels
            labels, self.cache["keys", column, self.required_field] = _encode_labels(labels.text)
            return labels

        return self.compute_once(("labels", column, self.required_field), read_labels)

    def get_keys(self, column: Field) -> tuple[np.ndarray, np.ndarray | None]:
        """Return 64-bit keys (float bits or label hashes), and any codes that index them."""
        if column.kind != LABEL:
            return as_readonly_view(self.get_numbers(column).view(np.uint64)), None
        text, codes = self.get_labels(column)
        keys = self.compute_once(("keys", column, self.required_field), lambda: hash_labels(text))
        return as_readonly_view(keys), codes

    def gather_keys(self, column: Field, rows: np.ndarray) -> np.ndarray:
        """Return the keys of `column` at the indices `rows`."""
        raw, indices = self.columns[column.name], self.get_retained_indices()
        if column.kind == NUMBER and not column.parse_format and isinstance(raw, np.ndarray):
            return as_numbers(raw.take(rows if indices is None else indices[rows])).view(np.uint64)
        keys, codes = self.get_keys(column)
        return keys.take(rows if codes is None else codes.take(rows))

    def get_valid_mask(self, column: Field) -> np.ndarray:
        """Return whether each row has a value in the column."""
        if column.kind != LABEL:
            return ~np.isnan(self.get_numbers(column))
        text, codes = self.get_labels(column)
        is_valid = text.is_not_null().to_numpy()
        return is_valid if codes is None else is_valid[codes]


class Accumulator(Protocol):
    """The state of one scan. It starts empty, has a bounded size, and can be pickled.

    Batches arrive in row order, and `merge_from` always receives the rows that directly follow,
    so an accumulator knows each row's position by counting.
    """

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""

    def add_batch(self, batch: Batch) -> None:
        """Accumulate the next batch of rows."""

    def merge_from(self, later: Self) -> None:
        """Merge the state of the rows that follow."""
