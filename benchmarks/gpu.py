"""Time, peak memory and error of `infobits.torch` on a CUDA GPU, beside its peers.

    python benchmarks/gpu.py [accuracy] [logits] [shapes] [linear]

The optional peers are liger-kernel and cut-cross-entropy. It runs on Python 3.12 too.
"""

import functools
import importlib
import math
import sys

import torch
import torch.nn.functional as F
from triton.testing import do_bench

import infobits.torch as losses


def compute_kl_rows(a, b):
    log_p, log_q = a.float().log_softmax(-1), b.float().log_softmax(-1)
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def compute_kl(a, b):
    return compute_kl_rows(a, b).mean()


def compute_js(a, b):
    log_p, log_q = a.float().log_softmax(-1), b.float().log_softmax(-1)
    log_m = torch.logaddexp(log_p, log_q) - math.log(2)
    return (log_p.exp() * (log_p - log_m) + log_q.exp() * (log_q - log_m)).sum(-1).mean() / 2


def compute_entropy(logits):
    log_p = logits.float().log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1).mean()


def compute_cross_entropy(logits, targets):
    return F.cross_entropy(logits.float(), targets)


def compute_token_terms(logits, targets):
    return 0.01 * compute_entropy(logits) - compute_cross_entropy(logits, targets)


def compute_topk_kl(indices, log_p, logits):
    log_q = logits.float().log_softmax(-1).gather(-1, indices)
    p_tail, q_tail = 1 - log_p.exp().sum(-1), 1 - log_q.exp().sum(-1)
    return ((log_p.exp() * (log_p - log_q)).sum(-1) + p_tail * (p_tail / q_tail).log()).mean()


def call_token_log_probs(logits, targets):
    log_probs, entropies = losses.token_log_probs(logits, targets, return_entropy=True)
    return (log_probs + 0.01 * entropies).mean()


@functools.cache
def load_liger(name, **options):
    return getattr(importlib.import_module("liger_kernel.transformers"), name)(**options)


def call_liger_divergence(name, a, b, **options):
    """Liger's divergences take log-probabilities, the student's first."""
    return load_liger(name, **options)(b.float().log_softmax(-1), a.float().log_softmax(-1))


def call_cut_cross_entropy(*inputs, **options):
    return importlib.import_module("cut_cross_entropy").linear_cross_entropy(*inputs, **options)


def make_torch_peers(function):
    torch.compiler.reset()
    return {"eager": function, "compile": torch.compile(function, dynamic=False)}


def measure_step(function, inputs, leaves):
    """Return the median milliseconds, the extra megabytes and the value of one call."""

    def run_step():
        with torch.set_grad_enabled(bool(leaves)):
            loss = function(*inputs)
        if leaves:
            torch.autograd.grad(loss, leaves)
        return loss.detach()

    value = run_step().item()
    torch.cuda.reset_peak_memory_stats()
    baseline = torch.cuda.memory_allocated()
    run_step()
    megabytes = (torch.cuda.max_memory_allocated() - baseline) / 1e6
    return do_bench(run_step, warmup=20, rep=100, return_mode="median"), megabytes, value


def report_work(title, floor_ms, function, peers, inputs, leaves=()):
    """Print one row. Each peer gets fresh inputs, since Liger overwrites them."""
    own_ms, megabytes, value = measure_step(function, inputs, leaves)
    cells = []
    for name, peer in peers.items():
        copies = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
        try:
            peer_ms, peer_megabytes, peer_value = measure_step(
                peer, copies, [x for x in copies if leaves and x.requires_grad]
            )
        except Exception as error:  # a peer may be missing, or may not support this GPU
            cells.append(f"{name} skipped ({type(error).__name__}: {str(error)[:50]!r})")
            continue
        difference = (
            "" if math.isclose(peer_value, value, rel_tol=0.01) else f", gives {peer_value:.4g}"
        )
        cells.append(f"{peer_ms / own_ms:.2f}x {name} ({peer_megabytes:.0f} MB{difference})")
    row = [
        title,
        f"{own_ms:.3f} ms",
        f"{own_ms / floor_ms:.2f}x",
        f"{megabytes:.0f} MB",
        "; ".join(cells),
    ]
    print("| " + " | ".join(row) + " |", flush=True)


def print_header(title):
    print(
        f"\n{title}\n\n| Work | Time | Times the floor | Extra memory | Times faster than |\n"
        "|---|---|---|---|---|"
    )


def benchmark_logits(row_count, class_count, dtype=torch.bfloat16, is_complete=True):
    a = 3 * torch.randn(row_count, class_count, device="cuda", dtype=dtype)
    b = (a + 0.3 * torch.randn_like(a)).requires_grad_()
    targets, copy = torch.randint(class_count, (row_count,), device="cuda"), torch.empty_like(a)
    log_probs, indices = a.float().log_softmax(-1).topk(min(32, class_count // 2))
    pass_ms = do_bench(lambda: copy.copy_(a), return_mode="median") / 2
    print_header(f"{row_count:,} × {class_count:,} {dtype}: one pass takes {pass_ms:.3f} ms")
    liger_kl = functools.partial(
        call_liger_divergence, "LigerKLDIVLoss", reduction="batchmean", log_target=True
    )
    liger_js = functools.partial(call_liger_divergence, "LigerJSD")
    works = [
        (
            "Cross-entropy",
            losses.cross_entropy,
            compute_cross_entropy,
            lambda *x: load_liger("LigerCrossEntropyLoss")(*x),
            [b, targets],
        ),
        ("KL", losses.kl_divergence, compute_kl, liger_kl, [a, b]),
        ("Jensen-Shannon", losses.js_divergence, compute_js, liger_js, [a, b]),
        ("Entropy", losses.entropy, compute_entropy, None, [b]),
        (
            "Log-probability and entropy",
            call_token_log_probs,
            compute_token_terms,
            None,
            [b, targets],
        ),
        ("Top-32 KL", losses.topk_kl_divergence, compute_topk_kl, None, [indices, log_probs, b]),
    ]
    for name, function, definition, liger, inputs in works[: None if is_complete else 3]:
        peers = make_torch_peers(definition) | ({"Liger": liger} if liger else {})
        read_count = sum(x.shape == a.shape for x in inputs)
        if is_complete:
            report_work(f"{name}, forward", read_count * pass_ms, function, peers, inputs)
        report_work(f"{name}, step", (2 * read_count + 1) * pass_ms, function, peers, inputs, [b])


def benchmark_linear(row_count, hidden_size, class_count, with_peers=True):
    def make_normal(rows, scale):
        return scale * torch.randn(rows, hidden_size, device="cuda", dtype=torch.bfloat16)

    hidden, weight = make_normal(row_count, 1), make_normal(class_count, 3 / hidden_size**0.5)
    teacher = [hidden + make_normal(row_count, 0.1), weight.clone()]
    targets = torch.randint(class_count, (row_count,), device="cuda")
    # The floor is timed on aligned shapes, which cuBLAS multiplies fastest.
    rows, aligned = hidden[:8192], weight[: class_count // 64 * 64]
    logits = rows @ aligned.T

    def measure_products(logits_count):
        def multiply_matrices():
            return (
                [rows @ aligned.T for _ in range(logits_count)],
                logits @ aligned,
                logits.T @ rows,
            )

        return do_bench(multiply_matrices, rep=200, return_mode="median") * row_count / len(rows)

    three_ms, four_ms = measure_products(1), measure_products(2)
    print_header(
        f"{row_count:,} × {hidden_size:,} × {class_count:,}: three products take {three_ms:.2f} ms"
    )
    student = [hidden.requires_grad_(), weight.requires_grad_()]

    def call_liger(h, w, y, **options):
        return load_liger("LigerFusedLinearCrossEntropyLoss", **options)(w, h, y)

    peers = make_torch_peers(lambda h, w, y: compute_cross_entropy(h @ w.T, y)) | {
        "Liger": call_liger,
        "Liger with float32 sums": functools.partial(call_liger, accum_dtype=torch.float32),
        "Cut Cross-Entropy": call_cut_cross_entropy,
        "torch's linear_cross_entropy": lambda *inputs: F.linear_cross_entropy(
            *inputs, options=torch.nn.LinearCrossEntropyOptions()
        ),
    }
    inputs = [*student, targets]
    report_work(
        "Cross-entropy",
        three_ms,
        losses.linear_cross_entropy,
        peers if with_peers else {},
        inputs,
        student,
    )
    report_work(
        "Log-probabilities",
        four_ms,
        lambda *x: losses.linear_token_log_probs(*x).mean(),
        {},
        inputs,
        student,
    )
    for name, function, definition, beta in [
        ("KL", losses.linear_kl_divergence, compute_kl, 0.0),
        ("Jensen-Shannon", losses.linear_js_divergence, compute_js, 0.5),
    ]:
        peers = make_torch_peers(lambda g, v, h, w, f=definition: f(g @ v.T, h @ w.T))
        peers["Liger"] = lambda g, v, h, w, beta=beta: load_liger(
            "LigerFusedLinearJSD", jsd_beta=beta
        )(h, w, g, v, None)
        report_work(
            name, four_ms, function, peers if with_peers else {}, teacher + student, student
        )


def measure_accuracy():
    print("\nLargest relative error of KL over 256 rows of 50,257 float32 logits\n")
    a = 3 * torch.randn(256, 50_257, device="cuda")
    for noise in (1e-4, 1e-2, 1.0, 5.0):
        b = a + noise * torch.randn_like(a)
        log_p, log_q = a.double().log_softmax(-1), b.double().log_softmax(-1)
        expected = (log_p.exp() * (log_p - log_q)).sum(-1)
        results = losses.kl_divergence(a, b, reduction="none"), compute_kl_rows(a, b)
        own_error, eager_error = ((x / expected - 1).abs().max().item() for x in results)
        print(f"KL {expected.mean():.0e}: infobits {own_error:.1e}, eager {eager_error:.1e}")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["accuracy", "logits", "shapes", "linear"]
    torch.manual_seed(0)
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    if "accuracy" in parts:
        measure_accuracy()
    if "logits" in parts:
        benchmark_logits(4096, 128_256)
    if "shapes" in parts:
        benchmark_logits(8192, 50_257, is_complete=False)
        benchmark_logits(2048, 151_936, torch.float32, is_complete=False)
        benchmark_logits(16_384, 32_000, torch.float16, is_complete=False)
        benchmark_logits(256, 1000, torch.float32, is_complete=False)
    if "linear" in parts:
        benchmark_linear(8192, 2048, 128_256)
        benchmark_linear(81_920, 2048, 128_256, with_peers=False)
        benchmark_linear(16_384, 768, 50_257)
