"""Write a path of a known diffusion, drawn from its exact transition law."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from diffbayes.batch.model_files import ModelFile
from diffbayes.batch.outputs import check_destination
from diffbayes.batch.spreadsheets import write_csv
from diffbayes.cli.arguments import assignment, number
from diffbayes.errors import InputError
from diffbayes.saving import replacing


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.py", help="a file that defines `model`, a Diffusion")
    add("-n", type=number, required=True, help="the number of steps; n + 1 values are written")
    add("--dt", type=number, required=True, metavar="STEP", help="the time between values")
    add("--seed", type=number, default=0, help="the seed of the path (default: %(default)s)")
    add("--x0", type=number, help="the first value; by default drawn from the stationary density")
    add(
        "--parameter",
        action="append",
        type=assignment,
        default=[],
        metavar="NAME=VALUE",
        help="an argument of `model`, if that is a function; repeat it for more",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help=".csv for times and values, or .npy for the values alone",
    )


def execute(arguments: Namespace) -> int:
    from diffbayes.runtime import keep_compiled_code

    output, parameters = arguments.output.expanduser(), dict(arguments.parameter)
    if output.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"The output is {output}; give a name that ends in .csv or .npy.")
    file = ModelFile.read(arguments.model.expanduser())
    check_destination(output.parent, [output.name], [file.path])
    keep_compiled_code()
    model = file.diffusion(parameters)
    values = file.simulate(parameters, arguments.n, arguments.dt, arguments.seed, arguments.x0)

    command = ["diffbayes", "fit", str(output)]
    if output.suffix.lower() == ".npy":
        with replacing(output) as partial, partial.open("wb") as stream:
            np.save(stream, values)
        command += ["--dt", str(arguments.dt)]
    else:
        table = pd.DataFrame({"time": _times(len(values), arguments.dt), "value": values})
        time = f"time ({model.time_unit})" if model.time_unit else "time"
        write_csv(table.set_axis([time, model.name], axis="columns"), output)
    if model.periodic:
        command += ["--periodic", "--domain", *map(str, model.domain)]
    print(f"Wrote {len(values):,} values. Fit them with: {shlex.join(command)}")
    return 0


def _times(count: int, dt: float) -> np.ndarray:
    """Rounded to 15 digits, so that 3 × 0.1 is written as 0.3."""
    return np.round(float(dt) * np.arange(count), 14 - int(np.floor(np.log10(dt * count))))
