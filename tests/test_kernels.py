"""Kernels are kept on disk, and never run stale."""

import sys
from contextlib import nullcontext
from importlib import import_module
from pydoc_data.topics import topics
from unittest.mock import Mock

import pytest
from numba import typeof

import tokenizer_models as tm
from tokenizer_models import compiling
from tokenizer_models.formulations import FORMULATIONS
from tokenizer_models.kernels import run_by
from tokenizer_models.training import first_run

CALLEE = """
from typing import NamedTuple
from tokenizer_models.kernels import kernel
STEP = {step}
class Pair(NamedTuple):
    {first}: int
    {second}: int
@kernel
def advanced(number):
    '''{doc}'''
    return number + STEP
"""
CALLER = """
from callee import advanced
from tokenizer_models.kernels import kernel
@kernel(allocates=False)
def run(pair):
    return advanced(pair.a)
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Installs a version of the callee, runs the caller, and gives its answer and whether it had to compile."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "caller.py").write_text(CALLER)

    def install(step=1, first="a", second="b", doc="Adds."):
        (tmp_path / "callee.py").write_text(CALLEE.format(step=step, first=first, second=second, doc=doc))
        run = import_module("caller").run
        answer = run(import_module("callee").Pair(10, 20))
        del sys.modules["caller"], sys.modules["callee"]
        return answer, bool(run.compiled.stats.cache_misses)

    return install


def test_a_kernel_is_compiled_again_only_when_something_that_it_uses_changes(release):
    assert release() == (11, True)
    assert release(doc="Other\n\nwords.") == (11, False)
    assert release(step=2) == (12, True)
    assert release(first="b", second="a") == (21, True)


def test_a_damaged_file_is_replaced(release, tmp_path):
    release()
    (saved,) = (tmp_path / "cache").rglob("*.nbc")
    saved.write_bytes(saved.read_bytes()[:-100])
    assert [release(), release()] == [(11, True), (11, False)]


def test_kernels_run_where_nothing_can_be_written(release, tmp_path):
    (tmp_path / "cache").write_text("a file, in which not even root can make a folder")
    assert release() == (11, True)


def test_the_first_compile_says_why_it_waits(release, caplog):
    compiling._say_why_we_wait.cache_clear()
    with caplog.at_level("INFO", "tokenizer_models"):
        release()
        release(step=2)
    assert [message[:17] for message in caplog.messages] == ["Compiling kernels"]


def test_other_processes_are_asked_to_compile_only_when_the_run_does(release, monkeypatch):
    asked = []
    monkeypatch.setattr(first_run, "_tried", set())
    monkeypatch.setattr(first_run, "process_pool", lambda _: nullcontext(Mock(submit=lambda *job: asked.append(job))))
    for processors, step, jobs in (1, 1, 0), (3, 1, 0), (3, 2, 2), (3, 3, 2):
        with first_run.compiling_ahead(FORMULATIONS["convextok"], processors):
            release(step=step)
        assert len(asked) == jobs
    assert sorted(number for *_, share in asked for number in range(5)[share]) == [0, 1, 2, 3, 4]


def test_a_rehearsal_finds_the_kernels_of_a_real_run_with_their_types():
    real = set()

    def record(kernel, *arguments):
        real.add((kernel, tuple(map(typeof, arguments))))
        return kernel.compiled(*arguments)

    corpus = tm.Corpus.from_texts(topics["specialnames"])
    with run_by(record):
        tm.train(corpus, 600, gap=0.004, threads=1)
    rehearsed = set(first_run.calls_of_a_run(FORMULATIONS["convextok"], with_proof=False))
    assert len(real & rehearsed) >= 0.8 * len(rehearsed) > 10
