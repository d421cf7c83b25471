"""Our ids against those of the real programs: python results/runtimes.py CORPORA [CASE...]

PEERS_PYTHON names a Python with tokenizers 1.x, gigatoken and gguf; NODE_PROJECT a folder in which
@huggingface/tokenizers is installed; LLAMA_TOKENIZE the program llama-tokenize.
"""

import json
import os
import subprocess
import tempfile
from base64 import b64decode
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import tiktoken
from measure import Row, run_cases
from runtime_peers import in_python, tokenizers_ids

import tokenizer_models as tm
from tokenizer_models.corpus.patterns import PATTERNS, pattern_name

SPECIAL = "<|endoftext|>"
SECONDS = 8  # for training: any vocabulary will do
AWKWARD = f"It'S 1234567,89 o'CLOCK  2\t\r\n\n  aB_c (x)!\n\n{' ' * 40}{'a' * 70} é\u0301 😀{SPECIAL}x \n "
LLAMA_NAMES = {"gpt2": "gpt-2", "gpt4": "llama-bpe", "gpt4o": "gpt-4o"}
_NOT_LOWER, _NOT_UPPER = r"(?:(?![a-z])\p{L})", r"(?:(?![A-Z])\p{L})"
LLAMA_GPT4O = (  # what llama.cpp runs as gpt-4o: only ASCII letters have a case, and a mark is no part of a word
    PATTERNS["gpt4o"]
    .replace(r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", _NOT_LOWER)
    .replace(r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", _NOT_UPPER)
)
JAVASCRIPT = """
import { readFileSync as read } from "fs";
import { Tokenizer } from "@huggingface/tokenizers";
const parsed = (name) => JSON.parse(read(name, "utf8")), folder = process.argv[1];
const theirs = new Tokenizer(parsed(`${folder}/tokenizer.json`), parsed(`${folder}/tokenizer_config.json`));
console.log(JSON.stringify(parsed(0).map((text) => theirs.encode(text, { add_special_tokens: false }).ids)));
"""
Ids = list[list[int]]


def in_tiktoken(ours: tm.Tokenizer, texts: list[str], folder: Path) -> Ids:
    ours.export(path := folder / "ranks.tiktoken", "tiktoken")
    settings = json.loads(Path(f"{path}.json").read_bytes())
    ranks = {b64decode(token): int(rank) for token, rank in map(bytes.split, path.read_bytes().splitlines())}
    theirs = tiktoken.Encoding(mergeable_ranks=ranks, **settings)
    return [theirs.encode(text, allowed_special="all") for text in texts]


def in_javascript(ours: tm.Tokenizer, texts: list[str], folder: Path) -> Ids:
    if not ours.inference.merges_pairs:
        ours.export(folder := folder / "js", "transformers-js")
    command = ["node", "--input-type=module", "--eval", JAVASCRIPT, str(folder)]
    options = {"input": json.dumps(texts), "cwd": os.environ["NODE_PROJECT"], "capture_output": True, "text": True}
    return json.loads(subprocess.run(command, check=True, **options).stdout)


def in_llama_cpp(ours: tm.Tokenizer, texts: list[str], folder: Path) -> Ids:
    name = LLAMA_NAMES.get(pattern_name(ours.pattern))
    if name is None or not ours.inference.merges_pairs:
        raise tm.InputError("llama.cpp has no such pattern or model")
    return in_python(os.environ["PEERS_PYTHON"], "llama_ids", texts, folder, os.environ["LLAMA_TOKENIZE"], name)


def as_llama_cpp_runs(ours: tm.Tokenizer) -> tm.Tokenizer:
    """It ignores the file's pattern and `ignore_merges`, and takes both from the name of the pre-tokenizer."""
    name = pattern_name(ours.pattern)
    theirs = ours.with_rule("ranks" if name == "gpt4" else "merges")
    return replace(theirs, pattern=LLAMA_GPT4O, classes=None) if name == "gpt4o" else theirs


def in_peers(task: str, _: tm.Tokenizer, texts: list[str], folder: Path) -> Ids:
    return in_python(os.environ["PEERS_PYTHON"], task, texts, folder)


RUNTIMES: dict[str, Callable[[tm.Tokenizer, list[str], Path], Ids]] = {
    "tokenizers_0x": lambda _, texts, folder: tokenizers_ids(texts, str(folder)),
    "tokenizers_1x": partial(in_peers, "tokenizers_ids"),
    "tiktoken": in_tiktoken,
    "gigatoken": partial(in_peers, "gigatoken_ids"),
    "transformers_js": in_javascript,
    "llama_cpp": in_llama_cpp,
}


def sample(folder: Path, part: str, letters: int) -> list[str]:
    return [path.read_text()[:letters] for path in sorted((folder / "ntrex" / part).iterdir())]


def compared(folder: Path, pattern: str, size: int = 4096, **options: object) -> Row:
    """Train on 24 languages and a book, then encode held-out text of each language, a book, and awkward text."""
    training = [*sample(folder, "train", 5000), (folder / "pg11.txt").read_text()]
    corpus = tm.Corpus.from_texts(training, pattern=pattern, specials=[SPECIAL])
    ours = tm.train(corpus, size, time_limit=SECONDS, progress=False, **options).tokenizer
    texts = ["\n".join(sample(folder, "heldout", 4000)), (folder / "pg1342.txt").read_text()[:100_000], AWKWARD]
    expected = ours.encode_batch(texts, allow_specials=True)
    row: Row = {"rule": ours.rule, "pattern": pattern, "tokens": sum(map(len, expected))}
    with tempfile.TemporaryDirectory() as saved:
        ours.save(saved)
        for name, run in RUNTIMES.items():
            try:
                ids = run(ours, texts, Path(saved))
                row[name] = "same" if ids == expected else f"differs ({sum(map(len, ids))} tokens)"
                if name == "llama_cpp":
                    row["llama_cpp_as_predicted"] = ids == as_llama_cpp_runs(ours).encode_batch(texts, True)
            except tm.InputError:
                row[name] = "no export"
            except subprocess.CalledProcessError as error:
                print(f"{name}: {error.stderr.strip()[-300:]}")
                row[name] = "refused"
    return row


CASES = {
    f"{formulation}-{pattern}": partial(compared, pattern=pattern, formulation=formulation, **options)
    for formulation, options, patterns in (
        ("ranks", {}, ("gpt4o-bounded", "gpt4o", "gpt4", "gpt2")),
        ("merges", {}, ("gpt2",)),
        ("bpe", {}, ("gpt4o-bounded", "gpt4o", "gpt4", "gpt2", "superwords")),
        ("convextok", {"gap": 0.02}, ("gpt4o-bounded", "gpt2", "superwords")),
        ("jolt", {"gap": 0.02}, ("gpt4o-bounded", "gpt2")),
    )
    for pattern in patterns
}
CASES |= {
    "extend-gpt2": partial(compared, pattern="gpt2", size=51_257, extend="openai-community/gpt2"),
    "extend-gpt2-merges": partial(
        compared, pattern="gpt2", size=51_257, extend="openai-community/gpt2", formulation="merges"
    ),
    "within-gpt2": partial(compared, pattern="gpt2", within="openai-community/gpt2"),
}

if __name__ == "__main__":
    run_cases(__file__, CASES, __doc__)
