"""Open the two tables, and read a reference in the way that the current table decides."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from ..._core.column_names import resolve_column_name
from ..io.options import ReadOptions
from ..io.parsers import COMMA, POINT
from ..io.table import Table, open_table
from ..io.temporal_parsers import DAY_FIRST, MONTH_FIRST
from .reference import BinSpec, ReferenceSummary, summarize_reference
from .roles import Roles, find_time

REFERENCE_TITLE, CURRENT_TITLE = "the reference", "the current table"
_DEFAULT_COLUMN_NAME = "value"
_AMBIGUOUS_FORMATS = (MONTH_FIRST, DAY_FIRST), (POINT, COMMA)


def _is_single_column(source: Any) -> bool:
    """Test whether `source` is a Series, a one-dimensional array or a list of values."""
    if isinstance(source, list | tuple | range | pl.Series):
        return True
    source_type = type(source)  # a frame would look for a column of each name
    is_arrow = hasattr(source_type, "type") and hasattr(source_type, "null_count")
    return is_arrow or getattr(source, "ndim", None) == 1


def wrap_single_columns(*sources: Any, name: str | None = None) -> list[Any]:
    """Turn Series and arrays into tables of one column, which has one `name` in all of them."""
    names = [name, *(getattr(x, "name", None) for x in sources if _is_single_column(x))]
    name = str(next((x for x in names if x is not None and x != ""), _DEFAULT_COLUMN_NAME))

    def wrap_column(source: Any) -> Any:
        is_dask = hasattr(source, "__dask_graph__") and hasattr(source, "to_frame")
        return source.to_frame(name) if is_dask else {name: source}

    return [wrap_column(source) if _is_single_column(source) else source for source in sources]


def open_source(source: Any, options: ReadOptions, title: str, ignore_absent: bool) -> Table:
    """Open a table, which messages call `title` unless it has a path."""
    table = open_table(source, options, ignore_absent)
    table.title = table.title if isinstance(source, str | os.PathLike) else title
    return table


def summarize_for_table(
    source: Any, current: Table, roles: Roles, bins: BinSpec
) -> ReferenceSummary:
    """Summarize the reference `source`, and let `current` decide whatever is ambiguous in it."""
    table = open_source(source, options := current.options, REFERENCE_TITLE, ignore_absent=True)
    for role, names in [("ignore", options.ignore), ("kinds", options.kinds or ())]:
        for name in names:
            resolve_column_name(name, [*(table.dtypes | current.dtypes)], role)
    find_time(table, roles.time)
    find_time(current, roles.time)
    table.infer_column_types(current.get_unambiguous_formats())
    return summarize_reference(table, roles, bins)


def summarize_for_baseline(table: Table, roles: Roles, bins: BinSpec) -> ReferenceSummary:
    """Summarize `table`, and again under each reading that a current table could decide on."""

    def apply_formats(*formats: str | None) -> dict[str, str]:
        """Break ties in favor of `formats`, and return the columns whose reading that changes."""
        table.infer_column_types({x: x for x in formats if x})
        return {
            name: str(column.parse_format)
            for name, column in table.fields.items()
            if column.parse_format and (column, table.column_notes.get(name)) != defaults[name]
        }

    find_time(table, roles.time)
    defaults = {name: (x, table.column_notes.get(name)) for name, x in table.fields.items()}
    choices = [[None, *filter(apply_formats, formats)] for formats in _AMBIGUOUS_FORMATS]
    (_, summary), *alternatives = [
        (apply_formats(*formats), summarize_reference(table, roles, bins))
        for formats in itertools.product(*choices)
    ]
    return replace(summary, alternatives=alternatives)


def adapt_baseline(summary: ReferenceSummary, current: Table) -> ReferenceSummary:
    """Return the baseline as `summarize_for_table` would have read its table."""
    for name in summary.kinds.keys() & current.fields.keys() - current.requested_kinds.keys():
        current.set_kind(name, summary.kinds[name])
    find_time(current, summary.roles.time)
    hints = current.get_unambiguous_formats()

    def count_agreements(reading: tuple[Mapping[str, str], ReferenceSummary]) -> int:
        """Count the decisions that `current` supports, twice by a column of the same name."""
        formats = reading[0].items()
        return sum(2 if hints.get(k) == x else 1 if x in hints.values() else -1 for k, x in formats)

    selected = max([({}, summary), *summary.alternatives], key=count_agreements)[1]
    names = [*(summary.columns | current.dtypes)]
    ignored = {resolve_column_name(name, names, "ignore") for name in current.options.ignore}
    columns = {name: x for name, x in selected.columns.items() if name not in ignored}
    return replace(selected, columns=columns, title=summary.title)
