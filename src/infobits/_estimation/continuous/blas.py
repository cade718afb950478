"""Run BLAS on one thread while the thread pool is busy with small matrix products."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import threadpoolctl

_lock = threading.Lock()
_limits = contextlib.ExitStack()
_user_count = 0


@functools.cache
def _get_controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread until the last concurrent caller leaves.

    Its idle threads would otherwise spin against the pool's, and their count would change the
    rounding.
    """
    global _user_count
    with _lock:
        if not _user_count:
            _limits.enter_context(_get_controller().limit(limits=1))
        _user_count += 1
    try:
        yield
    finally:
        with _lock:
            _user_count -= 1
            if not _user_count:
                _limits.close()
