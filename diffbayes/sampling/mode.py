"""The posterior's mode and curvature, with Gaussians standing in for the bounded coefficients.

Nothing here changes the posterior. It only tells the sampler where to look.
"""

from typing import NamedTuple

import jax
import numpy as np
import optax
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

from diffbayes.priors.coefficients import HYPERPARAMETERS, CoefficientPrior
from diffbayes.sampling.target import Quadratic
from diffbayes.sampling.tempering import AnyLikelihood

_LBFGS = optax.scale_by_lbfgs(memory_size=10, scale_init_precond=False)
_lbfgs_start, _lbfgs_direction = jax.jit(_LBFGS.init), jax.jit(_LBFGS.update)
_MOST_SHARE = 1e-3


class Laplace(NamedTuple):
    """The likelihood's curvature at the mode, and the hyperparameters that it favours."""

    quadratic: Quadratic
    hyper: np.ndarray
    precision: np.ndarray

    @property
    def root(self) -> np.ndarray:
        """R, with R Rᵀ the covariance of the coefficients."""
        return covariance_root(self.quadratic.information, self.precision)

    @property
    def mean(self) -> np.ndarray:
        root = self.root
        return root @ (root.T @ self.quadratic.linear)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.mean + rng.standard_normal((count, len(self.precision))) @ self.root.T


def covariance_root(information: np.ndarray, precision: np.ndarray) -> np.ndarray:
    scale = (np.diag(information) + precision) ** -0.5
    scaled = scale[:, None] * (information + np.diag(precision)) * scale
    identity = np.eye(len(scale))
    try:
        factor = np.linalg.cholesky(scaled + 1e-13 * identity)
    except np.linalg.LinAlgError:  # rounding, when the curvature spans many decades
        factor = np.linalg.cholesky(positive_part(scaled) + 1e-10 * identity)
    return scale[:, None] * solve_triangular(factor, identity, lower=True, check_finite=False).T


def find_mode(
    likelihood: AnyLikelihood,
    prior: CoefficientPrior,
    guess: Quadratic,
    hyper: np.ndarray,
    count: float,
) -> tuple[AnyLikelihood, Laplace]:
    """Alternate between the coefficients, the hyperparameters and the unexplained share."""
    quadratic, leapt = guess, False
    for _ in range(10):
        precision = prior.precision(hyper)
        center = _maximise(likelihood, quadratic, precision)
        share = min((likelihood.unexplained(center) + 0.01) / count, _MOST_SHARE)
        change = np.log(share) - float(likelihood.log_share)
        if unsettled := abs(change) > 1:
            likelihood = likelihood.with_share(np.log(share))
        quadratic = _curvature(likelihood, center, quadratic.information, precision)
        hyper = _best_hyperparameters(quadratic, prior, hyper)
        laplace = Laplace(quadratic, hyper, prior.precision(hyper))
        shift = laplace.mean - center
        if shift @ quadratic.information @ shift < 6 and not unsettled:
            if leapt or (far := _rougher_hyperparameters(likelihood, laplace, prior)) is None:
                break
            hyper, leapt = far, True
    return likelihood, laplace


def positive_part(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def _maximise(likelihood: AnyLikelihood, guess: Quadratic, precision: np.ndarray) -> np.ndarray:
    """L-BFGS in the coordinates that the last curvature whitens."""
    root = covariance_root(guess.information, precision)

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = guess.center + root @ position
        value, gradient = likelihood.value_and_gradient(coefficients)
        pull = precision * coefficients
        return pull @ coefficients / 2 - value, (pull - gradient) @ root

    position = np.zeros(len(precision))
    value, gradient = loss(position)
    state = _lbfgs_start(position)
    for _ in range(60):
        direction, state = _lbfgs_direction(gradient, state, position)
        step = -np.asarray(direction)
        if not step @ gradient < 0:
            step, state = -gradient, _lbfgs_start(position)
        if -step @ gradient < 0.05:
            break
        # A long first step can land where every move is unexplained, and nothing pulls back.
        step = step / max(1.0, np.linalg.norm(root @ step) / 2)
        for _ in range(25):
            trial, slope = loss(position + step)
            if trial <= value + 1e-4 * step @ gradient and np.isfinite(slope).all():
                break
            step = step / 2.5
        else:
            break
        position, value, gradient = position + step, trial, slope
    return guess.center + root @ position


def _curvature(
    likelihood: AnyLikelihood, center: np.ndarray, information: np.ndarray, precision: np.ndarray
) -> Quadratic:
    """Differences of gradients, over a small fraction of each posterior sd."""
    root, size = covariance_root(information, precision / 4), 1e-3
    gradients = likelihood.values_and_gradients(np.vstack([center, center + size * root.T]))[1]
    gradients = np.nan_to_num(gradients, posinf=0, neginf=0)
    whitened = positive_part((gradients[0] - gradients[1:]) @ root / size)
    inverse = solve_triangular(root, np.eye(len(center)), check_finite=False)
    return Quadratic(center, gradients[0], inverse.T @ whitened @ inverse)


def hyper_loss(
    hyper: np.ndarray, quadratic: Quadratic, prior: CoefficientPrior
) -> tuple[float, np.ndarray]:
    """Minus the log marginal posterior of the hyperparameters, and its gradient."""
    nudges = np.vstack([np.zeros(HYPERPARAMETERS), 1e-6 * np.eye(HYPERPARAMETERS)])
    log_sd = np.log(prior.bounds(hyper + nudges)) - np.log(prior.unit_precision) / 2
    sd = np.exp(log_sd[0])
    scaled = sd[:, None] * quadratic.information * sd
    identity = np.eye(len(sd))
    factor = cho_factor(scaled * (1 + 1e-13 * identity) + identity, check_finite=False)
    covariance = cho_solve(factor, identity, check_finite=False)
    # Measured from the centre, so that no large terms cancel.
    offset = covariance @ (sd * quadratic.gradient - quadratic.center / sd)
    mean = quadratic.center / sd + offset
    loss = (mean @ mean + hyper @ hyper) / 2 - quadratic(sd * mean)
    loss += np.log(np.diag(factor[0])).sum()
    slope = (log_sd[1:] - log_sd[0]) / 1e-6 @ (1 - np.diag(covariance) - mean**2)
    return float(loss), slope + hyper


def _rougher_hyperparameters(
    likelihood: AnyLikelihood, laplace: Laplace, prior: CoefficientPrior
) -> np.ndarray | None:
    """A clearly better optimum, if there is one. Fine structure is unseen from a small bound."""
    quadratic, hyper, _ = laplace

    def evidence(hyper: np.ndarray, center: np.ndarray) -> float:
        precision = prior.precision(hyper)
        volume = np.log(np.diag(covariance_root(quadratic.information, precision)) * precision**0.5)
        penalty = (precision @ center**2 + hyper @ hyper) / 2
        return likelihood.value_and_gradient(center)[0] - penalty + volume.sum()

    best, to_beat = None, evidence(hyper, quadratic.center) + 4
    for curve in np.eye(2):
        own = np.tile(curve, 2)
        far = _best_hyperparameters(quadratic, prior, np.where(own, [3, 3, -1.5, -1.5], hyper))
        far = np.where(own, far, hyper)
        if (far - hyper)[:2] @ curve > 1 and far[:2] @ curve > 1.6:
            # Far from its centre the quadratic may promise anything, so the likelihood decides.
            center = _maximise(likelihood, quadratic, prior.precision(far))
            if (found := evidence(far, center)) > to_beat:
                best, to_beat = far, found
    return best


def _best_hyperparameters(
    quadratic: Quadratic, prior: CoefficientPrior, start: np.ndarray
) -> np.ndarray:
    # The curvature holds only near the mode, so the hyperparameters move a bounded way.
    bounds = np.column_stack([start - 1.5, start + 1.5])
    arguments = quadratic, prior
    try:
        return minimize(
            hyper_loss,
            start,
            arguments,
            "L-BFGS-B",
            True,
            bounds=bounds.clip(-5, 5),
            options={"gtol": 0.1},
        ).x
    except np.linalg.LinAlgError:  # too coarse a mesh can give any curvature; it is refined next
        return start
