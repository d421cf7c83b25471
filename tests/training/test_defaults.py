"""What a run does when nothing is asked of it, and that nothing which is asked is ignored."""

import random
import signal
import time
from pathlib import Path

import pytest

import solvers
import tokenizer_models as tm
from tokenizer_models.formulations.registry import formulation_of
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.filling import FILLING
from tokenizer_models.methods.options import Options
from tokenizer_models.training import preparing

CORPORA = Path(__file__).parents[3] / "shared" / "corpora"
TRIANGLES = tm.Corpus.from_counts(dict.fromkeys(["abc", "bca", "cab", "xyz", "yzx", "zxy"], 10))


def dna(seed, lines):
    draw = random.Random(seed)
    return tm.Corpus.from_texts(["".join(draw.choices("ACGT", k=30)) for _ in range(lines)])


def test_the_default_does_not_memorise_random_dna():
    text, heldout = dna(0, 150), dna(1, 100)
    ours, memorised = (tm.train(text, 600, gap=0.15, **floor) for floor in ({}, {"min_count": 1}))
    bpe = tm.train(text, 600, formulation="bpe")
    assert ours.tokenizer.count(heldout) < bpe.tokenizer.count(heldout) < memorised.tokenizer.count(heldout)
    assert memorised.rare_tokens == len(memorised.tokenizer.tokens) == 150
    assert ours.summary()["min_count"] == str(ours.scope.min_count) != "1"
    assert tm.Problem(text, 400).min_count == 1


@pytest.mark.parametrize(("count", "floor"), [(1, 1), (2, 2), (3, 3), (7, 3), (101, 50)])
def test_the_floor_follows_bpes_last_merge(count, floor):
    assert tm.train(tm.Corpus.from_counts({"ab": 500, "cd": count, "ef": 1}), 258).scope.min_count == floor


def test_bpes_tokens_stay_candidates_under_a_floor_of_three():
    text = dna(0, 100)
    ours, bpe = tm.train(text, 256 + 256, gap=0.3), tm.train(text, 256 + 256, formulation="bpe")
    assert ours.scope.min_count == 3 and set(bpe.tokenizer.tokens) > set(ours.scope.exempt) != set()
    assert ours.tokens <= bpe.tokens and tm.verify(ours, text)


def test_slots_that_the_text_cannot_use_keep_bpes_tokens():
    text, heldout = dna(0, 40), dna(1, 40)
    ours, bpe = (tm.train(text, 2000, formulation=name) for name in ("convextok", "bpe"))
    assert (ours.status, ours.tokens) == ("optimal", 40) and tm.verify(ours, text)
    assert ours.tokenizer.count(heldout) <= bpe.tokenizer.count(heldout)


def test_a_corpus_too_small_for_the_size_gets_a_note():
    corpus = tm.Corpus.from_counts({"ab": 5, "cde": 1})
    assert "too small" in " ".join(tm.train(corpus, 258).notes)
    assert not tm.train(corpus, 257).notes


def test_a_token_that_is_never_used_gives_up_its_slot():
    result = tm.train(tm.Corpus.from_counts({"abcd": 100, "xy": 60, "zw": 1}), 259, gap=0.9, min_count=1)
    assert set(result.tokenizer.tokens) == {b"abcd", b"xy", b"zw"}  # BPE, which is within the gap, has ab and cd


def test_empty_slots_take_bpes_tokens_also_where_those_pay_only_together():
    problem = tm.Problem(tm.Corpus.from_counts({"abcd": 1}), 259, max_token_bytes=2, exempt=["ab", "cd"])
    run = preparing.new_run(problem, formulation_of("convextok"), Options(), Clock(), lambda step: None)
    assert run.offer([b"bc"], "search") == 3
    FILLING.work(run)
    assert run.incumbent.tokens == 2 and set(run.incumbent.tokenizer.tokens) == {b"ab", b"bc", b"cd"}


def test_a_backend_is_the_same_by_name_and_as_an_object():
    named, given = (tm.train(TRIANGLES, 259, max_token_bytes=2, gap=0, backend=b) for b in ("highs", tm.Highs()))
    assert named.backend == given.backend == "highs"
    assert named.history.drop(columns="seconds").equals(given.history.drop(columns="seconds"))


@pytest.mark.parametrize("backend", ["highs", "halpern"])
def test_a_named_backend_is_called_though_the_sweep_settles_the_run(prose, backend):
    result = tm.train(prose, 400, gap=0.05, backend=backend)
    assert (result.backend, result.status) == (backend, "gap_reached")
    assert result.model_size["rows"] > 0


class Recording:
    name, integer, warm_start = "mine", True, False

    def __init__(self, fails=False):
        self.requests, self.fails = [], fails

    def open(self, program):
        outer = self

        class Session(solvers.Session):
            def run(self, request, stop):
                outer.requests.append(request)
                if outer.fails:
                    raise solvers.SolveError("out of licences")
                with tm.Highs().open(self.program) as session:
                    found = session.solve(integer=request.integer)
                return solvers.Outcome(found.status, found.values, found.duals, found.bound)

        return Session(self, program)


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_a_users_integer_backend_gets_an_integer_program_at_the_default_gap(method):
    result = tm.train(TRIANGLES, 259, max_token_bytes=2, backend=(mine := Recording()), method=method)
    assert any(request.integer for request in mine.requests)
    assert (result.status, result.backend) == ("optimal", "mine")


@pytest.mark.parametrize("options", [{"method": "direct"}, {"formulation": "jolt-escalating"}, {"method": "core"}])
def test_a_backend_that_fails_leaves_the_best_so_far(options):
    result = tm.train(TRIANGLES, 259, max_token_bytes=2, backend=Recording(fails=True), **options)
    assert "out of licences" in " ".join(result.notes)
    assert tm.verify(result, TRIANGLES).tokens == result.tokens


def test_the_published_jolt_runs_its_rounds_only_when_asked():
    options = {"max_token_bytes": 2, "formulation": "jolt-escalating", "gap": 0}
    quick, published = (tm.train(TRIANGLES, 259, method=method, **options) for method in ("auto", "direct"))
    assert (quick.tokens, quick.status, quick.formulation) == (published.tokens, "optimal", "jolt-escalating")
    assert "lp" in set(published.history.stage) - set(quick.history.stage)
    assert "compact model" in quick.notes[0] and not published.notes


def test_counts_near_ten_billion_with_cuts_on_the_published_jolt():
    corpus = tm.Corpus.from_counts({word: 10**10 + k for k, word in enumerate([*TRIANGLES.pretokens, b"abcxyz"])})
    result = tm.train(corpus, 259, max_token_bytes=2, formulation="jolt-escalating", cuts=["pairs"])
    assert result.lower_bound <= 170_000_000_054 <= result.tokens  # the optimum, which jolt proves
    assert (result.status, result.notes) == ("gap_reached", ())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cuts": [lambda model: None], "gap": 0.5}, "cut families had no turn"),
        ({"method": "core", "gap": 0.5}, '"core" had no turn'),
        ({"min_ngram_count": 2}, "min_ngram_count had no effect"),
        ({"formulation": "bpe", "backend": "scip", "gap": 0, "min_count": 2}, "no effect: backend, gap, min_count"),
        ({"rounding": "det", "backend": "scip"}, "scip had no turn"),
    ],
)
def test_an_option_without_effect_gets_a_note(options, words):
    assert words in " ".join(tm.train(TRIANGLES, 259, **options).notes)


def test_a_direct_run_keeps_a_checkpoint_and_resumes(tmp_path):
    def interrupt(step):
        if step.stage == "search":
            signal.raise_signal(signal.SIGINT)

    options = {"max_token_bytes": 2, "method": "direct"}
    first = tm.train(TRIANGLES, 259, checkpoint=tmp_path, progress=interrupt, **options)
    again = tm.train(TRIANGLES, 259, resume=tmp_path, time_limit=0, **options)
    assert (first.status, first.lower_bound) == ("interrupted", 120)
    assert (again.tokenizer, again.lower_bound) == (first.tokenizer, 120)


def test_resuming_starts_from_a_saved_result(prose, tmp_path):
    (first := tm.train(prose, 400, gap=0.02)).save(tmp_path)
    again = tm.train(prose, 400, gap=0, resume=tmp_path, time_limit=0)
    assert (again.tokenizer, again.lower_bound, again.scope) == (first.tokenizer, first.lower_bound, first.scope)


def test_a_run_cut_short_does_not_replace_a_better_result(prose, tmp_path):
    (first := tm.train(prose, 400, gap=0.02)).save(tmp_path)
    with pytest.warns(UserWarning, match="keeps its result"):
        tm.train(prose, 400, time_limit=0).save(tmp_path)
    assert tm.load(tmp_path) == first.tokenizer
    tm.train(prose, 401, time_limit=0).save(tmp_path)
    assert tm.load(tmp_path) != first.tokenizer


def test_a_bad_checkpoint_path_is_refused_first_and_a_failed_write_costs_nothing(prose, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tm.InputError, match="Choose another checkpoint"):
        tm.train(prose, 400, checkpoint=tmp_path / "file" / "inside", progress=pytest.fail)

    def spoil(step):
        if step.stage == "sweep" and not (tmp_path / "late").exists():
            (tmp_path / "late").touch()
            signal.raise_signal(signal.SIGINT)

    result = tm.train(prose, 400, checkpoint=tmp_path / "late", progress=spoil)
    assert "could not be written" in " ".join(result.notes) and tm.verify(result, prose)


def test_ctrl_c_before_there_is_a_vocabulary_raises(monkeypatch):
    learn = preparing.learn_merges
    monkeypatch.setattr(preparing, "learn_merges", lambda *given: signal.raise_signal(signal.SIGINT) or learn(*given))
    with pytest.raises(KeyboardInterrupt):
        tm.train(TRIANGLES, 259)


def test_a_formulation_that_never_ends_is_stopped_at_the_time_limit():
    def endless(problem):
        while True:
            time.sleep(0.01)

    assert tm.train(TRIANGLES, 259, formulation=endless, time_limit=0.2).status == "no_solution"


def test_progress_says_what_the_wait_is_for_and_survives_a_closed_pipe(capsys, monkeypatch):
    tm.train(TRIANGLES, 259, max_token_bytes=2, progress=True)
    assert capsys.readouterr().err.count("Ctrl-C stops here and keeps the result") == 1

    def closed(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr("builtins.print", closed)
    assert tm.train(TRIANGLES, 259, max_token_bytes=2, progress=True).tokens == 130


@pytest.mark.skipif(not CORPORA.exists(), reason="needs the reference corpora")
def test_the_known_optimum_of_convextok_on_alice():
    result = tm.train(tm.Corpus.from_files(CORPORA / "pg11.txt"), 512, min_count=1, gap=0)
    assert (result.status, result.tokens, result.proof) == ("optimal", 72_795, "certificate")
