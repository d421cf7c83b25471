"""The branch-and-bound tree. Its leaves, open or closed, are at all times a proof of their least bound."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.leaves import certificate_of, spelt_decisions
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.proof.certificate import Certificate

_MOST_AT_ONCE = 64
_SLOWING, _SLOW = 0.15, 0.07  # a core's gain, in worths of a slot. The next gains about a third, and a branch 0.15


@dataclass(eq=False)
class Branch:
    """A leaf of the tree: the node to go on from, and the best bounds so far."""

    node: Node
    value: float = -math.inf
    certificate: Certificate | None = None  # of the best multipliers that one can hold,
    certified: float = -math.inf  # and their total
    with_triples: bool = False
    values: list[float] = field(default_factory=list)  # after each core since the families last changed

    def offer(self, duals: Duals) -> None:
        self.value = max(self.value, duals.value)
        if duals.total > self.certified and (certificate := certificate_of(duals)):
            self.certificate, self.certified = certificate, duals.total

    def gain(self, solves: int) -> float:
        """What the last few cores have added to the bound."""
        return self.values[-1] - self.values[-1 - solves] if len(self.values) > solves else math.inf

    def go_on_from(self, nodes: list[Node]) -> None:
        """End a core, whose priced `nodes` have been offered."""
        self.node = max(nodes, key=lambda each: each.duals.total, default=self.node)
        self.values.append(self.value)

    def cuts_pay(self, missing: float, has_triples: bool) -> bool:
        """Whether another core is likely to gain enough of what is `missing`. If they slow down, triples join in."""
        worth = self.node.worth
        if has_triples and not self.with_triples and self.gain(1) < min(2 * missing, _SLOWING * worth):
            self.with_triples, self.values = True, self.values[-1:]
        return self.gain(1) > min(2 * missing, _SLOW * worth) + 1e-3

    def branching_token(self, among: np.ndarray | bool = True) -> int | None:
        """The fractional token that carries most weight in the cuts."""
        node, cuts = self.node, self.node.duals.cuts
        weight = 1 + np.bincount(cuts.token, cuts.weight[cuts.owner], len(node.x))
        score = np.minimum(node.x, 1 - node.x) * weight * (node.fractional & among)
        return int(score.argmax()) if score.any() else None

    def child(self, token: int, selected: bool) -> "Branch":
        node = self.node.deciding(token, selected)
        certificate = self.certificate
        if certificate is not None:
            leaf = replace(certificate.leaves[0], decisions=spelt_decisions(node.duals))
            certificate = replace(certificate, leaves=(leaf,))
        value = self.value if node.duals.feasible else math.inf
        return Branch(node, value, certificate, self.certified, self.with_triples)


class Tree:
    def __init__(self, nodes: list[Node]) -> None:
        self.branches = [Branch(node) for node in nodes]
        for branch in self.branches:
            branch.offer(branch.node.duals)

    @property
    def bound(self) -> float:
        return min(branch.value for branch in self.branches)

    def certificate(self) -> Certificate | None:
        """A leaf whose decisions overfill the budget bounds nothing."""
        every = [(each.certificate, each.node.duals.feasible) for each in self.branches if each.certificate]
        if len(every) < len(self.branches):
            return None
        least = min((certificate for certificate, feasible in every if feasible), key=lambda each: each.bound)
        return replace(least, leaves=tuple(certificate.leaves[0] for certificate, _ in every))

    def lowest(self, target: float) -> list[Branch]:
        """The leaves to work on next: the lower half of those that are not above `target`, and at least two.

        Their number does not depend on the processors, so neither do the results.
        """
        below = sorted((each for each in self.branches if each.value <= target), key=lambda each: each.value)
        return below[: min(max(2, len(below) // 4 * 2), _MOST_AT_ONCE)]

    def split(self, branch: Branch, token: int) -> None:
        self.branches.remove(branch)
        self.branches += [branch.child(token, selected) for selected in (True, False)]
