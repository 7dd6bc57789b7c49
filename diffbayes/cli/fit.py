"""Fit data files, and write fit.nc, summary.csv, fit.png and report.html."""

from argparse import ArgumentParser, Namespace
from dataclasses import Field, fields
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Any, get_args, get_origin

from diffbayes.api.options import Options
from diffbayes.batch.data_files import DataFiles
from diffbayes.batch.fitting import fit_data
from diffbayes.batch.outputs import OUTPUT_NAMES, check_destination, write_outputs
from diffbayes.cli.arguments import assignment, number
from diffbayes.priors.wavelet import PaperPrior, WaveletPrior

_OTHER_NAMES = {"windows": ["--metadata"]}
_WRITERS = ("h5netcdf", "jinja2", "matplotlib.figure", "matplotlib.backends.backend_agg")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="series of one diffusion")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="default: out/ and the first file's name"
    )
    parser.add_argument("--no-progress", action="store_true", help="show no progress bar")
    for title, table in (("reading", DataFiles), ("fitting", Options)):
        group = parser.add_argument_group(title)
        for option in fields(table):
            if "help" in option.metadata:
                flags = [f"--{option.name.replace('_', '-')}", *_OTHER_NAMES.get(option.name, [])]
                group.add_argument(*flags, **_flag_settings(option))


def execute(arguments: Namespace) -> int:
    given: dict[str, Any] = dict(vars(arguments))
    given.update(files=tuple(arguments.files), prior=dict(arguments.prior))
    options = Options(**{option.name: given[option.name] for option in fields(Options)})
    files = DataFiles(**{option.name: given[option.name] for option in fields(DataFiles)})
    folder = (arguments.output or Path("out", files.name)).expanduser()
    data = files.read(Path(), options)
    check_destination(folder, OUTPUT_NAMES, files.paths(Path()).values())
    notes = tuple(dict.fromkeys(note for series in data.series for note in series.notes))
    for note in notes:
        print(f"Note: {note}", flush=True)

    imports = _prepare_process()
    fit = fit_data(data, options, folder / ".checkpoint", progress=not arguments.no_progress)
    imports.join()
    write_outputs(fit, folder)
    print("\n".join(line for line in repr(fit).splitlines() if not line.endswith(notes)))
    print(f"Wrote {', '.join(OUTPUT_NAMES)} in {folder}")
    return 0 if fit.diagnostics.ok else 1


def _flag_settings(option: Field[Any]) -> dict[str, Any]:
    meaning, kinds = option.metadata["help"], get_args(option.type) or (option.type,)
    if option.name == "prior":
        own, paper = (", ".join(f.name for f in fields(p)) for p in (WaveletPrior, PaperPrior))
        meaning = f"one setting of the prior; repeat it for more: {own}; with paper=true: {paper}"
        return {
            "action": "append",
            "type": assignment,
            "default": [],
            "metavar": "NAME=VALUE",
            "help": meaning,
        }
    if bool in kinds:
        return {"action": "store_true", "help": meaning}
    if any(get_origin(kind) is tuple for kind in kinds):
        return {"nargs": 2, "type": number, "metavar": ("LOW", "HIGH"), "help": meaning}
    default = "" if option.default is None else " (default: %(default)s)"
    kind = str if str in kinds else number
    return {"type": kind, "default": option.default, "help": meaning + default}


def _prepare_process() -> Thread:
    """Import the writers on a spare core, while the fit waits for compiled code."""
    from diffbayes.runtime import keep_compiled_code

    keep_compiled_code()
    import_module("diffbayes.api.fitting")  # first, since two threads must not share an import
    imports = Thread(target=lambda: [import_module(name) for name in _WRITERS])
    imports.start()
    return imports
