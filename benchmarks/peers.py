"""Time and error of the peers on PyPI, beside diffbayes, on the six reference problems.

Each peer gets standardised data and one setting for all problems. Needs the `peers` extra.
"""

import contextlib
import io
import time

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.stats import gmean

from benchmarks import cases

_KNOTS = 8


def kernel_moments(z: np.ndarray, dt: float, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """kramersmoyal, with its own bandwidth and bins."""
    from kramersmoyal import km

    moments, edges = km(z, powers=2)
    drift, half = (np.interp(grid, np.ravel(edges), moments[k] / dt) for k in (1, 2))
    return drift, 2 * half


def markov_chain(z: np.ndarray, dt: float, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """pymle's chain of 60 states, with splines for b and log σ."""
    from pymle.core.Model import Model1D
    from pymle.ctmc.CTMCEstimator import CTMCEstimator
    from pymle.ctmc.Generator1D import Generator1D
    from pymle.ctmc.StateSpace import StateSpace
    from pymle.fit.Minimizer import ScipyMinimizer

    knots = np.linspace(z.min(), z.max(), _KNOTS)

    class Splines(Model1D):
        def drift(self, x, t):
            return CubicSpline(knots, self.params[:_KNOTS])(x)

        def diffusion(self, x, t):
            return np.exp(CubicSpline(knots, self.params[_KNOTS:])(x))

    model, space = Splines(), StateSpace.from_sample(z, False, 60, bump=0.01)
    generator = Generator1D(model)
    generator.states = space.states
    log_step = np.log(np.diff(z).std())
    start = np.r_[-knots * np.diff(z).var() / 2, np.full(_KNOTS, log_step)]
    bounds = [(-10, 10)] * _KNOTS + [(log_step - 3, log_step + 3)] * _KNOTS
    minimizer = ScipyMinimizer(method="L-BFGS-B", tol=1e-8, options={"maxiter": 100})
    with contextlib.redirect_stdout(io.StringIO()):
        estimator = CTMCEstimator(*space.bin_path(z), 1.0, generator, bounds, minimizer)
        model.params = estimator.estimate_params(start).params
    return model.drift(grid, 0) / dt, model.diffusion(grid, 0) ** 2 / dt


def compare() -> pd.DataFrame:
    """Geometric means over the problems, at n = 10,000 and seed 0."""

    def standardised(peer):
        def estimate(case):
            mean, sd = case.data.mean(), case.data.std()
            drift, sigma2 = peer((case.data - mean) / sd, case.truth.dt, (case.grid - mean) / sd)
            return drift * sd, sigma2 * sd**2

        return estimate

    def ours(case):
        fit = case.fit()
        return [curve(case.grid).values.mean(axis=(0, 1)) for curve in (fit.drift, fit.sigma2)]

    methods = {
        "diffbayes": ours,
        "pymle": standardised(markov_chain),
        "kramersmoyal": standardised(kernel_moments),
    }
    rows = []
    for method, estimate in methods.items():
        estimate(cases.reference("well", 1))  # compiles
        for name in cases.REFERENCE_NAMES:
            case, start = cases.reference(name, 0), time.perf_counter()
            found, seconds = estimate(case), time.perf_counter() - start
            truths = case.truth.drift(case.grid), case.truth.sigma2(case.grid)
            errors = map(cases.reference_module("oracle").relative_error, found, truths)
            rows.append((method, seconds, *errors))
    table = pd.DataFrame(rows, columns=["method", "seconds", "error b", "error σ²"])
    return table.groupby("method", sort=False).agg(gmean)
