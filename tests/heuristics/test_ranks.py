import brute
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tokenizer_models as tm
from tokenizer_models.heuristics.ranks.annealer import Annealer
from tokenizer_models.heuristics.ranks.layout import merging_on
from tokenizer_models.threads import never


@given(brute.tiny_counts(), st.booleans(), st.integers(0, 99))
def test_the_state_stays_that_of_the_real_encoder(counts, takes_whole, seed):
    corpus = tm.Corpus.from_counts(counts)
    lattice, starts = tm.Problem(corpus, 259).lattice, np.ones(len(corpus.packed.text), bool)
    if not lattice.candidates:
        return
    state = merging_on(lattice, np.zeros(lattice.candidates, np.int32), takes_whole, starts, starts)
    annealer = Annealer(state, np.zeros(lattice.candidates, np.int8), 3, 1.0, seed, never)
    list(annealer.anneal())
    ranked = tm.Tokenizer(lattice.spell(annealer.ranked()), "ranks")
    real = ranked if takes_whole else ranked.with_rule("merges")
    assert state.pretokens["tokens"].tolist() == real.lengths(corpus.packed).tolist()
    afresh = merging_on(lattice, state.priority, takes_whole, starts, starts)
    assert (afresh.is_start == state.is_start).all()
    assert (afresh.marks == state.marks).all()
    assert (afresh.demand == state.demand).all()
