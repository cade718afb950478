"""The thread pool: determinism, errors, defaults and forks."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import infobits as ib
from infobits._core.threads import _read_cpu_quota, map_parallel
from tests.subprocesses import run_python


def compute_measures(p):
    rows = p.reshape(1000, -1)
    values = [
        ib.entropy(p, normalize=True),
        ib.js_divergence(rows, rows[::-1], axis=0, normalize=True),
        ib.mutual_information(rows, normalize=True),
        ib.pairwise(rows[:150], normalize=True),
    ]
    return b"".join(value.tobytes() for value in values)


def test_results_are_identical_for_any_thread_count_and_concurrent_callers():
    p = np.random.default_rng(0).random(2_000_000)
    try:
        ib.set_num_threads(1)
        expected = compute_measures(p)
        ib.set_num_threads(5)
        with ThreadPoolExecutor(6) as callers:
            assert set(callers.map(compute_measures, [p] * 12)) == {expected}
    finally:
        ib.set_num_threads(None)


def test_an_error_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_parallel(lambda k: 1 / (k - 37), range(100))


def test_the_thread_count_follows_the_environment():
    assert (
        run_python("import infobits; print(infobits.get_num_threads())", OMP_NUM_THREADS="1") == "1"
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_while_another_thread_compiles(tmp_path):
    code = """
        import multiprocessing, threading, time
        import numpy as np, infobits as ib

        def compute_bits(_=None):
            return float(ib.entropy(np.ones(2**21), normalize=True)), float(ib.binary_entropy(0.5))

        ib.set_num_threads(2)
        ib.entropy(np.ones(2**21), normalize=True), ib.js_divergence, ib.binary_entropy
        threading.Thread(target=ib.js_divergence, args=([1], [1])).start()
        time.sleep(0.03)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(set(pool.map(compute_bits, range(4))))
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "{(21.0, 1.0)}"


def test_every_call_uses_the_pool():
    barrier = threading.Barrier(2, timeout=60)
    try:
        ib.set_num_threads(2)
        for _ in range(2):
            assert sorted(map_parallel(lambda _: barrier.wait(), range(2))) == [0, 1]
    finally:
        ib.set_num_threads(None)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
        ({}, np.inf),
    ],
)
def test_cpu_quota_is_read_from_either_cgroup_version(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert _read_cpu_quota(tmp_path) == expected
