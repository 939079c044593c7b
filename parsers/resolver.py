"""The one way in: from a source and an access policy to a catalogue."""

from collections.abc import Sequence
from pathlib import Path

from parsers import synthetic, unreadable
from parsers.access.local import LooseFiles
from parsers.access.locate import locate, tidy
from parsers.access.opener import Opener, Progress
from parsers.access.policy import Policy
from parsers.catalogue import Catalogue
from parsers.discovery import only_model
from parsers.errors import InputError
from parsers.formats import format_of


def resolve(source: str, policy: Policy, progress: Progress | None = None) -> Catalogue:
    source = tidy(source)
    if source == synthetic.SOURCE:
        return synthetic.catalogue()
    folder, name = locate(source, policy)
    return _read(Opener(folder, progress), name, source)


def resolve_files(
    paths: Sequence[str], chosen: str | None, policy: Policy, progress: Progress | None = None
) -> Catalogue:
    """Opens files that were picked together. `chosen` is one of them, where they hold several models."""
    if not (policy.any_path or policy.granted.issuperset(paths)):
        raise InputError("This server does not open its own files.")
    folder = LooseFiles(tuple(map(Path, paths)))
    path = paths[0] if len(paths) == 1 else chosen
    return _read(Opener(folder, progress), Path(path).name if path else None, "Your selection")


def _read(opener: Opener, name: str | None, source: str) -> Catalogue:
    file = opener.open(name or only_model(opener, source))
    found = format_of(file)
    if not found:
        raise unreadable.explain(file)
    catalogue = found.read(file, opener)
    catalogue.source = source
    catalogue.locator = opener.locator()
    return catalogue
