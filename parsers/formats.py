"""Tells a file's format by its first bytes. A reader is imported when it is needed, so that the others cost no time."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from parsers import unreadable
from parsers.access.opener import Opener, OpenFile
from parsers.catalogue import Catalogue
from parsers.gguf import header as gguf
from parsers.imatrix import legacy as imatrix
from parsers.safetensors import header as safetensors
from parsers.text import cleanup
from parsers.text.document import Document


class Format(NamedTuple):
    matches: Callable[[bytes], bool]
    reader: str  # a module with `read(file, opener)`


FORMATS = (
    Format(gguf.matches, "parsers.gguf.reader"),
    Format(safetensors.matches, "parsers.safetensors.reader"),
    Format(imatrix.matches, "parsers.imatrix.legacy"),
)


def format_of(file: OpenFile) -> Format | None:
    return next((candidate for candidate in FORMATS if candidate.matches(file.head)), None)


def read(file: OpenFile, opener: Opener, dtype: str | None) -> Catalogue:
    if binary := format_of(file):
        return import_module(binary.reader).read(file, opener)
    if not file.head or not cleanup.is_text(file.head):
        raise unreadable.explain(file)
    from parsers import text_formats

    return text_formats.read(Document(file, opener, dtype))
