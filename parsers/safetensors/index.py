"""`model.safetensors.index.json`: which shard holds each tensor."""

from contextlib import suppress

from parsers import jsontext
from parsers.access.opener import OpenFile
from parsers.errors import InputError


def matches(head: bytes) -> bool:
    text = jsontext.without_remarks(jsontext.decode(head)).lstrip()
    return text.startswith("{") and '"weight_map"' in text


def weight_map(file: OpenFile) -> dict[str, str]:
    shards = jsontext.read_object(file).get("weight_map")
    if not isinstance(shards, dict) or not shards or not all(isinstance(shard, str) for shard in shards.values()):
        raise InputError(f"The weight_map of {file.name} does not map tensor names to file names.")
    return shards


def shard_names(file: OpenFile) -> list[str]:
    """The shards that the index names inside its own folder."""
    names = []
    for shard in sorted(set(weight_map(file).values())):
        with suppress(InputError):
            names.append(file.beside(shard))
    return names
