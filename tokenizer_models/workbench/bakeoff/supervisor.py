"""Running one bake-off cell in a process of its own, under a hard time limit."""

import os
import queue
import time
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import IO

from solvers.child import Child, ChildDied
from solvers.records import Stop
from tokenizer_models.workbench.bakeoff.cell import main
from tokenizer_models.workbench.bakeoff.table import Row

POLL_SECONDS = 0.05
START_SECONDS = 600  # for imports, compiling and presolving, which are no part of a cell's time


def run_cell(cell: bytes, text: bytes, hard_limit: float, paths: Sequence[str], stop: Stop = lambda: False) -> Row:
    """The figures of a pickled cell on a pickled text. `paths` are where the caller's own modules lie."""
    for _ in range(2):
        with TemporaryFile() as log:
            child = Child(main, paths=paths, log=log)
            try:
                child.send((cell, text))
                row = _watch(child, log, hard_limit, stop)
            finally:
                child.kill()
        if not row.pop("compiled", False) or stop():  # compiling spoils the figures of time and memory
            break
    return row


def _watch(child: Child, log: IO[bytes], limit: float, stop: Stop) -> Row:
    """Gather the parts of the row as they come. The clock starts with `versions`, and `status` ends the row."""
    deadline, began = time.monotonic() + START_SECONDS + limit, None
    row: Row = {}
    while "status" not in row:
        try:
            part = child.receive(POLL_SECONDS)
        except queue.Empty:
            part = {}
        except ChildDied as death:
            part = {"status": "crashed", "error": f"The process ended with {death}. {_end_of_log(log)}".strip()}
        now = time.monotonic()
        if "versions" in part:
            deadline, began = now + limit, now
        if stop():
            part |= {"status": "error", "error": "The cell was cancelled."}
        if now >= deadline and "status" not in part:
            cause = "It never started." if began is None else f"Killed at the hard limit of {limit:g} s."
            part |= {"status": "timeout", "error": cause}
        if began is not None:
            peak = max(row.get("peak_memory_mb") or 0, round(child.resident_bytes() / 1e6, 1))
            row |= {"seconds": now - began, "peak_memory_mb": peak or None}
        row |= part
    return row


def _end_of_log(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 500))
    return log.read().decode(errors="replace")
