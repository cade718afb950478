"""Scan a table on a Dask cluster. Rows stay on the workers, and accumulators merge in a tree."""

import pickle
from collections.abc import Sequence
from typing import Any

from ..._core.extras import import_optional
from .batches import Accumulator, Batch, Field
from .dataframes import extract_columns
from .files import File

_FAN_IN = 8

type ScanResult = tuple[list[Accumulator], list[tuple[str, Sequence[str]]]]
"""Accumulators, and the title and scan notes of each file that has any."""


def _scan_partition(
    partition: Any, initial_state: bytes, names: Sequence[str], required_field: Field | None
) -> ScanResult:
    accumulators: list[Accumulator] = pickle.loads(initial_state)  # sent by this same client
    if isinstance(partition, File):
        chunks: Any = (columns for columns, _ in partition.iter_chunks(names))
    else:
        chunks = [extract_columns(partition, objects_are_labels=True)]
    for columns in chunks:
        batch = Batch(columns, required_field)
        for accumulator in accumulators if batch.height else ():
            accumulator.add_batch(batch)
    has_notes = isinstance(partition, File) and partition.scan_notes
    return accumulators, [(partition.title, partition.scan_notes)] if has_notes else []


def _merge_results(initial_state: bytes, *results: ScanResult) -> ScanResult:
    # The inputs must stay unchanged: Dask may run a task again after losing a worker.
    merged: list[Accumulator] = pickle.loads(initial_state)
    for accumulators, _ in results:
        for accumulator, later in zip(merged, accumulators, strict=True):
            accumulator.merge_from(later)
    return merged, [entry for _, notes in results for entry in notes]


def scan_on_cluster(
    source: Any,
    accumulators: Sequence[Accumulator],
    names: Sequence[str],
    required_field: Field | None,
    scheduler: Any,
) -> ScanResult:
    """Scan a list of files or a Dask frame on `scheduler`, or on Dask's current scheduler."""
    delayed = import_optional("dask", "dask").delayed
    if isinstance(source, list):
        partitions = [
            delayed(x, traverse=False) for file in source for x in file.split_into_tasks()
        ]
    else:
        partitions = source[[key for key in source.columns if str(key) in names]].to_delayed()
    initial_state = delayed(pickle.dumps(list(accumulators)))
    arguments = initial_state, names, delayed(required_field, traverse=False)
    level = [delayed(_scan_partition)(partition, *arguments) for partition in partitions]
    while len(level) != 1:
        groups = [level[k : k + _FAN_IN] for k in range(0, max(len(level), 1), _FAN_IN)]
        level = [delayed(_merge_results)(initial_state, *group) for group in groups]
    if not isinstance(scheduler, str):
        return level[0].compute(scheduler=scheduler)
    with import_optional("distributed", "dask").Client(scheduler, set_as_default=False) as client:
        return level[0].compute(scheduler=client)
