"""Refuses a source that would take a compiler's whole stack or the host's whole memory.

The compilers run inside this process, and do neither gracefully. Where only they can decide an
`#if`, a source passes if it does with all such conditions true, or with all of them false.
"""

from __future__ import annotations

import os
from itertools import groupby

from seamline.errors import CompileError
from seamline.kernels import limits
from seamline.kernels.frontend.branches import Branches
from seamline.kernels.frontend.includes import Snapshot
from seamline.kernels.frontend.lexer import Token, tokenize
from seamline.kernels.frontend.macros import Macros
from seamline.kernels.frontend.nesting import Nesting
from seamline.kernels.recursion import deep_recursion

_GUARDS = ([b"if"], [b"ifdef"], [b"ifndef"], [b"pragma", b"once"])
_LEAST_COST = 100  # of reading a header again, in tokens


class _Reader:
    def __init__(self, snapshot: Snapshot, guess: bool) -> None:
        self._headers = snapshot.headers
        self._macros, self._nesting = Macros(snapshot.size()), Nesting()
        options = " ".join(snapshot.source.options).encode(errors="surrogatepass")
        self.branches = Branches(self._macros, options, guess)
        self._seen: set[str] = set()
        self._closed: set[str] = set()  # being read, or perhaps guarded against a second reading
        for name, value in snapshot.source.defines:
            self._macros.define(f"{name} {value}".encode(errors="surrogatepass"))

    def read(self, name: str, text: bytes) -> None:
        tokens, index = tokenize(text), 0
        directives = [token.words()[:2] for token in tokens if token.is_directive]
        self._closed.add(name)
        try:
            for is_directive, run in groupby(tokens, lambda token: token.is_directive):
                words, first, done = [token.text for token in run], index, 0
                while done < len(words):
                    index = first + done
                    if is_directive:
                        self._obey(tokens[index])
                        done += 1
                    elif not self.branches.is_read:
                        done = len(words)
                    else:
                        expansion, done = self._macros.expand(words, done)
                        self._nesting.read(expansion)
                index = first + done
        except limits.Excess as excess:
            line = text.count(b"\n", 0, tokens[index].offset) + 1
            raise CompileError(f"{name}:{line}: error: {excess}") from None
        if not any(words in _GUARDS or words[:1] in _GUARDS for words in directives):
            self._closed.remove(name)

    def _obey(self, directive: Token) -> None:
        self.branches.follow(words := directive.words())
        match words if self.branches.is_read else ():
            case [b"define", *_]:
                self._macros.define(directive.text.partition(b"define")[2])
            case [b"undef", name]:
                self._macros.undefine(name)
            case [b"include", quoted] if (path := os.fsdecode(quoted[1:-1])) in self._headers:
                if path not in self._closed:
                    if path in self._seen:
                        self._macros.spend(max(len(tokenize(self._headers[path])), _LEAST_COST))
                    self._seen.add(path)
                    self.read(path, self._headers[path])


@deep_recursion
def screen(snapshot: Snapshot) -> None:
    for guess in (True, False):
        reader = _Reader(snapshot, guess)
        try:
            return reader.read(snapshot.source.name, snapshot.text)
        except CompileError as error:
            if not guess or not reader.branches.has_guessed:
                raise CompileError(f"cannot compile {snapshot.source.name}:\n{error}") from None
