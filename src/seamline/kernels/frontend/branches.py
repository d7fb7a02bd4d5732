"""Follows `#if` and its relatives, as far as their conditions can be decided without a compiler."""

from __future__ import annotations

from dataclasses import dataclass

from seamline.kernels.frontend.macros import Macros, Words

_PREDEFINED = (b"_", b"cl_", b"CL_", b"FP_FAST_")  # how the compilers' own names begin


@dataclass
class _Choice:
    is_open: bool  # no branch has been taken yet
    is_read: bool = False


class Branches:
    """`guess` answers what cannot be decided. `options` may define further names."""

    def __init__(self, macros: Macros, options: bytes, guess: bool) -> None:
        self._macros = macros
        self._options = options
        self._guess = guess
        self._choices: list[_Choice] = []
        self.has_guessed = False

    @property
    def is_read(self) -> bool:
        return not self._choices or self._choices[-1].is_read

    def follow(self, words: Words) -> None:
        """Takes any directive."""
        match words:
            case [b"if" | b"ifdef" | b"ifndef", *_]:
                self._choices.append(_Choice(is_open=self.is_read))
                self._enter(words)
            case [b"elif" | b"else", *_] if self._choices:
                self._enter(words)
            case [b"endif", *_] if self._choices:
                self._choices.pop()

    def _enter(self, words: Words) -> None:
        choice = self._choices[-1]
        choice.is_read = False
        if choice.is_open:
            holds = self._decide([word for word in words if word not in (b"(", b")")])
            self.has_guessed |= holds is None
            choice.is_read = self._guess if holds is None else holds
            choice.is_open = not choice.is_read

    def _decide(self, words: Words) -> bool | None:
        match words:
            case [b"else", *_]:
                return True
            case [b"ifdef", name] | [_, b"defined", name]:
                return self._is_defined(name)
            case [b"ifndef", name] | [_, b"!", b"defined", name]:
                return None if (is_defined := self._is_defined(name)) is None else not is_defined
            case [_, word]:
                value = b"".join(self._macros.expand([word], 0)[0])
                return bool(int(value)) if value.isdigit() else self._is_defined(word) and None
        return None

    def _is_defined(self, name: bytes) -> bool | None:
        if name in self._macros:
            return True
        return None if name.startswith(_PREDEFINED) or name in self._options else False
