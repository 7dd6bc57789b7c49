"""The errors of a fit against the diffusion that its path came from."""

from typing import Any

import numpy as np

from diffbayes.api.fit_result import Fit
from diffbayes.batch.settings import Score
from diffbayes.curves.diffusion import Diffusion
from diffbayes.data.series import Series
from diffbayes.errors import InputError
from diffbayes.results.spectral_estimate import spectral_estimate

_CURVES = ("drift", "sigma2")
# Two for each cell of the finest basis that a prior can have.
_L2_POINTS = 512


def errors_against(truth: Diffusion, fit: Fit, path: Series, score: Score) -> dict[str, Any]:
    """Columns of results.csv. A score that cannot be had is explained in `remark`."""
    errors: dict[str, Any] = {}
    low, high = np.quantile(path.values, [0.025, 0.975])
    x = np.linspace(low, high, 50)
    for name in _CURVES:
        true, draws = _values(truth, name, x)[0], _values(fit, name, x)
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        size = _rms(true)  # zero for the drift of Brownian motion
        errors[f"{name}_error"] = _rms(draws.mean(axis=0) - true) / size if size else None
        errors[f"{name}_coverage"] = float(np.mean((lower <= true) & (true <= upper)))
    if score.interval is not None:
        try:
            errors |= _posterior_distances(truth, fit, score.interval)
            if score.spectral:
                errors |= _spectral_distances(truth, fit, path, score.interval)
        except InputError as error:
            errors["remark"] = str(error)
    return errors


def _posterior_distances(
    truth: Diffusion, fit: Fit, interval: tuple[float, float]
) -> dict[str, float]:
    x, distances = _midpoints(interval), {}
    for name in _CURVES:
        deviations = _values(fit, name, x) - _values(truth, name, x)
        distances[f"{name}_l2"] = _l2(deviations, interval)
        distances[f"{name}_mean_l2"] = _l2(deviations.mean(axis=0), interval)
    if np.isnan(list(distances.values())).any():
        raise InputError("score.interval reaches past the fit's domain. Set fit.domain.")
    return distances


def _spectral_distances(
    truth: Diffusion, fit: Fit, path: Series, interval: tuple[float, float]
) -> dict[str, float]:
    """The estimator is told what the prior is told: the walls and the smoothness."""
    if fit.periodic:
        raise InputError("The spectral estimate is for an interval, not a circle.")
    assert path.dt is not None
    walls, smoothness = fit.settings["domain"], fit.settings["prior"]["s"] or 2.0
    estimate = spectral_estimate(path.values, path.dt, walls, smoothness=smoothness)
    x = _midpoints(interval)
    return {
        f"{name}_spectral_l2": _l2(getattr(estimate, name)(x) - _values(truth, name, x), interval)
        for name in _CURVES
    }


def _values(curves: Diffusion | Fit, name: str, x: np.ndarray) -> np.ndarray:
    return getattr(curves, name)(x).values.reshape(-1, len(x))


def _midpoints(interval: tuple[float, float]) -> np.ndarray:
    return np.linspace(*interval, 2 * _L2_POINTS + 1)[1::2]


def _l2(deviations: np.ndarray, interval: tuple[float, float]) -> float:
    """The L² norm of one row; of several, the root mean square of their norms."""
    return _rms(deviations) * (interval[1] - interval[0]) ** 0.5


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
