"""Colours. A bit width has the same one everywhere.

The scale runs from yellow to indigo and darkens at every step, so its order survives any colour blindness.
Floats are grey: they are what was left alone.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

Stops = Sequence[tuple[float, str]]

UNKNOWN = "#d98cb3"
SELECTION = "#f0502f"
ACCENT = "#6366f1"
NEUTRAL = "#8b95a7"
HEAT: Stops = ((0, "#fde9c9"), (0.35, "#f7a860"), (0.7, "#d1524f"), (1, "#6d1f5e"))

_BITS: Stops = (
    (1, "#fdf0a8"),
    (2, "#f9d96b"),
    (3, "#aedc94"),
    (4, "#57c0b0"),
    (5, "#3399c6"),
    (6, "#3a69bb"),
    (8, "#54409f"),
    (12, "#6b6396"),
    (16, "#8791a5"),
    (32, "#bcc3cf"),
)
_SHADES = (0, -0.22, 0.3, -0.4, 0.5, -0.11, 0.15)  # towards white, or black


def of_bits(bits: float | None) -> str:
    return UNKNOWN if bits is None else along(_BITS, bits)


def of_kinds(kinds: Iterable[tuple[str, float | None]]) -> dict[str, str]:
    """A colour for each (name, bits). The first of a width gets the width's colour, and the others shades of it."""
    seen: Counter[float | None] = Counter()
    colours = {}
    for name, bits in kinds:
        shade = _SHADES[seen[bits] % len(_SHADES)]
        colours[name] = _mix(of_bits(bits), "#ffffff" if shade > 0 else "#000000", abs(shade))
        seen[bits] += 1
    return colours


def of_size(size: int, smallest: int, largest: int) -> str:
    """On a logarithmic scale; anything below `smallest` gets the palest colour."""
    if largest <= smallest:
        return along(HEAT, 0.5 if size >= smallest else 0)
    return along(HEAT, math.log(max(size, smallest) / smallest) / math.log(largest / smallest))


def along(stops: Stops, value: float) -> str:
    for (low, start), (high, end) in pairwise(stops):
        if value <= high:
            return _mix(start, end, max(0, value - low) / (high - low))
    return stops[-1][1]


def _mix(start: str, end: str, share: float) -> str:
    channels = zip(bytes.fromhex(start[1:]), bytes.fromhex(end[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in channels).hex()
