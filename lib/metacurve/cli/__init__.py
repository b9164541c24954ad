"""The command-line interface. It imports the notebook modules only when a command runs."""

from metacurve.cli.commands import main

__all__ = ["main"]
