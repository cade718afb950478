"""Train and evaluate a contrastive critic: two small networks whose embeddings give the scores.

Every array is C-contiguous float32 with one sample a row. A width is a multiple of `TILE_WIDTH`.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._jit.cache import jit_kernel

TILE_WIDTH = 16
_TILE_HEIGHT = 4
_F32 = np.float32
_MIN_LOGIT = _F32(-30)


class Network(NamedTuple):
    """The data and work arrays of one side's network.

    Its output is `offsets + inputs @ bypass + mlp(inputs)`, with two hidden layers.
    """

    inputs: np.ndarray
    offsets: np.ndarray
    state: np.ndarray
    """Rows of flat parameters: weights, their moving average, gradient and Adam's two moments."""
    weights: tuple[np.ndarray, ...]
    """Views of `state` as the two hidden layers, the output layer and the bypass."""
    averages: tuple[np.ndarray, ...]
    gradients: tuple[np.ndarray, ...]
    batch: np.ndarray
    hidden: np.ndarray
    """For each of two layers, the activations, their slopes and their gradients."""
    output: np.ndarray
    """The embeddings of the batch, their gradients, and a spare."""
    transposed: np.ndarray


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_tile(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    """Compute one tile of `left @ right` in vector registers. `left` may have any strides."""

    def emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, (first_row, first_column) = signature.args[:3], arguments[3:]
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(kinds, arguments[:3], strict=True)
        ]
        vector, index = ir.VectorType(ir.FloatType(), TILE_WIDTH), first_row.type

        def get_pointer(operand: int, i: Any, j: Any) -> Any:
            return cgutils.get_item_pointer(
                context, builder, kinds[operand], arrays[operand], [i, j]
            )

        def get_vector_pointer(operand: int, i: Any) -> Any:
            return builder.bitcast(get_pointer(operand, i, first_column), vector.as_pointer())

        rows = [builder.add(first_row, index(i)) for i in range(_TILE_HEIGHT)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        lane_zero = ir.VectorType(ir.IntType(32), TILE_WIDTH)(None)
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            factors = builder.load(get_vector_pointer(1, loop.index), align=4)
            for i, total in zip(rows, sums, strict=True):
                scalar = builder.load(get_pointer(0, i, loop.index))
                splat = builder.insert_element(vector(None), scalar, index(0))
                splat = builder.shuffle_vector(splat, splat, lane_zero)
                product = builder.fmul(splat, factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for i, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), get_vector_pointer(2, i), align=4)

    return types.void(left, right, out, types.intp, types.intp), emit_tile


@jit_kernel
def _multiply_matrices(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Compute `left @ right`. BLAS is slower at this size, and its rounding varies."""
    for row in range(0, out.shape[0], _TILE_HEIGHT):
        for column in range(0, out.shape[1], TILE_WIDTH):
            _multiply_tile(left, right, out, row, column)


@jit_kernel
def _multiply_transposed(
    left: np.ndarray, right: np.ndarray, buffer: np.ndarray, out: np.ndarray
) -> None:
    """Compute `left @ right.T`."""
    transposed = buffer[: right.size].reshape((right.shape[1], right.shape[0]))
    for i in range(right.shape[0]):
        for j in range(right.shape[1]):
            transposed[j, i] = right[i, j]
    _multiply_matrices(left, transposed, out)


@jit_kernel
def _apply_activation(activations: np.ndarray, slopes: np.ndarray) -> None:
    """Apply x·σ(x) with an algebraic sigmoid. Unit 0 is constant: the next layer's bias."""
    values, derivatives = activations.reshape(-1), slopes.reshape(-1)
    for i in range(len(values)):
        x = values[i]
        inverse = _F32(1) / np.sqrt(_F32(1) + x * x)
        gate = _F32(0.5) + _F32(0.5) * x * inverse
        values[i] = x * gate
        derivatives[i] = gate + _F32(0.5) * x * inverse * inverse * inverse
    for i in range(len(activations)):
        activations[i, 0], slopes[i, 0] = 1, 0


@jit_kernel
def _run_forward(network: Network, rows: np.ndarray, layers: tuple[np.ndarray, ...]) -> None:
    first, second, third, bypass = layers
    batch, hidden, output = network.batch, network.hidden, network.output
    for i in range(len(rows)):
        source = network.inputs[rows[i]]
        for j in range(len(source)):
            batch[i, j] = source[j]
    _multiply_matrices(batch, first, hidden[0])
    _apply_activation(hidden[0], hidden[1])
    _multiply_matrices(hidden[0], second, hidden[3])
    _apply_activation(hidden[3], hidden[4])
    _multiply_matrices(hidden[3], third, output[0])
    _multiply_matrices(batch, bypass, output[2])
    for i in range(len(rows)):
        offsets = network.offsets[rows[i]]
        for j in range(len(offsets)):
            output[0, i, j] += output[2, i, j] + offsets[j]


@jit_kernel
def _multiply_elements(values: np.ndarray, factors: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] *= factors[i]


@jit_kernel
def _run_backward(network: Network, step: int, learning_rate: float, decay: float) -> None:
    """Backpropagate `network.output[1]`, and take one AdamW step uphill."""
    _, second, third, _ = network.weights
    gradients = network.gradients
    batch, hidden, upstream = network.batch, network.hidden, network.output[1]
    _multiply_matrices(batch.T, upstream, gradients[3])
    _multiply_matrices(hidden[3].T, upstream, gradients[2])
    _multiply_transposed(upstream, third, network.transposed, hidden[5])
    _multiply_elements(hidden[5].reshape(-1), hidden[4].reshape(-1))
    _multiply_matrices(hidden[0].T, hidden[5], gradients[1])
    _multiply_transposed(hidden[5], second, network.transposed, hidden[2])
    _multiply_elements(hidden[2].reshape(-1), hidden[1].reshape(-1))
    _multiply_matrices(batch.T, hidden[2], gradients[0])
    state = network.state
    weights, average, gradient, mean, square = state[0], state[1], state[2], state[3], state[4]
    rate = _F32(learning_rate * np.sqrt(1 - 0.99**step))
    retention, smoothing = _F32(1 - learning_rate * decay), _F32(max(0.01, 8 / (step + 7)))
    for i in range(len(weights)):
        value = gradient[i] + _F32(1e-12)  # keeps the moments of unused weights normal floats
        mean[i] += _F32(0.1) * (value - mean[i])
        square[i] += _F32(0.01) * (value * value - square[i])
        weights[i] = retention * weights[i] + rate * mean[i] / (np.sqrt(square[i]) + _F32(1e-4))
        average[i] += smoothing * (weights[i] - average[i])


@jit_kernel
def _exponentiate_scores(scores: np.ndarray, maxima: np.ndarray, totals: np.ndarray) -> None:
    """Replace each column by exp(score − maximum), to a relative error of 1e-4, and sum it."""
    for i in range(len(totals)):
        maxima[i], totals[i] = scores[0, i], 0
    for j in range(len(scores)):
        row = scores[j]
        for i in range(len(row)):
            maxima[i] = row[i] if row[i] > maxima[i] else maxima[i]
    for j in range(len(scores)):
        row = scores[j]
        for i in range(len(row)):
            x = row[i] - maxima[i]
            x = (x if x > _MIN_LOGIT else _MIN_LOGIT) * _F32(1 / 64)
            x = _F32(1) + x * (_F32(1) + x * (_F32(0.5) + x * (_F32(1 / 6) + x * _F32(1 / 24))))
            for _ in range(6):
                x *= x
            row[i] = x
            totals[i] += x


@jit_kernel
def _fold_norms(anchors: np.ndarray, candidates: np.ndarray) -> None:
    """Set the last columns so that a·b becomes −‖a − b‖²/2 + c(b), up to a function of a.

    c is the last column of `candidates`.
    """
    last = anchors.shape[1] - 1
    for i in range(len(anchors)):
        norm = _F32(0)
        for j in range(last):
            norm += candidates[i, j] * candidates[i, j]
        anchors[i, last] = 1
        candidates[i, last] -= norm * _F32(0.5)


@jit_kernel
def train_critic(
    anchor: Network,
    candidate: Network,
    batches: np.ndarray,
    first_step: int,
    learning_rate: float,
    decay: float,
    scores: np.ndarray,
    work: np.ndarray,
) -> None:
    """Take one step on the InfoNCE objective for each row of indices in `batches`."""
    a, a_gradient = anchor.output[0], anchor.output[1]
    b, b_gradient = candidate.output[0], candidate.output[1]
    maxima, totals, last = work[0], work[1], a.shape[1] - 1
    for index in range(len(batches)):
        _run_forward(anchor, batches[index], anchor.weights)
        _run_forward(candidate, batches[index], candidate.weights)
        _fold_norms(a, b)
        _multiply_transposed(b, a, anchor.transposed, scores)
        _exponentiate_scores(scores, maxima, totals)
        for i in range(len(totals)):
            totals[i] = _F32(-1) / totals[i]
        for j in range(len(scores)):
            _multiply_elements(scores[j], totals)
            scores[j, j] += _F32(1)
        _multiply_matrices(scores.T, b, a_gradient)
        _multiply_matrices(scores, a, b_gradient)
        for i in range(len(a)):
            a_gradient[i, last], total = 0, b_gradient[i, last]
            for j in range(last):
                b_gradient[i, j] -= total * b[i, j]
        _run_backward(anchor, first_step + index, learning_rate, decay)
        _run_backward(candidate, first_step + index, learning_rate, decay)


@jit_kernel
def compute_embeddings(network: Network, rows: np.ndarray, out: np.ndarray) -> None:
    """Embed `rows` with the moving average of the weights."""
    batch_size = len(network.batch)
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        _run_forward(network, batch, network.averages)
        for i in range(len(batch)):
            for j in range(out.shape[1]):
                out[start + i, j] = network.output[0, i, j]


@jit_kernel
def compute_match_probabilities(
    anchors: np.ndarray,
    candidates: np.ndarray,
    count: int,
    scores: np.ndarray,
    transposed: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute each anchor's softmax probability of its own row among `count` candidates.

    The embeddings are padded to a multiple of the width of `scores`, and are overwritten.
    """
    _fold_norms(anchors, candidates)
    width = scores.shape[1]
    for start in range(0, count, width):
        _multiply_transposed(candidates, anchors[start : start + width], transposed, scores)
        _exponentiate_scores(scores[:count], work[0], work[1])
        for i in range(min(width, count - start)):
            out[start + i] = scores[start + i, i] / work[1, i]
