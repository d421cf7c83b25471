"""Indexing arrays that hold runs of different lengths, end to end."""

import numpy as np


def runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[5, 0], [2, 3] -> [5, 6, 0, 1, 2]"""
    return np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
