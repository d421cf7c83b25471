"""Where the annealer starts: tokens with priorities."""

from collections.abc import Sequence

import numpy as np

from tokenizer_models.corpus import Corpus
from tokenizer_models.corpus.packed import Packed
from tokenizer_models.heuristics.bpe import Segmented, continue_merges
from tokenizer_models.heuristics.ranks.moves import AT_THE_PRICE, HIGHEST, PER_LOG_COUNT
from tokenizer_models.threads import Stop, poll
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.tokenizer.adapting import with_tokens
from tokenizer_models.tokenizer.editing import merge_order

LOW = (AT_THE_PRICE - 1) * PER_LOG_COUNT  # a priority below those of BPE's merges
_FREQUENT, _WORTH_A_SLOT, _SURE = 0.6, 0.75, 3  # as shares of the count of BPE's last merge


def in_order(tokens: Sequence[bytes]) -> dict[bytes, int]:
    """Priorities that keep this order, as if the tokens' counts followed Zipf's law down to the price."""
    ranks = np.arange(len(tokens))
    levels = (np.log(len(tokens) / (ranks + 1)) + AT_THE_PRICE) * PER_LOG_COUNT
    strictly_falling = np.minimum.accumulate(levels.astype(np.int64) + ranks) - ranks
    return dict(zip(tokens, np.clip(strictly_falling, 1, HIGHEST).tolist(), strict=True))


def ranked_first(tokens: Sequence[bytes]) -> dict[bytes, int]:
    """Priorities that keep this order, above any that a move gives."""
    return {token: HIGHEST + len(tokens) - rank for rank, token in enumerate(tokens)}


def guided_merges(
    base: Tokenizer, corpus: Corpus, guides: Sequence[np.ndarray], slots: int, price: float, stop: Stop
) -> tuple[list[bytes], dict[bytes, int]]:
    """BPE from `base` inside characters, on the corpus as each guide cuts it, and last on its pretokens.

    A guide marks the bytes at which a piece starts. BPE's first merges often straddle the cuts of a good
    vocabulary, or even characters, and no small move undoes that. Where the rule takes pretokens whole, the frequent
    ones start as tokens and have no say in the merges. `price` is the count of plain BPE's last merge.

    Returns the merges inside characters that are frequent enough to stay, and the priorities of all. They may
    overfill the slots.
    """
    text, starts = corpus.packed
    is_whole = (corpus.counts >= _FREQUENT * price) & base.inference.takes_whole
    counts = np.repeat(np.where(is_whole, 0, corpus.counts), np.diff(starts))
    wholes = dict.fromkeys((corpus.pretokens[w] for w in np.flatnonzero(is_whole).tolist()), LOW)
    learnt: list[bytes] = []
    sure = None
    for guide in (text & 0xC0 != 0x80, *guides, np.zeros(len(text), np.bool_)):
        poll(stop)
        is_cut = np.append(guide, True)
        is_cut[starts] = True
        cuts = np.flatnonzero(is_cut)
        so_far = with_tokens(base, learnt)
        ids, first = so_far.segment(Packed(text, cuts))
        merges = continue_merges(Segmented(ids, first, counts[cuts[:-1]]), so_far.vocabulary, slots, None, stop)
        pairs = list(zip(merges.tokens, merges.counts, strict=True))
        sure = [token for token, count in pairs if count >= _SURE * price] if sure is None else sure
        worth = [token for token, count in pairs if count >= _WORTH_A_SLOT * price or token in wholes]
        learnt = list(dict.fromkeys([*learnt, *worth]))[:slots]
    return sure or [], wholes | in_order(learnt)


def most_used(tokenizer: Tokenizer, corpus: Corpus, slots: int) -> list[bytes]:
    """The tokens that the corpus uses most, in the tokenizer's own order. Under BPE, a part is used by its whole."""
    usage = tokenizer.usage(corpus).tolist()
    uses = {token: usage[number] for token, number in tokenizer.token_ids.items()}
    for left, right in sorted(tokenizer.merged_pairs, key=lambda pair: -len(pair[0]) - len(pair[1])):
        uses[left] += uses[left + right]
        uses[right] += uses[left + right]
    order = merge_order(tokenizer) if tokenizer.inference.merges_pairs else tokenizer.tokens
    best = set(sorted(order, key=lambda token: (-uses[token], len(token)))[:slots])
    return [token for token in order if token in best and uses[token]]
