"""What every loss promises, on every route."""

import math

import pytest
import torch
from torch.testing import assert_close

import infobits.torch as losses
from infobits.torch._backends import eager
from tests.torch import definitions
from tests.torch.definitions import INF, assert_matches, compute_with_gradients

SOFTMAX_LOSSES = [
    "entropy",
    "kl_divergence",
    "js_divergence",
    "token_log_probs",
    "topk_kl_divergence",
]
NAMES = [*SOFTMAX_LOSSES, "sampled_kl_divergence", "gaussian_kl_divergence"]
LONG_ROW = 20_011  # several blocks, and no row but the first is aligned


def make_inputs(name, shape, dtype, select=lambda x: x):
    """Return random inputs, of which the full-size ones are `select`ed views."""
    a = 3 * torch.randn(shape)
    a, b = (select(x.to(dtype)) for x in (a, a + torch.randn(shape)))
    if name == "token_log_probs":
        return [a, torch.randint(a.shape[-1], a.shape[:-1])]
    if name == "topk_kl_divergence":
        log_probs, indices = (a.double() / 3).log_softmax(-1).topk(min(a.shape[-1] // 2, 150))
        return [indices, log_probs.to(torch.promote_types(dtype, torch.float32)), b]
    return [a] if name == "entropy" else [a, b]


def check_loss(name, inputs, **options):
    if name == "token_log_probs":
        options.pop("reduction", None)
    assert_matches(getattr(losses, name), getattr(definitions, name), *inputs, **options)


def get_row_shape(name, inputs):
    return inputs[0].shape if name == "sampled_kl_divergence" else inputs[0].shape[:-1]


@pytest.mark.parametrize("shape", [(7,), (70, 5), (2, 3, 130), (2, LONG_ROW), (2, 16_384)])
@pytest.mark.parametrize("name", NAMES)
def test_matches_definition(dtype, name, shape):
    check_loss(name, make_inputs(name, shape, dtype), reduction="none")


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", NAMES)
def test_half_precision_gives_float32(route, name, half):
    inputs = make_inputs(name, (2, LONG_ROW if name in SOFTMAX_LOSSES else 50), half)
    if name not in SOFTMAX_LOSSES:
        inputs = [x / 4 for x in inputs]  # or the gradients overflow float16
    check_loss(name, inputs, reduction="sum")
    assert getattr(losses, name)(*inputs).dtype == torch.float32


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0.7}, {"softcap": 4.0}, {"softcap": 30, "temperature": torch.tensor(2.5)}],
    ids=["temperature", "softcap", "both"],
)
@pytest.mark.parametrize("name", SOFTMAX_LOSSES)
def test_temperature_and_softcap(dtype, name, options):
    inputs = make_inputs(name, (3, 300), dtype)
    if name in ("entropy", "kl_divergence", "js_divergence"):
        inputs[0][:, ::7] = inputs[-1][:, ::14] = -INF
    check_loss(name, inputs, reduction="none", **options)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_cross_entropy_with_temperature_and_softcap(dtype, smoothing):
    inputs = make_inputs("token_log_probs", (3, LONG_ROW), dtype)
    inputs[1][1] = -100
    check_loss("cross_entropy", inputs, temperature=0.7, softcap=5.0, label_smoothing=smoothing)


@pytest.mark.parametrize("noise", [0.01, 1.0, 30.0])
@pytest.mark.parametrize("beta", [0.001, 0.3, 0.9])
def test_js_divergence_with_beta(dtype, beta, noise):
    a = 3 * torch.randn(4, 200)
    inputs = [a.to(dtype), (a + noise * torch.randn(4, 200)).to(dtype)]
    if dtype == torch.float64 and noise < 1:  # the definition's gradient cancels too much
        inputs = [x.float() for x in inputs]
    check_loss("js_divergence", inputs, beta=beta, reduction="none")


@pytest.mark.parametrize("softcap", [None, 6.0])
def test_token_log_probs_with_entropy(dtype, softcap):
    inputs = make_inputs("token_log_probs", (2, 3, 900), dtype)
    inputs[1][0, 1] = -100
    options = {"mask": torch.tensor([True, True, False]), "temperature": 0.8, "softcap": softcap}
    check_loss("token_log_probs", inputs, return_entropy=True, **options)


@pytest.mark.parametrize("estimator", ["k1", "k2", "k3"])
def test_sampled_estimators(dtype, estimator):
    inputs = make_inputs("sampled_kl_divergence", (4, 9), dtype)
    check_loss("sampled_kl_divergence", inputs, estimator=estimator, mask=torch.arange(9) < 6)


def test_gaussian_with_a_prior(dtype):
    inputs = [torch.randn(shape, dtype=dtype) for shape in [(5, 33), (5, 33), (33,), (5, 1)]]
    check_loss("gaussian_kl_divergence", inputs)
    check_loss("gaussian_kl_divergence", inputs[:3], reduction="none")


LAYOUTS = {
    "all but the last token": ((2, 3, LONG_ROW), lambda x: x[:, :-1]),
    "all but the first token": ((2, 3, LONG_ROW), lambda x: x[:, 1:]),
    "vocabulary without padding": ((3, 10_240), lambda x: x[:, :10_003]),
    "column major": ((2, 70, 90), lambda x: x.transpose(1, 2)),
    "every other class": ((3, 80), lambda x: x[:, ::2]),
    "three row strides": ((3, 3, 3, 12), lambda x: x[1:, 1:, 1:].transpose(0, 1)),
    "broadcast rows": ((1, 40), lambda x: x.expand(5, 40)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", NAMES)
def test_strided_input_is_not_modified(dtype, name, layout):
    shape, select = LAYOUTS[layout]
    if name == "sampled_kl_divergence":
        shape = (*shape[:-1], min(shape[-1], 100))
    inputs = make_inputs(name, shape, dtype, select)
    copies = [x.clone() for x in inputs]
    check_loss(name, inputs)
    assert_close(inputs, copies, rtol=0, atol=0)


@pytest.mark.parametrize("class_count", [4, 9000])
@pytest.mark.parametrize("name", NAMES)
def test_masked_rows_may_hold_anything(dtype, name, class_count):
    function = getattr(losses, name)
    inputs = make_inputs(name, (2, 3, 4 if name == "sampled_kl_divergence" else class_count), dtype)
    mask = torch.rand(get_row_shape(name, inputs)) < 0.6
    mask[0], mask[1, 0] = False, True
    for tensor, value in zip(inputs, [math.nan, -INF, INF], strict=False):
        tensor[~mask] = value if tensor.is_floating_point() else 10**6

    def compute_total(*inputs, **options):
        return function(*inputs, **options).sum()

    value, *gradients = compute_with_gradients(compute_total, *inputs, mask=mask.long())
    expected = compute_with_gradients(compute_total, *(x[mask] for x in inputs))
    assert_close([value, *(x[mask] for x in gradients)], list(expected))
    assert not any(x[~mask].any() for x in gradients)
    options = {} if name == "token_log_probs" else {"reduction": "none"}
    assert not function(*inputs, mask=mask, **options)[~mask].any()
    assert not any(x.any() for x in compute_with_gradients(compute_total, *inputs, mask=mask[0]))


@pytest.mark.parametrize("name", NAMES)
def test_no_rows_give_zero(dtype, name):
    value, *gradients = compute_with_gradients(
        getattr(losses, name), *make_inputs(name, (0, 6), dtype)
    )
    assert not value.any()
    assert all(not x.numel() for x in gradients)


@pytest.mark.parametrize("class_count", [30, LONG_ROW])
@pytest.mark.parametrize("value", [math.nan, INF])
def test_nan_passes_through(route, value, class_count):
    logits, other = torch.randn(2, 3, class_count)
    logits[1, 7] = value
    targets, (log_probs, indices) = torch.arange(3), other.log_softmax(1).topk(4)
    for function in [
        lambda z, **options: losses.cross_entropy(z, targets, **options),
        lambda z, **options: losses.cross_entropy(z, targets, softcap=9, **options),
        lambda z, **options: losses.cross_entropy(z, other.softmax(1), **options),
        lambda z, **options: losses.kl_divergence(z, other, **options),
        lambda z, **options: losses.kl_divergence(other, z, **options),
        lambda z, **options: losses.js_divergence(other, z, **options),
        lambda z, **options: losses.topk_kl_divergence(indices, log_probs, z, **options),
        losses.entropy,
    ]:
        result, gradient = compute_with_gradients(function, logits, reduction="none")
        assert result.isnan().tolist() == gradient.isnan().any(1).tolist() == [False, True, False]


def test_a_row_without_outcomes_gives_nan(route):
    logits, other = torch.full((1, 5), -INF), torch.zeros(1, 5)
    assert losses.entropy(logits).isnan()
    assert losses.cross_entropy(logits, torch.tensor([0])).isnan()
    assert losses.js_divergence(other, logits).isnan()
    assert losses.kl_divergence(logits, other).isnan()


def test_infinite_kl_keeps_the_gradient_by_q(route):
    p = torch.tensor([0.0, 0.0])
    value, gradient = compute_with_gradients(
        lambda q: losses.kl_divergence(p, q), torch.tensor([0, -INF])
    )
    assert value == INF
    assert gradient.tolist() == pytest.approx([0.5, -0.5])
    assert losses.kl_divergence(torch.tensor([0, -1e4]), torch.tensor([0, -INF])) == INF


@pytest.mark.parametrize("name", ["kl_divergence", "js_divergence"])
def test_equal_logits_give_exactly_zero(route, name):
    logits = 4 * torch.randn(2, LONG_ROW).bfloat16()
    assert not any(x.any() for x in compute_with_gradients(getattr(losses, name), logits, logits))


def test_broadcasting_and_dim(route):
    def compute_expected(a, b):
        return definitions.kl_divergence(a.movedim(1, -1), b.movedim(1, -1), reduction="none")

    def compute_actual(a, b):
        return losses.kl_divergence(a, b, dim=1, reduction="none")

    length = 40 if route == "triton" else 1100  # the CPU route allocates large gradients itself
    assert_matches(
        compute_actual, compute_expected, torch.randn(1, 50, length), torch.randn(20, 50, length)
    )


def test_topk_of_every_class_is_the_full_divergence(route):
    a, b = 2 * torch.randn(2, 20, 12)
    log_probs, indices = a.log_softmax(-1).topk(12)
    assert_close(losses.topk_kl_divergence(indices, log_probs, b), losses.kl_divergence(a, b))


def test_topk_ignores_padding(route):
    a, b = torch.randn(2, 3, 50)
    log_probs, indices = a.log_softmax(-1).topk(5)
    expected = compute_with_gradients(
        lambda q: losses.topk_kl_divergence(indices[:, :3], log_probs[:, :3], q), b
    )
    log_probs, indices = log_probs.clone(), indices.clone()
    log_probs[:, 3:], indices[:, 3], indices[:, 4] = -INF, indices[:, 0], -1
    assert_close(
        compute_with_gradients(lambda q: losses.topk_kl_divergence(indices, log_probs, q), b),
        expected,
    )


def test_topk_keeps_a_tiny_tail_of_q(route):
    logits = torch.zeros(1, 100).index_fill(1, torch.tensor([3, 70]), 40.0)
    inputs = [torch.tensor([[70, 3]]), torch.tensor([[0.5, 0.25]]).log(), logits]
    check_loss("topk_kl_divergence", inputs)


@pytest.mark.parametrize("name", [*NAMES, "cross_entropy", "binary_cross_entropy_with_logits"])
def test_the_graph_saves_only_the_inputs(route, name, monkeypatch):
    monkeypatch.setattr(eager, "_CHUNK_SIZE", 10_000)
    inputs = make_inputs(
        "token_log_probs" if name == "cross_entropy" else name, (6, 4000), torch.float32
    )
    inputs = [x.requires_grad_(x.is_floating_point() and name in NAMES) for x in inputs]
    inputs[-1 if name == "topk_kl_divergence" else 0].requires_grad_()
    input_addresses, saved_sizes = {x.untyped_storage().data_ptr() for x in inputs}, []

    def record_tensor(tensor):
        if tensor.untyped_storage().data_ptr() not in input_addresses:
            saved_sizes.append(tensor.numel())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        getattr(losses, name)(*inputs)
    assert max(saved_sizes, default=0) < 1000
    if name in NAMES:
        check_loss(
            name, inputs, mask=torch.arange(6).view(6, *[1] * (name == "sampled_kl_divergence")) > 0
        )
