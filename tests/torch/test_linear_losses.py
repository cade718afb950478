"""The fused linear losses equal the losses of the layer's logits."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import infobits.torch as losses
from infobits.torch._backends import linear
from tests.torch import definitions
from tests.torch.definitions import assert_matches, compute_with_gradients

NAMES = ["cross_entropy", "token_log_probs", "kl_divergence", "js_divergence"]
OPTIONS = {
    "cross_entropy": {"label_smoothing": 0.1, "reduction": "sum"},
    "token_log_probs": {"return_entropy": True},
    "kl_divergence": {"reduction": "none"},
    "js_divergence": {"beta": 0.2},
}


@pytest.fixture(autouse=True)
def _use_small_chunks(monkeypatch):
    monkeypatch.setattr(linear, "_get_chunk_size", lambda *_: 8)


def make_inputs(name, dtype, row_shape=(3, 7), class_count=101):
    def make_layer(size):
        return [
            torch.randn(*row_shape, size).to(dtype),
            (torch.randn(class_count, size) / 2).to(dtype),
        ]

    if name.endswith("divergence"):
        return make_layer(12) + make_layer(9)
    targets = torch.randint(class_count, row_shape)
    return [*make_layer(12), targets.masked_fill(targets % 5 == 0, -100)]


def call_fused(name, *inputs, **options):
    """Call the linear loss. Any inputs after the usual ones are biases."""
    count, names = (4, ["p_bias", "q_bias"]) if name.endswith("divergence") else (3, ["bias"])
    biases = dict(zip(names, inputs[count:], strict=False))
    return getattr(losses, f"linear_{name}")(*inputs[:count], **biases, **options)


def call_unfused(module, name, *inputs, **options):
    if name.endswith("divergence"):
        logits = F.linear(*inputs[:2], *inputs[4:5]), F.linear(*inputs[2:4], *inputs[5:])
    else:
        logits = F.linear(*inputs[:2], *inputs[3:]), inputs[2]
    return getattr(module, name)(*logits, **options)


@pytest.mark.parametrize("with_options", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_matches_definition(dtype, name, with_options):
    inputs, options = make_inputs(name, dtype), {}
    if with_options:
        inputs += [torch.randn(101, dtype=dtype) for _ in range(len(inputs) - 2)]
        options = {"temperature": 2.0, "softcap": 5.0, "mask": torch.arange(7) > 1, **OPTIONS[name]}
    assert_matches(
        lambda *inputs: call_fused(name, *inputs, **options),
        lambda *inputs: call_unfused(definitions, name, *inputs, **options),
        *inputs,
    )


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["cross_entropy", "kl_divergence"])
def test_autocast_with_a_scaled_loss(route, name, half):
    inputs = make_inputs(name, torch.float32, (40,))

    def compute_fused(*inputs):
        with torch.autocast(inputs[0].device.type, half):
            return call_fused(name, *inputs) * 3000

    actual = compute_with_gradients(compute_fused, *inputs)
    expected = compute_with_gradients(
        lambda *x: call_unfused(definitions, name, *x) * 3000, *inputs
    )
    for result, truth in zip(actual, expected, strict=True):
        assert result.dtype == torch.float32
        assert (result - truth).norm() < 2 * torch.finfo(half).eps * truth.norm()


@pytest.mark.parametrize("name", NAMES)
def test_masked_rows_may_hold_anything(dtype, name):
    inputs, mask = make_inputs(name, dtype), torch.arange(7) > 3

    def compute_total(*inputs, mask=mask):
        return call_fused(name, *inputs, mask=mask).sum()

    expected = compute_with_gradients(compute_total, *inputs)
    inputs[0][:, :4] = torch.nan
    assert_close(compute_with_gradients(compute_total, *inputs), expected)
    for result in compute_with_gradients(compute_total, *inputs, mask=torch.tensor(False)):
        assert not result.any()


@pytest.mark.parametrize("row_shape", [(), (0,)])
@pytest.mark.parametrize("name", NAMES)
def test_one_row_and_no_rows(dtype, name, row_shape):
    inputs = make_inputs(name, dtype, row_shape)
    options = {} if name == "token_log_probs" else {"reduction": "sum"}
    assert_matches(
        lambda *inputs: call_fused(name, *inputs, **options),
        lambda *inputs: call_unfused(definitions, name, *inputs, **options),
        *inputs,
    )


def test_only_the_student_gets_gradients_and_backward_repeats(dtype):
    *teacher, hidden, weight = make_inputs("kl_divergence", dtype)
    student = hidden.requires_grad_(), weight.requires_grad_()
    expected = torch.autograd.grad(
        call_unfused(losses, "kl_divergence", *teacher, *student), student
    )
    loss = losses.linear_kl_divergence(*teacher, *student)
    (3 * loss).backward(retain_graph=True)
    loss.backward()
    assert_close([x.grad / 4 for x in student], list(expected))


@pytest.mark.parametrize("name", NAMES)
def test_the_full_logits_never_exist(route, name):
    inputs, sizes = make_inputs(name, torch.float32, (64,), 500), []

    with torch.profiler.profile(record_shapes=True, acc_events=True) as profile:
        compute_with_gradients(lambda *inputs: call_fused(name, *inputs), *inputs)
    for event in profile.events():
        sizes += [shape[0] * shape[1] for shape in event.input_shapes if len(shape) == 2]
    assert 8 * 500 <= max(sizes) <= 12 * 500
