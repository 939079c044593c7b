"""Finds the models in a folder or repository. Names only nominate a file; its content decides the format."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from parsers.access.opener import Opener
from parsers.errors import Choice, InputError, SeveralModelsError
from parsers.formats import format_of
from parsers.safetensors import index
from parsers.shards import ShardSet
from parsers.wording import listed

_WEIGHTS_ENDINGS = (".gguf", ".safetensors", ".sft")
_INDEX = re.compile(r"\.safetensors\.index(\.\w+)?\.json$")
_MOST_SNIFFED = 32


def only_model(opener: Opener, source: str) -> str:
    """The file that opens the folder's one model. Raises `SeveralModelsError` if there is a choice."""
    sizes = opener.folder.listing()
    models = _by_name(opener, sizes) or _by_content(opener, sizes)
    if not models:
        found = f" It has {listed(sorted(sizes), 6)}." if sizes else " It is empty."
        raise InputError(f"{source} holds no GGUF or safetensors model.{found}")
    if len(models) == 1:
        return next(iter(models))
    raise SeveralModelsError(source, [_choice(opener, name, models[name], sizes) for name in sorted(models)])


def _by_name(opener: Opener, sizes: Mapping[str, int | None]) -> dict[str, list[str]]:
    """The file to open for each model, and all the files of its weights."""
    models: dict[str, list[str]] = {}
    indexes = sorted(filter(_INDEX.search, sizes))
    for name, shards in zip(indexes, opener.read_each(indexes, index.shard_names), strict=True):
        # A repository that was resharded often keeps its old index, which names no file that exists.
        if not isinstance(shards, InputError) and (present := [shard for shard in shards if shard in sizes]):
            models[name] = present
    indexed = {shard for shards in models.values() for shard in shards}
    sets: dict[ShardSet | str, list[str]] = defaultdict(list)
    for name in sorted(sizes):
        if name.lower().endswith(_WEIGHTS_ENDINGS) and name not in indexed:
            sets[ShardSet.of(name) or name].append(name)
    models |= {names[0]: names for names in sets.values()}
    return models or {name: [] for name in indexes}


def _by_content(opener: Opener, sizes: Mapping[str, int | None]) -> dict[str, list[str]]:
    """For models under other names, such as Ollama's blobs: looks into the largest files."""
    models = {}
    for name in sorted(sizes, key=lambda name: -(sizes[name] or 0))[:_MOST_SNIFFED]:
        with suppress(InputError):
            if format_of(opener.open(name)):
                models[name] = [name]
    return models


def _choice(opener: Opener, name: str, files: list[str], sizes: Mapping[str, int | None]) -> Choice:
    known = [size for file in files if (size := sizes[file]) is not None]
    shards = ShardSet.of(name)
    title = str(PurePosixPath(name).with_name(shards.title)) if shards else name
    return Choice(opener.folder.address(name), title, len(files), sum(known) if len(known) == len(files) else None)
