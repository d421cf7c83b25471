import brute
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.methods.whole_model import relaxing

TRIANGLES = dict.fromkeys(["abc", "bca", "cab", "xyz", "yzx", "zxy"], 10)


def test_relax_leaves_the_fractional_solution_and_reports_each_round():
    model = tm.formulations.convextok(brute.tiny_problem(TRIANGLES, 3, max_token_bytes=2))
    plain = tm.relax(model)
    assert (plain.status, len(plain.rounds), plain.bound) == ("optimal", 1, pytest.approx(120))
    assert model.select["ab"].value == pytest.approx(0.5) == model.flow["abc", 0, 2].value
    cut = tm.relax(model, cuts=["conflict-cycles"])
    assert (cut.status, cut.bound) == ("no_cuts", pytest.approx(130))
    assert cut.rounds[1].cuts["conflict-cycles"] > 0


@pytest.mark.parametrize("name", ["convextok", "jolt"])
def test_a_large_model_is_relaxed_from_the_sweep(prose, name, monkeypatch):
    model = brute.MODELS[name](tm.Problem(prose.top(200), 316, min_count=20))
    model.spaces = pyo.Constraint(expr=sum(x for token, x in model.select.items() if token.startswith(b" ")) <= 10)
    exact = tm.relax(model, backend="highs")
    monkeypatch.setattr(relaxing, "SMALL_LATTICE", 0)
    quick = tm.relax(model)
    assert quick.backend == "halpern"
    assert exact.bound * (1 - 1e-4) <= quick.bound <= exact.bound + 1e-3
    assert pyo.value(model.total_tokens) == pytest.approx(exact.bound, rel=1e-3)


def test_the_relaxation_has_a_row_for_each_candidate(prose):
    result = tm.train(prose, 400, gap=0.01)
    table = result.relaxation
    assert list(table.columns) == ["token", "selected", "x", "load", "margin", "uses"]
    assert set(table.token[table.selected]) == set(result.tokenizer.tokens)
    assert table.x.sum() == pytest.approx(144, abs=0.01)
    assert (table.load - table.margin).tolist() == pytest.approx([result.slot_price] * len(table))
    assert table.x[table.margin > result.slot_price / 2].min() > 0.9
    with pytest.raises(tm.InputError, match="no relaxation"):
        tm.train(prose, 400, formulation="bpe").explain(" the")


def test_explain_names_uses_and_rivals():
    result = tm.train(tm.Corpus.from_counts({"abc": 10, "abd": 9, "xy": 1, "<b>": 1}), 257, min_count=1, gap=0)
    inside, outside = result.explain("abc"), result.explain("ab")
    assert (inside.selected, inside.uses, inside.saving, inside.rivals) == (
        True,
        10,
        20,
        dict.fromkeys([b"a", b"b", b"c"], 10),
    )
    assert (outside.selected, outside.uses, outside.saving) == (False, 9, 9)
    assert "<b>" not in result.explain("<b>")._repr_html_()
    with pytest.raises(tm.InputError, match="occurs in no pretoken"):
        result.explain("qq")


@settings(max_examples=25)
@given(
    brute.tiny_problems(filters=False),
    st.sampled_from(["convextok", "jolt", "toast"]),
    st.sampled_from(["auto", "direct"]),
)
def test_the_proven_cost_of_forcing_a_token_is_never_overstated(problem, name, method):
    backend = "highs" if method == "direct" else "auto"
    result = tm.solve(brute.MODELS[name](problem), gap=0, method=method, backend=backend)
    everyone = [(set(each.tokens), each.count(problem.corpus)) for each in brute.tokenizers(problem, brute.RULES[name])]
    for token in result.relaxation.token:
        found = result.explain(token)
        other_way = min(count for tokens, count in everyone if (token in tokens) != found.selected)
        assert result.tokens + found.least_cost <= other_way + 1e-4


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_forcing_out_a_whole_pretoken_brings_back_the_candidates_that_it_dominates(method):
    result = tm.train(tm.Corpus.from_counts({"abcdef": 100, "xy": 3}), 257, min_count=1, method=method)
    assert 90 <= result.explain("abcdef").least_cost <= 100  # "abcde" would take its slot


def test_the_proven_cost_of_a_common_word_is_near_the_real_one(prose):
    result, without = (tm.train(prose, 400, min_count=1, forbid=forbid) for forbid in ([], [" the"]))
    assert 0.5 < result.explain(" the").least_cost / (without.tokens - result.tokens) <= 1


def test_the_proven_cost_under_a_users_row_is_never_overstated():
    def solved(*left_out):
        model = tm.formulations.convextok(tm.Problem(tm.Corpus.from_counts({"abcd": 10, "xy": 3, "pq": 2}), 258))
        model.row = pyo.Constraint(expr=model.select["xy"] + model.select["abcd"] <= 1)
        for token in left_out:
            model.select[token].fix(0)
        return tm.solve(model, gap=0)

    result = solved()
    for token in result.tokenizer.tokens:
        assert result.tokens + result.explain(token).least_cost <= solved(token).tokens + 1e-4
