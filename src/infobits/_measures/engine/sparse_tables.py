"""Joint measures, in nats, of a table given as a list of cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.factorize import Codes, combine_codes
from ..._core.reduction import map_rows, reduce_rows
from ..._core.threads import map_parallel
from ..._jit.map_reduce import MapReduceSpec
from ..._jit.memory import DOUBLE_DOUBLE
from ..._kernels.probability import terms
from ..._kernels.probability.normalization import make_normalized_spec
from ..._kernels.probability.sparse import add_by_group
from . import formulas
from .dense_tables import Weighted, compute_weighted_mean
from .rows import WEIGHTS_OR_EMPTY, compute_row_totals, evaluate_rows, round_totals
from .sparse_rows import SparseRows, evaluate_sparse_pairs

_INFORMATION = MapReduceSpec(terms.compute_cell_information_terms, width=2, broadcasts=True)
_CONDITIONAL_ENTROPY = make_normalized_spec(terms.compute_cell_entropy_terms, 1)
_POINTWISE_INFORMATION = make_normalized_spec(terms.compute_cell_log_quotient, 1)
_BLOCK_CELLS = 1 << 16  # their gathered marginals stay in the cache


class _Marginal(NamedTuple):
    """The total of each group of cells. Without `groups`, `totals` has one for each cell."""

    totals: np.ndarray
    groups: np.ndarray | None = None

    def gather_block(self, cells: slice) -> np.ndarray:
        totals, groups = self
        return (totals[cells] if groups is None else totals.take(groups[cells]))[None, None]

    def round_totals(self) -> _Marginal:
        return self if self.groups is None else _Marginal(self.totals.real.copy(), self.groups)


def _get_group_values(groups: Codes, values: np.ndarray) -> np.ndarray:
    """Return, for each group, the value that its cells share."""
    group_values = np.empty(groups.size, values.dtype)
    group_values[groups.values] = values
    return group_values


@dataclass
class SparseTable:
    """At least one cell, with distinct coordinates and valid weights."""

    coordinates: Sequence[Codes]
    weights: np.ndarray
    _marginals: dict[tuple[int, ...], _Marginal] = field(default_factory=dict)

    @cached_property
    def _totals(self) -> np.ndarray:
        return compute_row_totals(self.weights, WEIGHTS_OR_EMPTY)

    @property
    def _mass(self) -> np.ndarray:
        return round_totals(self._totals)

    def _group_cells(self, axes: Sequence[int]) -> Codes:
        """Number the combinations of the coordinates on `axes`, in lexicographic order."""
        parts = [self.coordinates[axis] for axis in axes]
        return combine_codes(parts or [Codes(np.zeros(len(self.weights), np.intp), 1)])

    def _sum_groups(self, groups: Codes) -> np.ndarray:
        sums = np.zeros(groups.size, DOUBLE_DOUBLE)
        add_by_group(groups.values, self.weights, sums)
        return sums

    def _compute_marginals(self, *all_axes: Sequence[int]) -> list[_Marginal]:
        """Sum the cells that match on each list of axes."""

        def compute_marginal(axes: Sequence[int]) -> _Marginal:
            if len(axes) == len(self.coordinates):
                return _Marginal(self.weights)
            if not axes:
                return _Marginal(np.broadcast_to(mass, self.weights.shape))
            if (key := tuple(axes)) not in self._marginals:
                groups = self._group_cells(axes)
                self._marginals[key] = _Marginal(self._sum_groups(groups), groups.values)
            return self._marginals[key]

        mass = self._mass  # if it does not overflow, no marginal does
        return map_parallel(compute_marginal, all_axes, len(self.weights) // 4)

    def _map_blocks[T](
        self, function: Callable[[list[np.ndarray], slice], T], *marginals: _Marginal
    ) -> list[T]:
        """Call `function` on the marginals of each block of cells, and on the block's slice."""
        blocks = [slice(i, i + _BLOCK_CELLS) for i in range(0, len(self.weights), _BLOCK_CELLS)]
        return map_parallel(
            lambda cells: function([x.gather_block(cells) for x in marginals], cells), blocks
        )

    def _sum_terms(self, spec: MapReduceSpec, *marginals: _Marginal) -> np.ndarray:
        totals = [self._totals] * len(spec.row_field_counts)
        sums = self._map_blocks(
            lambda tiles, _: reduce_rows(spec, tiles, *totals), _Marginal(self.weights), *marginals
        )
        return np.stack(sums, axis=-1).sum(axis=-1)[0, 0]

    def _build_matrix(self, rows: Codes, columns: Codes) -> SparseRows:
        """Build the table with these rows and columns, summed over all other variables."""
        cells = combine_codes([rows, columns]).drop_unused()
        starts = np.searchsorted(_get_group_values(cells, rows.values), np.arange(rows.size + 1))
        column_codes = _get_group_values(cells, columns.values)
        return SparseRows(starts, column_codes, self._sum_groups(cells), columns.size)

    def _compute_group_information(self, x: list[int], y: list[int], z: list[int]) -> np.ndarray:
        """Sum the signed term of each cell or, if that cancels, the rows' KL divergences."""
        marginals = self._compute_marginals(z + x, z + y, z + x + y, z)
        total, magnitude = self._sum_terms(_INFORMATION, *(m.round_totals() for m in marginals))
        mass = self._mass
        if 1e-100 < mass < 1e100 and total > 0.02 * magnitude + 2e-3 * mass:
            return total / mass
        condition, rows, columns = (self._group_cells(axes).drop_unused() for axes in (z, z + x, y))
        matrices = [self._build_matrix(rows, columns), self._build_matrix(condition, columns)]
        pairs = [np.arange(rows.size), _get_group_values(rows, condition.values)]
        values = evaluate_sparse_pairs(
            formulas.TWO_PASS_KL, matrices, [WEIGHTS_OR_EMPTY] * 2, pairs
        )
        return compute_weighted_mean(values, self._sum_groups(rows).real)[0]

    def scale_down(self) -> SparseTable:
        """Return the same distribution, with a total that does not overflow."""
        return SparseTable(self.coordinates, self.weights * 2.0**-70)

    def compute_joint_entropy(self) -> Weighted:
        bounds, totals = [WEIGHTS_OR_EMPTY], [self._totals]
        return evaluate_rows(formulas.ENTROPY, [self.weights], bounds, totals), self._mass

    def compute_marginal_entropy(self, axis: int) -> Weighted:
        (marginal,) = self._compute_marginals([axis])
        return evaluate_rows(formulas.ENTROPY, [marginal.totals], [WEIGHTS_OR_EMPTY]), self._mass

    def compute_conditional_entropy(self) -> Weighted:
        return self._sum_terms(_CONDITIONAL_ENTROPY, *self._compute_marginals([1]))[0], self._mass

    def compute_information(self) -> Weighted:
        """Compute I between the first two variables, given the third if there is one."""
        given = [*range(2, len(self.coordinates))]
        return self._compute_group_information([0], [1], given), self._mass

    def compute_total_correlation(self) -> Weighted:
        axes = [*range(len(self.coordinates))]
        links = [self._compute_group_information(axes[:k], [k], []) for k in axes[1:]]
        return np.sum(links), self._mass

    def compute_pointwise_information(self) -> Weighted:
        """Compute one value for each stored cell."""

        def fill_block(tiles: list[np.ndarray], cells: slice) -> None:
            map_rows(_POINTWISE_INFORMATION, tiles, [self._totals], out[None, None, cells])

        out = np.empty(len(self.weights))
        self._map_blocks(fill_block, *self._compute_marginals([1], [0], [0, 1]))
        return out, self._mass
