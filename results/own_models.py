"""A user's own costs, rows and variables: the fast path beside HiGHS alone, on pg11 at 512 with min_count=5.

python results/own_models.py CORPUS_FOLDER [CASE...]
"""

import time
from collections import defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path

import pyomo.environ as pyo
from measure import Row, fresh, read, run_cases

import tokenizer_models as tm
from tokenizer_models.formulations import convextok, flow_model, jolt, minimise_tokens, total

CAP = 21  # HiGHS alone is stopped after this many times the fast path's seconds


def cost_per_byte(problem):
    model = convextok(problem)
    model.total_tokens.expr += sum(10 * len(token) * x for token, x in model.select.items())
    return model


def few_spaces(problem, base=convextok):
    model = base(problem)
    model.spaces = pyo.Constraint(expr=sum(x for token, x in model.select.items() if token.startswith(b" ")) <= 40)
    return model


def splits_in_two(problem):
    """Every token is two selected tokens or bytes, joined."""
    model = convextok(problem)
    tokens = [token for token in model.select if len(token) > 2]
    model.splits = pyo.Set(initialize=[(token, at) for token in tokens for at in range(1, len(token))])
    model.split = pyo.Var(model.splits, bounds=(0, 1))
    model.halves = pyo.ConstraintList()
    for token, at in model.splits:
        for half in (token[:at], token[at:]):
            if len(half) > 1:
                model.halves.add(model.split[token, at] <= model.select[half])

    @model.Constraint(tokens)
    def has_a_split(m, token):
        return m.select[token] <= sum(m.split[token, at] for at in range(1, len(token)))

    return model


def splits_as_trees(problem):
    """The same vocabularies in a far tighter model: each occurrence of a token is split, down to its bytes."""
    model = convextok(problem)
    words = [word for word in problem.corpus.pretokens if len(word) > 2]
    spans = [
        (w, i, j)
        for w, word in enumerate(words)
        for i, j in combinations(range(len(word) + 1), 2)
        if word[i:j] in model.select
    ]
    model.split = pyo.Var([(w, i, k, j) for w, i, j in spans if j - i > 2 for k in range(i + 1, j)], bounds=(0, 1))
    as_half = defaultdict(list)
    for (w, i, k, j), split in model.split.items():
        as_half[w, i, k].append(split)
        as_half[w, k, j].append(split)
    model.trees = pyo.ConstraintList()
    for w, i, j in spans:
        present = total([model.flow[words[w], i, j], *as_half[w, i, j]])
        model.trees.add(present <= model.select[words[w][i:j]])
        if j - i > 2:
            model.trees.add(present <= total(model.split[w, i, k, j] for k in range(i + 1, j)))
    return model


def my_jolt(problem):
    model, paths = flow_model("my jolt", problem, rule="greedy")

    @model.Constraint(model.token_edges)
    def longest_match(m, edge):
        return total([paths.select[edge], *paths.shorter_than(edge)]) <= 1

    return minimise_tokens(model, paths, paths.tokens_in)


def timed(folder: Path, formulation, **options) -> Row:
    """Seconds run from the counts to the result, with the building and reading of the model."""
    corpus, small = read(folder, "pg11.txt"), tm.Corpus.from_counts({"abcd": 5, "bcda": 5, " cdab": 5})
    tm.train(small, 258, formulation=formulation, gap=0, progress=False)  # loads the kernels
    began = time.perf_counter()
    result = tm.train(corpus, 512, formulation=formulation, min_count=5, progress=False, **options)
    return {
        "status": result.status,
        "objective": result.objective or result.tokens,
        "bound": result.objective_bound or result.lower_bound,
        "gap_percent": None if result.gap is None else round(100 * result.gap, 4),
        "seconds": round(time.perf_counter() - began, 2),
    }


def beside_highs(formulation, folder: Path, gap: float = 0.002) -> Row:
    ours = fresh(timed, folder, formulation, gap=gap)
    alone = fresh(
        timed,
        folder,
        formulation,
        gap=gap,
        method="direct",
        time_limit=CAP * ours["seconds"],
    )
    ratio = round(alone["seconds"] / ours["seconds"], 1)
    return ours | {f"baseline_{name}": value for name, value in alone.items()} | {"baseline_over_ours": ratio}


def beside_name(formulation, folder: Path) -> Row:
    ours, named = (fresh(timed, folder, each) for each in (formulation, "jolt"))
    ratio = round(named["seconds"] / ours["seconds"], 2)
    return ours | {f"baseline_{name}": value for name, value in named.items()} | {"baseline_over_ours": ratio}


CASES = {
    "cost-per-byte": partial(beside_highs, cost_per_byte),
    "few-spaces": partial(beside_highs, few_spaces),
    "few-spaces-jolt": partial(beside_highs, partial(few_spaces, base=jolt)),
    "splits-in-two": partial(beside_highs, splits_in_two, gap=0.025),
    "splits-in-two-for-a-minute": partial(fresh, timed, formulation=splits_in_two, time_limit=58),
    "splits-as-trees": partial(fresh, timed, formulation=splits_as_trees, time_limit=120),
    "jolt-as-function": partial(beside_name, jolt),
    "jolt-copied": partial(beside_name, my_jolt),
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
