"""The Triton backend: lays codes out for `triton_kernels`, picks a tiling by batch size, and launches."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import triton

from quantkernels import bitstream, machine
from quantkernels.backends.triton_kernels import matmul_kernel
from quantkernels.codes import GroupedCodes, padded

_PADDING = 128  # every tiling's BLOCK_N and BLOCK_K divide it
_PROGRAMS_PER_PROCESSOR = 4
_INTERPRETED_PROGRAMS = 8


class Tiling(NamedTuple):
    most_tokens: float
    m: int
    n: int
    k: int
    warps: int


# Chosen to compile without spilling registers; not tuned on a card.
TILINGS = (Tiling(1, 1, 64, 128, 4), Tiling(32, 16, 64, 64, 4), Tiling(float("inf"), 64, 64, 64, 4))


@dataclass(frozen=True)
class TritonKernel:
    planes: tuple[torch.Tensor, ...]  # int32 [words, padded rows]
    fields: tuple[torch.Tensor, ...]  # scales, then offsets if there are any: float16 [groups, padded rows]
    bits: int
    group: int
    rows: int
    programs: int  # enough to fill the card
    dtype = torch.float16

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in (*self.planes, *self.fields))

    def copy(self) -> "TritonKernel":
        return replace(self, planes=tuple(map(torch.clone, self.planes)), fields=tuple(map(torch.clone, self.fields)))

    def constants(self, tiling: Tiling) -> dict[str, int]:
        return {
            "BITS": self.bits,
            "ASYMMETRIC": len(self.fields) == 2,
            "SPAN": min(self.group, tiling.k),
            "BLOCK_M": tiling.m,
            "BLOCK_N": tiling.n,
            "BLOCK_K": tiling.k,
        }

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        tokens, columns = activations.shape
        width = self.planes[0].shape[1]
        tiling = next(tiling for tiling in TILINGS if tokens <= tiling.most_tokens)
        tiles = (triton.cdiv(tokens, tiling.m), width // tiling.n)
        wanted_splits = max(1, self.programs // (tiles[0] * tiles[1]))
        columns_per_split = triton.cdiv(columns, wanted_splits * _PADDING) * _PADDING
        splits = triton.cdiv(columns, columns_per_split)
        outputs = torch.empty((splits, tokens, width), dtype=torch.float32, device=activations.device)
        matmul_kernel[(*tiles, splits)](
            activations.contiguous(),
            self.planes[0],
            self.planes[-1],
            self.fields[0],
            self.fields[-1],
            outputs,
            tokens,
            columns,
            width,
            self.group,
            columns_per_split,
            num_warps=tiling.warps,
            **self.constants(tiling),
        )
        return (outputs[0] if splits == 1 else outputs.sum(dim=0))[:, : self.rows]


class TritonBackend:
    name = "triton"
    tolerance = 2e-3

    def __init__(self) -> None:
        self.timed = not machine.interprets_triton()
        self.device = torch.device("cuda" if self.timed else "cpu")
        self.arithmetic = "packed codes × float16 activations, summed in float32"
        if not self.timed:
            self.arithmetic += "; run by Triton's interpreter, so it has no latency"

    def load(self, weight: GroupedCodes) -> TritonKernel:
        codes = padded(weight.codes, _PADDING, _PADDING)
        group = codes.shape[1] if weight.scales.shape[1] == 1 else weight.group
        planes = [(codes & 3, 2), (codes >> 2, 1)] if weight.bits == 3 else [(codes, weight.bits)]
        words = [np.ascontiguousarray(bitstream.pack(plane, bits)).view(np.int32) for plane, bits in planes]
        fields = [field for field in (weight.scales, weight.offsets) if field is not None]
        return TritonKernel(
            planes=tuple(map(self._transposed, words)),
            fields=tuple(self._transposed(padded(field, _PADDING, codes.shape[1] // group)) for field in fields),
            bits=weight.bits,
            group=group,
            rows=weight.shape[0],
            programs=self._programs(),
        )

    def rounded(self, activations: torch.Tensor) -> torch.Tensor:
        return activations.half().float()

    def _transposed(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device).T.contiguous()

    def _programs(self) -> int:
        if not self.timed:
            return _INTERPRETED_PROGRAMS
        return int(torch.cuda.get_device_properties(self.device).multi_processor_count) * _PROGRAMS_PER_PROCESSOR
