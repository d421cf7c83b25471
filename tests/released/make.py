"""Saves the files that test_released.py opens. Run it once, with a release installed: python make.py 0.3.0

The text is 0.2.0's page on certificates. Releases before 0.3.0 have no mixtures, ranks or running text.
"""

import signal
import sys
from pathlib import Path

import tokenizer_models as tm


def interrupt_at(stage):
    """A progress callback that presses Ctrl-C, once, when a stage first reports."""
    pending = [stage]

    def report(step):
        if step.stage in pending:
            pending.clear()
            signal.raise_signal(signal.SIGINT)

    return report


if __name__ == "__main__":
    folder, text = Path(__file__).parent / sys.argv[1], Path(__file__).with_name("text.txt")
    corpus = tm.Corpus.from_files(text)
    corpus.save(folder / "counts.json.gz")
    with_special = tm.Corpus.from_files(text, pattern="gpt2", specials="<|end|>")
    options = {"min_count": 2, "max_token_bytes": 8, "force": ["leaf"], "forbid": [" the"], "top": 400, "pad": True}
    tm.train(with_special, 300, gap=0, **options).save(folder / "shortest")
    proof = {"formulation": "jolt", "gap": 0, "cuts": ["cycles"], "threads": 1, "min_count": 1}
    tm.train(corpus, 400, **proof).save(folder / "greedy")
    tm.train(corpus, 300, formulation="toast", min_ngram_count=5).save(folder / "split-tree")
    tm.train(corpus, 300, formulation="bpe").save(folder / "merges")
    tm.train(corpus, 400, min_count=1, checkpoint=folder / "checkpoint-sweep", progress=interrupt_at("sweep"))
    late_stage = "branch" if sys.argv[1] == "0.2.0" else "cuts"
    tm.train(corpus, 400, **proof, checkpoint=folder / "checkpoint-cuts", progress=interrupt_at(late_stage))
    tm.bakeoff(corpus.top(20), 260, formulations=["convextok", "bpe"], out=folder / "bakeoff.csv")
    if hasattr(tm, "Mixture"):
        tm.train(corpus, 300, formulation="ranks", eos_token="</s>").save(folder / "ranks")
        tm.train(corpus, 320, extend=folder / "ranks").save(folder / "extended")
        tm.train(tm.Corpus.from_files(text, pattern="superwords"), 300, gap=0.02).save(folder / "superwords")
        halves = tm.Mixture({"all": corpus, "top": corpus.top(50)}, weights={"all": 1, "top": 2.5})
        tm.train(halves, 300, objective="worst", gap=0.02).save(folder / "worst")
