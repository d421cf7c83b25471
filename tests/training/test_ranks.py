"""The formulations for BPE's rules, and extending or shrinking a tokenizer."""

import json
import random
from itertools import permutations

import brute
import pytest
import tiktoken
import tokenizers
from hypothesis import given, settings
from tokenizers import models, pre_tokenizers, processors, trainers

import tokenizer_models as tm

FINNISH = "vaka vanha Väinämöinen sanan virkkoi noin nimesi, itse tuon sanoiksi virkki 12 kertaa. " * 3
ENGLISH = "The assignment statement binds names to values, and modifies attributes of mutable objects."


@pytest.fixture(scope="module")
def words(prose):
    return tm.Corpus.from_counts(prose.top(300).to_dict())


@pytest.fixture(scope="module")
def pretrained():
    theirs = tokenizers.Tokenizer(models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    theirs.decoder, alphabet = tokenizers.decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    theirs.train_from_iterator([ENGLISH], trainer)
    theirs.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return theirs


def exported(result):
    return tokenizers.Tokenizer.from_buffer(result.tokenizer.files()["tokenizer.json"])


@pytest.mark.parametrize("formulation", ["ranks", "merges"])
def test_it_beats_bpe_with_a_checked_bound(words, formulation, tmp_path):
    result = tm.train(words, 400, formulation=formulation, progress=False)
    assert result.lower_bound <= result.tokens < result.bpe_tokens
    assert (result.status, result.tokenizer.vocab_size, result.tokenizer.rule) == ("stalled", 400, formulation)
    result.save(tmp_path)
    assert tm.verify(tmp_path, words)
    again = tm.train(words, 400, formulation=formulation, threads=1, progress=False)
    assert again.tokenizer.files() == result.tokenizer.files()
    resumed = tm.train(words, 400, formulation=formulation, resume=tmp_path, progress=False)
    assert resumed.tokens <= result.tokens


@settings(max_examples=25)
@given(brute.tiny_problems(slots=2))
def test_the_bound_holds_for_every_vocabulary_in_every_order(problem):
    options = {name: getattr(problem, name) for name in ("min_count", "max_token_bytes", "force", "forbid")}
    result = tm.train(problem.corpus, problem.vocab_size, formulation="ranks", progress=False, **options)
    orders = (order for tokens in brute.vocabularies(problem) for order in permutations(tokens))
    best = min(problem.tokenizer(order, "ranks").count(problem.corpus) for order in orders)
    assert result.lower_bound <= best
    assert tm.verify(result, problem.corpus)
    assert set(problem.forced) <= set(result.tokenizer.tokens)


def test_a_word_needs_no_slots_for_its_parts(tmp_path):
    result = tm.train(tm.Corpus.from_counts({"abcd": 9, "xy": 4}), 258, formulation="ranks", progress=False)
    assert (result.status, result.tokens, set(result.tokenizer.tokens)) == ("optimal", 13, {b"abcd", b"xy"})
    theirs = tiktoken.Encoding("x", pat_str=".+", mergeable_ranks=dict(result.tokenizer.token_ids), special_tokens={})
    assert theirs.encode("abcd") == result.tokenizer.encode("abcd")


def test_long_pretokens_are_annealed_in_windows():
    corpus = tm.Corpus.from_texts([FINNISH * 2 + ENGLISH * 4], pattern="superwords")
    result = tm.train(corpus, 290, formulation="ranks", progress=False)
    assert result.lower_bound <= result.tokens <= result.bpe_tokens
    assert tm.verify(result, corpus)
    assert exported(result).encode(FINNISH).ids == result.tokenizer.encode(FINNISH)


@pytest.mark.parametrize("option", [{"backend": "highs"}, {"method": "direct"}, {"cuts": "pairs"}, {"rounding": "det"}])
def test_what_needs_a_model_is_refused(words, option):
    with pytest.raises(tm.InputError, match=f"ranks has no Pyomo model, so it takes no {next(iter(option))}"):
        tm.train(words, 300, formulation="ranks", **option)


@pytest.mark.parametrize("formulation", [None, "merges", "bpe", "convextok", "jolt"])
def test_extending_keeps_every_id(pretrained, formulation, tmp_path):
    corpus, size = tm.Corpus.from_texts([FINNISH], pattern="gpt2"), pretrained.get_vocab_size()
    result = tm.train(corpus, size + 13, extend=pretrained, formulation=formulation, pad_token="<pad>", progress=False)
    ours, theirs = result.tokenizer, exported(result)
    assert pretrained.get_vocab().items() <= theirs.get_vocab().items()
    assert (ours.vocab_size, ours.special_ids) == (size + 13, {"<s>": 0, "<pad>": size + 12})
    assert theirs.encode(FINNISH).ids == [0, *ours.encode(FINNISH)]
    assert result.tokens <= result.bpe_tokens < len(pretrained.encode(FINNISH))
    if ours.inference.merges_pairs:
        for word in ENGLISH.split():
            ids = theirs.encode(word).ids
            assert len(ids) <= len(pretrained.encode(word))
            assert max(ids) >= size or ids == pretrained.encode(word).ids
    result.save(tmp_path)
    assert tm.verify(tmp_path, corpus).verdict == "verified"
    spellings = json.loads((tmp_path / "new_tokens.json").read_text())
    assert list(map(int, spellings)) == list(range(size, size + 13))
    for number, old_ids in result.new_tokens.items():
        assert max(old_ids) < size
        assert ours.decode_bytes(old_ids) == ours.id_to_bytes(number)


@pytest.mark.parametrize("formulation", ["convextok", "jolt", "toast", "bpe", "ranks"])
def test_the_rule_stays(words, formulation):
    old = tm.train(words, 280, formulation=formulation, gap=0.05, progress=False).tokenizer
    longer = tm.train(words, 290, extend=old, gap=0.05, progress=False)
    shorter = tm.train(words, 270, within=old, gap=0.05, progress=False)
    assert longer.tokenizer.rule == shorter.tokenizer.rule == old.rule
    assert longer.tokenizer.vocabulary[:280] == old.vocabulary
    assert set(shorter.tokenizer.tokens) < set(old.tokens)
    assert longer.tokens < old.count(words) < shorter.tokens
    assert tm.verify(longer, words)
    assert tm.verify(shorter, words)


def test_a_token_that_the_merges_never_make_keeps_their_rule(pretrained):
    document = json.loads(pretrained.to_str())
    document["model"]["vocab"]["vanha"] = 300
    theirs = tokenizers.Tokenizer.from_str(json.dumps(document))
    result = tm.train(tm.Corpus.from_texts([ENGLISH + " zzz" * 9], pattern="gpt2"), 303, extend=theirs, progress=False)
    assert result.tokenizer.rule == "merges"
    assert exported(result).encode("vanha").ids == theirs.encode("vanha").ids


def test_shrinking_maps_the_ids_and_the_template(pretrained, tmp_path):
    corpus = tm.Corpus.from_texts([ENGLISH], pattern="gpt2")
    result = tm.train(corpus, 270, within=pretrained, progress=False)
    old, new = tm.load_pretrained(pretrained), result.tokenizer
    assert sorted(result.id_map.values()) == list(range(270))
    assert all(old.vocabulary[was] == new.vocabulary[now] for was, now in result.id_map.items())
    assert exported(result).encode(ENGLISH).ids == [result.id_map[0], *new.encode(ENGLISH)]
    result.save(tmp_path)
    assert json.loads((tmp_path / "id_map.json").read_text())["0"] == new.special_ids["<s>"]
    with pytest.raises(tm.InputError, match="none of those to choose within"):
        tm.train(corpus, 270, within=pretrained, force="zz")
    with pytest.raises(tm.InputError, match="not both"):
        tm.train(corpus, 400, within=pretrained, extend=pretrained)


@settings(max_examples=25)
@given(brute.tiny_problems(slots=2))
def test_the_bound_within_other_tokens_against_brute_force(problem):
    corpus = problem.corpus
    other = tm.Tokenizer(tm.Problem(corpus, 256).lattice.tokens[::2], pattern=corpus.pattern)
    result = tm.train(corpus, problem.vocab_size, within=other, gap=0, progress=False)
    subsets = (tokens for slots in range(problem.slots + 1) for tokens in permutations(other.tokens, slots))
    assert result.lower_bound == result.tokens == min(tm.Tokenizer(tokens).count(corpus) for tokens in subsets)
    assert tm.verify(result, corpus)


@pytest.mark.parametrize("formulation", ["convextok", "ranks", "bpe"])
def test_a_role_takes_one_id_of_the_budget(words, formulation):
    roles = {"eos_token": "</s>", "pad_token": "</s>", "bos_token": "<s>", "chat_template": "{{ messages }}"}
    ours = tm.train(words, 270, formulation=formulation, gap=0.05, progress=False, **roles).tokenizer
    assert (ours.vocab_size, ours.special_ids) == (270, {"</s>": 268, "<s>": 269})
    assert roles.items() <= json.loads(ours.files()["tokenizer_config.json"]).items()
    with pytest.raises(tm.InputError, match="eos_token must be a non-empty string"):
        tm.train(words, 270, eos_token=2)


def test_the_ranks_do_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr("tokenizer_models.heuristics.ranks.annealer._WORK_FOR_THREADS", 0)
    monkeypatch.setattr("tokenizer_models.heuristics.ranks.annealer._ROUNDS", 30)
    letters = random.Random(0).choices("กขคงจ ", weights=[9, 7, 5, 3, 2, 1], k=3000)
    corpus = tm.Corpus.from_texts(["".join(letters)])
    one, two = (tm.train(corpus, 300, formulation="ranks", threads=threads) for threads in (1, 2))
    assert one.tokenizer.tokens == two.tokenizer.tokens
    assert one.tokens < one.bpe_tokens
