"""Every function and command other than counting and encoding: python results/timings.py CORPORA [CASE...]

Each runs on a small text and on a larger one. A function is timed in this process, after its imports and kernels are
loaded; a command from start to exit. Any run shows the gap that it reached.
"""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import psutil
from measure import Row, run_cases

import tokenizer_models as tm
from tokenizer_models.training.preparing import problem_as_trained

LIMIT = 10  # seconds, for the whole model, which could take hours
GAP = 0.005  # for the cases that call train, so that they do not just time it again
SCRATCH = tempfile.TemporaryDirectory()


class Input:
    """A text and a size, with what the cases need ready."""

    def __init__(self, text: Path, size: int) -> None:
        self.text, self.size, self.corpus = text, size, tm.Corpus.from_files(text)

    def new(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=SCRATCH.name), name)

    def train(self, **options: Any) -> tm.Result:
        return tm.train(self.corpus, self.size, **options)

    def problem(self) -> tm.Problem:
        return problem_as_trained(self.corpus, self.size)

    @cached_property
    def result(self) -> tm.Result:
        return self.train(gap=GAP)

    @cached_property
    def saved(self) -> Path:
        self.result.save(folder := self.new("saved"))
        return folder

    @cached_property
    def bpe(self) -> Path:
        self.train(formulation="bpe").save(folder := self.new("bpe"))
        return folder

    @cached_property
    def foreign(self) -> Path:
        """A tokenizer.json alone, which is read as another library's."""
        tm.load(self.bpe).export(folder := self.new("foreign"))
        return folder


@cache
def inputs(folder: Path) -> dict[str, Input]:
    return {"small": Input(folder / "ntrex/heldout/tur.txt", 768), "large": Input(folder / "pg2701.txt", 4096)}


def cpu_seconds() -> float:
    """Of this process and all that it has started, ended or not."""
    total = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def clocked(name: str, work: Callable[[], Any]) -> tuple[Row, Any]:
    began, used = time.perf_counter(), cpu_seconds()
    answer = work()
    return {name: round(time.perf_counter() - began, 2), f"{name}_cpu": round(cpu_seconds() - used, 2)}, answer


def command(line: str, given: Input) -> None:
    names = {name: getattr(given, name) for name in ("text", "size", "saved", "bpe", "foreign")}
    names |= {"new": given.new("new"), "half": given.size // 2, "more": given.size + 500, "gap": GAP}
    words = [word.format(**names) for word in line.split()]
    subprocess.run([sys.executable, "-m", "tokenizer_models", *words], check=True, capture_output=True)


def timed(folder: Path, function: Callable[[Input], Any], line: str | None = None) -> Row:
    row: Row = {}
    function(warm_up_input())
    for name, given in inputs(folder).items():
        _ = given.saved, given.foreign  # made before the clock starts
        seconds, answer = clocked(f"{name}_python", partial(function, given))
        row |= seconds
        if isinstance(answer, tm.Result) and answer.gap is not None:
            row[f"{name}_gap_percent"] = round(100 * answer.gap, 3)
        if line:
            row |= clocked(f"{name}_command", partial(command, line, given))[0]
    return row


@cache
def warm_up_input() -> Input:
    text = Path(SCRATCH.name, "tiny.txt")
    text.write_text(json.__doc__[:1500])
    return Input(text, 520)


def constrained(given: Input) -> tm.Result:
    model = tm.formulations.convextok(given.problem())
    model.select[given.result.tokenizer.tokens[0]].fix(0)
    return tm.solve(model, gap=GAP)


def drawn(figure: Any) -> None:
    figure.savefig(io.BytesIO(), format="png")


def commonest(given: Input) -> bytes:
    return max(given.result.tokenizer.tokens[:200], key=given.text.read_bytes().count)


def exported(given: Input, format: str) -> None:
    tm.load(given.bpe if format == "tiktoken" else given.saved).export(given.new("out"), format)


TRAIN = "train {text} --vocab-size {size} --out {new}"
MODEL = "model {text} --vocab-size {size} --out {new}.mps"
CASES: dict[str, Any] = {
    "train": (Input.train, TRAIN),
    "train-bpe": (partial(Input.train, formulation="bpe"), f"{TRAIN} --formulation bpe"),
    **{f"train-{name}": (partial(Input.train, formulation=name),) for name in ("jolt", "toast", "ranks", "merges")},
    "train-jolt-escalating": (partial(Input.train, formulation="jolt-escalating", gap=GAP),),
    "train-jolt-escalating-direct": (
        partial(Input.train, formulation="jolt-escalating", method="direct", time_limit=LIMIT),
    ),
    "train-direct": (partial(Input.train, method="direct", time_limit=LIMIT),),
    "extend": (
        lambda given: tm.train(given.corpus, given.size + 500, extend=given.foreign),
        "train {text} --vocab-size {more} --extend {foreign} --out {new}",
    ),
    "within": (
        lambda given: tm.train(given.corpus, given.size // 2, within=given.foreign),
        "train {text} --vocab-size {half} --within {foreign} --out {new}",
    ),
    "sizes": (
        lambda given: tm.size_sweep(given.corpus, [given.size // 2, given.size, given.size + 500], gap=GAP),
        "sizes {text} --vocab-sizes {half},{size},{more} --gap {gap}",
    ),
    "verify": (lambda given: tm.verify(given.saved, given.corpus), "verify {saved} {text}"),
    "save": (lambda given: given.result.save(given.new("out")),),
    "load": (lambda given: tm.load(given.saved),),
    "load-pretrained": (lambda given: tm.load_pretrained(given.foreign),),
    **{
        f"export-{name}": (partial(exported, format=name), f"export {source} --format {name} --out {{new}}")
        for name, source in (("huggingface", "{saved}"), ("transformers-js", "{saved}"), ("tiktoken", "{bpe}"))
    },
    "explain": (lambda given: given.result.explain(commonest(given)),),
    "evaluate": (
        lambda given: tm.evaluate([given.saved, given.foreign], given.text, train=given.text, rules="all"),
        "evaluate {saved} {text} --against {foreign} --train {text} --rules all",
    ),
    "audit": (lambda given: tm.audit(given.foreign, given.text, gap=GAP), "audit {foreign} {text} --gap {gap}"),
    "model": (
        lambda given: tm.formulations.convextok(given.problem()),
        MODEL,
    ),
    "presolve": (lambda given: tm.presolve(given.problem()),),
    "solve": (constrained,),
    "relax": (lambda given: tm.relax(tm.formulations.convextok(given.problem()), time_limit=LIMIT),),
    "bakeoff": (
        lambda given: tm.bakeoff(given.corpus, given.size, formulations=["bpe", "convextok"], methods="auto", gap=GAP),
        "bakeoff {text} --vocab-sizes {size} --formulations bpe,convextok --methods auto --gap {gap}",
    ),
    "plot-history": (lambda given: drawn(tm.plots.history(given.result)),),
    "plot-loads": (lambda given: drawn(tm.plots.loads(given.result)),),
    "plot-lattice": (lambda given: drawn(tm.plots.lattice(given.result, " nevertheless")),),
    "plot-colored": (lambda given: tm.plots.colored(given.text.read_text()[:50_000], given.result),),
}

if __name__ == "__main__":
    run_cases(__file__, {name: lambda folder, case=case: timed(folder, *case) for name, case in CASES.items()}, __doc__)
