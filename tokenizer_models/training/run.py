"""The log of one run: it keeps the best vocabulary and the best bound, whichever stage finds them."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from tokenizer_models.arguments import amount, checked_gap
from tokenizer_models.lattice import Problem
from tokenizer_models.proof.certificate import Certificate, Scope
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.training.progress import Progress, reporter
from tokenizer_models.training.result import Result, Step

if TYPE_CHECKING:
    from solvers.program import Size

Built = TypeVar("Built")
_SECONDS_OF_GRACE = 2.0


class Run:
    """While it is open, Ctrl-C sets a flag that the stages poll; a second Ctrl-C raises as usual."""

    def __init__(
        self, problem: Problem, formulation: str, rule: str, gap: Any, time_limit: Any, progress: Progress
    ) -> None:
        self.problem, self.formulation, self.rule, self.asked_gap = problem, formulation, rule, checked_gap(gap)
        self.tokenizer: Tokenizer | None = None
        self.tokens: int | None = None
        self.bound: float | None = None
        self.proof: str | None = None
        self.certificate: Certificate | None = None
        self.bpe_tokens: int | None = None
        self.slot_price: float | None = None
        self.model_size: dict[str, float] = {}
        self.notes: list[str] = []
        self.steps: list[Step] = []
        self.searched: np.ndarray | None = None  # the best that local search has found, over the candidates
        self.interrupted = False
        self._started = time.monotonic()
        self._time_limit = math.inf if time_limit is None else amount("time_limit", time_limit)
        self._time_up: float = self._time_limit
        self._progress = progress

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._report = stack.enter_context(reporter(self._progress))
            if threading.current_thread() is threading.main_thread():
                before = signal.signal(signal.SIGINT, self._interrupt)
                stack.callback(signal.signal, signal.SIGINT, signal.SIG_DFL if before is None else before)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted, self._time_up = True, min(self._time_up, self.seconds)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def time_left(self) -> float | None:
        return None if math.isinf(self._time_limit) else max(0.0, self._time_limit - self.seconds)

    def cut_short(self) -> bool:
        """Whether the time is up or the user has interrupted."""
        return self.interrupted or self.seconds >= self._time_limit

    @property
    def overdue(self) -> bool:
        """Whether the run was cut short so long ago that work in hand must be dropped."""
        return self.seconds >= self._time_up + _SECONDS_OF_GRACE

    @property
    def lower_bound(self) -> int | None:
        """The bound rounded up, since token counts are integers."""
        return None if self.bound is None else math.ceil(self.bound)

    @property
    def gap(self) -> float | None:
        return self.tokens / self.lower_bound - 1 if self.tokens is not None and self.lower_bound else None

    @property
    def excess(self) -> float:
        """The gap in tokens."""
        return math.inf if self.tokens is None or self.lower_bound is None else self.tokens - self.lower_bound

    @property
    def reached(self) -> bool:
        """Whether the asked gap is proven."""
        return self.gap is not None and self.gap <= self.asked_gap

    @property
    def over(self) -> bool:
        return self.reached or self.cut_short()

    def offer(self, tokenizer: Tokenizer, stage: str, backend: str | None = None) -> int:
        """Count with the shipped encoder, keep the tokenizer if it is the best so far, and return its count."""
        tokens = tokenizer.count(self.problem.corpus)
        if self.tokens is None or tokens < self.tokens:
            self.tokenizer, self.tokens = tokenizer, tokens
        self.log(stage, backend)
        return tokens

    def offer_tokens(self, tokens: Iterable[bytes], stage: str, backend: str | None = None) -> int:
        return self.offer(self.problem.tokenizer(tokens, self.rule), stage, backend)

    def offer_searched(self, selected: np.ndarray) -> None:
        self.searched = selected
        self.offer_tokens(self.problem.lattice_for(self.rule).spell(np.flatnonzero(selected)), "search")

    def drop_unused(self) -> None:
        """Leave out the learnt tokens that the encoder never emits on the corpus, which changes no count."""
        if self.tokenizer is not None:
            self.tokenizer = self.problem.tokenizer(self.used(self.tokenizer), self.rule)

    def used(self, tokenizer: Tokenizer) -> list[bytes]:
        usage = tokenizer.usage(self.problem.corpus)
        return [token for token in tokenizer.tokens if usage[tokenizer.bytes_to_id(token)]]

    def raise_bound(self, bound: float, proof: str) -> None:
        """Keep `bound`, which must be safe to round up, if it is the best so far. Ties go to certificates."""
        if not math.isfinite(bound):
            return
        known = self.lower_bound
        if known is None or math.ceil(bound) > known or (math.ceil(bound) == known and proof == "certificate"):
            self.proof = proof
        self.bound = bound if self.bound is None else max(self.bound, bound)

    def certify(self, certificate: Certificate) -> None:
        """Keep the certificate and its bound, each if it is the best so far."""
        if self.certificate is None or certificate.bound >= self.certificate.bound:
            self.certificate = certificate
        self.raise_bound(certificate.bound, "certificate")

    def unless_overdue(self, make: Callable[[], Built], discard: Callable[[Built], object] = id) -> Built | None:
        """What `make` returns, or None once the run is overdue: it works in a thread that can be left behind."""
        made = Future[Built]()

        def work() -> None:
            try:
                made.set_result(make())
            except BaseException as error:
                made.set_exception(error)

        if self.overdue:
            return None
        threading.Thread(target=work, daemon=True).start()
        while not wait([made], timeout=0.1).done:
            if self.overdue:
                made.add_done_callback(lambda late: late.exception() or discard(late.result()))
                return None
        return made.result()

    def build(self, make: Callable[[], Built], discard: Callable[[Built], object]) -> Built | None:
        """Time the building of a model, which is not begun if the run has been cut short."""
        began, built = self.seconds, None if self.cut_short() else self.unless_overdue(make, discard)
        self.spend("build_seconds", self.seconds - began)
        return built

    def spend(self, name: str, seconds: float) -> None:
        self.model_size[name] = self.model_size.get(name, 0.0) + seconds

    def solved(self, size: "Size", seconds: float) -> None:
        """Take note of a backend's solve."""
        if size.nonzeros >= self.model_size.get("nonzeros", 0):
            self.model_size.update(size._asdict())
        self.spend("solve_seconds", seconds)

    def log(self, stage: str, backend: str | None = None, rows: int = 0, cuts: int = 0) -> None:
        self.record(Step(self.seconds, stage, backend, self.bound, self.tokens, self.gap, rows, cuts))

    def record(self, step: Step) -> None:
        self.steps.append(step)
        self._report(step)

    def status(self) -> str:
        if self.reached:
            return "optimal" if self.tokens == self.lower_bound else "gap_reached"
        return "interrupted" if self.interrupted else "time_limit" if self.cut_short() else "stalled"

    def scope(self, user_constraints: bool = False) -> Scope:
        problem, corpus = self.problem, self.problem.corpus
        return Scope(
            self.rule,
            corpus.pattern,
            problem.specials,
            problem.vocab_size,
            problem.min_count,
            problem.max_token_bytes,
            problem.ngrams.min_count if self.rule == "split-tree" else None,
            problem.forced,
            problem.forbidden,
            len(corpus),
            corpus.coverage,
            corpus.fingerprint,
            user_constraints,
        )

    def result(self, status: str | None = None, **overrides: Any) -> Result:
        """The run's result; `overrides` replace fields of it."""
        if self.tokens is not None and self.lower_bound is not None and self.lower_bound > self.tokens:
            raise RuntimeError(f"The bound {self.lower_bound} passes a real count, {self.tokens}: this is a bug.")
        names = "tokenizer tokens lower_bound gap formulation proof certificate bpe_tokens slot_price model_size"
        fields = {name: getattr(self, name) for name in names.split()}
        fields |= {"status": status or self.status(), "scope": self.scope(), "steps": tuple(self.steps)}
        fields |= {"notes": (*self.notes, *self._size_notes(fields["status"])), "seconds": self.seconds}
        return Result(**fields | overrides)

    def _size_notes(self, status: str) -> Iterable[str]:
        corpus = self.problem.corpus
        if self.tokenizer is not None and (size := self.tokenizer.vocab_size) < self.problem.vocab_size:
            verdict = "is the useful maximum" if status in ("optimal", "heuristic") else "is all that was used"
            yield (
                f"A vocabulary of {size:,} {verdict} here, of the {self.problem.vocab_size:,} asked for; "
                "pad=True (--pad) fills up with reserved ids."
            )
        if len(corpus) < len(corpus.whole):
            yield f"The figures cover the top {len(corpus):,} pretokens, {corpus.coverage:.2%} of the corpus."
