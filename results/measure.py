"""What the benchmark scripts share: corpora by name, a fresh process for each measurement, and tables."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

import tokenizer_models as tm
from tokenizer_models.files import write_file

HERE = Path(__file__).parent
NICHOL = {"pattern": "nanochat", "min_count": 5, "max_token_bytes": 16}
Row = dict[str, Any]


def read(folder: Path, name: str, pattern: str = "gpt4o-bounded") -> tm.Corpus:
    if ".counts." in name:
        return tm.Corpus.from_counts(folder / name)
    return tm.Corpus.from_files(folder / name, pattern=pattern)


def fresh(function: Callable[..., Row], *arguments: Any, **options: Any) -> Row:
    """Call `function` in a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def warm_up() -> None:
    """Load the compiled kernels, as any earlier run in the same process would have."""
    tm.train(tm.Corpus.from_counts({"abc": 1, "bca": 1, "cab": 1}), 257, max_token_bytes=2, progress=False)


def trained(
    folder: Path,
    name: str,
    size: int,
    pattern: str = "gpt4o-bounded",
    heldout: str | None = None,
    verify: bool = False,
    keep: Callable[[tm.Result], None] | None = None,
    **options: Any,
) -> Row:
    """One call of `train`. Its seconds run from the counts to the result, lattice and BPE included."""
    corpus = read(folder, name, pattern)
    warm_up()
    began = time.process_time()
    result = tm.train(corpus, size, progress=False, **options)
    row = {"corpus": name, "vocab_size": size, "pretokens": result.scope.pretokens, "min_count": result.scope.min_count}
    row |= {key: getattr(result, key) for key in ("status", "bpe_tokens", "tokens", "lower_bound")}
    row |= {"gap_percent": round(100 * result.gap, 5), "seconds": round(result.seconds, 2)}
    row["cpu_seconds"] = round(time.process_time() - began, 1)
    peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    row["peak_gb"] = round(sum(peaks) / 2**20, 2)
    row["backends"] = " ".join(dict.fromkeys(step.backend for step in result.steps if step.backend))
    if heldout:
        other = read(folder, heldout)
        bpe = tm.train(corpus, size, formulation="bpe", top=options.get("top"), progress=False).tokenizer
        row["heldout_fewer_than_bpe_percent"] = round(100 - 100 * result.tokenizer.count(other) / bpe.count(other), 3)
    if verify:
        began = time.perf_counter()
        row["checked_bound"] = tm.verify(result, corpus).checked_bound
        row["verify_seconds"] = round(time.perf_counter() - began, 2)
    if keep:
        keep(result)
    return row


def whole_lp(
    folder: Path,
    name: str,
    size: int,
    formulation: str,
    backend: Any,
    limit: float,
    top: int | None = None,
    **options: Any,
) -> Row:
    """The whole LP, on the same reduced lattice, given to a general solver. Only the solver is timed."""
    corpus = read(folder, name, options.pop("pattern", "gpt4o-bounded"))
    problem = tm.Problem(corpus.top(top) if top else corpus, size, reduce=True, **options)
    with tm.CutManager(tm.formulations.FORMULATIONS[formulation](problem), backend) as manager:
        solution = manager.solve(time_limit=limit)
    found = {"status": solution.status, "bound": round(solution.bound, 2), "seconds": round(solution.seconds, 1)}
    return {f"baseline_{key}": value for key, value in found.items()}


def run_cases(script: str, cases: Mapping[str, Callable[[Path], Row]], usage: str | None) -> None:
    """Measure the cases named on the command line, or all, and replace their rows in the script's table."""
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(cases):
        sys.exit(f"{usage}\nCases: {' '.join(cases)}")
    path = Path(script).with_suffix(".csv")
    saved = pd.read_csv(path, dtype=str).to_dict("records") if path.exists() else []
    rows = {row["case"]: row for row in saved}
    for case in sys.argv[2:] or cases:
        rows[case] = {"case": case} | cases[case](Path(sys.argv[1]))
        print(rows[case], flush=True)
        table = pd.DataFrame([rows[name] for name in cases if name in rows], dtype=object)
        write_file(path, table.to_csv(index=False).encode())
