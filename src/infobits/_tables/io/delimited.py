"""Delimited text, such as CSV and TSV."""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow as pa
lazy from pyarrow import csv as arrow_csv

from ..._core.threads import get_num_threads
from .csv_dialect import Dialect, count_preamble_lines, detect_dialect, is_comment
from .csv_validation import (
    QUOTE_HINT,
    Record,
    count_multiline_separators,
    iter_records,
    select_quoting,
)
from .dataframes import Labels
from .files import (
    Chunks,
    File,
    RecordError,
    compute_batch_rows,
    get_format_suffix,
    open_decompressed,
    prefetch_items,
)
from .layout import Layout, count_sample_rows, detect_layout
from .row_filter import RowFilter

_HEAD_CHARACTERS = 1 << 20  # below any comments; the table must start within them
_MAX_COMMENT_LINES = 100_000
_BLOCK_BYTES = 1 << 20  # PyArrow reads up to 32 blocks ahead
_BLOCKS_PER_BATCH = 16
_MAX_DICTIONARY_COLUMNS = 256


@dataclass
class DelimitedFile(File):
    """A file of delimited text.

    Attributes:
        dialect: How its records are split. The first scan settles the quoting.
        layout: Its header.
        skipped_lines: Number of lines before the first row of data.
        line_bytes: Typical length of a line.
        dictionary_indices: The columns whose cells repeat, which are dictionary-encoded.
        has_padded_quotes: Whether spaces precede opening quotes, which PyArrow reads as text.
        quoting_notes: The notes of validating the quotes, or None before that.
    """

    is_text = True
    dialect: Dialect = field(default_factory=lambda: Dialect(","))
    layout: Layout = field(default_factory=lambda: Layout((), 0))
    skipped_lines: int = 0
    line_bytes: int = 0
    dictionary_indices: Sequence[int] = ()
    has_padded_quotes: bool = False
    quoting_notes: Sequence[str] | None = None

    def _read_sample(self) -> tuple[list[str], int]:
        """Return the lines up to the first rows of data, and how many precede the header."""
        header_line = self.options.get_header_line()
        with self._open_text() as (stream, _):
            lines = list(itertools.islice(stream, header_line or 0))
            for line in itertools.islice(stream, _MAX_COMMENT_LINES):
                lines.append(line)
                if not is_comment(line):
                    break
            if "\0" in "".join(lines[:1]):  # UTF-16 or binary data
                raise UnicodeError
            head_start = len(lines)
            lines += [*stream.readlines(_HEAD_CHARACTERS), *itertools.islice(stream, 30)]
        start = header_line - 1 if header_line else count_preamble_lines(lines)
        self.line_bytes = sum(map(len, lines[start:])) // max(len(lines) - start, 1) + 1
        return lines[: max(start, head_start) + count_sample_rows(self.line_bytes // 4)], start

    def _read_schema(self) -> None:
        lines, start = self._read_sample()
        separator, quote = self.options.get_separator(), self.options.get_quote()
        quote = '"' if quote is None else quote
        if declaration := re.fullmatch("sep=([\t -/:-@|])\n", "".join(lines[:1])):  # for Excel
            separator, lines[0] = separator or declaration[1], "\n"
        suffix = get_format_suffix(self.path)
        self.dialect, prose_count, self.notes = detect_dialect(
            lines[start:], separator, quote, suffix
        )
        self._locate_header(lines, start + (0 if self.options.get_header_line() else prose_count))
        if quote and quote[-1] in (text := "".join(lines[self.skipped_lines :])):
            pattern = f"(?m)(^|{re.escape(self.dialect.separator)}) +{re.escape(quote[-1])}"
            self.has_padded_quotes = re.search(pattern, text) is not None

    def _locate_header(self, lines: list[str], preamble_count: int) -> None:
        """Set the layout and the schema, from lines whose first `preamble_count` are no header."""
        header_line = self.options.get_header_line()
        comments = () if header_line else itertools.takewhile(is_comment, lines[preamble_count:])
        start = preamble_count + len(list(comments))
        rows, row_starts = [], [0]
        # A quotation mark in the preamble does not extend to the next line.
        for part in [*([line] for line in lines[:start]), lines[start:]]:
            reader, offset = self.dialect.make_reader(part), row_starts[-1]
            for row in reader:
                rows.append([cell.strip() for cell in row])
                row_starts.append(offset + reader.line_num)
        # Under a comma, an extra cell may also come from an unquoted decimal comma.
        allows_row_names = (
            self.dialect.separator != ","
            or "".join(lines[start : start + 1]).startswith('"')
            or [row[:1] for row in rows[start + 1 : start + 3]] in ([["0"], ["1"]], [["1"], ["2"]])
        )
        if (layout := detect_layout(rows, header_line, preamble_count, allows_row_names)) is None:
            return
        for index in range(layout.start) if self.options.get_quote() is None else ():
            # A header with wrapped names has more cells than any one of its lines.
            inner_lines = lines[row_starts[index] + 1 : row_starts[index + 1] - 1]
            widths = [line.count(self.dialect.separator) + 1 for line in inner_lines]
            if 2 * sum(x >= max(len(rows[index]), 2) for x in widths) > len(widths) > 1:
                cause = "opens a quoted cell that spans lines which look like rows"
                raise RecordError(row_starts[index] + 1, f"{cause}; {QUOTE_HINT}")
        self.layout, self.skipped_lines = layout, row_starts[layout.start]
        self.notes += layout.notes
        self.schema = dict.fromkeys(layout.make_column_names(), pl.String())
        if len(self.schema) <= _MAX_DICTIONARY_COLUMNS:
            body = [row for row in rows[layout.start :] if len(row) == len(self.schema)]
            columns = enumerate(zip(*body, strict=True))
            self.dictionary_indices = [index for index, cells in columns if _has_repeats(cells)]

    def _iter_records(self, dialect: Dialect) -> Generator[Record]:
        with self._open_text() as (stream, _):
            yield from iter_records(stream, self.skipped_lines, dialect, len(self.schema))

    def _validate_quoting(self) -> Sequence[str]:
        """Settle the dialect's quoting, and return notes on it."""
        if not self.dialect.quote:
            return []
        quote, width = self.dialect.quote[-1].encode(), len(self.schema)
        with open_decompressed(self.path) as (stream, _):
            if not any(quote in block for block in iter(lambda: stream.read(_BLOCK_BYTES), b"")):
                return []
        with contextlib.closing(prefetch_items(self._iter_text_blocks(_BLOCK_BYTES))) as items:
            blocks = (block for block, _ in items)
            count = (
                math.inf
                if self.dialect.is_escaped
                else count_multiline_separators(blocks, self.dialect)
            )
        if count < width - 1:  # so no cell can hold a row
            self.dialect = replace(self.dialect, is_strict=True)
            return []
        is_fixed = self.options.get_quote() is not None
        sample, _ = self._read_sample()
        self.dialect, notes = select_quoting(
            self._iter_records, sample, self.dialect, width, is_fixed, is_regular=count < math.inf
        )
        return notes

    def _make_arrow_schema(self) -> Any:
        types = [pa.large_string()] * len(self.schema)
        for index in self.dictionary_indices:
            types[index] = pa.dictionary(pa.int32(), pa.large_string())
        return pa.schema((str(index), x) for index, x in enumerate(types))

    def _parse_with_arrow(self, schema: Any) -> Iterator[tuple[Any, int]]:
        """Yield record batches, each with the position in the stored file."""
        read_options = arrow_csv.ReadOptions(
            block_size=min(max(_BLOCK_BYTES, 512 * self.line_bytes), 8 * _BLOCK_BYTES),
            use_threads=get_num_threads() > 1,
            skip_rows=self.skipped_lines,
            column_names=schema.names,
            encoding=self.options.get_encoding(),
        )
        parse_options = arrow_csv.ParseOptions(
            delimiter=self.dialect.separator,
            quote_char=self.dialect.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=len(schema) > 1,
            pad_short_rows=True,
        )
        convert_options = arrow_csv.ConvertOptions(column_types=schema)
        with open_decompressed(self.path) as (stream, stored):
            reader = arrow_csv.open_csv(stream, read_options, parse_options, convert_options)
            try:
                yield from ((part, stored.tell()) for part in reader)
            finally:
                # Wait for PyArrow's read-ahead thread, which must not call Python during shutdown.
                stream.close()
                with contextlib.suppress(Exception):
                    reader.read_all()

    def _parse_with_csv_module(
        self, schema: Any, dialect: Dialect, first_row: int
    ) -> Iterator[tuple[Any, int]]:
        """Yield what `_parse_with_arrow` does, from the row with the index `first_row`."""
        width = len(schema)
        with self._open_text() as (stream, stored):
            records = iter_records(stream, self.skipped_lines, dialect, width)
            rows = (x.cells or [""] for x in records if x.cells or width == 1)
            padded_rows = (
                x + [None] * (width - len(x)) for x in itertools.islice(rows, first_row, None)
            )
            for block in itertools.batched(
                padded_rows, _BLOCK_BYTES // self.line_bytes + 64, strict=False
            ):
                yield pa.record_batch(list(zip(*block, strict=True)), schema), stored.tell()

    def _iter_record_batches(self) -> Iterator[tuple[Any, int]]:
        """Parse with PyArrow as far as it can, and with the slower `csv` module from there."""
        schema, dialect, row_count = self._make_arrow_schema(), self.dialect, 0
        if not (dialect.is_aligned or dialect.is_escaped or self.has_padded_quotes):
            try:
                for part, position in self._parse_with_arrow(schema):
                    yield part, position
                    row_count += part.num_rows
            except pa.ArrowInvalid:  # a record has surplus cells, or is longer than a block
                dialect = replace(dialect, is_aligned=dialect.separator == " ")
            else:
                return
        yield from self._parse_with_csv_module(schema, dialect, row_count)

    def _iter_block_groups(self) -> Generator[tuple[list[Any], float, bool]]:
        """Yield the parsed blocks of each batch, their fraction of the file, and if it is last."""
        size, max_rows = self.path.stat().st_size, compute_batch_rows(2 * len(self.schema))
        parts: list[Any] = []
        previous_position = 0
        for part, position in self._iter_record_batches():
            # The last batch keeps two blocks, since a footer may span both.
            if len(parts) > _BLOCKS_PER_BATCH or sum(map(len, parts[:-1])) >= max_rows:
                yield parts[:-1], (position - previous_position) / size, False
                parts, previous_position = parts[-1:], position
            parts += [part] if part.num_rows else []
        if parts:
            yield parts, 1 - previous_position / size, True

    def _read_chunks(self, names: Sequence[str]) -> Chunks:
        if self.quoting_notes is None:
            self.quoting_notes = self._validate_quoting()
        row_filter = RowFilter(self.layout)
        for parts, fraction, is_last in prefetch_items(self._iter_block_groups()):
            rows = row_filter.filter_rows(_convert_parts(parts), is_last)
            columns = dict(zip(self.schema, rows, strict=True))
            yield {name: columns[name] for name in names}, fraction
        self.scan_notes = [*self.quoting_notes, *row_filter.get_notes()]


def _has_repeats(cells: Sequence[str]) -> bool:
    """Return whether a sample suggests at most about a thousand distinct cells."""
    counts = Counter(cells).values()
    # The most frequent cell may stand for missing values among many distinct ones.
    return 10 * (len(cells) - len(counts) - max(counts) + 1) > len(cells) or len(counts) < 4


def _convert_parts(parts: Sequence[Any]) -> list[Labels]:
    """Concatenate Arrow record batches of strings, without importing pandas as `to_numpy` does."""
    columns = []
    for column in pa.Table.from_batches(parts).itercolumns():
        if not pa.types.is_dictionary(column.type):
            columns.append(Labels(pl.Series(column)))
        elif (array := column.combine_chunks()).null_count:
            text = pl.Series(array.dictionary)
            codes = pl.Series(array.indices).fill_null(len(text)).to_numpy()
            columns.append(Labels(text.extend_constant(None, 1), codes))
        else:
            columns.append(Labels(pl.Series(array.dictionary), np.from_dlpack(array.indices)))
    return columns
