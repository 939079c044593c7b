"""Metadata values: long arrays that stay packed, and lookups that survive a value of the wrong kind."""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from parsers.catalogue import PerLayer

_DIGITS = re.compile(r" *[0-9]{1,18} *")


@dataclass(frozen=True)
class PackedArray:
    """A long array, kept as the file's bytes and decoded while it is iterated.

    A vocabulary with its merges is 15 MB like this, and several times that as Python strings.
    """

    length: int
    field_format: str  # struct format of an item or, for strings, of the length before each
    strings: bool
    data: bytes = field(repr=False)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        layout = struct.Struct(self.field_format)
        if not self.strings:
            yield from (value for (value,) in layout.iter_unpack(self.data))
            return
        end = 0
        for _ in range(self.length):
            start = end + layout.size
            end = start + layout.unpack_from(self.data, end)[0]
            yield decode_text(self.data[start:end])


def decode_text(data: bytes | bytearray) -> str:
    r"""UTF-8, with any other byte spelled as `\xff`."""
    return data.decode("utf-8", "backslashreplace")


def count_at(metadata: Mapping[str, Any], *keys: str) -> int | None:
    """The first of `keys` that holds a whole number."""
    return next((count for key in keys if (count := _count(metadata.get(key))) is not None), None)


def per_layer_at(metadata: Mapping[str, Any], *keys: str) -> PerLayer:
    """The first of `keys` that holds a whole number or a list of them."""
    for key in keys:
        value = metadata.get(key)
        if (count := _count(value)) is not None:
            return count
        if isinstance(value, list) and value:
            counts = tuple(count for item in value if (count := _count(item)) is not None)
            if len(counts) == len(value):
                return counts
    return None


def text_at(metadata: Mapping[str, Any], *keys: str) -> str | None:
    """The first of `keys` that holds some text."""
    return next((value.strip() for key in keys if isinstance(value := metadata.get(key), str) and value.strip()), None)


def _count(value: object) -> int | None:
    """Edited configs also spell 32 as 32.0 or "32"."""
    if (isinstance(value, float) and value.is_integer()) or (isinstance(value, str) and _DIGITS.fullmatch(value)):
        value = int(value)
    return value if type(value) is int and value >= 0 else None
