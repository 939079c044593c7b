import numpy as np
import pytest
import torch

from quantkernels import schemes
from tests.support.files import gaussian
from tests.support.kernels import packed_by, restored


@pytest.mark.parametrize("name", ["nf4", "fp4"])
def test_bitsandbytes_stores_and_restores_the_same(name):
    functional, scheme = pytest.importorskip("bitsandbytes.functional"), schemes.named(name)
    weights = gaussian(64, 576) * np.exp(gaussian(576, seed=1))
    data, state = functional.quantize_4bit(torch.from_numpy(weights), blocksize=64, quant_type=name)
    theirs, packed = functional.dequantize_4bit(data, state).numpy(), packed_by(scheme, weights)
    assert np.isclose(restored(scheme.unpack(packed)), theirs, rtol=1e-4, atol=0).mean() > 0.9995
    assert packed.data.nbytes == data.nbytes + state.absmax.nbytes
    if name == "nf4":  # fp4 has two zeros
        assert (packed.data[:, 36:].ravel() == data.numpy().ravel()).mean() > 0.999
