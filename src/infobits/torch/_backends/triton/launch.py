"""Choose a loss's functions and compile-time options, and launch the kernel."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..config import ELEMENTWISE_LOSSES, LossConfig
from . import (
    binary_cross_entropy,
    bucket_logits,
    cross_entropy,
    gaussian_kl_divergence,
    js_divergence,
    kl_divergence,
    sampled_kl_divergence,
)
from .kernel import run_rows
from .planning import Plan, Strides, Tuning, can_realign, make_plan, merge_row_dimensions


class Loss(NamedTuple):
    """A loss's module, and the size of its programs."""

    module: Any
    forward_tuning: Tuning
    backward_tuning: Tuning


_SMALL = Tuning(2048, 4, 1)
_ONE_ROW = Tuning(8192, 8, 1), Tuning(4096, 8, 1)

LOSSES = {
    "binary_cross_entropy": Loss(binary_cross_entropy, _SMALL, _SMALL),
    "bucket_logits": Loss(bucket_logits, *_ONE_ROW),
    "cross_entropy": Loss(cross_entropy, *_ONE_ROW),
    "cross_entropy_and_entropy": Loss(cross_entropy, *_ONE_ROW),
    "entropy": Loss(cross_entropy, *_ONE_ROW),
    "gaussian_kl_divergence": Loss(gaussian_kl_divergence, _SMALL, _SMALL),
    "js_divergence": Loss(js_divergence, _SMALL, _SMALL),
    "kl_divergence": Loss(kl_divergence, _SMALL, _SMALL),
    "sampled_kl_divergence": Loss(sampled_kl_divergence, _SMALL, _SMALL),
}


class _Metadata(NamedTuple):
    """What planning needs to know about a tensor."""

    strides: Strides
    dtype: torch.dtype
    is_aligned: bool


# The order of the kernel's operands: these, with the mask, result, row weights, statistics and
# output gradient between them.
_INPUTS, _OUTPUTS = slice(0, 4), slice(9, 13)


def get_row_shape(name: str, shape: torch.Size) -> torch.Size:
    """Return the shape of the rows, given that of the first input."""
    return shape if name in ELEMENTWISE_LOSSES else shape[:-1]


@functools.lru_cache(maxsize=1024)
def _plan_launch(
    name: str,
    shape: torch.Size,
    operands: tuple[Any, ...],
    tuning: Tuning,
    has_smoothing: bool,
    has_softcap: bool,
    has_temperature_tensor: bool,
) -> tuple[Plan, tuple[int, int, int], list[Any]] | None:
    """Return the plan, the merged shape and each operand's strides; None if rows do not merge."""
    row_shape, module = get_row_shape(name, shape), LOSSES[name].module
    class_count = shape[-1] if len(row_shape) < len(shape) else 1
    metadata = [x and _Metadata(*x) for x in operands]
    padding = (0,) * (len(row_shape) + 1)  # for an absent column dimension, or a scalar
    layout = merge_row_dimensions(
        row_shape, [(x.strides + padding)[: len(padding)] for x in metadata if x]
    )
    if layout is None:
        return None
    (outer_count, inner_count), remaining = layout[0], iter(layout[1])
    metadata = [x and x._replace(strides=next(remaining)) for x in metadata]
    first, second = metadata[:2]
    has_indices = second is not None and not second.dtype.is_floating_point
    input_count = 4 if module is gaussian_kl_divergence else 1 if has_indices else 2
    tiled = [x for x in (*metadata[:input_count], *metadata[_OUTPUTS]) if x]
    plan = make_plan(
        tuning,
        (outer_count, inner_count, class_count),
        min_block_size=32 if module is bucket_logits else 1,
        is_column_major=class_count > 1 and first.strides[1] == 1 != first.strides[2],
        is_realignable=all(x.is_aligned for x in tiled)
        and can_realign(class_count, [x.strides for x in tiled]),
        stat_count=module.STAT_COUNT,
        needs_stats=any(metadata[7:9]),
        has_wide_logits=has_softcap or any(x.dtype.itemsize > 2 for x in tiled),
        has_softcap=has_softcap,
        has_temperature_tensor=has_temperature_tensor,
        has_class_indices=has_indices and module is cross_entropy,
        has_dense_targets=name == "cross_entropy" and (has_smoothing or not has_indices),
        with_entropy=name in ("entropy", "cross_entropy_and_entropy"),
    )
    return plan, (outer_count, inner_count, class_count), [x and x.strides for x in metadata]


def _get_parameters(config: LossConfig, tensors: Sequence[Any]) -> tuple[float, ...]:
    """Return the numbers that the docstring of the loss's module lists."""
    if config.name == "js_divergence":
        weight = min(config.beta, 1 - config.beta)
        return weight, math.log(weight), math.log1p(-weight)
    if config.name == "bucket_logits":
        return (tensors[1].shape[-1],)
    smoothing = config.label_smoothing
    return 1 - smoothing, smoothing and smoothing / tensors[0].shape[-1]


def _get_scaling(config: LossConfig) -> tuple[Any, ...]:
    temperature, softcap = config.temperature, config.softcap or 1.0
    if isinstance(temperature, Tensor):
        return temperature, 1.0, softcap, 1 / softcap
    return 1 / temperature, math.log2(math.e) / temperature, softcap, 1 / softcap


def _run_kernel(config: LossConfig, operands: list[Any], divisor: Tensor | None) -> None:
    first, loss = operands[0], LOSSES[config.name]
    planned = _plan_launch(
        config.name,
        first.shape,
        tuple(
            [x if x is None else (x.stride(), x.dtype, x.data_ptr() % 32 == 0) for x in operands]
        ),
        loss.backward_tuning
        if any(x is not None for x in operands[_OUTPUTS])
        else loss.forward_tuning,
        config.label_smoothing > 0,
        config.softcap > 0,
        isinstance(config.temperature, Tensor),
    )
    if planned is None:  # rare: the rows need more than two strides
        copies = [x if x is None else x.contiguous() for x in operands]
        _run_kernel(config, copies, divisor)
        for output, copy in zip(operands[_OUTPUTS], copies[_OUTPUTS], strict=True):
            if output is not copy:
                output.copy_(copy)
        return
    plan, shape, strides = planned
    described = [own and (x, *own) for x, own in zip(operands, strides, strict=True)]
    with torch.cuda.device(first.get_device()):
        run_rows[(plan.count_programs(*shape[:2]),)](
            tuple(described[_INPUTS]),
            *described[_INPUTS.stop : _OUTPUTS.start],
            tuple(described[_OUTPUTS]),
            divisor,
            shape,
            _get_scaling(config),
            _get_parameters(config, operands),
            config.ignore_index,
            loss.module.compute_rows,
            loss.module.write_gradients,
            plan,
            num_warps=plan.warp_count.value,
            debug=True,  # enables the device-side assertions
            sanitize_overflow=False,
        )


def launch_kernel(
    config: LossConfig,
    tensors: Sequence[Any],
    *,
    result: Tensor | None = None,
    row_weights: Tensor | None = None,
    stats: Tensor | None = None,
    grad_output: Tensor | None = None,
    gradients: dict[int, Tensor] | None = None,
    divisor: Tensor | None = None,
) -> None:
    """Run the forward pass, given a `result`, and the backward pass, given a `grad_output`."""
    first, second, *factors, mask = tensors
    inputs = [first, second, *[x if x is None else x.expand(first.shape) for x in factors]]
    outputs = list(map((gradients or {}).get, range(4)))
    if config.name == "js_divergence" and config.beta < 0.5:  # the second must weigh less
        inputs[:2], outputs[:2] = inputs[1::-1], outputs[1::-1]
    if config.name == "bucket_logits" and result is not None:
        word_count = first.shape[-1] // 32 + 2  # which allows for realignment
        inputs[2] = first.new_zeros((*first.shape[:-1], word_count), dtype=torch.int32)
    _run_kernel(config, [*inputs, mask, result, row_weights, stats, grad_output, *outputs], divisor)
