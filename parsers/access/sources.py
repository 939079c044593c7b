"""The two things that a place with files must provide, and the locator that finds a file again."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import ClassVar, Protocol

from parsers.errors import InputError


class ByteSource(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def version(self) -> str:
        """Changes when the file does."""

    def read(self, offset: int, length: int) -> bytes:
        """Blocks until the bytes are there. Returns fewer only at the end of the file."""


class Folder(Protocol):
    """A picklable place that holds files. Names are relative to it and use `/`."""

    is_remote: ClassVar[bool]

    @property
    def title(self) -> str: ...

    def open(self, name: str) -> ByteSource:
        """May put off any error until the first read."""

    def listing(self, *, deep: bool = True) -> Mapping[str, int | None]:
        """The names and sizes of its files, as far as they can be listed. Unless `deep`, it may skip its folders."""

    def address(self, name: str) -> str:
        """A source that opens `name`."""


@dataclass(frozen=True)
class Locator:
    """The way back to the files that a catalogue was read from."""

    folder: Folder
    sizes: Mapping[str, int]
    versions: Mapping[str, str]

    def check_unchanged(self, name: str, source: ByteSource) -> None:
        if source.version != self.versions[name]:
            raise InputError(f"{name} has changed since it was opened. Open it again.")


def stays_inside(name: str) -> bool:
    """Whether a relative name stays in its folder on every platform. Links are followed: the Hub's cache uses them."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and name.isprintable()
