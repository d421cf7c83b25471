"""JOLT as published: raise the order of each pretoken that falls back, and solve again."""

import numpy as np

from tokenizer_models.errors import InputError
from tokenizer_models.formulations.base import POSITIVE, loaded
from tokenizer_models.formulations.compiled import CompiledModel
from tokenizer_models.formulations.published import jolt_escalating
from tokenizer_models.formulations.segmentations import count_segmentations
from tokenizer_models.methods.run import Run
from tokenizer_models.methods.whole_model.direct import Direct, LpSolution, offer_rounding

_LEAST_GAIN = 1e-5  # relative: a round that raises the bound by less ends the escalation of the LP
_SEGMENTATIONS_PER_EDGE = 10  # the most that a run lists, given a gap and no time limit
_FEW_SEGMENTATIONS = 100_000


def escalate(run: Run, order: np.ndarray) -> None:
    """Escalate on the LP while that pays, round, then until the integer solution takes no fallback."""
    rounding, last, rounded, before = run.options.rounding, None, False, 0.0
    while direct := _open(run, order, optional=last is not None):
        with direct:
            falling, rising = np.zeros(len(order), np.bool_), False
            for solution in direct.relaxations():
                if last is None or not run.clock.stop():  # an unfinished LP is a worse guide
                    last = solution
                falling = _falling_back(direct)
                pays = direct.manager.bound - before > max(_LEAST_GAIN, run.options.gap / 10) * before
                rising = bool(falling.any()) and pays and not rounded and _affordable(run, order + falling)
                if rising or (run.over and not rounding):
                    break
            before = direct.manager.bound
            if last is None or run.clock.stop():
                break
            if rising and not rounding:
                offer_rounding(run, last)
                if run.over:
                    return
            if not rising:
                repriced = _repriced(run, order) if falling.any() and not rounded else None
                offer_rounding(run, repriced or last)
                rounded = True
                if rounding or run.over or direct.branch().status not in ("optimal", "inexact") or run.over:
                    break
                falling = _falling_back(direct)
                if not (falling.any() and _affordable(run, order + falling)):
                    break
        order = order + falling
    if last is not None and not rounded:
        offer_rounding(run, last)


def _open(run: Run, order: np.ndarray, optional: bool, reprice: bool = False) -> Direct | None:
    """One round's model, or None if the run is cut short or an `optional` round does not fit in memory."""

    def build() -> Direct:
        model = jolt_escalating(run.problem, order, reprice=reprice, all_candidates=False)
        return Direct(run, CompiledModel(model), bounding=not reprice)

    try:
        return run.build(build)
    except InputError as error:
        if not optional:
            raise
        run.notes.append(f"Escalation stopped early. {error}")
        return None


def _repriced(run: Run, order: np.ndarray) -> LpSolution | None:
    """The last round, in which a fallback costs its pretoken's length. It guides rounding and is no bound."""
    direct = _open(run, order, optional=True, reprice=True)
    if direct is None:
        return None
    with direct:
        return next(direct.relaxations(), None)


def _falling_back(direct: Direct) -> np.ndarray:
    return loaded(direct.model.fallback.values()) > POSITIVE


def _affordable(run: Run, order: np.ndarray) -> bool:
    most = _FEW_SEGMENTATIONS + _SEGMENTATIONS_PER_EDGE * run.lattice.edge_count
    return run.options.presses_on or count_segmentations(run.lattice, order) <= most
