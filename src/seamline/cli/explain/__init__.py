"""Run a script unchanged, then report on each of its graphs."""

from seamline.cli.explain.command import add_arguments, run

__all__ = ["add_arguments", "run"]
