"""Independent parts of a root's core, each with a tree of its own, so that trees add instead of multiplying.

This is a Lagrangian decomposition at the root's price of a slot. A part may gain by flipping a token that other
pretokens hold too. It then takes those pretokens in and starts again, until the parts agree with the rest.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tokenizer_models.methods.branch_cut_price.components import Components
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.leaves import leaf_of
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.part import Part, stakes
from tokenizer_models.methods.first_order.bound import largest_loads
from tokenizer_models.proof.certificate import Certificate, Leaf

_LARGEST_PART = 0.5  # of the lattice's edges; a tree on a larger part costs as much as one on the whole
_LEFT_OPEN = 0.3  # of the allowed gap, in all the components that get no part; the parts share twice that
_LOOSE = 0.01  # in tokens


class Decomposition:
    """The bound may stay `allowed` tokens below the best vocabulary."""

    def __init__(self, root: Node, allowed: float) -> None:
        self.root, self.data, self.allowed = root, root.duals.data, allowed
        self.parts: list[Part] = []
        self._members: list[tuple[np.ndarray, np.ndarray]] = []  # each part's pretokens and cuts
        self._components = Components(root.duals, round(root.price * self.data.scale))
        self._movable, self._loose = root.fractional, np.zeros(len(self.data.lattice.counts), np.bool_)
        self._stake = np.bincount(self.data.edges.token, stakes(root.duals, slice(None)), len(root.x)) + 1e-9
        self._best = root.x > 0.5

    @property
    def tolerance(self) -> float:
        """How far a part's bound may stay below its best vocabulary."""
        return 2 * _LEFT_OPEN * self.allowed / max(len(self.parts), 1)

    def target(self, part: Part) -> float:
        return part.value - self.tolerance

    def selected(self) -> np.ndarray:
        """The best vocabulary with every change that a part would make to it. It may not fit the budget."""
        selected = self._best.copy()
        for part in self.parts:
            flipped = part.tokens[part.selected != self._best[part.tokens]]
            selected[flipped] = ~self._best[flipped]
        return selected

    def x(self) -> np.ndarray:
        """A fractional vocabulary: that of each part's lowest leaf, on its own tokens."""
        x = self.selected().astype(float)
        for part in self.parts:
            for branch in part.tree.lowest(self.target(part))[:1]:
                x[part.tokens[self._movable[part.tokens]]] = branch.node.x[self._movable[part.tokens]]
        return x

    def regroup(self, best: np.ndarray) -> bool:
        """Make parts of the components where `best` is far from the bound. False if one would be too large."""
        theirs, self._best = self.selected() if self.parts else best, best
        slack = self._components.slack(best)
        self._movable = self._movable | (best != (self.root.x > 0.5)) | (theirs != best)
        self._loose |= slack.pretoken > _LOOSE
        if self.parts:
            self._loose |= self._components.slack(theirs).pretoken > _LOOSE
        labels = self._components.labels(self._movable, self._loose)
        gaps = self._components.gaps(slack, labels)
        sizes = np.bincount(labels.pretoken, np.diff(self.data.lattice.edges.first), len(gaps))
        order = np.flatnonzero(sizes)[np.argsort(gaps[sizes > 0], kind="stable")]
        chosen = order[np.cumsum(gaps[order]) > _LEFT_OPEN * self.allowed]
        if not len(chosen) or sizes[chosen].max() > _LARGEST_PART * sizes.sum():
            return False
        known = {_key(*members): part for members, part in zip(self._members, self.parts, strict=True)}
        cuts = self._components.cuts
        self._members = [(np.flatnonzero(labels.pretoken == c), np.flatnonzero(labels.cut == c)) for c in chosen]
        self.parts = [
            known.get(_key(pretokens, its_cuts)) or Part(self.root, pretokens, cuts.only(its_cuts), self._stake)
            for pretokens, its_cuts in self._members
        ]
        for part in self.parts:
            part.offer(best[part.tokens], -self.tolerance / 10)
        vars(self).pop("_rest", None)
        return True

    @cached_property
    def _rest(self) -> tuple[Leaf, int]:
        """The root's multipliers outside the parts, and the total that they give with the parts' costs as loads."""
        duals, data, cuts = self.root.duals, self.data, self._components.cuts
        charge, outside, cheapest = duals.charge.copy(), np.ones(cuts.rows, np.bool_), duals.cheapest.copy()
        for part, (_, its_cuts) in zip(self.parts, self._members, strict=True):
            charge[part.edges], outside[its_cuts], cheapest[part.windows] = 0, False, 0
        rest = Duals(data, charge, cuts.only(outside))
        load = rest.load.copy()
        for part in self.parts:
            load[part.tokens] += part.costs
        paths = sum(cheapest.tolist()) + int(charge[charge < 0].sum())
        return leaf_of(rest), paths - rest.refund[0] - largest_loads(load, data.slots, rest.fixed > 0)

    @property
    def total(self) -> int:
        """The bound times the scale."""
        return self._rest[1] + sum(part.total for part in self.parts)

    @property
    def bound(self) -> int:
        return -(-self.total // self.data.scale)

    def certificate(self) -> Certificate:
        leaf = replace(self._rest[0], parts=tuple(part.proof() for part in self.parts))
        return Certificate(self.bound, self.data.lattice.reduced, (leaf,), self.data.breaks)


def _key(pretokens: np.ndarray, cuts: np.ndarray) -> tuple[bytes, bytes]:
    return pretokens.tobytes(), cuts.tobytes()
