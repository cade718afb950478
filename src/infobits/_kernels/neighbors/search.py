"""Searches of a k-d tree in the maximum norm, for a whole leaf of queries at once.

Each query is one lane of a vector. The queries of a leaf lie close together, so they share one
traversal, and each visited point is compared with all of them without a branch.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ..._jit.control_flow import MutableVariables, emit_range
from ..._jit.memory import Array
from ..._jit.tracing import TracedKernel, compile_kernel
from ..._jit.values import I64, LANES, Value, maximum, minimum, where
from .kd_tree import AXIS, RIGHT, START, STOP

LEAF_SIZE = 16
"""The number of points in a leaf."""

_PARTS = range(LEAF_SIZE // LANES)
_MAX_DEPTH = 64
_MAX_UNROLLED = 16


class SearchSpec(NamedTuple):
    """What determines a search kernel.

    Attributes:
        slots: The indices into a query's state that are its results.
        has_keys: Whether a last row of the points holds cluster keys. Points whose keys are less
            than 1 apart are then no neighbors.
    """

    kind: str
    axes: int
    slots: tuple[int, ...]
    has_keys: bool


class _StackArray:
    """A small array on the stack. One that only constants index ends up in registers."""

    def __init__(self, model: Value, size: int) -> None:
        self._builder = model.builder
        self._memory = cgutils.alloca_once(self._builder, ir.ArrayType(model.ir.type, size))

    def _get_pointer(self, index: Value | int) -> Any:
        position = index.ir if isinstance(index, Value) else I64(index)
        return self._builder.gep(self._memory, [I64(0), position])

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self._builder, self._builder.load(self._get_pointer(index)))

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self._builder.store(value.ir, self._get_pointer(index))


class _Search:
    """The queries of one leaf. A subclass defines how they visit a node and a point."""

    def __init__(self, spec: SearchSpec, queries: Array, radii: Array, start: Value, stop: Value):
        self.axes, self.slots, self.has_keys = spec.axes, spec.slots, spec.has_keys
        self.queries, self.limits, self.start, self.k = queries, radii, start, max(spec.slots) + 1
        self.zero = queries.load_item((0, start)).splat(LANES).make_constant(0)
        lanes = start.wrap_instruction(ir.VectorType(I64, LANES)(list(map(I64, range(LANES)))))
        self.sizes = [stop - start - part * LANES for part in _PARTS]
        # A lane past the end of the leaf gets radius 0, so that it visits no node.
        self.radii = [
            where(lanes < size, radii.load_contiguous((0, start + part * LANES)).high, 0)
            for part, size in enumerate(self.sizes)
        ]
        self.state = [_StackArray(self.zero, self.k) for _ in _PARTS]
        for state, radius in zip(self.state, self.radii, strict=True):
            for slot in self.iterate_range(self.k):
                state[slot] = radius if spec.kind == "nearest" else self.zero

    def iterate_range(self, count: int) -> Iterable[Any]:
        is_unrolled = count <= _MAX_UNROLLED
        return range(count) if is_unrolled else emit_range(0, self.start.make_constant(count))

    def load_query(self, axis: Value | int, part: int) -> Value:
        return self.queries.load_contiguous((axis, self.start + part * LANES)).high

    def compute_distance(self, points: Array, point: Value, part: int) -> Value:
        total = MutableVariables([abs(self.load_query(0, part) - points.load_item((0, point)))])
        for axis in self.iterate_range(self.axes - 1):
            offset = abs(self.load_query(axis + 1, part) - points.load_item((axis + 1, point)))
            total.set([maximum(offset, total.get()[0])])
        if not self.has_keys:
            return total.get()[0]
        separation = abs(self.load_query(self.axes, part) - points.load_item((self.axes, point)))
        return where(separation < 1, np.inf, total.get()[0])

    def is_within_radius(self, points: Array, point: Value, part: int) -> Value:
        return self.compute_distance(points, point, part) < self.radii[part]

    def compute_box_offsets(self, boxes: Array, node: Value, axis: Any, part: int) -> list[Value]:
        """Return how far the queries lie below and above a box."""
        low, high = (boxes.load_item((node, 2 * axis + side)) for side in (0, 1))
        return [low - (query := self.load_query(axis, part)), query - high]

    def compute_box_distances(self, boxes: Array, node: Value, part: int) -> tuple[Value, ...]:
        """Return the distances to the nearest and farthest points of a box."""
        totals = MutableVariables([self.zero, self.zero])
        for axis in self.iterate_range(self.axes):
            below, above = self.compute_box_offsets(boxes, node, axis, part)
            near, far = totals.get()
            totals.set([maximum(maximum(below, above), near), minimum(minimum(below, above), far)])
        near, far = totals.get()
        return near, -far

    def should_visit_node(self, boxes: Array, node: Value, size: Value, part: int) -> Value:
        return self.compute_box_distances(boxes, node, part)[0] < self.radii[part]

    def count_pruned_node(self, is_visited: Value) -> None:
        """Account for the node last given to `should_visit_node`, unless `is_visited`."""

    def visit_point(self, points: Array, point: Value) -> None:
        raise NotImplementedError

    def get_results(self, part: int) -> Iterable[Value]:
        return (self.state[part][slot] for slot in self.slots)


class _Nearest(_Search):
    """The distances to the nearest points, in order. If those run out, the last one repeats."""

    def should_visit_node(self, boxes: Array, node: Value, size: Value, part: int) -> Value:
        return self.compute_box_distances(boxes, node, part)[0] < self.state[part][self.k - 1]

    def visit_point(self, points: Array, point: Value) -> None:
        distances = [self.compute_distance(points, point, part) for part in _PARTS]
        is_closer = _is_any_lane_set(
            d < state[self.k - 1] for state, d in zip(self.state, distances, strict=True)
        )
        # In few dimensions most points enter some lane's state, and a branch costs too much.
        is_selective = self.axes > 3 or self.k > _MAX_UNROLLED
        with point.builder.if_then((is_closer if is_selective else is_closer.make_constant(1)).ir):
            for state, distance in zip(self.state, distances, strict=True):
                carried = MutableVariables([distance])
                for slot in self.iterate_range(self.k):
                    (new,), old = carried.get(), state[slot]
                    state[slot] = minimum(old, new)
                    carried.set([maximum(old, new)])

    def get_results(self, part: int) -> Iterable[Value]:
        state = self.state[part]
        for slot in self.iterate_range(self.k - 1):
            state[slot + 1] = where(state[slot + 1] < np.inf, state[slot + 1], state[slot])
        return super().get_results(part)


class _Count(_Search):
    """The number of points closer than the radius."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._contained_counts: dict[int, Value] = {}

    def should_visit_node(self, boxes: Array, node: Value, size: Value, part: int) -> Value:
        near, far = self.compute_box_distances(boxes, node, part)
        self._contained_counts[part] = where(far < self.radii[part], size.splat(LANES), 0)
        return (near < self.radii[part]) & (far >= self.radii[part])

    def count_pruned_node(self, is_visited: Value) -> None:
        for part, state in enumerate(self.state):
            state[0] += where(is_visited, 0, self._contained_counts[part])

    def visit_point(self, points: Array, point: Value) -> None:
        for part, state in enumerate(self.state):
            state[0] = where(self.is_within_radius(points, point, part), state[0] + 1, state[0])


class _BoxCount(_Count):
    """The number of points closer along each axis than that axis's own radius."""

    def _is_inside_box(self, part: int, offset: Callable[[Any], Value]) -> Value:
        is_inside = MutableVariables([self.radii[part] > 0])
        for axis in self.iterate_range(self.axes):
            limit = self.limits.load_contiguous((axis, self.start + part * LANES)).high
            is_inside.set([is_inside.get()[0] & (offset(axis) < limit)])
        return is_inside.get()[0]

    def is_within_radius(self, points: Array, point: Value, part: int) -> Value:
        return self._is_inside_box(
            part, lambda i: abs(self.load_query(i, part) - points.load_item((i, point)))
        )

    def should_visit_node(self, boxes: Array, node: Value, size: Value, part: int) -> Value:
        self._contained_counts[part] = self.zero
        return self._is_inside_box(
            part, lambda axis: maximum(*self.compute_box_offsets(boxes, node, axis, part))
        )


class _Extents(_Search):
    """Along each axis, how far the points closer than the radius reach."""

    def visit_point(self, points: Array, point: Value) -> None:
        for part, state in enumerate(self.state):
            is_inside = self.is_within_radius(points, point, part)
            for axis in self.iterate_range(self.axes):
                offset = abs(self.load_query(axis, part) - points.load_item((axis, point)))
                state[axis] = where(is_inside, maximum(offset, state[axis]), state[axis])


def _is_any_lane_set(masks: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, masks).any()


def _traverse_tree(search: _Search, root: Value, nodes: Array, boxes: Array, points: Array) -> None:
    """Visit the nodes that some query needs, the nearer child first."""
    builder = root.builder
    stack, height = _StackArray(root, _MAX_DEPTH), MutableVariables([root.make_constant(1)])
    stack[0] = root
    loop_block, exit_block = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop_block)
    builder.position_at_end(loop_block)
    top = height.get()[0] - 1
    height.set([top])
    node = stack[top]
    fields = START, STOP, RIGHT, AXIS
    start, stop, right, axis = (nodes.load_item((node, field)).as_bits() for field in fields)
    size = (stop - start).cast("sitofp", search.zero.element)
    is_visited = _is_any_lane_set(search.should_visit_node(boxes, node, size, i) for i in _PARTS)
    search.count_pruned_node(is_visited)
    with (
        builder.if_then(is_visited.ir),
        builder.if_else(right.equals(0).ir) as (at_leaf, at_branch),
    ):
        with at_leaf:
            for point in emit_range(start, stop):
                search.visit_point(points, point)
        with at_branch:
            first_query = search.queries.load_item((axis, search.start))
            on_left = first_query < boxes.load_item((right, 2 * axis))
            stack[top] = where(on_left, right, node + 1)
            stack[top + 1] = where(on_left, node + 1, right)
            height.set([top + 2])
    builder.cbranch((height.get()[0] > 0).ir, loop_block, exit_block)
    builder.position_at_end(exit_block)


_SEARCHES = {"nearest": _Nearest, "count": _Count, "box": _BoxCount, "extents": _Extents}


@functools.cache
def get_search_kernel(spec: SearchSpec) -> TracedKernel:
    """Compile one kind of search, which writes a row of `out` for each of its slots.

    It takes (leaves, queries, radii, nodes, boxes, points, out), each with two axes. A row of
    `leaves` holds the start and stop of some queries and the root to search, as int64. `queries`
    and `radii` are contiguous along their points, and padded by a leaf.
    """

    def emit_search(leaves: Array, queries: Array, radii: Array, *rest: Array) -> None:
        nodes, boxes, points, out = rest
        for leaf in emit_range(0, leaves.shape[0]):
            start, stop, root = (leaves.load_item((leaf, i)).as_bits() for i in range(3))
            search = _SEARCHES[spec.kind](spec, queries, radii, start, stop)
            _traverse_tree(search, root, nodes, boxes, points)
            for part, size in enumerate(search.sizes):
                for row, values in enumerate(search.get_results(part)):
                    out.store_vector((row, start + part * LANES), 1, size, values)

    # Integers are declared as floats, so that `as_bits` reads them without a conversion.
    return compile_kernel(emit_search, [np.dtype(float)] * 7, 2)
