"""The independent checker: counts and bounds from the corpus alone, in Python's exact integers.

It shares no code with the search or the encoders. `certificate.py` says what each multiplier means.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from heapq import heapify, heappop, heappush
from itertools import accumulate, chain, filterfalse, pairwise
from operator import index, itemgetter

from tokenizer_models.proof.certificate import NO_PRETOKEN, Certificate, Leaf, Scope, Term

Counts = Mapping[bytes, int]  # pretokens in the corpus's order, or an n-gram table
Edges = list[list[tuple[int, bytes]]]  # for each tail: (head, token), longest first; bytes are left out
Charged = list[list[tuple[int, bytes, int]]]  # the same with each edge's cost, and last the byte, as b""


class FalseClaim(Exception):
    """A claim or a certificate that does not hold. The message says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise FalseClaim(reason)


def count_tokens(
    counts: Counts, rule: str, tokens: Iterable[bytes], table: Counts, merges: Sequence[tuple[bytes, bytes]]
) -> int:
    """The tokens in the corpus. `table` serves the rule "split-tree", and `merges` the rule "merges"."""
    vocabulary = {*tokens, *(bytes([byte]) for byte in range(256))}
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    prefixes = {token[:n] for token in vocabulary if rule != "merges" for n in range(1, len(token) + 1)}

    def walk(word: bytes) -> int:
        """Breadth first. Greedy matching follows only the longest token from each position."""
        tails, seen, depth = {0}, {0}, 0
        while len(word) not in tails:
            reached = set()
            for tail in tails:
                heads, head = [], tail + 1
                while head <= len(word) and (piece := word[tail:head]) in prefixes:
                    if piece in vocabulary:
                        heads.append(head)
                    head += 1
                reached.update(heads[-1:] if rule == "greedy" else heads)
            tails, depth = reached - seen, depth + 1
            seen |= tails
        return depth

    def length(word: bytes) -> int:
        if rule == "split-tree":
            return 1 + sum(1 for _ in _split_nodes(word, table, vocabulary))
        return _merged_length(word, ranks) if rule == "merges" else walk(word)

    return sum(count * length(word) for word, count in counts.items())


def _merged_length(word: bytes, ranks: Mapping[tuple[bytes, bytes], int]) -> int:
    """Join the neighbours of lowest rank, leftmost first. `after` and `before` link the pieces' ends."""
    after, before = {i: i + 1 for i in range(len(word))}, {i + 1: i for i in range(len(word))}

    def offers(cuts: Iterable[int]) -> list[tuple[int, int, int, int]]:
        spans = [(before[cut], cut, after[cut]) for cut in cuts if 0 < cut < len(word)]
        return [(ranks[pair], i, j, k) for i, j, k in spans if (pair := (word[i:j], word[j:k])) in ranks]

    heapify(heap := offers(after))
    while heap:
        _, tail, cut, head = heappop(heap)
        if after.get(tail) == cut and after.get(cut) == head:
            after[tail], before[head] = after.pop(cut), tail
            for offer in offers((tail, head)):
                heappush(heap, offer)
    return len(after)


def _split_nodes(word: bytes, table: Counts, stops: Collection[bytes] = ()) -> Iterator[tuple[int, int]]:
    """The spans that the split tree cuts, each before its halves. It cuts no byte and none of `stops`."""
    stack = [(0, len(word))]
    while stack:
        tail, head = stack.pop()
        if head - tail > 1 and word[tail:head] not in stops:
            yield tail, head
            best, most = tail + 1, 0
            for cut in range(tail + 1, head):
                if not (left := table.get(word[tail:cut], 0)):
                    break
                if (rarer := min(left, table.get(word[cut:head], 0))) > most or not most:
                    best, most = cut, rarer
            stack += (best, head), (tail, best)


def substrings(counts: Counts, least: int, longest: int | None, wholes: Collection[bytes] = ()) -> Counts:
    """The substrings with `least` or more occurrences, less those that only one of `wholes` holds.

    Each of `wholes` occurs `least` times itself, and is not counted in the occurrences that are returned.
    """
    found: dict[bytes, int] = {}
    live, length = list(counts), 1
    while live and (longest is None or length <= longest):
        slices = [slice(i, i + length) for i in range(max(map(len, live)) - length + 1)]
        cutters = {n: itemgetter(*slices[: n - length + 1], slice(0)) for n in set(map(len, live))}
        holders = Counter(chain.from_iterable(set(cutters[len(w)](w)) for w in live if w in wholes))
        occurrences: dict[bytes, int] = {}
        for word in filterfalse(wholes.__contains__, live):
            count = counts[word]
            for piece in cutters[len(word)](word):
                occurrences[piece] = occurrences.get(piece, 0) + count
        kept = {piece: 0 for piece, number in holders.items() if number > 1}
        kept |= {piece: n for piece, n in occurrences.items() if n >= least or piece in holders}
        kept.pop(b"", None)  # the empty slice is there so that each cutter gives a tuple
        found |= kept
        live = [w for w in live if len(w) > length and not kept.keys().isdisjoint(cutters[len(w)](w))]
        length += 1
    return found


def candidate_edges(counts: Counts, scope: Scope, reduced: bool, table: Counts) -> Iterator[Edges]:
    """Each pretoken's edges: filter, forbid, then reduce; forced tokens keep their edges."""
    longest, forbidden = scope.max_token_bytes, set(scope.forbidden)
    frequent = (word for word, count in counts.items() if reduced and count >= scope.min_count)
    wholes = {word for word in frequent if 1 < len(word) <= (longest or len(word))} - forbidden
    # A candidate maps to itself, and any other prefix of a candidate to b"".
    known = {token[:n]: b"" for token in scope.forced for n in range(len(token))}
    known |= {token: token for token in substrings(counts, scope.min_count, longest, wholes)}
    known |= dict.fromkeys(forbidden, b"") | {token: token for token in scope.forced}
    for word in counts:
        edges: Edges = [[] for _ in word]
        end = len(word) + (word not in wholes)  # a whole is added below
        if scope.rule == "split-tree":
            for tail, head in _split_nodes(word, table):
                if (tail or head < end) and (token := known.get(word[tail:head])):
                    edges[tail].append((head, token))
        else:
            for tail, row in enumerate(edges):
                for head in range(tail + 2, len(word) + 1 if tail else end):
                    if token := known.get(word[tail:head]):
                        row.append((head, token))
                    elif token is None:
                        break
                row.reverse()
        if word in wholes:
            edges[0].insert(0, (len(word), word))
        yield edges


def checked_bound(counts: Counts, scope: Scope, certificate: Certificate, table: Counts) -> int:
    """The bound that the multipliers prove for every vocabulary in scope, whatever bound is claimed."""
    require(scope.rule in ("shortest", "greedy", "split-tree"), "no certificate covers this rule")
    require(scope.max_token_bytes is None or scope.max_token_bytes > 0, "max_token_bytes is not positive")
    leaves = certificate.leaves
    nodes = {tuple(leaf.decisions[:n]) for leaf in leaves for n in range(len(leaf.decisions) + 1)}
    paired = all((*node[:-1], (node[-1][0], not node[-1][1])) in nodes for node in nodes if node)
    require(paired and len(nodes) == 2 * len(leaves) - 1, "the leaves do not form a full binary tree")
    edges: Iterable[Edges] = candidate_edges(counts, scope, certificate.reduced, table)
    edges = list(edges) if len(leaves) > 1 else edges
    bounds = [bound for leaf in leaves if (bound := leaf_bound(counts, scope, edges, leaf)) is not None]
    require(bounds, "no vocabulary is in scope")
    return min(bounds)


def leaf_bound(counts: Counts, scope: Scope, edges: Iterable[Edges], leaf: Leaf) -> int | None:
    """(The cheapest charged paths - the most that Q can be) / scale; None if no vocabulary is in the leaf."""
    on = {token for token in scope.forced if len(token) > 1} | {token for token, x in leaf.decisions if x}
    off = {token for token, x in leaf.decisions if not x}
    spare = scope.vocab_size - 256 - len(scope.specials) - len(on)
    if spare < 0 or on & off:
        return None
    require(index(leaf.scale) > 0, "a scale is not positive")
    load: defaultdict[bytes, int] = defaultdict(int)  # the linear part of Q
    most = 0
    for monomial, coefficient in _polynomial(leaf, len(counts)).items():
        if len(monomial) == 1:
            load[min(monomial)] += coefficient
        elif coefficient > 0 or not monomial:
            most += coefficient
    paths, blocks = _cheapest_paths(counts, edges, leaf, scope.rule == "greedy", load)
    most += blocks + sum(load.pop(token, 0) for token in on)
    most += sum(sorted((n for token, n in load.items() if n > 0 and token not in off), reverse=True)[:spare])
    return -((most - paths) // index(leaf.scale))


def _polynomial(leaf: Leaf, pretokens: int) -> dict[frozenset[bytes], int]:
    """What terms and cycles add to Q. A monomial is a set of tokens, since x * x = x."""
    events: defaultdict[tuple[tuple[bytes, ...], int], int] = defaultdict(int)
    for pretoken, tokens, cells, weight in leaf.terms:
        require(weight >= 0, "a term's weight is negative")
        require(1 <= len(tokens) <= 6 and NO_PRETOKEN <= pretoken < pretokens, "a term is malformed")
        events[tokens, index(cells)] += index(weight)
    q: defaultdict[frozenset[bytes], int] = defaultdict(int)
    for tokens, differ, weight in leaf.cycles:
        require(weight >= 0, "a cycle's weight is negative")
        require(len(tokens) == len(differ) and sum(map(bool, differ)) % 2, "a cycle is not odd")
        q[frozenset()] -= index(weight)
        for link, marked in zip(pairwise((*tokens, tokens[0])), differ, strict=True):
            events[link, 0b1001 if marked else 0b0110] += index(weight)  # the link is not as marked
    for (tokens, cells), weight in events.items():
        for members, coefficient in _expansion(len(tokens), cells):
            q[frozenset(map(tokens.__getitem__, members))] += weight * coefficient
    return q


@cache
def _expansion(size: int, cells: int) -> list[tuple[list[int], int]]:
    """An event's indicator, by Möbius inversion. For "a or b": 0b1110 -> ([0], 1), ([1], 1), ([0, 1], -1)."""
    values = [cells >> cell & 1 for cell in range(1 << size)]
    for j in range(size):
        values = [value - values[cell ^ 1 << j] * (cell >> j & 1) for cell, value in enumerate(values)]
    return [([j for j in range(size) if cell >> j & 1], value) for cell, value in enumerate(values) if value]


def _cheapest_paths(
    counts: Counts, all_edges: Iterable[Edges], leaf: Leaf, greedy: bool, load: defaultdict[bytes, int]
) -> tuple[int, int]:
    """The sum of the cheapest charged paths, and that of the blocks. Edges' refunds are added to `load`."""
    require(all(a.dtype.kind in "iu" or not a.size for a in (leaf.steps, leaf.edges)), "expected integers")
    require(len(leaf.steps) in (0, sum(map(len, counts))), "the potentials do not fit the corpus")
    require((leaf.edges >= 0).all(), "an edge's row holds a negative number")
    require(greedy or not leaf.edges[:, 4].any(), "only the greedy rule allows blocks")
    rows, sizes = leaf.edges[leaf.edges[:, 0].argsort(), 1:], Counter(leaf.edges[:, 0].tolist())
    require(max(sizes, default=0) < len(counts), "a row names a pretoken that does not exist")
    terms = defaultdict(list)
    for term in leaf.terms:
        terms[term.pretoken].append(term)
    paths = blocks = next_row = next_step = 0
    for w, (count, edges) in enumerate(zip(counts.values(), all_edges, strict=True)):
        length, price = len(edges), count * index(leaf.scale)
        given: dict[tuple[int, int], tuple[int, int]] = {}
        for tail, head, use, block in rows[next_row : next_row + sizes[w]].tolist() if w in sizes else ():
            before = given.get((tail, head), (0, 0))
            given[tail, head] = before[0] + use, before[1] + block
        potential = [0, *accumulate(leaf.steps[next_step : next_step + length].tolist() or [0] * length)]
        next_row, next_step = next_row + sizes.get(w, 0), next_step + length
        rest = [0] * (length + 1)  # the distance to the end, without terms
        charged: Charged = [[] for _ in edges] if w in terms else []
        for tail in range(length - 1, -1, -1):
            plain, best = price, None  # `plain` gathers the blocks of the longer edges
            for head, token in edges[tail]:
                cost = potential[head] - potential[tail]
                if cost > plain:
                    load[token] += cost - plain
                else:
                    cost = plain
                if given and (tail, head) in given:
                    use, block = given.pop((tail, head))
                    cost, plain, blocks = cost + use, plain + block, blocks + block
                    load[token] += use - block
                if best is None or cost + rest[head] < best:
                    best = cost + rest[head]
                if charged:
                    charged[tail].append((head, token, cost))
            rest[tail] = plain + rest[tail + 1] if best is None else min(best, plain + rest[tail + 1])
            if charged:
                charged[tail].append((tail + 1, b"", plain))
        require(not given, "a row names an edge that does not exist")
        paths += _cheapest_with_terms(charged, rest, terms[w], greedy) if charged else rest[0]
    return paths, blocks


def _cheapest_with_terms(charged: Charged, rest: list[int], terms: list[Term], greedy: bool) -> int:
    """Best first. Charges only grow along a path, so the first path to reach the end is the cheapest.

    The terms' cells lie side by side in one integer. `alive` marks those where the event fails and that the
    path has not ruled out; a term with none left is charged.
    """
    failing, offset, segments = 0, 0, []
    has: defaultdict[bytes, int] = defaultdict(int)  # the cells in which a token is selected
    lacks: defaultdict[bytes, int] = defaultdict(int)
    for _, tokens, cells, weight in terms:
        every = (1 << (1 << len(tokens))) - 1
        for j, token in enumerate(tokens):
            has[token] |= (every & _SELECTED[j]) << offset
            lacks[token] |= (every & ~_SELECTED[j]) << offset
        segments.append(((every & ~index(cells)) << offset, index(weight)))
        failing, offset = failing | segments[-1][0], offset + (1 << len(tokens))
    bit = {token: 1 << n for n, token in enumerate(has) if token}
    charge = cache(lambda alive: sum([weight for segment, weight in segments if not alive & segment]))
    heap, seen = [(rest[0] + charge(failing), 0, 0, 0, 0, failing)], set()
    while True:
        estimate, ahead, needed, excluded, spent, alive = heappop(heap)
        if -ahead == len(charged):  # positions are negated, so that ties go to the furthest
            return estimate
        if (ahead, needed, excluded) in seen:
            continue
        seen.add((ahead, needed, excluded))
        for head, token, cost in charged[-ahead]:
            mark = bit.get(token, 0)
            if not (needed | mark) & excluded:
                left = alive & ~lacks[token] if mark else alive
                state = (-head, needed | mark, excluded, spent + cost, left)
                heappush(heap, (spent + cost + rest[head] + charge(left), *state))
            if greedy and mark:  # each shorter edge passes this one over
                excluded, alive = excluded | mark, alive & ~has[token]


_SELECTED = [sum(1 << cell for cell in range(64) if cell >> j & 1) for j in range(6)]
