"""`evaluate`: how well tokenizers do on a text, or on each of several sources."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tokenizer_models.corpus import Corpus
from tokenizer_models.corpus.mixture import Mixture, Weights, exact_weights
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import NgramTable
from tokenizer_models.tokenizer.rules import rule_named
from tokenizer_models.training.result import RARE_USES
from tokenizer_models.workbench.bigrams import BigramModel
from tokenizer_models.workbench.subjects.sources import as_subject, is_ranks, name_of
from tokenizer_models.workbench.subjects.subject import Ours, Subject
from tokenizer_models.workbench.texts import Reading, Sources, Texts, as_sources, require_options_apply

RENYI_ORDER = 2.5  # as in Zouhar et al., "Tokenization and the Noiseless Channel", 2023


class Usage(NamedTuple):
    """How often each id occurs in a text of `size` bytes, of which the tokenizer cannot spell `lost`."""

    uses: np.ndarray
    size: int
    lost: int


def evaluate(
    tokenizers: Any,
    text: Any,
    *,
    train: Any = None,
    weights: Weights = None,
    rules: str | Sequence[str] | None = None,
    pattern: str | None = None,
    encoding: str = "utf-8-sig",
    text_field: str | None = None,
    read_as: str | None = None,
) -> pd.DataFrame:
    """One row of figures for each tokenizer: one, a list, or a dict by name.

    `text` and `train` are each a Corpus, strings, or Paths. The figures on `train` stand beside the others
    as `train_tokens` and so on. `rules` lists inference rules, or is "all", for a row under each.

    A Mixture, or a dict of such texts by name, gives a row for each source. Sources are compared by their tokens
    times their `weights`, which are as in a Mixture.
    """
    reading = Reading(encoding, text_field, read_as)
    texts, training = as_sources(text, reading), {} if train is None else as_sources(train, reading)
    require_options_apply([*texts.values(), *training.values()], reading)
    if weights is not None and None in texts:
        raise InputError("weights needs sources: give the text as a dict from names to texts.")
    weights = text.weights if weights is None and isinstance(text, Mixture) else weights
    rows = []
    for name, given in _named(tokenizers):
        for subject in _under_rules(as_subject(given, pattern), rules, texts, training):
            label = {"tokenizer": name, "rule": subject.rule, "vocab_size": len(subject.vocabulary)}
            rows += [label | row for row in _rows(subject, texts, training, weights)]
    return pd.DataFrame(rows)


def _rows(subject: Subject, texts: Sources, training: Sources, weights: Weights) -> Iterator[dict[str, Any]]:
    """The figures on each source, beside those on its training text or, failing that, on all the training text."""
    usages = {source: Usage(*subject.measure(text)) for source, text in texts.items()}
    trained = {source: Usage(*subject.measure(text)) for source, text in training.items()}
    total = Usage._make(map(sum, zip(*trained.values(), strict=True))) if trained else None
    compared, model = _compared(usages, weights), _bigram_model(subject, training.values(), texts.values())
    for source, usage in usages.items():
        sides = {"": figures(subject, usage)}
        if total is not None:
            sides["train_"] = figures(subject, trained.get(source, total))
        row: dict[str, Any] = {} if source is None else {"source": source}
        row |= {prefix + key: side[key] for key in sides[""] for prefix, side in sides.items()}
        if total is not None:
            row["rare_tokens"] = _rare_tokens(subject, total.uses)
        if model is not None and isinstance(text := texts[source], Texts):
            row["bigram_bits_per_byte"] = np.nan if usage.lost else model.bits(subject.sequences(text)) / usage.size
        yield row | compared.get(source, {})


def figures(subject: Subject, usage: Usage) -> dict[str, Any]:
    """Text that is lost would flatter every ratio, so with any of it they are left empty."""
    uses, size, lost = usage
    tokens, seen = int(uses.sum()), uses[uses > 0]
    if not tokens and not lost:
        raise InputError("The tokenizer gives no tokens for this text.")
    names = ("bytes_per_token", "vocabulary_use", "single_byte_share", "renyi_efficiency", "description_length")
    scores = [np.nan] * len(names)
    if not lost:
        shares, lengths = seen / tokens, np.fromiter(map(len, subject.vocabulary), np.int64)
        renyi_entropy = abs(np.log2((shares**RENYI_ORDER).sum()) / (1 - RENYI_ORDER))
        vocabulary_bits = 8 * sum(len(token) + 1 for token in subject.learnt)
        scores = [size / tokens, len(seen) / len(uses), int(uses[lengths == 1].sum()) / tokens]
        scores += [float(renyi_entropy / np.log2(len(uses))), float(vocabulary_bits - seen @ np.log2(shares))]
    return {"bytes": size, "tokens": tokens, "lost_share": lost / size} | dict(zip(names, scores, strict=True))


def _rare_tokens(subject: Subject, uses: np.ndarray) -> int:
    by_token = dict.fromkeys(subject.learnt, 0)
    for token, times in zip(subject.vocabulary, uses.tolist(), strict=True):
        if token in by_token:
            by_token[token] += times
    return sum(times < RARE_USES for times in by_token.values())


def _compared(usages: Mapping[str | None, Usage], weights: Weights) -> dict[str | None, dict[str, float]]:
    """Each source's weighted tokens against the fewest, and their Gini coefficient. Lost text has no part in either."""
    sizes = {source: usage.size for source, usage in usages.items() if source is not None}
    if not sizes:
        return {}
    weight = np.array(exact_weights(sizes, weights), float)
    cost = weight * [np.nan if usage.lost else usage.uses.sum() for usage in usages.values()]
    gini = np.abs(cost[:, None] - cost).mean() / (2 * cost.mean())
    table = pd.DataFrame({"weight": weight, "ratio_to_best": cost / np.fmin.reduce(cost), "gini": gini})
    return dict(zip(sizes, table.to_dict("records"), strict=True))


def _bigram_model(
    subject: Subject, training: Iterable[Corpus | Texts], texts: Iterable[Corpus | Texts]
) -> BigramModel | None:
    """None without training text in its order, which a Corpus has lost, or without any such text to score."""
    given = list(training)
    ordered = [text for text in given if isinstance(text, Texts)]
    if not given or ordered != given or not any(isinstance(text, Texts) for text in texts):
        return None
    return BigramModel(chain.from_iterable(map(subject.sequences, ordered)), len(subject.vocabulary))


def _named(given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping) and not is_ranks(given):
        named = [(str(name), tokenizer) for name, tokenizer in given.items()]
    else:
        listed = list(given) if isinstance(given, list | tuple | pd.Series | Iterator) else [given]
        names = list(map(name_of, listed))
        unique = [f"{name} {at}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]
        named = list(zip(unique, listed, strict=True))
    if not named:
        raise InputError("There is no tokenizer to evaluate.")
    return named


def _under_rules(
    subject: Subject, rules: str | Sequence[str] | None, texts: Sources, training: Sources
) -> Iterator[Subject]:
    """Split trees need n-grams, which come from the tokenizer or the training text, never the held-out."""
    wanted = [rules] if isinstance(rules, str) else list(rules or [subject.rule])
    if wanted == ["all"]:
        wanted = [subject.rule, "shortest", "greedy", *["split-tree"] * bool(training)]
    if set(wanted) != {subject.rule}:
        for text in (*texts.values(), *training.values()):
            subject.check_cutting(text)
    for name in dict.fromkeys(wanted):
        yield subject if name == subject.rule else _under_rule(subject, name, training)


def _under_rule(subject: Subject, name: str, training: Sources) -> Subject:
    rule, ours, ngrams = rule_named(name), subject.as_ours(), None
    if rule.merges_pairs and not ours.inference.merges_pairs:
        raise InputError(f"Rule {name!r} needs a BPE tokenizer: this vocabulary has no ranks.")
    if rule.follows_split_tree:
        if not training:
            raise InputError(f"Rule {name!r} needs the n-grams of the training text: give train= (--train).")
        first, *others = map(subject.pretokens, training.values())
        ngrams = NgramTable.from_corpus(sum(others, first))
    return Ours(ours.with_rule(name, ngrams=ngrams))
