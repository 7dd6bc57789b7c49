"""Nonparametric Bayesian drift and diffusion from a series sampled at any rate."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `diffbayes --help` does not wait for JAX.
_HOMES = {
    "Diffusion": "curves.diffusion",
    "Fit": "api.fit_result",
    "Harmonic": "data.bias",
    "InputError": "errors",
    "Series": "data.series",
    "WaveletPrior": "priors.wavelet",
    "fit": "api.fitting",
    "lag_scan": "api.lag_scan",
    "load": "api.fit_result",
    "read": "data.reading",
    "read_windows": "data.windows",
    "spectral_estimate": "results.spectral_estimate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "numpyro":
        return import_module("diffbayes.numpyro")
    if name not in _HOMES:
        raise AttributeError(f"module 'diffbayes' has no attribute {name!r}")
    return getattr(import_module(f"diffbayes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "numpyro"]
