"""What comes before the stages: BPE, the floor on counts, the lattice, and reading the model if there is one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tokenizer_models.arguments import whole_number
from tokenizer_models.corpus import PATTERNS, Corpus
from tokenizer_models.corpus.mixture import Mixture
from tokenizer_models.errors import InputError
from tokenizer_models.formulations import Formulation
from tokenizer_models.formulations.registry import Model
from tokenizer_models.heuristics.bpe import Merges, Segmented, continue_merges, learn_merges
from tokenizer_models.heuristics.two_stage import DEFAULT_SWITCH, learn_two_stage
from tokenizer_models.lattice import Problem
from tokenizer_models.lattice.running_text import require_room
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.incumbent import Objective
from tokenizer_models.methods.options import Options
from tokenizer_models.methods.ranking import refuse_model_options
from tokenizer_models.methods.run import Run, Step
from tokenizer_models.methods.start import with_floor
from tokenizer_models.threads import Stopped

_SECONDS_TO_READ = 1.0  # a model is read for so long even if no time is left, so that a small one gives a result


def new_run(
    problem: Problem,
    formulation: Formulation,
    options: Options,
    clock: Clock,
    report: Callable[[Step], None],
    chooses_floor: bool = False,
) -> Run:
    """Train BPE, and open a run on `problem`. With `chooses_floor`, BPE's last merge sets its `min_count`."""
    refuse_model_options(formulation, options)
    if formulation.has_bound:
        require_room(problem.corpus, problem.most_words)
    merges = _train_bpe(problem, options, clock)
    is_whole = not clock.stop()
    if chooses_floor and formulation.has_bound:
        problem = with_floor(problem, merges)
    if formulation.is_annealed and problem.most_words is not None:  # a merge may need a part that is no whole words
        problem = replace(problem, exempt=[*problem.exempted, *merges.tokens])
    if formulation.has_bound:
        with suppress(Stopped):
            problem.build_lattice(clock.overdue, options.processors)
    run = Run(problem, formulation, formulation.rule or "shortest", options, clock, merges, report)
    unmerged = problem.extend.count(problem.corpus) if problem.extend else problem.corpus.total_bytes
    run.bpe_tokens = unmerged - sum(merges.counts) if is_whole else None
    if formulation.first_order is not None:
        run.orders = np.full(len(problem.corpus), formulation.first_order)
    if not formulation.is_flow_block:
        run.not_flow = f"{formulation.name} is not built on flow_model"
    if options.objective == "worst":
        _minimise_worst(run)
    return run


def problem_as_trained(
    corpus: Corpus, vocab_size: int, top: int | None = None, min_count: int | str = "auto", **options: Any
) -> Problem:
    """The problem that `train` solves, given these keywords of its own. An automatic `min_count` takes a run of BPE."""
    corpus = corpus if top is None else corpus.top(top)
    if min_count != "auto":
        return Problem(corpus, vocab_size, min_count=whole_number("min_count", min_count), **options)
    problem = Problem(corpus, vocab_size, **options)
    return with_floor(problem, _train_bpe(problem, Options(), Clock()))


def _minimise_worst(run: Run) -> None:
    from tokenizer_models.methods.worst_source import WorstSource, worst_objective

    mixture = run.problem.corpus
    if not isinstance(mixture, Mixture):
        raise InputError('The objective "worst" needs sources: give a Mixture (--source NAME=PATH).')
    if not run.is_swept or run.formulation.builder is None:
        raise InputError(
            'The objective "worst" needs convextok, jolt or toast, and not the method "direct". In a model of your '
            "own, write its rows with model.tokens_of[source]."
        )
    run.incumbent.objective = worst_objective(mixture)
    if run.problem.has_lattice:
        run.side = WorstSource.of(mixture, run.lattice)


def _train_bpe(problem: Problem, options: Options, clock: Clock) -> Merges:
    """Where tokens may cross words, BPE has two stages, as SuperBPE does. A tokenizer to extend is the first."""
    corpus, switch = problem.corpus, options.bpe_switch
    if problem.extend is not None:
        if switch is not None:
            raise InputError("bpe_switch is for two-stage BPE, and with extend there is only one stage left.")
        ids, starts = problem.extend.segment(corpus.packed)
        text = Segmented(ids, starts, corpus.counts)
        limits = problem.longest, clock.stop, problem.most_words
        return continue_merges(text, problem.extend.vocabulary, problem.new_slots, *limits)
    if problem.most_words is None and corpus.pattern != PATTERNS["superwords"]:
        if switch is not None:
            raise InputError("bpe_switch is for two-stage BPE, which needs the pattern superwords or max_words.")
        return learn_merges(corpus, problem.slots, problem.longest, clock.stop)
    switch = DEFAULT_SWITCH if switch is None else switch
    return learn_two_stage(corpus, problem.slots, problem.longest, problem.most_words, switch, clock.stop)


def build_model(run: Run) -> Run:
    """Call a user's formulation and read its model, which may name another problem than it was given."""
    from tokenizer_models.formulations.compiled import check_model

    model = run.build(lambda: run.formulation(run.problem))
    if model is None and not run.clock.stop():
        raise InputError(f"The formulation {run.formulation.name} returned no model.")
    if model is None:
        run.has_budget, run.incumbent.objective = False, Objective(lambda _: None)
        return run
    check_model(model)
    formulation, effort = replace(run.formulation, rule=model.rule), run.effort
    if model.problem is not run.problem:
        run = new_run(model.problem, formulation, run.options, run.clock, run.report)
    run.formulation, run.rule, run.effort = formulation, model.rule, effort
    take_model(run, model)
    return run


def take_model(run: Run, model: Model) -> None:
    """Until the model has been read, no vocabulary can be called feasible."""
    from solvers import unless_stopped
    from tokenizer_models.training.models import read_model

    clock, began = run.clock, run.clock.seconds
    run.has_budget, run.incumbent.objective = False, Objective(lambda _: None)
    unless_stopped(lambda: read_model(run, model), lambda: clock.stop() and clock.seconds > began + _SECONDS_TO_READ)
    run.spend("build_seconds", clock.seconds - began)
    if run.not_flow and run.options.method == "core" and not clock.stop():
        raise InputError(f'The method "core" needs the flow block plus side rows, but {run.not_flow}.')
    if run.not_flow and run.options.method == "auto" and run.is_constrained and not clock.stop():
        run.notes.append(f"The whole model went to the backend, without the sweep, since {run.not_flow}.")
