"""What can be asked of a NumPyro model's draws: their diffusions, and whether the mesh held."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpyro import handlers

from diffbayes.arrays import evenly
from diffbayes.curves.diffusion import Diffusion
from diffbayes.data.timing import checked_values
from diffbayes.errors import InputError
from diffbayes.numpyro.path import Path
from diffbayes.sampling.calibration import TOLERANCE

_CHECKED_DRAWS = 8


def diffusions(
    model: Callable[..., Any], draw: Mapping[str, Any], /, *args: Any, **kwargs: Any
) -> dict[str, Diffusion]:
    """The diffusion of each `Path` site, at one value of every latent site.

    The remaining arguments are the model's own.
    """
    sites = _path_sites(model, draw, args, kwargs)
    return {name: path.diffusion for name, (path, _) in sites.items()}


def likelihood_error(
    model: Callable[..., Any], samples: Mapping[str, Any], /, *args: Any, **kwargs: Any
) -> float:
    """The sd, over some draws, of `Path.log_prob` less `Diffusion.log_likelihood`.

    The second takes its mesh from the curves, and has a term for each transition. Above 0.1 the
    posterior is not to be trusted, and a warning says so.

    Args:
        samples: What `MCMC.get_samples()` gives. The remaining arguments are the model's own.
    """
    count = min((len(values) if np.ndim(values) else 0 for values in samples.values()), default=0)
    if count < 2:
        raise InputError("samples must hold two or more draws of each site, as get_samples() does.")
    errors = []
    for index in evenly(np.arange(count), _CHECKED_DRAWS):
        draw = {name: values[index] for name, values in samples.items()}
        sites = _path_sites(model, draw, args, kwargs).values()
        errors.append([_error(path, observed) for path, observed in sites if observed is not None])
    if not errors[0]:
        raise InputError("No path is observed. Pass the data as you did to MCMC.run.")
    with np.errstate(invalid="ignore"):
        error = float(np.nan_to_num(np.std(np.sum(errors, axis=1), ddof=1), nan=np.inf))
    if error > TOLERANCE:
        warnings.warn(
            f"The log-likelihood's error has an sd of {error:.2g} over the draws, above "
            f"{TOLERANCE}, so this posterior is not the model's. Raise Path's fineness. If that "
            "does not help, the data either hold moves of over six sds, which the model cannot "
            "explain, or crowd a wall where the density is infinite: model their square root.",
            RuntimeWarning,
            stacklevel=2,
        )
    return error


def _error(path: Path, observed: Any) -> float:
    exact = 0.0
    for row in np.reshape(np.asanyarray(observed), (-1, np.shape(observed)[-1])):
        values = checked_values(row)
        exact += path.diffusion.log_likelihood(values, path.dt)
        if path.start == "conditional":
            exact -= path.diffusion.log_likelihood(values[~np.isnan(values)][:1], path.dt)
    return float(path.log_prob(observed).sum()) - exact


def _path_sites(
    model: Callable[..., Any], draw: Mapping[str, Any], args: Any, kwargs: Any
) -> dict[str, tuple[Path, Any]]:
    """Each `Path` of the model, with what was observed there or None."""
    found = {}

    def value(site: Any) -> Any:
        name, law = site["name"], site.get("fn")
        while hasattr(law, "base_dist"):
            law = law.base_dist
        if isinstance(law, Path):
            found[name] = law, site["value"]
            return np.zeros(law.event_shape) if site["value"] is None else None
        if site["type"] == "sample" and site["value"] is None and name not in draw:
            raise InputError(f"There is no value for the site {name!r}. Give every latent site.")
        return draw.get(name) if site["type"] in ("sample", "param") else None

    handlers.substitute(model, substitute_fn=value)(*args, **kwargs)
    if not found:
        raise InputError("The model has no site whose distribution is a diffbayes.numpyro.Path.")
    return found
