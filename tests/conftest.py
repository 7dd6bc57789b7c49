import os
import sys
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import diffbayes as db
from diffbayes.runtime import QUICK_COMPILER

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    """Test processes, and the commands that they start, share compiled code."""
    folder = Path(__file__).resolve().parents[1] / ".cache" / "jax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # Much of the tests' time is compilation, so NumPyro's models get the product's settings too.
    flags = (f"--{name}={value}".lower() for name, value in QUICK_COMPILER.items())
    os.environ.setdefault("XLA_FLAGS", " ".join(flags))
    # NumPyro calls LAPACK outside our limit, and its idle threads would spin on the other workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    threadpool_limits(1, user_api="blas")


@pytest.fixture(scope="session")
def double_well():
    """Wells at ±1, and a barrier of 2 kT."""
    return db.Diffusion(
        sigma2=lambda x: 1 + 0.1 * x,
        log_density=lambda x: -2 * (x**2 - 1) ** 2,
        domain=(-2.5, 2.5),
    )


@pytest.fixture(scope="session")
def well_path(double_well):
    return double_well.simulate(5000, dt=0.25, seed=0)


@pytest.fixture(scope="session")
def well_fit(well_path):
    """A default fit. Tests must not change it."""
    return db.fit(np.array(well_path), dt=0.25, progress=False)


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real series in ../shared/data are absent")
    return SHARED / "data"


@pytest.fixture(scope="session")
def oracle():
    if not (SHARED / "reference").is_dir():
        pytest.skip("the reference code in ../shared/reference is absent")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(SHARED / "reference"))
    import oracle

    return oracle
