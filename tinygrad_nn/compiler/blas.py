"""Living beside NumPy's BLAS: following the user's limit on its threads, and not waking them for nothing."""

from __future__ import annotations

import functools
import os
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """As many as BLAS may use now, so that `OMP_NUM_THREADS` and threadpoolctl hold for us too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [library.num_threads for library in _controller().lib_controllers]
    return max(1, min(cores, *limits or [int(os.environ.get("OMP_NUM_THREADS", cores))]))


def undisturbed() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread. Once woken, its others spin for 0.1 s on the cores that our helpers need.

    The limit is the whole process's, so it is set only by the main thread, and only if no other is at work.
    """
    alone = all(thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread())
    return (
        _controller().limit(limits=1)
        if alone and threading.current_thread() is threading.main_thread()
        else nullcontext()
    )
