"""A bounded sample of rows that depends on neither their order nor their partitioning.

A row is sampled if the hash of its contents is small. Identical rows share a hash, so the same pass
sketches how often each row occurs. If some occur often, a second pass samples them more often.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._core.threads import map_parallel
from ..._kernels.counting.row_hashes import assign_row_priorities, finalize_hashes, hash_column
from ..io.batches import Batch
from ..io.table import Table
from .binning import floor_power_of_two
from .encoders import RowEncoder
from .weights import WEIGHT_STEPS, RowWeights

_MAX_OVERSAMPLING = 4
_MAX_REPEAT_VARIANCE = 0.05
"""The relative increase in variance that repeated rows may cause without a second pass."""


class RowSample(NamedTuple):
    """Sampled rows in a canonical, pseudorandom order."""

    codes: np.ndarray
    """The int32 codes, with a row for each encoder and a column for each sampled row."""
    weights: np.ndarray | None
    """Relative weights that make the sample represent the table, unless they are all equal."""


@dataclass
class PrioritySample:
    """The rows of lowest priority, in that order. Rows of equal priority are merged."""

    capacity: int
    values: np.ndarray
    """An array with a column for each sampled row."""
    max_priority: float = math.inf
    """The priority from which rows are discarded."""
    priorities: np.ndarray = field(default_factory=lambda: np.empty(0))
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))

    def add_rows(self, priorities: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        """Offer rows, each with a priority, a column of `values` and a weight."""
        priorities = np.concatenate([self.priorities, priorities])
        order = np.argsort(priorities)
        starts = np.flatnonzero(np.diff(priorities.take(order), prepend=-1))
        priorities = priorities.take(rows := np.minimum.reduceat(order, starts))
        if len(priorities) > self.capacity:
            self.max_priority = min(self.max_priority, float(priorities[self.capacity]))
        count = priorities.searchsorted(self.max_priority)
        values = np.hstack([self.values, values]) if self.values.size else values
        self.priorities, self.values = priorities[:count], values.take(rows[:count], axis=1)
        self.weights = np.add.reduceat(np.concatenate([self.weights, weights]).take(order), starts)[
            :count
        ]

    def merge_from(self, later: PrioritySample) -> None:
        """Offer the rows of another sample."""
        self.max_priority = min(self.max_priority, later.max_priority)
        self.add_rows(later.priorities, later.values, later.weights)


def _hash_rows(codes: Sequence[np.ndarray]) -> np.ndarray:
    hashes = np.ones(len(codes[0]), np.uint64)
    for column in codes:
        hash_column(column, None, hashes)
    finalize_hashes(hashes)
    return hashes


class _DistinctRowSampler:
    """An accumulator of sampled distinct rows with their counts, and of each hash bucket's count.

    A row's sampling rate is that of its class, times that of its bucket. A relative weight is a
    part of the row, and comes after the codes of `encoders`.
    """

    def __init__(
        self,
        encoders: Sequence[RowEncoder],
        weights: RowWeights | None,
        rates: tuple[np.ndarray, np.ndarray],
        bucket_count: int,
        capacity: int,
    ) -> None:
        self.encoders, self.weights, self.rates = encoders, weights, rates
        self.names = [name for part in (*encoders, weights) if part for name in part.names]
        self.bucket_count = bucket_count
        self.bucket_counts = np.zeros(1)  # resized on first use, so that a blank one pickles small
        code_count = len(encoders) + bool(weights and not weights.are_counts)
        self._pending: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._sample = PrioritySample(capacity, np.empty((code_count, 0), np.int32), 1.0)

    def add_batch(self, batch: Batch) -> None:
        codes = map_parallel(lambda x: x.encode_rows(batch), self.encoders, batch.height)
        counts, priorities = np.ones(len(codes[0])), np.empty(len(codes[0]))
        if self.weights:
            counts = np.ceil(weights := self.weights.read_batch(batch))
            if not self.weights.are_counts:
                codes.append((weights * WEIGHT_STEPS).astype(np.int32))
        if len(self.bucket_counts) < self.bucket_count:
            self.bucket_counts = np.zeros(self.bucket_count)
        hashes = _hash_rows(codes)
        assign_row_priorities(hashes, counts, codes[0], *self.rates, self.bucket_counts, priorities)
        rows = np.flatnonzero(priorities < self._sample.max_priority)
        rows = rows[counts[rows] > 0]
        self._pending.append((priorities[rows], np.array([x[rows] for x in codes]), counts[rows]))
        if sum(len(part[0]) for part in self._pending) > self._sample.capacity // 2:
            self.get_sample()

    def get_sample(self) -> PrioritySample:
        """Return the sample, after adding the pending rows, which costs as much as sorting it."""
        if pending := self._pending:
            self._sample.add_rows(*(np.hstack(parts) for parts in zip(*pending, strict=True)))
            self._pending = []
        return self._sample

    def merge_from(self, later: _DistinctRowSampler) -> None:
        self.bucket_counts = self.bucket_counts + later.bucket_counts
        self._sample.merge_from(later.get_sample())


def sample_rows(
    table: Table,
    encoders: Sequence[RowEncoder],
    class_sizes: np.ndarray,
    max_rows: int,
    weights: RowWeights | None = None,
) -> RowSample:
    """Sample about `max_rows` rows, or take all of a smaller table.

    The first encoder gives the classes, whose row counts are `class_sizes`. Rare classes are
    oversampled. Weights that are counts act as repeated rows.
    """
    row_count, capacity = int(class_sizes.sum()), (_MAX_OVERSAMPLING + 1) * max_rows
    min_class_rows = max_rows / 4 / np.count_nonzero(class_sizes)
    rates = np.maximum(max_rows / row_count, min_class_rows / np.maximum(class_sizes, 1)).clip(0, 1)
    bucket_count = floor_power_of_two(8 * row_count, 1, 1 << 20) if row_count > max_rows else 1
    # Rows of other hashes share a bucket. Oversampling covers the repeats that they conceal.
    boosts = np.array([min(1.0 + row_count // bucket_count, _MAX_OVERSAMPLING)])
    blank = _DistinctRowSampler(encoders, weights, (rates, boosts), bucket_count, capacity)
    (sampler,) = table.scan_batches([blank], "Sampling")
    background = float(np.median(sampler.bucket_counts[: 1 << 12]))
    repeats = (sampler.bucket_counts - (background + 3 * math.sqrt(background))).clip(1)
    if np.square(repeats[repeats > _MAX_OVERSAMPLING]).sum() > _MAX_REPEAT_VARIANCE * row_count:
        boosts = boosts * repeats
        blank = _DistinctRowSampler(encoders, weights, (rates, boosts), 1, capacity)
        (sampler,) = table.scan_batches([blank], "Sampling")
    sample = sampler.get_sample()
    codes, counts = sample.values, sample.weights
    buckets = _hash_rows(list(codes)).view(np.int64) & (len(boosts) - 1)
    first_rates, expected_copies = rates[codes[0]] * boosts[buckets], counts * rates[codes[0]]
    probabilities = np.minimum(first_rates * sample.max_priority, expected_copies).clip(0, 1)
    copies = np.maximum(np.rint(expected_copies), 1).astype(np.int64)
    row_weights = counts / probabilities / copies * (codes[-1] if len(codes) > len(encoders) else 1)
    copies *= sample.priorities * first_rates < probabilities
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(copies)), copies))
    row_weights = row_weights[rows] / row_weights[rows].mean()
    is_weighted = np.ptp(row_weights) > 1e-6
    return RowSample(
        codes[: len(encoders)].take(rows, axis=1), row_weights if is_weighted else None
    )
