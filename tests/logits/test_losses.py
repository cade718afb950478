import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from infobits import logits
from infobits.logits import _engine
from tests.logits.logit_oracle import (
    CASES,
    INF,
    assert_accurate,
    compute_exact,
    compute_exact_binary,
    make_case,
)

NAMES = ["entropy", "cross_entropy", "kl_divergence", "js_divergence"]


@pytest.fixture
def set_engine_limit(monkeypatch):
    def set_limit(name, value):
        monkeypatch.setattr(_engine, name, value)
        _engine._prepare_row_launch.cache_clear()

    yield set_limit
    _engine._prepare_row_launch.cache_clear()


def call_loss(name, a, b, suffix="_with_grad", **options):
    return getattr(logits, name + suffix)(*[a, b][: 1 + (name != "entropy")], base="e", **options)


@pytest.mark.parametrize("temperature", [1.0, 0.7])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("label", CASES)
@pytest.mark.parametrize("name", NAMES)
def test_hard_rows_match_mpmath(name, label, dtype, temperature):
    a, b, expected, tolerance = make_case(name, label, dtype, temperature)
    actual = call_loss(name, a, b, temperature=temperature)
    assert_accurate(name, label, actual, expected, tolerance)
    assert actual[0] == call_loss(name, a, b, "", temperature=temperature)
    assert actual[0].dtype == np.float64
    assert actual[1].dtype == dtype
    # The same row among others, laid out so that the vectors run across rows.
    batch = [np.asfortranarray(np.tile(x[::-1], (19, 1))) for x in (a, b)]
    batch[0][17], batch[1][17] = a, b
    actual = call_loss(name, *batch, temperature=temperature)
    assert_accurate(name, label, [x[17] for x in actual], expected, tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("label", CASES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("entropy", {"softcap": 30.0}),
        ("kl_divergence", {"softcap": 30.0}),
        ("kl_divergence", {"softcap": 1.5}),
        ("js_divergence", {"softcap": 30.0, "beta": 0.9}),
        ("js_divergence", {"beta": 1e-4}),
    ],
    ids=str,
)
def test_softcap_and_beta_match_mpmath(name, options, label, dtype, set_engine_limit):
    set_engine_limit("LONG_ROW_LENGTH", 10_000)  # all rows share one kernel
    a, b, expected, tolerance = make_case(name, label, dtype, 0.7, **options)
    actual = call_loss(name, a, b, temperature=0.7, **options)
    # Beyond 150 times the cap, the derivative of tanh stays at 1e-130 instead of decaying further.
    assert_accurate(name, label, actual, expected, tolerance, floor=1e-125)


def test_softcap_applies_to_class_and_soft_targets():
    rows = np.float32([[90, 25, -INF, -3], [-400, 1, 2, 35]])
    for target in ([0, 1], np.eye(4, dtype=np.float32)[:2]):
        actual = call_loss("cross_entropy", rows, target, temperature=0.7, softcap=30)
        for k in range(2):
            expected = compute_exact("cross_entropy", rows[k], np.eye(4)[k], 0.7, 30)
            np.testing.assert_allclose(actual[0][k], expected[0], 1e-5)
            np.testing.assert_allclose(actual[1][k], expected[1], 1e-5, 1e-30)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("margin", [0, 1, 18, 40, 80, 200, -18, -200])
@pytest.mark.parametrize("length", [2, 37])
def test_class_indices_match_mpmath(length, margin, dtype, tolerance):
    rows = np.random.default_rng(1).standard_normal((length, length)) + margin * np.eye(length)
    rows = rows.astype(dtype)
    values, gradient = logits.cross_entropy_with_grad(rows, np.arange(length), base="e")
    for k in (0, length - 1):
        expected = compute_exact("cross_entropy", rows[k], np.eye(length)[k])
        np.testing.assert_allclose(values[k], expected[0], tolerance)
        np.testing.assert_allclose(gradient[k], expected[1], tolerance, 1e-37)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_binary_cross_entropy_matches_mpmath(dtype):
    z = np.array([-INF, -700, -200, -18, -1, -0.5, -1e-4, 0, 1e-7, 0.3, 18, 40, 6e4, INF], dtype)
    t = np.array([0, 2.0**-10, 0.25, 0.5, 1], dtype)
    values, gradient = logits.binary_cross_entropy_with_grad(z[:, None], t, base="e")
    expected = np.array([[compute_exact_binary(x, y) for y in t] for x in z])
    np.testing.assert_allclose(values, expected[..., 0], 1e-13)
    tolerance = (1e-13, 0) if dtype == np.float64 else (1e-7, 1e-44)
    np.testing.assert_allclose(gradient, expected[..., 1], *tolerance)


def test_units_and_temperature_scale_gradients():
    z, t = np.array([0.3, -2.0, 5.0]), np.array([0.2, 0.0, 0.8])
    for function in (logits.binary_cross_entropy_with_grad, logits.cross_entropy_with_grad):
        value, gradient = function(z, t, temperature=4, base=10)
        in_nats = function(z / 4, t, base="e")
        np.testing.assert_allclose(value, in_nats[0] / np.log(10), 1e-14)
        np.testing.assert_allclose(gradient, in_nats[1] / 4 / np.log(10), 1e-14)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_identical_and_masked_rows_are_exact(dtype):
    a = np.array([[1, -INF, 3.3], [0, -1000, 1]], dtype)
    assert logits.kl_divergence(a, a).tolist() == logits.js_divergence(a, a).tolist() == [0, 0]
    assert logits.kl_divergence(a[1], a[1] + 8) == 0
    assert logits.kl_divergence(a[1], a[0]) == INF  # though p underflows there
    assert logits.cross_entropy(a[0], 1) == INF
    assert logits.cross_entropy(a[0], np.array([0.5, 0.5, 0], dtype)) == INF
    assert not np.signbit(logits.entropy(a[0, :2]))
    assert logits.entropy(a[0, :2]) == logits.entropy(a[0, :1]) == 0
    assert logits.js_divergence(a[0, :2], a[0, 1:]) == pytest.approx(1, 1e-7)
    assert logits.js_divergence(a[0, :2], a[0, 1:]) <= 1
    _, _, q_gradient = logits.kl_divergence_with_grad(a[1, ::2], a[0, :2])
    assert np.isfinite(q_gradient).all()


def test_extreme_logits_and_temperatures():
    huge = np.array([3e38, -3e38], np.float32)
    assert logits.cross_entropy(huge, 1, base="e") == pytest.approx(6e38, 1e-7)
    assert logits.kl_divergence(huge, -huge, base="e") == pytest.approx(6e38, 1e-7)
    expected = compute_exact("entropy", huge, temperature=3e38)[0]
    assert logits.entropy(huge, temperature=3e38, base="e") == pytest.approx(expected, 1e-12)
    assert logits.entropy(huge[[0, 0, 1]], temperature=1e-200) == pytest.approx(1, 1e-15)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 2e-6)])
def test_long_rows_do_not_accumulate_rounding(dtype, tolerance):
    count, a = 3_000_000, np.full(3_000_001, -0.3, dtype)
    a[1234] = 0
    weight = np.exp(float(a[0]))
    total = 1 + count * weight
    entropy = np.log(total) - count * weight * float(a[0]) / total
    assert logits.cross_entropy(a, 1234, base="e") == pytest.approx(np.log(total), tolerance)
    assert logits.entropy(a, base="e") == pytest.approx(entropy, tolerance)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["entropy", "kl_divergence"])
def test_half_precision_equals_float32(name, dtype):
    a, b = (3 * torch.randn(2, 5, 70, generator=torch.Generator().manual_seed(0))).to(dtype)
    a[:, 3], b[:, 3], a[:, 4] = -INF, -INF, 1e-6
    actual, wide = call_loss(name, a, b), call_loss(name, a.float(), b.float())
    for x, y in zip(actual, wide, strict=True):
        np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_tall_batch_gives_the_values_of_its_parts(order):
    rng = np.random.default_rng(0)
    a, b = (np.array(x, np.float32, order=order) for x in 20 * rng.normal(size=(2, 1031, 7)))
    a[::5, 0] = b[::10, 0] = -INF
    for function, second in [(logits.kl_divergence, b), (logits.cross_entropy, a.argmax(1))]:
        expected = np.append(function(a[:500], second[:500]), function(a[500:], second[500:]))
        np.testing.assert_allclose(function(a, second), expected, rtol=1e-5)


def test_rows_too_long_for_the_workspace_give_the_same_result(set_engine_limit):
    a, b = np.random.default_rng(0).standard_normal((2, 3, 70), np.float32)
    expected = logits.js_divergence_with_grad(a, b)
    set_engine_limit("_MAX_WORKSPACE_LENGTH", 10)
    assert all(map(np.array_equal, logits.js_divergence_with_grad(a, b), expected, strict=True))


def test_a_cpu_without_vector_extensions():
    code = """
import torch, infobits as ib
torch.manual_seed(0)
for dtype in (torch.float16, torch.bfloat16):
    all_values = torch.arange(-32768, 32768).short().view(dtype)
    z = torch.zeros_like(all_values, requires_grad=True)
    loss = ib.torch.binary_cross_entropy_with_logits(z, z.detach(), all_values, reduction="none")
    grad_output = (torch.randn(65536) * 3).to(dtype)
    loss.backward(grad_output)
    expected = (all_values.float() * 0.5 * grad_output.float()).to(dtype)
    torch.testing.assert_close(z.grad, expected, rtol=0, atol=0, equal_nan=True)
for shape in [(37, 5), (3, 101)]:
    a, b = torch.randn(2, *shape)
    p, q = a.double().log_softmax(-1), b.double().log_softmax(-1)
    value, _, q_gradient = ib.logits.kl_divergence_with_grad(a, b, base="e")
    torch.testing.assert_close(torch.tensor(value), (p.exp() * (p - q)).sum(-1), rtol=1e-5, atol=0)
    torch.testing.assert_close(torch.tensor(q_gradient), (q.exp() - p.exp()).float())
"""
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
