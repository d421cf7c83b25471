"""Time to a proven gap, beside general solvers on the whole model.

Usage: python results/speed.py CORPUS_FOLDER [CASE...]     (writes results/speed.csv)

A baseline that its time limit stops has not reached our bound, so its ratio is a lower limit.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measure import NICHOL, Row, fresh, run_cases, trained, whole_lp

import tokenizer_models as tm

MIXED, HELDOUT = "mixed-train.counts.json.gz", "mixed-heldout.counts.json.gz"


def top(folder: Path, size: int, pretokens: int = 100_000, **options: Any) -> Row:
    return fresh(trained, folder, MIXED, size, top=pretokens, min_count=1, heldout=HELDOUT, **options)


def against(folder: Path, formulation: str, gap: float, baseline: Callable[[float], Any], cap: float) -> Row:
    """Ours, then the baseline for up to `cap` times as long by its own clock, so that it hands back its last point."""
    row = top(folder, 32_768, formulation=formulation, gap=gap)
    limit = cap * row["seconds"]
    row |= fresh(whole_lp, folder, MIXED, 32_768, formulation, baseline(limit), 2 * limit, top=100_000)
    return with_ratio(row | {"baseline_seconds": round(min(limit, row["baseline_seconds"]), 1)})


def pdlp(limit: float) -> Any:
    return tm.Pdlp({"termination_criteria.time_sec_limit": limit}, threads=2)


def book_bound(folder: Path) -> Row:
    """The time until the sweep is within 0.01% of the LP's optimum, which HiGHS's simplex supplies."""
    baseline = fresh(whole_lp, folder, "pg37431.txt", 510, "convextok", "highs", 600, **NICHOL)
    return with_ratio(fresh(time_to_bound, folder, baseline["baseline_bound"] * (1 - 1e-4)) | baseline)


def time_to_bound(folder: Path, bound: float) -> Row:
    results: list[tm.Result] = []
    row = trained(folder, "pg37431.txt", 510, rounding="det", keep=results.append, **NICHOL)
    step = next(step for step in results[0].steps if step.lower_bound >= bound + 1)
    return {key: row[key] for key in ("corpus", "vocab_size")} | {
        "lower_bound": step.lower_bound,
        "seconds": round(step.seconds, 3),
    }


def with_ratio(row: Row) -> Row:
    return row | {"times_sooner": round(row["baseline_seconds"] / row["seconds"], 1)}


def demo(folder: Path) -> Row:
    """The whole command, from start to exit. first_run.py times it with nothing compiled."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tokenizer_models", "demo"], check=True)
    return {"seconds": round(time.perf_counter() - began, 1)}


def jolt_grid(folder: Path, size: int, pretokens: int) -> Row:
    row = top(folder, size, pretokens, formulation="jolt", gap=0.00004, time_limit=5 + pretokens // 10_000)
    closed = (row["bpe_tokens"] - row["tokens"]) / (row["bpe_tokens"] - row["lower_bound"])
    return row | {"bpe_gap_closed_percent": round(100 * closed, 2)}


CASES = {
    "32k": partial(top, size=32_768, gap=0.0002),
    "32k-against-pdlp": partial(against, formulation="convextok", gap=0.001, baseline=pdlp, cap=55),
    "8k": partial(top, size=8192, gap=0.0012),
    "book-against-simplex": book_bound,
    "toast": partial(top, size=32_768, formulation="toast", gap=0.00001),
    "jolt": partial(top, size=32_768, formulation="jolt", gap=0.0005),
    "jolt-100k-64k": partial(jolt_grid, size=65_536, pretokens=100_000),
    "jolt-400k-32k": partial(jolt_grid, size=32_768, pretokens=400_000),
    "demo-warm": demo,
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
