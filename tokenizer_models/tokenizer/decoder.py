"""Ids to bytes."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import index
from typing import NoReturn

import numpy as np

from tokenizer_models.corpus.numbering import PADDING, copy_words
from tokenizer_models.corpus.packed import pack
from tokenizer_models.errors import InputError
from tokenizer_models.kernels import is_numba_loaded, kernel, unsigned

_MOST_JOINED = 3_000_000  # Python joins so many tokens in the time that numba takes to load
_FEW_IDS, _ROOM = 128, 448  # ids and bytes, for a line
_BAD_ID = 1 << 62
_PACK = [struct.Struct(f"<{count}I").pack for count in range(_FEW_IDS + 1)]  # which also tests types and signs


class Decoder:
    """The methods of a `Tokenizer` that decode. They are inherited, since one more call would make a line slower."""

    _joined = 0  # ids so far
    _copy: Callable[[bytes, bytearray], int] | None = None  # the kernel, once it is worth loading

    @cached_property
    def vocabulary(self) -> tuple[bytes, ...]:
        raise NotImplementedError

    def decode(self, ids: Iterable[int], errors: str = "replace") -> str:
        """The text of `ids`. `errors` is as in `bytes.decode`, for ids that cut a character in two."""
        if type(ids) is list and (copy := self._copy):
            try:
                if (length := copy(_PACK[len(ids)](*ids), out := bytearray(_ROOM))) <= _ROOM - 8:
                    return out[:length].decode("utf-8", errors)
            except (IndexError, TypeError, struct.error):  # more than a line's ids, or one that is refused below
                pass
        return self.decode_bytes(ids).decode("utf-8", errors)

    def decode_batch(self, batch: Iterable[Iterable[int]], errors: str = "replace") -> list[str]:
        return [self.decode(ids, errors) for ids in batch]

    def id_to_bytes(self, token_id: int) -> bytes:
        return self._join(_unpacked(self._checked([token_id])))

    def decode_bytes(self, ids: Iterable[int]) -> bytes:
        packed = self._checked(ids)
        if (copy := self._copy) is None:
            vars(self)["_joined"] = self._joined + len(packed) // 4
            if self._joined <= _MOST_JOINED and not is_numba_loaded():
                return self._join(_unpacked(packed))
            copy = vars(self)["_copy"] = _bound_kernel(self.vocabulary)
        out = bytearray(2 * len(packed) + 8)
        if (length := copy(packed, out)) == _BAD_ID:
            self._refuse(_unpacked(packed))
        if length + 8 > len(out):
            copy(packed, out := bytearray(length + 8))
        return bytes(memoryview(out)[:length])

    def _join(self, ids: list[int]) -> bytes:
        try:
            return b"".join(map(self.vocabulary.__getitem__, ids))
        except IndexError:
            self._refuse(ids)

    def _checked(self, ids: Iterable[int]) -> bytes:
        """The ids as little-endian 32-bit numbers."""
        if isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu" and len(ids) > _FEW_IDS:
            if ids.min() < 0 or ids.max() >= len(self.vocabulary):
                self._refuse([ids.min(), ids.max()])
            return ids.astype("<u4", copy=False).tobytes()
        numbers = ids if type(ids) is list else _listed(ids)
        try:
            return struct.pack(f"<{len(numbers)}I", *numbers)
        except (struct.error, TypeError):
            self._refuse(numbers)

    def _refuse(self, ids: Iterable[int]) -> NoReturn:
        size = len(self.vocabulary)
        try:
            wrong = next(number for number in map(index, ids) if not 0 <= number < size)
        except TypeError as error:
            raise InputError(f"ids must be a sequence of whole numbers: {error}") from None
        raise InputError(f"id {wrong} is out of range: ids run from 0 to {size - 1}") from None


class Numerals(Decoder):
    """Writes each id in decimal, after a space."""

    def __init__(self, size: int) -> None:
        self.vocabulary = tuple(b" %d" % number for number in range(size))


def _listed(ids: Iterable[int]) -> list[int]:
    try:
        return list(ids.tolist() if hasattr(ids, "tolist") else ids)
    except TypeError as error:
        raise InputError(f"ids must be a sequence of whole numbers: {error}") from None


def _unpacked(ids: bytes) -> list[int]:
    return np.frombuffer(ids, "<u4").tolist()


def _bound_kernel(vocabulary: Sequence[bytes]) -> Callable[[bytes, bytearray], int]:
    text, starts = pack([*vocabulary, PADDING])
    return _copy_tokens.bound((text, starts[:-1]), (b"", bytearray()))


@kernel(allocates=False)
def _copy_tokens(text: np.ndarray, starts: np.ndarray, ids: bytes, out: bytearray) -> int:
    """Write the tokens of little-endian 32-bit `ids` while `out` has room. Returns their length, or `_BAD_ID`."""
    length = 0
    for place in range(0, len(ids), 4):
        number = unsigned(0)
        for offset in range(4):
            number |= unsigned(ids[unsigned(place + offset)]) << unsigned(8 * offset)
        if number >= unsigned(len(starts) - 1):
            return _BAD_ID
        at, stop = starts[number], starts[number + unsigned(1)]
        shift = length - at
        length = stop + shift
        if length + 8 <= len(out):
            copy_words(text, at, stop, out, shift)
    return length
