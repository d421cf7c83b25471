"""The proof in independent parts: rounds of cuts and branching in each part that is still open."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tokenizer_models.methods.branch_cut_price.decomposition import Decomposition
from tokenizer_models.methods.branch_cut_price.leaf_solver import LeafSolver, Task
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.part import Part
from tokenizer_models.methods.branch_cut_price.sampling import Pairs, search_from_draws
from tokenizer_models.methods.branch_cut_price.tree import Branch
from tokenizer_models.methods.run import Run


def prove_in_parts(run: Run, root: Node, solver: LeafSolver, search: Callable[[Node], None]) -> bool:
    """Go on until the run is over, every part is closed, or one has grown too large. False if one is at once."""
    best, whole = run.incumbent, Decomposition(root, run.incumbent.value - run.incumbent.enough)
    if best.tokenizer is None or not whole.regroup(_best_tokens(run)):
        return False
    rounds, next_search = 0, 4
    while not run.over and (leaves := _open_leaves(whole)):
        value, selected = best.value, whole.selected()
        for _ in solver.solve([Task(leaf, whole.target(part), whole.tolerance / 10) for part, leaf in leaves]):
            pass
        for part, leaf in leaves:
            if not run.clock.stop():
                _go_on(whole, part, leaf, solver)
        if whole.bound > best.lower_bound:
            best.certify(whole.certificate())
        run.log("parts")
        rounds, has_found = rounds + 1, not np.array_equal(selected, whole.selected())
        if has_found and not run.over:  # one cool annealing fits it to the budget
            x, seed = whole.selected().astype(float), [run.options.seed, solver.solves]
            found = search_from_draws(run.search(), x, Pairs(), root.undecided, root.price, 1, seed, run.searched)
            if found is not None:
                run.offer_searched(found)
        if rounds == next_search:
            search(replace(root, x=whole.x()))
            next_search *= 2
        if (has_found or best.value < value) and not run.over and not whole.regroup(_best_tokens(run)):
            break
        run.save()
    return True


def _best_tokens(run: Run) -> np.ndarray:
    assert run.incumbent.tokenizer is not None
    return run.lattice.select(run.incumbent.tokenizer.tokens)


def _open_leaves(whole: Decomposition) -> list[tuple[Part, Branch]]:
    return [(part, leaf) for part in whole.parts if not part.is_stuck for leaf in part.tree.lowest(whole.target(part))]


def _go_on(whole: Decomposition, part: Part, leaf: Branch, solver: LeafSolver) -> None:
    """Round an open leaf, and branch if its cuts no longer pay."""
    if leaf.value > whole.target(part):
        return
    selected, furthest = part.rounded(leaf.node)
    part.offer(selected, whole.tolerance / 10)
    missing = whole.target(part) - leaf.value
    if missing < 0 or leaf.cuts_pay(missing, "triples" in solver.lifted):
        return
    if (token := leaf.branching_token(furthest)) is None:
        part.is_stuck |= leaf.gain(3) < 1e-3
    else:
        solver.require_room(part.tree)
        part.tree.split(leaf, token)
