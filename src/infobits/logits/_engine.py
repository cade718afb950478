"""Run the kernels over arrays of any shape and layout, for NumPy and PyTorch alike.

A launch is prepared once for operands with given shapes, strides and dtypes, and is then run on
their addresses. Nothing here validates its input or raises: an invalid row comes back as NaN.
"""

import functools
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._core.threads import map_parallel
from .._core.tiling import BLOCK_SIZE, MIN_ACROSS_ROWS, is_column_major, split_into_tiles
from .._jit.launch import AddressKernel, ArraySpec, TileTable, get_address, make_placeholder
from .._jit.memory import BFLOAT16
from .._jit.row_loop import Layout
from .._kernels.logits.caching import WORKSPACE_SLOTS
from .._kernels.logits.driver import KernelPlan, RowMeasure, compile_row_kernel
from .._kernels.logits.elementwise import (
    ElementwiseLoss,
    ElementwisePlan,
    compile_elementwise_kernel,
)

NARROW_DTYPES = frozenset([np.dtype(np.float32), np.dtype(np.float16), BFLOAT16])

LONG_ROW_LENGTH = 512
"""From this length, rows use two registers per vector, and can save their statistics."""

MAX_CACHED_LAUNCHES = 1024

_SHORT_ROW_LENGTH = 64  # shorter rows are processed a vector of rows at a time
_TALL_ROW_COUNT = 1024  # from here, vectors across rows use two registers in a forward pass
_MAX_WORKSPACE_LENGTH = 1 << 19  # longer rows are recomputed instead of cached
_MAX_RETAINED_SIZE = 1 << 25
_ELEMENTWISE_TILE_COUNT = 16
_CACHE_LINE_SIZE = 64

# An absent mask or upstream gradient is a broadcast constant.
_TRUE, _ONE = np.ones(1, bool), np.ones(1)
_TRUE_ADDRESS, _ONE_ADDRESS = _TRUE.ctypes.data, _ONE.ctypes.data


class LossOptions(NamedTuple):
    """The scalar options of a loss."""

    temperature: float = 1.0
    softcap: float | None = None
    beta: float = 0.5
    label_smoothing: float = 0.0
    nats_per_unit: float = 1.0
    ignore_index: int | None = None


class _ScratchMemory:
    """Uninitialized bytes, aligned to cache lines."""

    def __init__(self, size: int) -> None:
        self.size, self._memory = size, np.empty(size + _CACHE_LINE_SIZE, np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % _CACHE_LINE_SIZE


class _ScratchPool(threading.local):
    """Each thread's scratch memory, which it reuses between calls."""

    memory = _ScratchMemory(0)

    def reserve_memory(self, size: int) -> _ScratchMemory:
        """Return at least `size` bytes, which are temporary if too many to retain."""
        if (memory := self.memory).size < size:
            memory = _ScratchMemory(size)
            if size <= _MAX_RETAINED_SIZE:
                self.memory = memory
        return memory


_WORKSPACES, _ROW_VALUES = _ScratchPool(), _ScratchPool()


def _choose_row_layout(
    measure: RowMeasure,
    options: LossOptions,
    tile: np.ndarray,
    input_dtypes: list[np.dtype],
    has_gradients: bool,
) -> Layout:
    """Return the vectors for tiles like `tile`, which is of the first input."""
    _, row_count, length = tile.shape
    class_index = measure.find_class_input(input_dtypes)
    value_dtypes = input_dtypes[: 1 if measure.requires_workspace else None]
    use_float32 = (
        all(x in NARROW_DTYPES or 0 < i == class_index for i, x in enumerate(value_dtypes))
        and length < 2**31
        and all(1e-6 < scale < 1e6 for scale in (options.temperature, options.softcap or 1.0))
    )
    across_rows = (
        row_count >= MIN_ACROSS_ROWS
        and not measure.requires_workspace
        and (length < _SHORT_ROW_LENGTH or is_column_major(tile))
    )
    is_tall = row_count >= _TALL_ROW_COUNT and not has_gradients
    return Layout(use_float32, across_rows, is_tall if across_rows else length >= LONG_ROW_LENGTH)


class _RowPass(NamedTuple):
    """A kernel, and its tiles."""

    kernel: AddressKernel
    table: TileTable
    workspace_size: int

    def run_tile(
        self, addresses: tuple[int, ...], scalars: tuple[float, ...], tile: int
    ) -> Sequence[float]:
        """Return the kernel's results for one tile."""
        workspace = _WORKSPACES.reserve_memory(self.workspace_size)
        return self.kernel((tile, (workspace.address, *addresses), scalars))

    def run_tiles(self, addresses: tuple[int, ...], scalars: tuple[float, ...]) -> Sequence[float]:
        """Return the kernel's results for all tiles."""
        if len(tiles := self.table.tiles) == 1:
            return self.run_tile(addresses, scalars, tiles[0])
        results = map_parallel(functools.partial(self.run_tile, addresses, scalars), tiles)
        totals, nan_flags, divisors = zip(*results, strict=True)
        return sum(totals), any(nan_flags), divisors[0]


class RowLaunch:
    """A measure along the last axis of its inputs.

    The operands are `(out, mask, grad_output, statistics, *gradients, *inputs)`. All broadcast to
    the leading axes of the first input, and the first four may be absent.

    - `out` receives each row's values, as float64. Its spec is required even if it is absent.
    - `mask` has booleans in one column. Rows where it is false get zeros, whatever they hold.
    - `grad_output` has a float64 for each differentiable value, which scales its gradient.
    - `statistics` has `STATISTIC_COUNT` float64 columns. A launch without gradients fills it, and a
      later launch with them then needs fewer passes over each row.
    """

    def __init__(
        self,
        measure: RowMeasure,
        options: LossOptions,
        grad_input_indices: tuple[int, ...],
        specs: Sequence[ArraySpec | None],
    ) -> None:
        self._measure, self._options, self._indices = measure, options, grad_input_indices
        defaults = [_ONE, _TRUE, *[_ONE] * (len(specs) - 2)]
        complete = [
            x or ((1, 1, 1), (0, 0, 0), y.dtype) for x, y in zip(specs, defaults, strict=True)
        ]
        arrays = [make_placeholder(shape, strides) for shape, strides, _ in complete]
        self._dtypes, self._has_statistics = [spec[2] for spec in complete], specs[3] is not None
        first = 4 + len(grad_input_indices)
        tiles = split_into_tiles([arrays[first], *arrays])
        self._tiles = [tile[1:] for tile in tiles]
        self._scalars = (
            1 / options.temperature,
            options.nats_per_unit,
            options.label_smoothing,
            options.softcap or 0.0,
            options.beta,
            math.nan if options.ignore_index is None else float(options.ignore_index),
        )
        self._out_size = 8 * arrays[0].size
        if tiles:
            self._length = tiles[0][0].shape[2]
            self._layout = _choose_row_layout(
                measure, options, tiles[0][0], self._dtypes[first:], bool(grad_input_indices)
            )

    def _prepare_pass(self, layout: Layout, recompute_nan_rows: bool) -> _RowPass:
        measure, options, indices = self._measure, self._options, self._indices
        length = self._length * layout.lanes if layout.across_rows else self._length + layout.lanes
        has_workspace = measure.requires_workspace or (
            (bool(indices) or measure.revisits_weights) and length <= _MAX_WORKSPACE_LENGTH
        )
        statistics_mode: Literal["save", "load"] | None = None
        if layout.double_width and not layout.across_rows and (self._has_statistics or not indices):
            statistics_mode = "load" if indices else "save"
        # Only the layouts of large float32 batches get a variant without the temperature's product.
        is_specialized = layout.use_float32 and (layout.double_width or layout.across_rows)
        plan = KernelPlan(
            layout,
            indices,
            options.temperature != 1 or not is_specialized,
            options.softcap is not None,
            has_workspace,
            statistics_mode,
            recompute_nan_rows,
        )
        dtype = np.dtype(np.float32 if layout.use_float32 else np.float64)
        # The odd number of cache lines keeps the slots in different cache sets.
        slot_size = -(-length * dtype.itemsize // 4096) * 4096 + 11 * _CACHE_LINE_SIZE
        workspace = make_placeholder((WORKSPACE_SLOTS, 1, length), (slot_size, 0, dtype.itemsize))
        return _RowPass(
            compile_row_kernel(measure, plan, dtype, *self._dtypes),
            TileTable([[workspace, *tile] for tile in self._tiles]),
            WORKSPACE_SLOTS * slot_size * has_workspace,
        )

    @functools.cached_property
    def _first_pass(self) -> _RowPass:
        return self._prepare_pass(self._layout, False)

    @functools.cached_property
    def _float64_pass(self) -> _RowPass:
        return self._prepare_pass(Layout(False), True)

    def run(
        self, addresses: Sequence[int], grad_scale: float = 1.0, is_mean: bool = False
    ) -> Sequence[float]:
        """Return the sum of the rows' first values, whether any of them is NaN, and the divisor.

        Args:
            addresses: The address of each operand, or 0 for an absent one.
            grad_scale: A further factor for the gradients.
            is_mean: Whether the divisor of the gradients is the total weight of the unmasked rows,
                rather than 1.
        """
        if not self._tiles:
            return 0.0, False, float(not is_mean)
        out, mask, grad_output, *others = addresses
        if not out:
            scratch = _ROW_VALUES.reserve_memory(self._out_size)  # alive until the return
            out = scratch.address
        operands = out, mask or _TRUE_ADDRESS, grad_output or _ONE_ADDRESS, *others
        divisor = math.nan if is_mean else 1.0
        if is_mean and len(self._tiles) > 1:
            scalars = 1.0, math.nan, 1.0, *self._scalars
            tiles = self._first_pass.table.tiles
            divisor = sum(self._first_pass.run_tile(operands, scalars, x)[2] for x in tiles)
        scalars = grad_scale, divisor, 0.0, *self._scalars
        results = self._first_pass.run_tiles(operands, scalars)
        if results[1] and self._layout.use_float32:
            results = self._float64_pass.run_tiles(operands, scalars)
        return results


def _split_elements(arrays: list[np.ndarray], block_size: int) -> list[list[np.ndarray]]:
    """Split arrays that broadcast to the first into tiles of shape (1, rows, columns)."""
    size = arrays[0].size
    try:
        flat = [np.broadcast_to(x, arrays[0].shape).reshape(1, 1, size, copy=False) for x in arrays]
    except ValueError:  # each element is a row to the tiler, and a column to the kernel
        tiles = split_into_tiles([array[..., None] for array in arrays])
        return [[array.transpose(2, 0, 1) for array in tile] for tile in tiles]
    tile_count = min(size // block_size, _ELEMENTWISE_TILE_COUNT) // 2 * 2 or 1
    step = -(-max(size, 1) // (tile_count * 64)) * 64
    return [[x[..., start : start + step] for x in flat] for start in range(0, size, step)]


class ElementLaunch:
    """A loss of each element of its inputs.

    The operands are `(*inputs, mask, grad_output, losses, *gradients)`. All broadcast to the first,
    and only the first two inputs and the gradients are required.

    - `mask` has booleans. Elements where it is false get zeros, whatever they hold.
    - `grad_output` has a factor for each element's gradients.
    - `losses` receives each element's loss.

    The temperature divides the first input. With `use_float32`, only the tiles that overflow
    float32 are computed in float64.
    """

    def __init__(
        self,
        loss: ElementwiseLoss,
        options: LossOptions,
        grad_input_indices: tuple[int, ...],
        specs: Sequence[ArraySpec | None],
        use_float32: bool = False,
    ) -> None:
        present = [spec for spec in specs if spec]
        arrays = [make_placeholder(shape, strides) for shape, strides, _ in present]
        tiles = _split_elements(arrays, BLOCK_SIZE // (2 if use_float32 else 8))
        self._table, self._use_float32 = TileTable(tiles), use_float32
        self._scalars = 1 / options.temperature, 1 / options.nats_per_unit
        is_present = tuple(spec is not None for spec in specs[2 : 5 + len(loss.defaults)])
        is_long = bool(tiles) and tiles[0][0].shape[2] >= LONG_ROW_LENGTH

        @functools.cache
        def compile_kernel(use_float32: bool) -> AddressKernel:
            layout = Layout(use_float32, False, is_long)
            plan = ElementwisePlan(layout, is_present, grad_input_indices)
            return compile_elementwise_kernel(loss, plan, *[spec[2] for spec in present])

        self._compile_kernel = compile_kernel

    def run(self, addresses: Sequence[int], grad_scale: float = 1.0) -> float:
        """Return the sum of the losses, in nats. The arguments are those of `RowLaunch.run`."""
        inverse_temperature, inverse_unit = self._scalars
        scalars = grad_scale * inverse_temperature * inverse_unit, inverse_temperature, inverse_unit
        operands = tuple(filter(None, addresses))

        def run_tile(tile: int, use_float32: bool = self._use_float32) -> float:
            (total,) = self._compile_kernel(use_float32)((tile, operands, scalars))
            return run_tile(tile, False) if use_float32 and not math.isfinite(total) else total

        tiles = self._table.tiles
        return run_tile(tiles[0]) if len(tiles) == 1 else sum(map_parallel(run_tile, tiles), 0.0)


_prepare_row_launch = functools.lru_cache(MAX_CACHED_LAUNCHES)(RowLaunch)
_prepare_element_launch = functools.lru_cache(MAX_CACHED_LAUNCHES)(ElementLaunch)


def _describe_arrays(
    arrays: Sequence[np.ndarray | None],
) -> tuple[tuple[ArraySpec | None, ...], list[int]]:
    """Return the spec and the address of each array."""
    specs = [None if x is None else (x.shape, x.strides, x.dtype) for x in arrays]
    return tuple(specs), [0 if x is None else get_address(x) for x in arrays]


def measure_rows(
    measure: RowMeasure,
    inputs: Sequence[np.ndarray],
    options: LossOptions,
    gradients: Mapping[int, np.ndarray],
    mask: np.ndarray | None = None,
) -> tuple[np.ndarray, bool]:
    """Run a `RowLaunch` on arrays, and return `out` and whether any row's first value is NaN.

    `gradients` maps the index of an input to the array that receives its gradient.
    """
    out = np.empty((*inputs[0].shape[:-1], measure.value_count))
    specs, addresses = _describe_arrays([out, mask, None, None, *gradients.values(), *inputs])
    launch = _prepare_row_launch(measure, options, tuple(gradients), specs)
    return out, bool(launch.run(addresses)[1])


def measure_elements(
    loss: ElementwiseLoss,
    inputs: Sequence[np.ndarray],
    options: LossOptions,
    gradients: Mapping[int, np.ndarray],
) -> tuple[np.ndarray, bool]:
    """Run an `ElementLaunch` on arrays, and return the losses and whether their sum is NaN."""
    losses = np.empty(inputs[0].shape)
    specs, addresses = _describe_arrays([*inputs, None, None, losses, *gradients.values()])
    total = _prepare_element_launch(loss, options, tuple(gradients), specs).run(addresses)
    return losses, math.isnan(total)
