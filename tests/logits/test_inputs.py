import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import infobits
from infobits import logits
from tests.logits.logit_oracle import compute_exact_binary

RNG = np.random.default_rng(0)
INF, NAN = np.inf, np.nan


def compute_naive_kl(a, b, axis=-1):
    p, q = log_softmax(np.float64(a), axis), log_softmax(np.float64(b), axis)
    return (np.exp(p) * (p - q)).sum(axis), np.exp(q) - np.exp(p)


def sample_logits(*shape):
    return 2 * RNG.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    "shape", [(1,), (5, 16), (33, 17), (9, 257), (7, 3, 40), (2, 3, 4, 5), (30001, 9), (40, 9001)]
)
@pytest.mark.parametrize("axis", [-1, 0])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.flip])
def test_shapes_and_layouts(shape, axis, layout):
    a, b = layout(sample_logits(*shape)), sample_logits(*shape)
    value, _, q_gradient = logits.kl_divergence_with_grad(a, b, base="e", axis=axis)
    expected = compute_naive_kl(a, b, axis)
    np.testing.assert_allclose(value, expected[0], 1e-5)
    np.testing.assert_allclose(q_gradient, expected[1], atol=1e-6)
    classes = RNG.integers(0, shape[axis], np.shape(value))
    losses = np.take_along_axis(
        -log_softmax(np.float64(a), axis), np.expand_dims(classes, axis), axis
    )
    actual = logits.cross_entropy(a, classes, base="e", axis=axis)
    np.testing.assert_allclose(actual, losses.squeeze(axis), 1e-5)


@pytest.mark.parametrize("rows", [3, 700])
def test_broadcasting(rows):
    a, b = sample_logits(rows, 1, 30), sample_logits(11, 30)
    for pair in [(a, b), (b, a), (b[0], a), (a, b[0])]:
        value, p_gradient, q_gradient = logits.kl_divergence_with_grad(*pair, base="e")
        expected = compute_naive_kl(*pair)
        np.testing.assert_allclose(value, expected[0], 1e-5)
        np.testing.assert_allclose(q_gradient, expected[1], atol=1e-6)
        assert p_gradient.shape == q_gradient.shape
    all_losses = logits.cross_entropy(a, np.arange(30), base="e")
    np.testing.assert_allclose(all_losses, -log_softmax(np.float64(a[:, 0]), -1), 1e-5)
    for z, t in [(a, b > 0), (a, True), (0.3, b > 0), (b.T, b.T > 1)]:
        expected = np.logaddexp(0, np.where(t, -np.float64(z), z))
        np.testing.assert_allclose(logits.binary_cross_entropy(z, t, base="e"), expected, 1e-12)


def test_other_containers(tmp_path):
    a = np.array([[1.0, 2, 4], [0, 0, 3]])
    np.save(tmp_path / "a.npy", a)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    for container in [
        mapped,
        a.tolist(),
        a.astype(int),
        a.astype(">f8"),
        np.longdouble(a),
        pd.DataFrame(a),
    ]:
        np.testing.assert_allclose(logits.entropy(container), logits.entropy(a), 1e-15)
    for target in [[2, 0], np.uint8([2, 0]), [[0, 0, 1], [1, 0, 0]], np.eye(3, dtype=bool)[[2, 0]]]:
        expected = -log_softmax(a, 1)[[0, 1], [2, 0]]
        np.testing.assert_allclose(logits.cross_entropy(a, target, base="e"), expected, 1e-14)
    assert logits.entropy(np.empty((0, 4))).shape == logits.cross_entropy(a[:0], []).shape == (0,)
    assert logits.binary_cross_entropy([], []).shape == (0,)
    assert isinstance(logits.binary_cross_entropy(0, 1), np.float64)


@pytest.mark.parametrize("shape", [(3, 5), (40, 5), (3, 600)])
@pytest.mark.parametrize("options", [{}, {"ignore_index": 0}])
def test_ignored_rows_give_zeros_whatever_they_hold(shape, options):
    rows, target = sample_logits(*shape), RNG.integers(1, 5, shape[0])
    values, gradient = logits.cross_entropy_with_grad(rows, target)
    rows[1], target[1], values[1], gradient[1] = NAN, options.get("ignore_index", -100), 0, 0
    actual = logits.cross_entropy_with_grad(rows, target, **options)
    assert all(map(np.array_equal, actual, (values, gradient), strict=True))


def test_soft_targets_are_normalized_exactly():
    assert logits.cross_entropy([0, 0, 0], [0.33] * 3) == pytest.approx(np.log2(3), 1e-15)


def test_results_do_not_depend_on_the_thread_count():
    a, b = sample_logits(2, 300, 2001)
    threaded = logits.js_divergence_with_grad(a, b)
    infobits.set_num_threads(1)
    try:
        serial = logits.js_divergence_with_grad(a, b)
    finally:
        infobits.set_num_threads(None)
    assert all(map(np.array_equal, threaded, serial, strict=False))


def test_only_results_are_allocated():
    a, b = sample_logits(2, 200, 20000).astype(np.float16)
    logits.kl_divergence(a, b)
    tracemalloc.start()
    logits.kl_divergence(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 50


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(3, 40, 5), (3, 40, 2000)])
@pytest.mark.parametrize("invalid", [NAN, INF, -INF])
def test_invalid_rows_are_named(invalid, shape, dtype):
    valid = sample_logits(*shape).astype(dtype)
    a = valid.copy()
    a[2, 37, slice(None) if invalid == -INF else 4] = invalid
    expected_message = (
        r"\[2, 37, :\] is wholly masked" if invalid == -INF else rf"\[2, 37, 4\] is {invalid}"
    )
    for name, function in [
        ("logits", lambda: logits.entropy(a)),
        ("logits", lambda: logits.cross_entropy(a, 0)),
        ("p_logits", lambda: logits.kl_divergence(a, valid)),
        ("q_logits", lambda: logits.kl_divergence(valid, a)),
        ("p_logits", lambda: logits.kl_divergence(a, a)),
        ("q_logits", lambda: logits.js_divergence(valid, a)),
    ]:
        with pytest.raises(ValueError, match=name + expected_message):
            function()


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: logits.entropy([[0, 1], [NAN, 2]], axis=0), r"logits\[1, 0\].*logits\[:, 0\]"),
        (lambda: logits.kl_divergence(np.zeros((3, 2)), [0, NAN]), r"q_logits\[1\] is nan"),
        (lambda: logits.cross_entropy([[1, 2]] * 2, [0, 2]), r"target\[1\] is 2.*0 to 1"),
        (
            lambda: logits.cross_entropy(sample_logits(20, 2), [0] * 19 + [-1]),
            r"target\[19\] is -1",
        ),
        (lambda: logits.cross_entropy([1, 2], 2**62), "out of range"),
        (lambda: logits.cross_entropy([[1, 2]] * 2, [[1, 0], [0.5, 0.4]]), r"\[1, :\] sums to 0.9"),
        (lambda: logits.cross_entropy([1, 2], [1.5, -0.5]), r"target\[0\] is 1.5"),
        (lambda: logits.cross_entropy([1, 2], [1, NAN]), r"target\[1\] is nan"),
        (lambda: logits.cross_entropy([[1, 2]] * 2, [0.0, 1.0]), "as integers"),
        (lambda: logits.cross_entropy([[1, 2]] * 2, [[0], [1]]), "one axis fewer"),
        (lambda: logits.cross_entropy([[1, 2]] * 2, [0, 1, 0]), "must match or broadcast"),
        (lambda: logits.kl_divergence([1, 2], [1]), "2 outcomes"),
        (lambda: logits.binary_cross_entropy([0, NAN], 1), r"logits\[1\] is nan"),
        (lambda: logits.binary_cross_entropy([0, 1], [1, -1]), r"target\[1\] is -1"),
        (lambda: logits.binary_cross_entropy(0, 2), "target is 2"),
        (lambda: logits.entropy([1, 2], temperature=0), "temperature"),
        (lambda: logits.entropy([1, 2], temperature="2"), "temperature"),
        (lambda: logits.entropy([1, 2], softcap=-1), "softcap must be positive"),
        (lambda: logits.js_divergence([1, 2], [1, 2], beta=1), "beta must be strictly"),
        (lambda: logits.cross_entropy([1, 2], 0, ignore_index=None), "ignore_index"),
        (lambda: logits.cross_entropy([[0.1, 0.9]] * 4, 0), "logits holds probabilities"),
        (lambda: logits.kl_divergence(np.arange(9), np.arange(9) / 36), "q_logits holds prob"),
        (lambda: logits.entropy([1, 2], axis=1), "axis"),
        (lambda: logits.entropy([]), "no outcomes"),
        (lambda: logits.entropy(1.0), "single number"),
        (lambda: logits.entropy(["a"]), "real numbers"),
        (lambda: logits.kl_divergence(pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), "labels"),
    ],
)
def test_invalid_input_is_rejected(call, expected_message):
    with pytest.raises((ValueError, TypeError), match=expected_message):
        call()


@pytest.mark.parametrize("extreme", [0, 59, -59, 61, 100, -700, 3e38, INF])
def test_binary_losses_of_float32_are_accurate(extreme):
    z = np.float32([*np.linspace(-30, 30, 601), extreme])
    for t in (z > 0, z < 0, np.full(z.shape, 0.25, np.float32)):
        expected = [compute_exact_binary(float(a), float(b))[0] for a, b in zip(z, t, strict=True)]
        np.testing.assert_allclose(logits.binary_cross_entropy(z, t, base="e"), expected, 1e-5)
