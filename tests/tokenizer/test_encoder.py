"""The encoder's paths (a line, a long text, a batch) all give the rule's ids for the pattern's pretokens."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models.corpus import pack
from tokenizer_models.corpus.classes import Classes, classes_of
from tokenizer_models.corpus.patterns import pattern_text, split, split_specials
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import RULES, Tokenizer, decoder, encoder, load, memo
from tokenizer_models.tokenizer.alphabet import ALPHABET
from tokenizer_models.tokenizer.byte_regex import byte_pattern
from tokenizer_models.tokenizer.exported_classes import exported_classes
from tokenizer_models.tokenizer.uncompiled import encode_if_small

from .cases import ALL_PATTERNS, FRAGMENTS, example, merge, texts, tokenizers, trained_merges


def plainly(tokenizer, text, matched=()):
    ids = []
    for place, part in enumerate(split_specials(text, matched)):
        pretokens = pack([pretoken.encode() for pretoken in split(part, tokenizer.pattern)])
        ids += [tokenizer.special_ids[part]] if place % 2 else tokenizer.segment(pretokens)[0].tolist()
    return ids


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("pattern", ["gpt4o-bounded", "none", r"\b\w+"])
def test_every_way_to_encode_agrees(rule, pattern, monkeypatch):
    monkeypatch.setattr(encoder, "_BATCH_BYTES", 300)
    monkeypatch.setattr(memo, "MOST_BYTES", 2000)
    tokenizer, draw = example(rule, pattern, ["END", "<é>"]), random.Random(0)
    texts = ["".join(draw.choices(FRAGMENTS, k=draw.choice([0, 0, 1, 9, 60]))) for _ in range(40)]
    texts += ["END", "", "ENDEND", "".join(draw.choices(FRAGMENTS, k=3000)), " a" * 20_000, ""]
    for matched in (), ("END", "<é>"):
        expected = [plainly(tokenizer, text, matched) for text in texts]
        ids, starts = tokenizer.encode_to_numpy(iter(texts), bool(matched))
        assert [part.tolist() for part in np.split(ids, starts[1:])] == expected
        assert tokenizer.encode_batch(map(str.encode, texts), bool(matched)) == expected
        assert [tokenizer.encode(text, bool(matched)) for text in texts] == expected
        assert tokenizer.decode_batch(expected) == texts
        assert tokenizer.decode(ids) == "".join(texts)


@settings(max_examples=40)
@given(tokenizers(list(RULES)), texts, st.binary(max_size=4), st.booleans())
def test_python_alone_gives_the_same_ids(case, text, stray, allow_specials):
    tokenizer, training = case
    data = text.encode() + stray + training.encode()
    ids = encode_if_small(tokenizer, data, allow_specials)
    assert ids == tokenizer.encode(data, allow_specials) or (ids is None and tokenizer.ngrams is not None)


@pytest.mark.parametrize("most", [3000, memo.MOST_PRETOKENS])
def test_lines_of_new_pretokens_outgrow_the_memory(most, monkeypatch):
    monkeypatch.setattr(memo, "MOST_PRETOKENS", most)
    tokenizer, draw = example("shortest", "gpt2", []), random.Random(0)
    for turn in range(60):
        line = "".join(draw.choices("abcdefghijklmnop    ", k=5000 if turn % 20 == 9 else 4096))
        assert tokenizer.encode(line) == plainly(tokenizer, line)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_decoding_with_and_without_the_kernel(is_loaded, monkeypatch):
    monkeypatch.setattr(decoder, "is_numba_loaded", lambda: is_loaded)
    tokenizer = Tokenizer(["é".encode() * 40])
    for count in (0, 1, 5, 6, 128, 129):
        assert tokenizer.decode([256] * count + [255]) == "é" * 40 * count + "\ufffd"
    with pytest.raises(InputError, match="id 257 is"):
        tokenizer.decode([97, 257])
    with pytest.raises(UnicodeDecodeError):
        tokenizer.decode([255], errors="strict")


def test_no_texts_give_empty_arrays():
    ids, starts = Tokenizer([]).encode_to_numpy([])
    assert (ids.dtype, ids.shape, starts.shape) == (np.uint32, (0,), (0,))
    with pytest.raises(InputError, match=r"not a dict.*\.values"):
        Tokenizer([]).encode_to_numpy({"name": "text"})


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(["ab", "aaab", "a" * 2000 + "b"]))
def test_merges_in_windows_are_those_of_the_whole_pretoken(seed, letters):
    draw = random.Random(seed)
    data = "".join(draw.choices(letters, k=5000)).encode()
    tokens, merges = trained_merges(data[:2500], 12)
    ids = list(data)
    for number, pair in enumerate(merges, 256):
        ids = merge(ids, pair, number)
    if len(set(tokens)) == len(tokens):
        assert Tokenizer(tokens, "merges", None, merges=merges).encode(data) == ids


def test_merges_that_reach_back_across_windows():
    """Each pair outranks the one before it, so the last letter decides how all the others pair up."""
    letters = bytes(byte for low in range(40) for high in range(40, 80) for byte in (low, high))[:2400]
    pairs = list(dict.fromkeys(reversed([letters[at : at + 2] for at in range(len(letters) - 1)])))
    tokenizer = Tokenizer(pairs, "merges", None, merges=pairs)
    for data in letters, letters[:-1]:
        ids = list(data)
        for number, pair in enumerate(pairs, 256):
            ids = merge(ids, tuple(pair), number) if pair in data else ids
        assert tokenizer.encode(data) == ids


@pytest.mark.parametrize("length", [1, 5, 300])
@pytest.mark.parametrize(
    ("wrong", "message"), [(-1, "id -1 is"), (257, "id 257 is"), (2**40, "out of"), (1.0, "whole")]
)
def test_a_bad_id_is_named_among_few_or_many(length, wrong, message):
    tokenizer, ids = Tokenizer([b"ab" * 40]), [256] * (length - 1) + [wrong]
    assert tokenizer.decode(ids[:-1]) == "ab" * 40 * (length - 1)
    for given_ids in ids, np.array(ids), iter(ids):
        with pytest.raises(InputError, match=message):
            tokenizer.decode(given_ids)


def without(classes, character):
    """As an older Unicode would have them: the letter is in no class of letters, and so in every other."""
    flipped = {ord(character), ord(character) + 1}
    return Classes.from_json({name: sorted({*edges} ^ flipped) for name, edges in classes.to_json().items()})


def test_saved_ids_do_not_depend_on_the_installed_unicode(tmp_path):
    library = pytest.importorskip("tokenizers")
    pattern = r"\p{L}+|\P{L}+"
    older = without(classes_of(pattern), "é")
    Tokenizer(["aé".encode()], pattern=pattern, classes=older).save(tmp_path)
    assert Tokenizer(["aé".encode()], pattern=pattern).encode("aé") == [256]
    assert load(tmp_path).encode("aé") == [*"aé".encode()]
    assert library.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("aé").ids == [*"aé".encode()]
    assert load(tmp_path).files()["tokenizer.json"] == (tmp_path / "tokenizer.json").read_bytes()


@pytest.mark.parametrize("pattern", [pattern_text(name) for name in ALL_PATTERNS if name not in ("none", "superwords")])
def test_classes_are_read_back_from_a_tokenizer_json(pattern):
    classes, alphabet = without(classes_of(pattern), "\U000323b0"), ALPHABET.replace("a", "Ѐ").replace(".", "Ё")
    steps = [{"pattern": {"Regex": old}, "content": new} for old, new in (("a", "Ѐ"), (r"\.", "Ё"))]
    document = {
        "normalizer": {"normalizers": [{"type": "ByteLevel"}, *steps]},
        "pre_tokenizer": {"pattern": {"Regex": byte_pattern(pattern, alphabet, classes)}},
    }
    assert exported_classes(pattern, json.dumps(document)).to_json() == classes.to_json()
