"""A seam's function and arguments, as recipes that give them in any call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from seamline.replay.scope import Scope

# A function of the call, and of the command's operands as the seam should see them.
Recipe: TypeAlias = Callable[["Scope", Sequence[Any]], Any]


class Renewed:
    """A container that the function made. Its seams and its result share one in each call."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def __call__(self, scope: Scope, operands: Sequence[Any]) -> Any:
        return scope.once(self, lambda: self._recipe(scope, operands))


@dataclass(eq=False)
class Invocation:
    function: Recipe
    arguments: list[Recipe]
    can_be_frozen: bool  # it takes no host array, whose contents a capture would miss

    def bind(self, scope: Scope, operands: Sequence[Any]) -> list[Any]:
        """The function, then its arguments."""
        return [recipe(scope, operands) for recipe in (self.function, *self.arguments)]
