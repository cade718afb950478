"""The `compress` and `decompress` commands."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any

import typer
lazy import numpy as np

from .._render.progress import show_progress
from .streams import STANDARD_STREAM, open_input, open_output
lazy from .._measures.entropies import entropy
lazy from ..coding._compression import compress_stream, decompress_stream

_SUFFIX = ".ib"

_Source = Annotated[
    str, typer.Argument(metavar="FILE", help="The file to read, or - for standard input.")
]
_Force = Annotated[
    bool, typer.Option("--force", "-f", help="Replace the output, or write to a terminal.")
]
_Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing but errors.")]


def _make_output_option(default: str) -> Any:
    text = f"The file to write, or - for standard output. By default, {default}."
    return typer.Option("--output", "-o", metavar="FILE", help=text)


def _convert_file(
    verb: str,
    paths: tuple[str, str],
    force: bool,
    quiet: bool,
    convert: Callable[[Callable[[int], bytes]], Iterable[Any]],
) -> int:
    """Write the chunks that `convert` yields from the input, and return their total size."""
    with (
        open_input(paths[0]) as (source, status),
        open_output(paths[1], status, force) as write,
        show_progress(verb, status.st_size or None, not quiet) as advance,
    ):

        def read_bytes(size: int) -> bytes:
            chunk = source.read(size)
            advance(len(chunk))
            return chunk

        return sum(map(write, convert(read_bytes)))


def _format_report(counts: Any, size: int) -> str:
    total = int(counts.sum())
    if not total:
        return f"The input is empty; the output is a header of {size} bytes."
    ideal = float(entropy(counts, normalize=True)) * total / 8
    rows = {"input": total, "entropy": ideal, "output": size, "gap": size - ideal}
    width = len(f"{max(total, size):,}") + 1
    lines = [
        f"{name:8}{amount:{width},.0f} bytes {8 * amount / total:8.4f} bits per byte"
        for name, amount in rows.items()
    ]
    if size < ideal:
        lines.append("The gap is negative because each block has its own model.")
    return "\n".join(lines)


def compress(
    file: _Source = STANDARD_STREAM,
    output: Annotated[str | None, _make_output_option(f"FILE{_SUFFIX}")] = None,
    method: Annotated[
        str, typer.Option(metavar="ans|huffman", help="ANS is smaller; Huffman encodes faster.")
    ] = "ans",
    force: _Force = False,
    quiet: _Quiet = False,
) -> None:
    """Compress a file to the entropy of its bytes.

    The codes model single bytes, so zstd does better on text. The input is never deleted.
    """
    if output is None:
        output = STANDARD_STREAM if file == STANDARD_STREAM else file + _SUFFIX
    counts = np.zeros(256, np.int64)
    convert = partial(compress_stream, method=method, byte_counts=counts)
    size = _convert_file("Compressing", (file, output), force, quiet, convert)
    if not quiet:
        print(_format_report(counts, size), file=sys.stderr)


def decompress(
    file: _Source = STANDARD_STREAM,
    output: Annotated[str | None, _make_output_option(f"FILE without {_SUFFIX}")] = None,
    max_size: Annotated[
        int | None, typer.Option(metavar="BYTES", min=0, help="Reject data that expands to more.")
    ] = None,
    force: _Force = False,
    quiet: _Quiet = False,
) -> None:
    """Restore a compressed file. A compressed array is written as a .npy file."""
    if output is None:
        if file != STANDARD_STREAM and not file.endswith(_SUFFIX):
            raise ValueError(f"{file} does not end in {_SUFFIX}; name the output with --output")
        output = file.removesuffix(_SUFFIX)
        if output == STANDARD_STREAM != file:  # the file "-.ib" does not go to standard output
            output = f"./{output}"
    convert = partial(decompress_stream, max_size=max_size)
    _convert_file("Decompressing", (file, output), force, quiet, convert)
