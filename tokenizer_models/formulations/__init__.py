"""The Pyomo models. A formulation is any function from a Problem to a model with the attributes in `base`."""

from collections.abc import Callable
from typing import Any

from tokenizer_models.formulations.convextok import convextok
from tokenizer_models.formulations.jolt import jolt
from tokenizer_models.formulations.jolt_escalating import jolt_escalating
from tokenizer_models.formulations.toast import toast
from tokenizer_models.lattice import Problem

Formulation = Callable[[Problem], Any]
FORMULATIONS: dict[str, Formulation] = {
    "convextok": convextok,
    "jolt": jolt,
    "jolt-escalating": jolt_escalating,
    "toast": toast,
}
__all__ = ["FORMULATIONS", "Formulation", "convextok", "jolt", "jolt_escalating", "toast"]
