"""What the relaxation says of each candidate, and why one token is in the vocabulary or out of it."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from tokenizer_models.display import html_table, quoted
from tokenizer_models.errors import InputError
from tokenizer_models.formulations import Formulation
from tokenizer_models.lattice import Problem
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.first_order.stage import SweepProgress
from tokenizer_models.methods.options import Options
from tokenizer_models.methods.run import Run
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.training.preparing import new_run

if TYPE_CHECKING:
    import pandas as pd

_RIVALS_SHOWN = 5
_ACCURACY = 0.1  # the sweep for `least_cost` ends once it rises by under this share of the token's saving and the gap


@dataclass(frozen=True)
class Explanation:
    """Why a token is in the vocabulary or out of it. Prices and margins are in the objective's units."""

    token: bytes
    selected: bool
    uses: int  # in the corpus: now if it is selected, and otherwise once it is added
    saving: int  # the tokens that it saves, with all other tokens as they are
    rivals: dict[bytes, int]  # the pieces that spell its bytes without it, and how often each does
    x: float
    load: float
    price: float  # of a slot
    least_cost: float  # every vocabulary that decides it the other way is at least this far above the result

    def summary(self) -> dict[str, str]:
        would = "" if self.selected else "would be "
        rivals = ", ".join(f"{quoted(rival)} ({times:,})" for rival, times in self.rivals.items())
        return {
            "token": f"{quoted(self.token)} is {'in' if self.selected else 'not in'} the vocabulary",
            "uses": f"{would}{self.uses:,}",
            "saving": f"{would}{self.saving:,} tokens, and a slot is worth {self.price:,.1f}",
            "rivals": rivals or "none",
            "relaxation": f"x = {self.x:.3f}, at a load of {self.load:,.1f}",
            "forcing it " + ("out" if self.selected else "in"): (
                f"costs about {(self.saving - self.price) * (1 if self.selected else -1):,.0f} tokens if only its "
                f"slot changes hands, and provably at least {self.least_cost:,.0f}"
            ),
        }

    def __str__(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.summary().items())

    def _repr_html_(self) -> str:
        return html_table("Explanation", self.summary())


@dataclass(frozen=True, eq=False, repr=False)
class Relaxed:
    """A run's fractional vocabulary, kept without the lattice's edges."""

    problem: Problem  # a copy, which holds no lattice
    is_constrained: bool
    text: bytes  # candidate t is text[offset[t] : offset[t] + size[t]]
    offset: np.ndarray
    size: np.ndarray
    fixed: np.ndarray  # 1 for a candidate that must be selected, -1 for one that must not, and otherwise 0
    x: np.ndarray
    load: np.ndarray
    slots: int
    price: float
    excess: float  # of the result, over the bound that these loads give
    scale: float  # one unit of the minimised objective, in the user's terms

    @classmethod
    def of(cls, run: Run) -> "Relaxed | None":
        if (point := run.point) is None:
            return None
        lattice, scale = run.lattice, run.incumbent.scale
        return cls(
            problem=replace(run.problem),
            is_constrained=run.is_constrained,
            text=lattice.text,
            offset=lattice.offset,
            size=lattice.size,
            fixed=lattice.forced.astype(np.int8) if run.side is None else run.side.fixed,
            x=point.x,
            load=point.load * scale,
            slots=run.slots,
            price=point.price * scale,
            excess=(run.incumbent.value - point.bound) * scale,
            scale=scale,
        )

    def table(self, tokenizer: Tokenizer) -> "pd.DataFrame":
        import pandas as pd

        spans = zip(self.offset.tolist(), self.size.tolist(), strict=True)
        tokens = [self.text[offset : offset + size] for offset, size in spans]
        usage = tokenizer.usage(self.problem.corpus)
        uses = {token: int(usage[tokenizer.bytes_to_id(token)]) for token in tokenizer.tokens}
        table = pd.DataFrame({"token": tokens, "selected": [token in uses for token in tokens], "x": self.x})
        table = table.assign(load=self.load, margin=self.load - self.price, uses=[uses.get(t, 0) for t in tokens])
        return table.sort_values("load", ascending=False, kind="stable", ignore_index=True)

    def explain(self, tokenizer: Tokenizer, token: bytes) -> Explanation:
        corpus, t = self.problem.corpus, self._number(token)
        if t is None:
            raise InputError(f"{quoted(token)} {self._why_no_candidate(token)}.")
        selected, others = token in tokenizer.tokens, [other for other in tokenizer.tokens if other != token]
        rule = "shortest" if tokenizer.inference.merges_pairs else tokenizer.rule
        without, with_it = (Tokenizer(each, rule, None, ngrams=tokenizer.ngrams) for each in (others, [*others, token]))
        uses, saving, rivals = 0, 0, Counter[bytes]()
        for word, count in zip(corpus.pretokens, corpus.counts.tolist(), strict=True):
            if token in word:
                own, other = _spans(with_it, word), _spans(without, word)
                places = [(tail, head) for tail, head in own if word[tail:head] == token]
                uses, saving = uses + count * len(places), saving + count * (len(other) - len(own))
                for tail, head in other:
                    rivals[word[tail:head]] += count * any(i < head and tail < k for i, k in places)
        least = max(self._least_cost(tokenizer, token, t, saving), 0.0)
        shown = dict((+rivals).most_common(_RIVALS_SHOWN))
        return Explanation(
            token, selected, uses, saving, shown, float(self.x[t]), float(self.load[t]), self.price, least
        )

    def _number(self, token: bytes) -> int | None:
        same_size = np.flatnonzero(self.size == len(token))
        places = zip(same_size.tolist(), self.offset[same_size].tolist(), strict=True)
        return next((t for t, offset in places if self.text.startswith(token, offset)), None)

    def _least_cost(self, tokenizer: Tokenizer, token: bytes, t: int, saving: int) -> float:
        """A lower bound with candidate t fixed the other way, less the result's own objective."""
        problem, selected = self.problem, token in tokenizer.tokens
        spare = self.slots - int((self.fixed > 0).sum())
        if self.fixed[t] or not spare:
            return np.inf
        if not self.is_constrained:
            other_way = {"forbid": [*problem.forbid, token]} if selected else {"force": [*problem.force, token]}
            tokens = tokenizer.count(problem.corpus)
            tolerance = _ACCURACY * (1 + abs(saving) + max(self.excess, 0) / self.scale) / tokens
            bound = _swept_bound(replace(problem, **other_way), tokenizer.rule, tolerance)  # type: ignore[arg-type]
            return (bound - tokens) * self.scale
        if selected and problem.reduce and token in problem.corpus.pretokens:
            return 0.0  # the candidates that it dominates would come back, and they have no loads
        rest = np.maximum(self.load[(self.fixed == 0) & (np.arange(len(self.load)) != t)], 0)
        rival = np.partition(rest, -spare)[-spare] if spare <= len(rest) else 0.0  # who has the slot if t has not
        return float(self.load[t] - rival) * (1 if selected else -1) - self.excess

    def _why_no_candidate(self, token: bytes) -> str:
        if len(token) < 2:
            return "is no candidate: single bytes are in every vocabulary"
        times = sum(count * word.count(token) for word, count in self.problem.corpus.to_dict().items() if token in word)
        if not times:
            return "is no candidate: it occurs in no pretoken"
        return (
            f"is no candidate, though it occurs {times:,} times: it is forbidden, fails a filter such as min_count, "
            "is of no use under this rule, or lies in one pretoken only, which serves at least as well whole"
        )


def _swept_bound(problem: Problem, rule: str, tolerance: float) -> float:
    flow_block = Formulation(rule, rule, None, is_flow_block=True)
    run = new_run(problem, flow_block, Options(), Clock(), lambda _: None)
    SweepProgress(run).converge(tolerance)
    return run.incumbent.lower_bound


def _spans(tokenizer: Tokenizer, word: bytes) -> list[tuple[int, int]]:
    return list(pairwise([0, *accumulate(map(len, tokenizer.pieces(word)))]))
