import numpy as np
import pytest
import torch

from quantkernels import backends, machine, schemes
from tests.support.files import gaussian
from tests.support.kernels import compile_triton, deviation, process_with

NAMES = [scheme.name for scheme in schemes.SCHEMES]
EACH_LAYOUT = ["int2-g64", "int3-g128-asym", "int4-g32", "int8-row"]
AWKWARD = [(1, 1, 1), (7, 33, 3), (9, 100, 5), (37, 896, 1), (130, 576, 37), (8, 4100, 2)]  # rows, columns, tokens

needs_triton = pytest.mark.skipif(not machine.has_triton(), reason="Triton is not installed")


@pytest.fixture(scope="module")
def interpreter():
    with process_with(TRITON_INTERPRET="1") as process:
        yield process


@pytest.fixture(scope="module")
def compiler():
    with process_with(TRITON_INTERPRET="0") as process:
        yield process


@pytest.fixture(params=["cpu", "portable cpu", pytest.param("interpreter", marks=needs_triton), "gpu"], scope="module")
def check(request, interpreter):
    """`deviation` for one way of running a kernel."""
    if request.param == "cpu":
        yield lambda *case: deviation("cpu", *case)
    elif request.param == "portable cpu":
        with process_with(NUMBA_CPU_NAME="generic") as process:
            yield lambda *case: process.submit(deviation, "cpu", *case).result()
    elif request.param == "interpreter":
        yield lambda *case: interpreter.submit(deviation, "triton", *case).result()
    elif reason := machine.why_no_gpu():
        pytest.skip(reason)
    else:
        yield lambda *case: deviation("triton", *case)


@pytest.mark.parametrize("tokens", [1, 6, 70])
def test_every_scheme_matches_the_reference(check, tokens):
    assert [name for name in NAMES if not check(name, 19, 288, tokens) < 1] == []


@pytest.mark.parametrize("name", EACH_LAYOUT)
def test_awkward_shapes_match_the_reference(check, name):
    assert [case for case in AWKWARD if not check(name, *case) < 1] == []


def test_scales_below_float16s_normal_range(check):
    assert check("Q8_0", 16, 64, 1, 1e-4) < 1


@pytest.mark.parametrize("name", ["int4-g32-asym", "int8-g32-asym"])
def test_cpu_sums_do_not_saturate_at_the_largest_codes_and_activations(name):
    weights = np.ones((8, 64), np.float32)
    weights[:, ::32] = 0
    scheme = schemes.named(name)
    kernel = backends.load("cpu").load(scheme.unpack(scheme.quantize(weights)))
    outputs = kernel(torch.tensor([[1.0] * 64, [-1.0] * 64, [0.0] * 64]))
    np.testing.assert_allclose(outputs, [[62] * 8, [-62] * 8, [0] * 8], rtol=1e-3)


def test_cpu_rounds_activations_as_q8_0_does():
    activations, q8_0 = gaussian(4, 256), schemes.named("Q8_0")
    expected = q8_0.unpack(q8_0.quantize(activations)).dequantize()
    np.testing.assert_allclose(backends.load("cpu").rounded(torch.from_numpy(activations)), expected, rtol=1e-3)


@pytest.mark.parametrize("name", EACH_LAYOUT)
def test_cpu_kernel_reads_no_more_than_the_packed_bytes(name):
    scheme = schemes.named(name)
    packed = scheme.quantize(gaussian(64, 256))
    assert backends.load("cpu").load(scheme.unpack(packed)).nbytes == packed.data.nbytes


@needs_triton
@pytest.mark.parametrize("capability", [80, 90, 120])
@pytest.mark.parametrize("name", EACH_LAYOUT)
def test_triton_compiles_with_tensor_cores_and_without_spills(compiler, name, capability):
    assert compiler.submit(compile_triton, name, capability).result() == [(False, 0), (True, 0), (True, 0)]
