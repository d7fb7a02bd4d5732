"""Translates `printf`. CUDA's knows neither vectors nor `hh`, and takes at most 32 values."""

from __future__ import annotations

import re

from seamline.kernels import datatypes as dt
from seamline.kernels import syntax as s
from seamline.kernels.cuda.helpers import Helpers
from seamline.kernels.cuda.spelling import Untranslatable, type_name
from seamline.kernels.printer import quote

_MOST_VALUES = 32
_PIECE = re.compile(
    rb"(?P<text>(?:[^%]|%%)+)"
    rb"|%(?P<style>[-+ #0]*\d*(?:\.\d*)?)(?:v(?P<lanes>\d+))?"
    rb"(?P<length>hh|hl|h|ll|l|z|)(?P<kind>.?)"
)
_INTEGERS = {b"hh": "char", b"h": "short", b"hl": "int", b"": "int"}


def function_for(call: s.Builtin, helpers: Helpers) -> str:
    """A function that prints the arguments after the format."""
    format, *values = call.arguments
    while isinstance(format, s.Cast):
        format = format.operand
    if not isinstance(format, s.String):
        raise Untranslatable("the format of 'printf' must be a string literal")

    calls: list[tuple[bytearray, list[str]]] = [(bytearray(), [])]
    pending = enumerate(values)
    for piece in _PIECE.finditer(format.value):
        if piece["text"]:
            calls[-1][0].extend(piece["text"])
            continue
        index, value = next(pending, (0, None))
        lanes = value.type.lanes if value and isinstance(value.type, dt.Vector) else 0
        if value is None or lanes != int(piece["lanes"] or 0):
            raise Untranslatable(f"'printf' has no argument that suits '{piece[0].decode()}'")
        operands = [f"a{index}.s[{lane}]" for lane in range(lanes)] or [f"a{index}"]
        if len(calls[-1][1]) + len(operands) > _MOST_VALUES:
            calls.append((bytearray(), []))
        conversion, cast = _conversion(piece)
        calls[-1][0].extend(b",".join([conversion] * len(operands)))
        calls[-1][1].extend(cast + operand for operand in operands)

    body = [f"printf({', '.join([quote(bytes(text)), *operands])});" for text, operands in calls]
    parameters = [
        "const volatile void *" if isinstance(value.type, dt.Pointer) else type_name(value.type)
        for value in values
    ]
    return helpers.define("int", parameters, [*body, "return 0;"])


def _conversion(piece: re.Match[bytes]) -> tuple[bytes, str]:
    """CUDA's conversion for one value, and the cast that the value needs for it."""
    kind, length, cast = piece["kind"], b"", ""
    if kind and kind in b"diouxX":
        length = b"" if piece["length"] in _INTEGERS else b"ll"
        sign = "signed" if kind in b"di" else "unsigned"
        cast = f"({sign} {_INTEGERS.get(piece['length'], 'long long')})"
    elif kind and kind in b"aAeEfFgG":
        cast = "(double)"
    elif kind in (b"s", b"p"):
        cast = "(const char *)"
    elif kind != b"c":
        raise Untranslatable(f"'printf' has no conversion '{piece[0].decode(errors='replace')}'")
    return b"%" + piece["style"] + length + kind, cast
