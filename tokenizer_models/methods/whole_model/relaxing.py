"""A whole model's LP, with rounds of cuts. A large flow model starts from the sweep's solution."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import solvers
from solvers import Compiler, CutManager, Round
from tokenizer_models.cuts import families
from tokenizer_models.errors import InputError
from tokenizer_models.formulations.compiled import CompiledModel
from tokenizer_models.formulations.registry import Model
from tokenizer_models.lattice.flow_block import FlowBlock
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.first_order.stage import SweepProgress
from tokenizer_models.methods.options import Options
from tokenizer_models.methods.run import Run
from tokenizer_models.methods.whole_model.stage import SMALL_LATTICE

_TOLERANCE = 1e-5
_RESTARTS = 8
_SIDE_WEIGHT, _HEAVIEST = 0.2, 2.5  # the likely dual of a side row or cut, and of a pretoken's rows, in typical loads


@dataclass(frozen=True, repr=False)
class Relaxation:
    """The end of `relax`. `bound` is on the model's own objective, and holds whatever the status."""

    bound: float
    status: str  # the LP's status or, given cuts, why their rounds ended
    rounds: tuple[Round, ...]  # one for each solve; the first has no cuts
    backend: str

    def __repr__(self) -> str:
        outcome = f"bound={self.bound:.9g}, status={self.status!r}"
        return f"Relaxation({outcome}, solves={len(self.rounds)}, backend={self.backend!r})"


def relax_model(run: Run, compiled: CompiledModel, max_rounds: int | None) -> Relaxation:
    options = run.options
    if run.not_flow or options.names_backend or run.lattice.edge_count <= SMALL_LATTICE or run.clock.stop():
        return relax_whole(compiled.model, options, run.clock, max_rounds, compiled.compiler)
    backend = solvers.Halpern(restarts=_RESTARTS, threads=options.processors)
    with CutManager(compiled.model, backend, families(options.families), compiler=compiled.compiler) as manager:
        return _rounds(manager, run.clock, max_rounds, *_warm_start(run, compiled, manager))


def relax_whole(
    model: Model, options: Options, clock: Clock, max_rounds: int | None, compiler: Compiler | None = None
) -> Relaxation:
    with CutManager(model, options.solver, families(options.families), compiler=compiler) as manager:
        return _rounds(manager, clock, max_rounds, 1.0, {})


def _rounds(manager: CutManager, clock: Clock, most: int | None, scale: float, start: dict[str, Any]) -> Relaxation:
    rounds = list(manager.rounds(time_limit=clock.time_left, stop=clock.stop, max_rounds=most, **start))
    sign, status = manager.compiler.sign / scale, rounds[-1].solution.status
    if status == "unbounded":
        raise InputError("The objective is unbounded: give each of your variables finite bounds.")
    rounds = [replace(each, bound=sign * each.bound) for each in rounds]
    return Relaxation(
        rounds[-1].bound, manager.status if manager.families else status, tuple(rounds), manager.backend.name
    )


def _warm_start(run: Run, compiled: CompiledModel, manager: CutManager) -> tuple[float, dict[str, Any]]:
    """Sweep, and give the manager the sweep's weights. Returns the factor on its objective, and where to start."""
    progress = SweepProgress(run)
    progress.converge(_TOLERANCE)
    model, last, sweep, lattice = compiled.model, progress.last, progress.sweep, run.lattice
    block, program, rows = FlowBlock(lattice.edges, lattice.candidates), manager.program, manager.compiler.rows
    tokens, flow = len(lattice.edges.token), sweep.flow

    values = np.zeros(program.columns)
    crossing = np.bincount(block.start[:tokens], flow, block.positions + 1)
    crossing -= np.bincount((block.start + block.size)[:tokens], flow, block.positions + 1)
    values[compiled.columns] = last.x
    values[manager.compiler.columns(compiled.paths.flow + compiled.paths.byte_flow)] = np.append(
        flow, 1 - np.cumsum(crossing)[:-1]
    )

    # A node's dual is the rise in potential from it to its pretoken's end. The last place takes rows that are absent.
    (leaf,), duals, weights = last.certificate.leaves, np.zeros(program.rows + 1), np.ones(program.rows + 1)
    risen = np.append(0, np.cumsum(leaf.steps / leaf.scale))
    duals[rows(model.conservation)] = risen[lattice.starts[1:]][block.pretoken[tokens:]] - risen[:-1]
    use, passing = sweep.all_multipliers()
    duals[rows(model.only_selected_tokens)] = -use
    if len(passing) and len(getattr(model, "longest_match", ())) == tokens:
        duals[rows(model.longest_match)] = -passing
    if run.has_budget:
        duals[rows(model.budget)] = -last.price

    unit = 2.0 ** round(math.log2(_SIDE_WEIGHT * max(last.typical_load, 1.0)))  # so that a new row's weight is 1
    weight = np.minimum(lattice.counts, _HEAVIEST * max(last.typical_load, 1.0))[block.pretoken] / unit
    weights[rows(model.only_selected_tokens)], weights[rows(model.conservation)] = np.split(weight, [tokens])
    if len(getattr(model, "longest_match", ())) == tokens:
        weights[rows(model.longest_match)] = 0.3 * weight[:tokens]
    if run.has_budget:
        weights[rows(model.budget)] = _HEAVIEST / _SIDE_WEIGHT * 10
    scale = abs(compiled.factor) / unit
    manager.session = manager.backend.open(
        replace(program, cost=scale * program.cost, offset=scale * program.offset, row_weight=weights[:-1])
    )
    return scale, {"start": values, "start_duals": duals[:-1] / unit, "tolerance": _TOLERANCE}
