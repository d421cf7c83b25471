"""Whole corpora: proven gap, time and peak memory, beside BPE.

Usage: python results/scale.py CORPUS_FOLDER [CASE...]     (writes results/scale.csv)

The case `linux` needs LINUX_SOURCE, the folder of an unpacked kernel source.
"""

import os
import resource
import time
from functools import partial
from pathlib import Path
from typing import Any

from measure import Row, fresh, run_cases, trained, warm_up

import tokenizer_models as tm

MIXED, HELDOUT = "mixed-train.counts.json.gz", "mixed-heldout.counts.json.gz"


def whole(folder: Path, size: int, gap: float, **options: Any) -> Row:
    return fresh(trained, folder, MIXED, size, gap=gap, heldout=HELDOUT, time_limit=150, **options)


def linux(folder: Path) -> Row:
    """Every file in UTF-8 under LINUX_SOURCE, an unpacked `linux-source` of Debian's. The seconds include counting."""
    paths = [path for path in sorted(Path(os.environ["LINUX_SOURCE"]).rglob("*")) if is_text(path)]
    warm_up()
    began = time.perf_counter()
    corpus = tm.Corpus.from_files(paths, read_as="text")
    counted = time.perf_counter() - began
    result = tm.train(corpus, 65_536, progress=False)
    row = {
        "corpus": "linux-source",
        "vocab_size": 65_536,
        "pretokens": len(corpus),
        "min_count": result.scope.min_count,
    }
    row |= {key: getattr(result, key) for key in ("status", "bpe_tokens", "tokens", "lower_bound")}
    row |= {"gap_percent": round(100 * result.gap, 5), "seconds": round(counted + result.seconds, 2)}
    row["peak_gb"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)
    row |= {"bytes": corpus.total_bytes, "counting_seconds": round(counted, 2)}
    return row | {"checked_bound": tm.verify(result, corpus).checked_bound}


def is_text(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    data = path.read_bytes()
    return b"\0" not in data and data.decode(errors="ignore").encode() == data


CASES = {
    "32k-default": partial(whole, size=32_768, gap=0.001, verify=True),
    "32k-no-floor": partial(whole, size=32_768, gap=0.001, min_count=1, verify=True),
    "32k-close": partial(whole, size=32_768, gap=0.00035),
    "8k": partial(whole, size=8192, gap=0.0043),
    "64k": partial(whole, size=65_536, gap=0.0002),
    "128k": partial(whole, size=131_072, gap=0.0001),
    "tenth": partial(fresh, trained, name=MIXED, size=32_768, top=63_311, heldout=HELDOUT),
    "linux": partial(fresh, linux),
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
