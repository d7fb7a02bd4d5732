"""Time Seamline against the same kernels under PyOpenCL or CuPy, and check the results."""

from seamline.cli.bench.command import add_arguments, run

__all__ = ["add_arguments", "run"]
