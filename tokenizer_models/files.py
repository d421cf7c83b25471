"""Writing files so that a full disk or a kill leaves the earlier ones whole."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path

PathLike = str | os.PathLike[str]
CHECKPOINT_FILE = "checkpoint.npz"


def write_files(folder: PathLike, files: Mapping[str, bytes | None]) -> None:
    """Put `files` in `folder`, replacing none until all are on disk. A content of None removes the file."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    drafts: dict[str, Path] = {}
    try:
        for name, content in files.items():
            if content is not None:
                drafts[name] = folder / f".{name}.{uuid.uuid4().hex}.partial"
                with drafts[name].open("xb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(draft.fileno())
        for name in files:
            if name in drafts:
                drafts[name].replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    finally:
        for path in drafts.values():
            path.unlink(missing_ok=True)


def write_file(path: PathLike, content: bytes) -> None:
    """Replace one file atomically."""
    write_files(Path(path).parent, {Path(path).name: content})
