"""Does a diffusion describe the data? If not, what is the likely cause?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from diffbayes.results import residual_tests as tests
from diffbayes.results.posterior import Posterior
from diffbayes.results.residual_tests import Finding
from diffbayes.results.residuals import Residuals, residuals

_MULTIPLES = (2, 4, 8)
_LEAST_RESIDUALS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Tests of the probability-integral residuals under the posterior mean.

    Attributes:
        causes: For each likely cause, a sentence on the evidence and on what to try. The keys are
            "noise", "inertia", "jumps", "time", "repeats", "volatility" and "shape".
        statistics: For each test: its effect, that effect in sds of chance, the least effect that
            matters, and whether it fails. A test fails only if significant and large enough.
        residuals: The residuals of one step, as normal scores `z`.
        spread: Their variance, by multiple of the model's step. It should stay at 1.
        counts: How many residuals each of those variances is from.
    """

    causes: dict[str, str]
    statistics: pd.DataFrame
    residuals: Residuals
    spread: pd.Series
    counts: pd.Series

    @property
    def problems(self) -> list[str]:
        return list(self.causes.values())

    @property
    def ok(self) -> bool:
        return not self.causes

    def __repr__(self) -> str:
        if self.ok:
            return "Model check passes: the residuals give no evidence against a diffusion."
        headline = "Model check FAILS: a diffusion does not describe these data in full."
        return "\n  - ".join([headline, *self.problems])


def judge(posterior: Posterior) -> Verdict:
    single = residuals(posterior)
    findings = {
        "uniformity": tests.uniformity(single),
        "jumps": tests.jumps(single),
        "autocorrelation": tests.memory(single),
        "autocorrelation of sizes": tests.memory(single, of_size=True),
        "early against late": tests.change(single),
        "early against late, sizes": tests.change(single, of_size=True),
    }
    spread, counts = {1: 1 + tests.spread(single).effect}, {1: len(single.z)}
    for multiple in _MULTIPLES:
        if posterior.observations.thinned(multiple).count >= _LEAST_RESIDUALS:
            longer = residuals(posterior, multiple)
            findings[f"spread at {multiple} steps"] = found = tests.spread(longer)
            findings[f"persistence at {multiple} steps"] = tests.persistence(longer)
            spread[multiple], counts[multiple] = 1 + found.effect, len(longer.z)
    statistics = pd.DataFrame(findings.values(), index=pd.Index(findings, name="test"))
    statistics["fails"] = [finding.fails for finding in findings.values()]
    causes = dict(_causes(findings, single, noisy=posterior.noise is not None))
    return Verdict(causes, statistics, single, pd.Series(spread), pd.Series(counts))


def _causes(
    findings: dict[str, Finding], single: Residuals, noisy: bool
) -> Iterator[tuple[str, str]]:
    """The specific causes that show, or else the vaguer ones, which follow from any of those."""
    specific = [*_memory(findings, noisy), *_irregularities(findings, single)]
    yield from specific
    clustering = findings["autocorrelation of sizes"]
    if (
        clustering.fails
        and clustering.effect > 0.15 * bool(specific)
        and not {"time", "inertia"} & set(dict(specific))
    ):
        yield "volatility", (
            f"Large steps follow large ones (correlation {clustering.effect:+.2f}), so σ depends "
            "on something besides x, and the fit is an average. Fit calm and active periods apart."
        )  # fmt: skip
    elif not specific and (failed := [name for name, found in findings.items() if found.fails]):
        yield "shape", (
            f"The steps do not have the law of the fitted diffusion (failed: {'; '.join(failed)}). "
            "A hidden slow variable is a common cause. Try a larger lag, or another coordinate."
        )  # fmt: skip


def _memory(findings: dict[str, Finding], noisy: bool) -> Iterator[tuple[str, str]]:
    found = findings["autocorrelation"]
    if found.fails and found.effect < 0:
        remedy = "Try a larger lag." if noisy else 'Try noise="infer", or a larger lag.'
        kind = "measurement noise beyond the model's" if noisy else "measurement noise"
        yield "noise", (
            f"Steps tend to undo the one before (residual correlation {found.effect:+.2f}). This "
            f"suggests {kind}, or fast hidden motion, and makes σ² too large. {remedy}"
        )  # fmt: skip
    elif found.fails:
        yield "inertia", (
            f"Steps tend to continue the one before (residual correlation {found.effect:+.2f}). "
            "This suggests inertia, or smoothed data, and makes σ² too small. Try a larger lag; "
            "lag_scan suggests one."
        )  # fmt: skip


def _irregularities(findings: dict[str, Finding], single: Residuals) -> Iterator[tuple[str, str]]:
    if (found := findings["jumps"]).fails:
        yield "jumps", (
            f"{round(found.effect * len(single.z)):,} steps ({found.effect:.2%}) exceed "
            f"{tests.JUMP:g} sds, where a diffusion gives 0.006%. This suggests jumps, which rates "
            "and forecasts leave out. Split the series at them, or try a larger lag."
        )  # fmt: skip
    size, level = findings["early against late, sizes"], findings["early against late"]
    if size.fails or level.fails:
        late = single.progress > 0.5
        ratio = np.abs(single.z[late]).mean() / np.abs(single.z[~late]).mean()
        evidence = f"late steps are {ratio:.2f} times the size of early ones"
        if not size.fails:
            evidence = f"late steps lean {'upwards' if level.effect > 0 else 'downwards'}"
        yield "time", (
            f"The process drifts over time: at the same x, {evidence}. It is not stationary, so "
            "the fit is an average. Fit early and late data apart, or remove the trend."
        )  # fmt: skip
    if (share := single.repeats.mean()) > 0.02:
        yield "repeats", (
            f"{share:.0%} of the values repeat the one before exactly, which makes σ² too small. "
            "If they fill gaps, replace them with NaN."
        )  # fmt: skip
