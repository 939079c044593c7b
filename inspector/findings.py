"""Findings that follow from a catalogue, whatever format it came from."""

from collections.abc import Iterator

from parsers.catalogue import MAIN_TOWER, Catalogue, Finding, Totals
from parsers.wording import listed

_LEVELS = ("error", "warning", "info")
_HEAVY_EMBEDDING_SHARE = 0.25


def review(catalogue: Catalogue) -> list[Finding]:
    """The parser's findings and ours, the gravest first."""
    found = [*catalogue.findings, *_no_tensors(catalogue), *_missing_layers(catalogue), *_embeddings(catalogue)]
    return sorted(found, key=lambda finding: _LEVELS.index(finding.level))


def _no_tensors(catalogue: Catalogue) -> Iterator[Finding]:
    if catalogue.complete and not catalogue.tensors:
        yield Finding("info", "This file holds metadata and no tensors.")


def _missing_layers(catalogue: Catalogue) -> Iterator[Finding]:
    present = {tensor.layer for tensor in catalogue.tensors if tensor.tower == MAIN_TOWER and tensor.layer is not None}
    if catalogue.complete and present and max(present) - min(present) < 4 * len(present):
        missing = [str(layer) for layer in range(min(present), max(present)) if layer not in present]
        if missing:
            yield Finding("info", f"The layer numbers skip {listed(missing, 6)}.")


def _embeddings(catalogue: Catalogue) -> Iterator[Finding]:
    ends = [tensor for tensor in catalogue.tensors if tensor.is_embedding_or_head]
    embedding = next((tensor for tensor in ends if tensor.role == "token_embd"), None)
    head = next((tensor for tensor in ends if tensor.role == "output"), None)
    if embedding and not head and catalogue.complete and catalogue.architecture.tied_head:
        message = f"The head is tied to {embedding.name}: one stored tensor does both jobs, and it counts once."
        yield Finding("info", message, embedding.name)
    if embedding and head and catalogue.architecture.tied_head:
        message = f"The config ties the head to the embedding, yet {head.name} is stored too. Both are counted."
        yield Finding("info", message, head.name)

    whole, own, body = catalogue.totals, Totals.of(ends), catalogue.body_totals
    if catalogue.complete and whole.bytes and own.bytes and own.bytes / whole.bytes >= _HEAVY_EMBEDDING_SHARE:
        message = f"Embeddings and head are {own.bytes / whole.bytes:.0%} of the bytes"
        if own.bpw and body.bpw and abs(own.bpw - body.bpw) >= 0.05:
            message += f", at {own.bpw:.2f} BPW against {body.bpw:.2f} for the rest"
        yield Finding("info", f"{message}.", max(ends, key=lambda tensor: tensor.bytes or 0).name)
