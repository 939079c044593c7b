"""Chooses the instructions that this processor has, and compiles generated functions for it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba.core.registry import cpu_target

_AVX2 = {"+avx2", "+f16c", "+fma"}
_VNNI = _AVX2 | {"+avx512f", "+avx512bw", "+avx512vl", "+avx512vnni"}


class Target(NamedTuple):
    """An instruction that the processor lacks aborts the process inside LLVM, so only its features may decide."""

    title: str
    lanes: int  # of 32 bits, in a vector
    is_x86: bool  # otherwise every operation is spelled in portable LLVM
    has_vnni: bool
    has_bfloat16: bool
    processor: str
    features: str

    @classmethod
    def of(cls, processor: str, features: str) -> "Target":
        offered = set(features.split(","))
        if offered >= _VNNI:
            return cls("AVX-512 VNNI", 16, True, True, "+avx512bf16" in offered, processor, features)
        if offered >= _AVX2:
            return cls("AVX2", 8, True, False, False, processor, features)
        return cls("portable, untuned", 8, False, False, False, processor, features)


@cache
def host() -> Target:
    """As numba sees it, so that NUMBA_CPU_NAME=generic chooses the portable code."""
    return Target.of(*cpu_target.target_context.codegen().magic_tuple()[1:])


class Function:
    """Takes 64-bit integers, some of them addresses, and returns nothing. `emit` writes its body."""

    def __init__(self, target: Target, arity: int, emit: Callable[[ir.IRBuilder, Sequence[ir.Value]], None]) -> None:
        module = ir.Module()
        module.triple = binding.get_process_triple()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * arity), "kernel")
        builder = ir.IRBuilder(function.append_basic_block())
        emit(builder, function.args)
        builder.ret_void()

        self._machine = binding.Target.from_triple(module.triple).create_target_machine(
            target.processor, target.features, opt=3, jit=True
        )
        self._module = binding.parse_assembly(str(module))
        self._module.data_layout = str(self._machine.target_data)
        self._module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        passes = binding.create_pass_builder(self._machine, options)
        passes.getModulePassManager().run(self._module, passes)
        self._engine: Any = None

    @property
    def assembly(self) -> str:
        return self._machine.emit_assembly(self._module)

    @property
    def address(self) -> int:
        """Valid for as long as this object lives."""
        if self._engine is None:
            self._engine = binding.create_mcjit_compiler(self._module, self._machine)
            self._engine.finalize_object()
        return self._engine.get_function_address("kernel")
