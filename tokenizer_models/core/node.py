"""One node of a proof, and one round of work on it: probe, build a core, cut, and price."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from solvers import Backend, CutManager, Round, Solution
from tokenizer_models.core.columns import Columns, cheap_paths
from tokenizer_models.core.duals import Duals
from tokenizer_models.core.model import Core, core_model
from tokenizer_models.core.probing import probe
from tokenizer_models.cuts import families
from tokenizer_models.cuts.lifting import Lifting, Tokens
from tokenizer_models.cuts.survey import FRACTIONAL
from tokenizer_models.proof.certificate import Term

T = dict(kappa=0.1, width=0.5, ceil=0.5, slack=0.05, idle=2, passes=2)


@dataclass(frozen=True, eq=False)
class Node:
    """Multipliers, and the fractional solution beside them, from which the next core starts."""

    duals: Duals
    price: float
    x: np.ndarray
    margin: np.ndarray | None = None
    joint: dict[Tokens, float] = field(default_factory=dict)
    taken: dict[int, float] = field(default_factory=dict)  # the value of each path, by its tag
    idle: dict[Any, int] = field(default_factory=dict)  # for how many cores a cut has had no weight

    @property
    def fractional(self) -> np.ndarray:
        return (self.x > FRACTIONAL) & (self.x < 1 - FRACTIONAL) & (self.duals.fixed == 0)

    def probed(self, stop: Callable[[], bool]) -> "Node":
        """The same node with every token priced again."""
        duals, margin = self.duals, np.zeros(len(self.x))
        batches = np.array_split(np.arange(len(margin)), 1 + len(duals.charge) // 400_000)
        for tokens in batches * T["passes"]:
            if not stop():
                duals, margin[tokens] = probe(duals, self.price, tokens)
        return replace(self, duals=duals, margin=margin)

    def deciding(self, token: int, selected: bool) -> "Node":
        """The child in which `token` is fixed."""
        duals, x = self.duals, self.x.copy()
        x[token] = selected
        decisions = (*duals.decisions, (duals.setting.lattice.tokens[token], selected))
        return replace(self, duals=replace(duals, decisions=decisions), x=x)


class CoreSolver:
    """A probed node's core on a backend, with the cuts that it has inherited."""

    def __init__(self, node: Node, backend: Backend, cuts: list[str], stop: Callable[[], bool]) -> None:
        self.node, self.stop, self.core = node, stop, _choose_core(node)
        self.model, self.lifting = core_model(self.core), Lifting()
        groups, inherited = self.model.groups, []
        for cut in node.duals.cuts:
            inherited.append((cut, groups.get(cut.pretoken) if isinstance(cut, Term) else None))
        block = self.lifting.block(self.model, inherited)
        self.manager = CutManager(self.model, backend, families(cuts, self.lifting), drop_after=None)
        if block is not None:
            self.manager.add(block, droppable=True)
        self._tags = _tags(self.core.columns)

    def rounds(self, count: int, tolerance: float) -> Any:
        """Solve, warm, and then again after each of up to `count` rounds of cuts."""
        start, duals = self._primal_start(), self._dual_start()
        return self.manager.rounds(start=start, start_duals=duals, tolerance=tolerance, max_rounds=count, stop=self.stop)

    def read(self, solution: Solution) -> Node:
        """The node that a solution of the core gives, on the whole lattice."""
        m, node, compiler, program = self.model, self.node, self.manager.compiler, self.manager.program
        if solution.values is None or solution.duals is None:
            return node
        values, y, scale = solution.values, np.append(solution.duals, 0.0), node.duals.setting.scale
        charge = self.core.outside_charge
        charge[list(m.only_selected_tokens)] -= y[compiler.rows(m.only_selected_tokens)]
        charge[list(m.longest_match)] += y[compiler.rows(m.longest_match)]
        edges = node.duals.setting.lattice.edges
        most = (edges.count * edges.length)[node.duals.setting.pretoken]

        rows = compiler.rows([row for row, _ in self.lifting.rows.values()])
        slack = np.append(program.row_upper - program.matrix @ values, np.inf)[rows].tolist()
        weights = (np.clip(-y[rows], 0, most.max()) * scale).astype(np.int64).tolist()
        cuts, idle = [], {}
        for (_, cut), weight, room in zip(self.lifting.rows.values(), weights, slack, strict=True):
            if not weight:
                idle[cut[:-1]] = node.idle.get(cut[:-1], 0) + 1
            if weight or (room < T["slack"] and idle[cut[:-1]] <= T["idle"]):
                cuts.append(type(cut)(*cut[:-1], weight))
        charge = np.round(np.clip(charge, -most, most) * scale).astype(np.int64)

        x = self.core.kept.astype(float)
        x[self.core.tokens] = values[compiler.columns(m.select)]
        joint = dict(zip(self.lifting.joint, values[compiler.columns(self.lifting.joint)].tolist(), strict=True))
        taken = {tag: z for tag, z in zip(self._tags, values[compiler.columns(m.take)].tolist(), strict=True) if z}
        duals = Duals(node.duals.setting, charge, tuple(cuts), node.duals.decisions)
        return Node(duals, float(-y[compiler.row(m.budget)]), x, node.margin, joint, taken, idle)

    def _primal_start(self) -> np.ndarray:
        """The last values; what a pretoken's paths then lack goes to those of least reduced cost."""
        m, node, compiler, columns = self.model, self.node, self.manager.compiler, self.core.columns
        values = np.zeros(self.manager.program.columns)
        values[compiler.columns(m.select)] = node.x[self.core.tokens]
        values[compiler.columns(self.lifting.joint)] = [node.joint.get(key, 0.0) for key in self.lifting.joint]
        z, w = np.array([node.taken.get(tag, 0.0) for tag in self._tags]), columns.pretoken
        share = np.exp(-20 * columns.reduced_cost / self.core.reach[w])
        lacking = np.maximum(1 - np.bincount(w, z)[w], 0)
        values[compiler.columns(m.take)] = z + lacking * share / np.bincount(w, share)[w]
        return values

    def _dual_start(self) -> np.ndarray:
        m, duals, compiler = self.model, self.node.duals, self.manager.compiler
        y = np.zeros(self.manager.program.rows + 1)
        y[compiler.rows(m.only_selected_tokens)] = -duals.charge[list(m.only_selected_tokens)]
        y[compiler.rows(m.longest_match)] = duals.charge[list(m.longest_match)]
        y[compiler.rows(m.one_path)] = duals.cheapest[list(m.one_path)]
        lifted = self.lifting.rows.values()
        np.add.at(y, compiler.rows([row for row, _ in lifted]), [-cut.weight for _, cut in lifted])
        y[compiler.row(m.budget)] = -self.node.price * duals.setting.scale
        return y[:-1] / duals.setting.scale


def _choose_core(node: Node) -> Core:
    """The tokens that are fractional, in a cut, or of small margin; and the paths that are nearly cheapest."""
    duals, setting = node.duals, node.duals.setting
    edges, price = setting.lattice.edges, max(node.price, 1.0)
    inside = ((np.abs(node.margin) < T["kappa"] * price) & (duals.fixed == 0)) | node.fractional
    inside[[setting.number[token] for token in {token for cut in duals.cuts for token in cut.tokens}]] = True
    inside[[setting.number[token] for token, _ in duals.decisions[-1:]]] = True
    reach = np.minimum(edges.count, price)
    columns = cheap_paths(duals, inside[edges.token], T["width"] * reach)
    kept = np.where(duals.fixed == 0, node.margin < 0, duals.fixed > 0) & ~inside
    return Core(duals, np.flatnonzero(inside), kept, columns, price, T["ceil"] * reach)


def _tags(columns: Columns) -> list[int]:
    """A hash of each path's pretoken and entries, by which the next core knows it again."""
    entries = (2 * columns.edge + columns.passes + 1) * 0x2545F4914F6CDD1D
    sums = np.append(0, np.cumsum(entries ^ entries >> 29))
    return (np.diff(sums[columns.first]) + columns.pretoken).tolist()
