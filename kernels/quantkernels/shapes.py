"""Times a scheme at a shape. No time depends on the weights, so a few random rows are quantized and repeated."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from quantkernels import baseline, machine, timing
from quantkernels.activations import Activations, gaussian
from quantkernels.backends.backend import Backend
from quantkernels.errors import BackendError
from quantkernels.results import ShapeTime
from quantkernels.running import Runner, on_first_that_works
from quantkernels.schemes.scheme import Means, Scheme

_ROWS = 16


def time_shape(
    shape: tuple[int, int], scheme: Scheme | None, tokens: int, backend_names: Sequence[str], seconds: float
) -> ShapeTime:
    """Without a scheme, the fastest float matmul alone."""
    result, failures = on_first_that_works(backend_names, partial(_time, shape, scheme, tokens, seconds))
    return result._replace(notes=tuple(failures))


def _time(shape: tuple[int, int], scheme: Scheme | None, tokens: int, seconds: float, backend: Backend) -> ShapeTime:
    if not backend.timed:
        raise BackendError("it has no latency.")
    rows, columns = shape
    few = gaussian(_ROWS, columns, seed=0)
    original = np.resize(few, shape)
    if scheme is None:
        kernel = baseline.fastest(torch.from_numpy(original), tokens, backend.device)
        rotation = timing.Rotation.past_the_cache(kernel, backend.device)
        (spread,) = timing.race([rotation], torch.from_numpy(gaussian(tokens, columns)), seconds)
        return ShapeTime(spread.median, spread.median, machine.describe(backend.device))
    packed = scheme.quantize(few, Means(backend.encoder, Activations.gaussian(columns).calibration))
    data = np.resize(packed.data, (-(-rows * len(packed.data) // _ROWS), packed.data.shape[1]))
    layer = scheme.unpack(replace(packed, data=data, shape=shape))
    (found,) = Runner(backend, layer, scheme.unpack(packed).weight.dequantize()[:rows]).latencies(
        original, [tokens], seconds
    )
    return ShapeTime(found.ms, found.baseline_ms, machine.describe(backend.device), found.is_steady)
