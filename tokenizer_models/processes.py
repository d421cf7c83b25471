"""Worker processes: fresh interpreters that, unlike multiprocessing's, do not run the user's script again."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager


@contextmanager
def process_pool(workers: int) -> Iterator[Executor | None]:
    """None where a process may have no children. Workers start with the first job."""
    if multiprocessing.current_process().daemon:
        yield None
        return
    import loky

    pool = loky.ProcessPoolExecutor(workers, initializer=_serve, initargs=(os.getpid(),))
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while psutil.pid_exists(parent):
            time.sleep(1)
        os._exit(1)

    import psutil

    if "fork" in multiprocessing.get_all_start_methods():
        # Importing Pyomo makes a lock. Under any other method it would be reported as leaked when we are killed.
        multiprocessing.set_start_method("fork", force=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
