"""The manifest that people write for a blob of their own: an offset and a shape for each tensor.

    {"pm.l0.wo.wT": {"offset": 3270656, "shape": [1024, 1024]}, …}

It may also be a list with names, lie under a key, or state dtypes. It never says whether offsets count bytes or
elements, so that is worked out from the steps between them.
"""

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from parsers import dtypes, integrity
from parsers.access.opener import OpenFile
from parsers.catalogue import Catalogue, Finding, Part, Shape, Storage, Tensor
from parsers.errors import InputError
from parsers.manifests import blobs, offset_units
from parsers.metadata import as_count, as_shape, count_at, objects, text_at
from parsers.naming.places import assign_places
from parsers.text.document import Document
from parsers.wording import counted

_OFFSET_KEYS = ("offset", "byte_offset", "byteOffset", "offset_bytes", "data_offset", "start", "data_offsets")
_BLOB_ENDINGS = (".bin", ".blob", ".dat", ".data", ".raw", ".weights", ".f32", ".f16", ".bf16", "")
_WIDTHS = (1, 2, 4, 8)
_TITLE = re.compile(r"([\w.-]{1,100}\.json)\W{0,12}(?:json\s*+)?$")
_WEIGHT_SUFFIX = re.compile(r"(?<=[._/])(?:weight|kernel|w|W)$")
_SAMPLE_BYTES = 8192


class _Entry(NamedTuple):
    name: str
    offset: int
    shape: Shape
    dtype: str | None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class _Reading(NamedTuple):
    """What is known about the blob's elements."""

    unit: str | None  # of the offsets: "bytes" or "elements"
    width: int | None  # bytes in an element, for entries that state no dtype
    dtype: str | None


def matches(document: Document) -> bool:
    return bool(_table(document.json.value))


def read(document: Document) -> Catalogue:
    table = {name: entry for name, entry in _table(document.json.value).items() if document.json.is_whole(entry)}
    stated = dtypes.named(text_at(document.object, "dtype"))
    parsed = {name: _entry(name, entry, stated) for name, entry in table.items()}
    entries = [entry for entry in parsed.values() if entry]
    invalid = [name for name, entry in parsed.items() if not entry]
    if not entries:
        raise InputError(f"{document.name} looks like a manifest, but no entry has a whole offset and a valid shape.")
    title = _TITLE.search(document.text[max(document.json.start - 120, 0) : document.json.start])
    catalogue = Catalogue(
        name=title[1] if title else document.name,
        kind="manifest",
        format="Blob manifest",
        tensors=[],
        metadata={key: value for key, value in document.object.items() if not isinstance(value, dict | list)},
        findings=document.json_faults() + integrity.unreadable_entries(invalid, "a whole offset and a valid shape"),
        complete=not (document.json.fault or invalid),
        takes_dtype=not all(entry.dtype for entry in entries),
    )
    reading = _from_offsets(entries, document.dtype)
    blob = _find_blob(document, catalogue, entries, reading)
    if blob:
        reading, blob = _with_blob(blob, document, catalogue, entries, reading)
    transposed = _transposed(entries)
    catalogue.tensors = [_tensor(entry, reading, blob, entry.name in transposed) for entry in entries]
    assign_places(catalogue)

    catalogue.format += f" · offsets in {reading.unit}" if reading.unit else ""
    catalogue.findings += _explained(catalogue, reading, blob, document.dtype, len(transposed))
    if blob:
        catalogue.findings += integrity.cut_off(blob.name, blob.size, catalogue.tensors)
    if reading.unit:
        faults = integrity.layout_faults(catalogue.tensors)
        catalogue.findings += faults or [Finding("info", "The tensors follow one another without gaps or overlaps.")]
    return catalogue


def _table(value: Any, depth: int = 2) -> dict[str, Any]:
    """The entries by name, wherever in the JSON they lie."""
    named = value if isinstance(value, dict) else {text_at(item, "name", "key"): item for item in objects(value)}
    if any(isinstance(item, dict) and "shape" in item and _offset(item) is not None for item in named.values()):
        return {name: item for name, item in named.items() if name and isinstance(item, dict) and _is_entry(item)}
    inner = (_table(item, depth - 1) for item in value.values()) if depth and isinstance(value, dict) else ()
    return max(inner, key=len, default={})


def _is_entry(item: Mapping[str, Any]) -> bool:
    return "shape" in item or any(key in item for key in _OFFSET_KEYS)


def _offset(item: Mapping[str, Any]) -> int | None:
    span = item.get("data_offsets")
    return as_count(span[0]) if isinstance(span, list) and span else count_at(item, *_OFFSET_KEYS)


def _entry(name: str, item: Mapping[str, Any], default_dtype: str | None) -> _Entry | None:
    offset, shape, own = _offset(item), as_shape(item.get("shape")), text_at(item, "dtype", "type")
    if offset is None or shape is None:
        return None
    return _Entry(name, offset, shape, dtypes.named(own) or text_at(item, "dtype") or default_dtype)


def _from_offsets(entries: Sequence[_Entry], chosen: str | None) -> _Reading:
    """Steps of one element each mean element offsets, or one-byte data, which only the blob can tell apart."""
    offsets, width = [entry.offset for entry in entries], dtypes.size(chosen, 1)
    lengths = [
        [dtypes.size(entry.dtype, entry.elements) or entry.elements * own for entry in entries] for own in _WIDTHS
    ]
    fit = offset_units.best_fit(offsets, [[entry.elements for entry in entries], *lengths])
    if fit is None:
        return _Reading("bytes" if offsets == [0] else None, width, chosen)
    if fit == 0:
        return _Reading("elements", width, chosen)
    stepped = _WIDTHS[fit - 1]
    if all(entry.dtype for entry in entries):
        return _Reading("bytes", None, None)
    if width not in (None, stepped):
        raise InputError(f"The offsets leave {stepped} bytes for each element, but {chosen} has {width}.")
    return _Reading("bytes", stepped, chosen or _usual_type(stepped))


def _usual_type(width: int) -> str | None:
    return {4: "F32", 8: "F64"}.get(width)


def _end(entries: Sequence[_Entry], reading: _Reading) -> int:
    """Where the last tensor ends, in bytes."""
    spans = (_span(entry, reading) for entry in entries)
    return max((span.stop for span in spans if span is not None), default=0)


def _span(entry: _Entry, reading: _Reading) -> range | None:
    width = dtypes.size(entry.dtype, 1) if entry.dtype else reading.width
    if width is None or reading.unit is None:
        return None
    start = entry.offset * (width if reading.unit == "elements" else 1)
    return range(start, start + (dtypes.size(entry.dtype, entry.elements) or entry.elements * width))


def _find_blob(
    document: Document, catalogue: Catalogue, entries: Sequence[_Entry], reading: _Reading
) -> OpenFile | None:
    """The file that the manifest names, or one with its stem, or else the only neighbour of a fitting size."""
    folder = posixpath.dirname(document.file.name)
    listing = document.opener.folder.listing(deep=bool(folder))
    sizes = {posixpath.basename(name): size for name, size in listing.items() if posixpath.dirname(name) == folder}
    sizes.pop(document.name, None)
    stems = [name.removesuffix(".txt").removesuffix(".json") for name in (document.name, catalogue.name)]
    stems += [re.sub(r"[._-](manifest|index|meta)$", "", stem) for stem in stems]
    named = [value for value in catalogue.metadata.values() if isinstance(value, str)]
    candidates = [name for name in (*named, *(stem + end for stem in stems for end in _BLOB_ENDINGS)) if name in sizes]
    ends = {_end(entries, reading._replace(width=reading.width or width)) for width in _WIDTHS}
    fitting = [name for name, size in sizes.items() if size and size in ends and name.endswith(_BLOB_ENDINGS[:-1])]
    unlisted = [] if listing else [f"{stems[0]}.bin"]  # a web server's folder
    for name in (*candidates, *(fitting if len(fitting) == 1 else ()), *unlisted):
        with suppress(InputError):
            return document.opener.open(document.file.beside(name))
    return None


def _with_blob(
    blob: OpenFile, document: Document, catalogue: Catalogue, entries: Sequence[_Entry], reading: _Reading
) -> tuple[_Reading, OpenFile | None]:
    """The blob's size settles the width of an element. A blob that contradicts the manifest is not read."""
    if reading.unit is None:
        return reading, None
    if reading.unit == "elements" and catalogue.takes_dtype and catalogue.complete:
        ends = {width: _end(entries, reading._replace(width=width)) for width in _WIDTHS}
        padded = [width for width, end in ends.items() if end <= blob.size < end + min(end // 8, 4096) + 1]
        width = padded[0] if padded else None
        if (width is None and reading.width is None) or (width and reading.width not in (None, width)):
            message = f"{blob.name} has {blob.size / (ends[1] or 1):.3g} bytes for each element, which fits "
            message += (
                f"{'no dtype' if reading.dtype is None else f'another dtype than {reading.dtype}'}. It is not read."
            )
            catalogue.findings.append(Finding("error", message))
            return reading, None
        if reading.width is None and width:
            reading = _Reading("elements", width, _usual_type(width))
    if reading.width == 2 and reading.dtype is None:
        largest = _span(max(entries, key=lambda entry: entry.elements), reading) or range(0)
        sample = document.opener.folder.open(blob.name).read(largest.start, min(len(largest), _SAMPLE_BYTES))
        reading = reading._replace(dtype=offset_units.float16_kind(sample))
    return reading, blob


def _transposed(entries: Sequence[_Entry]) -> set[str]:
    """Matrices stored (in, out): a name that says so, such as `wT`, or a bias as long as the last axis alone."""
    lengths = {entry.name: entry.elements for entry in entries}
    found = set()
    for name, _, shape, _ in entries:
        biases = {lengths.get(_WEIGHT_SUFFIX.sub(bias, name)) for bias in ("b", "bias") if _WEIGHT_SUFFIX.search(name)}
        if len(shape) == 2 and (name.endswith(("wT", "_T", ".T")) or (shape[1] in biases and shape[0] != shape[1])):
            found.add(name)
    return found


def _tensor(entry: _Entry, reading: _Reading, blob: OpenFile | None, transposed: bool) -> Tensor:
    dtype, span = entry.dtype or reading.dtype, _span(entry, reading)
    size = dtypes.size(dtype, entry.elements) if span is None else len(span)
    bits = dtypes.BITS.get(dtype or "") if dtype or not reading.width else 8 * reading.width
    type_name = dtype or (f"{bits}-bit" if bits else dtypes.UNKNOWN)
    part = Part(
        name=entry.name,
        file=blob.name if blob else None,
        offset=span.start if span is not None else entry.offset if reading.unit == "bytes" else None,
        element_offset=entry.offset if reading.unit == "elements" else None,
        bytes=size,
        dtype=type_name,
        shape=entry.shape,
    )
    caveat = None if (dtype or "").startswith(("F", "BF")) else "its values are not floats"
    storage = Storage(codec="plain", quantized=dtype not in dtypes.FLOATS, transposed=transposed, caveat=caveat)
    return Tensor(
        name=entry.name,
        shape=entry.shape[::-1] if transposed else entry.shape,
        type=type_name,
        bits=bits,
        bytes=size,
        basis="unknown" if size is None else "exact",
        parts=(part,),
        storage=storage if blob and dtype and span is not None else None,
    )


def _explained(
    catalogue: Catalogue, reading: _Reading, blob: OpenFile | None, chosen: str | None, transposed: int
) -> list[Finding]:
    """Says what was inferred, and from what."""
    if reading.unit is None:
        findings = [Finding("warning", "The offsets fit neither bytes nor elements, so no weights are read.")]
    else:
        findings = []
    sentences = [f"The steps between the offsets show that they count {reading.unit}."] if reading.unit else []
    if catalogue.takes_dtype:
        evidence = f"the size of {blob.name}" if blob and reading.unit == "elements" else "the offsets"
        if chosen:
            sentences.append(f"Sizes are for {chosen}, as chosen.")
        elif reading.dtype:
            values = " and a sample of its values" if reading.width == 2 else ""
            sentences.append(f"No dtype is stated; {reading.dtype} is taken from {evidence}{values}.")
        elif reading.width:
            sentences.append(f"No dtype is stated, only the width that follows from {evidence}.")
        else:
            sentences.append("No dtype is stated, so the size is unknown: choose one, or put the blob beside it.")
    if not blob and catalogue.totals.bytes is not None:
        sentences.append(f"No blob is read, {blobs.STAND_INS}.")
    if transposed:
        sentences.append(f"By their names and biases, {counted(transposed, 'tensor')} are stored as (in, out).")
    return [*findings, Finding("info", " ".join(sentences))] if sentences else findings
