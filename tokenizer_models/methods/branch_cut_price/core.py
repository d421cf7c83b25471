"""The core: the tokens that are undecided, and the paths that matter to them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tokenizer_models.cuts.table import NO_CUTS
from tokenizer_models.lattice.ragged import runs
from tokenizer_models.methods.branch_cut_price.columns import Columns, cheap_paths
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.folding import Folded, fold
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.pricing import Pricing
from tokenizer_models.methods.branch_cut_price.windows import LONGEST_IN_PATHS

_WIDTH = 1.2  # in steps: paths of one token more than the cheapest must be listed, or the duals exploit them
_MOST_PRICED = 20_000
_RIVALS_SHARE, _MOST_RIVALS = 0.2, 0.05  # of a window's violation, and of the core's size


@dataclass(frozen=True, eq=False)
class Core:
    """Tokens outside it keep their charges, which are part of each path's cost."""

    duals: Duals
    inside: np.ndarray  # for each candidate, whether it is in the core
    priced: np.ndarray  # whether it is outside but has a variable, since a side row holds it
    selected: np.ndarray  # whether pricing would select it
    columns: Columns
    folded: Folded
    width: np.ndarray | None  # for each window, how much dearer than its cheapest a listed path may be
    price: float
    worth: float  # as in `Node`

    @classmethod
    def near(cls, node: Node) -> "Core":
        """The core of a priced node, with the nearly cheapest paths. Only pricing turns its duals into a bound."""
        inside = node.undecided
        # The core sets its own tokens' charges, so no path may be left out for the share of margin that they hold.
        pricing = Pricing(node.duals, node.price)
        pricing.reset(pricing.edges_of(inside), None)
        duals = pricing.duals()
        return cls._of(node, duals, inside, _WIDTH * duals.step / duals.data.scale, _MOST_PRICED)

    @classmethod
    def complete(cls, node: Node, inside: np.ndarray) -> "Core":
        """With every path that no other beats, which makes it a relaxation of the whole problem.

        Side rows on flows or on `tokens_in` stay in the objective, at the node's multipliers.
        """
        rows, charge = node.duals.rows, np.where(inside[node.duals.data.edges.token], 0, node.duals.charge)
        if rows is not None:
            on_paths = rows.side.program.matrix[:, rows.side.flow.start : rows.side.own.start]
            rows = rows.moved_to_objective(np.diff(on_paths.indptr) > 0)
        return cls._of(node, replace(node.duals, charge=charge, cuts=NO_CUTS, rows=rows), inside, None, None)

    @classmethod
    def _of(cls, node: Node, duals: Duals, inside: np.ndarray, width: np.ndarray | None, most: int | None) -> "Core":
        duals, columns, folded = fold(*_listed(duals, inside[duals.data.edges.token], width), width)
        priced = np.zeros_like(inside)
        if duals.rows is not None:
            held = np.flatnonzero(duals.rows.in_rows[duals.rows.side.select] & ~inside & (duals.fixed == 0))
            priced[held[np.argsort(np.abs(node.margin[held]), kind="stable")[:most]]] = True
        selected = np.where(duals.fixed == 0, node.margin < 0, duals.fixed > 0)
        return cls(duals, inside, priced, selected, columns, folded, width, node.price, node.worth)

    @cached_property
    def tokens(self) -> np.ndarray:
        """The candidates that have a variable."""
        return np.flatnonzero(self.inside | self.priced)

    @cached_property
    def kept(self) -> np.ndarray:
        """For each candidate, whether it has no variable and is selected."""
        return self.selected & ~self.inside & ~self.priced

    @cached_property
    def windows(self) -> np.ndarray:
        return np.unique(self.columns.window)

    @cached_property
    def paths(self) -> Columns:
        """`columns`, and after them the folded ones."""
        return self.columns.joined(self.folded.columns)

    @cached_property
    def followed(self) -> np.ndarray:
        """The windows whose paths depend on the solution."""
        return np.unique(self.paths.window)

    def changed_edges(self) -> np.ndarray:
        """Those of the core's tokens, and all others in its windows."""
        data = self.duals.data
        changed = self.inside[data.edges.token]
        changed[data.edges_in(self.windows)] = True
        return np.flatnonzero(changed)

    @cached_property
    def outside_charge(self) -> np.ndarray:
        """The charges that the core leaves as they are."""
        data, charge = self.duals.data, self.duals.charge.copy()
        edges = data.edges_in(self.windows)
        charge[edges[self.inside[data.edges.token[edges]]]] = 0
        return charge

    def violations(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """For each token outside the core, about what the solution gains because its rows are priced, not enforced.

        That is by flow that breaks those rows, and by charges that are refunded but not paid. Once such a token is
        in the core, the solution would turn to its rivals in the same windows, so they are given a share.
        """
        data, edges = self.duals.data, self.duals.data.edges_in(self.followed)
        z = np.append(z, self.folded.values(x))
        pieces = self.paths.only(z > 1e-3).pieces(data)
        flow, on_token = z[z > 1e-3][pieces.column], pieces.edge >= 0
        used = np.bincount(np.searchsorted(edges, pieces.edge[on_token]), flow[on_token], len(edges))
        longer = pieces.longer * data.lattice.excludes_longer
        passed_over = runs(np.searchsorted(edges, pieces.first_longer), longer)
        passed = np.bincount(passed_over, np.repeat(flow, longer), len(edges))
        token, charge = data.edges.token[edges], self.duals.charge[edges]
        unearned = np.abs(charge * np.where(charge > 0, x[token] - used, 1 - x[token] - passed))
        excess = np.maximum(np.maximum(used - x[token], passed + x[token] - 1), 0)
        gain = (unearned + self.duals.step[data.window[edges]] * excess) * ~self.inside[token] / data.scale
        gains = np.bincount(token, gain, len(x)) + self.worth * np.abs(x - self.selected)
        at_stake = np.bincount(data.window[edges], gain, len(data.start))[data.window[edges]]
        rivals = np.zeros(len(x))
        np.maximum.at(rivals, token, _RIVALS_SHARE * at_stake * ((charge > 0) & ~(self.selected | self.inside)[token]))
        some = np.flatnonzero(rivals)
        some = some[np.argsort(-rivals[some], kind="stable")[: int(_MOST_RIVALS * self.inside.sum())]]
        gains[some] = np.maximum(gains[some], rivals[some])
        return gains * ~self.inside


def _listed(duals: Duals, in_core: np.ndarray, width: np.ndarray | None) -> tuple[Duals, Columns]:
    """The columns, and the duals in their terms: a path pays for a repeated token once, and a flow on each edge."""
    data, repeated = duals.data, np.flatnonzero(in_core & (duals.data.first_copy >= 0))
    repeated = repeated[data.edges.length[data.window[repeated]] <= LONGEST_IN_PATHS]
    once = duals.charged_once(repeated)
    columns = cheap_paths(once, in_core, width)
    too_many = np.intersect1d(columns.window[~columns.whole], data.window[repeated])
    if len(too_many):
        once = duals.charged_once(repeated[~np.isin(data.window[repeated], too_many)])
        columns = columns.only(~np.isin(columns.window, too_many)).joined(cheap_paths(once, in_core, width, too_many))
        columns = columns.only(np.argsort(columns.window, kind="stable"))
    return once, columns
