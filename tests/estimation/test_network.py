"""The critic's kernels, against NumPy and against finite differences."""

import numpy as np
import pytest
from scipy import interpolate, special

from infobits._estimation.continuous import network, regression
from infobits._kernels.contrastive import train_critic


def compute_log_softmax(a, b):
    scores = b[:, -1] - ((a[:, None, :-1] - b[:, :-1]) ** 2).sum(2) / 2
    return special.log_softmax(scores.astype(np.float64), 1).diagonal()


@pytest.mark.parametrize("row_count", [1, 63, 64, 130])
def test_infonce_terms_match_their_definition(row_count):
    a, b = np.random.default_rng(0).normal(0, 0.5, (2, row_count, 16)).astype(np.float32)
    expected = np.log(0.999 * row_count * np.exp(compute_log_softmax(a, b)) + 0.001)
    assert network.compute_infonce_terms((a, b), 256) == pytest.approx(expected, abs=5e-4)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    offsets = rng.normal(0, 0.5, (2, 32, 16)).astype(np.float32)
    sides = [network._make_network(rng.normal(size=(3, 32)), part, 32, rng) for part in offsets]
    for side in sides:
        side.state[0] = rng.normal(0, 0.2, side.state.shape[1])

    def embed_rows(side, layers):
        hidden = side.inputs
        for layer in layers[:2]:
            hidden = hidden @ layer
            hidden = hidden * (1 + hidden / np.hypot(hidden, 1)) / 2
            hidden[:, 0] = 1
        return side.offsets + hidden @ layers[2] + side.inputs @ layers[3]

    weights = [[layer.astype(np.float64) for layer in side.weights] for side in sides]
    work = np.empty((32, 32), np.float32), np.empty((2, 32), np.float32)
    train_critic(*sides, np.arange(32)[None], 1, 0.0, 0.0, *work)
    for side, layers in zip(sides, weights, strict=True):
        for layer, gradient in zip(layers, side.gradients, strict=True):
            direction, values = rng.normal(0, 1e-6, layer.shape), []
            for _ in range(2):
                values.append(
                    compute_log_softmax(*map(embed_rows, sides, weights, strict=True)).sum()
                )
                layer += direction
            assert (gradient * direction).sum() == pytest.approx(values[1] - values[0], rel=5e-3)


def test_spline_basis_matches_scipy():
    values = np.random.default_rng(0).exponential(size=200)
    knots = regression._select_knots(values, 7)
    expected = interpolate.BSpline.design_matrix(values, np.pad(knots, 3, "edge"), 3).toarray()
    np.testing.assert_allclose(regression._make_spline(values, knots).T, expected, atol=1e-14)
