import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import tiktoken
import tokenizers
from hypothesis import given, settings
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

import tokenizer_models as tm
from tokenizer_models.corpus import PATTERNS
from tokenizer_models.tokenizer import load_pretrained
from tokenizer_models.tokenizer.dialects import CL100K

from .cases import example, texts
from .test_exports import read_tiktoken

TEXT = "The cat sat on the mat;  12 cats,  345 mats. Été à 日本, it's\n\n  there  7\t8\n" * 3
TIKTOKENS_GPT2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"


def trained_by_hugging_face(digits=False, alphabet=None):
    """Its specials come first, and its bytes are in another order than ours."""
    theirs, bytes_last = tokenizers.Tokenizer(models.BPE()), pre_tokenizers.ByteLevel(add_prefix_space=False)
    theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), bytes_last]) if digits else bytes_last
    theirs.decoder = tokenizers.decoders.ByteLevel()
    alphabet = alphabet or pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=290, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    theirs.train_from_iterator([TEXT], trainer)
    theirs.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return theirs


@pytest.mark.parametrize("digits", [False, True])
def test_a_pretrained_bpe_keeps_every_id(tmp_path, digits):
    theirs = trained_by_hugging_face(digits)
    theirs.add_tokens(["sat on"])
    ours = load_pretrained(theirs)
    ours.save(tmp_path)
    assert tm.load(tmp_path) == ours == pickle.loads(pickle.dumps(ours))
    assert (ours.rule, ours.vocab_size, ours.special_ids["</s>"]) == ("merges", theirs.get_vocab_size(), 1)
    assert ours.encode("sat on") == [theirs.token_to_id("sat on")]  # an added token that is no special
    exported, as_ranks = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")), ours.with_rule("ranks")

    @settings(max_examples=25)
    @given(texts)
    def same_ids(text):
        text = text.replace("\U000323b0", "") + TEXT + "</s>"
        assert exported.encode(text).ids == theirs.encode(text).ids == [0, *ours.encode(text, True)]
        assert as_ranks.encode(text) == ours.encode(text)
        assert ours.decode(ours.encode(text)) == text

    same_ids()


def test_a_byte_that_had_no_id_gets_one_and_its_loss_is_reported():
    theirs = trained_by_hugging_face(alphabet=sorted(set(pre_tokenizers.ByteLevel.alphabet()) - {"Ą"}))
    ours = load_pretrained(theirs)
    assert ours.encode("\x04") == [theirs.get_vocab_size()]
    row = tm.evaluate(theirs, "abc\x04").iloc[0]
    assert row.lost_share == 0.25
    assert row.isna().bytes_per_token
    assert tm.evaluate(theirs, TEXT).lost_share[0] == 0
    with pytest.raises(tm.InputError, match=r"no token for the byte b'\\x04'"):
        tm.audit(theirs, "abc\x04")


def test_unknown_and_dropped_text_is_lost():
    theirs = tokenizers.Tokenizer(models.Unigram([("<unk>", 0), ("▁", -1), ("a", -1), ("b", -1)], 0))
    theirs.normalizer, theirs.pre_tokenizer = normalizers.Replace("§", ""), pre_tokenizers.Metaspace()
    theirs.add_special_tokens(["<unk>"])
    table = tm.evaluate(theirs, {"unknown": "ab日本語a", "dropped": "a§b", "whole": "ab  <unk> a"})
    assert list(table.lost_share) == [9 / 12, 2 / 4, 0]
    assert list(table.bytes_per_token.isna()) == [True, True, False]


def test_settings_are_gathered_from_every_file(tmp_path):
    trained_by_hugging_face().save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "GPT2Tokenizer", "model_max_length": 77, "eos_token": {"content": "</s>"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "config.json").write_text(json.dumps({"bos_token_id": 0}))
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    ours = load_pretrained(tmp_path)
    assert (ours.eos_id, ours.bos_token, ours.chat_template) == (1, "<s>", "{{ messages }}")
    assert json.loads(ours.files()["tokenizer_config.json"])["model_max_length"] == 77


@pytest.mark.parametrize("pattern", ["gpt4", r"\w+|\s$"])
@pytest.mark.parametrize("rule", ["shortest", "greedy", "merges", "ranks"])
def test_a_folder_that_transformers_has_rewritten(tmp_path, rule, pattern):
    from transformers import AutoTokenizer

    ours = example(rule, pattern, ["<s>"], TEXT)
    ours.save(tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    theirs.save_pretrained(tmp_path)
    assert tm.load(tmp_path) == ours
    theirs.add_special_tokens({"pad_token": "<pad>"})
    theirs.save_pretrained(tmp_path)
    assert tm.evaluate(tmp_path, TEXT + "<pad>").tokens[0] == len(ours.encode(TEXT)) + 1
    again = load_pretrained(tmp_path)
    assert (again.rule, again.pattern, again.pad_token) == (rule, ours.pattern, "<pad>")
    assert again.encode(TEXT) == ours.encode(TEXT)
    with pytest.raises(tm.InputError, match="load_pretrained"):
        tm.load(tmp_path)


@pytest.mark.parametrize("pattern", ["gpt4o-bounded", "none", r"\w+|\s$"])
def test_our_tiktoken_export_is_read_back(tmp_path, pattern):
    ours, path = example("ranks", pattern, ["<s>"], TEXT), tmp_path / "ours.tiktoken"
    ours.export(path, "tiktoken")
    forms, corpus = [read_tiktoken(path), path], tm.Corpus.from_texts([TEXT], pattern=pattern)
    for text in (TEXT, corpus):
        assert list(tm.evaluate(forms, text).tokens) == [len(ours.encode(TEXT))] * 2
    assert load_pretrained(path, pattern) == ours


def test_tiktokens_own_patterns():
    ours = example("ranks", "gpt2", text=TEXT)
    gpt2, cl100k = (
        tiktoken.Encoding("x", pat_str=pattern, mergeable_ranks=dict(ours.token_ids), special_tokens={"<s>": 300})
        for pattern in (TIKTOKENS_GPT2, CL100K)
    )
    assert tm.evaluate(gpt2, tm.Corpus.from_texts([TEXT], pattern="gpt2")).tokens[0] == len(gpt2.encode(TEXT))
    assert tm.evaluate(cl100k, TEXT).tokens[0] == len(cl100k.encode(TEXT))
    with pytest.raises(tm.InputError, match="gpt4 lacks it"):
        tm.evaluate(cl100k, tm.Corpus.from_texts([TEXT], pattern="gpt4"))
    loaded = load_pretrained(gpt2)
    assert (loaded.pattern, loaded.vocab_size, loaded.unused_ids) == (PATTERNS["gpt2"], 301, 300 - ours.vocab_size)
    exported = tokenizers.Tokenizer.from_buffer(loaded.files()["tokenizer.json"])
    assert exported.encode(TEXT + "<s>").ids == gpt2.encode(TEXT + "<s>", allowed_special="all")


@pytest.mark.skipif(not os.environ.get("TOKENIZERS_1X_PYTHON"), reason="TOKENIZERS_1X_PYTHON is not set")
def test_a_compiled_tokenizer_of_version_1(tmp_path):
    where = [os.environ["TOKENIZERS_1X_PYTHON"], "-c", "import tokenizers; print(tokenizers.__path__[0])"]
    (tmp_path / "tokenizers").symlink_to(subprocess.check_output(where, text=True).strip())
    theirs = trained_by_hugging_face(digits=True)
    script = """if True:
        import sys; sys.path.insert(0, sys.argv[1])
        import tokenizers, tokenizer_models as tm
        compiled, text = tokenizers.Tokenizer.from_str(sys.argv[2]).compile(), sys.argv[3]
        print(tm.evaluate(compiled, text).tokens[0], tm.load_pretrained(compiled).files()["tokenizer.json"].decode())
    """
    command = [sys.executable, "-X", "utf8", "-c", script, tmp_path, theirs.to_str(), TEXT]
    tokens, file = subprocess.check_output(command, cwd=Path(__file__).parents[2]).decode().split(" ", 1)
    assert int(tokens) == len(theirs.encode(TEXT, add_special_tokens=False))
    assert tokenizers.Tokenizer.from_str(file).encode(TEXT).ids == theirs.encode(TEXT).ids


def test_what_we_cannot_follow_is_refused():
    with pytest.raises(tm.InputError, match="counted with the pattern 'gpt4'"):
        load_pretrained(trained_by_hugging_face(), "gpt4")
    theirs = trained_by_hugging_face()
    theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split("a", "isolated"), theirs.pre_tokenizer])
    with pytest.raises(tm.InputError, match="Split then ByteLevel"):
        load_pretrained(theirs)
    with pytest.raises(tm.InputError, match="does not cut"):
        load_pretrained(theirs, "gpt2")
    with pytest.raises(tm.InputError, match="no ByteLevel step"):
        load_pretrained(tokenizers.Tokenizer(models.WordLevel({"a": 0}, "a")))
