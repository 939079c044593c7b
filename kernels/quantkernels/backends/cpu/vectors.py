"""The vector operations that the kernels are written in: x86 instructions, or the same in portable LLVM."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from llvmlite import ir
from numba.core import cgutils

from quantkernels.backends.cpu.jit import Target

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()

Number: TypeAlias = ir.Value | int


class _Bfloat16(ir.HalfType):
    """llvmlite has no class for it."""

    def __str__(self) -> str:
        return "bfloat"


class Vectors:
    """Addresses are 64-bit integers. A vector is `ints` unless a method says otherwise."""

    def __init__(self, builder: ir.IRBuilder, target: Target) -> None:
        self.builder, self.target, self.lanes = builder, target, target.lanes
        self.ints, self.floats = ir.VectorType(I32, self.lanes), ir.VectorType(F32, self.lanes)
        self.shorts, self.bytes = ir.VectorType(I16, 2 * self.lanes), ir.VectorType(I8, 4 * self.lanes)

    def at(self, base: ir.Value, index: Number, stride: Number = 1) -> ir.Value:
        """base + index × stride."""
        return self.builder.add(base, self.builder.mul(_number(index), _number(stride)))

    def load(self, kind: ir.Type, address: ir.Value, offset: int = 0) -> ir.Value:
        return self.builder.load(self._pointer(kind, address, offset), align=1)

    def store(self, value: ir.Value, address: ir.Value, offset: int = 0) -> None:
        self.builder.store(value, self._pointer(value.type, address, offset), align=1)

    def prefetch(self, address: ir.Value, offset: int) -> None:
        self._call("llvm.prefetch.p0", ir.VoidType(), self._pointer(I8, address, offset), I32(0), I32(3), I32(1))

    @contextmanager
    def loop(self, start: Number, stop: Number) -> Iterator[ir.Value]:
        with cgutils.for_range(self.builder, _number(stop), _number(start)) as loop:
            yield loop.index

    def everywhere(self, value: int) -> ir.Value:
        return self.ints([value] * self.lanes)

    def broadcast(self, kind: ir.Type, address: ir.Value, offset: int = 0) -> ir.Value:
        single = ir.VectorType(kind, self.lanes)(ir.Undefined)
        return self.pick(
            self.builder.insert_element(single, self.load(kind, address, offset), I32(0)), [0] * self.lanes
        )

    def pick(self, vector: ir.Value, elements: Sequence[int]) -> ir.Value:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(elements))(list(elements)))

    def field(self, vector: ir.Value, first: int, width: int, to: int = 0) -> ir.Value:
        """Of every byte, `width` bits from bit `first` on, moved to bit `to`."""
        shift = self.builder.lshr if first >= to else self.builder.shl
        moved = shift(vector, self.everywhere(abs(first - to)))
        return self.builder.and_(moved, self.everywhere(0x01010101 * (2**width - 1) << to))

    def multiply_add(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self._call(f"llvm.fmuladd.v{self.lanes}f32", self.floats, a, b, c)

    def least(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._call(f"llvm.smin.v{self.lanes}i32", self.ints, a, b)

    def from_halves(self, halves: ir.Value) -> ir.Value:
        """Floats, from a 16-bit integer for each lane that holds a finite float16."""
        builder = self.builder
        if self.target.is_x86:
            return builder.fpext(builder.bitcast(halves, ir.VectorType(ir.HalfType(), self.lanes)), self.floats)
        # Move sign, exponent and fraction to a float32's places, then make up the exponents' different bias.
        wide = builder.shl(builder.sext(halves, self.ints), self.everywhere(13))
        moved = builder.bitcast(builder.and_(wide, self.everywhere(0x8FFFE000)), self.floats)
        return builder.fmul(moved, self.floats([2.0**112] * self.lanes))

    def look_up(self, table: Sequence[int], indices: ir.Value) -> ir.Value:
        """Each byte picks one of 16."""
        builder, indices = self.builder, self.builder.bitcast(indices, self.bytes)
        if self.target.is_x86:
            name = "llvm.x86.avx512.pshuf.b.512" if self.target.has_vnni else "llvm.x86.avx2.pshuf.b"
            found = self._call(name, self.bytes, self.bytes(list(table) * (self.lanes // 4)), indices)
        else:
            choices = [self.every_byte(entry) for entry in table]
            for bit in range(4):
                mask = self.every_byte(1 << bit)
                is_set = builder.icmp_unsigned("==", builder.and_(indices, mask), mask)
                choices = [builder.select(is_set, odd, even) for even, odd in _pairs(choices)]
            found = choices[0]
        return builder.bitcast(found, self.ints)

    def interleave(self, first: ir.Value, second: ir.Value, places: Sequence[int]) -> ir.Value:
        """Each lane's four bytes come from the same lane of two vectors: places 0 to 3 are `first`'s, 4 to 7 not."""
        count = self.bytes.count
        sources = [place // 4 * count + 4 * lane + place % 4 for lane in range(self.lanes) for place in places]
        first, second = (self.builder.bitcast(vector, self.bytes) for vector in (first, second))
        return self.builder.bitcast(
            self.builder.shuffle_vector(first, second, ir.VectorType(I32, count)(sources)), self.ints
        )

    def every_byte(self, value: int) -> ir.Value:
        return self.bytes([value] * self.bytes.count)

    def on_bytes(self, operation: str, a: ir.Value, b: ir.Value) -> ir.Value:
        """One of LLVM's intrinsics, such as `umax` or `usub.sat`, on two vectors of `bytes`."""
        return self._call(f"llvm.{operation}.v{self.bytes.count}i8", self.bytes, a, b)

    def byte_average(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """Of two vectors of `bytes`, rounded up."""
        if self.target.is_x86:
            name = "llvm.x86.avx512.pavg.b.512" if self.target.has_vnni else "llvm.x86.avx2.pavg.b"
            return self._call(name, self.bytes, a, b)
        builder, wide = self.builder, ir.VectorType(I16, self.bytes.count)
        ones = wide([1] * wide.count)
        total = builder.add(builder.add(builder.zext(a, wide), builder.zext(b, wide)), ones)
        return builder.trunc(builder.lshr(total, ones), self.bytes)

    def with_signs(self, values: ir.Value, signs: ir.Value) -> ir.Value:
        """`bytes`, negated where `signs` are negative. Where a sign is 0 the result may be 0 too. Not for AVX-512."""
        builder, values = self.builder, self.builder.bitcast(values, self.bytes)
        if self.target.is_x86:
            return self._call("llvm.x86.avx2.psign.b", self.bytes, values, signs)
        return builder.select(builder.icmp_signed("<", signs, self.every_byte(0)), builder.neg(values), values)

    def add_bfloat16_pairs(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        """Floats: `total` plus the two products of each lane's bfloat16 halves."""
        builder = self.builder
        if self.target.is_x86:
            pairs = (builder.bitcast(vector, ir.VectorType(_Bfloat16(), 2 * self.lanes)) for vector in (a, b))
            return self._call("llvm.x86.avx512bf16.dpbf16ps.512", self.floats, total, *pairs)
        lows = [builder.shl(vector, self.everywhere(16)) for vector in (a, b)]
        highs = [builder.and_(vector, self.everywhere(0xFFFF0000)) for vector in (a, b)]
        for left, right in (lows, highs):
            total = self.multiply_add(builder.bitcast(left, self.floats), builder.bitcast(right, self.floats), total)
        return total

    def add_short_pairs(self, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        """`total` plus the two products of each lane's signed 16-bit halves."""
        if self.target.is_x86 and self.target.has_vnni:  # LLVM upgrades this form
            return self._call("llvm.x86.avx512.vpdpwssd.512", self.ints, total, a, b)
        return self.builder.add(
            total, self.short_pairs(*(self.builder.bitcast(vector, self.shorts) for vector in (a, b)))
        )

    def add_byte_quads(self, total: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
        """`total` plus the four products of each lane's bytes. It takes VNNI."""
        if self.target.is_x86:
            return self._call("llvm.x86.avx512.vpdpbusd.512", self.ints, total, unsigned, signed)
        products = self._byte_products(unsigned, signed, I32)
        return self.builder.add(total, self._add_neighbours(self._add_neighbours(products)))

    def byte_pairs(self, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
        """`shorts`: the products of bytes, with neighbours added. The sums must fit."""
        if self.target.is_x86:
            operands = (self.builder.bitcast(vector, self.bytes) for vector in (unsigned, signed))
            return self._call("llvm.x86.avx2.pmadd.ub.sw", self.shorts, *operands)
        return self._add_neighbours(self._byte_products(unsigned, signed, I16))

    def short_pairs(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """The products of two vectors of `shorts`, with neighbours added into 32 bits."""
        if self.target.is_x86:
            name = "llvm.x86.avx512.pmaddw.d.512" if self.target.has_vnni else "llvm.x86.avx2.pmadd.wd"
            return self._call(name, self.ints, a, b)
        wide = ir.VectorType(I32, self.shorts.count)
        return self._add_neighbours(self.builder.mul(self.builder.sext(a, wide), self.builder.sext(b, wide)))

    def _byte_products(self, unsigned: ir.Value, signed: ir.Value, kind: ir.Type) -> ir.Value:
        builder, wide = self.builder, ir.VectorType(kind, self.bytes.count)
        unsigned, signed = (builder.bitcast(vector, self.bytes) for vector in (unsigned, signed))
        return builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))

    def _add_neighbours(self, vector: ir.Value) -> ir.Value:
        return self.builder.add(*(self.pick(vector, range(first, vector.type.count, 2)) for first in (0, 1)))

    def _pointer(self, kind: ir.Type, address: ir.Value, offset: int) -> ir.Value:
        start = self.builder.inttoptr(address, I8.as_pointer())
        return self.builder.bitcast(self.builder.gep(start, [I64(offset)]), kind.as_pointer())

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)


def _number(value: Number) -> ir.Value:
    return I64(value) if isinstance(value, int) else value


def _pairs(items: Sequence[ir.Value]) -> Iterator[tuple[ir.Value, ir.Value]]:
    return zip(items[::2], items[1::2], strict=True)
