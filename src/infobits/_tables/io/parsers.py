"""The text formats of numbers, dates, booleans and missing values."""

import re

import numpy as np
import polars as pl

from .dataframes import DATE, LABEL, NUMBER, as_numbers
from .temporal_parsers import (
    DAY_FIRST,
    MONTH_FIRST,
    MONTH_PATTERN,
    YEAR_FIRST,
    find_matching_indices,
    parse_dates,
    parse_durations,
)

POINT, COMMA = "a decimal point", "a decimal comma"
DURATION, BOOLEAN, TEXT = "time or duration", "true or false", "text"

KINDS = {
    POINT: NUMBER,
    COMMA: NUMBER,
    YEAR_FIRST: DATE,
    MONTH_FIRST: DATE,
    DAY_FIRST: DATE,
    DURATION: NUMBER,
    BOOLEAN: LABEL,
    TEXT: LABEL,
}
"""The column kind of each parse format, in order of preference."""

CURRENCY_SYMBOLS = "$€£¥₹"

MISSING_LABELS = [
    *("", "NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "\\N", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"),
]
# In a categorical column these tokens may be categories: "None", "Mild", "Severe".
PLACEHOLDERS = ["None", "none", "NONE", "na", "nil", "missing", "-", "--", "–", "—", "?", "."]
MISSING_VALUES = [*MISSING_LABELS, *PLACEHOLDERS, "-nan"]

_BOOLEANS = {
    variant: float(word == "true")
    for word in ("true", "false")
    for variant in (word, word.title(), word.upper())
}

VALUE_PATTERN = (
    rf"^(?:[-+−(.,\s{CURRENCY_SYMBOLS}%]*(?:{MONTH_PATTERN} )?[0-9]"
    rf"(?:[-+0-9.,:/'’)\s{CURRENCY_SYMBOLS}%eETZ]|{MONTH_PATTERN}[- ]|[AaPp][Mm]|UTC|days?)*"
    rf"|-?P[-0-9D]*T[0-9.HMS]+|{'|'.join(_BOOLEANS)}|[-+]?(?i:inf|infinity))$"
)
"""Matches every cell that some format other than TEXT parses, and few others."""
_VALUE_REGEX = re.compile(VALUE_PATTERN)


def is_value_like(cell: str) -> bool:
    """Return whether a stripped cell resembles a number, date, time or boolean."""
    return len(cell) < 400 and _VALUE_REGEX.match(cell) is not None


def mask_missing_values(cells: pl.Series, tokens: list[str]) -> pl.Series:
    """Replace the cells that equal one of `tokens` with null."""
    is_missing = cells.is_in(tokens)
    return cells.set(is_missing.fill_null(False), None) if is_missing.any() else cells


def normalize_labels(cells: pl.Series, is_stripped: bool = False) -> pl.Series:
    """Strip labels, mask missing ones, and normalize line endings, no-break spaces and accents."""
    text = mask_missing_values(cells if is_stripped else cells.str.strip_chars(), MISSING_LABELS)
    is_ascii = text.str.len_chars().sum() == text.str.len_bytes().sum()
    if is_ascii and not text.str.contains("\r", literal=True).any():
        return text
    return text.str.replace_all("\r\n?", "\n").str.replace_all("\xa0", " ").str.normalize()


def cast_to_float(cells: pl.Series) -> np.ndarray:
    """Parse unformatted numbers such as -1.5e3, with NaN for any other cell."""
    return cells.cast(pl.Float64, strict=False).to_numpy(writable=True)


def _parse_formatted_numbers(cells: pl.Series, parse_format: str) -> np.ndarray:
    """Parse numbers with digit groups, a currency or percent sign, or an accounting minus."""
    point, group = (r"\.", r"[,\s'’]") if parse_format == POINT else (",", r"[.\s'’]")
    integer = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+|[0-9]*)"
    symbol = rf"(?:\s*[{CURRENCY_SYMBOLS}%]\s*)?"
    amount = rf"{symbol}{integer}(?:{point}[0-9]*)?(?:[eE][-+]?[0-9]+)?{symbol}"
    pattern = rf"^(?:{symbol}(?:[-+−]\s*)?{amount}|{symbol}\(\s*{amount}\s*\){symbol}|{amount}-)$"
    values = np.full(len(cells), np.nan)
    if (indices := find_matching_indices(cells, pattern)).size:
        cell = pl.first()
        digits = cell.str.replace_all(rf"^[^0-9.,]+|[^0-9.,]+$|{group}", "")
        magnitude = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        sign = pl.when(cell.str.contains("^[^0-9]*[-−(]|-$")).then(-1).otherwise(1)
        scale = pl.when(cell.str.contains("%", literal=True)).then(100).otherwise(1)
        parsed = cells.gather(indices).to_frame().select(magnitude * sign / scale)
        values[indices] = as_numbers(parsed.to_series())
    return values


def _parse_numbers(cells: pl.Series, parse_format: str) -> np.ndarray:
    with_point = cells
    if parse_format == COMMA:
        with_point = cells.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
    values = cast_to_float(with_point)
    if (pending := np.flatnonzero(np.isnan(values))).size:
        values[pending] = _parse_formatted_numbers(cells.gather(pending), parse_format)
    return values


def parse_values(cells: pl.Series, parse_format: str) -> np.ndarray:
    """Parse cells in a format other than TEXT to float64, with NaN where they do not match it."""
    cells = cells.str.strip_chars()
    if parse_format in (POINT, COMMA):
        return _parse_numbers(cells, parse_format)
    if parse_format == BOOLEAN:
        return as_numbers(cells.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64))
    return parse_durations(cells) if parse_format == DURATION else parse_dates(cells, parse_format)
