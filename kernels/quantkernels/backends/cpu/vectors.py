"""The vector operations that the kernels are written in: x86 instructions, or the same in portable LLVM."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TypeAlias

from llvmlite import ir
from numba.core import cgutils

from quantkernels.backends.cpu.jit import Target

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()

Number: TypeAlias = ir.Value | int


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
            choices = [self.bytes([entry] * self.bytes.count) for entry in table]
            for bit in range(4):
                mask = self.bytes([1 << bit] * self.bytes.count)
                is_set = builder.icmp_unsigned("==", builder.and_(indices, mask), mask)
                choices = [builder.select(is_set, odd, even) for even, odd in _pairs(choices)]
            found = choices[0]
        return builder.bitcast(found, self.ints)

    def gather(self, table: ir.Value, indices: ir.Value) -> ir.Value:
        """Each lane picks one 32-bit entry."""
        builder = self.builder
        if self.target.is_x86:
            wide = self.target.has_vnni
            name = "llvm.x86.avx512.mask.gather.dpi.512" if wide else "llvm.x86.avx2.gather.d.d.256"
            every = ir.VectorType(ir.IntType(1), self.lanes)([1] * self.lanes) if wide else self.everywhere(-1)
            start = self._pointer(I8, table, 0)
            return self._call(name, self.ints, self.everywhere(0), start, indices, every, (I32 if wide else I8)(4))
        found = self.ints(ir.Undefined)
        for lane in map(I32, range(self.lanes)):
            index = builder.zext(builder.extract_element(indices, lane), I64)
            found = builder.insert_element(found, self.load(I32, self.at(table, index, 4)), lane)
        return found

    def dots(self, codes: Sequence[ir.Value], values: Sequence[ir.Value], largest: int) -> ir.Value:
        """For each lane, the sum of its unsigned bytes in `codes`, up to `largest`, times its signed ones in `values`.

        Without VNNI, products are summed in 16 bits for as long as that cannot overflow, so `largest` is at most 127.
        """
        builder = self.builder
        pairs = [[builder.bitcast(own, self.bytes) for own in pair] for pair in zip(codes, values, strict=True)]
        if self.target.has_vnni:
            return reduce(lambda total, pair: self._add_quads(total, *pair), pairs, self.everywhere(0))
        products, run = [self._byte_pairs(*pair) for pair in pairs], 32767 // (2 * 127 * largest)
        runs = (reduce(builder.add, products[start : start + run]) for start in range(0, len(products), run))
        return reduce(builder.add, (self.short_pairs(own, self.shorts([1] * self.shorts.count)) for own in runs))

    def short_pairs(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """The products of two vectors of `shorts`, with neighbours added into 32 bits."""
        if self.target.is_x86:
            name = "llvm.x86.avx512.pmaddw.d.512" if self.target.has_vnni else "llvm.x86.avx2.pmadd.wd"
            return self._call(name, self.ints, a, b)
        wide = ir.VectorType(I32, self.shorts.count)
        return self._add_neighbours(self.builder.mul(self.builder.sext(a, wide), self.builder.sext(b, wide)))

    def _byte_pairs(self, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
        if self.target.is_x86:
            return self._call("llvm.x86.avx2.pmadd.ub.sw", self.shorts, unsigned, signed)
        return self._add_neighbours(self._byte_products(unsigned, signed, I16))

    def _add_quads(self, total: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
        if self.target.is_x86:
            words = (self.builder.bitcast(own, self.ints) for own in (unsigned, signed))  # LLVM upgrades this form
            return self._call("llvm.x86.avx512.vpdpbusd.512", self.ints, total, *words)
        products = self._byte_products(unsigned, signed, I32)
        return self.builder.add(total, self._add_neighbours(self._add_neighbours(products)))

    def _byte_products(self, unsigned: ir.Value, signed: ir.Value, kind: ir.Type) -> ir.Value:
        wide = ir.VectorType(kind, self.bytes.count)
        return self.builder.mul(self.builder.zext(unsigned, wide), self.builder.sext(signed, wide))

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
