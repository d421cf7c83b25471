import subprocess
import sys
from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenizer_models import Corpus, Problem, Tokenizer
from tokenizer_models.methods.first_order.bound import certify
from tokenizer_models.proof import checker
from tokenizer_models.proof.certificate import NO_WINDOW, Certificate, Cycle, FalseClaim, Leaf, Part, Scope, Term
from tokenizer_models.proof.trie import Text, Trie
from tokenizer_models.tokenizer import NgramTable

RULES = ["shortest", "greedy", "split-tree"]
NO_STEPS = np.zeros(0, np.int64)
NO_ROWS = np.zeros((0, 4), np.int64)
PIECES = [bytes(piece) for n in (2, 3) for piece in product(b"ab", repeat=n)]


def words(longest):
    return st.text("ab", min_size=1, max_size=longest).map(str.encode)


def corpora(longest=5):
    counts = st.dictionaries(words(longest), st.integers(1, 4), min_size=1, max_size=4)
    return counts.map(lambda counts: Corpus.from_counts(counts, pattern=None))


@st.composite
def problems(draw):
    pins = draw(st.lists(st.sampled_from(PIECES), max_size=2, unique=True))
    forced = draw(st.integers(0, min(1, len(pins))))
    return Problem(
        draw(corpora()),
        256 + forced + draw(st.integers(0, 2)),
        min_count=draw(st.sampled_from([1, 1, 2, 4])),
        max_token_bytes=draw(st.sampled_from([None, None, 2, 3])),
        min_ngram_count=draw(st.integers(1, 4)),
        force=pins[:forced],
        forbid=pins[forced:],
        reduce=draw(st.booleans()),
    )


def scope_of(problem, rule):
    filters = (problem.min_count, problem.max_token_bytes, None)
    return Scope(rule, None, (), problem.vocab_size, *filters, problem.forced, problem.forbidden, 0, 1.0, "")


def table_of(ngrams):
    pieces = [ngrams.ngrams.text[i:j].tobytes() for i, j in pairwise(ngrams.ngrams.starts)]
    return dict(zip(pieces, ngrams.counts.tolist(), strict=True))


def edges_of(problem, rule):
    return listed_edges(checker_of(problem, rule))


def checker_of(problem, rule):
    arguments = (scope_of(problem, rule), (), Certificate(0, problem.reduce, ()), table_of(problem.ngrams))
    return checker.Checker(Text.of(problem.corpus.to_dict()), *arguments)


def listed_edges(of):
    """For each pretoken and tail, the checker's (head, token), longest first."""
    words = of.text.pretokens
    ones, rows = np.ones(len(words), np.int64), [[[] for _ in word] for word in words]
    found = checker._cheapest_paths(of.edges, np.arange(len(words)), ones, NO_STEPS, NO_ROWS, ones > 0, False)[2]
    for w, tail, head, node, _ in found:
        rows[w][tail] += [(head, words[w][tail:head])] * bool(node)
    return rows


def spans_of(edges):
    return [(w, tail, head) for w, rows in enumerate(edges) for tail, row in enumerate(rows) for head, _ in row]


def bound_of(problem, rule, *leaves, breaks=()):
    certificate = Certificate(0, problem.reduce, leaves, np.array(breaks, np.int64))
    counts, table = problem.corpus.to_dict(), table_of(problem.ngrams)
    return checker.checked_bound(counts, scope_of(problem, rule), certificate, table)


def optimum(problem, rule):
    """Over all candidates, the dominated ones too, with the shipped encoder."""
    candidates = replace(problem, reduce=False).lattice.tokens
    sizes = range(problem.slots - len(problem.forced) + 1)
    vocabularies = (tokens for size in sizes for tokens in combinations(candidates, size))
    return min(problem.tokenizer(tokens, rule).count(problem.corpus) for tokens in vocabularies)


@st.composite
def leaves(draw, problem, rule, decisions=()):
    """Any multipliers at all, with repeated tokens and tokens that are no candidate."""
    edges = edges_of(problem, rule)
    present = sorted({token for rows in edges for row in rows for _, token in row})
    token, weight = st.sampled_from([*present, *present, b"a", b"zz"]), st.integers(0, 6)
    spans = draw(st.lists(st.sampled_from(spans_of(edges)), max_size=8)) if present else []
    rows = [(*span, draw(weight), draw(weight) * (rule == "greedy")) for span in spans]
    size = draw(st.sampled_from([0, len(problem.corpus.packed.text)]))
    steps = draw(st.lists(st.integers(-2, 8), min_size=size, max_size=size))
    terms, cycles = [], []
    for tokens in draw(st.lists(st.lists(token, min_size=1, max_size=draw(st.sampled_from([2, 6]))), max_size=4)):
        cells = draw(st.integers(0, 2**2 ** len(tokens) - 1))
        terms.append(Term(draw(st.integers(NO_WINDOW, len(edges) - 1)), tuple(tokens), cells, draw(weight)))
    for tokens in draw(st.lists(st.lists(token, min_size=1, max_size=4), max_size=2)):
        differ = [draw(st.booleans()) for _ in tokens[1:]]
        cycles.append(Cycle(tuple(tokens), (*differ, sum(differ) % 2 == 0), draw(weight)))
    arrays = np.array(steps, np.int64), np.array(rows, np.int64).reshape(-1, 5)
    return Leaf(draw(st.integers(1, 3)), *arrays, tuple(terms), tuple(cycles), decisions)


@st.composite
def trees(draw, problem, rule, decisions=()):
    if len(decisions) == 3 or draw(st.integers(0, 2)):
        return [draw(leaves(problem, rule, decisions))]
    token = draw(st.sampled_from(PIECES))
    return [leaf for x in (False, True) for leaf in draw(trees(problem, rule, (*decisions, (token, x))))]


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=60)
@given(problem=problems(), data=st.data())
def test_any_multipliers_give_a_true_bound(rule, problem, data):
    assert bound_of(problem, rule, *data.draw(trees(problem, rule))) <= optimum(problem, rule)


def only_on(leaf, pretokens):
    terms = tuple(term for term in leaf.terms if term.window in (NO_WINDOW, *pretokens))
    return replace(leaf, edges=leaf.edges[np.isin(leaf.edges[:, 0], pretokens)], terms=terms)


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=25)
@given(problem=problems(), data=st.data())
def test_any_parts_give_a_true_bound(rule, problem, data):
    size, root, parts = len(problem.corpus), data.draw(leaves(problem, rule)), []
    owners = np.array(data.draw(st.lists(st.integers(0, 2), min_size=size, max_size=size)))
    for pretokens in (np.flatnonzero(owners == 1), np.flatnonzero(owners == 2)):
        costs = data.draw(st.lists(st.tuples(st.sampled_from(PIECES), st.integers(-3, 9)), max_size=6))
        tree = [replace(only_on(leaf, pretokens), scale=root.scale) for leaf in data.draw(trees(problem, rule))]
        parts.append(Part(pretokens, tuple(costs), tuple(tree)))
    root = replace(only_on(root, np.flatnonzero(owners == 0)), parts=tuple(parts))
    assert bound_of(problem, rule, root) <= optimum(problem, rule)


def paths(rows, tail=0):
    if tail == len(rows):
        yield []
        return
    for head, token in [*rows[tail], (tail + 1, None)]:
        for rest in paths(rows, head):
            yield [(tail, head, token), *rest]


def bound_by_definition(problem, rule, leaf, breaks):
    """Every path is listed, and Q's coefficients are found from its values."""
    corpus, linear, constant, total = problem.corpus, {}, 0, 0
    for w, rows in enumerate(edges_of(problem, rule)):
        steps = leaf.steps[corpus.packed.starts[w] :].tolist()
        given = [row[1:] for row in leaf.edges.tolist() if row[0] == w]
        cost = {}
        for tail, row in enumerate(rows):
            for head, token in [*row, (tail + 1, None)]:
                plain = corpus.counts[w] * leaf.scale + sum(b for i, j, _, b in given if i == tail and j > head)
                use = sum(u for i, j, u, _ in given if (i, j) == (tail, head))
                block = sum(b for i, j, _, b in given if (i, j) == (tail, head))
                use += max(0, sum(steps[tail:head]) - plain) if token else 0
                cost[tail, head], constant = plain + use, constant + block
                linear[token] = linear.get(token, 0) + use - block
        window = (
            np.searchsorted(
                np.union1d(corpus.packed.starts, breaks), corpus.packed.starts[w] + np.arange(len(rows)), "right"
            )
            - 1
        )
        costs = []
        for path in paths(rows):
            charge = sum(cost[tail, head] for tail, head, _ in path)
            for term in leaf.terms:
                inside = [edge for edge in path if window[edge[0]] == term.window]
                needs = {token for _, _, token in inside}
                lacks = {t for tail, head, _ in inside for end, t in rows[tail] if end > head and rule == "greedy"}
                if needs & lacks & set(term.tokens):
                    break
                options = [[1] if t in needs else [0] if t in lacks else [0, 1] for t in term.tokens]
                cells = (sum(x << j for j, x in enumerate(xs)) for xs in product(*options))
                charge += term.weight * (term.window in window and all(term.cells >> cell & 1 for cell in cells))
            else:
                costs.append(charge)
        total += min(costs)

    def q(x):
        value = sum(t.weight * (t.cells >> sum((s in x) << j for j, s in enumerate(t.tokens)) & 1) for t in leaf.terms)
        for tokens, differ, weight in leaf.cycles:
            links = zip(tokens, (*tokens[1:], tokens[0]), differ, strict=True)
            value += weight * (sum(((a in x) != (b in x)) != mark for a, b, mark in links) - 1)
        return value

    def subsets(tokens):
        return [frozenset(some) for n in range(len(tokens) + 1) for some in combinations(tokens, n)]

    for monomial in {some for part in (*leaf.terms, *leaf.cycles) for some in subsets(set(part.tokens))}:
        coefficient = sum((-1) ** len(monomial - some) * q(some) for some in subsets(monomial))
        if len(monomial) == 1:
            linear[min(monomial)] = linear.get(min(monomial), 0) + coefficient
        else:
            constant += max(coefficient, 0) if monomial else coefficient
    constant += sum(linear.pop(token, 0) for token in problem.forced)
    gains = sorted((max(gain, 0) for gain in linear.values()), reverse=True)
    return -((constant + sum(gains[: problem.slots - len(problem.forced)]) - total) // leaf.scale)


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=80)
@given(problem=problems(), data=st.data())
def test_the_bound_is_exactly_the_defined_one(rule, problem, data):
    leaf = data.draw(leaves(problem, rule))
    size = len(problem.corpus.packed.text)
    breaks = data.draw(st.lists(st.integers(1, size - 1), max_size=3)) if size > 1 else []
    assert bound_of(problem, rule, leaf, breaks=breaks) == bound_by_definition(problem, rule, leaf, breaks)
    assert bound_of(problem, rule, leaf, breaks=breaks) <= optimum(problem, rule)


@pytest.mark.parametrize("rule", RULES)
@given(problem=problems(), seed=st.integers(0, 9))
def test_it_derives_the_lattice_and_confirms_the_searchs_certificates(rule, problem, seed):
    lattice = problem.lattice_for(rule)
    edges = lattice.edges
    assert sorted(spans_of(edges_of(problem, rule))) == [*zip(edges.pretoken, edges.tail, edges.head, strict=True)]
    use, block = np.random.default_rng(seed).random((2, len(edges.token)))
    certificate = certify(lattice, problem.slots, 3 * use, block if rule == "greedy" else None, problem.reduce)
    assert 0 <= bound_of(problem, rule, *certificate.leaves) - certificate.bound <= 1


@pytest.mark.parametrize("rule", [*RULES, "merges"])
@given(corpus=corpora(12), data=st.data())
def test_counts_equal_the_shipped_encoders(rule, corpus, data):
    ids, merges = {b"a": 97, b"b": 98}, []
    for _ in range(data.draw(st.integers(0, 8))):
        pair = tuple(data.draw(st.sampled_from(list(ids))) for _ in "lr")
        if b"".join(pair) not in ids:
            ids[b"".join(pair)] = 256 + len(merges)
            merges.append(pair)
    tokens = data.draw(st.lists(words(5).filter(lambda token: len(token) > 1), unique=True, max_size=8))
    ngrams = NgramTable.from_corpus(data.draw(corpora(12)), data.draw(st.integers(1, 6)))
    if rule == "merges":
        tokenizer = Tokenizer(list(ids)[2:], rule, None, merges=[(ids[a], ids[b]) for a, b in merges])
    else:
        tokenizer = Tokenizer(tokens, rule, None, ngrams=ngrams if rule == "split-tree" else None)
    scope = scope_of(Problem(corpus, 300), rule)
    counter = checker.Checker(Text.of(corpus.to_dict()), scope, tokenizer.tokens, None, table_of(ngrams))
    assert counter.tokens_by_source(merges) == [tokenizer.count(corpus)]


@given(corpus=corpora(9), least=st.integers(1, 6))
def test_it_derives_the_ngram_table(corpus, least):
    table = table_of(NgramTable.from_corpus(corpus, least))
    trie = Trie(Text.of(corpus.to_dict()), table, least)
    assert len(trie.parent) == len(table) + 1 and trie.occurrences[trie.nodes(table)].tolist() == [*table.values()]


TWO_WORDS = Problem(Corpus.from_counts({"ab": 3, "cd": 2}, pattern=None), 257)


def test_branching_tightens_and_infeasible_leaves_bound_nothing():
    def leaf(*decisions):
        return Leaf(1, np.array([3, 3, 2, 2]), decisions=decisions)

    assert bound_of(TWO_WORDS, "shortest", leaf()) == 7
    without = leaf((b"ab", False))
    arguments = (scope_of(TWO_WORDS, "shortest"), (), Certificate(0, False, (without,)), {})
    assert checker.Checker(Text.of(TWO_WORDS.corpus.to_dict()), *arguments).leaf_bound(without) == 8
    both = Leaf(1, NO_STEPS, decisions=((b"ab", True), (b"cd", True)))
    assert bound_of(TWO_WORDS, "shortest", leaf((b"ab", False)), leaf((b"ab", True), (b"cd", False)), both) == 7


def test_sums_do_not_overflow():
    huge = np.int64(2**63 - 1)
    rows = np.array([[0, 0, 2, huge, 0]] * 4)
    terms = (Term(0, (b"ab",), np.uint64(0b10), huge),) * 4
    assert bound_of(TWO_WORDS, "shortest", Leaf(np.int64(1), NO_STEPS, rows, terms)) == 8 - 8 * int(huge)


def part(pretokens, **changes):
    return Part(np.array(pretokens), (), (replace(Leaf(1, NO_STEPS), **changes),))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"scale": 0}, "scale"),
        ({"scale": -1}, "scale"),
        ({"steps": np.ones(3, np.int64)}, "do not fit"),
        ({"steps": np.ones(4)}, "integers"),
        ({"edges": np.array([[0, 0, 2, -1, 0]])}, "negative"),
        ({"edges": np.array([[-1, 0, 2, 1, 0]])}, "negative"),
        ({"edges": np.array([[0, 0, 2, 0, 1]])}, "greedy"),
        ({"edges": np.array([[0, 0, 1, 1, 0]])}, "edge that does not exist"),
        ({"edges": np.array([[0, 1, 3, 1, 0]])}, "edge that does not exist"),
        ({"edges": np.array([[2, 0, 2, 1, 0]])}, "pretoken that does not exist"),
        ({"terms": (Term(0, (b"ab",), 1, -1),)}, "negative"),
        ({"terms": (Term(0, (), 1, 1),)}, "malformed"),
        ({"terms": (Term(0, (b"ab",) * 7, 1, 1),)}, "malformed"),
        ({"terms": (Term(2, (b"ab",), 1, 1),)}, "malformed"),
        ({"cycles": (Cycle((b"ab", b"cd"), (True, False), -1),)}, "negative"),
        ({"cycles": (Cycle((b"ab", b"cd"), (True, True), 1),)}, "not odd"),
        ({"cycles": (Cycle((b"ab", b"cd"), (True,), 1),)}, "not odd"),
        ({"cycles": (Cycle((), (), 1),)}, "not odd"),
        ({"decisions": ((b"ab", False),)}, "full binary tree"),
        ({"parts": (part([0]), part([0]))}, "share a pretoken"),
        ({"parts": (part([2]),)}, "does not exist"),
        ({"parts": (part([0], scale=2),)}, "malformed"),
        ({"parts": (part([0], parts=(part([0]),)),)}, "malformed"),
        ({"parts": (part([0], decisions=((b"ab", False),)),)}, "full binary tree"),
        ({"parts": (part([0], edges=np.array([[1, 0, 2, 1, 0]])),)}, "edge that does not exist"),
        ({"parts": (part([0]),), "terms": (Term(0, (b"ab",), 1, 1),)}, "another part"),
    ],
)
def test_malformed_leaves_are_refused(change, reason):
    with pytest.raises(FalseClaim, match=reason):
        bound_of(TWO_WORDS, "shortest", replace(Leaf(1, NO_STEPS), **change))


@pytest.mark.parametrize(
    "decisions", [[], [[(b"ab", True)], [(b"cd", False)]], [[(b"ab", True)], [(b"ab", False), (b"cd", True)]], [[], []]]
)
def test_leaves_must_cover_every_vocabulary_once(decisions):
    with pytest.raises(FalseClaim, match="full binary tree"):
        bound_of(TWO_WORDS, "shortest", *(Leaf(1, NO_STEPS, decisions=tuple(path)) for path in decisions))


def test_the_checker_imports_none_of_the_code_that_it_checks():
    code = "import sys, tokenizer_models.proof.checker; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = {name.split(".")[1] for name in modules if name.startswith("tokenizer_models.")}
    assert ours == {"proof", "kernels", "errors", "memory"}
    assert not {"pyomo", "solvers"} & set(modules)
