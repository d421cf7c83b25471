"""Reading a `tokenizer.json`: the rule and pattern that it amounts to, or the reason that there are none."""

from collections.abc import Iterator

import regex

from tokenizer_models.corpus.patterns import PATTERNS
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.dialects import read_byte_pattern, read_pattern
from tokenizer_models.tokenizer.huggingface_models import Json
from tokenizer_models.tokenizer.rules import GREEDY, MERGES, RANKS, SHORTEST

_WAY_OUT = "if one pattern cuts alike, give it with pattern= (--pattern)"


def not_byte_level(reason: str) -> InputError:
    return InputError(
        f"This tokenizer is not a byte-level vocabulary over the pretokens of one pattern: {reason}. "
        "It cannot be audited, extended or shrunk; it can still be evaluated on text, under its own rule."
    )


def steps(stage: Json | None) -> Iterator[Json]:
    """The steps of a normalizer or pre-tokenizer, with sequences flattened."""
    if stage is not None and stage.get("type") == "Sequence":
        for step in stage.get("normalizers") or stage.get("pretokenizers") or ():
            yield from steps(step)
    elif stage is not None:
        yield stage


def kinds(document: Json, *stages: str) -> list[str]:
    return [step.get("type", "") for stage in stages for step in steps(document.get(stage))]


def byte_spellings(document: Json) -> int:
    """How often the text is spelt in the byte alphabet. Format 2.0 leaves that to the model."""
    by_steps = kinds(document, "normalizer", "pre_tokenizer").count("ByteLevel")
    return by_steps + bool(document["model"].get("byte_level"))


def model_kind(model: Json) -> str:
    """Early files do not name their model."""
    guess = "BPE" if "merges" in model else "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
    return model.get("type", guess)


def cutting_steps(document: Json) -> list[Json]:
    """The pre-tokenizer's steps, less the one by which our greedy exports match tokens."""
    return list(steps(document.get("pre_tokenizer")))[: -1 if is_our_greedy(document) else None]


def is_our_greedy(document: Json) -> bool:
    spelt_first = "ByteLevel" in kinds(document, "normalizer")
    return spelt_first and model_kind(document["model"]) == "WordLevel"


def entries(document: Json) -> dict[str, int]:
    """The id of each of the model's entries."""
    vocab = document["model"]["vocab"]
    return vocab if isinstance(vocab, dict) else {name: number for number, (name, _) in enumerate(vocab)}


def rule_of(document: Json) -> str:
    """The name of our rule that the model follows, or else a word for its own."""
    model = document["model"]
    if model.get("dropout"):
        raise InputError("This tokenizer has dropout, so its count is random. Set its dropout to null.")
    kind = model_kind(model)
    if kind == "BPE":
        return RANKS.name if model.get("ignore_merges") else MERGES.name
    if kind == "Unigram":
        added = {token["content"] for token in document.get("added_tokens") or ()}
        return SHORTEST.name if all(score == -1 or name in added for name, score in model["vocab"]) else "unigram"
    return GREEDY.name if kind == "WordPiece" or is_our_greedy(document) else "whole-word"


def kept_stages(document: Json) -> Json:
    """The stages that an export of the tokenizer must repeat.

    It writes its own in place of those of our spelt form, and of format 2.0, which older libraries do not read.
    """
    kept = {stage: document.get(stage) for stage in ("post_processor", "truncation", "padding")}
    if document.get("version") == "2.0" and kept["post_processor"]:
        kept["post_processor"] = _template_in_format_1(document)
    if "NFC" in kinds(document, "normalizer"):
        kept["normalizer"] = {"type": "NFC"}
    if "ByteLevel" in kinds(document, "pre_tokenizer"):
        kept |= {stage: document.get(stage) for stage in ("pre_tokenizer", "decoder")}
    return {stage: step for stage, step in kept.items() if step is not None}


def _template_in_format_1(document: Json) -> Json:
    """Format 2.0 writes a template's parts as {"ids": [0]} or {"seq": "A"}; format 1.0 names each special."""
    template = document["post_processor"]
    names = {number: name for name, number in entries(document).items()}
    names |= {token["id"]: token["content"] for token in document["added_tokens"]}
    written: Json = {"type": "TemplateProcessing", "single": [], "pair": [], "special_tokens": {}}
    for kind in ("single", "pair"):
        for part in template[kind]:
            type_id = part.get("type_id", 0)
            if "seq" in part:
                written[kind].append({"Sequence": {"id": part["seq"], "type_id": type_id}})
            for number in part.get("ids", ()):
                name = names[number]
                written[kind].append({"SpecialToken": {"id": name, "type_id": type_id}})
                written["special_tokens"][name] = {"id": name, "ids": [number], "tokens": [name]}
    return written


def pattern_of(document: Json, expected: str | None) -> str | None:
    """The one pattern that cuts as the pre-tokenizer does. `expected` helps to recognise one that we rewrote."""
    cutting = [step for step in cutting_steps(document) if step["type"] != "ByteLevel" or step.get("use_regex", True)]
    if not cutting:
        return None
    *before, last = cutting
    if last["type"] in ("ByteLevel", "Split"):
        pattern = PATTERNS["gpt2"] if last["type"] == "ByteLevel" else _pattern_of_split(document, last, expected)
        if not before:
            return pattern
        if [step["type"] for step in before] == ["Digits"] and pattern == PATTERNS["gpt2"]:
            return _gpt2_after_digits(before[0].get("individual_digits", False))
    raise not_byte_level(f"it cuts by {' then '.join(step['type'] for step in cutting)}; {_WAY_OUT}")


def _gpt2_after_digits(individually: bool) -> str:
    """Digits are cut out first, as in SmolLM2 and StarCoder: they take no space, and end the text for white space."""
    digits = r"\p{N}" if individually else r"\p{N}+"
    return PATTERNS["gpt2"].replace(r" ?\p{N}+", digits).replace(r"(?!\S)", r"(?![^\s\p{N}])")


def _pattern_of_split(document: Json, step: Json, expected: str | None) -> str | None:
    given = step["pattern"].get("Regex") or f"(?:{regex.escape(step['pattern']['String'])})"
    written = given["pattern"] if isinstance(given, dict) else given
    if "ByteLevel" in kinds(document, "normalizer"):
        if pattern := read_byte_pattern(written, expected):
            return pattern
        raise not_byte_level(f"its pattern is written over the byte alphabet; {_WAY_OUT}")
    behaviour = step.get("behavior", "Isolated")
    if behaviour != "Isolated" and not (behaviour == "Removed" and step.get("invert")):
        raise not_byte_level(f"its Split has the behaviour {behaviour}; {_WAY_OUT}")
    try:
        return read_pattern(written, expected)
    except InputError:
        raise not_byte_level(f"its pattern is in a regex dialect that we cannot read; {_WAY_OUT}") from None


def require_bytes_in_and_out(document: Json) -> None:
    model = document["model"]
    if byte_spellings(document) != 1:
        raise not_byte_level("it has no ByteLevel step, or more than one")
    for kind in kinds(document, "normalizer"):
        if kind not in ("ByteLevel", "NFC"):
            raise not_byte_level(f"its normalizer {kind} changes the text")
    prefixing = [step for step in steps(document.get("pre_tokenizer")) if step.get("add_prefix_space")]
    if prefixing or document.get("piece_normalizer"):
        raise not_byte_level("it adds a prefix space to the text")
    prefix = model.get("continuing_subword_prefix", "##" if model_kind(model) == "WordPiece" else "")
    if prefix or model.get("end_of_word_suffix"):
        raise not_byte_level("its tokens carry a mark of their place in the word")
