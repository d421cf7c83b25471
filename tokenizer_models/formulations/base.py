"""What every model has: `problem`, `rule`, `select`, `tokens_in`, `budget` and `total_tokens`.

minimise    sum_w c_w tokens_in[w]
subject to  sum_t select[t] <= K,    select binary, and 1 for the forced tokens
"""

import gc
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr.numeric_expr import LinearExpression
from pyomo.repn import plugins

from tokenizer_models.corpus.mixture import Mixture
from tokenizer_models.errors import InputError
from tokenizer_models.formulations.names import ByPretoken, ByToken, Key
from tokenizer_models.formulations.registry import Model
from tokenizer_models.lattice import Lattice, Problem
from tokenizer_models.memory import require_memory

plugins.load()  # the writers that `model.write` needs, without the time that all of `pyomo.environ` takes

POSITIVE = 1e-6  # a solver's value counts as zero below this
_BYTES_PER_VARIABLE = 2000  # with its rows, in Pyomo and in the backend
_BYTES_PER_NONZERO = 100
_LARGE = 200_000  # variables

Choice = tuple[Any, tuple[bytes, ...], tuple[bytes, ...]]  # a variable, the tokens it needs and excludes
Choices = Iterator[tuple[int, list[Choice]]]


class Paths(Protocol):
    """How a model's variables spell a path through each pretoken: the model's `paths`."""

    lattice: Lattice

    def on_edge(self, edge: int) -> Any:
        """The flow on a token edge, as an expression."""

    def edge_values(self) -> np.ndarray:
        """The flow on every token edge at the loaded solution."""

    def choices(self) -> Choices:
        """Groups of variables, each with its pretoken's number, that sum to at most 1 in every solution.

        Only what is positive at the loaded solution is listed, for pretokens with something fractional.
        """

    def following(self, piece_size: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """The variables, and their values when `piece_size` is that of the piece from each byte, or 0."""


def vocabulary_model(name: str, problem: Problem, rule: str, tokens: Iterable[bytes]) -> Model:
    """A model that selects among `tokens` within the budget."""
    model = pyo.ConcreteModel(name=name)
    model.problem, model.rule = problem, rule
    model.candidates = pyo.Set(initialize=map(Key, tokens), dimen=1)
    model.pretokens = pyo.Set(initialize=map(Key, problem.corpus.pretokens), dimen=1)
    model.select = ByToken(model.candidates, domain=pyo.Binary)
    for token in problem.forced:
        model.select[token].fix(1)
    slots_used = total(model.select.values())
    model.budget = pyo.Constraint(expr=slots_used <= problem.slots if model.select else pyo.Constraint.Skip)
    return model


def minimise_tokens(model: Model, paths: Paths, tokens_in: Callable[[int], Any]) -> Model:
    """Finish a model, given the token count of each pretoken by its number."""
    counts = model.problem.corpus.counts.tolist()
    lengths = {pretoken: tokens_in(w) for w, pretoken in enumerate(model.pretokens)}
    model.tokens_in = ByPretoken(model.pretokens, initialize=lengths)
    weighted = (count * tokens for count, tokens in zip(counts, model.tokens_in.values(), strict=True))
    model.total_tokens = pyo.Objective(expr=pyo.quicksum(weighted))
    model.paths, model.choices = paths, paths.choices
    if isinstance(mixture := model.problem.corpus, Mixture):
        _add_sources(model, mixture)
    return model


def _add_sources(model: Model, mixture: Mixture) -> None:
    """`tokens_of[source]` is the real number of tokens in one source of a mixture."""
    lengths, rows = list(model.tokens_in.values()), dict(zip(mixture.sources, mixture.matrix, strict=True))

    @model.Expression(list(rows))
    def tokens_of(m: Any, source: str) -> Any:
        held = zip(rows[source].data.tolist(), rows[source].indices.tolist(), strict=True)
        return pyo.quicksum(count * lengths[w] for count, w in held)


def numbers(size: int) -> Any:
    """The index set 0, 1, ..., size - 1."""
    return pyo.RangeSet(0, size - 1)


def total(variables: Iterable[Any]) -> Any:
    """The sum of variables, or of multiples of them, several times quicker than `sum`."""
    return LinearExpression(list(variables))


def loaded(variables: Iterable[Any]) -> np.ndarray:
    return np.array([variable.value or 0.0 for variable in variables], float)


def fractional(values: np.ndarray) -> np.ndarray:
    return (values > POSITIVE) & (values < 1 - POSITIVE)


def lattice_of(problem: Problem, rule: str) -> Lattice:
    if not isinstance(problem, Problem):
        raise InputError(f"A formulation takes a Problem(corpus, vocab_size), not {type(problem).__name__}.")
    return problem.lattice_for(rule)


def require_room(variables: float, nonzeros: float) -> None:
    needed = int(_BYTES_PER_VARIABLE * variables + _BYTES_PER_NONZERO * nonzeros)
    if variables > _LARGE:
        gc.collect()  # an earlier model may still be waiting to be freed
    way_out = 'Training convextok, jolt or toast with method="auto" builds no such model. '
    require_memory(needed, f"A Pyomo model of {variables:,.0f} variables", way_out)
