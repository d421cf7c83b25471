"""The independent checker: counts and bounds from the corpus alone, in exact integers.

It shares no code with the search or the encoders. `certificate.py` says what each multiplier means.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from operator import index, mul

import numpy as np

from tokenizer_models.proof import loops
from tokenizer_models.proof.certificate import NO_WINDOW, Certificate, Leaf, Part, Scope, require
from tokenizer_models.proof.loops import LIMIT, Edges
from tokenizer_models.proof.terms import Charged, cheapest_with_terms, polynomial
from tokenizer_models.proof.trie import Text, Trie, scope_trie

RULES = ("shortest", "greedy", "split-tree", "merges", "ranks")
_NO_STEPS, _NO_ROWS = np.zeros(0, np.int64), np.zeros((0, 4), np.int64)


class Checker:
    """Recomputes the count of a vocabulary of `tokens`, and the bound of a certificate.

    `table` holds the n-grams of the rule "split-tree". Under "merges" and "ranks" a bound is that of shortest paths,
    since no encoder does better.
    """

    def __init__(
        self,
        text: Text,
        scope: Scope,
        tokens: Sequence[bytes],
        certificate: Certificate | None,
        table: Mapping[bytes, int],
    ) -> None:
        require(scope.rule in RULES, f"{scope.rule!r:.40} is not a rule")
        require(scope.objective in ("total", "worst"), f"{scope.objective!r:.40} is not an objective")
        for name in ("min_count", "max_token_bytes", "max_words"):
            require(getattr(scope, name) is None or getattr(scope, name) > 0, f"{name} is not positive")
        self.text, self.scope, self.tokens = text, scope, tokens
        self.leaves = () if certificate is None else certificate.leaves
        self.breaks = _NO_STEPS if certificate is None else certificate.breaks
        self._every = np.arange(len(text.pretokens))
        named = {*tokens, *table, *(token for leaf in self.leaves for token in _tokens_named(leaf))}
        if certificate is None:
            self.trie = Trie(text, named, max_words=scope.max_words)
        else:
            self.trie, self.candidate = scope_trie(text, scope, certificate.reduced, named)
        self.tree = self.trie.split_trees(table) if scope.rule == "split-tree" else None

    def rarest(self, tokens: Collection[bytes]) -> int:
        """The fewest occurrences that any of these tokens has, as `min_count` counts them."""
        return int(self.trie.occurrences[self.trie.nodes(tokens)].min(initial=LIMIT))

    def tokens_by_source(self, merges: Sequence[tuple[bytes, bytes]] = ()) -> list[int]:
        """The vocabulary's count in each source. `merges` are those of the rule "merges", in rank order."""
        trie, rule = self.trie, self.scope.rule
        edges = trie.edges(trie.marking(self.tokens), self.tree)
        if rule in ("merges", "ranks"):
            ways = [(a + b, len(a)) for a, b in merges] if rule == "merges" else [(t, 0) for t in self.tokens]
            made = np.array([trie.node[token] for token, _ in ways], np.int64)
            ranks = np.argsort(made)
            rows = np.column_stack([ranks, np.array([left for _, left in ways], np.int64)[ranks]])
            first = np.searchsorted(made[ranks], np.arange(len(trie.parent) + 1))
            lengths = loops.merged_lengths(edges, first, rows, rule == "ranks")
        else:
            ones = np.ones(len(self.text.pretokens), np.int64)
            lengths, _, _ = _cheapest_paths(edges, self._every, ones, _NO_STEPS, _NO_ROWS, ones == 0, rule == "greedy")
        return [sum(map(mul, lengths[numbers].tolist(), counts.tolist())) for numbers, counts in self.text.sources]

    def bound(self) -> int:
        """The bound that the multipliers prove for every vocabulary in scope, whatever bound is claimed."""
        _require_full_tree(self.leaves)
        bounds = [bound for leaf in self.leaves if (bound := self.leaf_bound(leaf)) is not None]
        require(bounds, "no vocabulary is in scope")
        return min(bounds)

    def leaf_bound(self, leaf: Leaf) -> int | None:
        """(The cheapest charged paths - the most that Q can be) / scale; None if no vocabulary is in the leaf."""
        scope, (on, off) = self.scope, self._decided(leaf)
        spare = scope.vocab_size - 256 - len(scope.specials) - scope.unused_ids - len(on)
        if spare < 0 or on & off:
            return None
        costs, scale = self._source_costs(leaf)
        prices, rest, in_parts = self.text.weighed(costs), self._every, 0
        linear: defaultdict[bytes, int] = defaultdict(int)
        if leaf.parts:
            taken = np.concatenate([part.pretokens for part in leaf.parts]).astype(np.int64)
            rest = np.setdiff1d(rest, taken)
            require(len(rest) + len(taken) == len(prices), "parts share a pretoken, or name one that does not exist")
        for part in leaf.parts:
            in_parts += self._part_bound(part, prices, leaf.scale)
            for token, cost in part.costs:
                linear[token] += index(cost)
        return math.ceil((in_parts + self._least(leaf, rest, prices, linear, spare)) / scale)

    def _part_bound(self, part: Part, prices: np.ndarray, scale: int) -> int:
        _require_full_tree(part.leaves)
        which, bounds = np.sort(part.pretokens.astype(np.int64)), []
        for leaf in part.leaves:
            require(leaf.scale == scale and not leaf.parts and not leaf.sources, "a part's leaf is malformed")
            on, off = self._decided(leaf)
            linear: defaultdict[bytes, int] = defaultdict(int)
            for token, cost in part.costs:
                linear[token] -= index(cost)
            if not on & off:
                bounds.append(self._least(leaf, which, prices, linear, None))
        return min(bounds)

    def _decided(self, leaf: Leaf) -> tuple[set[bytes], set[bytes]]:
        """The tokens that must be selected, and those that must not."""
        on = {token for token in self.scope.forced if len(token) > 1} | {token for token, x in leaf.decisions if x}
        return on, {token for token, x in leaf.decisions if not x}

    def _least(
        self, leaf: Leaf, which: np.ndarray, prices: np.ndarray, linear: defaultdict[bytes, int], spare: int | None
    ) -> int:
        """The cheapest charged paths of the pretokens `which`, less the most that Q and `linear` can add up to.

        At most `spare` undecided tokens are selected, or any number if that is None.
        """
        (on, off), most = self._decided(leaf), sum(leaf.edges[:, 4].tolist())
        for monomial, coefficient in polynomial(leaf, len(self._windows) - 1).items():
            if len(monomial) == 1:
                linear[min(monomial)] += coefficient
            elif coefficient > 0 or not monomial:
                most += coefficient
        paths, load = self._charged_paths(leaf, which, prices)
        for token in {*linear, *on, *off}:  # their loads move to Python's integers
            linear[token] += int(load[self.trie.node[token]])
            load[self.trie.node[token]] = 0
        most += sum(linear.pop(token) for token in on)
        gains = np.sort(load[load > 0])[::-1][:spare].tolist()
        gains += [gain for token, gain in linear.items() if gain > 0 and token not in off]
        return paths - most - sum(sorted(gains, reverse=True)[:spare])

    @cached_property
    def edges(self) -> Edges:
        """Every occurrence of every candidate that the rule can use."""
        return self.trie.edges(self.candidate, self.tree)

    @cached_property
    def _windows(self) -> np.ndarray:
        """The place where each window starts, and last the end of the text."""
        starts, breaks = self.trie.starts, self.breaks.astype(np.int64)
        require(((breaks > 0) & (breaks < starts[-1])).all(), "a break lies outside the corpus")
        return np.union1d(starts, breaks)

    @cached_property
    def _first_window(self) -> np.ndarray:
        """Of each pretoken, and last their number."""
        return np.searchsorted(self._windows, self.trie.starts)

    @cached_property
    def _names(self) -> dict[int, bytes]:
        return {node: token for token, node in self.trie.node.items()}

    def _source_costs(self, leaf: Leaf) -> tuple[list[int], Fraction]:
        """The cost of a token in each source, and a scale such that all costs sum to at most scale * objective."""
        multiples = self.text.multiples
        if self.scope.objective == "total":
            require(index(leaf.scale) > 0, "a scale is not positive")
            require(not leaf.sources, "only the objective 'worst' allows multipliers for sources")
            return [index(leaf.scale) * multiple for multiple in multiples], Fraction(index(leaf.scale))
        costs = list(map(index, leaf.sources))
        require(len(costs) == len(multiples), "a leaf lacks one multiplier for each source")
        require(min(costs) >= 0 < max(costs), "the sources' multipliers are negative, or all zero")
        return costs, sum(map(Fraction, costs, multiples), Fraction(0))

    def _charged_paths(self, leaf: Leaf, which: np.ndarray, prices: np.ndarray) -> tuple[int, np.ndarray]:
        """The sum of the cheapest charged paths, and what the edges refund for each node."""
        require(all(a.dtype.kind in "iu" or not a.size for a in (leaf.steps, leaf.edges)), "expected integers")
        require(len(leaf.steps) in (0, self.trie.starts[-1]), "the potentials do not fit the corpus")
        terms = defaultdict(list)
        for term in leaf.terms:
            terms[term.window].append(term)
        first, listed = self._first_window, np.zeros(len(prices), np.bool_)
        owners = np.searchsorted(first, [window for window in terms if window != NO_WINDOW], side="right") - 1
        require(np.isin(owners, which).all(), "a term lies in another part's pretoken")
        listed[owners] = True
        steps = np.ascontiguousarray(leaf.steps, np.int64)
        paths, load, found = _cheapest_paths(self.edges, which, prices, steps, self._sorted_rows(leaf), listed, False)
        total = sum(paths[which[~listed[which]]].tolist())
        sizes = {w: len(self.text.pretokens[w]) for w in owners.tolist()}
        charged: dict[int, Charged] = {w: [[] for _ in range(size)] for w, size in sizes.items()}
        for w, tail, head, node, cost in found:
            charged[w][tail].append((head, self._names.get(node, b""), cost))
        for w, edges in charged.items():
            starts = (self._windows[first[w] : first[w + 1]] - self.trie.starts[w]).tolist()
            its_terms = [terms[window] for window in range(first[w], first[w + 1])]
            total += cheapest_with_terms(edges, starts, its_terms, self.scope.rule == "greedy")
        return total, load

    def _sorted_rows(self, leaf: Leaf) -> np.ndarray:
        """A leaf's rows as (place, length, use, block)."""
        rows, lengths = leaf.edges.astype(np.int64), self.text.lengths
        require((rows >= 0).all(), "an edge's row holds a negative number")
        pretoken, tail, head, use, block = rows.T
        require(self.scope.rule == "greedy" or not block.any(), "only the greedy rule allows blocks")
        require((pretoken < len(lengths)).all(), "a row names a pretoken that does not exist")
        require(((tail < head) & (head <= lengths[pretoken])).all(), "a row names an edge that does not exist")
        place, length = self.trie.starts[pretoken] + tail, head - tail
        return np.column_stack([place, length, use, block])[np.argsort(place << 31 | length, kind="stable")]


def checked_bound(
    counts: Mapping[bytes, int], scope: Scope, certificate: Certificate, table: Mapping[bytes, int]
) -> int:
    """The bound that a certificate proves for pretokens and their counts, given in the corpus's order."""
    return Checker(Text.of(counts), scope, (), certificate, table).bound()


def _require_full_tree(leaves: Sequence[Leaf]) -> None:
    nodes = {tuple(leaf.decisions[:n]) for leaf in leaves for n in range(len(leaf.decisions) + 1)}
    paired = all((*node[:-1], (node[-1][0], not node[-1][1])) in nodes for node in nodes if node)
    require(paired and len(nodes) == 2 * len(leaves) - 1, "the leaves do not form a full binary tree")


def _tokens_named(leaf: Leaf) -> Iterator[bytes]:
    yield from (token for token, _ in leaf.decisions)
    for tokens in {cut.tokens for cuts in (leaf.terms, leaf.cycles) for cut in cuts}:
        yield from tokens
    for part in leaf.parts:
        yield from (token for token, _ in part.costs)
        yield from (token for each in part.leaves for token in _tokens_named(each))


def _cheapest_paths(
    edges: Edges,
    which: np.ndarray,
    prices: np.ndarray,
    steps: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    only_longest: bool,
) -> tuple[np.ndarray, np.ndarray, list[tuple[int, int, int, int, int]]]:
    """In 64 bits if no integer comes near their limit. If one does, the same loop runs on Python's integers."""
    given = (prices, steps, rows)
    small = all(int(a.min(initial=0)) > -LIMIT and int(a.max(initial=0)) < LIMIT for a in given)
    for kind, loop in [(np.int64, loops.cheapest_paths)] * small + [(object, loops.cheapest_paths.py_func)]:
        shapes = (
            len(edges.length),
            len(prices),
            (2, (edges.starts[which + 1] - edges.starts[which]).max(initial=0) + 1),
        )
        load, paths, scratch = (np.zeros(shape, kind) for shape in shapes)
        prices, steps, rows = (a.astype(kind, copy=False) for a in given)
        unmet, largest, found = loop(edges, which, prices, steps, rows, listed, only_longest, load, paths, scratch)
        if largest < LIMIT:
            break
    require(not unmet, "a row names an edge that does not exist")
    return paths, load, found
