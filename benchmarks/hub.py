"""Requests to `/resolve/` for a sample of a 7B model's blocks, on a stand-in for the Hub that has the Hub's quota."""

import json
import os
import struct
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.server import FileServer, rate_limit

QUOTA, SINGLE_ROWS = 3000, 13_000
LAYERS, WIDTH, FFN_WIDTH, VOCABULARY = 32, 4096, 11008, 32000  # Llama 2 7B
NOISE = np.random.default_rng(0).standard_normal(1 << 23).astype(np.float16).tobytes()

Shapes = Iterator[tuple[str, tuple[int, int]]]


@dataclass
class VirtualFile:
    """A header, then noise that is made as it is sliced."""

    header: bytes
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self.size)
        data = self.header[span]
        while start + len(data) < stop:
            position = (start + len(data)) % len(NOISE)
            data += NOISE[position : position + stop - start - len(data)]
        return data


def shapes() -> Shapes:
    yield "model.embed_tokens", (VOCABULARY, WIDTH)
    for layer in range(LAYERS):
        for role in "qkvo":
            yield f"model.layers.{layer}.self_attn.{role}_proj", (WIDTH, WIDTH)
        for role in ("gate", "up"):
            yield f"model.layers.{layer}.mlp.{role}_proj", (FFN_WIDTH, WIDTH)
        yield f"model.layers.{layer}.mlp.down_proj", (WIDTH, FFN_WIDTH)
    yield "lm_head", (VOCABULARY, WIDTH)


def checkpoint() -> VirtualFile:
    entries, end = {}, 0
    for name, shape in shapes():
        start, end = end, end + 2 * shape[0] * shape[1]
        entries[f"{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return VirtualFile(struct.pack("<Q", len(text)) + text, 8 + len(text) + end)


def main() -> None:
    hub, cdn = FileServer(), FileServer()
    hub.repositories["org/7b"], hub.cdn, hub.quota = ({"model.safetensors": checkpoint()}, "public"), cdn, QUOTA
    os.environ.update(HF_ENDPOINT=hub.url, HF_HUB_DISABLE_IMPLICIT_TOKEN="1", HF_HUB_DISABLE_TELEMETRY="1")
    from inspector import open_model, read_weights, scan_blocks, to_json

    def force_429(share: float) -> None:
        if share > 0.5 and not forced:
            forced.append(share)
            hub.faults = [(429, rate_limit(2))]
            cdn.signed.clear()

    forced: list[float] = []
    results = []
    for label, progress in (("Undisturbed", None), ("Address expired halfway, then a 429", force_429)):
        start, cdn.sent, cdn.requests, hub.requests = time.perf_counter(), 0, [], []
        catalogue = open_model("hf:org/7b")
        results.append((to_json(scan_blocks(catalogue, progress=progress)), cdn.sent))
        resolves = sum("/resolve/" in path for path, _ in hub.requests)
        ranges = f"{len(cdn.requests):,} ranges, {cdn.sent / 1e6:,.0f} MB, {time.perf_counter() - start:.1f} s"
        print(f"{label}: {catalogue.totals.parameters / 1e9:.2f} B parameters, {resolves} to /resolve/, {ranges}")
    hub.resolves, cdn.requests = 0, []
    with ThreadPoolExecutor(6) as pool:
        rows = [slice(row, row + 1) for row in range(SINGLE_ROWS)]
        list(pool.map(lambda row: read_weights(catalogue, "lm_head.weight", row).size, rows))
    print(f"Rows read one by one: {hub.resolves} more to /resolve/, {len(cdn.requests):,} ranges")
    met = not hub.limited and not hub.faults and results[0] == results[1]
    print(f"Target, within {QUOTA:,} and the same report and bytes after a 429: {'met' if met else 'missed'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
