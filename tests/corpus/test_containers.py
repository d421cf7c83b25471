"""A file in any container gives its text, or a message that names the file and the way out."""

import csv
import io
import json
import random
import tarfile

import pandas as pd
import pytest
from xopen import xopen

from tokenizer_models.corpus import Corpus, decoding
from tokenizer_models.errors import InputError

TEXTS = ['one, "two";\r\nthree', "été\tfour", "five"]
CLEAN = Corpus.from_texts(TEXTS)
RECORDS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
TABLE = pd.DataFrame(RECORDS)


def saved(folder, name, content):
    with xopen(folder / name, "wb", threads=0) as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return folder / name


def tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("a.txt")
        member.size = 100_000
        archive.addfile(member, io.BytesIO(b"text " * 20_000))
    return buffer.getvalue()


READABLE = {
    "part-0000.json.gz": LINES,
    "lines.json": "\n" + LINES,
    "array.json": json.dumps(RECORDS),
    "pretty.json.xz": json.dumps(RECORDS, indent=2),
    "strings.json": json.dumps([*TEXTS, None]),
    "shard.jsonl.zst": LINES,
    "shard.jsonl.xz": LINES,
    "shard.jsonl.bz2": LINES,
    "a.csv": TABLE.to_csv(),
    "excel.CSV": "\ufeff" + TABLE.to_csv(sep=";", index=False, lineterminator="\r\n") + ";\r\n",
    "column.csv.gz": TABLE[["text"]].to_csv(index=False),
    "mac.csv": TABLE.to_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "capitals.csv": "sep=;\n" + TABLE.rename(columns={"text": "TEXT "}).to_csv(sep=";"),
    "spaced.csv": "id, text\n" + "".join('1, "' + text.replace('"', '""') + '"\n' for text in TEXTS),
    "a.tsv": TABLE.to_csv(sep="\t"),
    "a.parquet.gz": TABLE.to_parquet(),
}
REFUSED = {
    "counts.json": ('{" the": 12, "text": 3}', "--counts"),
    "pretty-counts.json.gz": ('{\n" the": 12,\n" cat": 3\n}', "--counts"),
    "counts.txt": ('{" the": 12, " cat": 3}', "--counts"),
    "body.json": ('[{"body": "a"}]', "--text-field"),
    "broken.json": ('[{"text": "a"},', "--read-as text"),
    "shard-000": (LINES, "--read-as jsonl"),
    "other.csv": ("id,body\n1,a\n", r"\['id', 'body'\].*--text-field"),
    "titled.csv": ("Report\n\nid,text\n1,a\n", "If line 3 is the header"),
    "unquoted.csv": ("text\nwell, well\n", "line 2.*quoted"),
    "unclosed.csv": ('id,text\n1,"a\n2,b\n', "line 2.*quoted"),
    "twice.csv": ("text,text\na,b\n", "two columns"),
    "texts.tar.gz": (tar(), "Unpack"),
    "texts.gz": (tar(), "Unpack"),
    "texts.zip": (b"PK", "Unpack"),
    "data.arrow": (b"ARROW1", "JSON Lines"),
    "latin16.txt": ("some words".encode("utf-16-le"), "--encoding.*utf-16-le"),
    "thai16.txt": ("ภาษาไทย".encode("utf-16-be"), "--encoding.*utf-16-le"),
    "shard.idx": (bytes(4000), "binary.*--read-as text"),
    "weights.bin": (random.Random(0).randbytes(4000), "binary(?!.*latin-1)"),
}


@pytest.mark.parametrize("name", READABLE)
def test_containers_give_their_texts(tmp_path, name):
    path = saved(tmp_path, name, READABLE[name])
    assert Corpus.from_files(path) == Corpus.from_files(path, text_field="text") == CLEAN


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_text_is_named_with_the_way_out(tmp_path, name):
    content, way_out = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{way_out}"):
        Corpus.from_files(saved(tmp_path, name, content))


@pytest.mark.parametrize("suffix", ["gz", "zst", "xz", "bz2"])
def test_damaged_compressed_files(tmp_path, suffix):
    path = saved(tmp_path, f"a.txt.{suffix}", LINES[1:] * 50)
    whole = path.read_bytes()
    for damaged in whole[:-12], whole[:30] + bytes(20) + whole[50:], b"plain text":
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=path.name):
            Corpus.from_files(path)


def test_latin_1_does_not_make_text_of_binary(tmp_path):
    with pytest.raises(InputError, match="binary"):
        Corpus.from_files(saved(tmp_path, "a.bin", REFUSED["weights.bin"][0]), encoding="latin-1")


def test_our_own_counts_file_is_not_text(tmp_path):
    for name in "counts.json.gz", "counts":
        CLEAN.save(tmp_path / name)
        with pytest.raises(InputError, match="--counts"):
            Corpus.from_files(tmp_path / name)


def test_read_as_overrides_the_name(tmp_path):
    assert Corpus.from_files(saved(tmp_path, "shard-000", LINES), read_as="jsonl") == CLEAN
    for name, text in ("a.json", LINES), ("a.idx", "\0" * 99):
        assert Corpus.from_files(saved(tmp_path, name, text), read_as="text") == Corpus.from_texts(text)
    with pytest.raises(InputError, match="one of text, jsonl"):
        Corpus.from_files(tmp_path, read_as="xml")


@pytest.mark.parametrize(
    ("shard", "stray"),
    [("a.jsonl", "README.md"), ("a.txt", "README.md"), ("a.txt", "LICENSE"), ("a.txt", "dataset_info.json"),
     ("a.jsonl", "dataset_info.json"), ("a.jsonl", "notes.txt")],
)  # fmt: skip
def test_a_file_beside_the_shards_is_named(tmp_path, shard, stray):
    saved(tmp_path, shard, LINES if shard.endswith("jsonl") else "text")
    saved(tmp_path, stray, '{\n"description": "about the data"\n}')
    with pytest.raises(InputError, match=f"{stray}.*[Nn]ame the"):
        Corpus.from_files(tmp_path)


def test_a_folder_of_documents_may_hold_a_readme(tmp_path):
    for name, text in zip(["README.md", "guide.md", "notes.txt"], TEXTS, strict=True):
        saved(tmp_path, name, text)
    assert Corpus.from_files(tmp_path) == CLEAN


def test_an_option_that_applies_to_no_file_is_refused(tmp_path):
    text, table = saved(tmp_path, "a.txt", "a"), saved(tmp_path, "a.parquet", TABLE.to_parquet())
    with pytest.raises(InputError, match=r"--text-field.*applies to no file"):
        Corpus.from_files(text, text_field="text")
    with pytest.raises(InputError, match=r"--encoding.*applies to no file"):
        Corpus.from_files(table, encoding="latin-1")
    assert Corpus.from_files([text, table], text_field="text", encoding="latin-1") == CLEAN + Corpus.from_texts("a")


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json.gz", "a.csv.gz"])
def test_an_endless_record_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(decoding, "MAX_HELD", 1000)
    with pytest.raises(InputError, match="more than 1,000 characters"):
        Corpus.from_files(saved(tmp_path, name, "a" * 100_000))


@pytest.mark.parametrize("table", [RECORDS[0], TABLE])
def test_the_keys_of_a_table_are_not_its_texts(table):
    with pytest.raises(InputError, match="Pass its"):
        Corpus.from_texts(table)
    assert Corpus.from_texts(TABLE["text"]) == CLEAN
