import multiprocessing
import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import infobits.torch as losses

# Raised by PyTorch's own modules as they load.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script:FutureWarning")


def mask_one_class(z):
    return z.masked_fill(torch.arange(4) == 2, -torch.inf)


LOSSES = {
    "classes": lambda a, b: losses.cross_entropy(mask_one_class(a + b), torch.tensor([0, -100, 3])),
    "smoothed": lambda a, b: losses.cross_entropy(a * b, torch.arange(3), label_smoothing=0.1),
    "learnt targets": lambda a, b: losses.cross_entropy(a, b.softmax(1), reduction="none"),
    "binary": lambda a, b: losses.binary_cross_entropy_with_logits(a * b, torch.eye(3, 4).to(a)),
    "learnt binary targets": lambda a, b: losses.binary_cross_entropy_with_logits(a, b.sigmoid()),
    "entropy": lambda a, b: losses.entropy(mask_one_class(a - b), temperature=2, reduction="sum"),
    "kl": lambda a, b: losses.kl_divergence(
        mask_one_class(a), b, temperature=0.5, reduction="none"
    ),
    "kl, one from the other": lambda a, b: losses.kl_divergence(a, a * b),
    "kl, equal": lambda a, b: losses.kl_divergence(a + b, a + b),
    "js": lambda a, b: losses.js_divergence(
        mask_one_class(a), mask_one_class(b), mask=torch.tensor([1, 0, 1])
    ),
    "js, capped": lambda a, b: losses.js_divergence(mask_one_class(a), b, beta=0.2, softcap=3.0),
    "learnt temperature": lambda a, b: losses.kl_divergence(
        mask_one_class(a), b, temperature=b.exp().mean()
    ),
    "log-probabilities": lambda a, b: sum(
        losses.token_log_probs(a * b, torch.arange(3), return_entropy=True)
    ),
    "top k": lambda a, b: losses.topk_kl_divergence(
        torch.arange(2).expand(3, 2), a.log_softmax(1)[:, :2], b
    ),
    "sampled": lambda a, b: losses.sampled_kl_divergence(a / 4, b / 4),
    "gaussian": lambda a, b: losses.gaussian_kl_divergence(a, b / 4, b[0], a[1] / 4),
    "linear": lambda a, b: losses.linear_cross_entropy(a / 4, b, torch.tensor([0, -100, 2])),
    "linear kl": lambda a, b: losses.linear_kl_divergence(a / 4, b, b / 4, a, reduction="none"),
}


def make_leaves(dtype=torch.float64):
    return [(2 * torch.randn(3, 4, dtype=dtype)).requires_grad_() for _ in range(2)]


@pytest.mark.parametrize("name", LOSSES)
def test_second_derivatives_in_float32(route, name):
    def compute_hessian_product(inputs):
        gradients = torch.autograd.grad(LOSSES[name](*inputs).sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(x.sin().sum() for x in gradients), inputs)

    inputs = make_leaves(torch.float32)
    expected = compute_hessian_product([x.double() for x in inputs])
    assert_close(compute_hessian_product(inputs), expected, rtol=1e-4, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("route", ["cpu", "eager"], indirect=True)
@pytest.mark.parametrize("name", LOSSES)
def test_first_and_second_derivatives(route, name):
    assert gradcheck(LOSSES[name], make_leaves(), check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(LOSSES[name], make_leaves())
    inputs = make_leaves()
    without_graph, with_graph = (
        torch.autograd.grad(LOSSES[name](*inputs).sum(), inputs, create_graph=graph)
        for graph in (False, True)
    )
    assert_close(without_graph, with_graph)


@pytest.mark.parametrize("logits", [[0.0, 0.0, 0.0], [3.0, 0.0, 1.0]])
def test_hessian_kl_gradient_is_the_fisher_information(route, logits):
    z = torch.tensor(logits, dtype=torch.float64)
    p = z.softmax(0)
    fisher = p.diag() - p.outer(p)
    for hessian in (torch.autograd.functional.hessian, lambda f, z: torch.func.hessian(f)(z)):
        assert_close(hessian(lambda q: losses.kl_divergence(z, q), z), fisher)
        assert_close(hessian(lambda q: losses.js_divergence(z, q), z), fisher / 4)


def test_per_sample_gradients():
    z, target = torch.randn(5, 4), torch.arange(5) % 4
    actual, expected = (
        torch.vmap(torch.func.grad(m.cross_entropy))(z, target) for m in (losses, F)
    )
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("name", "backend"), [*((name, "aot_eager") for name in LOSSES), ("kl", "inductor")]
)
@pytest.mark.parametrize("route", ["cpu", "triton"], indirect=True)
def test_compile(route, name, backend):
    inputs = make_leaves(torch.float32)
    compiled = torch.compile(LOSSES[name], fullgraph=True, backend=backend)
    actual, expected = compiled(*inputs), LOSSES[name](*inputs)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(x.sum(), inputs) for x in (actual, expected)))


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_temperature_schedule_does_not_recompile(route, as_tensor):
    a, b = torch.randn(2, 3, 5)

    def compute_loss(temperature):
        return losses.kl_divergence(a, b, temperature=temperature)

    torch.compiler.reset()
    compiled = torch.compile(compute_loss, fullgraph=True, backend="aot_eager")
    for step in range(5):
        temperature = torch.tensor(3 - step / 3) if as_tensor else 3 - step / 3
        # The compiler takes a float for a constant until it has seen a second value.
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 - as_tensor else "default"):
            assert_close(compiled(temperature), compute_loss(temperature))


@pytest.mark.parametrize("name", LOSSES)
def test_make_fx_records_the_loss_and_its_gradient(route, name):
    def compute_step(*inputs):
        loss = LOSSES[name](*inputs).sum()
        return loss, *torch.autograd.grad(loss, inputs)

    inputs = make_leaves(torch.float32)
    assert_close(make_fx(compute_step)(*make_leaves(torch.float32))(*inputs), compute_step(*inputs))


def test_compile_with_changing_shapes_and_temperatures():
    compiled = torch.compile(
        losses.js_divergence, fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for rows, temperature in [(3, 1.5), (7, 2.5), (9, 3.5)]:
        a, b = torch.randn(2, rows, 5)
        options = {"temperature": temperature, "mask": torch.arange(rows) > 0}
        assert_close(compiled(a, b, **options), losses.js_divergence(a, b, **options))


@pytest.mark.parametrize("name", ["kl_divergence", "binary_cross_entropy"])
@pytest.mark.filterwarnings("default:The .grad attribute")  # PyTorch hides it unless it is an error
def test_the_operator_matches_its_description(name):
    a, b = torch.rand(2, 5, 4, 3).permute(0, 3, 1, 2)
    slots = [a.requires_grad_(), b], [True, True, False, False, False], [0]
    arguments = *slots, "cpu", name, "none", torch.float32, None, 0.0, 0.5, 0.0, -100
    torch.library.opcheck(torch.ops.infobits.loss.default, arguments)


def test_tensors_stay_on_their_device():
    z = torch.empty(3, 4, device="meta", requires_grad=True)
    target = torch.empty(3, dtype=torch.long, device="meta")
    total = (
        losses.cross_entropy(z, target) + losses.kl_divergence(z, z) + losses.js_divergence(z, z)
    )
    (total + losses.entropy(z) + losses.binary_cross_entropy_with_logits(z, z.detach())).backward()
    assert z.grad.is_meta


def test_a_change_in_place_is_caught():
    z = torch.randn(3, 4, requires_grad=True) * 1
    loss = losses.entropy(z)
    z += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_losses_can_be_changed_in_place():
    z = torch.randn(1100, 1000, requires_grad=True)
    values = losses.binary_cross_entropy_with_logits(z, torch.ones_like(z), reduction="none")
    values *= 2
    values.sum().backward()
    assert_close(z.grad, -2 * torch.sigmoid(-z.detach()))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_dataloader_workers():
    batches = torch.randn(2, 100, 5000)
    expected = [losses.entropy(batch) for batch in batches]  # starts threads before the fork
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    loader = torch.utils.data.DataLoader(batches, None, collate_fn=losses.entropy, **options)
    assert_close(list(loader), expected, rtol=0, atol=0)


def test_a_classifier_trains_to_the_same_loss(route):
    if route == "triton" and not torch.cuda.is_available():
        pytest.skip("600 launches are too slow in the interpreter")
    points = torch.randn(300, 2)
    labels = (points.prod(1) > 0).long() + (points.norm(dim=1) > 1.5)

    def train_model(module):
        torch.manual_seed(1)
        model = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
        optimiser = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
        for _ in range(300):
            optimiser.zero_grad()
            loss = module.cross_entropy(model(points), labels)
            loss.backward()
            optimiser.step()
        return loss.item()

    final_loss = train_model(losses)
    assert final_loss == pytest.approx(train_model(F), rel=1e-3)
    assert final_loss < 0.25


@pytest.mark.parametrize(
    ("route", "early"), [("cpu", 0), ("cpu", 1000), ("triton", 0)], indirect=["route"]
)
@pytest.mark.parametrize("name", LOSSES)
def test_backward_twice_with_a_scaled_loss(route, dtype, name, early, monkeypatch):
    if route == "cpu":
        monkeypatch.setattr("infobits.torch._backends.cpu._MAX_EARLY_GRADIENT_SIZE", early)
    inputs = make_leaves(dtype)
    loss = LOSSES[name](*inputs).sum()
    expected = torch.autograd.grad(loss, inputs, create_graph=True)
    loss = LOSSES[name](*inputs).sum()
    (3 * loss).backward(retain_graph=True)
    loss.backward()
    assert_close([x.grad for x in inputs], [4 * x for x in expected])


def test_the_example_on_cross_entropy():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "why_cross_entropy.py"))
    assert example["measure_gradient_difference"]() < 1e-15
    steps = example["count_learning_steps"]
    assert 10 * steps(losses.binary_cross_entropy_with_logits) < steps(
        example["compute_squared_error"]
    )
