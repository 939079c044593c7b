"""Checks of the kernels that also run in processes with another compiler setting."""

import multiprocessing
import os
import re
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.support.files import gaussian


def process_with(**variables):
    """Triton and numba read their settings when they are imported."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=_set_environment, initargs=(variables,))


def _set_environment(variables):
    os.environ.update(variables)


def deviation(backend_name, scheme_name, rows, columns, tokens, scale=1.0):
    """How far a kernel is from numpy in float64, as a share of the backend's tolerance."""
    import torch

    from quantkernels import backends, schemes

    scheme, backend = schemes.named(scheme_name), backends.load(backend_name)
    weights = scale * (gaussian(rows, columns, seed=1) + 0.3) * (0.1 + np.arange(rows, dtype=np.float32)[:, None] % 5)
    codes = scheme.unpack(scheme.quantize(weights))
    activations = torch.from_numpy(gaussian(tokens, columns, seed=2))
    kernel = backend.load(codes).copy()
    outputs = kernel(activations.to(backend.device, kernel.dtype)).cpu().numpy()
    assert outputs.shape == (tokens, rows)
    rounded, restored = backend.rounded(activations).double().numpy(), codes.dequantize().astype(np.float64)
    typical = np.linalg.norm(rounded) * np.linalg.norm(restored) / columns**0.5
    return float(np.linalg.norm(outputs - rounded @ restored.T) / typical / backend.tolerance)


def compile_triton(scheme_name, capability):
    """For each tiling: whether it uses tensor cores, and how many bytes of registers it spills."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from quantkernels import schemes
    from quantkernels.backends.triton import TILINGS, TritonBackend
    from quantkernels.backends.triton_kernels import matmul_kernel

    backend = TritonBackend()
    backend.device, backend.timed = torch.device("cpu"), False  # lays the weights out with no card
    scheme = schemes.named(scheme_name)
    kernel = backend.load(scheme.unpack(scheme.quantize(gaussian(128, 256))))
    pointers = {"activations": "*fp16", "low": "*i32", "high": "*i32", "scales": "*fp16", "offsets": "*fp16"}
    pointers["outputs"] = "*fp32"
    aligned = [*pointers, "columns", "width", "group", "columns_per_split"]  # as a launch on usual shapes finds them
    hints = {(matmul_kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in aligned}
    facts = []
    for tiling in TILINGS:
        constants = kernel.constants(tiling)
        types = {
            name: "constexpr" if name in constants else pointers.get(name, "i32") for name in matmul_kernel.arg_names
        }
        source = ASTSource(matmul_kernel, types, constants, hints)
        built = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": tiling.warps})
        with tempfile.NamedTemporaryFile(suffix=".cubin") as binary:
            binary.write(built.asm["cubin"])
            binary.flush()
            command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary.name]
            usage = subprocess.check_output(command, text=True)
        facts.append(("mma" in built.asm["ptx"], int(re.search(r"STACK:(\d+)", usage)[1])))
    return facts
