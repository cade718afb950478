"""Bins for a label column, and the matching of labels that differ only in how they were stored."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import polars as pl

from ..._core.validation import as_readonly_view
from ..._kernels.counting.hash_table import MISSING, HashTable, build_hash_table, lookup_keys
from ..io.batches import hash_labels
from ..io.parsers import normalize_labels
from ..stats.value_counts import ValueCounts
from .sampled_column import LEVEL_COUNT

_HASH_BIN_COUNT = 4096
_INTEGER_AS_FLOAT = r"^(-?[0-9]+)\.0$"
_LONG_DECIMAL = r"^-?[0-9]+\.[0-9]{6,}$"


def canonicalize_labels(labels: pl.Series, is_text: bool) -> pl.Series:
    """Give one form to labels that are the same number, such as "1" and "1.0".

    If `is_text`, one table is a text file, which preserves neither padding, the case of booleans,
    nor the difference between a missing value and "" or "NA".
    """
    if is_text:
        labels = normalize_labels(labels.str.strip_chars())
        labels = labels.replace(["True", "TRUE", "False", "FALSE"], ["true"] * 2 + ["false"] * 2)
    if not labels.str.contains(".", literal=True).any():
        return labels
    rounded = labels.cast(pl.Float64, strict=False).cast(pl.Float32).cast(pl.String)
    labels = rounded.zip_with(labels.str.contains(_LONG_DECIMAL).fill_null(False), labels)
    return labels.str.replace(_INTEGER_AS_FLOAT, "${1}")


def to_label_series(labels: Sequence[str | None]) -> pl.Series:
    """Convert `labels` to a Series, which has a string dtype even if it is empty."""
    return pl.Series(labels, dtype=pl.String)


@cache
def get_hash_fingerprint() -> int:
    """Identify the label hash function, which may change with the libraries' versions."""
    return int(hash_labels(pl.Series(["a label that probes the hash"]))[0] >> np.uint64(11))


@dataclass(frozen=True, eq=False)
class LabelBins:
    """Bins of the reference's labels, then one of new labels, then one of missing values.

    Attributes:
        labels: The reference's distinct labels. With too many to store, this is None and the
            leading bits of a label's hash are its bin.
        codes: The bin of each label. Labels share bins if there are too many for every cell.
        bin_count: The number of bins, including the last two.
        is_text: Whether either table is a text file.
        keys: The hash of each label, if it is known already.
    """

    labels: Sequence[str] | None
    codes: np.ndarray
    bin_count: int
    is_text: bool = False
    keys: np.ndarray | None = None

    @classmethod
    def from_labels(cls, labels: Sequence[str], is_text: bool = False) -> LabelBins:
        """Give each of `labels` a bin of its own."""
        return cls(labels, np.arange(len(labels)), len(labels) + 2, is_text)

    @classmethod
    def from_hashes(cls, hash_bin_count: int, is_text: bool = False) -> LabelBins:
        """Divide labels among `hash_bin_count` bins by their hashes."""
        return cls(None, np.empty(0, np.intp), hash_bin_count + 2, is_text)

    @property
    def is_exact(self) -> bool:
        """Whether each label has a bin of its own."""
        return self.labels is not None and len(self.labels) == self.bin_count - 2

    def get_keys(self) -> np.ndarray:
        """Return the hash of each label."""
        return hash_labels(to_label_series(self.labels or [])) if self.keys is None else self.keys

    @cached_property
    def _index(self) -> HashTable:
        """The code of the first label that has each hash."""
        keys, firsts = np.unique(np.append(MISSING, self.get_keys()), return_index=True)
        codes = np.append(self.bin_count - 1, self.codes)[firsts]
        return build_hash_table(keys, codes, default=self.bin_count - 2)

    @cached_property
    def _canonical(self) -> LabelBins:
        labels = canonicalize_labels(to_label_series(self.labels or []), self.is_text)
        return replace(self, keys=hash_labels(labels))

    def encode_keys(self, keys: np.ndarray, shift: int = 0) -> np.ndarray:
        """Return the bin of each 63-bit label hash. Without `labels`, it may lack `shift` bits."""
        new_bin = self.bin_count - 2
        if self.labels is None:
            codes = np.empty(len(keys), np.int32)
            np.right_shift(keys, 64 - shift - new_bin.bit_length(), out=codes, casting="unsafe")
            codes[codes >= new_bin] = new_bin + 1
            return codes
        return lookup_keys(as_readonly_view(keys), self._index)[0]

    def _encode_canonical(self, labels: pl.Series) -> np.ndarray:
        return self._canonical.encode_keys(hash_labels(canonicalize_labels(labels, self.is_text)))

    def encode_labels(self, labels: pl.Series, keys: np.ndarray) -> np.ndarray:
        """Return the bin of each of `labels`, whose hashes are `keys`, in any of its forms."""
        codes = self.encode_keys(keys)
        if len(rows := np.flatnonzero(codes == self.bin_count - 2)):
            codes[rows] = self._encode_canonical(labels.gather(rows))
        return codes

    def merge_for_text(self) -> tuple[LabelBins, np.ndarray]:
        """Merge bins that a text file cannot distinguish, and return each old bin's new index."""
        bins, targets = replace(self, is_text=True), np.arange(self.bin_count)
        targets[self.codes] = bins._encode_canonical(to_label_series(self.labels or []))
        return replace(bins, codes=targets[self.codes]), targets

    def format_names(self) -> Sequence[str] | None:
        """Name each bin of known labels, a shared one after the first of its labels."""
        if self.labels is None or self.is_exact:
            return self.labels
        members: list[list[str]] = [[] for _ in range(self.bin_count)]
        for label, code in zip(self.labels, self.codes.tolist(), strict=True):
            members[code].append(label)
        return [
            f"{min(labels)[:12]} +{len(labels) - 1} others" if labels[1:] else "".join(labels)
            for labels in members[:-2]
        ]


def build_label_bins(value_counts: ValueCounts, max_bins: int) -> tuple[LabelBins, np.ndarray]:
    """Build at most `max_bins` bins, a power of two or 0 for no limit.

    Also returns the bin of each key.
    """
    is_text = value_counts.column.parse_format is not None
    if not value_counts.has_labels:
        bins = LabelBins.from_hashes(max_bins or _HASH_BIN_COUNT, is_text)
        return bins, bins.encode_keys(value_counts.keys, value_counts.shift)
    labels = value_counts.labels[:-1].tolist()
    codes, bin_count = np.arange(len(labels)), min(len(labels), max_bins or len(labels)) + 2
    if max_bins and len(labels) > max_bins:
        # Sharing must not depend on the counts, or the reference would differ from any sample.
        ranks = canonicalize_labels(to_label_series(labels), is_text=True).rank("dense")
        codes = (ranks % (max_bins - 1) + 1).fill_null(0).to_numpy().astype(np.intp)
    bins = LabelBins(labels, codes, bin_count, is_text, value_counts.keys[:-1])
    return bins, np.append(codes, bin_count - 1)


def make_level_bins(labels: Sequence[str], keys: np.ndarray | None = None) -> LabelBins:
    """Make a level for each of a few `labels`, one for all others, and one for missing values."""
    return LabelBins(labels, np.arange(len(labels)), LEVEL_COUNT + 1, keys=keys)


def build_level_bins(value_counts: ValueCounts) -> LabelBins:
    """Give a level to the most frequent labels that occur more than once. Ties go by their text."""
    counts = value_counts.counts[:-1]
    if not value_counts.has_labels or not len(counts):
        return make_level_bins([], value_counts.keys[:0])
    frequent = np.flatnonzero(counts >= max(np.sort(counts)[-LEVEL_COUNT:][0], 2))
    labels = value_counts.labels[frequent]
    ranked = zip((-counts[frequent]).tolist(), labels, frequent.tolist(), strict=True)
    indices = [index for *_, index in heapq.nsmallest(LEVEL_COUNT - 1, ranked)]
    return make_level_bins(value_counts.labels[indices].tolist(), value_counts.keys[indices])
