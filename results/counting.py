"""Counting speed, and a whole training run from start to exit beside the fastest BPE trainers.

Usage: python results/counting.py CORPUS_FOLDER counting          (writes results/counting.csv)
       python results/counting.py CORPUS_FOLDER start_to_exit     (writes results/start_to_exit.csv)
The second needs `gigabpe`, `rustbpe` and `tiktoken`. Times are the least of some runs, on the wall clock.
"""

import compileall
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import regex

import tokenizer_models as tm
from tokenizer_models.corpus import PATTERNS
from tokenizer_models.corpus.readers import read_files

VOCAB_SIZE, RUNS = 32_768, 5
GIGABPE = """
import gigabpe, sys
gigabpe.train_tokenizer([sys.argv[1]], vocab_size=int(sys.argv[2]), output=sys.argv[3], pretokenizer="bytelevel")
"""
RUSTBPE = """
import json, rustbpe, sys
trainer = rustbpe.Tokenizer()
with open(sys.argv[1], encoding="utf-8", newline="") as file:
    blocks = map("".join, iter(lambda: file.readlines(100_000), []))
    trainer.train_from_iterator(blocks, int(sys.argv[2]), pattern=sys.argv[4])
with open(sys.argv[3], "w") as out:
    json.dump([[bytes(token).hex(), rank] for token, rank in trainer.get_mergeable_ranks()], out)
"""


def texts(path: Path) -> list[str]:
    return list(map("".join, read_files(path)))


def least_seconds(work: Callable[[], Any], runs: int = RUNS) -> tuple[float, float]:
    """Wall and CPU seconds, with those of child processes."""
    times = []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), sum(os.times()[:4])
        work()
        times.append((time.perf_counter() - wall, sum(os.times()[:4]) - cpu))
    return min(times)


def counting(folder: Path, novels: Path) -> Iterator[dict[str, Any]]:
    """The baseline is `regex` and a Counter, on the first 5 MB."""
    inputs = {"novels": novels, "novels.jsonl.gz": folder / "novels-train.jsonl.gz", "ntrex": folder / "ntrex/train"}
    for name, path in inputs.items():
        for pattern in ("gpt2", "gpt4o-bounded"):
            megabytes = tm.Corpus.from_files(path, pattern=pattern).total_bytes / 1e6
            head = "".join(texts(path)).encode()[:5_000_000].decode(errors="ignore")
            plain = 5 / least_seconds(lambda: Counter(regex.findall(PATTERNS[pattern], head)), 1)[0]  # noqa: B023
            (one, cpu), (two, _) = (
                least_seconds(partial(tm.Corpus.from_files, path, pattern=pattern, threads=cores)) for cores in (1, 2)
            )
            speeds = {"one_core_mb_per_s": megabytes / one, "two_cores_mb_per_s": megabytes / two}
            figures = {
                "mb_per_cpu_s": megabytes / cpu,
                "two_over_one": one / two,
                "times_regex": megabytes / one / plain,
            }
            yield {"text": name, "pattern": pattern, **speeds, **figures}


def start_to_exit(folder: Path, novels: Path) -> Iterator[dict[str, Any]]:
    import tiktoken

    out, size, heldout = novels.parent, str(VOCAB_SIZE), texts(folder / "novels-heldout.jsonl.gz")

    def tiktoken_tokens(ranks: dict[bytes, int]) -> int:
        encoding = tiktoken.Encoding("bpe", pat_str=PATTERNS["gpt2"], mergeable_ranks=ranks, special_tokens={})
        return sum(len(encoding.encode_ordinary(text)) for text in heldout)

    train = ["-m", "tokenizer_models", "train", novels, "--pattern", "gpt2", "--vocab-size", size, "--out"]
    commands = {
        "tokenizer-models": [*train, out / "ours"],
        "gigabpe": ["-c", GIGABPE, novels, size, out / "tokenizer.json"],
        "rustbpe": ["-c", RUSTBPE, novels, size, out / "ranks.json", PATTERNS["gpt2"]],
    }
    for package in ("tokenizer_models", "solvers"):  # as pip does; under PYTHONDONTWRITEBYTECODE no run would
        compileall.compile_dir(Path(tm.__file__).parent.with_name(package), quiet=1)
    run = partial(subprocess.run, check=True, capture_output=True)
    seconds = {name: least_seconds(partial(run, [sys.executable, *command])) for name, command in commands.items()}
    ranks = {bytes.fromhex(token): rank for token, rank in json.loads((out / "ranks.json").read_text())}
    tokens = {
        "tokenizer-models": len(tm.load(out / "ours").encode_to_numpy(heldout)[0]),
        "gigabpe": int(tm.evaluate(out / "tokenizer.json", heldout)["tokens"].iloc[0]),
        "rustbpe": tiktoken_tokens(ranks),
    }
    for name, (wall, cpu) in seconds.items():
        ratio = seconds["tokenizer-models"][0] / wall
        yield {"trainer": name, "seconds": wall, "cpu_seconds": cpu, "ours_over": ratio, "heldout_tokens": tokens[name]}


def main(folder: Path, case: str) -> None:
    with TemporaryDirectory() as scratch:
        novels = Path(scratch, "novels.txt")
        novels.write_bytes("".join(texts(folder / "novels-train.jsonl.gz")).encode())
        table = pd.DataFrame({"counting": counting, "start_to_exit": start_to_exit}[case](folder, novels)).round(2)
    table.to_csv(Path(__file__).with_name(f"{case}.csv"), index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in ("counting", "start_to_exit"):
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2])
