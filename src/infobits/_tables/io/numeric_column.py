"""Read one numeric column of a table into memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .batches import Batch, Field
from .dataframes import EMPTY, NUMBER
from .options import ReadOptions
from .table import open_table


@dataclass
class _NumberCollector:
    column: Field
    parts: list[np.ndarray] = field(default_factory=list)

    @property
    def names(self) -> Sequence[str]:
        return [self.column.name]

    def add_batch(self, batch: Batch) -> None:
        self.parts.append(batch.get_numbers(self.column))

    def merge_from(self, later: _NumberCollector) -> None:
        self.parts += later.parts


def read_numeric_column(
    source: Any, name: str, options: ReadOptions
) -> tuple[np.ndarray, list[str]]:
    """Return a column as float64 with NaN for missing cells, and the notes on reading the table.

    Raises:
        ValueError: The column is not numeric, or its numbers are ambiguous.
    """
    table = open_table(source, options)
    column = table.fields[table.find_column(name, "column")]
    subject = f"column {column.name!r} of {table.title}"
    for ambiguity in table.ambiguities.get(column.name, ()):
        if ambiguity.affects_numbers and column.name not in table.requested_kinds:
            raise ValueError(f"{subject}: {ambiguity.cause}")
    if column.kind != NUMBER:
        content = "no values" if column.kind == EMPTY else f"{column.kind}s, not numbers"
        raise ValueError(f"{subject} holds {content}")
    (collector,) = table.scan_batches([_NumberCollector(column)], "Reading")
    notes = [*table.notes, *table.column_notes.get(column.name, ())]
    return np.concatenate([np.empty(0), *collector.parts]), notes
