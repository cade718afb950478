"""Time infobits and its peers in turn, check that they agree, and print a Markdown table."""

import importlib
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import infobits


@dataclass
class Work:
    """One job. `rtol` is how closely the peers must agree, or None where they compute otherwise."""

    name: str
    ours: Callable
    peers: dict[str, Callable]
    inputs: tuple = ()
    rtol: float | dict[str, float | None] | None = 1e-9
    in_process: bool = True


def import_peer(name):
    """Import a peer library, or print that it is skipped and return None."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        print(f"Skipping {name}, which is not installed for this Python: {error}", file=sys.stderr)
        return None


def measure_seconds(function, budget=1.0, pause=0.15):
    """Return the best time for one call, over at least three rounds and about `budget` seconds."""
    time.sleep(pause)  # lets the previous library's threads stop spinning
    best, calls, rounds, start_time = np.inf, 1, 0, time.perf_counter()
    while rounds < 3 or time.perf_counter() - start_time < budget:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        best = min(best, (time.perf_counter() - start) / calls)
        calls, rounds = max(int(0.005 / best), 1), rounds + 1
    return best


def make_process_task(code, **options):
    """Return a task that runs `code` in a new interpreter."""
    return lambda: subprocess.run([sys.executable, "-c", code], check=True, **options)


def format_duration(time):
    unit, scale = next(
        (u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)] if time >= s or u == "µs"
    )
    return f"{time / scale:.3g} {unit}"


def _format_ratio(value):
    return f"{value:.{(value < 1) + (value < 20)}f}x"


def _measure_peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.1f} MB"


def _measure_row(work):
    answer = work.ours()
    for name, peer in work.peers.items():
        rtol = work.rtol.get(name, 1e-9) if isinstance(work.rtol, dict) else work.rtol
        if rtol is not None:
            np.testing.assert_allclose(peer(), answer, rtol, atol=rtol * 1e-3, err_msg=name)
    ours = single_thread_time = measure_seconds(work.ours)
    if work.in_process:
        infobits.set_num_threads(1)
        single_thread_time = measure_seconds(work.ours, 0.5)
        infobits.set_num_threads(None)
    peers = {name: measure_seconds(peer) for name, peer in work.peers.items()}
    against = "; ".join(
        f"**{_format_ratio(t / ours)}** {name}"
        + (f" ({_format_ratio(t / single_thread_time)})" if work.in_process else "")
        for name, t in peers.items()
    )
    read = (
        format_duration(measure_seconds(lambda: [x.max() for x in work.inputs], 0.2))
        if work.inputs
        else ""
    )
    return [
        work.name,
        format_duration(ours),
        against,
        _measure_peak_memory(work.ours) if work.in_process else "",
        read,
    ]


def print_report(works, only=""):
    print("| Work | Time | Times faster than (on one thread) | Peak memory | Reading alone |")
    print("|---|---|---|---|---|")
    for work in works:
        if only.lower() in work.name.lower():
            print("| " + " | ".join(_measure_row(work)) + " |", flush=True)
