"""Find the columns, segments and windows in which a table differs from a reference."""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..._core.column_names import resolve_column_name
from ..._core.units import Base, get_nats_per_unit, get_unit_name
from ..io.dataframes import DATE, EMPTY
from ..io.options import HeaderOption, ReadOptions
from ..io.table import Table, as_list
from .baselines import Baseline, is_baseline_file
from .cells import to_datetime
from .column_types import align_column_types
from .comparison import ColumnComparison, compare_columns
from .findings import describe_design, find_schema_changes, find_uncompared_rows
from .joint import MAX_JOINT_COLUMNS, compare_dependence, estimate_importances
from .pairing import TablePair, pair_tables
from .reference import BinSpec, ReferenceSummary
from .report import ColumnDrift, Drift, LazyRows, PairDrift
from .roles import Roles, resolve_design
from .rows import RowBuilder
from .sources import (
    CURRENT_TITLE,
    adapt_baseline,
    open_source,
    summarize_for_table,
    wrap_single_columns,
)
from .two_sample_tests import find_holm_threshold

# The parts of `alpha`. Corrections for the number of tests leave some of each unspent.
_COLUMN_LEVEL, _JOINT_LEVEL = 0.93, 0.07

type MinEffect = float | Mapping[Any, float]


def _validate_min_effect(min_effect: MinEffect) -> None:
    for value in min_effect.values() if isinstance(min_effect, Mapping) else [min_effect]:
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise ValueError(
                f"min_effect must be a divergence of at least 0, or a dict of them by column; "
                f"got {value!r}"
            )


def _resolve_min_effects(min_effect: MinEffect, names: Sequence[str]) -> dict[str, float]:
    """Return the minimum effect of each of the columns `names`."""
    limits = dict(min_effect) if isinstance(min_effect, Mapping) else {...: min_effect}
    default = limits.pop(..., 0.0)
    limits = {resolve_column_name(k, names, "min_effect for"): x for k, x in limits.items()}
    return dict.fromkeys(names, default) | limits


def _get_rank(
    drifted: bool, sequence: bool, importance: float | None, excess: float
) -> tuple[bool, bool, float, float]:
    """Return the sort key of a row: flagged rows first, by importance and then by effect size."""
    weight = (math.inf if excess == math.inf else importance or 0.0) if drifted else 0.0
    return not drifted, sequence and not drifted, -weight, -excess


def _build_rows(
    builders: Sequence[RowBuilder], pair: TablePair, other_rows: Sequence[ColumnDrift], unit: float
) -> tuple[ColumnDrift, ...]:
    design = pair.design
    convert = to_datetime if design.time and design.time.kind == DATE else int
    starts = map(pair.current.cells.__getitem__, pair.compared_cells.tolist())
    cells = [(segment, None if start is None else convert(start)) for segment, start in starts]
    rows = [*other_rows, *(row for builder in builders for row in builder.build_rows(cells, unit))]

    def get_rank(row: ColumnDrift) -> tuple[bool, bool, float, float]:
        # Among cells that are not flagged, the smallest would show the largest divergences.
        is_noisy = design.has_cells and not row.drifted and row.p_value is not None
        effect = -(row.p_value or 0.0) if is_noisy else row.excess
        return _get_rank(row.drifted, row.sequence, row.importance, effect)

    return tuple(sorted(rows, key=get_rank))


def _flag_column(
    comparison: ColumnComparison,
    threshold: float,
    min_effect: float,
    relation: PairDrift | None,
    importance: float | None,
) -> RowBuilder:
    """Decide which of a column's cells are flagged. `min_effect` is in nats."""
    column, stack, rows = comparison
    is_drifted = is_significant = comparison.p_values <= threshold
    if min_effect and is_significant.any():
        is_novel = stack.p_values[1][rows] <= threshold
        is_drifted = is_significant & (is_novel | (comparison.excesses >= min_effect))
    notes = [*column.reference.notes, *column.notes]
    if relation:
        change = f"{relation.reference_correlation:+.2f} → {relation.current_correlation:+.2f}"
        notes.insert(0, f"relation to the target changed: correlation {change}")
        is_drifted = is_drifted | (not stack.tables.design.has_cells)
    if column.times.values > 1 and (time := np.asarray(stack.pairs.value_times)[rows].max()) >= 1.5:
        notes.append(f"autocorrelated: {float(f'{time:.1g}'):.0f} rows count as one")
    kind = column.reference.column.kind
    kind = column.current.column.kind if kind == EMPTY else kind
    return RowBuilder(comparison, kind, is_significant, is_drifted, notes, importance)


def _compare_tables(
    reference: ReferenceSummary,
    table: Table,
    target: str | None,
    min_effect: MinEffect,
    alpha: float,
    base: Base,
) -> Drift:
    unit = get_nats_per_unit(base)
    min_effects = _resolve_min_effects(min_effect, [*(reference.columns | table.fields)])
    reference = align_column_types(reference, table)
    design = resolve_design(table, reference.roles)
    changes = find_schema_changes(reference, table, design.names, target)
    pair = pair_tables(reference, table, design, [x for x in reference.columns if x not in changes])
    comparisons, findings = compare_columns(pair), find_uncompared_rows(pair)
    p_values = np.append([x.p_values for x in comparisons.values()], [x.p_value for x in findings])
    threshold = find_holm_threshold(p_values, _COLUMN_LEVEL * alpha)
    notes = [*reference.notes, *table.notes, *describe_design(pair)]
    for column, note, p_value in findings:
        if p_value <= threshold or not len(pair.compared_cells):
            row = changes.get(column.name, ColumnDrift(column.name, column.kind, drifted=True))
            changes[column.name] = replace(row, notes=(*row.notes, note))
        else:
            notes.append(f"{column.name}: {note}")

    joint = compare_dependence(pair, comparisons, target, _JOINT_LEVEL * alpha)
    if reference.has_sample and len(comparisons) > MAX_JOINT_COLUMNS:
        notes.append(f"dependence was compared among the first {MAX_JOINT_COLUMNS} columns")
    relations = {x.second: x for x in joint.pairs if x.first == target}
    importances = estimate_importances(reference, target) if target is not None else {}

    builders, ranks = [], {}
    for name, comparison in comparisons.items():
        importance = importances[name] / unit if name in importances else None
        limit, relation = min_effects[name] * unit, relations.get(name)
        builders.append(builder := _flag_column(comparison, threshold, limit, relation, importance))
        if relation or builder.is_drifted.any():
            excess = comparison.excesses.max(where=builder.is_drifted, initial=-1)
            ranks[name] = _get_rank(True, False, importance, excess)
    build_rows = functools.partial(_build_rows, builders, pair, list(changes.values()), unit)
    return Drift(
        drifted=[k for k, x in changes.items() if x.drifted] + sorted(ranks, key=ranks.__getitem__),
        columns=LazyRows(build_rows) if design.has_cells else build_rows(),
        reference_rows=reference.layout.row_count,
        current_rows=pair.current.row_count,
        unit=get_unit_name(base),
        notes=tuple(dict.fromkeys(notes)),
        joint=joint,
    )


def _format_setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(
            f"{'others' if name is ... else name}={_format_setting(item)}"
            for name, item in value.items()
        )
    return ", ".join(map(str, as_list(value)))


def drift(
    reference: Any,
    current: Any,
    *,
    time: str | None = None,
    every: str | None = None,
    by: str | Sequence[str] | None = None,
    groups: str | None = None,
    weights: str | None = None,
    target: str | None = None,
    bins: BinSpec = None,
    min_effect: MinEffect = 0.0,
    alpha: float = 0.05,
    base: Base = 2,
    kinds: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    encoding: str = "utf-8",
    separator: str | None = None,
    header: HeaderOption = "auto",
    quote: str | None = None,
    sheet: str | int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Drift:
    """Find the columns whose distribution differs from a reference's, and describe each change.

    The tests allow for autocorrelated rows. Identifiers and timestamps that continue are reported
    as sequences, and are not flagged.

    Args:
        reference: The table to compare with, its `Baseline`, or the path of a saved baseline. A
            table is a pandas, Polars, Arrow or Dask frame, a dict of columns, a Series, a
            one-dimensional array, or the path of a file, directory or glob pattern.
        current: The table to check.
        time: A column of dates. Each window of `current` is checked, and the variation among the
            reference's own windows sets the threshold.
        every: The length of a window, as a Polars duration such as "1h", "1d" or "1mo", or such as
            "1000i" if `time` holds numbers. By default it follows from the reference's span.
        by: A column, or several. Each segment is compared with the same one of the reference.
        groups: The column that identifies the customer or device to which a row belongs.
        weights: A column of row weights. Integers count rows, and other weights are relative.
        target: A column by which to rank the others. A changed relation to it is flagged too.
        bins: The number of quantile bins for numbers and dates, or a dict from a column's name to
            such a number or to a list of edges. By default up to 20, and finer ones in the tails.
        min_effect: Flag a shift only if its divergence exceeds that of chance by this much, or a
            dict of such limits by column, in which the key `...` stands for all other columns.
            New repeated values, new labels and newly missing values are flagged regardless.
        alpha: The family-wise false positive rate, over all columns, segments, windows and pairs.
        base: The logarithm base of divergences: 2 for bits, or "e" for nats.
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
        A `Drift` report, with a row for each column, segment and window.

    Raises:
        ValueError: A table is empty or unreadable, an argument is invalid, or a baseline was made
            without an option that the call needs.
        TypeError: `reference` or `current` is not a table.

    Examples:
        >>> report = drift({"x": ["a", "b"] * 100}, {"x": ["a", "a", "a", "b"] * 50})
        >>> report.drifted, report["x"].notes
        (['x'], ("'a': 50.0% → 75.0%",))
    """
    get_nats_per_unit(base)
    _validate_min_effect(min_effect)
    if not (isinstance(alpha, numbers.Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}")
    options = ReadOptions(
        as_list(ignore), encoding, scheduler, progress, separator, header, quote, sheet, kinds
    )
    reference = Baseline.load(reference) if is_baseline_file(reference) else reference
    roles = Roles.from_arguments(time, every, by, groups, weights)
    if isinstance(reference, Baseline):
        if bins is not None:
            raise ValueError("a baseline has its bins already; set them when it is made")
        summary = reference._summary
        roles.validate_served(summary.roles, not summary.has_sample, target)
        name, *other_names = summary.columns
        (current,) = wrap_single_columns(current, name=None if other_names else name)
        table = open_source(current, options, CURRENT_TITLE, ignore_absent=True)
        summary = adapt_baseline(summary, table)
    else:
        reference, current = wrap_single_columns(reference, current)
        table = open_source(current, options, CURRENT_TITLE, ignore_absent=True)
        summary = summarize_for_table(reference, table, roles, bins)
    if target is not None:
        target = resolve_column_name(target, list(summary.columns), "target")
    report = _compare_tables(summary, table, target, min_effect, alpha, base)
    settings = {
        "reference": f"{summary.title}, {report.reference_rows:,} rows",
        "current": f"{table.title}, {report.current_rows:,} rows",
        **asdict(summary.roles),
        **{"target": target, "alpha": alpha, "min_effect": min_effect, "bins": bins},
        **{"kinds": kinds or summary.kinds, "ignore": options.ignore},
    }
    texts = {name: _format_setting(value) for name, value in settings.items()}
    return replace(report, settings={name: text for name, text in texts.items() if text})
