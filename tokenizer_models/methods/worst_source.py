"""The objective "worst" of a mixture, as side rows:  minimise z  subject to  z >= weight_s * tokens_s  for each s."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import scipy

from solvers.program import Program
from tokenizer_models.corpus.mixture import Mixture
from tokenizer_models.lattice import Lattice
from tokenizer_models.lattice.side_rows import Costs, SideRows
from tokenizer_models.methods.incumbent import Evaluation, Objective
from tokenizer_models.proof.certificate import Certificate, Leaf
from tokenizer_models.tokenizer import Tokenizer


def worst_objective(mixture: Mixture) -> Objective:
    cost = _cost_of_z(mixture)

    def evaluate(tokenizer: Tokenizer) -> Evaluation:
        worst = int((mixture.multiples * mixture.tokens_by_source(tokenizer)).max())
        return Evaluation(cost * worst, np.zeros(0, np.int64), np.zeros(0))

    return Objective(evaluate, counts_tokens=False, factor=Fraction(cost) / mixture.unit, unit=cost)


def _cost_of_z(mixture: Mixture) -> float:
    """About the number of sources, so that each row's multiplier is about 1."""
    return 2.0 ** round(math.log2(len(mixture.sources)))


@dataclass(frozen=True, eq=False, kw_only=True)
class WorstSource(SideRows):
    """One row for each source, and z as the only variable of their own."""

    mixture: Mixture

    @classmethod
    def of(cls, mixture: Mixture, lattice: Lattice) -> "WorstSource":
        plain, sources = SideRows.none(lattice), len(mixture.sources)
        weighted = scipy.sparse.diags_array(mixture.multiples, dtype=float) @ mixture.matrix
        factor = _cost_of_z(mixture)
        program = Program(
            cost=np.append(np.zeros(plain.program.columns), factor),
            lower=np.append(plain.program.lower, 0),
            upper=np.append(plain.program.upper, (weighted @ lattice.lengths).max()),
            integer=np.append(plain.program.integer, True),
            matrix=scipy.sparse.hstack(
                [scipy.sparse.csr_array((sources, lattice.candidates)), -weighted, np.ones((sources, 1))]
            ),
            row_lower=np.zeros(sources),
            row_upper=np.full(sources, np.inf),
        )
        return cls(program, plain.candidates, plain.spans, plain.pretokens, factor, mixture=mixture)

    def costs(self, multipliers: np.ndarray, scale: int) -> Costs:
        """The multipliers are made to sum to the cost of z, which then drops out."""
        pretoken = self._source_costs(multipliers, scale) @ self.mixture.matrix
        return Costs(np.zeros(self.candidates, np.int64), np.zeros(0, np.int64), pretoken, 0)

    def certificate(self, under_costs: Certificate, total: int, multipliers: np.ndarray) -> Certificate:
        """The certificate of the worst source, from one whose `total` bounds the tokens under `costs`."""
        (leaf,) = under_costs.leaves
        costs = self._source_costs(multipliers, leaf.scale).tolist()
        mass = sum(map(Fraction, costs, self.mixture.multiples.tolist()))
        if not mass:
            return Certificate(0, under_costs.reduced, (Leaf(1, np.zeros(0, np.int64), sources=(1,) * len(costs)),))
        return Certificate(
            math.ceil(total / mass), under_costs.reduced, (replace(leaf, scale=1, sources=tuple(costs)),)
        )

    def _source_costs(self, multipliers: np.ndarray, scale: int) -> np.ndarray:
        shares = np.maximum(multipliers, 0) + 1e-12
        return (shares / shares.sum() * (1 - 1e-12) * self.factor * scale * self.mixture.multiples).astype(np.int64)
