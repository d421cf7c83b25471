import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models.corpus.chunks import count_by_chunks
from tokenizer_models.corpus.patterns import PATTERNS, pattern_text, split, split_specials
from tokenizer_models.errors import InputError

WHITE_SPACE = regex.findall(r"\s", "".join(map(chr, range(0x3001))))
PIECES = [*"asAS1'.,/_-\0\x1c\x7fé日ǅ\u0301ſ😀  \n\r", "'ll", "'RE", "word", " Word", "a" * 15, "B" * 16, " " * 15]
texts = st.lists(st.sampled_from(PIECES) | st.sampled_from(PIECES + WHITE_SPACE), max_size=40).map("".join)


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
@settings(max_examples=150)
@given(st.lists(texts, max_size=3))
def test_fast_paths_agree_with_the_plain_regex(pattern, documents):
    expected = {}
    for text in documents:
        pretokens = regex.findall(pattern, text)
        assert "".join(pretokens) == text
        assert split(text, pattern) == pretokens
        for pretoken in map(str.encode, pretokens):
            expected[pretoken] = expected.get(pretoken, 0) + 1
    assert count_by_chunks(documents, pattern) == expected


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_chunks_at_every_ascii_pair_every_space_and_the_length_limit(pattern):
    characters = [*map(chr, range(128)), *WHITE_SPACE]
    documents = [f"{a}{b}{after}" for a in characters for b in characters for after in ("", "s")]
    documents += [f"{space}  a" for space in WHITE_SPACE]
    documents += [f"{lead}{'a' * n}." for n in range(29, 36) for lead in ("", " ", "A", " A", "AA")]
    expected = {}
    for text in documents:
        for pretoken in map(str.encode, regex.findall(pattern, text)):
            expected[pretoken] = expected.get(pretoken, 0) + 1
    assert count_by_chunks(documents, pattern) == expected


def test_more_distinct_chunks_than_the_hash_table_holds():
    words = [" " + str(n).translate(str.maketrans("0123456789", "abcdefghij")) for n in range(300_000)]
    assert count_by_chunks(["".join(words)] * 2, PATTERNS["gpt2"]) == {word.encode(): 2 for word in words}


def test_named_patterns_leave_no_character_unmatched():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x20000), 0xE0001, 0x10FFFF]))
    assert all("".join(split(text, pattern)) == text for pattern in PATTERNS.values())


@pytest.mark.parametrize(
    ("pattern", "pretokens"),
    [
        (r"\w+", ["ab", ", ", "c", "!"]),
        (r"(a)(b)|(c)", ["ab", ", ", "c", "!"]),
        (r"\w*", ["ab", ",", " ", "c", "!"]),
        (r"(?=c)", ["ab, ", "c!"]),
        (r"\w+|\W+|", ["ab", ", ", "c", "!"]),
        (r"z", ["ab, c!"]),
        (None, ["ab, c!"]),
    ],
)
def test_unmatched_text_groups_and_empty_matches(pattern, pretokens):
    assert split("ab, c!", pattern) == pretokens
    assert split("", pattern) == []


def test_the_leftmost_special_wins_and_then_the_longest():
    assert split_specials("x<a><a>>b.", ("<a>", "<a>>", ">b", ".")) == ["x", "<a>", "", "<a>>", "b", ".", ""]


def test_names_and_regexes():
    assert pattern_text("none") is pattern_text(None) is None
    assert pattern_text("gpt2") == pattern_text(PATTERNS["gpt2"]) == PATTERNS["gpt2"]
    assert pattern_text(r"\w+") == r"\w+"


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("gpt-4o", "did you mean 'gpt4o'"),
        ("None", "did you mean 'none'"),
        ("", "unknown pattern"),
        ("(a", "not a valid regex"),
        (r"(?r)\w", "backwards"),
        (3, "not int"),
    ],
)
def test_bad_patterns(pattern, message):
    with pytest.raises(InputError, match=message):
        pattern_text(pattern)
