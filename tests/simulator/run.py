"""Runs a command on the simulated driver: python tests/simulator/run.py COMMAND [ARGUMENT...]"""

import os
import sys
from pathlib import Path


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from simulator.activation import export_environment

    export_environment()
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
