import base64
import json
import math
from pathlib import Path

import pytest
import tiktoken
import tokenizers
from brute import optimum

import tokenizer_models as tm
from tokenizer_models.corpus import PATTERNS
from tokenizer_models.tokenizer.alphabet import ALPHABET, spell

TEXT = "the cat sat on the mat, and then 1234567 cats sat there.\r\n\nÉté 日本語 it's a!b  " * 2
MERGES = [("t", "h"), ("th", "e"), ("a", "t"), ("Ġ", "the"), ("Ġ", "s"), ("z", "z")]
LEARNT = [b"th", b"the", b"at", b" the", b" s", b"zz"]
RANKS = {token: rank for rank, token in enumerate([*(bytes([b]) for b in range(256)), *LEARNT])}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}


def theirs(model=(), **parts):
    vocab = {spell(token): rank for token, rank in RANKS.items()}
    bpe = {"type": "BPE", "vocab": vocab, "merges": MERGES, **dict(model)}
    document = {"version": "1.0", "added_tokens": [], "pre_tokenizer": BYTE_LEVEL, "model": bpe, **parts}
    return tokenizers.Tokenizer.from_str(json.dumps(document))


def real_count(tokenizer, text):
    return len((tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode(text).ids)


def cutting(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, BYTE_LEVEL | {"use_regex": False}]}


def added(content, **flags):
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return [{"id": len(RANKS), "content": content, **plain, **flags}]


def test_figures_worked_by_hand():
    row = tm.evaluate(tm.Tokenizer([b"ab", b"xyz"]), "ababcd", train=["xyz"]).iloc[0]
    assert (row.tokens, row.bytes, row.bytes_per_token, row.single_byte_share) == (4, 6, 1.5, 0.5)
    assert (row.vocabulary_use, row.description_length) == (3 / 258, 6 + 8 * 7)
    assert row.renyi_efficiency == pytest.approx(math.log(0.5**2.5 + 2 * 0.25**2.5, 258) / -1.5)
    assert (row.train_tokens, row.train_bytes_per_token) == (1, 3)


def test_one_vocabulary_under_each_rule():
    tokenizer = tm.Tokenizer([b"ab", b"bcd"])
    table = tm.evaluate(tokenizer, "abcd", train="abcd ab ab", rules="all").set_index("rule")
    assert list(table.index) == ["shortest", "greedy", "split-tree"]
    assert (table.tokens["shortest"], table.tokens["greedy"]) == (2, 3)
    with pytest.raises(tm.InputError, match="train="):
        tm.evaluate(tokenizer, "abcd", rules="split-tree")


@pytest.mark.parametrize("rule", ["shortest", "greedy"])
def test_every_form_of_our_tokenizer_gives_one_count(rule, tmp_path):
    tokenizer, text = tm.Tokenizer(LEARNT, rule, "gpt2", ["<s>"]), TEXT + "<s>a"
    tokenizer.save(tmp_path / "saved")
    tokenizer.export(tmp_path / "exported")
    (book := tmp_path / "book.txt").write_bytes(text.encode())
    forms = [tokenizer, tmp_path / "saved", str(tmp_path / "exported/tokenizer.json")]
    table, expected = tm.evaluate(forms, book), len(tokenizer.encode(text, allow_specials=True))
    assert list(table.tokens) == [expected] * 3
    assert len(table.drop(columns="tokenizer").drop_duplicates()) == 1
    corpus = tm.Corpus.from_texts(text, pattern="gpt2", specials="<s>")
    assert list(tm.evaluate(forms, corpus).tokens) == [expected - 1] * 3
    assert tm.audit(forms[2], book, gap=1).tokens == expected


def test_a_corpus_cut_by_another_pattern_is_refused():
    for tokenizer in (tm.Tokenizer(LEARNT, pattern="gpt2"), theirs()):
        for measure in (tm.evaluate, tm.audit):
            with pytest.raises(tm.InputError, match="counted with the pattern 'gpt4o-bounded'"):
                measure(tokenizer, tm.Corpus.from_texts(TEXT))


def test_any_pipeline_is_evaluated_on_text_without_truncation():
    limit = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    lower = {"type": "Lowercase"}
    table = tm.evaluate({"a": theirs(normalizer=lower, truncation=limit)}, TEXT.upper())
    assert table.tokens[0] == real_count(theirs(), TEXT.lower())


def test_audit_agrees_with_brute_force():
    text = "the that then theat"
    model = {"vocab": {name: n for n, name in enumerate([*ALPHABET, "th", "zz"])}, "merges": MERGES[::5]}
    found = tm.audit(theirs(model), text)
    corpus = tm.Corpus.from_texts(text, pattern="gpt2")
    assert found.lower_bound <= optimum(tm.Problem(corpus, 258), "shortest") == found.best_tokens
    assert found.tokens == real_count(theirs(model), text) == 15
    assert found.drop[b"zz"] == 0
    changed = {b"th", b"zz"} - set(found.drop) | set(found.add)
    assert len(tm.Tokenizer(sorted(changed), pattern="gpt2").encode(text)) == found.best_tokens


def test_audit_separates_the_rule_from_the_vocabulary():
    found = tm.audit(tm.Tokenizer([b"ab", b"bcd"], "greedy", specials=["<s>"]), "abcd<s>")
    assert (found.tokens, found.due_to_rule, found.due_to_vocabulary, found.lower_bound) == (4, 1, 1, 2)
    assert "<b>" not in tm.audit(tm.Tokenizer([b"<b>"]), "abab")._repr_html_()


def test_ranks_count_as_tiktoken_does(tmp_path):
    encoding = tiktoken.Encoding("x", pat_str=PATTERNS["gpt4"], mergeable_ranks=RANKS, special_tokens={})
    path = tmp_path / "x.tiktoken"
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(t), n) for t, n in RANKS.items()))
    text = TEXT + "zzzzz athe"
    for form in (encoding, RANKS, path):
        assert tm.audit(form, text, pattern="gpt4", gap=1).tokens == len(encoding.encode(text))
    with pytest.raises(tm.InputError, match="pattern="):
        tm.audit(path, text)
    with pytest.raises(tm.InputError, match="unmatched"):
        tm.audit(path, text, pattern=r"\w+")


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({"normalizer": {"type": "NFC"}}, "NFC changes"),
        ({"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}}, "prefix space"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "no ByteLevel step"),
        ({"pre_tokenizer": cutting(r"\p{N}{1,3}+|\D")}, "does not cut"),
        ({"pre_tokenizer": cutting(r"\p{N}{1}+|\D")}, "does not cut"),
        ({"added_tokens": added("cat sat")}, "added token"),
        ({"added_tokens": added("mat", special=True, lstrip=True)}, "added token"),
        ({"model": {"dropout": 0.1}}, "dropout"),
        ({"model": {"vocab": {"a": 0}, "merges": []}}, "no token for|cannot load"),
    ],
)
def test_audit_refuses_what_the_bound_would_not_cover(parts, cause):
    with pytest.raises(tm.InputError, match=cause):
        tm.audit(theirs(**parts), TEXT + "e\u0301")


def test_audit_accepts_a_split_and_checks_a_claimed_pattern():
    tokenizer = theirs(pre_tokenizer=cutting(PATTERNS["gpt4"]), added_tokens=added("<s>", special=True))
    assert tm.audit(tokenizer, TEXT + "<s>", gap=1).tokens == real_count(tokenizer, TEXT + "<s>")
    corpus = tm.Corpus.from_texts(TEXT, pattern="gpt4")
    assert tm.audit(tokenizer, corpus, gap=1).tokens == real_count(tokenizer, TEXT)
    with pytest.raises(tm.InputError, match="does not cut"):
        tm.audit(tokenizer, TEXT, pattern="gpt2")


def test_bad_input(tmp_path):
    ours = tm.Tokenizer(LEARNT)
    (tmp_path / "bad.json").write_text("[]")
    for call, cause in [
        (lambda: tm.evaluate(ours, "book.txt"), "Path"),
        (lambda: tm.evaluate(ours, ""), "empty"),
        (lambda: tm.evaluate(theirs(), []), "empty"),
        (lambda: tm.evaluate(Path("missing"), TEXT), "no file"),
        (lambda: tm.evaluate(tmp_path / "bad.json", TEXT), "not a readable"),
        (lambda: tm.audit(ours, TEXT, min_count=2), "min_count"),
        (lambda: tm.size_sweep(tm.Corpus.from_texts(TEXT), []), "empty"),
    ]:
        with pytest.raises(tm.InputError, match=cause):
            call()


def test_size_sweep():
    corpus = tm.Corpus.from_texts(TEXT)
    table = tm.size_sweep(corpus, [258, 262], gap=0.05)
    assert list(table.vocab_size) == [258, 262]
    assert list(table.tokens) == [result.tokenizer.count(corpus) for result in table.result]
    assert (table.lower_bound <= table.tokens).all()
    assert (table.tokens <= table.bpe_tokens).all()
