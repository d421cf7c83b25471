import brute
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.heuristics.flips import flip, new_chain
from tokenizer_models.heuristics.fragments import OFF, ON, fragment
from tokenizer_models.heuristics.local import Search
from tokenizer_models.heuristics.rounding import round_vocabulary
from tokenizer_models.heuristics.token_rows import TokenRows

RULES = st.sampled_from(["shortest", "greedy", "split-tree"])


def count(problem, rule, mask):
    tokens = problem.lattice_for(rule).spell(np.flatnonzero(mask))
    return problem.tokenizer(tokens, rule).count(problem.corpus)


@given(brute.tiny_counts(longest=9), RULES, st.integers(0, 2**32))
def test_cached_changes_on_fragments_are_the_real_encoders(counts, rule, seed):
    problem, random = brute.tiny_problem(counts, 500), np.random.default_rng(seed)
    lattice = problem.lattice_for(rule)
    role = random.choice([OFF, ON, 0], lattice.candidates, p=[0.3, 0.2, 0.5]).astype(np.int32)
    movable = np.flatnonzero(role == 0)
    role[movable] = np.arange(len(movable))
    pieces = fragment(lattice, role, rule == "greedy")
    chain, mask = new_chain(pieces, np.zeros(len(movable), bool), TokenRows.none(len(movable))), role == ON
    for t in random.permutation(np.tile(np.arange(len(movable)), 2))[:15]:
        expected = count(problem, rule, mask) + chain.change[t]
        flip(pieces, chain, t)
        mask[movable[t]] ^= True
        assert count(problem, rule, mask) == expected


@given(brute.tiny_problems(slots=3), RULES, st.integers(0, 100))
def test_search_keeps_the_budget_and_never_loses(problem, rule, seed):
    lattice = problem.lattice_for(rule)
    x, other = np.random.default_rng(seed).random((2, lattice.candidates))
    start = round_vocabulary("det", lattice, problem.slots, x)
    search = Search(lattice, problem.slots)
    for best in (
        search.anneal(start, np.ones(lattice.candidates, bool), 3.0, 20, [seed]),
        search.near(x, 3.0, seed),
        search.guided(other, 3.0, 2, [seed], earlier=start),
    ):
        assert best.sum() <= problem.slots
        assert best[lattice.forced].all()
        assert count(problem, rule, best) <= count(problem, rule, start)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("det", [b"ab", b"abcd"]), ("bias", [b"ab", b"cd"]), ("int", [b"ab"]), ("toast", [b"ab", b"bcd"])],
)
def test_the_published_roundings(name, expected):
    lattice = brute.tiny_problem({"abcd": 1}, 2).lattice
    values = {b"ab": 1.0, b"abcd": 0.5, b"cd": 0.3, b"bcd": 0.2}
    x = np.array([values.get(token, 0.0) for token in lattice.tokens])
    flow = lattice.select([b"bcd"])[lattice.edges.token] * 0.2
    assert lattice.spell(np.flatnonzero(round_vocabulary(name, lattice, 2, x, flow))) == expected


def test_an_unknown_rounding_is_refused():
    with pytest.raises(tm.InputError, match="det, bias, int, toast"):
        tm.train(tm.Corpus.from_texts(["ab"]), 257, rounding="nearest")


def test_a_search_that_is_given_up_returns_its_start():
    lattice = brute.tiny_problem({"abcd": 5, "bc": 9}, 1).lattice
    start, search = lattice.select([b"ab"]), Search(lattice, 1, stop=lambda: True, give_up=lambda: True)
    for found in search.settle(start, ~start), search.anneal(start, ~start, 1.0, 5, [0]), search.at_the_margin(start):
        assert (found == start).all()
