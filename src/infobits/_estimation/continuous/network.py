"""A neural critic that starts from given embeddings, and the InfoNCE terms of any embeddings.

A pair of embeddings (a, b), one sample a row, scores x against y as −‖a − b‖²/2 + c, where c is
the last column of b and the last column of a is unused.
"""

import math

import numpy as np

from ..._kernels.contrastive import (
    TILE_WIDTH,
    Network,
    compute_embeddings,
    compute_match_probabilities,
    train_critic,
)

type Embeddings = tuple[np.ndarray, np.ndarray]

_HIDDEN_SIZE = 32
_BATCH_SIZE = 128
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.15
_VALIDATION_INTERVAL = 64
_MAX_STEPS = 3072
_ANCHOR_BLOCK = 64
SELECTION_CANDIDATES = 128
"""The candidates for each row when critics are only compared with each other."""


def round_to_tile(size: int, tile: int = TILE_WIDTH) -> int:
    return -(-size // tile) * tile


def compute_infonce_terms(embeddings: Embeddings, max_candidates: int) -> np.ndarray:
    """Compute log(K·softmax) of each row's own y among the K rows of its block.

    On rows that the critic has not seen, the expected term is at most the mutual information
    (van den Oord, Li and Vinyals, 2018). That still holds after the softmax is mixed with a
    little of the uniform distribution, which bounds the effect of an outlier.
    """
    row_count, width = embeddings[0].shape
    block_count = -(-row_count // max_candidates)
    size = round_to_tile(-(-row_count // block_count), _ANCHOR_BLOCK)
    scores, work = np.split(np.empty((size + 2, _ANCHOR_BLOCK), np.float32), [size])
    transposed, ratios = np.empty(_ANCHOR_BLOCK * width, np.float32), np.empty(row_count)
    padded = np.zeros((2, size, width), np.float32)
    for block in range(block_count):  # interleaved, so that dependent rows rarely compete
        count = len(range(block, row_count, block_count))
        padded[0, :count], padded[1, :count] = (part[block::block_count] for part in embeddings)
        padded[:, count:], out = 0, np.empty(count, np.float32)
        compute_match_probabilities(padded[0], padded[1], count, scores, transposed, work, out)
        ratios[block::block_count] = out * count
    uniform_weight = 0.5 / max(row_count, 500)
    return np.log((1 - uniform_weight) * ratios + uniform_weight)


def _make_network(
    inputs: np.ndarray, offsets: np.ndarray, batch_size: int, rng: np.random.Generator
) -> Network:
    """Initialize a network whose output starts near `offsets`. `inputs` has one feature a row."""
    input_size, output_size = round_to_tile(len(inputs) + 1, 4), offsets.shape[1]
    padded = np.zeros((inputs.shape[1], input_size), np.float32)
    padded[:, : len(inputs)], padded[:, len(inputs)] = inputs.T.clip(-8, 8), 1
    layers = [
        rng.normal(size=(input_size, _HIDDEN_SIZE)) * math.sqrt(1 / (len(inputs) + 1)),
        rng.normal(size=(_HIDDEN_SIZE, _HIDDEN_SIZE)) / math.sqrt(_HIDDEN_SIZE),
        rng.normal(size=(_HIDDEN_SIZE, output_size)) * 0.01,  # zero is a saddle point
        np.zeros((input_size, output_size)),
    ]
    weights = np.concatenate([layer.ravel() for layer in layers])
    state = np.zeros((5, len(weights)), np.float32)
    state[:2] = weights
    splits = np.cumsum([layer.size for layer in layers[:-1]])
    shapes = [layer.shape for layer in layers]
    views = [
        tuple(map(np.reshape, np.split(row, splits), shapes, strict=True)) for row in state[:3]
    ]
    return Network(
        padded,
        offsets,
        state,
        views[0],
        views[1],
        views[2],
        np.zeros((batch_size, input_size), np.float32),
        np.zeros((6, batch_size, _HIDDEN_SIZE), np.float32),
        np.zeros((3, batch_size, output_size), np.float32),
        np.zeros(max(batch_size, _HIDDEN_SIZE) * max(output_size, _HIDDEN_SIZE), np.float32),
    )


class NeuralCritic:
    """Two networks, trained by AdamW on `fit_rows` with early stopping on `validation_rows`.

    Attributes:
        gains: For each validation row, the best network's term less the initial critic's.
    """

    def __init__(
        self,
        inputs: tuple[np.ndarray, np.ndarray],
        initial: Embeddings,
        fit_rows: np.ndarray,
        validation_rows: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        batch_size = min(_BATCH_SIZE, len(fit_rows) // TILE_WIDTH * TILE_WIDTH)
        self._networks = anchor, candidate = [
            _make_network(features, offsets, batch_size, rng)
            for features, offsets in zip(inputs, initial, strict=True)
        ]
        scores, work = np.split(np.empty((batch_size + 2, batch_size), np.float32), [batch_size])
        initial_rows = initial[0][validation_rows], initial[1][validation_rows]
        baseline = compute_infonce_terms(initial_rows, SELECTION_CANDIDATES)
        has_signal = baseline.mean() > 0.05  # a network that starts from nothing may plateau
        interval = min(_VALIDATION_INTERVAL, max(2 * len(fit_rows) // batch_size, 8))
        self.gains, best_step = np.full(len(baseline), -np.inf), 0
        best_weights = [network.state[1].copy() for network in self._networks]
        for step in range(interval, _MAX_STEPS + 1, interval):
            batches = fit_rows[rng.integers(len(fit_rows), size=(interval, batch_size))]
            first_step = step - interval + 1
            train_critic(
                anchor, candidate, batches, first_step, _LEARNING_RATE, _WEIGHT_DECAY, scores, work
            )
            terms = compute_infonce_terms(self.embed_rows(validation_rows), SELECTION_CANDIDATES)
            gain, best_gain = (terms - baseline).mean(), self.gains.mean()
            if gain > best_gain:
                self.gains = terms - baseline
                best_weights = [network.state[1].copy() for network in self._networks]
                best_step = step if gain > max(best_gain, 0) + 1e-3 else best_step
            max_stalled_steps = (3 if best_step or not has_signal else 2) * interval
            if step - best_step >= max(max_stalled_steps, best_step / 2):
                break
        for network, weights in zip(self._networks, best_weights, strict=True):
            network.state[1] = weights

    def embed_rows(self, rows: np.ndarray) -> Embeddings:
        out = np.empty((2, len(rows), self._networks[0].offsets.shape[1]), np.float32)
        for network, part in zip(self._networks, out, strict=True):
            compute_embeddings(network, rows, part)
        return out[0], out[1]
