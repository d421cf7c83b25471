import brute
import highspy
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_models as tm

TRIANGLES = brute.tiny_problem(dict.fromkeys(["abc", "bca", "cab", "xyz", "yzx", "zxy"], 10), 3, max_token_bytes=2)


@settings(max_examples=15)
@given(brute.tiny_problems(slots=3), st.sampled_from(["convextok", "jolt", "toast"]))
def test_a_cores_bounds_hold_for_the_whole_problem(problem, formulation):
    optimum = brute.optimum(problem, brute.RULES[formulation])
    core = tm.presolve(problem, formulation)
    result = tm.solve(core, backend="highs", gap=0, progress=False)
    assert tm.verify(result, problem.corpus).checked_bound == result.certificate.bound
    assert result.lower_bound <= optimum <= result.tokens
    assert tm.solve(core, gap=0, progress=False).lower_bound == optimum


@pytest.mark.parametrize(
    ("options", "proof"),
    [
        ({}, "certificate"),
        ({"backend": "scip"}, "branch-and-bound"),
        ({"backend": "halpern"}, "branch-and-bound"),
        ({"backend": "highs", "cuts": ["pairs", "cycles"]}, "duals"),
        ({"backend": "highs", "cuts": ["conflict-cycles"]}, "duals"),
        ({"backend": "highs", "cuts": ["hulls"]}, "duals"),
    ],
)
def test_any_backend_solves_a_core(options, proof):
    core = tm.presolve(TRIANGLES)
    result = tm.solve(core, gap=0, progress=False, **options)
    assert (result.tokens, result.lower_bound, result.proof) == (130, 130, proof)
    assert result.backend == options.get("backend", "halpern")
    assert {bytes(token) for token, x in core.select.items() if x.value} == set(result.tokenizer.tokens)
    assert core.select["ab"] is core.select[b"ab"] and core.select["ab"].is_binary()


@pytest.mark.parametrize("name", ["core.mps", "core.lp"])
def test_a_written_core_has_the_optimum(name, tmp_path):
    tm.presolve(TRIANGLES).write(str(tmp_path / name), io_options={"symbolic_solver_labels": True})
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / name))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(130)


@pytest.mark.parametrize("backend", ["auto", "highs"])
def test_a_changed_core_is_refused(backend):
    fixed, longer = tm.presolve(TRIANGLES), tm.presolve(TRIANGLES)
    fixed.select["ab"].fix(0)
    longer.row = pyo.Constraint(expr=longer.select["ab"] + longer.select["bc"] <= 0)
    for core in (fixed, longer):
        with pytest.raises(tm.InputError, match="has been changed"):
            tm.solve(core, backend=backend, progress=False)


@pytest.mark.parametrize("formulation", ["bpe", "jolt-escalating"])
def test_presolve_needs_a_flow_model(formulation):
    with pytest.raises(tm.InputError, match=r"flow block|no Pyomo model"):
        tm.presolve(TRIANGLES, formulation)


def test_long_candidates_have_no_core():
    problem = tm.Problem(tm.Corpus.from_counts({"a" * 400: 1}, pattern=None), 260)
    with pytest.raises(tm.InputError, match="too long for the core"):
        tm.presolve(problem)
