"""What the chains follow: the surrogate, in coordinates that suit it, and any exact part."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from diffbayes.arrays import AnyArray
from diffbayes.sampling.calibration import Setting
from diffbayes.sampling.patches import Patches, add_patches
from diffbayes.sampling.surrogate import Surrogate, SurrogateFitter, misfit
from diffbayes.sampling.target import Likelihood

# The posterior sd of log σ² from which its upper tail is long enough to need a bend.
_WEAK = 0.2
_SHARPNESSES = (0.2, 0.8, 1.3, 2.0)


class Bend(NamedTuple):
    """New coefficients for log σ⁻², which level off wherever σ² grows far above the mode.

    So does the likelihood, once a well relaxes within one step. A quadratic in the coefficients
    themselves would cut that tail off, and weights cannot restore what is never visited.

    Attributes:
        values, projection: From the first coefficients to log σ⁻² on a grid, and back.
        sharpness: They level off about 1.4 / sharpness from the mode.
    """

    center: np.ndarray
    values: np.ndarray
    projection: np.ndarray
    sharpness: np.ndarray

    def __call__(self, coefficients: AnyArray) -> AnyArray:
        xp = coefficients.__array_namespace__()
        change = (coefficients - self.center) @ self.values.T
        # Added to the change itself, this is a softplus with a slope of 1 at the mode.
        size = xp.abs(self.sharpness * change)
        added = (size + 2 * xp.log((1 + xp.exp(-size)) / 2)) / self.sharpness
        return coefficients + added @ self.projection.T

    def gradients(self, rows: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Gradients at `rows`, with respect to the new coefficients."""
        change = (rows - self.center) @ self.values.T
        slopes = np.tanh(np.maximum(self.sharpness * change, -12) / 2)
        transposed = np.eye(rows.shape[1]) + (self.values.T * slopes[:, None]) @ self.projection.T
        return np.linalg.solve(transposed, gradients[..., None])[..., 0]


class StandIn(NamedTuple):
    """Close to the log-likelihood, and far cheaper.

    Attributes:
        starts: The exact term of the runs' starts, where the surrogate leaves it out.
    """

    surrogate: Surrogate
    bend: Bend | None
    starts: Likelihood | None
    patches: Patches | None = None

    def __call__(self, coefficients: AnyArray) -> AnyArray:
        value = self._fitted(coefficients)
        return value if self.starts is None else value + self.starts(coefficients)

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self._fitted(rows) + (0 if self.starts is None else self.starts.values(rows))

    def refitted(
        self,
        fitter: SurrogateFitter,
        precision: np.ndarray,
        rows: np.ndarray,
        values: np.ndarray,
        gradients: np.ndarray,
    ) -> "StandIn":
        """The best fit to the exact values and gradients at `rows`."""
        if self.starts is not None:
            known = self.starts.values_and_gradients(rows)
            values, gradients = values - known[0], gradients - known[1]
        bends: list[Bend | None] = [None]
        if self.bend is not None:
            bends = [self.bend._replace(sharpness=np.array(value)) for value in _SHARPNESSES]
        left = values, gradients
        if self.patches is not None:
            left = values - self.patches(rows), gradients - self.patches.gradients(rows)
        candidates = []
        for bend in bends:
            lesson = (
                (rows, *left)
                if bend is None
                else (bend(rows), left[0], bend.gradients(rows, left[1]))
            )
            surrogate = fitter.fit(self.surrogate, precision, *lesson)
            candidates.append(self._replace(surrogate=surrogate, bend=bend))
        return min(candidates, key=lambda candidate: misfit(values - candidate._fitted(rows)))

    def patched(
        self, rows: np.ndarray, log_weights: np.ndarray, heavy: np.ndarray, gradients: np.ndarray
    ) -> tuple["StandIn", float]:
        """With patches at some `heavy` rows, given exact gradients there; and its efficiency."""
        bare, steps = self._replace(patches=None), 1e-4 * rows.std(axis=0)
        own = [
            (bare.values(r + np.diag(steps)) - bare.values(r[None])) / steps for r in rows[heavy]
        ]
        patches, efficiency = add_patches(
            self.patches or Patches.none(len(steps)), rows, log_weights, heavy, gradients - own
        )
        return self._replace(patches=patches), efficiency

    def _fitted(self, coefficients: AnyArray) -> AnyArray:
        value = self.surrogate(coefficients if self.bend is None else self.bend(coefficients))
        return value if self.patches is None else value + self.patches(coefficients)


def first_stand_in(setting: Setting, surrogate: Surrogate) -> StandIn:
    bend, size = _bend(setting), len(surrogate.quadratic.center)
    # Where a bend is needed, patches often are too. Room for them saves compiling the chains again.
    return StandIn(surrogate, bend, _starts(setting), bend and Patches.none(size))


def _bend(setting: Setting) -> Bend | None:
    expansion, laplace = setting.expansion, setting.laplace
    function, curve = expansion.terms
    own = function[curve == 0]
    seen = np.quantile(setting.problem.sample.end, np.linspace(0.05, 0.95, 10)).clip(0, 1)
    sd = np.linalg.norm(expansion.features(seen)[:, own] @ laplace.root[: len(own)], axis=1)
    if setting.plateau is not None or sd.max() < _WEAK:
        return None
    points = 5 * expansion.cells // 2
    values = np.zeros((points, len(laplace.precision)))
    values[:, : len(own)] = expansion.basis((np.arange(points) + 0.5) / points)[:, own]
    # Where no values lie there is no well, and the likelihood sees only the product σ²μ.
    counts = np.histogram(expansion.warp(setting.problem.sample.end), points, (0, 1))[0]
    edge = "wrap" if setting.problem.observations.frame.periodic else "nearest"
    occupied = np.minimum(2 * gaussian_filter1d(1.0 * (counts > 0), 3.0, mode=edge), 1)
    projection = np.linalg.pinv(values) * occupied
    return Bend(laplace.quadratic.center, values, projection, np.array(max(_SHARPNESSES)))


def _starts(setting: Setting) -> Likelihood | None:
    """On an arc of a circle, the starts alone keep μ down elsewhere. That is no quadratic."""
    on_arc = setting.problem.observations.frame.periodic and setting.problem.coverage <= 0.9
    return setting.likelihood.starts_only() if on_arc else None
