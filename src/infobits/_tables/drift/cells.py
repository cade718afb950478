"""Assign rows to cells: the combinations of a segment (`by`) and a time window (`every`)."""

import datetime
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..._core.factorize import factorize_integers
from ..._kernels.counting.hash_table import build_hash_table, lookup_keys
from ..io.batches import Batch, Field
from ..io.dataframes import DATE, LABEL, as_numbers

type Cell = tuple[str | None, float | None]
"""A segment's name and a window's start. The start is None without `time`, or if it is missing."""

MISSING_SEGMENT = "(missing)"
MAX_SEGMENTS = 2000
_EPOCH = datetime.datetime(1970, 1, 1)
_MIN_SECONDS, _MAX_SECONDS = -62_100_000_000, 253_402_300_799  # the years that datetime holds
_DURATION = re.compile(r"([0-9]+)(ms|mo|s|m|h|d|w|q|y|i)")
_UNIT_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "i": 1}
_DAY = 86_400


def to_datetime(seconds: float) -> datetime.datetime:
    """Convert seconds from 1970 to a naive UTC datetime."""
    return _EPOCH + datetime.timedelta(seconds=seconds)


def format_time(time: datetime.datetime | int | None) -> str:
    """Format a time or the start of a window, without trailing zero fields."""
    return "" if time is None else str(time).removesuffix(":00").removesuffix(" 00:00")


def format_date(seconds: float) -> str:
    """Format seconds from 1970 as an ISO date and time."""
    is_valid = _MIN_SECONDS <= seconds <= _MAX_SECONDS
    return format_time(to_datetime(round(seconds))) if is_valid else f"{seconds:.4g} s"


def choose_duration(time: Field, span: float) -> str:
    """Choose the default of `every` for a reference that covers `span` seconds."""
    if time.kind != DATE:
        raise ValueError(
            f"time {time.name!r} holds numbers, not dates, so give the width of a window "
            "in its units, as in every='1000i'"
        )
    limits = {"1mo": 3 * 365 * _DAY, "1d": 6 * _DAY, "1h": 6 * 3600}
    return next((every for every, limit in limits.items() if span >= limit), "1m")


def parse_duration(every: str, time: Field) -> float:
    """Validate `every`, and return a step in seconds that divides the start of every window."""
    parts = _DURATION.findall(every) if isinstance(every, str) else []
    is_valid = bool(parts) and "".join(map("".join, parts)) == every
    is_valid = is_valid and all(0 < int(count) < 10**15 for count, _ in parts)
    units = {unit for _, unit in parts}
    if time.kind != DATE:
        if not is_valid or units != {"i"}:
            raise ValueError(
                f"time {time.name!r} holds numbers, not dates, so every must be a width in its "
                f"units, such as '1000i'; got {every!r}"
            )
    elif not is_valid or "i" in units or (len(parts) > 1 and units - _UNIT_SECONDS.keys()):
        raise ValueError(
            f"every must be a duration such as '15m', '1h', '1d', '1w' or '1mo'; got {every!r}"
        )
    if units <= _UNIT_SECONDS.keys():
        return float(sum(int(count) * _UNIT_SECONDS[unit] for count, unit in parts))
    if int(parts[0][0]) > 1000:
        raise ValueError(f"every must be at most 1000{parts[0][1]}; got {every!r}")
    return _DAY


def get_cell_order(cell: Cell) -> tuple[str, float]:
    """Return a sort key that orders cells by segment and then by time."""
    return cell[0] or "", math.inf if cell[1] is None else cell[1]


def _factorize_segments(batch: Batch, column: Field) -> tuple[np.ndarray, list[str]]:
    keys, dictionary_codes = batch.get_keys(column)
    firsts = pl.Series(keys).arg_unique().to_numpy()
    if dictionary_codes is None and len(firsts) > MAX_SEGMENTS:
        raise ValueError(f"by {column.name!r} has more than {MAX_SEGMENTS:,} distinct values")
    firsts = firsts[np.argsort(keys[firsts])]
    codes = lookup_keys(keys, build_hash_table(keys[firsts], np.arange(len(firsts))))[0]
    if dictionary_codes is not None:  # a dictionary may hold labels that no row has
        codes, used = factorize_integers(codes[dictionary_codes])
        firsts = firsts[used]
    if column.kind == LABEL:
        names = batch.get_labels(column).text.gather(firsts).to_list()
    else:
        formatter = format_date if column.kind == DATE else "{:.15g}".format
        values = keys[firsts].view(np.float64).tolist()
        names = [None if math.isnan(value) else formatter(value + 0.0) for value in values]
    return codes, [MISSING_SEGMENT if name is None else name for name in names]


def _factorize_windows(batch: Batch, time: Field, every: str) -> tuple[np.ndarray, list[Any]]:
    step, seconds = parse_duration(every, time), batch.get_numbers(time)
    low, high = (_MIN_SECONDS, _MAX_SECONDS) if time.kind == DATE else (-(2**53), 2**53)
    is_valid = (seconds >= low) & (seconds <= high)
    steps = np.floor(seconds / step)
    origin = steps.min(where=is_valid, initial=high / step) // 1 - 1  # stands for a missing time
    np.copyto(steps, origin, where=~is_valid)
    codes, offsets = factorize_integers((steps - origin).astype(np.int64))
    starts = np.where(offsets > 0, (offsets + origin) * step, np.nan)
    if every.endswith(("d", "w", "mo", "q", "y")):  # calendar units have irregular lengths
        days = pl.Series(starts / _DAY, nan_to_null=True).cast(pl.Int32).cast(pl.Date)
        starts = as_numbers(days.dt.truncate(every))
    return codes, [None if math.isnan(start) else start for start in starts.tolist()]


def _format_segment(values: Sequence[str]) -> str:
    """Join the values of several `by` columns, quoting any that could be taken for two."""
    if len(values) == 1:
        return values[0]
    return " / ".join(repr(x) if " / " in f" {x} " or x[:1] in ("'", '"') else x for x in values)


def factorize_cells(
    batch: Batch, by: Sequence[Field], time: Field | None, every: str | None
) -> tuple[np.ndarray, list[Cell]]:
    """Return a code for each row, and the cell of each code. Cells may repeat."""
    factors = [_factorize_segments(batch, column) for column in by]
    if time and every:
        factors.append(_factorize_windows(batch, time, every))
    codes, keys = factors[0][0], [[level] for level in factors[0][1]]
    for factor_codes, levels in factors[1:]:
        codes, used = factorize_integers(codes * np.int64(len(levels)) + factor_codes)
        keys = [[*keys[x // len(levels)], levels[x % len(levels)]] for x in used.tolist()]
    segments = (_format_segment(key[: len(by)]) if by else None for key in keys)
    starts: list[Any] = [key[-1] if time else None for key in keys]
    return codes, list(zip(segments, starts, strict=True))
