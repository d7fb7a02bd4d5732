"""Expands C macros within a budget, to learn what a compiler would be in for.

The tokens are only ever measured, so hidden names and stringified text need not be exact.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seamline.kernels import limits
from seamline.kernels.frontend.lexer import tokenize

Words = Sequence[bytes]

_PASTE, _STRINGIFY = b"@", b"`"  # for `##` and `#`, which would start a directive


class _Macro(NamedTuple):
    parameters: Words | None  # None if it takes no parentheses
    body: Words


class Macros:
    def __init__(self, source_bytes: int) -> None:
        self._defined: dict[bytes, _Macro] = {}
        self._open: set[bytes] = set()  # a macro does not expand within itself
        self._known: dict[tuple[bytes, tuple[Words, ...]], tuple[Words, int]] = {}  # and the cost
        self._spent = -source_bytes  # a large library has more use for macros
        self._depth = 0

    def __contains__(self, name: bytes) -> bool:
        return name in self._defined

    def spend(self, tokens: int) -> None:
        self._spent += tokens
        if self._spent > limits.MAX_EXPANSION:
            raise limits.Excess(
                f"macros and repeated headers expand to more than {limits.MAX_EXPANSION:,} tokens. "
                "Use a loop or a function in place of nested macros"
            )

    def define(self, text: bytes) -> None:
        """`text` is what follows `#define`."""
        line = text.replace(b"\\\n", b"").replace(b"##", _PASTE).replace(b"#", _STRINGIFY)
        if not (tokens := tokenize(line)):
            return
        (name, offset), words = tokens[0], [token.text for token in tokens[1:]]
        self.undefine(name)
        if line.startswith(b"(", offset + len(name)) and b")" in words:
            end = words.index(b")")
            parameters = b"".join(words[1:end]).split(b",")
            self._defined[name] = _Macro(parameters, words[end + 1 :])
        else:
            self._defined[name] = _Macro(None, words)

    def undefine(self, name: bytes) -> None:
        self._defined.pop(name, None)
        self._known.clear()

    def expand(self, words: Words, start: int) -> tuple[Words, int]:
        """What the word at `start` becomes, and where the words after that begin."""
        result, end = words[start : start + 1], start + 1
        if (macro := self._usable(words[start])) and macro.parameters is None:
            result = self._invoke(words[start], macro, ())
        # The last word of an expansion may be a macro that takes the parentheses after it.
        while result and (macro := self._usable(result[-1])) and macro.parameters:
            if (call := _arguments(words, end, len(macro.parameters))) is None:
                break
            arguments, end = call
            result = [*result[:-1], *self._invoke(result[-1], macro, arguments)]
        return result, end

    def _usable(self, name: bytes) -> _Macro | None:
        return None if name in self._open else self._defined.get(name)

    def _expanded(self, words: Words) -> Words:
        if self._defined.keys().isdisjoint(words):
            return words
        self._depth += limits.BRACKET
        if self._depth > limits.MAX_NESTING:
            raise limits.too_deep()
        result: list[bytes] = []
        start = 0
        while start < len(words):
            part, start = self.expand(words, start)
            result += part
        self._depth -= limits.BRACKET
        return result

    def _invoke(self, name: bytes, macro: _Macro, arguments: tuple[Words, ...]) -> Words:
        if known := self._known.get((name, arguments)):
            self.spend(known[1])
            return known[0]
        before = self._spent
        body = self._substituted(macro, arguments)
        self._open.add(name)
        result = self._expanded(body)
        self._open.remove(name)
        self._known[name, arguments] = result, self._spent - before
        return result

    def _substituted(self, macro: _Macro, arguments: tuple[Words, ...]) -> Words:
        names = (p.removesuffix(b"...") or b"__VA_ARGS__" for p in macro.parameters or ())
        given, ready = dict(zip(names, arguments, strict=True)), dict[bytes, Words]()
        result: list[bytes] = []
        for before, word, after in _with_neighbours(macro.body):
            if word in (_PASTE, _STRINGIFY):
                continue
            part = [b'""'] if before == _STRINGIFY else given.get(word, [word])
            if word in given and _PASTE not in (before, after):
                part = ready[word] = ready[word] if word in ready else self._expanded(part)
            self.spend(len(part))
            if before == _PASTE and part and result and result[-1] != b",":
                part = [result.pop() + part[0], *part[1:]]
            result += part
        return result


def _with_neighbours(words: Words) -> Iterator[tuple[bytes, bytes, bytes]]:
    return zip([b"", *words], words, [*words[1:], b""], strict=False)


def _arguments(words: Words, start: int, count: int) -> tuple[tuple[Words, ...], int] | None:
    """The `count` arguments in the parentheses at `start`, the last with all the rest."""
    cuts, depth = [start], 0
    for index in range(start, len(words)):
        word = words[index]
        depth += (word == b"(") - (word == b")")
        if word == b"," and depth == 1 and len(cuts) < count:
            cuts.append(index)
        elif depth <= 0:
            if index == start:
                return None
            found = [tuple(words[a + 1 : b]) for a, b in zip(cuts, [*cuts[1:], index], strict=True)]
            return (*found, *[()] * (count - len(found))), index + 1
    return None
