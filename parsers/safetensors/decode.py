"""Decodes the elements of a safetensors dtype to float32."""

from collections.abc import Callable
from functools import partial

import numpy as np

from parsers.catalogue import Tensor
from parsers.errors import InputError

_NUMPY = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}
_ML_DTYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def decoder(tensor: Tensor) -> tuple[int, int, Callable[[bytes], np.ndarray]]:
    """The elements and bytes in a block of this tensor, and a function that decodes whole blocks."""
    if tensor.type in _NUMPY:
        dtype = np.dtype(_NUMPY[tensor.type])
        return 1, dtype.itemsize, lambda data: np.frombuffer(data, dtype).astype(np.float32)
    if tensor.type == "BF16":
        return 1, 2, _decode_bf16
    if tensor.type in _ML_DTYPES:
        return 1, 1, partial(_decode_narrow, name=_ML_DTYPES[tensor.type])
    if tensor.type == "F4":
        return 2, 1, _decode_f4
    raise InputError(f"{tensor.name} is stored as {tensor.type}, which Quantscope lists but cannot decode.")


def _decode_bf16(data: bytes) -> np.ndarray:
    """The upper half of a float32. Done by hand because ml_dtypes takes over a second to import."""
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)


def _decode_narrow(data: bytes, name: str) -> np.ndarray:
    import ml_dtypes

    return np.frombuffer(data, getattr(ml_dtypes, name)).astype(np.float32)


def _decode_f4(data: bytes) -> np.ndarray:
    """Two E2M1 values in a byte, the low nibble first."""
    packed = np.frombuffer(data, np.uint8)
    return _decode_narrow(np.stack([packed & 15, packed >> 4], axis=1).tobytes(), "float4_e2m1fn")
