"""The command that compares two models."""

from pathlib import Path
from typing import Annotated

import typer

from .._render.text import to_strict_json
lazy from .. import logits

_SOURCE = "a .npy or safetensors file, or a directory or pattern of shards"


def compare(
    reference: Annotated[Path, typer.Argument(help=f"The reference model's logits: {_SOURCE}.")],
    candidate: Annotated[Path, typer.Argument(help="The other model's, for the same tokens.")],
    targets: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The target token of each row of logits, or -100."),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="1 to include a token, or 0. By default, a stored attention_mask."
        ),
    ] = None,
    shift: Annotated[
        bool | None,
        typer.Option(
            "--shift/--no-shift",
            help="Whether each row predicts the next position's target, as with input_ids.",
            show_default=False,
        ),
    ] = None,
    vocab_size: Annotated[
        int | None, typer.Option(metavar="N", help="Compare only the first N classes.")
    ] = None,
    sequence_length: Annotated[
        int | None, typer.Option(metavar="N", help="Treat each run of N tokens as a sequence.")
    ] = None,
    worst: Annotated[int, typer.Option(metavar="N", help="List the N worst tokens.")] = 10,
    nats: Annotated[bool, typer.Option("--nats", help="Use nats, as llama.cpp does.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Compare two models' logits: KL, perplexity and top token."""
    report = logits.compare(
        reference,
        candidate,
        targets,
        mask=mask,
        shift=shift,
        vocab_size=vocab_size,
        sequence_length=sequence_length,
        base="e" if nats else 2,
        worst=worst,
        progress=True,
    )
    print(to_strict_json(report.to_dict()) if as_json else report)
