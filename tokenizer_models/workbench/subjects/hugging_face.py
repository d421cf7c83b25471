"""A Hugging Face tokenizer as a subject. Its own library does all of its encoding."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise, tee, zip_longest
from typing import Any

import numpy as np

from tokenizer_models.corpus import Corpus
from tokenizer_models.corpus.patterns import pattern_text, split
from tokenizer_models.corpus.spans import batches, spans
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.tokenizer.alphabet import ALPHABET, spell, unspell
from tokenizer_models.tokenizer.huggingface_models import Json
from tokenizer_models.tokenizer.pretrained import pipeline
from tokenizer_models.tokenizer.pretrained.documents import from_document, pattern_of
from tokenizer_models.tokenizer.pretrained.library import built, encodings
from tokenizer_models.tokenizer.pretrained.numbering import lacked_bytes
from tokenizer_models.tokenizer.pretrained.pipeline import not_byte_level
from tokenizer_models.tokenizer.pretrained.sources import Document
from tokenizer_models.tokenizer.rules import RULES
from tokenizer_models.workbench.subjects.subject import Subject, require_bytes_of
from tokenizer_models.workbench.texts import Texts

_DEPENDS_ON_ENGINE = re.compile(r"\{[0-9,]+\}\+|(?<!\\)\$|(?<![\[\\])\^")


class HuggingFace(Subject):
    """Truncation, padding and templates are switched off. A `pattern` that is claimed is checked on the text."""

    def __init__(self, source: Document, pattern: str | None) -> None:
        self.source, self.document, self.claimed = source, source.json, pattern
        self.rule, self.real = pipeline.rule_of(self.document), built(self.document)
        self.entries = pipeline.entries(self.document)
        self.added = {token["content"]: token["id"] for token in self.document.get("added_tokens") or ()}
        self._checked: list[Corpus | Texts] = []  # the texts whose cutting is known to be right
        self.byte_level = pipeline.byte_spellings(self.document) > 0
        tokens = {number: text.encode() for text, number in self.added.items()}
        tokens |= {n: self._bytes(name) for name, n in self.entries.items() if n not in tokens}
        self.vocabulary = [tokens.get(number, b"") for number in range(max(tokens, default=0) + 1)]

    def _bytes(self, name: str) -> bytes:
        if self.byte_level:
            with suppress(UnicodeEncodeError):
                return unspell(name)
            return b""  # no text produces it
        if re.fullmatch("<0x[0-9A-F]{2}>", name):
            return bytes.fromhex(name[3:5])
        prefix = self.document["model"].get("continuing_subword_prefix") or ""
        return name.removeprefix(prefix).replace("▁", " ").encode()

    @cached_property
    def pattern(self) -> str | None:  # type: ignore[override]
        pattern = pattern_of(self.source, self.claimed)
        lacked_bytes(self.vocabulary)  # refuses another alphabet
        return pattern if self.claimed is None else pattern_text(self.claimed)

    def as_ours(self) -> Tokenizer:
        if self.rule in RULES:
            return replace(from_document(self.source, self.claimed), pattern=self.pattern)
        return Tokenizer(self.learnt, pattern=self.pattern, specials=tuple(self.added))

    def sequences(self, text: Texts) -> Iterator[np.ndarray]:
        return (np.array(ids, np.int64) for ids in _encoded(self.real, text))

    def measure(self, text: Corpus | Texts) -> tuple[np.ndarray, int, int]:
        if isinstance(text, Corpus):
            return self.usage(self.pretokens(text)), text.total_bytes, 0
        uses, letters, unknown = np.zeros(len(self.vocabulary), np.int64), Counter[str](), 0
        documents, copies = tee(text)
        for encoding, document in zip(
            encodings(self.real, copies, with_offsets=not self.byte_level), documents, strict=True
        ):
            ids = np.array(encoding.ids, np.int64)
            np.add.at(uses, ids, 1)
            letters.update(document)
            unknown += self._unknown_bytes(document, ids, encoding)
        if not (size := _size(letters, letters)):
            raise InputError("The text is empty.")
        return uses, size, min(size, unknown + _size(self._dropped(letters), letters))

    def _unknown_bytes(self, document: str, ids: np.ndarray, encoding: Any) -> int:
        """The bytes that became the unknown token, unless they spell it."""
        model = self.document["model"]
        unknown = model["unk_id"] if model.get("unk_id") is not None else self.entries.get(model.get("unk_token"))
        places = np.flatnonzero(ids == unknown).tolist()
        if not places or self.byte_level:  # whose losses `_dropped` finds
            return 0
        offsets, name = encoding.offsets, self.vocabulary[ids[places[0]]].decode()
        pieces = (document[start:end] for start, end in {tuple(offsets[place]) for place in places})
        return sum(len(piece.encode()) for piece in pieces if piece.strip() != name)

    def _dropped(self, letters: Iterable[str]) -> list[str]:
        """The characters that leave no trace in the ids, or only some of their bytes. White space may be tidied."""
        if self.byte_level:
            held = {token[0] for token in self.vocabulary if len(token) == 1}
            return [letter for letter in letters if not held.issuperset(letter.encode())]
        visible = [letter for letter in letters if not letter.isspace()]
        spelt = (b"".join(map(self.vocabulary.__getitem__, ids)) for ids in _encoded(self.real, visible))
        return [letter for letter, trace in zip(visible, spelt, strict=True) if not trace.strip()]

    def usage(self, corpus: Corpus) -> np.ndarray:
        require_bytes_of(corpus.packed.text.tobytes(), lacked_bytes(self.vocabulary))
        matching = list(pipeline.steps(self.document.get("pre_tokenizer")))[-1:]
        bare: Json = {"added_tokens": [], "normalizer": None, "decoder": None}
        bare["model"] = {key: value for key, value in self.document["model"].items() if key != "byte_level"}
        pre_tokenizer = matching[0] if matching and pipeline.is_our_greedy(self.document) else None
        model = built(self.document | bare | {"pre_tokenizer": pre_tokenizer})
        spelt = list(_encoded(model, map(spell, corpus.pretokens)))
        ids = np.fromiter(chain.from_iterable(spelt), np.int64)
        uses = np.zeros(len(self.vocabulary), np.int64)
        np.add.at(uses, ids, np.repeat(corpus.counts, list(map(len, spelt))))
        spelt_bytes = uses @ np.fromiter(map(len, self.vocabulary), np.int64)
        if spelt_bytes != corpus.total_bytes or uses[list(self.added.values())].any():
            raise not_byte_level("its model gives an unknown or added token for some of this text")
        return uses

    def check_cutting(self, text: Corpus | Texts) -> None:
        if any(text is known for known in self._checked):
            return
        pattern, composes = self.pattern, "NFC" in pipeline.kinds(self.document, "normalizer")
        crossing = [
            token["content"]
            for token in self.document.get("added_tokens") or ()
            if not token["special"] or token["lstrip"] or token["rstrip"] or token["single_word"]
        ]
        documents: Iterable[str] = _probes(text) if isinstance(text, Corpus) else text
        if isinstance(text, Corpus) and (crossing or composes or _DEPENDS_ON_ENGINE.search(pattern or "")):
            raise InputError(
                "Counts cannot show how this tokenizer's added tokens, normalizer or regex dialect would "
                "treat the text. Give the text itself."
            )
        for document in documents if crossing or composes else ():
            if found := next((token for token in crossing if token in document), None):
                raise not_byte_level(f"its added token {found!r} occurs in this text, and may cross pretokens")
            if composes and not unicodedata.is_normalized("NFC", document):
                raise not_byte_level("its normalizer NFC changes this text")
        for batch in batches(spans(((document,) for document in documents), pattern, tuple(self.added))):
            self._check_cuts([split(span.text, pattern) for span in batch])
        self._checked.append(text)

    def _check_cuts(self, texts: list[list[str]]) -> None:
        """The library shows its cuts only through a model, so give it one that holds each of our pretokens.

        Any other piece falls into bytes. That hides only a piece made of one-byte pretokens, which a second
        model with merges brings out.
        """
        names = {pretoken: spell(pretoken.encode()) for pretoken in set(chain.from_iterable(texts))}
        spelt = [list(map(names.__getitem__, text)) for text in texts]
        pairs = [(a, b) for a, b in set(chain.from_iterable(map(pairwise, spelt))) if len(a + b) == 2]
        entries = list(dict.fromkeys([*ALPHABET, *names.values(), *map("".join, pairs)]))
        vocab = {name: number for number, name in enumerate(entries)}
        cutting = pipeline.cutting_steps(self.document)
        pre_tokenizer = {"type": "Sequence", "pretokenizers": cutting} if cutting else None
        joined = list(map("".join, texts))
        for merges in ([], pairs) if pairs else ([],):
            model = {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": True}
            model |= {"byte_level": True} if self.document["model"].get("byte_level") else {}
            parts: Json = {"pre_tokenizer": pre_tokenizer, "model": model, "added_tokens": []}
            encoded = _encoded(built(self.document | parts), joined)
            for ours, ids in zip(spelt, encoded, strict=True):
                theirs = list(map(entries.__getitem__, ids))
                if theirs != ours:
                    at = next(n for n, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b)
                    near = [unspell(name).decode() for name in ours[at : at + 3]]
                    raise not_byte_level(f"it does not cut this text as we read its pattern, into {near!r:.120}")


def _encoded(tokenizer: Any, texts: Iterable[str]) -> Iterator[list[int]]:
    return (list(encoding.ids) for encoding in encodings(tokenizer, texts))


def _size(letters: Iterable[str], counts: Counter[str]) -> int:
    return sum(len(letter.encode()) * counts[letter] for letter in letters)


def _probes(corpus: Corpus) -> list[str]:
    """Stand-ins for the text: its pretokens, and each of its characters beside each kind of neighbour."""
    text = b"".join(corpus.pretokens).decode(errors="ignore")
    return [text, "".join(f"{near}{letter}{near}" for letter in sorted(set(text)) for near in "aA1! \n")]
