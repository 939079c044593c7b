"""Metadata values: long arrays that stay packed, and lookups that survive a value of the wrong kind."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from parsers.catalogue import PerLayer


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
    return next((value for key in keys if _is_count(value := metadata.get(key))), None)


def per_layer_at(metadata: Mapping[str, Any], *keys: str) -> PerLayer:
    """The first of `keys` that holds a whole number or a list of them."""
    for key in keys:
        value = metadata.get(key)
        if _is_count(value):
            return value
        if isinstance(value, list) and value and all(map(_is_count, value)):
            return tuple(value)
    return None


def text_at(metadata: Mapping[str, Any], *keys: str) -> str | None:
    """The first of `keys` that holds some text."""
    return next((value for key in keys if isinstance(value := metadata.get(key), str) and value), None)


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 0
