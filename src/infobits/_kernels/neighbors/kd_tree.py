"""k-d trees built from sorted columns, and neighbor counts within a window of rows."""

import numpy as np

from ..._jit.cache import jit_kernel

START, STOP, RIGHT, AXIS = range(4)
"""The fields of a node. Its left child is the next node, and a leaf has RIGHT = 0."""


@jit_kernel
def split_nodes(
    first: int,
    last: int,
    leaf_size: int,
    columns: np.ndarray,
    orders: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    points: np.ndarray,
    on_right: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Fill in nodes `first` to `last`, given the START and STOP of the roots among them.

    `orders[axis]` lists each node's rows sorted along that axis, and stays so, since rows move to
    the children in their order. So the median and the bounding box need no search.
    """
    axes = len(columns)
    for node in range(first, last):
        start, stop = nodes[node, START], nodes[node, STOP]
        widest, width = 0, -1.0
        for axis in range(axes):
            low = boxes[node, 2 * axis] = columns[axis, orders[axis, start]]
            high = boxes[node, 2 * axis + 1] = columns[axis, orders[axis, stop - 1]]
            if high - low > width:
                widest, width = axis, high - low
        left_leaves = (stop - start + leaf_size - 1) // leaf_size // 2
        if left_leaves == 0:
            for axis in range(axes):
                for i in range(np.uint64(start), np.uint64(stop)):
                    points[axis, i] = columns[axis, orders[0, i]]
            continue
        middle, right = start + left_leaves * leaf_size, node + 2 * left_leaves
        nodes[node, RIGHT], nodes[node, AXIS] = right, widest
        nodes[node + 1, START], nodes[node + 1, STOP] = start, middle
        nodes[right, START], nodes[right, STOP] = middle, stop
        for i in range(np.uint64(start), np.uint64(stop)):
            on_right[orders[widest, i]] = i >= np.uint64(middle)
        for axis in range(axes):
            if axis != widest:
                order = orders[axis]
                left_index = right_index = np.uint64(start)
                for i in range(np.uint64(start), np.uint64(stop)):
                    row = order[i]
                    order[left_index] = buffer[right_index] = row
                    right_index += np.uint64(on_right[row])
                    left_index += np.uint64(1) - np.uint64(on_right[row])
                for i in range(np.uint64(stop - middle)):
                    order[np.uint64(middle) + i] = buffer[np.uint64(start) + i]


@jit_kernel
def group_rows(order: np.ndarray, strata: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Sort `order` stably by stratum. `offsets` holds the starts, and is overwritten."""
    for row in order:
        out[offsets[strata[row]]] = row
        offsets[strata[row]] += 1


@jit_kernel
def count_window_neighbors(
    columns: np.ndarray,
    strata: np.ndarray,
    radii: np.ndarray,
    window: int,
    counts: np.ndarray,
    is_inside: np.ndarray,
) -> None:
    """Add to `counts` the rows of each row's stratum within `window` indices and its radii.

    `is_inside` is int64 scratch for a block of rows, over which each loop is vectorized.
    """
    for first in range(0, len(counts), len(is_inside)):
        for lag in range(-window, window + 1):
            start = max(first, -lag)
            size = min(first + len(is_inside), len(counts) - max(lag, 0)) - start
            own_strata, other_strata, totals = strata[start:], strata[start + lag :], counts[start:]
            for i in range(size):
                is_inside[i] = own_strata[i] == other_strata[i]
            for axis in range(len(columns)):
                own, other = columns[axis, start:], columns[axis, start + lag :]
                limits = radii[axis, start:]
                for i in range(size):
                    is_inside[i] &= abs(own[i] - other[i]) < limits[i]
            for i in range(size):
                totals[i] += is_inside[i]
