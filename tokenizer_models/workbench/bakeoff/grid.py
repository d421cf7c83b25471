"""`bakeoff`: a grid of training runs, each in its own process, as one table."""

import math
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from solvers import BackendChoice
from tokenizer_models.arguments import amount, checked_gap
from tokenizer_models.corpus import Corpus
from tokenizer_models.cuts import Cuts
from tokenizer_models.display import printable
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike
from tokenizer_models.formulations.registry import FormulationChoice
from tokenizer_models.workbench.bakeoff import axes
from tokenizer_models.workbench.bakeoff.cell import Cell
from tokenizer_models.workbench.bakeoff.executing import finished
from tokenizer_models.workbench.bakeoff.identity import fresh_key
from tokenizer_models.workbench.bakeoff.table import LABELS, Row, as_frame, read_rows, save_rows

FAILED = ("error", "crashed", "timeout")
Report = bool | Callable[[Row], object] | None


def bakeoff(
    corpus: Corpus | Mapping[str, Corpus],
    vocab_sizes: int | Iterable[int],
    *,
    formulations: FormulationChoice | Iterable[FormulationChoice] = ("convextok",),
    backends: BackendChoice | Iterable[BackendChoice] = ("highs",),
    methods: str | Iterable[str] = ("direct",),
    cuts: Cuts | Iterable[Cuts] = (None,),
    seeds: int | Iterable[int] | None = None,
    time_limit: float | None = 60,
    hard_limit: float | None = None,
    gap: float = 0.001,
    heldout: Corpus | Mapping[str, Corpus] | None = None,
    out: PathLike | None = None,
    retry: bool = False,
    executor: Executor | None = None,
    progress: Report = None,
    **options: Any,
) -> pd.DataFrame:
    """Train every combination of corpus, size, formulation, backend, method, cuts and seed; one row for each.

    The method "direct" gives the backend the whole model, and "core" the presolved core. An entry of `cuts` is a
    family, a list of families to use together, "none", or None for the default. A cell stops itself at `time_limit`
    and is killed at `hard_limit`, by default a fifth and ten seconds later. Rows go to the CSV file `out` as they
    finish, and a rerun skips them; `retry` runs the failed ones again. Ctrl-C returns the rows so far. The other
    options go to `train`.
    """
    if seeds is not None and "seed" in options:
        raise InputError("Give seeds or seed, not both.")
    seeds, limit = options.pop("seed", 0) if seeds is None else seeds, _hard_limit(time_limit, hard_limit)
    options = axes.checked_options(options) | {"gap": checked_gap(gap), "time_limit": time_limit and float(time_limit)}
    varied = {"formulations": formulations, "backends": backends, "methods": methods, "cuts": cuts, "seeds": seeds}
    choices = axes.choices(varied, options.get("threads"))
    texts = axes.texts(corpus, heldout)
    grid = axes.cells(texts, axes.listed("vocab_sizes", vocab_sizes), choices, options, limit)
    path = None if out is None else Path(out).expanduser().resolve()
    saved = read_rows(path) if path else {}
    cells = _by_key(list(grid), saved.values())
    rows = {key: row for key, row in saved.items() if not (retry and row["status"] in FAILED)}
    todo = [cell for key, cell in cells.items() if key not in rows]
    if path and todo:
        save_rows(path, [])  # a file that cannot be written is refused before the work
    with suppress(KeyboardInterrupt), closing(finished(todo, texts, limit, executor)) as ended:
        for row, has_run in ended:
            rows[row["key"]] = row
            if path and has_run:
                save_rows(path, [row])
            _report(progress, row, len(cells.keys() & rows.keys()), len(cells))
    table = as_frame(rows[key] for key in cells if key in rows)
    return table.drop(columns=["key", *["heldout_tokens"] * (heldout is None)])


def _by_key(cells: list[Cell], saved: Iterable[Row]) -> dict[str, Cell]:
    """Equal cells become one. A cell that cannot be known again gets a key that never recurs."""
    seen = {_label(row) for row in saved}
    if repeated := [cell for cell in cells if cell.labels["key"] is None and _label(cell.labels) in seen]:
        warnings.warn(
            f"{len(repeated)} of the saved cells run again, since your own code in them may have changed. "
            "To keep their rows until you say so, give each function or object a version, as in my_cuts.version = 1.",
            stacklevel=3,
        )
    keyed = (cell._replace(labels=cell.labels | {"key": cell.labels["key"] or fresh_key()}) for cell in cells)
    return {cell.labels["key"]: cell for cell in keyed}


def _label(row: Row) -> str:
    return " ".join(f"seed {row[name]}" if name == "seed" else str(row[name]) for name in LABELS if row.get(name))


def _report(progress: Report, row: Row, done: int, total: int) -> None:
    if callable(progress):
        progress(row)
    elif progress or (progress is None and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        with suppress(OSError):  # such as a closed pipe, which is no reason to lose the other cells
            print(f"{done}/{total} {printable(_label(row))}: {row['status']}", file=sys.stderr, flush=True)


def _hard_limit(time_limit: float | None, hard_limit: float | None) -> float:
    soft = math.inf if time_limit is None else amount("time_limit", time_limit)
    return 1.2 * soft + 10 if hard_limit is None else amount("hard_limit", hard_limit)
