"""One live line of stage, bound, tokens and gap, in a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tokenizer_models.training.result import Step

Progress = bool | Callable[[Step], None] | None


def describe(step: Step) -> str:
    """`  1.5 s  sweep  bound 80,520  tokens 80,600  gap 0.0994%`."""
    parts = [f"{step.seconds:6.1f} s", f"{step.stage:<8}"]
    if step.lower_bound is not None:
        parts.append(f"bound {step.lower_bound:,.{0 if step.lower_bound > 100 else 4}f}")
    if step.tokens is not None:
        parts.append(f"tokens {step.tokens:,}")
    if step.gap is not None:
        parts.append(f"gap {step.gap:.4%}")
    return "  ".join(parts)


@contextmanager
def reporter(progress: Progress) -> Iterator[Callable[[Step], None]]:
    """None shows a live line where someone is watching, True reports anywhere, and a function gets each step."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if callable(progress):
        yield progress
    elif progress is False:
        yield lambda step: None
    elif hasattr(shell, "kernel"):
        from IPython.display import Pretty, display

        line = display(Pretty("starting"), display_id=True)
        yield lambda step: line.update(Pretty(describe(step)))
    elif sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status("starting") as status:
            yield lambda step: status.update(describe(step))
    else:
        yield lambda step: print(describe(step), file=sys.stderr) if progress else None
