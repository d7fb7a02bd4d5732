"""Small functions that are generated as a program needs them, most of them for vectors.

A vector operation becomes a call of a function that loops over the lanes. That evaluates each
operand once, lets one scalar rule serve every width, and spares NVRTC a library of templates.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from seamline.kernels import datatypes as dt
from seamline.kernels.cuda.spelling import type_name


class Helpers:
    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}

    def text(self) -> str:
        return "".join(f"{head} {name}{rest}\n" for (head, rest), name in self._names.items())

    def define(
        self, result: str, parameters: Sequence[str], body: Sequence[str], constant: bool = False
    ) -> str:
        """The name of a function whose parameters, of the types given, are `a0`, `a1` and so on.

        A `constant` one may stand in the initializer of constant data.
        """
        listed = ", ".join(f"{type} a{index}" for index, type in enumerate(parameters))
        head = f"sl_inline {'constexpr ' * constant}{result}"
        rest = f"({listed}) {{\n" + "".join(f"    {line}\n" for line in body) + "}"
        return self._names.setdefault((head, rest), f"helper{len(self._names)}")

    def lanewise(
        self,
        result: dt.Vector,
        operands: Sequence[dt.Type],
        lane: Callable[..., str],
        constant: bool = False,
    ) -> str:
        """A function that fills each lane of its result with `lane(*lanes of its operands)`.

        A scalar operand serves every lane, and a pointer to a vector points to each in turn.
        """
        parameters, lanes = [], []
        for index, type in enumerate(operands):
            if isinstance(type, dt.Pointer):
                parameters.append(type_name(type.pointee) + " *")
                lanes.append(f"&a{index}->s[i]")
            else:
                parameters.append(type_name(type))
                lanes.append(f"a{index}.s[i]" if isinstance(type, dt.Vector) else f"a{index}")
        body = (
            f"{type_name(result)} result{{}};",
            "#pragma unroll",
            f"for (int i = 0; i < {result.lanes}; ++i) result.s[i] = {lane(*lanes)};",
            "return result;",
        )
        return self.define(type_name(result), parameters, body, constant)

    def operator(self, result: dt.Vector, operator: str, operands: Sequence[dt.Type]) -> str:
        """A function for a unary, binary or ternary operator on vectors."""

        def lane(*x: str) -> str:
            match operator:
                case "?":
                    return f"sl_top_bit({x[0]}) ? {x[1]} : {x[2]}"
                case "!":
                    return f"-int(!{x[0]})"
                case "==" | "!=" | "<" | ">" | "<=" | ">=" | "&&" | "||":
                    return f"-int({x[0]} {operator} {x[1]})"  # true is all ones
                case "<<" | ">>":
                    return f"{x[0]} {operator} ({x[1]} & {8 * result.element.size - 1})"
            return f"{x[0]} {operator} {x[1]}" if len(x) == 2 else operator + x[0]

        return self.lanewise(result, operands, lane, constant=True)

    def join(self, result: dt.Vector, parts: Sequence[dt.Type]) -> str:
        """A function that strings scalars and vectors together."""
        lanes: list[str] = []
        for index, part in enumerate(parts):
            if isinstance(part, dt.Vector):
                lanes += [f"a{index}.s[{lane}]" for lane in range(part.lanes)]
            else:
                lanes.append(f"a{index}")
        body = ["return {{" + ", ".join(lanes) + "}};"]
        return self.define(type_name(result), [type_name(p) for p in parts], body, constant=True)
