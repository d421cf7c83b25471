"""Three formulations on three backends, on two books, each solved as one whole model.

Usage: python results/bakeoff.py CORPUS_FOLDER     (writes results/bakeoff.csv and results/bakeoff.png)
"""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tokenizer_models as tm
from tokenizer_models.files import write_files

BOOKS = ("pg11.txt", "pg37431.txt")
VOCAB_SIZE = 512
TOP = 600
TIME_LIMIT, HARD_LIMIT = 6, 9


def main(folder: Path) -> None:
    with TemporaryDirectory() as draft:  # a new file, so that every cell is measured again
        out = Path(draft, "bakeoff.csv")
        table = tm.bakeoff(
            {Path(book).stem: tm.Corpus.from_files(folder / book) for book in BOOKS},
            vocab_sizes=[VOCAB_SIZE],
            formulations=["convextok", "jolt", "toast"],
            backends=["highs", "scip", "pdlp"],
            time_limit=TIME_LIMIT,
            hard_limit=HARD_LIMIT,
            top=TOP,
            threads=1,
            out=out,
            progress=True,
        )
        picture = io.BytesIO()
        tm.plots.bakeoff_profiles(table).savefig(picture, format="png", dpi=150)
        files = {"bakeoff.csv": out.read_bytes(), "bakeoff.png": picture.getvalue()}
    write_files(Path(__file__).parent, files)
    print(table[["corpus", "formulation", "backend", "status", "tokens", "gap", "seconds"]].to_string())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
