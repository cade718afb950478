"""Two synthetic models that the tests of `compare` share."""

import numpy as np
import pytest

_RNG = np.random.default_rng(0)
REFERENCE = 2 * _RNG.standard_normal((6, 50, 40), np.float32)
_NOISE = _RNG.standard_normal(REFERENCE.shape, np.float32)
CANDIDATE = REFERENCE + _NOISE * np.float32(_RNG.random((6, 1, 1)))
TARGETS = (REFERENCE + _RNG.gumbel(size=REFERENCE.shape)).argmax(-1)
MASK = np.arange(50) < np.array([50, 3, 0, 20, 49, 31])[:, None]


def make_causal_model(sequence_count, length, margin=6):
    """Return two models' logits, whose rows predict the next token, and the tokens."""
    rng = np.random.default_rng(1)
    tokens = rng.integers(200, size=(sequence_count, length))
    noise = rng.standard_normal((2, sequence_count, length, 200))
    reference = np.float32(noise[0] + margin * np.eye(200)[np.roll(tokens, -1, 1)])
    return reference, reference + np.float32(noise[1]), tokens


def collect_numbers(document):
    if isinstance(document, dict):
        return collect_numbers(list(document.values()))
    if isinstance(document, list):
        return [number for item in document for number in collect_numbers(item)]
    return [document] if isinstance(document, int | float) else []


def assert_same_report(actual, expected, tolerance=1e-5):
    expected_numbers = pytest.approx(collect_numbers(expected.to_dict()), rel=tolerance)
    assert collect_numbers(actual.to_dict()) == expected_numbers
