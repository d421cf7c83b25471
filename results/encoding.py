"""Encoding speed under each rule, beside Hugging Face's on the same tokenizer, on one thread.

Usage: python results/encoding.py CORPUS_FOLDER     (writes results/encoding.csv)

Both sides start each run with an empty cache, on a book that the tokenizer was not trained on.
Hugging Face has no split trees, so that rule is compared with its shortest-path export.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import tokenizers

import tokenizer_models as tm

TRAINING_BOOK, ENCODED_BOOK = "pg1342.txt", "pg2701.txt"
VOCAB_SIZE = 8192
RUNS = 3


def best_run(fresh: Callable[[], Any], texts: list[str]) -> tuple[float, list[list[int]]]:
    """The least CPU time to encode `texts` one by one, and their ids."""
    seconds = []
    for _ in range(RUNS):
        encode = fresh()
        encode("")
        start = time.process_time()
        ids = [encode(text) for text in texts]
        seconds.append(time.process_time() - start)
    return min(seconds), ids


def compare(tokenizer: tm.Tokenizer, workload: str, texts: list[str]) -> dict[str, Any]:
    exported = tokenizer.with_rule("shortest") if tokenizer.rule == "split-tree" else tokenizer

    def ours() -> Callable[[str], list[int]]:
        copy = pickle.loads(pickle.dumps(tokenizer))
        copy.encode("a")
        return copy.encode

    def theirs() -> Callable[[str], list[int]]:
        loaded = tokenizers.Tokenizer.from_buffer(exported.files()["tokenizer.json"])
        compiled = loaded.compile() if hasattr(loaded, "compile") else loaded
        return lambda text: list(compiled.encode(text).ids)

    (our_seconds, _), (their_seconds, their_ids) = best_run(ours, texts), best_run(theirs, texts)
    if their_ids != exported.encode_batch(texts):
        raise SystemExit(f"Hugging Face gives other ids under rule {exported.rule}")
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    return {
        "rule": tokenizer.rule,
        "workload": workload,
        "texts": len(texts),
        "ours_mb_per_s": round(megabytes / our_seconds, 2),
        "huggingface_mb_per_s": round(megabytes / their_seconds, 2),
        "ratio": round(their_seconds / our_seconds, 2),
        "huggingface_rule": exported.rule,
        "huggingface_version": tokenizers.__version__,
    }


def main(folder: Path) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    corpus = tm.Corpus.from_files([folder / TRAINING_BOOK])
    book = (folder / ENCODED_BOOK).read_text(encoding="utf-8-sig")
    workloads = {"one long text": [book], "many short strings": book.splitlines(keepends=True)}
    rows = []
    for formulation in ("convextok", "jolt", "toast", "bpe"):
        tokenizer = tm.train(corpus, vocab_size=VOCAB_SIZE, formulation=formulation).tokenizer
        rows += [compare(tokenizer, workload, texts) for workload, texts in workloads.items()]
    table = pd.DataFrame(rows)
    table.to_csv(Path(__file__).with_suffix(".csv"), index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
