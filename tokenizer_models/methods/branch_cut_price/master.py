"""The restricted master: a core as a linear program, before any side row or cut.

    minimise    sum_p cost_p z_p
    subject to  sum of z over a window's paths = 1
                sum of z over the paths that enter a window at a node = that over those that leave the last for it
                sum of z over the paths that use edge e  <= x_t(e)
                sum of z over the paths that pass e over <= 1 - x_t(e)        (greedy rule)
                sum x <= K

Tokens outside the core keep their charges, which are part of each path's cost. So the master's duals complete
those charges to multipliers for the whole lattice.
"""

import math
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from solvers import Program
from tokenizer_models.cuts.events import EXCLUDED, NEEDED
from tokenizer_models.cuts.groups import Groups
from tokenizer_models.cuts.table import LiftedCuts, hashed_runs, mixed
from tokenizer_models.methods.branch_cut_price.core import Core
from tokenizer_models.methods.branch_cut_price.data import span_keys
from tokenizer_models.methods.branch_cut_price.duals import token_terms
from tokenizer_models.methods.branch_cut_price.node import Node


class Master:
    """Its columns are `select`, `take` (the paths), `unlisted` (any dearer path of a window) and `traded`.

    `traded` is two columns: slots lent to the best token left out, and slots borrowed from the worst one kept.
    Its rows are `one_path`, `linking` and `budget`. Each of these names is a slice of the program.
    """

    def __init__(self, core: Core) -> None:
        data, paths = core.duals.data, core.columns
        self.core, self.data = core, data
        start, beyond = data.start[paths.window], paths.head > data.edges.length[paths.window]
        # A window's first node stands for its row of one path, and each other for its conservation of flow.
        self.nodes = np.unique(np.concatenate([start, start + paths.tail, (start + paths.head)[beyond]]))
        demands, self._demand = np.unique(2 * paths.edge + paths.passes, return_inverse=True)
        self.edge, self.passes = demands >> 1, demands & 1 == 1  # of each linking row
        self.open_ended = np.unique(paths.window[paths.whole & (core.width is not None)])
        columns = _slices(len(core.tokens), len(paths.cost), len(self.open_ended), 2)
        self.select, self.take, self.unlisted, self.traded = columns
        self.one_path, self.linking, self.budget = _slices(len(self.nodes), len(demands), 1)
        # A path names a repeated token once, so the dual of its row is the weight of a term, not an edge's charge.
        in_path_form = np.isin(data.window[self.edge], paths.window[paths.whole])
        self._once = (data.first_copy[self.edge] >= 0) & in_path_form

    @cached_property
    def weight(self) -> np.ndarray:
        """For each window, how far the duals of its rows are likely to move."""
        return 0.3 * np.minimum(self.core.duals.step / self.data.scale, 2.5 * self.core.worth)

    @cached_property
    def outside_load(self) -> np.ndarray:
        """For each candidate, the charges that the core leaves as they are, less its cost; in tokens."""
        load = np.bincount(self.data.edges.token, self.core.outside_charge, len(self.core.inside))
        return (load - self.core.duals.costs.token) / self.data.scale

    @cached_property
    def tradable(self) -> tuple[np.ndarray, np.ndarray]:
        """The free candidates without a variable that are left out, and those that are kept."""
        core = self.core
        free = (core.duals.fixed == 0) & ~core.inside & ~core.priced
        return np.flatnonzero(free & ~core.kept), np.flatnonzero(free & core.kept)

    def program(self) -> Program:
        core, data, paths, duals = self.core, self.data, self.core.columns, self.core.duals
        fixed, load, (left_out, kept) = duals.fixed[core.tokens], self.outside_load, self.tradable
        lower, upper = np.zeros(self.traded.stop), np.ones(self.traded.stop)
        lower[self.select], upper[self.select], upper[self.traded] = fixed > 0, fixed >= 0, (data.slots, len(kept))
        dearer = duals.cheapest / data.scale + (0 if core.width is None else core.width)
        traded = -load[left_out].max(initial=0), load[kept].min(initial=2 * core.worth + 1)
        settled = sum(np.delete(duals.cheapest, core.windows).tolist()) + duals.costs.of_bytes
        settled += sum(core.outside_charge[core.outside_charge < 0].tolist())
        starts = np.isin(self.nodes, data.start)
        weights = self.weight[data.window_at(self.nodes)], self.weight[data.window[self.edge]], [2.5 * core.worth]
        return Program(
            cost=np.concatenate([-load[core.tokens], paths.cost, dearer[self.open_ended], traded]),
            lower=lower,
            upper=upper,
            integer=np.arange(self.traded.stop) < self.select.stop,
            matrix=self._matrix(),
            row_lower=np.append(starts, np.full(len(self.edge) + 1, -np.inf)),
            row_upper=np.concatenate([starts, self.passes, [data.slots - core.kept.sum()]]),
            row_weight=np.concatenate(weights),
            offset=settled / data.scale - float(load[core.kept].sum()),
        )

    def _matrix(self) -> sparse.csr_array:
        data, paths = self.data, self.core.columns
        select, take, unlisted, traded = map(_numbers, (self.select, self.take, self.unlisted, self.traded))
        start, length = data.start[paths.window], data.edges.length[paths.window]
        last, leaving, arriving = paths.head >= length, paths.tail > 0, paths.head != length
        entries: list[tuple[ArrayLike, ...]] = [
            (np.searchsorted(self.nodes, start[last]), take[last], 1),
            (np.searchsorted(self.nodes, (start + paths.tail)[leaving]), take[leaving], 1),
            (np.searchsorted(self.nodes, (start + paths.head)[arriving]), take[arriving], -1),
            (np.searchsorted(self.nodes, data.start[self.open_ended]), unlisted, 1),
            (self.linking.start + self._demand, take[paths.owner], 1),
            (_numbers(self.linking), self.numbered(data.edges.token[self.edge]), np.where(self.passes, 1, -1)),
            (self.budget.start, select, 1),
            (self.budget.start, traded, np.array([1, -1])),
        ]
        rows, columns, values = map(np.concatenate, zip(*(np.broadcast_arrays(*each) for each in entries), strict=True))
        return sparse.csr_array((values.astype(float), (rows, columns)), (self.budget.stop, self.traded.stop))

    def numbered(self, tokens: np.ndarray) -> np.ndarray:
        """The column of each of these candidates."""
        return np.searchsorted(self.core.tokens, tokens)

    @cached_property
    def groups(self) -> Groups:
        """A group for every window. Its choices are its whole paths, and tokens go by their columns."""
        paths = self.core.columns.only(self.core.columns.whole)
        first = np.searchsorted(paths.window, np.arange(len(self.data.start) + 1))
        tokens, kinds = self.numbered(self.data.edges.token[paths.edge]), np.where(paths.passes, EXCLUDED, NEEDED)
        return Groups(first, paths.first, tokens, kinds, len(self.core.tokens))

    @cached_property
    def path_hashes(self) -> np.ndarray:
        """A hash of each path's place and demands."""
        paths = self.core.columns
        place = span_keys(self.data.start[paths.window] + paths.tail, paths.head - paths.tail)
        return mixed(hashed_runs(2 * paths.edge + paths.passes, np.diff(paths.first)) + mixed(-place))

    def start(self, node: Node) -> np.ndarray:
        """The node's values; what a window's paths then lack goes to those of least reduced cost."""
        core, paths, values = self.core, self.core.columns, np.zeros(self.traded.stop)
        z, w = node.known.of(self.path_hashes), paths.window
        reach = core.worth if core.width is None else np.minimum(core.width[w], core.worth)
        share = np.exp(-40 * paths.reduced_cost / reach) + 1e-12
        lacking = np.maximum(1 - np.bincount(w, z)[w], 0) * paths.whole
        values[self.select], values[self.take] = node.x[core.tokens], z + lacking * share / np.bincount(w, share)[w]
        return values

    def start_duals(self) -> np.ndarray:
        duals, charge = self.core.duals, self.core.duals.charge[self.edge]
        charge = np.maximum(np.where(self.passes, -charge, charge), 0)
        terms, wanted = duals.cuts.only(duals.cuts.size == 1), self._token_terms().fingerprints()
        hashes, which = np.unique(np.append(wanted, terms.fingerprints()), return_inverse=True)
        charge[self._once] = np.bincount(which[len(wanted) :], terms.weight, len(hashes))[which[: len(wanted)]]
        return np.concatenate([self._potentials(), -charge / self.data.scale, [-self.core.price]])

    def _potentials(self) -> np.ndarray:
        """The duals of the `one_path` rows, at the core's own charges."""
        data, paths, duals = self.data, self.core.columns, self.core.duals
        potential, cheapest, single = -duals.toll_at(self.nodes), duals.cheapest / data.scale, ~paths.whole
        tails = np.searchsorted(self.nodes, (data.start[paths.window] + paths.tail)[single])
        potential[tails] = (paths.after - cheapest[paths.window])[single]
        potential[np.searchsorted(self.nodes, data.start[self.core.windows])] = cheapest[self.core.windows]
        return potential

    def vocabulary(self, select: np.ndarray, traded: np.ndarray) -> np.ndarray:
        """The value of every candidate, given those of these columns."""
        x = self.core.kept.astype(float)
        x[self.core.tokens] = select
        for tokens, slots, sign in zip(self.tradable, traded.tolist(), (1, -1), strict=True):
            if slots > 0:
                nearest = tokens[np.argsort(-sign * self.outside_load[tokens], kind="stable")[: math.ceil(slots)]]
                x[nearest] += sign * np.minimum(slots - np.arange(len(nearest)), 1)
        return x

    def charges(self, duals: np.ndarray) -> tuple[np.ndarray, LiftedCuts]:
        """The charge on every edge of the lattice, and the terms on one token, that the master's duals give."""
        weight, once, charge = self.as_weights(duals[self.linking]), self._once, self.core.outside_charge.copy()
        np.add.at(charge, self.edge[~once], np.where(self.passes, -weight, weight)[~once])
        return charge, self._token_terms()._replace(weight=weight[once]).only(weight[once] > 0)

    def as_weights(self, duals: np.ndarray) -> np.ndarray:
        """Whole multipliers from the duals of `<=` rows, held down so that their sum cannot overflow."""
        weights = np.maximum(-duals, 0) * self.data.scale
        return np.round(weights / max(weights.sum() / 2.0**56, 1)).astype(np.int64)

    def _token_terms(self) -> LiftedCuts:
        return token_terms(self.data, self.edge[self._once], self.passes[self._once])

    @cached_property
    def flows(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The token edges' flows are this matrix times the master's columns, plus these constants.

        A window that the core does not follow keeps its cheapest path.
        """
        core, folded, listed = self.core, self.core.folded, len(self.core.columns.cost)
        pieces, constant = core.paths.pieces(self.data), core.duals.cheapest_flow().astype(float)
        edge, path = pieces.edge[pieces.edge >= 0], pieces.column[pieces.edge >= 0]
        column = np.append(_numbers(self.take), self.numbered(folded.token))[path]
        sign = np.append(np.ones(listed), np.where(folded.if_selected, 1.0, -1.0))[path]
        constant[self.data.edges_in(core.followed)] = 0
        constant[edge[sign < 0]] = 1
        return sparse.csr_array((sign, (edge, column)), (len(constant), self.traded.stop)), constant


def _slices(*sizes: int) -> list[slice]:
    return [slice(low, high) for low, high in pairwise(accumulate(sizes, initial=0))]


def _numbers(part: slice) -> np.ndarray:
    return np.arange(part.start, part.stop)
