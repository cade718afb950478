"""Selection criteria that compare a column with one earlier pick at a time."""

import itertools
import math
from collections.abc import Callable, Iterator

from ..stats.accumulators import TableSpec, count_tables
from ..stats.columns import ColumnStats
from ..stats.conditional import find_determining_columns
from ..stats.dataset import Dataset
from ..stats.encoders import JointEncoder, RowEncoder
from ..stats.marginals import Marginal, Target

PAIRWISE_CRITERIA: dict[str, Callable[[float, list[float], int], float]] = {
    "mrmr": lambda alone, shared, count: alone - sum(shared) / count,
    "jmi": lambda _, added, count: sum(added) if len(added) == count else math.inf,
    "cmim": lambda _, added, count: min(added, default=math.inf),
}
"""Of a column's own information, what it shares with or adds to each pick, and the pick count.

Given the values of only the first picks, each returns an upper bound.
"""

_LEADING_CANDIDATES = 16


def iterate_pairwise_order(
    dataset: Dataset, target: Target, candidates: dict[ColumnStats, Marginal], method: str
) -> Iterator[ColumnStats]:
    """Yield `candidates` in the order of selection, without those that are functions of a pick."""
    y = target.bins if target.is_categorical else target.bins.coarsen_numbers(16)
    encoders = {x: marginal.bins.coarsen_numbers(16) for x, marginal in candidates.items()}
    scores: dict[ColumnStats, list[float]] = {column: [] for column in candidates}
    picks: list[ColumnStats] = []
    conditions: list[tuple[RowEncoder, int]] = []

    def compute_key(column: ColumnStats) -> tuple[float, float]:
        alone = candidates[column].score.value
        return PAIRWISE_CRITERIA[method](alone, scores[column], len(picks)) if picks else 0, alone

    def update_leaders(max_count: int | None) -> None:
        """Complete the scores whose upper bounds exceed the best complete score."""
        ranking = sorted(scores, key=compute_key, reverse=True)[:max_count]
        leaders = itertools.takewhile(lambda x: len(scores[x]) < len(picks), ranking)
        missing = [(x, *condition) for x in leaders for condition in conditions[len(scores[x]) :]]
        specs = [TableSpec(encoders[x], zy, dataset.get_design(x), n) for x, zy, n in missing]
        tables = count_tables(dataset.table, specs, "Selecting")
        for (column, *_), table in zip(missing, tables, strict=True):
            scores[column].append(table.information)

    while scores:
        update_leaders(_LEADING_CANDIDATES)
        update_leaders(None)
        del scores[best := max(scores, key=compute_key)]
        if not find_determining_columns(dataset, [best], picks):
            z = best.finest_bins.coarsen_numbers(16 if method == "mrmr" else 8)
            conditions.append((z, 1) if method == "mrmr" else (JointEncoder(z, y), z.size))
            picks.append(best)
            yield best
