"""`plan.to_dot()`: commands and their order, with each segment as a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seamline.report.explain import short

if TYPE_CHECKING:
    from seamline.report.plan import Plan


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def to_dot(plan: Plan) -> str:
    lines = [f"digraph {_quoted(plan._recording.name)} {{", "  node [shape=box];"]
    for number, segment in enumerate(plan.segments):
        lines += [f"  subgraph cluster_{number} {{", f"    label={_quoted(segment.path.label)};"]
        lines += [
            f"    c{command.index} [label={_quoted(command.label, short(command.location))}];"
            for command in segment.commands
        ]
        lines.append("  }")
    for command in plan.commands:
        lines += [f"  c{requisite} -> c{command.index};" for requisite in command.requisites]
    return "\n".join([*lines, "}"])
