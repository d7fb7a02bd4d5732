"""Integer polynomials, in which indices are compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

Atom = tuple[str, Hashable]  # such as ("id", 0) or ("parameter", 3)
Monomial = tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Polynomial:
    terms: frozenset[tuple[Monomial, int]]

    @staticmethod
    def of(value: int | Atom) -> Polynomial:
        return Polynomial.summing([((), value) if isinstance(value, int) else ((value,), 1)])

    @staticmethod
    def summing(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        total: Counter[Monomial] = Counter()
        for monomial, factor in terms:
            total[tuple(sorted(monomial, key=repr))] += factor
        return Polynomial(frozenset(term for term in total.items() if term[1]))

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.summing([*self.terms, *other.terms])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * Polynomial.of(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.summing((a + b, x * y) for a, x in self.terms for b, y in other.terms)

    @property
    def constant(self) -> int:
        return dict(self.terms).get((), 0)

    @property
    def number(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if any(monomial for monomial, _ in self.terms) else self.constant

    def atoms(self) -> set[Atom]:
        return {atom for monomial, _ in self.terms for atom in monomial}

    def substituted(self, value_of: Callable[[Atom], Polynomial]) -> Polynomial:
        total = ZERO
        for monomial, factor in self.terms:
            product = Polynomial.of(factor)
            for atom in monomial:
                product *= value_of(atom)
            total += product
        return total

    def divided(self, atom: Atom) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder."""
        quotient = (
            (monomial[: (at := monomial.index(atom))] + monomial[at + 1 :], factor)
            for monomial, factor in self.terms
            if atom in monomial
        )
        rest = (term for term in self.terms if atom not in term[0])
        return Polynomial.summing(quotient), Polynomial.summing(rest)


ZERO = Polynomial(frozenset())
