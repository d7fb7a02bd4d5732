"""Reads a CUDA C++ source's own headers into memory.

NVRTC neither lists the files that it opens nor accepts a byte-order mark. So every `#include` is
followed here, in skipped branches too, and pointed at a clean copy under its absolute path. The
copies key the cache, and templates are instantiated from them even if the files change later.
"""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from seamline.errors import CompileError
from seamline.kernels.frontend.lexer import tokenize
from seamline.kernels.source import Source

_UNFOLLOWED = (b"__has_include", b"include_next")


@dataclass(slots=True)
class Snapshot:
    source: Source
    text: bytes = b""
    headers: dict[str, bytes] = field(default_factory=dict)  # by absolute path
    foreign: list[str] = field(default_factory=list)  # as spelled: CUDA's own, or missing
    complete: bool = True  # False if the compiler may open other files of the user's


def take_snapshot(source: Source) -> Snapshot:
    snapshot = Snapshot(source, complete=not any("include" in flag for flag in source.options))
    text = source.text.encode(errors="surrogatepass")
    snapshot.text = _redirected(snapshot, text, os.path.abspath(source.name))
    return snapshot


def _operands(text: bytes) -> Iterator[int]:
    """Where the file name of each `#include` starts."""
    for token in tokenize(text) if b"include" in text else []:
        words = tokenize(token.text[1:]) if token.is_directive else []
        if len(words) > 1 and words[0].text == b"include":
            yield token.offset + 1 + words[1].offset


def _redirected(snapshot: Snapshot, text: bytes, path: str) -> bytes:
    if any(word in text for word in _UNFOLLOWED):
        snapshot.complete = False
    pieces, copied = [], 0
    for start in _operands(text):
        closer = {b'"': b'"', b"<": b">"}.get(text[start : start + 1])
        if closer is None or (end := text.find(closer, start + 1)) < 0:  # a macro names the file
            snapshot.complete = False
            continue
        nearby = [os.path.dirname(path)] if closer == b'"' else []
        if header := _follow(snapshot, os.fsdecode(text[start + 1 : end]), nearby):
            pieces += [text[copied:start], b'"', os.fsencode(header), b'"']
            copied = end + 1
    return b"".join([*pieces, text[copied:]])


def _follow(snapshot: Snapshot, spelling: str, nearby: list[str]) -> str | None:
    """Adds a header and those that it includes. Returns its name in the snapshot."""
    places = (os.path.join(each, spelling) for each in (*nearby, *snapshot.source.include_dirs))
    if (found := next(filter(os.path.isfile, places), None)) is None:
        snapshot.foreign.append(spelling)
        return None
    path = os.path.join(os.path.realpath(os.path.dirname(found)), os.path.basename(found))
    if '"' in path:  # no directive can spell it
        snapshot.complete = False
        return None
    if path not in snapshot.headers:
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise CompileError(f"cannot read {path}: {error.strerror}") from None
        text = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        snapshot.headers[path] = text  # ends a cycle
        snapshot.headers[path] = _redirected(snapshot, text, path)
    return path
