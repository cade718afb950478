"""The reference side of `drift`, which can be saved and used in place of the reference's rows."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..._core.files import write_text
from ..io.options import HeaderOption, ReadOptions
from ..io.table import as_list
from .baseline_format import FORMAT, deserialize_baseline, serialize_baseline
from .reference import BinSpec, ReferenceColumn, ReferenceSummary
from .roles import Roles
from .sources import REFERENCE_TITLE, open_source, summarize_for_baseline, wrap_single_columns

_FORMAT_ENTRY = re.compile(rb'"format"\s*:\s*"%s"' % FORMAT.encode())
_MAX_TRAILER_BYTES = 1 << 20


def is_baseline_file(path: Any) -> bool:
    """Test whether `path` names a file that starts or ends like a baseline."""
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        return False
    with Path(path).open("rb") as stream:
        start = stream.read(256)
        if not start.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{"):
            return False
        # A formatter may have sorted the keys, which puts "format" after the columns.
        stream.seek(max(Path(path).stat().st_size - _MAX_TRAILER_BYTES, 0))
        return bool(_FORMAT_ENTRY.search(start + stream.read()))


def validate_baseline_path(path: str | os.PathLike[str]) -> None:
    """Raise an error if saving to `path` would replace a file that is not a baseline."""
    if Path(path).is_file() and Path(path).stat().st_size and not is_baseline_file(path):
        raise ValueError(f"{path} exists and is not a baseline; choose another name")


@dataclass(frozen=True, repr=False, eq=False)
class Baseline:
    """A summary of a reference table, which `drift` takes in place of its rows.

    Make one with `baseline` or `Baseline.load`.

    Attributes:
        rows: The number of rows in the reference.
        columns: The summary of each column, by name. Its contents are private.
        notes: The notes on reading each column, by name.

    Examples:
        >>> import infobits as ib
        >>> ib.baseline({"x": [1, 2, 3]})
        <Baseline of 1 columns and 3 rows>
    """

    _summary: ReferenceSummary
    _content: str | None = None

    @property
    def rows(self) -> int:
        """The number of rows in the reference."""
        return self._summary.layout.row_count

    @property
    def columns(self) -> Mapping[str, ReferenceColumn]:
        """The summary of each column, by name."""
        return self._summary.columns

    @property
    def notes(self) -> Mapping[str, list[str]]:
        """The notes on reading each column, by name."""
        return {name: list(column.notes) for name, column in self.columns.items()}

    def __repr__(self) -> str:
        return f"<Baseline of {len(self.columns)} columns and {self.rows:,} rows>"

    def to_json(self) -> str:
        """Serialize the baseline. One that was loaded keeps its format version.

        Returns:
            The text that `save` writes.

        Examples:
            >>> import infobits as ib
            >>> ib.baseline({"x": [1, 2, 3]}).to_json()[:44]
            '{"format": "infobits-baseline", "version": 2'
        """
        return self._content or serialize_baseline(self._summary)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the baseline as JSON, atomically.

        The file holds values from the table: every label, the extremes and quantiles of numbers,
        and a coarsely binned sample of rows.

        Args:
            path: A new file, or an earlier baseline to replace.

        Raises:
            ValueError: `path` is an existing file that is not a baseline.
            OSError: `path` cannot be written.

        Examples:
            >>> import tempfile, infobits as ib
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     ib.baseline({"x": [1, 2, 3]}).save(f"{directory}/baseline.json")
        """
        validate_baseline_path(path)
        write_text(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Baseline:
        """Read a baseline file of format version 1 or 2.

        Args:
            path: A file that `save` wrote.

        Returns:
            The baseline.

        Raises:
            ValueError: The file is damaged, is not a baseline, or has a later format version.
            OSError: The file cannot be read.

        Examples:
            >>> import tempfile, infobits as ib
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     ib.baseline({"x": [1, 2, 3]}).save(f"{directory}/baseline.json")
            ...     ib.Baseline.load(f"{directory}/baseline.json").rows
            3
        """
        content = Path(path).read_bytes()
        summary = deserialize_baseline(content, os.fspath(path))
        return cls(replace(summary, title=os.fspath(path)), content.decode("utf-8-sig"))


def baseline(
    reference: Any,
    *,
    time: str | None = None,
    every: str | None = None,
    by: str | Sequence[str] | None = None,
    groups: str | None = None,
    weights: str | None = None,
    bins: BinSpec = None,
    kinds: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    encoding: str = "utf-8",
    separator: str | None = None,
    header: HeaderOption = "auto",
    quote: str | None = None,
    sheet: str | int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Baseline:
    """Summarize a reference table once, to save it or to check many tables against it.

    `drift` gives the same report with the baseline as with the table. It takes `time`, `every`,
    `by`, `groups`, `weights`, `bins` and `kinds` from the baseline.

    Args:
        reference: A table, Series or one-dimensional array, as for `drift`.
        time: The column of dates that divides rows into windows.
        every: The length of a window, as a Polars duration such as "1d" or "1mo".
        by: The column, or columns, whose values divide rows into segments.
        groups: The column that identifies the customer or device to which a row belongs.
        weights: The column of row weights or counts.
        bins: A number of quantile bins, or a dict from column names to such numbers or to edges.
        kinds: "label", "number" or "date" by column name, overriding type inference.
        ignore: Columns to exclude.
        encoding: The encoding of text files.
        separator: The separator of a delimited file. By default it is detected.
        header: The line of a file's header, counted from 1; None without one; or "auto".
        quote: The quote character of a delimited file, or "none". By default it is detected.
        sheet: The name or number of a worksheet.
        scheduler: A Dask client or scheduler address on which to count.
        progress: Whether to show a progress bar in a terminal.

    Returns:
        The `Baseline`.

    Raises:
        ValueError: The table is empty or unreadable, or an argument is invalid.
        TypeError: `reference` is not a table.

    Examples:
        >>> reference = baseline({"plan": ["free", "paid"] * 100})
        >>> import infobits as ib
        >>> ib.drift(reference, {"plan": ["free"] * 100}).drifted
        ['plan']
    """
    options = ReadOptions(
        as_list(ignore), encoding, scheduler, progress, separator, header, quote, sheet, kinds
    )
    (source,) = wrap_single_columns(reference)
    table = open_source(source, options, REFERENCE_TITLE, ignore_absent=False)
    roles = Roles.from_arguments(time, every, by, groups, weights)
    return Baseline(summarize_for_baseline(table, roles, bins))
