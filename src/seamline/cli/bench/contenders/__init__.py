"""The ways of running a workload: Seamline's, and its peers'."""

from typing import Protocol

from seamline.cli.bench.workload import Arrays


class Contender(Protocol):
    def __call__(self) -> None:
        """Runs one step with the next rate, and waits for the device."""

    def results(self) -> Arrays:
        """The contents of every buffer."""
