"""The CPU backend: lays codes out for the kernel in `cpu_kernel`, and launches it."""

from dataclasses import dataclass, replace

import numba
import numpy as np
import torch

from quantkernels import machine
from quantkernels.backends.cpu_kernel import CHUNK, PLANES, QUAD, TILE, multiply
from quantkernels.codes import GroupedCodes, padded

_CACHE_LINE = 64


@dataclass(frozen=True)
class CpuKernel:
    planes: np.ndarray  # uint8 [tiles, chunks, bits, TILE × QUAD]
    scales: np.ndarray  # float16 as uint16 [tiles, groups, TILE]
    offsets: np.ndarray | None
    zero: int
    group_shift: int  # a chunk's group is its number shifted right by this
    rows: int
    threads: int
    dtype = torch.float32

    @property
    def nbytes(self) -> int:
        return self.planes.nbytes + self.scales.nbytes * (1 if self.offsets is None else 2)

    def copy(self) -> "CpuKernel":
        offsets = None if self.offsets is None else _aligned(self.offsets)
        return replace(self, planes=_aligned(self.planes), scales=_aligned(self.scales), offsets=offsets)

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        # A symmetric scheme's offset is −zero × scale, so its scales stand in for offsets and one kernel serves both.
        offsets, factor = (self.scales, -float(self.zero)) if self.offsets is None else (self.offsets, 1.0)
        values = activations.contiguous().numpy()
        outputs = multiply(self.planes, self.scales, offsets, factor, self.group_shift, values, self.threads)
        return torch.from_numpy(outputs[:, : self.rows])


class CpuBackend:
    name = "cpu"
    device = torch.device("cpu")
    timed = True
    tolerance = 2e-4
    arithmetic = f"packed codes × activations rounded to int8 in groups of {CHUNK}, as llama.cpp does on a CPU"

    def load(self, weight: GroupedCodes) -> CpuKernel:
        threads = machine.threads()
        numba.set_num_threads(threads)
        one_group = weight.scales.shape[1] == 1
        return CpuKernel(
            planes=_planes(weight.codes, weight.bits),
            scales=_by_tile(weight.scales),
            offsets=None if weight.offsets is None else _by_tile(weight.offsets),
            zero=weight.zero,
            group_shift=62 if one_group else (weight.group // CHUNK).bit_length() - 1,
            rows=weight.shape[0],
            threads=threads,
        )

    def rounded(self, activations: torch.Tensor) -> torch.Tensor:
        tokens, columns = activations.shape
        chunks = torch.nn.functional.pad(activations, (0, -columns % CHUNK)).reshape(tokens, -1, CHUNK)
        steps = chunks.abs().amax(dim=2, keepdim=True) / 127
        return ((chunks / steps).nan_to_num(0, 0, 0).round() * steps).reshape(tokens, -1)[:, :columns]


def _planes(codes: np.ndarray, bits: int) -> np.ndarray:
    """The layout that `cpu_kernel` draws."""
    whole = padded(codes, TILE, CHUNK)
    tiles, chunks = len(whole) // TILE, whole.shape[1] // CHUNK
    words = np.ascontiguousarray(whole).view(np.uint32).reshape(tiles, TILE, chunks, CHUNK // QUAD)
    quads = np.ascontiguousarray(words.transpose(0, 2, 3, 1)).view(np.uint8)
    planes = np.zeros((tiles, chunks, bits, TILE * QUAD), np.uint8)
    low = 0
    for width in PLANES[bits]:
        for field in range(8 // width):
            held = quads[:, :, field * width : (field + 1) * width]
            planes[:, :, low : low + width] |= ((held >> low) & (2**width - 1)) << (field * width)
        low += width
    return _aligned(planes)


def _by_tile(halves: np.ndarray) -> np.ndarray:
    whole = padded(halves, TILE, 1)
    return _aligned(whole.reshape(-1, TILE, whole.shape[1]).transpose(0, 2, 1).view(np.uint16))


def _aligned(array: np.ndarray) -> np.ndarray:
    """A contiguous copy that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
