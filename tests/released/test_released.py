"""Files saved by earlier releases load, verify and resume. make.py says how they were made."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tokenizer_models as tm
from tokenizer_models.proof import storage

SAVED = Path(__file__).parent / "0.2.0"
TEXT = SAVED / "text.txt"


@pytest.fixture(scope="module")
def corpus():
    return tm.Corpus.from_files(TEXT)


@pytest.mark.parametrize(
    ("rule", "tokens", "bound", "length", "checksum"),
    [
        ("shortest", 3525, 3525, 3745, 1021833337),
        ("greedy", 2410, 2410, 2410, 554219489),
        ("split-tree", 3712, 3709, 3712, 974617457),
        ("merges", 3831, None, 3831, 1174314370),
    ],
)
def test_a_folder_gives_the_same_ids_and_verifies(rule, tokens, bound, length, checksum):
    tokenizer, text = tm.load(SAVED / rule), TEXT.read_bytes().decode()
    ids = tokenizer.encode(text)
    assert (tokenizer.rule, len(ids), np.arange(len(ids)) @ ids) == (rule, length, checksum)
    assert tokenizer.decode(ids) == text
    found = tm.verify(SAVED / rule, tm.Corpus.from_files(TEXT, pattern=tokenizer.pattern, specials=tokenizer.specials))
    assert (found.ok, found.tokens, found.checked_bound) == (True, tokens, bound)


def test_a_certificate_keeps_its_cuts_and_branches():
    leaves = storage.read_certificate(SAVED / "greedy").leaves
    assert len(leaves) == 2 and all(leaf.terms and leaf.cycles and leaf.decisions for leaf in leaves)


@pytest.mark.parametrize(
    ("name", "options", "optimum"),
    [("sweep", {}, 2393), ("cuts", {"formulation": "jolt", "gap": 0, "cuts": ["cycles"], "threads": 1}, 2410)],
)
def test_a_checkpoint_resumes_under_its_own_scope_with_the_same_options(corpus, tmp_path, name, options, optimum):
    folder = shutil.copytree(SAVED / f"checkpoint-{name}", tmp_path / "out")
    saved = storage.certificate_from_bytes(np.load(folder / "checkpoint.npz")["certificate"].tobytes())
    assert bool(saved.leaves[0].terms) == (name == "cuts") and saved.bound < optimum
    steps = []
    result = tm.train(corpus, 400, resume=folder, progress=steps.append, **options)
    assert steps[0].lower_bound >= saved.bound
    assert result.scope.min_count == 1 and result.status in ("optimal", "gap_reached")
    assert result.lower_bound <= optimum <= result.tokens and tm.verify(result, corpus)


def test_a_counts_file_gives_the_same_corpus(corpus):
    assert tm.Corpus.from_counts(SAVED / "counts.json.gz") == corpus


def test_a_bakeoff_table_is_read_whole_and_can_be_added_to(corpus, tmp_path):
    table = tm.read_bakeoff(SAVED / "bakeoff.csv")
    assert table[["formulation", "status", "tokens"]].values.tolist() == [
        ["convextok", "optimal", 979],
        ["bpe", "heuristic", 1076],
    ]
    assert (table["backend"][0], table["lower_bound"][0], table["nonzeros"][0]) == ("highs", 979, 198)
    out = shutil.copy(SAVED / "bakeoff.csv", tmp_path)
    tm.bakeoff(corpus.top(20), 261, formulations="bpe", out=out)
    longer = tm.read_bakeoff(out)
    assert len(longer) == 3 and longer[:2].equals(table)


def test_saving_again_fixes_the_classes_of_a_folder_that_has_none(tmp_path):
    folder = shutil.copytree(SAVED / "split-tree", tmp_path / "out")
    old = tm.load(folder)
    old.save(folder)
    assert old.classes is None and tm.load(folder).classes.members and tm.load(folder) == old
    assert tm.verify(folder, tm.Corpus.from_files(TEXT, pattern=old.pattern, specials=old.specials)).ok
