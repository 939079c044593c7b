"""One scheme on one matrix: quantize, pack, multiply, check against the reference, and time."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from quantkernels import backends, baseline, machine, timing
from quantkernels.accuracy import error_map, relative_error
from quantkernels.backends.backend import Backend, Kernel
from quantkernels.codes import GroupedCodes
from quantkernels.errors import BackendError
from quantkernels.results import Latency, SchemeResult
from quantkernels.schemes.scheme import Scheme

ERROR_TOKENS = 32

_SEED = 0x51C09E  # not a small one: random weights made with the same seed would equal the activations
_KEPT_OUTPUTS = 1024
_CHECKED_TOKENS = 48  # of a larger batch, spread from its first to its last


class _Run(NamedTuple):
    backend: Backend
    kernel_bytes: int
    outputs: np.ndarray
    latency: tuple[Latency, ...]
    notes: list[str]


def run_trial(
    weights: np.ndarray,
    scheme: Scheme,
    batches: Sequence[int],
    backend_names: Sequence[str],
    seconds: float,
    importance: np.ndarray | None = None,
) -> SchemeResult:
    """`seconds` is the time that each contender gets at each batch size. A failing backend gives way to the next."""
    start = time.perf_counter()
    packed = scheme.quantize(weights)
    quantize_ms = 1000 * (time.perf_counter() - start)
    codes = scheme.unpack(packed)
    original, restored = torch.from_numpy(weights), torch.from_numpy(codes.dequantize())

    notes = []
    for name in backend_names:
        try:
            run = _run(backends.load(name), codes, original, restored, batches, seconds)
            break
        except (MemoryError, torch.OutOfMemoryError):  # no fault of the kernel, so no reason to try another
            raise BackendError(f"There is not enough memory to run {scheme.name} on this matrix and batch.") from None
        except Exception as error:  # compilers and drivers raise anything
            notes.append(f"The {name} backend failed: {str(error).strip()[-300:] or type(error).__name__}")
    else:
        raise BackendError(" ".join(notes))

    activations = gaussian_activations(ERROR_TOKENS, weights.shape[1])
    exact = (activations @ original.T).numpy()
    tiles = error_map(weights, restored.numpy())
    return SchemeResult(
        scheme=scheme.name,
        bits=scheme.bits,
        backend=run.backend.name,
        device=machine.describe(run.backend.device),
        arithmetic=run.backend.arithmetic,
        bpw=packed.bpw,
        kernel_bpw=8 * run.kernel_bytes / weights.size,
        weight_error=tiles.overall,
        weighted_error=None if importance is None else relative_error(weights, restored.numpy(), importance),
        output_error=relative_error(exact, run.outputs),
        output_error_from_weights=relative_error(exact, (activations @ restored.T).numpy()),
        quantize_ms=quantize_ms,
        latency=run.latency,
        notes=(*notes, *run.notes),
        original_outputs=exact[0, :_KEPT_OUTPUTS].copy(),
        outputs=run.outputs[0, :_KEPT_OUTPUTS].copy(),
        error_map=tiles,
    )


def gaussian_activations(tokens: int, columns: int) -> torch.Tensor:
    """Seeded through numpy, whose stream is the same on every processor."""
    return torch.from_numpy(np.random.default_rng(_SEED).standard_normal((tokens, columns), np.float32))


def _run(
    backend: Backend,
    codes: GroupedCodes,
    original: torch.Tensor,
    restored: torch.Tensor,
    batches: Sequence[int],
    seconds: float,
) -> _Run:
    columns = codes.shape[1]
    kernel = backend.load(codes)
    outputs = _checked(backend, kernel, restored, gaussian_activations(ERROR_TOKENS, columns))
    if not backend.timed or not batches:
        return _Run(backend, kernel.nbytes, outputs, (), [])

    ours = timing.Rotation.past_the_cache(kernel, backend.device)
    latency = []
    for batch in batches:
        activations = gaussian_activations(batch, columns)
        _checked(backend, kernel, restored, activations)  # each batch size has its own path through the kernel
        rival = baseline.fastest(original, batch, backend.device)
        own, other = timing.race([ours, timing.Rotation.past_the_cache(rival, backend.device)], activations, seconds)
        latency.append(
            Latency(
                batch=batch,
                ms=own.median,
                spread_ms=(own.p20, own.p80),
                baseline=rival.name,
                baseline_ms=other.median,
                baseline_spread_ms=(other.p20, other.p80),
            )
        )
    notes = [] if ours.exceeds_cache else ["The matrix is so small that it stayed in the cache while it was timed."]
    return _Run(backend, kernel.nbytes, outputs, tuple(latency), notes)


def _checked(backend: Backend, kernel: Kernel, restored: torch.Tensor, activations: torch.Tensor) -> np.ndarray:
    """The kernel's outputs, once they agree with torch on the expanded weights."""
    outputs = kernel(activations.to(backend.device, kernel.dtype)).float().cpu().numpy()
    tokens = np.unique(np.linspace(0, len(activations) - 1, _CHECKED_TOKENS).astype(int))
    rounded = backend.rounded(activations[tokens])
    expected = (rounded @ restored.T).numpy()
    # Measured against the outputs' typical size: one output can cancel to nearly nothing by chance.
    typical = float(rounded.double().norm() * restored.norm(dim=1).double().norm()) / restored.shape[1] ** 0.5
    difference = float(np.linalg.norm((expected - outputs[tokens]).astype(np.float64)))
    if not difference <= backend.tolerance * typical:
        share = difference / typical if typical else difference
        raise BackendError(f"at batch {len(activations)} it differs from the reference by {share:.2g}.")
    return outputs
