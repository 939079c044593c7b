"""Runs a quantized layer on a backend: checks every kernel against the reference, and times it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from quantkernels import backends, baseline, timing
from quantkernels.accuracy import norm
from quantkernels.activations import gaussian
from quantkernels.backends.backend import Backend, Kernel
from quantkernels.errors import BackendError, SchemeError
from quantkernels.layer import Layer
from quantkernels.results import Latency

Outcome = TypeVar("Outcome")

_PEAK_EXPONENT = 4  # activations of any size are brought there by a power of two, so that they fit float16
_CHECKED_TOKENS = 48  # of a larger batch, spread from its first to its last


def on_first_that_works(names: Sequence[str], work: Callable[[Backend], Outcome]) -> tuple[Outcome, list[str]]:
    """A failing backend gives way to the next, and leaves a note."""
    notes: list[str] = []
    for name in names:
        try:
            return work(backends.load(name)), notes
        except SchemeError:
            raise
        except (MemoryError, torch.OutOfMemoryError):  # no fault of the kernel, so no reason to try another
            raise BackendError("There is not enough memory for this scheme, matrix and batch.") from None
        except Exception as error:  # compilers and drivers raise anything
            notes.append(f"The {name} backend failed: {str(error).strip()[-300:] or type(error).__name__}")
    raise BackendError(" ".join(notes))


@dataclass(frozen=True)
class _Chain:
    first: Kernel
    second: Kernel

    @property
    def dtype(self) -> torch.dtype:
        return self.first.dtype

    @property
    def nbytes(self) -> int:
        return self.first.nbytes + self.second.nbytes

    def copy(self) -> "_Chain":
        return _Chain(self.first.copy(), self.second.copy())

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(activations))


class Runner:
    """`expanded` is the layer's dequantized weight, or as many of its first rows as are to be checked."""

    def __init__(self, backend: Backend, layer: Layer, expanded: np.ndarray) -> None:
        self._backend, self._layer, self._expanded = backend, layer, torch.from_numpy(expanded)
        self._weights_norm = norm(expanded)
        self._transform, self._matmul = backend.transform(layer), backend.matmul(layer)
        self.kernel = _Chain(self._transform, self._matmul) if self._transform else self._matmul
        self.stayed_in_cache = False

    def outputs(self, activations: np.ndarray) -> np.ndarray:
        """The kernels' own, once they agree with the reference.

        The matmul is checked on what the transform really gave, since a last bit there can change a rounding.
        """
        tokens = np.unique(np.linspace(0, len(activations) - 1, _CHECKED_TOKENS).astype(int))
        unit = np.float32(2.0 ** (np.frexp(np.abs(activations).max())[1] - _PEAK_EXPONENT))
        inputs = torch.from_numpy(activations / unit).to(self._backend.device, self.kernel.dtype)
        if self._transform and self._layer.basis:
            expected, inputs = self._layer.basis.of_inputs(_floats(inputs)[tokens]), self._transform(inputs)
            self._check(f"its transform at batch {len(inputs)}", _floats(inputs)[tokens] - expected, norm(expected))
        outputs = _floats(self._matmul(inputs))
        rounded = (self._backend.rounding(self._layer) or np.asarray)(_floats(inputs)[tokens])
        expected = (torch.from_numpy(rounded) @ self._expanded.T).numpy()
        # Measured against the outputs' typical size, since one output can cancel to nearly nothing by chance.
        typical = max(norm(expected), norm(rounded) * self._weights_norm / rounded.shape[1] ** 0.5)
        self._check(f"at batch {len(inputs)} it", outputs[tokens, : expected.shape[1]] - expected, typical)
        return outputs * unit

    def latencies(self, original: np.ndarray, batches: Sequence[int], seconds: float) -> tuple[Latency, ...]:
        """Against the fastest float matmul by `original`. Each contender gets `seconds` at each batch size."""
        if not self._backend.timed or not batches:
            return ()
        device = self._backend.device
        ours = timing.Rotation.past_the_cache(self.kernel, device)
        self.stayed_in_cache, found = not ours.exceeds_cache, []
        for batch in batches:
            activations = gaussian(batch, original.shape[1])
            self.outputs(activations)  # each batch size has its own path through the kernels
            rival, inputs = baseline.fastest(torch.from_numpy(original), batch, device), torch.from_numpy(activations)
            own, other = timing.race([ours, timing.Rotation.past_the_cache(rival, device)], inputs, seconds)
            alone = self._transform and timing.race([timing.Rotation([self._transform], device)], inputs, 0)[0]
            found.append(
                Latency(
                    batch=batch,
                    ms=own.median,
                    spread_ms=(own.p20, own.p80),
                    gb_per_s=self.kernel.nbytes / own.median / 1e6,
                    transform_ms=alone.median if alone else None,
                    baseline=rival.name,
                    baseline_ms=other.median,
                    baseline_spread_ms=(other.p20, other.p80),
                    baseline_gb_per_s=rival.nbytes / other.median / 1e6,
                )
            )
        return tuple(found)

    def _check(self, what: str, differences: np.ndarray, size: float) -> None:
        if not (difference := norm(differences)) <= self._backend.tolerance * size:
            raise BackendError(f"{what} differs from the reference by {difference / (size or 1):.2g}.")


def _floats(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()
