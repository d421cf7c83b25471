import math
from dataclasses import replace

import brute
import numpy as np
import pytest
from any_duals import RULES, WITH_ROOM_FOR_BREAKS, checkers_bound, random_duals
from hypothesis import given, settings
from hypothesis import strategies as st

import solvers
import tokenizer_models as tm
from tokenizer_models.methods.branch_cut_price.columns import cheap_paths
from tokenizer_models.methods.branch_cut_price.data import ProofData
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.leaves import duals_of, leaf_of
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.pricing import Pricing
from tokenizer_models.methods.branch_cut_price.solver import CoreSolver
from tokenizer_models.proof.certificate import Certificate, Term

AB_ABC = (b"ab", b"abc")


def checked(problem, rule, leaf, breaks):
    return checkers_bound(problem, rule, Certificate(0, problem.reduce, (leaf,), breaks))


def repriced(duals, price):
    pricing = Pricing(duals, price)
    pricing.reset(duals.data.by_token[1], price)
    return pricing.duals()


@given(brute.tiny_problems(WITH_ROOM_FOR_BREAKS), RULES, st.integers(0, 2**32))
def test_any_duals_bound_the_optimum_as_the_checker_finds(problem, rule, seed):
    duals = random_duals(problem, rule, seed)
    leaf, bound, breaks = leaf_of(duals), math.ceil(duals.value), duals.data.breaks
    assert bound <= checked(problem, rule, leaf, breaks) <= brute.optimum(problem, rule)
    assert rule == "greedy" or bound == checked(problem, rule, leaf, breaks)
    assert duals_of(duals.data, leaf).total == duals.total
    coarse = replace(leaf, scale=leaf.scale // 16)
    assert rule == "greedy" or math.ceil(duals_of(duals.data, coarse).value) == checked(problem, rule, coarse, breaks)


def test_a_leaf_may_list_an_events_tokens_in_any_order():
    problem = brute.tiny_problem({"abc": 3, "abd": 2}, 1)
    data = ProofData(problem.lattice, problem.slots)
    leaf = leaf_of(Duals(data, np.zeros(len(data.span), np.int64)))
    first_only = [Term(0, tokens, cells, data.scale) for tokens, cells in ((AB_ABC, 0b1100), (AB_ABC[::-1], 0b1010))]
    one, other = (duals_of(data, replace(leaf, terms=(term,))) for term in first_only)
    assert one.cuts.fingerprints() == other.cuts.fingerprints()
    assert one.cheapest[0] == other.cheapest[0] == 4 * data.scale


@given(brute.tiny_problems(filters=False), RULES, st.integers(0, 2**32), st.booleans())
def test_a_decision_bounds_the_vocabularies_that_obey_it(problem, rule, seed, selected):
    for token in problem.lattice.tokens[:1]:
        duals = repriced(replace(random_duals(problem, rule, seed), decisions=((0, selected),)), 3.0)
        assert duals.value <= brute.optimum(problem, rule, lambda each: (token in each.tokens) == selected)  # noqa: B023


@given(brute.tiny_problems(WITH_ROOM_FOR_BREAKS), RULES, st.integers(0, 2**32), st.floats(0.5, 6))
def test_pricing_never_lowers_the_bound_at_its_price(problem, rule, seed, price):
    def at_price(duals):
        paths = duals.cheapest.sum() + np.minimum(duals.charge, 0).sum()
        gain = duals.load / duals.data.scale - price
        return paths / duals.data.scale - np.where(duals.fixed > 0, gain, np.maximum(gain, 0)).sum()

    duals = random_duals(problem, rule, seed)
    assert at_price(repriced(duals, price)) >= at_price(duals) - 1e-3


@settings(max_examples=15)
@given(brute.tiny_problems(slots=3), RULES)
def test_cores_priced_from_nothing_reach_the_optimum_and_never_pass_it(problem, rule):
    data, optimum = ProofData(problem.lattice_for(rule), problem.slots), brute.optimum(problem, rule)
    node = Node(Duals(data, np.zeros(len(data.span), np.int64)), 2.0, np.zeros(data.lattice.candidates))
    node, bounds = node.priced(lambda: False), []
    while len(bounds) < 12 and optimum not in bounds:
        with CoreSolver(node, solvers.Halpern(300, 1), ["pairs", "cycles", "triples"], None, lambda: False) as solver:
            node = solver.read(list(solver.rounds(2, 1e-6))[-1].solution)
        bounds.append(checked(problem, rule, leaf_of(node.duals), data.breaks))
        assert node.duals.value <= bounds[-1]
    assert max(bounds) == optimum


def every_token_in_the_core(problem):
    data = ProofData(problem.lattice, problem.slots)
    duals = Duals(data, np.full(len(data.span), data.scale)).charged_once(np.flatnonzero(data.first_copy >= 0))
    return duals, np.ones(len(data.span), bool), 1.2 * data.edges.counts


@pytest.mark.parametrize("run", [" " * 33, " " * 25 + "\n"])
def test_a_run_of_spaces_keeps_its_paths(run):
    """In flow form a sliver of each long token would serve all its edges, and the bound would fall far short."""
    problem = brute.tiny_problem({run: 1, "    ": 30, "ab": 20}, 2, max_token_bytes=16)
    result = tm.train(problem.corpus, problem.vocab_size, max_token_bytes=16, gap=0)
    assert (result.status, len(result.certificate.leaves)) == ("optimal", 1)
    assert cheap_paths(*every_token_in_the_core(problem)).whole.all()
    assert tm.verify(result, problem.corpus).checked_bound == brute.optimum(problem, "shortest")
