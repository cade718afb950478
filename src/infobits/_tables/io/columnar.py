"""Parquet and Arrow IPC: formats that store their schema."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
lazy import pyarrow as pa
lazy from pyarrow import parquet

from .dataframes import convert_arrow_array, get_stored_index_names
from .files import Chunks, File, compute_batch_rows

_TASK_ROWS = 1 << 22  # of a Parquet file in one task on a cluster


@dataclass
class ArrowFile(File):
    """An Arrow IPC (Feather) file or stream."""

    def _read_arrow_schema(self) -> Any:
        with pa.OSFile(str(self.path)) as source:
            return _open_ipc(source).schema

    def _iter_record_batches(self, names: Sequence[str]) -> Iterator[tuple[Any, float]]:
        indices = sorted(map(list(self.schema).index, names))
        with pa.OSFile(str(self.path)) as source:
            reader = _open_ipc(source, pa.ipc.IpcReadOptions(included_fields=indices))
            if isinstance(reader, pa.ipc.RecordBatchStreamReader):
                yield from ((record_batch, 0.0) for record_batch in reader)
                return
            count = reader.num_record_batches
            yield from ((reader.get_batch(index), 1 / count) for index in range(count))

    def _read_schema(self) -> None:
        schema = self._read_arrow_schema()
        if len(set(schema.names)) < len(schema):
            raise OSError("two of its columns have the same name")
        self.schema = {x.name: convert_arrow_array(pa.nulls(0, x.type)).dtype for x in schema}
        self.index_columns = get_stored_index_names((schema.metadata or {}).get(b"pandas"))

    def _read_chunks(self, names: Sequence[str]) -> Chunks:
        for record_batch, fraction in self._iter_record_batches(names):
            yield {name: convert_arrow_array(record_batch[name]) for name in names}, fraction


def _open_ipc(source: Any, options: Any = None) -> Any:
    is_stream = source.read(4) == b"\xff\xff\xff\xff"
    source.seek(0)
    return (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source, options=options)


@dataclass
class ParquetFile(ArrowFile):
    """A range of rows of a Parquet file.

    Polars decodes it fastest, but panics on a time zone that is an offset such as +05:30, and
    rejects some extension types. PyArrow reads the files whose schema mentions either.
    """

    rows: range = range(0)
    needs_arrow: bool = False

    def _scan_frame(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False)

    def _read_arrow_schema(self) -> Any:
        return parquet.read_schema(self.path)

    def _iter_record_batches(self, names: Sequence[str]) -> Iterator[tuple[Any, float]]:
        with parquet.ParquetFile(self.path) as file:
            for record_batch in file.iter_batches(compute_batch_rows(len(names)), columns=names):
                yield record_batch, record_batch.num_rows / file.metadata.num_rows

    def _read_schema(self) -> None:
        with self.path.open("rb") as stream:  # a path would be expanded as a glob
            metadata = pl.read_parquet_metadata(stream)
        arrow_schema = base64.b64decode(metadata.get("ARROW:schema", "") + "==")
        self.needs_arrow = bool(re.search(rb"[-+]\d\d(:?\d\d)?\0|ARROW:extension", arrow_schema))
        if self.needs_arrow:
            super()._read_schema()
            return
        self.schema = dict(self._scan_frame().collect_schema())
        self.index_columns = get_stored_index_names(metadata.get("pandas"))
        self.rows = range(self._scan_frame().select(pl.len()).collect().item())

    def split_into_tasks(self) -> Sequence[File]:
        """Return ranges of rows that workers can scan independently."""
        if self.needs_arrow:
            return [self]
        starts = self.rows[::_TASK_ROWS]
        return [replace(self, rows=self.rows[start : start + _TASK_ROWS]) for start in starts]

    def _read_chunks(self, names: Sequence[str]) -> Chunks:
        if self.needs_arrow:
            yield from super()._read_chunks(names)
            return
        query = self._scan_frame().slice(self.rows.start, len(self.rows))
        for columns, _ in iter_query_chunks(query, names):
            yield columns, len(columns[names[0]]) / max(len(self.rows), 1)


def iter_query_chunks(query: pl.LazyFrame, names: Sequence[str]) -> Iterator[tuple[Any, float]]:
    """Stream the named columns of a Polars query, whose length is unknown."""
    query = query.select(pl.selectors.by_name(names))
    for frame in query.collect_batches(chunk_size=compute_batch_rows(len(names))):
        yield frame.to_dict(), 0.0
