"""Studies of accuracy and speed. Run them from the project's root: `python -m benchmarks.NAME`."""
