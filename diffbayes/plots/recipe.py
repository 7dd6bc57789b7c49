"""The call that reproduces a fit, as Python source."""

from dataclasses import asdict
from itertools import groupby
from typing import Any

from diffbayes.data.bias import Harmonic
from diffbayes.plots.wording import printable
from diffbayes.priors.wavelet import WaveletPrior
from diffbayes.results.posterior import Posterior


def fit_call(posterior: Posterior) -> str:
    """It runs once `data`, and any bias that was a function, are defined."""
    arguments = {
        name: _prior(value) if name == "prior" else repr(_as_tuple(value))
        for name, value in posterior.settings.items()
        if value is not None
    }
    about = printable(posterior.name)
    if "dt" not in arguments:
        row_step = posterior.dt / posterior.observations.lag
        about += f", as a series with its own times or dt ({row_step:.6g} a row)"
    lines = [f"    {name}={value}," for name, value in arguments.items()] + _biases(posterior)
    return "\n".join(
        ["import diffbayes as db", "", "fit = db.fit(", f"    data,  # {about}", *lines, ")"]
    )


def _prior(settings: dict[str, Any]) -> str:
    """Only what differs from the defaults."""
    maker: Any = WaveletPrior.paper if settings.get("paper") else WaveletPrior
    changed = {
        name: _as_tuple(settings[name])
        for name, default in asdict(maker()).items()
        if _as_tuple(settings.get(name, default)) != default
    }
    listed = ", ".join(f"{name}={value!r}" for name, value in changed.items())
    return f"db.{maker.__qualname__}({listed})"


def _biases(posterior: Posterior) -> list[str]:
    biases = list(posterior.observations.biases)
    if all(bias is None for bias in biases):
        return []
    heading = "one for each series, in their order"
    if posterior.diagnostics.transitions > posterior.observations.count:
        # Long series are kept as several stretches, each with a copy of the bias.
        biases = [bias for bias, _ in groupby(biases)]
        heading += "; repeat one that successive series share"
    functions: dict[int, str] = {}
    lines = []
    for bias in biases:
        if bias is None or isinstance(bias, Harmonic):
            lines.append(f"{'db.' * (bias is not None)}{bias!r},")
        else:
            name = functions.setdefault(id(bias), f"potential_{len(functions) + 1}")
            lines.append(f"{name},  # your function of x, in kT")
    return [f"    bias=[  # {heading}", *(f"        {line}" for line in lines), "    ],"]


def _as_tuple(value: Any) -> Any:
    """A saved fit has lists in place of tuples."""
    return tuple(value) if isinstance(value, list) else value
