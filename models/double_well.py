"""Two wells near ±position, with a free energy in kT of

barrier ((x / position)² - 1)² + tilt x / position
"""

import numpyro
import numpyro.distributions as dist

import diffbayes as db


def model(x=None, dt=0.25, domain=(-3.0, 3.0), n=None):
    barrier = numpyro.sample("barrier", dist.LogNormal(1, 0.75))
    position = numpyro.sample("position", dist.LogNormal(0, 0.3))
    tilt = numpyro.sample("tilt", dist.Normal(0, 1))
    sigma = numpyro.sample("sigma", dist.LogNormal(0, 1))
    wells = db.Diffusion(
        sigma2=lambda y: sigma**2,
        log_density=lambda y: -barrier * ((y / position) ** 2 - 1) ** 2 - tilt * y / position,
        domain=domain,
    )
    numpyro.sample("x", db.numpyro.Path(wells, dt, n=n), obs=x)
