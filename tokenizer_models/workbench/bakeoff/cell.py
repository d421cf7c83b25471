"""One run of a bake-off, and what its process does: warm up, presolve, solve and report."""

import contextlib
import pickle
import platform
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from pkgutil import walk_packages
from typing import Any, NamedTuple

from numba.core import event

import solvers
import tokenizer_models as tm
from solvers.child import Parent
from tokenizer_models.corpus import Corpus
from tokenizer_models.formulations.registry import formulation_of
from tokenizer_models.lattice.problem import CANDIDATE_OPTIONS
from tokenizer_models.training.preparing import problem_as_trained
from tokenizer_models.training.result import Result
from tokenizer_models.workbench.bakeoff.table import Row

SOLVE_OPTIONS = ("backend", "cuts", "gap", "time_limit", "rounding", "seed", "threads")
_LIBRARIES = ("tokenizer-models", "highspy", "pyscipopt", "ortools", "pyomo", "numba", "numpy")
_WARM_UP = dict.fromkeys(["abc", "abd", "abe", "bc", "bd", "be"], 2)  # its LP is fractional at three slots


class Text(NamedTuple):
    corpus: Corpus
    heldout: Corpus | None = None


class Cell(NamedTuple):
    """Its labels in the table, and its options for `train`."""

    labels: Row
    options: dict[str, Any]


class _CompileWatch(event.Listener):
    """Tells the parent if numba compiles something that the next process will find in its cache."""

    def __init__(self, parent: Parent) -> None:
        self.parent = parent

    def on_start(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"].stats.cache_path is not None:
            self.parent.send({"compiled": True})

    def on_end(self, compiling: event.Event) -> None:
        """The start tells all."""


def main(parent: Parent) -> None:
    """Takes a pickled cell and text, and sends its row in parts."""
    event.register("numba:compile", _CompileWatch(parent))
    try:
        cell, text = map(pickle.loads, parent.receive())
        _warm_up(cell.options)
        began, solve = time.monotonic(), _prepared(text.corpus, cell.labels["vocab_size"], cell.options)
        if cell.options.get("method") == "core":
            parent.send({"presolve_seconds": time.monotonic() - began})
        parent.send({"versions": _versions()})
        parent.send(_figures(cell.options, text.heldout, solve()))
    except Exception as error:
        parent.send({"status": "error", "error": f"{type(error).__name__}: {error}"[:2000]})
    parent.receive()  # nothing comes: the parent reads our memory once more, and kills us


def _prepared(corpus: Corpus, size: int, options: dict[str, Any]) -> Callable[[], Result]:
    """The part of the cell that is timed. The core is the same for every backend and seed."""
    if options.get("method") != "core":
        return partial(tm.train, corpus, size, progress=False, **options)
    reduce = formulation_of(options["formulation"]).rule is not None
    problem = problem_as_trained(corpus, size, options.get("top"), reduce=reduce, **candidate_options(options))
    core = tm.presolve(problem, options["formulation"], threads=options.get("threads"))
    return partial(tm.solve, core, progress=False, **{k: v for k, v in options.items() if k in SOLVE_OPTIONS})


def candidate_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in CANDIDATE_OPTIONS}


def _warm_up(options: dict[str, Any]) -> None:
    """Load modules, kernels and the backend's process on a tiny problem. None of the user's code runs."""
    formulation = options["formulation"] if isinstance(options["formulation"], str) else "convextok"
    tiny = partial(_prepared, Corpus.from_counts(_WARM_UP), 259)
    if "backend" not in options:
        tiny({"formulation": formulation})()
        return
    for package in ("formulations", "cuts", "heuristics", "methods", "training"):
        home = import_module(f"tokenizer_models.{package}")
        for module in walk_packages(home.__path__, f"{home.__name__}."):
            import_module(module.name)
    backend = options["backend"]
    if not isinstance(backend, str | solvers.PyomoSolver):
        backend = backend.name if type(backend) in solvers.BACKENDS.values() else "auto"
    cuts = options["cuts"] and [cut for cut in options["cuts"] if isinstance(cut, str)]
    same = {"backend": backend, "cuts": cuts, "gap": 0, "time_limit": 60, "min_count": 1}
    for method in dict.fromkeys(["direct", options["method"]]):
        with contextlib.suppress(Exception):  # only the cell's own run may fail it
            tiny(same | {"formulation": formulation, "method": method})()


def _figures(options: dict[str, Any], heldout: Corpus | None, result: Result) -> Row:
    row = {name: getattr(result, name) for name in ("status", "tokens", "lower_bound", "lp_value", "gap", "seconds")}
    if heldout is not None and result.tokens is not None:
        row["heldout_tokens"] = result.tokenizer.count(heldout)
    if formulation_of(options["formulation"]).has_bound:
        row["min_count"] = result.scope.min_count
    named = getattr(options.get("backend"), "name", None)  # None for "auto"
    is_called = result.backend is not None and named in (result.backend, None)
    return row | result.model_size | {"backend_called": is_called, "notes": " ".join(result.notes)}


def _versions() -> str:
    versions = [f"python {platform.python_version()}"]
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return ", ".join(versions)
