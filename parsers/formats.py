"""The formats that we read. To add one, write its module and list it here."""

from collections.abc import Callable
from typing import NamedTuple

from parsers.access.opener import Opener, OpenFile
from parsers.catalogue import Catalogue
from parsers.gguf import reader as gguf
from parsers.safetensors import reader as safetensors


class Format(NamedTuple):
    matches: Callable[[bytes], bool]  # given the first bytes of a file
    read: Callable[[OpenFile, Opener], Catalogue]


FORMATS = (
    Format(gguf.matches, gguf.read),
    Format(safetensors.matches, safetensors.read),
    Format(safetensors.matches_index, safetensors.read_index),
)


def format_of(file: OpenFile) -> Format | None:
    return next((candidate for candidate in FORMATS if candidate.matches(file.head)), None)
