"""The batches of one scan, retained so that later scans need not read the source again."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

from .batches import Batch, Field

_MAX_MEMORY_BYTES = 1 << 28
_MAX_SCRATCH_CELLS = 1 << 23  # up to here, a batch also retains what accumulators compute from it


@dataclass
class BatchCache:
    """Consecutive batches: the first in memory, and any others in a temporary file.

    Attributes:
        allows_spilling: Whether the source is slower to read than the temporary file.
        batches: The batches in memory.
        offsets: For each batch in the file, the position of each column.
        parsed_formats: For each column whose text was discarded, the formats that remain.
        fraction: The fraction of the source that was appended, or 0 if that is unknown.
        byte_count: The size of what was appended.
        cell_count: The number of cells that were appended.
    """

    allows_spilling: bool = False
    batches: list[Batch] = field(default_factory=list)
    offsets: list[dict[str, int]] = field(default_factory=list)
    parsed_formats: dict[str, set[str]] = field(default_factory=dict)
    fraction: float = 0.0
    byte_count: int = 0
    cell_count: int = 0
    _file: IO[bytes] | None = None

    def append_batch(self, batch: Batch, fraction: float) -> bool:
        """Retain the next batch, which is `fraction` of the source, or return False if full."""
        for name in batch.discard_parsed_text():
            formats = set(batch.get_parsed_formats(name))
            self.parsed_formats[name] = self.parsed_formats.get(name, formats) & formats
        self.fraction += fraction
        self.byte_count += batch.estimate_size()
        self.cell_count += batch.height * len(batch.columns)
        # The limit is lower at first, so that a table that cannot fit does not fill the memory.
        if not self._file and self.byte_count <= _MAX_MEMORY_BYTES * min(self.fraction * 2 or 1, 1):
            self.batches.append(self._limit_scratch(batch))
            return True
        try:
            return self.allows_spilling and self._spill_batch(batch)
        except OSError:
            return False

    def _limit_scratch(self, batch: Batch) -> Batch:
        return batch if self.cell_count <= _MAX_SCRATCH_CELLS else batch.copy_parsed()

    def _spill_batch(self, batch: Batch) -> bool:
        """Write a batch, and return whether the file takes at most half of the free space."""
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self.offsets.append({})
        for name, column in batch.columns.items():
            self.offsets[-1][name] = self._file.tell()
            pickle.dump((column, batch.get_parsed_formats(name)), self._file)
        return self._file.tell() <= shutil.disk_usage(tempfile.gettempdir()).free

    def can_read(self, column: Field) -> bool:
        """Return whether the column's text, or else its values in this format, are retained."""
        return column.parse_format in self.parsed_formats.get(column.name, [column.parse_format])

    def iter_batches(self, names: Sequence[str]) -> Iterator[tuple[Batch, float]]:
        """Yield batches with at least the named columns, and the fraction that each one is."""
        fraction = 1 / max(len(self.batches) + len(self.offsets), 1)
        yield from ((self._limit_scratch(batch), fraction) for batch in self.batches)
        for offsets in self.offsets:
            assert self._file is not None
            batch = Batch({})
            for name in names:
                self._file.seek(offsets[name])
                batch.columns[name], parsed = pickle.load(self._file)  # written by this object
                batch.get_parsed_formats(name).update(parsed)
            yield batch, fraction
