import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tokenizer_models.corpus import Corpus
from tokenizer_models.errors import InputError


def test_order_and_arrays():
    corpus = Corpus.from_counts({"b": 1, "é": np.int32(5), b"a": 1, "ab": 2, b"ab": 1})
    assert corpus.pretokens == ("é".encode(), b"ab", b"a", b"b")
    assert corpus.counts.tolist() == [5, 3, 1, 1]
    assert corpus.counts.dtype == np.int64
    assert corpus.packed.text.tobytes() == "éabab".encode()
    assert corpus.packed.starts.tolist() == [0, 2, 4, 5, 6]
    assert corpus.total_bytes == 18
    with pytest.raises(dataclasses.FrozenInstanceError):
        corpus.pattern = None


def test_top_remembers_the_whole_through_pickling():
    corpus = Corpus.from_counts({"a": 6, "c": 2, "b": 2})
    top = pickle.loads(pickle.dumps(corpus.top(2).top(1)))
    assert (top.pretokens, top.coverage, top.whole) == ((b"a",), 0.6, corpus)
    assert corpus.top(2).pretokens == (b"a", b"b")
    assert corpus.top(9).whole is corpus
    with pytest.raises(InputError, match="whole number"):
        corpus.top(0)


def test_adding_is_counting_together_in_any_order():
    one, other = Corpus.from_texts("ab ab"), Corpus.from_texts(["cd ab"])
    assert one + other == sum([other, one]) == Corpus.from_texts(iter(["cd ab", "ab ab"]))
    assert (one + other).fingerprint == (other + one).fingerprint
    with pytest.raises(InputError, match="different patterns"):
        one + Corpus.from_texts("a", pattern="gpt2")
    with pytest.raises(InputError, match="different specials"):
        one + Corpus.from_texts("a", specials="<s>")


def test_fingerprint_sees_boundaries_and_counts():
    variants = [{"a": 1, "bc": 1}, {"ab": 1, "c": 1}, {"a": 2, "bc": 1}]
    assert len({Corpus.from_counts(counts).fingerprint for counts in variants}) == 3


@pytest.mark.parametrize("texts", ["", [], [""], iter(()), "<s><s>"])
def test_empty_corpus(texts):
    with pytest.raises(InputError, match="corpus is empty"):
        Corpus.from_texts(texts, specials=["<s>"])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([b"a"], "not bytes"),
        (b"a", "not bytes"),
        ([None], "NoneType"),
        (Path("a"), "from_files"),
        ("a\ud800", "surrogate"),
    ],
)
def test_bad_texts(texts, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_texts(texts)


@pytest.mark.parametrize("count", [0, -1, 1.5, 2.0, "3", True, None])
def test_bad_counts(count):
    with pytest.raises(InputError, match="not a positive integer"):
        Corpus.from_counts({"a": 1, "b": count})


def test_size_limit():
    assert Corpus.from_counts({"ab": 2**52}).total_bytes == 2**53
    for count in (2**52 + 1, 10**30):
        with pytest.raises(InputError, match=r"2\*\*53"):
            Corpus.from_counts({"ab": count})


def test_specials_are_cut_out():
    special = "<|endoftext|>"
    assert Corpus.from_texts(f"a{special}" * 9, specials=special).to_dict() == {b"a": 9}
    corpus = Corpus.from_counts({f"a{special}b c": 2, special: 1, "a": 1}, specials=[special, special])
    assert corpus.to_dict() == {b"a": 3, b"b": 2, b" c": 2}
    assert corpus.specials == (special,)
    with pytest.raises(InputError, match="non-empty"):
        Corpus.from_texts("a", specials=[""])


def test_no_pattern_keeps_documents_whole():
    corpus = Corpus.from_texts(["a b\n" * 100_000, "c", "c"], pattern="none")
    assert (corpus.pretokens, corpus.pattern) == ((b"c", b"a b\n" * 100_000), None)


@pytest.mark.parametrize("character", ["a", " "])
def test_long_runs_are_bounded_by_the_default_pattern(character):
    corpus = Corpus.from_texts(character * 1_000_000)
    assert corpus.total_bytes == 1_000_000
    assert max(map(len, corpus.pretokens)) <= 32


def test_summaries_escape_the_text():
    corpus = Corpus.from_counts({"<script>\x1b": 1}, pattern="<i>", specials="<u>")
    assert "&lt;script&gt;" in corpus._repr_html_()
    assert not any(raw in corpus._repr_html_() for raw in ("<script>", "<i>", "<u>", "\x1b"))
    assert "1 distinct pretokens" in repr(corpus)


def test_small_input_imports_nothing_heavy():
    script = (
        "import sys; from tokenizer_models.corpus import Corpus; Corpus.from_texts('a b');"
        "print({'numba', 'pandas', 'pyarrow', 'dask', 'loky', 'pooch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
