"""B-splines, and the orthonormal wavelets that nested spline spaces give."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import BSpline

from diffbayes.bases.stencil import Stencil

DEGREE = 5


def spline_design(
    breaks: np.ndarray, x: np.ndarray, periodic: bool = False, derivative: int = 0
) -> np.ndarray:
    """The B-splines on `breaks` at `x`, with shape (len(x), splines)."""
    knots, x, count = _knots(breaks, x, periodic)
    coefficients = np.eye(count)[np.arange(len(knots) - DEGREE - 1) % count]
    return BSpline.construct_fast(knots, coefficients, DEGREE)(x, nu=derivative)


def spline_stencil(breaks: np.ndarray, x: np.ndarray, periodic: bool = False) -> Stencil:
    """The rows of `spline_design` without their zeros. Points beyond an end are put on it."""
    knots, x, count = _knots(breaks, x, periodic)
    rows = BSpline.design_matrix(np.clip(x, breaks[0], breaks[-1]), knots, DEGREE, extrapolate=True)
    return Stencil(rows.indices.reshape(len(x), -1) % count, rows.data.reshape(len(x), -1))


def _knots(breaks: np.ndarray, x: np.ndarray, periodic: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """The knots, `x` wrapped onto a circle, and the number of distinct splines."""
    cells = len(breaks) - 1
    if not periodic:
        return np.pad(breaks, DEGREE, mode="edge"), x, cells + DEGREE
    period = breaks[-1] - breaks[0]
    turns, index = np.divmod(np.arange(-DEGREE, cells + DEGREE + 1), cells)
    return breaks[index] + turns * period, breaks[0] + (x - breaks[0]) % period, cells


@cache
def _gauss_rule(order: int) -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(order)


def gauss_points(breaks: np.ndarray, order: int = DEGREE + 1) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights of Gauss quadrature on every cell."""
    nodes, weights = _gauss_rule(order)
    half = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


@dataclass(frozen=True)
class SplineWavelets:
    """An orthonormal basis of the splines on `cells` equal cells of [0, 1], coarse first.

    Polynomials come first. Each later level is the orthogonal complement of those below it in
    the splines on twice as many cells (Nickl and Söhl 2017, section 2.3.3).
    """

    cells: int
    periodic: bool = False

    @property
    def ranks(self) -> np.ndarray:
        """Each function's place in the basis, from 1. A level shares its mean place."""
        return _orthonormalise(self)[1]

    @property
    def wavenumbers(self) -> np.ndarray:
        """The rank, or that of a cosine as sharply bent. Wavelets at a wall are far sharper."""
        return _wavenumbers(self)

    @property
    def size(self) -> int:
        return len(self.ranks)

    def __call__(self, t: np.ndarray, derivative: int = 0) -> np.ndarray:
        breaks = np.linspace(0, 1, self.cells + 1)
        return spline_design(breaks, t, self.periodic, derivative) @ _orthonormalise(self)[0]


@cache
def _wavenumbers(basis: SplineWavelets) -> np.ndarray:
    t, weights = gauss_points(np.linspace(0, 1, basis.cells + 1))
    bent = (weights @ basis(t, derivative=2) ** 2) ** 0.25 / np.pi + 1
    return np.where(basis.ranks > DEGREE + 1, np.maximum(bent, basis.ranks), basis.ranks)


@cache
def _orthonormalise(basis: SplineWavelets) -> tuple[np.ndarray, np.ndarray]:
    """B-spline coefficients of the wavelets, and their ranks."""
    finest = np.linspace(0, 1, basis.cells + 1)
    t, weights = gauss_points(finest)
    root = np.sqrt(weights)[:, None]
    degrees = np.arange(1 if basis.periodic else DEGREE + 1)
    legendre = np.polynomial.legendre.legvander(2 * t - 1, degrees[-1])
    found = root * legendre * np.sqrt(2 * degrees + 1)
    ranks = degrees + 1.0
    cells = 4 if basis.periodic else 2
    while cells <= basis.cells:
        splines = root * spline_design(np.linspace(0, 1, cells + 1), t, basis.periodic)
        count = splines.shape[1] - found.shape[1]
        # Any `count` splines complete the space. Those on the new knots give local wavelets.
        if basis.periodic:
            chosen = splines[:, :count] if cells == 4 else splines[:, 1::2]
        else:
            chosen = splines[:, (DEGREE + 1) // 2 :: 2][:, :count]
        detail = chosen - found @ (found.T @ chosen)
        detail -= found @ (found.T @ detail)  # what rounding left
        # Symmetric orthogonalisation is unique, and keeps each function near its own place.
        left, _, right = np.linalg.svd(detail, full_matrices=False)
        found = np.hstack([found, left @ right])
        ranks = np.r_[ranks, np.full(count, len(ranks) + (count + 1) / 2)]
        cells *= 2
    design = root * spline_design(finest, t, basis.periodic)
    return np.linalg.lstsq(design, found, rcond=None)[0], ranks
