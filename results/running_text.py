"""Tokens that cross spaces: proven gap, time and peak memory, beside SuperBPE at its best switching point.

Usage: python results/running_text.py CORPUS_FOLDER [CASE...]     (writes results/running_text.csv)
"""

import gzip
import json
import os
import random
import resource
import sysconfig
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measure import Row, fresh, run_cases, warm_up

import tokenizer_models as tm

BLOCK = 20_000  # characters; where a text has no held-out part of its own, every tenth block is held out
SAMPLE = 250_000  # bytes of each kind of text that is cut by no pattern
SWITCHES = 0.3, 0.5, 0.7
Texts = tuple[list[str], list[str]]  # to train on, and held out


def read(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")


def in_blocks(text: str, block: int = BLOCK) -> Texts:
    blocks = [text[at : at + block] for at in range(0, len(text), block)]
    return [each for number, each in enumerate(blocks) if number % 10 != 9], blocks[9::10]


def sotu(folder: Path, characters: int | None = None) -> Texts:
    return in_blocks(read(folder / "sotu.txt.gz")[:characters])


def novels(folder: Path, step: int = 1) -> Texts:
    files = (read(folder / f"novels-{part}.jsonl.gz").strip().split("\n") for part in ("train", "heldout"))
    train, heldout = ([json.loads(line)["text"] for line in lines] for lines in files)
    return train[::step], heldout


def play(folder: Path) -> Texts:
    """The play is one pretoken, and the novel that it was made from is held out."""
    return [read(folder / "pg37431.txt")], [read(folder / "pg1342.txt")]


def one_document(folder: Path, kind: str) -> Texts:
    if kind == "dna":
        text = "".join(random.Random(0).choices("ACGT", k=SAMPLE))
    elif kind == "code":
        text = "".join(map(read, sorted(Path(sysconfig.get_path("stdlib")).glob("[a-d]*.py"))))
    else:
        text = read(folder / kind)
    train, heldout = in_blocks(text.encode()[:SAMPLE].decode(errors="ignore"), BLOCK // 10)
    return ["".join(train)], heldout


def measured(folder: Path, texts: Callable[[Path], Texts], size: int, pattern: str, **options: Any) -> Row:
    """Seconds run from the counted corpus to the result. The baselines run afterwards, so the peak is ours."""
    corpus, heldout = (tm.Corpus.from_texts(part, pattern=pattern) for part in texts(folder))
    warm_up()
    began = time.process_time()
    result = tm.train(corpus, size, progress=False, **options)
    row = {"bytes": corpus.total_bytes, "vocab_size": size, "pattern": pattern, "min_count": result.scope.min_count}
    row |= {key: getattr(result, key) for key in ("formulation", "status", "tokens", "lower_bound")}
    row |= {"gap_percent": round(100 * result.gap, 4), "seconds": round(result.seconds, 1)}
    row |= {"cpu_seconds": round(time.process_time() - began, 1), "machine_load": round(os.getloadavg()[0], 1)}
    row["peak_gb"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)
    began = time.perf_counter()
    row["checked_bound"] = tm.verify(result, corpus).checked_bound
    row["verify_seconds"] = round(time.perf_counter() - began, 1)

    variants: dict[str, dict[str, Any]] = {"BPE": {}}
    if pattern in ("superwords", "none"):
        variants |= {f"SuperBPE at {switch}": {"bpe_switch": switch, "max_words": 4} for switch in SWITCHES}
    if pattern == "superwords":
        del variants["BPE"]
    limits = {"formulation": "bpe", "max_token_bytes": result.scope.max_token_bytes, "progress": False}
    baselines = {name: tm.train(corpus, size, **limits, **variant) for name, variant in variants.items()}
    name, best = min(baselines.items(), key=lambda item: item[1].tokens)
    ours, theirs = result.tokenizer.count(heldout), best.tokenizer.count(heldout)
    row |= {"baseline": name, "baseline_tokens": best.tokens, "baseline_seconds": round(best.seconds, 1)}
    row["fewer_percent"] = round(100 - 100 * result.tokens / best.tokens, 2)
    return row | {"heldout_tokens": ours, "heldout_fewer_percent": round(100 - 100 * ours / theirs, 2)}


def case(texts: Callable[[Path], Texts], size: int, pattern: str = "superwords", **options: Any) -> Callable[..., Row]:
    return partial(fresh, measured, texts=texts, size=size, pattern=pattern, **options)


NO_PATTERN = {"english": "pg1342.txt", "chinese": "zh_pg27166.txt", "dna": "dna", "code": "code"}
CASES = {
    "sotu": case(sotu, 16_384, min_count=5, gap=0.002),
    "sotu-jolt": case(sotu, 16_384, min_count=5, gap=0.005, formulation="jolt"),
    "novels": case(novels, 32_768, gap=0.0015),
    "novels-tenth": case(partial(novels, step=10), 32_768, gap=0.0015),
    "any-substring": case(partial(sotu, characters=2_000_000), 4096, "none", min_count=5, gap=0.01, time_limit=60),
    "play": case(play, 510, "none", min_count=5, max_token_bytes=16, gap=0.015, time_limit=600),
    **{
        f"play-{size}": case(play, size, "none", min_count=5, max_token_bytes=16, gap=0, time_limit=60)
        for size in (263, 264, 16_384)
    },
    **{name: case(partial(one_document, kind=kind), 2048, "none") for name, kind in NO_PATTERN.items()},
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
