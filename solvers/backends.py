"""Backends by name."""

from solvers.errors import BackendError
from solvers.highs import Highs
from solvers.pdlp import Pdlp
from solvers.scip import Scip
from solvers.session import Backend

BACKENDS = {"highs": Highs, "scip": Scip, "pdlp": Pdlp}


def backend(choice: str | Backend) -> Backend:
    """`backend("highs")` is `Highs()`. An object that follows the protocol is returned as it is."""
    if isinstance(choice, str) and choice in BACKENDS:
        return BACKENDS[choice]()
    if isinstance(choice, Backend) and not isinstance(choice, type):
        return choice
    raise BackendError(
        f"unknown backend {choice!r}: give one of {', '.join(BACKENDS)}, "
        "or an object with name, integer, warm_start and open(program)"
    )
