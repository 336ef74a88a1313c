"""The `distpairs` command."""

from distpairs.cli.entry import main

__all__ = ["main"]
