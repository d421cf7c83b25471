"""Components indexed by byte strings, which look up by bytes or text and export under distinct names."""

import hashlib
import re
from typing import Any

from pyomo.common.numeric_types import native_types
from pyomo.core.base.expression import IndexedExpression
from pyomo.core.base.var import IndexedVar

_LONGEST_LABEL = 160  # the LP format allows a name 255 characters


class Key(bytes):
    """Bytes that Pyomo prints in characters that LP and MPS files allow: b" the" is `_20the`."""

    __slots__ = ()

    def __str__(self) -> str:
        label = re.sub(rb"[^A-Za-z0-9]", lambda match: b"_%02x" % match[0][0], self).decode()
        if len(label) > _LONGEST_LABEL:
            return f"{label[:_LONGEST_LABEL]}__{hashlib.sha256(self).hexdigest()[:32]}"
        return label


native_types.add(Key)  # or Pyomo would unpack it, as a sequence, into an index of many dimensions


def _checked(component: Any, index: Any, what: str) -> Any:
    index = index.encode() if isinstance(index, str) else index
    if isinstance(index, bytes) and index not in component.index_set():
        raise KeyError(f"{bytes(index)!r} is not {what}")
    return index


class ByToken(IndexedVar):
    """A variable for each candidate."""

    def __getitem__(self, token: Any) -> Any:
        what = "a candidate of this model: a substring, of two bytes or more, that its rule can use"
        return super().__getitem__(_checked(self, token, what))

    def __contains__(self, token: Any) -> bool:
        return super().__contains__(token.encode() if isinstance(token, str) else token)


class ByPretoken(IndexedExpression):
    """An expression for each pretoken."""

    def __getitem__(self, pretoken: Any) -> Any:
        return super().__getitem__(_checked(self, pretoken, "a pretoken of this model's corpus"))

    def __contains__(self, pretoken: Any) -> bool:
        return super().__contains__(pretoken.encode() if isinstance(pretoken, str) else pretoken)
