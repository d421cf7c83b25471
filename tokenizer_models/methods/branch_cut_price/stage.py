"""The stage of branch-cut-and-price. Its modules load only if it has work."""

import numpy as np

from tokenizer_models.lattice import Lattice
from tokenizer_models.methods.options import DEFAULT_GAP
from tokenizer_models.methods.run import Run, Stage

_WORK_OF_GRACE, _MOST_WORK_PER_EDGE = 1e7, 1000
_LONG, _MOST_EDGES_OF_RUNNING_TEXT = 1000, 10_000_000  # bytes; and edges, all of which `verify` would have to list
_FRACTIONAL = 0.02
_MOST_CLOSED = 60  # slots' worth of tokens; books lack 15 to 40, and random text hundreds
_TINY = 200  # edges
_EDGES_OF_GRACE = 5000
_EDGES_IN_PROPORTION = 100_000  # of the fractional tokens; a larger core takes many times as long as the sweep did


def too_long(lattice: Lattice) -> str | None:
    """Why the pretokens are too long for a core, if they are."""
    sizes, lengths = np.diff(lattice.chains.first_edges()).astype(float), lattice.lengths
    if sizes[lengths > _LONG].sum() > _MOST_EDGES_OF_RUNNING_TEXT:
        return f"the core takes running text of up to {_MOST_EDGES_OF_RUNNING_TEXT:,} edges"
    # For each edge, pricing passes over its window, which is about twice as long as the longest candidate at worst.
    in_a_window = sizes * np.minimum(2 * lattice.size.max(initial=1) / lengths, 1)
    if sizes @ in_a_window > max(_WORK_OF_GRACE, _MOST_WORK_PER_EDGE * sizes.sum()):
        return "the candidates are too long for the core; max_token_bytes (--max-token-bytes) limits them"
    return None


def _why_not(run: Run) -> str | None:
    if not run.is_swept or run.options.rounding:
        return "the core needs the sweep's multipliers, and no named rounding"
    if run.why_over:
        return run.why_over
    if reason := too_long(run.lattice):
        return reason
    options = run.options
    if run.has_users_rows and run.lattice.edge_count <= _TINY and not options.families and options.method != "core":
        return "the backend solves so small a model sooner whole"
    if options.presses_on or options.families or options.method == "core" or run.point is None:
        return None
    fractional = (run.point.x > _FRACTIONAL) & (run.point.x < 1 - _FRACTIONAL)
    edges = run.lattice.chains.only(fractional).first_edges()[-1]
    missing = (run.incumbent.enough - run.incumbent.bound) / max(run.point.typical_load, 1.0)
    if edges > _EDGES_OF_GRACE and missing > _MOST_CLOSED:
        return "the gap is wider than cuts close; gap=0, a time limit or naming cuts asks for them"
    if edges > _EDGES_IN_PROPORTION and options.gap == DEFAULT_GAP:
        return "the core is large; a gap, a time limit or naming cuts asks for them"
    return None


def _prove(run: Run) -> None:
    from tokenizer_models.methods.branch_cut_price.prover import Prover, first_nodes

    if nodes := run.build(lambda: first_nodes(run)):
        Prover(run, nodes).prove()


BRANCH_CUT_PRICE = Stage("branch-cut-and-price", _why_not, _prove)
