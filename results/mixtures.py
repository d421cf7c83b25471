"""Many sources in one vocabulary: the total, the worst language and weights, each beside BPE and held out.

Usage: python results/mixtures.py CORPUS_FOLDER [CASE...]     (writes results/mixtures.csv and mixtures.png)
"""

import resource
import sysconfig
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from heldout import book
from matplotlib.figure import Figure
from measure import HERE, Row, fresh, run_cases, warm_up

import tokenizer_models as tm

SIZE = 16_384
WEIGHTS = {"english": 1, "finnish": 8, "chinese": 20, "python": 1}


def languages(folder: Path, part: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((folder / "ntrex" / part).glob("*.txt"))}


def trained(mixture: tm.Mixture, **options: Any) -> tuple[tm.Result, Row]:
    """The seconds run from the counts to the result."""
    warm_up()
    result = tm.train(mixture, SIZE, progress=False, **options)
    row = {"status": result.status, "min_count": result.scope.min_count, "gap_percent": round(100 * result.gap, 3)}
    row["seconds"] = round(result.seconds, 1)
    row["peak_gb"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)
    began = time.perf_counter()
    row["verdict"] = tm.verify(result, mixture).verdict
    return result, row | {"verify_seconds": round(time.perf_counter() - began, 1)}


def compared(table: pd.DataFrame, prefix: str) -> Row:
    """Our total and worst source, and the baseline's, from a table of `evaluate`."""
    ours, baseline = (table[table["tokenizer"] == name] for name in ("ours", "baseline"))
    row = {}
    for name, combine in (("total", sum), ("worst", max)):
        mine, theirs = combine(ours["tokens"]), combine(baseline["tokens"])
        row |= {name: mine, f"baseline_{name}": theirs, f"{name}_fewer_percent": round(100 - 100 * mine / theirs, 2)}
    row |= {"gini": round(ours["gini"].iloc[0], 4), "baseline_gini": round(baseline["gini"].iloc[0], 4)}
    return {prefix + key: value for key, value in row.items()}


def total(folder: Path) -> Row:
    mixture = tm.Mixture({name: tm.Corpus.from_files(path) for name, path in languages(folder, "train").items()})
    result, row = trained(mixture)
    tokenizers = {"ours": result, "baseline": tm.train(mixture, SIZE, formulation="bpe", progress=False)}
    row |= {"baseline": "BPE"} | compared(tm.evaluate(tokenizers, mixture), "")
    return row | compared(tm.evaluate(tokenizers, languages(folder, "heldout")), "heldout_")


def parity_bpe(files: dict[str, Path], pattern: str) -> Any:
    """Hugging Face's parity-aware BPE, balanced on the training text."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    tokenizer, as_bytes = Tokenizer(models.BPE()), pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), as_bytes])
    trainer = trainers.ParityBpeTrainer(SIZE - 256, initial_alphabet=as_bytes.alphabet(), show_progress=False)
    texts = [[path.read_bytes().decode("utf-8-sig")] for path in files.values()]
    trainer.train_from_iterator(tokenizer, train_iterators=texts, dev_iterators=texts)
    return tokenizer


def worst(folder: Path) -> Row:
    files = languages(folder, "train")
    mixture = tm.Mixture({name: tm.Corpus.from_files(path, pattern="gpt4o") for name, path in files.items()})
    result, row = trained(mixture, objective="worst", gap=0.01, time_limit=120)
    tokenizers = {"ours": result, "baseline": parity_bpe(files, mixture.pattern)}
    tokenizers["BPE"] = tm.train(mixture, SIZE, formulation="bpe", progress=False)
    heldout = tm.evaluate(tokenizers, languages(folder, "heldout"))
    draw(heldout.replace({"tokenizer": {"baseline": "parity-aware BPE"}}))
    row |= {"baseline": "ParityBpeTrainer"} | compared(tm.evaluate(tokenizers, files), "")
    return row | compared(heldout, "heldout_")


def draw(table: pd.DataFrame) -> None:
    figure = Figure(figsize=(8, 9), layout="constrained")
    above, below = figure.subplots(2, height_ratios=(2.2, 1))
    tm.plots.by_source(table, above)
    tm.plots.total_against_worst(table, below)
    figure.savefig(HERE / "mixtures.png", dpi=90)


def standard_library() -> tuple[tm.Corpus, tm.Corpus]:
    """The modules at the top of Python's standard library, with every tenth held out."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return tm.Corpus.from_files([path for path in files if path not in files[9::10]]), tm.Corpus.from_files(
        files[9::10]
    )


def weighted(folder: Path) -> Row:
    books = {"english": "sotu", "finnish": "fi_pg7000", "chinese": "zh_pg27166"}
    splits = {name: book(title, folder) for name, title in books.items()} | {"python": standard_library()}
    mixture = tm.Mixture({name: training for name, (training, _) in splits.items()}, WEIGHTS)
    result, row = trained(mixture)
    bpe = tm.train(mixture, SIZE, formulation="bpe", progress=False).tokenizer
    row["baseline"] = "BPE with the same weights"
    for name, (_, heldout) in splits.items():
        row[f"heldout_{name}_fewer_percent"] = round(
            100 - 100 * result.tokenizer.count(heldout) / bpe.count(heldout), 2
        )
    return row


CASES = {
    "total": partial(fresh, total),
    "worst": partial(fresh, worst),
    "weighted": partial(fresh, weighted),
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
