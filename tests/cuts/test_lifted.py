from itertools import product

import brute
import numpy as np
import pyomo.core as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

import solvers
import tokenizer_models as tm
from tokenizer_models.cuts import families
from tokenizer_models.cuts.distances import shortest_paths
from tokenizer_models.cuts.events import EXCLUDED, FREE, NEEDED, events, polynomial
from tokenizer_models.cuts.groups import Groups
from tokenizer_models.cuts.lifting import Lifting
from tokenizer_models.cuts.point import FractionalPoint
from tokenizer_models.formulations.compiled import CompiledModel

TRIANGLE = {"abc": 1, "bca": 1, "cab": 1}


def tangled():
    """Three-letter words over few letters, whose LPs are often fractional."""
    words = st.text("abcd", min_size=3, max_size=4)
    return st.dictionaries(words, st.integers(1, 2), min_size=5, max_size=9).map(lambda more: more | TRIANGLE)


@pytest.mark.parametrize(("size", "signed", "expected"), [(2, False, 2), (2, True, 8), (3, False, 9), (3, True, 72)])
def test_events_agree_with_their_polynomials_and_with_what_implies_them(size, signed, expected):
    table = events(size, signed)
    assert table.of_paths == expected
    for cells, corner in product(table.cells, range(1 << size)):
        holds = cells >> corner & 1
        assert holds == sum(c for part, c in enumerate(polynomial(size, cells)) if part & ~corner == 0)
    for number, state in enumerate(product((FREE, NEEDED, EXCLUDED), repeat=size)):
        agreeing = [
            c for c in range(1 << size) if all(k in (FREE, 2 - (c >> j & 1)) for j, k in enumerate(state[::-1]))
        ]
        assert table.implied[number].tolist() == [all(cells >> c & 1 for c in agreeing) for cells in table.cells]


@settings(max_examples=12)
@given(tangled(), st.integers(2, 3), st.sampled_from(["convextok", "jolt"]), st.integers(0, 2**32))
def test_every_cut_holds_at_every_integer_solution(counts, slots, formulation, seed):
    """The cuts come from a random point, so that every family has much to separate."""
    problem = brute.tiny_problem(counts, slots, max_token_bytes=2)
    model, lifting = tm.formulations.FORMULATIONS[formulation](problem), Lifting()
    random, blocks = np.random.default_rng(seed), []
    for variable in model.component_data_objects(pyo.Var):
        variable.set_value(random.uniform(0.3, 0.6), skip_validation=True)
    for family in families(["pairs", "cycles", "triples"], lifting):
        blocks.append(family(model))
    rows = [row for block in blocks if block is not None for row in block.rows.values()]
    assert rows
    for tokenizer in brute.tokenizers(problem, model.rule):
        columns, values = (compiled := CompiledModel(model)).spelt_out(tokenizer)
        for variable, value in zip([compiled.compiler.variables[c] for c in columns], values, strict=True):
            variable.set_value(float(value), skip_validation=True)
        for tokens, variable in lifting.joint.items():
            variable.set_value(int(set(tokens) <= set(tokenizer.tokens)))
        assert min(row.uslack() for row in rows) >= 0


@pytest.mark.parametrize("backend", ["highs", "scip", "pdlp"])
def test_pairs_and_cycles_close_an_odd_cycle(backend):
    problem = brute.tiny_problem(TRIANGLE | {"xyz": 1, "yzx": 1, "zxy": 1}, 3, max_token_bytes=2)
    model = tm.formulations.convextok(problem)
    with solvers.CutManager(model, backend, families(["pairs", "cycles"])) as manager:
        bounds = [step.bound for step in manager.rounds()]
    assert bounds[0] == pytest.approx(12, abs=1e-3)
    assert bounds[-1] == pytest.approx(brute.optimum(problem, "shortest"), abs=1e-3) == 13


@given(st.integers(0, 2**32))
def test_shortest_paths_are_scipys_up_to_the_limit(seed):
    random = np.random.default_rng(seed)
    costs = np.triu(random.integers(1, 9, (12, 12)) * (random.random((12, 12)) < 0.25), 1)
    ends, sources = np.nonzero(costs), random.permutation(12)[:5]
    distance, previous = shortest_paths(12, *ends, costs[ends].astype(np.int16), sources, 10)
    assert (distance == np.minimum(dijkstra(costs, False, sources), 10)).all()
    assert ((previous >= 0) == ((distance > 0) & (distance < 10))).all()
    for k, node in np.argwhere(previous >= 0):
        assert distance[k, node] == distance[k, previous[k, node]] + (costs + costs.T)[previous[k, node], node]


def test_a_rough_solution_that_overfills_a_pretoken_still_gets_its_cuts():
    """Each of two pretokens has one path, on two tokens of its own. The second path is taken six times over."""
    groups = Groups(np.arange(3), np.array([0, 2, 4]), np.arange(4), np.full(4, NEEDED), 4)
    point = FractionalPoint(groups, np.full(4, 0.5), np.array([0.5, 6]), np.zeros(0, np.int64), np.zeros(0))
    cuts = point.cuts(2, np.arange(2))
    assert set(cuts.token[cuts.group[cuts.owner] == 1].tolist()) == {2, 3}
