"""A run that has to compile kernels starts other processes, which compile those that it will need last.

They learn which those are by rehearsing the run on a tiny problem, and leave them on disk, where the run finds them.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from numba.core import event

from tokenizer_models.cache import can_keep
from tokenizer_models.corpus import Corpus
from tokenizer_models.formulations import Formulation
from tokenizer_models.lattice import Problem
from tokenizer_models.methods.branch_cut_price.stage import BRANCH_CUT_PRICE
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.options import Options
from tokenizer_models.processes import process_pool
from tokenizer_models.rehearsal import Call, rehearse
from tokenizer_models.threads import Stopped
from tokenizer_models.training.preparing import new_run
from tokenizer_models.training.stages import STAGES, run_stages

_MOST_WORKERS = 4
# Two odd cycles make the relaxation fractional, so that every stage has work. Real counts differ widely too.
_COUNTS = dict.fromkeys(["abc", "bca", "cab", "xyz", "yzx", "zxy"], 10) | {"no": 100_000}
_tried: set[tuple[str, bool]] = set()


@contextmanager
def compiling_ahead(formulation: Formulation, processors: int, proves: bool = False) -> Iterator[None]:
    """The processes do not outlast the run, and are started only once. `proves` adds the kernels of the cuts."""
    workers, job = min(processors - 1, _MOST_WORKERS), (formulation.name, proves)
    if not (formulation.is_flow_block or formulation.is_annealed) or workers < 1 or job in _tried:
        yield
        return

    class Watch(event.Listener):
        def on_start(self, compiling: event.Event) -> None:
            if job not in _tried and can_keep():
                _tried.add(job)
                for with_proof in (False, True) if proves and formulation.is_flow_block else (False,):
                    for worker in range(workers):
                        pool.submit(_compile_from_the_end, formulation, with_proof, slice(-1 - worker, None, -workers))

        def on_end(self, compiling: event.Event) -> None:
            """The start tells all."""

    with process_pool(workers) as pool, event.install_listener("numba:compile", Watch()):
        yield


def calls_of_a_run(formulation: Formulation, with_proof: bool) -> list[Call]:
    """The kernels that a run calls, in order."""

    def tiny_run() -> None:
        problem = Problem(Corpus.from_counts(_COUNTS), 260, max_token_bytes=2, reduce=True)
        run = new_run(problem, formulation, Options(gap=0, threads=1), Clock(), lambda step: None)
        if not with_proof:
            run.save = enough  # which is called after each round of the search
        with suppress(Stopped):
            run_stages(run, STAGES[: STAGES.index(BRANCH_CUT_PRICE) + with_proof])

    def enough(**_: object) -> None:
        raise Stopped

    return rehearse(tiny_run)


def _compile_from_the_end(formulation: Formulation, with_proof: bool, share: slice) -> None:
    logging.disable()  # the run has said why it waits
    for kernel, signature in calls_of_a_run(formulation, with_proof)[share]:
        kernel.compiled.compile(signature)
