"""What a run returns."""

import csv
import io
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from tokenizer_models.display import html_table
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike, write_files
from tokenizer_models.methods.run import Step
from tokenizer_models.proof.certificate import Certificate, Scope
from tokenizer_models.proof.storage import claim_files, read_figures
from tokenizer_models.threads import in_threads
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.training.explaining import Explanation, Relaxed

if TYPE_CHECKING:
    import pandas as pd

RARE_USES = 5  # a token that the training text uses fewer times is rare
PROOFS = {
    "certificate": "a certificate, which verify checks in exact arithmetic",
    "duals": "a backend's duals, for rows that no certificate covers",
    "branch-and-bound": "a solver's branch-and-bound, which no certificate covers",
}


@dataclass(frozen=True, eq=False)
class Result:
    """A tokenizer, its token count on the corpus, and a bound that no vocabulary in `scope` can go below."""

    tokenizer: Tokenizer
    tokens: int | None
    lower_bound: int | None
    gap: float | None
    status: str
    seconds: float
    formulation: str
    scope: Scope
    steps: tuple[Step, ...]
    proof: str | None = None  # a key of PROOFS: what `lower_bound` rests on
    certificate: Certificate | None = None
    objective: float | None = None
    objective_bound: float | None = None
    bpe_tokens: int | None = None  # BPE's own count, where it was trained on the way
    slot_price: float | None = None  # the tokens that one more slot would save, by the relaxation
    rare_tokens: int | None = None  # the learnt tokens that the corpus uses fewer than five times
    backend: str | None = None  # the one named if it was called, or else the last that was; None if none was
    lp_value: float | None = None  # the optimum of the LP without cuts, if a backend solved it
    model_size: dict[str, float] = field(default_factory=dict)  # the backend's largest model, and its work
    notes: tuple[str, ...] = ()
    sources: "pd.DataFrame | None" = None  # of a mixture: each one's weight, bytes and tokens
    relaxed: Relaxed | None = None
    id_map: dict[int, int] | None = None  # with `within`: from each old id that is kept to its new one
    new_tokens: dict[int, list[int]] | None = None  # with `extend`: for each new id, the old ids that spell it

    @property
    def history(self) -> "pd.DataFrame":
        """Bound and tokens against time, one row for each report of a stage."""
        import pandas as pd

        return pd.DataFrame(self.steps, columns=Step._fields)

    @cached_property
    def relaxation(self) -> "pd.DataFrame":
        """A row for each candidate: its `x` in the relaxation, its `load`, and its `margin` over a slot's price."""
        return self._relaxed().table(self.tokenizer)

    def explain(self, token: str | bytes) -> Explanation:
        """Why a token is in or out: its uses, its rivals, and what forcing it the other way costs."""
        if not isinstance(token, str | bytes):
            raise InputError(f"explain takes a token as text or bytes, not {type(token).__name__}.")
        return self._relaxed().explain(self.tokenizer, token.encode() if isinstance(token, str) else token)

    def _relaxed(self) -> Relaxed:
        if self.relaxed is None or self.tokens is None:
            raise InputError(
                "This result holds no relaxation: the run is BPE's, found no vocabulary, ended before its first LP, "
                "resumed from its cuts, or solved your own rows as a whole model. tm.relax solves any model's LP."
            )
        return self.relaxed

    def to_dict(self) -> dict[str, Any]:
        """The figures, as plain values."""
        names = "tokens lower_bound gap status seconds formulation backend proof objective objective_bound"
        figures = {name: getattr(self, name) for name in (*names.split(), "bpe_tokens", "slot_price", "rare_tokens")}
        return (
            figures
            | {
                "certified_bound": self.certificate.bound if self.certificate else None,
                "vocab_size": self.tokenizer.vocab_size if self.tokens is not None else None,
                "min_count": self.scope.min_count,
                "pretokens": self.scope.pretokens,
                "coverage": self.scope.coverage,
                "notes": list(self.notes),
            }
            | ({} if self.sources is None else {"sources": self.sources.to_dict("records")})
        )

    def save(self, folder: PathLike) -> None:
        """Write the tokenizer, the figures, the history and the certificate.

        A run that was cut short does not replace a better result of the same scope: that stays, with a warning.
        """
        if self.tokens is None:
            raise InputError(f"There is no vocabulary to save: the run ended as {self.status}.")
        if self.is_beaten_in(folder):
            warnings.warn(f"{folder} keeps its result, which is better than this run's.", stacklevel=2)
            return
        history = io.StringIO()
        csv.writer(history, lineterminator="\n").writerows([Step._fields, *self.steps])
        figures = json.loads(json.dumps(self.to_dict()), parse_constant=lambda _: None)
        makers: list[Callable[[], dict[str, Any]]] = [
            partial(claim_files, figures, self.scope, self.certificate),  # which frees the GIL while it zips
            self.tokenizer.files,
        ]
        claims, files = in_threads(lambda make: make(), makers, 2)
        for name, ids in (("id_map.json", self.id_map), ("new_tokens.json", self.new_tokens)):
            claims[name] = None if ids is None else json.dumps(ids).encode()
        write_files(folder, {**files, **claims, "history.csv": history.getvalue().encode()})

    def is_beaten_in(self, folder: PathLike) -> bool:
        """Whether this run was cut short, and `folder` holds a better result of the same scope."""
        if self.status not in ("time_limit", "interrupted") or self.scope.user_constraints:
            return False
        try:
            figures, scope = read_figures(folder)
        except InputError:
            return False
        if self.bpe_tokens is None:  # BPE did not get to its last merge, which sets the automatic min_count
            scope = replace(scope, min_count=self.scope.min_count, exempt=self.scope.exempt)
        theirs, ours = (
            (each.get("objective") or each["tokens"], each["gap"] or 0.0) for each in (figures, self.to_dict())
        )
        return scope == self.scope and theirs < ours

    def summary(self) -> dict[str, str]:
        """The figures, as labelled lines."""
        shown = {
            "status": (self.status, "{}"),
            "BPE's tokens": (self.bpe_tokens if self.formulation != "bpe" else None, "{:,}"),
            "tokens": (self.tokens, "{:,}"),
            "lower bound": (self.lower_bound, "{:,}"),
            "objective": (self.objective, "{:.9g}"),
            "objective bound": (self.objective_bound, "{:.9g}"),
            "gap": (self.gap, "{:.4%}"),
            "bound rests on": (PROOFS.get(self.proof or ""), "{}"),
            "min_count": (self.scope.min_count if self.lower_bound or self.objective_bound else None, "{:,}"),
            f"tokens used under {RARE_USES} times": (self.rare_tokens, "{:,}"),
            "backend": (self.backend or "none was called", "{}"),
            "seconds": (self.seconds, "{:.1f}"),
            "note": (" ".join(self.notes) or None, "{}"),
        }
        return {name: form.format(value) for name, (value, form) in shown.items() if value is not None}

    def __repr__(self) -> str:
        gap = None if self.gap is None else f"{self.gap:.4%}"
        bound = f"lower_bound={self.lower_bound}"
        if self.objective is not None:
            least = None if self.objective_bound is None else f"{self.objective_bound:.9g}"
            bound = f"objective={self.objective:.9g}, objective_bound={least}"
        return f"Result({self.status}, tokens={self.tokens}, {bound}, gap={gap})"

    def _repr_html_(self) -> str:
        return html_table(f"{self.formulation} at {self.scope.vocab_size:,}", self.summary())
