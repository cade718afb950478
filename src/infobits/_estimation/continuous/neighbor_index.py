"""Neighbor searches in the maximum norm, within strata of equal labels."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.factorize import Codes, combine_codes
from ..._core.threads import map_parallel
from ..._kernels.neighbors import kd_tree, sorted_column
from ..._kernels.neighbors.kd_tree import RIGHT, START, STOP
from ..._kernels.neighbors.search import LEAF_SIZE, SearchSpec, get_search_kernel

_BLOCK_SIZE = 4096  # rows in one task of a thread


class SortedColumn(NamedTuple):
    """A continuous column, the row indices that sort it, and its sorted values."""

    values: np.ndarray
    order: np.ndarray
    sorted_values: np.ndarray


def sort_column(values: np.ndarray) -> SortedColumn:
    order = np.argsort(values)
    return SortedColumn(values, order.astype(np.uint32), values[order])


class KDTree(NamedTuple):
    rows: np.ndarray
    points: np.ndarray
    nodes: np.ndarray
    boxes: np.ndarray
    roots: np.ndarray
    leaves: np.ndarray


class NeighborIndex:
    """The rows as points on `axes`. Rows whose `labels` differ are never neighbors.

    With `groups`, neither are rows of one group or, if `window` is positive, within that many rows.
    """

    def __init__(
        self,
        axes: Sequence[SortedColumn],
        labels: Codes | None,
        n: int,
        groups: Codes | None = None,
        window: int = 0,
    ) -> None:
        self.axes, self.labels, self.n, self.groups, self.window = axes, labels, n, groups, window
        self.strata = np.ascontiguousarray(labels.values, np.intp) if labels else None
        self.sizes = labels.count_occurrences() if labels else np.array([n])
        self.ends = np.zeros(len(self.sizes) + 1, np.int64)
        np.add.accumulate(self.sizes, out=self.ends[1:])

    def group_by_stratum(self, order: np.ndarray) -> np.ndarray:
        """Sort the row indices `order` by stratum, stably."""
        if self.strata is None:
            return order
        out = np.empty_like(order)
        kd_tree.group_rows(order, self.strata, self.ends.copy(), out)
        return out

    @cached_property
    def _sorted_axis(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of the only axis, sorted within each stratum, and their rows."""
        (axis,) = self.axes
        order = self.group_by_stratum(axis.order)
        return axis.sorted_values if self.strata is None else axis.values.take(order), order

    @cached_property
    def tree(self) -> KDTree:
        """A tree for each stratum. Every leaf but its last holds `LEAF_SIZE` rows."""
        spans = np.maximum((self.sizes + (LEAF_SIZE - 1)) // LEAF_SIZE * 2 - 1, 0)
        roots = spans.cumsum() - spans
        total, width, present = int(roots[-1] + spans[-1]), len(self.axes), self.sizes > 0
        nodes, boxes = np.zeros((total, 4), np.int64), np.empty((total, 2 * width))
        nodes[roots[present], START] = self.ends[:-1][present]
        nodes[roots[present], STOP] = self.ends[1:][present]
        columns = np.array([axis.values for axis in self.axes])
        orders = np.array([self.group_by_stratum(axis.order) for axis in self.axes])
        points = np.zeros((width, self.n + LEAF_SIZE))
        arrays, buffer = (columns, orders, nodes, boxes, points), np.empty(self.n, np.uint32)

        def split_node_range(part: tuple[int, int]) -> None:
            sides = np.empty(self.n, np.uint8)
            kd_tree.split_nodes(*part, LEAF_SIZE, *arrays, sides, buffer)

        if self.strata is None and self.n > 4 * _BLOCK_SIZE:
            split_node_range((0, 1))
            map_parallel(split_node_range, [(1, right := int(nodes[0, RIGHT])), (right, total)])
        else:
            split_node_range((0, total))
        return KDTree(
            orders[0].astype(np.intp), points, nodes, boxes, roots, nodes[nodes[:, RIGHT] == 0]
        )

    def _run_search(
        self, kind: str, slots: Iterable[int], radii: np.ndarray | None, reference: NeighborIndex
    ) -> np.ndarray:
        tree, target = self.tree, reference.tree
        leaves = tree.leaves
        if self.strata is not None:
            leaves = leaves.copy()
            leaves[:, 2] = target.roots[self.strata[tree.rows[leaves[:, START]]]]
        limits = np.zeros(
            (1 if radii is None or radii.ndim == 1 else len(radii), self.n + LEAF_SIZE)
        )
        limits[:, : self.n] = np.inf if radii is None else radii.take(tree.rows, axis=-1)
        # A count includes whole nodes, so the excluded rows are subtracted from it afterwards.
        groups = self.groups if reference is self and kind in ("nearest", "extents") else None
        queries, points = tree.points, target.points
        if groups:
            keys = tree.rows / (self.window + 0.5) if self.window else groups.values[tree.rows]
            queries = points = np.vstack([points, np.pad(keys, (0, LEAF_SIZE))])
        spec = SearchSpec(kind, len(self.axes), tuple(slots), bool(groups))
        search, results = get_search_kernel(spec), np.empty((len(spec.slots), self.n))
        arguments = (queries, limits, target.nodes, target.boxes, points, results)
        step = max(_BLOCK_SIZE // LEAF_SIZE // len(self.axes) ** 2, 16)
        starts = range(0, len(leaves), step)
        map_parallel(lambda i: search((leaves[i : i + step], *arguments)), starts)
        out = np.empty_like(results)
        for by_row, by_position in zip(out, results, strict=True):
            by_row[tree.rows] = by_position
        return out

    def find_neighbor_distances(
        self, ks: Sequence[int], reference: NeighborIndex | None = None
    ) -> np.ndarray:
        """Return each row's distance to its k-th neighbor, or to the last in a small stratum.

        The result has a row for each k. Neighbors come from `reference` if that is given, and it
        must contain every stratum of this index.
        """
        excludes_itself = bool(reference or self.groups)
        if len(self.axes) == 1 and not excludes_itself:
            (values, order), distances = self._sorted_axis, np.empty(self.n)
            out = np.empty((len(ks), self.n))
            for k, by_row in zip(ks, out, strict=True):
                sorted_column.fill_sorted_distances(values, self.ends, k, distances)
                by_row[order] = distances
            return out
        slots = (k - excludes_itself for k in ks)
        return self._run_search("nearest", slots, None, reference or self)

    def find_extents(self, radii: np.ndarray) -> np.ndarray:
        """Return, for each axis and row, the largest offset of a point within the row's radius."""
        return self._run_search("extents", range(len(self.axes)), radii, self)

    def _count_points(self, radii: np.ndarray) -> np.ndarray:
        if not self.axes:
            return self.sizes if self.strata is None else self.sizes[self.strata]
        if len(self.axes) > 1:
            results = self._run_search("count" if radii.ndim == 1 else "box", [0], radii, self)
            return np.maximum(results[0].astype(np.intp), 1)
        return sorted_column.count_sorted_neighbors(*self._sorted_axis, self.ends, radii)

    def count_neighbors(self, radii: np.ndarray) -> np.ndarray:
        """Count the neighbors strictly within each row's radius, and the row itself.

        A two-dimensional `radii` holds a radius for each axis. An index without axes or labels may
        return one count for all rows.
        """
        if not self.groups:
            return self._count_points(radii)
        if self.window:
            excluded, columns = np.zeros(self.n, np.intp), np.empty((2, len(self.axes), self.n))
            columns[0], columns[1] = np.reshape([a.values for a in self.axes], (-1, self.n)), radii
            strata = np.zeros(self.n, np.intp) if self.strata is None else self.strata
            scratch = np.empty(512, np.int64)
            kd_tree.count_window_neighbors(
                columns[0], strata, columns[1], self.window, excluded, scratch
            )
        else:
            labels = combine_codes([self.labels, self.groups]) if self.labels else self.groups
            excluded = NeighborIndex(self.axes, labels, self.n).count_neighbors(radii)
        return np.maximum(self._count_points(radii) - excluded, 0) + 1

    def count_candidates(self) -> np.ndarray:
        """Count each row's neighbors at any distance."""
        index = NeighborIndex([], self.labels, self.n, self.groups, self.window)
        return index.count_neighbors(np.array(np.inf)) - 1
