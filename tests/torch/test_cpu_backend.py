"""The CPU backend against the formulation in torch operations, in float64."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from infobits.torch import cross_entropy
from infobits.torch._backends import cpu, eager
from infobits.torch._backends.config import DIFFERENTIABLE_SLOT_COUNTS, LossConfig

NAMES = [
    "cross_entropy_and_entropy",
    "js_divergence",
    "bucket_logits",
    "sampled_kl_divergence",
    "gaussian_kl_divergence",
]


def make_tensors(name, generator):
    first, second = 3 * torch.randn(2, 3, 6, 70, generator=generator)[:, :, :-1]
    mask = torch.rand(3, 5, generator=generator) < 0.7
    if name == "sampled_kl_divergence":
        return [first, second, None, None, second > -2]
    first[~mask] = torch.nan
    if name == "gaussian_kl_divergence":
        prior = torch.randn(2, 1, 1, 70, generator=generator).expand(2, 3, 5, 70)
        return [first, second, *prior, mask]
    if name == "bucket_logits":
        second = second.topk(9).indices
        second[0, :, 3] = -1
    elif name.startswith("cross_entropy"):
        second = second.argmax(-1)
        second[1, 2] = -100
    return [first, second, None, None, mask]


@pytest.mark.parametrize(
    ("name", "reduction"),
    [(name, "none") for name in NAMES] + [(name, "mean") for name in NAMES[3:]],
)
def test_values_and_gradients_match_torch_operations(name, reduction):
    generator = torch.Generator().manual_seed(0)
    tensors, indices = make_tensors(name, generator), range(DIFFERENTIABLE_SLOT_COUNTS.get(name, 1))
    config = LossConfig(name, reduction, torch.float32, temperature=0.7, softcap=4.0, beta=0.2)
    loss, saved = cpu.compute_loss(config, tensors, indices)
    grad_output = torch.randn(loss.shape, generator=generator) * loss.isfinite()
    gradients = cpu.compute_gradients(config, tensors, indices, grad_output, saved)
    wide = [x.double().requires_grad_() if k in indices else x for k, x in enumerate(tensors)]
    expected = eager.evaluate_loss(config._replace(dtype=torch.float64), wide)
    assert loss.is_contiguous()
    assert_close(loss, expected.float(), rtol=1e-5, atol=1e-6)
    expected_gradients = torch.autograd.grad(expected, wide[: len(indices)], grad_output.double())
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        assert_close(gradient, expected_gradient.float(), rtol=1e-5, atol=1e-6)


def test_repeated_bucket_indices_are_rejected():
    tensors = [torch.zeros(2, 70), torch.tensor([[1, -1, -1], [4, 0, 4]]), None, None, None]
    with pytest.raises(ValueError, match=r"unique within each row.*p_indices\[1\] is \[4, 0, 4\]"):
        cpu.compute_loss(LossConfig("bucket_logits", "none", torch.float32, 0.7, 4.0), tensors, ())


@pytest.mark.parametrize("name", NAMES[3:])
def test_terms_beyond_float32_are_summed_in_float64(name):
    exponents = torch.zeros(100_000, 1)
    exponents[70_000] = 95.0
    tensors = [torch.zeros_like(exponents), exponents, None, None, None]
    loss, _ = cpu.compute_loss(LossConfig(name, "mean", torch.float32), tensors, ())
    scale = 1e-5 if name == "sampled_kl_divergence" else 0.5e-5
    assert loss.item() == pytest.approx(exponents.double().exp().max().item() * scale, 1e-6)


@pytest.mark.parametrize("name", ["cross_entropy_and_entropy", "kl_divergence", "js_divergence"])
def test_saved_row_statistics_give_the_same_gradients(name):
    p, noise = 3 * torch.randn(2, 6, 601, generator=torch.Generator().manual_seed(0))
    q = p + noise * torch.tensor([1, 1e-3, 0, 1e-6, 5, 1])[:, None]
    q[1, p[1].argmax()] += 0.01
    p[5, 0] = q[5, 0] = 60  # recomputed in float64
    is_divergence = name.endswith("divergence")
    tensors = [p, q if is_divergence else q.argmax(-1), None, None, torch.arange(6) != 0]
    config, indices = LossConfig(name, "none", torch.float32, 0.7), range(1 + is_divergence)
    loss, saved = cpu.compute_loss(config, tensors, indices)
    assert [x.shape[0] for x in saved] == [6]
    actual, expected = (
        cpu.compute_gradients(config, tensors, indices, torch.ones_like(loss), statistics)
        for statistics in (saved, [])
    )
    assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(37, 10), (3, 600)])
@pytest.mark.parametrize("margin", [0, 60])
def test_cross_entropy_matches_torch(shape, margin):
    logits = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    logits[0, 0] += margin  # a loss of e^-60 needs float64
    target, results = torch.arange(shape[0]) % 4, []
    for function, dtype in [(cross_entropy, torch.float32), (F.cross_entropy, float)]:
        leaf = logits.to(dtype, copy=True).requires_grad_()
        loss = function(leaf, target, ignore_index=1)
        first, second = (torch.autograd.grad(x, leaf, retain_graph=True) for x in (3 * loss, loss))
        (gradient,) = torch.autograd.grad(loss, leaf, create_graph=True)
        curvature = torch.autograd.grad(gradient.square().sum(), leaf)
        results.append([x.float() for x in (loss, *first, *second, *curvature)])
    assert_close(*results, rtol=1e-5, atol=1e-8)
    assert_close(cross_entropy(logits, target, ignore_index=1), results[1][0])


def test_mean_over_no_rows_is_nan_with_zero_gradients():
    logits, target = torch.zeros(9, 4, requires_grad=True), torch.full((9,), 4)
    loss = cross_entropy(logits, target, ignore_index=4)
    assert loss.isnan()
    assert not torch.autograd.grad(loss, logits)[0].any()
    with pytest.raises(IndexError, match="Target 4 is out of bounds"):
        cross_entropy(logits, target)


@pytest.mark.parametrize("shape", [(37, 10), (60_001, 10), (1001, 600)])
@pytest.mark.parametrize("has_weights", [False, True])
def test_mean_divides_by_the_weight_of_all_tiles(shape, has_weights):
    generator = torch.Generator().manual_seed(0)
    weight = torch.rand(shape[1], generator=generator) if has_weights else None
    for offset in range(2):  # the second call reuses the launch at other addresses
        logits = torch.randn(shape[0] + 1, shape[1], generator=generator)[offset:][: shape[0]]
        target = torch.randint(shape[1], shape[:1], generator=generator)
        target[: shape[0] // (2 + offset)] = -100
        results = []
        for function, dtype in [(cross_entropy, torch.float32), (F.cross_entropy, torch.float64)]:
            leaf = logits.to(dtype).detach().requires_grad_()
            loss = function(leaf, target, weight.to(dtype) if has_weights else None)
            results.append([x.float() for x in (loss, *torch.autograd.grad(loss, leaf))])
        assert_close(*results, rtol=1e-5, atol=0)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_lazily_negated_logits_and_lazy_zero_gradients(reduction):
    values = torch.randn(9, 4, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    logits, target = values.conj().imag.requires_grad_(), torch.arange(9) % 4
    assert logits.is_neg()
    loss = cross_entropy(logits, target, reduction=reduction)
    assert_close(loss, F.cross_entropy(-values.imag, target, reduction=reduction))
    (gradient,) = torch.autograd.grad(loss.sgn().sum(), logits)  # sgn's gradient has no memory
    assert not gradient.any()
