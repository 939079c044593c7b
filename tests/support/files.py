"""Writes GGUF and safetensors bytes directly, for the odd files that the real libraries refuse to write."""

import json
import struct
from typing import NamedTuple

import numpy as np

U8, U32, I32, F32, BOOL, STRING, ARRAY, U64 = 0, 4, 5, 6, 7, 8, 9, 10
_CODES = {U8: "B", U32: "I", I32: "i", F32: "f", BOOL: "?", U64: "Q"}


class Stored(NamedTuple):
    name: str | bytes
    shape: tuple  # outermost first
    type_id: int
    data: bytes


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def floats(name, values, order="<"):
    return Stored(name, values.shape, 0, values.astype(f"{order}f4").tobytes())


def _kind(value):
    return {bool: BOOL, int: U32, float: F32, str: STRING, bytes: STRING, list: ARRAY}[type(value)]


def gguf_header(tensors=(), metadata=None, *, version=3, order="<", alignment=32):
    """Unpadded."""
    length = "I" if version == 1 else "Q"

    def pack(codes, *values):
        return struct.pack(order + codes, *values)

    def encode(value):
        if isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            return pack(length, len(data)) + data
        if isinstance(value, list):
            return pack("I" + length, _kind(value[0]) if value else U32, len(value)) + b"".join(map(encode, value))
        return pack(_CODES[_kind(value)], value)

    metadata = dict(metadata or {})
    if alignment != 32:
        metadata["general.alignment"] = alignment
    header = b"GGUF" + pack("I" + 2 * length, version, len(tensors), len(metadata))
    header += b"".join(encode(key) + pack("I", _kind(value)) + encode(value) for key, value in metadata.items())
    offset = 0
    for name, shape, type_id, data in tensors:
        header += encode(name) + pack(f"I{len(shape)}{length}IQ", len(shape), *reversed(shape), type_id, offset)
        offset += len(data) + -len(data) % alignment
    return header


def gguf_bytes(tensors=(), metadata=None, *, alignment=32, final_padding=True, **layout):
    content = bytearray(gguf_header(tensors, metadata, alignment=alignment, **layout))
    for tensor in tensors:
        content += bytes(-len(content) % alignment) + tensor.data
    return bytes(content + bytes(-len(content) % alignment if final_padding else 0))


def safetensors_bytes(tensors, metadata=None, padding=0):
    """`tensors` maps a name to (dtype, shape, data)."""
    header, body = {"__metadata__": metadata} if metadata else {}, bytearray()
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    text = json.dumps(header).encode() + b" " * padding
    return struct.pack("<Q", len(text)) + text + body


def messages(catalogue, level):
    return [finding.message for finding in catalogue.findings if finding.level == level]
