import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from quantkernels import bitstream, schemes
from quantkernels.errors import SchemeError
from tests.support.files import gaussian

INTEGER = [scheme for scheme in schemes.SCHEMES if scheme.name.startswith("int")]


def round_trip(scheme, weights):
    return scheme.unpack(scheme.quantize(weights)).dequantize()


def hard_matrix():
    """Gaussian rows, and rows with zeros, ties, exact halves, an outlier and tiny values."""
    weights = gaussian(300, 1024)
    weights[0], weights[1], weights[2] = 0, 1, np.resize([-3, 3], 1024)
    weights[3] = np.resize([127, *np.arange(31) - 15.5], 1024)
    weights[4] = np.resize([-8, *(np.arange(31) / 2 - 7.5)], 1024)
    weights[5, ::40] *= 1000
    weights[6] *= 1e-7
    return weights


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0"])
def test_ggml_schemes_pack_and_unpack_as_the_gguf_package(name):
    scheme, kind, weights = schemes.named(name), gguf.GGMLQuantizationType[name], hard_matrix()
    expected = gguf.quantize(weights, kind)
    np.testing.assert_array_equal(scheme.quantize(weights).data, expected)
    np.testing.assert_array_equal(round_trip(scheme, weights), gguf.dequantize(expected, kind))


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0"])
def test_ggml_schemes_pack_as_libggml(libggml, name):
    weights = hard_matrix()
    ours = schemes.named(name).quantize(weights).data
    theirs = np.empty_like(ours)
    libggml.ggml_quantize_chunk(
        gguf.GGMLQuantizationType[name], weights.ctypes.data, theirs.ctypes.data, 0, *weights.shape, None
    )
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0"])
@given(weights=arrays(np.float32, (2, 64), elements=st.floats(-1e4, 1e4, width=16)))
def test_ggml_schemes_pack_any_values_as_the_gguf_package(name, weights):
    expected = gguf.quantize(weights, gguf.GGMLQuantizationType[name])
    np.testing.assert_array_equal(schemes.named(name).quantize(weights).data, expected)


@given(bits=st.integers(1, 8), columns=st.integers(1, 70), seed=st.integers(0, 99))
def test_bitstream_is_little_endian_and_reads_back(bits, columns, seed):
    codes = np.random.default_rng(seed).integers(0, 2**bits, (3, columns), np.uint8)
    packed = bitstream.pack(codes, bits)
    assert packed.shape == (3, -(-columns * bits // 8))
    assert int.from_bytes(packed[1], "little") == sum(int(code) << k * bits for k, code in enumerate(codes[1]))
    np.testing.assert_array_equal(bitstream.unpack(packed, bits, columns), codes)


@given(scheme=st.sampled_from(INTEGER), rows=st.integers(1, 9), columns=st.integers(1, 300))
def test_integer_schemes_are_within_half_a_step_on_any_shape(scheme, rows, columns):
    weights = gaussian(rows, columns) + 0.5
    restored = round_trip(scheme, weights)
    group = columns if "row" in scheme.name else int(scheme.name.split("-")[1][1:])
    for start in range(0, columns, group):
        own = weights[:, start : start + group]
        largest = np.abs(own).max(axis=1)
        span = np.ptp(own, axis=1) if "asym" in scheme.name else 2 * largest
        half_step = span / (2**scheme.bits - 1) / 2 + 2e-3 * largest  # and float16's rounding
        assert (np.abs(own - restored[:, start : start + group]).max(axis=1) <= half_step).all()


@pytest.mark.parametrize(
    ("name", "columns", "bpw"),
    [
        ("Q4_0", 576, 4.5),
        ("q8_0", 576, 8.5),
        ("int4-g128", 1024, 4.125),
        ("INT3-G64-ASYM", 1024, 3.5),
        ("int2-g32", 1024, 2.5),
        ("int8-row", 1024, 8 + 16 / 1024),
        ("int4-g128", 576, 4 + 5 * 16 / 576),
    ],
)
def test_bpw_is_counted_from_the_packed_bytes(name, columns, bpw):
    assert schemes.named(name).quantize(gaussian(2, columns)).bpw == pytest.approx(bpw)


def test_zeros_stay_zeros_in_every_scheme():
    assert len(schemes.SCHEMES) == 27
    for scheme in schemes.SCHEMES:
        assert not round_trip(scheme, np.zeros((2, 64), np.float32)).any()


def test_refusals_say_what_to_do():
    with pytest.raises(SchemeError, match=r"rows of 100 do not divide.*int4-g32 is the nearest"):
        schemes.named("Q4_0").quantize(gaussian(2, 100))
    with pytest.raises(SchemeError, match="too large"):
        schemes.named("int4-g32").quantize(gaussian(2, 32) * 1e9)
    with pytest.raises(SchemeError, match="The nearest is int4-g128"):
        schemes.named("int4_g128")
