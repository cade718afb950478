"""A table, wherever its rows are stored, and scans over them."""

import functools
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ..._core.column_names import resolve_column_name
from ..._core.threads import map_parallel
from ..._render.progress import show_progress
from .ambiguities import Ambiguity, RoundingMonitor, is_finer_than_float64
from .batch_cache import BatchCache
from .batches import Accumulator, Batch, Field
from .columnar import iter_query_chunks
from .dask_scan import scan_on_cluster
from .dataframes import DATE, EMPTY, LABEL, extract_columns, get_dtype, get_kind
from .delimited import DelimitedFile
from .file_sets import STANDARD_INPUT_TITLE, merge_schemas, open_files, summarize_notes
from .files import Chunks, File
from .format_matching import VALUE, FormatMatchCounts, FormatMatcher
from .layout import format_unnamed_column
from .options import KIND_OPTIONS, ReadOptions
from .parsers import KINDS, TEXT, parse_values
from .type_inference import choose_format, find_unambiguous_formats

_UNNAMED_INDEX_PATTERN = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")


def as_list(names: Any) -> list[Any]:
    """Convert None, one name or several to a list."""
    if names is None:
        return []
    return [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)


def _group_by_column(accumulators: Sequence[Accumulator]) -> list[list[Accumulator]]:
    """Group the accumulators of each column into one task, since they share its cached codes."""
    tasks: dict[str, list[Accumulator]] = {}
    for accumulator in accumulators:
        tasks.setdefault(accumulator.names[0], []).append(accumulator)
    return list(tasks.values())


def _run_task(batch: Batch, task: Sequence[Accumulator]) -> float:
    """Add a batch to a task's accumulators, and return the seconds that it took."""
    start = time.perf_counter()
    for accumulator in task:
        accumulator.add_batch(batch)
    return time.perf_counter() - start


def _describe_index_column(name: str) -> str:
    return f"left out {name!r}, a stored pandas index; name it in kinds to include it"


@dataclass
class Table:
    """A table whose columns are typed by `open_table`.

    Attributes:
        title: Its name in messages.
        source: A list of files, a LazyFrame, a Dask frame, or None for an in-memory table.
        dtypes: The stored Polars dtype of every column, including ignored ones.
        options: How to read it.
        cache: All rows, if the table is in memory or a scan has retained them.
        fields: How to read each column that is in use.
        format_matches: The statistics behind the type of each column that is parsed from text.
        required_field: A column whose missing values exclude a row from scans.
        notes: What was skipped or assumed in the table as a whole.
        column_notes: The notes of `ambiguities`.
        ambiguities: What type inference could not decide, by column.
        requested_kinds: The entries of the `kinds` option, by resolved column name.
        index_columns: The columns of a stored pandas index, which are used only on request.
        monitors: The checks of rounding that join the first scan of their columns.
    """

    title: str
    source: Any
    dtypes: dict[str, Any]
    options: ReadOptions
    cache: BatchCache | None = None
    fields: dict[str, Field] = field(default_factory=dict)
    format_matches: dict[str, FormatMatchCounts] = field(default_factory=dict)
    required_field: Field | None = None
    notes: list[str] = field(default_factory=list)
    column_notes: dict[str, list[str]] = field(default_factory=dict)
    ambiguities: dict[str, list[Ambiguity]] = field(default_factory=dict)
    requested_kinds: dict[str, str] = field(default_factory=dict)
    index_columns: set[str] = field(default_factory=set)
    monitors: dict[str, RoundingMonitor] = field(default_factory=dict)

    @property
    def files(self) -> list[File]:
        """The table's files, if it is stored in any."""
        return self.source if isinstance(self.source, list) else []

    def find_column(self, name: object, role: str) -> str:
        """Return the column in use that `name` means. `role` names the argument in errors."""
        column = resolve_column_name(name, list(self.dtypes), role)
        if (kind := get_kind(self.dtypes[column])) is None:
            raise ValueError(f"{role} {column!r} holds lists or objects, not single values")
        if column in self.index_columns:
            self.index_columns.remove(column)
            self.notes = [note for note in self.notes if note != _describe_index_column(column)]
            self.fields[column] = Field(column, kind)
            self.cache = self.cache if self.source is None else None
        if column not in self.fields:
            raise ValueError(f"{role} {column!r} is among the columns to ignore")
        return column

    def _add_notes(self, notes: Iterable[str]) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def _iter_chunks(self, names: Sequence[str]) -> Chunks:
        if isinstance(self.source, pl.LazyFrame):
            yield from iter_query_chunks(self.source, names)
        for file in self.files:
            for columns, fraction in file.iter_chunks(names):
                yield columns, fraction / len(self.files)
        self._add_notes(summarize_notes([(file.title, file.scan_notes) for file in self.files]))

    def _iter_batches(self, names: Sequence[str]) -> Iterator[tuple[Batch, float]]:
        """Yield the cached batches, or else read the source and try to cache it."""
        if self.cache is not None:
            yield from self.cache.iter_batches(names)
            return
        is_text = any(file.is_text for file in self.files)
        if is_text:  # parsing some columns costs nearly as much as parsing all
            names = list(self.fields | dict.fromkeys(names))
        cache = BatchCache(allows_spilling=is_text) if set(names) >= set(self.fields) else None
        for columns, fraction in self._iter_chunks(names):
            yield (batch := Batch(columns)), fraction
            if cache is not None and not cache.append_batch(batch, fraction):
                cache = None
        self.cache = cache

    def _evict_cache(self, fields: Sequence[Field]) -> None:
        """Empty the cache if it lacks text that `fields` need."""
        if self.cache is not None and not all(map(self.cache.can_read, fields)):
            self.cache = None

    def _run_scan(
        self, accumulators: Sequence[Accumulator], names: Sequence[str], description: str
    ) -> Sequence[Accumulator]:
        scheduler = self.options.scheduler
        is_remote = hasattr(self.source, "to_delayed") or (self.files and scheduler is not None)
        total = 1.0 if self.files and not is_remote else None
        with show_progress(description, total, self.options.progress) as advance:
            if is_remote:
                results, notes = scan_on_cluster(
                    self.source, accumulators, names, self.required_field, scheduler
                )
                self._add_notes(summarize_notes(notes))
                return results
            tasks = _group_by_column(accumulators)
            fields = [self.fields[name] for name in names if name in self.fields]
            self._evict_cache(fields)
            for batch, fraction in self._iter_batches(names):
                if batch.height:
                    batch.parse_columns(fields)
                    rows = Batch(batch.columns, self.required_field, batch.cache)
                    costs = map_parallel(functools.partial(_run_task, rows), tasks, batch.height)
                    tasks = [tasks[k] for k in np.argsort(costs)[::-1]]  # the slowest starts first
                advance(fraction)
        return accumulators

    def scan_batches[AnyAccumulator: Accumulator](
        self, accumulators: Sequence[AnyAccumulator], description: str
    ) -> Sequence[AnyAccumulator]:
        """Make one pass over the rows in order, and return the updated accumulators."""
        if not accumulators:
            return accumulators
        requested_names = {name for accumulator in accumulators for name in accumulator.names}
        requested_names |= {self.required_field.name} if self.required_field else set()
        names = [name for name in self.dtypes if name in requested_names]
        monitors = [self.monitors.pop(name) for name in names if name in self.monitors]
        results: Sequence[Any] = self._run_scan([*accumulators, *monitors], names, description)
        for monitor in results[len(accumulators) :]:
            if self.fields[monitor.name].kind != LABEL and (merges := monitor.find_merges()):
                self._set_ambiguities(monitor.name, merges)
        return results[: len(accumulators)]

    def _set_ambiguities(self, name: str, ambiguities: list[Ambiguity]) -> None:
        self.ambiguities[name] = ambiguities
        self.column_notes[name] = [ambiguity.format_note() for ambiguity in ambiguities]

    def infer_text_columns(self, names: Iterable[str]) -> None:
        """Type string columns by counting the cells that each parse format matches."""
        columns = {x: FormatMatchCounts() for x in names if x not in self.format_matches}
        self._evict_cache([Field(name, LABEL) for name in columns])
        for matcher in self.scan_batches([FormatMatcher(columns)] if columns else [], "Reading"):
            self.format_matches |= matcher.columns
        self.infer_column_types()

    def get_unambiguous_formats(self) -> dict[str, str]:
        """Return the parse format of each text column that only one format can read."""
        return find_unambiguous_formats(self.format_matches)

    def infer_column_types(self, hints: Mapping[str, str] | None = None) -> None:
        """Type the text columns. `hints`, the unambiguous formats of another table, break ties."""
        has_semicolons = any(
            isinstance(file, DelimitedFile) and file.dialect.separator == ";" for file in self.files
        )
        hints = hints or {}
        own_formats = set(self.get_unambiguous_formats().values())
        other_formats = set(hints.values())

        def infer_column_type(name: str) -> None:
            column, option = self.format_matches[name], self.requested_kinds.get(name)
            parse_format, ambiguities = choose_format(
                column, [own_formats, {hints.get(name)}, other_formats], has_semicolons, option
            )
            has_values = column.counts[VALUE] or len(column.placeholders) > 1
            kind = KINDS[parse_format] if has_values else EMPTY
            self.fields[name] = Field(
                name, KIND_OPTIONS[option][0] if option else kind, parse_format
            )
            self._set_ambiguities(name, ambiguities)

        row_count = max((x.row_count for x in self.format_matches.values()), default=0)
        map_parallel(infer_column_type, list(self.format_matches), row_count)

    def read_as_labels(self, name: str) -> Field:
        """Make a column categorical, and return its new field."""
        self.fields[name] = Field(name, LABEL, TEXT if name in self.format_matches else None)
        self.column_notes.pop(name, None)
        self.ambiguities.pop(name, None)
        return self.fields[name]

    def set_kind(self, name: str, kind: str) -> None:
        """Override a column's kind. Text that is not of that kind is read as missing, with a note.

        Raises:
            ValueError: No value of the column is of that kind.
        """
        self.requested_kinds[name] = kind
        kind, dtype = KIND_OPTIONS[kind][0], self.dtypes[name]
        if kind == LABEL:
            self.read_as_labels(name)
        elif dtype in (pl.String, pl.Categorical, pl.Enum):
            self.infer_text_columns([name])
            counts = self.format_matches[name].counts
            if counts[VALUE] and not counts[self.fields[name].parse_format or TEXT]:
                raise ValueError(f"kinds: no value of column {name!r} is a {kind}")
        elif dtype == pl.Binary or (kind == DATE and get_kind(dtype) not in (DATE, EMPTY)):
            raise ValueError(f"kinds: column {name!r} has the dtype {dtype}, which is not a {kind}")
        else:
            self.fields[name] = Field(name, kind)


def _make_frame_table(source: Any, options: ReadOptions) -> Table:
    if isinstance(source, pl.LazyFrame):
        return Table("the table", source, dict(source.collect_schema()), options)
    is_dask = hasattr(source, "__dask_graph__") and hasattr(source, "columns")
    columns = extract_columns(source._meta if is_dask else source, objects_are_labels=is_dask)
    dtypes = {name: get_dtype(column) for name, column in columns.items()}
    if is_dask:
        return Table("the table", source, dtypes, options)
    return Table("the table", None, dtypes, options, BatchCache(batches=[Batch(columns)]))


def _is_column(name: object, table: Table) -> bool:
    return str(name).strip().casefold() in (x.strip().casefold() for x in table.dtypes)


def _select_fields(table: Table, ignore_absent: bool) -> None:
    """Add a field for each supported column that is neither ignored nor a stored index."""
    names = list(table.dtypes)
    ignored = {
        resolve_column_name(name, names, "ignore")
        for name in as_list(table.options.ignore)
        if not ignore_absent or _is_column(name, table)
    }
    table.index_columns |= set(filter(_UNNAMED_INDEX_PATTERN.fullmatch, names))
    table.index_columns -= ignored if len(table.index_columns) < len(names) else set(names)
    for name, dtype in table.dtypes.items():
        if name in ignored:
            continue
        if (kind := get_kind(dtype)) is None:
            table.notes.append(f"left out the column {name!r}: lists and objects are unsupported")
        elif name in table.index_columns:
            table.notes.append(_describe_index_column(name))
        else:
            table.fields[name] = Field(name, kind)
            if is_finer_than_float64(dtype):
                table.monitors[name] = RoundingMonitor(name, dtype)
    if not table.fields:
        raise ValueError(f"{table.title} has no columns of numbers, dates or labels")


def _match_partition_formats(table: Table, name: str) -> dict[str, FormatMatchCounts]:
    """Type a partition column only if that keeps all of its directory names distinct."""
    values = pl.Series(sorted(filter(None, {x.partition_values.get(name) for x in table.files})))
    if values.is_empty():
        return {}
    matcher = FormatMatcher({name: FormatMatchCounts()})
    matcher.add_batch(Batch({name: values}))
    for parse_format in matcher.columns[name].best[:1]:
        if np.isfinite(np.unique(parse_values(values, parse_format))).sum() == len(values):
            return matcher.columns
    return {}


def _infer_file_types(table: Table) -> None:
    text_names = {name for file in table.files if file.is_text for name in file.schema}
    partition_names = {name for file in table.files for name in file.partition_values}
    for name in (partition_names - text_names) & table.fields.keys():
        table.format_matches |= _match_partition_formats(table, name)
    table.infer_text_columns(
        x for x in table.fields if x in text_names and table.dtypes[x] == pl.String
    )
    # Rows that end with a separator have an empty column without a name.
    for index, name in enumerate(list(table.dtypes)):
        is_unnamed = name == format_unnamed_column(index) and table.ambiguities.get(name) == []
        if is_unnamed and table.fields[name].kind == EMPTY and len(table.fields) > 1:
            del table.dtypes[name], table.fields[name], table.format_matches[name]


def _open_file_table(name: str, options: ReadOptions, ignore_absent: bool) -> Table:
    title = STANDARD_INPUT_TITLE if name == "-" else name
    files, notes = open_files(name, options)
    if not files:
        raise ValueError("; ".join([f"{title} is empty", *notes]))
    table = Table(title, files, merge_schemas(files), options, notes=notes)
    table.index_columns = {x for file in files for x in file.index_columns if x in table.dtypes}
    _select_fields(table, ignore_absent)
    _infer_file_types(table)
    return table


def open_table(source: Any, options: ReadOptions, ignore_absent: bool = False) -> Table:
    """Open a frame, a dict of columns or a path, and type its columns.

    Args:
        source: The table.
        options: How to read it.
        ignore_absent: Whether `options` may name columns that the table lacks.
    """
    if isinstance(source, str | os.PathLike):
        table = _open_file_table(os.fspath(source), options, ignore_absent)
    else:
        table = _make_frame_table(source, options)
        _select_fields(table, ignore_absent)
    for name, kind in (options.kinds or {}).items():
        if not ignore_absent or _is_column(name, table):
            table.set_kind(table.find_column(name, "kinds"), kind)
    return table
