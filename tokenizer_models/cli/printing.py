"""What commands print. Users' text reaches a terminal as text, never as control codes."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from tokenizer_models import display

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the summary.")]


def printable(text: str) -> str:
    """Line feeds stay; every other character that a terminal would act on or hide is spelt as an escape."""
    return display.printable(text, keep="\n")


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_json(figures: Mapping[str, Any]) -> None:
    """One line of strict JSON, in which NaN and the infinities are null."""
    show(json.dumps(json.loads(json.dumps(figures), parse_constant=lambda _: None)))


def show_lines(lines: Mapping[str, str]) -> None:
    """Labels and values, in two columns."""
    width = max(map(len, lines))
    show("\n".join(f"{label:<{width}}  {value}" for label, value in lines.items()))


@contextmanager
def logs_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever a solver's library or its process prints meanwhile."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
