"""The options that control how a table is read."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .dataframes import DATE, LABEL, NUMBER
from .parsers import COMMA, POINT
from .temporal_parsers import DAY_FIRST, MONTH_FIRST

type HeaderOption = bool | int | str | None

KIND_OPTIONS: dict[str, tuple[str, str | None]] = {
    **{kind: (kind, None) for kind in (LABEL, NUMBER, DATE)},
    "number-point": (NUMBER, POINT),
    "number-comma": (NUMBER, COMMA),
    "date-dmy": (DATE, DAY_FIRST),
    "date-mdy": (DATE, MONTH_FIRST),
}
"""The kind that each value of `kinds` selects, and the parse format if it fixes one."""

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_HEADER_NAMES = {"auto": None, "none": 0, "false": 0, "true": 1}


def format_option_hint(name: str, value: str) -> str:
    """Name an option in both its command-line and its Python form."""
    return f"--{name} {value} ({name}= in Python)"


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Values may be given as the command line spells them.

    Attributes:
        ignore: Names of columns to exclude.
        encoding: Encoding of text files.
        scheduler: Dask client or scheduler address.
        progress: Whether to show a progress bar in a terminal.
        separator: One character, "tab" or "space". None detects it.
        header: One-based line (or spreadsheet row) of the header, True for the first, False,
            None or "none" for a file without one, or "auto" to detect it.
        quote: The quote character, prefixed with a backslash if backslashes escape it, or
            "none". None detects the convention.
        sheet: Name or one-based position of a worksheet. None selects the largest visible one.
        kinds: "label", "number" or "date" by column name, overriding type inference. For text,
            "number-point", "number-comma", "date-dmy" and "date-mdy" also fix the format.
    """

    ignore: Sequence[str] = ()
    encoding: str = "utf-8"
    scheduler: Any = None
    progress: bool = True
    separator: str | None = None
    header: HeaderOption = "auto"
    quote: str | None = None
    sheet: str | int | None = None
    kinds: Mapping[str, str] | None = None

    def get_encoding(self) -> str:
        """Return the canonical name of the encoding."""
        try:
            name = codecs.lookup(self.encoding).name
            "".encode(name)  # rejects codecs that are not text encodings, such as hex
        except LookupError:
            raise ValueError(
                f"unknown encoding {self.encoding!r}; try utf-8, cp1252 or utf-16"
            ) from None
        return "utf-8" if name == "utf-8-sig" else name

    def get_separator(self) -> str | None:
        """Return the separator character, or None to detect it."""
        if self.separator is None:
            return None
        separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
        if not _is_delimiter(separator) or separator == (self.get_quote() or '"')[-1]:
            raise ValueError(
                "separator must be one ASCII character other than the quote, 'tab' or 'space'; "
                f"got {self.separator!r}"
            )
        return separator

    def get_header_line(self) -> int | None:
        """Return the one-based line of the header, 0 if there is none, or None to detect it."""
        if self.header is None or isinstance(self.header, bool):
            return int(bool(self.header))
        text = str(self.header).lower()
        if text in _HEADER_NAMES:
            return _HEADER_NAMES[text]
        if text.isdecimal() and int(text):
            return int(text)
        raise ValueError(
            "header must be a line number counted from 1, 'none' (or False) for a file without "
            f"a header, or 'auto'; got {self.header!r}"
        )

    def get_quote(self) -> str | None:
        """Return the quote and any backslash before it, "" for no quoting, or None to detect it."""
        if self.quote is None:
            return None
        if not self.quote or self.quote == "none":
            return ""
        if not _is_delimiter(str(self.quote).removeprefix("\\")):
            raise ValueError(
                "quote must be one ASCII character, a backslash followed by one, or 'none'; "
                f"got {self.quote!r}"
            )
        return self.quote

    def __post_init__(self) -> None:
        """Validate the options before any file is opened."""
        self.get_encoding()
        self.get_quote()
        self.get_separator()
        self.get_header_line()
        if self.kinds is not None and not isinstance(self.kinds, Mapping):
            raise TypeError(f"kinds must map column names to kinds; got {self.kinds!r}")
        for name, kind in (self.kinds or {}).items():
            if not isinstance(kind, str) or kind not in KIND_OPTIONS:
                choices = ", ".join(map(repr, KIND_OPTIONS))
                raise ValueError(f"kinds[{name!r}] must be one of {choices}; got {kind!r}")


def _is_delimiter(text: object) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in "\r\n\0"
