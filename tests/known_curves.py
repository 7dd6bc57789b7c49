"""A small `Curves` made from plain functions, for the tests of derived quantities."""

import numpy as np
from scipy.special import logsumexp

from diffbayes.curves.base import Curves


class KnownCurves(Curves):
    """Free energy and σ² are functions of x that return (len(x),) or (draws, len(x))."""

    name = "q"
    time_unit = "ps"

    def __init__(
        self,
        energy,
        sigma2=lambda x: 2.0,
        domain=(-1.0, 1.0),
        *,
        periodic=False,
        batch_shape=(),
        resolution=128,
        visited=None,
        grading=0.3,
    ):
        self.energy, self.variance, self.grading = energy, sigma2, grading
        self.domain, self.periodic, self.visited = domain, periodic, visited or domain
        self.batch_shape, self.resolution = batch_shape, resolution
        edges = np.linspace(*domain, 513)
        points, weights = np.polynomial.legendre.leggauss(6)
        half = (edges[1] - edges[0]) / 2
        x = (edges[:-1, None] + half * (points + 1)).ravel()
        self.log_total = logsumexp(
            -self._each(energy, x), b=half * np.tile(weights, 512), axis=1, keepdims=True
        )

    def _each(self, function, x):
        assert x.ndim == 1
        assert np.all((x >= self.domain[0]) & (x <= self.domain[1]))
        return np.broadcast_to(function(x), (self._draws, len(x)))

    def _log_sigma2(self, x):
        return np.log(self._each(self.variance, x))

    def _log_density(self, x):
        return -self._each(self.energy, x) - self.log_total

    def _drift(self, x):
        step = 1e-20 * (self.domain[1] - self.domain[0])
        variance_slope = self._each(lambda y: np.imag(self.variance(y + 1j * step)) / step, x)
        energy_slope = self._each(lambda y: np.imag(self.energy(y + 1j * step)) / step, x)
        return (variance_slope - self._each(self.variance, x) * energy_slope) / 2

    def _nodes(self, cells):
        even = np.linspace(0, 1, cells + 1)
        graded = even + self.grading * np.sin(2 * np.pi * even) / (2 * np.pi)
        return np.interp(graded, [0, 1], self.domain)


def random_waves(rng, draws, amplitude, harmonics=4):
    """Random functions of period 1, one for each draw, that return (draws, len(x))."""
    k = np.arange(1, harmonics + 1)
    height = amplitude * rng.normal(size=(draws, harmonics)) / k
    phase = rng.uniform(0, 2 * np.pi, size=(draws, harmonics))
    cosine, sine = height * np.cos(phase), height * np.sin(phase)

    def waves(x):
        angle = 2 * np.pi * k[:, None] * x
        return cosine @ np.cos(angle) + sine @ np.sin(angle)

    return waves


def one_draw(curves, draw):
    """One draw of `curves`, counted through the chains, as a single diffusion."""

    def pick(function):
        return lambda x: curves._each(function, x)[draw]

    return KnownCurves(
        pick(curves.energy), pick(curves.variance), curves.domain, periodic=curves.periodic
    )
