"""The static restraint of an umbrella window."""

import math
import numbers
from dataclasses import dataclass

import numpy as np

from diffbayes.errors import InputError

_GAS_CONSTANT = 8.31446261815324e-3  # kJ/mol/K
_BOLTZMANN = {"kj/mol": _GAS_CONSTANT, "kcal/mol": _GAS_CONSTANT / 4.184}


@dataclass(frozen=True)
class Harmonic:
    """The potential `k/2 (x - center)^2`.

    Attributes:
        center: Its minimum, in the unit of x.
        k: The spring constant, in the unit of `kT` per squared unit of x.
        kT: The thermal energy, in the energy unit of `k`.
        per_radian: `k` is per rad², while x and `center` are in degrees.
    """

    center: float
    k: float
    kT: float = 1.0
    per_radian: bool = False

    def __post_init__(self) -> None:
        for name in ("center", "k", "kT"):
            object.__setattr__(self, name, _finite(getattr(self, name), f"Harmonic's {name}"))
        if self.k < 0:
            raise InputError(f"The spring constant k is {self.k:g}; it must be 0 or more.")
        if self.kT <= 0:
            raise InputError(f"kT is {self.kT:g}; give a positive energy in the unit of k.")

    def energy(self, x: np.ndarray, period: float | None = None) -> np.ndarray:
        """The potential in kT. On a circle of length `period`, along the shortest arc."""
        distance = np.asarray(x, dtype=np.float64) - self.center
        if period is not None:
            distance = distance - period * np.rint(distance / period)
        if self.per_radian:
            distance = np.radians(distance)
        return 0.5 * self.k / self.kT * distance**2

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.energy(x)


def thermal_energy(temperature: float | None, energy_unit: str | None) -> float:
    """kT in "kJ/mol", "kcal/mol" or "kT", at a temperature in kelvin. "kT" needs none."""
    unit = energy_unit.strip().lower() if isinstance(energy_unit, str) else None
    if unit != "kt" and unit not in _BOLTZMANN:
        given = "not given" if energy_unit is None else repr(energy_unit)
        raise InputError(
            f"The energy unit of the spring constants is {given}. "
            "Set energy_unit to kJ/mol, kcal/mol or kT."
        )
    if temperature is not None and _finite(temperature, "The temperature") <= 0:
        raise InputError(f"The temperature is {temperature}; give it in kelvin, above 0.")
    if unit == "kt":
        return 1.0
    if temperature is None:
        raise InputError(f"Energies in {energy_unit} need a temperature. Give it in kelvin.")
    return _BOLTZMANN[unit] * float(temperature)


def _finite(value: object, label: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{label} is {value!r}; give one finite number.")
    return float(value)
