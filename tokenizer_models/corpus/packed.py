"""Byte strings as two arrays, for kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Packed(NamedTuple):
    """String i is `text[starts[i]:starts[i + 1]]`."""

    text: np.ndarray  # uint8
    starts: np.ndarray  # int64, one more than there are strings


def pack(strings: Sequence[bytes]) -> Packed:
    """[b"ab", b"c"] -> Packed(text=[97, 98, 99], starts=[0, 2, 3])"""
    starts = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=starts[1:])
    return Packed(np.frombuffer(b"".join(strings), np.uint8).copy(), starts)
