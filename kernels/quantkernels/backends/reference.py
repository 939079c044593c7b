"""Expands the matrix and calls torch. The other backends are checked against it, and it is never timed."""

import torch

from quantkernels.baseline import FloatKernel
from quantkernels.codes import GroupedCodes


class ReferenceBackend:
    name = "reference"
    device = torch.device("cpu")
    timed = False
    tolerance = 1e-5
    arithmetic = "weights expanded to float32 and multiplied by torch; not a quantized kernel, so it has no latency"

    def load(self, weight: GroupedCodes) -> FloatKernel:
        return FloatKernel(torch.from_numpy(weight.dequantize()))

    def rounded(self, activations: torch.Tensor) -> torch.Tensor:
        return activations
