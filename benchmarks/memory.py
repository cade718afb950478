"""Peak resident memory of the commands as their input grows, and of a cross-entropy step.

Usage: python benchmarks/memory.py DIRECTORY
It writes 6 GB of temporary files in DIRECTORY.
"""

import os
import subprocess
import sys
import tempfile

import numpy as np

STEP = """
import torch, torch.nn.functional as F, infobits.torch
loss = {{"ours": infobits.torch.cross_entropy, "torch": F.cross_entropy}}["{}"]
loss(torch.ones(9, 999, requires_grad=True), torch.zeros(9).long()).backward()
logits, target = torch.randn(1024, 50257, requires_grad=True), torch.zeros(1024).long()
if {}:
    loss(logits, target).backward()
"""


def measure_peak_memory(*arguments):
    """Return the MB that Python takes with `arguments`, on a second run that compiles nothing."""
    for _ in range(2):
        child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
    return usage.ru_maxrss / 1000


def write_repeated(path, block, repeat_count, header=None):
    with open(path, "wb") as file:  # noqa: PTH123
        if header:
            np.lib.format.write_array_header_1_0(file, header)
        for _ in range(repeat_count):
            file.write(block)


def print_row(name, sizes):
    print(f"| {name} | " + " | ".join(f"{size:.0f} MB" for size in sizes) + " |", flush=True)


def measure_compare(tokens):
    logits = np.random.default_rng(0).standard_normal((50, 50257), np.float32).astype("<f2")
    header = {"descr": "<f2", "fortran_order": False, "shape": (tokens, 50257)}
    for name, block in [("a.npy", logits), ("b.npy", logits.round(1))]:
        write_repeated(name, block, tokens // 50, header)
    return measure_peak_memory("-m", "infobits", "compare", "a.npy", "b.npy")


def measure_coding(megabytes):
    write_repeated(
        "data", np.random.default_rng(0).geometric(0.1, 10**6).astype(np.uint8), megabytes
    )
    commands = ["compress", "data"], ["decompress", "data.ib"]
    return [
        measure_peak_memory("-m", "infobits", *command, "--force", "--quiet")
        for command in commands
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as directory:
        os.chdir(directory)
        print_row("`compare`, 1,000 and 10,000 tokens", map(measure_compare, (1000, 10_000)))
        small, large = measure_coding(200), measure_coding(2000)
        for name, *sizes in zip(("compress", "decompress"), small, large, strict=True):
            print_row(f"`{name}`, 200 MB and 2 GB", sizes)
        extra = [
            measure_peak_memory("-c", STEP.format(name, True))
            - measure_peak_memory("-c", STEP.format(name, False))
            for name in ("ours", "torch")
        ]
        print_row("A cross-entropy step's extra memory, and eager PyTorch's", extra)
