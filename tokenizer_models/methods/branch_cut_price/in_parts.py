"""The proof in independent parts: rounds of cuts and branching in each part that is still open."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from tokenizer_models.methods.branch_cut_price.decomposition import Decomposition
from tokenizer_models.methods.branch_cut_price.leaf_solver import LeafSolver, Task
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.part import Part
from tokenizer_models.methods.branch_cut_price.tree import Branch
from tokenizer_models.methods.run import Run


def prove_in_parts(run: Run, root: Node, solver: LeafSolver, search: Callable[[Node], None]) -> None:
    """Go on until the run is over, every part is closed, or one has grown too large."""
    best, whole = run.incumbent, Decomposition(root, run.incumbent.value - run.incumbent.enough)
    grouped_for, next_search = None, 4
    for rounds in count():
        if grouped_for is None or grouped_for != (best.value, whole.selected().tobytes()):
            if not _regroup(run, whole, search):
                return
            grouped_for = best.value, whole.selected().tobytes()
        leaves = [(part, leaf) for part in whole.parts for leaf in part.tree.lowest(whole.target(part))]
        leaves = [(part, leaf) for part, leaf in leaves if not part.is_stuck]
        if run.over or not leaves:
            return
        for _ in solver.solve([Task(leaf, whole.target(part), whole.tolerance / 10) for part, leaf in leaves]):
            pass
        for part, leaf in leaves:
            part.offer((leaf.node.x > 0.5) | part.data.lattice.forced, whole.tolerance / 10)
            _go_on(part, leaf, whole.target(part) - leaf.value, solver)
        if whole.bound > best.lower_bound:
            best.certify(whole.certificate())
        run.log("parts")
        if rounds == next_search:
            search(replace(root, x=whole.x()))
            next_search *= 2
        run.save()


def _regroup(run: Run, whole: Decomposition, search: Callable[[Node], None]) -> bool:
    """What the parts have found may make a better vocabulary, and shows which tokens they must take in."""
    assert run.incumbent.tokenizer is not None
    if whole.parts and not np.array_equal(whole.selected(), run.lattice.select(run.incumbent.tokenizer.tokens)):
        search(replace(whole.root, x=whole.selected().astype(float)))
    return whole.regroup(run.lattice.select(run.incumbent.tokenizer.tokens))


def _go_on(part: Part, leaf: Branch, missing: float, solver: LeafSolver) -> None:
    if missing < 0 or leaf.cuts_pay(missing, "triples" in solver.lifted):
        return
    if (token := part.branching_token(leaf)) is None:
        part.is_stuck |= leaf.gain(3) < 1e-3
    else:
        solver.require_room(part.tree)
        part.tree.split(leaf, token)
