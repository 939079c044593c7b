"""JSON as people save it: with a byte-order mark, as UTF-16, or in a Windows code page."""

import json
from typing import Any

from parsers import limits
from parsers.access.opener import OpenFile
from parsers.errors import InputError
from parsers.wording import byte_size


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
    return parse_object(decode(file.prefix(file.size)), file.name)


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
