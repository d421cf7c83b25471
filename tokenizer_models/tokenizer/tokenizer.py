"""The tokenizer: a vocabulary, a pattern and an inference rule."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenizer_models.arguments import whole_number
from tokenizer_models.corpus import patterns
from tokenizer_models.corpus.classes import Classes
from tokenizer_models.corpus.packed import Packed, pack
from tokenizer_models.display import html_table, quoted
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike, write_files
from tokenizer_models.tokenizer import checks, editing
from tokenizer_models.tokenizer.decoder import Decoder
from tokenizer_models.tokenizer.encoder import Encoder
from tokenizer_models.tokenizer.ranking import Pair, pairs_of_ranks
from tokenizer_models.tokenizer.rules import RULES, SHORTEST, Rule, rule_named
from tokenizer_models.tokenizer.split_tree import NgramTable
from tokenizer_models.tokenizer.uncompiled import encode_if_first
from tokenizer_models.tokenizer.wrapping import Wrapping

if TYPE_CHECKING:
    from tokenizer_models.corpus import Corpus


@dataclass(frozen=True, repr=False)
class Tokenizer(Decoder):
    """Ids are the 256 bytes, the learnt `tokens`, the `specials`, then `reserved` ids that no text produces.

    Rule "merges" needs `merges`, pairs of ids in rank order; rule "split-tree" needs `ngrams`. Under rule "ranks",
    `tokens` are in rank order. `ids` numbers the bytes, tokens and specials otherwise, as a pretrained tokenizer does.
    `classes` are the pattern's characters as they were when it was saved, whatever Unicode has added since.

    Tokenizer([b"ab"]).encode("abc") -> [256, 99]
    """

    tokens: Sequence[bytes]
    rule: str = SHORTEST.name
    pattern: str | None = patterns.PATTERNS[patterns.DEFAULT_PATTERN]
    specials: Sequence[str] = ()
    _: KW_ONLY
    merges: Sequence[Sequence[int]] | None = None
    ngrams: NgramTable | None = None
    reserved: int = 0
    ids: Sequence[int] | None = None
    wrapping: Wrapping = field(default_factory=Wrapping)
    classes: Classes | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        needed = self.inference.needs
        for rule in RULES.values():
            if rule.needs and (rule.needs == needed) != (getattr(self, rule.needs) is not None):
                raise InputError(f"rule {rule.name!r} needs `{rule.needs}=`, and no other rule takes it")
        if not isinstance(self.ngrams, NgramTable | None):
            raise InputError("ngrams must be an NgramTable, such as NgramTable.from_corpus(corpus)")
        tidy = vars(self).update
        tidy(tokens=checks.checked_tokens(self.tokens), pattern=patterns.pattern_text(self.pattern))
        tidy(specials=patterns.checked_specials(self.specials))
        tidy(reserved=whole_number("reserved", self.reserved, 0, checks.MAX_VOCAB_SIZE))
        tidy(ids=checks.checked_ids(self.ids, 256 + len(self.tokens) + len(self.specials)))
        if self.merges is not None:
            tidy(merges=checks.checked_merges(self.merges, self.token_ids))

    @property
    def inference(self) -> Rule:
        """The rule that `rule` names."""
        return rule_named(self.rule)

    @property
    def numbering(self) -> Sequence[int]:
        """The ids of the bytes, the tokens and the specials, in that order."""
        return self.ids or range(256 + len(self.tokens) + len(self.specials))

    @cached_property
    def vocab_size(self) -> int:
        return max(self.numbering) + 1 + self.reserved

    @property
    def unused_ids(self) -> int:
        """How many ids below the reserved ones stand for nothing. Only a pretrained numbering leaves such gaps."""
        return self.vocab_size - self.reserved - len(self.numbering)

    @cached_property
    def token_ids(self) -> Mapping[bytes, int]:
        """The id of each byte and learnt token."""
        return dict(zip((*checks.BYTES, *self.tokens), self.numbering, strict=False))

    @property
    def special_ids(self) -> dict[str, int]:
        return dict(zip(self.specials, self.numbering[256 + len(self.tokens) :], strict=True))

    @cached_property
    def vocabulary(self) -> tuple[bytes, ...]:
        """The bytes of every id: a special's are its text, and those of a reserved or unused id are empty."""
        entries = (*checks.BYTES, *self.tokens, *map(str.encode, self.specials))
        spelt = dict(zip(self.numbering, entries, strict=True))
        return tuple(spelt.get(number, b"") for number in range(self.vocab_size))

    @cached_property
    def merged_pairs(self) -> Sequence[Pair]:
        """BPE's merges in rank order, as pairs of tokens. Under rule "ranks" they follow from the tokens' order."""
        if self.inference.takes_whole:
            return pairs_of_ranks(self.tokens)
        return [(self.vocabulary[left], self.vocabulary[right]) for left, right in self.merges or ()]

    @property
    def eos_token(self) -> str | None:
        return self.wrapping.config.get("eos_token")

    @property
    def bos_token(self) -> str | None:
        return self.wrapping.config.get("bos_token")

    @property
    def pad_token(self) -> str | None:
        return self.wrapping.config.get("pad_token")

    @property
    def chat_template(self) -> str | None:
        return self.wrapping.config.get("chat_template")

    @property
    def eos_id(self) -> int | None:
        return self.special_ids.get(self.eos_token or "")

    def matched(self, allow_specials: bool) -> tuple[str, ...]:
        """The added tokens that are looked for in text, before the pattern cuts it."""
        return tuple(self.specials) if allow_specials else self._plain_added

    def bytes_to_id(self, token: bytes) -> int:
        """The id of a byte or a learnt token. Those of specials are in `special_ids`."""
        if token not in self.token_ids:
            raise InputError(f"{token!r:.80} is not a token of this vocabulary (tokens are bytes objects)")
        return self.token_ids[token]

    def encode(self, text: str | bytes, allow_specials: bool = False) -> list[int]:
        """The ids of `text`. A special token's text is plain text unless `allow_specials` is set."""
        if "encoder" not in self.__dict__ and (ids := encode_if_first(self, text, allow_specials)) is not None:
            return ids
        return self.encoder.encode(text, self.matched(allow_specials) if self.specials else ())

    def encode_bytes(self, data: bytes, allow_specials: bool = False) -> list[int]:
        """The ids of any bytes, UTF-8 or not. `decode_bytes` gives them back."""
        return self.encode(data, allow_specials)

    def encode_batch(self, texts: Iterable[str | bytes], allow_specials: bool = False) -> list[list[int]]:
        return self.encoder.encode_batch(texts, self.matched(allow_specials))

    def encode_to_numpy(
        self, texts: Iterable[str | bytes], allow_specials: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all `texts` in one array, and where each text starts: `np.split(ids, starts[1:])` parts them."""
        return self.encoder.encode_to_numpy(texts, self.matched(allow_specials))

    def pieces(self, text: str | bytes, allow_specials: bool = False) -> list[bytes]:
        """The tokens of `text` as bytes."""
        return [self.vocabulary[number] for number in self.encode(text, allow_specials)]

    def segment(self, pretokens: Packed) -> tuple[np.ndarray, np.ndarray]:
        """(ids, first): pretoken w becomes ids[first[w]:first[w + 1]]."""
        return self.encoder.cutter.cut(pretokens)

    def lengths(self, pretokens: Sequence[bytes] | Packed) -> np.ndarray:
        """The number of tokens in each pretoken."""
        return np.diff(self.segment(pretokens if isinstance(pretokens, Packed) else pack(pretokens))[1])

    def count(self, corpus: Corpus) -> int:
        """The number of tokens in the corpus's pretokens."""
        return int(self.lengths(corpus.packed) @ corpus.counts)

    def usage(self, corpus: Corpus) -> np.ndarray:
        """How often each id occurs in the corpus's pretokens."""
        ids, first = self.segment(corpus.packed)
        uses = np.zeros(self.vocab_size, np.int64)
        np.add.at(uses, ids, np.repeat(corpus.counts, np.diff(first)))
        return uses

    def with_rule(
        self, rule: str, *, merges: Sequence[Sequence[int]] | None = None, ngrams: NgramTable | None = None
    ) -> Tokenizer:
        """The same vocabulary and ids under another inference rule."""
        return editing.with_rule(self, rule_named(rule), merges, ngrams)

    def with_roles(
        self,
        *,
        eos_token: str | None = None,
        bos_token: str | None = None,
        pad_token: str | None = None,
        chat_template: str | None = None,
    ) -> Tokenizer:
        """This tokenizer with settings for `transformers`. A token that is named here becomes a special."""
        roles = {"eos_token": eos_token, "bos_token": bos_token, "pad_token": pad_token}
        configured = replace(self, wrapping=self.wrapping.configured(roles | {"chat_template": chat_template}))
        return configured.extended([], specials=filter(None, roles.values()))

    def padded(self, vocab_size: int) -> Tokenizer:
        """This tokenizer with as many reserved ids as bring it to `vocab_size`."""
        used = self.vocab_size - self.reserved
        size = whole_number("vocab_size", vocab_size, used, checks.MAX_VOCAB_SIZE)
        return replace(self, reserved=size - used)

    def extended(
        self, new_tokens: Iterable[bytes], *, merges: Iterable[Sequence[int]] = (), specials: Iterable[str] = ()
    ) -> Tokenizer:
        """Add the tokens and specials that are new. Every old one keeps its id; reserved ids are used first.

        Under rule "merges", `merges` are the further pairs of ids that make the new tokens.
        """
        return editing.extended(self, new_tokens, list(merges), patterns.checked_specials(specials))

    def files(self) -> dict[str, bytes | None]:
        """The files of a saved folder, with None for one that must not remain from an earlier save."""
        from tokenizer_models.tokenizer.saved import saved_files

        return saved_files(self)

    def save(self, folder: PathLike) -> None:
        write_files(folder, self.files())

    def export(self, path: PathLike, format: str = "huggingface") -> None:
        """Write this tokenizer for another library; see `exports.FORMATS`."""
        from tokenizer_models.tokenizer.exports import export

        export(self, path, format)

    @cached_property
    def _plain_added(self) -> tuple[str, ...]:
        return tuple(added for added in self.specials if not self.wrapping.is_special(added))

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.inference.cutter(self), self.pattern, self.classes, self.special_ids)

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def __repr__(self) -> str:
        return (
            f"Tokenizer(rule={self.rule!r}, vocab_size={self.vocab_size}, "
            f"pattern={patterns.pattern_name(self.pattern)!r}, specials={self.specials!r})"
        )

    def _repr_html_(self) -> str:
        rows = {
            "rule": self.rule,
            "vocabulary": f"{self.vocab_size:,} ids: 256 bytes, {len(self.tokens):,} learnt, "
            f"{len(self.specials):,} special, {self.reserved:,} reserved",
            "pattern": patterns.pattern_name(self.pattern),
            "specials": " ".join(map(repr, self.specials[:20])) or "none",
            "first tokens": " ".join(map(quoted, self.tokens[:20])),
            "longest tokens": " ".join(map(quoted, sorted(self.tokens, key=len, reverse=True)[:8])),
        }
        return html_table("Tokenizer", rows)
