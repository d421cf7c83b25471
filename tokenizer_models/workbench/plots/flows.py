"""The lattice of a word or of an excerpt of running text, with the flow on each edge."""

from itertools import accumulate, combinations, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tokenizer_models.corpus.patterns import is_running_text
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.workbench.plots.words import legible, pretokens_of, tokenizer_of, word_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from solvers import BackendChoice
    from tokenizer_models.corpus import Corpus
    from tokenizer_models.cuts import Cuts
    from tokenizer_models.formulations.registry import Model

_VISIBLE = 0.005  # the least flow that two decimals show
_MOST_LABELS = 20  # with more edges than this, a vocabulary's unused ones go unnamed

Span = tuple[int, int]


class Flows(NamedTuple):
    """The flow on each edge, those of single bytes included, and `select` and the token for the token edges.

    Spans count from the start of the text that is drawn. Those of an excerpt may reach past its ends.
    """

    flow: dict[Span, float]
    select: dict[Span, float]
    tokens: dict[Span, bytes]
    fallback: float = 0.0  # the share that an escalating model leaves unspelt


def relax(
    model: "Model", *, backend: "BackendChoice" = "auto", cuts: "Cuts" = None, time_limit: float | None = None
) -> float:
    """`tm.relax`, which leaves the LP's solution in the model for `lattice` to draw. Returns only the LP's bound."""
    from tokenizer_models.training.relax import relax as solve_lp

    found = solve_lp(model, backend=backend, cuts=cuts, time_limit=time_limit)
    if all(each.solution.values is None for each in found.rounds):
        raise InputError(f"The LP has no solution to draw: it ended as {found.status}.")
    return found.bound


def lattice(source: Any, pretoken: str | bytes, ax: "Axes | None" = None) -> "Figure":
    """Nodes are byte positions; arcs are token edges above the line and bytes below, as wide as their flow.

    For a model, the flows are its variables' values: fractional after `relax`, whole after `solve`. For a
    Result or a tokenizer, the edges are its tokens and the flow is the encoder's path. A model of running text
    also takes an excerpt, which is drawn where it first occurs.
    """
    from tokenizer_models.workbench.plots import canvas

    word = word_bytes(pretoken)
    is_model = hasattr(source, "component_objects")
    flows = _of_model(source, word) if is_model else _of_tokenizer(tokenizer_of(source), word)
    flow, select, tokens, fallback = flows
    few = not is_model and len(select) <= _MOST_LABELS
    levels = _levels([span for span in select if flow[span] >= _VISIBLE or few])
    top, longest = max([1.5, *levels.values()]), max(head - tail for tail, head in flow)
    inches = min(0.7 * len(word), max(9, (0.36 if is_model else 0.22) * len(word)))
    figure, ax = canvas.axes(ax, max(4.5, inches + 0.8), 1.9 + 0.62 * top)
    turn, total = np.linspace(0, np.pi, 60), 0.0
    for (tail, head), value in flow.items():
        size, used = head - tail, value >= _VISIBLE
        height = -0.45 if size == 1 else levels.get((tail, head), top * size / longest)
        color = "0.85" if not used else canvas.BLUE if value > 1 - _VISIBLE else canvas.ORANGE
        arc = (tail + size * (1 - np.cos(turn)) / 2, height * np.abs(np.sin(turn)) ** 0.7)
        ax.plot(*arc, color=color, linewidth=0.7 + 4 * value, zorder=1 + used)
        left, right = max(tail, 0), min(head, len(word))
        total += value * (right - left) / size
        middle: dict[str, Any] = {"x": (left + right) / 2, "ha": "center", "va": "center", "fontsize": 10}
        if size == 1:
            canvas.write(ax.text(y=-0.17, s="", **middle), legible(word[tail:head]))
        elif (tail, head) in levels:
            label = ax.text(y=height, s="", bbox=canvas.box("white", color), **middle)
            canvas.write(label, legible(tokens[tail, head]))
        if used and is_model:
            slack = select.get((tail, head), value) - value >= _VISIBLE
            note = f"{value:.2f}" + (f", x = {select[tail, head]:.2f}" if slack else "")
            place: dict[str, Any] = {"xytext": (0, -10 if size == 1 else 15), "textcoords": "offset points"}
            ax.annotate(note, (middle["x"], height), ha="center", va="center", color=color, fontsize=8, **place)
    ax.plot(range(len(word) + 1), np.zeros(len(word) + 1), "o", color="black", markersize=6, zorder=3)
    count = f"{round(total, 2):g}"
    title = f"{legible(word)}: {count} token{'s' * (count != '1')}"
    title += f", and {fallback:.2f} on the fallback" if fallback >= _VISIBLE else ""
    canvas.write(ax.set_title("", fontsize=11), title)
    ax.set(xlim=(-0.3, len(word) + 0.3), ylim=(-0.85, top + 0.55))
    ax.set_axis_off()
    return figure


def _of_model(model: Any, word: bytes) -> Flows:
    from pyomo.core import value

    if not hasattr(model, "paths"):
        raise InputError("lattice needs a model with `paths`, such as those in formulations.")
    corpus, paths, edges = model.problem.corpus, model.paths, model.paths.lattice.edges
    w = _holder(corpus, word)
    pretoken = corpus.pretokens[w]
    if value(model.tokens_in[pretoken], exception=False) is None:
        raise InputError("The model holds no solution yet: call relax(model) or solve(model) first.")
    start = pretoken.index(word)
    spans = {e: (int(edges.tail[e]) - start, int(edges.head[e]) - start) for e in range(*edges.first[w : w + 2])}
    flow = {(i, k): max(0.0, value(paths.on_edge(e))) for e, (i, k) in spans.items() if k > 0 and i < len(word)}
    tokens = {(i, k): pretoken[start + i : start + k] for i, k in flow}
    select = {span: model.select[t].value or 0.0 if t in model.select else 0.0 for span, t in tokens.items()}
    fallback = value(paths.fallback[w]) if hasattr(paths, "fallback") else 0.0
    for at in range(len(word)):  # what crosses a byte on no token edge crosses it on its own
        flow[at, at + 1] = max(0.0, 1 - fallback - sum(flow[i, k] for i, k in select if i <= at < k))
    return Flows(flow, select, tokens, fallback)


def _holder(corpus: "Corpus", word: bytes) -> int:
    """The number of the pretoken `word` or, in running text, of the first that holds it."""
    pretokens = corpus.pretokens
    if word in pretokens:
        return pretokens.index(word)
    if not is_running_text(corpus.pattern):
        hint = f" Did you mean {b' ' + word!r}, with its space?" if b" " + word in pretokens else ""
        raise InputError(f"{word!r} is not a pretoken of the model's corpus.{hint}")
    for w, pretoken in enumerate(pretokens):
        if word in pretoken:
            return w
    raise InputError(f"{word!r} is not a pretoken of the model's corpus, nor part of one.")


def _of_tokenizer(tokenizer: Tokenizer, word: bytes) -> Flows:
    known = set(tokenizer.tokens)
    select = {
        (tail, head): 1.0
        for start, end in pairwise([0, *accumulate(map(len, pretokens_of(tokenizer, word)))])
        for tail, head in combinations(range(start, end + 1), 2)
        if word[tail:head] in known
    }
    path = set(pairwise([0, *accumulate(map(len, tokenizer.pieces(word)))]))
    flow = {span: float(span in path) for span in [*select, *pairwise(range(len(word) + 1))]}
    return Flows(flow, select, {(tail, head): word[tail:head] for tail, head in select})


def _levels(spans: list[Span]) -> dict[Span, float]:
    """A height for each span: above those inside it, and unlike that of any that it overlaps."""
    levels: dict[Span, float] = {}
    for tail, head in sorted(spans, key=lambda span: span[1] - span[0]):
        taken = {level for (i, k), level in levels.items() if i < head and tail < k}
        level = 1 + max((level for (i, k), level in levels.items() if tail <= i and k <= head), default=0)
        while level in taken:
            level += 1
        levels[tail, head] = level
    return levels
