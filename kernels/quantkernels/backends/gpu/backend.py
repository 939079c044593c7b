"""The Triton backend: lays a layer out on the card, and launches the kernel for its batch size."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import triton

from quantkernels import machine
from quantkernels.backends.backend import runnable
from quantkernels.backends.cpu.encoder import CpuEncoder
from quantkernels.backends.gpu import inputs, tuning
from quantkernels.backends.gpu.encoder import TritonEncoder
from quantkernels.backends.gpu.layout import ROW_MULTIPLE, SLICES, Format, lay_out
from quantkernels.encoding import Encoder, Watched
from quantkernels.layer import Layer
from quantkernels.rounding import Rounding, Rounds
from quantkernels.trellis import TrellisCodes

_PROGRAMS_PER_PROCESSOR = 4
_INTERPRETED_PROGRAMS = 8
_USUAL_ROWS = 64  # of a tile
_COLUMNS_AT_ONCE = 1024


@dataclass(frozen=True)
class TritonMatmul:
    form: Format
    arrays: tuple[torch.Tensor, ...]
    rows: int
    rounding: Rounding | None
    programs: int  # enough to fill the card
    dtype = torch.float16

    @property
    def nbytes(self) -> int:
        """Without the table, which every program shares."""
        return sum(array.nbytes for array in (*self.arrays[:2], *self.arrays[3:]))

    def copy(self) -> "TritonMatmul":
        return replace(self, arrays=tuple(map(torch.clone, self.arrays)))

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        (tokens, columns), height = activations.shape, self.rows + -self.rows % ROW_MULTIPLE
        plan, whole = (
            tuning.plan_for(tokens, integers=bool(self.rounding)),
            triton.cdiv(columns, SLICES * self.form.slice),
        )
        stretches = triton.cdiv(whole, max(1, self.programs * _USUAL_ROWS // height) if plan.splits else 1)
        splits = triton.cdiv(whole, stretches)
        outputs = torch.empty((splits, tokens, height), dtype=torch.float32, device=activations.device)
        operand = _rounded(activations.contiguous(), self.rounding) if self.rounding else activations.contiguous()

        def grid(tiling: dict[str, int]) -> tuple[int, int, int]:
            return height // tiling["ROWS"], triton.cdiv(tokens, tiling["TOKENS"]), splits

        sizes = tokens, columns, height, stretches
        kernel = tuning.tuned(plan, gathers=self.form.kind == "trellis")
        kernel[grid](operand, self.arrays, outputs, *sizes, self.form.number, self.form)
        return (outputs[0] if splits == 1 else outputs.sum(dim=0))[:, : self.rows]


def _rounded(activations: torch.Tensor, rounding: Rounding) -> tuple[torch.Tensor, ...]:
    tokens, columns = activations.shape
    own = (
        torch.empty_like(activations, dtype=torch.int8),
        *(torch.empty(tokens, dtype=torch.float32, device=activations.device) for _ in range(2)),
    )
    inputs.round_tokens[tokens,](activations, *own, columns, rounding.bits, float(rounding.clipped), _COLUMNS_AT_ONCE)
    return own


@dataclass(frozen=True)
class TritonTransform:
    stages: tuple[tuple[int, torch.Tensor, torch.Tensor], ...]
    dtype = torch.float16

    @property
    def nbytes(self) -> int:
        return sum(factors.nbytes + order.nbytes for _, factors, order in self.stages)

    def copy(self) -> "TritonTransform":
        return TritonTransform(tuple((block, factors.clone(), order.clone()) for block, factors, order in self.stages))

    def __call__(self, activations: torch.Tensor) -> torch.Tensor:
        tokens, columns = activations.shape
        for block, factors, order in self.stages:
            before, size = activations.contiguous(), max(block, _COLUMNS_AT_ONCE)
            activations, grid = torch.empty_like(before), (tokens, triton.cdiv(columns, size))
            passes, warps = block.bit_length() - 1, min(16, size // 256)
            inputs.rotate[grid](before, factors, order, activations, columns, passes, size, num_warps=warps)
        return activations


class TritonBackend:
    name = "triton"
    tolerance = 2e-3

    def __init__(self) -> None:
        self.timed = not machine.interprets_triton()
        self.device = torch.device("cuda" if self.timed else "cpu")
        # Interpreting the search for a real layer's codes would take hours.
        self.encoder: Encoder = Watched(TritonEncoder("cuda"), CpuEncoder()) if self.timed else CpuEncoder()

    def matmul(self, layer: Layer) -> TritonMatmul:
        weight, _, rounding = runnable(layer)
        form, arrays = lay_out(weight, self.device, for_integers=bool(rounding))
        return TritonMatmul(form, arrays, weight.shape[0], rounding, self._programs())

    def transform(self, layer: Layer) -> TritonTransform | None:
        weight, basis, _ = runnable(layer)
        if basis is None:
            return None
        stages = (stage.spelled_out(weight.shape[1]) for stage in basis.stages)
        return TritonTransform(tuple((block, self._moved(own), self._moved(order)) for block, own, order in stages))

    def rounding(self, layer: Layer) -> Rounds | None:
        return layer.rounding

    def arithmetic(self, layer: Layer) -> str:
        weights = "trellis states looked up" if isinstance(layer.weight, TrellisCodes) else "packed codes widened"
        if layer.rounding:
            words = f"{weights} to int8 × {layer.rounding.words}; int8 tensor cores, summed in int32"
        else:
            words = f"{weights} × float16 activations, summed in float32, on tensor cores past one token"
        return words if self.timed else f"{words}; run by Triton's interpreter, so it has no latency"

    def _moved(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self.device)

    def _programs(self) -> int:
        if self.device.type != "cuda":
            return _INTERPRETED_PROGRAMS
        return int(torch.cuda.get_device_properties(self.device).multi_processor_count) * _PROGRAMS_PER_PROCESSOR
