"""Gathers what a user gives to `compile` into a `Source`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from seamline.kernels import limits
from seamline.kernels.source import Source
from seamline.location import bad_argument


def _read(path: Path) -> str:
    data = limits.read_file(path, limits.MAX_SOURCE_BYTES)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _macro_text(value: Any) -> str:
    if value is None:
        return "1"
    return str(int(value)) if isinstance(value, bool | np.bool_) else str(value)


def _flags(options: str | Iterable[str]) -> list[str]:
    if isinstance(options, str):
        return shlex.split(options)
    # "-D NAME" is one item to some users and two to others; a joined value may hold spaces.
    return [
        flag
        for option in options
        for flag in ([option] if option[:2] in ("-D", "-I") else option.split())
    ]


def load_source(
    source: str | os.PathLike[str],
    defines: Mapping[str, Any] | None = None,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    options: str | Iterable[str] = (),
) -> Source:
    folders: list[Any]
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
    if isinstance(source, os.PathLike):
        path = Path(source).absolute()
        text, name = _read(path), str(path)
        folders.insert(0, path.parent)
    elif isinstance(source, str):
        text, name = source, "<source>"
        if len(text) > limits.MAX_SOURCE_BYTES:
            raise limits.too_large("the source", limits.MAX_SOURCE_BYTES)
    else:
        problem = f"the source is text or a pathlib.Path, not {type(source).__name__}"
        raise bad_argument("compile", problem)
    if not isinstance(defines, Mapping | None):
        raise bad_argument("compile", f"defines maps names to values; got {defines!r}")

    macros = {macro: _macro_text(value) for macro, value in (defines or {}).items()}
    others = []
    flags = iter(_flags(options))
    for flag in flags:
        if flag.startswith("-D"):
            macro, has_value, value = (flag[2:].strip() or next(flags, "")).partition("=")
            macros[macro] = value if has_value else "1"
        elif flag.startswith("-I"):
            folders.append(flag[2:].strip() or next(flags, ""))
        else:
            others.append(flag)
    return Source(
        text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"),
        name,
        tuple(macros.items()),
        tuple(os.path.abspath(folder) for folder in folders),
        tuple(others),
    )
