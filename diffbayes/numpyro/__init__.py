"""The exact likelihood and the wavelet prior, for use in NumPyro models."""

from importlib.util import find_spec

if find_spec("numpyro") is None:
    raise ModuleNotFoundError(
        "diffbayes.numpyro needs NumPyro. Install it with: pip install 'diffbayes[numpyro]'",
        name="numpyro",
    )

from diffbayes.numpyro.draws import diffusions, likelihood_error
from diffbayes.numpyro.path import Path
from diffbayes.numpyro.prior import sample_prior

__all__ = ["Path", "diffusions", "likelihood_error", "sample_prior"]
