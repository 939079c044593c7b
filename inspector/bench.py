"""Times the kernels on the shapes of common models, with random weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from inspector import engine
from quantkernels.results import SchemeResult

# Llama 3 8B's attention, gate or up, and down projections; then the square that GPU kernels are usually compared on.
SHAPES = ((4096, 4096), (14336, 4096), (4096, 14336), (8192, 8192))
SCHEMES = ("Q4_0", "int4-g128", "Q8_0")

_SECONDS_PER_CONTENDER = 0.5


def run(
    shapes: Sequence[tuple[int, int]], schemes: Sequence[str], batches: Sequence[int], hardware: engine.Hardware
) -> Iterator[tuple[tuple[int, int], SchemeResult]]:
    for shape in shapes:
        weights = np.random.default_rng(0).standard_normal(shape, np.float32)
        for scheme in schemes:
            yield shape, engine.trial(weights, scheme, batches, hardware.backends, _SECONDS_PER_CONTENDER)
