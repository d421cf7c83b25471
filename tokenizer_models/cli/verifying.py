"""The command `verify`."""

from dataclasses import asdict, replace

import typer

from tokenizer_models.cli.corpora import Counting, Counts, Files, Reading, Scheduler, Threads, read_corpus
from tokenizer_models.cli.printing import AsJson, show, show_json
from tokenizer_models.cli.sources import SourceCounts, Sources, named_inputs, read_sources
from tokenizer_models.cli.tokenizing import Folder
from tokenizer_models.errors import InputError

_EXIT_STATUS = {"verified": 0, "rejected": 1, "incomplete": 3}


def verify(
    folder: Folder,
    files: Files = None,
    counts: Counts = None,
    sources: Sources = None,
    source_counts: SourceCounts = None,
    *,
    reading: Reading,
    scheduler: Scheduler = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Check a result's count and bound, in exact integers.

    Give the corpus that it was trained on. The pattern, special tokens, --top, sample and weights come from DIR.

    The exit status is 0 if the whole claim was checked, 1 if it is false, and 3 if a part of it is a solver's word
    or rests on a model that is not saved.
    """
    from tokenizer_models.proof import verification
    from tokenizer_models.proof.storage import read_figures

    _, scope = read_figures(folder)
    pattern, specials = scope.pattern or "none", list(scope.specials)
    counting = Counting(**vars(reading), pattern=pattern, specials=specials, scheduler=scheduler, threads=threads)
    if scope.sample is not None and (files or sources):
        counting = replace(counting, sample_bytes=scope.sample[0], sample_seed=scope.sample[1])
    named = named_inputs(files, counts, sources, source_counts)
    corpus = read_sources(named, counting, folder) if named else read_corpus(files, counts, counting, folder)
    found = verification.verify(folder, corpus)
    if as_json:
        show_json({"ok": found.ok} | asdict(found))
    elif found.verdict == "rejected":
        raise InputError(found.message)
    else:
        show(found.message)
    raise typer.Exit(_EXIT_STATUS[found.verdict])
