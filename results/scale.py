"""Whole corpora: proven gap, time and peak memory, beside BPE.

Usage: python results/scale.py CORPUS_FOLDER [CASE...]     (writes results/scale.csv)
"""

import gzip
import time
from functools import partial
from pathlib import Path

from measure import Row, fresh, read, run_cases, trained, warm_up

import tokenizer_models as tm

MIXED, HELDOUT = "mixed-train.counts.json.gz", "mixed-heldout.counts.json.gz"


def whole(folder: Path, size: int, gap: float) -> Row:
    return fresh(trained, folder, MIXED, size, gap=gap, heldout=HELDOUT, time_limit=150)


def from_text(folder: Path) -> Row:
    """From the file to the tokenizer on both sides, with one pattern. Hugging Face gets lines, to use all cores."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    warm_up()
    read(folder, "pg11.txt")
    began = time.perf_counter()
    result = tm.train(corpus := read(folder, "sotu.txt.gz"), 8192, progress=False)
    ours, began = time.perf_counter() - began, time.perf_counter()
    theirs, as_bytes = (Tokenizer(models.BPE()), pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(corpus.pattern), "isolated"), as_bytes])
    trainer = trainers.BpeTrainer(vocab_size=8192, initial_alphabet=as_bytes.alphabet(), show_progress=False)
    with gzip.open(folder / "sotu.txt.gz", "rt", encoding="utf-8-sig", newline="") as lines:
        theirs.train_from_iterator(lines, trainer)
    seconds = time.perf_counter() - began
    row = {"corpus": "sotu.txt.gz", "vocab_size": 8192, "pretokens": len(corpus), "seconds": round(ours, 2)}
    row |= {key: getattr(result, key) for key in ("status", "bpe_tokens", "tokens", "lower_bound")}
    row |= {"gap_percent": round(100 * result.gap, 5), "huggingface_seconds": round(seconds, 2)}
    return row | {"times_huggingface": round(ours / seconds, 2)}


CASES = {
    "32k-default": partial(whole, size=32_768, gap=0.001),
    "32k-close": partial(whole, size=32_768, gap=0.00035),
    "8k": partial(whole, size=8192, gap=0.0043),
    "16k": partial(whole, size=16_384, gap=0.001),
    "64k": partial(whole, size=65_536, gap=0.0002),
    "128k": partial(whole, size=131_072, gap=0.0001),
    "tenth": partial(fresh, trained, name=MIXED, size=32_768, top=63_311),
    "text-against-huggingface": partial(fresh, from_text),
    "chinese": partial(fresh, trained, name="zh_pg27166.txt", size=4096, gap=0.0008),
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
