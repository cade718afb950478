"""The `drift` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .._render.progress import show_progress
from .._render.text import escape_unprintable
from .streams import publish_output
from .table_options import (
    SOURCE_HELP,
    Encoding,
    Header,
    Html,
    Ignore,
    Json,
    Kinds,
    Quote,
    Scheduler,
    Separator,
    Sheet,
    parse_kinds,
    show_report,
    validate_html_path,
)
lazy from .._tables.drift import baselines, detection


def _make_option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description)


def _parse_bins(arguments: list[str] | None) -> Any:
    """Parse "20", or any number of "age=20" and "age=18,40,65"."""
    if not arguments:
        return None
    if len(arguments) == 1 and arguments[0].isdecimal():
        return int(arguments[0])
    parts = [text.rpartition("=") for text in arguments]
    if not all(name for name, _, _ in parts):
        raise ValueError(
            "--bins takes one count, or COLUMN=COUNT and COLUMN=EDGE,EDGE,… any number of times"
        )
    return {name: int(x) if x.isdecimal() else x.rstrip(",").split(",") for name, _, x in parts}


def _parse_min_effect(arguments: list[str] | None) -> Any:
    """Parse "0.01" for all columns, and any number of "age=0.05"."""
    limits = {}
    for name, _, text in (argument.rpartition("=") for argument in arguments or ()):
        try:
            limits[name or ...] = float(text)
        except ValueError:
            raise ValueError(f"--min-effect takes BITS or COLUMN=BITS; got {text!r}") from None
    return limits.get(..., 0.0) if limits.keys() <= {...} else limits


def drift(
    reference: Annotated[str, typer.Argument(help=f"{SOURCE_HELP} Or a saved baseline.")],
    current: Annotated[str | None, typer.Argument(help="The table to check.")] = None,
    time: Annotated[str | None, _make_option("COLUMN", "Check each window of these dates.")] = None,
    every: Annotated[str | None, _make_option("DURATION", "A window: 1h, 1d, 1w, 1mo, …")] = None,
    by: Annotated[list[str] | None, _make_option("COLUMN", "Check each segment.")] = None,
    groups: Annotated[
        str | None, _make_option("COLUMN", "The customer or device of a row.")
    ] = None,
    weights: Annotated[str | None, _make_option("COLUMN", "Row weights or counts.")] = None,
    target: Annotated[str | None, _make_option("COLUMN", "Rank by importance to this.")] = None,
    bins: Annotated[
        list[str] | None, _make_option("BINS", "A count, COLUMN=COUNT or COLUMN=EDGE,EDGE,…")
    ] = None,
    min_effect: Annotated[
        list[str] | None, _make_option("BITS", "Ignore shifts below BITS, or COLUMN=BITS.")
    ] = None,
    alpha: Annotated[float, _make_option("RATE", "The family-wise false positive rate.")] = 0.05,
    check: Annotated[bool, typer.Option("--check", help="Exit with status 1 on drift.")] = False,
    save_baseline: Annotated[
        Path | None, _make_option("FILE", "Save a summary of the reference.")
    ] = None,
    kinds: Kinds = None,
    ignore: Ignore = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    header: Header = "auto",
    quote: Quote = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
    json: Json = False,
    html: Html = None,
) -> None:
    """Find the columns that changed between two tables."""
    if current is None and (save_baseline is None or check or json or html):
        raise ValueError("give a second table to check, or only --save-baseline FILE")
    if reference == current == "-":
        raise ValueError("only one of the two tables can come from standard input")
    if html and save_baseline and html.resolve() == save_baseline.resolve():
        raise ValueError("--html and --save-baseline name the same file")
    validate_html_path(html)
    options: dict[str, Any] = {
        **{"time": time, "every": every, "by": by, "groups": groups, "weights": weights},
        **{"bins": _parse_bins(bins), "kinds": parse_kinds(kinds), "ignore": ignore or ()},
        **{"encoding": encoding, "separator": separator, "header": header, "quote": quote},
        **{"sheet": sheet, "scheduler": scheduler},
    }
    limits, files = _parse_min_effect(min_effect), {}
    with show_progress("Comparing"):
        source: Any = reference
        if save_baseline is not None:
            baselines.validate_baseline_path(save_baseline)
            source, options["bins"] = baselines.baseline(reference, **options), None
            files[save_baseline] = source.to_json()
        if current is not None:
            report = detection.drift(
                source, current, target=target, min_effect=limits, alpha=alpha, **options
            )
    if current is None:
        notes = [f"{name}: {note}" for name, notes in source.notes.items() for note in notes]
        summary = f"Saved {len(source.columns)} columns of {source.rows:,} rows"
        lines = [summary, *source._summary.notes, *notes]
        publish_output("\n".join(map(escape_unprintable, lines)), files)
        return
    show_report(report, json, html, files)
    if check and (report.drifted or report.joint.drifted):
        raise typer.Exit(1)
