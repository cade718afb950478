"""The capacity of a discrete memoryless channel.

For any input distribution r with output distribution q, the capacity lies between the mean under r
and the largest of the divergences KL(row‖q). The search ends when those two bounds meet.
"""

import math
from typing import Any

import numpy as np

from .._core.recognition import is_mapping
from .._core.tiling import BLOCK_SIZE
from .._core.units import Base, get_nats_per_unit
from .divergences import kl_divergence
from .engine.evaluation import evaluate_measure
from .engine.formulas import ENTROPY
from .engine.inputs import Weights, prepare_operands

MAX_ACTIVE_INPUTS = 8192
"""The maximum size of the search's active set; memory grows with its square."""

_INITIAL_ACTIVE_INPUTS = 256


class _Channel:
    def __init__(self, weights: Any) -> None:
        self.weights = weights  # divergences are taken from these, before any rounding
        if isinstance(weights, np.ndarray):
            rows = weights / weights.max(axis=1, keepdims=True).astype(np.float64)
            self.rows = (rows / rows.sum(axis=1, keepdims=True)).astype(np.float64)
        else:
            self.rows = weights.astype(np.float64)
            for reduce in (np.maximum, np.add):
                scale = reduce.reduceat(self.rows.data, self.rows.indptr[:-1])
                self.rows.data /= np.repeat(scale, np.diff(self.rows.indptr))

    def compute_output(self, inputs: np.ndarray) -> np.ndarray:
        # The floor keeps a product that underflows from looking like an impossible output.
        return np.maximum(inputs @ self.rows, math.ulp(0.0))

    def compute_divergences(self, output: np.ndarray) -> np.ndarray:
        return kl_divergence(self.weights, output, base="e", normalize=True)

    def compute_negative_hessian(self, output: np.ndarray) -> np.ndarray:
        """Return minus the Hessian of the mutual information, along directions that keep Σ r."""
        count = self.rows.shape[0]
        hessian = np.zeros((count, count))
        used = np.flatnonzero(output > 1e-300)
        for columns in np.array_split(used, -(-len(used) * count // (16 * BLOCK_SIZE))):
            part = self.rows[:, columns]
            part = part if isinstance(part, np.ndarray) else part.toarray()
            centered = (part - output[columns]) / np.sqrt(output[columns])
            hessian += centered @ centered.T
        return hessian


def _has_converged(inputs: np.ndarray, divergences: np.ndarray, margin: float = 1.0) -> bool:
    """Return whether the bounds meet, to 13 digits or to the rounding of the outputs."""
    lower = inputs @ divergences
    tolerance = 1e-13 * lower + 2e-15 * math.sqrt(lower) + 1e-30
    return bool(divergences.max() - lower <= margin * tolerance)


def _compute_step_length(values: np.ndarray, step: np.ndarray) -> float:
    """Return the fraction of `step` that keeps `values` well above 0."""
    return 1 / max(1.0, float((-step / values).max()) / 0.99)


def _solve_interior_point(channel: _Channel) -> np.ndarray:
    """Optimize the inputs by primal-dual Newton steps. Blahut-Arimoto can need millions."""
    count = channel.rows.shape[0]
    inputs, slack = np.full(count, 1 / count), None
    for _ in range(200):
        output = channel.compute_output(inputs)
        divergences = channel.compute_divergences(output)
        if _has_converged(inputs, divergences, margin=0.5):
            break
        lower = inputs @ divergences
        duality_gap = divergences.max() - lower
        slack = np.full(count, duality_gap) if slack is None else slack
        barrier = 0.1 * max(inputs @ slack, 0.1 * duality_gap) / count
        system = channel.compute_negative_hessian(output)
        system[np.diag_indices(count)] = system.diagonal() * (1 + 1e-13) + slack / inputs
        sides = np.stack([divergences - lower + barrier / inputs, np.ones(count)], axis=1)
        ascent, constraint = np.linalg.solve(system, sides).T
        step = ascent - constraint * (ascent.sum() / constraint.sum())
        slack_step = (barrier - slack * step) / inputs - slack
        inputs = inputs + _compute_step_length(inputs, step) * step
        inputs /= inputs.sum()
        slack = slack + _compute_step_length(slack, slack_step) * slack_step
    return inputs


def _solve_capacity(weights: Any) -> tuple[float, np.ndarray]:
    channel, count = _Channel(weights), weights.shape[0]
    inputs = np.full(count, 1 / count)
    step_count = 50 if count > _INITIAL_ACTIVE_INPUTS else 1
    for _ in range(step_count):  # Blahut-Arimoto finds the likely inputs
        divergences = channel.compute_divergences(channel.compute_output(inputs))
        if _has_converged(inputs, divergences):
            return inputs @ divergences, inputs
        inputs = inputs * np.exp(divergences - divergences.max())
        inputs /= inputs.sum()
    active = np.argsort(-inputs, kind="stable")[:_INITIAL_ACTIVE_INPUTS]
    while len(active) <= MAX_ACTIVE_INPUTS:
        inputs = np.zeros(count)
        inputs[active] = _solve_interior_point(_Channel(weights[active]))
        divergences = channel.compute_divergences(channel.compute_output(inputs))
        if _has_converged(inputs, divergences):
            return inputs @ divergences, inputs
        improving = np.flatnonzero(divergences > divergences[active].max())
        if not improving.size:
            raise ArithmeticError("the bounds on the capacity did not meet to 13 digits")
        improving = improving[np.argsort(-divergences[improving], kind="stable")]
        active = np.concatenate([active, improving[: len(active)]])
    raise ValueError(
        f"channel needs more than {MAX_ACTIVE_INPUTS} of its inputs; merge similar rows"
    )


def channel_capacity(
    channel: Weights,
    *,
    base: Base = 2,
    axis: int = -1,
    normalize: bool = False,
    return_input: bool = False,
) -> Any:
    """Compute the capacity of a channel, max I(X; Y) over p(x), per use (Shannon, 1948).

    Args:
        channel: p(y|x), with a row for each input x that sums to 1: an array-like, a DataFrame, a
            sparse array, or a list or dict of dicts. Further leading axes are batches.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outputs y. The inputs are on the last of the other axes.
        normalize: Accept counts or weights with any positive total.
        return_input: Also return an input distribution that achieves the capacity, in row order.

    Returns:
        A float64 for one channel and an array for a batch, paired with the input distributions if
        `return_input`.

    Raises:
        ValueError: `channel` is not a matrix of distributions, or needs more than 8,192 active
            inputs.
        ArithmeticError: The bounds on the capacity did not converge.

    Examples:
        >>> print(channel_capacity([[0.9, 0.1], [0.1, 0.9]]))
        0.531004406411
        >>> channel_capacity([[1, 0], [0.5, 0.5]], return_input=True)[1]
        array([0.6, 0.4])
    """
    unit = get_nats_per_unit(base)
    given = {"channel": list(channel.values()) if is_mapping(channel) else channel}
    (x,) = prepare_operands(given, axis, normalize)
    if not x.batch or not x.batch[-1]:
        raise ValueError("channel must be a matrix, with a row of p(y|x) for each input x")
    evaluate_measure(ENTROPY, given, axis, normalize)  # checks every row
    capacities, inputs = np.empty(x.batch[:-1]), np.empty(x.batch)
    for index in np.ndindex(capacities.shape):
        weights = x.rows.tocsr() if x.sparse else x.rows[index]
        capacities[index], inputs[index] = _solve_capacity(weights)
    return (capacities / unit, inputs) if return_input else capacities / unit
