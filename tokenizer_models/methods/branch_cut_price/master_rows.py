"""The rows that join a master: lifted cuts, and side rows with the cuts of other families.

Each class makes the `Extension` for its rows, remembers where they went, and reads their duals back.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from solvers import Ageing, Extension, Program
from tokenizer_models.cuts.groups import lifted_rows
from tokenizer_models.cuts.point import FractionalPoint
from tokenizer_models.cuts.table import NO_CUTS, LiftedCuts, hashed_runs, product_tokens
from tokenizer_models.methods.branch_cut_price.master import Master
from tokenizer_models.methods.branch_cut_price.sampling import Pairs
from tokenizer_models.methods.branch_cut_price.side import PricedRows

_AGEING = Ageing(limit=4, idle_slack=-np.inf, stale_slack=0.05)  # by cores, whose LPs are solved only roughly
_LEAST_MULTIPLIER = 1e-9
_FURTHEST_MOVE = 100  # of a side row's multiplier in one core, in its likely moves; it may also double


class Solved(NamedTuple):
    """A solution of a master with all its rows."""

    values: np.ndarray
    duals: np.ndarray
    slack: np.ndarray


class LiftedPart:
    """The lifted cuts in one master, where tokens go by their columns, and the joint variables that they need."""

    def __init__(self, master: Master) -> None:
        self.master, self.cuts = master, NO_CUTS
        self.rows, self.columns, self.joints, self._hashes = (np.zeros(0, np.int64) for _ in range(4))
        self._paths = master.take.start + np.flatnonzero(master.core.columns.whole)

    def inherited(self) -> LiftedCuts:
        """The core's cuts on several tokens, but for the terms of windows that are now in flow form."""
        master, cuts = self.master, self.master.core.duals.cuts
        has_paths = np.diff(master.groups.first_choice) > 0
        cuts = cuts.only((cuts.size > 1) & ((cuts.group < 0) | has_paths[np.maximum(cuts.group, 0)]))
        return cuts._replace(token=master.numbered(cuts.token))

    def point(self, values: np.ndarray) -> FractionalPoint:
        master = self.master
        select = np.where(master.core.inside[master.core.tokens], values[master.select], 0)
        return FractionalPoint(master.groups, select, values[self._paths], self.joints, values[self.columns])

    def pairs(self, values: np.ndarray) -> Pairs:
        point = self.point(values)
        return Pairs(self.master.core.tokens[point.tokens[point.demands(2).sets]], point.demands(2).value)

    def extension(self, cuts: LiftedCuts, program: Program) -> Extension:
        """The rows of those `cuts` that are new, to go on the end of `program`."""
        master, (hashes, first) = self.master, np.unique(cuts.fingerprints(), return_index=True)
        new = ~np.isin(hashes, self._hashes)
        cuts, self._hashes = cuts.only(np.sort(first[new])), np.append(self._hashes, hashes[new])
        matrix, upper, joints = lifted_rows(cuts, master.groups, self.joints)
        self.cuts, self.joints = LiftedCuts.joined([self.cuts, cuts]), np.append(self.joints, joints)
        self.rows = np.append(self.rows, program.rows + np.arange(cuts.rows))
        self.columns = np.append(self.columns, program.columns + np.arange(len(joints)))
        place = np.concatenate([np.arange(master.select.stop), self._paths, self.columns])
        return Extension(
            cost=np.zeros(len(joints)),
            lower=np.zeros(len(joints)),
            upper=np.ones(len(joints)),
            integer=np.zeros(len(joints), bool),
            matrix=_placed(matrix, place, program.columns + len(joints)),
            row_lower=np.full(cuts.rows, -np.inf),
            row_upper=upper,
            row_weight=np.where(cuts.group < 0, 0.015 * master.core.worth, master.weight[np.maximum(cuts.group, 0)]),
        )

    def joint_hashes(self) -> np.ndarray:
        sets = product_tokens(self.joints)
        return hashed_runs(self.master.core.tokens[sets[sets >= 0]], (sets >= 0).sum(axis=1))

    def read(self, solved: Solved) -> LiftedCuts:
        """The cuts that go on to the next core, with their weights."""
        weight = self.master.as_weights(solved.duals[self.rows])
        age = _AGEING.aged(self.cuts.age, weight, solved.slack[self.rows])
        cuts = self.cuts._replace(weight=weight, age=age, token=self.master.core.tokens[self.cuts.token])
        return cuts.only(age < _AGEING.limit)


class SidePart:
    """The side rows in one master. An edge's flow is the sum of the paths through it.

    What lies outside the core is held where pricing left it, so a row might be impossible to meet. Each may therefore
    be broken at a cost, which also limits how far its multiplier can move.
    """

    def __init__(self, master: Master) -> None:
        self.master, self.priced = master, master.core.duals.rows
        self.rows, self.own = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def joined_to(self, program: Program) -> Program:
        """The master's program with the core's rows, which its costs then no longer include."""
        if self.priced is None:
            return program
        priced, (matrix, constant) = self.priced, self._on_master(self.priced, 0)
        cost = program.cost + matrix.T @ priced.multipliers
        offset = program.offset + priced.side.program.offset + float(constant @ priced.multipliers)
        return replace(program, cost=cost, offset=offset).extended(self.extension(priced, program))

    def extension(self, priced: PricedRows, program: Program) -> Extension:
        """The rows and own variables of `priced` that the master lacks, to go on the end of `program`."""
        side, rows, own = priced.side, slice(len(self.rows), None), slice(priced.side.own.start + len(self.own), None)
        whole, (matrix, constant) = side.program, self._on_master(priced, len(self.rows))
        self.priced, self.own = priced, np.append(self.own, program.columns + np.arange(len(whole.cost[own])))
        self.rows = np.append(self.rows, program.rows + np.arange(len(constant)))
        on_own, width = whole.matrix[rows, side.own], program.columns + len(whole.cost[own])
        weight = self._likely_moves(matrix, on_own)
        matrix = _placed(sparse.hstack([matrix, on_own], "csr"), np.append(np.arange(matrix.shape[1]), self.own), width)
        lower, upper = whole.row_lower[rows] - constant, whole.row_upper[rows] - constant
        elastic = self.master.core.width is not None
        short, over = (np.flatnonzero(np.isfinite(sides) & elastic) for sides in (lower, upper))
        broken, signs = np.append(short, over), np.repeat([1.0, -1.0], [len(short), len(over)])
        breaks = sparse.csr_array((signs, (broken, np.arange(len(broken)))), (len(constant), len(broken)))
        penalty = 2 * np.abs(priced.multipliers[rows]) + _FURTHEST_MOVE * weight
        furthest = abs(matrix).sum(axis=1)[broken] + np.abs(np.append(lower[short], upper[over]))
        return Extension(
            cost=np.append(whole.cost[own], penalty[broken]),
            lower=np.append(whole.lower[own], np.zeros(len(broken))),
            upper=np.append(whole.upper[own], np.where(np.diff(on_own.indptr)[broken], np.inf, furthest)),
            integer=np.append(whole.integer[own], np.zeros(len(broken), bool)),
            matrix=sparse.hstack([matrix, breaks], "csr"),
            row_lower=lower,
            row_upper=upper,
            row_weight=weight,
        )

    def _on_master(self, priced: PricedRows, first: int) -> tuple[sparse.csr_array, np.ndarray]:
        """The rows from `first` on, but for the own variables, as a matrix on the master's columns and a constant."""
        master, data, side, core = self.master, self.master.data, priced.side, self.master.core
        matrix = side.program.matrix[first:]
        on_select, on_spans, on_counts = matrix[:, side.select], matrix[:, side.flow], matrix[:, side.tokens_in]
        on_master, constant = on_select[:, core.tokens], on_select @ (1.0 * core.kept)
        on_master.resize(len(constant), master.traded.stop)
        if on_spans.nnz or on_counts.nnz:
            (flows, settled), (crossing, is_byte), edges = master.flows, priced.span_flows, data.lattice.edges
            savings = edges.head - edges.tail - 1.0, np.arange(len(settled)), edges.first
            on_edges = on_spans @ crossing - on_counts @ sparse.csr_array(savings, (side.pretokens, len(settled)))
            on_master = on_master + on_edges @ flows
            constant = constant + on_edges @ settled + on_spans @ (1.0 * is_byte) + on_counts @ (1.0 * edges.length)
        return on_master, constant

    def _likely_moves(self, on_master: sparse.csr_array, on_own: sparse.csr_array) -> np.ndarray:
        """For each row, the change in its multiplier that shifts its columns' costs by a share of what is at stake."""
        master, worth = self.master, self.master.core.worth
        at_stake = np.full(master.traded.stop, worth)
        at_stake[master.take] = master.weight[master.core.columns.window]
        stake = (on_master != 0) @ at_stake + worth * np.diff(on_own.indptr)
        size = abs(on_master).sum(axis=1) + abs(on_own).sum(axis=1)
        return 0.2 * np.where(size > 0, stake / np.maximum(size, 1e-300), worth)

    def own_hashes(self) -> np.ndarray:
        return np.arange(len(self.own))

    def read(self, solved: Solved) -> PricedRows | None:
        """The model's rows, and the cuts that go on to the next core, with their multipliers."""
        if self.priced is None:
            return None
        duals, of_model = solved.duals[self.rows], self.master.data.side
        duals = np.where(np.abs(duals) < _LEAST_MULTIPLIER, 0, duals)
        ages = _AGEING.aged(self.priced.ages, duals / _LEAST_MULTIPLIER, solved.slack[self.rows])
        ages[: of_model.program.rows if of_model else 0] = 0
        priced = replace(self.priced, multipliers=duals, ages=ages).only(ages < _AGEING.limit)
        return priced if of_model or len(priced.ages) else None


def _placed(matrix: sparse.csr_array, place: np.ndarray, width: int) -> sparse.csr_array:
    """The matrix with its column j as column `place[j]`."""
    return sparse.csr_array((matrix.data, place[matrix.indices], matrix.indptr), (matrix.shape[0], width))
