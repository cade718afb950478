"""A self-contained HTML page of tables and charts, with no script and no network request."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .charts import Chart
from .table import TextTable, escape_html

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 60rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.35rem }
img { display: block; max-width: 100%; margin: 1.5rem 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding: 1rem 0 .4rem }
div { overflow-x: auto }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #ddd; overflow-wrap: break-word }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; color: #444 }
dt { font-weight: 600 }
dd { margin: 0 }
p { margin: .4rem 0 }
</style>
"""


def _render_image(chart: Chart) -> str:
    figure, buffer = Figure(figsize=chart.size, layout="constrained"), io.BytesIO()
    # Text stays text in the SVG, so the browser's fonts draw what Matplotlib's lack.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "infobits", "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # very wide labels
        chart.draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    data = base64.b64encode(buffer.getvalue()).decode()
    title = escape_html(chart.title)
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{data}">'


def render_page(
    tables: Sequence[TextTable], charts: Sequence[Chart], settings: Mapping[str, str]
) -> str:
    """Lay out the first table's title, `settings`, the first chart, the tables and other charts."""
    title, images = escape_html(tables[0].title), [*map(_render_image, charts)]
    entries = "".join(
        f"<dt>{name}</dt><dd>{escape_html(text)}</dd>" for name, text in settings.items()
    )
    parts = [
        f"<title>{title}</title></head><body><h1>{title}</h1>",
        f"<dl>{entries}</dl>" if entries else "",
        *images[:1],
        *(table.to_html(has_caption=index > 0) for index, table in enumerate(tables)),
        *images[1:],
    ]
    return _HEAD + "\n".join(parts) + "\n</body></html>\n"
