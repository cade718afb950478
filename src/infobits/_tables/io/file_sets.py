"""Open the files of one table by their formats, and merge their schemas."""

import atexit
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from .columnar import ArrowFile, ParquetFile
from .dataframes import EMPTY, get_kind
from .delimited import DelimitedFile
from .files import File, get_format_suffix, open_decompressed, translate_errors
from .json_lines import JsonLinesFile, merge_json_dtypes
from .options import ReadOptions
from .paths import list_files, parse_partition_values
from .spreadsheets import SpreadsheetFile

STANDARD_INPUT_TITLE = "standard input"

_FORMATS_BY_SUFFIX: dict[str, type[File]] = {
    **dict.fromkeys((".parquet", ".pq"), ParquetFile),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), ArrowFile),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), SpreadsheetFile),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JsonLinesFile),
}
_FORMATS_BY_SIGNATURE: dict[bytes, type[File]] = {
    b"PAR1": ParquetFile,
    b"ARROW1\0": ArrowFile,
    b"\xff\xff\xff\xff": ArrowFile,
    b"\xd0\xcf\x11\xe0": SpreadsheetFile,
    b'{"': JsonLinesFile,
    b'\xef\xbb\xbf{"': JsonLinesFile,
}


def _spool_stream(stream: IO[bytes]) -> Path:
    """Copy a stream to a private temporary file, since the rows are scanned more than once."""
    descriptor, name = tempfile.mkstemp(prefix="infobits-")
    atexit.register(Path(name).unlink, missing_ok=True)
    with os.fdopen(descriptor, "wb") as copy:
        shutil.copyfileobj(stream, copy)
    return Path(name)


def _is_workbook(path: Path) -> bool:
    """Return whether a zip archive is an Office Open XML or an OpenDocument file."""
    with zipfile.ZipFile(path) as archive:
        return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())


def _detect_format(path: Path) -> tuple[type[File] | None, Path]:
    """Return a file's format (None if it is empty), and the path from which to read it."""
    file_type = _FORMATS_BY_SUFFIX.get(get_format_suffix(path))
    with path.open("rb") as stream:
        if stream.read(4) == b"PK\x03\x04" and _is_workbook(path):
            return SpreadsheetFile, path
    with open_decompressed(path) as (stream, stored):
        start = stream.read(262)
        if start[257:] == b"ustar":
            raise OSError("it is a tar archive; unpack it")
        matches = (
            x for signature, x in _FORMATS_BY_SIGNATURE.items() if start.startswith(signature)
        )
        file_type = file_type or next(matches, DelimitedFile)
        if issubclass(file_type, ArrowFile | SpreadsheetFile):
            if stream is not stored:  # these formats need random access
                stream.seek(0)
                path = _spool_stream(stream)
            return file_type, path  # even without rows such a file has a schema
    return file_type if start else None, path


def open_files(name: str, options: ReadOptions) -> tuple[list[File], list[str]]:
    """Return the non-empty files that `name` means ("-" is standard input), and notes."""
    options = replace(options, scheduler=None)  # files are sent to workers, and a client cannot be
    notes: list[str] = []
    entries: list[tuple[Path, str, dict[str, str | None]]]
    if name == "-":
        entries = [(_spool_stream(sys.stdin.buffer), STANDARD_INPUT_TITLE, {})]
    elif Path(name).is_fifo():
        with Path(name).open("rb") as pipe:
            entries = [(_spool_stream(pipe), name, {})]
    else:
        paths, root, notes = list_files(name)
        entries = [(x.absolute(), str(x), parse_partition_values(x, root)) for x in paths]
    files = []
    for stored_path, title, partition_values in entries:
        with translate_errors(title, options.get_encoding()):
            file_type, path = _detect_format(stored_path)
        if file_type is not None:
            files.append(file_type(path, title, options, partition_values, len(entries) == 1))
            files[-1].inspect()
    return [file for file in files if file.schema], notes + summarize_notes(
        [(x.title, x.notes) for x in files]
    )


def merge_schemas(files: Sequence[File]) -> dict[str, Any]:
    """Return the columns of all files, which may differ in order and in numeric width.

    Raises:
        ValueError: A file lacks a column, or stores it with an incompatible dtype.
    """
    schema: dict[str, Any] = {}
    origins: dict[str, File] = {}
    for file in files:
        for name, dtype in (
            file.schema | dict.fromkeys(file.partition_values, pl.String())
        ).items():
            previous_kind, kind = get_kind(schema.get(name, pl.Null)), get_kind(dtype)
            if file.has_optional_columns and origins.get(name, file).has_optional_columns:
                schema[name] = merge_json_dtypes(schema.get(name, pl.Null()), dtype)
                origins.setdefault(name, file)
            elif previous_kind == EMPTY or (previous_kind == kind and dtype.is_float()):
                schema[name], origins[name] = dtype, file
            elif kind != EMPTY and (
                kind != previous_kind or (dtype == pl.Binary) != (schema[name] == pl.Binary)
            ):
                raise ValueError(
                    f"column {name!r} is {dtype} in {file.title}, but {schema[name]} in "
                    f"{origins[name].title}; save both with one type"
                )
    for file in files:
        for name in sorted(schema.keys() - file.schema.keys() - file.partition_values.keys()):
            if name in origins[name].index_columns:  # pandas does not store a RangeIndex
                del schema[name]
            elif not file.has_optional_columns:
                raise ValueError(
                    f"{file.title} lacks the column {name!r}, which {origins[name].title} has"
                )
    return schema


def summarize_notes(notes_by_title: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Prefix each distinct note with the first file that has it, and the number of others."""
    titles: dict[str, dict[str, None]] = {}
    for title, notes in notes_by_title:
        for note in notes:
            titles.setdefault(note, {})[title] = None
    return [
        next(iter(x)) + (f" and {len(x) - 1:,} more" if len(x) > 1 else "") + f": {note}"
        for note, x in titles.items()
    ]
