import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models.corpus import PATTERNS, Corpus
from tokenizer_models.errors import InputError

CORPUS = Corpus.from_counts(
    {"counts": 3, "pattern": 2, 'é\n"\\': 2**40, b"\\\xff\xc3": 1}, pattern=r"\S+|\s", specials=["<a b>"]
)


@pytest.mark.parametrize("name", ["counts.json", "counts.json.gz"])
def test_round_trip_with_identical_bytes(tmp_path, name):
    CORPUS.save(tmp_path / name)
    loaded = Corpus.from_counts(tmp_path / name)
    assert loaded == CORPUS
    loaded.save(tmp_path / f"again-{name}")
    assert (tmp_path / name).read_bytes() == (tmp_path / f"again-{name}").read_bytes()


def test_plain_object_takes_any_pattern(tmp_path):
    path = tmp_path / "plain.json"
    path.write_text(json.dumps({"counts": 2, "format_version": 1}), encoding="utf-8-sig")
    assert Corpus.from_counts(str(path)).to_dict() == {b"counts": 2, b"format_version": 1}
    assert Corpus.from_counts(path).pattern == PATTERNS["gpt4o-bounded"]
    assert Corpus.from_counts(path, pattern="gpt2").pattern == PATTERNS["gpt2"]


def test_recorded_pattern_is_binding_and_specials_add_up(tmp_path):
    path = tmp_path / "counts.json"
    Corpus.from_texts("a END<s>", pattern="gpt2", specials="<s>").save(path)
    corpus = Corpus.from_counts(path, pattern="gpt2", specials=["END", "<s>"])
    assert (corpus.specials, corpus.pretokens) == (("<s>", "END"), (b" ", b"a"))
    for other in ("gpt4", "none"):
        with pytest.raises(InputError, match=f"counted with the pattern 'gpt2', not '{other}'"):
            Corpus.from_counts(path, pattern=other)


def test_saving_where_no_file_can_be(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        CORPUS.save(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a counts file"),
        ("[1]", "one JSON object"),
        ("[" * 100_000, "not a counts file"),
        ("{}", "corpus is empty"),
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        ('{"a": NaN}', "positive integer"),
        ('{"\\ud800": 1}', "lone surrogate"),
        ('{"format_version": 2, "counts": {"a": 1}}', "format version 2"),
        ('{"format_version": 1, "specials": [], "counts": {"a": 1}}', "damaged"),
        ('{"format_version": 1, "pattern": null, "specials": [[]], "counts": {"a": 1}}', "special token"),
    ],
    ids=range(10),
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(InputError, match=message):
        Corpus.from_counts(tmp_path / "bad.json")


@pytest.mark.parametrize("name", ["counts.json", "counts.json.gz"])
def test_damage_gives_a_valid_corpus_or_an_input_error(tmp_path, name):
    path = tmp_path / name
    CORPUS.save(path)
    data = path.read_bytes()
    patches = st.binary(max_size=3) | st.sampled_from([b"{}", b"[]", b"null", b'"', b"-", b"1e9", b"(", b"\\"])

    @settings(max_examples=300)
    @given(st.integers(0, len(data)), st.integers(0, 4) | st.just(len(data)), patches)
    def check(at, removed, patch):
        path.write_bytes(damaged := data[:at] + patch + data[at + removed :])
        try:
            corpus = Corpus.from_counts(path)
        except InputError:
            return
        assert corpus.counts.min() > 0
        assert all(corpus.pretokens)
        if name.endswith(".gz"):
            assert gzip.decompress(damaged) == gzip.decompress(data)

    check()
