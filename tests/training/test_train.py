import os
import signal
import subprocess
import sys
from pathlib import Path

import brute
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.methods.branch_cut_price import decomposition, leaf_solver
from tokenizer_models.methods.branch_cut_price.solver import CoreSolver
from tokenizer_models.proof.storage import certificate_to_bytes

CORPORA = Path(__file__).parents[3] / "shared" / "corpora"
FAST = ["convextok", "jolt", "toast"]


def train_on(problem, **options):
    names = ("min_count", "max_token_bytes", "min_ngram_count", "force", "forbid")
    return tm.train(problem.corpus, problem.vocab_size, **{name: getattr(problem, name) for name in names}, **options)


def words(*pretokens):
    return tm.Corpus.from_counts(dict.fromkeys(pretokens, 1))


@settings(max_examples=150)
@given(brute.tiny_problems(slots=3), st.sampled_from(FAST))
def test_gap_zero_finds_and_certifies_the_brute_force_optimum(problem, formulation):
    result = train_on(problem, formulation=formulation, gap=0)
    assert result.status == "optimal"
    assert result.tokens == result.tokenizer.count(problem.corpus)
    assert result.tokens == brute.optimum(problem, brute.RULES[formulation])
    assert tm.verify(result, problem.corpus).checked_bound == result.tokens


@settings(max_examples=20)
@given(brute.tiny_counts("abcd", 4, 12), st.integers(2, 3), st.sampled_from(["convextok", "jolt"]))
def test_branching_alone_proves_the_optimum(counts, slots, formulation):
    problem = brute.tiny_problem(counts | {"abc": 3, "bca": 3, "cab": 3}, slots, max_token_bytes=2)
    result = train_on(problem, formulation=formulation, gap=0, cuts=[])
    optimum = brute.optimum(problem, brute.RULES[formulation])
    assert result.tokens == tm.verify(result, problem.corpus).checked_bound == optimum


TRIANGLES = words("abc", "bca", "cab", "xyz", "yzx", "zxy")


def test_branching_leaves_a_tree_that_verifies(tmp_path, monkeypatch):
    monkeypatch.setattr(decomposition, "_LARGEST_PART", 0)
    result = tm.train(TRIANGLES, 259, max_token_bytes=2, gap=0, cuts=[])
    result.save(tmp_path)
    assert len(result.certificate.leaves) > 1
    assert tm.verify(tmp_path, TRIANGLES).checked_bound == 13


@pytest.mark.parametrize("method", ["auto", "core"])
@pytest.mark.parametrize("backend", ["highs", "scip", "pdlp"])
def test_every_backend_proves_on_the_core(backend, method):
    result = tm.train(TRIANGLES, 259, max_token_bytes=2, gap=0, backend=backend, method=method)
    assert (result.status, result.tokens, result.proof) == ("optimal", 13, "certificate")
    assert result.backend == backend


def test_the_small_case_where_bpe_loses():
    corpus = words("abc", "abd", "abe", "bc", "bd", "be")
    assert (tm.train(corpus, 259).tokens, tm.train(corpus, 259, formulation="bpe").tokens) == (9, 10)


def test_minbpes_textbook_case():
    result = tm.train(tm.Corpus.from_texts(["aaabdaaabac"], pattern="none"), 259, formulation="bpe")
    assert result.tokenizer.encode("aaabdaaabac") == [258, 100, 258, 97, 99]
    assert (result.status, result.lower_bound, result.gap) == ("heuristic", None, None)


@pytest.mark.parametrize("formulation", [*FAST, "bpe"])
class TestFaultsOfOtherTrainers:
    def test_counts_beyond_32_bits(self, formulation):
        result = tm.train(tm.Corpus.from_counts({"aa": 3_000_000_000, "xy": 1}), 257, formulation=formulation)
        assert (result.tokenizer.tokens, result.tokens) == ((b"aa",), 3_000_000_002)

    def test_more_slots_than_are_useful(self, formulation):
        corpus = tm.Corpus.from_texts(["ab ab"])
        result = tm.train(corpus, 1000, formulation=formulation)
        assert (result.tokens, result.tokenizer.vocab_size) == (2, 258)
        assert "258 is the useful maximum" in " ".join(result.notes)
        assert tm.train(corpus, 1000, formulation=formulation, pad=True).tokenizer.vocab_size == 1000

    def test_no_slots_or_no_candidates(self, formulation):
        assert tm.train(words("abc", "bc"), 256, formulation=formulation).tokens == 5
        assert tm.train(words("a", "b"), 300, formulation=formulation).tokens == 2

    def test_a_special_costs_no_slot(self, formulation):
        corpus = tm.Corpus.from_texts(["a<|endoftext|>" * 9], specials=["<|endoftext|>"])
        tokenizer = tm.train(corpus, 300, formulation=formulation).tokenizer
        assert (tokenizer.tokens, tokenizer.special_ids) == ((), {"<|endoftext|>": 256})

    @pytest.mark.parametrize("longest", [1, 4, 8])
    def test_the_longest_token(self, formulation, longest):
        corpus = tm.Corpus.from_counts({"abcdefghi"[:size]: 20 - size for size in range(1, 10)})
        tokenizer = tm.train(corpus, 300, formulation=formulation, max_token_bytes=longest).tokenizer
        assert max(map(len, tokenizer.vocabulary)) == longest

    @pytest.mark.parametrize("text", ["a" * 100_000, " " * 1_000_000], ids=["letters", "spaces"])
    def test_long_runs(self, formulation, text):
        tokenizer = tm.train(tm.Corpus.from_texts([text]), 300, formulation=formulation).tokenizer
        assert tokenizer.decode(ids := tokenizer.encode(text)) == text
        assert len(ids) < len(text) / 10


def test_files_do_not_depend_on_order_hash_seed_or_threads(tmp_path):
    script = (
        "import sys, tokenizer_models as tm; from pydoc_data.topics import topics; n = int(sys.argv[2]);"
        "corpus = tm.Corpus.from_texts(sorted(topics.values())[:: 2 * n - 3]);"
        "tm.train(corpus, 330, top=300, gap=0, threads=n).save(sys.argv[1])"
    )
    for n in "12":
        subprocess.run(
            [sys.executable, "-c", script, tmp_path / n, n], check=True, env=os.environ | {"PYTHONHASHSEED": n}
        )
    for name in ("vocabulary.json", "tokenizer.json", "certificate.npz"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


@pytest.mark.parametrize("formulation", FAST)
def test_extending_keeps_ids_and_bounds_the_constrained_problem(prose, formulation):
    old = tm.train(prose.top(500), 556, formulation=formulation, gap=0.01).tokenizer
    result = tm.train(prose, 606, formulation=formulation, extend=old, force=["日本語"], gap=0.01)
    assert result.tokenizer.vocabulary[: old.vocab_size] == old.vocabulary
    assert "日本語".encode() in result.tokenizer.tokens
    assert result.tokens < old.count(prose)
    assert result.gap <= 0.01
    assert tm.verify(result, prose)


@pytest.mark.parametrize(("formulation", "rule"), [("convextok", "shortest"), ("jolt", "greedy")])
def test_a_run_cut_short_at_any_stage_is_valid_and_no_worse_than_bpe(prose, formulation, rule):
    bpe = tm.train(prose, 400, formulation="bpe").tokenizer.with_rule(rule).count(prose)
    for stage in ("bpe", "sweep", "search", "pricing", "core", "cuts"):
        seen = []

        def interrupt(step, stage=stage, seen=seen):
            if step.stage == stage and not seen:
                seen.append(signal.raise_signal(signal.SIGINT))

        result = tm.train(prose, 400, formulation=formulation, gap=0, progress=interrupt)
        assert result.status == "interrupted"
        assert result.lower_bound <= result.tokens <= bpe
        assert tm.verify(result, prose)


def test_no_time_at_all_still_gives_a_tokenizer_and_a_bound(prose):
    result = tm.train(prose, 400, time_limit=0)
    assert result.status == "time_limit"
    assert tm.verify(result, prose).checked_bound >= result.lower_bound


def test_resuming_keeps_incumbent_bound_and_cuts(prose, tmp_path):
    stages = set()

    def interrupt(step):
        stages.add(step.stage)
        if step.stage == "pricing" and "cuts" in stages:
            signal.raise_signal(signal.SIGINT)

    first = tm.train(prose, 400, formulation="jolt", gap=0, checkpoint=tmp_path, progress=interrupt)
    again = tm.train(prose, 400, formulation="jolt", gap=0, resume=tmp_path, time_limit=0)
    assert first.status == "interrupted"
    assert (again.tokens, again.lower_bound) == (first.tokens, first.lower_bound)
    assert again.certificate.leaves[0].terms == first.certificate.leaves[0].terms != ()
    last = tm.train(prose, 400, formulation="jolt", gap=0.0001, resume=tmp_path)
    assert "sweep" not in set(last.history.stage)
    assert tm.verify(last, prose).checked_bound >= last.lower_bound >= first.lower_bound
    with pytest.raises(tm.InputError, match="another problem"):
        tm.train(prose, 401, formulation="jolt", resume=tmp_path)


def test_a_named_rounding_is_reported_as_it_is(prose):
    whole, searched = tm.train(prose, 400, rounding="int"), tm.train(prose, 400)
    assert whole.tokenizer.vocab_size < 400
    assert whole.tokens > searched.tokens
    assert "search" not in set(whole.history.stage)


def test_a_run_that_the_sweep_settles_calls_no_backend(prose):
    result = tm.train(prose, 400, gap=0.05)
    assert result.backend is None
    assert result.summary()["backend"] == "none was called"
    assert result.history.lower_bound.is_monotonic_increasing


def test_sizes_share_a_lattice_and_each_is_certified(prose):
    results = tm.train_sizes(prose, [300, 500, 400], gap=0.01, force=iter([b"zq"]))
    assert all(b"zq" in result.tokenizer.tokens for result in results)
    assert [result.tokenizer.vocab_size for result in results] == [300, 500, 400]
    assert results[0].slot_price > results[2].slot_price > results[1].slot_price
    assert all(result.gap <= 0.01 and tm.verify(result, prose) for result in results)


@pytest.mark.parametrize(
    "options",
    [{"formulation": "x"}, {"method": "x"}, {"backend": "x"}, {"cuts": ["x"]}, {"gap": -1}, {"seed": -1}, {"top": 0}],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises((tm.InputError, tm.BackendError), match=next(iter(options))[:3]):
        tm.train(words("ab"), 257, **options)


@pytest.mark.skipif(not CORPORA.exists(), reason="needs the reference corpora")
@pytest.mark.parametrize(
    ("book", "size", "optimum"), [("pg37431", 510, 86_367), ("pg37431", 1022, 65_221), ("pg1342", 4094, 174_215)]
)
def test_known_optima_of_toast(book, size, optimum):
    corpus = tm.Corpus.from_files(CORPORA / f"{book}.txt", pattern="nanochat")
    result = tm.train(corpus, size, formulation="toast", min_count=1, min_ngram_count=1, gap=0)
    assert (result.status, result.tokens) == ("optimal", optimum)


def test_a_run_cut_short_between_separating_and_solving(prose, monkeypatch):
    separate = CoreSolver.separate

    def then_interrupt(*arguments):
        found = separate(*arguments)
        signal.raise_signal(signal.SIGINT)
        return found

    monkeypatch.setattr(CoreSolver, "separate", then_interrupt)
    result = tm.train(prose, 400, formulation="jolt", gap=0, backend="pdlp")
    assert result.status == "interrupted"
    assert tm.verify(result, prose)


def test_a_gap_that_the_lp_misses_by_a_rounding_error():
    corpus = TRIANGLES + tm.Corpus.from_counts({"q": 88})  # 101 tokens, and the LP gives 100
    result = tm.train(corpus, 259, max_token_bytes=2, gap=0.01)
    assert result.tokens == 101
    assert result.gap <= 0.01


def test_extending_a_padded_tokenizer_keeps_within_the_size():
    corpus = words("abc", "abd", "xyz")
    padded = tm.train(corpus, 257).tokenizer.padded(1024)
    assert tm.train(corpus, 258, extend=padded).tokenizer.vocab_size == 258


def test_resuming_is_refused_where_it_would_be_ignored(tmp_path):
    with pytest.raises(tm.InputError, match="resume needs"):
        tm.train(words("ab"), 257, formulation="bpe", resume=tmp_path)


@pytest.mark.parametrize("largest_part", [0, 0.5])
def test_leaves_in_threads_give_the_same_certificate(largest_part, monkeypatch):
    monkeypatch.setattr(decomposition, "_LARGEST_PART", largest_part)
    corpus = words(*(text[k:] + text[:k] for text in ("abc", "def", "ghi", "jkl") for k in range(3)))
    alone, helped = (tm.train(corpus, 262, threads=n, max_token_bytes=2, gap=0, cuts=[]) for n in (1, 3))
    assert len(helped.certificate.leaves[0].parts if largest_part else helped.certificate.leaves) > 2
    assert certificate_to_bytes(helped.certificate) == certificate_to_bytes(alone.certificate)
    assert tm.verify(helped, corpus).checked_bound == helped.tokens == 26


def test_branching_stops_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(leaf_solver, "ROWS_OF_GRACE", 0)
    monkeypatch.setattr(leaf_solver, "available_memory", lambda: 0)
    result = tm.train(TRIANGLES, 259, max_token_bytes=2, gap=0, cuts=[])
    assert (result.status, tm.verify(result, TRIANGLES).checked_bound) == ("stalled", 12)
    assert "lack of memory" in result.notes[0]
