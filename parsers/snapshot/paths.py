"""Takes local paths out of what is about to be shared. A file keeps its own name."""

import re
from dataclasses import replace
from typing import Any

from parsers.catalogue import Catalogue, Tensor

_ROOT = r"(?:file://|~|\.{1,2}|[A-Za-z]:|\\\\[^\s\\]+)"
_WHOLE = re.compile(rf"(?:{_ROOT}[/\\]|/(?=[^\s/]+/))[^\n]*")
_FOLDER = r"""(?:[^\s"'/\\]*|[\w-]+(?: [\w.()-]+){1,2})[/\\]"""  # of up to three words
_INSIDE = re.compile(rf"""(?<![^\s"'`=(\[,:])(?:{_ROOT}[/\\]|/(?=[\w.-]+/))(?:{_FOLDER})*""")
_KEY_OF_A_FILE = re.compile(r"(?:\b|_)(?:file|dataset|dir)$")


def cleaned(text: str) -> str:
    """A text that is one path may hold spaces."""
    if "/" not in text and "\\" not in text:
        return text
    return _last_name(text) if _WHOLE.fullmatch(text) and len(text.split()) < 5 else _INSIDE.sub("", text)


def without_paths(catalogue: Catalogue) -> Catalogue:
    """Tensors' names stay as they are: some formats spell them with slashes."""
    summary = catalogue.summary and replace(
        catalogue.summary, tallies=tuple(replace(own, label=cleaned(own.label)) for own in catalogue.summary.tallies)
    )
    return replace(
        catalogue,
        name=cleaned(catalogue.name),
        format=cleaned(catalogue.format),
        source=cleaned(catalogue.source),
        original=catalogue.original if (catalogue.original or "").startswith("hf:") else None,
        tensors=list(map(_tensor, catalogue.tensors)),
        metadata={key: _value(key, own) for key, own in catalogue.metadata.items()},
        findings=[replace(own, message=cleaned(own.message)) for own in catalogue.findings],
        summary=summary,
    )


def _tensor(tensor: Tensor) -> Tensor:
    if not any(own.file and cleaned(own.file) != own.file for own in tensor.parts):
        return tensor
    return replace(tensor, parts=tuple(replace(own, file=own.file and cleaned(own.file)) for own in tensor.parts))


def _value(key: str, value: Any) -> Any:
    if key.startswith("tokenizer.") and not key.endswith(("path", "file")):
        return value
    if isinstance(value, str):
        return _last_name(value) if _KEY_OF_A_FILE.search(key) and "://" not in value else cleaned(value)
    if isinstance(value, dict):
        return {name: _value(name, own) for name, own in value.items()}
    return [_value(key, own) for own in value] if isinstance(value, list) else value


def _last_name(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]
