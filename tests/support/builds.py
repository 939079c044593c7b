"""Compiles the Triton kernels for a card that is not there, through the same calls that would launch them.

It patches Triton, so it runs in a process of its own, whose TRITON_CACHE_DIR keeps the made-up timings to itself.
"""

import re
import subprocess
import tempfile
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.support.files import gaussian

TARGETS = {
    "sm_80": ("cuda", 80, 32),
    "sm_90": ("cuda", 90, 32),
    "sm_120": ("cuda", 120, 32),
    "gfx942": ("hip", "gfx942", 64),
}

_BUILT = []


class Build(NamedTuple):
    kernel: str
    settings: str
    uses_tensor_cores: bool
    spilled_bytes: int  # counted on NVIDIA's targets only
    registers: int


def of_layer(target, name, batches, *, every_tiling, columns=1024):
    import torch

    from quantkernels import schemes
    from quantkernels.backends.gpu.backend import TritonBackend
    from tests.support.kernels import layer_of

    _pretend(target, every_tiling)
    backend, layer = TritonBackend(), layer_of(schemes.named(name), gaussian(16, columns))
    backend.device = torch.device("cpu")
    for kernel in filter(None, (backend.transform(layer), backend.matmul(layer))):
        for tokens in batches:
            kernel(torch.zeros(tokens, columns, dtype=kernel.dtype))
    return _described()


def of_encoder(target):
    from quantkernels.backends.gpu.encoder import TritonEncoder
    from quantkernels.codes import Grid
    from quantkernels.encoding import Search
    from quantkernels.schemes.ggml_scheme import NONLINEAR
    from quantkernels.trellis import Trellis

    _pretend(target, every_tiling=False)
    encoder, groups = TritonEncoder("cpu"), gaussian(64, 32)
    for grid in (Grid(4), NONLINEAR):
        encoder.fit(groups, groups, grid, Search((7, 8), affine=not grid.levels))
        encoder.nearest(groups, groups[:, 0], groups[:, 1], grid)
    encoder.best_paths(np.zeros((1, 128, 2), np.int16), np.zeros(1, np.int32), Trellis(6, 16))
    return _described()


def _pretend(target, every_tiling):
    from triton.backends.compiler import GPUTarget
    from triton.runtime import Autotuner, JITFunction, driver

    driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget(*TARGETS[target]),
            get_current_device=lambda: target,
            get_current_stream=lambda _: 0,
        )
    )
    run = JITFunction.launch = getattr(JITFunction, "launch", JITFunction.run)
    tune = Autotuner.tune = getattr(Autotuner, "tune", Autotuner.run)

    def only_compile(self, *arguments, warmup, **settings):
        _BUILT.append(run(self, *arguments, warmup=True, **settings))

    def compile_tilings(self, *arguments, **settings):
        tune(self, *arguments, **settings)
        if every_tiling:  # the autotuner tries them once per key, and its keys do not hold the target
            for config in self.configs:
                self.fn.run(*arguments, **settings, **config.all_kwargs())

    def made_up_time(self, *arguments, config, **settings):
        return [self.configs.index(config)] * 3

    JITFunction.run, Autotuner.run, Autotuner._bench = only_compile, compile_tilings, made_up_time
    _BUILT.clear()


def _described():
    return [_describe(built) for built in dict.fromkeys(_BUILT)]


def _describe(built):
    import triton

    sizes = [value for value in built.src.constants.values() if isinstance(value, int)]
    settings = f"{sizes}, {built.metadata.num_warps} warps, {built.metadata.num_stages} stages"
    if "cubin" not in built.asm:
        assert built.asm["hsaco"]
        return Build(built.name, settings, "v_mfma" in built.asm["amdgcn"], 0, 0)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as binary:
        binary.write(built.asm["cubin"])
        binary.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary.name], text=True
        )
    spilled, registers = (int(re.search(rf"{key}:(\d+)", usage)[1]) for key in ("STACK", "REG"))
    return Build(built.name, settings, "mma" in built.asm["ptx"], spilled, registers)
