"""Evening out the sources under the objective "worst", in the sweep and in a real vocabulary.

The sources' multipliers are shares of a fixed sum, and a source's tokens fall with about the fifth root of its share.
So each share is multiplied by a power of its source's tokens, which is much quicker than an additive step.
"""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from tokenizer_models.lattice import Lattice
from tokenizer_models.methods.first_order.side_block import SideBlock
from tokenizer_models.methods.worst_source import WorstSource

if TYPE_CHECKING:
    from tokenizer_models.methods.run import Run

_POWER_IN_A_STEP = 0.3  # of the sweep, whose flows take some twenty steps to answer
_POWER_IN_A_ROUND = 4.0  # of local search; it falls by _DAMPING in each round
_DAMPING = 0.85
_ROUNDS = 8
_FIRST_STEP = 10  # before this, the flows say little
_MOST_IMBALANCE = 0.2  # a source that is further from the mean counts as this far
_LEAST_SHARE = 1e-4  # of the mean share, so that a source can come back


def reweighted(shares: np.ndarray, tokens: np.ndarray, power: float) -> np.ndarray:
    """Shares with the same sum, moved towards the sources whose weighted `tokens` are above the mean."""
    imbalance = np.clip(tokens / np.average(tokens, weights=shares) - 1, -_MOST_IMBALANCE, _MOST_IMBALANCE)
    moved = np.maximum(shares * np.exp(power * imbalance), _LEAST_SHARE * shares.mean())
    return moved * (shares.sum() / moved.sum())


class SourceBlock(SideBlock):
    """The side block of the worst source. Its rows hold no tokens and no single edges, and z drops out."""

    def __init__(self, side: WorstSource, lattice: Lattice) -> None:
        super().__init__(side, lattice)
        self._weighted = scipy.sparse.diags_array(side.mixture.multiples, dtype=float) @ side.mixture.matrix
        self.multipliers[:] = side.factor / len(self.multipliers)
        self.span_mass, self.pretoken_mass, self._steps = np.zeros(0), np.zeros(side.pretokens), 0

    def restart(
        self, tokens: np.ndarray, weights: np.ndarray, typical_load: float, flow: np.ndarray, tokens_in: np.ndarray
    ) -> np.ndarray:
        self._token_costs = np.zeros(len(tokens))
        return self._token_costs

    def costs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._token_costs, np.zeros(0), self.multipliers @ self._weighted

    def step(self, x: np.ndarray, flow: np.ndarray, tokens_in: np.ndarray, pull: float, reflect: float) -> None:
        self._steps += 1
        if self._steps >= _FIRST_STEP:
            self.multipliers = reweighted(self.multipliers, np.maximum(self._weighted @ tokens_in, 1), _POWER_IN_A_STEP)


def balance(run: "Run", movable: np.ndarray, shares: np.ndarray) -> None:
    """Search at fixed shares leaves some sources above the others. Move the shares, and descend from its vocabulary."""
    assert isinstance(run.side, WorstSource) and run.searched is not None
    mixture, selected = run.side.mixture, run.searched
    for done in range(_ROUNDS):
        tokenizer = run.problem.tokenizer(run.lattice.spell(np.flatnonzero(selected)), run.rule)
        tokens = mixture.multiples * mixture.tokens_by_source(tokenizer)
        imbalance = tokens.max() / np.average(tokens, weights=shares) - 1
        if run.over or imbalance < 0.1 * (run.incumbent.gap or 0):
            return
        shares = reweighted(shares, tokens, _POWER_IN_A_ROUND * _DAMPING**done)
        selected = run.search(shares).settle(selected, movable)
        run.offer(selected, "balancing")
