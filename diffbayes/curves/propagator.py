"""The transition law of one diffusion, at any sampling rate.

Where steps are small, the domain is cut into tiles. Each has its own finite-element generator,
with walls further off than a step reaches, and is built when it is first needed.
"""

import warnings
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, expm, solve

from diffbayes.bases.lagrange import interpolation
from diffbayes.bases.splines import DEGREE, spline_design, spline_stencil
from diffbayes.bases.stencil import Stencil
from diffbayes.curves.landscape import DEEPEST, Landscape
from diffbayes.curves.walls import INSIDE
from diffbayes.errors import InputError

MOST_ELEMENTS = 1500
# Lengths in sds of a step: of the longest stretch that is one tile, and otherwise of each tile.
_ONE_TILE = 120.0
_TILE = 40.0
# A tile also serves starts this far beyond its own, so that a path does not dither between two.
_OVERLAP = 15.0
_CHUNK = 1 << 14
# Two meshes this close leave about a tenth of the difference in the finer one.
_AGREEMENT = 2e-5


class Tile:
    """A generator on one stretch. Points are in the unit coordinate, and within the stretch."""

    def __init__(self, landscape: Landscape, breaks: np.ndarray, duration: float):
        self.landscape, self.breaks, self.duration = landscape, breaks, duration
        self.periodic = landscape.stretch.periodic
        t, weights = landscape.walls.element_points(breaks)
        values, slopes = (spline_design(breaks, t, self.periodic, order) for order in (0, 1))
        log_mu = landscape.log_mu(t)[0]
        self.peak = log_mu.max()
        weights = weights * self._scaled(log_mu)
        flux = weights * np.exp(landscape.log_sigma2(t)[0]) / 2
        self.mass, self.stiffness = (values.T * weights) @ values, (slopes.T * flux) @ slopes

    def density(self, x: np.ndarray, y: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
        end = spline_stencil(self.breaks, y, self.periodic)
        inside = (y >= self.breaks[0]) & (y <= self.breaks[-1])
        return self._form(x, end, None, steps) * self._mu(y) * inside

    def distribution(self, x: np.ndarray, y: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
        """P(end ≤ y). A circle is cut opposite x."""
        nodes, integrals = self.integrals

        def upto(y: np.ndarray) -> np.ndarray:
            end = interpolation(nodes, np.clip(y, nodes[0], nodes[-1]))
            return self._form(x, end, integrals, steps)

        return (upto(y) - upto((x + 0.5) % 1.0)) % 1.0 if self.periodic else upto(y)

    @cached_property
    def kernel(self) -> np.ndarray:
        """E, with p(x, y) = μ(y) φ(x)ᵀ E φ(y)."""
        # Rows are scaled, and no symmetric form is taken, so that far tails keep their accuracy.
        rows = np.diag(self.mass)[:, None]
        inverse = solve(self.mass / rows, np.eye(len(rows)))
        rates = self.duration * inverse @ (self.stiffness / rows)
        halvings = max(int(np.log2(np.abs(rates).sum(axis=1).max() + 1e-300)), 0)
        kernel = expm(-rates / 2.0**halvings)
        for _ in range(halvings):
            # Subnormal numbers are slow, and many squarings would let the mass drift.
            kernel[np.abs(kernel) < 1e-140] = 0.0
            kernel = kernel @ kernel
            kernel /= kernel.sum(axis=1, keepdims=True)
        return kernel @ inverse / rows.T

    @cached_property
    def integrals(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes, and ∫ μ φ up to each, with shape (elements, nodes)."""
        cells = len(self.breaks) - 1
        nodes = np.interp(np.arange(3 * cells + 1) / 3, np.arange(cells + 1), self.breaks)
        nodes = self.landscape.walls.crowd(nodes)
        t, weights = self.landscape.walls.gauss_points(nodes, 4)
        terms = spline_design(self.breaks, t, self.periodic).T * (weights * self._mu(t))
        pieces = terms.reshape(len(terms), -1, 4).sum(axis=2)
        return nodes, np.pad(np.cumsum(pieces, axis=1), [(0, 0), (1, 0)])

    def table(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """p from every x to every y."""
        start, end = (spline_design(self.breaks, z, self.periodic) for z in (x, y))
        return start @ self.kernel @ end.T * self._mu(y)

    @cached_property
    def _modes(self) -> tuple[np.ndarray, np.ndarray]:
        scale = np.diag(self.mass) ** -0.5
        rates, vectors = eigh(*(scale[:, None] * m * scale for m in (self.stiffness, self.mass)))
        return np.maximum(rates, 0), scale[:, None] * vectors

    def _form(
        self, x: np.ndarray, end: Stencil, right: np.ndarray | None, steps: np.ndarray | None
    ) -> np.ndarray:
        """φ(x)ᵀ E `right`, interpolated by `end`. Differing `steps` share one set of modes."""
        start = spline_stencil(self.breaks, x, self.periodic)
        if steps is None:
            matrix = self.kernel if right is None else self.kernel @ right
            block = matrix[start.index[:, :, None], end.index[:, None, :]]
            return np.einsum("pi,pij,pj->p", start.weights, block, end.weights)
        rates, vectors = self._modes
        ends = vectors if right is None else right.T @ vectors
        terms = (start.matrix(len(vectors)) @ vectors) * (end.matrix(len(ends)) @ ends)
        return (terms * np.exp(-np.minimum(steps[:, None] * rates, 100.0))).sum(axis=1)

    def _mu(self, t: np.ndarray) -> np.ndarray:
        return self._scaled(self.landscape.log_mu(t)[0])

    def _scaled(self, log_mu: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(log_mu - self.peak, -DEEPEST, 100.0))


class Propagator:
    """Steps of `duration`, or up to `longest`, in the unit coordinate.

    Attributes:
        refine: Whether each mesh is refined until densities are right to about 1e-6.
    """

    def __init__(
        self, landscape: Landscape, duration: float, refine: bool, longest: float | None = None
    ):
        self.landscape, self.duration, self.refine = landscape, duration, refine
        self.longest = longest or duration
        self.length = landscape.stretch.in_steps.length
        steps = self.length / np.sqrt(self.longest)
        self.count = 1 if steps <= _ONE_TILE else int(np.ceil(steps / _TILE))
        self.overlap = min(_OVERLAP * np.sqrt(self.longest), self.length / 16)
        self._tiles: dict[int, Tile] = {}

    def density(self, x: np.ndarray, y: np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
        return np.maximum(self._by_tile(Tile.density, x, y, steps), 0)

    def distribution(
        self, x: np.ndarray, y: np.ndarray, steps: np.ndarray | None = None
    ) -> np.ndarray:
        return np.clip(self._by_tile(Tile.distribution, x, y, steps), 0, 1)

    def tile_of(self, x: np.ndarray) -> np.ndarray:
        if self.count == 1:
            return np.zeros(np.shape(x), dtype=int)
        index = (self.landscape.position(x) / self.length * self.count).astype(int)
        return np.clip(index, 0, self.count - 1)

    def core(self, index: int) -> tuple[float, float]:
        """The starting points that a tile serves."""
        ends = np.array([index, index + 1]) / self.count * self.length
        if self.count > 1:
            ends += np.array([-1, 1]) * self.overlap
        low, high = self.landscape.point(ends)
        return float(low), float(high)

    def tile(self, index: int) -> Tile:
        if index not in self._tiles:
            self._tiles[index] = self._build(*self.core(index))
        return self._tiles[index]

    def _by_tile(
        self,
        method: Callable[..., np.ndarray],
        x: np.ndarray,
        y: np.ndarray,
        steps: np.ndarray | None,
    ) -> np.ndarray:
        stretch = self.landscape.stretch
        x = stretch.place(x)
        if stretch.on_circle:
            y = y % 1.0 if stretch.periodic and self.count == 1 else y - np.round(y - x)
        result, tiles = np.empty(len(x)), self.tile_of(x)
        for index in np.unique(tiles):
            members = np.flatnonzero(tiles == index)
            for part in np.array_split(members, -(-len(members) // _CHUNK)):
                own_steps = None if steps is None else steps[part]
                result[part] = method(self.tile(index), x[part], y[part], own_steps)
        return result

    def _build(self, low: float, high: float) -> Tile:
        landscape = self.landscape
        if self.count > 1:
            landscape = landscape.around(low, high, self.longest)
        mesh = landscape.mesh(self.duration)
        cells = max(int((2.0 if self.refine else 1.4) * mesh.length), 16)
        y = mesh.midpoints(251)[0]
        too_deep = self.refine and np.ptp(landscape.log_mu(y)) > DEEPEST
        if too_deep or 1.5 * cells + DEGREE > MOST_ELEMENTS:
            raise InputError(
                f"Within a step of {self.duration:g}, these curves vary too much for "
                f"{MOST_ELEMENTS} finite elements. Narrow the domain to where the density "
                "matters, start nearer to there, or take a shorter step."
            )
        tile = Tile(landscape, mesh.nodes(cells), self.duration)
        x = np.r_[low, y[(y > low) & (y < high)][::2], high]
        # On a singular wall itself the curves are not known, so no mesh converges there.
        clear = min(1000 * INSIDE, 1e-3 * (high - low))
        x = x if landscape.frame.periodic else np.clip(x, clear, 1 - clear)
        while self.refine:
            cells = int(1.5 * cells)
            coarse, tile = tile.table(x, y), Tile(landscape, mesh.nodes(cells), self.duration)
            fine = tile.table(x, y)
            peak = fine.max(axis=1, keepdims=True)
            difference = (np.abs(coarse - fine) / np.maximum(fine, 1e-3 * peak)).max()
            if difference < _AGREEMENT:
                break
            if 1.5 * cells + DEGREE > MOST_ELEMENTS:
                warnings.warn(
                    f"Transition densities are accurate only to about {difference:.0e} on the "
                    "finest mesh. The curves have a kink, a jump or a very steep end.",
                    RuntimeWarning,
                    stacklevel=2,
                )
                break
        return tile
