"""Parse dates, times of day and durations from text."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from .dataframes import as_numbers

YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "year first", "day first", "month first"

MONTH_PATTERN = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DIRECTIVE_PATTERNS = {
    "%Y": "[0-9]{4}",
    "%y": "[0-9]{2}",
    "%B": MONTH_PATTERN,  # the parser accepts full and abbreviated names
    "%.f": r"(?:\.[0-9]+)?",
    "%#z": "(?:Z|[-+][0-9]{2}(?::?[0-9]{2})?)",
    "%p": "[AaPp][Mm]",
    ".": r"\.",
    **dict.fromkeys(["%m", "%d", "%H", "%I", "%M", "%S"], "[0-9]{1,2}"),
}
_DATE_FORMATS = {
    YEAR_FIRST: [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%d %B %Y", "%d. %B %Y"),
        *("%B %d, %Y", "%B %d %Y", "%d-%B-%Y", "%d-%B-%y"),
    ],
    DAY_FIRST: [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")],
    MONTH_FIRST: [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")],
}
_TIME_SUFFIXES = [
    "",
    *(
        f"{mark}{clock}{zone}"
        for mark in " T"
        for clock in ("%H:%M:%S%.f", "%H:%M")
        for zone in ("", "%#z", " %#z", " UTC")
    ),
    " %I:%M:%S %p",
    " %I:%M %p",
]

_SECONDS = r"[0-5][0-9](?:\.[0-9]+)?"
_CLOCK_PATTERN = rf"^(?:[01][0-9]|2[0-3]):[0-5][0-9]:{_SECONDS}$"
_DURATION_PATTERNS = [
    # 9:30, 9:30:33 PM, -0:05:00, and "-1 days +23:00:00" as pandas and Python write durations
    r"^(?:(?<days>-?[0-9]+) days?(?:,? \+?|$)|(?<sign>-)?)"
    rf"(?:(?<hours>[0-9]+):(?<minutes>[0-5][0-9])(?::(?<seconds>{_SECONDS}))?"
    r"(?: ?(?<period>[AaPp])[Mm])?)?$",
    # 12:34.5, which has no hours
    r"^(?<sign>-)?(?<days>)(?<hours>)(?<minutes>[0-9]+):(?<seconds>[0-5][0-9]\.[0-9]+)(?<period>)$",
    # ISO 8601, such as P1DT2H3M4.5S
    r"^(?<sign>-)?P(?:(?<days>-?[0-9]+)D)?T(?:(?<hours>[0-9]+)H)?(?:(?<minutes>[0-9]+)M)?"
    r"(?:(?<seconds>[0-9]+(?:\.[0-9]+)?)S)?(?<period>)$",
]


def _make_pattern(formats: Sequence[str]) -> str:
    """Translate strftime formats to one regular expression, valid in Python and in Polars."""
    return "(?:{})".format(
        re.sub(r"%[.#]?.|\.", lambda match: _DIRECTIVE_PATTERNS[match[0]], "|".join(formats))
    )


_DATE_PATTERNS = {
    order: f"^{_make_pattern(formats)}{_make_pattern(_TIME_SUFFIXES)}$"
    for order, formats in _DATE_FORMATS.items()
}


def find_matching_indices(text: pl.Series, pattern: str) -> np.ndarray:
    """Return the indices of the cells that match a regular expression."""
    return text.str.contains(pattern).arg_true().to_numpy()


def _find_datetime_format(cell: str, order: str) -> str:
    """Return the strftime format of a cell that matches `_DATE_PATTERNS[order]`."""
    return next(
        date + time
        for date in _DATE_FORMATS[order]
        if re.match(_make_pattern([date]), cell)
        for time in _TIME_SUFFIXES
        if re.fullmatch(_make_pattern([date + time]), cell)
    )


def parse_dates(text: pl.Series, order: str) -> np.ndarray:
    """Parse dates to seconds since 1970 UTC, or NaN. Formats of one field order may be mixed."""
    seconds = np.full(len(text), np.nan)
    pending = find_matching_indices(text, _DATE_PATTERNS[order])
    while pending.size:
        cells = text.gather(pending)
        datetime_format = _find_datetime_format(cells[0], order)
        has_format = cells.str.contains(f"^{_make_pattern([datetime_format])}$")
        parsed = cells.filter(has_format).str.to_datetime(
            datetime_format, time_unit="us", strict=False, cache=False
        )
        mask = has_format.to_numpy()
        seconds[pending[mask]] = as_numbers(parsed)
        pending = pending[~mask]
    return seconds


def _sum_duration_fields(fields: pl.DataFrame) -> np.ndarray:
    days, hours, minutes, seconds = (
        np.nan_to_num(as_numbers(fields[name].cast(pl.Float64, strict=False)))
        for name in ("days", "hours", "minutes", "seconds")
    )
    period = fields["period"].fill_null("")
    is_morning, is_afternoon = (period.is_in(list(x)).to_numpy() for x in ("Aa", "Pp"))
    hours = np.where(is_morning | is_afternoon, hours % 12 + 12 * is_afternoon, hours)
    nanoseconds = ((24 * days + hours) * 60 + minutes) * 60e9 + np.rint(seconds * 1e9)
    has_value = fields.select(
        pl.any_horizontal(pl.col("days", "hours", "minutes", "seconds").is_not_null())
    )
    sign = np.where(fields["sign"].is_null().to_numpy(), 1, -1)
    return np.where(has_value.to_series().to_numpy(), sign * nanoseconds / 1e9, np.nan)


def parse_durations(text: pl.Series) -> np.ndarray:
    """Parse times of day and durations to seconds, or NaN, as `as_numbers` converts typed ones."""
    seconds = np.full(len(text), np.nan)
    if (indices := find_matching_indices(text, _CLOCK_PATTERN)).size:
        times = text.gather(indices).str.to_time("%H:%M:%S%.f", strict=False, cache=False)
        seconds[indices] = as_numbers(times)
    pending = np.flatnonzero(np.isnan(seconds))
    cells = text.gather(pending)
    for pattern in _DURATION_PATTERNS:
        if (indices := find_matching_indices(cells, pattern)).size:
            fields = cells.gather(indices).str.extract_groups(pattern).struct.unnest()
            seconds[pending[indices]] = _sum_duration_fields(fields)
    return seconds
