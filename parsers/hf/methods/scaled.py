"""The layout that most methods share: codes row by row, and a scale for each block of rows and columns.

weight = (code − zero) × scale × factor + bias
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from parsers.catalogue import Part, Shape
from parsers.decoding.stored import Stored
from parsers.hf.methods.method import Group, Packed, Parts, block_length, ceil_div
from quantkernels import bitstream


@dataclass(frozen=True, kw_only=True)
class Scaled:
    shape: tuple[int, int, int]  # matrices, rows, columns
    block: tuple[int, int, int]
    codes: str  # the suffix of a part, as are the scales, zeros, biases and so on
    code_type: str | int  # a dtype, or the bits of unsigned codes that lie end to end
    scales: str
    scale_type: str | None = None  # where the bytes are stored under another dtype
    offset: int = 0  # what every code is above its value
    zeros: str | None = None
    biases: str | None = None
    factor: float = 1
    times: str | None = None  # one more scale, for the tensor or for each expert
    divided_by: str | None = None

    def rows(self, stored: Stored, parts: Parts, start: int, stop: int) -> np.ndarray:
        values = self.code_values(stored, parts[self.codes], start, stop) - np.float32(self.offset)
        matrices, inside = np.divmod(np.arange(start, stop), self.shape[1])
        grid = tuple(map(ceil_div, self.shape, self.block))
        down = matrices // self.block[0] * grid[1] + inside // self.block[1]
        across = np.arange(self.shape[2]) // self.block[2]
        if "weight_g_idx" in parts:  # each column's block, where they were shuffled
            across = stored.values(parts["weight_g_idx"]).ravel().astype(np.intp)

        def spread(part: Part) -> np.ndarray:
            first, last = int(down.min()), int(down.max())
            return stored.values(replace(part, shape=grid), first, last + 1)[down - first][:, across]

        if self.zeros:
            zeros = parts[self.zeros]
            values -= self._packed_zeros(stored, zeros)[inside][:, across] if zeros.dtype == "I32" else spread(zeros)
        scales = spread(replace(parts[self.scales], dtype=self.scale_type or parts[self.scales].dtype))
        for suffix, apply in ((self.times, np.multiply), (self.divided_by, np.divide)):
            if suffix:
                overall = stored.values(parts[suffix]).ravel()
                scales = apply(scales, overall[matrices % len(overall), None])
        values *= scales * np.float32(self.factor)
        if "pre_quant_scale" in parts:  # it multiplies the inputs, which is the same as multiplying the columns
            values *= stored.values(parts["pre_quant_scale"]).ravel()
        return values + spread(parts[self.biases]) if self.biases else values

    def code_values(self, stored: Stored, part: Part, start: int, stop: int) -> np.ndarray:
        part = replace(part, shape=(self.shape[0] * self.shape[1], self.shape[2]))
        if isinstance(self.code_type, str):
            return stored.values(replace(part, dtype=self.code_type), start, stop)
        return bitstream.unpack(stored.raw(part, start, stop), self.code_type, self.shape[2]).astype(np.float32)

    def _packed_zeros(self, stored: Stored, part: Part) -> np.ndarray:
        """Packed like the codes, but down the rows."""
        columns = np.ascontiguousarray(stored.raw(part).view("<u4").T).view(np.uint8)
        return bitstream.unpack(columns, int(self.code_type), self.shape[1]).T.astype(np.float32) - self.offset


def blocks(group: Group, shape: Shape, scales: str) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """A weight's shape and its blocks' in three axes, from the shape of its scales."""
    own, setting = group.need(scales).shape, group.hint
    whole = (math.prod(shape[:-2]), shape[-2], shape[-1])
    if len(own) == len(shape):
        grid = (math.prod(own[:-2]), own[-2], own[-1])
    elif len(shape) > 2:
        grid = (math.prod(own[:1]), math.prod(own[1:]), 1)
    else:
        grid = (1, math.prod(own), 1)
    stated = (None, setting.rows, setting.group) if setting else (None, None, None)
    lengths = [block_length(*axis) or 0 for axis in zip(whole, grid, stated, strict=True)]
    group.check(all(lengths), scales)
    return whole, (lengths[0], lengths[1], lengths[2])


def sharing(recipe: Scaled) -> str:
    """What has one scale, as the end of a type's name."""
    (_, height, width), (_, rows, columns) = recipe.shape, recipe.block
    if columns >= width and rows in (1, height):
        return "row" if rows == 1 else "tensor"
    return f"g{columns}" if rows == 1 else f"b{max(rows, columns)}"


def packed(recipe: Scaled, shape: Shape, type_name: str, bits: int, layout: str) -> Packed:
    _, rows, columns = recipe.block
    settings = {"group_size": columns} if rows == 1 else {"block": [rows, columns]}
    return Packed(shape, type_name, bits, layout, recipe, settings=settings)


def fp4(group: Group, codes: str, scales: str, layout: str, **more: str | None) -> Packed:
    """Two E2M1 codes to a byte, the low nibble first. NVFP4's scales are FP8, and MXFP4's are powers of two."""
    own = group.need(codes, 2, 3).shape
    shape = (*own[:-1], 2 * own[-1])
    is_mx = group.need(scales).dtype in ("U8", "F8_E8M0")
    whole, block = blocks(group, shape, scales)
    group.check(block[1] == 1, scales)
    present = {key: suffix for key, suffix in more.items() if suffix and not is_mx and group.need(suffix)}
    scale_type = "F8_E8M0" if is_mx else None
    recipe = Scaled(shape=whole, block=block, codes=codes, code_type="F4", scales=scales, scale_type=scale_type)
    recipe = replace(recipe, times=present.get("times"), divided_by=present.get("divided_by"))
    return packed(recipe, shape, "mxfp4" if is_mx else "nvfp4", 4, layout)
