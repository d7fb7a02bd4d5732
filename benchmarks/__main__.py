import argparse
import dataclasses
import importlib
import json
from pathlib import Path

import seamline as sl

SUITES = ("importing", "launches", "planning", "compiling", "seams", "decoding", "collectives")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    options = parser.parse_args()
    dev, rows = sl.device(), []
    print(f"{dev.name}, {dev._adapter.driver}")
    for suite in options.suites:
        for row in importlib.import_module(f"benchmarks.{suite}").run(dev):
            verdict = "met" if row.met else "MISSED"
            print(
                f"{row.name:<48}{row.value:>8.2f} {row.unit:<12}{row.target:<9}{verdict}",
                flush=True,
            )
            if row.detail:
                print(f"    {row.detail}")
            rows.append({**dataclasses.asdict(row), "met": row.met})
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))


main()
