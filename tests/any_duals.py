"""Multipliers drawn at random, and the independent checker's bound on them."""

import brute
import numpy as np
from hypothesis import strategies as st

from tokenizer_models.cuts.events import events
from tokenizer_models.cuts.table import CYCLE, LiftedCuts
from tokenizer_models.methods.branch_cut_price.data import ProofData
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.proof.certificate import Scope
from tokenizer_models.proof.checker import checked_bound

RULES = st.sampled_from(["shortest", "greedy"])
WITH_ROOM_FOR_BREAKS = brute.tiny_counts(longest=8, words=3)


def broken(problem, rule, random):
    """With random breaks, of which no edge crosses two."""
    lattice, breaks, reach = problem.lattice_for(rule), [], 0
    tail, head = lattice.edges.position, lattice.edges.position + lattice.edges.head - lattice.edges.tail
    for at in range(1, lattice.starts[-1]):
        end, furthest = lattice.starts[np.searchsorted(lattice.starts, at)], head[tail < at].max(initial=0)
        if reach < at < end and furthest < end and random.random() < 0.6:
            breaks, reach = [*breaks, at], furthest
    return ProofData(lattice, problem.slots, None, np.array(breaks, np.int64))


def random_duals(problem, rule, seed):
    random = np.random.default_rng(seed)
    data = broken(problem, rule, random)
    edges, greedy = data.edges, rule == "greedy"
    charge = random.integers(-data.scale * greedy, 3 * data.scale, len(edges.token))
    tables = []
    for w in random.integers(len(edges.counts), size=6).tolist():
        held = np.unique(edges.token[edges.first[w] : edges.first[w + 1]]).astype(np.int64)
        if size := min(len(held), int(random.integers(1, 4))):
            cells = int(random.choice(events(size, greedy).cells))
            tables.append(LiftedCuts.of(w, cells, np.sort(random.permutation(held)[:size])[None]))
    if data.lattice.candidates > 2:
        tables.append(LiftedCuts.of(CYCLE, 0b001, np.array([[2, 0, 1]])))
    cuts = LiftedCuts.joined(tables)
    return Duals(data, charge, cuts._replace(weight=random.integers(2 * data.scale, size=cuts.rows)))


def checkers_bound(problem, rule, certificate):
    filters = problem.min_count, problem.max_token_bytes, None, problem.forced, problem.forbidden
    scope = Scope(rule, None, (), problem.vocab_size, *filters, len(problem.corpus), 1.0, "")
    return checked_bound(problem.corpus.to_dict(), scope, certificate, {})
