"""Packed codes × int8 activations, as explicit vector code. Plain numba loops are about half as fast.

A *tile* is 8 rows of the matrix, a *chunk* 32 of its columns, and a *quad* 4 columns. One 32-byte vector holds a
quad of every row in a tile:

    | row 0: c0 c1 c2 c3 | row 1: c0 c1 c2 c3 | … | row 7: c0 c1 c2 c3 |

Multiplied by four activations and summed in fours, that leaves one sum per row in each 32-bit lane, so the rows'
scales apply as a vector and nothing is ever added horizontally.

Codes are cut into bit planes, lowest first. A plane w bits wide fills w vectors per chunk: quad q is in vector
q % w, at bit w × (q // w) of each byte. Unpacking a quad is a shift and a mask.

Everything that is compiled stands in this file, because numba's cache only notices changes to the file itself.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

TILE, CHUNK, QUAD = 8, 32, 4
PLANES = {2: (2,), 3: (2, 1), 4: (4,), 8: (4, 4)}

_TOKENS = 4  # that share one unpacking; more would not fit in 16 registers
_PANEL = 32  # tokens whose activations stay in the level-2 cache while the tiles go by
_PREFETCH_BYTES = 1024

_I8, _I16, _I32, _I64, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_BYTES, _SHORTS = ir.VectorType(_I8, 32), ir.VectorType(_I16, 16)
_INTS, _FLOATS = ir.VectorType(_I32, TILE), ir.VectorType(_F32, TILE)


class _Vectors:
    """The vector operations that the kernel needs: AVX2 instructions, or the same in portable LLVM.

    An instruction that the target lacks aborts the process inside LLVM, so the target's features decide.
    """

    def __init__(self, builder: ir.IRBuilder, features: str) -> None:
        self._builder = builder
        self._avx2 = {"+avx2", "+f16c"} <= set(features.split(","))

    def address(self, base: ir.Value, offset: ir.Value | int, kind: ir.Type = _I8) -> ir.Value:
        """`offset` counts bytes."""
        builder = self._builder
        step = _I64(offset) if isinstance(offset, int) else offset
        return builder.bitcast(builder.gep(builder.bitcast(base, _I8.as_pointer()), [step]), kind.as_pointer())

    def load(self, kind: ir.Type, base: ir.Value, offset: ir.Value | int) -> ir.Value:
        return self._builder.load(self.address(base, offset, kind), align=1)

    def prefetch(self, base: ir.Value, offset: int) -> None:
        self._call("llvm.prefetch.p0", ir.VoidType(), self.address(base, offset), _I32(0), _I32(3), _I32(1))

    def splat(self, value: ir.Value) -> ir.Value:
        single = self._builder.insert_element(ir.VectorType(value.type, TILE)(ir.Undefined), value, _I32(0))
        return self._builder.shuffle_vector(single, single, _INTS([0] * TILE))

    def multiply_add(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self._call("llvm.fmuladd.v8f32", _FLOATS, a, b, c)

    def load_halves(self, base: ir.Value, offset: ir.Value) -> ir.Value:
        builder = self._builder
        if self._avx2:
            return builder.fpext(self.load(ir.VectorType(ir.HalfType(), TILE), base, offset), _FLOATS)
        # Move sign, exponent and fraction to a float32's places, then make up the exponents' different bias.
        wide = builder.sext(self.load(ir.VectorType(_I16, TILE), base, offset), _INTS)
        moved = builder.and_(builder.shl(wide, _INTS([13] * TILE)), _INTS([0x8FFFE000] * TILE))
        return builder.fmul(builder.bitcast(moved, _FLOATS), _FLOATS([2.0**112] * TILE))

    def byte_products(self, codes: ir.Value, activations: ir.Value) -> ir.Value:
        """Unsigned × signed bytes, with neighbours added into 16 bits."""
        builder = self._builder
        codes, activations = builder.bitcast(codes, _BYTES), builder.bitcast(activations, _BYTES)
        if self._avx2:
            return self._call("llvm.x86.avx2.pmadd.ub.sw", _SHORTS, codes, activations)
        wide = ir.VectorType(_I16, 32)
        return self._add_neighbours(builder.mul(builder.zext(codes, wide), builder.sext(activations, wide)))

    def widened_sums(self, shorts: ir.Value, factor: int) -> ir.Value:
        """16-bit values × `factor`, with neighbours added into 32 bits."""
        if self._avx2:
            return self._call("llvm.x86.avx2.pmadd.wd", _INTS, shorts, _SHORTS([factor] * 16))
        sums = self._add_neighbours(self._builder.sext(shorts, ir.VectorType(_I32, 16)))
        return self._builder.mul(sums, _INTS([factor] * TILE))

    def _add_neighbours(self, vector: ir.Value) -> ir.Value:
        count = vector.type.count
        picks = (ir.VectorType(_I32, count // 2)(list(range(first, count, 2))) for first in (0, 1))
        return self._builder.add(*(self._builder.shuffle_vector(vector, vector, pick) for pick in picks))

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, signature, name), arguments)


def _emit_digit(builder: ir.IRBuilder, ops: _Vectors, chunk: ir.Value, bits: int, quad: int, first: int) -> ir.Value:
    """Bits `first` to `first + 3` of a quad's codes, one to a byte."""
    digit, low = _INTS([0] * TILE), 0
    for width in PLANES[bits]:
        if first <= low < first + 4:
            plane = ops.load(_INTS, chunk, 32 * (low + quad % width))
            field = builder.lshr(plane, _INTS([width * (quad // width)] * TILE))
            field = builder.and_(field, _INTS([0x01010101 * (2**width - 1)] * TILE))
            digit = builder.or_(digit, builder.shl(field, _INTS([low - first] * TILE)))
        low += width
    return digit


def _emit_dots(
    builder: ir.IRBuilder, ops: _Vectors, chunk: ir.Value, bits: int, tokens: Sequence[ir.Value]
) -> list[ir.Value]:
    """For each token, the integer dot product of one chunk with each row of the tile.

    Codes are taken four bits at a time: a chunk's 8 × 2 × 15 × 127 then fits in 16 bits and is widened only once.
    """
    firsts = range(0, bits, 4)
    sums = [dict.fromkeys(firsts, _SHORTS([0] * 16)) for _ in tokens]
    for quad in range(CHUNK // QUAD):
        digits = {first: _emit_digit(builder, ops, chunk, bits, quad, first) for first in firsts}
        for values, own in zip(tokens, sums, strict=True):
            four = ops.splat(ops.load(_I32, values, QUAD * quad))
            for first, digit in digits.items():
                own[first] = builder.add(own[first], ops.byte_products(digit, four))
    return [reduce(builder.add, (ops.widened_sums(part, 2**first) for first, part in own.items())) for own in sums]


def _emit_tile(builder: ir.IRBuilder, ops: _Vectors, arguments: Sequence[ir.Value], bits: int, tokens: int) -> None:
    """output = Σ over chunks of scale × step × (codes · integers) + offset × (the chunk's sum of activations)."""
    planes, scales, offsets, factor, group_shift, integers, terms, chunks, outputs, output_stride = arguments
    totals = [cgutils.alloca_once(builder, _FLOATS) for _ in range(tokens)]
    for total in totals:
        builder.store(_FLOATS([0.0] * TILE), total)
    with cgutils.for_range(builder, chunks) as loop:
        chunk = ops.address(planes, builder.mul(loop.index, _I64(32 * bits)))
        for line in range(0, 32 * bits, 64):
            ops.prefetch(chunk, _PREFETCH_BYTES + line)
        positions = [builder.add(builder.mul(chunks, _I64(token)), loop.index) for token in range(tokens)]
        values = [ops.address(integers, builder.mul(position, _I64(CHUNK))) for position in positions]
        dots = _emit_dots(builder, ops, chunk, bits, values)

        group = builder.mul(builder.lshr(loop.index, group_shift), _I64(2 * TILE))
        scale = ops.load_halves(scales, group)
        offset = builder.fmul(ops.load_halves(offsets, group), ops.splat(factor))
        for dot, position, total in zip(dots, positions, totals, strict=True):
            pair = ops.address(terms, builder.mul(position, _I64(8)))
            step, activation_sum = (ops.splat(ops.load(_F32, pair, at)) for at in (0, 4))
            product = builder.fmul(builder.sitofp(dot, _FLOATS), builder.fmul(scale, step))
            builder.store(builder.fadd(builder.load(total), ops.multiply_add(offset, activation_sum, product)), total)
    for token, total in enumerate(totals):
        row = ops.address(outputs, builder.mul(output_stride, _I64(token)), _FLOATS)
        builder.store(builder.load(total), row, align=4)


@intrinsic
def _tile_product(_typing: Any, bits: Any, tokens: Any, operands: Any) -> Any:
    """One tile × 1 or `_TOKENS` tokens. Each pair of width and token count gets its own unrolled loop."""

    def emit(context: Any, builder: ir.IRBuilder, _signature: Any, values: Sequence[ir.Value]) -> None:
        ops = _Vectors(builder, context.codegen().magic_tuple()[2])
        arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(operands, cgutils.unpack_tuple(builder, values[2]), strict=True)
        ]
        for width in PLANES:
            for count in (1, _TOKENS):
                same_width = builder.icmp_signed("==", values[0], _I64(width))
                with builder.if_then(builder.and_(same_width, builder.icmp_signed("==", values[1], _I64(count)))):
                    _emit_tile(builder, ops, arguments, width, count)

    return types.void(types.int64, types.int64, operands), emit


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz"})
def _round_token(values: np.ndarray, integers: np.ndarray, terms: np.ndarray) -> None:
    """Rounds a token to int8 chunk by chunk. `terms` gets each chunk's step, and its sum after rounding."""
    filled = np.zeros(integers.size, np.float32)
    for column in range(len(values)):
        filled[column] = values[column]
    whole = filled.reshape(integers.shape)
    for chunk in range(len(integers)):
        largest = np.float32(0)
        for column in range(CHUNK):
            largest = max(largest, abs(whole[chunk, column]))
        step = largest / np.float32(127)
        divisor = step if step > 0 else np.float32(1)
        total = np.int32(0)
        for column in range(CHUNK):
            code = np.int32(np.rint(whole[chunk, column] / divisor))
            integers[chunk, column] = code
            total += code
        terms[chunk, 0] = step
        terms[chunk, 1] = step * np.float32(total)


@njit(cache=True, nogil=True)
def _multiply_tiles(
    weight: tuple, first_tile: int, last_tile: int, integers: np.ndarray, terms: np.ndarray, outputs: np.ndarray
) -> None:
    planes, scales, offsets, factor, group_shift = weight
    _, chunks, bits, _ = planes.shape
    for panel in range(0, len(integers), _PANEL):
        panel_end = min(panel + _PANEL, len(integers))
        for tile in range(first_tile, last_tile):
            own = (planes[tile], scales[tile], offsets[tile], np.float32(factor), group_shift)
            token = panel
            while token < panel_end:
                count = _TOKENS if token + _TOKENS <= panel_end else 1
                rest = (integers[token], terms[token], chunks, outputs[token, tile * TILE :], outputs.strides[0])
                _tile_product(bits, count, own + rest)
                token += count


@njit(cache=True, nogil=True, parallel=True)
def multiply(
    planes: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    factor: float,
    group_shift: int,
    activations: np.ndarray,
    threads: int,
) -> np.ndarray:
    """activations × weightᵀ, where weight = scale × code + factor × offset. The rows are padded to whole tiles."""
    tiles, chunks = planes.shape[:2]
    tokens = len(activations)
    integers = np.empty((tokens, chunks, CHUNK), np.int8)
    terms = np.empty((tokens, chunks, 2), np.float32)
    outputs = np.empty((tokens, tiles * TILE), np.float32)
    if tokens == 1:  # not worth waking the other threads
        _round_token(activations[0], integers[0], terms[0])
    else:
        for token in prange(tokens):
            _round_token(activations[token], integers[token], terms[token])
    for part in prange(threads):
        first, last = tiles * np.int64(part) // threads, tiles * (np.int64(part) + 1) // threads
        _multiply_tiles((planes, scales, offsets, factor, group_shift), first, last, integers, terms, outputs)
    return outputs
