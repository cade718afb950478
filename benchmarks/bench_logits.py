"""Losses from logits on the CPU, against eager PyTorch and `torch.compile`."""

import functools
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from harness import Work
from scipy import special

import infobits as ib

SHAPES = [(1024, 50257), (97, 151_936), (20_000, 1000), (1_000_000, 10)]
SOFTCAP, BETA, TOP_K = 30.0, 0.1, 64


@functools.lru_cache(1)
def sample_logits(shape, dtype=torch.float32):
    """Return a model's logits, a noisy copy of them, and classes along dimension 1."""
    rng = np.random.default_rng(0)
    p = 3 * torch.from_numpy(rng.standard_normal(shape, np.float32))
    q = p + 0.3 * torch.from_numpy(rng.standard_normal(shape, np.float32))
    classes = torch.from_numpy(rng.integers(0, shape[1], shape[:1] + shape[2:]))
    return p.to(dtype), q.to(dtype), classes


def compute_kl(p, q):
    return F.kl_div(q.log_softmax(-1), p.log_softmax(-1), reduction="none", log_target=True).sum(-1)


def compute_js(p, q, beta=0.5):
    log_p, log_q = p.log_softmax(-1), q.log_softmax(-1)
    p, q = beta * log_p.exp(), (1 - beta) * log_q.exp()
    log_mixture = (p + q).log()
    return (p * (log_p - log_mixture) + q * (log_q - log_mixture)).sum(-1)


def compute_entropy(logits):
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def apply_softcap(logits):
    return SOFTCAP * (logits / SOFTCAP).tanh()


def compute_log_probs(logits, classes):
    return -F.cross_entropy(logits.float(), classes, reduction="none")


def compute_topk_kl(logits, indices, log_p):
    log_q = logits.gather(-1, indices) - logits.logsumexp(-1, keepdim=True)
    p_tail, q_tail = 1 - log_p.exp().sum(-1), 1 - log_q.exp().sum(-1)
    return ((log_p.exp() * (log_p - log_q)).sum(-1) + p_tail * (p_tail / q_tail).log()).mean()


def make_step(loss, differentiable, *constants):
    """Return a forward and backward pass. `differentiable` is a tensor or a tuple of them."""
    tensors = differentiable if isinstance(differentiable, tuple) else (differentiable,)
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]

    def run_step():
        for leaf in leaves:
            leaf.grad = None
        value = loss(*leaves, *constants)
        value.backward()
        return value.item()

    return run_step


def make_work(name, ours, peer, make_call, *inputs):
    """Compare with `peer`, eager and compiled. PyTorch's own rounding sets the tolerance."""
    torch.compiler.reset()
    compiled = torch.compile(lambda *arguments: peer(*arguments), dynamic=False)
    peers = {"eager": make_call(peer, *inputs), "torch.compile": make_call(compiled, *inputs)}
    first = inputs[0][0] if isinstance(inputs[0], tuple) else inputs[0]
    name += ", " + " × ".join(f"{size:,}" for size in first.shape)
    if first.dtype != torch.float32:
        return Work(f"{name} {str(first.dtype)[6:]}", make_call(ours, *inputs), peers, rtol=None)
    return Work(name, make_call(ours, *inputs), peers, (first,), 1e-2)


def make_array_work(name, ours, peer, *inputs):
    return make_work(name, partial(ours, base="e"), peer, partial, *inputs)


def make_cross_entropy_step(shape, dtype=torch.float32):
    logits, _, classes = sample_logits(shape, dtype)
    ours = ib.torch.cross_entropy
    return make_work("Cross-entropy step", ours, F.cross_entropy, make_step, logits, classes)


def iter_softmax_works(shape, dtype=torch.float32):
    """Yield each loss of language-model training, forward and as a step."""
    p, q, classes = sample_logits(shape, dtype)
    log_p, indices = p.float().log_softmax(-1).topk(TOP_K)
    losses = ib.torch
    for name, ours, peer, *constants in [
        ("KL", lambda q, p: losses.kl_divergence(p, q), lambda q, p: compute_kl(p, q).mean(), p),
        (
            "Soft-capped KL",
            lambda q, p: losses.kl_divergence(p, q, softcap=SOFTCAP),
            lambda q, p: compute_kl(apply_softcap(p), apply_softcap(q)).mean(),
            p,
        ),
        (
            "Jensen-Shannon with beta",
            lambda q, p: losses.js_divergence(p, q, beta=BETA),
            lambda q, p: compute_js(p, q, BETA).mean(),
            p,
        ),
        (
            "Token log-probabilities",
            lambda q, y: losses.token_log_probs(q, y).mean(),
            lambda q, y: compute_log_probs(q, y).mean(),
            classes,
        ),
        (
            "Soft-capped token log-probabilities",
            lambda q, y: losses.token_log_probs(q, y, softcap=SOFTCAP).mean(),
            lambda q, y: compute_log_probs(apply_softcap(q), y).mean(),
            classes,
        ),
        (
            "Token log-probabilities and entropy",
            lambda q, y: torch.add(*losses.token_log_probs(q, y, return_entropy=True)).mean(),
            lambda q, y: (compute_log_probs(q, y) + compute_entropy(q.float())).mean(),
            classes,
        ),
        (
            "Top-k KL",
            lambda q, *p: losses.topk_kl_divergence(*p, q),
            compute_topk_kl,
            indices,
            log_p,
        ),
    ]:
        yield make_work(name, ours, peer, partial, q, *constants)
        yield make_work(f"{name} step", ours, peer, make_step, q, *constants)


def iter_elementwise_works(shape):
    p, q, _ = sample_logits(shape)
    p, q = -p.abs(), -q.abs()

    def compute_k3(p, q):
        return ((q - p).exp() - 1 - (q - p)).mean()

    def compute_gaussian_kl(mean, log_variance):
        return (mean**2 + log_variance.exp() - 1 - log_variance).sum(-1).mean() / 2

    for name, ours, peer, step_inputs in [
        ("Sampled KL", ib.torch.sampled_kl_divergence, compute_k3, (p, q)),
        ("Gaussian KL", ib.torch.gaussian_kl_divergence, compute_gaussian_kl, ((p, q),)),
    ]:
        yield make_work(name, ours, peer, partial, p, q)
        yield make_work(f"{name} step", ours, peer, make_step, *step_inputs)


def iter_linear_works(token_count=512, hidden_size=512, class_count=32_000):
    """Yield each step with a fused output layer, beside its bare matrix products."""
    generator = torch.Generator().manual_seed(0)
    teacher_hidden, hidden = torch.randn(2, token_count, hidden_size, generator=generator)
    teacher_weight, weight = 0.1 * torch.randn(2, class_count, hidden_size, generator=generator)
    classes, teacher = torch.arange(token_count), (teacher_hidden, teacher_weight)
    buffer, losses = torch.empty(token_count, class_count), ib.torch

    def run_products(forward_count):
        for _ in range(forward_count):
            torch.mm(hidden, weight.T, out=buffer)
        return buffer @ weight, buffer.T @ hidden

    for name, forward_count, loss in [
        ("cross_entropy", 1, lambda *layer: losses.linear_cross_entropy(*layer, classes)),
        # Per-token results need the logits again in the backward pass.
        ("token_log_probs", 2, lambda *layer: losses.linear_token_log_probs(*layer, classes).sum()),
        ("kl_divergence", 2, lambda *layer: losses.linear_kl_divergence(*teacher, *layer)),
        ("js_divergence", 2, lambda *layer: losses.linear_js_divergence(*teacher, *layer)),
    ]:
        name = f"`linear_{name}` step, {token_count:,} × {hidden_size} × {class_count:,}"
        peers = {"its matrix products": partial(run_products, forward_count)}
        yield Work(name, make_step(loss, (hidden, weight)), peers, rtol=None)


def iter_array_works():
    for shape in SHAPES:
        p, q, _ = sample_logits(shape)
        yield make_array_work("KL per row", ib.logits.kl_divergence, compute_kl, p, q)
        yield make_cross_entropy_step(shape)
        if shape == SHAPES[0]:
            yield make_array_work("Entropy per row", ib.logits.entropy, compute_entropy, p)
            yield make_array_work(
                "Jensen-Shannon per row", ib.logits.js_divergence, compute_js, p, q
            )


def iter_other_works():
    for shape in [(4, 21, 320, 480), (256, 1000), (128, 10)]:
        yield make_cross_entropy_step(shape)
    yield make_cross_entropy_step((512, 32_000), torch.bfloat16)
    logits, other, classes = sample_logits((10_000, 1000))
    inputs, peer = (logits, (other > 0).float()), F.binary_cross_entropy_with_logits
    ours = ib.torch.binary_cross_entropy_with_logits
    yield make_work("Binary step", ours, peer, make_step, *inputs)
    ours, peer = ib.logits.binary_cross_entropy, partial(peer, reduction="none")
    yield make_array_work("Binary cross-entropy per element", ours, peer, *inputs)
    z, y = logits.double().numpy(), classes.numpy()
    peers = {"SciPy": lambda: special.logsumexp(z, 1) - z[np.arange(len(y)), y]}
    ours = partial(ib.logits.cross_entropy, z, y, base="e")
    yield Work("Cross-entropy per row, 10,000 × 1,000 float64", ours, peers, (z,))


def generate_works():
    yield from iter_array_works()
    yield from iter_other_works()
    yield from iter_softmax_works((512, 50257))
    yield from iter_softmax_works((128, 32_000))
    yield from iter_elementwise_works((64, 512))
    yield from iter_elementwise_works((8192, 512))
    yield from iter_linear_works()
