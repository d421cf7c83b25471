"""BPE: the baseline, the vocabulary that every other run starts from, and the source of the floor on counts."""

from dataclasses import replace

import numpy as np

from tokenizer_models.corpus.mixture import Mixture
from tokenizer_models.errors import InputError
from tokenizer_models.heuristics.bpe import Merges
from tokenizer_models.heuristics.ranks.start import most_used
from tokenizer_models.lattice import Problem
from tokenizer_models.methods.run import Run, Stage
from tokenizer_models.proof.certificate import Certificate, Leaf
from tokenizer_models.tokenizer import Tokenizer

_LEAST_FLOOR = 3
_LAST_MERGES = 4  # the most that one of these saves is "the last count": a merge in a run, as in "aaa", saves fewer
_TOY_MERGES = 256  # with fewer, the floor is never above the count of BPE's last merge


def with_floor(problem: Problem, merges: Merges) -> Problem:
    """The problem whose `min_count` is half the count of BPE's last merge, and at least 3.

    A rarer substring can pay on the training text only by being long, and then it saves nothing elsewhere. BPE's own
    tokens stay candidates, so that its vocabulary is feasible.
    """
    if problem.within is not None:  # its tokens were not learnt from this text
        return problem
    weights = problem.corpus.multiples.tolist() if isinstance(problem.corpus, Mixture) else [1]
    is_toy = len(merges.counts) < _TOY_MERGES
    last = min(merges.counts, default=1) if is_toy else max(merges.counts[-_LAST_MERGES:])
    floor = max(_LEAST_FLOOR, last // max(weights) // 2)
    if is_toy:
        floor = min(floor, max(last // min(weights), 1))
    rare = [token for token, count in zip(merges.tokens, merges.counts, strict=True) if count < floor * max(weights)]
    return replace(problem, min_count=floor, exempt=[*problem.exempted, *(rare if floor > 1 else ())])


def bpe_tokens(run: Run) -> list[bytes]:
    """BPE's tokens that are candidates, as many as fit beside the forced ones. With `within`, its most used."""
    problem, merges = run.problem, run.merges
    if problem.within is None:
        tokens, counts = merges.tokens, merges.counts
    else:
        tokens = most_used(problem.within, problem.corpus, problem.slots)
        counts = [0] * len(tokens)
    doubtful = {
        token
        for token, count in zip(tokens, counts, strict=True)
        if count < problem.min_count or problem.most_words is not None or isinstance(problem.corpus, Mixture)
    }
    doubtful -= set(problem.exempted)
    if doubtful and problem.has_lattice:
        doubtful -= set(problem.lattice.spell(np.flatnonzero(problem.lattice.select(doubtful))))
    barred = {*doubtful, *problem.forbidden, *problem.forced}
    return [token for token in dict.fromkeys(tokens) if token not in barred][: problem.slots - len(problem.forced)]


def bpe_price(run: Run) -> int:
    """What BPE's last slot saved: a first guess at the price of a slot."""
    return run.merges.counts[-1] if 0 < len(run.merges.counts) == run.problem.new_slots else 0


def _train_bpe(run: Run) -> None:
    problem, merges = run.problem, run.merges
    if problem.force or problem.forbidden or problem.within is not None:
        raise InputError("BPE has no model, so it takes no force, forbid or within: use ranks, convextok or jolt.")
    if problem.extend is None:
        plain = Tokenizer(merges.tokens, run.rule, problem.corpus.pattern, problem.specials, merges=merges.pairs)
        run.incumbent.offer(plain.with_roles(**problem.lineage.roles))
    else:
        run.incumbent.offer(problem.tokenizer(merges.tokens, run.rule))
    run.log("bpe")


def _start(run: Run) -> None:
    """Something to return before any bound is sought: BPE's vocabulary, and one token for each pretoken."""
    problem = run.problem
    if run.is_certifiable:
        one_each = Leaf(1, np.zeros(0, np.int64))
        run.incumbent.certify(Certificate(int(problem.corpus.counts.sum()), problem.reduce, (one_each,)))
    if run.options.rounding:
        return
    tokens = bpe_tokens(run)
    if run.compiled is not None and run.is_constrained:
        tokens = [token for token in tokens if token in run.compiled.select]
    run.offer(tokens, "bpe")


BPE = Stage("bpe", lambda run: "the formulation has a bound" if run.formulation.has_bound else None, _train_bpe)
START = Stage("start", lambda run: None if run.formulation.has_bound else "BPE has no bound", _start)
