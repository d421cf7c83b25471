"""The command `model`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

import tokenizer_models as tm
from tokenizer_models.arguments import require_writable
from tokenizer_models.cli import corpora, training
from tokenizer_models.cli.corpora import Counting, read_corpus
from tokenizer_models.cli.options import option
from tokenizer_models.cli.printing import AsJson, logs_to_stderr, show_json, show_lines
from tokenizer_models.errors import InputError

_FIRST_LINES = {  # as HiGHS writes them, and as Pyomo does
    ".lp": (b"\\ File written by HiGHS", b"\\* Source Pyomo model"),
    ".mps": (b"NAME        tokenizer-models", b"* Source:     Pyomo MPS Writer"),
}
_RELAXATION = (
    "This is one round of JOLT as published: a relaxation, whose optimum may lie below every vocabulary's count."
)
_CORE = "This is the core: a relaxation, whose optimum is a lower bound for the whole problem."


def model(
    files: corpora.Files = None,
    *,
    vocab_size: training.VocabSize,
    out: Annotated[Path, option("FILE", "The file to write, whose name ends in .mps or .lp.")],
    core: Annotated[bool, typer.Option("--core", help="Write only the undecided core, after the sweep.")] = False,
    counts: corpora.Counts = None,
    formulation: Annotated[str, option("NAME", "convextok, jolt, jolt-escalating or toast.")] = "convextok",
    candidates: training.Candidates,
    force: training.Force = None,
    forbid: training.Forbid = None,
    counting: Counting,
    as_json: AsJson = False,
) -> None:
    """Write a whole model, or its core, for any solver to read."""
    from solvers.writing import write_model
    from tokenizer_models.formulations.registry import formulation_of
    from tokenizer_models.training.preparing import problem_as_trained

    _require_model_file(out)
    chosen = formulation_of(formulation)
    chosen.require_model()
    if candidates.min_ngram_count is not None and formulation != "toast":
        raise InputError("--min-ngram-count is for toast, the only formulation with an n-gram table.")
    corpus = read_corpus(files, counts, counting, out)
    forced, forbidden = training.as_tokens(force), training.as_tokens(forbid)
    problem = problem_as_trained(corpus, vocab_size, force=forced, forbid=forbidden, reduce=core, **vars(candidates))
    with logs_to_stderr(), tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as folder:
        built = tm.presolve(problem, formulation, threads=counting.threads) if core else chosen(problem)
        built.name = "tokenizer-models"
        write_model(built, draft := Path(folder) / out.name)
        draft.replace(out)
    figures = {"variables": built.nvariables(), "rows": built.nconstraints(), "min_count": problem.min_count}
    notes = [_CORE] if core else [_RELAXATION] if chosen.first_order else []
    if as_json:
        show_json(figures | {"notes": notes})
    else:
        lines = {name: f"{value:,}" for name, value in figures.items()}
        show_lines(lines | ({"note": notes[0]} if notes else {}) | {"saved in": str(out)})


def _require_model_file(path: Path) -> None:
    """Accept a new or empty file, or a model that this command or Pyomo wrote."""
    if path.suffix not in _FIRST_LINES:
        raise InputError(f"--out must end in .mps or .lp, not {path.name!r}.")
    require_writable(path.parent)
    if path.exists():
        with path.open("rb") as file:
            if (start := file.read(100)) and not start.startswith(_FIRST_LINES[path.suffix]):
                raise InputError(f"{path} is not a model that this command wrote. Choose another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
