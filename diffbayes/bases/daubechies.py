"""The Daubechies wavelets of [0, 1] that are supported inside [A, B].

They are the basis of the prior in section 2.3.2 of Nickl and Söhl (2017).
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.linalg import convolution_matrix

from diffbayes.errors import InputError

_HIGHEST_ORDER = 30
_HIGHEST_LEVEL = 20
# ψ is tabulated at multiples of 2^-depth. Each further halving multiplies the rounding error of
# the d-th derivative by 2^d, so the depth is at most _ROUNDING_BITS / d.
_TABLE_DEPTH = 14
_ROUNDING_BITS = 39


@dataclass(frozen=True)
class DaubechiesBasis:
    """The orthonormal ψ_lk(t) = 2^(l/2) ψ(2^l t - k) whose support lies inside `interior`.

    Attributes:
        order: The number of vanishing moments. ψ is supported on [0, 2 order - 1].
        interior: (A, B), with 0 < A < B < 1.
        top_level: The finest level l.
    """

    order: int
    interior: tuple[float, float]
    top_level: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "interior", _checked_interior(self.interior))
        first = first_level(self.order, self.interior)
        if not isinstance(self.top_level, Integral) or self.top_level > _HIGHEST_LEVEL:
            raise InputError(
                f"The top level must be a whole number up to {_HIGHEST_LEVEL}, "
                f"not {self.top_level!r}."
            )
        if self.top_level < first:
            raise InputError(
                f"No db{self.order} wavelet of level {self.top_level} or below fits inside "
                f"[{self.interior[0]:g}, {self.interior[1]:g}], so the index set is empty. "
                f"Use levels up to {first} at least, or widen the interior."
            )

    @property
    def levels(self) -> np.ndarray:
        """The level l of each function, coarse first."""
        return np.concatenate([np.full(len(ks), level) for level, ks in self._index_set()])

    @property
    def shifts(self) -> np.ndarray:
        """The shift k of each function, increasing within a level."""
        return np.concatenate([np.array(ks) for _, ks in self._index_set()])

    @property
    def size(self) -> int:
        return sum(len(ks) for _, ks in self._index_set())

    def __call__(self, t: ArrayLike, derivative: int = 0) -> np.ndarray:
        """A derivative of every function at the points `t`, shape (len(t), size)."""
        smoothness = holder_exponent(self.order)
        if not isinstance(derivative, Integral) or not 0 <= derivative < smoothness:
            raise InputError(
                f"db{self.order} has continuous derivatives of order 0 to {int(smoothness)}, "
                f"not {derivative!r}. Use a higher order for more."
            )
        points = np.asarray(t, dtype=np.float64).ravel()
        wavelet = _wavelet(self.order, derivative)
        values = np.zeros((len(points), self.size))
        values[np.isnan(points)] = np.nan
        column = 0
        for level, ks in self._index_set():
            scaled = np.clip(np.nan_to_num(points), 0, 1) * 2**level
            overlapping = np.floor(scaled).astype(int)[:, None] - np.arange(2 * self.order - 1)
            rows, slots = np.nonzero((overlapping >= ks.start) & (overlapping < ks.stop))
            k = overlapping[rows, slots]
            height = 2 ** (level * (derivative + 0.5))
            values[rows, column + k - ks.start] = height * wavelet(scaled[rows] - k)
            column += len(ks)
        return values

    def _index_set(self) -> list[tuple[int, range]]:
        levels = range(first_level(self.order, self.interior), self.top_level + 1)
        return [(level, _shifts_inside(self.order, self.interior, level)) for level in levels]


def order_for(s: float) -> int:
    """The lowest order whose wavelet has more than s + 1 derivatives, as H = log μ needs."""
    _check_smoothness(s)
    for order in range(2, _HIGHEST_ORDER + 1):
        if holder_exponent(order) > s + 1:
            return order
    raise InputError(
        f"No Daubechies wavelet up to db{_HIGHEST_ORDER} is smooth enough for s = {s:g}. "
        f"Use s below {holder_exponent(_HIGHEST_ORDER) - 1:.1f}."
    )


def first_level(order: int, interior: tuple[float, float]) -> int:
    """The coarsest level with a wavelet supported inside `interior`."""
    _check_order(order)
    interior = _checked_interior(interior)
    for level in range(_HIGHEST_LEVEL + 1):
        if _shifts_inside(order, interior, level):
            return level
    raise InputError(
        f"No db{order} wavelet up to level {_HIGHEST_LEVEL} fits inside {interior}, so the index "
        "set is empty. Widen the interior."
    )


def truncation_levels(
    n: int, s: float, order: int, interior: tuple[float, float]
) -> tuple[int, int]:
    """The top levels for log σ⁻² and for H, given n observations.

    Proposition 6 asks only that 2^(-L(s+1)) be at most a constant times
    ε = n^(-(s+1)/(2s+3)) (log n)^((s-1)/(2s+3)), for the smaller of the two. Both are therefore
    L = l₀ + ⌈log₂(1/ε) / (s+1)⌉, with l₀ the first level that is not empty.
    """
    _check_smoothness(s)
    if not isinstance(n, Real) or not 2 <= n < math.inf:
        raise InputError(f"The truncation level needs n of 2 or more observations, not {n!r}.")
    rate = n ** (-(s + 1) / (2 * s + 3)) * math.log(n) ** ((s - 1) / (2 * s + 3))
    level = first_level(order, interior) + math.ceil(-math.log2(rate) / (s + 1))
    return level, level


@cache
def holder_exponent(order: int) -> float:
    """How many derivatives the wavelet has: 0.55 for db2, 3.07 for db9.

    It is set by the joint spectral radius of the two refinement matrices, once the factor
    (1 + z)^order is divided out. The radius is estimated from products of up to four.
    """
    _check_order(order)
    binomial = np.array([math.comb(order, k) for k in range(order + 1)]) / 2**order
    rough = np.linalg.lstsq(convolution_matrix(binomial, order), _mask(order))[0]
    halves = [_refinement_matrix(rough, digit) for digit in (0, 1)]
    radius = max(
        np.abs(np.linalg.eigvals(reduce(np.matmul, word))).max() ** (1 / length)
        for length in range(1, 5)
        for word in itertools.product(halves, repeat=length)
    )
    return order - math.log2(radius)


def _mask(order: int) -> np.ndarray:
    """The c_k of φ(t) = Σ c_k φ(2t - k)."""
    import pywt

    return math.sqrt(2) * np.array(pywt.Wavelet(f"db{order}").rec_lo)


def _refinement_matrix(mask: np.ndarray, digit: int) -> np.ndarray:
    """Maps (φ(t + j))_j to (φ((t + digit)/2 + i))_i, for t in [0, 1]."""
    size = len(mask) - 1
    return convolution_matrix(mask, size)[digit::2][:size]


@lru_cache(maxsize=8)
def _wavelet(order: int, derivative: int) -> CubicSpline:
    """A derivative of ψ, through its exact values at dyadic points."""
    mask = _mask(order)
    support = len(mask) - 1
    gain = 2.0**derivative
    # At the integers the refinement equation is an eigenproblem. Its solution is scaled so that
    # the translates of φ reproduce polynomials.
    values = np.linalg.svd(gain * _refinement_matrix(mask, 0) - np.eye(support))[2][-1]
    moment = (order - 0.5 - np.arange(support)) ** derivative @ values
    values = np.append(values * math.factorial(derivative) / moment, 0.0)
    depth = min(_TABLE_DEPTH, _ROUNDING_BITS // max(derivative, 1))
    wavelet_mask = mask[::-1] * (-1.0) ** np.arange(len(mask))
    for level in range(depth):
        finer = np.zeros(2 * len(values) - 1)
        for k, coefficient in enumerate(mask if level < depth - 1 else wavelet_mask):
            finer[k * 2**level : k * 2**level + len(values)] += gain * coefficient * values
        values = finer
    return CubicSpline(np.arange(len(values)) / 2**depth, values)


def _shifts_inside(order: int, interior: tuple[float, float], level: int) -> range:
    low, high = interior
    return range(math.ceil(low * 2**level), math.floor(high * 2**level) - (2 * order - 1) + 1)


def _check_order(order: int) -> None:
    if not isinstance(order, Integral) or not 2 <= order <= _HIGHEST_ORDER:
        raise InputError(
            f"The Daubechies order must be a whole number from 2 to {_HIGHEST_ORDER}, "
            f"not {order!r}."
        )


def _check_smoothness(s: float) -> None:
    if not isinstance(s, Real) or not 2 <= s < math.inf:
        raise InputError(f"The paper's prior needs a smoothness s of 2 or more, not {s!r}.")


def _checked_interior(interior: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in interior)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < low < high < 1:
        raise InputError(
            f"The interior must be (A, B) with 0 < A < B < 1, as shares of the domain, "
            f"not {interior!r}."
        )
    return low, high
