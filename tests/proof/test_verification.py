import json
from dataclasses import replace

import numpy as np
import pytest
from brute import run_of
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models import Corpus, InputError, Problem, Tokenizer
from tokenizer_models.proof import storage
from tokenizer_models.proof.certificate import Certificate, Cycle, Leaf, Term
from tokenizer_models.proof.verification import verify
from tokenizer_models.training import reporting

COUNTS = {"ab": 3, "cd": 2, "ef": 1}
CORPUS = Corpus.from_counts(COUNTS, pattern="gpt2")


def result_of(corpus=CORPUS, rule="shortest", tokens=(b"ab",), **options):
    """Each pretoken pays for two bytes, and the one slot refunds the most frequent."""
    run = run_of(Problem(corpus, 257, **options), rule, gap=0)
    run.offer(tokens, "test")
    run.incumbent.certify(Certificate(2 * int(corpus.counts.sum()) - 3, True, (Leaf(1, corpus.counts.repeat(2)),)))
    return reporting.result_of(run)


@pytest.fixture
def folder(tmp_path):
    result_of().save(tmp_path)
    return tmp_path


def edit(folder, scope=(), **figures):
    document = json.loads((folder / "result.json").read_text())
    document["scope"].update(scope)
    (folder / "result.json").write_text(json.dumps(document | figures))


@pytest.mark.parametrize("rule", ["shortest", "greedy", "split-tree"])
def test_a_true_claim_passes_in_memory_and_on_disk(rule, tmp_path):
    result = result_of(rule=rule)
    result.save(tmp_path)
    found = verify(result, CORPUS)
    assert found and found == verify(tmp_path, CORPUS)
    assert (found.tokens, found.checked_bound, found.claimed_bound, found.rests_on) == (9, 9, 9, "certificate")
    assert "optimal" in found.message and "elsewhere" not in found.message


def test_top_is_applied_and_the_rest_of_the_corpus_still_matters():
    result = result_of(CORPUS.top(2))
    assert "top 2 pretokens (83.33%" in verify(result, CORPUS).message
    assert verify(result, CORPUS.top(2))
    assert not verify(result, Corpus.from_counts(COUNTS | {"gh": 1}, pattern="gpt2"))


@pytest.mark.parametrize(("counts", "pattern"), [(COUNTS | {"ef": 2}, "gpt2"), (COUNTS, "gpt4")])
def test_another_corpus_is_rejected(folder, counts, pattern):
    found = verify(folder, Corpus.from_counts(counts, pattern=pattern))
    assert not found and "corpus" in found.message


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"tokens": 8}, "count is 9"),
        ({"lower_bound": 10}, "above the count"),
        ({"lower_bound": 8}, "status is optimal"),
        ({"lower_bound": 8, "status": "stalled"}, "gap is 12.5"),
        ({"status": "perfect"}, "not the status"),
        ({"certified_bound": 10}, "proves a bound of 9"),
        ({"vocab_size": 300}, "vocab_size"),
        ({"objective": 1.0}, "no model of the user's"),
        ({"objective_bound": 1.0}, "no model of the user's"),
        ({"proof": "trust"}, "not a kind of proof"),
        ({"lower_bound": None, "gap": None, "status": "stalled"}, "no bound"),
        ({"scope": {"min_count": 0}}, "not positive"),
        ({"scope": {"min_ngram_count": 1}}, "min_ngram_count"),
        ({"scope": {"unused_ids": 1}}, "unused"),
        ({"scope": {"within": [b"cd".hex()]}}, "within"),
        ({"scope": {"objective": "worst"}}, "mixture"),
        ({"scope": {"weights": [["a", "1"]]}}, "mixture"),
        ({"scope": {"vocab_size": 258}}, "proves a bound of 7"),
        ({"scope": {"vocab_size": 256}}, "257 ids"),
        ({"scope": {"rule": "greedy"}}, "another rule"),
        ({"scope": {"specials": ["<s>"]}}, "special"),
        ({"scope": {"forced": [b"cd".hex()]}}, "forced"),
        ({"scope": {"forbidden": [b"ab".hex()]}}, "forbidden"),
        ({"scope": {"min_count": 4}}, "rarer"),
        ({"scope": {"max_token_bytes": 1}}, "longer"),
        ({"scope": {"pretokens": 2}}, "corpus"),
    ],
)
def test_false_figures_are_rejected(folder, changes, reason):
    edit(folder, **changes)
    found = verify(folder, CORPUS)
    assert found.verdict == "rejected" and reason in found.message and "Checked" not in found.message


def test_another_vocabulary_is_rejected(folder):
    Tokenizer([b"cd"], pattern="gpt2").save(folder)
    assert "count is 10" in verify(folder, CORPUS).message


def test_another_tokenizer_json_is_rejected(folder):
    (folder / "tokenizer.json").write_bytes(Tokenizer([b"cd"], pattern="gpt2").files()["tokenizer.json"])
    found = verify(folder, CORPUS)
    assert not found and "tokenizer.json" in found.message


def test_changed_or_missing_multipliers_are_rejected(folder):
    weaker = Certificate(9, True, (Leaf(1, np.array([3, 3, 2, 2, 0, 0])),))
    (folder / "certificate.npz").write_bytes(storage.certificate_to_bytes(weaker))
    assert "proves a bound of 8, not 9" in verify(folder, CORPUS).message
    (folder / "certificate.npz").unlink()
    assert "no certificate" in verify(folder, CORPUS).message


@pytest.mark.parametrize("proof", ["branch-and-bound", "duals"])
def test_an_uncertified_step_is_incomplete_and_is_named(tmp_path, proof):
    result_of(tokens=[b"cd"]).save(tmp_path)
    edit(tmp_path, lower_bound=10, gap=0, status="optimal")
    assert not verify(tmp_path, CORPUS)
    edit(tmp_path, proof=proof)
    found = verify(tmp_path, CORPUS)
    assert not found and found.verdict == "incomplete"
    assert (found.checked_bound, found.claimed_bound, found.rests_on) == (9, 10, proof)
    assert "fewer than 9 tokens" in found.message and "is optimal" not in found.message
    assert "Not checked: the claimed bound of 10, and so the last step to optimal" in found.message
    (tmp_path / "certificate.npz").unlink()
    edit(tmp_path, certified_bound=None)
    found = verify(tmp_path, CORPUS)
    assert found.verdict == "incomplete" and found.checked_bound is None and "fewer than" not in found.message


def test_bpe_has_only_a_count():
    tokenizer = Tokenizer([b"ab"], "merges", "gpt2", merges=[(97, 98)])
    base = result_of()
    unbounded = dict.fromkeys(["lower_bound", "gap", "proof", "certificate"])
    result = replace(
        base, tokenizer=tokenizer, status="heuristic", scope=replace(base.scope, rule="merges"), **unbounded
    )
    assert "claims no bound" in verify(result, CORPUS).message
    assert not verify(replace(result, status="optimal"), CORPUS)
    edited = replace(result, status="optimal", lower_bound=9, gap=0.0, proof="branch-and-bound")
    assert verify(edited, CORPUS).verdict == "rejected"
    assert verify(replace(edited, proof="certificate", certificate=base.certificate), CORPUS).checked_bound == 9


def test_a_users_constraints_or_objective_leave_it_incomplete(folder):
    edit(folder, {"user_constraints": True})
    found = verify(folder, CORPUS)
    assert (found.verdict, found.checked_bound) == ("incomplete", 9) and "Not checked: the user's" in found.message
    edit(folder, objective=1.5, objective_bound=1.5, lower_bound=None, proof="branch-and-bound")
    assert verify(folder, CORPUS).verdict == "incomplete"
    edit(folder, lower_bound=10)
    assert verify(folder, CORPUS).verdict == "rejected"


def test_a_table_from_elsewhere_is_named():
    other = Problem(Corpus.from_counts({"abab": 5}, pattern="gpt2"), 256).tokenizer([], "split-tree")
    found = verify(result_of(rule="split-tree", extend=other), CORPUS)
    assert found and "came from elsewhere" in found.message


def test_a_scope_too_large_for_memory_is_refused(folder, monkeypatch):
    monkeypatch.setattr("tokenizer_models.proof.trie.memory_limit", lambda: 300)
    with pytest.raises(InputError, match="over 3 substrings"):
        verify(folder, CORPUS)


def test_wrong_arguments(folder):
    for result, corpus in [(folder, "book.txt"), (7, CORPUS), (folder / "absent", CORPUS)]:
        with pytest.raises(InputError):
            verify(result, corpus)


RICH = Certificate(
    -5,
    False,
    tuple(
        Leaf(
            2**40,
            np.array([2**40, -1, 0, 0, 7, 7] * x, np.int64),
            np.array([[0, 0, 2, 2**62, 0], [1, 0, 2, 1, 0]]),
            (Term(0, (b"ab", b"\xff\0") * 3, 2**64 - 1, 3), Term(-1, (b"cd",), 1, x)),
            (Cycle((b"ab", b"cd", b"ef"), (False, True, False), 2),),
            ((b"ab", x),),
        )
        for x in (False, True)
    ),
)


def plain(certificate):
    leaves = [vars(leaf) | {"steps": leaf.steps.tolist(), "edges": leaf.edges.tolist()} for leaf in certificate.leaves]
    return certificate.bound, certificate.reduced, leaves


def test_claims_survive_saving(tmp_path):
    result = result_of()
    scope = replace(result.scope, specials=("<é>",), forced=(b"\xff\0",))
    replace(result, scope=scope, certificate=RICH).save(tmp_path)
    (figures, read), certificate = storage.read_figures(tmp_path), storage.read_certificate(tmp_path)
    assert (figures["tokens"], read, plain(certificate)) == (9, scope, plain(RICH))
    assert storage.certificate_to_bytes(certificate) == (tmp_path / "certificate.npz").read_bytes()
    assert np.load(tmp_path / "certificate.npz")["header"].tolist() == [2, -5, 0]
    replace(result, certificate=None).save(tmp_path)
    assert storage.read_certificate(tmp_path) is None


def test_another_version_is_named(folder):
    edit(folder, version=2)
    with pytest.raises(InputError, match="version is 2"):
        storage.read_figures(folder)


def assert_nothing_false_passes(folder):
    try:
        found = verify(folder, CORPUS)
    except InputError as error:
        assert "result.json" in str(error)
    else:
        assert not found or (found.tokens == 9 and (found.checked_bound or 0) <= 9)


@pytest.mark.parametrize("name", ["result.json", "certificate.npz"])
def test_damaged_bytes(folder, name):
    content, random = (folder / name).read_bytes(), np.random.default_rng(0)
    for at in random.integers(len(content), size=100):
        for damaged in (content[:at], content[:at] + random.bytes(1) + content[at + 1 :]):
            (folder / name).write_bytes(damaged)
            assert_nothing_false_passes(folder)


def test_edited_figures(folder):
    document = json.loads((folder / "result.json").read_text())
    for value in (None, True, -1, 0, 10**400, 0.5, float("nan"), "x", [], [1], ["zz"], {}):
        scopes = [{"scope": document["scope"] | {key: value}} for key in document["scope"]]
        for change in [{key: value} for key in document] + scopes:
            (folder / "result.json").write_text(json.dumps(document | change))
            assert_nothing_false_passes(folder)


def test_edited_arrays(folder):
    edit(folder, lower_bound=None, certified_bound=None, gap=None, status="stalled")
    arrays = storage.arrays_from_bytes(storage.certificate_to_bytes(replace(RICH, bound=-(2**62))), "")

    @settings(max_examples=200)
    @given(
        st.sampled_from(sorted(arrays)), st.integers(0, 9), st.integers(-2, 9) | st.just(2**63 - 1), st.integers(0, 6)
    )
    def check(key, at, value, damage):
        array = arrays[key].copy()
        if array.size:
            array.flat[at % array.size] = np.array(value).astype(array.dtype)
        options = [array, array, array[1:], array.T, array.astype(float), np.array(value)]
        edited = {name: old for name, old in arrays.items() if name != key}
        edited |= {key: options[damage]} if damage < len(options) else {}
        (folder / "certificate.npz").write_bytes(storage.arrays_to_bytes(edited))
        assert_nothing_false_passes(folder)

    check()
