"""JSON as people save and edit it: in any encoding, and with comments, trailing commas or a code fence."""

import json
import re
from typing import Any

from parsers import limits
from parsers.access.opener import OpenFile
from parsers.errors import InputError
from parsers.wording import byte_size

_STRING = r""""(?:[^"\\]++|\\.)*+"?"""  # matched first and kept, so that nothing inside one is touched
_REMARKS = re.compile(rf"({_STRING})|(?://|#|```)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMAS = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])", re.DOTALL)


def without_remarks(text: str) -> str:
    """Drops comments and code fences. Line numbers stay as they were."""
    return _REMARKS.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def decode(data: bytes | bytearray) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return data.decode("cp1252" if encoding == "utf-8" else encoding, "replace")


def read_object(file: OpenFile) -> dict[str, Any]:
    """The JSON object that is the whole of `file`."""
    if file.size > limits.TEXT_BYTES:
        raise InputError(
            f"{file.name} is {byte_size(file.size)}; the limit for JSON is {byte_size(limits.TEXT_BYTES)}."
        )
    text = decode(file.prefix(file.size))
    try:
        return parse_object(text, file.name)
    except InputError:
        return parse_object(_TRAILING_COMMAS.sub(r"\1", without_remarks(text)), file.name)


def parse_object(text: str, what: str) -> dict[str, Any]:
    too_deep = InputError(f"{what} nests deeper than the limit of {limits.NESTING} levels.")
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON ({error}).") from None
    if not isinstance(value, dict):
        raise InputError(f"{what} is JSON, but not an object.")
    level: list[Any] = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise too_deep
    return value
