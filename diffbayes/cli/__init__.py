"""The `diffbayes` command."""

from diffbayes.cli.commands import main, run_process

__all__ = ["main", "run_process"]
