"""Proofs of optimality, and the gaps left where there is none. Every bound is checked by `verify`.

Usage: python results/proofs.py CORPUS_FOLDER [CASE...]

Writes results/proofs.csv, each small vocabulary proved optimal to results/optimal/, and results/proof.png.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

from measure import HERE, NICHOL, Row, fresh, run_cases, trained

import tokenizer_models as tm
from tokenizer_models.files import write_file

LARGEST_KEPT = 4096


def keep(case: str, result: tm.Result) -> None:
    if result.status == "optimal" and "-on-" not in case and result.scope.vocab_size <= LARGEST_KEPT:
        tokens = [json.dumps(token.decode("latin-1")) for token in result.tokenizer.tokens]
        write_file(HERE / "optimal" / f"{case}.json", ("[\n" + ",\n".join(tokens) + "\n]\n").encode())
    if case == "pg37431-1022":
        tm.plots.history(result).savefig(HERE / "proof.png", dpi=130)


def prove(case: str, book: str, size: int, folder: Path, **options: Any) -> Row:
    options, is_counts = {"gap": 0, "min_count": 1} | options, book == "mixed-train"
    name = f"{book}.counts.json.gz" if is_counts else f"{book}.txt"
    row = fresh(trained, folder, name, size, verify=True, keep=partial(keep, case), **options)
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    return row | {
        "command": f"tokenizer-models train {'--counts ' * is_counts}{name} --vocab-size {size} {flags} --out DIR"
    }


INSTANCES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "pg37431-510": ("pg37431", 510, NICHOL),
    "pg37431-510-on-scip": ("pg37431", 510, NICHOL | {"backend": "scip", "time_limit": 180}),
    "pg37431-510-on-pdlp": ("pg37431", 510, NICHOL | {"backend": "pdlp", "time_limit": 180}),
    "pg37431-510-unfiltered": ("pg37431", 510, {"pattern": "nanochat"}),
    "pg1342-510": ("pg1342", 510, NICHOL | {"time_limit": 300}),
    "pg11-512": ("pg11", 512, {"time_limit": 300}),
    "fi_pg7000-512": ("fi_pg7000", 512, {"gap": 0.0005, "time_limit": 300}),
    "pg37431-510-jolt-default-gap": ("pg37431", 510, NICHOL | {"formulation": "jolt", "gap": 0.001}),
    "pg37431-510-jolt": ("pg37431", 510, NICHOL | {"formulation": "jolt", "time_limit": 1200}),
    "pg37431-1022": ("pg37431", 1022, NICHOL | {"time_limit": 3600}),
    "pg1342-1022": ("pg1342", 1022, NICHOL | {"time_limit": 1200}),
    "pg1342-4094": ("pg1342", 4094, NICHOL | {"time_limit": 1200}),
    "top-65536": ("mixed-train", 65536, {"top": 100_000, "time_limit": 300}),
    "top-32768": ("mixed-train", 32768, {"top": 100_000, "time_limit": 600}),
    "all-131072": ("mixed-train", 131072, {"time_limit": 600}),
    "all-32768": ("mixed-train", 32768, {"gap": 0.00002, "time_limit": 600}),
}

if __name__ == "__main__":
    cases = {case: partial(prove, case, book, size, **options) for case, (book, size, options) in INSTANCES.items()}
    run_cases(__file__, cases, __doc__)
