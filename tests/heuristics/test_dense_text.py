import brute
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.heuristics.flips import flip, new_chain
from tokenizer_models.heuristics.fragments import fragment
from tokenizer_models.heuristics.local import Search
from tokenizer_models.heuristics.token_rows import TokenRows
from tokenizer_models.heuristics.worth import token_worths

RULES = ["shortest", "greedy"]


def count(problem, rule, mask):
    return problem.tokenizer(problem.lattice.spell(np.flatnonzero(mask)), rule).count(problem.corpus)


def dna(size):
    return tm.Corpus.from_texts("".join(np.random.default_rng(0).choice(list("ACGT"), size)), pattern=None)


@given(brute.tiny_counts("abcd", longest=14), st.sampled_from(RULES), st.integers(0, 2**32))
def test_the_worth_of_a_token_that_no_pretoken_holds_twice_is_exact(counts, rule, seed):
    problem = brute.tiny_problem(counts, 500)
    lattice = problem.lattice_for(rule)
    selected = np.random.default_rng(seed).random(lattice.candidates) < 0.3
    worth = token_worths(lattice, selected)
    for t, token in enumerate(lattice.tokens[:20]):
        if all(word.find(token) == word.rfind(token) for word in problem.corpus.pretokens):
            this = np.arange(lattice.candidates) == t
            assert worth[t] == count(problem, rule, selected & ~this) - count(problem, rule, selected | this)


@pytest.mark.parametrize("rule", RULES)
def test_long_fragments_are_broken(rule):
    lattice = tm.Problem(dna(5000), 300, max_token_bytes=4).lattice_for(rule)
    pieces = fragment(lattice, np.arange(lattice.candidates, dtype=np.int32), rule == "greedy")
    assert pieces.fragments["end"].max() < 270
    assert pieces.fragments["end"] @ pieces.fragments["count"] > 4990


@pytest.mark.parametrize("rule", RULES)
def test_search_on_dense_text_beats_bpe_whatever_the_threads(rule, monkeypatch):
    monkeypatch.setattr("tokenizer_models.threads._EDGES_WORTH_A_THREAD", 100)
    monkeypatch.setattr("tokenizer_models.heuristics.worth._WINDOW", 1000)
    problem = tm.Problem(dna(5000), 300, max_token_bytes=4, force=["AAAA"])
    lattice, bpe = problem.lattice_for(rule), tm.train(problem.corpus, 299, formulation="bpe").tokenizer
    start = lattice.select(bpe.tokens) | lattice.forced
    one, two = (Search(lattice, problem.slots, threads=threads).at_the_margin(start, 8, [0]) for threads in (1, 2))
    assert (one == two).all() and one.sum() == problem.slots and one[lattice.forced].all()
    assert count(problem, rule, one) < tm.train(problem.corpus, 300, formulation="bpe").tokens


@pytest.mark.parametrize("rule", RULES)
def test_costs_stay_exact_on_fragments_too_large_for_exact_changes(rule):
    problem = tm.Problem(dna(200), 400, max_token_bytes=3)
    lattice = problem.lattice_for(rule)
    pieces = fragment(lattice, np.arange(lattice.candidates, dtype=np.int32), rule == "greedy")
    chain = new_chain(pieces, np.zeros(lattice.candidates, bool), TokenRows.none(lattice.candidates))
    for t in np.random.default_rng(0).integers(lattice.candidates, size=40):
        flip(pieces, chain, t)
        assert chain.cost @ pieces.fragments["count"] == count(problem, rule, chain.selected)
    assert (chain.change == new_chain(pieces, chain.selected, chain.rows).change).all()
