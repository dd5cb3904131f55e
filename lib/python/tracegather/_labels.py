"""Encodes the name, the style and the further keywords of a range or a mark for the C library."""

import functools
import json
import numbers
import struct
from collections.abc import Mapping

from . import _library
from ._library import ArgType, Argument

Color = str | int | None
Category = str | int | None
Style = tuple[Color, str | None, Category]  # The middle one is the domain.

PLAIN: Style = (None, None, None)

COLORS = {
    "black": 0x000000,
    "blue": 0x0000FF,
    "brown": 0xA52A2A,
    "cyan": 0x00FFFF,
    "gray": 0x808080,
    "green": 0x008000,
    "magenta": 0xFF00FF,
    "olive": 0x808000,
    "orange": 0xFFA500,
    "pink": 0xFFC0CB,
    "purple": 0x800080,
    "red": 0xFF0000,
    "white": 0xFFFFFF,
    "yellow": 0xFFFF00,
}


def label(name: str | None, style: Style = PLAIN, keywords: Mapping[str, object] | None = None) -> bytes:
    if not keywords:
        return _encode(name, style)
    return _encode(name, style, *(_argument(key, value) for key, value in keywords.items()))


def _argument(key: str, value: object) -> Argument:
    if value is None or isinstance(value, bool):
        return key, ArgType.JSON, json.dumps(value)
    if isinstance(value, numbers.Integral):
        if -(2**63) <= int(value) < 2**63:
            return key, ArgType.INTEGER, int(value)
    elif isinstance(value, numbers.Real):
        # The library takes a real number as its bits.
        return key, ArgType.REAL, struct.unpack("q", struct.pack("d", value))[0]
    return key, ArgType.TEXT, str(value)


@functools.lru_cache(maxsize=4096)
def _encode(name: str | None, style: Style, *further: Argument) -> bytes:
    """Encodes the name with the same arguments as an NVTX range would have."""
    color, domain, category = style
    arguments: list[Argument] = []
    if domain is not None:
        arguments.append(("domain", ArgType.TEXT, domain))
    if category is not None:
        arguments.append(("category", ArgType.INTEGER if type(category) is int else ArgType.TEXT, category))
    if color is not None:
        known = COLORS.get(color.lower(), color) if isinstance(color, str) else color
        arguments.append(
            ("color", ArgType.TEXT, f"#{known & 0xFFFFFF:06x}" if isinstance(known, int) else known)
        )
    return _library.label("" if name is None else str(name), [*arguments, *further])
