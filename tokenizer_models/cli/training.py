"""The commands `train` and `demo`."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import solvers
import tokenizer_models as tm
from tokenizer_models.cli.corpora import Counting, Counts, Files, read_corpus
from tokenizer_models.cli.options import listed_names, option
from tokenizer_models.cli.outputs import require_result_folder
from tokenizer_models.cli.printing import AsJson, logs_to_stderr, printable, show, show_json, show_lines
from tokenizer_models.cli.sources import SourceCounts, Sources, Weights, named_inputs, parsed_weights, read_sources
from tokenizer_models.errors import InputError
from tokenizer_models.files import CHECKPOINT_FILE

if TYPE_CHECKING:
    from tokenizer_models.training.result import Result


def _limit(text: str | int) -> int | str | None:
    return None if text == "none" else text if text == "auto" else int(text)


def _limit_option(help: str) -> Any:
    return typer.Option(metavar="N", parser=_limit, help=help)


VocabSize = Annotated[int, option("N", "The most ids: 256 bytes, learnt tokens and specials together.")]
Formulation = Annotated[
    str | None, option("NAME", "convextok (the default), ranks, merges, jolt, jolt-escalating, toast or bpe.")
]
Backend = Annotated[str, option("NAME", "auto, highs, scip, pdlp, halpern, or a solver that Pyomo finds, such as cbc.")]
BackendOptions = Annotated[
    list[str] | None, option("NAME=VALUE", "An option of the backend's own. Repeatable.", "--backend-option")
]
Method = Annotated[str, option("NAME", "auto; core or direct gives the backend every core, or the whole model.")]
Gap = Annotated[float, option("FRACTION", "Stop at this proven gap; 0 presses on to a proof.")]
TimeLimit = Annotated[float | None, option("SECONDS", "Stop then, with the best so far.")]
Seed = Annotated[int, option("N", "The seed of the local search.")]
Top = Annotated[int | None, option("N", "Keep only the N most frequent pretokens.")]
Force = Annotated[list[str] | None, option("TEXT", "A token to include. Repeatable.")]
Forbid = Annotated[list[str] | None, option("TEXT", "A token to leave out. Repeatable.")]
Progress = Annotated[
    bool | None, typer.Option("--progress/--no-progress", help="Report on standard error; by default, on a terminal.")
]


@dataclass(frozen=True)
class Candidates:
    """The options that limit the pretokens and the candidates, by their names in `tm.train`."""

    top: Top = None
    min_count: Annotated[Any, _limit_option("A candidate occurs at least this often; auto by default.")] = "auto"
    max_token_bytes: Annotated[Any, _limit_option("A candidate is at most this long; auto, or none.")] = "auto"
    max_words: Annotated[Any, _limit_option("A candidate spans at most so many words; auto, or none.")] = "auto"
    min_ngram_count: Annotated[int | None, option("N", "The threshold of toast's n-gram table.")] = None


def train(
    files: Files = None,
    *,
    vocab_size: VocabSize,
    out: Annotated[Path, option("DIR", "The folder for tokenizer, figures and certificate.")],
    counts: Counts = None,
    sources: Sources = None,
    source_counts: SourceCounts = None,
    weights: Weights = None,
    formulation: Formulation = None,
    objective: Annotated[str, option("NAME", "Of a mixture: the weighted total, or its worst source.")] = "total",
    backend: Backend = "auto",
    backend_options: BackendOptions = None,
    method: Method = "auto",
    gap: Gap = 0.001,
    time_limit: TimeLimit = None,
    seed: Seed = 0,
    candidates: Candidates,
    bpe_switch: Annotated[float | None, option("SHARE", "The share of two-stage BPE's merges inside words.")] = None,
    rounding: Annotated[str | None, option("NAME", "Report a published rounding as it is, such as det.")] = None,
    cuts: Annotated[list[str] | None, option("NAMES", "Cut families, separated by commas, or none.")] = None,
    force: Force = None,
    forbid: Forbid = None,
    extend: Annotated[str | None, option("TOKENIZER", "A folder, file or hub name: keep its tokens and ids.")] = None,
    within: Annotated[str | None, option("TOKENIZER", "A folder, file or hub name: choose among its tokens.")] = None,
    eos_token: Annotated[str | None, option("TEXT", "The special token that ends a text.")] = None,
    bos_token: Annotated[str | None, option("TEXT", "The special token that begins a text.")] = None,
    pad_token: Annotated[str | None, option("TEXT", "The special token for padding.")] = None,
    chat_template: Annotated[str | None, option("JINJA", "The text of the chat template, for transformers.")] = None,
    pad: Annotated[bool, typer.Option("--pad", help="Fill up to --vocab-size with reserved ids.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue from the checkpoint or result in --out.")] = False,
    counting: Counting,
    progress: Progress = None,
    as_json: AsJson = False,
) -> None:
    """Find the vocabulary with the fewest tokens, and a bound.

    Ctrl-C stops the search and saves the best vocabulary so far.
    """
    from tokenizer_models.formulations.registry import formulation_of

    require_result_folder(out, resume)
    solver = backend_with(backend, backend_options)
    has_bound = formulation is None or formulation_of(formulation).has_bound
    pattern, specials = counting.pattern, [*(counting.specials or ()), *filter(None, (eos_token, bos_token, pad_token))]
    to_extend, to_shrink = (None if name is None else tm.load_pretrained(name, pattern) for name in (extend, within))
    if old := to_extend or to_shrink:
        pattern, specials = old.pattern or "none", [*old.specials, *specials]
    counting = replace(counting, pattern=pattern, specials=list(dict.fromkeys(specials)))
    named = named_inputs(files, counts, sources, source_counts)
    weighting = parsed_weights(weights, named)
    if named:
        corpus = tm.Mixture(read_sources(named, counting, out), weighting)
    else:
        corpus = read_corpus(files, counts, counting, out)
    with logs_to_stderr():
        result = tm.train(
            corpus,
            vocab_size,
            formulation=formulation,
            objective=objective,
            backend=solver,
            method=method,
            gap=gap,
            time_limit=time_limit,
            seed=seed,
            **vars(candidates),
            bpe_switch=bpe_switch,
            rounding=rounding,
            cuts=cut_names(cuts),
            force=as_tokens(force),
            forbid=as_tokens(forbid),
            extend=to_extend,
            within=to_shrink,
            eos_token=eos_token,
            bos_token=bos_token,
            pad_token=pad_token,
            chat_template=chat_template,
            pad=pad,
            threads=counting.threads,
            progress=progress,
            resume=out if resume else None,
            checkpoint=out if has_bound else None,
        )
    _finish(result, out, as_json)


def demo(
    vocab_size: VocabSize = 2048,
    out: Annotated[Path | None, option("DIR", "Also save the result here.")] = None,
    progress: Progress = None,
    as_json: AsJson = False,
) -> None:
    """Train on Python's own help text, and compare with BPE."""
    from pydoc_data.topics import topics

    if out is not None:
        require_result_folder(out)
    corpus = tm.Corpus.from_texts(topics.values())
    if not as_json:
        show(f"Choosing {vocab_size:,} ids for {corpus.total_bytes:,} bytes of Python's help text.")
    with logs_to_stderr():
        result = tm.train(corpus, vocab_size, progress=progress)
    _finish(result, out, as_json)
    if not as_json and result.bpe_tokens:
        show(f"That is {1 - result.tokens / result.bpe_tokens:.2%} fewer tokens than BPE.")


def _finish(result: "Result", out: Path | None, as_json: bool) -> None:
    place = {} if out is None else {"saved in": str(out)}
    if out is not None and result.is_beaten_in(out):
        place = {}
        print(
            f"Not saved: {printable(str(out))} holds a better result than this run, which was cut short.",
            file=sys.stderr,
        )
    elif out is not None:
        result.save(out)
        if result.status in ("optimal", "gap_reached"):
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    if as_json:
        show_json(result.to_dict())
    else:
        show_lines(result.summary() | place)


def as_tokens(given: Sequence[str] | None) -> list[bytes]:
    """The bytes that were typed."""
    return [os.fsencode(token) for token in given or ()]


def cut_names(given: Sequence[str] | None) -> list[str] | None:
    """["pairs,cycles", "hulls"] -> ["pairs", "cycles", "hulls"]; "none" -> []; None is the default."""
    return [name for name in listed_names(given) if name != "none"] if given else None


def backend_with(name: str, options: Sequence[str] | None) -> Any:
    """The backend with its native options, or its name if there are none. Options alone are HiGHS's."""
    if not options:
        return name
    return solvers.backend("highs" if name == "auto" else name, options=dict(map(_native_option, options)))


def _native_option(text: str) -> tuple[str, Any]:
    """The value is read as JSON if it is JSON: `threads=2` gives a number, and `solver=ipx` text."""
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError(f"--backend-option takes NAME=VALUE, such as solver=ipx, not {text!r}.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value
