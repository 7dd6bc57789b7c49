"""The numbers of a report, as rows of text."""

import math
from typing import Any, NamedTuple

import numpy as np

from diffbayes.plots import evidence
from diffbayes.plots.wording import estimate
from diffbayes.results.diagnostics import LEAST_ESS, MOST_RHAT
from diffbayes.results.posterior import Posterior
from diffbayes.results.tables import CURVES, central_points
from diffbayes.sampling.calibration import TOLERANCE
from diffbayes.validation import tails

PROBABILITY = 0.9
_MOST_DRAWS = 4000
_MODES = 3


class Row(NamedTuple):
    quantity: str
    value: str
    interval: str
    units: str
    remark: str = ""


def curve_table(posterior: Posterior, points: int) -> dict[str, Any]:
    """Means and intervals at round values of x. Curves that are not identified are left out."""
    x = central_points(posterior, points)
    digits = 1 - math.floor(math.log10(x[1] - x[0] or 1))
    x = np.clip(x.round(digits) + 0.0, *posterior.domain)
    hidden = evidence.KINETIC_CURVES if not posterior.diagnostics.sigma2_identified else ()
    many = evidence.thinned(posterior, _MOST_DRAWS)
    curves = [getattr(many, name)(x) for name in CURVES if name not in hidden]
    cells = [[_summary(draws.values[..., row]) for draws in curves] for row in range(points)]
    labels = [f"{value:.{max(digits, 0)}f}".replace("-", "−") for value in x]
    return {"columns": [draws.attrs for draws in curves], "rows": zip(labels, cells, strict=True)}


def well_table(posterior: Posterior) -> dict[str, Any]:
    wells = evidence.thinned(posterior, _MOST_DRAWS).wells()
    timed = posterior.diagnostics.sigma2_identified
    rows = [
        Row(str(quantity), *estimate(mean, low, high), units)
        for quantity, mean, low, high, units in wells.table(PROBABILITY).itertuples()
        if timed or not str(quantity).startswith("rate")
    ]
    odds = wells.probabilities.to_series().sort_values(ascending=False)
    return {
        "number": wells.number,
        "prominence": wells.prominence,
        "odds": [(number, _share(share)) for number, share in odds.items() if share >= 0.005],
        "rows": rows,
    }


def timescale_rows(posterior: Posterior) -> list[Row]:
    """Medians, because a time across an uncertain barrier has a long tail."""
    if not posterior.diagnostics.sigma2_identified:
        return []
    draws = evidence.thinned(posterior).timescales(_MODES)
    return [
        Row(
            f"relaxation time {mode}",
            *estimate(median, low, high),
            draws.units,
            "under one step" * bool(median < posterior.dt),
        )
        for mode, (low, median, high) in enumerate(
            evidence.low_median_high(draws, PROBABILITY).T, start=1
        )
    ]


def noise_row(posterior: Posterior) -> Row | None:
    if posterior.noise is None:
        return None
    value, interval = _summary(posterior.noise.values)
    if posterior.settings["noise"] != "infer":
        value, interval = f"{posterior.settings['noise']:g}", "given"
    return Row("sd of the measurement error", value, interval, posterior._x_unit)


def diagnostic_rows(posterior: Posterior) -> list[tuple[str, str, str]]:
    """Each measure, its value, and what is asked of it."""
    found = posterior.diagnostics
    rows = [
        ("R-hat, the worst", f"{found.rhat:.3f}", f"at most {MOST_RHAT}"),
        ("Effective sample size, the least", f"{found.ess:,.0f}", f"at least {LEAST_ESS}"),
        ("Divergent trajectories", f"{found.divergences:,}", "none"),
        ("Discretisation error", f"{found.discretisation_error:.2g}", f"below {TOLERANCE}"),
        ("Mesh elements", f"{found.elements:,}", ""),
        ("Transitions treated as jumps", f"{found.unexplained:,} of {found.transitions:,}", ""),
    ]
    if found.weight_efficiency is not None:
        rows.append(("Efficiency of the importance weights", f"{found.weight_efficiency:.0%}", ""))
    return rows


def _summary(draws: np.ndarray) -> tuple[str, str]:
    return estimate(draws.mean(), *np.quantile(draws, tails(PROBABILITY)))


def _share(share: float) -> str:
    """Finitely many draws never show certainty."""
    return "over 99%" if share > 0.99 else f"{max(share, 0.01):.0%}"
