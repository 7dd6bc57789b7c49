"""The level of σ², when successive values are almost independent.

The likelihood then sees σ² only through one relaxation time. In that, it has a cliff, perhaps a
narrow peak, and a long plateau, which chains cross badly. So they ignore σ², and each draw gets a
fresh level from a table of the exact likelihood. The weights correct for what the table misses.
"""

import numpy as np
from scipy.special import logsumexp

from diffbayes.priors.coefficients import shouldered_log_density
from diffbayes.sampling.calibration import Setting

_CELL = 0.1


class LevelProposal:
    """For the first coefficient, the level of log σ⁻². It is 0 at the size of the increments."""

    def __init__(self, setting: Setting):
        assert setting.plateau is not None
        self._prior, flat, count = setting.prior, setting.plateau[0], len(setting.plateau)
        seen = np.quantile(setting.problem.sample.end, (np.arange(32) + 0.5) / 32).clip(0, 1)
        self._shapes = setting.expansion.features(seen)[:, 1:count]
        self._cells = np.arange(flat - 2 * self._prior.wide[0], flat + 10, _CELL)
        rows = setting.on_plateau(np.tile(setting.laplace.mean, (np.sum(self._cells > flat), 1)))
        rows[:, 0] = self._cells[self._cells > flat]
        self._table = np.interp(self._cells, rows[:, 0], setting.likelihood.values(rows))
        # The cliff is softened, since each draw's lies a little elsewhere.
        self._table = np.logaddexp(self._table, np.r_[self._table[:2], self._table[:-2]] - 2)

    def redraw(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows with new levels, and the log of each level's prior over its proposal."""
        # A well's relaxation time is about the mean of σ⁻² over its data.
        shapes = rows[:, 1 : 1 + self._shapes.shape[1]] @ self._shapes.T
        levels = self._cells - logsumexp(shapes, axis=1, b=1 / shapes.shape[1], keepdims=True)
        logs = self._table + np.maximum(self._log_prior(levels), -50)
        logs -= logsumexp(logs, axis=1, keepdims=True)
        chosen = np.arange(len(rows)), (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
        level = levels[chosen] + _CELL * rng.uniform(-0.5, 0.5, len(rows))
        return np.column_stack([level, rows[:, 1:]]), self._log_prior(level) - logs[chosen]

    def _log_prior(self, level: np.ndarray) -> np.ndarray:
        unit = level / self._prior.wide[0]
        return (
            shouldered_log_density(unit)
            if self._prior.local
            else np.where(abs(unit) < 1, 0, -np.inf)
        )
