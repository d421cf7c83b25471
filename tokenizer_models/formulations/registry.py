"""The formulations by name, and what a run needs to know of each."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from tokenizer_models.errors import InputError
from tokenizer_models.lattice import Problem
from tokenizer_models.tokenizer.adapting import continued_rule
from tokenizer_models.tokenizer.rules import SHORTEST

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel

Model: TypeAlias = "ConcreteModel"
Builder = Callable[[Problem], Any]
_PUBLISHED = "tokenizer_models.formulations.published"


@dataclass(frozen=True)
class Formulation:
    """A name, an inference rule and a model. Calling it with a Problem builds the model."""

    name: str
    rule: str | None  # None for a user's function, whose model names it
    builder: Builder | str | None  # a function, the name of a published one, or None where there is no model
    is_flow_block: bool = False  # whether the model is its rule's flow block alone, so that it need not be built
    has_bound: bool = True
    first_order: int | None = None  # for a model that is solved in rounds of rising order, that of the first

    @property
    def is_annealed(self) -> bool:
        """Whether its rule is BPE's, which has a bound but no model, so that annealing does all the search."""
        return self.builder is None and self.has_bound

    def require_model(self) -> Builder | str:
        if self.builder is None:
            raise InputError(f"{self.name} has no Pyomo model: use convextok, jolt, jolt-escalating or toast.")
        return self.builder

    def __call__(self, problem: Problem) -> Model:
        builder = self.require_model()
        build = getattr(import_module(_PUBLISHED), builder) if isinstance(builder, str) else builder
        return build(problem)


FORMULATIONS = {
    each.name: each
    for each in (
        Formulation("convextok", "shortest", "convextok", is_flow_block=True),
        Formulation("jolt", "greedy", "jolt", is_flow_block=True),
        Formulation("jolt-escalating", "greedy", "jolt_escalating", first_order=2),
        Formulation("toast", "split-tree", "toast", is_flow_block=True),
        Formulation("ranks", "ranks", None),
        Formulation("merges", "merges", None),
        Formulation("bpe", "merges", None, has_bound=False),
    )
}
FormulationChoice = str | Builder


def default_formulation(problem: Problem) -> Formulation:
    """ConvexTok, or the first formulation for the rule of the tokenizer to extend or shrink."""
    rule = SHORTEST if problem.lineage.old is None else continued_rule(problem.lineage.old)
    return next(each for each in FORMULATIONS.values() if each.rule == rule.name)


def formulation_of(choice: FormulationChoice) -> Formulation:
    """The formulation of a name or a function. One of our own functions is the same as its name."""
    if isinstance(choice, Formulation):
        return choice
    if isinstance(choice, str) and choice in FORMULATIONS:
        return FORMULATIONS[choice]
    if not callable(choice):
        raise InputError(f"Unknown formulation {choice!r}: give one of {', '.join(FORMULATIONS)}, or a function.")
    for known in FORMULATIONS.values():
        if isinstance(known.builder, str) and choice is getattr(import_module(_PUBLISHED), known.builder):
            return known
    return Formulation(getattr(choice, "__name__", "custom"), None, choice)
