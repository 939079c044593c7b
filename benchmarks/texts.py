"""How long each kind of text takes to open, and how that grows with its length, with and without line breaks.

Files given as arguments are timed too. The peer is `json.loads` on as many bytes of a manifest.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import inspector
from parsers.examples import texts

MOST_SECONDS, MOST_GROWTH = 0.3, 1.5  # growth: time per byte at ten times the length, against the first
RUNS = 7
# At a size of 1, each is as long as a real text of its kind, or longer.
KINDS: dict[str, Callable[[int], str]] = {
    "DuQuant log": lambda size: texts.layer_log(12 * size),
    "Trellis config": lambda size: texts.trellis_config(16 * size),
    "Markdown dump": lambda size: texts.markdown_dump(120 * size),
    "Sampling plan": lambda size: texts.sampling_plan(24, towers=4 * size),
    "Blob manifest": lambda size: texts.blob_manifest(30 * size),
}
FIRST_OPEN = "import inspector, sys, timeit; print(timeit.timeit(lambda: inspector.open_model(sys.argv[1]), number=1))"


def fastest(work: Callable[..., object], argument: str) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        work(argument)
        times.append(time.perf_counter() - start)
    return min(times)


def first_open(path: Path) -> float:
    """In a fresh process, so that it includes loading the parsers and the table of names. The median of three."""
    command = [sys.executable, "-c", FIRST_OPEN, str(path)]
    return sorted(float(subprocess.check_output(command)) for _ in range(3))[1]


def growth(short: str, long: str) -> float:
    return fastest(inspector.open_model, long) / fastest(inspector.open_model, short) * 10 * len(short) / len(long)


def main() -> None:
    peer_text = texts.blob_manifest(300)
    peer_rate = fastest(json.loads, peer_text) / len(peer_text)
    print(f"{'':28}{'kB':>6}{'first':>9}{'again':>9}{'÷ peer':>8}{'10× text':>10}{'one line':>10}")
    met = True
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in KINDS}
        for name, path in paths.items():
            path.write_text(KINDS[name](1))
        for name, path in (paths | {Path(given).name: Path(given) for given in sys.argv[1:]}).items():
            size, first, again = path.stat().st_size, first_open(path), fastest(inspector.open_model, str(path))
            growths = []
            if name in KINDS:
                short, long = KINDS[name](1), KINDS[name](10)
                growths = [growth(short, long), growth(" ".join(short.split()), " ".join(long.split()))]
            figures = f"{size / 1e3:6.0f}{first * 1e3:6.0f} ms{again * 1e3:6.1f} ms{again / (peer_rate * size):7.0f}×"
            print(f"{name[:27]:28}{figures}", *(f"{value:8.1f}×" for value in growths))
            met &= first < MOST_SECONDS and all(value <= 10 * MOST_GROWTH for value in growths)
    print(f"Target, under {MOST_SECONDS} s and at most {10 * MOST_GROWTH:g}× for 10×: {'met' if met else 'missed'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
