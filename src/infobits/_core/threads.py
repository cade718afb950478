"""One thread pool for all kernels.

Work is split into blocks by its shape alone, so the number of threads never changes a result.
"""

import contextlib
import functools
import math
import operator
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

_MIN_PARALLEL_SIZE = 1 << 14


@functools.cache
def _read_cpu_quota(cgroup_directory: Path = Path("/sys/fs/cgroup")) -> float:
    """Read the container's CPU quota from cgroup v2 or v1, rounded up; infinite if it has none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # v2 writes "max" for no quota, and v1 -1
            text = " ".join((cgroup_directory / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def _get_default_thread_count() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    requested_count = int(setting) if setting.isdecimal() else 0
    return int(min(os.process_cpu_count() or 1, _read_cpu_quota(), requested_count or math.inf))


class _ThreadState(threading.local):
    """Whether this thread is running a parallel task, so that a nested one runs serially."""

    in_parallel_region = False


_configured_count: int | None = None
_thread_state = _ThreadState()


def _renew_pool() -> None:
    global _pool
    # Threads start on demand. The old pool's threads end once it has been collected.
    _pool = ThreadPoolExecutor(max(_configured_count or os.cpu_count() or 1, 2) - 1, "infobits")


_pool: ThreadPoolExecutor
_renew_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)


def get_num_threads() -> int:
    """Return the number of threads that process a large input.

    Returns:
        The count from `set_num_threads` or, by default, the CPUs that the process may use, limited
        by its container's CPU quota and by `OMP_NUM_THREADS`.

    Examples:
        >>> get_num_threads() >= 1
        True
    """
    return _configured_count or _get_default_thread_count()


def set_num_threads(count: int | None) -> None:
    """Set the number of threads, for the whole process. Results do not depend on it.

    BLAS, which `pairwise` and `channel_capacity` call, has its own threads.

    Args:
        count: At least 1, or None to restore the default of `get_num_threads`.

    Raises:
        ValueError: `count` is below 1.
        TypeError: `count` is not an integer.

    Examples:
        >>> set_num_threads(1)
        >>> get_num_threads()
        1
        >>> set_num_threads(None)
    """
    global _configured_count
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"count must be at least 1, or None for the default, not {count}")
    _configured_count = None if count is None else operator.index(count)
    _renew_pool()


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], size: float = math.inf
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed by this thread and the pool.

    `size` is the approximate length of the arrays in one call. With short ones, threads would only
    contend for the GIL, and be slower than one.
    """
    is_serial = len(items) < 2 or size < _MIN_PARALLEL_SIZE or _thread_state.in_parallel_region
    worker_count = 0 if is_serial else min(get_num_threads(), len(items)) - 1
    if not worker_count:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = list(range(len(items) - 1, -1, -1))

    def run_worker() -> None:
        _thread_state.in_parallel_region = True
        try:
            while True:
                try:
                    index = pending.pop()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            pending.clear()  # after an error or an interrupt, the other threads stop too
            _thread_state.in_parallel_region = False

    futures: list[Future[None]] = []
    with contextlib.suppress(RuntimeError):  # the interpreter is shutting down: run serially
        futures.extend(_pool.submit(run_worker) for _ in range(worker_count))
    try:
        run_worker()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results
