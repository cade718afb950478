"""Score all pairs of many columns coarsely, to find the few that are worth estimating."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..._core.threads import map_parallel
from ..._kernels.counting.bitsets import score_pairs
from ..._kernels.counting.pairs import map_codes
from .encoders import Bins

MAX_SCREENED_COLUMNS = 500
"""The most columns whose pairs are searched, since the work grows with their square."""


def coarsen_codes(
    bins: Bins, codes: np.ndarray, max_numbers: int, max_labels: int
) -> tuple[np.ndarray, int]:
    """Map `codes` of `bins` to few groups; return those as uint16, and the number of groups.

    Numbers with at most `max_labels` values may be labels, and are grouped no further.
    """
    is_continuous = bins.ordered and bins.count > max_labels
    groups = bins.compute_groups(max_numbers if is_continuous else max_labels)
    return map_codes(codes, groups).astype(np.uint16), int(groups[-1]) + 1


def find_top_pairs(
    all_bins: Sequence[Bins],
    all_codes: Sequence[np.ndarray],
    classes: np.ndarray | None,
    count: int,
) -> list[tuple[int, int]]:
    """Return the pairs of columns that share the most information in a sample of rows.

    With `classes`, return those that say the most about the classes beyond what each says alone.
    """
    row_count = len(all_codes[0])
    classes = np.zeros(row_count, np.int64) if classes is None else classes
    # The rows of each class fill whole words, padded with the index of a row that is in no bin.
    parts = [np.flatnonzero(classes == k) for k in range(classes.max() + 1)]
    parts = [np.append(rows, np.full(-len(rows) % 64, row_count)) for rows in parts]
    rows, class_starts = np.concatenate(parts), np.cumsum([0, *map(len, parts)]) // 64
    bit_sets = []
    for bins, codes in zip(all_bins, all_codes, strict=True):
        groups, size = coarsen_codes(bins, codes, 4, 8)
        used = np.arange(size - (not bins.sizes[-1]), dtype=np.uint16)  # without an empty last one
        bit_sets.append(np.packbits(np.append(groups, np.uint16(size))[rows] == used[:, None], 1))
    bits, bin_starts = np.vstack(bit_sets).view(np.uint64), np.cumsum([0, *map(len, bit_sets)])
    counts = np.arange(row_count + 1)
    count_terms = special.xlogy(counts, counts) - (counts > 0) / 2  # Miller and Madow's correction
    scores = np.zeros((len(all_bins), len(all_bins)))

    def score_column(first: int) -> None:
        score_pairs(bits, bin_starts, class_starts, count_terms, first, scores[first])

    map_parallel(score_column, range(len(all_bins)), bits.size)
    i, j = np.triu_indices(len(scores), 1)
    losses = scores[i, i] + scores[j, j] - scores[i, j]
    best = np.flatnonzero(losses <= np.partition(losses, min(count, len(losses)) - 1)[:count].max())
    return [(int(i[k]), int(j[k])) for k in best[np.argsort(losses[best], kind="stable")[:count]]]
