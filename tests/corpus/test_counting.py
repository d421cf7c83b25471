import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pydoc_data.topics import topics

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from tokenizer_models.corpus import PATTERNS, Corpus, spans
from tokenizer_models.corpus.ordering import ordered_arrays, ordered_tally
from tokenizer_models.corpus.packed import pack, unpack
from tokenizer_models.errors import InputError

TEXTS = list(topics.values())
COUNTS = st.sampled_from([1, 2, 300, 2**40])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(spans, "BATCH_LENGTH", 10_000)
    monkeypatch.setattr(spans, "SPAN_LENGTH", 1_000)


def plain_counts(pattern):
    return Counter(match.encode() for text in TEXTS for match in regex.findall(pattern, text))


@pytest.mark.parametrize("pattern", [PATTERNS["gpt4o-bounded"], PATTERNS["gpt2"], r"\w+|\W"])
def test_serial_and_executor_counts_are_the_plain_ones(pattern):
    expected = plain_counts(pattern)
    assert Corpus.from_texts(TEXTS, pattern=pattern, threads=1).to_dict() == expected
    assert Corpus.from_texts(TEXTS, pattern=pattern, threads=2).to_dict() == expected
    with ThreadPoolExecutor(2) as executor:
        assert Corpus.from_texts(TEXTS, pattern=pattern, executor=executor).to_dict() == expected


def test_many_distinct_pretokens_of_every_length():
    words = [f"{'x' * (n % 29)}{n}{chr(0) * (n % 3)}," for n in range(60_000)] + ["\0" * n + "," for n in range(30)]
    corpus = Corpus.from_texts(["".join(words)] * 2, pattern="[^,]*,")
    assert corpus.to_dict() == dict.fromkeys(map(str.encode, words), 2)
    assert list(corpus.pretokens) == sorted(corpus.pretokens)


@given(st.dictionaries(st.lists(st.sampled_from([b"\0", b"\xff", b"a" * 6]), max_size=6).map(b"".join), COUNTS))
def test_both_ways_of_ordering_go_by_count_and_then_bytes(tally):
    tally |= {b"a" * (n % 11) + bytes([n]): 2 for n in range(0, 256, 3)}
    expected = sorted(tally, key=lambda pretoken: (-tally[pretoken], pretoken))
    text, starts = pack([*tally, bytes(16)])
    packed, counts = ordered_arrays(text, starts[:-1], np.array(list(tally.values())))
    assert unpack(packed) == list(ordered_tally(tally)[0]) == expected
    assert counts.tolist() == ordered_tally(tally)[1].tolist() == [tally[pretoken] for pretoken in expected]


def test_input_is_not_read_far_ahead_of_the_workers():
    finished, leads = [], []

    class Watched(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            return super().submit(lambda: (function(*arguments), finished.append(1))[0])

    def texts():
        for read in range(50):
            leads.append(read - len(finished))
            yield "word " * 2_000

    with Watched(1) as executor:
        assert Corpus.from_texts(texts(), executor=executor, threads=1).total_bytes == 500_000
    assert max(leads) <= 4


def test_worker_processes_from_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "from tokenizer_models.corpus import Corpus, spans\n"
        "spans.BATCH_LENGTH = 100\n"
        "print(Corpus.from_texts(['a b'] * 500, pattern=r' ?\\b\\w', threads=2).to_dict())\n"
    )
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert (run.stdout, run.stderr) == ("{b' b': 500, b'a': 500}\n", "")


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 1.5}, {"executor": 4}])
def test_bad_options(options):
    with pytest.raises(InputError, match="must be"):
        Corpus.from_texts("a", **options)


def test_dask_cluster_that_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        address, victim = next(iter(client.run(os.getpid).items()))

        def texts():
            yield from TEXTS[:30]
            os.kill(victim, signal.SIGKILL)
            yield from TEXTS[30:]

        corpus = Corpus.from_texts(texts(), executor=client, threads=4)
        assert address not in client.nthreads()
    assert corpus.to_dict() == plain_counts(PATTERNS["gpt4o-bounded"])
