"""Checks of the kernels that also run in processes with another compiler setting."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.support.files import gaussian


def process_with(**variables):
    """Triton and numba read their settings when they are imported."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=_set_environment, initargs=(variables,))


def _set_environment(variables):
    os.environ.update(variables)


def packed_by(scheme, weights, importance=None, activations=None, encoder=None):
    from quantkernels.backends.cpu.encoder import CpuEncoder
    from quantkernels.schemes.scheme import Means

    activations = gaussian(64, weights.shape[1], seed=3) if activations is None else activations
    return scheme.quantize(weights, Means(encoder or CpuEncoder(), activations, importance))


def layer_of(scheme, weights, **means):
    return scheme.unpack(packed_by(scheme, weights, **means))


def restored(layer):
    return layer.basis.restore(layer.weight.dequantize()) if layer.basis else layer.weight.dequantize()


def backend_for(way):
    """`vnni in portable code` is the AVX-512 kernel with each instruction spelled out, for any processor."""
    from quantkernels import backends
    from quantkernels.backends.cpu import jit
    from quantkernels.backends.cpu.backend import CpuBackend

    host = jit.host()
    targets = {
        "avx2": host._replace(lanes=8, has_vnni=False),
        "portable": jit.Target.of("generic", ""),
        "vnni in portable code": host._replace(lanes=16, is_x86=False, has_vnni=True),
    }
    return CpuBackend(targets[way]) if way in targets else backends.load(way)


def deviation(way, scheme_name, rows, columns, batches, scale=1.0):
    """How far a transform and a matmul are from numpy in float64 at worst, as a share of the backend's tolerance."""
    import torch

    from quantkernels import schemes

    backend, shares = backend_for(way), []
    weights = scale * (gaussian(rows, columns, seed=1) + 0.3) * (0.1 + np.arange(rows, dtype=np.float32)[:, None] % 5)
    layer = layer_of(schemes.named(scheme_name), weights)
    transform, matmul, restored = backend.transform(layer), backend.matmul(layer).copy(), layer.weight.dequantize()
    for tokens in batches:
        inputs = torch.from_numpy(gaussian(tokens, columns, seed=2)).to(backend.device, matmul.dtype)
        if transform:
            expected, inputs = layer.basis.of_inputs(inputs.float().cpu().numpy()), transform.copy()(inputs)
            shares.append(np.linalg.norm(inputs.float().cpu().numpy() - expected) / np.linalg.norm(expected))
        outputs = matmul(inputs).cpu().numpy()
        assert outputs.shape == (tokens, rows)
        rounded = (backend.rounding(layer) or np.asarray)(inputs.float().cpu().numpy()).astype(np.float64)
        typical = np.linalg.norm(rounded) * np.linalg.norm(restored.astype(np.float64)) / columns**0.5
        shares.append(np.linalg.norm(outputs - rounded @ restored.T) / typical)
    return float(np.max(shares) / backend.tolerance)


def encoder_ratios(device):
    """The error with Triton's encoder over that with the CPU's. `Watched` also compares their answers one by one."""
    from quantkernels import schemes
    from quantkernels.backends.cpu.encoder import CpuEncoder
    from quantkernels.backends.gpu.encoder import TritonEncoder
    from quantkernels.encoding import Watched
    from quantkernels.trellis import Trellis

    encoders, weights = (Watched(TritonEncoder(device), CpuEncoder()), CpuEncoder()), gaussian(5, 256)
    encoders[0].best_paths((240 * gaussian(1, 128, 2)).astype(np.int16), np.array([3], np.int32), Trellis(3, 7))
    ratios = {}
    for name in ("Q2_K", "Q4_K-imatrix", "Q6_K", "IQ4_XS", "nvfp4", "fp8", "int3-row-asym", "int4-g64-gptq"):
        ours, cpus = (restored(layer_of(schemes.named(name), weights, encoder=own)) for own in encoders)
        ratios[name] = float(np.linalg.norm(ours - weights) / np.linalg.norm(cpus - weights))
    return ratios
