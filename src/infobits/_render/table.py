"""Text tables for terminals and notebooks."""

import html
import io
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from .text import escape_unprintable


@dataclass(frozen=True)
class TextTable:
    """Preformatted cells. Columns are right-aligned, except those whose index is in `text`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text: Collection[int] = (0,)
    below: TextTable | None = None

    def __str__(self) -> str:
        """Render to the terminal's width, or 80 columns. Long cells wrap without truncation."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index, name in enumerate(self.header):
            is_text = index in self.text
            table.add_column(
                Text(escape_unprintable(name)),
                justify="left" if is_text else "right",
                overflow="fold",
                no_wrap=not is_text,
            )
        for row in self.rows:
            table.add_row(*(Text(escape_unprintable(cell)) for cell in row))
        buffer = io.StringIO()
        width = max(shutil.get_terminal_size().columns, 60)
        console = Console(file=buffer, width=width, color_system=None, force_jupyter=False)
        console.print(Text(escape_unprintable(self.title)), "", table, sep="\n")
        if self.notes:
            console.print("", *(Text(escape_unprintable(note)) for note in self.notes), sep="\n")
        text = "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
        return f"{text}\n\n{self.below}" if self.below else text

    def to_html(self, has_caption: bool = True) -> str:
        """Render as an HTML fragment, with the title as its caption if `has_caption`."""

        def render_row(tag: str, cells: Sequence[str]) -> str:
            alignments = ("left" if k in self.text else "right" for k in range(len(cells)))
            parts = (
                f'<{tag} style="text-align:{alignment}">{escape_html(cell)}</{tag}>'
                for alignment, cell in zip(alignments, cells, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        body = "\n".join(render_row("td", row) for row in self.rows)
        notes = "".join(f"<p>{escape_html(note)}</p>" for note in self.notes)
        caption = f"<caption>{escape_html(self.title)}</caption>" if has_caption else ""
        # The classes keep a notebook's MathJax from reading dollar signs as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{caption}'
            f"<thead>{render_row('th', self.header)}</thead>\n"
            f"<tbody>{body}</tbody></table>{notes}</div>"
        ) + (self.below.to_html() if self.below else "")


def escape_html(text: str) -> str:
    """Escape markup and control characters."""
    return html.escape(escape_unprintable(text))


class Tabular:
    """A result that prints as its `table()`, in a terminal and in a notebook."""

    def table(self) -> TextTable:
        """Format the result as it is printed.

        Returns:
            The `title`, `header`, `rows` of text cells and `notes`.

        Examples:
            >>> import infobits as ib
            >>> ib.drift({"x": [1, 2]}, {"x": [1, 2]}).table().header[:2]
            ['column', 'kind']
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()
