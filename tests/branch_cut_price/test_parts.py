"""Independent parts of the core, each with its own tree."""

from itertools import permutations

import brute
import numpy as np
import pytest
from any_duals import RULES, WITH_ROOM_FOR_BREAKS, checkers_bound, random_duals
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.methods.branch_cut_price import decomposition
from tokenizer_models.methods.branch_cut_price.components import Components
from tokenizer_models.methods.branch_cut_price.node import Node

OPTIONS = {"gap": 0, "min_count": 1, "max_token_bytes": 2, "cuts": [], "progress": False}


def triangles(count):
    """Odd cycles on separate letters, beside words that set the price of a slot at 15."""
    cycles = ["".join(chr(65 + 3 * k + j) for j in range(3)) for k in range(count)]
    words = {(cycle * 2)[j : j + 3]: 20 for cycle in cycles for j in range(3)}
    return tm.Corpus.from_counts(words | {a + b: 15 for a, b in permutations("abcd", 2)}, pattern=None)


@pytest.mark.parametrize("formulation", ["convextok", "jolt"])
def test_trees_add_instead_of_multiplying(formulation, tmp_path):
    corpus = triangles(6)
    result = tm.train(corpus, 256 + 18, formulation=formulation, checkpoint=tmp_path, **OPTIONS)
    result.save(tmp_path)
    (leaf,) = result.certificate.leaves
    assert [len(part.leaves) for part in leaf.parts] == [2] * 6
    optimum = 6 * 3 * 20 * 2 + 12 * 15 * 2 - 6 * 15  # two tokens for each cycle, and six words
    assert tm.verify(tmp_path, corpus).checked_bound == result.tokens == optimum
    again = tm.train(corpus, 256 + 18, formulation=formulation, resume=tmp_path, **OPTIONS)
    assert tm.verify(again, corpus).checked_bound == optimum


@given(brute.tiny_problems(WITH_ROOM_FOR_BREAKS), RULES, st.integers(0, 2**32), st.integers(0, 5))
def test_the_slacks_add_up_to_a_vocabularys_distance_from_the_bound(problem, rule, seed, price):
    duals = random_duals(problem, rule, seed)
    lattice, scale = duals.data.lattice, duals.data.scale
    selected = lattice.forced | (np.random.default_rng(seed).random(lattice.candidates) < 0.4)
    slack = np.concatenate(Components(duals, price * scale).slack(selected))
    gain = duals.load / scale - price
    paths = (duals.cheapest.sum() + np.minimum(duals.charge, 0).sum() - duals.refund[0]) / scale
    bound = paths - np.where(lattice.forced, gain, np.maximum(gain, 0)).sum()
    tokens = tm.Tokenizer(lattice.spell(np.flatnonzero(selected)), rule, None).count(problem.corpus)
    assert slack.min() > -1e-6 and slack.sum() == pytest.approx(tokens + price * selected.sum() - bound)


@settings(max_examples=25)
@given(brute.tiny_problems(brute.tiny_counts("abcdef", 7, 5)), RULES, st.integers(0, 2**32))
def test_parts_of_any_duals_bound_the_optimum_as_the_checker_finds(problem, rule, seed):
    duals, random = random_duals(problem, rule, seed), np.random.default_rng(seed)
    lattice = duals.data.lattice
    whole = decomposition.Decomposition(Node(duals, duals.price(1.0), random.choice([0, 0.5], lattice.candidates)), 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decomposition, "_LARGEST_PART", 1)
        whole.regroup(lattice.forced)
    for part in whole.parts:
        (leaf,) = part.tree.branches
        leaf.offer(leaf.node.priced(lambda: False).duals)
    checked = checkers_bound(problem, rule, whole.certificate())
    assert whole.bound <= checked <= brute.optimum(problem, rule)
    assert rule == "greedy" or whole.bound == checked
