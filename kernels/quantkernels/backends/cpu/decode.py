"""Emits the code that turns one chunk of a tile, as `layout` has it, into vectors."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from quantkernels import trellis
from quantkernels.backends.cpu.layout import CHUNK, PLANES, QUAD, Field
from quantkernels.backends.cpu.vectors import I8, I16, I32, I64, Vectors
from quantkernels.codes import Grid
from quantkernels.trellis import Trellis

_QUADS = range(CHUNK // QUAD)
_FINEST_LEVEL = 8191  # two digits of 7 bits hold twice that
_WIDTHS = {"float32": 4, "float16": 2, "int8": 1, "e4m3": 1, "e8m0": 1}


class Digit(NamedTuple):
    quads: list[ir.Value]  # unsigned bytes
    largest: int
    shift: int = 0


class Integers(NamedTuple):
    """A code's value is unit × (Σ digit << shift − zero)."""

    digits: list[Digit]
    zero: int
    unit: float = 1


def chunk_bytes(codes: Grid | tuple[Trellis, Trellis], lanes: int) -> int:
    return QUAD * lanes * codes.bits if isinstance(codes, Grid) else sum(own.tile_bytes + 2 for own in codes)


def grid_codes(ops: Vectors, grid: Grid, chunk: ir.Value) -> Integers:
    quads = [_quad(ops, grid.bits, chunk, number) for number in _QUADS]
    if grid.levels is None:
        return Integers(_digits(ops, quads, grid.top), grid.zero)
    unit = unit_of(grid)
    levels = np.rint(grid.values / unit).astype(int)
    zero = -int(levels.min())
    levels += zero
    if levels.max() <= (255 if ops.target.has_vnni else 127):
        tables = {0: levels}
    else:
        width = 4 if levels.max() <= 255 else 7
        tables = {0: levels % 2**width, width: levels >> width}
    digits = [
        Digit([ops.look_up(table.tolist(), quad) for quad in quads], int(table.max()), shift)
        for shift, table in tables.items()
    ]
    return Integers(digits, zero, unit)


def unit_of(grid: Grid) -> float:
    """One that all levels are multiples of, or else one that rounds them to 14 bits."""
    exact = (unit for unit in (1.0, 0.5) if not (grid.values % unit).any())
    return next(exact, float(np.abs(grid.values).max()) / _FINEST_LEVEL)


def trellis_codes(
    ops: Vectors, trellises: tuple[Trellis, ...], chunk: ir.Value, row: ir.Value, table: ir.Value
) -> Integers:
    """`row` is the tile's first, within its strip. The table's entries are two unsigned bytes in 32 bits."""
    builder, pairs = ops.builder, []
    for own in trellises:
        start = ops.at(chunk, builder.lshr(row, I64(3)), own.step_bits)
        first, shifts = np.divmod(np.arange(ops.lanes) * own.step_bits, 16)
        for pair in range(trellis.SIDE // 2):
            words = ops.load(ir.VectorType(I16, ops.lanes), start, 2 * own.step_bits * pair)
            windows = builder.bitcast(
                ops.pick(words, [int(word) + later for word in first for later in (0, 1)]), ops.ints
            )
            states = builder.and_(
                builder.lshr(windows, ops.ints(shifts.tolist())), ops.everywhere(2**own.state_bits - 1)
            )
            hashes = builder.mul(states, ops.everywhere(trellis.HASH))
            pairs.append(ops.gather(table, builder.lshr(hashes, ops.everywhere(32 - trellis.TABLE_BITS))))
        chunk = ops.at(chunk, own.tile_bytes + 2)
    quads = [builder.or_(pairs[2 * n], builder.shl(pairs[2 * n + 1], ops.everywhere(16))) for n in _QUADS]
    return Integers(_digits(ops, quads, 255), 128)


def fp8_columns(ops: Vectors, address: ir.Value, count: int) -> list[ir.Value]:
    """Floats, each 2⁻⁸ of its weight: E4M3 is float16 with one exponent bit less, and a bias that is 8 smaller."""
    builder, columns = ops.builder, []

    def shorts(value: int) -> ir.Value:
        return ops.shorts([value] * ops.shorts.count)

    for quad in range(count // QUAD):
        pairs = ops.load(ops.shorts, address, QUAD * ops.lanes * quad)
        moved = [
            builder.and_(builder.ashr(own, shorts(1)), shorts(0xBF80)) for own in (builder.shl(pairs, shorts(8)), pairs)
        ]
        for first in (0, ops.lanes):
            columns += [ops.from_halves(ops.pick(own, range(first, first + ops.lanes))) for own in moved]
    return columns


def product(ops: Vectors, fields: tuple[Field, ...], starts: list[ir.Value], column: ir.Value) -> ir.Value:
    """The scales or the offsets of a tile's rows at one column."""
    return reduce(ops.builder.fmul, (_factor(ops, *own, column) for own in zip(fields, starts, strict=True)))


def _factor(ops: Vectors, field: Field, start: ir.Value, column: ir.Value) -> ir.Value:
    builder, width = ops.builder, _WIDTHS[field.format]
    address = ops.at(start, builder.udiv(column, I64(field.span)), width * ops.lanes)
    stored = ops.load(ir.VectorType({4: I32, 2: I16, 1: I8}[width], ops.lanes), address)
    match field.format:
        case "float16":
            return ops.from_halves(stored)
        case "int8":
            return builder.sitofp(stored, ops.floats)
        case "e8m0":
            return builder.bitcast(builder.shl(builder.zext(stored, ops.ints), ops.everywhere(23)), ops.floats)
        case "e4m3":  # a scale has no sign
            halves = ir.VectorType(I16, ops.lanes)
            small = ops.from_halves(builder.shl(builder.zext(stored, halves), halves([7] * ops.lanes)))
            return builder.fmul(small, ops.floats([256.0] * ops.lanes))
    return builder.bitcast(stored, ops.floats)


def _quad(ops: Vectors, bits: int, chunk: ir.Value, number: int) -> ir.Value:
    pieces, low = [], 0
    for width in PLANES[bits]:
        plane = ops.load(ops.ints, chunk, QUAD * ops.lanes * (low + number % width))
        pieces.append(ops.field(plane, width * (number // width), width, low))
        low += width
    return reduce(ops.builder.or_, pieces)


def _digits(ops: Vectors, quads: list[ir.Value], largest: int) -> list[Digit]:
    """Without VNNI, two products of whole bytes could overflow, so those are multiplied as two halves."""
    if ops.target.has_vnni or largest <= 127:
        return [Digit(quads, largest)]
    return [Digit([ops.field(quad, shift, 4) for quad in quads], 15, shift) for shift in (0, 4)]
