import io
import json
import os
import signal
import subprocess
import sys

import highspy
import pytest

import tokenizer_models as tm
from tokenizer_models.cli import main

TEXT = "the cat sat on the mat, and then the other cat sat there too. Ünïcödé 日本語\r\n" * 5
PROGRAM = [sys.executable, "-m", "tokenizer_models"]
TRAIN = "train book.txt --vocab-size 262 --out out"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book.txt").write_bytes(TEXT.encode())
    tm.Tokenizer([b"the", b" cat"], specials=["<s>"]).save("saved")
    return tmp_path


@pytest.fixture
def cli(capfdbinary, monkeypatch):
    def run(line, *more, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            main([*line.split(), *more])
        run.out, error = capfdbinary.readouterr()
        run.error = error.decode()
        assert exit.value.code == status, run.error
        return run.error if status else run.out.decode(errors="replace")

    return run


def test_encode_and_decode_keep_any_bytes(cli):
    for data in (b"", b"\xef\xbb\xbfthe cat\r\n\xff\0<s>", b"a b" * 50_000):
        ids = cli("encode saved -", stdin=data)
        assert list(map(int, ids.split())) == tm.load("saved").encode(data)
        cli("decode saved", stdin=ids.encode())
        assert cli.out == data
    assert cli("encode saved --allow-specials", stdin=b"the<s>") == "256 258\n"


@pytest.mark.parametrize(
    ("line", "stdin", "cause"),
    [
        ("decode saved", b"1 two", "two"),
        ("decode saved", b"999", "999"),
        ("encode saved absent.txt", b"", "absent.txt: No such file"),
        ("encode nowhere book.txt", b"", "nowhere"),
        ("count --out c.json", b"", "no corpus"),
        ("count book.txt --out c.json --encoding ascii", b"", "--encoding"),
        ("count book.txt --out c.json --pattern gpt5", b"", "unknown pattern"),
        ("verify saved book.txt", b"", "result.json"),
        ("export saved --out ranks --format tiktoken", b"", "only a bpe"),
        ("export saved --out x --format pdf", b"", "unknown export format"),
        ("train book.txt --out out --vocab-size 100", b"", "minimum"),
        (f"{TRAIN} --formulation best", b"", "best"),
        (f"{TRAIN} --backend-option ipx", b"", "NAME=VALUE"),
        (f"{TRAIN} --backend other --backend-option a=1", b"", "unknown backend"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing(cli, here, line, stdin, cause):
    assert cause in cli(line, stdin=stdin, status=1)
    assert not cli.out and {path.name for path in here.iterdir()} == {"book.txt", "saved"}


def test_users_text_cannot_steer_the_terminal(cli):
    assert "\\x1b[31m[bold]" in cli("encode saved \x1b[31m[bold]", status=1)
    assert "\\x1b[2J" in cli("count book.txt --out \x1b[2J")


@pytest.mark.parametrize("command", ["train absent.txt --vocab-size 300", "demo", "count absent.txt", "export saved"])
@pytest.mark.parametrize("out", ["book.txt", "book.txt/inside", "theirs", "theirs/tokenizer.json"])
def test_what_we_did_not_write_is_spared_before_any_work(cli, here, command, out):
    (here / "theirs").mkdir()
    for name in ("tokenizer.json", "vocabulary.json"):
        (here / "theirs" / name).write_text('{"a": 1}')
    before = {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}
    assert "another --out" in cli(f"{command} --out {out}", status=1)
    assert before == {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}


def test_count_records_its_pattern_and_adds_up(cli):
    corpus = tm.Corpus.from_files("book.txt", pattern="gpt2", specials="mat")
    for _ in range(2):
        figures = json.loads(cli("count book.txt --pattern gpt2 --special mat --out c.json.gz --json"))
    assert figures["pretokens"] == len(corpus) and tm.Corpus.from_counts("c.json.gz") == corpus
    cli("count book.txt --counts c.json.gz --out twice.json")
    assert tm.Corpus.from_counts("twice.json") == corpus + corpus
    assert "gpt2" in cli("count --counts c.json.gz --pattern gpt4 --out d.json", status=1)


def test_count_and_bakeoff_on_a_local_dask_cluster(cli):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        cli(f"count book.txt --out c.json --scheduler {cluster.scheduler_address}")
        assert (tasks := cluster.scheduler.n_tasks) > 0
        said = cli(f"bakeoff book.txt --vocab-sizes 260 --formulations bpe --scheduler {cluster.scheduler_address}")
        assert "heuristic" in said and cluster.scheduler.n_tasks > tasks
    assert tm.Corpus.from_counts("c.json") == tm.Corpus.from_files("book.txt")


def test_export_repeats_but_replaces_nothing(cli, here):
    for out in ("hub", "hub", "saved"):
        cli(f"export saved --out {out}")
    assert (here / "hub/tokenizer.json").read_bytes() == (here / "saved/tokenizer.json").read_bytes()
    tm.Tokenizer([b"ab"], "merges", merges=[(97, 98)]).save("other")
    assert "differs" in cli("export other --out hub", status=1)
    assert "differs" in cli("export other --format tiktoken --out book.txt", status=1)
    cli("export other --format tiktoken --out ranks")
    assert (here / "ranks").read_text().endswith("YWI= 256\n")


@pytest.mark.parametrize("formulation", ["convextok", "jolt", "toast", "bpe"])
def test_train_then_verify(cli, here, formulation):
    options = f"--formulation {formulation} --pattern gpt2 --special mat --top 12 --json"
    figures = json.loads(cli(f"{TRAIN} {options}"))
    assert not cli.error
    found = json.loads(cli("verify out book.txt --json"))
    assert (found["tokens"], found["claimed_bound"]) == (figures["tokens"], figures["lower_bound"])
    assert (found["checked_bound"] is None) == (formulation == "bpe")
    (here / "book.txt").write_text(TEXT + "the")
    assert "not the result's corpus" in cli("verify out book.txt", status=1)
    cli("verify out book.txt --json", status=1)
    assert json.loads(cli.out)["ok"] is False


def test_options_reach_the_result(cli):
    summary = cli(
        "train book.txt --vocab-size 400 --out out --extend saved --force zq --pad --progress", "--forbid", " sat"
    )
    tokenizer = tm.load("out")
    assert "lower bound" in summary and "tokens" in cli.error
    assert tokenizer.encode("the cat<s>", allow_specials=True) == [256, 257, 258]
    assert tokenizer.vocab_size == 400 and b"zq" in tokenizer.tokens and b" sat" not in tokenizer.tokens
    assert "Checked: no vocabulary" in cli("verify out book.txt")


def test_a_solvers_log_stays_off_standard_output(cli):
    figures = json.loads(cli(f"{TRAIN} --method direct --backend-option output_flag=true --json"))
    assert figures["backend"] == "highs"


def test_output_inside_the_corpus_folder_is_no_part_of_it(cli, here):
    (here / "texts").mkdir()
    (here / "book.txt").rename("texts/book.txt")
    first, second = (json.loads(cli("train texts --vocab-size 260 --out texts/out --json")) for _ in "12")
    assert first["tokens"] == second["tokens"]
    cli("verify texts/out texts")


def test_a_checkpoint_is_kept_until_the_gap_is_reached(cli, here):
    (here / "out").mkdir()
    (here / "out/checkpoint.npz").write_bytes(b"not ours")
    assert "--resume" in cli(TRAIN, status=1)
    assert "checkpoint" in cli(f"{TRAIN} --resume", status=1)
    assert (here / "out/checkpoint.npz").read_bytes() == b"not ours"
    tm.load("saved").save("out")
    assert json.loads(cli(f"{TRAIN} --gap 0.5 --json"))["status"] in ("optimal", "gap_reached")
    assert not (here / "out/checkpoint.npz").exists()


def test_ctrl_c_saves_the_best_so_far(cli, monkeypatch):
    train, sent = tm.train, []

    def interrupt(step):
        if step.tokens and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr(tm, "train", lambda *given, **more: train(*given, **more | {"progress": interrupt}))
    assert json.loads(cli(f"{TRAIN} --gap 0 --json"))["status"] == "interrupted"
    cli("verify out book.txt")


def test_demo(cli):
    figures = json.loads(cli("demo --vocab-size 270 --out out --json"))
    assert figures["lower_bound"] <= figures["tokens"] <= figures["bpe_tokens"]
    assert tm.load("out").vocab_size == 270


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, "decode", "saved"], input=b"97", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_help_imports_nothing_heavy():
    done = subprocess.run([PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "verify" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "pyomo", "pandas"}


@pytest.mark.parametrize("name", ["whole.mps", "whole.lp"])
@pytest.mark.parametrize("flags", ["", "--core", "--formulation jolt-escalating"])
def test_a_written_model_bounds_the_optimum_in_another_program(cli, here, name, flags):
    (here / "counts.json").write_text(json.dumps(dict.fromkeys(["abc", "bca", "cab", "xyz", "yzx", "zxy"], 10)))
    for _ in range(2):  # it may replace its own file
        said = cli(f"model --counts counts.json --vocab-size 259 --max-token-bytes 2 --out {name} {flags}")
    assert ("relaxation" in said) == bool(flags)
    solver = highspy.Highs()
    solver.readModel(name)
    solver.run()
    assert solver.getObjectiveValue() == pytest.approx(130, abs=0.01)


def test_model_spares_a_file_that_it_did_not_write(cli, here):
    (here / "mine.lp").write_text("my notes")
    assert "not a model" in cli("model book.txt --vocab-size 262 --out mine.lp", status=1)
    assert ".mps or .lp" in cli("model book.txt --vocab-size 262 --out book.txt", status=1)


def test_a_finished_folder_survives_runs_with_no_time(cli):
    cli(TRAIN)
    finished = tm.load("out")
    cli(f"{TRAIN} --resume --time-limit 0")
    assert tm.load("out") == finished
    cli(f"{TRAIN} --time-limit 0")
    assert tm.load("out") == finished and "Not saved" in cli.error
    cli("verify out book.txt")


def test_model_needs_no_earlier_import_of_pyomo(here):
    command = [sys.executable, "-m", "tokenizer_models", "model", "book.txt", "--vocab-size", "262", "--out", "a.mps"]
    subprocess.run(command, check=True)
    assert "select(" in (here / "a.mps").read_text()
