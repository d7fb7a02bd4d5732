"""Hands tasks to a worker process, and outlives it if a driver crashes or hangs."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
from typing import NamedTuple

PATIENCE = 300  # seconds for one task, after which it counts as hung
WORKER = [sys.executable, "-m", "stress.worker"]


class Outcome(NamedTuple):
    features: list[str]
    driver: str = ""  # as it names itself
    error: str = ""


class Supervisor(contextlib.AbstractContextManager):
    def __init__(self, configuration):
        self._configuration = configuration
        self._process = None

    def __exit__(self, *_):
        self._stop()

    def _scratch_file(self):
        return self._files.enter_context(tempfile.NamedTemporaryFile("a+", errors="replace"))

    def _start(self):
        configuration = self._configuration
        environment = configuration.environment()
        self._files = contextlib.ExitStack()
        self._output, self._reports = self._scratch_file(), self._scratch_file()
        detector = ["oclgrind", "--data-races", "--log", self._reports.name]
        self._process = self._files.enter_context(
            subprocess.Popen(
                [*detector * configuration.finds_races, *WORKER, *configuration, str(PATIENCE)],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                text=True,
            )
        )

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            with contextlib.suppress(BrokenPipeError):
                self._files.close()
            self._process = None

    def run(self, subject, seed):
        if self._process is None:
            self._start()
        self._output.truncate(0)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([subject, seed]), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        answer = json.loads(line) if line else {"error": self._cause_of_death()}
        error = answer.get("error", "") + self._reports.read(2000)
        if not error:
            return Outcome(**answer)
        self._output.seek(0)
        error += self._output.read()[-4000:]
        self._stop()  # a failure may have left the driver in any state
        return Outcome([], error=error)

    def _cause_of_death(self):
        status = self._process.wait()
        if status < 0:
            return f"The process died of {signal.Signals(-status).name}.\n"
        return f"The process ended with status {status}; after a timeout, that is a hang.\n"
