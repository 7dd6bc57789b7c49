"""The options of a fit: one set of names, defaults and checks for every interface."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from diffbayes.data.clock import unit_name
from diffbayes.data.timing import checked_step
from diffbayes.errors import InputError
from diffbayes.priors.wavelet import PaperPrior, WaveletPrior
from diffbayes.validation import interval, one_of, positive_number, whole_number

MOST_KEPT_DRAWS = 400_000


def option(default: Any, meaning: str) -> Any:
    """A field from which the command line makes a flag."""
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked options. This module does not import JAX."""

    dt: float | None = option(None, "the sampling step; it overrides any times")
    time_unit: str | None = option(None, "the unit of time; dates are converted to it")
    domain: tuple[float, float] | None = option(None, "the walls; by default chosen from the data")
    periodic: bool = option(False, "the domain is a circle, and values are wrapped onto it")
    lag: int = option(1, "model steps of this many rows")
    noise: Any = option(None, 'the sd of Gaussian measurement error, or "infer"')
    dispersion: float | None = option(
        None, "divides the evidence on σ²; by default measured, which gives 1 for a diffusion"
    )
    start: str = option(
        "auto", '"stationary" or "conditional" starts; "auto" is stationary for one series only'
    )
    prior: Any = option(None, "the prior, or a table of its settings")
    sampler: str = option("nuts", '"nuts" or "hmc"')
    chains: int = option(4, "the number of chains")
    draws: int | None = option(None, "draws a chain; by default until ESS and R-hat suffice")
    lanes: int | None = option(
        None, "short chains in lockstep within each chain; by default 1 on a CPU, 64 on a GPU"
    )
    seed: int = option(0, "the seed of all random numbers")

    def __post_init__(self) -> None:
        def unless_none(name: str, check: Any, *limits: int) -> Any:
            value = getattr(self, name)
            return None if value is None else check(value, name, *limits)

        checked = {
            "dt": None if self.dt is None else checked_step(self.dt),
            "time_unit": None if self.time_unit is None else unit_name(self.time_unit),
            "domain": unless_none("domain", interval),
            "periodic": one_of(self.periodic, "periodic", (True, False)),
            "lag": whole_number(self.lag, "lag", 1, 10_000),
            "noise": _checked_noise(self.noise),
            "dispersion": unless_none("dispersion", positive_number),
            "start": one_of(self.start, "start", ("auto", "stationary", "conditional")),
            "prior": as_prior(self.prior),
            "sampler": one_of(self.sampler, "sampler", ("nuts", "hmc")),
            "chains": whole_number(self.chains, "chains", 1, 256),
            "draws": unless_none("draws", whole_number, 8, MOST_KEPT_DRAWS),
            "lanes": unless_none("lanes", whole_number, 1, 1024),
            "seed": whole_number(self.seed, "seed", 0, 2**64 - 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.dispersion is not None and self.dispersion < 1:
            raise InputError(f"dispersion is {self.dispersion:g}; give 1 or more, or leave it out.")
        if self.chains * (self.draws or 0) > MOST_KEPT_DRAWS:
            raise InputError(
                f"chains × draws is past the limit of {MOST_KEPT_DRAWS:,}. Ask for fewer draws."
            )

    def settings(self) -> dict[str, Any]:
        """Plain values for JSON. `Options(**settings)` gives these options back."""
        settings = asdict(self)
        if isinstance(self.prior, PaperPrior):
            settings["prior"]["paper"] = True
        return settings


OPTION_NAMES = tuple(setting.name for setting in fields(Options))


def refuse_unknown(given: Iterable[str], known: Iterable[str], kind: str = "option") -> None:
    """Raise for the first name that is not known, naming the nearest that is."""
    choices = list(known)
    for name in given:
        if name not in choices:
            nearest = get_close_matches(str(name).lower(), choices, n=1)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {', '.join(choices)}."
            raise InputError(f"There is no {kind} {name!r}. {advice}")


def as_prior(prior: Any) -> WaveletPrior | PaperPrior:
    """A prior, or a mapping of its settings. `paper = true` there chooses the paper's."""
    if prior is None:
        return WaveletPrior()
    if isinstance(prior, WaveletPrior | PaperPrior):
        return prior
    if not isinstance(prior, Mapping):
        raise InputError(f"prior is {prior!r}; give a WaveletPrior, or a table of its settings.")
    settings = dict(prior)
    paper = one_of(settings.pop("paper", False), "paper", (True, False))
    names = [setting.name for setting in fields(PaperPrior if paper else WaveletPrior)]
    refuse_unknown(settings, [*names, "paper"], "prior setting")
    if settings.get("interior") is False:  # TOML has no null
        settings["interior"] = None
    return WaveletPrior.paper(**settings) if paper else WaveletPrior(**settings)


def _checked_noise(noise: Any) -> float | str | None:
    if isinstance(noise, str):
        if noise.lower() != "infer":
            raise InputError(f'noise is {noise!r}; give the sd of the error, or "infer".')
        return "infer"
    is_zero = isinstance(noise, int | float) and noise == 0
    return None if noise is None or is_zero else positive_number(noise, "noise")
