"""How weights lie in a card's memory, and the packing that runs there.

A *slice* is 16 columns, or 32 for integer products: the least that a tensor core takes. A *stretch* is eight slices.
Codes are cut into one or two bit planes, and a plane's word holds one column of each slice, lowest bits first:

    words[stretch, row, column of a slice]

So a slice is a mask away from one contiguous load, nothing moves between threads, and a row has one scale for it.
Factors are [spans, rows]. Rows and columns are padded to whole tiles, so no load of weights needs a mask.
"""

import zlib
from dataclasses import dataclass

import numpy as np
import torch

from quantkernels import trellis
from quantkernels.backends.backend import Codes
from quantkernels.codes import FP8, Factor, GroupedCodes, padded
from quantkernels.trellis import TrellisCodes

SLICES, ROW_MULTIPLE = 8, 128

_PLANES = {3: (2, 1), 5: (4, 1), 6: (4, 2)}
_EXPONENTS = 150 - torch.arange(16, dtype=torch.int32) << 23  # of 2²³, 2²², …
_WORDS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass(frozen=True)
class Format:
    """All that a kernel is specialised for. Of the four factors, two are the scale's and two the offset's."""

    kind: (
        str  # integers, levels, fp8, trellis, or bytes, which are one to a word and go to the tensor cores as they are
    )
    slice: int
    is_padded: bool  # whether the last stretch runs past the activations
    spans: tuple[int, ...]  # 0 for a factor that is absent
    codings: tuple[str, ...]
    low_bits: int  # of the first plane; for a trellis, of an even tile's step
    high_bits: int  # of the second; of an odd tile's
    zero: int = 0
    state_bits: int = 0

    @property
    def number(self) -> int:
        """Stands for it in the autotuner's cache, which is JSON."""
        return zlib.crc32(repr(self).encode()) >> 1


def lay_out(weight: Codes, device: torch.device, *, for_integers: bool) -> tuple[Format, tuple[torch.Tensor, ...]]:
    """The arrays are two planes, a table, and the four factors. What a format lacks is empty."""
    width = 32 if for_integers else 16
    columns = weight.shape[1] + -weight.shape[1] % (SLICES * width)
    is_padded = columns > weight.shape[1]
    factors = [own for kind in (weight.scales, weight.offsets) for own in (*kind, None, None)[:2]]
    spans, codings = (
        tuple(own.span if own else 0 for own in factors),
        tuple(own.format if own else "" for own in factors),
    )
    if isinstance(weight, TrellisCodes):
        even, odd = weight.trellises
        form = Format(
            "trellis", width, is_padded, spans, codings, even.step_bits, odd.step_bits, state_bits=even.state_bits
        )
        codes = [_strips(weight, columns), None, torch.tensor(trellis.table()).half().view(torch.int32)]
    else:
        grid = weight.grid
        low, high = _PLANES.get(grid.bits, (grid.bits, 0))
        kind = (
            "fp8" if grid == FP8 else "levels" if grid.levels else "bytes" if for_integers and low == 8 else "integers"
        )
        form = Format(kind, width, is_padded, spans, codings, low, high, grid.zero)
        codes = [*_planes(weight, form, device), torch.tensor(grid.values) if kind == "levels" else _EXPONENTS]
    arrays = (*codes, *(own and _by_span(own, columns) for own in factors))
    return form, tuple(torch.empty(0, device=device) if own is None else own.to(device).contiguous() for own in arrays)


def _planes(weight: GroupedCodes, form: Format, device: torch.device) -> list[torch.Tensor | None]:
    codes = torch.tensor(padded(weight.codes, ROW_MULTIPLE, SLICES * form.slice), device=device)
    if form.kind == "bytes":
        return [(codes ^ 128).view(torch.int8).reshape(len(codes), -1, form.slice).transpose(0, 1), None]
    slices = codes.reshape(len(codes), -1, SLICES, form.slice).permute(2, 1, 0, 3)

    def plane(low: int, bits: int) -> torch.Tensor:
        words = torch.zeros(slices.shape[1:], dtype=_WORDS[bits], device=device)
        for number, own in enumerate(slices):
            words |= (own >> low & 2**bits - 1).to(words.dtype) << bits * number
        return words

    return [plane(0, form.low_bits), plane(form.low_bits, form.high_bits) if form.high_bits else None]


def _strips(weight: TrellisCodes, columns: int) -> torch.Tensor:
    """A trellis keeps its tiles: 16-bit words [stretch, strip, the words of eight tiles]."""
    words = weight.side_by_side().view(np.int16)
    per_stretch = words.shape[1] * SLICES * trellis.SIDE // weight.shape[1]
    whole = padded(words, ROW_MULTIPLE // trellis.SIDE, per_stretch)
    return torch.tensor(whole).reshape(len(whole), -1, per_stretch).transpose(0, 1)


def _by_span(factor: Factor, columns: int) -> torch.Tensor:
    return torch.tensor(padded(factor.stored, ROW_MULTIPLE, -(-columns // factor.span))).T
