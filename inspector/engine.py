"""Runs the kernels, always on one thread of their own.

That keeps timings from overlapping, and gives torch and numba one pool of worker threads between them. torch is
imported here on first use and nowhere else above the kernels.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from parsers.errors import InputError
from quantkernels import schemes, tiles
from quantkernels.errors import BackendError, SchemeError
from quantkernels.results import SchemeResult

SCHEME_NAMES = tuple(scheme.name for scheme in schemes.SCHEMES)
MOST_TOKENS = 4096

_WORKER = ThreadPoolExecutor(1, thread_name_prefix="kernels")
_USED_BY: set[int] = set()  # process ids


class Hardware(NamedTuple):
    device: str
    backends: tuple[str, ...]  # the first choice, then its fallbacks
    why_no_gpu: str | None
    torch_version: str

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"No GPU is in use: {self.why_no_gpu}.",) if self.why_no_gpu else ()


def check_schemes(names: Sequence[str]) -> list[str]:
    """The schemes' own spellings, each once."""
    if not names:
        raise InputError("Choose at least one scheme.")
    try:
        return list(dict.fromkeys(schemes.named(name).name for name in names))
    except SchemeError as error:
        raise InputError(str(error)) from None


def check_batches(batches: Sequence[int]) -> list[int]:
    for batch in batches:
        if not 1 <= batch <= MOST_TOKENS:
            raise InputError(f"A batch is 1 to {MOST_TOKENS:,} tokens, not {batch:,}.")
    return list(dict.fromkeys(batches))


def hardware(backend: str | None = None) -> Hardware:
    import torch

    from quantkernels import backends, machine

    try:
        order = backends.in_order(backend)
    except BackendError as error:
        raise InputError(str(error)) from None
    obstacle = machine.why_no_gpu()
    device = torch.device("cuda" if order[0] == "triton" and not obstacle else "cpu")
    return Hardware(machine.describe(device), order, obstacle, torch.__version__)


def trial(
    weights: np.ndarray,
    scheme: str,
    batches: Sequence[int],
    backends: Sequence[str],
    seconds: float,
    importance: np.ndarray | None = None,
) -> SchemeResult:
    from quantkernels.trial import run_trial

    try:
        return (
            _worker().submit(run_trial, weights, schemes.named(scheme), batches, backends, seconds, importance).result()
        )
    except (SchemeError, BackendError) as error:
        raise InputError(str(error)) from None


def _worker() -> ThreadPoolExecutor:
    if _USED_BY - {os.getpid()}:  # a fork copies neither our thread nor OpenMP's, and would wait for them for ever
        raise RuntimeError("The Lab cannot run in a fork of a process that has used it. Use the spawn start method.")
    _USED_BY.add(os.getpid())
    return _WORKER


def warm_up() -> None:
    """Imports torch and compiles the kernels, so that the first real run does not wait for that."""
    tiles.gaussian(64, 64)
    trial(np.ones((8, 32), np.float32), "Q4_0", (), hardware().backends, 0)
