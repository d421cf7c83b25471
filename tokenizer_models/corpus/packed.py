"""Byte strings as two arrays, for kernels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Packed(NamedTuple):
    """String i is `text[starts[i]:starts[i + 1]]`."""

    text: np.ndarray  # uint8
    starts: np.ndarray  # int64, one more than there are strings


Strings = Packed | tuple[bytes, ...]


def pack(strings: Sequence[bytes]) -> Packed:
    """[b"ab", b"c"] -> Packed(text=[97, 98, 99], starts=[0, 2, 3])"""
    starts = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=starts[1:])
    return Packed(np.frombuffer(b"".join(strings), np.uint8).copy(), starts)


def unpack(strings: Packed) -> list[bytes]:
    """The inverse of `pack`."""
    text = strings.text.tobytes()
    return [text[start:stop] for start, stop in pairwise(strings.starts.tolist())]


def head(strings: Packed, n: int) -> Packed:
    """The first n strings."""
    starts = strings.starts[: n + 1]
    return Packed(strings.text[: starts[-1]], starts)
