"""Checkpoints: the best vocabulary and the certificate, which a saved result holds too.

They are all that a run needs to go on, since the certificate's leaves hold the multipliers, cuts and decisions.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from tokenizer_models.corpus.packed import pack
from tokenizer_models.errors import InputError
from tokenizer_models.files import CHECKPOINT_FILE, PathLike, write_file
from tokenizer_models.methods.run import Run
from tokenizer_models.proof import storage
from tokenizer_models.proof.certificate import Certificate
from tokenizer_models.tokenizer import load
from tokenizer_models.training.reporting import scope_of

_VERSION = 2
_ARRAYS = {"version", "scope", "certificate", "text", "starts"}
_NEW_IN_2 = {"min_count", "exempt_text", "exempt_starts"}
_SECONDS_APART = 5.0
_SHARE_OF_TIME = 0.05  # the most that saving may take


@dataclass(frozen=True, eq=False)
class Saved:
    """What an earlier run left: a checkpoint, or a result."""

    name: str
    digest: bytes  # of its scope
    min_count: int
    exempt: tuple[bytes, ...]
    tokens: list[bytes]
    certificate: Certificate | None


def read_saved(folder: PathLike) -> list[Saved]:
    """The checkpoint and the result in `folder`, as far as there are any, the checkpoint first."""
    found, path = [], Path(folder) / CHECKPOINT_FILE
    if path.exists():
        found.append(_read_checkpoint(path))
    if (Path(folder) / storage.RESULT_FILE).exists():
        scope, tokens = storage.read_figures(folder)[1], list(load(folder).tokens)
        certificate = storage.read_certificate(folder)
        found.append(
            Saved(f"The result in {folder}", scope.digest(), scope.min_count, scope.exempt, tokens, certificate)
        )
    return found


def _read_checkpoint(path: Path) -> Saved:
    name = f"The checkpoint {path}"
    arrays = storage.arrays_from_bytes(path.read_bytes(), name)
    if arrays.keys() - _NEW_IN_2 != _ARRAYS or arrays["version"].tolist() not in (1, _VERSION):
        raise InputError(f"{name} is damaged, or of a format after version {_VERSION}.")
    tokens = _unpacked(arrays["text"], arrays["starts"])
    exempt = _unpacked(arrays["exempt_text"], arrays["exempt_starts"]) if "exempt_text" in arrays else []
    certificate = storage.certificate_from_bytes(arrays["certificate"].tobytes(), name)
    return Saved(name, arrays["scope"].tobytes(), int(arrays.get("min_count", 1)), tuple(exempt), tokens, certificate)


def _unpacked(text: np.ndarray, starts: np.ndarray) -> list[bytes]:
    return [text[start:end].tobytes() for start, end in pairwise(starts.tolist())]


def restore(run: Run, saved: list[Saved]) -> None:
    """Give the run what earlier ones on the same problem found. A result of another may lie beside the checkpoint."""
    digest = scope_of(run).digest()
    if saved and saved[0].digest != digest:
        raise InputError(
            f"{saved[0].name} is of another problem: its corpus, size, rule or candidates differ. "
            "Give the same ones, or another folder."
        )
    for each in reversed([each for each in saved if each.digest == digest]):
        if each.certificate is not None and each.certificate.leaves and (run.is_certifiable or not run.has_users_rows):
            run.incumbent.certify(each.certificate)
        run.offer(each.tokens, "resume")
    if run.incumbent.tokenizer is not None and run.problem.has_lattice:
        run.searched = run.lattice.select(run.incumbent.tokenizer.tokens)


class Checkpoints:
    """Saves a run in a folder from time to time. If that fails the run goes on, with a note."""

    def __init__(self, run: Run, folder: PathLike) -> None:
        self._run, self._path, self._due = run, Path(folder) / CHECKPOINT_FILE, _SECONDS_APART

    def save(self, now: bool = False) -> None:
        run, best, began = self._run, self._run.incumbent, self._run.clock.seconds
        if best.tokenizer is None or (began < self._due and not now):
            return
        tokens, scope = pack(best.tokenizer.tokens), scope_of(run)
        exempt = pack(scope.exempt)
        certificate = storage.certificate_to_bytes(best.certificate or Certificate(0, False, ()))
        arrays = {
            "version": np.array(_VERSION),
            "scope": np.frombuffer(scope.digest(), np.uint8),
            "min_count": np.array(scope.min_count),
            "exempt_text": exempt.text,
            "exempt_starts": exempt.starts,
            "certificate": np.frombuffer(certificate, np.uint8),
            "text": tokens.text,
            "starts": tokens.starts,
        }
        try:
            write_file(self._path, storage.arrays_to_bytes(arrays))
        except OSError as error:
            if (note := f"The checkpoint {self._path} could not be written: {error.strerror}.") not in run.notes:
                run.notes.append(note)
        self._due = run.clock.seconds + max(_SECONDS_APART, (run.clock.seconds - began) / _SHARE_OF_TIME)
