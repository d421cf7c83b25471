"""One node of a proof."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solvers import Stop
from tokenizer_models.cuts.point import FRACTIONAL
from tokenizer_models.cuts.table import positions
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.pricing import Pricing
from tokenizer_models.methods.branch_cut_price.sampling import Pairs

_NEAR, _SMALL_MARGIN, _LARGE_VIOLATION = 0.5, 0.1, 0.003  # in worths of a slot
_LEAST_WORK = 200_000  # a core counts as so many edges priced, on top of its own


class KnownValues(NamedTuple):
    """The values of a core's variables, each beside a hash by which the next core knows it again."""

    hashes: np.ndarray = np.zeros(0, np.int64)
    values: np.ndarray = np.zeros(0)

    def of(self, hashes: np.ndarray) -> np.ndarray:
        return np.append(self.values, 0.0)[positions(self.hashes, hashes)]


@dataclass(frozen=True, eq=False)
class Node:
    """Multipliers, and the fractional solution beside them, from which the next core starts."""

    duals: Duals
    price: float
    x: np.ndarray
    margin: np.ndarray = field(default_factory=lambda: np.zeros(1))  # for each token, once priced
    shared: np.ndarray | None = None  # for each edge, the part of its charge that is its token's margin
    edges_priced: int = 0  # since all of them were
    violation: np.ndarray | float = 0.0  # for each token, its `Core.violations` in recent cores
    pairs: Pairs = field(default_factory=Pairs)
    known: KnownValues = field(default_factory=KnownValues)

    @cached_property
    def worth(self) -> float:
        """What a selected token must save: the price of a slot and its own cost. Tolerances are shares of this."""
        if given := self.duals.data.token_costs:
            return given.worth
        costs = np.abs(self.duals.costs.token) @ self.x / max(self.x.sum(), 1) / self.duals.data.scale
        return max(self.price + costs, 1.0)

    @property
    def fractional(self) -> np.ndarray:
        return (self.x > FRACTIONAL) & (self.x < 1 - FRACTIONAL) & (self.duals.fixed == 0)

    @property
    def undecided(self) -> np.ndarray:
        """The tokens that are fractional, of small margin, violated, in a cut or just decided."""
        duals, close = self.duals, np.abs(self.margin) < _SMALL_MARGIN * self.worth
        mask = self.fractional | (close & (duals.fixed == 0)) | (self.violation > _LARGE_VIOLATION * self.worth)
        mask[duals.cuts.token] = True
        mask[[token for token, _ in duals.decisions[-1:]]] = True
        return mask

    def priced(self, stop: Stop, changed: np.ndarray | None = None) -> "Node":
        """The same node with its tokens priced: on all their edges, or on those that a core has `changed`.

        The tokens that come near the price of a slot are then priced again. Charges far from the core may not be
        the best ones yet, so all edges get their turn whenever as many have been priced since the last time.
        """
        data, done = self.duals.data, self.edges_priced + _LEAST_WORK + (0 if changed is None else len(changed))
        if changed is None or done >= len(data.span):
            changed, done = None, 0
        node = replace(self, price=self.duals.price(self.price), edges_priced=done)
        pricing = Pricing(self.duals, node.price, self.shared)
        first = data.by_token[1] if changed is None else changed[np.argsort(data.edges.token[changed], kind="stable")]
        pricing.reset(first, node.worth, stop)
        near = pricing.margin < _NEAR * node.worth
        if changed is None:
            again = pricing.edges_of(near)
        else:
            whole = pricing.crowded(node.worth) | (np.abs(pricing.margin) < _SMALL_MARGIN * node.worth)
            pricing.reset(first[(near & ~whole)[data.edges.token[first]]], node.worth, stop)
            again = pricing.edges_of(whole)
        pricing.reset(again, node.worth, stop)
        return replace(node, duals=pricing.duals(), margin=pricing.margin, shared=pricing.shared)

    def deciding(self, token: int, selected: bool) -> "Node":
        """The child in which `token` is fixed."""
        x = self.x.copy()
        x[token] = selected
        return replace(self, duals=replace(self.duals, decisions=(*self.duals.decisions, (token, selected))), x=x)
