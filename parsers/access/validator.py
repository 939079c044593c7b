"""What a web server says of a file's version, and whether two responses are of the same one."""

from collections.abc import Mapping
from typing import NamedTuple


class Validator(NamedTuple):
    """Either is empty if the server did not send it."""

    etag: str
    last_modified: str

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "Validator":
        return cls(headers.get("ETag", ""), headers.get("Last-Modified", ""))

    def conflicts_with(self, other: "Validator") -> bool:
        """A strong ETag decides alone. A weak one does not promise the same bytes, so the date must agree too."""
        if self.etag and other.etag:
            if self.etag.removeprefix("W/") != other.etag.removeprefix("W/"):
                return True
            if not self.etag.startswith("W/") or not other.etag.startswith("W/"):
                return False
        return bool(self.last_modified and other.last_modified) and self.last_modified != other.last_modified
