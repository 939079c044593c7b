"""Each kernel for each target. QUANTSCOPE_EVERY_BUILD=1 adds every format and tiling, which takes minutes."""

import os

import pytest

from quantkernels import machine
from tests.support import builds
from tests.support.kernels import process_with

pytestmark = pytest.mark.skipif(not machine.has_triton(), reason="Triton is not installed")

EVERY = os.environ.get("QUANTSCOPE_EVERY_BUILD") == "1"
FORMATS = ["Q2_K", "Q6_K", "nvfp4", "fp8", "w8a8", "tcq-3.25-l12", "int3-g64-asym", "MXFP4"]
CASES = [
    (target, name, [1, 16, 256]) for target in builds.TARGETS for name in ["Q4_0", "duquant-w4a4", *FORMATS * EVERY]
]
CASES += [(target, name, [16]) for target, name in zip([*builds.TARGETS] * 2, FORMATS, strict=True) if not EVERY]


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    with process_with(TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path_factory.mktemp("triton"))) as process:
        yield process


@pytest.mark.parametrize(("target", "name", "batches"), CASES)
def test_layer_compiles_with_tensor_cores_and_without_spills(compiler, target, name, batches):
    built = compiler.submit(builds.of_layer, target, name, batches, every_tiling=EVERY).result()
    matmuls = [own for own in built if own.kernel in ("few_tokens", "many_tokens", "integer_tokens")]
    assert matmuls
    assert [own for own in built if own.spilled_bytes or (own in matmuls and not own.uses_tensor_cores)] == []
    if batches[1:] and name == "Q4_0":
        assert {own.kernel for own in built} == {"one_token", "few_tokens", "many_tokens"}


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_no_tiling_spills_on_the_tightest_format(compiler, target):
    built = compiler.submit(builds.of_layer, target, "tcq-3.25-l12", [256], every_tiling=True).result()
    assert [own.spilled_bytes for own in built if own.kernel == "many_tokens"] == [0, 0, 0]


@pytest.mark.parametrize("target", builds.TARGETS)
def test_encoder_compiles_without_spills(compiler, target):
    built = compiler.submit(builds.of_encoder, target).result()
    assert {own.kernel for own in built if not own.spilled_bytes} == {
        "_fit_affine",
        "_fit_scales",
        "_nearest",
        "_relax",
    }
    assert not any(own.spilled_bytes for own in built)
