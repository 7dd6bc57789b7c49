"""The `diffbayes` command."""

from diffbayes.cli.commands import main

__all__ = ["main"]
