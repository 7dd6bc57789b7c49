"""Colours, bands and axis labels that all figures share."""

import textwrap
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from diffbayes.plots.wording import printable
from diffbayes.results.posterior import Posterior

# Okabe and Ito's, which stay apart in colour-blind vision.
BLUE, ORANGE = "#0072B2", "#D55E00"
GREY, PALE_GREY = "#555555", "#DDDDDD"

_LINE = 40
_LONGEST_NAME_IN_UNITS = 12


def band(
    ax: Axes, x: Any, low: Any, high: Any, color: Any, alpha: float = 0.25, **style: Any
) -> None:
    ax.fill_between(x, low, high, color=color, alpha=alpha, linewidth=0, **style)


def label_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Labels that are read neither as mathtext nor as TeX, since they hold the user's names."""
    for setter, text in ((ax.set_xlabel, x), (ax.set_ylabel, y)):
        lines = "\n".join(textwrap.fill(printable(line), _LINE) for line in text.split("\n"))
        setter(lines, parse_math=False, usetex=False, fontfamily=_families(lines))
    if title:
        ax.set_title(title, loc="left", fontsize="medium", usetex=False)
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, **style: Any) -> None:
    made = ax.legend(**({"frameon": False, "fontsize": "small", "handlelength": 1.3} | style))
    for text in made.get_texts():
        text.set_usetex(False)


def legend_above(ax: Axes) -> None:
    """In one row over the axes, where it hides nothing; inside them if a title is there."""
    if any(ax.get_title(side) for side in ("left", "center", "right")):
        legend(ax)
    else:
        legend(
            ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, columnspacing=1
        )


def warn(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", color=ORANGE, fontsize="medium", usetex=False)


def logarithmic(ax: Axes, low: float, high: float) -> None:
    """A logarithmic y axis with plain numbers, and enough of them over a short range."""
    ax.set_yscale("log")
    ax.set_ylim(low, high)
    if high < 300 * low:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.yaxis.set_minor_formatter(NullFormatter())


def scale_positive(ax: Axes, values: np.ndarray) -> None:
    """From zero, or logarithmic if the values span more than a decade or so."""
    shown = values[np.isfinite(values) & (values > 0)]
    if shown.size and shown.max() > 15 * shown.min():
        logarithmic(ax, shown.min() / 1.5, shown.max() * 1.5)
    elif shown.size:
        ax.set_ylim(0, 1.2 * shown.max())


def state_label(posterior: Posterior) -> str:
    return f"x = {posterior.name}" if _is_long(posterior.name) else posterior.name


def time_label(posterior: Posterior, what: str) -> str:
    return f"{what} ({printable(posterior.time_unit or 'time units')})"


def quantity_label(posterior: Posterior, draws: xr.DataArray) -> str:
    """What the draws are, over their units."""
    what, units = draws.attrs.get("long_name", draws.name or ""), draws.attrs.get("units", "1")
    if _is_long(posterior.name):
        units = units.replace(posterior._x_unit, "[x]")
    if units.endswith("/time"):
        units += " unit"
    return what if units == "1" else f"{what}\n({printable(units)})"


def _is_long(name: str) -> bool:
    return len(name) > _LONGEST_NAME_IN_UNITS


def _families(text: str) -> list[str]:
    """The style's fonts, and then installed ones for the letters that those lack."""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    lacking = [c for c in dict.fromkeys(text) if c != "\n" and not usual.get_char_index(ord(c))]
    return [*rcParams["font.family"], *dict.fromkeys(filter(None, map(_family_with, lacking)))]


@lru_cache(maxsize=1024)
def _family_with(letter: str) -> str | None:
    for font in font_manager.fontManager.ttflist:
        # Matplotlib's font of last resort has a placeholder for every letter.
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name:
            try:
                if font_manager.get_font(font.fname).get_char_index(ord(letter)):
                    return font.name
            except (OSError, RuntimeError):  # removed since it was listed, or a bitmap font
                continue
    return None
