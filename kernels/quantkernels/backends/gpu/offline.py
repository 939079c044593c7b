"""Compiles the Triton kernels for a card that is not there, and reads their machine code.

The calls are those that would launch them. Triton is patched for that, so use a process that runs no kernel.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import triton
from triton.backends.compiler import GPUTarget

from quantkernels.backends.gpu.card import Card


class Build(NamedTuple):
    """Spills, registers and the loop are read for NVIDIA's cards only."""

    kernel: str
    shared_bytes: int
    uses_tensor_cores: bool
    spilled_bytes: int = 0
    registers: int = 0
    main_loop: tuple[str, ...] = ()  # the opcodes of the loop that has the most float16 or tensor-core arithmetic


@contextmanager
def compiling_for(card: Card) -> Iterator[list[Any]]:
    """Within it, a launch only compiles, and adds its compiled kernel to the list."""
    if card.is_nvidia:
        target = GPUTarget("cuda", int(card.arch.removeprefix("sm_")), 32)
    else:
        target = GPUTarget("hip", card.arch, 64)
    driver = SimpleNamespace(
        get_current_target=lambda: target, get_current_device=lambda: card.arch, get_current_stream=lambda _: 0
    )
    triton.runtime.driver.set_active(driver)
    launched, run = [], triton.JITFunction.run

    def only_compile(kernel: Any, *arguments: Any, warmup: bool, **settings: Any) -> None:
        launched.append(run(kernel, *arguments, warmup=True, **settings))

    with patch.object(triton.JITFunction, "run", only_compile):
        yield launched


def inspect(compiled: Any) -> Build:
    if "cubin" not in compiled.asm:
        return Build(compiled.name, compiled.metadata.shared, "v_mfma" in compiled.asm["amdgcn"])
    with tempfile.NamedTemporaryFile(suffix=".cubin") as binary:
        binary.write(compiled.asm["cubin"])
        binary.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-sass", "--dump-resource-usage", binary.name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, spilled = map(int, re.findall(r"REG:(\d+) STACK:(\d+)", listing)[0])
    return Build(
        compiled.name, compiled.metadata.shared, "mma" in compiled.asm["ptx"], spilled, registers, _loop(listing)
    )


def _loop(listing: str) -> tuple[str, ...]:
    """A loop runs from the target of a backward branch to that branch. Predicated instructions count too."""
    instructions = [
        (int(address, 16), opcode, operands)
        for address, opcode, operands in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?([A-Z][\w.]*)(.*?);", listing)
    ]
    loops = [
        tuple(opcode for address, opcode, _ in instructions if int(operands.split()[-1], 16) <= address <= end)
        for end, branch, operands in instructions
        if branch.split(".")[0] == "BRA"
    ]
    return max(loops, key=lambda loop: sum("MMA" in opcode or "HFMA2" in opcode for opcode in loop), default=())
