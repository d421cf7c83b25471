"""The command line: a thin layer on the Python interface.

A command is a function in `COMMANDS`. It imports what it needs when it runs, so that start-up stays short.
"""

import atexit
import gc
import logging
import sys
from collections.abc import Callable, Sequence

import typer

from solvers.errors import BackendError
from tokenizer_models.cli.bakeoff import bakeoff
from tokenizer_models.cli.corpora import count
from tokenizer_models.cli.modelling import model
from tokenizer_models.cli.options import with_groups
from tokenizer_models.cli.printing import printable
from tokenizer_models.cli.sharding import tokenize
from tokenizer_models.cli.tokenizing import decode, encode, export
from tokenizer_models.cli.training import demo, train
from tokenizer_models.cli.verifying import verify
from tokenizer_models.cli.workbench import audit, evaluate, sizes
from tokenizer_models.errors import InputError

COMMANDS: list[Callable[..., None]] = [demo, train, verify, model, encode, decode, tokenize, count, export]
COMMANDS += [evaluate, audit, sizes, bakeoff]

app = typer.Typer(
    help="Tokenizer vocabularies with the fewest tokens, and a proof of how near the optimum they are.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(with_groups(command))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A user's mistake ends in one message and status 1."""
    if arguments is None:  # the process is ours: spare it the collector's scans during imports and at exit
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    log, handler = logging.getLogger("tokenizer_models"), logging.StreamHandler()  # which says why a first run waits
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        app(arguments, prog_name="tokenizer-models")
    except (InputError, BackendError, OSError, MemoryError) as error:
        print(f"Error: {printable(_cause(error))}", file=sys.stderr)
        sys.exit(1)
    finally:
        log.removeHandler(handler)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory. --top, --min-count and --max-token-bytes each make the problem smaller."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
