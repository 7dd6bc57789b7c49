"""R-hat and effective sample sizes of many quantities at once (Vehtari and others, 2021)."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from diffbayes.runtime import parallel_map


class Convergence(NamedTuple):
    """The worst value over the quantities."""

    rhat: float
    ess: float

    def meets(self, rhat: float, ess: float) -> bool:
        return self.rhat <= rhat and self.ess >= ess


def convergence(values: np.ndarray) -> Convergence:
    rhat, ess = rhat_and_ess(values)
    return Convergence(float(rhat.max()), float(ess.min()))


def rhat_and_ess(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised split R-hat and bulk ESS, of values shaped (quantities, chains, draws).

    When a chain is a row of short chains that set out from one point, this R-hat compares the
    rows, as the nested R-hat of Margossian and others (2024) does.
    """
    # Small groups stay in the cache, and share the cores.
    groups = parallel_map(_rhat_and_ess, np.array_split(values, -(-len(values) // 12)))
    rhat, ess, fixed = map(np.concatenate, zip(*groups, strict=True))
    if fixed.all():
        return np.full(len(values), np.inf), np.ones(len(values))
    return rhat, ess


def _rhat_and_ess(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    half = values.shape[2] // 2
    split = np.concatenate([values[..., :half], values[..., -half:]], axis=1)
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat, ess = np.maximum(_rhat(scores), _rhat(folded)), _ess(scores)
    # A quantity that the prior fixes has nothing to converge to.
    fixed = np.ptp(split, axis=(1, 2)) == 0
    return np.where(fixed, 1.0, rhat), np.where(fixed, split[0].size, ess), fixed


def _normal_scores(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    size = flat.shape[1]
    order = np.argsort(flat, axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    # Repeated draws share the mean of their ranks, which is counted here in halves.
    fresh, place = np.diff(ordered, axis=1, prepend=-np.inf, append=np.inf) > 0, np.arange(size)
    first = np.maximum.accumulate(fresh[:, :-1] * place, axis=1)
    last = size - 1 - np.maximum.accumulate(fresh[:, :0:-1] * place, axis=1)[:, ::-1]
    halves = ndtri((np.arange(2 * size - 1) / 2 + 0.625) / (size + 0.25))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, halves[first + last], axis=1)
    return scores.reshape(values.shape)


def _variances(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and over all of them."""
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / scores.shape[2]) + scores.mean(axis=2).var(axis=1, ddof=1)


def _rhat(scores: np.ndarray) -> np.ndarray:
    within, overall = _variances(scores)
    return np.sqrt(overall / within)


def _ess(scores: np.ndarray) -> np.ndarray:
    draws, total = scores.shape[2], scores[0].size
    length = fft.next_fast_len(2 * draws, real=True)
    spectrum = fft.rfft(scores - scores.mean(axis=2, keepdims=True), length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, length)[:, : 2 * (draws // 2)] / draws
    within, overall = _variances(scores)
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    correlation[:, 0] = 1
    # Geyer's initial monotone sequence.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    return total / np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1, 1 / np.log10(total))
