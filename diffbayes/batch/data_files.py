"""The data of a fit, as the command line and configuration files name them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from diffbayes.api.options import Options, option
from diffbayes.data.bias import Harmonic, thermal_energy
from diffbayes.data.files.text import read_text
from diffbayes.data.reading import read
from diffbayes.data.series import Series
from diffbayes.data.windows import parse_windows, read_windows
from diffbayes.errors import InputError, naming_file


class Data(NamedTuple):
    series: list[Series]
    bias: list[Harmonic] | None = None


@dataclass(frozen=True, kw_only=True)
class DataFiles:
    """The files of one fit, and how to read them."""

    files: tuple[str, ...] = ()
    column: str | int | None = option(None, "the values, by name or by number from 1")
    time: str | int | None = option(None, "the times or dates, likewise")
    log: bool = option(False, "fit the natural logarithm of the values")
    windows: str | None = option(
        None, "a file that lists umbrella windows: path, centre, spring constant"
    )
    temperature: float | None = option(None, "that of the windows, in kelvin")
    energy_unit: str | None = option(None, "that of the spring constants: kJ/mol, kcal/mol or kT")
    per_radian: bool = option(False, "the spring constants are per rad², the angles in degrees")

    def __post_init__(self) -> None:
        if bool(self.files) == (self.windows is not None):
            given = "Both are" if self.files else "Neither is"
            raise InputError(f"Give either data files or windows, a list of them. {given} given.")
        if self.windows is not None:
            thermal_energy(self.temperature, self.energy_unit)
            if self.log:
                raise InputError("A window's bias acts on the values themselves. Leave out log.")
        elif self.temperature is not None or self.energy_unit is not None or self.per_radian:
            raise InputError(
                "temperature, energy_unit and per_radian describe umbrella windows. "
                "Give windows in place of the data files, or leave them out."
            )

    @property
    def name(self) -> str:
        return Path(self.windows or self.files[0]).stem

    def paths(self, root: Path) -> dict[str, Path]:
        """Every file that is read, under the name that it was given."""
        if self.windows is None:
            return {name: located(name, root) for name in self.files}
        listing = located(self.windows, root)
        with naming_file(listing):
            windows = parse_windows(read_text(listing), self.temperature)
        return {self.windows: listing} | {w.path: located(w.path, listing.parent) for w in windows}

    def read(self, root: Path, options: Options) -> Data:
        """Relative paths start at `root`."""
        shared: dict[str, Any] = {"column": self.column, "time": self.time}
        shared |= {"dt": options.dt, "time_unit": options.time_unit}
        if self.windows is not None:
            return Data(
                *read_windows(
                    located(self.windows, root),
                    temperature=self.temperature,
                    energy_unit=self.energy_unit,
                    per_radian=self.per_radian,
                    **shared,
                )
            )
        series, seen = [], set()
        for name in self.files:
            path = located(name, root)
            if path.resolve() in seen:
                raise InputError(f"{name} is given twice, and would count twice. Give it once.")
            seen.add(path.resolve())
            runs = read(path, log=self.log, **shared)
            prefix = f"{name}: " if len(self.files) > 1 else ""
            for run in runs if isinstance(runs, list) else [runs]:
                series.append(replace(run, notes=tuple(prefix + note for note in run.notes)))
        return Data(series)


def located(name: str, root: Path) -> Path:
    return root / Path(name).expanduser()
