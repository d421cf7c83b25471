"""The stage for BPE's rules: ConvexTok's bound, which holds under every rule, then annealing of tokens and ranks."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from tokenizer_models.errors import InputError
from tokenizer_models.formulations import Formulation
from tokenizer_models.heuristics.ranks.annealer import Annealer
from tokenizer_models.heuristics.ranks.layout import merging_on
from tokenizer_models.heuristics.ranks.merging import ABSENT
from tokenizer_models.heuristics.ranks.moves import FREE, FROZEN, KEPT
from tokenizer_models.heuristics.ranks.start import LOW, guided_merges, in_order, ranked_first
from tokenizer_models.heuristics.rounding import round_vocabulary
from tokenizer_models.lattice import Lattice
from tokenizer_models.lattice.running_text import has_long_pretokens
from tokenizer_models.methods.first_order.stage import SweepProgress
from tokenizer_models.methods.options import Options
from tokenizer_models.methods.run import Run, Stage
from tokenizer_models.methods.start import bpe_price
from tokenizer_models.threads import Stopped
from tokenizer_models.tokenizer.adapting import with_tokens
from tokenizer_models.tokenizer.editing import merge_order
from tokenizer_models.tokenizer.rules import RULES, SHORTEST

_BOUND_TOLERANCE = 0.02  # of the gap: the sweep ends once its later half has added no more to the bound
_MOST_ITERATIONS = 2_000
_SHARE_FOR_BOUND = 0.4  # of a time limit
_RAREST_IN_POOL = 0.15  # of a slot's price: a rarer string would have to save seven tokens each time
_BETWEEN_OFFERS = 0.25  # of the annealing
_EFFORT_FOR_NO_GAP = 4


def refuse_model_options(formulation: Formulation, options: Options) -> None:
    """Refuse what only a Pyomo model could honour."""
    given = {
        "backend": options.names_backend,
        "method": options.method != "auto",
        "rounding": options.rounding is not None,
        "cuts": bool(options.families),
    }
    if formulation.is_annealed and (names := [name for name, is_given in given.items() if is_given]):
        raise InputError(
            f"{formulation.name} has no Pyomo model, so it takes no {names[0]}. "
            "Leave that out, or use the formulation convextok, jolt or toast."
        )


def _why_not(run: Run) -> str | None:
    return run.why_over if run.formulation.is_annealed else "the rule is not BPE's"


def _bound_and_anneal(run: Run) -> None:
    try:
        _raise_bound(run)
        if not run.over:
            _anneal(run)
    except Stopped:
        return
    if not run.over:
        run.notes.append(
            "The bound is ConvexTok's, which holds under any rule. BPE's rule seldom reaches it, so a gap remains; "
            'formulation="convextok" closes it, with a file that fewer programs read.'
        )


def _raise_bound(run: Run) -> None:
    progress, clock = SweepProgress(run), run.clock
    spare = None if clock.time_left is None else (1 - _SHARE_FOR_BOUND) * clock.time_left
    while not run.over and progress.last.iterations < _MOST_ITERATIONS:
        progress.advance()
        if progress.rise <= _BOUND_TOLERANCE * run.incumbent.excess or (spare and (clock.time_left or 0) < spare):
            break
    run.sweep = None  # frees its memory


def _anneal(run: Run) -> None:
    pool, first, annealer = _annealer(run)
    if not pool.candidates:
        return
    offered = 0.0
    for done in annealer.anneal(_EFFORT_FOR_NO_GAP if run.options.gap == 0 else 1):
        if done == 1 or done >= offered + _BETWEEN_OFFERS or run.clock.stop():
            run.offer([*first, *pool.spell(annealer.ranked())], "ranks")
            run.save()
            offered = done
            if run.over:
                return


def _annealer(run: Run) -> tuple[Lattice, list[bytes], Annealer]:
    """The pool of candidates, the new tokens that rank first, and an annealer. Those and the old tokens are frozen."""
    problem, rule, best = run.problem, RULES[run.rule], run.incumbent.tokenizer
    assert best is not None
    corpus, base = problem.corpus, problem.lineage.base(rule)
    price = max(1.0, run.point.price if problem.within and run.point else bpe_price(run))
    floor = max(problem.min_count, int(_RAREST_IN_POOL * price / (corpus.counts / corpus.occurrences).max()))
    pool = replace(problem, min_count=floor, reduce=False).build_lattice(run.clock.stop, run.options.processors)

    is_resumed = any(step.stage == "resume" for step in run.steps)
    if problem.within is None and not is_resumed and not has_long_pretokens(corpus):
        first, start = guided_merges(base, corpus, _guides(run), problem.new_slots, price, run.clock.stop)
    else:
        first, start = [], in_order([token for token in best.tokens if token not in base.token_ids])
    allowed = set(pool.spell(np.flatnonzero(pool.select(first)))) - set(base.tokens)
    first = list(takewhile(allowed.__contains__, first))[: problem.slots - len(problem.forced)]
    start = dict.fromkeys(problem.forced, LOW) | start | dict.fromkeys(base.tokens, ABSENT)
    start |= ranked_first([*merge_order(base), *first])
    priority = np.full(pool.candidates, ABSENT, np.int32)
    named = np.flatnonzero(pool.select(start))
    priority[named] = [start[token] for token in pool.spell(named)]
    freedom = np.select([pool.select([*base.tokens, *first]), pool.forced], [FROZEN, KEPT], FREE).astype(np.int8)
    unit_starts, token_starts = (problem.piece_sizes(each) > 0 for each in (with_tokens(base, first), best))
    state = merging_on(pool, priority, rule.takes_whole, unit_starts, token_starts, run.clock.stop)
    slots = problem.new_slots - len(first)
    return pool, first, Annealer(state, freedom, slots, price, run.options.seed, run.clock.stop, run.options.processors)


def _guides(run: Run) -> list[np.ndarray]:
    """Where tokens start under the relaxation's vocabulary, rounded, if there is one."""
    if run.point is None:
        return []
    rounded = round_vocabulary("det", run.lattice, run.problem.slots, run.point.x)
    relaxed = run.problem.tokenizer(run.lattice.spell(np.flatnonzero(rounded)), SHORTEST.name)
    return [run.problem.piece_sizes(relaxed) > 0]


RANKING = Stage("ranks", _why_not, _bound_and_anneal)
