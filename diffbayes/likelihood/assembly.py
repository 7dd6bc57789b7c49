"""From transitions and a resolution to the arrays that the likelihood reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from diffbayes.bases.grading import Grading
from diffbayes.bases.lagrange import interpolation
from diffbayes.bases.splines import gauss_points, spline_design
from diffbayes.data.profile import Profile, duration_profile
from diffbayes.data.transitions import Pairs, Transitions
from diffbayes.generator.filtering import Segments, States
from diffbayes.generator.short_time import build_short_steps
from diffbayes.generator.spectral import build_elements
from diffbayes.likelihood import terms as t
from diffbayes.likelihood.compression import Summary, compress, uncompressed
from diffbayes.likelihood.layout import (
    MOST_REACH,
    Resolution,
    Scale,
    Stretch,
    constant,
    element_count,
    round_size,
)
from diffbayes.likelihood.segments import cut_segments
from diffbayes.runtime import on_accelerator

# The transitions in a group of a chain. Their arrays fit in a CPU's cache.
_LINKS = 128


@dataclass(frozen=True, eq=False)
class Window:
    """The runs under one bias, with the sd of a unit step and the rounding, by position.

    Attributes:
        noisy: Whether the observations have measurement error.
    """

    data: Transitions
    step: Scale
    rounding: Scale | None = None
    noisy: bool = False

    def floor(self, x: np.ndarray) -> np.ndarray:
        """The density of an unexplained move: uniform over the data, with lengths in steps."""
        return 1 / (self._span_in_steps * self.step(x))

    def graded(self, pilot: Sequence[Sequence[float]] | None) -> Scale:
        """The sd of a unit step by a pilot fit, as far as the increments bear it out."""
        if pilot is None:
            return self.step
        fitted = Profile(np.array(pilot[0]), np.array(pilot[1]), self.data.frame.periodic)

        def step(x: np.ndarray) -> np.ndarray:
            raw, rounding = self.step(x), 0.0 if self.rounding is None else self.rounding(x)
            own = np.hypot(fitted(x), rounding * np.sqrt(self.frequency / 6))
            own = np.clip(own, raw / 30, 1.3 * raw)
            # A filter knows the state only to the geometric mean of a step and the noise.
            return np.maximum(own, np.sqrt(own * raw / np.sqrt(2))) if self.noisy else own

        return step

    @cached_property
    def duration(self) -> Scale:
        return duration_profile(self.data)

    @cached_property
    def frequency(self) -> float:
        """Rounding adds a variance to each transition, and so this times it to σ²."""
        return float(np.mean(1 / np.maximum(self.data.sample.steps, 0.25)))

    @cached_property
    def _span_in_steps(self) -> float:
        x = np.linspace(*self.data.span, 257)
        return max(float(np.trapezoid(1 / self.step(x), x)), 1.0)


@dataclass(frozen=True, eq=False)
class Experiment:
    """What was observed, and how the curves will be given.

    Attributes:
        features: From internal coordinates to the rows that the curves are computed from.
        detail: The finest length on which the curves vary, by position.
        stationary: Whether runs start in μ. Otherwise their starts are conditioned on.
        weight: A factor on the log-likelihood.
    """

    windows: Sequence[Window]
    features: Callable[[np.ndarray], np.ndarray]
    detail: Scale
    stationary: bool = True
    weight: float = 1.0

    @property
    def noisy(self) -> bool:
        return self.windows[0].noisy


class Discretisation:
    """The meshes of all windows at one resolution. They share their sizes."""

    def __init__(self, experiment: Experiment, resolution: Resolution):
        self.experiment, self.resolution = experiment, resolution
        self.parts = [Part(experiment, window, resolution) for window in experiment.windows]
        self.elements = max(part.elements for part in self.parts)

    @property
    def has_short_steps(self) -> bool:
        return any(part.window.data.sample.steps.min() < part.shortest for part in self.parts)

    @property
    def reach_needed(self) -> float:
        """How many typical steps span the data."""
        return max(part.stretch.in_steps.length for part in self.parts)

    @property
    def uses_mesh(self) -> bool:
        return any(part.window.data.sample.steps.max() >= part.shortest for part in self.parts)

    @property
    def cost(self) -> float:
        """Roughly the multiplications in one value of the log-likelihood."""
        if not self.uses_mesh:
            return 1e6 * self.resolution.fineness**3 * len(self.parts)
        each = 8.0 * self.elements**3 * len(self.parts)
        for part in self.parts:
            data = part.window.data
            if self.experiment.noisy:
                each += 3.0 * data.count * self.elements**2
            else:
                each += 2.0 * data.uneven_count * self.elements**2
        return each

    def terms(self, compressed: bool = True) -> t.Terms:
        """Pass over the data. Uncompressed, there is one term for each transition."""
        each = self._filtered() if self.experiment.noisy else self._exact(compressed)
        return each[0] if len(each) == 1 else jax.tree.map(lambda *same: np.stack(same), *each)

    def _exact(self, compressed: bool) -> list[t.Terms]:
        summaries = [part.summarise(2 * self.elements, compressed) for part in self.parts]
        grids = max(len(summary.grid_steps) for summary in summaries)
        pairs = max(summary.pairs.size for summary in summaries)
        short = max(summary.short.size for summary in summaries)
        table = max(part.table_cells for part in self.parts) if short else 0
        starts = max(min(len(part.window.data.starts), 256) for part in self.parts)
        groups = _chain_groups([summary.pairs for summary in summaries])
        result = []
        for part, summary in zip(self.parts, summaries, strict=True):
            terms = t.Terms(np.asarray(self.experiment.weight))
            if grids or pairs:
                longest = np.r_[summary.grid_steps, summary.pairs.steps, 1.0].max()
                terms = terms._replace(mesh=part.mesh_term(self.elements, longest))
            if grids:
                count = grids if grids < 3 else round_size(grids, 4)
                terms = terms._replace(grid=part.grid_term(self.elements, summary, count))
            if groups:
                padded = part.pad(summary.pairs.linked(), groups * _LINKS)
                terms = terms._replace(chain=part.chain_term(self.elements, padded))
            elif pairs:
                padded = part.pad(summary.pairs, round_size(pairs, 32))
                terms = terms._replace(pairs=part.pair_term(self.elements, padded))
            if short:
                padded = part.pad(summary.short, round_size(short, 32))
                terms = terms._replace(short=part.short_term(table, padded))
            if self.experiment.stationary:
                terms = terms._replace(starts=part.start_term(starts))
            result.append(terms)
        return result

    def _filtered(self) -> list[t.Terms]:
        grids = [part.mesh.midpoints(3 * self.elements // 2) for part in self.parts]
        memory = max(part.filter_memory for part in self.parts)
        segments = cut_segments(
            [part.window.data for part in self.parts],
            [part.stretch for part in self.parts],
            grids,
            round_size(max(10, 5 * memory) * self.resolution.fineness**1.5, 12),
            self.experiment.stationary,
        )
        return [
            t.Terms(
                np.asarray(self.experiment.weight),
                mesh=part.mesh_term(self.elements, own.steps.max()),
                filtered=part.filter_term(self.elements, *grid, own),
            )
            for part, grid, own in zip(self.parts, grids, segments, strict=True)
        ]


def _chain_groups(windows: list[Pairs]) -> int:
    """How many groups hold each window's pairs as one chain, or 0 where that gains nothing."""
    pairs = max(own.size for own in windows)
    links = max(own.linked().size for own in windows)
    if on_accelerator() or pairs <= 2 * _LINKS or links > 1.5 * pairs:
        return 0
    # Padding is dear here, so the sizes lie closer together than elsewhere.
    unit = max(round_size(links / _LINKS, 1) // 12, 1)
    return unit * -(-links // (unit * _LINKS))


class Part:
    """One window's stretch and mesh, and the terms on them.

    Attributes:
        shortest: Steps shorter than this use the short-time expansion.
    """

    def __init__(self, experiment: Experiment, window: Window, resolution: Resolution):
        self.experiment, self.window, self.resolution = experiment, window, resolution
        data, steps = window.data, window.data.sample.steps
        margin = 2.5 * np.sqrt(resolution.fineness * np.clip(steps.max(), 1, 25))
        self.stretch = replace(
            Stretch.around(data.span, data.frame.periodic, window.step, experiment.detail, margin),
            step=window.graded(resolution.pilot),
        )
        self.shortest, duration = self._meshed_steps()
        self.mesh = self.stretch.mesh(duration)

    def _meshed_steps(self) -> tuple[float, Scale]:
        """The shortest step that the mesh takes, and the duration that grades it, by position."""
        stretch, reach, steps = self.stretch, self.resolution.reach, self.window.data.sample.steps
        if self.experiment.noisy:
            # Noise smooths the state, so even the shortest step is resolved. But it also
            # inflates the observed steps, which understates the mesh needed.
            return 0.0, constant(0.5 if self.resolution.pilot is None else 1.0)
        # The expansion is least sure of steps that a mesh nearly reaches.
        within = min(1.6 * reach, MOST_REACH)
        if np.ptp(steps) > 1e-6 * steps[0]:
            local = self.window.duration
            span = Grading(lambda x: stretch.step(x) * local(x) ** 0.5, stretch.low, stretch.high)
            if span.length < within:
                return 0.0, local
        shortest, typical = (stretch.in_steps.length / reach) ** 2, float(np.median(steps))
        if stretch.in_steps.length < within * np.sqrt(typical):
            shortest = min(shortest, 0.999 * typical)
        return shortest, constant(max(shortest, steps.min()))

    @property
    def elements(self) -> int:
        details = Grading(self.experiment.detail, self.stretch.low, self.stretch.high).length
        count = self.window.data.count * self.experiment.weight
        return element_count(self.mesh, details, count, self.resolution.fineness)

    @property
    def filter_memory(self) -> float:
        """The steps over which the filter forgets: about the noise over the size of one."""
        x = np.quantile(self.window.data.sample.end, np.linspace(0.05, 0.95, 19))
        return float(np.quantile((self.window.step(x) / self.stretch.step(x)) ** 2 / 2, 0.8))

    @property
    def table_cells(self) -> int:
        return round_size(2.5 * self.resolution.fineness * self.stretch.table().length, 32)

    def summarise(self, nodes: int, compressed: bool) -> Summary:
        data, stretch = self.window.data, self.stretch
        if not compressed:
            return uncompressed(data, stretch, self.shortest)
        grid = stretch.grid(self.mesh, nodes)
        return compress(data, stretch, grid, self.shortest, self.resolution.fineness)

    def sites(self, x: np.ndarray) -> t.Sites:
        data, variance = self.window.data, None
        if self.window.rounding is not None:
            variance = self.window.rounding(x) ** 2 / 12
            x = x + np.sqrt(variance) * np.array([[-1.0], [0.0], [1.0]])
            variance = variance * self.window.frequency
        x = x % 1.0 if data.frame.periodic else np.clip(x, 0, 1)
        features = self.experiment.features(x.ravel()).reshape(*x.shape, -1)
        bias = np.zeros(x.size) if data.bias is None else data.bias(x.ravel())
        return t.Sites(features, bias.reshape(x.shape), variance)

    def design(self, elements: int, x: np.ndarray) -> np.ndarray:
        return spline_design(self.stretch.breaks(self.mesh, elements), x, self.stretch.periodic)

    def pad(self, pairs: Pairs, size: int) -> Pairs:
        """Fill up with pairs of no weight."""
        middle = np.full(size - pairs.size, (self.stretch.low + self.stretch.high) / 2)
        step = np.full_like(middle, pairs.steps[0] if pairs.size else 1.0)
        return Pairs.join([pairs, Pairs(middle, middle, step, np.zeros_like(middle))])

    def mesh_term(self, elements: int, longest_step: float) -> t.Mesh:
        x, built = build_elements(self.stretch.breaks(self.mesh, elements), self.stretch.periodic)
        return t.Mesh(self.sites(x), built, np.asarray(longest_step, dtype=float))

    def grid_term(self, elements: int, summary: Summary, count: int) -> t.GridTerm:
        nodes = self.stretch.grid(self.mesh, 2 * elements)
        missing = count - len(summary.grid_steps)
        steps = np.r_[summary.grid_steps, np.full(missing, max(self.shortest, 1.0))]
        weights = np.pad(summary.grid_weights, [(0, missing), (0, 0), (0, 0)])
        tally = t.Tally(weights, self.window.floor(nodes))
        return t.GridTerm(self.sites(nodes), self.design(elements, nodes), steps, tally)

    def pair_term(self, elements: int, pairs: Pairs) -> t.PairTerm:
        start, end = (self.design(elements, x) for x in pairs[:2])
        tally = t.Tally(pairs.weights, self.window.floor(pairs.end))
        return t.PairTerm(self.sites(pairs.end), start, end, pairs.steps, tally)

    def chain_term(self, elements: int, pairs: Pairs) -> t.ChainTerm:
        start, end, steps, weights = (column.reshape(-1, _LINKS) for column in pairs)
        points = self.design(elements, np.column_stack([start[:, 0], end]).ravel())
        tally = t.Tally(weights, self.window.floor(end))
        return t.ChainTerm(
            self.sites(pairs.end), points.reshape(len(end), _LINKS + 1, -1), steps, tally
        )

    def short_term(self, cells: int, pairs: Pairs) -> t.ShortTerm:
        breaks = self.stretch.table().nodes(cells)
        nodes, placed = build_short_steps(
            breaks, self.stretch.periodic, *pairs[:3], correction=self.resolution.correction
        )
        tally = t.Tally(pairs.weights, self.window.floor(pairs.end))
        return t.ShortTerm(self.sites(nodes), placed, tally)

    def filter_term(
        self, elements: int, nodes: np.ndarray, weights: np.ndarray, segments: Segments
    ) -> t.FilterTerm:
        stretch, walls = self.stretch, None
        if not stretch.periodic:
            walls = np.array([stretch.low, stretch.high])
            # These end corrections keep the midpoint rule accurate where μ is not small at a wall.
            correction = np.ones(len(nodes))
            correction[:3] = correction[:-4:-1] = np.array([26, 21, 25]) / 24
            weights = weights * correction
        states = States(
            nodes, weights, self.design(elements, nodes), self.window.floor(nodes), walls
        )
        return t.FilterTerm(self.sites(nodes), states, segments)

    def start_term(self, count: int) -> t.StartTerm:
        data = self.window.data
        domain = Grading(self.experiment.detail, 0.0, 1.0)
        starts, weights = data.starts, np.ones(len(data.starts))
        if len(starts) > count:
            nodes = domain.nodes(count - 1)
            starts, weights = nodes, interpolation(nodes, starts).matrix(count).sum(axis=0)
        missing = (0, count - len(starts))
        # A bias may be far narrower than the curves' own detail.
        cells = round_size(0.9 * domain.length * self.resolution.fineness, 32)
        x, quadrature = gauss_points(domain.nodes(cells * (1 if data.bias is None else 8)), 3)
        sites = self.sites(np.r_[np.pad(starts, missing, "edge"), x])
        return t.StartTerm(sites, np.pad(weights, missing), quadrature)
