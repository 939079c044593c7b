"""What goes wrong with an input, in words meant for the person who gave it."""

from collections.abc import Sequence
from dataclasses import dataclass


class InputError(Exception):
    """An input cannot be used. The message names the cause and, where there is one, the remedy."""


class NotFoundError(InputError):
    """There is no such file."""


class NotDecodedError(InputError):
    """A tensor's layout is listed, but its values cannot be read."""


@dataclass(frozen=True)
class Choice:
    """One of the models in a folder or repository. Opening `source` gives it."""

    source: str
    name: str
    files: int
    bytes: int | None


class SeveralModelsError(InputError):
    """A folder or repository holds more than one model. `choices` lists them."""

    def __init__(self, source: str, choices: Sequence[Choice]) -> None:
        super().__init__(source, choices)
        self.source = source
        self.choices = tuple(choices)

    def __str__(self) -> str:
        return f"{self.source} holds {len(self.choices)} models. Choose one."
