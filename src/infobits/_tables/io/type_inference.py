"""Choose the parse format of each text column, and describe whatever was ambiguous."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from ..._render.text import format_percent, truncate_text
from .ambiguities import AS_LABELS, Ambiguity
from .dataframes import DATE, LABEL, NUMBER
from .format_matching import MARKED, VALUE, FormatMatchCounts
from .options import KIND_OPTIONS
from .parsers import BOOLEAN, COMMA, CURRENCY_SYMBOLS, DURATION, KINDS, POINT, TEXT, parse_values
from .temporal_parsers import DAY_FIRST, MONTH_FIRST, YEAR_FIRST

_ALTERNATIVE_FORMATS = {POINT: COMMA, MONTH_FIRST: DAY_FIRST}
_MAX_FAILURE_FRACTION = 0.05
_MAX_ORDINAL_LEVELS = 32


def _is_typed(column: FormatMatchCounts, parse_format: str) -> bool:
    """Return whether a format matches all values of the column but a few."""
    match_count = column.counts[parse_format]
    failure_count = column.counts[VALUE] - match_count
    max_failures = max(_MAX_FAILURE_FRACTION * column.counts[VALUE], match_count >= 5)
    return not failure_count or (parse_format != BOOLEAN and failure_count <= max_failures)


def find_unambiguous_formats(columns: Mapping[str, FormatMatchCounts]) -> dict[str, str]:
    """Return the parse format of each column that only one format can read."""
    candidates = ((name, x, x.best) for name, x in columns.items())
    return {
        name: best[0] for name, x, best in candidates if len(best) == 1 and _is_typed(x, best[0])
    }


def _break_tie(
    column: FormatMatchCounts,
    parse_format: str,
    format_hints: Sequence[Container[str | None]],
    has_semicolons: bool,
) -> tuple[str, list[Ambiguity]]:
    """Decide between two formats that match equally many cells, by the other columns."""
    alternative = _ALTERNATIVE_FORMATS.get(parse_format)
    if alternative is None or column.counts[alternative] < column.counts[parse_format]:
        return parse_format, []
    if parse_format == POINT and MARKED not in column.examples:
        return parse_format, []
    for formats in format_hints:
        if (parse_format in formats) != (alternative in formats):
            return (parse_format if parse_format in formats else alternative), []
    if parse_format == MONTH_FIRST:
        return parse_format, [Ambiguity("ambiguous dates", "read as month first", "date-dmy")]
    example = column.examples[MARKED][1]
    if "," not in example and not has_semicolons:
        return POINT, []
    parse_format = COMMA if "," in example and has_semicolons else POINT
    cause = f"ambiguous numbers such as {example}"
    override = "number-comma" if parse_format == POINT else "number-point"
    return parse_format, [Ambiguity(cause, f"read with {parse_format}", override)]


def _describe_failures(column: FormatMatchCounts, parse_format: str) -> str | None:
    if not (failure := column.examples.get(parse_format)):
        return None
    expected = "time" if parse_format == DURATION else KINDS[parse_format]
    return f"{truncate_text(failure[1])!r} in data row {failure[0] + 1:,} is not a {expected}"


def _has_extra_category(column: FormatMatchCounts, parse_format: str) -> bool:
    """Return whether the non-numeric cells of an ordinal scale are a level of it, such as "5+"."""
    failure = column.examples.get(parse_format)
    if not failure or parse_format not in (POINT, COMMA):
        return False
    failure_count = column.counts[VALUE] - column.counts[parse_format]
    is_level = failure_count >= 5 or any(map(str.isdigit, failure[1]))
    return is_level and len(np.unique(column.distinct.values)) <= _MAX_ORDINAL_LEVELS


def choose_format(
    column: FormatMatchCounts,
    format_hints: Sequence[Container[str | None]] = (),
    has_semicolons: bool = False,
    kind_option: str | None = None,
) -> tuple[str, list[Ambiguity]]:
    """Choose a column's parse format.

    Args:
        column: The match counts of the column.
        format_hints: Sets of formats that other columns need, in order of priority.
        has_semicolons: Whether the file's separator suggests a decimal comma.
        kind_option: The column's entry in the `kinds` option, if it has one.

    Returns:
        The parse format, and the ambiguities that it leaves.
    """
    kind, fixed_format = KIND_OPTIONS[kind_option] if kind_option else (None, None)
    if kind is None:
        formats = column.best
    else:
        formats = [x for x in KINDS if KINDS[x] == kind or (x, kind) == (BOOLEAN, NUMBER)]
    if kind is None and not column.counts[VALUE] and len(column.placeholders) == 1:
        cause = f"the only value is {min(column.placeholders)!r}"
        return POINT, [Ambiguity(cause, "read as missing", LABEL)]
    if not formats or kind == LABEL:
        return TEXT, []
    best_format = max(formats, key=column.counts.__getitem__)
    if not column.counts[best_format]:
        best_format = YEAR_FIRST if kind == DATE else POINT
    parse_format, ambiguities = _break_tie(column, best_format, format_hints, has_semicolons)
    if fixed_format:
        parse_format, ambiguities = fixed_format, []
    match_count, value_count = column.counts[parse_format], column.counts[VALUE]
    override = None if kind else LABEL

    if failure := _describe_failures(column, parse_format):
        if kind is None and (
            not _is_typed(column, parse_format) or _has_extra_category(column, parse_format)
        ):
            if parse_format == BOOLEAN or 2 * match_count < value_count:
                return TEXT, []
            fraction = f"{format_percent(match_count / value_count)} are {KINDS[parse_format]}s"
            return TEXT, [
                Ambiguity(failure, f"read as labels, though {fraction}", KINDS[best_format])
            ]
        other_count = value_count - match_count - 1
        others = f", like {other_count:,} more" if other_count else ""
        ambiguities.append(Ambiguity(failure, f"read as missing{others}", override))

    if kind is None and parse_format != BOOLEAN and match_count:
        values = column.distinct.values
        if parse_format != POINT or failure:  # some batches may have preferred another format
            values = parse_values(column.distinct.cells, parse_format)
        merges = column.distinct.find_merges(values, {POINT: ".", COMMA: ","}.get(parse_format))
        if codes := [merge for merge in merges if merge.resolution == AS_LABELS]:
            return TEXT, codes
        ambiguities += merges
    symbols = [symbol for symbol in CURRENCY_SYMBOLS if symbol in column.counts]
    if len(symbols) > 1:
        cause = f"amounts in {' and '.join(symbols)}"
        ambiguities.append(Ambiguity(cause, "read as one currency", override))
    return parse_format, ambiguities
