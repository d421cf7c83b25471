"""A part: some pretokens as a problem of their own, in which tokens have costs in place of a budget."""

import math
from dataclasses import replace

import numpy as np

from tokenizer_models.cuts.table import LiftedCuts
from tokenizer_models.lattice import Edges, Lattice
from tokenizer_models.lattice.edges import Chains
from tokenizer_models.lattice.ragged import runs
from tokenizer_models.methods.branch_cut_price.components import Components
from tokenizer_models.methods.branch_cut_price.data import ProofData, TokenCosts
from tokenizer_models.methods.branch_cut_price.duals import Duals, tokens_by_pretoken
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.sampling import drawn
from tokenizer_models.methods.branch_cut_price.tree import Tree
from tokenizer_models.proof import certificate

_LARGEST_SHARE = 2  # of a token's margin that one part gets, in worths of a slot
_LIGHT_CUT = 1e-2  # in worths of a slot; such cuts are the first-order method's noise
_DRAWS = 12
_LEAST_STAKE = 1e-6  # in tokens, of an edge that has no charge


def stakes(duals: Duals, edges: np.ndarray | slice) -> np.ndarray:
    """The weights by which a token's margin is shared among its edges."""
    return np.abs(duals.charge[edges]) + _LEAST_STAKE * duals.data.scale


class Part:
    """A token costs what the `root` charges for it here, plus the part's share of its margin.

    So the part starts at the root's bound, and whatever its own tree gains adds to the bound of the whole.
    `stake` is each token's sum of `stakes` in the whole lattice.
    """

    def __init__(self, root: Node, pretokens: np.ndarray, cuts: LiftedCuts, stake: np.ndarray) -> None:
        whole, duals = root.duals.data, root.duals
        low, high = np.searchsorted(whole.pretoken_of, [pretokens, pretokens + 1])
        self.pretokens, self.windows = pretokens, runs(low, high - low)
        self.edges = whole.edges_in(self.windows)
        self.tokens = np.union1d(whole.edges.token[self.edges], cuts.token)
        lattice = _sublattice(whole.lattice, pretokens, self.edges, self.tokens)
        lengths = whole.edges.length[self.windows]
        breaks = np.setdiff1d(np.cumsum(lengths), lattice.starts)

        group = np.where(cuts.group < 0, cuts.group, np.searchsorted(self.windows, cuts.group))
        cuts = cuts._replace(group=group, token=np.searchsorted(self.tokens, cuts.token))
        charge = duals.charge[self.edges]
        load = Duals(ProofData(lattice, lattice.candidates, None, breaks), charge, cuts).load
        share = np.bincount(lattice.edges.token, stakes(duals, self.edges), len(load)) / stake[self.tokens]
        most = _LARGEST_SHARE * root.worth * whole.scale
        margin = np.clip(share * (round(root.price * whole.scale) - duals.load[self.tokens]), -most, most)
        costs = TokenCosts(load + margin.astype(np.int64), whole.scale, root.worth)
        self.data = ProofData(lattice, lattice.candidates, None, breaks, costs)
        self.costs = costs.each

        shared = None if root.shared is None else root.shared[self.edges]
        self.tree = Tree([Node(Duals(self.data, charge, cuts), 0.0, root.x[self.tokens], shared=shared)])
        self.value, self.selected = math.inf, np.zeros(len(load), np.bool_)  # of the best vocabulary
        self.is_stuck = False

    def offer(self, selected: np.ndarray, least_gain: float = 0.0) -> None:
        """Keep a vocabulary of the part's tokens, if it is the best so far by more than `least_gain`."""
        value = (tokens_by_pretoken(self.data, selected).sum() + self.costs[selected].sum()) / self.data.scale
        if value < self.value - least_gain:
            self.value, self.selected = value, selected

    def rounded(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        """A vocabulary near the node's, and the tokens of the component in which it is furthest from the bound.

        Each component takes the best of several draws. Many are fractional only because tokens tie, and lose nothing.
        """
        components, random = Components(node.duals, 0), np.random.default_rng(len(self.tree.branches))
        light = _LIGHT_CUT * node.worth * self.data.scale
        labels = components.labels(node.fractional, np.zeros(len(self.pretokens), np.bool_), light)
        draws = [self.selected, node.x > 0.5, *(drawn(node.x, node.pairs, random) for _ in range(_DRAWS))]
        tried = np.where(node.fractional, draws, node.x > 0.5) | self.data.lattice.forced
        gaps = np.array([components.gaps(components.slack(each), labels)[labels.token] for each in tried])
        least = np.where(node.fractional, gaps.min(axis=0), -np.inf)
        return tried[gaps.argmin(axis=0), np.arange(len(least))], least == least.max()

    @property
    def total(self) -> int:
        """The bound that `proof` gives, times the scale."""
        return int(min(branch.certified for branch in self.tree.branches))

    def proof(self) -> certificate.Part:
        """The tree's leaves, with pretokens and windows under their numbers in the whole corpus."""
        own, windows, leaves = self.tree.certificate(), self.windows.tolist(), []
        assert own is not None
        for leaf in own.leaves:
            rows = np.column_stack([self.pretokens[leaf.edges[:, 0]], leaf.edges[:, 1:]])
            terms = (term._replace(window=windows[term.window]) if term.window >= 0 else term for term in leaf.terms)
            leaves.append(replace(leaf, edges=rows, terms=tuple(terms)))
        costs = zip(self.data.lattice.tokens, self.costs.tolist(), strict=True)
        return certificate.Part(self.pretokens, tuple(pair for pair in costs if pair[1]), tuple(leaves))


def _sublattice(lattice: Lattice, pretokens: np.ndarray, which: np.ndarray, tokens: np.ndarray) -> Lattice:
    """The lattice of these pretokens, whose edges are `which`, on these candidates."""
    edges = lattice.edges
    first = np.append(0, np.cumsum(edges.first[pretokens + 1] - edges.first[pretokens]))
    token = np.searchsorted(tokens, edges.token[which]).astype(np.int32)
    some = Edges(edges.counts[pretokens], edges.length[pretokens], first, edges.tail[which], edges.head[which], token)
    by_token = {name: getattr(lattice, name)[tokens] for name in ("offset", "size", "forced")}
    return replace(lattice, chains=Chains.of(some), **by_token)
