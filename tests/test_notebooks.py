"""The notebooks, and what only a real kernel can show."""

import re
import time
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import run_kernel
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

FOLDER = Path(__file__).parents[1] / "notebooks"
CLAIMS = {  # what each notebook's text says, in terms of its variables
    "1-quick-start": """
assert check.ok and result.gap <= 0.001
assert result.lower_bound <= tokenizer.count(corpus) == result.tokens < bpe.tokens
assert loaded(sentence)["input_ids"] == ids
""",
    "2-cuts-and-proofs": """
assert (round(toy_lp, 3), round(toy_cut, 3), min(counts.values())) == (165, 170, 170)
assert list(bounds.values()) == sorted(bounds.values()) and bounds["none"] + 100 < max(bounds.values()) <= result.tokens
assert result.status == "optimal" and check.ok and check.checked_bound == result.tokens == ours.lower_bound
""",
    "3-formulations": """
assert results["convextok"].lower_bound <= crossed.min(axis=None)
assert list(crossed.idxmin()[1:]) == ["jolt", "toast"]
assert len(greedy.encode(word)) > len(shortest.encode(word))
assert sizes.tokens.is_monotonic_decreasing and (sizes.tokens < sizes.bpe_tokens).all()
""",
    "4-solver-bake-off": """
assert len(table) == 6 and table.status.isin(["optimal", "gap_reached"]).all()
problems = table.groupby(["formulation", "vocab_size"])
assert (problems.lower_bound.max() <= problems.tokens.min()).all()
assert list(methods.method) == ["core", "direct"] and methods.gap.is_monotonic_increasing
""",
    "5-your-own-model": """
assert fair.objective_bound <= fair.objective < ratios["fewest tokens"].max()
assert abs(fair.objective - ratios["fair"].max()) < 1e-6
assert tm.verify(built_in, mix) and abs(built_in.objective / fair.objective - 1) < 0.03
assert ruled.tokenizer.pieces(" object") == [b" object"]
assert sum(token.isspace() for token in ruled.tokenizer.tokens) <= 2
""",
    "6-running-text": """
assert check.ok and ours.gap <= 0.01
assert ours.lower_bound <= ours.tokens < superbpe.tokens < bpe.tokens
assert table.tokens.is_monotonic_decreasing
""",
}


def executed(cells, folder):
    return NotebookClient(new_notebook(cells=cells), timeout=900).execute(cwd=folder).cells


def assert_clean(cells, may_compile=False):
    """Each picture shows once, and there is no path, nor any warning but that of a first run."""
    for cell in (cell for cell in cells if cell.cell_type == "code"):
        draws = re.search(r"tm\.plots\.(?!relax|colored)", cell.source)
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == bool(draws), cell.source
        for output in cell.outputs:
            text = output.get("text", "") + output.get("data", {}).get("text/plain", "")
            if may_compile and re.fullmatch(r"Compiling kernels.*\n", text):
                continue
            assert output.output_type != "error" and output.get("name") != "stderr", text
            assert not re.search(r"Warning|/tmp/|/home/|site-packages", text)


def test_every_notebook_is_saved_with_its_outputs():
    assert {path.stem for path in FOLDER.glob("*.ipynb")} == set(CLAIMS)
    for name in CLAIMS:
        cells = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4).cells
        counts = [cell.execution_count for cell in cells if cell.cell_type == "code"]
        assert counts == list(range(1, len(counts) + 1))
        assert_clean(cells)


@pytest.mark.parametrize("name", CLAIMS)
def test_notebook_runs_and_its_claims_hold(name, tmp_path):
    cells = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4).cells
    assert_clean(executed([*cells, new_code_cell(CLAIMS[name])], tmp_path), may_compile=True)
    assert not list(tmp_path.iterdir())


HARD_SOLVE = """
from pydoc_data.topics import topics
import tokenizer_models as tm

corpus = tm.Corpus.from_texts(topics.values()).top(3000)
report = lambda step: print("under way", flush=True)
result = tm.train(corpus, 640, gap=0, min_count=5, time_limit=300, progress=report, {})
"""
AFTERWARDS = """
assert result.status == "interrupted", result
assert result.lower_bound <= result.tokens == result.tokenizer.count(corpus) < corpus.total_bytes
result.save("out")
assert tm.verify("out", corpus.whole).ok
assert tm.load("out").decode(result.tokenizer.encode("any 文本")) == "any 文本"
assert tm.train(corpus.top(20), 260, gap=0, method="direct").status == "optimal"
"""


@pytest.mark.parametrize("options", ["formulation='jolt'", "method='direct', backend='pdlp'"])
def test_interrupting_a_solve_leaves_a_usable_result(options, tmp_path):
    with run_kernel(cwd=tmp_path) as client:
        interrupts = []

        def interrupt_once(message):
            if "under way" in message["content"].get("text", "") and not interrupts:
                time.sleep(2)  # any moment must do; this one is likely to be inside the search or the backend
                interrupts.append(client.parent.interrupt_kernel())

        for code in (HARD_SOLVE.format(options), AFTERWARDS):
            reply = client.execute_interactive(code, output_hook=interrupt_once, timeout=900)["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
