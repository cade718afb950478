"""Encoders, which give each row of a batch an integer code."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from ..._core.validation import as_readonly_view
from ..._estimation.discrete.clustered import MAX_CLUSTERS
from ..._kernels.counting.hash_table import build_hash_table, lookup_keys
from ..._kernels.counting.pairs import map_codes
from ..io.batches import Batch
from .binning import group_values
from .value_counts import KeyIndex


class RowEncoder(Hashable, Protocol):
    """A way to give each row a code below `size`."""

    @property
    def size(self) -> int:
        """The number of possible codes."""

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""

    def encode_rows(self, batch: Batch) -> np.ndarray:
        """Return the code of each row of `batch`."""


def encode_shared_rows(encoder: RowEncoder, batch: Batch) -> np.ndarray:
    """Return the codes of an encoder that many accumulators use, and cache them in `batch`."""
    return batch.compute_once(encoder, lambda: encoder.encode_rows(batch))


@dataclass(eq=False)
class Bins:
    """Some bins of a column: how rows are assigned to them, and how many rows each holds.

    The last bin is that of missing values. All bins of a column share one lookup of its keys.
    """

    index: KeyIndex
    key_bins: np.ndarray
    """The bin of each key of `index`."""
    sizes: np.ndarray
    masses: np.ndarray
    """The total relative weight of each bin, or else `sizes`."""
    ordered: bool
    exact: bool
    """Whether each bin holds a single value."""
    is_merged: bool = False

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.sizes)

    @property
    def count(self) -> int:
        """The number of bins, without that of missing values."""
        return len(self.sizes) - 1

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [self.index.column.name]

    def encode_rows(self, batch: Batch) -> np.ndarray:
        """Return the bin of each row."""
        index = self.index
        codes = batch.compute_once(index, lambda: index.encode_words(*batch.get_keys(index.column)))
        return map_codes(codes, self.key_bins) if self.is_merged else codes

    def compute_groups(self, max_bins: int) -> np.ndarray:
        """Return each bin's index among at most `max_bins` bins and that of missing values."""
        return group_values(self.sizes, max_bins, self.ordered)

    def merge_bins(self, groups: np.ndarray) -> Bins:
        """Map the bins to `groups`."""
        sizes = np.bincount(groups, self.sizes).astype(np.int64)
        masses = sizes if self.masses is self.sizes else np.bincount(groups, self.masses)
        key_bins = groups[self.key_bins] if self.is_merged else groups
        return Bins(self.index, key_bins, sizes, masses, self.ordered, exact=False, is_merged=True)

    def coarsen_to(self, max_bins: int) -> Bins:
        """Merge quantile neighbors, or the rarest labels, into at most `max_bins` bins."""
        return self if self.count <= max_bins else self.merge_bins(self.compute_groups(max_bins))

    def coarsen_numbers(self, max_bins: int) -> Bins:
        """Merge numbers into at most `max_bins` bins, and leave labels as they are."""
        return self.coarsen_to(max_bins) if self.ordered else self

    def compute_entropy(self) -> float:
        """Return the entropy of the observed bins, in nats."""
        return float(np.add.reduce(special.entr(self.masses / np.add.reduce(self.masses))))


def combine_row_codes(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the flat index of each pair of codes in an array of this `shape`."""
    dtype = np.int32 if shape[0] * shape[1] < 2**31 else np.int64
    return first * dtype(shape[1]) + second


@dataclass(eq=False)
class JointEncoder:
    """Two encoders as one. `retained_codes`, if given, lists the sorted joint codes that occur."""

    first: RowEncoder
    second: RowEncoder
    retained_codes: np.ndarray | None = None

    @property
    def size(self) -> int:
        """The number of possible codes."""
        if self.retained_codes is None:
            return self.first.size * self.second.size
        return len(self.retained_codes)

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return [*self.first.names, *self.second.names]

    def encode_rows(self, batch: Batch) -> np.ndarray:
        """Return the joint code of each row."""
        shape = self.first.size, self.second.size
        first, second = self.first.encode_rows(batch), self.second.encode_rows(batch)
        codes = combine_row_codes(first, second, shape)
        if self.retained_codes is None:
            return codes
        table = build_hash_table(self.retained_codes.astype(np.uint64), np.arange(self.size))
        ranks, _ = lookup_keys(as_readonly_view(codes.astype(np.uint64)), table)
        return ranks.clip(0)  # a row of zero weight may have any code


@dataclass(eq=False)
class BlockEncoder:
    """Clusters made of blocks of about `block_length` consecutive rows."""

    anchor: RowEncoder
    """Any encoder. Its codes decide at which cluster a batch begins, so that batches spread."""
    block_length: float
    size: int = MAX_CLUSTERS

    @property
    def names(self) -> Sequence[str]:
        """The columns that it reads."""
        return self.anchor.names

    def encode_rows(self, batch: Batch) -> np.ndarray:
        """Return the cluster of each row."""
        codes = self.anchor.encode_rows(batch)
        block_count = max(round(len(codes) / self.block_length), 1)
        offset = int(codes[:1024] @ np.arange(1, min(len(codes), 1024) + 1)) % 1021
        clusters = ((np.arange(block_count) + offset) % self.size).astype(np.int32)
        return np.repeat(clusters, np.diff(np.arange(block_count + 1) * len(codes) // block_count))
