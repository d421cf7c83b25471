"""Nichol's cut families beside the lifted ones: the bound against time and against rows.

Usage: python results/cut_families.py CORPUS_FOLDER     (writes results/cut_families.csv and .png)

All run on one flow model, with HiGHS's simplex, and the root LP is left out of the time.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from measure import HERE, NICHOL, read

import tokenizer_models as tm

TOP, VOCAB_SIZE, SECONDS = 2000, 510, 15
FAMILIES = [["conflict-cycles"], ["hulls"], ["conflict-cycles", "hulls"], ["pairs"], ["pairs", "cycles"]]


def main(folder: Path) -> None:
    corpus = read(folder, "pg1342.txt", "nanochat").top(TOP)
    filters = {name: NICHOL[name] for name in ("min_count", "max_token_bytes")}
    optimum = tm.train(corpus, VOCAB_SIZE, gap=0, **filters)
    rows = []
    for names in FAMILIES:
        model = tm.formulations.convextok(tm.Problem(corpus, VOCAB_SIZE, reduce=True, **filters))
        with tm.CutManager(model, "highs", tm.cuts.families(names)) as manager:
            manager.solve()
            seconds, base = 0.0, manager.program.rows
            for step in manager.rounds(time_limit=SECONDS):
                seconds += step.solve_seconds + step.separation_seconds
                rows.append((" + ".join(names), step.number, round(seconds, 2), step.rows - base, round(step.bound, 2)))
    table = pd.DataFrame(rows, columns=["families", "round", "seconds", "cut_rows", "bound"])
    table.assign(optimum=optimum.tokens).to_csv(HERE / "cut_families.csv", index=False)
    print(table.groupby("families", sort=False).last(), optimum)


def draw() -> None:
    table = pd.read_csv(HERE / "cut_families.csv")
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2, sharey=True), ("seconds", "cut_rows"), strict=True):
        axes.axhline(table.optimum[0], color="black", linestyle=":", label="proved optimum")
        for name, steps in table.groupby("families", sort=False):
            axes.plot(steps[column], steps.bound, marker=".", label=name)
        axes.set(xlabel=column.replace("_", " "), ylabel="lower bound")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(HERE / "cut_families.png", dpi=130)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
    draw()
