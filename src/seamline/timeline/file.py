"""The trace file, in Chrome's JSON format.

Events are spooled to a temporary file as they come. At the end each rank adds its own to the one
shared file, under a lock. That file's last line names the job and its ranks so far, which is how a
rank tells its own job's file from an old one.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from seamline.errors import ArgumentError

_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID")
_JOBS = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")
_LONGEST_TAIL = 1 << 16


class TraceFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.rank = int(next((os.environ[name] for name in _RANKS if name in os.environ), 0))
        self._job = "/".join(filter(None, map(os.environ.get, _JOBS))) or str(os.getppid())
        self._path = Path(path).absolute()
        try:
            self._path.open("ab").close()
            self._spool = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
        except OSError as error:
            raise ArgumentError(f"trace: cannot write {path}: {error.strerror}") from None
        self._spool.write(
            self._line(ph="M", name="process_name", args={"name": f"rank {self.rank}"})
        )

    def _line(self, **event: Any) -> bytes:
        return json.dumps({"pid": self.rank, **event}).encode()

    def add(self, **event: Any) -> None:
        self._spool.write(b",\n" + self._line(**event))

    def _ranks_in(self, file: IO[bytes]) -> list[int]:
        """Those of this job that are in the file. Leaves its position before the last line."""
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _LONGEST_TAIL, 0))
        tail = file.read().rpartition(b"\n")[2]
        file.seek(size - len(tail))
        try:
            fields = json.loads(b"{" + tail.removeprefix(b"],"))
            return list(fields["ranks"]) if fields["job"] == self._job else []
        except (ValueError, KeyError):
            return []

    def close(self) -> None:
        with self._spool, open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            ranks = self._ranks_in(file)
            if not ranks or self.rank in ranks:
                ranks = []
                file.seek(0)
            file.truncate()
            file.write(b"," if ranks else b'{"traceEvents": [\n')
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, file)
            summary = json.dumps({"job": self._job, "ranks": [*ranks, self.rank]})
            file.write(b"\n]," + summary[1:].encode())
