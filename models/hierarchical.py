"""Several particles in one harmonic trap. Each has its own σ, drawn from one population.

`series` is a list of NumPy arrays, of any lengths.
"""

import numpyro
import numpyro.distributions as dist

import diffbayes as db


def particle(center, width, sigma, domain):
    return db.Diffusion(
        sigma2=lambda x: sigma**2,
        log_density=lambda x: -(((x - center) / width) ** 2) / 2,
        domain=domain,
    )


def model(series, dt=0.1, domain=(-10.0, 10.0)):
    center = numpyro.sample("center", dist.Normal(0, 3))
    width = numpyro.sample("width", dist.LogNormal(0, 1))
    typical = numpyro.sample("typical_log_sigma", dist.Normal(0, 2))
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    with numpyro.plate("particles", len(series)):
        sigma = numpyro.sample("sigma", dist.LogNormal(typical, spread))
    for k, x in enumerate(series):
        numpyro.sample(
            f"x{k}", db.numpyro.Path(particle(center, width, sigma[k], domain), dt), obs=x
        )
