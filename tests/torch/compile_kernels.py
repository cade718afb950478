"""Compile the Triton kernels for an H100 without one, and print each one's resource usage.

The launches go through Triton's own argument binding, to a driver that only names the target.
"""

import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from infobits.torch._backends import triton as backend
from infobits.torch._backends.config import LossConfig
from infobits.torch._backends.triton import launch
from infobits.torch._backends.triton.kernel import run_rows

triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
)


class CompilingLauncher:
    def __init__(self):
        self.binaries = []

    def __getitem__(self, grid):
        return lambda *arguments, **options: self.binaries.append(
            run_rows.warmup(*arguments, grid=grid, **options).asm["cubin"]
        )


def run_cuobjdump(binary, option):
    with tempfile.NamedTemporaryFile() as file:
        file.write(binary)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, option, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def make_cases():
    def make_config(name, **options):
        return LossConfig(name, options.pop("reduction", "mean"), torch.float32, **options)

    a, odd = torch.empty(2, 128_256, dtype=torch.bfloat16), torch.empty(2, 50_257).half()
    short, mask = torch.empty(2, 1000), torch.ones(2, dtype=torch.bool)
    targets, indices = torch.zeros(2, dtype=torch.long), torch.zeros(2, 20, dtype=torch.long)
    both = make_config("cross_entropy_and_entropy", reduction="none", softcap=30.0)
    return {
        "cross_entropy": (make_config("cross_entropy"), [a, targets], [0]),
        "smoothing": (make_config("cross_entropy", label_smoothing=0.1), [odd, targets], [0]),
        "soft_targets": (make_config("cross_entropy"), [short, short, short[0]], [0]),
        "with_entropy": (both._replace(temperature=torch.ones(())), [odd, targets], [0]),
        "kl": (make_config("kl_divergence"), [a, a, None, None, mask], [1]),
        "js": (make_config("js_divergence"), [a, a], [1]),
        "buckets": (make_config("bucket_logits", reduction="none"), [a, indices], [0]),
        "binary": (make_config("binary_cross_entropy"), [short] * 4, [0]),
        "sampled": (make_config("sampled_kl_divergence"), [short] * 2, [0, 1]),
        "gaussian": (make_config("gaussian_kl_divergence"), [short] * 4, [0, 1, 2, 3]),
    }


def compile_case(config, tensors, grad_input_indices):
    """Return the binaries of the forward and the backward pass."""
    launcher = launch.run_rows = CompilingLauncher()
    tensors = (tensors + [None] * 4)[:5]
    loss, saved = backend.compute_loss(config, tensors, grad_input_indices)
    backend.compute_gradients(config, tensors, grad_input_indices, loss, saved)
    return launcher.binaries


if __name__ == "__main__":
    for name, case in make_cases().items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            for binary in compile_case(*case):
                print(
                    name, run_cuobjdump(binary, "-res-usage").strip().splitlines()[-1], flush=True
                )
