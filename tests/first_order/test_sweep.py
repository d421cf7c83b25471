from dataclasses import replace

import brute
import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given
from hypothesis import strategies as st

import solvers
import tokenizer_models as tm
from tokenizer_models import threads as workers
from tokenizer_models.formulations.compiled import CompiledModel
from tokenizer_models.formulations.recognition import recognise
from tokenizer_models.methods.first_order.bound import certify
from tokenizer_models.methods.first_order.sweep import Sweep

FORMULATIONS = st.sampled_from(["convextok", "jolt", "toast"])


def swept(problem, rule, iterations, threads=1, side=None):
    lattice = problem.lattice_for(rule)
    sweep = Sweep(lattice, threads, side)
    restarts = [sweep.start(problem.slots, lattice.forced, 1.0)]
    while restarts[-1].iterations < iterations:
        restarts.append(sweep.advance())
    return restarts


@given(brute.tiny_problems(), FORMULATIONS, st.integers(0, 2**32))
def test_any_multipliers_give_a_valid_bound(problem, formulation, seed):
    rule = brute.RULES[formulation]
    lattice = problem.lattice_for(rule)
    use, block = np.random.default_rng(seed).exponential(2, (2, len(lattice.edges.token)))
    certificate = certify(lattice, problem.slots, use, block if rule == "greedy" else None)
    assert certificate.bound <= brute.optimum(problem, rule)


@given(brute.tiny_problems(brute.tiny_counts(longest=7, words=8), slots=4), FORMULATIONS)
def test_the_sweep_rises_to_the_optimum_of_the_pyomo_lp(problem, formulation):
    model = tm.formulations.FORMULATIONS[formulation](problem)
    optimum = lp_optimum(model)
    best = max(restart.bound for restart in swept(problem, model.rule, 600))
    assert optimum - 0.01 <= best <= optimum + 1e-6


def running_problem(prose):
    words = np.random.default_rng(0).choice(np.array(prose.pretokens[:40], object), 250)
    return tm.Problem(tm.Corpus.from_texts(b"".join(words).decode(), pattern="superwords"), 280, min_count=4)


def lp_optimum(model):
    with solvers.CutManager(model) as manager:
        return manager.solve().objective


@pytest.mark.parametrize("formulation", ["convextok", "jolt"])
def test_on_running_text_it_nears_the_lp_in_as_few_steps(prose, formulation):
    problem = running_problem(prose)
    model = tm.formulations.FORMULATIONS[formulation](problem)
    optimum, best = lp_optimum(model), max(restart.bound for restart in swept(problem, model.rule, 600))
    assert 0.999 * optimum <= best <= optimum + 1e-6


@pytest.mark.parametrize("formulation", ["convextok", "jolt"])
@pytest.mark.parametrize("row", ["select", "flow", "byte_flow", "tokens_in"])
@pytest.mark.parametrize("running", [False, True])
def test_with_a_side_row_it_nears_the_lp_too(prose, formulation, row, running):
    problem = running_problem(prose) if running else tm.Problem(prose.top(60), 280, min_count=4)
    model = tm.formulations.FORMULATIONS[formulation](problem)
    plain = lp_optimum(model)
    if row == "select":
        model.mine = pyo.Constraint(expr=sum(x for token, x in model.select.items() if token[:1] == b" ") <= 5)
    elif row == "tokens_in":
        model.mine = pyo.Constraint(expr=(some := sum([*model.tokens_in.values()][::2])) >= 1.2 * pyo.value(some))
    else:
        some = sum([*getattr(model, row).values()][::3])
        model.mine = pyo.Constraint(expr=some <= 0.7 * pyo.value(some))
    optimum, side = lp_optimum(model), recognise(CompiledModel(model)).side
    best = max(restart.bound for restart in swept(problem, model.rule, 1000, side=side))
    assert plain < optimum
    assert optimum - 0.3 * (optimum - plain) <= best <= optimum + 1e-6


def test_a_copy_can_fix_tokens_and_leaves_the_sweep_as_it_was(prose):
    problem = tm.Problem(prose.top(60), 280)
    sweep = Sweep(problem.lattice)
    sweep.start(problem.slots, problem.lattice.forced, 1.0)
    best = np.argsort(sweep.advance().x)[-3:]
    other = sweep.copy()
    other.fix(best, -1)
    without = [other.advance() for _ in range(14)][-1]
    optimum = lp_optimum(tm.formulations.convextok(replace(problem, forbid=problem.lattice.spell(best))))
    assert not without.x[best].any()
    assert 0.999 * optimum <= without.bound <= optimum + 1e-6
    assert sweep.advance().bound == swept(problem, "shortest", 40)[-1].bound
    assert other.plain_certificate().bound <= lp_optimum(tm.formulations.convextok(problem)) + 1


@pytest.mark.parametrize("rule", ["shortest", "greedy"])
def test_threads_change_nothing(prose, rule, monkeypatch):
    monkeypatch.setattr(workers, "_EDGES_WORTH_A_THREAD", 100)
    problem = replace(tm.Problem(prose, 400), reduce=True)
    one, three = (swept(problem, rule, 60, threads)[-1] for threads in (1, 3))
    assert one.bound == three.bound
    assert np.array_equal(one.x, three.x)
