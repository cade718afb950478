"""What only the Triton kernels promise. `test_contract.py` has the rest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import infobits.torch as losses

pytest.importorskip("triton")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

STEPS = {
    "cross_entropy": lambda a, b, y: losses.cross_entropy(b.transpose(1, 2), y),
    "entropy": lambda a, b, y: losses.entropy(b, mask=y.clamp(max=1)),
    "kl_divergence": lambda a, b, y: losses.kl_divergence(a, b, temperature=y.max() / 7 + 1),
    "js_divergence": lambda a, b, y: losses.js_divergence(a, b),
    "token_log_probs": lambda a, b, y: losses.token_log_probs(b, y).sum(),
    "topk_kl_divergence": lambda a, b, y: losses.topk_kl_divergence(
        y[..., None], -y[..., None].float() - 1, b
    ),
}


def run_python(*arguments):
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


def test_every_kernel_compiles_for_an_h100():
    process = run_python(str(Path(__file__).with_name("compile_kernels.py")))
    assert process.returncode == 0, process.stderr
    spilled_bytes = re.findall(r"STACK:(\d+)", process.stdout)
    assert spilled_bytes == ["0"] * 20, process.stdout


def test_the_gpu_route_imports_no_cpu_kernels():
    code = "import sys, infobits.torch._backends.triton; print(*sys.modules)"
    modules = run_python("-c", code).stdout.split()
    own = {name.split(".")[1] for name in modules if name.startswith("infobits.")}
    assert own == {"torch", "_compat", "_core"}
    assert "numba" not in modules


@needs_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", STEPS)
def test_a_step_neither_synchronizes_nor_copies(name):
    a, b = torch.randn(2, 4, 65, 50_257, device="cuda", dtype=torch.bfloat16)[:, :, :-1]
    targets = torch.randint(20, (4, 64), device="cuda")
    torch.cuda.reset_peak_memory_stats()
    baseline = torch.cuda.memory_stats()["requested_bytes.all.current"]
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.autograd.grad(STEPS[name](a, b.requires_grad_(), targets), b)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.cuda.memory_stats()["requested_bytes.all.peak"] - baseline <= 1.02 * b.nbytes


@needs_gpu
@pytest.mark.parametrize("name", ["cross_entropy", "kl_divergence", "js_divergence"])
def test_more_than_2_to_the_31_elements(name):
    if torch.cuda.mem_get_info()[0] < 20e9:
        pytest.skip("needs 20 GB of GPU memory")
    a, b = torch.randn(2, 1, 17_000, 128_256, device="cuda", dtype=torch.bfloat16)
    targets = torch.randint(20, (1, 17_000), device="cuda")
    (gradient,) = torch.autograd.grad(STEPS[name](a, b.requires_grad_(), targets) * 17_000, b)
    last = b[:, -2:].detach().clone().requires_grad_()
    (expected,) = torch.autograd.grad(
        STEPS[name](a[:, -2:].clone(), last, targets[:, -2:]) * 2, last
    )
    assert_close(gradient[:, -2:], expected, rtol=0.01, atol=1e-9)


@needs_gpu
@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        ("cross_entropy(z, y + 2)", "neither a class index nor ignore_index"),
        ("entropy(z, mask=y - 100)", "mask must hold only 0 and 1"),
        ("topk_kl_divergence(y * 0, z[0, :2] - 1, z[0])", "must be unique"),
    ],
)
def test_bad_values_fail_an_assertion_on_the_device(call, expected_message):
    setup = "import torch, infobits.torch; z, y = torch.zeros(2, 3).cuda(), torch.arange(2).cuda()"
    process = run_python("-c", f"{setup}; infobits.torch.{call}.item()")
    assert process.returncode != 0
    assert expected_message in process.stdout + process.stderr
