"""What a run returns."""

import csv
import io
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenizer_models.display import html_table
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike, write_files
from tokenizer_models.proof.certificate import Certificate, Scope
from tokenizer_models.proof.storage import claim_files
from tokenizer_models.tokenizer import Tokenizer

if TYPE_CHECKING:
    import pandas as pd

PROOFS = {
    "certificate": "a certificate, which verify checks in exact arithmetic",
    "duals": "a backend's duals, for rows that no certificate covers",
    "branch-and-bound": "a solver's branch-and-bound, which no certificate covers",
}


class Step(NamedTuple):
    """One line of a run's history: the best bound and count so far, and the stage that has just reported."""

    seconds: float
    stage: str
    backend: str | None
    lower_bound: float | None
    tokens: int | None
    gap: float | None
    rows: int = 0
    cuts: int = 0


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
    model_size: dict[str, float] = field(default_factory=dict)  # of the largest model that a backend saw
    notes: tuple[str, ...] = ()

    @property
    def history(self) -> "pd.DataFrame":
        """Bound and tokens against time, one row for each report of a stage."""
        import pandas as pd

        return pd.DataFrame(self.steps, columns=Step._fields)

    @property
    def backend(self) -> str | None:
        """The backend that was called, or None if the run called none."""
        return next((step.backend for step in reversed(self.steps) if step.backend), None)

    def to_dict(self) -> dict[str, Any]:
        """The figures, as plain values."""
        names = "tokens lower_bound gap status seconds formulation backend proof objective objective_bound"
        figures = {name: getattr(self, name) for name in (*names.split(), "bpe_tokens", "slot_price")}
        return figures | {
            "certified_bound": self.certificate.bound if self.certificate else None,
            "vocab_size": self.tokenizer.vocab_size if self.tokens is not None else None,
            "pretokens": self.scope.pretokens,
            "coverage": self.scope.coverage,
            "notes": list(self.notes),
        }

    def save(self, folder: PathLike) -> None:
        """Write the tokenizer, the figures, the history and the certificate."""
        if self.tokens is None:
            raise InputError(f"There is no vocabulary to save: the run ended as {self.status}.")
        history = io.StringIO()
        csv.writer(history, lineterminator="\n").writerows([Step._fields, *self.steps])
        figures = json.loads(json.dumps(self.to_dict()), parse_constant=lambda _: None)
        claims = claim_files(figures, self.scope, self.certificate)
        write_files(folder, {**self.tokenizer.files(), **claims, "history.csv": history.getvalue().encode()})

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
            "backend": (self.backend or "none was called", "{}"),
            "seconds": (self.seconds, "{:.1f}"),
            "note": (" ".join(self.notes) or None, "{}"),
        }
        return {name: form.format(value) for name, (value, form) in shown.items() if value is not None}

    def __repr__(self) -> str:
        gap = None if self.gap is None else f"{self.gap:.4%}"
        bound = f"lower_bound={self.lower_bound}"
        if self.objective is not None:
            bound = f"objective={self.objective:.9g}, objective_bound={self.objective_bound}"
        return f"Result({self.status}, tokens={self.tokens}, {bound}, gap={gap})"

    def _repr_html_(self) -> str:
        return html_table(f"{self.formulation} at {self.scope.vocab_size:,}", self.summary())
