"""Time the GPU path, and check its posterior against the CPU's on the same machine."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import jax
import numpy as np
import pandas as pd

from benchmarks import cases
from diffbayes.sampling.convergence import rhat_and_ess

MAKERS = {
    "plain, 1e4": partial(cases.plain, cases.WELLS),
    "circle": cases.FEATURES["circle"],
    "umbrella": cases.umbrella,
    "uneven times, 1e4": partial(cases.uneven, n=10_000),
    "noise, 1e4": partial(cases.noisy, n=10_000),
}


def measure(pair: list[tuple]) -> dict:
    """Fit two data sets; the second call is warm."""
    import diffbayes as db

    seconds = []
    for data, options, _ in pair:
        start = time.perf_counter()
        fit = db.fit(data, progress=False, **options)
        seconds.append(time.perf_counter() - start)
    grid = pair[-1][2]
    values = np.concatenate([fit.drift(grid), fit.sigma2(grid)], axis=2)
    return {
        "seconds": seconds,
        "ok": fit.diagnostics.ok,
        "mean": values.mean(axis=(0, 1)),
        "sd": values.std(axis=(0, 1)),
        "ess": rhat_and_ess(values.transpose(2, 0, 1))[1],
    }


def main() -> None:
    if jax.default_backend() == "cpu":
        raise SystemExit("JAX sees no accelerator. Install a build of JAX for your GPU.")
    print(jax.devices()[0].device_kind, "against", os.cpu_count(), "CPU cores")
    os.environ["JAX_PLATFORMS"] = "cpu"  # for the child; this process has chosen already
    rows = {}
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        for name, make in MAKERS.items():
            with jax.default_device(jax.devices("cpu")[0]):
                pair = [make(seed)[1:] for seed in (0, 1)]
            gpu, cpu = measure(pair), child.submit(measure, pair).result()
            error = cpu["sd"] * np.sqrt(1 / cpu["ess"] + 1 / gpu["ess"])
            rows[name] = {
                f"{side} {label}": value
                for side, result in (("GPU", gpu), ("CPU", cpu))
                for label, value in (
                    ("cold s", result["seconds"][0]),
                    ("warm s", result["seconds"][1]),
                    ("ESS/s", result["ess"].min() / result["seconds"][1]),
                    ("ok", result["ok"]),
                )
            } | {
                "largest difference, MC sds": np.abs((gpu["mean"] - cpu["mean"]) / error).max(),
                "sd ratio": np.mean(gpu["sd"] / cpu["sd"]),
            }
            print(name, rows[name], flush=True)
    print(pd.DataFrame(rows).T.infer_objects().round(2).to_string())


if __name__ == "__main__":
    main()
