"""Emits the matmul for one layout of weights.

A step unpacks some columns of a tile into registers, and then runs over a *panel* of tokens, so a large batch pays
for the unpacking once, and the tiles of a band can share each load of activations.

A token has a *record* for each step: for FP8, its floats; otherwise

    [32 integers: i8][their step: f32][after rounding, the sum of all 32 values, of the first 16, of the last: 3 × f32]
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce

from llvmlite import ir
from numba.core import cgutils

from quantkernels import trellis
from quantkernels.backends.cpu import decode, jit
from quantkernels.backends.cpu.layout import BAND, CHUNK, QUAD, Layout
from quantkernels.backends.cpu.vectors import F32, I32, I64, Vectors
from quantkernels.codes import FP8, Grid

RECORD_BYTES, FP8_COLUMNS, MOST_IN_PANEL = 48, 8, 64

_PREFETCH_BYTES = 2048

Accumulate = Callable[[ir.Value, ir.Value], ir.Value]  # from a token's record and its totals, the new totals


@cache
def compiled(layout: Layout, target: jit.Target, *, one_token: bool) -> jit.Function:
    """Takes (arrays, first band, last band, steps, records, tokens, outputs, their stride in bytes).

    `arrays` holds each array's address and its stride, and then the address of the trellis's table.
    """
    return jit.Function(target, 8, partial(_emit, layout, target, one_token))


def _emit(
    layout: Layout, target: jit.Target, one_token: bool, builder: ir.IRBuilder, arguments: Sequence[ir.Value]
) -> None:
    arrays, first_band, last_band, steps, records, tokens, outputs, output_stride = arguments
    ops, tokens = Vectors(builder, target), I64(1) if one_token else tokens
    record_bytes = 4 * FP8_COLUMNS if layout.codes == FP8 else RECORD_BYTES
    # Two tiles of integers do not fit AVX2's 16 registers, and reloading them costs more than the sharing saves.
    abreast = BAND if not one_token and (target.has_vnni or layout.codes == FP8) else 1
    totals = [cgutils.alloca_once(builder, ops.floats, size=MOST_IN_PANEL) for _ in range(abreast)]
    with ops.loop(*(builder.mul(band, I64(BAND // abreast)) for band in (first_band, last_band))) as run:
        tiles = [_Tile(ops, layout, arrays, ops.at(I64(number), run, abreast)) for number in range(abreast)]
        with ops.loop(0, tokens) as token:
            for own in totals:
                builder.store(ops.floats([0.0] * ops.lanes), builder.gep(own, [token]))
        with ops.loop(0, steps) as step:
            unpacked = [tile.float_step(step) if layout.codes == FP8 else tile.integer_step(step) for tile in tiles]
            with ops.loop(0, tokens) as token:
                record = ops.at(records, ops.at(token, step, tokens), record_bytes)
                slots = [builder.gep(own, [token]) for own in totals]
                sums = [add(record, builder.load(slot)) for add, slot in zip(unpacked, slots, strict=True)]
                for total, slot in zip(sums, slots, strict=True):
                    builder.store(total, slot)
        with ops.loop(0, tokens) as token:
            row = ops.at(ops.at(outputs, token, output_stride), run, 4 * ops.lanes * abreast)
            for number, (tile, own) in enumerate(zip(tiles, totals, strict=True)):
                ops.store(tile.finished(builder.load(builder.gep(own, [token]))), row, 4 * ops.lanes * number)


class _Tile:
    def __init__(self, ops: Vectors, layout: Layout, arrays: ir.Value, number: ir.Value) -> None:
        self._ops, self._layout = ops, layout
        builder, count = ops.builder, 1 + len(layout.scales + layout.offsets)
        row = builder.mul(number, I64(ops.lanes))
        strip, self._row_in_strip = builder.udiv(row, I64(trellis.SIDE)), builder.urem(row, I64(trellis.SIDE))
        positions = [number if isinstance(layout.codes, Grid) else strip] + [number] * (count - 1)
        self._codes, *factors = (
            ops.at(ops.load(I64, arrays, 16 * index), position, ops.load(I64, arrays, 16 * index + 8))
            for index, position in enumerate(positions)
        )
        self._scales, self._offsets = factors[: len(layout.scales)], factors[len(layout.scales) :]
        self._table = ops.load(I64, arrays, 16 * count)

    def integer_step(self, step: ir.Value) -> Accumulate:
        """total += scale × step × (codes · integers) + offset × (the sum of the activations), for each group."""
        ops, builder, codes = self._ops, self._ops.builder, self._layout.codes
        chunk = self._fetch(step, decode.chunk_bytes(codes, ops.lanes))
        if isinstance(codes, Grid):
            integers = decode.grid_codes(ops, codes, chunk)
        else:
            integers = decode.trellis_codes(ops, codes, chunk, self._row_in_strip, self._table)
        group = min(CHUNK, self._layout.scales[0].span)
        terms = [self._terms(integers, ops.at(I64(first), step, CHUNK)) for first in range(0, CHUNK, group)]

        def accumulate(record: ir.Value, total: ir.Value) -> ir.Value:
            values = [ops.broadcast(I32, record, first) for first in range(0, CHUNK, QUAD)]
            for number, (scale, offset) in enumerate(terms):
                own = slice(number * group // QUAD, (number + 1) * group // QUAD)
                dots = (
                    builder.shl(ops.dots(digit.quads[own], values[own], digit.largest), ops.everywhere(digit.shift))
                    for digit in integers.digits
                )
                dot = builder.fmul(
                    builder.sitofp(reduce(builder.add, dots), ops.floats), ops.broadcast(F32, record, CHUNK)
                )
                summed = ops.broadcast(F32, record, CHUNK + 4 * (1 if group == CHUNK else 2 + number))
                total = ops.multiply_add(dot, scale, ops.multiply_add(offset, summed, total))
            return total

        return accumulate

    def float_step(self, step: ir.Value) -> Accumulate:
        ops = self._ops
        columns = decode.fp8_columns(ops, self._fetch(step, FP8_COLUMNS * ops.lanes), FP8_COLUMNS)

        def accumulate(record: ir.Value, total: ir.Value) -> ir.Value:
            own = ops.builder.fmul(columns[0], ops.broadcast(F32, record))
            for number in range(1, FP8_COLUMNS):
                own = ops.multiply_add(columns[number], ops.broadcast(F32, record, 4 * number), own)
            return ops.builder.fadd(total, own)

        return accumulate

    def finished(self, total: ir.Value) -> ir.Value:
        """FP8 has one scale for a row, so it waits until the end."""
        if self._layout.codes != FP8:
            return total
        ops = self._ops
        scale = decode.product(ops, self._layout.scales, self._scales, I64(0))
        return ops.builder.fmul(total, ops.builder.fmul(scale, ops.floats([256.0] * ops.lanes)))

    def _fetch(self, step: ir.Value, size: int) -> ir.Value:
        address = self._ops.at(self._codes, step, size)
        for line in range(0, size, 64):
            self._ops.prefetch(address, _PREFETCH_BYTES + line)
        return address

    def _terms(self, integers: decode.Integers, column: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The scale of the unsigned integers, and an offset that includes their zero."""
        ops, builder, layout = self._ops, self._ops.builder, self._layout
        scale = decode.product(ops, layout.scales, self._scales, column)
        scale = builder.fmul(scale, ops.floats([integers.unit] * ops.lanes))
        offsets = [builder.fmul(scale, ops.floats([-float(integers.zero)] * ops.lanes))] if integers.zero else []
        if layout.offsets:
            offsets.append(decode.product(ops, layout.offsets, self._offsets, column))
        return scale, reduce(builder.fadd, offsets)
