"""Windows that need no rows in the master.

Where a window's paths differ on one edge of the core only, its cost is linear in that token's `select`. The edge's
charge then says it all. In a large vocabulary most windows are so, and with them go the tokens that merely tie at
the price of a slot.
"""

from typing import NamedTuple

import numpy as np

from tokenizer_models.methods.branch_cut_price.columns import Columns
from tokenizer_models.methods.branch_cut_price.duals import Duals


class Folded(NamedTuple):
    """Two paths of each such window: the best one if its token is selected, and the best one if not."""

    columns: Columns
    token: np.ndarray
    if_selected: np.ndarray

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.if_selected, x[self.token], 1 - x[self.token])


def fold(duals: Duals, columns: Columns, width: np.ndarray | None) -> tuple[Duals, Columns, Folded]:
    """The duals with those charges, the columns of the other windows, and the folded ones."""
    data, w = duals.data, columns.window
    demanded = np.unique(columns.edge)
    simple = np.bincount(data.window[demanded], minlength=len(data.start)) <= 1
    simple &= ~data.is_linked
    simple[w[~columns.whole]] = simple[duals.cuts.group[duals.cuts.group >= 0]] = False
    if duals.rows is not None:
        simple[data.window[duals.rows.watched_edges()]] = False
    edges = demanded[simple[data.window[demanded]]]
    windows = data.window[edges]
    ours = np.flatnonzero(np.isin(w, windows))
    dearer = np.inf if width is None else (duals.cheapest / data.scale + width)[windows]
    best, cost = [], []
    for ruled_out in (columns.passes, ~columns.passes):  # if the token is selected, and if not
        allowed = np.where(np.isin(ours, columns.owner[ruled_out]), np.inf, columns.cost[ours])
        order = np.lexsort((allowed, w[ours]))
        cheapest = order[np.searchsorted(w[ours], windows)]
        best.append(ours[cheapest])
        cost.append(np.minimum(allowed[cheapest], dearer))
    charge = duals.charge.copy()
    charge[edges] = np.round((cost[1] - cost[0]) * data.scale)
    if_selected = np.repeat([True, False], len(edges))
    folded = Folded(columns.only(np.concatenate(best)), np.tile(data.edges.token[edges], 2), if_selected)
    return duals.recharged(charge), columns.only(~simple[w]), folded
