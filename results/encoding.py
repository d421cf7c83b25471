"""Encoding and decoding speed under each rule, beside the fastest BPE libraries, on one thread.

Usage: python results/encoding.py CORPUS_FOLDER     (writes results/encoding.csv)
It needs `tokenizers` 1.x, `gigatoken` and `tiktoken`.

Every contender gets the same BPE vocabulary and pattern, and text that it was not trained on. Each run starts with
a tokenizer that has just been loaded, so nothing is remembered from an earlier run. Times are CPU times.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["TOKENIZERS_PARALLELISM"] = "false"
os.environ["RAYON_NUM_THREADS"] = "1"

import gigatoken
import pandas as pd
import tiktoken
import tokenizers

import tokenizer_models as tm
from tokenizer_models.corpus.readers import read_files
from tokenizer_models.tokenizer import NgramTable

CORPORA = {  # training text, held-out text, pattern, size
    "novels": ("novels-train.jsonl.gz", "novels-heldout.jsonl.gz", "gpt2", 32_768),
    "ntrex": ("ntrex/train", "ntrex/heldout", "gpt4o", 16_384),
}
RUNS = 5
PIECE, LINE, LINES = 20_000, 60, 20_000  # characters, characters, lines
WARM_UP = "Load the kernels and build the tables. " * 1000

Job = Callable[[Any], Any]


def least_seconds(contenders: dict[str, Callable[[], Job]], make_input: Callable[[], Any]) -> dict[str, float]:
    """Runs take turns, so that a slow spell of the machine falls on all. Each gets input objects of its own."""
    seconds = dict.fromkeys(contenders, float("inf"))
    for _ in range(RUNS):
        for name, fresh in contenders.items():
            job, given = fresh(), make_input()
            start = time.process_time()
            job(given)
            seconds[name] = min(seconds[name], time.process_time() - start)
    return seconds


def ours(tokenizer: tm.Tokenizer) -> tm.Tokenizer:
    copy = pickle.loads(pickle.dumps(tokenizer))
    copy.decode(copy.encode(WARM_UP))
    copy.decode(copy.encode("a b"))
    return copy


def hugging_face(file: bytes) -> Job:
    compiled = tokenizers.Tokenizer.from_str(file.decode()).compile()
    compiled.encode(WARM_UP)
    return compiled.encode_batch


def giga(file: bytes) -> Job:
    loaded = gigatoken.Tokenizer.from_json(file)
    loaded.encode_batch([WARM_UP], parallel=False)
    return partial(loaded.encode_batch, parallel=False)


def each(function: Job) -> Job:
    return lambda items: [function(item) for item in items]


def cut(documents: list[str], length: int) -> list[str]:
    return [text[at : at + length] for text in documents for at in range(0, len(text), length)]


def compare(by_rule: dict[str, tm.Tokenizer], documents: list[str]) -> Iterator[dict[str, Any]]:
    bpe = by_rule["merges"]
    file = bpe.files()["tokenizer.json"]
    encoding = tiktoken.Encoding("bpe", pat_str=bpe.pattern, mergeable_ranks=dict(bpe.token_ids), special_tokens={})
    pieces, lines = cut(documents, PIECE), cut(documents, LINE)
    step = max(1, len(lines) // LINES)
    lines = lines[::step]
    piece_ids, line_ids = bpe.encode_batch(pieces), bpe.encode_batch(lines)
    theirs = [encoded.ids for encoded in hugging_face(file)(pieces)], giga(file)(pieces).to_list()
    if theirs != (piece_ids, piece_ids) or list(map(encoding.encode_ordinary, lines)) != line_ids:
        raise SystemExit("a peer gives other ids")

    def rows(work: str, texts: list[str], seconds: dict[str, float], peer: str) -> Iterator[dict[str, Any]]:
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        for name, taken in seconds.items():
            figures = {"mb_per_s": megabytes / taken, "us_per_text": taken / len(texts) * 1e6}
            yield {"work": work, "by": name, **figures, "peer": peer, "times_peer": seconds[peer] / taken}

    batch = {rule: lambda tokenizer=tokenizer: ours(tokenizer).encode_to_numpy for rule, tokenizer in by_rule.items()}
    batch |= {"tokenizers": partial(hugging_face, file), "gigatoken": partial(giga, file)}
    yield from rows("encode_to_numpy", pieces, least_seconds(batch, lambda: cut(documents, PIECE)), "tokenizers")
    single = {rule: lambda rule=rule: each(ours(by_rule[rule]).encode) for rule in ("shortest", "merges")}
    single["tiktoken"] = lambda: each(encoding.encode_ordinary)
    yield from rows("encode a line", lines, least_seconds(single, lambda: cut(documents, LINE)[::step]), "tiktoken")
    pairs = [" ".join(line.split()[1:3]) for line in lines]
    yield from rows(
        "encode two words", pairs, least_seconds(single, lambda: pickle.loads(pickle.dumps(pairs))), "tiktoken"
    )
    decoders = {"any rule": partial(each, ours(bpe).decode), "tiktoken": partial(each, encoding.decode)}
    yield from rows("decode a line", lines, least_seconds(decoders, lambda: line_ids), "tiktoken")
    yield from rows("decode a piece", pieces, least_seconds(decoders, lambda: piece_ids), "tiktoken")


def under_each_rule(bpe: tm.Tokenizer, corpus: tm.Corpus) -> dict[str, tm.Tokenizer]:
    by_rule = {rule: bpe.with_rule(rule) for rule in ("shortest", "greedy", "merges", "ranks")}
    return by_rule | {"split-tree": bpe.with_rule("split-tree", ngrams=NgramTable.from_corpus(corpus))}


def main(folder: Path) -> None:
    rows = []
    for name, (train, heldout, pattern, size) in CORPORA.items():
        corpus = tm.Corpus.from_files(folder / train, pattern=pattern)
        by_rule = under_each_rule(tm.train(corpus, size, formulation="bpe").tokenizer, corpus)
        documents = list(map("".join, read_files(folder / heldout)))
        rows += [{"text": name} | row for row in compare(by_rule, documents)]
    table = pd.DataFrame(rows).round(2)
    table.to_csv(Path(__file__).with_suffix(".csv"), index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
