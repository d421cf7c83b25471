"""Files saved by earlier releases load, verify and resume. make.py says how they were made."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tokenizer_models as tm
from tokenizer_models.proof import storage

HERE = Path(__file__).parent
SAVED, TEXT = HERE / "0.2.0", HERE / "text.txt"
RELEASES = ["0.2.0", "0.3.0"]


@pytest.fixture(scope="module")
def corpus():
    return tm.Corpus.from_files(TEXT)


@pytest.mark.parametrize(
    ("folder", "rule", "tokens", "bound", "length", "checksum"),
    [
        ("0.2.0/shortest", "shortest", 3525, 3525, 3745, 1021833337),
        ("0.2.0/greedy", "greedy", 2410, 2410, 2410, 554219489),
        ("0.2.0/split-tree", "split-tree", 3712, 3709, 3712, 974617457),
        ("0.2.0/merges", "merges", 3831, None, 3831, 1174314370),
        ("0.3.0/shortest", "shortest", 3525, 3525, 3754, 1001519538),
        ("0.3.0/greedy", "greedy", 2410, 2410, 2410, 555129177),
        ("0.3.0/split-tree", "split-tree", 3743, 3740, 3743, 999798215),
        ("0.3.0/merges", "merges", 3831, None, 3831, 1174314370),
        ("0.3.0/ranks", "ranks", 3785, 3657, 3785, 1126122645),
        ("0.3.0/extended", "ranks", 3456, 3364, 3456, 1014603262),
        ("0.3.0/superwords", "shortest", 3594, 3524, 3594, 931460874),
    ],
)
def test_a_folder_gives_the_same_ids_and_verifies(folder, rule, tokens, bound, length, checksum):
    tokenizer, text = tm.load(HERE / folder), TEXT.read_bytes().decode()
    ids = tokenizer.encode(text)
    assert (tokenizer.rule, len(ids), np.arange(len(ids)) @ ids) == (rule, length, checksum)
    assert tokenizer.decode(ids) == text
    found = tm.verify(HERE / folder, tm.Corpus.from_files(TEXT, pattern=tokenizer.pattern, specials=tokenizer.specials))
    assert (found.ok, found.tokens, found.checked_bound) == (True, tokens, bound)


def test_a_result_for_the_worst_source_verifies(corpus):
    mixture = tm.Mixture({"all": corpus, "top": corpus.top(50)}, weights={"all": 1, "top": 2.5})
    found = tm.verify(HERE / "0.3.0/worst", mixture)
    assert (found.ok, found.tokens) == (True, 4682)


def test_a_certificate_keeps_its_cuts_and_branches():
    leaves = storage.read_certificate(SAVED / "greedy").leaves
    assert len(leaves) == 2 and all(leaf.terms and leaf.cycles and leaf.decisions for leaf in leaves)


@pytest.mark.parametrize(
    ("name", "options", "optimum"),
    [("sweep", {}, 2393), ("cuts", {"formulation": "jolt", "gap": 0, "cuts": ["cycles"], "threads": 1}, 2410)],
)
@pytest.mark.parametrize("release", RELEASES)
def test_a_checkpoint_resumes_under_its_own_scope(corpus, tmp_path, release, name, options, optimum):
    folder = shutil.copytree(HERE / release / f"checkpoint-{name}", tmp_path / "out")
    saved = storage.certificate_from_bytes(np.load(folder / "checkpoint.npz")["certificate"].tobytes())
    assert bool(saved.leaves[0].terms) == (name == "cuts") and saved.bound < optimum
    steps = []
    result = tm.train(corpus, 400, resume=folder, progress=steps.append, **options)
    assert steps[0].lower_bound >= saved.bound
    assert result.scope.min_count == 1 and result.status in ("optimal", "gap_reached")
    assert result.lower_bound <= optimum <= result.tokens and tm.verify(result, corpus)


@pytest.mark.parametrize("release", RELEASES)
def test_a_counts_file_gives_the_same_corpus(corpus, release):
    assert tm.Corpus.from_counts(HERE / release / "counts.json.gz") == corpus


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


def test_a_bakeoff_table_of_format_2_is_read():
    assert tm.read_bakeoff(HERE / "0.3.0/bakeoff.csv")["tokens"].tolist() == [1001, 1076]


def test_saving_again_fixes_the_classes_of_a_folder_that_has_none(tmp_path):
    folder = shutil.copytree(SAVED / "split-tree", tmp_path / "out")
    old = tm.load(folder)
    old.save(folder)
    assert old.classes is None and tm.load(folder).classes.members and tm.load(folder) == old
    assert tm.verify(folder, tm.Corpus.from_files(TEXT, pattern=old.pattern, specials=old.specials)).ok
