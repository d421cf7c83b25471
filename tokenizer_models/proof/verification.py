"""Checking a whole result against its corpus: the vocabulary, the count, the bound and the status."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizer_models.corpus import Corpus
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike
from tokenizer_models.proof import checker
from tokenizer_models.proof.certificate import Certificate, Scope
from tokenizer_models.proof.checker import Counts, FalseClaim, require
from tokenizer_models.proof.storage import read_certificate, read_figures
from tokenizer_models.tokenizer import Tokenizer, load

if TYPE_CHECKING:
    from tokenizer_models.training.result import Result

_STATUSES = ("optimal", "gap_reached", "stalled", "time_limit", "interrupted", "heuristic")
_UNCERTIFIED = {
    "duals": "a backend's duals for rows that no certificate covers",
    "branch-and-bound": "a solver's branch-and-bound",
}


@dataclass(frozen=True)
class Verification:
    """What was checked, and what was only claimed. It is true when `ok` is."""

    ok: bool
    message: str
    tokens: int | None = None  # as recounted
    checked_bound: int | None = None  # as recomputed from the certificate
    claimed_bound: int | None = None
    rests_on: str | None = None  # of the claimed bound: "certificate", "duals" or "branch-and-bound"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message


def verify(result: "Result | PathLike", corpus: Corpus) -> Verification:
    """Recompute the count and the bound of a result, or of its saved folder, in exact integers.

    Give the whole corpus: the result's own `top` is applied here.
    """
    if not isinstance(corpus, Corpus):
        raise InputError(f"verify needs a Corpus, not {type(corpus).__name__}: see Corpus.from_files.")
    if isinstance(result, str | os.PathLike):
        figures, scope = read_figures(result)
        try:
            tokenizer, certificate = load(Path(result)), read_certificate(result)
        except InputError as error:
            return _rejected(error, Verification(False, "", claimed_bound=figures["lower_bound"]))
    elif not hasattr(result, "certificate"):
        raise InputError(f"verify needs a Result or its folder, not {type(result).__name__}.")
    elif result.tokens is None:
        raise InputError(f"There is no vocabulary to verify: the run ended as {result.status}.")
    else:
        figures, scope = result.to_dict(), result.scope
        tokenizer, certificate = result.tokenizer, result.certificate
    return _verify(figures, scope, tokenizer, certificate, corpus.whole)


def _verify(
    figures: Mapping[str, Any], scope: Scope, tokenizer: Tokenizer, certificate: Certificate | None, whole: Corpus
) -> Verification:
    found = Verification(False, "", claimed_bound=figures["lower_bound"])
    try:
        counts = _counts_in_scope(whole, scope)
        _check_vocabulary(tokenizer, scope, counts)
        table, notes = _table(tokenizer, scope, whole)
        merges = [(tokenizer.vocabulary[a], tokenizer.vocabulary[b]) for a, b in tokenizer.merges or ()]
        tokens = checker.count_tokens(counts, scope.rule, tokenizer.tokens, table, merges)
        found = replace(found, tokens=tokens)
        require(tokens == figures["tokens"], f"the count is {tokens:,} tokens, not {figures['tokens']:,}")
        stated = {"vocab_size": tokenizer.vocab_size, "pretokens": len(counts), "coverage": scope.coverage}
        for name, value in stated.items():
            require(figures.get(name, value) == value, f"the figure {name} should be {value}")
        notes += _check_status(figures)
        if certificate is not None:
            found = replace(found, checked_bound=checker.checked_bound(counts, scope, certificate, table))
        rests_on = _check_bound(figures, certificate, found.checked_bound)
    except FalseClaim as error:
        return _rejected(error, found)
    found = replace(found, ok=True, rests_on=rests_on)
    return replace(found, message="\n".join([*_findings(found, scope), *notes]))


def _rejected(reason: Exception, found: Verification) -> Verification:
    return replace(found, message=f"Rejected: {str(reason).rstrip('.')}.")


def _counts_in_scope(whole: Corpus, scope: Scope) -> Counts:
    require(whole.pattern == scope.pattern, "the corpus was cut with another pattern than the result's")
    corpus = whole.top(max(scope.pretokens, 1))
    require(
        (corpus.fingerprint, len(corpus), corpus.coverage) == (scope.fingerprint, scope.pretokens, scope.coverage),
        "this is not the result's corpus: its pretokens or their counts differ",
    )
    return corpus.to_dict()


def _check_vocabulary(tokenizer: Tokenizer, scope: Scope, counts: Counts) -> None:
    require(tokenizer.rule == scope.rule, "the tokenizer has another rule than the claim")
    require(tokenizer.pattern == scope.pattern, "the tokenizer has another pattern than the claim")
    require(sorted(tokenizer.specials) == sorted(scope.specials), "the tokenizer has other special tokens")
    size, tokens = tokenizer.vocab_size - tokenizer.reserved, set(tokenizer.tokens)
    require(size <= scope.vocab_size, f"the vocabulary has {size:,} ids, over {scope.vocab_size:,}")
    require(tokens.issuperset(scope.forced), "the vocabulary lacks a forced token")
    require(tokens.isdisjoint(scope.forbidden), "the vocabulary holds a forbidden token")
    chosen = tokens.difference(scope.forced)
    longest = max(map(len, chosen), default=0)
    require(longest <= (scope.max_token_bytes or longest), "a token is longer than max_token_bytes")
    if scope.min_count > 1 and scope.rule != "merges":
        frequent = checker.substrings(counts, scope.min_count, longest)
        require(all(token in frequent for token in chosen), "a token is rarer than min_count")


def _table(tokenizer: Tokenizer, scope: Scope, whole: Corpus) -> tuple[Counts, list[str]]:
    """The tokenizer's own n-gram table, and a note if the corpus would give another."""
    if (ngrams := tokenizer.ngrams) is None:
        return {}, []
    require(ngrams.min_count == scope.min_ngram_count, "the n-gram table has another min_ngram_count")
    text, starts = ngrams.ngrams.text.tobytes(), ngrams.ngrams.starts.tolist()
    table = dict(zip((text[i:j] for i, j in pairwise(starts)), ngrams.counts.tolist(), strict=True))
    if table == checker.substrings(whole.to_dict(), ngrams.min_count, None):
        return table, []
    parts = ((part, count) for gram, count in table.items() for part in (gram[1:], gram[:-1]) if part)
    require(all(table.get(part, 0) >= count for part, count in parts), "no corpus has this n-gram table")
    return table, [
        "The n-gram table came from elsewhere than this corpus, as when a tokenizer is extended. "
        "The figures hold for that table's split trees."
    ]


def _check_status(figures: Mapping[str, Any]) -> list[str]:
    tokens, bound, gap, status = (figures[name] for name in ("tokens", "lower_bound", "gap", "status"))
    require(status in _STATUSES, f"{status!r:.40} is not the status of a result with a vocabulary")
    require(bound is None or bound <= tokens, "the claimed bound is above the count")
    if figures.get("objective") is not None:
        return ["The status and the gap speak of the user's own objective, which was not checked."]
    require(status != "optimal" or bound == tokens, "the status is optimal, but the bound is not the count")
    require(status != "gap_reached" or bound, "the status is gap_reached, but there is no bound")
    if bound and bound > 0:
        exact = tokens / bound - 1
        require(gap is not None and 0 <= gap <= tokens and math.isclose(gap, exact), f"the gap is {exact:.4%}")
    else:
        require(gap is None, "there is a gap but no bound")
    return []


def _check_bound(figures: Mapping[str, Any], certificate: Certificate | None, checked: int | None) -> str | None:
    """What the claimed bound rests on. Only the checker's own figure can make that a certificate."""
    claimed, proof = figures["lower_bound"], figures["proof"]
    certified = [figures["certified_bound"], certificate.bound if certificate else None]
    for bound in (*certified, None if proof in _UNCERTIFIED else claimed):
        if bound is not None:
            if checked is None:
                raise FalseClaim(f"there is no certificate for the bound of {bound:,}")
            require(checked >= bound, f"the certificate proves a bound of {checked:,}, not {bound:,}")
    if claimed is None:
        return None
    return "certificate" if checked is not None and checked >= claimed else proof


def _findings(found: Verification, scope: Scope) -> list[str]:
    tokens, checked, claimed = found.tokens or 0, found.checked_bound, found.claimed_bound
    lines = [f"Checked: the count is {tokens:,} tokens."]
    if checked is not None:
        gap = f" The gap is at most {tokens / checked - 1:.4%}." if checked > 0 else ""
        verdict = " This one is optimal." if checked == tokens else gap
        lines.append(f"Checked: no vocabulary in scope gives fewer than {checked:,} tokens.{verdict}")
    if found.rests_on in _UNCERTIFIED:
        step = ", and so the last step to optimal," if claimed == tokens else ""
        lines.append(f"Not checked: the claimed bound of {claimed:,}{step} rests on {_UNCERTIFIED[found.rests_on]}.")
    elif checked is None:
        lines.append("The result claims no bound.")
    limits = {
        f"{scope.vocab_size:,} ids": True,
        f"rule {scope.rule}": True,
        f"candidates with {scope.min_count:,} or more occurrences": scope.min_count > 1,
        f"candidates of at most {scope.max_token_bytes} bytes": scope.max_token_bytes is not None,
        f"{len(scope.forced):,} forced": bool(scope.forced),
        f"{len(scope.forbidden):,} forbidden": bool(scope.forbidden),
        f"the top {scope.pretokens:,} pretokens ({scope.coverage:.2%} of the corpus)": scope.coverage < 1,
    }
    lines.append(f"Scope: {', '.join(limit for limit, applies in limits.items() if applies)}.")
    if scope.user_constraints:
        lines.append("The user's own constraints are not saved, and were not checked.")
    return lines
