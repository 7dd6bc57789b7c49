"""The short-rate model of Chan, Karolyi, Longstaff and Sanders.

    dX = (alpha + beta X) dt + sigma X^gamma dW

The priors and the walls suit rates in per cent, with time in years.
"""

import numpyro
import numpyro.distributions as dist

import diffbayes as db


def model(x=None, dt=1 / 12, domain=(0.01, 100.0), n=None, x0=None):
    alpha = numpyro.sample("alpha", dist.Normal(0, 10))
    beta = numpyro.sample("beta", dist.Normal(0, 2))
    sigma = numpyro.sample("sigma", dist.LogNormal(-1, 2))
    gamma = numpyro.sample("gamma", dist.Uniform(0, 2.5))
    rate = db.Diffusion(
        sigma2=lambda r: sigma**2 * r ** (2 * gamma),
        drift=lambda r: alpha + beta * r,
        domain=domain,
    )
    # Rates need not be stationary, so the first one is taken as given.
    numpyro.sample("x", db.numpyro.Path(rate, dt, start="conditional", n=n, x0=x0), obs=x)
