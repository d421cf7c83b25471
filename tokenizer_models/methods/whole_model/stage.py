"""The stage that hands a whole model to the backend. Pyomo loads only if it has work."""

from tokenizer_models.methods.run import Run, Stage

SMALL_LATTICE = 6000  # edges, up to which a backend soon solves the whole model


def _why_not(run: Run) -> str | None:
    if run.formulation.builder is None:
        return f"{run.formulation.name} has no model"
    if not run.is_swept:
        is_wanted = run.options.rounding or run.options.names_backend
        return None if is_wanted and not run.clock.stop() else run.why_over
    if run.side is None or run.compiled is None or run.options.rounding:
        return "the sweep and the core do all that it could"
    wanted = run.options.presses_on or run.incumbent.tokenizer is None or run.lattice.edge_count <= SMALL_LATTICE
    return run.why_over or (None if wanted else "it would be slow; gap=0 or a time limit asks for it")


def _solve(run: Run) -> None:
    from solvers.garbage import paused_gc, postpone_collection
    from tokenizer_models.formulations.compiled import CompiledModel
    from tokenizer_models.methods.whole_model.direct import Direct
    from tokenizer_models.methods.whole_model.escalation import escalate

    with paused_gc():
        if run.orders is not None:
            escalate(run, run.orders)
        elif direct := run.build(lambda: Direct(run, run.compiled or CompiledModel(run.formulation(run.problem)))):
            with direct:
                direct.solve()
        if run.incumbent.tokenizer is None and not run.is_constrained:  # a rounding that was cut short
            run.offer((), "start")
        if run.clock.stop():  # freeing a large model would take seconds
            postpone_collection()


WHOLE_MODEL = Stage("whole model", _why_not, _solve)
