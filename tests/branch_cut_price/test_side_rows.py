"""Random rows and costs, given to the core as arrays, against every vocabulary."""

import math

import brute
import numpy as np
import pyomo.environ as pyo
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import solvers
import tokenizer_models as tm
from tokenizer_models.lattice.side_rows import SideRows
from tokenizer_models.methods.branch_cut_price.data import ProofData
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.node_solve import NodeSolve
from tokenizer_models.methods.branch_cut_price.presolve import Presolved
from tokenizer_models.methods.branch_cut_price.tree import Tree

PROBLEMS = brute.tiny_problems(brute.tiny_counts(longest=4, words=4), filters=False).filter(lambda p: p.lattice.tokens)
RULES = st.sampled_from(["shortest", "greedy"])
SEEDS = st.integers(0, 2**32)


def random_side(problem, rule, seed, on_paths):
    """Rows that some vocabulary obeys, with one own variable. Returns them, and every vocabulary's columns."""
    random, lattice, words = np.random.default_rng(seed), problem.lattice_for(rule), problem.corpus.pretokens
    edges, starts = lattice.edges, lattice.starts.tolist()
    every = [*zip(edges.position.tolist(), (edges.head - edges.tail).tolist(), strict=True)]
    spans = sorted({*every, *((position, 1) for position in range(starts[-1]))})
    spans = [span for span in spans if on_paths and random.random() < 0.3]
    points = []
    for tokenizer in brute.tokenizers(problem, rule):
        sizes = [[len(tokenizer.vocabulary[k]) for k in tokenizer.encode(word.decode())] for word in words]
        flat = np.concatenate(sizes)
        pieces = set(zip((np.cumsum(flat) - flat).tolist(), flat.tolist(), strict=True))
        on_lattice = [*lattice.select(tokenizer.tokens), *(span in pieces for span in spans), *map(len, sizes)]
        points += [[*on_lattice, own] for own in (0, 1, 2)]
    points, tokens = np.array(points, float), lattice.candidates
    matrix = random.integers(-2, 3, (3, points.shape[1])) * (random.random((3, points.shape[1])) < 0.3)
    matrix[:, tokens:-1] *= on_paths
    matrix[:, -1] = np.sign(matrix[:, -1])
    sides, is_upper = matrix @ points[random.integers(len(points))], random.random(3) < 0.6
    cost = np.concatenate([random.integers(-1, 3, tokens), random.integers(-1, 3, len(spans)), edges.counts, [1]])
    program = solvers.Program(
        cost=cost,
        lower=np.zeros(len(cost)),
        upper=np.concatenate([np.ones(tokens + len(spans)), edges.length, [2]]),
        integer=np.zeros(len(cost), bool),
        matrix=sparse.csr_array(matrix),
        row_lower=np.where(is_upper, -np.inf, sides),
        row_upper=np.where(is_upper | (random.random(3) < 0.3), sides, np.inf),
        offset=3.0,
    )
    side = SideRows(program, tokens, np.array(spans, np.int64).reshape(-1, 2), len(words))
    return side, min(program.objective(point) for point in points if not program.violation(point))


def first_node(problem, rule, side, multipliers):
    data = ProofData(problem.lattice_for(rule), problem.slots, side)
    return Node(Duals.of_charges(data, np.zeros(len(data.span)), multipliers), 2.0, np.zeros(side.candidates))


@given(PROBLEMS, RULES, SEEDS)
def test_any_multipliers_give_a_bound(problem, rule, seed):
    side, optimum = random_side(problem, rule, seed, on_paths=True)
    node = first_node(problem, rule, side, np.random.default_rng(seed).normal(0, 2, 3))
    assert node.duals.value <= optimum
    assert node.priced(lambda: False).duals.value <= optimum


@settings(max_examples=12)
@given(PROBLEMS, st.sampled_from([("shortest", False), ("greedy", False), ("greedy", True)]), SEEDS)
def test_branching_proves_the_optimum(problem, kind, seed):
    """Under `shortest`, a row on flows may be met by a path that the encoder would not take, so a gap may stay."""
    side, optimum = random_side(problem, kind[0], seed, on_paths=kind[1])
    tree = Tree([first_node(problem, kind[0], side, np.zeros(3))])
    for _ in range(40):
        for branch in tree.lowest(optimum - 1):
            job = NodeSolve(
                branch.node, bool(branch.values), ["pairs"], None, optimum - 1, 0.05, solvers.Halpern(300, 1)
            )
            branch.node = [report.node for report in job.reports(lambda: False) if report.node][-1]
            branch.offer(branch.node.duals)
            branch.values.append(branch.value)
            if branch.gain(1) < 0.1 and (token := branch.branching_token()) is not None:
                tree.split(branch, token)
    assert math.ceil(tree.bound) == optimum
    assert tree.certificate() is None


@settings(max_examples=12)
@given(PROBLEMS, RULES, SEEDS, st.booleans())
def test_a_presolved_core_is_a_relaxation(problem, rule, seed, on_paths):
    side, optimum = random_side(problem, rule, seed, on_paths)
    random, edges = np.random.default_rng(seed), problem.lattice.edge_count
    use, block = random.uniform(0, 3, (2, edges)) * [[1], [rule == "greedy"]]
    x, multipliers = random.choice([0, 0.5, 1], side.candidates), random.normal(0, 2, 3)
    duals = Duals.of_charges(ProofData(problem.lattice_for(rule), problem.slots, side), use - block, multipliers)
    core = Presolved(problem, rule, Node(duals, 2.0, x).priced(lambda: False))
    with solvers.CutManager(core.model) as manager:
        assert core.is_as_built(manager.program)
        assert manager.solve(integer=True).bound <= optimum + 1e-6
    if not on_paths:
        core = Presolved(problem, rule, Node(duals, 2.0, np.full(len(x), 0.5)).priced(lambda: False))
        with solvers.CutManager(core.model) as manager:
            assert abs(manager.solve(integer=True).bound - optimum) < 1e-4


def test_a_tree_for_the_worst_source_is_certified():
    sources = {"one": {"abc": 3, "bca": 3, "cab": 3}, "two": {"xyz": 2, "yzx": 4, "zxy": 3}}
    mixture = tm.Mixture({name: tm.Corpus.from_counts(counts) for name, counts in sources.items()})
    options = {"objective": "worst", "gap": 0, "min_count": 1, "max_token_bytes": 2, "progress": False}
    for cuts in ([], None):
        result = tm.train(mixture, 259, cuts=cuts, **options)
        assert (result.objective, result.objective_bound, result.proof) == (20, 20, "certificate")
        assert tm.verify(result, mixture)
        assert cuts is None or len(result.certificate.leaves) > 1


def test_a_presolved_formulation_keeps_its_rows():
    def without_ab_or_bc(problem):
        model = tm.formulations.convextok(problem)
        model.rule_out = pyo.Constraint(expr=model.select["ab"] + model.select["bc"] <= 0)
        return model

    problem = brute.tiny_problem({"abc": 9, "bca": 9, "cab": 9, "xyz": 2, "yzx": 2, "zxy": 2}, 2, max_token_bytes=2)
    optimum = brute.optimum(problem, "shortest", lambda each: not {b"ab", b"bc"} & set(each.tokens))
    for backend in ("auto", "highs"):
        result = tm.solve(tm.presolve(problem, without_ab_or_bc), backend=backend, gap=0, progress=False)
        assert (result.tokens, result.lower_bound, result.scope.user_constraints) == (optimum, optimum, True)
