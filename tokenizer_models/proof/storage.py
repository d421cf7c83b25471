"""A claim on disk: result.json holds its figures and scope, and certificate.npz its multipliers."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from fractions import Fraction
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike
from tokenizer_models.proof.certificate import Certificate, Cycle, Leaf, Part, Scope, Term

RESULT_FILE = "result.json"
CERTIFICATE_FILE = "certificate.npz"
FORMAT = "tokenizer-models result"
VERSION = 1
_CERTIFICATE_VERSION = 2  # version 1 has no breaks and no parts

_NONE = type(None)
_FIGURE_TYPES: dict[str, tuple[type, ...]] = {
    "tokens": (int,),
    "lower_bound": (int, _NONE),
    "certified_bound": (int, _NONE),
    "gap": (int, float, _NONE),
    "status": (str,),
    "proof": (str, _NONE),
}
_SCOPE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("rule", "fingerprint"), (str,)),
    **dict.fromkeys(("vocab_size", "min_count", "pretokens"), (int,)),
    **dict.fromkeys(("max_token_bytes", "min_ngram_count"), (int, _NONE)),
    **dict.fromkeys(("specials", "forced", "forbidden"), (list,)),
    "pattern": (str, _NONE),
    "coverage": (int, float),
    "user_constraints": (bool,),
}
_OPTIONAL_TYPES: dict[str, tuple[type, ...]] = {
    "max_words": (int,),
    "within": (list,),
    "exempt": (list,),
    "weights": (list,),
    "objective": (str,),
    "unused_ids": (int,),
    "sample": (list,),
}
_TOKEN_LISTS = ("forced", "forbidden", "within", "exempt")


def claim_files(figures: Mapping[str, Any], scope: Scope, certificate: Certificate | None) -> dict[str, bytes | None]:
    """The files of a claim, for `write_files`."""
    stated = scope.stated()
    stated |= {name: [token.hex() for token in getattr(scope, name)] for name in _TOKEN_LISTS if name in stated}
    if scope.weights:
        stated["weights"] = [[name, str(weight)] for name, weight in scope.weights]
    document = {"format": FORMAT, "version": VERSION, **figures, "scope": stated}
    return {
        RESULT_FILE: json.dumps(document, indent=1).encode() + b"\n",
        CERTIFICATE_FILE: None if certificate is None else certificate_to_bytes(certificate),
    }


def read_certificate(folder: PathLike) -> Certificate | None:
    """What certificate.npz holds, if there is one."""
    path = Path(folder) / CERTIFICATE_FILE
    return certificate_from_bytes(path.read_bytes(), str(path)) if path.exists() else None


def read_figures(folder: PathLike) -> tuple[dict[str, Any], Scope]:
    """What result.json holds. Nothing here says that it is true."""
    path = Path(folder) / RESULT_FILE
    if not path.is_file():
        raise InputError(f"{folder} holds no {RESULT_FILE}: give a folder that train or Result.save wrote.")
    content = path.read_bytes()
    try:
        figures = json.loads(content)
        if not isinstance(figures, dict) or figures.pop("format", None) != FORMAT:
            raise ValueError("it is not one of our results")
        _require_version(figures.pop("version", None), VERSION)
        _require_types(figures, _FIGURE_TYPES | {"scope": (dict,)})
        objectives = [name for name in ("objective", "objective_bound") if name in figures]
        _require_types(figures, dict.fromkeys(objectives, (int, float, _NONE)))
        scope = figures.pop("scope")
        _require_types(scope, _SCOPE_TYPES)
        _require_types(scope, {name: types for name, types in _OPTIONAL_TYPES.items() if name in scope})
        for name in scope.keys() & _TOKEN_LISTS:
            scope[name] = tuple(map(bytes.fromhex, scope[name]))
        if "sample" in scope:
            most_bytes, seed = scope["sample"]
            scope["sample"] = index(most_bytes), index(seed)
        weights = scope.get("weights", ())
        scope["weights"] = tuple((str(name), Fraction(*map(int, text.split("/")))) for name, text in weights)
        scope["specials"] = tuple(special.encode().decode() for special in scope["specials"])
        return figures, Scope(**scope)
    except (ValueError, TypeError, AttributeError, RecursionError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None


def certificate_to_bytes(certificate: Certificate) -> bytes:
    """An .npz archive. Tokens and the events of terms are listed once; leaves refer to them by number."""
    tokens: dict[bytes, int] = {}
    events: dict[tuple[int, tuple[bytes, ...], int], int] = {}

    def numbered(pairs: Iterable[tuple[bytes, int]]) -> np.ndarray:
        return _table([(tokens.setdefault(token, len(tokens)), mark) for token, mark in pairs], 2)

    arrays = {"header": np.array([_CERTIFICATE_VERSION, certificate.bound, certificate.reduced], np.int64)}
    arrays["breaks"] = _narrowed(certificate.breaks)

    def add(leaf: Leaf, n: str) -> None:
        numbers = [events.setdefault(term[:3], len(events)) for term in leaf.terms]
        links = [link for cycle in leaf.cycles for link in zip(cycle.tokens, cycle.differ, strict=True)]
        arrays[f"steps_{n}"] = _narrowed(np.asarray(leaf.steps))
        arrays[f"edges_{n}"] = _table(leaf.edges, 5)
        arrays[f"terms_{n}"] = np.array([numbers, [term.weight for term in leaf.terms]], np.int64).T
        arrays[f"cycles_{n}"] = _table([(len(cycle.tokens), cycle.weight) for cycle in leaf.cycles], 2)
        arrays[f"links_{n}"] = numbered(links)
        arrays[f"decisions_{n}"] = numbered(leaf.decisions)
        if leaf.sources:
            arrays[f"sources_{n}"] = np.array(leaf.sources, np.int64)
        if leaf.parts:
            arrays[f"parts_{n}"] = np.array([len(part.leaves) for part in leaf.parts], np.int64)
        for p, part in enumerate(leaf.parts):
            arrays[f"pretokens_{n}_{p}"], arrays[f"costs_{n}_{p}"] = part.pretokens, numbered(part.costs)
            for m, each in enumerate(part.leaves):
                add(each, f"{n}_{p}_{m}")

    arrays["scales"] = np.array([leaf.scale for leaf in certificate.leaves], np.int64)
    for number, leaf in enumerate(certificate.leaves):
        add(leaf, str(number))
    arrays["events"] = _table([(window, len(members)) for window, members, _ in events], 2)
    arrays["event_cells"] = np.array([int(cells) for _, _, cells in events], np.uint64)
    members = [tokens.setdefault(token, len(tokens)) for _, group, _ in events for token in group]
    arrays["event_tokens"] = np.array(members, np.int64)
    arrays["token_lengths"] = np.array([len(token) for token in tokens], np.int64)
    arrays["token_bytes"] = np.frombuffer(b"".join(tokens), np.uint8)
    return arrays_to_bytes(arrays)


def certificate_from_bytes(content: bytes, name: str = "The certificate") -> Certificate:
    """The inverse of `certificate_to_bytes`; `name` is for the error message."""
    arrays = arrays_from_bytes(content, name)

    def integers(key: str, *columns: int) -> np.ndarray:
        array = arrays[key]
        if array.dtype.kind not in "iu" or array.ndim == 0 or array.shape[1:] != columns:
            raise ValueError(f"{key} has the wrong shape or type")
        return array

    def rows(key: str) -> Iterable[tuple[int, int]]:
        return zip(*integers(key, 2).T.tolist(), strict=True)

    def optional(key: str) -> tuple[int, ...]:
        return tuple(integers(key).tolist()) if key in arrays else ()

    def leaf(n: str, scale: int) -> Leaf:
        terms = tuple(Term(*events[event], weight) for event, weight in rows(f"terms_{n}"))
        sizes, weights = integers(f"cycles_{n}", 2).T
        members = _split(tuple(tokens[t] for t, _ in rows(f"links_{n}")), sizes)
        differ = _split(tuple(bool(mark) for _, mark in rows(f"links_{n}")), sizes)
        cycles = tuple(map(Cycle, members, differ, weights.tolist()))
        decisions = tuple((tokens[t], bool(mark)) for t, mark in rows(f"decisions_{n}"))
        steps, edges = integers(f"steps_{n}").astype(np.int64, copy=False), integers(f"edges_{n}", 5)
        its_parts = tuple(part(f"{n}_{p}", count, scale) for p, count in enumerate(optional(f"parts_{n}")))
        return Leaf(scale, steps, edges, terms, cycles, decisions, optional(f"sources_{n}"), its_parts)

    def part(n: str, leaves: int, scale: int) -> Part:
        costs = tuple((tokens[t], cost) for t, cost in rows(f"costs_{n}"))
        return Part(integers(f"pretokens_{n}"), costs, tuple(leaf(f"{n}_{m}", scale) for m in range(leaves)))

    try:
        version, bound, reduced = integers("header").tolist()
        _require_version(version, _CERTIFICATE_VERSION)
        breaks = integers("breaks").astype(np.int64) if version > 1 else np.zeros(0, np.int64)
        tokens = dict(enumerate(_split(bytes(integers("token_bytes").tolist()), integers("token_lengths"))))
        windows, sizes = integers("events", 2).T
        groups = _split(tuple(tokens[t] for t in integers("event_tokens").tolist()), sizes)
        events = dict(enumerate(zip(windows.tolist(), groups, integers("event_cells").tolist(), strict=True)))
        leaves = [leaf(str(n), scale) for n, scale in enumerate(integers("scales").tolist())]
    except KeyError as error:
        raise InputError(f"{name} is damaged: it lacks the entry {error}.") from None
    except ValueError as error:
        raise InputError(f"{name} is damaged: {error}.") from None
    return Certificate(bound, bool(reduced), tuple(leaves), breaks)


def arrays_to_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """As `numpy.savez_compressed`, at the quickest compression and with no dates."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return content.getvalue()


def arrays_from_bytes(content: bytes, name: str) -> dict[str, np.ndarray]:
    """The arrays of an .npz archive."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {
                member.removesuffix(".npy"): np.lib.format.read_array(
                    io.BytesIO(archive.read(member)), allow_pickle=False
                )
                for member in archive.namelist()
            }
    except Exception as error:  # zipfile, zlib and numpy's header parser each raise several kinds
        raise InputError(f"{name} is damaged: {error}.") from None


def _narrowed(values: np.ndarray) -> np.ndarray:
    """In 32 bits where they fit, which halves the time to compress them."""
    fits = values.min(initial=0) >= -(2**31) and values.max(initial=0) < 2**31
    return values.astype(np.int32 if fits else np.int64, copy=False)


def _table(rows: Any, columns: int) -> np.ndarray:
    """Stored column by column, which compresses better."""
    return np.asfortranarray(np.asarray(rows, np.int64).reshape(-1, columns))


def _split(items: Any, sizes: np.ndarray) -> list[Any]:
    """b"abc", [1, 2] -> [b"a", b"bc"]"""
    if (sizes < 0).any() or sum(sizes.tolist()) != len(items):
        raise ValueError("its lengths do not add up")
    return [items[end - size : end] for size, end in zip(sizes.tolist(), sizes.cumsum().tolist(), strict=True)]


def _require_version(version: object, latest: int) -> None:
    if version not in range(1, latest + 1):
        raise ValueError(f"its format version is {version!r}, and the latest that this release reads is {latest}")


def _require_types(values: Mapping[str, Any], types: Mapping[str, tuple[type, ...]]) -> None:
    for name, allowed in types.items():
        if name not in values or type(values[name]) not in allowed:
            raise ValueError(f"{name} is missing or of the wrong type")
