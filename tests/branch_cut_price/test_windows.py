"""Cuts and branching on pretokens that are broken into windows."""

import brute
import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.formulations import convextok
from tokenizer_models.methods.branch_cut_price import windows
from tokenizer_models.methods.branch_cut_price.data import ProofData

TEXTS = st.text("abc", min_size=45, max_size=70)
TRIANGLE = "".join(f"{word}{mark}" for word in ("tea", "eat", "ate") for mark in "0123456") + "no." * 10
OPTIONS = {"gap": 0, "min_count": 1, "progress": False}


@given(st.lists(st.text("ab", min_size=1, max_size=120), min_size=1, max_size=3), st.integers(2, 50), st.randoms())
def test_no_edge_crosses_two_breaks_or_leaves_its_pretoken_from_before_one(texts, longest, random):
    lattice = brute.tiny_problem(dict.fromkeys(texts, 1), 1, max_token_bytes=longest, min_count=2).lattice
    flow = np.array([random.choice([0, 0.5, 1]) for _ in range(min(lattice.edge_count, 50))])
    data = ProofData(lattice, 1, None, windows.chosen_breaks(lattice.edges, np.resize(flow, lattice.edge_count)))
    assert (np.diff(data.first_entry)[:-1] <= data.edges.length).all()
    assert (data.start[data.window] + data.edges.tail == lattice.edges.position).all()


@settings(max_examples=8)
@given(TEXTS, st.integers(2, 3), st.sampled_from(["convextok", "jolt"]))
def test_one_long_pretoken_is_proved_optimal(text, slots, formulation):
    problem = brute.tiny_problem({text: 1}, slots, max_token_bytes=2)
    result = tm.train(problem.corpus, problem.vocab_size, formulation=formulation, max_token_bytes=2, **OPTIONS)
    optimum = brute.optimum(problem, brute.RULES[formulation])
    assert result.tokens == tm.verify(result, problem.corpus).checked_bound == optimum


def test_cuts_on_windows_are_saved_checked_and_resumed(tmp_path):
    corpus = tm.Corpus.from_texts([TRIANGLE], pattern="none")
    result = tm.train(corpus, 258, max_token_bytes=2, checkpoint=tmp_path, **OPTIONS)
    result.save(tmp_path)
    (leaf,) = result.certificate.leaves
    assert len(result.certificate.breaks) and any(len(term.tokens) > 1 for term in leaf.terms)
    optimum = brute.optimum(tm.Problem(corpus, 258, max_token_bytes=2), "shortest")
    assert tm.verify(tmp_path, corpus).checked_bound == result.tokens == optimum
    again = tm.train(corpus, 258, max_token_bytes=2, resume=tmp_path, **OPTIONS)
    assert tm.verify(again, corpus).checked_bound == optimum


@pytest.mark.parametrize("how", [{}, {"cuts": ["conflict-cycles", "overlaps"]}])
def test_side_rows_and_other_families_work_on_windows(how):
    def without_no(problem):
        model = convextok(problem)
        model.rule_out = pyo.Constraint(expr=model.select["no"] + model.select["o."] <= 0)
        return model

    corpus = tm.Corpus.from_texts([TRIANGLE], pattern="none")
    result = tm.train(corpus, 258, formulation=without_no, max_token_bytes=2, method="core", **how, **OPTIONS)
    problem = tm.Problem(corpus, 258, max_token_bytes=2, forbid=["no", "o."])
    assert result.tokens == result.lower_bound == brute.optimum(problem, "shortest")


@settings(max_examples=5)
@given(TEXTS, st.sampled_from(["convextok", "jolt"]))
def test_a_presolved_core_of_windows_bounds_the_optimum(text, formulation):
    problem = brute.tiny_problem({text: 1}, 2, max_token_bytes=2)
    result = tm.solve(tm.presolve(problem, formulation), backend="highs", gap=0, progress=False)
    assert result.lower_bound <= brute.optimum(problem, brute.RULES[formulation]) <= result.tokens
    assert tm.verify(result, problem.corpus).verdict != "rejected"
