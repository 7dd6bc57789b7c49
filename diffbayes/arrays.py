"""The type of the arrays that compiled code reads."""

from typing import Any, TypeAlias

# NumPy's when they are prepared, and JAX's once they are traced or on a device.
AnyArray: TypeAlias = Any
