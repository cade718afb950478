"""The replacements for PyTorch's cross-entropies take its arguments and give its results."""

import inspect
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import infobits.torch as losses
from tests.torch.definitions import compute_with_gradients

REDUCTIONS = ["mean", "sum", "none"]
HALVES = [torch.float16, torch.bfloat16]


def compute_in_both(name, dtype, logits, **options):
    """Return the value and gradient from infobits in `dtype`, and from PyTorch in float64."""
    narrowed = {
        key: x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x
        for key, x in options.items()
    }
    actual = compute_with_gradients(getattr(losses, name), logits.to(dtype), **narrowed)
    return [x.double() for x in actual], compute_with_gradients(getattr(F, name), logits, **options)


def get_tolerances(dtype):
    return (
        {"rtol": 1e-12, "atol": 1e-14} if dtype == torch.float64 else {"rtol": 1e-5, "atol": 1e-6}
    )


@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits"])
def test_signatures_are_torchs(name):
    def describe_signature(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert describe_signature(losses) == describe_signature(F)


@pytest.mark.parametrize("shape", [(5,), (6, 40), (33, 4), (2, 5, 19), (2, 30, 3, 7), (0, 3)])
@pytest.mark.parametrize("kind", ["classes", "ignored", "soft"])
def test_cross_entropy_matches_torch(dtype, shape, kind):
    z = torch.randn(shape, dtype=torch.float64)
    classes = shape[min(len(shape) - 1, 1)]
    target = torch.randint(classes, shape[:1] + shape[2:] if len(shape) > 1 else ())
    if kind == "soft":
        target = torch.rand_like(z)
    for weight, smoothing, reduction in itertools.product(
        [None, torch.rand(classes).double()], [0.0, 0.2, 1.0], REDUCTIONS
    ):
        options = {"target": target, "weight": weight, "label_smoothing": smoothing}
        options |= {"reduction": reduction, "ignore_index": 1 if kind == "ignored" else -100}
        actual, expected = compute_in_both("cross_entropy", dtype, z, **options)
        assert_close(actual[0], expected[0], **get_tolerances(dtype), equal_nan=True)
        if not expected[0].isnan().any():
            assert_close(actual[1], expected[1], **get_tolerances(dtype))


@pytest.mark.parametrize("shape", [(), (0,), (7, 5), (2, 3, 40), (3000, 50)])
def test_binary_matches_torch(dtype, shape):
    z, target = torch.randn(shape).double(), torch.rand(shape).double()
    column = torch.rand(*shape[:-1], 1).double() if shape else None
    for (weight, pos_weight), reduction in itertools.product(
        [(None, None), (column, torch.rand(shape[-1:]).double()), (target, torch.tensor(3.0))],
        REDUCTIONS,
    ):
        options = {"weight": weight, "pos_weight": pos_weight, "reduction": reduction}
        actual, expected = compute_in_both(
            "binary_cross_entropy_with_logits", dtype, z, target=target, **options
        )
        assert_close(actual, list(expected), **get_tolerances(dtype), equal_nan=True)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(
    ("dtype", "other"),
    [*zip(HALVES, HALVES, strict=True), (HALVES[1], torch.float32), (torch.float32, torch.float64)],
)
def test_dtypes_are_torchs(route, dtype, other, autocast):
    z, soft, classes = torch.randn(4, 30).to(dtype), torch.rand(4, 30).to(other), torch.arange(4)
    for name, target in [
        ("cross_entropy", classes),
        ("cross_entropy", soft),
        ("binary_cross_entropy_with_logits", soft),
    ]:
        with torch.autocast(z.device.type, enabled=autocast):
            value, gradient = compute_with_gradients(getattr(losses, name), z, target=target)
            assert value.dtype == getattr(F, name)(z, target).dtype
        wide = target.double() if target is soft else target
        expected = compute_with_gradients(getattr(F, name), z.double(), target=wide)
        assert_close(
            value, expected[0].to(value.dtype), rtol=max(torch.finfo(value.dtype).eps, 1e-5), atol=0
        )
        assert_close(gradient, expected[1].to(dtype))


def test_half_precision_neither_overflows_nor_underflows(route):
    z = torch.zeros(70000, 8, dtype=torch.float16, requires_grad=True)
    loss = losses.cross_entropy(z, torch.zeros(70000, dtype=torch.long))
    (loss.float() * 1024).backward()
    assert loss.item() == pytest.approx(np.log(8), 1e-3)
    assert z.grad[5, 1].item() == pytest.approx(1024 / 8 / 70000, 1e-3)
    assert losses.kl_divergence(z, z).dtype == torch.float32


def test_deprecated_reduction_arguments():
    z, target = torch.randn(4, 3), torch.arange(4) % 3
    with pytest.warns(UserWarning, match="size_average"):
        assert_close(losses.cross_entropy(z, target, None, False), F.cross_entropy(z, target) * 4)


def test_mean_of_ignored_targets_is_nan(route):
    z, target = torch.full((3, 4), np.nan), torch.full((3,), -100)
    value, gradient = compute_with_gradients(losses.cross_entropy, z, target=target)
    assert value.isnan()
    assert not gradient.any()


def test_binary_passes_nan_through(route):
    logits, target = torch.randn(2, 3, 30)
    for value, nan_count in [(np.nan, 1), (np.inf, 0)]:
        logits[1, 7] = value
        loss, gradient = compute_with_gradients(
            losses.binary_cross_entropy_with_logits, logits, target=target.sigmoid()
        )
        assert not loss.isfinite()
        assert gradient.isnan().sum() == nan_count
