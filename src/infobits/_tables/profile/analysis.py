"""What each column holds, and what it says about a target."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.threads import map_parallel
from ..._core.units import Base, get_nats_per_unit, get_unit_name
from ..._estimation.continuous.blas import limit_blas_threads
from ..._render.text import truncate_text
from ..io.options import HeaderOption, ReadOptions
from ..io.table import as_list, open_table
from ..stats.accumulators import TableSpec, count_tables
from ..stats.bin_search import NO_INFORMATION, Score
from ..stats.binning import floor_power_of_two
from ..stats.columns import ColumnStats
from ..stats.conditional import ConditionalScorer, find_determining_columns
from ..stats.dataset import Dataset, prepare_dataset, resolve_roles
from ..stats.marginals import Target, score_marginals
from ..stats.model.target_model import MAX_SAMPLE_ROWS
from ..stats.row_sample import sample_rows
from ..stats.screening import MAX_SCREENED_COLUMNS, find_top_pairs
from .breakdown import prepare_breakdown
from .report import ColumnPair, ColumnProfile, Profile
from .rows import (
    compute_share,
    describe_column,
    describe_target,
    is_likely_leak,
)

_MAX_PAIRS = 300
_PAIRED_COLUMNS_WITH_TARGET = 12


@limit_blas_threads()
def _find_dependent_pairs(
    dataset: Dataset, columns: Sequence[ColumnStats], unit: float
) -> list[ColumnPair]:
    max_bins = floor_power_of_two(math.sqrt(dataset.row_count), 2, 32)
    all_bins = [x.entropy_bins for x in columns]
    all_bins = [x.coarsen_to(max_bins) if x.ordered and not x.exact else x for x in all_bins]
    pairs = list(itertools.combinations(range(min(len(columns), _MAX_PAIRS)), 2))
    if len(pairs) > _MAX_PAIRS:
        single_class = all_bins[0].coarsen_to(1)
        encoders, weights = [single_class, *all_bins], dataset.design.weights
        sample = sample_rows(dataset.table, encoders, single_class.sizes, MAX_SAMPLE_ROWS, weights)
        pairs = find_top_pairs(all_bins, list(sample.codes[1:]), None, _MAX_PAIRS)
    column_pairs = [(columns[i], columns[j]) for i, j in pairs]
    designs = dataset.find_block_designs(column_pairs)
    if designs:
        dataset.table.notes.append(
            f"{len(designs):,} pair(s) of columns are autocorrelated: their dependence is tested "
            "on blocks of consecutive rows"
        )
    specs = [
        TableSpec(all_bins[i], all_bins[j], designs.get(pair, dataset.design))
        for (i, j), pair in zip(pairs, column_pairs, strict=True)
    ]
    entropies, rows = [bins.compute_entropy() for bins in all_bins], []
    tables = count_tables(dataset.table, specs, "Counting pairs")
    values = map_parallel(lambda table: table.information, tables, dataset.row_count)
    for (i, j), information in zip(pairs, values, strict=True):
        share = min(information / min(entropies[i], entropies[j]), 1.0) if information else 0.0
        rows.append(ColumnPair(columns[i].name, columns[j].name, information / unit, share))
    return sorted(rows, key=lambda pair: -pair.mutual_information)


def _collect_order_notes(dataset: Dataset, column: ColumnStats) -> list[str]:
    return ["tracks row order"] if dataset.tracks_row_order(column) else []


def _score_given(
    scorer: ConditionalScorer, given: Sequence[ColumnStats], columns: Sequence[ColumnStats]
) -> dict[ColumnStats, tuple[Score, list[str]]]:
    """Return the score of each of `columns` given the conditions, and notes on it."""
    for condition in given:
        scorer.add_condition(condition)
    sources = find_determining_columns(scorer.dataset, columns, given)
    remaining = [column for column in columns if column not in sources]
    scores = dict(zip(remaining, scorer.score_columns(remaining), strict=True))
    scorer.dataset.table.notes += scorer.collect_notes()
    return {x: (score, []) for x, score in scores.items()} | {
        column: (NO_INFORMATION, [f"follows from {truncate_text(source.name)}"])
        for column, source in sources.items()
    }


def _build_score_fields(score: Score, target: Target, unit: float) -> dict[str, Any]:
    return {
        "mutual_information": score.value / unit,
        "share": compute_share(score, target),
        "stderr": score.stderr / unit,
        "interval": (score.low / unit, score.high / unit),
        "p_value": score.p_value,
    }


@limit_blas_threads()
def _score_columns(
    dataset: Dataset,
    target_column: ColumnStats,
    columns: Sequence[ColumnStats],
    given: Sequence[ColumnStats],
    unit: tuple[float, str],
) -> tuple[Target, list[ColumnProfile]]:
    """Build the rows of a profile with a target, the most informative first."""
    # Constants and complete text IDs can say nothing, so they are not read again.
    complete_ids = [x for x in columns if x.is_id and x.present_count == x.row_count]
    text_ids = {x for x in complete_ids if not x.value_bins.ordered}
    usable = [x for x in columns if not (x.is_constant or x in text_ids)]
    target, marginals = score_marginals(dataset, target_column, usable)
    given = [column for column in given if not (column.is_constant or target_column.is_constant)]
    scored = [x for x in usable if marginals[x].score is not NO_INFORMATION]
    scorer = ConditionalScorer(dataset, target, [*given, *scored])
    conditional = _score_given(scorer, given, scored) if given else {}
    rows = []
    for column, marginal in marginals.items():
        score, notes = conditional.get(column, (marginal.score, []))
        if marginal.order_share:
            notes.append(
                f"its order goes with the target ({marginal.order_share:.0%}), which is not counted"
            )
        elif column.may_be_id and not column.is_id:
            notes.append("no value repeats: if it is an ID, its score reflects only the row order")
        fields = _build_score_fields(score, target, unit[0])
        notes += ["determines the target"] * (fields["share"] >= 0.95)
        notes += _collect_order_notes(dataset, column)
        if marginal.score is not NO_INFORMATION:
            fields["_breakdown"] = prepare_breakdown(column, marginal, score, scorer, unit)
        fields["leakage"] = is_likely_leak(marginal, target)
        rows.append(describe_column(column, unit[0], notes, **fields))
    fields = _build_score_fields(NO_INFORMATION, target, unit[0])
    rows += [
        describe_column(x, unit[0], leakage=False, **fields) for x in columns if x not in marginals
    ]
    return target, sorted(rows, key=lambda row: (-(row.mutual_information or 0), row.p_value or 0))


def profile(
    table: Any,
    target: str | None = None,
    given: str | Sequence[str] | None = None,
    *,
    groups: str | None = None,
    weights: str | None = None,
    kinds: Mapping[str, str] | None = None,
    pairs: bool | None = None,
    base: Base = 2,
    ignore: str | Sequence[str] = (),
    encoding: str = "utf-8",
    separator: str | None = None,
    header: HeaderOption = "auto",
    quote: str | None = None,
    sheet: str | int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Profile:
    """Describe each column, and rank the columns by their information about a target.

    Args:
        table: A pandas, Polars, Arrow or Dask frame, a LazyFrame, a dict of columns, or the path
            of a file, a directory or a glob pattern. "-" is standard input.
        target: The column to explain. Rows without it are left out.
        given: Columns to condition on. Each other column is scored by what it adds to them.
        groups: The column that identifies a customer, patient or other unit with several rows.
            Scores, errors, p-values and held-out splits then treat each group as one observation.
        weights: A column of row weights. Whole numbers count rows; others are relative.
        kinds: "label", "number" or "date" by column name, overriding the inferred kind.
        pairs: Whether to measure pairs of columns too. By default, only without a target.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        ignore: Columns to exclude.
        encoding: The encoding of text files.
        separator: The separator of a text file. None detects it.
        header: The header's line, counted from 1; False if there is none; or "auto".
        quote: The quote character of a text file, or "none". None detects it.
        sheet: The name or number of a worksheet. None selects the largest.
        scheduler: A Dask client, or a scheduler's address, on which to read and count files.
        progress: Whether to show a progress bar if standard error is a terminal.

    Returns:
        A `Profile` with a row for each column but the target, conditions, groups and weights.

    Raises:
        ValueError: A named column is absent or has two roles, `given` lacks a target, a weight is
            negative or missing, or the table is empty or malformed.
        TypeError: `table` is not a supported type.
        OSError: A file cannot be read.

    Examples:
        >>> report = profile({"id": range(40), "x": [0, 1] * 20, "y": ["a", "b"] * 20}, target="y")
        >>> [(row.name, round(row.mutual_information, 3)) for row in report]
        [('x', 1.0), ('id', 0.0)]
    """
    unit, unit_name = get_nats_per_unit(base), get_unit_name(base)
    if as_list(given) and target is None:
        raise ValueError("given needs a target; got target=None")
    options = ReadOptions(
        as_list(ignore), encoding, scheduler, progress, separator, header, quote, sheet, kinds
    )
    source = open_table(table, options)
    roles = resolve_roles(
        source, target=[target], given=as_list(given), groups=[groups], weights=[weights]
    )
    dataset = prepare_dataset(source, roles)
    conditions = [dataset.columns[name] for name in roles["given"]]
    excluded = {*roles["target"], *roles["given"]}
    columns = [column for name, column in dataset.columns.items() if name not in excluded]
    if target is None:
        for column in columns:
            column.is_id |= column.may_be_id
        target_row = None
        rows = [describe_column(x, unit, _collect_order_notes(dataset, x)) for x in columns]
    else:
        target_column = dataset.columns[roles["target"][0]]
        explained, rows = _score_columns(
            dataset, target_column, columns, conditions, (unit, unit_name)
        )
        target_row = describe_target(explained, unit)
    paired = []
    if pairs or (pairs is None and target is None):
        paired = [
            x for row in rows if not ((x := dataset.columns[row.name]).is_id or x.is_constant)
        ]
        if target is None and len(paired) > MAX_SCREENED_COLUMNS:
            source.notes.append(f"pairs were sought among the first {MAX_SCREENED_COLUMNS} columns")
    paired = paired[: MAX_SCREENED_COLUMNS if target is None else _PAIRED_COLUMNS_WITH_TARGET]
    pair_rows = _find_dependent_pairs(dataset, paired, unit)
    for column in dataset.columns.values():  # the breakdowns retain their value counts
        column.value_counts.index.release_table()
    return Profile(
        columns=tuple(rows),
        target=target_row,
        given=tuple(roles["given"]),
        pairs=tuple(pair_rows),
        rows=dataset.row_count,
        rows_left_out=dataset.rows_left_out,
        unit=unit_name,
        notes=(
            *source.notes,
            *(f"{x.name}: {note}" for x in conditions for note in x.collect_notes()),
        ),
    )
