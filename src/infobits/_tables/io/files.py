"""One file of a table, which can be scanned repeatedly and on any machine."""

import contextlib
import importlib
import io
import re
import zipfile
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, ClassVar

import polars as pl

from ..._core.threads import get_num_threads
from .dataframes import RawColumn, get_length, make_constant_column
from .options import ReadOptions, format_option_hint

type Chunks = Iterator[tuple[dict[str, RawColumn], float]]
"""Columns of consecutive rows, each with the fraction of the source that it completes."""

_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zip")
_COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "lzma": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, EOFError)
# The packages whose exceptions mean that a file is damaged; they are imported only on demand.
_PARSER_PACKAGES = ("pyarrow", "python_calamine", "zlib", "_lzma", "compression", "zipfile")


class RecordError(Exception):
    """A record is malformed. The arguments are its one-based line and the cause."""


def get_format_suffix(path: Path) -> str:
    """Return the extension of a file name in lower case, below that of any compression."""
    suffixes = [x for x in map(str.lower, path.suffixes) if x not in _COMPRESSION_SUFFIXES]
    return "".join(suffixes[-1:])


def prefetch_items[Item](items: Generator[Item]) -> Generator[Item]:
    """Compute each item on another thread while the caller processes the previous one."""
    if get_num_threads() == 1:
        yield from items
        return
    with contextlib.closing(items), ThreadPoolExecutor(1, "infobits-reader") as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


def compute_batch_rows(column_count: int) -> int:
    """Return the number of rows in a batch of a streamed table."""
    return min(max((1 << 22) // column_count, 1 << 14), 1 << 19)


@contextlib.contextmanager
def open_decompressed(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield a file's decompressed bytes, and the stored bytes, whose position shows progress."""
    with contextlib.ExitStack() as stack:
        stream = stored = stack.enter_context(path.open("rb"))
        signature = stored.peek(16)
        for module, pattern in _COMPRESSION_SIGNATURES.items():
            if re.match(pattern, signature):
                codec = importlib.import_module(f"compression.{module}")
                stream = stack.enter_context(codec.open(stored))
        if signature.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(stored))
            names = [x for x in archive.namelist() if not re.search("^__MACOSX/|/$", x)]
            if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
                raise OSError("it is a zip archive with several files or a password; unpack it")
            yield stack.enter_context(archive.open(names[0])), stored
        else:
            yield stream, stored


@contextlib.contextmanager
def translate_errors(title: str, encoding: str) -> Iterator[None]:
    """Raise any failure to read a file as a ValueError that names it."""
    try:
        yield
    except RecordError as error:
        line, cause = error.args
        raise ValueError(f"line {line:,} of {title} {cause}") from None
    except UnicodeError:
        raise ValueError(
            f"{title} is not {encoding} text; give its encoding, such as --encoding cp1252 or "
            + format_option_hint("encoding", "utf-16")
        ) from None
    except BaseException as error:
        is_parser_error = type(error).__module__.partition(".")[0] in _PARSER_PACKAGES
        if not (is_parser_error or isinstance(error, (OSError, *_READ_ERRORS))):
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise ValueError(f"cannot read {title}: {reason}") from None


@dataclass
class File:
    """A file whose schema is known after `inspect`.

    Attributes:
        is_text: Whether its strings may be numbers or dates, and so need type inference.
        has_optional_columns: Whether a column that only other files have is missing, not an error.
        path: Absolute path.
        title: Its name in messages.
        options: How to read it.
        partition_values: Constant columns from directory names such as year=2024.
        is_only_file: Whether it is the whole table, and so may keep a bounded part in memory.
        schema: Polars dtype of each stored column. It is empty for a file without any.
        index_columns: The columns that store a pandas index.
        notes: What `inspect` skipped or assumed.
        scan_notes: What the last complete scan skipped.
    """

    is_text: ClassVar[bool] = False
    has_optional_columns: ClassVar[bool] = False

    path: Path
    title: str
    options: ReadOptions
    partition_values: dict[str, str | None] = field(default_factory=dict)
    is_only_file: bool = True
    schema: dict[str, Any] = field(default_factory=dict)
    index_columns: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    scan_notes: list[str] = field(default_factory=list)

    def _read_schema(self) -> None:
        raise NotImplementedError

    def _read_chunks(self, names: Sequence[str]) -> Chunks:
        raise NotImplementedError

    def split_into_tasks(self) -> Sequence[File]:
        """Return parts that workers can scan independently."""
        return [self]

    def inspect(self) -> None:
        """Read the schema."""
        with translate_errors(self.title, self.options.get_encoding()):
            self._read_schema()
        self.partition_values = {
            name: value for name, value in self.partition_values.items() if name not in self.schema
        }

    def iter_chunks(self, names: Sequence[str]) -> Chunks:
        """Scan the named columns. Those that the file does not store are constant or null."""
        stored_names = [name for name in names if name in self.schema] or list(self.schema)[:1]
        with translate_errors(self.title, self.options.get_encoding()):
            for columns, fraction in self._read_chunks(stored_names):
                height = get_length(columns[stored_names[0]])
                constants = {
                    name: make_constant_column(self.partition_values.get(name), height)
                    for name in names
                    if name not in self.schema
                }
                yield columns | constants, fraction

    @contextlib.contextmanager
    def _open_text(self) -> Iterator[tuple[io.TextIOWrapper, IO[bytes]]]:
        """Yield the file as text with universal newlines, and its stored bytes."""
        encoding = self.options.get_encoding()
        with open_decompressed(self.path) as (stream, stored):
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding), stored

    def _iter_text_blocks(self, block_size: int) -> Generator[tuple[bytes, float]]:
        """Yield whole lines as UTF-8, with their fraction of the file."""
        size, position = self.path.stat().st_size, 0
        with self._open_text() as (stream, stored):
            while block := stream.read(block_size) + stream.readline():
                yield block.encode(), (stored.tell() - position) / size
                position = stored.tell()
