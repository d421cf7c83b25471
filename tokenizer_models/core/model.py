"""The core in path form, as a Pyomo model.

    minimise    sum_p cost_p z_p
    subject to  sum of z over a pretoken's paths = 1
                sum of z over the paths that use edge e  <= x_t(e)
                sum of z over the paths that pass e over <= 1 - x_t(e)        (greedy rule)
                sum x <= K

Tokens outside the core keep their charges, which are part of each path's cost. So the model is a Lagrangian
relaxation of the whole problem, and its duals complete those charges to multipliers for the whole lattice.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from solvers import paused_gc
from tokenizer_models.core.columns import Columns
from tokenizer_models.core.duals import Duals
from tokenizer_models.cuts.lifting import Group

_LONGEST_WITH_CUTS = 32  # bytes; cuts make the search for a pretoken's cheapest path exponential at worst


@dataclass(frozen=True, eq=False)
class Core:
    """The data of one core."""

    duals: Duals
    tokens: np.ndarray  # the candidates in it
    kept: np.ndarray  # for each candidate, whether it is outside the core and selected
    columns: Columns
    price: float
    reach: np.ndarray  # how far each pretoken's dual may rise, since dearer paths are not listed

    @property
    def outside_charge(self) -> np.ndarray:
        """The charges, in tokens, of the edges that have no row."""
        charge = self.duals.charge / self.duals.setting.scale
        charge[self.columns.edge] = 0
        return charge


@paused_gc()
def core_model(core: Core) -> Any:
    setting, columns, fixed = core.duals.setting, core.columns, core.duals.fixed
    lattice, edges = setting.lattice, setting.lattice.edges
    spelling = dict(zip(core.tokens.tolist(), lattice.spell(core.tokens), strict=True))
    load = np.bincount(edges.token, core.outside_charge, lattice.candidates)
    on, off = core.kept, ~core.kept & (fixed == 0)
    off[core.tokens] = False
    ceiling = (core.duals.cheapest / setting.scale + core.reach).tolist()

    m = pyo.ConcreteModel("core")
    m.select = pyo.Var(list(spelling.values()), bounds=(0, 1))
    m.take = pyo.Var(range(len(columns.cost)), bounds=(0, 1))
    m.escape = pyo.Var(np.unique(columns.pretoken).tolist(), bounds=(0, 1))
    m.lent = pyo.Var(bounds=(0, setting.slots))  # slots given to the best token left out
    m.borrowed = pyo.Var(bounds=(0, int((on & (fixed == 0)).sum())))  # and taken from the worst one kept
    take, select = list(m.take.values()), {t: m.select[token] for t, token in spelling.items()}

    for t in core.tokens[fixed[core.tokens] != 0].tolist():
        select[t].setlb(int(fixed[t] > 0))
        select[t].setub(int(fixed[t] > 0))

    paths_of, using, passing = defaultdict(list), defaultdict(list), defaultdict(list)
    entries, token = list(zip(columns.edge.tolist(), columns.passes.tolist(), strict=True)), edges.token.tolist()
    first = columns.first.tolist()
    for p, (w, z) in enumerate(zip(columns.pretoken.tolist(), take, strict=True)):
        demands: tuple[list[bytes], list[bytes]] = [], []
        for edge, passes in entries[first[p] : first[p + 1]]:
            (passing if passes else using)[edge].append(z)
            demands[passes].append(spelling[token[edge]])
        paths_of[w].append((z, *demands))

    @m.Constraint(list(paths_of))
    def one_path(m: Any, w: int) -> Any:
        return LinearExpression([path[0] for path in paths_of[w]] + [m.escape[w]]), 1

    @m.Constraint(list(using))
    def only_selected_tokens(m: Any, edge: int) -> Any:
        return None, LinearExpression([*using[edge], MonomialTermExpression((-1, select[token[edge]]))]), 0

    @m.Constraint(list(passing))
    def longest_match(m: Any, edge: int) -> Any:
        return None, LinearExpression([*passing[edge], select[token[edge]]]), 1

    m.budget = pyo.Constraint(expr=sum(select.values()) + m.lent - m.borrowed <= setting.slots - int(on.sum()))

    without_paths = np.ones(len(edges.count), bool)
    without_paths[columns.pretoken] = False
    settled = core.duals.cheapest[without_paths].sum() / setting.scale + np.minimum(core.outside_charge, 0).sum()
    costs = [
        *zip(columns.cost.tolist(), take, strict=True),
        *((ceiling[w], z) for w, z in m.escape.items()),
        *((-load[t].item(), x) for t, x in select.items()),
        (-load[off].max(initial=0).item(), m.lent),
        (load[on & (fixed == 0)].min(initial=2 * core.price + 1).item(), m.borrowed),
    ]
    m.tokens = pyo.Objective(
        expr=LinearExpression([float(settled - load[on].sum()), *map(MonomialTermExpression, costs)])
    )
    weight, pretoken = np.minimum(edges.count, 2.5 * core.price).tolist(), setting.pretoken.tolist()
    m.scaling_factor = pyo.Suffix()  # the likely size of each row's dual
    m.scaling_factor.update((row, weight[w]) for w, row in m.one_path.items())
    for rows in (m.only_selected_tokens, m.longest_match):
        m.scaling_factor.update((row, weight[pretoken[edge]]) for edge, row in rows.items())
    m.scaling_factor[m.budget] = 2.5 * core.price
    m.groups = {w: Group(w, paths, weight[w]) for w, paths in paths_of.items() if edges.length[w] <= _LONGEST_WITH_CUTS}
    m.choices = m.groups.values
    return m
