"""Ollama's manifests. A "layer" there is a file: the model, its projector, a template, a licence.

STORE/manifests/HOST/NAMESPACE/MODEL/TAG     {"schemaVersion": 2, "layers": [{"mediaType", "digest", "size"}]}
STORE/blobs/sha256-HEX
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from parsers.access.local import LocalFolder
from parsers.access.opener import Opener
from parsers.catalogue import Catalogue, Finding, Summary, Tally, Totals
from parsers.errors import InputError, NotFoundError
from parsers.gguf import reader as gguf
from parsers.metadata import count_at, flattened, objects, text_at
from parsers.text.document import Document

_MEDIA_TYPE = "application/vnd.ollama.image."
_WEIGHTS = ("model", "projector", "adapter", "tensor")
_DIGEST = re.compile(r"sha256[:-]([0-9a-f]{64})")


class _Layer(NamedTuple):
    kind: str
    blob: str | None  # None unless the digest is a real one, since it becomes a path
    bytes: int | None


def matches(document: Document) -> bool:
    return bool(_layers(document))


def read(document: Document) -> Catalogue:
    layers = _layers(document)
    findings = document.json_faults()
    if any(layer.blob is None for layer in layers):
        findings.append(Finding("error", "A digest is not sha256 with 64 hex digits, so its file was not looked for."))
    catalogue = _from_store(document, layers, findings) or _summary(layers, findings, whole=not document.json.fault)
    catalogue.name = _title(document)
    catalogue.findings += findings
    for layer in layers:
        catalogue.metadata.setdefault(f"ollama.{layer.kind}", layer.blob)
    return catalogue


def _layers(document: Document) -> list[_Layer]:
    layers = []
    for entry in filter(document.json.is_whole, objects(document.object.get("layers"))):
        if (media_type := text_at(entry, "mediaType") or "").startswith(_MEDIA_TYPE):
            digest = _DIGEST.fullmatch(text_at(entry, "digest") or "")
            layers.append(
                _Layer(media_type.removeprefix(_MEDIA_TYPE), digest and f"sha256-{digest[1]}", count_at(entry, "size"))
            )
    return layers


def _path_in_store(document: Document) -> tuple[Path, Path] | None:
    """The store that the manifest lies in, and its path below `manifests`."""
    if not isinstance(folder := document.opener.folder, LocalFolder):
        return None
    path = folder.path / document.file.name
    root = next((parent for parent in path.parents[:5] if parent.name == "manifests"), None)
    return (root.parent, path.relative_to(root)) if root else None


def _title(document: Document) -> str:
    found = _path_in_store(document)
    return ":".join(found[1].parts[-2:]) if found else document.name


def _stores(document: Document) -> Iterator[Opener]:
    """The manifest's own store, the files beside it, and for someone at their own machine the usual store."""
    policy = document.opener.policy
    if found := _path_in_store(document):
        yield Opener(LocalFolder(found[0] / "blobs"), policy)
    yield document.opener
    if policy.any_path:
        usual = os.environ.get("OLLAMA_MODELS") or os.path.expanduser("~/.ollama/models")  # noqa: PTH111
        yield Opener(LocalFolder(Path(usual, "blobs")), policy)


def _from_store(document: Document, layers: list[_Layer], findings: list[Finding]) -> Catalogue | None:
    """The model's GGUF, with its projector's tensors."""
    model = next((layer for layer in layers if layer.kind == "model"), None)
    for store in _stores(document) if model and model.blob else ():
        assert model
        try:
            catalogue = _gguf(model, store)
        except InputError as error:
            if not isinstance(error, NotFoundError):
                findings.append(Finding("warning", str(error)))
            continue
        others = [layer for layer in dict.fromkeys(layers) if layer.kind in _WEIGHTS and layer != model]
        catalogue = _joined(catalogue, others, store)
        catalogue.format = f"Ollama · {catalogue.format}"
        catalogue.locator = store.locator()
        return catalogue
    return None


def _gguf(layer: _Layer, store: Opener) -> Catalogue:
    if layer.blob is None:
        raise InputError(f"The {layer.kind} has no valid digest.")
    return gguf.read(store.open(layer.blob), store)


def _joined(catalogue: Catalogue, layers: list[_Layer], store: Opener) -> Catalogue:
    for layer in layers:
        try:
            other = _gguf(layer, store)
        except InputError as error:
            catalogue = replace(catalogue, complete=False)
            catalogue.findings.append(Finding("error", f"The {layer.kind} is left out. {error}"))
        else:
            catalogue = replace(
                catalogue,
                tensors=catalogue.tensors + other.tensors,
                metadata=catalogue.metadata | flattened(other.metadata, f"{layer.kind}."),
                findings=catalogue.findings + [finding for finding in other.findings if finding.level == "error"],
                complete=catalogue.complete and other.complete,
            )
    return catalogue


def _summary(layers: list[_Layer], findings: list[Finding], *, whole: bool) -> Catalogue:
    sizes: dict[str, int] = defaultdict(int)
    for layer in dict.fromkeys(layers):
        sizes[layer.kind] += layer.bytes or 0
    weights = [layer for layer in layers if layer.kind in _WEIGHTS]
    known = whole and weights and all(layer.bytes is not None for layer in weights)
    size = sum(sizes.get(kind, 0) for kind in _WEIGHTS) if known else None
    message = (
        "An Ollama manifest lists files, not tensors, and no GGUF of it was found in a local store. The size is that "
        "of its weight files, headers included. For a map, pull the model and open ~/.ollama/models."
    )
    findings.append(Finding("warning", message))
    tallies = tuple(Tally(kind, bytes=own) for kind, own in sizes.items())
    summary = Summary(Totals.given(None, None, size, "exact"), tallies)
    return Catalogue(name="", kind="ollama", format="Ollama manifest", tensors=[], complete=False, summary=summary)
