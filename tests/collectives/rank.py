"""One rank of a test: `python -m collectives.rank NAME...` runs these modules of `checks/`.

Starting a job costs seconds, so each runs many checks. The first failure ends it.
"""

import faulthandler
import importlib
import os
import sys
import traceback

from collectives.world import World

PATIENCE = 60  # seconds for one check, after which the stack shows where it hangs


def checks(modules):
    for module in modules:
        members = vars(importlib.import_module(f"collectives.checks.{module}"))
        yield from (member for name, member in members.items() if name.startswith("check_"))


def main(modules):
    world = World()
    for check in checks(modules):
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        try:
            check(world)
        except BaseException:  # which pytest's own failures need
            heading = f"FAILED {check.__name__} on rank {world.rank} of {world.size}"
            print(f"{heading}\n{traceback.format_exc()}", flush=True)
            os._exit(1)  # an orderly exit could wait for the other ranks
        if world.rank == 0:
            print(f"passed {check.__name__}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
