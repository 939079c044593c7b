"""What a backend and its kernels provide."""

from typing import Protocol

import torch

from quantkernels.codes import GroupedCodes


class Kernel(Protocol):
    """One weight matrix, laid out on a device, and the code that multiplies by it."""

    @property
    def dtype(self) -> torch.dtype:
        """Of the activations that it takes."""

    @property
    def nbytes(self) -> int:
        """The bytes of weights that one call reads."""

    def copy(self) -> "Kernel":
        """The same weights at other addresses, so that a timing can keep them out of the cache."""

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        """[tokens, in] to [tokens, out]."""


class Backend(Protocol):
    name: str
    device: torch.device
    timed: bool  # whether its time is the latency of a quantized kernel
    tolerance: float  # the relative error against the reference that its arithmetic explains
    arithmetic: str

    def load(self, weight: GroupedCodes) -> Kernel: ...

    def rounded(self, activations: torch.Tensor) -> torch.Tensor:
        """Float32 activations as its kernels round them, worked out independently with torch."""
