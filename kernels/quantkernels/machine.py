"""What a latency was measured on."""

import os
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch

_ASSUMED_CACHE_BYTES = 64 << 20  # where the system does not say
_OLDEST_CAPABILITY = (7, 5)


def threads() -> int:
    """How many threads both our CPU kernel and torch get."""
    return min(torch.get_num_threads(), int(os.environ.get("NUMBA_NUM_THREADS", 0)) or len(_usable_cores()))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    count = threads()
    return f"{_processor()} ({torch.backends.cpu.get_cpu_capability()}, {count} thread{'' if count == 1 else 's'})"


def why_no_gpu() -> str | None:
    """The first thing that keeps the Triton kernels off a GPU, or None if they can run."""
    if platform.system() == "Darwin":
        return "the Triton kernels need an NVIDIA or AMD GPU, and macOS supports neither"
    if not (torch.version.cuda or torch.version.hip):
        return f"torch {torch.__version__} is a build without CUDA"
    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    if torch.version.cuda and torch.cuda.get_device_capability() < _OLDEST_CAPABILITY:
        return f"{torch.cuda.get_device_name()} is older than compute capability 7.5, which the Triton kernels need"
    if not has_triton():
        return "Triton is not installed (it is published for Linux only)"
    return None


def has_triton() -> bool:
    return find_spec("triton") is not None


def interprets_triton() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def seconds_waited_for_a_core() -> dict[str, float]:
    """How long each of this process's threads has been ready to run while others had the cores. Only Linux says."""
    waited = {}
    for statistics in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            waited[statistics.parent.name] = int(statistics.read_text().split()[1]) / 1e9
    return waited


def last_level_cache_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).L2_cache_size)
    return _cpu_cache_bytes()


@cache
def _cpu_cache_bytes() -> int:
    """The sum of the level-3 caches that our cores use."""
    sizes = {}
    with suppress(OSError, ValueError):
        for core in _usable_cores():
            folder = Path(f"/sys/devices/system/cpu/cpu{core}/cache/index3")
            sizes[(folder / "shared_cpu_list").read_text()] = int((folder / "size").read_text().rstrip("K\n")) << 10
    return sum(sizes.values()) or _ASSUMED_CACHE_BYTES


def _usable_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@cache
def _processor() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.processor() or platform.machine()
