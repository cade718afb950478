"""JSON Lines. Strings are typed like the cells of a CSV file, since JSON has no dates."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
lazy import pyarrow as pa
lazy from pyarrow import json as arrow_json

from .dataframes import convert_arrow_array
from .files import Chunks, File, RecordError

_BLOCK_SIZE = 1 << 25
# int() rejects NaN and Infinity, as the JSON standard does.
_PAIR_DECODER = json.JSONDecoder(parse_constant=int, object_pairs_hook=tuple)


@dataclass
class JsonLinesFile(File):
    """A file with one JSON object on each line. Any object may omit any key."""

    is_text = has_optional_columns = True
    cached_columns: dict[str, pl.Series] | None = None

    def _iter_blocks(self) -> Iterator[tuple[bytes, float]]:
        return (x for x in self._iter_text_blocks(_BLOCK_SIZE) if not x[0].isspace())

    @contextlib.contextmanager
    def _locate_errors(self) -> Iterator[None]:
        """Name the first invalid line, if a parser fails because of one."""
        try:
            yield
        except pl.exceptions.PolarsError, pa.ArrowException:
            with self._open_text() as (stream, _):
                for number, line in enumerate(stream, 1):
                    if not line.isspace() and (cause := _explain_invalid_line(line)):
                        raise RecordError(number, cause) from None
            raise

    def _read_schema(self) -> None:
        for index, (block, _) in enumerate(self._iter_blocks()):
            with self._locate_errors():
                schema, columns = _infer_schema(block)
            self.cached_columns = columns if self.is_only_file and not index else None
            for name, dtype in schema.items():
                self.schema[name] = merge_json_dtypes(self.schema.get(name, pl.Null()), dtype)

    def _read_chunks(self, names: Sequence[str]) -> Chunks:
        if self.cached_columns is not None:
            yield {name: self.cached_columns[name] for name in names}, 1.0
            return
        schema = {x: pl.String() if self.schema[x].is_nested() else self.schema[x] for x in names}
        for block, fraction in self._iter_blocks():
            with self._locate_errors():
                frame = pl.read_ndjson(block, schema=schema)
            yield {column.name: column for column in frame}, fraction


def _infer_schema(block: bytes) -> tuple[dict[str, Any], dict[str, pl.Series] | None]:
    """Return the dtype of every key in a block, and the columns if inference has parsed them."""
    try:
        table = arrow_json.read_json(pa.BufferReader(block))
    except pa.ArrowException:
        if any(_explain_invalid_line(x) for x in block.decode().split("\n") if x.strip()):
            raise  # Polars would drop one value of a repeated key
        # PyArrow rejects a key whose type changes. Polars, which is slower, reads it as text.
        dtypes = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
        return {name: x if x.is_nested() else pl.String() for name, x in dtypes.items()}, None
    columns = {name: convert_arrow_array(table[name]) for name in table.column_names}
    schema = {name: pl.String() if _needs_text(x) else x.dtype for name, x in columns.items()}
    is_exact = all(x.dtype == schema[name] for name, x in columns.items())
    return schema, columns if is_exact else None


def _needs_text(column: pl.Series) -> bool:
    """Return whether PyArrow converted a date, rounded a large integer or accepted a NaN."""
    if column.dtype.is_float():
        return not (column.abs() < 2**53).all()
    return column.dtype.is_temporal()


def merge_json_dtypes(first: Any, second: Any) -> Any:
    """Return the dtype of a key that has values of both dtypes. Mixed scalars are read as text."""
    if second == pl.Null or first.is_nested() or first == second:
        return first
    if first == pl.Null or second.is_nested():
        return second
    return pl.Float64() if {first, second} == {pl.Int64(), pl.Float64()} else pl.String()


def _explain_invalid_line(line: str) -> str | None:
    try:
        pairs = _PAIR_DECODER.decode(line)
    except ValueError, RecursionError:
        pairs = None
    if not isinstance(pairs, tuple):
        rule = "JSON Lines has one object on each line, and null in place of NaN"
        return f"is not a JSON object; {rule}"
    if len(dict(pairs)) == len(pairs):
        return None
    ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
    return f"has the key {key!r:.40} twice; remove one"
