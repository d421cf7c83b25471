"""Figures that need no display, and labels that stay text and have a glyph for every character."""

import io
import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from tokenizer_models.display import escaped, printable
from tokenizer_models.errors import InputError

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"
_PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", GREY)  # Okabe and Ito's
_MARKERS = "os^DvP*X<>ph"
_FIRST_FONT = "DejaVu Sans"  # comes with matplotlib
_NOT_TEXT_FONTS = ("cm", "STIXNonUni", "STIXSize", "Last Resort", "LastResort", ".LastResort")


class Picture(Figure):
    """A figure that pyplot does not know of, so that a notebook shows it once, as the value of a cell."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def axes(ax: Axes | None, width: float = 7.5, height: float = 4.2) -> tuple[Any, Axes]:
    """The figure and axes to draw on: the caller's, or new ones of this size in inches."""
    if ax is None:
        ax = Picture(figsize=(width, height), layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax.figure.figure, ax  # the second step leads from a subfigure to the whole


def color(number: int) -> str:
    return _PALETTE[number % len(_PALETTE)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def write(label: Text, text: str) -> None:
    """Put a user's text in a label: no mathtext, and an escape for each character that no font has."""
    shown = drawable(text)
    fonts = dict.fromkeys([_FIRST_FONT, *map(_font_with, shown)])
    label.set(text=shown, fontfamily=list(fonts), parse_math=False, usetex=False)


def drawable(text: str) -> str:
    return "".join(c if _font_with(c) else escaped(c) for c in printable(text))


def legend(ax: Axes, entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    handles, texts = zip(*entries, strict=True)
    box = ax.legend(handles, ["-"] * len(texts), fontsize=9, **options)
    for label, text in zip(box.get_texts(), texts, strict=True):
        write(label, text)


def percent_axis(ax: Axes, percents: Iterable[float]) -> None:
    """A y axis in percent that has a zero, and is logarithmic down to the smallest value that is not."""
    sizes = [abs(percent) for percent in percents if 1e-7 < abs(percent) < math.inf]
    smallest = 10.0 ** math.floor(math.log10(min(sizes, default=0.01)))
    ax.set_yscale("symlog", linthresh=smallest, linscale=0.7)
    ax.yaxis.set_major_formatter(ticker.FuncFormatter(lambda y, _: f"{y:.7f}".rstrip("0").rstrip(".") + "%"))
    ax.grid(alpha=0.25)


def log_x_axis(ax: Axes, form: str = "{x:g}") -> None:
    """A logarithmic x axis with plain numbers at 1, 2 and 5 times the powers of ten."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 3000 * low else (1,)))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter(form))
    ax.xaxis.set_minor_formatter(ticker.StrMethodFormatter(form if high < 6 * low else ""))


def box(face: str, edge: str = "none") -> Mapping[str, Any]:
    return {"boxstyle": "round,pad=0.25", "facecolor": face, "edgecolor": edge}


@cache
def _font_with(character: str) -> str | None:
    families = [_FIRST_FONT] if character.isascii() else _families()
    return next((name for name in families if ord(character) in _characters(name)), None)


def _families() -> list[str]:
    """The installed text fonts that have a regular face, since matplotlib warns of any other."""
    regular = {f.name for f in font_manager.fontManager.ttflist if (f.style, f.weight) == ("normal", 400)}
    return [_FIRST_FONT, *sorted(name for name in regular if not name.startswith(_NOT_TEXT_FONTS))]


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        font = FT2Font(font_manager.findfont(font_manager.FontProperties(family=[family])))
    except (OSError, RuntimeError):  # such as a bitmap font of coloured emoji
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
