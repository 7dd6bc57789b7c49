"""How much more the evidence on σ² scatters than a diffusion's would.

Heavy tails, or calm and active periods, make the squared steps at one x vary more than the model
expects. The likelihood would take that scatter for features of σ², and draw thin bands round them.
"""

import numpy as np

from diffbayes.data.observations import MOST_KEPT
from diffbayes.data.transitions import Pairs
from diffbayes.likelihood.pointwise import batches
from diffbayes.priors.wavelet import PaperPrior
from diffbayes.sampling.calibration import Setting
from diffbayes.sampling.problem import Measurement
from diffbayes.sampling.target import transition_logs

_LEAST_VALUES, _MOST_VALUES = 30, 30_000
_PLACES = 8
_NUDGE = 0.02
# A diffusion keeps its exact likelihood: an excess must be this large, and this many sds.
_LEAST_EXCESS, _LEAST_SDS = 0.25, 5.0


def measure_dispersion(setting: Setting) -> float:
    """The variance of the score for log σ² at the mode, over its information; or else 1."""
    problem = setting.problem
    # The paper's prior is for the paper's posterior.
    if setting.plateau is not None or isinstance(problem.prior, PaperPrior):
        return 1.0
    observations = problem.observations
    if observations.weighted_count > _MOST_VALUES:
        observations = observations.record(min(_MOST_VALUES * observations.lag, MOST_KEPT))
    measurement = Measurement(observations.thinned(1), problem.noise)
    if measurement.observations.count < _LEAST_VALUES:
        return 1.0
    places, moves = _moves(measurement)
    # Plain increments are far cheaper than scores, and most diffusions pass on them.
    squares = (moves - _mean_by_place(moves, places)) ** 2
    halves = squares / (2 * _mean_by_place(squares, places) + 1e-300)
    if inflation(halves, len(moves) / 2, places) == 1:
        return 1.0
    return inflation(*_scores(setting, measurement), places)


def inflation(scores: np.ndarray, information: float, places: np.ndarray) -> float:
    """The largest of three ratios, if any of them is past chance; otherwise 1.

    Single scores show heavy tails. Their sums over a block of time show calm and active periods:
    by place for the detail of σ², and by halves of the data for its level.
    """
    count, time = len(scores), np.arange(len(scores))
    if not information > 0:
        return 1.0
    # What the curves miss at a place is no scatter.
    scores = scores - _mean_by_place(scores, places)
    # A short step carries an information of 1/2. Where it is less, rare moves carry most of it.
    kurtosis = 12 * max(count / 2 / information, 1) ** 2
    block, ratios, significant = int(np.sqrt(count)), [], False
    for region, length in ((places, 1), (places, block), (2 * places // _PLACES, 2 * block)):
        cells = np.unique(region * count + time // length, return_inverse=True)[1]
        sums, sizes = np.bincount(cells, scores), np.bincount(cells)
        ratios.append(float(sums @ sums / information))
        chance = float(np.sqrt(2 * sizes @ sizes + kurtosis * count)) / count
        significant |= ratios[-1] > 1 + max(_LEAST_EXCESS, _LEAST_SDS * chance)
    return max(ratios) if significant else 1.0


def _scores(setting: Setting, measurement: Measurement) -> tuple[np.ndarray, float]:
    """Each transition's slope in the level of log σ², and their total curvature."""
    rows = np.tile(setting.laplace.quadratic.center, (3, 1))
    rows[:, 0] += _NUDGE * np.array([-1, 0, 1])
    variance = setting.problem.noise_terms @ [1, max(rows[0, -1], -1)]
    fixed = setting.expansion.layout, np.exp(setting.likelihood.log_share), variance
    experiment = measurement.experiment(setting.expansion)
    low, middle, high = np.hstack(
        [
            [np.asarray(transition_logs(terms, row, *fixed))[order] for row in rows]
            for terms, order in batches(experiment, setting.discretisation.resolution)
        ]
    )
    return (low - high) / (2 * _NUDGE), np.sum(2 * middle - low - high) / _NUDGE**2


def _moves(measurement: Measurement) -> tuple[np.ndarray, np.ndarray]:
    """For each transition: in which of its window's quantiles it starts, and its unit move."""
    places, moves = [], []
    for index, data in enumerate(measurement.observations.windows):
        pairs = Pairs.join(data.chunks())
        cuts = np.quantile(pairs.start, np.arange(1, _PLACES) / _PLACES)
        places.append(index * _PLACES + np.searchsorted(cuts, pairs.start))
        moves.append(data.displacement(pairs) / np.sqrt(pairs.steps))
    return np.concatenate(places), np.concatenate(moves)


def _mean_by_place(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.bincount(places, values)[places] / np.bincount(places)[places]
