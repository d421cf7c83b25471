"""The last stage: tokens that the corpus never uses give their slots to tokens that it would."""

import numpy as np

from tokenizer_models.heuristics.rounding import best_tokens
from tokenizer_models.heuristics.worth import token_worths
from tokenizer_models.methods.run import Run, Stage
from tokenizer_models.methods.start import bpe_tokens

_RIVALS_PER_SLOT = 4


def _why_not(run: Run) -> str | None:
    if run.has_users_rows or run.options.rounding or run.formulation.builder is None:
        return "the vocabulary is reported as it is"
    return None


def _fill(run: Run) -> None:
    _exchange_unused(run)
    best = run.incumbent
    if best.tokenizer is not None and run.problem.exempted and (empty := run.slots - len(best.tokenizer.tokens)):
        # The corpus is too small for the size. BPE's parts of words save nothing here, but do on any other text.
        present = set(best.tokenizer.tokens)
        parts = [token for token in bpe_tokens(run) if token not in present][:empty]
        fuller = run.problem.tokenizer([*present, *parts], run.rule)
        pretokens = run.problem.corpus.packed
        if np.array_equal(fuller.lengths(pretokens), best.tokenizer.lengths(pretokens)):
            best.tokenizer = fuller
        else:  # some of them pay together, though none did alone
            run.offer(fuller.tokens, "filling")


def _exchange_unused(run: Run) -> None:
    best = run.incumbent
    while best.tokenizer is not None:
        if len(used := run.used(best.tokenizer)) < len(best.tokenizer.tokens):
            best.tokenizer = run.problem.tokenizer(used, run.rule)  # which changes no count
        empty, before = run.slots - len(best.tokenizer.tokens), best.tokenizer
        if not empty or (best.is_optimal and not run.is_constrained) or run.clock.stop():
            return
        selected = run.lattice.select(best.tokenizer.tokens)
        worth = token_worths(run.lattice, selected, run.options.processors, run.clock.overdue)
        rivals = best_tokens(np.where(selected, 0, worth), _RIVALS_PER_SLOT * empty, np.zeros_like(selected))
        if rivals.any():
            run.offer(run.search().settle(selected, rivals), "filling")
        if best.tokenizer is before:
            return


FILLING = Stage("filling", _why_not, _fill)
