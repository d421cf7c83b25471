"""From multipliers to a leaf of a certificate, and back."""

import math
from functools import cache

import numpy as np

from tokenizer_models.cuts.table import CYCLE, LARGEST_SET, LiftedCuts
from tokenizer_models.methods.branch_cut_price.data import ProofData, span_keys
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.first_order.bound import edge_rows
from tokenizer_models.proof.certificate import Certificate, Cycle, Leaf, Term

_LONGEST_CYCLE = 62  # its marks must fit in an integer


def certificate_of(duals: Duals) -> Certificate | None:
    """One with a single leaf, or None where the bound rests on rows that no certificate holds."""
    data, rows = duals.data, duals.rows
    if not math.isfinite(duals.value) or (data.side is None and rows is not None and rows.multipliers.any()):
        return None
    plain = Certificate(math.ceil(duals.value), data.lattice.reduced, (leaf_of(duals),), data.breaks)
    if data.side is None or rows is None:
        return plain
    return rows.side.certificate(plain, int(duals.total), rows.multipliers)


def leaf_of(duals: Duals) -> Leaf:
    data, cuts = duals.data, duals.cuts.only(duals.cuts.weight > 0)
    numbers, which = np.unique(cuts.token, return_inverse=True)
    spelt = list(map(data.lattice.spell(numbers).__getitem__, which.tolist()))
    terms, cycles = [], []
    columns = (array.tolist() for array in (cuts.group, cuts.pattern, cuts.weight, cuts.first, cuts.size))
    for group, pattern, weight, first, size in zip(*columns, strict=True):
        tokens = tuple(spelt[first : first + size])
        if group == CYCLE:
            cycles.append(Cycle(tokens, tuple([bool(pattern >> j & 1) for j in range(size)]), weight))
        else:
            terms.append(Term(group, tokens, pattern, weight))
    charged = np.flatnonzero(duals.charge)
    charge = duals.charge[charged]
    rows = edge_rows(data.lattice.edges, charged, np.maximum(charge, 0), np.maximum(-charge, 0))
    return Leaf(data.scale, np.zeros(0, np.int64), rows, tuple(terms), tuple(cycles), spelt_decisions(duals))


def spelt_decisions(duals: Duals) -> tuple[tuple[bytes, bool], ...]:
    tokens = duals.data.lattice.spell(token for token, _ in duals.decisions)
    return tuple(zip(tokens, (selected for _, selected in duals.decisions), strict=True))


def duals_of(data: ProofData, leaf: Leaf) -> Duals:
    """The inverse of `leaf_of`, for a leaf of any scale. Cuts that are larger than any family's are left out.

    A part's pretokens get the multipliers of its first leaf.
    """
    every = [leaf, *(part.leaves[0] for part in leaf.parts)]
    terms, cycles = [term for each in every for term in each.terms], [cycle for each in every for cycle in each.cycles]
    (pretoken, tail, head, use, block), factor = np.vstack([each.edges for each in every]).T, data.scale / leaf.scale
    charge = np.zeros(len(data.span), np.int64)
    spans = span_keys(data.lattice.starts[pretoken] + tail, head - tail)
    charge[np.searchsorted(data.span, spans)] = (use - block) * factor
    given: list[Term | Cycle] = [*terms, *cycles]
    named = {token for cut in given for token in cut.tokens} | dict(leaf.decisions).keys()
    numbers = np.flatnonzero(data.lattice.select(named)).tolist()
    number = dict(zip(data.lattice.spell(numbers), numbers, strict=True))
    rows: list[tuple[int, int, int, int]] = []
    tokens: list[int] = []
    for term in (term for term in terms if len(term.tokens) <= LARGEST_SET):
        order = tuple(sorted(range(len(term.tokens)), key=[number[token] for token in term.tokens].__getitem__))
        rows.append((term.window, _reordered(term.cells, order), len(order), int(term.weight * factor)))
        tokens += [number[term.tokens[j]] for j in order]
    for cycle in (cycle for cycle in cycles if len(cycle.tokens) <= _LONGEST_CYCLE):
        marks = sum(bool(marked) << j for j, marked in enumerate(cycle.differ))
        rows.append((CYCLE, marks, len(cycle.tokens), int(cycle.weight * factor)))
        tokens += [number[token] for token in cycle.tokens]
    table = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    cuts = LiftedCuts._make([*table, np.zeros(len(rows), np.int64), np.array(tokens, np.int64)])
    return Duals(data, charge, cuts, tuple((number[token], selected) for token, selected in leaf.decisions))


@cache
def _reordered(cells: int, order: tuple[int, ...]) -> int:
    """The truth table of the same event when token `order[j]` becomes token j."""
    before = (sum((corner >> j & 1) << old for j, old in enumerate(order)) for corner in range(1 << len(order)))
    return sum((cells >> old & 1) << corner for corner, old in enumerate(before))
