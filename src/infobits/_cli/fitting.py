"""The `fit` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from .._core.extras import import_optional
from .._render.progress import show_progress
from .._render.text import escape_unprintable
from .table_options import Encoding, File, Header, Json, Quote, Separator, Sheet, show_report
lazy from .._distributions import fitting
lazy from .._render.figures import format_plot_label
lazy from .._tables.io.numeric_column import read_numeric_column
lazy from .._tables.io.options import ReadOptions


def fit(
    file: File,
    column: Annotated[str, typer.Option(help="The numeric column to fit.")],
    families: Annotated[
        str | None, typer.Option(help="Names from scipy.stats, separated by commas.")
    ] = None,
    resolution: Annotated[
        float | None,
        typer.Option(help="The step to which values were rounded, or 0. Inferred by default."),
    ] = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    header: Header = "auto",
    quote: Quote = None,
    sheet: Sheet = None,
    plot: Annotated[
        Path | None, typer.Option(help="Save the best fits over the data: PNG, SVG or PDF.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit distributions to a column, and rank them in bits per sample."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must name a .png, .svg or .pdf file, not {plot}")
    figures = plot and import_optional("matplotlib.figure", "plot")
    options = ReadOptions(
        encoding=encoding, separator=separator, header=header, quote=quote, sheet=sheet
    )
    with show_progress("Loading"):
        values, notes = read_numeric_column(file, column, options)
    names = None if families is None else families.replace(",", " ").split()
    report = fitting.fit(values, names, resolution=resolution, progress=True)
    for note in notes:
        print(escape_unprintable(note), file=sys.stderr)
    show_report(report, as_json, None)
    if figures:
        figure = figures.Figure((7, 4), layout="constrained")
        report.plot(ax=figure.subplots()).set_xlabel(format_plot_label(column, 60))
        figure.savefig(plot, dpi=150)
