"""Multipliers for the whole lattice, cuts included, and the exact Lagrangian bound that they give."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tokenizer_models.cuts.table import MOST_TOKENS, NO_CUTS, LiftedCuts
from tokenizer_models.methods.branch_cut_price.data import ProofData
from tokenizer_models.methods.branch_cut_price.paths import (
    Prices,
    cheapest_flows,
    cheapest_of_each,
    distances_across_breaks,
    new_walk,
)
from tokenizer_models.methods.branch_cut_price.side import EdgeCosts, PricedRows, plain_costs
from tokenizer_models.methods.first_order.bound import largest_loads


@dataclass(frozen=True, eq=False)
class Duals:
    """A signed charge for each edge and a weight for each cut, in units of 1 / scale tokens, and any side rows.

    Whatever they are, `value` is a valid bound for the vocabularies that obey `decisions`.
    """

    data: ProofData
    charge: np.ndarray
    cuts: LiftedCuts = NO_CUTS  # whose groups are windows
    decisions: tuple[tuple[int, bool], ...] = ()  # a candidate, and whether it is selected
    rows: PricedRows | None = None

    @classmethod
    def of_charges(cls, data: ProofData, charge: np.ndarray, multipliers: np.ndarray | None = None) -> "Duals":
        """From a charge in tokens on each edge, negative for passing it over, and the side rows' multipliers."""
        rows = None if data.side is None else PricedRows.of_model(data, multipliers)
        return cls(data, np.round(charge.astype(float) * data.scale).astype(np.int64), rows=rows)

    @property
    def side_multipliers(self) -> np.ndarray | None:
        """Those of the model's own rows, if it has any."""
        side = self.data.side
        return None if side is None or self.rows is None else self.rows.multipliers[: side.program.rows]

    @cached_property
    def fixed(self) -> np.ndarray:
        """For each candidate, 1 if it must be selected, -1 if it must not, and otherwise 0."""
        fixed = self.data.fixed.copy()
        for token, selected in self.decisions:
            fixed[token] = 1 if selected else -1
        return fixed

    @cached_property
    def costs(self) -> EdgeCosts:
        return plain_costs(self.data) if self.rows is None else self.rows.costs

    @cached_property
    def step(self) -> np.ndarray:
        """For each window, the size of the change in cost from one more token."""
        return np.maximum(np.abs(self.costs.piece), self.data.edges.counts * self.data.scale)

    @cached_property
    def prices(self) -> Prices:
        """Each toll is midway between what the two sides of its break allow, so the bound loses nothing there."""
        data, prices = self.data, self._without_tolls
        if len(data.breaks):
            before, after, toll = np.zeros((3, len(prices.toll)), np.int64)
            own, linked = prices._replace(failing=prices.failing.copy(), toll=toll), np.flatnonzero(data.is_linked)
            distances_across_breaks(data.edges, own, new_walk(data.edges, own), linked, before, after)
            prices = prices._replace(toll=(before - after) // 2)
        return prices

    def toll_at(self, position: np.ndarray) -> np.ndarray:
        """In tokens, for entering a window at each position; 0 where no path can."""
        first, w = self.data.first_entry, self.data.window_at(position)
        entry = first[w] + position - self.data.start[w]
        return np.where(entry < first[w + 1], self.prices.toll.take(entry, mode="clip"), 0) / self.data.scale

    @cached_property
    def _without_tolls(self) -> Prices:
        data, cuts = self.data, self.cuts
        terms = cuts.only((cuts.group >= 0) & ((cuts.weight > 0) | (cuts.size == 1)))
        term = terms.owner
        edge, pair = data.edges_spelling(terms.group[term], terms.token)
        pair = pair[np.argsort(edge, kind="stable")]
        return Prices(
            data.lattice.excludes_longer,
            self.costs.piece,
            self.costs.edge,
            self.charge,
            _counts_before(np.sort(edge), len(self.charge)),
            term[pair],
            terms.place[pair],
            ~terms.pattern & (1 << (1 << terms.size)) - 1,
            terms.weight,
            np.zeros(0, np.int32),
            data.first_entry,
            np.zeros(data.first_entry[-1], np.int64),
        )

    @cached_property
    def refund(self) -> tuple[int, np.ndarray]:
        """The cuts' polynomial, less the tokens' costs, is at most this constant plus these loads on `select`."""
        cuts = self.cuts.only(self.cuts.weight > 0)
        tokens, renumbered = np.unique(cuts.token, return_inverse=True)
        cut, key, coefficient = cuts._replace(token=renumbered).products()
        keys, which = np.unique(key, return_inverse=True)
        sums, load = np.zeros(len(keys), np.int64), -self.costs.token
        np.add.at(sums, which, coefficient * cuts.weight[cut])
        single = (keys > 0) & (keys <= MOST_TOKENS)
        load[tokens[keys[single] - 1]] += sums[single]
        return sum(sums[(keys == 0) | (~single & (sums > 0))].tolist()), load

    @cached_property
    def load(self) -> np.ndarray:
        load = self.refund[1].copy()
        np.add.at(load, self.data.edges.token, self.charge)
        return load

    @cached_property
    def cheapest(self) -> np.ndarray:
        """The cost of each window's cheapest charged path."""
        edges, prices, values = self.data.edges, self.own_prices(), np.empty(len(self.data.start), np.int64)
        cheapest_of_each(edges, prices, new_walk(edges, prices), values)
        return values

    def own_prices(self) -> Prices:
        """`prices` for one search, which writes in them as it goes."""
        return self.prices._replace(failing=self.prices.failing.copy())

    def cheapest_flow(self) -> np.ndarray:
        """For each edge, whether it lies on its window's cheapest path, cuts aside."""
        edges, used = self.data.edges, np.zeros(len(self.charge), np.bool_)
        cheapest_flows(edges, self.prices, new_walk(edges, self.prices), used)
        return used

    @cached_property
    def total(self) -> float:
        """The bound times the scale: a whole number, or minus infinity."""
        paths = sum(self.cheapest.tolist()) + sum(self.charge[self.charge < 0].tolist())
        refunds = self.refund[0] + largest_loads(self.load, self.data.slots, self.fixed > 0, self.fixed < 0)
        return paths - refunds + self.costs.of_bytes + self.costs.of_rows

    @property
    def feasible(self) -> bool:
        return bool((self.fixed > 0).sum() <= self.data.slots)

    @property
    def value(self) -> float:
        """The bound before rounding up."""
        return self.total / self.data.scale if self.feasible else np.inf

    def price(self, near: float) -> float:
        """The price of a slot, in tokens, that is nearest to `near` among those that give `total`."""
        free = np.sort(self.load[(self.fixed == 0) & (self.load > 0)])[::-1] / self.data.scale
        room = self.data.slots - int((self.fixed > 0).sum())
        dearest, cheapest = np.concatenate([[np.inf], free, [0, 0]])[np.clip(room, 0, len(free) + 1) :][:2]
        return float(min(max(near, cheapest), dearest))

    def charged_once(self, repeated: np.ndarray) -> "Duals":
        """With the charges of these edges, whose tokens repeat, moved to `token_terms`. The bound does not fall."""
        data, charge, values = self.data, self.charge.copy(), self.charge[repeated]
        firsts, which = np.unique(data.first_copy[repeated], return_inverse=True)
        tables, charge[repeated] = [self.cuts], 0
        for passes in (False, True)[: 1 + data.lattice.excludes_longer]:
            weight = np.zeros(len(firsts), np.int64)
            np.add.at(weight, which, np.maximum(-values if passes else values, 0))
            tables.append(token_terms(data, firsts, np.full(len(firsts), passes))._replace(weight=weight))
        return replace(self, charge=charge, cuts=LiftedCuts.joined(tables))

    def recharged(self, charge: np.ndarray) -> "Duals":
        """The same cuts, decisions and rows with other charges on the edges."""
        other = replace(self, charge=charge)
        prices = self._without_tolls._replace(charge=charge)
        vars(other).update(refund=self.refund, _without_tolls=prices, fixed=self.fixed)
        return other


def tokens_by_pretoken(data: ProofData, selected: np.ndarray) -> np.ndarray:
    """What each pretoken costs under a vocabulary, times the scale: any path against the rule is charged out."""
    too_dear = (data.edges.counts * data.lattice.lengths[data.pretoken_of] * data.scale)[data.window]
    charge = too_dear * np.where(selected[data.edges.token], np.int8(-data.lattice.excludes_longer), np.int8(1))
    return np.bincount(data.pretoken_of, Duals(data, charge).cheapest)


def token_terms(data: ProofData, edges: np.ndarray, passes: np.ndarray) -> LiftedCuts:
    """Terms that charge for using, or passing over, each edge's token: once, however often a path does."""
    tokens = data.edges.token[edges, None].astype(np.int64)
    return LiftedCuts.of(data.window[edges], np.where(passes, 0b01, 0b10), tokens)


def _counts_before(numbers: np.ndarray, size: int) -> np.ndarray:
    """[1, 1, 2], 4 -> [0, 0, 2, 3, 3]"""
    return np.repeat(np.arange(len(numbers) + 1, dtype=np.int32), np.diff(numbers, prepend=-1, append=size))
