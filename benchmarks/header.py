"""`quantscope show` against `gguf.GGUFReader`, as whole processes, on a header the size of Gemma's."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TOKENS, MERGES, LAYERS = 262_144, 515_000, 42
LEAST_RATIO, MOST_MEGABYTES = 30, 200
RUNS = 5


def write_model(path: str) -> None:
    import gguf
    import numpy as np

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"▁{number:x}" for number in range(TOKENS)])
    writer.add_token_scores([-float(number) for number in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([f"{number % 4096:x} {number:x}" for number in range(MERGES)])
    for layer in range(LAYERS):
        for role in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            writer.add_tensor(f"blk.{layer}.{role}.weight", np.zeros((2, 32), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure(*command: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    quantscope = str(Path(sys.executable).with_name("quantscope"))
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model.gguf"))
        # In another process: a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, path], check=True)
        print(f"Header: {Path(path).stat().st_size / 1e6:.1f} MB, {TOKENS:,} tokens, {MERGES:,} merges")
        peer, peer_memory = measure(sys.executable, "-c", "import gguf, sys; gguf.GGUFReader(sys.argv[1])", path)
        print(f"{'gguf.GGUFReader':24}{peer:7.2f} s {peer_memory:6.0f} MB")
        met = True
        for flags in ([], ["--json"]):
            times, peaks = zip(*(measure(quantscope, "show", path, *flags) for _ in range(RUNS)), strict=True)
            seconds, name = statistics.median(times), " ".join(["quantscope show", *flags])
            print(f"{name:24}{seconds:7.2f} s {max(peaks):6.0f} MB   {peer / seconds:.0f}× faster")
            met &= peer / seconds >= LEAST_RATIO and max(peaks) <= MOST_MEGABYTES
    print(f"Target, {LEAST_RATIO}× within {MOST_MEGABYTES} MB: {'met' if met else 'missed'}")
    sys.exit(not met)


if __name__ == "__main__":
    write_model(sys.argv[1]) if sys.argv[1:] else main()
