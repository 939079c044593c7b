"""Emits the loops of the matmul for one layout of weights.

A step unpacks some columns of a tile into registers, and then runs over a *panel* of tokens, so a large batch pays
for the unpacking once, and the tiles of a band can share each load of activations. `steps` has the arithmetic.
"""

from collections.abc import Sequence
from functools import cache, partial

from llvmlite import ir
from numba.core import cgutils

from quantkernels.backends.cpu import jit
from quantkernels.backends.cpu.layout import BAND
from quantkernels.backends.cpu.steps import Steps, Tile
from quantkernels.backends.cpu.vectors import I64, Vectors

MOST_IN_PANEL = 128


def tokens_at_once(target: jit.Target) -> int:
    """As many as there are registers for their sums."""
    return 4 if target.has_vnni else 2


@cache
def compiled(arithmetic: Steps, *, one_token: bool) -> jit.Function:
    """Takes (arrays, first band, last band, steps, records, tokens, outputs, their stride in bytes).

    `arrays` holds each array's address and its stride. More than one token come in multiples of `tokens_at_once`.
    """
    return jit.Function(arithmetic.target, 8, partial(_emit, arithmetic, one_token))


def _emit(arithmetic: Steps, one_token: bool, builder: ir.IRBuilder, arguments: Sequence[ir.Value]) -> None:
    arrays, first_band, last_band, steps, records, tokens, outputs, output_stride = arguments
    ops, layout = Vectors(builder, arithmetic.target), arithmetic.layout
    tiles_at_once, group_size = BAND, tokens_at_once(arithmetic.target)
    if one_token:
        tokens, tiles_at_once, group_size = I64(1), 1, 1
    totals = cgutils.alloca_once(builder, ops.floats, size=tiles_at_once * (1 if one_token else MOST_IN_PANEL))

    def totals_of(token: ir.Value) -> list[ir.Value]:
        return [builder.gep(totals, [ops.at(I64(tile), token, tiles_at_once)]) for tile in range(tiles_at_once)]

    with ops.loop(*(builder.mul(band, I64(BAND // tiles_at_once)) for band in (first_band, last_band))) as run:
        tiles = [Tile(ops, layout, arrays, ops.at(I64(tile), run, tiles_at_once)) for tile in range(tiles_at_once)]
        with ops.loop(0, tokens) as token:
            for place in totals_of(token):
                builder.store(ops.floats([0.0] * ops.lanes), place)
        with ops.loop(0, steps) as step:
            unpacked = [arithmetic.unpack(ops, tile, step) for tile in tiles]
            if not one_token:  # which multiplies each vector as soon as it is decoded, so that none is spilled
                unpacked = [tile._replace(vectors=list(tile.vectors)) for tile in unpacked]
            with ops.loop(0, builder.udiv(tokens, I64(group_size))) as group:
                members = [ops.at(I64(member), group, group_size) for member in range(group_size)]
                addresses = [ops.at(records, ops.at(token, step, tokens), arithmetic.record_bytes) for token in members]
                arithmetic.accumulate(ops, unpacked, addresses, [totals_of(token) for token in members])
        with ops.loop(0, tokens) as token:
            row = ops.at(ops.at(outputs, token, output_stride), run, 4 * ops.lanes * tiles_at_once)
            first_record = ops.at(records, token, arithmetic.record_bytes)
            for number, (tile, place) in enumerate(zip(tiles, totals_of(token), strict=True)):
                ops.store(arithmetic.finish(ops, tile, first_record, builder.load(place)), row, 4 * ops.lanes * number)
