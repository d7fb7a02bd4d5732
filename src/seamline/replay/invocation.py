"""A seam's function and arguments, as recipes that give them in any call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from seamline.replay.scope import Scope

# A function of the call, and of the command's operands as the seam should see them.
Recipe: TypeAlias = Callable[["Scope", Sequence[Any]], Any]

# Is called just before a seam, and gives a function to call just after it, which may raise.
Check: TypeAlias = Callable[["Scope"], Callable[[], None]]


def constant(value: Any) -> Recipe:
    return lambda scope, operands: value


class Renewed:
    """An object that the function made. Its seams and its result share one in each call."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __call__(self, scope: Scope, operands: Sequence[Any]) -> Any:
        return scope.once(self, lambda: self.recipe(scope, operands))


@dataclass(eq=False)
class Invocation:
    function: Recipe
    arguments: list[Recipe]
    can_be_frozen: bool  # it takes no host array, whose contents a capture would miss
    lookups: Renewed | None = None  # finds outside objects, before any seam can rebind them
    checks: list[Check] = field(default_factory=list)

    def bind(self, scope: Scope, operands: Sequence[Any]) -> list[Any]:
        """The function, then its arguments."""
        if self.lookups:
            self.lookups(scope, ())
        bound = [recipe(scope, operands) for recipe in (self.function, *self.arguments)]
        if self.checks:
            bound[0] = partial(self._checked, scope, bound[0])
        return bound

    def _checked(self, scope: Scope, function: Callable[..., Any], *args: Any) -> None:
        afterwards = [check(scope) for check in self.checks]
        function(*args)
        for verify in afterwards:
            verify()
