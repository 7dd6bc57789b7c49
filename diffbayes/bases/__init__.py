"""Function bases and interpolation. NumPy and SciPy only."""
