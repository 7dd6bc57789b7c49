"""Choosing the discretisation: which stretch is meshed, how finely, and which steps use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diffbayes.bases.grading import Grading
from diffbayes.bases.splines import DEGREE
from diffbayes.data.transitions import Pairs

Scale = Callable[[np.ndarray], np.ndarray]

MOST_ELEMENTS = 384
MOST_REACH = 130.0


def constant(value: float) -> Scale:
    return lambda x: np.full(np.shape(x), value)


def round_size(size: float, least: int) -> int:
    """The next of 4, 6, 8, 12, 16, ...: few shapes occur, so compiled code is reused."""
    size = max(size, least)
    power = 2 ** int(np.floor(np.log2(size)))
    return next(option for option in (power, 3 * power // 2, 2 * power) if option >= size)


@dataclass(frozen=True)
class Resolution:
    """How finely the likelihood is discretised.

    Attributes:
        fineness: A factor on the number of elements, nodes and exact terms.
        reach: The mesh serves steps of which at most this many span the data. Shorter steps
            use the short-time expansion.
        correction: Whether that expansion has its third-order terms.
        pilot: Knots, and the log sd of a unit step there, by a first fit. It grades the mesh in
            place of the raw increments.
    """

    fineness: float = 1.0
    reach: float = 40.0
    correction: bool = True
    pilot: Sequence[Sequence[float]] | None = None

    def refined(self, factor: float = 1.5) -> "Resolution":
        return replace(self, fineness=factor * self.fineness)

    def reference(self) -> "Resolution":
        """What this resolution is judged against.

        It is finer throughout, and its mesh takes over from the expansion where it can. Where it
        cannot, the expansion's last term stands for its error.
        """
        return replace(self.refined(), reach=min(2 * self.reach, MOST_REACH), correction=False)


@dataclass(frozen=True, eq=False)
class Stretch:
    """The part of the domain that one generator covers, with its length scales.

    Attributes:
        periodic: Whether it is the whole circle. An arc may pass the ends of [0, 1].
        step: The sd of a unit step, by position.
        detail: The finest length on which the curves vary, by position.
    """

    low: float
    high: float
    periodic: bool
    on_circle: bool
    step: Scale
    detail: Scale

    @staticmethod
    def around(
        span: tuple[float, float], periodic: bool, step: Scale, detail: Scale, margin: float
    ) -> "Stretch":
        """The span, and `margin` steps either side: the rest is not felt in one step."""
        below, above = margin * step(np.array(span))
        low, high = span[0] - below, span[1] + above
        if not periodic:
            return Stretch(max(low, 0.0), min(high, 1.0), False, False, step, detail)
        if high - low >= 1:
            return Stretch(0.0, 1.0, True, True, step, detail)
        return Stretch(low, high, False, True, step, detail)

    @cached_property
    def in_steps(self) -> Grading:
        return Grading(self.step, self.low, self.high)

    def mesh(self, duration: Scale) -> Grading:
        """Graded to resolve both the curves, and a step of this duration."""
        return self._blend(lambda x: np.sqrt(duration(x)), 5.0)

    def table(self) -> Grading:
        """Graded to resolve the curves. It leans towards small steps, where σ varies fastest."""
        return self._blend(constant(self.in_steps.length / 32), 1.0)

    def place(self, x: np.ndarray) -> np.ndarray:
        """Internal coordinates as points of this stretch."""
        if self.on_circle:
            return self.low + (x - self.low) % 1.0
        return np.clip(x, self.low, self.high)

    def place_pairs(self, pairs: Pairs) -> Pairs:
        return pairs._replace(start=self.place(pairs.start), end=self.place(pairs.end))

    def breaks(self, grading: Grading, elements: int) -> np.ndarray:
        return grading.nodes(elements if self.periodic else elements - DEGREE)

    def grid(self, grading: Grading, nodes: int) -> np.ndarray:
        return grading.nodes(nodes)[:-1] if self.periodic else grading.nodes(nodes - 1)

    def _blend(self, steps: Scale, details: float) -> Grading:
        def scale(x: np.ndarray) -> np.ndarray:
            return 1 / np.hypot(1 / (steps(x) * self.step(x)), 1 / (details * self.detail(x)))

        return Grading(scale, self.low, self.high)


def element_count(mesh: Grading, details: float, count: float, fineness: float) -> int:
    """Enough for a step, and for as many of the curves' `details` as `count` transitions see."""
    for_curves = details * float(np.interp(np.log10(count), [2, 4, 5, 6], [0.7, 0.97, 1.4, 1.95]))
    wanted = fineness * max(1.45 * mesh.length + DEGREE, for_curves, 21)
    # The cost grows as the cube, so there are sizes in between: 40, 80, 160, ...
    return min(round_size(wanted, 24), 5 * 2 ** max(int(np.ceil(np.log2(wanted / 5))), 3))
