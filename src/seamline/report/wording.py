"""Counts, sizes, places and users' labels, as every report spells them."""

from __future__ import annotations

import os

from seamline.location import Location


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def size(nbytes: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >= 1 << power:
            return f"{nbytes / (1 << power):.1f} {unit}"
    return counted(nbytes, "byte")


def printable(text: str) -> str:
    """One line, without the characters that steer a terminal or that XML forbids."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def clipped(text: str, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else text[: width - 3] + "..."


def short(location: Location) -> str:
    return f"{clipped(os.path.basename(location.file), 28)}:{location.line}"
