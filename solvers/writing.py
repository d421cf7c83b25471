"""Writing a Pyomo model as an MPS or LP file. HiGHS does it from the arrays, several times quicker than Pyomo."""

from pathlib import Path
from typing import Any

import numpy as np
import pyomo.core as pyo

from solvers.compiler import Compiler
from solvers.garbage import paused_gc
from solvers.highs import HighsEngine


@paused_gc()
def write_model(model: pyo.ConcreteModel, path: Path) -> None:
    """Write a minimisation in the format of the path's suffix. `x[3]` is named x(3).

    The objective's constant is the cost of a column that is fixed at 1, since readers of MPS disagree on its sign.
    """
    compiler, engine = Compiler(model), HighsEngine({}, threads=1)
    engine.program = compiler.program
    highs = engine.loaded(integer=True)
    highs.changeObjectiveOffset(0.0)
    highs.addCol(compiler.program.offset, 1.0, 1.0, 0, np.zeros(0, np.int32), np.zeros(0))
    named = highs.getLp()
    named.col_names_ = [*_names(model, pyo.Var, compiler.variables), "constant"]
    named.row_names_, named.model_name_ = _names(model, pyo.Constraint, compiler.constraints), model.name
    highs.passModel(named)
    if highs.writeModel(str(path)).name == "kError":
        raise OSError(f"HiGHS could not write {path}")


def _names(model: pyo.ConcreteModel, kind: type, members: list[Any]) -> list[str]:
    name_of: dict[int, str] = {}
    for component in model.component_objects(kind):
        name = component.name
        name_of |= {id(member): name if at is None else f"{name}({at!s})" for at, member in component.items()}
    return [name_of[id(member)] for member in members]
