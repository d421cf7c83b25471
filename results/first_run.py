"""The first `demo` and the first `encode` after installing, with nothing compiled, beside those of version 0.2.0.

Usage: python results/first_run.py CORPUS_FOLDER CHECKOUT_OF_0.2.0     (writes results/first_run.csv)
Each is one run on the wall clock, from start to exit. Both versions encode with the tokenizer of 0.2.0's demo.
"""

import compileall
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pandas as pd

LINE = "It is a truth universally acknowledged."
IN_PYTHON = "import sys, tokenizer_models as tm; tm.load(sys.argv[1]).encode(sys.argv[2])"


def installed(checkout: Path, folder: Path) -> Path:
    """A copy as pip leaves it: with Python's bytecode, and no kernel."""
    for package in ("tokenizer_models", "solvers"):
        shutil.copytree(checkout / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=1)
    return folder


def cold_run(version: Path, arguments: list[str | Path]) -> tuple[float, float, bool]:
    """Wall and CPU seconds, and whether it said that it compiles."""
    environment = os.environ | {"PYTHONPATH": str(version), "NUMBA_CACHE_DIR": mkdtemp(dir=version)}
    wall, cpu = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=version, check=True, capture_output=True)
    return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu, b"Compiling" in done.stderr


def main(corpora: Path, old_checkout: Path) -> None:
    rows = []
    with TemporaryDirectory() as scratch:
        old = installed(old_checkout, Path(scratch, "old"))
        new = installed(Path(__file__).parent.parent, Path(scratch, "new"))
        line, tokenizer, program = Path(scratch, "line.txt"), old / "demo", ["-m", "tokenizer_models"]
        line.write_text(LINE)
        cases: dict[str, list[str | Path]] = {
            "demo": [*program, "demo", "--out", "demo"],
            "encode a line": [*program, "encode", tokenizer, line],
            "encode a line in Python": ["-c", IN_PYTHON, tokenizer, LINE],
            "encode pg11": [*program, "encode", tokenizer, corpora / "pg11.txt"],
            "encode pg2701": [*program, "encode", tokenizer, corpora / "pg2701.txt"],
        }
        for case, arguments in cases.items():
            (before, _, _), (wall, cpu, says_why) = cold_run(old, arguments), cold_run(new, arguments)
            figures = {"seconds": wall, "cpu_seconds": cpu, "seconds_in_0.2.0": before, "share": wall / before}
            rows.append({"case": case, **figures, "says_that_it_compiles": says_why})
    table = pd.DataFrame(rows).round(2)
    table.to_csv(Path(__file__).with_suffix(".csv"), index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
