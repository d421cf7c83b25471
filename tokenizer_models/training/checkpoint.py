"""Checkpoints. The best vocabulary and the certificate are all that a run needs to go on: its leaves hold the
multipliers, the cuts and the branching decisions."""

import hashlib
from itertools import pairwise
from pathlib import Path

import numpy as np

from tokenizer_models.corpus.packed import pack
from tokenizer_models.errors import InputError
from tokenizer_models.files import CHECKPOINT_FILE, PathLike, write_file
from tokenizer_models.proof.storage import (
    VERSION,
    arrays_from_bytes,
    arrays_to_bytes,
    certificate_from_bytes,
    certificate_to_bytes,
)
from tokenizer_models.training.run import Run

_SECONDS_APART = 5.0
_SHARE_OF_TIME = 0.05  # the most that saving may take


class Checkpoints:
    """Saves a run in a folder from time to time, if it was given one."""

    def __init__(self, run: Run, folder: PathLike | None) -> None:
        self._run, self._due = run, _SECONDS_APART
        self._path = None if folder is None else Path(folder) / CHECKPOINT_FILE

    def save(self, now: bool = False) -> None:
        run, began = self._run, self._run.seconds
        if self._path is None or run.tokenizer is None or run.certificate is None or (began < self._due and not now):
            return
        tokens = pack(run.tokenizer.tokens)
        certificate = np.frombuffer(certificate_to_bytes(run.certificate), np.uint8)
        arrays = {"version": np.array(VERSION), "scope": self._scope(), "certificate": certificate}
        write_file(self._path, arrays_to_bytes(arrays | {"text": tokens.text, "starts": tokens.starts}))
        self._due = run.seconds + max(_SECONDS_APART, (run.seconds - began) / _SHARE_OF_TIME)

    def restore(self, folder: PathLike) -> None:
        """Give the run what an earlier one on the same problem left in `folder`, if anything."""
        path, run = Path(folder) / CHECKPOINT_FILE, self._run
        if not path.exists():
            return
        name = f"The checkpoint {path}"
        arrays = arrays_from_bytes(path.read_bytes(), name)
        if (
            arrays.keys() != {"version", "scope", "certificate", "text", "starts"}
            or arrays["version"].tolist() != VERSION
        ):
            raise InputError(f"{name} is damaged, or of a format other than version {VERSION}.")
        if not np.array_equal(arrays["scope"], self._scope()):
            raise InputError(
                f"{name} is of another problem: its corpus, size, rule or candidates differ. "
                "Give the same ones, or another folder."
            )
        text, starts = arrays["text"].tobytes(), arrays["starts"].tolist()
        tokens = [text[start:end] for start, end in pairwise(starts)]
        run.certify(certificate_from_bytes(arrays["certificate"].tobytes(), name))
        run.offer_tokens(tokens, "resume")
        run.searched = run.problem.lattice_for(run.rule).select(tokens)

    def _scope(self) -> np.ndarray:
        return np.frombuffer(hashlib.sha256(repr(self._run.scope()).encode()).digest(), np.uint8)
