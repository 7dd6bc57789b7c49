"""The files that a fit leaves in a folder."""

from collections.abc import Collection, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Literal, get_args

from diffbayes.batch.spreadsheets import write_csv
from diffbayes.errors import InputError
from diffbayes.saving import replacing

if TYPE_CHECKING:
    from diffbayes.api.fit_result import Fit

OutputName = Literal["fit.nc", "summary.csv", "fit.png", "report.html"]
OUTPUT_NAMES: tuple[OutputName, ...] = get_args(OutputName)


def write_outputs(fit: "Fit", folder: Path, names: Collection[str] = OUTPUT_NAMES) -> None:
    """The fit is written first, since the rest can be made again from it."""
    if "fit.nc" in names:
        fit.save(folder / "fit.nc")
    # If a later write fails, an earlier fit's files must not pass for this one's.
    for name in set(names) - {"fit.nc"}:
        (folder / name).unlink(missing_ok=True)
    if "summary.csv" in names:
        write_csv(fit.summary(), folder / "summary.csv")
    if "fit.png" in names:
        from matplotlib.pyplot import close

        figure = fit.plot()
        with replacing(folder / "fit.png") as partial:
            figure.savefig(partial, format="png")
        close(figure)
    if "report.html" in names:
        fit.report(folder / "report.html")


def check_destination(folder: Path, names: Iterable[str], inputs: Collection[Path]) -> None:
    """Refuse a folder that cannot take these files, before any work. Nothing is created."""
    try:
        nearest = next(p for p in (folder, *folder.parents) if p.exists() or p.is_symlink())
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Nothing can be written in {folder}: {error.strerror}. Choose another output."
        ) from None
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"{target} is a folder. Move it, or choose another output.")
        if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
            raise InputError(f"{target} is an input, and would be lost. Choose another output.")
