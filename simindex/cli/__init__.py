"""The command-line interface. Each command calls the `Index` method of the same name and prints the result."""

from simindex.cli.main import cli, main

__all__ = ["cli", "main"]
