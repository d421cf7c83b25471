"""From a finished run to its Result: the status, the scope and the notes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tokenizer_models.corpus.mixture import Mixture
from tokenizer_models.methods.run import Run
from tokenizer_models.proof.certificate import Scope
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.tokenizer.adapting import id_map, new_tokens
from tokenizer_models.tokenizer.rules import RULES
from tokenizer_models.training.explaining import Relaxed
from tokenizer_models.training.result import RARE_USES, Result


def scope_of(run: Run) -> Scope:
    problem, corpus = run.problem, run.problem.corpus
    return Scope(
        rule=run.rule,
        pattern=corpus.pattern,
        specials=problem.specials,
        vocab_size=problem.vocab_size,
        min_count=problem.min_count,
        max_token_bytes=problem.longest,
        min_ngram_count=problem.ngrams.min_count if RULES[run.rule].follows_split_tree else None,
        forced=problem.forced,
        forbidden=problem.forbidden,
        pretokens=len(corpus),
        coverage=corpus.coverage,
        fingerprint=corpus.fingerprint,
        user_constraints=run.has_users_rows,
        weights=tuple(corpus.weights.items()) if isinstance(corpus, Mixture) else (),
        objective=run.options.objective,
        max_words=problem.most_words,
        within=None if problem.within is None else tuple(sorted(problem.within.tokens)),
        unused_ids=problem.unused_ids,
        sample=None if corpus.sample is None else (corpus.sample[0], corpus.sample[1]),
        exempt=problem.exempted,
    )


def result_of(run: Run) -> Result:
    best, scope = run.incumbent, scope_of(run)
    if run.compiled is not None:
        from tokenizer_models.training.models import load_solution

        load_solution(run)
    if best.objective.unit and best.lower_bound > best.value:
        raise RuntimeError(f"The bound {best.lower_bound} passes a real vocabulary's {best.value}: this is a bug.")
    if run.has_users_rows and run.problem.reduce:
        _keep_certified_bound(run)
    if best.tokenizer is not None:
        scope = replace(scope, vocab_size=max(scope.vocab_size, best.tokenizer.vocab_size))
    bound, status, corpus = best.reported(best.lower_bound), _status(run), run.problem.corpus
    extend, within = run.problem.extend, run.problem.within
    return Result(
        tokenizer=best.tokenizer,  # type: ignore[arg-type]  # None only where a user's rows leave no vocabulary
        tokens=best.tokens,
        lower_bound=int(bound) if best.reports_tokens and bound is not None else None,
        gap=best.gap,
        status=status,
        seconds=run.clock.seconds,
        formulation=run.formulation.name,
        scope=scope,
        steps=tuple(run.steps),
        proof=None if bound is None else best.proof,
        certificate=best.certificate,
        objective=None if best.reports_tokens else best.reported(best.value),
        objective_bound=None if best.reports_tokens else bound,
        bpe_tokens=_bpe_tokens(run),
        slot_price=None if run.point is None else run.point.price * best.scale,
        sources=corpus.table(best.tokenizer) if isinstance(corpus, Mixture) and best.tokenizer else None,
        rare_tokens=_rare_tokens(run),
        backend=_backend(run),
        lp_value=run.lp_value,
        model_size=run.effort,
        notes=(*run.notes, *_notes(run, status)),
        relaxed=Relaxed.of(run),
        id_map=id_map(within, best.tokenizer) if within and best.tokenizer else None,
        new_tokens=new_tokens(extend, best.tokenizer) if extend and best.tokenizer else None,
    )


def _keep_certified_bound(run: Run) -> None:
    """A certificate covers the dominated candidates too, which a user's rows may need. No other bound does."""
    best = run.incumbent
    run.notes.append(
        "reduce=True leaves out candidates that your rows or objective may need, so the model's own bound, "
        f"{best.reported(best.bound)}, holds only for those that remain and is not reported. "
        "Build the Problem without reduce."
    )
    best.bound, best.proof = -math.inf, None
    if best.certificate is not None:
        best.certify(best.certificate)


def _status(run: Run) -> str:
    best, clock = run.incumbent, run.clock
    if best.tokenizer is None:
        return "infeasible" if best.bound == math.inf else "no_solution"
    if best.reached:
        return "optimal" if best.is_optimal else "gap_reached"
    if not run.formulation.has_bound and run.bpe_tokens is not None:
        return "heuristic"
    return "interrupted" if clock.interrupted else "time_limit" if clock.stop() else "stalled"


def _bpe_tokens(run: Run) -> int | None:
    """In real tokens. The run's own figure is weighted, in a mixture."""
    corpus, merges = run.problem.corpus, run.merges
    if run.bpe_tokens is None or np.array_equal(corpus.counts, corpus.occurrences):
        return run.bpe_tokens
    if run.problem.extend is not None:
        return None
    bpe = Tokenizer(merges.tokens, "merges", corpus.pattern, merges=merges.pairs)
    return int(bpe.lengths(corpus.packed) @ corpus.occurrences)


def _backend(run: Run) -> str | None:
    called = [step.backend for step in run.steps if step.backend]
    if run.options.names_backend and run.options.solver.name in called:
        return run.options.solver.name
    return called[-1] if called else None


def _rare_tokens(run: Run) -> int | None:
    if (tokenizer := run.incumbent.tokenizer) is None:
        return None
    ids, first = tokenizer.segment(run.problem.corpus.packed)
    uses = np.bincount(ids, np.repeat(run.problem.corpus.occurrences, np.diff(first)), tokenizer.vocab_size)
    learnt = set(tokenizer.tokens).difference(run.problem.extend.tokens if run.problem.extend else ())
    return int((uses[[tokenizer.token_ids[token] for token in learnt]] < RARE_USES).sum())


def _notes(run: Run, status: str) -> Iterator[str]:
    problem, corpus, tokenizer = run.problem, run.problem.corpus, run.incumbent.tokenizer
    if tokenizer is not None and (size := tokenizer.vocab_size) < problem.vocab_size and not run.has_users_rows:
        verdict = "is the useful maximum" if status in ("optimal", "heuristic") else "is all that was used"
        yield (
            f"A vocabulary of {size:,} {verdict} here, of the {problem.vocab_size:,} asked for; "
            "pad=True (--pad) fills up with reserved ids."
        )
    if len(corpus) < len(corpus.whole):
        yield f"The figures cover the top {len(corpus):,} pretokens, {corpus.coverage:.2%} of the corpus."
    if run.formulation.name == "jolt-escalating" and run.is_swept:
        yield (
            "The rounds of escalation end at the bound of jolt's compact model, so that model was solved instead. "
            'method="direct" (--method direct) runs the published rounds, which take far longer.'
        )
    yield from problem.lineage.notes(RULES[run.rule])
    repeated = sum(count > 1 for count in run.merges.counts)
    if run.bpe_tokens is not None and problem.within is None and repeated < problem.new_slots:
        yield (
            f"The corpus is too small for this size: only {repeated:,} of BPE's merges occur twice, so further tokens "
            "memorise the text and may lose to BPE on other text. Give more text, or a vocab_size of at most "
            f"{problem.vocab_size - problem.new_slots + repeated:,}."
        )
    if status == "stalled" and not run.options.rounding and not run.notes and run.options.gap:
        yield (
            "The gap had stopped closing at a useful rate. gap=0 (--gap 0) with a time limit presses on; "
            "a higher min_count or a lower max_token_bytes makes the problem smaller."
        )
