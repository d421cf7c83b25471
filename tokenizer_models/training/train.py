"""`train`: from a corpus to a tokenizer with a proven gap."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tokenizer_models.arguments import require_writable, whole_number
from tokenizer_models.corpus import Corpus
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike
from tokenizer_models.formulations.registry import FormulationChoice, default_formulation, formulation_of
from tokenizer_models.lattice import Problem
from tokenizer_models.lattice.problem import Limit
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.options import DEFAULT_GAP, Options
from tokenizer_models.methods.run import Run
from tokenizer_models.training.checkpoint import Checkpoints, read_saved, restore
from tokenizer_models.training.first_run import compiling_ahead
from tokenizer_models.training.preparing import build_model, new_run
from tokenizer_models.training.progress import Progress, reporter
from tokenizer_models.training.reporting import result_of
from tokenizer_models.training.result import Result
from tokenizer_models.training.stages import run_stages

if TYPE_CHECKING:
    from solvers import BackendChoice
    from tokenizer_models.cuts import Cuts


def train(
    corpus: Corpus,
    vocab_size: int,
    *,
    formulation: FormulationChoice | None = None,
    objective: str = "total",
    backend: "BackendChoice" = "auto",
    method: str = "auto",
    gap: float = DEFAULT_GAP,
    time_limit: float | None = None,
    seed: int = 0,
    top: int | None = None,
    min_count: int | Literal["auto"] = "auto",
    max_token_bytes: Limit = "auto",
    max_words: Limit = "auto",
    min_ngram_count: int | None = None,
    bpe_switch: float | None = None,
    rounding: str | None = None,
    cuts: "Cuts" = None,
    force: Iterable[str | bytes] = (),
    forbid: Iterable[str | bytes] = (),
    extend: object = None,
    within: object = None,
    eos_token: str | None = None,
    bos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
    pad: bool = False,
    resume: PathLike | None = None,
    checkpoint: PathLike | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> Result:
    """Find the vocabulary of at most `vocab_size` ids that spells `corpus` in the fewest tokens.

    The run stops once `gap` (tokens / bound - 1) is proven, or stalls; `gap=0` presses on to a proof. A time
    limit or Ctrl-C returns the best so far. `formulation`, `backend` and each of `cuts` is a name or your own
    object. `method="direct"` hands the whole model to the backend. `checkpoint` is a folder to save progress
    in, and `resume` one to continue from as well. `Problem` describes the keywords that choose candidates;
    `min_count="auto"` is about half the count of BPE's last merge, which keeps out text that is only memorised.

    The formulation is "convextok" by default, or with `extend` or `within` the one for that tokenizer's rule.
    On a `Mixture`, `objective` is the weighted "total" or the "worst" source.
    `eos_token`, `bos_token`, `pad_token` and `chat_template` are saved for `transformers`; each token is a special.
    """
    options = Options(backend, method, gap, time_limit, seed, rounding, cuts, threads, bpe_switch, objective)
    folder = resume if checkpoint is None else checkpoint
    if folder is not None:
        require_writable(Path(folder), "checkpoint")
    saved = [] if resume is None else read_saved(resume)
    chooses_floor = isinstance(min_count, str) and min_count == "auto"
    problem = Problem(
        corpus.top(top) if top is not None and isinstance(corpus, Corpus) else corpus,
        vocab_size,
        min_count=(saved[0].min_count if saved else 1) if chooses_floor else min_count,  # type: ignore[arg-type]
        exempt=saved[0].exempt if saved and chooses_floor else (),
        max_token_bytes=max_token_bytes,
        max_words=max_words,
        min_ngram_count=min_ngram_count,
        force=force,
        forbid=forbid,
        extend=extend,
        within=within,
        roles={"eos_token": eos_token, "bos_token": bos_token, "pad_token": pad_token, "chat_template": chat_template},
        reduce=formulation is None or formulation_of(formulation).rule is not None,  # a user's rows may need them all
    )
    chosen = default_formulation(problem) if formulation is None else formulation_of(formulation)
    if chosen.first_order is not None and options.method == "auto":
        asks_for_rounds = options.names_backend or rounding or options.families
        chosen = chosen if asks_for_rounds else replace(formulation_of("jolt"), name=chosen.name)
    if resume is not None and (rounding or not chosen.has_bound):
        raise InputError("resume needs a formulation with a bound, and no named rounding.")
    compiling = compiling_ahead(chosen, options.processors, options.gap == 0)
    with Clock(options.time_limit) as clock, reporter(progress) as report, compiling:
        run = new_run(problem, chosen, options, clock, report, chooses_floor and not saved)
        if chosen.rule is None:
            run = build_model(run)
        if clock.interrupted and (clock.interrupted_compiling or not run.merges.pairs):
            raise KeyboardInterrupt  # there is nothing yet that is worth keeping
        restore(run, saved)
        _run_stages(run, folder)
        result = result_of(run)
    return replace(result, tokenizer=result.tokenizer.padded(vocab_size)) if pad and result.tokens else result


def train_sizes(corpus: Corpus, vocab_sizes: Iterable[int], **options: Any) -> list[Result]:
    """`train` at each size, with the same options. Ctrl-C returns the results so far."""
    if unknown := sorted(options.keys() - ((train.__kwdefaults__ or {}).keys() - {"resume", "checkpoint"})):
        raise InputError(f"train_sizes takes no option {unknown[0]!r}.")
    options = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    sizes, results = [whole_number("vocab_size", size) for size in vocab_sizes], []
    Problem(corpus, min(sizes, default=0))  # refuses a size that is too small before any work is done
    for size in sizes:
        try:
            results.append(train(corpus, size, **options))
        except KeyboardInterrupt:
            if not results:
                raise
            break
        if results[-1].status == "interrupted":
            break
    return results


def _run_stages(run: Run, folder: PathLike | None) -> None:
    if folder is None or not run.formulation.has_bound:
        if folder is not None:
            run.notes.append("checkpoint had no effect: BPE cannot be resumed.")
        run_stages(run)
        return
    checkpoints = Checkpoints(run, folder)
    run.save = checkpoints.save
    run_stages(run)
    if run.clock.stop() and not run.incumbent.reached and run.bpe_tokens is not None:
        checkpoints.save(now=True)
