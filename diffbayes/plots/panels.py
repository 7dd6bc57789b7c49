"""The axes to draw in, and the figure that is handed back."""

from functools import partial
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diffbayes.errors import InputError

_PANEL_INCHES = (3.7, 3.0)
_LONE_PANEL_INCHES = (4.8, 3.5)


def panels(ax: Any, count: int) -> list[Axes]:
    """`count` axes: new ones for None, the parts of a single Axes, or those given."""
    if ax is None:
        return _new_panels(count)
    given = list(np.ravel(np.array(list(ax.values()) if isinstance(ax, dict) else ax, object)))
    if not all(isinstance(one, Axes) for one in given):
        raise InputError(f"ax is {ax!r}; give Matplotlib axes, or None for a new figure.")
    if len(given) == 1 < count:
        return _split(given[0], count)
    if len(given) != count:
        raise InputError(
            f"This plot has {count} panel{'s' * (count > 1)}, but ax holds {len(given)} axes. "
            "Give one for each panel, a single one to divide, or None."
        )
    return given


def figure_of(ax: Axes) -> Figure:
    """The whole figure, made to show only once when it is the value of a notebook cell."""
    figure = cast(Figure, ax.figure.figure)
    vars(figure).setdefault("_repr_mimebundle_", partial(_withdraw, figure))
    return figure


def _withdraw(figure: Figure, **_: Any) -> dict[str, Any]:
    """IPython calls this as it displays a figure, which pyplot would show again after the cell."""
    if "inline" in matplotlib.get_backend():
        from matplotlib import pyplot

        pyplot.close(figure)
    return {}


def _shape(count: int) -> tuple[int, int]:
    columns = 2 if count == 4 else min(count, 3)
    return -(-count // columns), columns


def _new_panels(count: int) -> list[Axes]:
    # Imported late, so that a report never starts a backend.
    from matplotlib import pyplot

    rows, columns = _shape(count)
    width, height = _PANEL_INCHES if count > 1 else _LONE_PANEL_INCHES
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _split(ax: Axes, count: int) -> list[Axes]:
    """Share out the room of `ax`, which becomes the first panel."""
    figure, (rows, columns) = ax.figure, _shape(count)
    if (room := ax.get_subplotspec()) is None:
        left, bottom, right, top = ax.get_position().extents
        room = figure.add_gridspec(1, 1, left=left, bottom=bottom, right=right, top=top)[0]
    elif isinstance(figure, Figure) and figure.axes == [ax] and not figure.get_layout_engine():
        # Margins meant for one panel are too narrow, and nothing else can be disturbed.
        figure.set_layout_engine("constrained")
    gap = None if figure.get_constrained_layout() else 0.7
    grid = room.subgridspec(rows, columns, wspace=gap, hspace=gap)
    ax.set_subplotspec(grid[0])
    return [ax, *(figure.add_subplot(grid[index]) for index in range(1, count))]
