"""`presolve`: from a problem to its core as a small Pyomo model, and `solve`'s way back to the whole problem."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import solvers
from tokenizer_models.errors import InputError
from tokenizer_models.formulations.registry import Formulation, FormulationChoice, Model, formulation_of
from tokenizer_models.lattice import Problem
from tokenizer_models.methods.branch_cut_price.core_on_backend import CoreOnBackend
from tokenizer_models.methods.branch_cut_price.presolve import Presolved, in_path_form
from tokenizer_models.methods.branch_cut_price.prover import Prover, first_nodes
from tokenizer_models.methods.branch_cut_price.stage import too_long
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.filling import FILLING
from tokenizer_models.methods.first_order.stage import SweepProgress
from tokenizer_models.methods.options import Options
from tokenizer_models.methods.run import FractionalPoint, Run, Stage, Step
from tokenizer_models.methods.start import START
from tokenizer_models.training.preparing import build_model, new_run, take_model
from tokenizer_models.training.stages import run_stages

_TOLERANCE = 1e-5  # the sweep goes on while its bound rises by more than this share


class Origin(NamedTuple):
    """What a core was made from."""

    formulation: Formulation
    whole_model: "Model | None"  # that of a user's function
    point: FractionalPoint | None


def presolve(problem: Problem, formulation: FormulationChoice = "convextok", *, threads: int | None = None) -> Model:
    """The part of `problem` that the sweep leaves undecided, as a Pyomo model with a binary `select`.

    Any bound on it holds for the whole problem, and `solve` on it returns a whole tokenizer. `formulation` is the
    name of a flow model, or a function that adds rows, variables or costs to one.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"presolve takes a Problem(corpus, vocab_size), not {type(problem).__name__}.")
    chosen = formulation_of(formulation)
    chosen.require_model()
    run = new_run(problem, chosen, Options(threads=threads), Clock(), lambda _: None)
    if chosen.rule is None:
        run = build_model(run)
    if run.not_flow:
        raise InputError(
            f"presolve needs the flow block plus side rows, as in convextok, jolt or toast; but {run.not_flow}."
        )
    if obstacle := too_long(run.lattice):
        raise InputError(f"presolve cannot make a core of this text: {obstacle}.")
    SweepProgress(run).converge(_TOLERANCE)
    model = Presolved(run.problem, run.rule, in_path_form(first_nodes(run)[0], run.options.processors)).model
    model.origin = Origin(run.formulation, run.compiled and run.compiled.model, run.point)
    return model


def is_core(model: Model) -> bool:
    return isinstance(getattr(model, "origin", None), Origin)


def solve_core(model: Model, options: Options, clock: Clock, report: Callable[[Step], None]) -> Run:
    """A named backend gets the model as it stands. Otherwise the run goes on from it, as `train` would."""
    run = new_run(model.problem, model.origin.formulation, options, clock, report)
    if model.origin.whole_model is not None:
        take_model(run, model.origin.whole_model)
    run.point = model.origin.point
    run_stages(run, (START, Stage("core", lambda _: None, partial(_solve, model.presolved)), FILLING))
    if run.incumbent.tokenizer is not None:
        selected = set(run.incumbent.tokenizer.tokens)
        for token, variable in model.select.items():
            variable.set_value(int(token in selected))
    return run


def _solve(core: Presolved, run: Run) -> None:
    options = run.options
    if options.names_backend or options.method == "direct" or options.rounding:
        if solver := run.build(lambda: CoreOnBackend.opened(run, core)):
            with solver.manager:
                _require_unchanged(core, solver.manager.program)
                solver.solve()
    elif compiler := run.build(lambda: solvers.Compiler(core.model)):
        _require_unchanged(core, compiler.program)
        node = core.node
        search = run.search(node.duals.side_multipliers)
        run.offer_searched(search.near(node.x, node.price, options.seed))
        Prover(run, [node]).prove()


def _require_unchanged(core: Presolved, program: solvers.Program) -> None:
    if not core.is_as_built(program):
        raise InputError(
            "This core has been changed, and solve could not keep a whole vocabulary to the change. Make it in a "
            "formulation instead, and pass that to presolve(problem, formulation=...). Valid cuts go in cuts=."
        )
