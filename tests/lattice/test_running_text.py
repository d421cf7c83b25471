"""Tokens that cross words, from the candidates to a checked result."""

from collections import Counter
from itertools import accumulate, combinations
from pydoc_data.topics import topics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models import memory
from tokenizer_models.corpus import DEFAULT_PATTERN, PATTERNS
from tokenizer_models.corpus.patterns import split
from tokenizer_models.threads import Stopped

TEXT = " ".join(topics["specialnames"].split())[:6000]


def short_texts(longest):
    return st.lists(st.text("aab  .1é", min_size=2, max_size=longest), min_size=1, max_size=3)


def candidates(problem):
    """By the definition, without the lattice."""
    tally = Counter()
    for pretoken, count in problem.corpus.to_dict().items():
        words = split(pretoken.decode(), PATTERNS[DEFAULT_PATTERN])
        ends = [0, *accumulate(len(word.encode()) for word in words)]
        for tail, head in combinations(range(len(pretoken) + 1), 2):
            crossed = sum(tail < end < head for end in ends)
            if problem.max_words is None or not crossed or (crossed < problem.max_words and {tail, head} <= {*ends}):
                tally[pretoken[tail:head]] += count
    frequent = (token for token, times in tally.items() if times >= problem.min_count)
    return sorted(token for token in frequent if 2 <= len(token) <= problem.max_token_bytes)


@given(short_texts(30), st.integers(1, 3), st.sampled_from([1, 2, 3, None]), st.sampled_from([4, 32]))
def test_candidates_are_parts_of_a_word_or_whole_words_and_have_an_edge_wherever_they_occur(texts, least, words, size):
    corpus = tm.Corpus.from_texts(texts + texts[:1], pattern="superwords")
    problem = tm.Problem(corpus, 300, min_count=least, max_words=words, max_token_bytes=size)
    lattice, edges, expected = problem.lattice, problem.lattice.edges, candidates(problem)
    assert sorted(lattice.tokens) == expected
    assert list(zip(edges.pretoken, edges.tail, edges.head, lattice.spell(edges.token), strict=True)) == [
        (w, tail, head, pretoken[tail:head])
        for w, pretoken in enumerate(corpus.pretokens)
        for tail, head in combinations(range(len(pretoken) + 1), 2)
        if pretoken[tail:head] in expected
    ]
    assert lattice.edge_count == len(edges.token)
    some = np.arange(lattice.candidates) % 3 == 0
    assert all(map(np.array_equal, lattice.edges_of(some), edges.keeping(some[edges.token])))


@settings(max_examples=20)
@given(short_texts(9), st.sampled_from([2, None]), st.sampled_from(["convextok", "jolt"]))
def test_bound_and_count_enclose_the_optimum_by_brute_force(texts, words, formulation):
    corpus, options = tm.Corpus.from_texts(texts, pattern="superwords"), {"max_words": words, "max_token_bytes": 5}
    result = tm.train(corpus, 258, formulation=formulation, min_count=1, gap=0, **options)
    problem = tm.Problem(corpus, 258, **options)
    pairs = [(), *combinations([*candidates(problem), b"zz", b"zzz"], 2)]
    optimum = min(problem.tokenizer(tokens, result.scope.rule).count(corpus) for tokens in pairs)
    assert result.lower_bound == optimum == result.tokens
    assert tm.verify(result, corpus).ok


@pytest.mark.parametrize(("formulation", "pattern"), [("convextok", "superwords"), ("jolt", "none")])
def test_a_document_trains_verifies_and_beats_bpe(formulation, pattern):
    corpus = tm.Corpus.from_texts(TEXT, pattern=pattern)
    result = tm.train(corpus, 400, formulation=formulation, gap=0.06, force=["of the b"], forbid=[" the"])
    assert result.status == "gap_reached" and result.tokens < result.bpe_tokens
    assert (result.scope.max_token_bytes, result.scope.max_words) == (32, 4 if pattern == "superwords" else None)
    assert b"of the b" in result.tokenizer.tokens and b" the" not in result.tokenizer.tokens
    assert sum(b" " in token.strip() for token in result.tokenizer.tokens) > 5
    assert tm.verify(result, corpus).ok


def test_a_run_of_one_byte_which_no_node_divides_has_the_right_bound():
    result = tm.train(tm.Corpus.from_texts("a" * 20_000, pattern="none"), 260, gap=0.01)
    assert result.lower_bound == 20_000 // 32 <= result.tokens < result.bpe_tokens


def test_building_the_lattice_can_be_stopped():
    with pytest.raises(Stopped):
        tm.Problem(tm.Corpus.from_texts(TEXT, pattern="none"), 400).build_lattice(lambda: True)


def test_text_too_large_for_memory_is_refused_before_any_work_with_the_way_out(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    monkeypatch.delattr("tokenizer_models.heuristics.bpe._start")
    corpus = tm.Corpus.from_texts(TEXT * 400, pattern="none")
    with pytest.raises(tm.InputError, match=r"GB.*--sample-bytes"):
        tm.train(corpus, 400)


def test_a_list_of_edges_that_cannot_fit_is_refused(monkeypatch):
    lattice = tm.Problem(tm.Corpus.from_texts(TEXT, pattern="none"), 400, min_count=3).lattice
    monkeypatch.setattr(memory, "available_memory", lambda: 1000)
    with pytest.raises(tm.InputError, match=f"list of {lattice.edge_count:,} edges"):
        _ = lattice.edges


def test_slots_for_all_that_a_shortest_path_needs_give_its_count():
    corpus, limits = tm.Corpus.from_texts([topics["types"]], pattern="none"), {"min_count": 3, "max_token_bytes": 12}
    every = tm.Tokenizer(tm.Problem(corpus, 256, **limits).lattice.tokens, "shortest", None)
    ids = every.encode(topics["types"])
    size = 256 + sum(len(every.id_to_bytes(number)) > 1 for number in set(ids)) + 500
    result = tm.train(corpus, size, gap=0, time_limit=20, **limits)
    assert (result.status, result.tokens) == ("optimal", len(ids))
