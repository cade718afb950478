"""The losses on hard values, against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import infobits.torch as losses
from tests.logits import logit_oracle
from tests.torch.definitions import INF, compute_with_gradients

FORMS = {
    "float64": (np.float64, 1),
    "float32": (np.float32, 1),
    "float32 spread over blocks": (np.float32, 17_001),
}


def check_hard_row(route, name, label, form, temperature, **options):
    dtype, length = FORMS[form]
    if route == "triton" and dtype == np.float64:
        pytest.skip("float64 takes the eager route")
    a, b, expected, tolerance = logit_oracle.make_case(name, label, dtype, temperature, **options)
    columns = np.linspace(0, max(length, len(a)) - 1, len(a)).astype(int)
    rows = np.full((2, columns[-1] + 1), -INF, dtype)  # masked classes change nothing
    rows[1] = 0 if name == "cross_entropy" else -INF
    rows[:, columns] = a, b
    tensors = list(torch.tensor(rows))
    options |= {"target": tensors[1]} if name == "cross_entropy" else {}
    value, *gradients = compute_with_gradients(
        getattr(losses, name), *tensors[: len(expected) - 1], temperature=temperature, **options
    )
    actual = [value.cpu().numpy(), *(x.cpu().numpy()[columns] for x in gradients)]
    logit_oracle.assert_accurate(name, label, actual, expected, tolerance, np.finfo(dtype).tiny)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("label", logit_oracle.CASES)
@pytest.mark.parametrize("name", ["entropy", "kl_divergence", "js_divergence", "cross_entropy"])
def test_hard_rows(route, name, label, form):
    check_hard_row(route, name, label, form, 1.0 if name == "cross_entropy" else 0.7)


@pytest.mark.parametrize("route", ["cpu", "triton"], indirect=True)
def test_an_underflowing_probability_times_the_lowest_float(route):
    check_hard_row(route, "kl_divergence", "underflow times the lowest", "float32", 1.0)


def test_nearly_certain_class(route):
    logits = torch.tensor([[0.0, 18.0, 0.0]])
    value, gradient = compute_with_gradients(losses.cross_entropy, logits, torch.tensor([1]))
    assert_close(value, torch.tensor(2 * np.exp(-18.0)).float(), rtol=1e-6, atol=0)
    assert_close(gradient, torch.tensor([[0.5, -1, 0.5]]) * value, rtol=1e-6, atol=0)


def test_saturated_sigmoid(route):
    pairs = [*itertools.product([-80, -18, -1, 0.25, 18, 1e4], [0, 0.25, 1]), (-INF, 0), (INF, 1)]
    expected = torch.tensor([logit_oracle.compute_exact_binary(*pair) for pair in pairs]).float()
    logits, targets = torch.tensor(pairs).T
    logits.requires_grad_()
    values = losses.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    values.sum().backward()
    assert_close(torch.stack([values, logits.grad], 1), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("label", ["unrelated", "close", "close, masked", "nearly certain", "far"])
@pytest.mark.parametrize(
    ("name", "beta"),
    [("entropy", None), ("kl_divergence", None), ("js_divergence", 0.9), ("js_divergence", 0.01)],
)
def test_hard_rows_under_a_softcap(route, name, beta, label):
    options = {"beta": beta} if beta else {}
    check_hard_row(route, name, label, "float32", 1.0, softcap=30.0, **options)


@pytest.mark.parametrize("d", [2.0**-40, -(2.0**-14), 0.24, -0.99, 1.01, 20.0, -50.0])
def test_exp_remainder_does_not_cancel(dtype, d):
    d = torch.tensor([d], dtype=dtype)
    with mpmath.workdps(50):
        slope = mpmath.expm1(d.item())
        expected = torch.tensor([float(slope - d.item()), float(slope)], dtype=dtype)
    zero, tolerance = torch.zeros_like(d), 1e-12 if dtype == torch.float64 else 1e-5
    for function, factor in [(losses.sampled_kl_divergence, 1), (losses.gaussian_kl_divergence, 2)]:
        value, _, gradient = compute_with_gradients(function, zero, d)
        assert_close(factor * torch.stack([value, gradient[0]]), expected, rtol=tolerance, atol=0)
