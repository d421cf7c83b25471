"""The families `pairs` and `triples`: no pretoken's paths imply an event more often than the event holds.

With y_ab for "a and b are both selected", the paths of any one pretoken obey

    sum of those using a and b <= y_ab          sum of those using a or b <= x_a + x_b - y_ab.

Triples do the same with a variable y_abc, for every monotone event on three tokens. Under the greedy rule a path
also excludes tokens, so events with tokens negated count too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenizer_models.cuts.lifting import Lifting
from tokenizer_models.cuts.survey import Cut, Survey

TOLERANCE = 5e-3


@dataclass(eq=False)
class Joints:
    """Rows for sets of `size` tokens. A set gets its variable once no value would satisfy all pretokens."""

    name: str
    size: int
    lifting: Lifting
    most_new: int = 3000

    def __call__(self, model: Any) -> Any:
        survey = self.lifting.survey(self, lambda: Survey(model, self.lifting))
        cuts: list[Cut] = []
        for size in (1, 2) if self.size == 2 else (self.size,):
            d = survey.demands(size)
            violation = np.maximum(d.low - d.value, d.value - d.high)
            new = np.flatnonzero(~d.exists & (violation > TOLERANCE))
            new = new[np.argsort(-violation[new], kind="stable")[: self.most_new]]
            cuts += with_parts(survey, size, np.union1d(new, np.flatnonzero(d.exists & (violation > TOLERANCE))))
        return self.lifting.block(model, cuts)


def with_parts(survey: Survey, size: int, chosen: np.ndarray) -> list[Cut]:
    """The rows of the chosen sets, and of their parts that have no variable yet."""
    if not len(chosen):
        return []
    cuts = survey.cuts(size, chosen, TOLERANCE)
    if size > 2:
        sets = survey.demands(size).sets[chosen]
        parts = np.unique([survey.find(np.delete(sets, j, axis=1)) for j in range(size)])
        cuts += with_parts(survey, size - 1, parts[~survey.demands(size - 1).exists[parts]])
    return cuts
