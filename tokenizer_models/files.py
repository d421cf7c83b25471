"""Writing files so that a full disk or a kill leaves the earlier ones whole."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
CHECKPOINT_FILE = "checkpoint.npz"


def write_files(folder: PathLike, files: Mapping[str, bytes | None]) -> None:
    """Put `files` in `folder`, replacing none until all are on disk. A content of None removes the file."""
    contents = {Path(folder, name): content for name, content in files.items()}
    with ExitStack() as stack:
        drafts = {path: stack.enter_context(_draft_of(path)) for path in contents}
        for path, content in contents.items():
            if content is not None:
                with _on_disk(drafts[path]) as file:
                    file.write(content)
        for path, content in contents.items():
            if content is None:
                path.unlink(missing_ok=True)
            else:
                drafts[path].replace(path)


def write_file(path: PathLike, content: bytes) -> None:
    """Replace one file atomically."""
    with replacing(Path(path)) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only when it is whole."""
    with _draft_of(path) as draft:
        with _on_disk(draft) as file:
            yield file
        draft.replace(path)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A free name beside `path`. Whatever still has that name afterwards is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _on_disk(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
