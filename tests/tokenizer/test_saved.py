import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import RULES, Tokenizer, load
from tokenizer_models.tokenizer.huggingface import compact_json
from tokenizer_models.tokenizer.saved import _digest

from .cases import example, tokenizers

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=5,
)


def written(tokenizer, folder):
    for name, content in tokenizer.files().items():
        if content is not None:
            (folder / name).write_bytes(content)
    return folder


@given(tokenizers([*RULES]))
def test_save_and_load(tmp_path, case):
    tokenizer, text = case
    tokenizer.save(tmp_path)
    loaded = load(tmp_path)
    assert loaded == tokenizer
    assert loaded.encode(text, True) == tokenizer.encode(text, True)
    on_disk = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert on_disk == {name: content for name, content in loaded.files().items() if content is not None}


def test_merges_are_readable():
    tokenizer = Tokenizer([b" a", b" a\n"], "merges", merges=[(32, 97), (256, 10)])
    assert tokenizer.files()["merges.txt"].decode() == "#version: 0.2\nĠ a\nĠa Ċ\n"


@settings(max_examples=150)
@given(st.sampled_from([*RULES]), st.integers(0, 9), st.integers(0, 10**6), st.binary(max_size=2), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, rule, which, where, patch, truncate):
    tokenizer = example(rule, r"\S+")
    folder = written(tokenizer, tmp_path_factory.mktemp("damaged"))
    paths = sorted(folder.iterdir())
    path = paths[which % len(paths)]
    content = path.read_bytes()
    at = where % len(content)
    path.write_bytes(content[:at] + patch + (b"" if truncate else content[at + 1 :]))
    try:
        assert load(folder) == tokenizer
    except InputError as error:
        assert "vocabulary.json" in str(error)


@settings(max_examples=150)
@given(st.sampled_from([*RULES]), st.integers(0, 10), json_values)
def test_any_field_with_a_matching_checksum_is_refused_or_works(tmp_path_factory, rule, which, value):
    folder = written(example(rule, None), tmp_path_factory.mktemp("edited"))
    record = json.loads((folder / "vocabulary.json").read_bytes())
    del record["checksum"]
    record[list(record)[which]] = value
    (folder / "vocabulary.json").write_text(json.dumps(record | {"checksum": _digest(compact_json(record))}))
    try:
        tokenizer = load(folder)
    except InputError:
        return
    assert tokenizer.decode(tokenizer.encode("abab é")) == "abab é"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("vocabulary.json", '"ab"', '"zz"', "edited"),
        ("vocabulary.json", '"version":2', '"version":3', "version is 3"),
        ("tokenizer.json", '"ab"', '"zz"', "may disagree"),
    ],
)
def test_hand_edits_are_noticed(tmp_path, name, old, new, message):
    path = written(example("shortest"), tmp_path) / name
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_reformatting_is_not_an_edit(tmp_path):
    for path in written(example("shortest"), tmp_path).iterdir():
        path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2))
    assert load(tmp_path) == example("shortest")


def test_missing_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"no vocabulary\.json"):
        load(tmp_path)
    (written(example("split-tree"), tmp_path) / "ngrams.bin").unlink()
    with pytest.raises(InputError, match=r"ngrams\.bin"):
        load(tmp_path)


def test_a_fresh_process_imports_no_solver_and_saves_the_same_bytes(tmp_path):
    folders = [tmp_path / rule for rule in RULES]
    for folder in folders:
        example(folder.name, specials=["END", "ab", "<é>", "<ü>"]).save(folder)
    script = """if True:
        import pathlib, sys, tokenizer_models as tm
        for folder in map(pathlib.Path, sys.argv[1:]):
            tokenizer = tm.load(folder)
            assert tokenizer.decode(tokenizer.encode("abab")) == "abab"
            for name, content in tokenizer.files().items():
                assert content is None or content == (folder / name).read_bytes(), name
        print(*sys.modules)
    """
    env, root = os.environ | {"PYTHONHASHSEED": "7"}, Path(__file__).parents[2]
    modules = subprocess.check_output([sys.executable, "-c", script, *folders], text=True, env=env, cwd=root)
    heavy = {"pyomo", "solvers.engine", "highspy", "pyscipopt", "ortools", "pandas", "tokenizers", "transformers"}
    assert not heavy & set(modules.split())
