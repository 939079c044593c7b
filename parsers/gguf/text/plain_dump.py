"""`gguf-dump` without options. Several shards' dumps may follow one another.

6: UINT32     |        1 | llama.block_count = 30
2:   28311552 |   576, 49152,     1,     1 | Q8_0    | token_embd.weight
"""

import re
from itertools import pairwise
from typing import Any

from parsers import integrity
from parsers.catalogue import Catalogue
from parsers.gguf.text import listing, values
from parsers.gguf.text.listing import COUNT, DIMS, TYPE
from parsers.metadata import count_at
from parsers.text.document import Document

_NAME = r"(?:(?!INFO:|```)[^\s|*]){1,200}+"  # where line breaks were dropped, the next line follows at once
_KEY = re.compile(rf"\d:\s++({values.DUMPED_TYPE})\s*+\|\s*+({COUNT})\s*+\|\s*+({_NAME})(\s=\s)?")
_ROW = re.compile(rf"\d:\s*+({COUNT})\s*+\|\s*+({DIMS})\s*+\|\s*+({TYPE})\s*+\|\s*+({_NAME})")
_PATH = re.compile(r"\* Loading: ([^\n*]{1,1000}+)")
_ANNOUNCED = re.compile(rf"Dumping ({COUNT}) tensor")
_LONGEST_VALUE = 2000


def matches(document: Document) -> bool:
    return "|" in document.text and bool(_ROW.search(document.text) or _KEY.search(document.text))


def read(document: Document) -> Catalogue:
    text = document.text
    metadata, rows = _metadata(text), list(_ROW.finditer(text))
    count = sum(map(int, _ANNOUNCED.findall(text))) or count_at(metadata, "GGUF.tensor_count")
    if rows and rows[-1].end() == len(text) and len(rows) < (count or 0):
        rows.pop()  # its name may be cut short
    tensors = [listing.tensor(row[4], listing.dimensions(row[2]), row[3]) for row in rows]
    path = _PATH.search(text)
    catalogue = listing.of_dump(document, path and path[1].strip(), "gguf-dump", tensors, metadata)
    miscounted = [tensor for tensor, row in zip(tensors, rows, strict=True) if tensor.parameters != int(row[1])]
    catalogue.findings += integrity.about("warning", miscounted, "The stated elements do not match the shape of")
    if count and len(rows) >= count:  # a dump that was pasted twice also announces its tensors twice
        count = len(catalogue.tensors)
    return listing.finish_dump(catalogue, count)


def _metadata(text: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for key, following in pairwise([*_KEY.finditer(text), None]):
        assert key is not None
        end = min(following.start() if following else len(text), key.end() + _LONGEST_VALUE)
        printed = text[key.end() : end].partition("\n")[0] if key[4] else ""
        if end < len(text) or "\n" in text[key.end() :] or "*" in printed:  # or else the value may be cut short
            metadata.setdefault(key[3], values.dumped(key[1], int(key[2]), printed, values.QUOTES))
    return metadata
