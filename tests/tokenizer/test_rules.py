from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models.corpus import PATTERNS, Corpus, pack
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import RULES, NgramTable, Tokenizer

from .cases import example, merge, ngram_counts, trained_merges, tree_cut, words

vocabularies = st.lists(st.text("ab", min_size=2, max_size=4).map(str.encode), unique=True)
word_counts = st.dictionaries(words, st.integers(1, 4), min_size=1, max_size=5)


def segmentations(word, tokens):
    if not word:
        yield []
    for cut in range(1, len(word) + 1):
        if cut == 1 or word[:cut] in tokens:
            yield from ([word[:cut], *rest] for rest in segmentations(word[cut:], tokens))


@settings(max_examples=200)
@given(vocabularies, words)
def test_shortest_and_greedy_against_all_segmentations(tokens, word):
    options = list(segmentations(word, tokens))
    fewest = min(options, key=lambda pieces: (len(pieces), [-len(piece) for piece in reversed(pieces)]))
    assert Tokenizer(tokens, "shortest", None).pieces(word) == fewest
    assert Tokenizer(tokens, "greedy", None).pieces(word) == max(options, key=lambda p: list(map(len, p)))


@settings(max_examples=200)
@given(st.text("abc", max_size=60), st.text("abc", max_size=40))
def test_merges_apply_in_rank_order(training, text):
    tokens, merges = trained_merges(training.encode(), 12)
    ids = list(text.encode())
    for rank, pair in enumerate(merges):
        ids = merge(ids, pair, 256 + rank)
    assert Tokenizer(tokens, "merges", None, merges=merges).encode(text) == ids


@settings(max_examples=200)
@given(word_counts, st.integers(1, 9), vocabularies, st.lists(st.text("aabbc", max_size=14).map(str.encode)))
def test_split_trees_follow_the_rule(counts, least, tokens, unseen):
    table = ngram_counts(counts, least)

    def spans(word, tail, stop_at):
        if len(word) == 1 or word in stop_at:
            return [], [word]
        cut = tree_cut(word, table)
        left, right = spans(word[:cut], tail, stop_at), spans(word[cut:], tail + cut, stop_at)
        return [(tail, tail + len(word)), *left[0], *right[0]], left[1] + right[1]

    ngrams = NgramTable.from_corpus(Corpus.from_counts(counts, pattern="none"), least)
    tokenizer = Tokenizer(tokens, "split-tree", None, ngrams=ngrams)
    pretokens = [*counts, *unseen]
    first_edge, tail, head = ngrams.tree_edges(pack(pretokens))
    for word, (low, high) in zip(pretokens, pairwise(first_edge), strict=True):
        edges = list(zip(tail[low:high], head[low:high], strict=True))
        assert edges == (sorted(spans(word, 0, ())[0]) if word else [])
        assert tokenizer.pieces(word) == (spans(word, 0, tokens)[1] if word else [])


def test_the_table_is_from_the_whole_corpus_and_its_threshold_grows():
    corpus = Corpus.from_counts({"ab": 5, "cd": 2, "ef": 1})
    assert NgramTable.from_corpus(corpus.top(1)) == NgramTable.from_corpus(corpus, 2)
    assert len(NgramTable.from_corpus(corpus)) == 6
    assert NgramTable.from_corpus(Corpus.from_counts({"ab": 10**8})).min_count == 22


def test_the_table_refuses_a_huge_pretoken():
    with pytest.raises(InputError, match=r"100,000 bytes.*limit"):
        NgramTable.from_corpus(Corpus.from_texts(["a" * 100_000], pattern="none"))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("pattern", [*PATTERNS, "none"])
def test_long_runs_round_trip(rule, pattern):
    tokenizer = example(rule, pattern)
    for text in ("a" * 100_000, "A" * 100_000, " " * 1_000_000, "ab é,1" * 15_000):
        assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("rule", ["shortest", "greedy"])
def test_long_tokens_on_a_long_run(rule):
    tokens = [b"a" * 2**power for power in range(1, 19)] + [b"a" * 300_000 + b"b"]
    assert Tokenizer(tokens, rule, None).lengths([b"a" * (2**19 + 5)]).tolist() == [4]
    assert Tokenizer(tokens[-1:], rule, None).lengths([b"a" * 10**6]).tolist() == [10**6]


@pytest.mark.parametrize("rule", RULES)
def test_count_usage_and_lengths_agree_with_encode(rule):
    text = Path(__file__).read_text()
    tokenizer, corpus = example(rule, text=text[:2000], most=60), Corpus.from_texts([text])
    ids = tokenizer.encode(text)
    assert tokenizer.count(corpus) == len(ids)
    assert tokenizer.usage(corpus).tolist() == [ids.count(number) for number in range(tokenizer.vocab_size)]
    assert tokenizer.lengths([b"", b"\xff\xfe"]).tolist() == [0, 2]


def test_counts_past_32_bits_are_exact():
    corpus = Corpus.from_counts({"aa": 3 * 10**9, "xy": 1})
    assert Tokenizer([b"aa"]).count(corpus) == 3 * 10**9 + 2
    assert int(Tokenizer([b"aa"]).usage(corpus)[256]) == 3 * 10**9
