"""Importance matrices as llama-imatrix writes them. An entry is [experts, columns]; `unseen` lists experts by name."""

import struct

import gguf
import numpy as np

from tests.support.models import finish

TOKENS, CHUNKS = 1024, 2


def as_gguf(path, entries, unseen=None):
    writer = gguf.GGUFWriter(path, "")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["text.txt"])
    writer.add_uint32("imatrix.chunk_count", CHUNKS)
    writer.add_uint32("imatrix.chunk_size", TOKENS // CHUNKS)
    for name, importance in entries.items():
        counts = np.full((len(importance), 1), TOKENS, np.float32)
        counts[(unseen or {}).get(name, [])] = 0
        writer.add_tensor(f"{name}.in_sum2", (importance * counts).astype(np.float32))
        writer.add_tensor(f"{name}.counts", counts)
    finish(writer)
    return path


def as_legacy(path, entries, unseen=None):
    data = struct.pack("<i", len(entries))
    for name, importance in entries.items():
        values = importance.astype("<f4")
        values[(unseen or {}).get(name, [])] = 1
        data += (
            struct.pack(f"<i{len(name)}sii", len(name), name.encode(), CHUNKS, values.size)
            + (values * CHUNKS).tobytes()
        )
    path.write_bytes(data + struct.pack("<ii8s", CHUNKS, 8, b"text.txt"))
    return path
