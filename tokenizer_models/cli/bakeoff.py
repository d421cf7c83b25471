"""The command `bakeoff`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import tokenizer_models as tm
from tokenizer_models.cli import corpora, training
from tokenizer_models.cli.corpora import Counting, cluster, require_corpus
from tokenizer_models.cli.options import listed_names, option
from tokenizer_models.cli.printing import AsJson
from tokenizer_models.cli.sources import Inputs, read_source
from tokenizer_models.cli.workbench import Names, Paths, Sizes, listed_sizes, show_table
from tokenizer_models.errors import InputError


def bakeoff(
    files: corpora.Files = None,
    *,
    vocab_sizes: Sizes,
    counts: corpora.Counts = None,
    formulations: Annotated[
        Names, option("NAMES", "Separated by commas; convextok by default.", "--formulations", "--formulation")
    ] = None,
    backends: Annotated[
        Names, option("NAMES", "Such as scip,cbc,highs:solver=ipx:presolve=off.", "--backends", "--backend")
    ] = None,
    methods: Annotated[Names, option("NAMES", "direct (the default), core or auto.", "--methods", "--method")] = None,
    cuts: Annotated[Names, option("NAMES", "Such as none,hulls,hulls+conflict-cycles.")] = None,
    time_limit: Annotated[float, option("SECONDS", "Each cell stops then, with its best so far.")] = 60,
    hard_limit: Annotated[float | None, option("SECONDS", "A cell that still runs is killed then.")] = None,
    gap: training.Gap = 0.001,
    heldout: Annotated[Paths, option("FILE", "Held-out text to count as well. Repeatable.")] = None,
    out: Annotated[Path | None, option("FILE", "The CSV file; a rerun skips the rows in it.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Run the failed cells in --out again.")] = False,
    seeds: Annotated[Names, option("N,N", "Of the solver and the search; 0 by default.", "--seeds", "--seed")] = None,
    candidates: training.Candidates,
    counting: Counting,
    progress: training.Progress = None,
    as_json: AsJson = False,
) -> None:
    """Compare formulations, backends, methods and cuts, over seeds.

    Each FILE, folder or counts file is one corpus. Ctrl-C prints the rows so far.
    """
    from tokenizer_models.corpus.readers import checked_files

    numbers, named_seeds = listed_sizes(vocab_sizes), listed_names(seeds) or ["0"]
    if not all(seed.isdecimal() for seed in named_seeds):
        raise InputError(f"--seeds takes numbers such as 0,1,2, not {','.join(named_seeds)!r}.")
    require_corpus(files, counts)
    chosen = [text.split(":") for text in listed_names(backends) or ["highs"]]
    solvers = [training.backend_with(name, native) for name, *native in chosen]
    inputs: dict[str, Inputs] = {str(path): ([path], None) for path in files or ()}
    inputs |= {str(path): (None, [path]) for path in counts or ()}
    checked_files([*(files or ()), *(heldout or ())], counting.encoding, counting.text_field, counting.read_as, out)
    here = replace(counting, scheduler=None)  # the cluster is for the cells
    named = {name: read_source(paths, counted, here, out) for name, (paths, counted) in inputs.items()}
    patterns = {name: corpus.pattern or "none" for name, corpus in named.items()}
    whole = replace(here, sample_bytes=None, sample_seed=None)
    unseen = {
        text: read_source(heldout, None, replace(whole, pattern=text), out)
        for text in set(patterns.values())
        if heldout
    }
    with cluster(counting.scheduler) as executor:
        table = tm.bakeoff(
            named,
            numbers,
            formulations=listed_names(formulations) or ["convextok"],
            backends=solvers,
            methods=listed_names(methods) or ["direct"],
            cuts=[training.cut_names(text.split("+")) for text in listed_names(cuts)] or [None],
            seeds=list(map(int, named_seeds)),
            time_limit=time_limit,
            hard_limit=hard_limit,
            gap=gap,
            heldout={name: unseen[text] for name, text in patterns.items()} if heldout else None,
            out=out,
            retry=retry,
            executor=executor,
            progress=progress,
            threads=counting.threads,
            **vars(candidates),
        )
    filled = [name for name in table.columns.drop(["notes", "versions", "options"]) if (table[name] != "").any()]
    show_table(table if as_json else table[filled].dropna(axis=1, how="all"), as_json)
