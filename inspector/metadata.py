"""Searches a catalogue's metadata, down to the items of its longest arrays."""

import json
from dataclasses import dataclass
from itertools import islice
from typing import Any

from parsers.catalogue import Catalogue
from parsers.metadata import ArrayPreview, LongArray

_MOST_ITEMS = 200


@dataclass(frozen=True)
class Entry:
    """A key with its value as text or, for an array, some of its items by position."""

    key: str
    text: str = ""
    length: int | None = None
    items: tuple[tuple[int, str], ...] = ()
    matches: int | None = None  # how many items the search found, where the key itself did not match
    shortened: bool = False  # the source itself gives only these


def search(catalogue: Catalogue, words: str = "") -> list[Entry]:
    needle = words.strip().lower()
    entries = []
    for key, value in catalogue.metadata.items():
        in_key = needle in key.lower()
        if not isinstance(value, list | LongArray):
            if in_key or needle in _text(value).lower():
                entries.append(Entry(key, _text(value)))
        elif in_key:
            items = tuple(enumerate(map(_text, islice(value, _MOST_ITEMS))))
            entries.append(Entry(key, length=len(value), items=items, shortened=isinstance(value, ArrayPreview)))
        elif found := [(position, text) for position, text in enumerate(map(_text, value)) if needle in text.lower()]:
            entries.append(Entry(key, length=len(value), items=tuple(found[:_MOST_ITEMS]), matches=len(found)))
    return entries


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.7g}"  # the digits that a float32 has
    if type(value) is int:
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=lambda array: f"{len(array):,} items")
