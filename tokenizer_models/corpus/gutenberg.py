"""Project Gutenberg books by number, downloaded once."""

from pathlib import Path

import pooch

from tokenizer_models.arguments import whole_number
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike

MIRROR = "https://www.gutenberg.org"


def fetch(number: int, mirror: str = MIRROR, cache: PathLike | None = None) -> Path:
    """The path of a book's UTF-8 text, which is downloaded into the folder `cache` unless it is there.

    Project Gutenberg revises its files, so counts can differ a little between two downloads.
    """
    number = whole_number("a Project Gutenberg book's number", number)
    name = f"pg{number}.txt"
    url = f"{mirror.rstrip('/')}/cache/epub/{number}/{name}"
    folder = pooch.os_cache("tokenizer-models") / "gutenberg" if cache is None else cache
    try:
        return Path(pooch.retrieve(url, known_hash=None, fname=name, path=folder))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot fetch Project Gutenberg book {number} from {url}: {error}") from None
