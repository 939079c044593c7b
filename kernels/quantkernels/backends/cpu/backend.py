"""The CPU backend: lays a layer out, and launches the kernel that is generated for that layout."""

from dataclasses import dataclass, replace
from functools import cached_property

import numba
import numpy as np
import torch

from quantkernels import machine, trellis
from quantkernels.backends.backend import runnable
from quantkernels.backends.cpu import decode, jit, launch, layout, matmul
from quantkernels.backends.cpu.encoder import CpuEncoder
from quantkernels.codes import FP8, Grid, padded
from quantkernels.encoding import Encoder
from quantkernels.layer import Layer
from quantkernels.rounding import Rounding

_USUAL_ROUNDING = Rounding(8, layout.CHUNK)
_PANEL_BYTES = 200 << 10  # a panel's records stay in the level-2 cache while the tiles go by
_LEAST_IN_PANEL = 16
_TABLE = layout.aligned((trellis.table().view(np.uint8) ^ 128).view(np.uint16).astype(np.uint32))


@dataclass(frozen=True)
class CpuMatmul:
    layout: layout.Layout
    arrays: tuple[np.ndarray, ...]
    rows: int
    rounding: Rounding | None  # None for FP8
    target: jit.Target
    threads: int
    dtype = torch.float32

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def copy(self) -> "CpuMatmul":
        return replace(self, arrays=tuple(map(layout.aligned, self.arrays)))

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        values = activations.contiguous().numpy()
        tokens, tiles = len(values), len(self.arrays[1])
        records = self._records(values)
        outputs = np.empty((len(records) * records.shape[2], tiles * self.target.lanes), np.float32)
        launch.multiply(
            self._kernels[tokens == 1], self._addresses, tiles // layout.BAND, records, outputs, self.threads
        )
        return torch.from_numpy(outputs[:tokens, : self.rows])

    def _records(self, values: np.ndarray) -> np.ndarray:
        tokens, columns = values.shape
        per_token = columns * (matmul.RECORD_BYTES / layout.CHUNK if self.rounding else 4)
        most = min(max(int(_PANEL_BYTES / per_token), _LEAST_IN_PANEL), matmul.MOST_IN_PANEL)
        panel = -(-tokens // -(-tokens // most))
        if self.rounding:
            return launch.round_tokens(
                values, panel, self.rounding.bits, self.rounding.group, float(self.rounding.clipped)
            )
        whole = padded(values, panel, layout.CHUNK)
        return np.ascontiguousarray(whole.reshape(len(whole) // panel, panel, -1, matmul.FP8_COLUMNS).swapaxes(1, 2))

    def __post_init__(self) -> None:
        _ = self._kernels, self._addresses  # so that no timing includes them

    @cached_property
    def _kernels(self) -> tuple[int, ...]:
        return tuple(matmul.compiled(self.layout, self.target, one_token=one).address for one in (False, True))

    @cached_property
    def _addresses(self) -> np.ndarray:
        return np.array([(array.ctypes.data, array[0].nbytes) for array in (*self.arrays, _TABLE)], np.int64)


@dataclass(frozen=True)
class CpuTransform:
    stages: tuple[tuple[int, np.ndarray, np.ndarray], ...]
    dtype = torch.float32

    @property
    def nbytes(self) -> int:
        return sum(factors.nbytes + order.nbytes for _, factors, order in self.stages)

    def copy(self) -> "CpuTransform":
        return CpuTransform(tuple((block, factors.copy(), order.copy()) for block, factors, order in self.stages))

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        values = activations.contiguous().numpy()
        for stage in self.stages:
            values = launch.rotate(values, *stage)
        return torch.from_numpy(values)


class CpuBackend:
    name = "cpu"
    device = torch.device("cpu")
    timed = True
    tolerance = 5e-4

    def __init__(self, target: jit.Target | None = None) -> None:
        self._target, self._threads = target or jit.host(), machine.threads()
        self.encoder: Encoder = CpuEncoder(target)
        numba.set_num_threads(self._threads)

    def matmul(self, layer: Layer) -> CpuMatmul:
        weight = runnable(layer)[0]
        arrays = layout.arrays(weight, self._target.lanes)
        return CpuMatmul(
            layout.Layout.of(weight), arrays, weight.shape[0], self.rounding(layer), self._target, self._threads
        )

    def transform(self, layer: Layer) -> CpuTransform | None:
        weight, basis, _ = runnable(layer)
        return CpuTransform(tuple(stage.spelled_out(weight.shape[1]) for stage in basis.stages)) if basis else None

    def rounding(self, layer: Layer) -> Rounding | None:
        weight, _, own = runnable(layer)
        return None if layout.Layout.of(weight).codes == FP8 else own or _USUAL_ROUNDING

    def arithmetic(self, layer: Layer) -> str:
        codes, rounding = layout.Layout.of(runnable(layer)[0]).codes, self.rounding(layer)
        if rounding is None:
            return f"FP8 widened in registers × float32 activations, in float32 ({self._target.title})"
        if not isinstance(codes, Grid):
            weights = "trellis states looked up as int8"
        else:
            weights = "packed codes" if decode.unit_of(codes) >= 0.5 else "codes looked up as 14-bit levels"
        return (
            f"{weights} × {rounding.words}, in byte products, summed as integers over each group ({self._target.title})"
        )
