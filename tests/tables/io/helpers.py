"""Read a table into Python values, to compare it cell by cell with what was written."""

import math
from dataclasses import dataclass, field

from infobits._tables.io.options import ReadOptions
from infobits._tables.io.table import open_table


@dataclass
class ValueCollector:
    fields: list
    columns: dict = field(default_factory=dict)

    @property
    def names(self):
        return [column.name for column in self.fields]

    def add_batch(self, batch):
        for column in self.fields:
            if column.kind == "label":
                values = batch.get_labels(column).decode_labels().to_list()
            else:
                values = [None if math.isnan(x) else x for x in batch.get_numbers(column).tolist()]
            self.columns.setdefault(column.name, []).extend(values)


@dataclass
class Contents:
    columns: dict
    kinds: dict
    notes: str

    @property
    def rows(self):
        return list(zip(*self.columns.values(), strict=True))


def read_contents(source, **options):
    table = open_table(source, ReadOptions(**options))
    (collector,) = table.scan_batches([ValueCollector(list(table.fields.values()))], "Reading")
    notes = [*table.notes, *(note for notes in table.column_notes.values() for note in notes)]
    kinds = {name: column.kind for name, column in table.fields.items()}
    return Contents(collector.columns, kinds, "\n".join(notes))
