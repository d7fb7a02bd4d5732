"""Identifiers that do not clash."""

from __future__ import annotations

from collections.abc import Iterable


class Namespace:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        """`wish` if it is still free, else `wish` with a number after it."""
        name = wish
        while name in self._taken:
            self._repeats[wish] = self._repeats.get(wish, 1) + 1
            name = f"{wish}_{self._repeats[wish]}"
        self._taken.add(name)
        return name

    def nested(self) -> Namespace:
        """An inner scope, whose names hide none of this one's."""
        return Namespace(self._taken)
