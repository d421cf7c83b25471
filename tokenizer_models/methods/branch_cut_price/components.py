"""Which pretokens and cuts hang together, and how much of the gap lies in each such component."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tokenizer_models.cuts.table import MOST_TOKENS, LiftedCuts, product_tokens
from tokenizer_models.methods.branch_cut_price.duals import Duals, tokens_by_pretoken


class ByKind(NamedTuple):
    """One array for the members of each kind. The products are those of several tokens in the cuts' right sides."""

    pretoken: np.ndarray
    token: np.ndarray
    cut: np.ndarray
    product: np.ndarray


class Components:
    """The structure of one set of `duals`, at a `price` of a slot in their units. Cuts need a weight to count."""

    def __init__(self, duals: Duals, price: int) -> None:
        self.duals, self.price, self.data = duals, price, duals.data
        self.cuts: LiftedCuts = duals.cuts.only(duals.cuts.weight > 0)
        self._tokens, renumbered = np.unique(self.cuts.token, return_inverse=True)
        self._cut, key, coefficient = self.cuts._replace(token=renumbered).products()
        self._keys, self._product = np.unique(key, return_inverse=True)
        self._weight = coefficient * self.cuts.weight[self._cut].astype(float)
        self._terms = np.flatnonzero(self.cuts.group >= 0)
        self._pretoken_of_term = self.data.pretoken_of[self.cuts.group[self._terms]]

    def slack(self, selected: np.ndarray) -> ByKind:
        """What each member adds to a vocabulary's distance from the bound, in tokens. None of it is negative."""
        data, duals = self.data, self.duals
        members = np.append(selected[self._tokens], True)[product_tokens(self._keys)]
        holds = members.all(axis=1)
        cut = np.bincount(self._cut, self._weight * holds[self._product], self.cuts.rows)
        refunded = duals.charge * selected[data.edges.token] - np.minimum(duals.charge, 0)
        by_window = np.bincount(data.window, refunded, len(data.start)) - duals.cheapest
        pretoken = tokens_by_pretoken(data, selected) + np.bincount(data.pretoken_of, by_window)
        np.add.at(pretoken, self._pretoken_of_term, cut[self._terms])
        cut[self._terms] = 0
        gain = np.where(duals.fixed == 0, duals.load - self.price, 0)
        coefficient = np.bincount(self._product, self._weight, len(self._keys)) * (self._keys > MOST_TOKENS)
        slacks = pretoken, np.maximum(gain, 0) - gain * selected, cut, np.maximum(coefficient, 0) - coefficient * holds
        return ByKind._make(slack / data.scale for slack in slacks)

    def gaps(self, slack: ByKind, labels: ByKind) -> np.ndarray:
        """The slack in each component."""
        return np.bincount(np.concatenate(labels), np.concatenate(slack))

    def labels(self, movable: np.ndarray, loose: np.ndarray, least_weight: float = 0) -> ByKind:
        """Each member's component.

        A `movable` token joins its cuts, the pretokens where it is charged, and the `loose` ones that hold it.
        A term joins its pretoken, and cuts that share a product join each other, if they weigh over `least_weight`.
        """
        data, cuts = self.data, self.cuts
        first = np.cumsum([0, len(loose), len(movable), cuts.rows, len(self._keys)])
        edges = np.flatnonzero(movable[data.edges.token])
        edges = edges[(self.duals.charge[edges] != 0) | loose[data.pretoken_of[data.window[edges]]]]
        is_heavy = cuts.weight > least_weight
        in_cut = movable[cuts.token] & is_heavy[cuts.owner]
        shared = (self._keys[self._product] > MOST_TOKENS) & is_heavy[self._cut]
        links = [
            (data.pretoken_of[data.window[edges]], first[1] + data.edges.token[edges]),
            (first[1] + cuts.token[in_cut], first[2] + cuts.owner[in_cut]),
            (self._pretoken_of_term, first[2] + self._terms),
            (first[2] + self._cut[shared], first[3] + self._product[shared]),
        ]
        one, other = map(np.concatenate, zip(*links, strict=True))
        graph = sparse.csr_matrix((np.ones(len(one)), (one, other)), (first[-1], first[-1]))
        return ByKind._make(np.split(connected_components(graph, directed=False)[1], first[1:-1]))
