"""Solve A x = A @ ones by conjugate gradient, eagerly and as a replayed graph."""

from seamline.cli.demo.command import add_arguments, run

__all__ = ["add_arguments", "run"]
